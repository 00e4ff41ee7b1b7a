"""Numbers and dates as spreadsheets write them. A column's cells all follow one convention."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial

#: From a cell to its plain spelling. Raises `ValueError` for a cell that does not follow it.
Convention = Callable[[str], str]
Cells = tuple[str | None, ...]


def _number(group: str, point: str, cell: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+"
    if not (found := re.fullmatch(rf"([+-]?(?:{whole}))(?:[{point}](\d+))?([eE][+-]?\d+)?", cell)):
        raise ValueError(cell)
    return (
        re.sub(f"[{group}]", "", found[1]) + (f".{found[2]}" if found[2] else "") + (found[3] or "")
    )


def _moment(day: str, cell: str) -> str:
    for time in ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"):
        try:
            moment = datetime.strptime(cell, day + time)
        except ValueError:
            continue
        return str(moment if time else moment.date())
    raise ValueError(cell)


_SPACES = " \u00a0\u202f'"
_NUMBERS: list[Convention] = [
    partial(_number, "." + _SPACES, ","),
    partial(_number, "," + _SPACES, "."),
]
# No two-digit years: their century would be a guess.
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
MOMENTS: list[Convention] = [partial(_moment, day) for day in _DAYS]


def number_conventions(cells: Sequence[str]) -> list[Convention]:
    """Those that all of a file's numbers follow. If none does, each column may have its own."""
    return [it for it in _NUMBERS if readings(cells, [it])] or _NUMBERS


def readings(cells: Sequence[str | None], conventions: Sequence[Convention]) -> list[Cells]:
    """Each different way to read the whole column. More than one means that it is ambiguous."""
    found: dict[Cells, None] = {}
    for convention in conventions:
        try:
            found[tuple(cell and convention(cell.strip()) for cell in cells)] = None
        except ValueError:
            continue
    return list(found)
