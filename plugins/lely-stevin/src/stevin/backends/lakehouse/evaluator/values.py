"""Typed expressions, and Spark's rules for bringing two types together.

Values are int, float, Decimal, str, bytes, bool, date and naive datetime. An array is a list,
a struct a dict, and a map a list of pairs.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

from stevin.errors import BackendError
from stevin.model.types import (
    FLOATS,
    INTEGERS,
    NUMBERS,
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
    def __init__(self, what: str) -> None:
        super().__init__(f"the local back end cannot evaluate {what}")


class BadValue(BackendError):
    """Spark would fail on this value too."""


@dataclass(frozen=True)
class Typed:
    type: DataType
    of: Callable[[Row], Any]
    is_literal: bool = False


def constant(kind: DataType, value: object) -> Typed:
    return Typed(kind, lambda row: value, is_literal=True)


def strict(kind: DataType, function: Callable[..., Any], *arguments: Typed) -> Typed:
    """NULL if any argument is."""
    getters = [argument.of for argument in arguments]
    if len(getters) == 1:
        (only,) = getters
        return Typed(kind, lambda row: None if (value := only(row)) is None else function(value))

    def of(row: Row) -> Any:
        values = []
        for getter in getters:
            if (value := getter(row)) is None:
                return None
            values.append(value)
        return function(*values)

    return Typed(kind, of)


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
        return BIGINT if other.name in INTEGERS else DOUBLE if other.name in NUMBERS else other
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


def literal_of(value: Typed) -> Any:
    if not value.is_literal or value.of({}) is None:
        raise Unsupported("a pattern, name or scale that is not a literal")
    return value.of({})
