"""Loading a table's seed."""

from itertools import islice, product

from msgspec.structs import replace

from lely.toolkit.text import some
from stevin.model import operations as op
from stevin.model import state
from stevin.model.plans import Change
from stevin.model.relations import Seed, Table
from stevin.model.sqltext import literal, quote
from stevin.model.state import Pending
from stevin.model.types import STRING, by_name
from stevin.planning.builder import Steps
from stevin.planning.data_changes import as_added
from stevin.sql.conversions import cast
from stevin.sql.dialects.clauses import seed_values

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
    if rows == len(seed.rows) and not inquiry.count(_foreign_rows(load)):
        return None
    return load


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


def _foreign_rows(seed: op.LoadSeed) -> str:
    """True for the rows of a table that are not its seed's."""

    def joined(values: list[str]) -> str:
        cells = (f"coalesce({cast(value, STRING)}, {literal(chr(30))})" for value in values)
        return f"concat_ws({literal(chr(31))}, {', '.join(cells)})"

    row = joined([quote(column.name) for column in seed.columns])
    known = ", ".join(joined(seed_values(seed.columns, cells)) for cells in seed.rows)
    return f"{row} NOT IN ({known})"
