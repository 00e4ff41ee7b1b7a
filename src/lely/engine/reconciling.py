"""Why a target differs from the source, and which of a plan's changes only undo drift."""

from dataclasses import replace

from lely.engine import answers
from lely.engine.masked import masked
from lely.engine.records import StepDrift
from lely.engine.session import Prepared, Session
from lely.model import (
    DESTRUCTIVE_ACTIONS,
    Cause,
    Change,
    Difference,
    Reconciliation,
    Skip,
    StepPlan,
)
from lely.toolkit.text import count


def step_drift(session: Session, prepared: Prepared) -> StepDrift:
    step = prepared.step
    answer = _reconcile(session, prepared)
    found = Reconciliation() if isinstance(answer, Skip) else answer
    explained = {difference.key for difference in found.differences}
    differences = [
        *found.differences,
        *(
            _unexplained(change)
            for change in prepared.plan.changes
            if change.action != "run" and change.key not in explained
        ),
    ]
    if prepared.not_ready:
        differences.append(Difference(step.name, "unchecked", prepared.not_ready))
    return StepDrift(
        step.name, step.uses, None, masked(tuple(differences)), found.in_sync, masked(found.notes)
    )


def _unexplained(change: Change) -> Difference:
    cause: Cause = "missing" if change.action == "create" else "unknown"
    return Difference(change.key, cause, change.summary, change.detail)


def restore_plan(session: Session, prepared: Prepared) -> StepPlan | Skip:
    found = _reconcile(session, prepared)
    if isinstance(found, Skip):
        return found
    causes = {difference.key: difference.cause for difference in found.differences}
    changes = tuple(
        # With no known cause it may be someone's work that gets overwritten.
        replace(change, destructive=True) if cause == "unknown" else change
        for change in prepared.plan.changes
        if (cause := causes.get(change.key)) in ("missing", "target", "unknown")
        and change.action not in (*DESTRUCTIVE_ACTIONS, "run")
    )
    left = len(prepared.plan.changes) - len(changes)
    if changes and left and not prepared.step.provider.says("selective"):
        return Skip(f"it cannot undo its drift without also making {count(left, 'other change')}")
    notes = (f"{count(left, 'other change')} left to `lely apply`",) if left else ()
    return replace(prepared.plan, changes=changes, notes=prepared.plan.notes + notes, view=None)


def _reconcile(session: Session, prepared: Prepared) -> Reconciliation | Skip:
    if not prepared.step.provider.has("lely_reconcile"):
        return Skip("it cannot tell drift from a change in the source")
    if prepared.not_ready:
        return Skip(prepared.not_ready)
    return session.call(
        prepared,
        "lely_reconcile",
        lambda answer: answers.expected_or_skip(answer, Reconciliation, "reconcile"),
        plan=prepared.plan,
    )
