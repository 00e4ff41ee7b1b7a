"""The guards that hold a table's rows to a new NOT NULL, CHECK or partitioning."""

from collections.abc import Iterator

from stevin.model import operations as op
from stevin.model import state
from stevin.model.plans import Guard
from stevin.model.relations import Check
from stevin.model.sqltext import dotted, literal, quote
from stevin.model.types import TEXTS, by_name, walk
from stevin.planning import differ
from stevin.planning.data_changes import DataChanges


def rule_guards(data: DataChanges) -> Iterator[tuple[op.Operation | None, Guard]]:
    """Each with the operation that sets its rule, if there can be one."""
    wanted, proven = data.wanted, {p for p, c in walk(data.shaped.columns) if not c.nullable}
    # A count would see a mask's NULLs. The engine checks the real values when it sets the rule.
    masked = {column.name.lower() for column in data.live.columns if column.mask}
    unseen = masked if data.abilities.enforces_policies else set()
    for path, column in walk(
        column for column in wanted.columns if column.name.lower() not in unseen
    ):
        if not column.nullable and (path not in proven or path[0].lower() in data.using.converting):
            guard = Guard(
                data.final_row.condition(f"{dotted(path)} IS NULL"),
                f"would have NULL in {'.'.join(path)}, which is to be NOT NULL",
                "Fill them with `migrations:`, or for a new column with `using:`.",
            )
            yield op.SetNullable(path, False), guard

    columns = by_name(wanted.columns)
    for name in (wanted.partitioned_by or ()) if data.rewrites else ():
        if columns[name.lower()].type.name in TEXTS:
            lost = ", ".join(map(literal, state.NULL_PARTITIONS))
            guard = Guard(
                data.final_row.condition(f"{quote(name)} IN ({lost})"),
                f"would have empty text in {name}, or {state.NULL_PARTITIONS[1]}, "
                "which a partition stores as NULL",
                "Give them another value with `migrations:`.",
            )
            yield None, guard

    new = differ.lacking(wanted.constraints, data.live.constraints)
    values_change = data.conversion.values or data.migrations.planned
    for check in wanted.constraints:
        if isinstance(check, Check) and (values_change or check in new):
            guard = Guard(
                # Delta counts a check that gives NULL as broken.
                data.final_row.condition(f"NOT coalesce({check.expression}, FALSE)"),
                f"would break the check {check.name}",
                "Fix those rows first, such as with `migrations:`.",
            )
            yield op.AddConstraint(check), guard
