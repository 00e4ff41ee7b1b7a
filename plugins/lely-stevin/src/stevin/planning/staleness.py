"""Whether a fresh plan is an approved one, or what is left of it."""

from lely.toolkit.text import some
from stevin.errors import StalePlan
from stevin.model import operations as op
from stevin.model import state
from stevin.model.plans import RISKS, Diff, Plan, Step
from stevin.model.state import digest


def check_still_holds(approved: Plan, fresh: Plan) -> None:
    shown = {diff.key: diff for diff in approved.changed}
    then, now = approved.steps_by_key, fresh.steps_by_key
    stale = [
        diff.table
        for diff in fresh.changed
        if diff.key not in shown
        or not _is_rest(shown[diff.key], then[diff.key], diff, now[diff.key])
    ]
    if stale:
        raise StalePlan(
            f"{some(stale)} changed since this plan was made",
            suggestion="Make a new plan, and review that.",
        )


def _is_rest(then: Diff, shown: list[Step], now: Diff, steps: list[Step]) -> bool:
    risks = {_what(step): RISKS.index(step.risk) for step in shown}
    if any(RISKS.index(s.risk) > risks.get(_what(s), -1) for s in steps if not _is_note(s)):
        return False
    if then.outcome != now.outcome:
        return False
    if list(map(_what, steps)) == list(map(_what, shown)):  # nothing was begun
        return digest(then.live) == digest(now.live)
    # What a step overwrites must be what the plan showed, or gone through an earlier step.
    before = {(change.kind, change.path): digest(change.before) for change in then.changes}
    return all(
        change.before is None
        or before.get((change.kind, change.path)) in (None, digest(change.before))
        for change in now.changes
    )


def _what(step: Step) -> tuple[str, str]:
    return step.title, step.path


def _is_note(step: Step) -> bool:
    match step.operation:
        case op.SetProperties(keys) | op.UnsetProperties(keys):
            return all(key.startswith((state.PENDING, state.USING)) for key in keys)
    return False
