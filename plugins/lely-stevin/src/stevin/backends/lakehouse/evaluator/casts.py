"""CAST and TRY_CAST."""

import math
import re
import struct
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from stevin.backends.lakehouse.evaluator.values import (
    INT,
    BadValue,
    Typed,
    Unsupported,
    digits,
    strict,
)
from stevin.model.types import FLOATS, INTEGERS, NUMBERS, TIMES, VOID, DataType, stored

#: Wide enough that nothing but an explicit rounding rounds.
EXACT = Context(prec=800, rounding=ROUND_HALF_UP)
Convert = Callable[[Any], Any]

_BLANKS = "".join(map(chr, range(33)))
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_SPECIAL = {"nan": math.nan, "inf": math.inf, "infinity": math.inf}
_SPECIAL |= {sign + name: float(sign + name) for sign in "+-" for name in ("inf", "infinity")}
_TRUTHS = dict.fromkeys(("t", "true", "y", "yes", "1"), True) | dict.fromkeys(
    ("f", "false", "n", "no", "0"), False
)
_DAY = r"\+?(\d{4,6})(?:-(\d\d?)(?:-(\d\d?)%s)?)?"
_DATE = re.compile(_DAY % r"(?:[ T].*)?", re.ASCII | re.DOTALL)
_MOMENT = re.compile(
    _DAY % r"(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))?\s*(.*))?)?)?", re.ASCII
)


def cast(value: Typed, to: DataType, *, lenient: bool = False) -> Typed:
    to = stored(to)
    if value.type in (to, VOID):
        return Typed(to, value.of)
    if lenient and to.children:
        raise Unsupported(f"try_cast to {to!r}")
    convert = converter(value.type, to)

    def checked(found: Any) -> Any:
        try:
            return convert(found)
        except (ValueError, KeyError, ArithmeticError):
            if lenient:
                return None
            # The value stays out of the message, which may end up in a log.
            raise BadValue(f"a value of type {value.type!r} cannot be cast to {to!r}") from None

    return strict(to, checked, value)


def implicitly(value: Typed, to: DataType) -> Typed:
    if value.type.name == "binary" or (
        to == INT and value.type.name not in (*INTEGERS, "string", "void")
    ):
        raise Unsupported(f"{value.type!r} where a function takes {to!r}")
    return cast(value, to)


def converter(old: DataType, new: DataType) -> Convert:
    """Raises ValueError, KeyError or ArithmeticError for a value that does not fit."""
    if old in (new, VOID):
        return lambda value: value
    if old.children or new.children:
        return _nested(old, new)
    if new.name == "string" and old.name in _TO_TEXT:
        return _TO_TEXT[old.name]
    if new.name in NUMBERS and old.name in (*NUMBERS, "boolean", "string"):
        return _to_number(old.name, new)
    if new.name == "boolean" and old.name in (*NUMBERS, "string"):
        return (lambda text: _TRUTHS[text.strip(_BLANKS).lower()]) if old.name == "string" else bool
    if new.name in TIMES and old.name == "string":
        return _date if new.name == "date" else lambda text: _moment(text, new.name == "timestamp")
    if new.name in TIMES and old.name in TIMES:
        if new.name == "date":
            return datetime.date
        return (
            (lambda day: datetime(day.year, day.month, day.day))
            if old.name == "date"
            else lambda at: at
        )
    if (old.name, new.name) == ("string", "binary"):
        return str.encode
    raise Unsupported(f"a cast from {old!r} to {new!r}")


def _nested(old: DataType, new: DataType) -> Convert:
    if old.name != new.name or len(old.children) != len(new.children):
        raise Unsupported(f"a cast from {old!r} to {new!r}")
    inner = [
        _keeping_null(converter(a.type, b.type))
        for a, b in zip(old.children, new.children, strict=True)
    ]
    if new.name == "array":
        return lambda items: list(map(inner[0], items))
    if new.name == "map":
        return lambda pairs: [(inner[0](key), inner[1](value)) for key, value in pairs]
    # Spark casts a struct by position.
    fields = list(zip(old.children, new.children, inner, strict=True))
    return lambda row: {b.name: convert(row[a.name]) for a, b, convert in fields}


def _keeping_null(convert: Convert) -> Convert:
    return lambda value: None if value is None else convert(value)


