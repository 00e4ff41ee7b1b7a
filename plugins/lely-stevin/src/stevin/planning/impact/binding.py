"""Binds a query's names to columns and fields.

sqlglot qualifies the columns and expands the stars. It does not look inside nested types, so
fields, items and lambdas are followed here.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.errors import OptimizeError, SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope
from sqlglot.schema import MappingSchema

from stevin.model.parsing import parse_type
from stevin.model.sqltext import SqlSyntaxError
from stevin.model.types import Array, Struct
from stevin.planning.impact import syntax
from stevin.planning.impact.queries import DIALECT, FULL_NAME, TYPED, Query
from stevin.planning.impact.stars import FIELDS_OF, restated
from stevin.planning.impact.values import (
    UNKNOWN,
    NoSuchField,
    Origin,
    Outputs,
    Value,
    field_of,
    item_of,
    parts_of,
)

#: Names that Spark answers without a column, and that sqlglot may take for one.
_BUILT_IN = {"_metadata", "current_user", "session_user", "user", "grouping__id"}
_BUILT_IN |= {"current_date", "current_time", "current_timestamp"}
_MOST_STRUCT_STAR_ROUNDS = 5
#: Aliases that refer to each other can double a query's size with each one that is expanded.
_MOST_NODES = 200_000


@dataclass
class Binding:
    #: None if a star could not be expanded.
    outputs: Outputs | None = None
    #: Why Spark would refuse the query.
    errors: set[str] = field(default_factory=set)
    #: The errors that it would have if the tables that are not known lacked a column. A name that
    #: was found in a known table is in no other, or it would have been ambiguous.
    assumed: set[str] = field(default_factory=set)
    #: What it computes with, filters on, joins on or sorts by.
    used: set[Origin] = field(default_factory=set)
    #: What it selects by name and passes on as it is.
    selected: set[Origin] = field(default_factory=set)
    #: Whether some of the query could not be followed, so that it may use any column.
    is_partial: bool = False


def bind(
    query: Query, tables: Mapping[str, Outputs | None], parameters: Collection[str] = ()
) -> Binding:
    """`tables` has the columns of those that are known."""
    schema: dict[str, dict[str, dict[str, dict[str, str]]]] = {}
    for name in query.tables:
        if columns := tables.get(name):
            catalog, database, table = name.split(".", 2)
            types = dict.fromkeys((column for column, _ in columns), "unknown")
            schema.setdefault(catalog, {}).setdefault(database, {})[table] = types
    struct_fields: dict[int, list[str]] = {}
    for _ in range(_MOST_STRUCT_STAR_ROUNDS):
        binder = _Binder(tables, {*_BUILT_IN, *parameters})
        try:
            tree = qualify(
                restated(query.tree, struct_fields),
                dialect=DIALECT,
                schema=MappingSchema(dict(schema), dialect=DIALECT, normalize=False),
                allow_partial_qualification=True,
                validate_qualify_columns=False,
                quote_identifiers=False,
                max_nodes=_MOST_NODES,
            )
            binder.bind(tree)
        except OptimizeError as error:
            column = str(error).partition("Cannot automatically join: ")[2]
            errors = {f"there is no column {column} to join on"} if column else set()
            return Binding(errors=errors, is_partial=True)
        except (SqlglotError, RecursionError, AssertionError, AttributeError, LookupError):
            # sqlglot's optimiser raises any of these on SQL that it does not expect.
            return Binding(is_partial=True)
        if not binder.struct_fields:
            break
        struct_fields |= binder.struct_fields
    binder.binding.is_partial |= query.is_dynamic
    return binder.binding


class _Binder:
    def __init__(self, tables: Mapping[str, Outputs | None], free_names: Collection[str]) -> None:
        self.tables, self.free_names = tables, free_names
        self.binding = Binding()
        #: The fields of each struct under a star that was not expanded yet, by its number.
        self.struct_fields: dict[int, list[str]] = {}
        self._scopes: dict[int, Scope] = {}
        self._outputs: dict[int, Outputs | None] = {}
        self._columns: dict[int, Mapping[str, Value] | None] = {}

    def bind(self, tree: exp.Expr) -> None:
        scopes = traverse_scope(tree)
        self._scopes = {id(scope.expression): scope for scope in scopes}
        for scope in scopes:
            self.binding.outputs = self.outputs(scope)

    def outputs(self, scope: Scope) -> Outputs | None:
        key = id(scope.expression)
        if key not in self._outputs:
            self._outputs[key] = None  # what a recursive CTE sees of itself
            self._outputs[key] = self._renamed(self._query(scope), scope.outer_columns)
        return self._outputs[key]

    def _renamed(self, outputs: Outputs | None, names: list[str]) -> Outputs | None:
        """Under an alias such as `t(a, b)`."""
        if not names:
            return outputs
        if outputs is None:
            is_named_by_sqlglot = names[0].startswith("_col_")
            return None if is_named_by_sqlglot else tuple((name, UNKNOWN) for name in names)
        if len(outputs) != len(names):
            self.binding.errors.add(f"{len(names)} names are given to {len(outputs)} columns")
        return tuple(zip(names, (value for _, value in outputs), strict=False))

    def _query(self, scope: Scope) -> Outputs | None:
        node = scope.expression
        if isinstance(node, exp.Select):
            return self._select(node, scope)
        if isinstance(node, exp.SetOperation):
            return self._set_operation(node, scope)
        if isinstance(node, exp.Subquery | exp.Lateral) and isinstance(node.this, exp.Query):
            return self._outputs_of(node.this)
        if isinstance(node, exp.Lateral) and type(node.this) is exp.Explode:
            parts = parts_of(exploded := self._value(node.this.this, scope, {}))
            if parts:
                return parts if node.alias_column_names or parts[1:] else (("col", parts[0][1]),)
            self._use(exploded)
        else:
            self._use_children(node, scope, {})
        return None

    def _outputs_of(self, query: exp.Expr) -> Outputs | None:
        scope = self._scopes.get(id(query.unnest()))
        return self.outputs(scope) if scope else None

    def _set_operation(self, node: exp.SetOperation, scope: Scope) -> Outputs | None:
        left, right = self._outputs_of(node.left), self._outputs_of(node.right)
        # Columns are matched by position and may be compared, so each of them is used.
        for _, value in (*(left or ()), *(right or ())):
            self._use(value)
        if left and right and len(left) != len(right):
            self.binding.errors.add(
                f"the two sides of a {node.key.upper()} have {len(left)} and {len(right)} columns"
            )
        if left and (order := node.args.get("order")):
            for column in order.find_all(exp.Column):
                if column.name not in dict(left) and not column.table:
                    self.binding.errors.add(f"there is no column {column.name}")
        return left

    def _select(self, select: exp.Select, scope: Scope) -> Outputs | None:
        outputs = []
        for projection in select.expressions:
            value = self._value(projection, scope, {})
            outputs.append((projection.alias_or_name, value))
            if select.args.get("distinct") or select.args.get("group"):
                self._use(value)
            elif value.origin and any(c.meta.get(TYPED) for c in projection.find_all(exp.Column)):
                self.binding.selected.add(value.origin)
        for clause in select.iter_expressions():
            if clause.arg_key not in ("expressions", "with_", "hint", "laterals"):
                self._use(self._value(clause, scope, {}))
        # A generator, such as `inline(items)`, gives columns that have no name in the text.
        if any(
            projection.is_star
            or isinstance(projection, exp.Aliases)
            or syntax.generates_columns(projection)
            for projection in select.expressions
        ):
            self.binding.is_partial |= select.is_star
            return None
        return tuple(outputs)

    def _use(self, value: Value) -> None:
        if value.origin:
            self.binding.used.add(value.origin)

    def _value(self, node: exp.Expr, scope: Scope, lambdas: Mapping[str, Value]) -> Value:
        match node:
            case exp.Column() if not node.is_star:
                return self._resolve(node, scope, lambdas)
            case exp.Identifier():
                return lambdas.get(node.name, UNKNOWN)
            case exp.Alias() | exp.Paren():
                return self._value(node.this, scope, lambdas)
            case exp.Dot() if isinstance(node.expression, exp.Identifier):
                return self._field(self._value(node.this, scope, lambdas), node.name)
            case exp.Dot() if isinstance(node.expression, exp.Func):  # a function's full name
                return self._value(node.expression, scope, lambdas)
            case exp.Bracket() if len(node.expressions) == 1:
                value, index = self._value(node.this, scope, lambdas), node.expressions[0]
                self._use(self._value(index, scope, lambdas))
                if index.is_string and isinstance(value.type, Struct | Array):
                    return self._field(value, index.name.lower())
                return item_of(value) or self._opaque(value)
            case exp.Explode() if type(node) is exp.Explode:
                value = self._value(node.this, scope, lambdas)
                return (isinstance(value.type, Array) and item_of(value)) or self._opaque(value)
            case exp.Cast():
                self._use(self._value(node.this, scope, lambdas))
                with suppress(SqlSyntaxError):
                    return Value(parse_type(node.to.sql(DIALECT)))
            case exp.Anonymous() if node.name == FIELDS_OF:
                struct = self._value(node.expressions[0], scope, lambdas)
                if isinstance(struct.type, Struct):
                    names = [name for name, _ in parts_of(struct)]
                    self.struct_fields[int(node.expressions[1].name)] = names
                self.binding.is_partial = True
                return self._opaque(struct)
            case exp.Star() if isinstance(node.parent, exp.Func) and node.parent.key != "count":
                self.binding.is_partial = True  # as in `struct(*)`
            case exp.Column() if isinstance(node.parent, exp.Func):
                self.binding.is_partial = True  # as in `struct(t.*)`
            case exp.Pivot():
                self.binding.is_partial = True  # it groups by every column that it does not name
                self._use_children(node, scope, lambdas)
            case exp.Select() | exp.SetOperation():
                if not syntax.is_table_or_exists(node):
                    for _, value in self._outputs_of(node) or ():
                        self._use(value)
            case _ if id(node) not in self._scopes:
                self._use_children(node, scope, lambdas)
        return UNKNOWN

    def _use_children(self, node: exp.Expr, scope: Scope, lambdas: Mapping[str, Value]) -> None:
        """A lambda's first parameter is an element of the array that the call gets first."""
        first = None
        for child in node.iter_expressions():
            if isinstance(child, exp.Lambda):
                names = [parameter.name for parameter in child.expressions]
                inner = {**lambdas, **dict.fromkeys(names, UNKNOWN)}
                if first and isinstance(first.type, Array) and syntax.takes_elements(node):
                    inner[names[0]] = item_of(first) or UNKNOWN
                self._use(self._value(child.this, scope, inner))
            elif not isinstance(child, exp.TableAlias):
                value = self._value(child, scope, lambdas)
                self._use(value)
                first = first or value

    def _opaque(self, value: Value) -> Value:
        self._use(value)
        return UNKNOWN

    def _field(self, value: Value, name: str) -> Value:
        try:
            return field_of(value, name) or self._opaque(value)
        except NoSuchField as error:
            self.binding.errors.add(str(error))
            return UNKNOWN

    def _resolve(self, column: exp.Column, scope: Scope, lambdas: Mapping[str, Value]) -> Value:
        path = [part.name for part in column.parts]
        value, fields = self._lookup(path, column, scope, lambdas)
        for name in fields:
            value = self._field(value, name)
        return value

    def _lookup(
        self, path: list[str], column: exp.Column, scope: Scope, lambdas: Mapping[str, Value]
    ) -> tuple[Value, list[str]]:
        """The value that a path starts with, and the rest of the path."""
        first = path[0]
        if first in lambdas:
            return lambdas[first], path[1:]
        outer: Scope | None = scope
        while outer:
            if outer.pivots and not column.find_ancestor(exp.Pivot):
                return UNKNOWN, []
            path = syntax.without_schema(path, outer)
            first = path[0]
            if len(path) > 1 and (source := outer.sources.get(first)):
                columns = self._columns_of(source)
                if columns is None or path[1] in columns:
                    return (columns or {}).get(path[1], UNKNOWN), path[2:]
                if path[1] not in self.free_names:
                    self.binding.errors.add(
                        f"there is no column {path[1]} in {syntax.source_label(source, first)}"
                    )
                return UNKNOWN, []
            # sqlglot leaves a name bare if it is in no source, in several, or an output's.
            if outer is scope and syntax.is_an_output(first, column, scope):
                return UNKNOWN, []
            sources = [self._columns_of(source) for source in syntax.visible_sources(outer, scope)]
            matches = [columns[first] for columns in sources if columns and first in columns]
            if len(matches) > 1:
                self.binding.errors.add(f"the name {first} is ambiguous")
            if matches:
                return matches[0], path[1:]
            if None in sources:
                if outer is scope and not scope.can_be_correlated:
                    self.binding.assumed.add(f"there is no column {first}")
                return UNKNOWN, []
            outer = outer.parent if outer.can_be_correlated or outer.is_udtf else None
        if first not in self.free_names and not syntax.may_be_a_keyword(column):
            self.binding.errors.add(f"there is no column {first}")
        return UNKNOWN, []

    def _columns_of(self, source: exp.Table | Scope) -> Mapping[str, Value] | None:
        if id(source) not in self._columns:
            if isinstance(source, Scope):
                outputs = self.outputs(source)
            else:
                known = self.tables.get(source.meta.get(FULL_NAME, ""))
                outputs = self._renamed(known, source.alias_column_names)
            self._columns[id(source)] = None if outputs is None else dict(outputs)
        return self._columns[id(source)]
