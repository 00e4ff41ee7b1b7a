"""Spark's date and time patterns."""

import calendar
import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from itertools import pairwise

from stevin.backends.lakehouse.evaluator.casts import FAR_DATE, in_utc, offset
from stevin.backends.lakehouse.evaluator.values import Unsupported

_MONTHS = "January February March April May June July August September October November December"
_NAMES = {"MMMM": _MONTHS.split(), "MMM": [name[:3] for name in _MONTHS.split()]}
_FIELDS = {
    "y": "year",
    "M": "month",
    "d": "day",
    "H": "hour",
    "h": "hour",
    "m": "minute",
    "s": "second",
}
_WIDTHS = {"yyyy": "{4}", "yy": "{2}"} | {
    x * n: w for x in "MdHhms" for n, w in ((1, "{1,19}"), (2, "{2}"))
}
_PIECE = re.compile(r"([A-Za-z])\1*|'[^']+'|.", re.DOTALL)


def _pieces(pattern: str) -> list[tuple[str, str]]:
    """Each as (letters, "") or ("", literal text)."""
    pieces = []
    for match in _PIECE.finditer(pattern):
        piece, is_field = match[0], bool(match[1])
        known = piece in (*_WIDTHS, *_NAMES, "a", "XXX") or (piece[0] == "S" and len(piece) <= 6)
        if (is_field and not known) or piece in "'[]{}#" or "''" in pattern:
            raise Unsupported(f"'{piece}' in a date pattern")
        pieces.append((piece, "") if is_field else ("", piece.strip("'")))
    return pieces


def _runs_together(pieces: list[tuple[str, str]]) -> bool:
    """Whether a field of no fixed width touches other digits. Java divides those its own way."""

    def is_digits(letters: str, text: str) -> bool:
        return letters in _WIDTHS or letters.startswith("S") or any(map(str.isdigit, text))

    def is_fixed(letters: str, text: str) -> bool:
        return letters in _WIDTHS and len(letters) > 1

    return any(
        is_digits(*left) and is_digits(*right) and not (is_fixed(*left) and is_fixed(*right))
        for left, right in pairwise(pieces)
    )


def parser(pattern: str, *, zoned: bool) -> Callable[[str], datetime]:
    """The parser raises ValueError for text that does not match."""
    pieces = _pieces(pattern)
    used = [letters for letters, _ in pieces if letters]
    firsts = [letters[0] for letters in used]
    if (
        len({*firsts}) < len(firsts)
        or ("h" in firsts) != ("a" in firsts)
        or ("XXX" in used and not zoned)
        or ("h" in firsts and "H" in firsts)
        or _runs_together(pieces)
    ):
        raise Unsupported(f"the date pattern '{pattern}'")

    def expression(letters: str) -> str:
        if letters == "yyyy":
            return r"\d{4}|[+-]\d{4,19}"  # a year that needs a sign is refused below
        if letters in _WIDTHS:
            return rf"\d{_WIDTHS[letters]}"
        named = {name: "|".join(months) for name, months in _NAMES.items()}
        return {**named, "a": "AM|PM", "XXX": r"Z|[+-]\d\d:\d\d"}.get(
            letters, rf"\d{{1,{len(letters)}}}"
        )

    source = "".join(
        f"({expression(letters)})" if letters else re.escape(text) for letters, text in pieces
    )
    compiled = re.compile(source, re.ASCII | re.IGNORECASE)

    def parse(text: str) -> datetime:
        if not (match := compiled.fullmatch(text)):
            raise ValueError
        fields = dict(zip(used, match.groups(), strict=True))
        parts = {"year": 1970, "month": 1, "day": 1}
        for letters, value in fields.items():
            if letters in _NAMES:
                parts["month"] = _NAMES[letters].index(value.title()) + 1
            elif letters[0] == "S":
                parts["microsecond"] = int(value.ljust(6, "0"))
            elif letters in _WIDTHS:
                parts[_FIELDS[letters[0]]] = int(value) + 2000 * (letters == "yy")
        if "a" in fields:
            if not 1 <= parts["hour"] <= 12:
                raise ValueError
            parts["hour"] = parts["hour"] % 12 + 12 * (fields["a"].upper() == "PM")
        if not 1 <= parts["year"] <= 9999 or fields.get("yyyy", "").startswith("+"):
            raise Unsupported(FAR_DATE)
        if max(parts.values()) > 999_999:  # datetime would raise another error
            raise ValueError
        at = datetime(**parts)  # type: ignore[arg-type]
        return in_utc(at, offset(fields.get("XXX", "Z").upper()))

    return parse


def formatter(pattern: str) -> Callable[[datetime], str]:
    pieces = _pieces(pattern)

    def written(letters: str, at: datetime) -> str:
        if letters in _NAMES:
            return _NAMES[letters][at.month - 1]
        if letters not in _WIDTHS:
            fraction = f"{at.microsecond:06}"[: len(letters)]
            return {"a": "PM" if at.hour >= 12 else "AM", "XXX": "Z"}.get(letters, fraction)
        value = getattr(at, _FIELDS[letters[0]])
        value = (
            value % 100 if letters == "yy" else (value % 12 or 12) if letters[0] == "h" else value
        )
        return f"{value:0{len(letters)}}"

    return lambda at: "".join(written(letters, at) if letters else text for letters, text in pieces)


def last_day(day: date) -> date:
    return day.replace(day=calendar.monthrange(day.year, day.month)[1])


def make_date(year: int, month: int, day: int) -> date:
    if not 1 <= year <= 9999:
        raise Unsupported(FAR_DATE)
    return date(year, month, day)


def add_months(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    end = last_day(make_date(year, month + 1, 1))
    return end.replace(day=min(day.day, end.day))


def add_days(day: date, days: int) -> date:
    try:
        return day + timedelta(days)
    except OverflowError:
        raise Unsupported(FAR_DATE) from None