def _to_number(old: str, new: DataType) -> Convert:
    if new.name in INTEGERS:
        fit, whole = fitting(new), _integer if old == "string" else int
        if old in FLOATS and new.name == "bigint":  # the bound is compared as a double
            return lambda number: 2**63 - 1 if number == 2.0**63 else fit(int(number))
        return lambda value: fit(whole(value))
    if new.name in FLOATS:
        double = _double if old == "string" else float
        return double if new.name == "double" else lambda value: single(double(value))
    fit = fitting(new)
    if old == "string":
        return lambda text: fit(Decimal(_matched(_NUMBER, text)[0]))
    return lambda number: fit(Decimal(repr(number) if old in FLOATS else number))


def fitting(kind: DataType) -> Convert:
    """Makes the result of a computation a value of this type, or raises."""
    if kind.name in FLOATS:
        return single if kind.name == "float" else float
    if kind.name in INTEGERS:
        limit = 1 << (8 << INTEGERS.index(kind.name)) - 1

        def integer(number: int) -> int:
            if not -limit <= number < limit:
                raise OverflowError
            return number

        return integer
    precision, scale = digits(kind)
    unit, context = Decimal(1).scaleb(-scale), Context(prec=precision, rounding=ROUND_HALF_UP)

    def decimal(number: Decimal) -> Decimal:
        if not number.is_finite():
            raise OverflowError
        return context.quantize(number, unit) or context.quantize(Decimal(0), unit)  # no -0

    return decimal


def single(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)


def _matched(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if not (found := pattern.fullmatch(text.strip(_BLANKS))):
        raise ValueError
    return found


def _integer(text: str) -> int:
    if not (found := re.fullmatch(r"[+-]?[0-9]+", text.strip(_BLANKS + "\x7f"))):
        raise ValueError
    return int(found[0])


def _double(text: str) -> float:
    text = text.strip(_BLANKS).lower()
    if "0x" in text and "p" in text:
        raise Unsupported("a cast from a hexadecimal number")
    return (
        _SPECIAL[text]
        if text in _SPECIAL
        else float(_matched(_NUMBER, re.sub(r"(?<=[\d.])[df]$", "", text))[0])
    )


def _calendar(year: str, month: str | None, day: str | None) -> date:
    if not 1 <= int(year) <= 9999:
        raise Unsupported("a date outside the years 1 to 9999")
    return date(int(year), int(month or 1), int(day or 1))


def _date(text: str) -> date:
    return _calendar(*_matched(_DATE, text).groups())


def _moment(text: str, zoned: bool) -> datetime:
    if re.match(r"\s*(T\d|\d\d?:)", text):
        raise Unsupported("a cast from a time without a date")
    year, month, day, hour, minute, second, fraction, zone = _matched(_MOMENT, text).groups()
    on = _calendar(year, month, day)
    clock = (int(part or 0) for part in (hour, minute, second, (fraction or "").ljust(6, "0")[:6]))
    at = datetime(on.year, on.month, on.day, *clock)  # type: ignore[arg-type]
    shift = offset(zone or "Z")
    return at - shift if zoned else at


def offset(zone: str) -> timedelta:
    found = re.fullmatch(r"Z|UTC|GMT|([+-])(\d\d)(?::?([0-5]\d))?", zone, re.ASCII)
    if not found:
        raise Unsupported("a time zone that is not Z or an offset such as +01:00")
    shift = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
    if shift > timedelta(hours=18):
        raise ValueError
    return -shift if found[1] == "-" else shift


def _java_text(number: float, shortest: str) -> str:
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
    exact = Decimal(shortest).normalize()
    if number == 0 or Decimal("0.001") <= abs(exact) < 10_000_000:
        return f"{exact:f}" if exact % 1 else f"{exact:f}.0"
    first, *rest = exact.as_tuple().digits
    return f"{'-' * (number < 0)}{first}.{''.join(map(str, rest)) or 0}E{exact.adjusted()}"


def float_digits(number: float) -> str:
    """The fewest digits that name this 32-bit float."""
    return next((t for n in range(9) if single(float(t := f"{number:.{n}e}")) == number), "nan")


def _binary_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeError:
        raise Unsupported("a cast to string from bytes that are not UTF-8") from None


def _moment_text(at: datetime) -> str:
    return at.isoformat(" ").rstrip("0") if at.microsecond else at.isoformat(" ")


_TO_TEXT: dict[str, Convert] = {
    **dict.fromkeys(INTEGERS, str),
    "boolean": lambda truth: "true" if truth else "false",
    "decimal": lambda number: f"{number:f}",
    "double": lambda number: _java_text(number, repr(number)),
    "float": lambda number: _java_text(number, float_digits(number)),
    "date": date.isoformat,
    "timestamp": _moment_text,
    "timestamp_ntz": _moment_text,
    "binary": _binary_text,
}
