"""A plan as JSON, and back. A file of version 1, which stevin 1.0 wrote, is brought up to date."""

import json
from typing import Any

from msgspec.structs import astuple, replace

from lely.toolkit import masking
from lely.toolkit.commands import to_json
from stevin.errors import StalePlan
from stevin.model.operation_ids import is_bookkeeping, operation_id
from stevin.model.plans import Diff, Plan, Step
from stevin.model.relations import Relation, Table
from stevin.model.state import from_data, to_data
from stevin.model.types import Column
from stevin.planning.desired_state import outcome, outcome_digest, overwritten


class _BriefColumn(Column, frozen=True, omit_defaults=True):
    """Written with only the fields that are set."""


def plan_data(plan: Plan) -> dict[str, Any]:
    return {
        **to_data(plan),
        "summary": to_data(plan.summary),
        "not_managed": list(plan.settings.not_managed),
    }


def payload_data(plan: Plan) -> dict[str, Any]:
    """For lely's plan file, which may hold thousands of tables. An apply plans the operations
    again, so they are left out."""
    steps = tuple(replace(step, operation=None) for step in plan.steps)
    tables = tuple(
        replace(diff, desired=_brief(diff.desired), live=diff.live and _brief(diff.live))
        for diff in plan.tables
    )
    return plan_data(replace(plan, steps=steps, tables=tables))


def _brief(relation: Relation) -> Relation:
    if not isinstance(relation, Table):
        return relation
    return replace(relation, columns=tuple(_BriefColumn(*astuple(c)) for c in relation.columns))


def plan_to_json(plan: Plan) -> str:
    return to_json(masking.mask_data(plan_data(plan)))


def plan_from_data(data: Any) -> Plan:
    try:
        if not (isinstance(data, dict) and {"format_version", "steps", "workspace"} <= data.keys()):
            raise ValueError("it is not a plan that this stevin wrote")
        return _from_version_1(data) if data["format_version"] == 1 else from_data(data, Plan)
    except ValueError as error:
        raise _unreadable(error) from None


def plan_from_json(text: str | bytes) -> Plan:
    try:
        return plan_from_data(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> StalePlan:
    return StalePlan(f"the plan file cannot be read: {error}", suggestion="Make a new plan.")


def _from_version_1(data: dict[str, Any]) -> Plan:
    steps = from_data(data["steps"], list[dict[str, Any]])
    plan = from_data({**data, "format_version": 2, "steps": list(map(_step_data, steps))}, Plan)

    def diff(old: Diff) -> Diff:
        if not old.outcome:
            return old
        whole = outcome(old.desired, old.live, plan.settings)
        return replace(old, outcome=outcome_digest(whole), overwritten=overwritten(old.changes))

    def step(old: Step) -> Step:
        if not (operation := old.operation):
            return old
        return replace(
            old, operation_id=operation_id(operation), bookkeeping=is_bookkeeping(operation)
        )

    return replace(plan, tables=tuple(map(diff, plan.tables)), steps=tuple(map(step, plan.steps)))


def _step_data(step: dict[str, Any]) -> dict[str, Any]:
    step = {**step, "change": None} if step.get("change") == -1 else step
    match step.get("operation"):
        case {"operation": "Backfill", "column": column, "expression": expression}:
            values = [{"column": column, "expression": expression, "fills": True}]
            return {**step, "operation": {"operation": "Backfill", "values": values, "where": ""}}
    return step
