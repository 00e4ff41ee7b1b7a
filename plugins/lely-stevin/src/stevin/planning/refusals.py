"""Changes that cannot be made safely, each with its way out, and warnings about neighbours."""

from collections.abc import Iterator, Mapping

from stevin.model.plans import Change
from stevin.model.relations import Relation, Table
from stevin.model.sqltext import same_expression
from stevin.model.state import Facts, to_data
from stevin.model.types import by_name, counterpart, overlap
from stevin.planning.data_changes import DataChanges
from stevin.sql import conversions
from stevin.sql.expressions import columns_read

_START_AFRESH = "Make a new table with it, and copy the rows."


def impossible(data: DataChanges) -> Iterator[tuple[str, Change]]:
    yield from _computed_columns(data)
    for column, why in data.using.refusals():
        yield why, Change("set_values", column.name, None, column.using)
    if not (data.shape or data.rewrites or data.filled):
        return
    yield from _columns_needed(data)
    yield from _conversions(data)


def _computed_columns(data: DataChanges) -> Iterator[tuple[str, Change]]:
    live = by_name(data.live.columns)
    for column in data.wanted.columns:
        old = counterpart(column, live)
        identity, generated = (old.identity, old.generated) if old else (None, None)
        if column.identity != identity:
            change = Change("set_identity", column.name, *to_data((identity, column.identity)))
            yield f"an identity is fixed when its table is made. {_START_AFRESH}", change
        if not same_expression(column.generated, generated):
            change = Change("set_generated", column.name, generated, column.generated)
            yield f"a generated column is fixed when its table is made. {_START_AFRESH}", change


def _columns_needed(data: DataChanges) -> Iterator[tuple[str, Change]]:
    for column in data.live.columns:
        for read in columns_read(column.generated) if column.generated else ():
            if any(overlap(read, path) for path in data.shape.touched):
                why = f"the generated column {column.name} reads it. Drop that one first."
                yield why, Change("change_type", ".".join(read))
    live, wanted = by_name(data.live.columns), by_name(data.wanted.columns)
    for name in _columns_in_use(data.wanted):
        if name.lower() in live and name.lower() not in wanted:
            why = "the partitioning, a mask or the row filter reads it."
            yield f"{why} Change that in the spec too.", Change("drop_column", name)


def _conversions(data: DataChanges) -> Iterator[tuple[str, Change]]:
    for path, before, after in data.rewritten:
        change = Change("change_type", ".".join(path), repr(before), repr(after))
        has_using = path[0].lower() in data.using.converting
        if not (has_using or conversions.has_plain_cast(before, after)):
            why = "there is no one way to convert this."
            yield f"{why} Say how, with `using:` on the column.", change
            return
        if not data.rewrite_can_make(after):
            why = "a rewrite cannot make a char or varchar."
            yield f"{why} Add a new column with `using:`, or use string and a check.", change
    for name, why in (*data.backfill.refusals, *data.conversion.refusals):
        yield (
            why,
            Change("set_values", name, None, by_name(data.wanted.columns)[name.lower()].using),
        )
    if data.rewrites and data.computed_columns:
        why = f"a rewrite would make {data.computed_columns[0]} an ordinary column."
        yield f"{why} Add a new column with `using:`, or make a new table.", Change("rewrite_table")


def _columns_in_use(table: Table) -> Iterator[str]:
    yield from table.partitioned_by or ()
    yield from table.row_filter.columns if table.row_filter else ()
    for column in table.columns:
        yield from column.mask.using_columns if column.mask else ()


def foreign_keys_in_the_way(facts: Facts, specs: Mapping[str, Relation]) -> str | None:
    ours = {name for spec in specs.values() for name in spec.former_names}
    ours |= {
        key for key, spec in specs.items() if not (spec.absent or getattr(spec, "governed", False))
    }
    if others := [name for name in facts.referenced_by if name not in ours]:
        return (
            f"the foreign key of {others[0]} refers to this key, and that table is not in this "
            "plan. Give it a spec and select it too, or drop its foreign key first."
        )
    return None
