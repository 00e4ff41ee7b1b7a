"""sqlglot's tree to a typed function of the row."""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import compress, zip_longest
from typing import Any

from sqlglot import exp

from stevin.backends.lakehouse.evaluator import functions, literals, operators, patterns
from stevin.backends.lakehouse.evaluator.values import (
    BadValue,
    Row,
    Typed,
    Unsupported,
    constant,
    strict,
)
from stevin.model.types import (
    BOOLEAN,
    FLOATS,
    INTEGERS,
    STRING,
    VOID,
    Array,
    Column,
    Columns,
    DataType,
    Map,
    Struct,
    find,
    stored,
    walk,
)
from stevin.sql.expressions import parse

_SIGNS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.IntDiv: "div"}
_TESTS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
#: These functions compare texts, so a collation changes their result.
_COLLATED = {"nullif", "greatest", "least", "contains", "startswith", "endswith", "instr"}
_COLLATED |= {"replace", "split", "split_part", "trim", "ltrim", "rtrim", "upper", "lower"}
_COLLATED |= {"ucase", "lcase", "rlike", "regexp_like", "regexp_replace", "regexp_extract"}
_MAX_DEPTH = 100
_PARTS = {name: name for name in ("year", "quarter", "month", "day", "hour", "minute")}
_PARTS |= {"week": "weekofyear"}


