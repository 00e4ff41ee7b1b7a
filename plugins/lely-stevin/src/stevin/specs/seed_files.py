"""A seed's CSV file as spreadsheets save it: with any separator, and perhaps a title."""

import csv
import io
import re
from collections.abc import Container, Sequence
from pathlib import Path

from lely.errors import ConfigError, Place
from lely.toolkit.files import read_bytes, shown

MAX_ROWS = 1000
_MOST_TITLE_LINES = 20
Row = tuple[Place, Sequence[str | None]]


def read_csv(path: Path, names: Container[str]) -> tuple[str, list[Row]]:
    """The separator, and the rows from the header on: the line near the top with most `names`."""
    file = shown(path)
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeError:
        raise ConfigError(
            "this is not UTF-8 text", place=Place(file), suggestion="Save it as CSV UTF-8."
        ) from None

    if text.lstrip().startswith("```"):
        raise ConfigError(
            "this is a Markdown code fence, which is no part of CSV",
            place=Place.in_text(file, text, text.index("```")),
            suggestion="Take out the lines that start with ```.",
        )

    def named(rows: list[Row]) -> list[int]:
        return [
            sum((cell or "").strip().lower() in names for cell in cells)
            for _, cells in rows[:_MOST_TITLE_LINES]
        ] or [0]

    said = re.match(r"sep=(.)\r?\n", text)
    if said:  # it is no row, and the lines keep their numbers
        text = "\n" + text[said.end() :]
    readings = {it: _lines(text, it, file) for it in (said[1] if said else ",;\t|")}
    separator = max(readings, key=lambda it: max(named(readings[it][0])))
    rows, failure = readings[separator]
    start = named(rows).index(max(named(rows)))
    others = list(filter(None, rows[start][1][1:])) if rows else []
    if others and all(cell.startswith(" ") for cell in others):  # written as `a, b`
        rows, failure = _lines(text, separator, file, spaced=True)
    if failure or not rows:
        raise failure or ConfigError("the file has no header", place=Place(file))
    width = _width(rows[start])
    # The real header may have a misspelt name, and a row may hold a column's name.
    as_wide = sum(_width(row) == width for row in rows[:start])
    for distance, row in enumerate(reversed(rows[:start]), 1):
        adjoins = (row[0].line or 0) + distance == rows[start][0].line
        if _width(row) == width and (adjoins or as_wide > 1):
            raise ConfigError(
                "this line is as wide as the header below it, so it may be a row or the header",
                place=row[0],
                suggestion="Correct the header, or put an empty line after a title of one line.",
            )
    return separator, [(at, row if any(row[width:]) else row[:width]) for at, row in rows[start:]]


def _width(row: Row) -> int:
    return max(at for at, cell in enumerate(row[1], 1) if cell)


def _lines(
    text: str, separator: str, file: str, *, spaced: bool = False
) -> tuple[list[Row], ConfigError | None]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=spaced, strict=True
    )
    rows: list[Row] = []
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                rows.append((Place(file, reader.line_num), [cell or None for cell in cells]))
            if len(rows) > MAX_ROWS + _MOST_TITLE_LINES:
                break
    except csv.Error as error:
        return rows, ConfigError(f"invalid CSV: {error}", place=Place(file, reader.line_num))
    return rows, None
