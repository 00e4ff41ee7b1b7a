"""Why a target differs from the source, and which of a plan's changes only undo drift."""

from dataclasses import replace

from lely.engine import hook_results
from lely.engine.masked import masked
from lely.engine.records import StepDrift
from lely.engine.session import Session, StepState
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


def step_drift(session: Session, state: StepState) -> StepDrift:
    step = state.step
    answer = _reconcile(session, state)
    reconciliation = Reconciliation() if isinstance(answer, Skip) else answer
    explained = {difference.key for difference in reconciliation.differences}
    differences = [
        *reconciliation.differences,
        *(
            _unexplained(change)
            for change in state.plan.changes
            if change.action != "run" and change.key not in explained
        ),
    ]
    if state.not_ready:
        differences.append(Difference(step.name, "unchecked", state.not_ready))
    return StepDrift(
        step.name,
        step.uses,
        None,
        masked(tuple(differences)),
        reconciliation.in_sync,
        masked(reconciliation.notes),
    )


def _unexplained(change: Change) -> Difference:
    cause: Cause = "missing" if change.action == "create" else "unknown"
    return Difference(change.key, cause, change.summary, change.detail, diffs=change.diffs)


def restore_plan(session: Session, state: StepState) -> tuple[StepPlan | Skip, tuple[str, ...]]:
    """The plan, or why the step is skipped, with the keys of the differences that stay then."""
    reconciliation = _reconcile(session, state)
    if isinstance(reconciliation, Skip):
        return reconciliation, tuple(c.key for c in state.plan.changes if c.action != "run")
    causes = {difference.key: difference.cause for difference in reconciliation.differences}
    changes = tuple(
        # With no known cause it may be someone's work that gets overwritten.
        replace(change, destructive=True) if cause == "unknown" else change
        for change in state.plan.changes
        if (cause := causes.get(change.key)) in ("missing", "target", "unknown")
        and change.action not in (*DESTRUCTIVE_ACTIONS, "run")
    )
    left = len(state.plan.changes) - len(changes)
    if changes and (reason := state.step.provider.flags.cannot_restore):
        return Skip(f"it cannot undo its drift: {reason}"), tuple(change.key for change in changes)
    if changes and left and not state.step.provider.flags.selective:
        why = f"it cannot undo its drift without also making {count(left, 'other change')}"
        return Skip(why), tuple(change.key for change in changes)
    notes = (f"{count(left, 'other change')} left to `lely apply`",) if left else ()
    return replace(state.plan, changes=changes, notes=state.plan.notes + notes, view=None), ()


def _reconcile(session: Session, state: StepState) -> Reconciliation | Skip:
    if not state.step.provider.has("lely_reconcile"):
        return Skip("it cannot tell drift from a change in the source")
    if state.not_ready:
        return Skip(state.not_ready)
    return session.call(
        state,
        lambda ctx: hook_results.expected_or_skip(
            state.step.provider.reconcile(ctx, state.plan), Reconciliation, "reconcile"
        ),
    )
