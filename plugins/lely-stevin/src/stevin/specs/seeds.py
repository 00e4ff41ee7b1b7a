"""A table's reference rows, from a CSV file or from the spec. No cell may change on its way in."""

import math
import re
import struct
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from pathlib import Path

from lely.errors import ConfigError, Place, did_you_mean, raise_all
from lely.toolkit.documents import Node
from stevin.model.relations import Seed
from stevin.model.types import (
    INTEGERS,
    NUMBERS,
    TEXTS,
    TIMES,
    Column,
    Columns,
    Scalar,
    by_former_name,
    by_name,
)
from stevin.specs.seed_files import MAX_ROWS, Row, read_csv
from stevin.specs.seed_locales import MOMENTS, Cells, Convention, number_conventions, readings

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_FLOAT_OVERFLOWS_AT = 2.0**128 - 2.0**103
_MOMENT = re.compile(
    r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?(?P<zone>Z|[+-]\d\d:\d\d)?)?)?", re.ASCII
)


def read_seed(node: Node, folder: Path, columns: Columns) -> Seed:
    separator = None
    if isinstance(node.value, str):
        separator, ((at, header), *rows) = read_csv(folder / node.value, _by_any_name(columns))
    elif isinstance(node.value, list):
        (at, header), *rows = _from_spec(node, columns)
    else:
        raise node.error("expected the name of a CSV file, or a list of rows")
    if len(rows) > MAX_ROWS:
        raise ConfigError(
            f"a seed has at most {MAX_ROWS:,} rows",
            place=at,
            suggestion="Load more with a pipeline.",
        )
    seeded = _seeded([name or "" for name in header], columns, at, has_rows=bool(rows))
    if rows and all(len(cells) == len(seeded) for _, cells in rows):
        rows = _plain_rows(rows, seeded, separator)
    raise_all(problem for row in rows for problem in _row_problems(row, seeded))
    return Seed(tuple(column.name for column in seeded), tuple(tuple(cells) for _, cells in rows))


def _from_spec(node: Node, columns: Columns) -> list[Row]:
    for row in node.value:
        if not isinstance(row.value, dict) or any(cell.text is None for cell in row.value.values()):
            raise row.error("a row maps column names to single values")
    header = list(dict.fromkeys(key for row in node.value for key in row.value)) or [
        columns[0].name
    ]

    def cell(row: Node, key: str) -> str | None:
        found: Node | None = row.value.get(key)
        return None if found is None or found.value is None else found.text

    return [
        (node.place, header),
        *((r.place, [cell(r, key) for key in header]) for r in node.value),
    ]


def _by_any_name(columns: Columns) -> dict[str, Column]:
    """While a column says `renamed_from`, a seed may still call it that."""
    return by_former_name(columns) | by_name(columns)


def _seeded(header: list[str], columns: Columns, at: Place, *, has_rows: bool) -> list[Column]:
    known, left, seeded = _by_any_name(columns), by_name(columns), []
    for name in header:
        column = known.get(name.strip().lower())
        if column is None or not left.pop(column.name.lower(), None):
            problem = f"the seed's column '{name}' is not in the table, or is there twice"
            raise ConfigError(problem, place=at, suggestion=did_you_mean(name, left))
        if column.type.children or column.type.name in ("variant", "geography", "geometry"):
            raise ConfigError(
                f"a seed cannot fill {column.name}, of type {column.type!r}", place=at
            )
        if column.identity and column.identity.always:
            raise ConfigError(
                f"a seed cannot fill {column.name}, which is always generated", place=at
            )
        seeded.append(column)
    for column in left.values():
        if has_rows and not (
            column.nullable or column.default or column.identity or column.generated
        ):
            raise ConfigError(f"the seed lacks {column.name}, which is NOT NULL", place=at)
    return seeded


def _plain_rows(rows: list[Row], columns: list[Column], separator: str | None) -> list[Row]:
    places, by_column = [place for place, _ in rows], list(zip(*(r for _, r in rows), strict=True))
    numbers = [
        cell
        for column, cells in zip(columns, by_column, strict=True)
        if column.type.name in NUMBERS
        for cell in filter(None, cells)
    ]
    # Where a comma may be the decimal sign, 1.500 may be fifteen hundred.
    doubtful = separator == ";" or any("," in cell for cell in numbers)
    conventions = dict.fromkeys(NUMBERS, number_conventions(numbers)) | dict.fromkeys(
        TIMES, MOMENTS
    )
    plain = (
        cells
        if _stays_as_typed(column, cells, doubtful)
        else _only_reading(column, cells, conventions.get(column.type.name, ()), places)
        for column, cells in zip(columns, by_column, strict=True)
    )
    whole = (
        tuple(cell and _without_zero_fraction(cell) for cell in cells)
        if column.type.name in INTEGERS
        else cells
        for column, cells in zip(columns, plain, strict=True)
    )
    return list(zip(places, zip(*whole, strict=True), strict=True))


