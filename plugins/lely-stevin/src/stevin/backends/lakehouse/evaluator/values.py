"""Typed expressions, and Spark's rules for bringing two types together.

Values are int, float, Decimal, str, bytes, bool, date and naive datetime. An array is a list,
a struct a dict, and a map a list of pairs.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

from stevin.errors import BackendError
from stevin.model.types import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    STRING,
    TIMES,
    VOID,
    Column,
    DataType,
    Scalar,
    folded,
)

#: By column name in lower case.
Row: TypeAlias = dict[str, Any]

INT, BIGINT, DOUBLE = Scalar("int"), Scalar("bigint"), Scalar("double")
DATE, TIMESTAMP = Scalar("date"), Scalar("timestamp")
_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 20}


class Unsupported(BackendError):
    """Spark may have a value for this, but it is not known here."""

    def __init__(self, what: str) -> None:
        super().__init__(f"the local back end cannot evaluate {what}")


class WrongArguments(Exception):
    """A function does not take these arguments. The compiler knows its name, and refuses it."""


class BadValue(BackendError):
    """Spark would fail on this value too."""


@dataclass(frozen=True, eq=False)
class Typed:
    """A compiled expression. `of` gives its value for one row, and is the authority."""

    type: DataType
    of: Callable[[Row], Any]
    #: What it computes from `operands`, for the Arrow kernels. Empty if no kernel knows it.
    operator: str = ""
    operands: tuple["Typed", ...] = ()
    #: Columns that it reads, besides those of its operands.
    reads: frozenset[str] = frozenset()
    #: Of a lambda, whose one operand is its body.
    parameters: tuple[str, ...] = ()
    #: Whether it may give equal rows different values, besides through its operands.
    is_random: bool = False

    @property
    def is_literal(self) -> bool:
        return self.operator == "literal"

    def computing(self, operator: str, *operands: "Typed") -> "Typed":
        return replace(self, operator=operator, operands=operands or self.operands)

    def columns(self) -> frozenset[str]:
        names = self.reads.union(*(operand.columns() for operand in self.operands))
        return names.difference(self.parameters)

    def is_repeatable(self) -> bool:
        return not self.is_random and all(operand.is_repeatable() for operand in self.operands)


def constant(kind: DataType, value: object) -> Typed:
    return Typed(kind, lambda row: value, "literal")


def strict(kind: DataType, function: Callable[..., Any], *operands: Typed) -> Typed:
    """NULL if any operand is."""
    getters = [operand.of for operand in operands]

    def of_one(row: Row) -> Any:
        value = getters[0](row)
        return None if value is None else function(value)

    def of_many(row: Row) -> Any:
        values = []
        for getter in getters:
            if (value := getter(row)) is None:
                return None
            values.append(value)
        return function(*values)

    return Typed(kind, of_one if len(getters) == 1 else of_many, operands=operands)


def digits(kind: DataType) -> tuple[int, int]:
    """The precision and scale of a decimal, or of the decimal that holds an integer type."""
    assert isinstance(kind, Scalar)
    return (kind.size[0], kind.size[1]) if kind.size else (_DIGITS[kind.name], 0)


def common_type(kinds: Iterable[DataType]) -> DataType:
    return reduce(_wider, (VOID, *kinds))


def _wider(a: DataType, b: DataType) -> DataType:
    if a == b or VOID in (a, b):
        return b if a == VOID else a
    names = {a.name, b.name}
    if (
        a.children
        and len(names) == 1
        and folded(c.name for c in a.children) == folded(c.name for c in b.children)
    ):
        return a.holding(
            Column(x.name, _wider(x.type, y.type))
            for x, y in zip(a.children, b.children, strict=True)
        )
    if "string" in names and not (a.children or b.children):
        other = b if a.name == "string" else a
        if other.name in NUMBERS:
            return BIGINT if other.name in INTEGERS else DOUBLE
        return other
    for family in (INTEGERS, TIMES):
        if names <= set(family):
            return Scalar(max(names, key=family.index))
    if names <= set(NUMBERS):
        if names & set(FLOATS):
            return DOUBLE
        (p1, s1), (p2, s2) = digits(a), digits(b)
        whole = max(p1 - s1, p2 - s2)
        scale = min(max(s1, s2), 38 - whole)
        return Scalar("decimal", whole + scale, scale)
    raise Unsupported(f"{a!r} together with {b!r}")


def literal_of(value: Typed, kind: DataType = STRING) -> Any:
    if not value.is_literal or value.type != kind or value.of({}) is None:
        raise Unsupported(f"a pattern, name or scale that is not a literal {kind!r}")
    return value.of({})
