"""Changes that cannot be made safely, each with its way out, and warnings about neighbours."""

from collections.abc import Iterator, Mapping
from itertools import takewhile

from stevin.model.plans import Abilities, Change, Risk
from stevin.model.relations import Relation, Table, View
from stevin.model.sqltext import names_in, same_expression, tokens
from stevin.model.state import Facts, to_data
from stevin.model.types import Path, by_name, counterpart, overlap
from stevin.planning.data_changes import RowWork
from stevin.sql.expressions import columns_read

_START_AFRESH = "Make a new table with it, and copy the rows."
#: The statements that lose nothing, by their first word. A script or a call might do anything.
_HOOK_RISKS: dict[str, Risk] = {
    "INSERT": "rewrite",
    **dict.fromkeys(("ANALYZE", "COMMENT", "GRANT", "OPTIMIZE", "REFRESH", "SELECT"), "meta"),
}


def impossible(work: RowWork) -> Iterator[tuple[str, Change]]:
    there = by_name(work.live.columns)
    for column in work.wanted.columns:
        old = counterpart(column, there)
        if column.identity != (old and old.identity):
            change = Change(
                "set_identity", column.name, to_data(old and old.identity), to_data(column.identity)
            )
            yield f"an identity is fixed when its table is made. {_START_AFRESH}", change
        if not same_expression(column.generated, old.generated if old else None):
            change = Change("set_generated", column.name, old and old.generated, column.generated)
            yield f"a generated column is fixed when its table is made. {_START_AFRESH}", change
    if not (work.shape or work.repartitions):
        return
    for column in work.live.columns:
        for read in columns_read(column.generated) if column.generated else ():
            if any(overlap(read, path) for path in work.shape.touched):
                why = f"the generated column {column.name} reads it. Drop that one first."
                yield why, Change("change_type", ".".join(read))
    wanted = by_name(work.wanted.columns)
    for name in _columns_in_use(work.wanted):
        if name.lower() in there and name.lower() not in wanted:
            why = (
                "the partitioning, a mask or the row filter reads it. Change that in the spec too."
            )
            yield why, Change("drop_column", name)
    for (path, before, after), why in work.impossible():
        yield why, Change("change_type", ".".join(path), repr(before), repr(after))
    computed = [c.name for c in work.live.columns if c.identity or c.generated]
    if work.rewrites and computed and not work.abilities.rewrite_keeps_definition:
        why = f"a rewrite would make {computed[0]} an ordinary column."
        yield f"{why} Add a new column with `using:`, or make a new table.", Change("rewrite_table")


def _columns_in_use(table: Table) -> Iterator[str]:
    yield from table.partitioned_by or ()
    yield from table.row_filter.columns if table.row_filter else ()
    for column in table.columns:
        yield from column.mask.using_columns if column.mask else ()


def unsafe_to_copy(table: Table, facts: Facts, abilities: Abilities) -> str | None:
    if not abilities.enforces_policies:
        return None
    if table.protected or facts.policies:
        through = (
            f"the policy {facts.policies[0].name}" if facts.policies else "its masks and row filter"
        )
        return (
            f"a copy reads this table through {through}, so it would store masked values and drop "
            "hidden rows. Have someone who sees all of it fill a new table or column, or revoke "
            "access, lift the protection in a plan of its own, and restore it after this change."
        )
    if facts.policies_unread:
        return (
            "this table's policies cannot be read, and a copy would go through them. "
            "Plan as someone who may run SHOW EFFECTIVE POLICIES on it."
        )
    if facts.delta_version is None:
        return (
            "this table's version cannot be read, so there would be no way back, and it may be "
            "masked. Plan as someone who may run DESCRIBE HISTORY on it."
        )
    return None


def risk_of_hook(sql: str) -> Risk:
    """A hook runs again at every later change of its table, when it may no longer be meant."""
    first, *rest = (token.text.upper() for token in tokens(sql))
    overwrites = first == "INSERT" and {"OVERWRITE", "REPLACE"} & {*takewhile(_is_no_query, rest)}
    return "destructive" if overwrites else _HOOK_RISKS.get(first, "destructive")


def _is_no_query(word: str) -> bool:
    return word not in ("VALUES", "SELECT")


def foreign_keys_in_the_way(facts: Facts, specs: Mapping[str, Relation]) -> str | None:
    ours = {getattr(spec, "renamed_from", None) for spec in specs.values()}
    ours |= {
        key for key, spec in specs.items() if not (spec.absent or getattr(spec, "governed", False))
    }
    if others := [name for name in facts.referenced_by if name not in ours]:
        return (
            f"the foreign key of {others[0]} refers to this key, and that table is not in this "
            "plan. Give it a spec and select it too, or drop its foreign key first."
        )
    return None


def views_reading(specs: Mapping[str, Relation], table: str, path: Path) -> tuple[str, ...]:
    """A warning for each view of the project that names both the table and this column."""
    short, column = table.rpartition(".")[2], path[-1].lower()
    found = []
    for view in specs.values():
        if isinstance(view, View) and short in view.query.lower():
            names = list(names_in(view.query))
            if any(n[-1] == short for n in names) and any(column in n for n in names):
                found.append(f"the view {view.name} reads {path[-1]}, and will break")
    return tuple(found)
