"""What can be seen to be wrong in specs without a connection."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from lely.errors import did_you_mean
from lely.toolkit.text import some
from stevin.model import properties, state
from stevin.model.relations import (
    PRIVILEGES,
    Check,
    ForeignKey,
    Function,
    MaterializedView,
    PrimaryKey,
    Relation,
    Table,
    View,
    privilege_problem,
)
from stevin.model.types import Column, Struct, by_name, find, folded, walk
from stevin.specs import lint_definitions
from stevin.sql.expressions import columns_read

_NAME_PART = re.compile(r"[^./\\\s\x00-\x1f\x7f]{1,255}")
_SHAPES = {"catalog": "catalog", "schema": "catalog.schema"}
#: Functions that SQL lets you call without brackets.
_BARE_CALLS = ("current_user", "session_user", "user", "current_catalog", "current_schema")


class Finding(NamedTuple):
    #: The keys and list positions that lead to the place in a YAML spec.
    at: tuple[str | int, ...]
    message: str
    suggestion: str | None = None
    is_error: bool = True


def findings(
    spec: Relation, others: Mapping[str, Relation], not_managed: Collection[str] = ()
) -> Iterator[Finding]:
    yield from _name((spec.kind,), spec.name, spec.kind)
    hint: str | None
    for former in spec.former_names:
        yield from _name(("renamed_from",), former, spec.kind)
        if former in others or former == spec.name:
            hint = "To reuse a name, rename in one apply and create in the next."
            yield Finding(("renamed_from",), f"{former} still has a spec", hint)
    for at, (who, held) in enumerate({**spec.privileges, **spec.grants}.items()):
        if not who.strip():
            yield Finding(("grants", at), "the principal is empty")
        for name in held:
            if problem := privilege_problem(name, spec.kind):
                hint = did_you_mean(name, PRIVILEGES[spec.kind])
                yield Finding(("grants", at, "privileges"), problem, hint)
            elif name not in PRIVILEGES["catalog"]:
                problem = f"'{name}' is no privilege that stevin knows, and is granted as written"
                yield Finding(("grants", at, "privileges"), problem, is_error=False)
    for key, value in state.properties_of(spec).items():
        if key.startswith(state.CHECKS):
            yield Finding(("properties", key), "write a check under `constraints:`")
        elif (key, value) != (state.MANAGED, "true") and (
            key.startswith((state.MARKS, *state.RESERVED))
        ):
            yield Finding(
                ("properties", key), f"the property {key} is not a spec's to set or remove"
            )
        elif not state.own_properties({key: ""}):
            problem = f"the engine keeps the property {key} by itself, so it is ignored here"
            yield Finding(("properties", key), problem, "Take it out.", is_error=False)
        elif value is not None and properties.is_unknown(key):
            yield _unknown_property(key)
    if isinstance(spec, Function):
        yield from _repeated(("parameters",), (p.name for p in spec.parameters), "parameter")
    if not spec.absent:
        yield from (Finding(*problem) for problem in lint_definitions.problems(spec))
    if isinstance(spec, View):
        yield from _siblings(spec.columns, None)
        yield from _repeated(("column_names",), spec.column_names or (), "column")
    is_untyped = isinstance(spec, MaterializedView) and not spec.has_column_list
    if isinstance(spec, Table) and not (spec.absent or spec.governed or is_untyped):
        yield from _table(spec, others)
    elif isinstance(spec, Table):
        yield from _siblings(spec.columns, None)
        for call in (spec.row_filter, *(column.mask for column in spec.columns)):
            if call and call.function:
                yield from _name(("table",), call.function, "function")
    for aspect in not_managed:
        if at_key := first_use(spec, aspect):
            yield Finding(at_key, f"this project leaves {aspect} to another tool (`manage:`)")


def _unknown_property(key: str) -> Finding:
    """A key that is far from all that we know may be newer than our list, so it only warns."""
    similar = properties.nearest(key, 0.75)
    return Finding(
        ("properties", key),
        f"{key} is no Delta property that stevin knows",
        similar and f"Did you mean '{similar}'?",
        is_error=bool(properties.nearest(key, 0.92)),
    )


def _name(at: tuple[str | int, ...], name: str, kind: str) -> Iterator[Finding]:
    shape = _SHAPES.get(kind, f"catalog.schema.{kind}")
    if name.count(".") != shape.count("."):
        yield Finding(at, f"expected {shape}, found '{name}'")
    elif not all(_NAME_PART.fullmatch(part) for part in name.split(".")):
        yield Finding(at, f"each part of '{name}' needs 1 to 255 characters, and no space or slash")


def _repeated(at: tuple[str | int, ...], names: Iterable[str], what: str) -> Iterator[Finding]:
    seen = set()
    for index, name in enumerate(names):
        if name and name.lower() in seen:
            yield Finding((*at, index), f"the {what} '{name}' is there twice")
        seen.add(name.lower())


def _table(table: Table, others: Mapping[str, Relation]) -> Iterator[Finding]:
    if not table.columns:
        yield Finding(("columns",), "a table needs a column")
    yield from _siblings(table.columns, None)
    for index, column in enumerate(table.columns):
        yield from _column(("columns", index), column, table)
    yield from _repeated(("migrations",), (m.id for m in table.migrations), "migration")
    if table.migrations and table.seed:
        yield Finding(("migrations",), "a seed says all of a table's rows, so edit that instead")
    if unseeded := table.unseeded_columns:
        problem = f"the seed has no {some(unseeded)}, so each row gets NULL there"
        yield Finding(("seed",), problem, "Add it to the header if that is meant.", is_error=False)
    yield from _known(("cluster_by",), table.cluster_by, table)
    yield from _known(("partitioned_by",), table.partitioned_by or (), table)
    if table.partitioned_by and (table.cluster_by or table.cluster_auto):
        yield Finding(("cluster_by",), "a table is either clustered or partitioned")
    if len(table.cluster_by) > 4:
        yield Finding(
            ("cluster_by",), "Databricks clusters by at most four columns", is_error=False
        )
    if table.row_filter and table.row_filter.function:
        yield from _name(("row_filter", "function"), table.row_filter.function, "function")
        yield from _known(("row_filter", "columns"), table.row_filter.columns, table)
    yield from _constraints(table, others)


def _siblings(columns: tuple[Column, ...], top: int | None) -> Iterator[Finding]:
    taken, seen = set(by_name(columns)), set()
    for index, column in enumerate(columns):
        at = ("columns", index if top is None else top)
        if not column.name.strip() or column.name.lower() in seen:
            yield Finding(at, f"the name '{column.name}' is empty, or is there twice")
        seen.add(column.name.lower())
        for former in column.former_names:
            if former.lower() in taken:
                hint = "To reuse a name, rename in one apply and add in the next."
                yield Finding(
                    (*at, "renamed_from"), f"'{former}' is still in use in this spec", hint
                )
            taken.add(former.lower())


def _column(at: tuple[str, int], column: Column, table: Table) -> Iterator[Finding]:
    for _, field in (
        walk((column,)) if isinstance(column.type, Struct) or column.type.children else ()
    ):
        if isinstance(field.type, Struct):
            yield from _siblings(field.type.fields, at[1])
            if not field.type.fields:
                yield Finding(at, "a struct needs a field")
        elif not all(inner.nullable for _, inner in walk(field.type.children)):
            yield Finding(at, "nothing inside an array or a map can be NOT NULL")
    if sum(map(bool, (column.identity, column.generated, column.default))) > 1:
        yield Finding(at, "a column has at most one of identity, generated and default")
    if column.identity and (column.type.name != "bigint" or not column.identity.increment):
        yield Finding((*at, "identity"), "an identity is a bigint, with an increment other than 0")
    if column.mask and column.mask.function:
        yield from _name((*at, "mask"), column.mask.function, "function")
        yield from _known((*at, "mask"), column.mask.using_columns, table)
    if column.generated:
        yield from _expression((*at, "generated"), column.generated, table)
    if column.default:
        yield from _expression((*at, "default"), column.default, None)
    if column.using:  # it may read columns that are gone from the spec
        yield from _expression((*at, "using"), column.using, None)


def _expression(at: tuple[str | int, ...], text: str, table: Table | None) -> Iterator[Finding]:
    try:
        paths = columns_read(text)
    except ValueError as error:
        yield Finding(at, str(error))
        return
    if table:
        yield from _known(at, {p[0] for p in paths if p[0].lower() not in _BARE_CALLS}, table)


def _known(at: tuple[str | int, ...], names: Iterable[str], table: Table) -> Iterator[Finding]:
    for name in names:
        if not (find(table.columns, (name,)) or find(table.columns, tuple(name.split(".")))):
            hint = did_you_mean(name, (column.name for column in table.columns))
            yield Finding(at, f"{table.name} has no column '{name}'", hint)


def _constraints(table: Table, others: Mapping[str, Relation]) -> Iterator[Finding]:
    names = [*(constraint.name for constraint in table.constraints), *table.dropped_constraints]
    yield from _repeated(("constraints",), names, "constraint")
    for index, constraint in enumerate(table.constraints):
        at = ("constraints", index)
        if isinstance(constraint, Check):
            yield from _expression(at, constraint.expression, table)
            continue
        yield from _known(at, constraint.columns, table)
        if not constraint.columns or len({*folded(constraint.columns)}) < len(constraint.columns):
            yield Finding(at, "a key names one or more columns, each once")
        if isinstance(constraint, PrimaryKey):
            if not {*folded(constraint.timeseries)} <= {*folded(constraint.columns)}:
                yield Finding(at, "a timeseries column is one of the key's columns")
            if constraint is not table.primary_key:
                yield Finding(at, "a table has at most one primary key")
            for name in constraint.columns:
                if (column := find(table.columns, (name,))) and column.nullable:
                    yield Finding(
                        at, f"the key column '{name}' is nullable", "Give it `nullable: false`."
                    )
        elif isinstance(constraint, ForeignKey):
            yield from _foreign_key(at, constraint, others.get(constraint.references))


def _foreign_key(
    at: tuple[str, int], key: ForeignKey, parent: Relation | None
) -> Iterator[Finding]:
    yield from _name(at, key.references, "table")
    if parent and parent.absent:
        yield Finding(at, f"this key refers to {parent.name}, whose spec says `absent`")
        return
    if not key.referenced_columns:
        problem = f"{key.references} has no spec with a primary key for this key to refer to"
        yield Finding(at, problem, "Name the columns that it refers to.")
    elif len(key.columns) != len(key.referenced_columns):
        yield Finding(at, "a foreign key has as many columns as it refers to")
    if isinstance(parent, Table) and not parent.governed:
        yield from _known(at, key.referenced_columns, parent)


def first_use(spec: Relation, aspect: str) -> tuple[str | int, ...] | None:
    own = {"comments": "comment", "row_filters": "row_filter", "masks": "mask"}.get(aspect, aspect)
    if getattr(spec, own, None) or (aspect == "grants" and spec.grants_complete):
        return (own,)
    for index, column in enumerate(spec.columns if isinstance(spec, Table | View) else ()):
        if any(getattr(field, own, None) for _, field in walk((column,))):
            return ("columns", index, own)
    return None