def _without_zero_fraction(cell: str) -> str:
    """pandas writes 1.0 in a column of whole numbers that has gaps. 1.000 may be a thousand."""
    whole = re.fullmatch(r" *([+-]?[0-9]+)\.0+ *", cell)
    return whole[1] if whole and not _MAY_BE_THOUSANDS.fullmatch(cell.strip()) else cell


def _stays_as_typed(column: Column, cells: Cells, doubtful: bool) -> bool:
    """The seed's digest is over that text. A plain number that does not fit is an error later."""
    kind, typed = column.type, list(filter(None, cells))
    assert isinstance(kind, Scalar)
    if kind.name in NUMBERS and all(_NUMBER.fullmatch(cell.strip()) for cell in typed):
        return not (doubtful and any(_MAY_BE_THOUSANDS.fullmatch(cell.strip()) for cell in typed))
    return not any(_misfit(cell, kind) for cell in typed)


def _only_reading(
    column: Column, cells: Cells, conventions: Sequence[Convention], places: list[Place]
) -> Cells:
    found = readings(cells, conventions)
    if len(found) > 1:
        at = next(at for at, cell in enumerate(found[0]) if cell != found[1][at])
        raise ConfigError(
            f"'{cells[at]}' in {column.name} could be {found[0][at]} or {found[1][at]}",
            place=places[at],
            suggestion="Write the one that you mean"
            + (", with a 0 after a third decimal." if column.type.name in NUMBERS else "."),
        )
    return found[0] if found else cells


def _row_problems(row: Row, columns: list[Column]) -> Iterator[ConfigError]:
    at, cells = row
    if len(cells) != len(columns):
        yield ConfigError(
            f"this row has {len(cells)} cells, and the header {len(columns)}", place=at
        )
        return
    for column, cell in zip(columns, cells, strict=True):
        assert isinstance(column.type, Scalar)
        if cell is None and not column.nullable:
            yield ConfigError(f"{column.name} is empty, and is NOT NULL", place=at)
        elif cell is not None and (wanted := _misfit(cell, column.type)):
            problem = f"'{cell[:80]}' does not fit {column.name}, of type {column.type!r}"
            yield ConfigError(problem, place=at, suggestion=f"Write {wanted}.")


def _misfit(cell: str, kind: Scalar) -> str | None:
    """What the cell should be like, if it is not."""
    text, name = cell.strip(" "), kind.name
    if name in TEXTS:
        return (
            f"at most {kind.size[0]} characters" if kind.size and len(cell) > kind.size[0] else None
        )
    if name == "boolean":
        return None if text.lower() in ("true", "false", "yes", "no", "1", "0") else "true or false"
    if name in INTEGERS:
        limit = 1 << (8 << INTEGERS.index(name)) - 1
        fits = re.fullmatch(r"[+-]?[0-9]{1,30}", text) and -limit <= int(text) < limit
        return None if fits else f"a whole number from {-limit} to {limit - 1}, without separators"
    if name == "decimal":
        whole, scale = kind.size[0] - kind.size[1], kind.size[1]
        digits = (
            f"{Decimal(text):f}".lstrip("+-0").partition(".") if _NUMBER.fullmatch(text) else None
        )
        fits_decimal = digits and len(digits[0]) <= whole and len(digits[2].rstrip("0")) <= scale
        return (
            None
            if fits_decimal
            else f"a number with at most {whole} digits before the point and {scale} after it"
        )
    if name in ("float", "double"):
        finite = _NUMBER.fullmatch(text) and abs(float(text)) < (
            _FLOAT_OVERFLOWS_AT if name == "float" else math.inf
        )
        if not finite:
            return None if text in ("NaN", "Infinity", "-Infinity") else "a number like 1234.5"
        stored = _as_stored(text, name)
        is_kept = Decimal(stored) == Decimal(text)
        return None if is_kept else f"{stored}, which is the nearest {name}, or use a decimal"
    if name == "date":
        return None if len(text) == 10 and _is_moment(text, zoned=False) else "a date as YYYY-MM-DD"
    if name.startswith("timestamp"):
        return (
            None if _is_moment(text, zoned=name == "timestamp") else "a time as YYYY-MM-DD HH:MM:SS"
        )
    return None


def _as_stored(text: str, kind: str) -> str:
    """The nearest float or double, to as many digits as the cell has. So 0.1 stays 0.1."""
    value = float(text)
    if kind == "float":
        (value,) = struct.unpack("f", struct.pack("f", value))
    if re.fullmatch(r"[+-]?[0-9]+", text):
        return f"{value:.0f}"
    digits = len(text.lower().partition("e")[0].replace(".", "").strip("+-0")) or 1
    return repr(value) if Decimal(repr(value)) == Decimal(text) else f"{value:.{digits}g}"


def _is_moment(text: str, *, zoned: bool) -> bool:
    found = _MOMENT.fullmatch(text)
    try:
        return bool(found and (zoned or not found["zone"]) and datetime.fromisoformat(text))
    except ValueError:
        return False
