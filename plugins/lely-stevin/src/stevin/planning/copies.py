"""Whether a step that reads rows and writes them again would go through a mask or a filter."""

from collections.abc import Iterator

from stevin.model import operations as op
from stevin.model.plans import Abilities
from stevin.model.relations import Table
from stevin.model.state import Facts, Policy
from stevin.model.types import Column
from stevin.sql.expressions import columns_read
from stevin.sql.tag_conditions import may_hold

#: The kinds of policy that decide who may read, and change nothing of what is read.
_ACCESS_ONLY = ("grant", "deny", "service")
_WAY_OUT = (
    "Have someone who sees all of it fill a new table or column, or revoke access, lift the "
    "protection in a plan of its own, and restore it after this change."
)


def unsafe_to_copy(
    table: Table, operation: op.Operation, facts: Facts, abilities: Abilities
) -> str | None:
    if not abilities.enforces_policies:
        return None
    if problem := next(_problems(table, operation, facts), None):
        return f"{problem}. {_WAY_OUT}"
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


def _problems(table: Table, operation: op.Operation, facts: Facts) -> Iterator[str]:
    read = _columns_read(table, operation)
    if table.row_filter:
        yield "this reads the table through its row filter, so it would miss the hidden rows"
    for column in read:
        if column.mask:
            yield f"this reads {column.name} through its mask, so it would act on masked values"
    for policy in facts.policies:
        if policy.kind not in _ACCESS_ONLY and _matches(policy, table):
            yield from _through_policy(policy, operation, read)


def _matches(policy: Policy, table: Table) -> bool:
    """A policy applies only where each of its conditions finds a column."""
    return policy.matches_table and all(
        any(may_hold(condition, [column.tags]) for column in table.columns)
        for condition in policy.match_columns
    )


def _through_policy(policy: Policy, operation: op.Operation, read: list[Column]) -> Iterator[str]:
    name = f"the policy {policy.name}"
    if isinstance(operation, op.Clone):  # it has no tags, so nothing would match it
        yield f"the backup would show to its readers what {name} hides"
    if policy.kind != "column mask":
        if not policy.spares_caller:
            yield f"this reads the table through {name}, so it would miss the hidden rows"
        return
    for column in read:
        if not may_hold(policy.masks_where or "TRUE", [column.tags]):
            continue
        if not policy.spares_caller:
            yield f"this reads {column.name} through {name}, so it would act on masked values"
        for value in _values(operation):
            is_other = value.column.lower() != column.name.lower()
            if is_other and column.name.lower() in _names_read(value.source):
                yield f"{value.column} would show the values of {column.name} that {name} hides"


def _columns_read(table: Table, operation: op.Operation) -> list[Column]:
    """An UPDATE or a DELETE leaves the columns that it does not name as they are."""
    if not isinstance(operation, op.Backfill | op.Migrate):
        return list(table.columns)
    names = _names_read(operation.where)
    for value in operation.values:
        names |= {value.column.lower(), *_names_read(value.expression)}
    return [column for column in table.columns if column.name.lower() in names]


def _values(operation: op.Operation) -> tuple[op.Conversion, ...]:
    if isinstance(operation, op.Backfill | op.Migrate):
        return operation.values
    return operation.conversions if isinstance(operation, op.Rewrite) else ()


def _names_read(expression: str | None) -> set[str]:
    return {path[0].lower() for path in columns_read(expression or "NULL")}
