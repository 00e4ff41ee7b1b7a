"""Floats and doubles, as Java rounds and prints them."""

import math
import struct
from decimal import Decimal

from stevin.backends.lakehouse.evaluator.values import Unsupported


def nearest_single(number: Decimal | float) -> float:
    """The nearest 32-bit float."""
    double = float(number)
    # Rounding twice can land on the wrong side of a tie, unless the first rounding is to odd.
    if math.isfinite(double) and double != number and struct.pack("<d", double)[0] % 2 == 0:
        double = math.nextafter(double, math.inf if number > double else -math.inf)
    try:
        return float(struct.unpack("<f", struct.pack("<f", double))[0])
    except OverflowError:
        return math.copysign(math.inf, double)


def float_digits(number: float) -> str:
    """The fewest digits that name this 32-bit float."""
    spellings = (f"{number:.{places}e}" for places in range(9))
    return next((text for text in spellings if nearest_single(float(text)) == number), "nan")


def shortest(number: float, *, single: bool = False) -> Decimal:
    """The digits that Java prints, through which Spark also rounds and makes decimals."""
    digits = Decimal(float_digits(number) if single else repr(number))
    if math.isfinite(number) and digits != Decimal(number):
        # For these, Java 17 does not always print the fewest digits, and Java 21 does.
        size = abs(number)
        is_large = 2 ** (25 if single else 54) <= size < 2**90
        is_subnormal = size < 2.0 ** (-126 if single else -1022)
        if is_large or is_subnormal or math.frexp(size)[0] == 0.5:
            raise Unsupported(
                f"the digits of a very large or small {'float' if single else 'double'}, "
                "which depend on the version of Java that Spark runs on"
            )
    return digits


def java_text(number: float, *, single: bool = False) -> str:
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    digits = shortest(number, single=single).normalize()
    if number == 0 or Decimal("0.001") <= abs(digits) < 10_000_000:
        return f"{digits:f}" if digits % 1 else f"{digits:f}.0"
    first, *rest = digits.as_tuple().digits
    sign = "-" if number < 0 else ""
    return f"{sign}{first}.{''.join(map(str, rest)) or 0}E{digits.adjusted()}"