class Compiler:
    """Compiles expressions over one table's columns, and notes in `read` those it needs."""

    def __init__(self, columns: Iterable[Column]) -> None:
        self.scope: Mapping[str, DataType] = {
            column.name.lower(): column.type for column in columns
        }
        self.read: set[str] = set()

    def text(self, expression: str) -> Typed:
        try:
            tree = parse(expression)
            if _depth(tree) > _MAX_DEPTH:
                raise Unsupported(f"an expression that is nested over {_MAX_DEPTH} levels deep")
            return self.marked(tree)
        except (ValueError, RecursionError) as error:
            raise Unsupported(f"{expression[:80]}: {error}") from None

    def marked(self, tree: Any) -> Typed:
        """A whole expression, or a lambda's body, which is also evaluated on its own."""
        calls = {call.name.lower() for call in tree.find_all(exp.Anonymous)}
        return replace(self.node(tree), is_random="uuid" in calls)

    def node(self, node: Any) -> Typed:
        earlier, self.read = self.read, set()
        try:
            return replace(self.built(node), reads=frozenset(self.read))
        finally:
            self.read |= earlier

    def built(self, node: Any) -> Typed:
        kind, of = type(node), self.node
        if number := literals.number(node):
            return number
        if kind in _SIGNS:
            return operators.arithmetic(_SIGNS[kind], of(node.left), of(node.right))
        if kind in _TESTS:
            return operators.compared(_TESTS[kind], *self.collated(node.left, node.right))
        match node:
            case exp.Paren():
                return of(node.this)
            case exp.Null():
                return constant(VOID, None)
            case exp.Boolean():
                return constant(BOOLEAN, node.this)
            case exp.RawString() | exp.Literal(is_string=True):
                return constant(STRING, node.this)
            case exp.Concat():
                # 'a''b' is ab to some versions of Spark, and a'b to others.
                raise Unsupported("two quoted texts side by side; write \\' for a quote")
            case exp.Identifier():
                return self.column([node.name])
            case exp.Column():
                return self.column([part.name for part in node.parts])
            case exp.Dot(expression=exp.Identifier()):
                return _field(of(node.this), node.name)
            case exp.Bracket(expressions=[index]):
                return _item(of(node.this), of(index))
            case exp.Cast():
                return literals.cast_as(node, of(node.this))
            case exp.Neg():
                return functions.call("negative", of(node.this))
            case exp.DPipe():
                parts = list(node.flatten(unnest=False))
                if any(isinstance(part, exp.Add | exp.Sub) for part in parts[1:]):
                    # Spark groups these the other way.
                    raise Unsupported("|| before + or -, without brackets")
                return functions.concat(*map(of, parts))
            case exp.Case():
                return self.case(node)
        return self.condition(node) or self.call(node)

    def collated(self, *nodes: Any) -> list[Typed]:
        for name in (
            column.parts[0].name for node in nodes for column in node.find_all(exp.Column)
        ):
            kinds = walk([Column(name, self.scope.get(name.lower(), VOID))])
            if any(getattr(column.type, "collation", None) for _, column in kinds):
                raise Unsupported(f"a comparison of {name}, which has a collation")
        return [self.node(node) for node in nodes]

    def condition(self, node: Any) -> Typed | None:
        test = self.test(node)
        return _not(test) if test and node.args.get("negate") else test

    def test(self, node: Any) -> Typed | None:
        match node:
            case exp.And() | exp.Or():
                return operators.logical(isinstance(node, exp.Or), *map(self.node, node.flatten()))
            case exp.Not():
                return _not(self.node(node.this))
            case exp.Is(expression=exp.Null()):
                return functions.call("isnull", self.node(node.this))
            case exp.Is():
                value = operators.truth(self.node(node.left))
                return operators.null_safe_equal(value, self.node(node.right))
            case exp.NullSafeEQ():
                return operators.null_safe_equal(*self.collated(node.left, node.right))
            case exp.NullSafeNEQ():
                return _not(operators.null_safe_equal(*self.collated(node.left, node.right)))
            case exp.Between() if not node.args.get("symmetric"):
                value, low, high = self.collated(node.this, node.args["low"], node.args["high"])
                above = operators.compared(">=", value, low)
                return operators.logical(False, above, operators.compared("<=", value, high))
            case exp.In() if node.expressions:
                value, *options = operators.alike(*self.collated(node.this, *node.expressions))
                return operators.logical(
                    True, *(operators.compared("=", value, o) for o in options)
                )
            case exp.Like():
                return patterns.like(*self.collated(node.left, node.right))
            case exp.RegexpLike():
                return patterns.rlike(*self.collated(node.left, node.right))
        return None

    def case(self, node: Any) -> Typed:
        def test(branch: Any) -> Typed:
            if node.this is None:
                return self.node(branch.this)
            return operators.compared("=", *self.collated(node.this, branch.this))

        branches = [(test(branch), self.node(branch.args["true"])) for branch in node.args["ifs"]]
        return functions.case(branches, self.node(node.args.get("default") or exp.Null()))

    def call(self, node: Any) -> Typed:
        name, arguments = _as_call(node)
        if len(arguments) == 2 and isinstance(arguments[1], exp.Lambda):
            return self.over_items(name, self.node(arguments[0]), arguments[1])
        if name == "zip_with" and len(arguments) == 3 and isinstance(arguments[2], exp.Lambda):
            return self.zipped(self.node(arguments[0]), self.node(arguments[1]), arguments[2])
        values = self.collated(*arguments) if name in _COLLATED else map(self.node, arguments)
        return functions.call(name, *values)

    def column(self, path: list[str]) -> Typed:
        name = path[0].lower()
        if name not in self.scope:
            raise Unsupported(f"'{path[0]}', which is no column of the table")
        self.read.add(name)
        value = Typed(
            stored(self.scope[name]), operator.itemgetter(name), "column", reads=frozenset([name])
        )
        for part in path[1:]:
            value = _field(value, part)
        return value

    def function(self, function: Any, parts: Columns) -> Typed:
        """A lambda that takes these parts of a collection."""
        names = [parameter.name.lower() for parameter in function.expressions]
        if len(names) != len(parts):
            raise Unsupported(f"a lambda with {len(names)} parameters here")
        inner = Compiler(())
        inner.scope = {**self.scope, **{n: part.type for n, part in zip(names, parts, strict=True)}}
        body = inner.marked(function.this)
        self.read |= inner.read - {*names}
        return Typed(body.type, body.of, "lambda", (body,), parameters=tuple(names))

    def zipped(self, left: Typed, right: Typed, function: Any) -> Typed:
        if not left.type.name == right.type.name == "array":
            raise Unsupported(f"zip_with on {left.type!r} and {right.type!r}")
        body = self.function(function, left.type.children + right.type.children)

        def of(row: Row) -> Any:
            if (one := left.of(row)) is None or (other := right.of(row)) is None:
                return None
            return [_called(body, row, pair) for pair in zip_longest(one, other)]

        return Typed(Array(body.type), of)

    def over_items(self, name: str, source: Typed, function: Any) -> Typed:
        """A function that takes a collection and a lambda."""
        expected, parts = "map" if name.startswith("transform_") else "array", source.type.children
        if source.type.name != expected:
            raise Unsupported(f"{name} on {source.type!r}")
        body = self.function(function, parts)
        result = body.type

        if name in ("filter", "exists") and result not in (BOOLEAN, VOID):
            raise Unsupported(f"{result!r} as a condition")

        def over(kind: DataType, combine: Callable[[list[Any], Iterable[Any]], Any]) -> Typed:
            def of(row: Row) -> Any:
                if (items := source.of(row)) is None:
                    return None
                bound = items if expected == "map" else ((item,) for item in items)
                return combine(items, (_called(body, row, one) for one in bound))

            return Typed(kind, of, name, (source, body))

        match name:
            case "transform":
                return over(Array(result), lambda items, new: list(new))
            case "filter":
                return over(source.type, lambda items, keep: list(compress(items, keep)))
            case "exists":
                return over(BOOLEAN, lambda items, results: _any_true(results))
            case "transform_keys":
                return over(
                    Map(result, parts[1].type),
                    lambda old, new: functions.checked_map(
                        [(key, value) for (_, value), key in zip(old, new, strict=True)]
                    ),
                )
            case "transform_values":
                return over(
                    Map(parts[0].type, result),
                    lambda old, new: [(key, v) for (key, _), v in zip(old, new, strict=True)],
                )
        raise Unsupported(f"the function {name}")


