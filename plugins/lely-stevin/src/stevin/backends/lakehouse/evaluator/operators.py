"""Arithmetic and comparison."""

import math
import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from stevin.backends.lakehouse.evaluator.casts import EXACT, cast, fitting
from stevin.backends.lakehouse.evaluator.values import (
    BIGINT,
    DOUBLE,
    BadValue,
    Typed,
    Unsupported,
    common_type,
    digits,
    strict,
)
from stevin.model.types import BOOLEAN, FLOATS, INTEGERS, NUMBERS, DataType, Scalar


def _remainder(a: Any, b: Any) -> Any:
    if b == 0:
        raise ZeroDivisionError
    if isinstance(a, float):
        return math.fmod(a, b) if math.isfinite(a) else math.nan
    return abs(a) % abs(b) * (-1 if a < 0 else 1)


def _quotient(dividend: Decimal | int, divisor: Decimal | int) -> int:
    quotient = int(EXACT.divide_int(dividend, divisor))
    if abs(quotient) >= 2**63 and Decimal in (type(dividend), type(divisor)):
        raise Unsupported("div of decimals whose result is no bigint")  # Spark wraps it around
    return quotient


_PLAIN: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": _remainder,
    "div": _quotient,
}
_DECIMAL: dict[str, Callable[[Any, Any], Any]] = {
    "+": EXACT.add,
    "-": EXACT.subtract,
    "*": EXACT.multiply,
    "/": EXACT.divide,
    "%": EXACT.remainder,
    "div": _quotient,
}
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def computed(kind: DataType, function: Callable[..., Any], *arguments: Typed) -> Typed:
    """A number that must fit its type."""
    fit = fitting(kind)

    def compute(*values: Any) -> Any:
        try:
            return fit(function(*values))
        except ArithmeticError:
            raise BadValue(f"a division by zero, or a result that does not fit {kind!r}") from None

    return strict(kind, compute, *arguments)


def arithmetic(sign: str, left: Typed, right: Typed) -> Typed:
    kind = common_type((left.type, right.type))
    if kind.name not in NUMBERS or (sign == "div" and kind.name in FLOATS):
        raise Unsupported(f"{left.type!r} {sign} {right.type!r}")
    if kind.name == "decimal":
        left, right = (
            side if side.type.name in NUMBERS else cast(side, kind) for side in (left, right)
        )
        kind, function = _decimal_result(sign, left, right), _DECIMAL[sign]
    else:
        left, right, function = cast(left, kind), cast(right, kind), _PLAIN[sign]
        if sign == "/":
            kind, left, right = DOUBLE, cast(left, DOUBLE), cast(right, DOUBLE)
    if sign in ("+", "-", "*"):
        return computed(kind, function, left, right).computing(sign)
    # Spark evaluates a divisor first, so the dividend cannot fail where that is NULL.
    result = computed(BIGINT if sign == "div" else kind, lambda b, a: function(a, b), right, left)
    return result.computing(sign, left, right)


def _decimal_result(sign: str, left: Typed, right: Typed) -> DataType:
    (p1, s1), (p2, s2) = (
        (len(str(abs(side.of({})))), 0)
        if side.is_literal and side.type.name in INTEGERS
        else digits(side.type)
        for side in (left, right)
    )
    if sign == "*":
        whole, scale = p1 - s1 + p2 - s2 + 1, s1 + s2
    elif sign == "/":
        whole, scale = p1 - s1 + s2, max(6, s1 + p2 + 1)
    elif sign == "%":
        whole, scale = min(p1 - s1, p2 - s2), max(s1, s2)
    else:
        whole, scale = max(p1 - s1, p2 - s2) + 1, max(s1, s2)
    if whole + scale > 38:
        return Scalar("decimal", 38, max(38 - whole, min(scale, 6)))
    return Scalar("decimal", whole + scale, scale)


def sort_key(kind: DataType) -> Callable[[Any], Any]:
    """To Spark, NaN equals itself and is larger than all else."""
    if kind.children:
        raise Unsupported(f"a comparison of {kind!r}")
    if kind.name in FLOATS:
        return lambda number: (1, 0.0) if math.isnan(number) else (0, number)
    return lambda value: value


def alike(*values: Typed) -> list[Typed]:
    kind = common_type(value.type for value in values)
    return [cast(value, kind) for value in values]


def compared(sign: str, left: Typed, right: Typed) -> Typed:
    left, right = alike(left, right)
    test, key = _TESTS[sign], sort_key(left.type)
    return strict(BOOLEAN, lambda a, b: test(key(a), key(b)), left, right).computing(sign)


def null_safe_equal(left: Typed, right: Typed) -> Typed:
    left, right = alike(left, right)
    key, one, other = sort_key(left.type), left.of, right.of

    def of(row: dict[str, Any]) -> bool:
        a, b = one(row), other(row)
        return a is b if a is None or b is None else bool(key(a) == key(b))

    return Typed(BOOLEAN, of, "<=>", (left, right))


def logical(decides: bool, *operands: Typed) -> Typed:
    """AND is decided by a false operand and OR by a true one. Otherwise a NULL makes it NULL."""
    getters = [truth(operand).of for operand in operands]

    def of(row: dict[str, Any]) -> Any:
        result: bool | None = not decides
        for getter in getters:
            if (value := getter(row)) is decides:
                return decides
            result = None if value is None else result
        return result

    return Typed(BOOLEAN, of, "or" if decides else "and", tuple(map(truth, operands)))


def truth(value: Typed) -> Typed:
    if value.type.name not in ("boolean", "void"):
        raise Unsupported(f"{value.type!r} as a condition")
    return cast(value, BOOLEAN) if value.type.name == "void" else value
