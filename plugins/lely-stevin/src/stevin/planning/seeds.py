"""Loading a table's seed."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from itertools import islice, product
from math import isnan
from struct import pack
from typing import Any

from msgspec.structs import replace

from lely.toolkit.text import some
from stevin.model import operations as op
from stevin.model import state
from stevin.model.plans import Change
from stevin.model.relations import Seed, Table
from stevin.model.state import Pending
from stevin.model.types import FLOATS, NUMBERS, TEXTS, TIMES, Column, by_name, folded
from stevin.planning.builder import Steps
from stevin.planning.data_changes import as_added

#: Past so many combinations of former names a seed is loaded again, which needs consent.
_MOST_HEADERS = 256
_TRUTHS = {
    **dict.fromkeys(("true", "1", "yes"), "true"),
    **dict.fromkeys(("false", "0", "no"), "false"),
}


def is_unrecorded(wanted: Table, live: Table) -> bool:
    return bool(wanted.seed and wanted.seed.digest != live.properties.get(state.SEED))


def reloads(wanted: Table, live: Table) -> bool:
    """A seed whose columns were only renamed is not loaded again."""
    if not (seed := wanted.seed):
        return False
    columns, recorded = by_name(wanted.columns), live.properties.get(state.SEED)
    spellings = [(name, *columns[name.lower()].former_names) for name in seed.columns]
    all_renamed = tuple(names[1] if names[1:] else names[0] for names in spellings)
    headers = (seed.columns, all_renamed, *islice(product(*spellings), _MOST_HEADERS))
    return all(replace(seed, columns=header).digest != recorded for header in headers)


def seed_steps(steps: Steps[Table], *, is_reshaped: bool) -> None:
    if not (seed := steps.wanted.seed):
        return
    if reloads(steps.wanted, steps.now) and (load := _load(steps, seed, is_reshaped)):
        change = Change("load_seed", "", steps.now.properties.get(state.SEED), seed.digest)
        draft = steps.do(load, change)
        if unseeded := steps.wanted.unseeded_columns:
            draft.warnings = (f"the seed has no {some(unseeded)}, so each row gets NULL there",)
    if is_unrecorded(steps.wanted, steps.now):
        steps.support(op.SetProperties({state.SEED: seed.digest})).title = "RECORD SEED"


def _load(steps: Steps[Table], seed: Seed, is_reshaped: bool) -> op.LoadSeed | None:
    """None if the table holds these rows already."""
    load = seed_load(seed, steps.wanted)
    if is_reshaped or not Pending.on(steps.now).first_seed:
        return load
    # The first load, perhaps of a run that was stopped. It happened whole or not at all.
    inquiry = steps.context.inquiries[steps.wanted.key]
    rows = inquiry.count("TRUE") if steps.facts.exists else 0
    if not rows:
        return replace(load, first=True) if seed.rows else None
    if rows != len(seed.rows):
        return load
    held = inquiry.rows(rows + 1)
    return None if held is None or _are_its_rows(held, load) else load


def seed_load(seed: Seed, table: Table) -> op.LoadSeed:
    columns = tuple(as_added(by_name(table.columns)[name.lower()]) for name in seed.columns)
    are_flags = [column.type.name == "boolean" for column in columns]
    rows = (
        tuple(
            _TRUTHS[cell.strip().lower()] if is_flag and cell else cell
            for is_flag, cell in zip(are_flags, row, strict=True)
        )
        for row in seed.rows
    )
    return op.LoadSeed(columns, tuple(rows))


def _are_its_rows(rows: list[dict[str, Any]], seed: op.LoadSeed) -> bool:
    """Where a value cannot be compared, the answer is no, and so a load needs consent."""

    def counted(lines: Iterable[Iterable[Any]]) -> Counter[tuple[object, ...]]:
        return Counter(tuple(map(_comparable, line, seed.columns)) for line in lines)

    names = folded(column.name for column in seed.columns)
    try:
        return counted([row[name] for name in names] for row in rows) == counted(seed.rows)
    except (KeyError, ValueError, ArithmeticError):
        return False


def _comparable(value: Any, column: Column) -> object:
    """The same for a seed's cell, and for the value or the text that a back end gives for it."""
    kind = column.type.name
    if value is None or isinstance(value, bytes):
        return value
    text = str(value)
    if kind in TEXTS:
        return text.rstrip(" ") if kind == "char" else text
    if kind == "binary":
        return text.encode()
    if kind in FLOATS:
        return "NaN" if isnan(number := float(text)) else pack(kind[0], number)
    if kind in NUMBERS:
        return Decimal(text)
    if kind in TIMES:
        moment = datetime.fromisoformat(text.strip())
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return text.lower()
