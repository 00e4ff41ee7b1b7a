"""The functions of one number."""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from stevin.backends.lakehouse.evaluator.casts import EXACT, cast
from stevin.backends.lakehouse.evaluator.operators import computed
from stevin.backends.lakehouse.evaluator.values import (
    BIGINT,
    DOUBLE,
    Typed,
    Unsupported,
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


def _number(value: Typed) -> Typed:
    if value.type.name not in (*NUMBERS, "string", "void"):
        raise Unsupported(f"{value.type!r} as a number")
    return value if value.type.name in NUMBERS else cast(value, DOUBLE)


def signed(function: Callable[[Any], Any], value: Typed) -> Typed:
    number = _number(value)
    return computed(number.type, function, number)


def rounded(value: Typed, places: Typed | None = None) -> Typed:
    number, scale = _number(value), literal_of(places) if places else 0
    kind, unit = number.type, Decimal(1).scaleb(-scale)
    if kind.name == "decimal" and scale >= 0:
        precision, old = digits(kind)
        kind = Scalar("decimal", min(precision - old + 1 + min(old, scale), 38), min(old, scale))
        return computed(kind, lambda x: EXACT.quantize(x, unit), number)
    if kind.name in INTEGERS:
        return computed(kind, lambda x: int(EXACT.quantize(Decimal(x), unit)), number)
    if kind.name not in FLOATS:
        raise TypeError
    return computed(
        kind,
        lambda x: float(EXACT.quantize(Decimal(repr(x)), unit)) + 0.0 if math.isfinite(x) else x,
        number,
    )


def whole(direction: Callable[[Any], int], value: Typed) -> Typed:
    number = _number(value)
    if number.type.name == "decimal":
        precision, scale = digits(number.type)
        kind = Scalar("decimal", min(precision - scale + bool(scale), 38), 0)
        return computed(kind, lambda x: Decimal(direction(x)), number)

    def clamped(x: float) -> int:
        return 0 if math.isnan(x) else direction(max(-(2**63), min(x, 2**63 - 1)))

    return strict(BIGINT, clamped, number)
