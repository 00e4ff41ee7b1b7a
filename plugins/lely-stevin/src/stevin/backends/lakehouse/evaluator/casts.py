"""CAST and TRY_CAST."""

import math
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from stevin.backends.lakehouse.evaluator.floats import java_text, nearest_single, shortest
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
FAR_DATE = "a date outside the years 1 to 9999"

_BLANKS = "".join(map(chr, range(33)))
#: Spark's own parsers also trim DEL. Java's, for doubles and decimals, do not.
_CONTROLS = _BLANKS + "\x7f"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_INTEGER = re.compile(r"[+-]?[0-9]+")
_DOUBLE = re.compile(f"({_NUMBER})[dDfF]?", re.ASCII)
_DECIMAL = re.compile(_NUMBER)  # in any script's digits
_NOT_FINITE = re.compile(r"[+-]?(?i:inf|infinity)|(?i:nan)|[+-]NaN", re.ASCII)
#: Spark reads these as dates in a literal, and not in a column.
_DATE_WORDS = re.compile(r"\W*(epoch|now|today|tomorrow|yesterday)", re.IGNORECASE)
_TRUTHS = dict.fromkeys(("t", "true", "y", "yes", "1"), True) | dict.fromkeys(
    ("f", "false", "n", "no", "0"), False
)
_DAY = r"([+-]?\d{4,%d})(?:-(\d\d?)(?:-(\d\d?)%s)?)?"
_DATE = re.compile(_DAY % (7, r"(?:[ T].*)?"), re.ASCII | re.DOTALL)
_MOMENT = re.compile(
    _DAY % (6, r"(?:[ T](\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d*))?\s*(.*))?)?)?"), re.ASCII
)


def cast(value: Typed, to: DataType, *, lenient: bool = False) -> Typed:
    to = stored(to)
    if value.type == to:
        return Typed(to, value.of, "cast", (value,))  # no longer a literal
    if lenient and to.children:
        raise Unsupported(f"try_cast to {to!r}")
    if to.name in TIMES and value.is_literal and _DATE_WORDS.match(str(value.of({}))):
        raise Unsupported(f"'{value.of({})}' as a {to!r}")
    convert = converter(value.type, to)

    def checked(old: Any) -> Any:
        try:
            return convert(old)
        except (ValueError, KeyError, ArithmeticError):
            if lenient:
                return None
            if to.name == "decimal" and isinstance(old, float) and not math.isfinite(old):
                raise Unsupported("NaN or infinity as a decimal, which Spark makes NULL") from None
            # The value stays out of the message, which may end up in a log.
            raise BadValue(f"a value of type {value.type!r} cannot be cast to {to!r}") from None

    return strict(to, checked, value).computing("cast")


def implicitly(value: Typed, to: DataType) -> Typed:
    """An argument as the type that its function takes."""
    if value.type.name == "binary" or (
        to == INT and value.type.name not in (*INTEGERS, "string", "void")
    ):
        raise Unsupported(f"{value.type!r} where a function takes {to!r}")
    return value if value.type == to else cast(value, to)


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
        return (
            (lambda text: _TRUTHS[text.strip(_CONTROLS).lower()]) if old.name == "string" else bool
        )
    if new.name in TIMES and old.name == "string":
        return _date if new.name == "date" else lambda text: _moment(text, new.name == "timestamp")
    if new.name in TIMES and old.name in TIMES:
        if new.name == "date":
            return datetime.date
        if old.name == "date":
            return lambda day: datetime(day.year, day.month, day.day)
        return lambda at: at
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
        return lambda pairs: _distinct([(inner[0](key), inner[1](value)) for key, value in pairs])
    # Spark casts a struct by position.
    fields = list(zip(old.children, new.children, inner, strict=True))
    return lambda row: {b.name: convert(row[a.name]) for a, b, convert in fields}


def has_distinct_keys(pairs: list[tuple[Any, Any]]) -> bool:
    # Adding 0.0 makes -0.0 the same key as 0.0.
    keys = {repr(key + 0.0 if isinstance(key, float) else key) for key, _ in pairs}
    return len(keys) == len(pairs)


def _distinct(pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    if not has_distinct_keys(pairs):
        raise Unsupported("a cast that makes two keys of a map the same")
    return pairs


def _keeping_null(convert: Convert) -> Convert:
    return lambda value: None if value is None else convert(value)


def _to_number(old: str, new: DataType) -> Convert:
    fit = fitting(new)
    if new.name in INTEGERS:
        if old == "string":
            return lambda text: fit(_integer(text))
        if old in FLOATS and new.name == "bigint":  # the bound is compared as a double
            return lambda number: 2**63 - 1 if number == 2.0**63 else fit(int(number))
        if old == "decimal" and new.name != "bigint":  # Spark goes through a double
            return lambda number: fit(int(float(number)))
        return lambda number: fit(int(number))
    if new.name in FLOATS:
        nearest = nearest_single if new.name == "float" else float
        return (lambda text: nearest(_double(text))) if old == "string" else nearest
    if old == "string":
        return lambda text: fit(_decimal(text))
    return lambda number: fit(shortest(number) if old in FLOATS else Decimal(number))


def fitting(kind: DataType) -> Convert:
    """Makes the result of a computation a value of this type, or raises."""
    if kind.name in FLOATS:
        return nearest_single if kind.name == "float" else float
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


def _matched(pattern: re.Pattern[str], text: str, blanks: str = _CONTROLS) -> re.Match[str]:
    if not (match := pattern.fullmatch(text.strip(blanks))):
        raise ValueError
    return match


def _integer(text: str) -> int:
    return int(Decimal(_matched(_INTEGER, text)[0]))  # int() alone limits the number of digits


def _exact(text: str) -> Decimal:
    if len(text.lower().partition("e")[2]) > 9:
        raise Unsupported("a cast from a number with so long an exponent")
    return Decimal(text)


def _double(text: str) -> Decimal | float:
    if _NOT_FINITE.fullmatch(text := text.strip(_BLANKS)):
        return float(text)
    if "0x" in text.lower() and "p" in text.lower():
        raise Unsupported("a cast from a hexadecimal number")
    return _exact(_matched(_DOUBLE, text, _BLANKS)[1])


def _decimal(text: str) -> Decimal:
    number = _exact(_matched(_DECIMAL, text, _BLANKS)[0])
    # Spark counts the digits of 0e50 too, and knows no digit that takes two UTF-16 units.
    if number.adjusted() >= 38 or max(text) > "\uffff":
        raise ValueError
    return number


def _calendar(year: str, month: str | None, day: str | None) -> date:
    if not 1 <= int(year) <= 9999:
        raise Unsupported(FAR_DATE)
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
    return in_utc(at, shift) if zoned else at


def in_utc(at: datetime, shift: timedelta) -> datetime:
    try:
        return at - shift
    except OverflowError:
        raise Unsupported(FAR_DATE) from None


def offset(zone: str) -> timedelta:
    match = re.fullmatch(r"Z|UTC|GMT|([+-])(\d\d)(?::?([0-5]\d))?", zone, re.ASCII)
    if not match:
        raise Unsupported("a time zone that is not Z or an offset such as +01:00")
    shift = timedelta(hours=int(match[2] or 0), minutes=int(match[3] or 0))
    if shift > timedelta(hours=18):
        raise ValueError
    return -shift if match[1] == "-" else shift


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
    "double": java_text,
    "float": lambda number: java_text(number, single=True),
    "date": date.isoformat,
    "timestamp": _moment_text,
    "timestamp_ntz": _moment_text,
    "binary": _binary_text,
}
