"""The functions of one number."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from stevin.backends.lakehouse.evaluator.casts import EXACT, cast
from stevin.backends.lakehouse.evaluator.floats import shortest
from stevin.backends.lakehouse.evaluator.operators import computed
from stevin.backends.lakehouse.evaluator.values import (
    BIGINT,
    DOUBLE,
    INT,
    Typed,
    Unsupported,
    WrongArguments,
    constant,
    digits,
    literal_of,
    strict,
)
from stevin.model.types import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    Scalar,
)

#: Spark rounds a decimal to so many digits when it changes its sign.
NEGATED_DIGITS = 34


def _number(value: Typed) -> Typed:
    if value.type.name not in (*NUMBERS, "string", "void"):
        raise Unsupported(f"{value.type!r} as a number")
    return value if value.type.name in NUMBERS else cast(value, DOUBLE)


def negated(number: Decimal | float) -> Decimal | float:
    if not isinstance(number, Decimal):
        return -number
    if len(number.normalize(EXACT).as_tuple().digits) > NEGATED_DIGITS:
        raise Unsupported(f"the negation of a decimal of over {NEGATED_DIGITS} digits")
    return number.copy_negate()


def absolute(number: Decimal | float) -> Decimal | float:
    if isinstance(number, Decimal):
        return negated(number) if number < 0 else number
    return abs(number)


def signed(function: Callable[[Any], Any], value: Typed) -> Typed:
    number = _number(value)
    return computed(number.type, function, number)


def rounded(value: Typed, places: Typed | None = None) -> Typed:
    number, scale = _number(value), literal_of(places, INT) if places else 0
    if abs(scale) > 38:
        raise WrongArguments
    kind, unit = number.type, Decimal(1).scaleb(-scale)
    if kind.name == "decimal" and scale >= 0:
        precision, old = digits(kind)
        kind = Scalar("decimal", min(precision - old + 1 + min(old, scale), 38), min(old, scale))
        return computed(kind, lambda x: EXACT.quantize(x, unit), number).computing("cast")
    if kind.name in INTEGERS:
        return computed(kind, lambda x: int(EXACT.quantize(Decimal(x), unit)), number)
    if kind.name not in FLOATS:
        raise WrongArguments

    def half_up(x: float) -> float:
        if not math.isfinite(x) or (x.is_integer() and scale >= 0):
            return x + 0.0
        return float(EXACT.quantize(shortest(x), unit)) + 0.0  # adding 0.0 turns -0.0 into 0.0

    return computed(kind, half_up, number).computing("round", number, constant(INT, scale))


def whole(direction: Callable[[Any], int], value: Typed) -> Typed:
    number = _number(value)
    if number.type.name == "decimal":
        precision, scale = digits(number.type)
        kind = Scalar("decimal", min(precision - scale + bool(scale), 38), 0)
        return computed(kind, lambda x: Decimal(direction(x)), number)

    def clamped(x: float) -> int:
        return 0 if math.isnan(x) else direction(max(-(2**63), min(x, 2**63 - 1)))

    if number.type.name in INTEGERS:
        return cast(number, BIGINT)
    return strict(BIGINT, clamped, number)