def _called(function: Typed, row: Row, arguments: Iterable[Any]) -> Any:
    return function.of(row | dict(zip(function.parameters, arguments, strict=True)))


def _depth(tree: Any) -> int:
    """A chain of AND, OR or || is one level."""
    depths = {id(tree): 0}
    for node in tree.bfs():
        is_chain = isinstance(node, exp.And | exp.Or | exp.DPipe)
        for child in node.iter_expressions():
            depths[id(child)] = depths[id(node)] + (not is_chain or type(child) is not type(node))
    return max(depths.values())


def _any_true(results: Iterable[bool | None]) -> bool | None:
    """Stops at the first true one, so that a later item cannot fail."""
    has_null = False
    for result in results:
        if result:
            return True
        has_null |= result is None
    return None if has_null else False


def _as_call(node: Any) -> tuple[str, list[Any]]:
    """The function and arguments of a call, also of those that have a syntax of their own."""

    def given(*names: str) -> list[Any]:
        return [node.args[name] for name in names if node.args.get(name) is not None]

    match node:
        case exp.Anonymous() if not isinstance(node.parent, exp.Dot) or node.arg_key == "this":
            return node.name.lower(), node.expressions
        case exp.If():
            return "if", given("this", "true", "false")
        case exp.Transform() | exp.Exists() if node.expression:
            return node.key, given("this", "expression")
        case exp.Substring():
            return "substring", given("this", "start", "length")
        case exp.Trim():
            side = {"LEADING": "l", "TRAILING": "r"}.get(str(node.args.get("position")).upper(), "")
            return f"{side}trim", given("expression", "this")
        case exp.Extract() if node.name.lower() in _PARTS:
            return _PARTS[node.name.lower()], [node.expression]
        case exp.CurrentDate() | exp.CurrentTimestamp():
            return node.sql_name().lower(), []
    raise Unsupported(node.sql("databricks")[:80])


def _not(value: Typed) -> Typed:
    return strict(BOOLEAN, operator.not_, operators.truth(value)).computing("not")


def _field(value: Typed, name: str) -> Typed:
    field = find(value.type.fields, (name,)) if isinstance(value.type, Struct) else None
    if field is None:
        raise Unsupported(f"the field {name} of {value.type!r}")
    result = strict(field.type, operator.itemgetter(field.name), value)
    return result.computing("field", value, constant(STRING, field.name))


def _item(value: Typed, index: Typed) -> Typed:
    def element(items: list[Any], at: int) -> Any:
        if not 0 <= at < len(items):
            raise BadValue("an array index is out of bounds")
        return items[at]

    if isinstance(value.type, Array) and index.type.name in INTEGERS:
        return strict(value.type.element, element, value, index)
    is_plain = not index.type.children and index.type.name not in FLOATS
    if isinstance(value.type, Map) and index.type == value.type.key and is_plain:
        return strict(value.type.value, lambda pairs, key: dict(pairs).get(key), value, index)
    raise Unsupported(f"{value.type!r}[{index.type!r}]")
