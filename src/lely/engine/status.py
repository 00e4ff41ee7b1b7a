"""What each step manages: for `status`, and for a run's result."""

from collections.abc import Sequence
from dataclasses import asdict

from lely.engine import hook_results
from lely.engine.masked import masked
from lely.engine.records import Happened, ResultItem, ResultOverview, StepStatus
from lely.engine.session import Session, StepState
from lely.model import Change, Overview, Skip

_HAPPENED: dict[str, Happened] = {
    "create": "created",
    "update": "changed",
    "replace": "replaced",
    "delete": "deleted",
}


def step_status(session: Session, state: StepState) -> StepStatus:
    step = state.step
    answer: Overview | Skip
    if state.ctx is None:
        answer = Skip(f"cannot be listed: {state.not_ready}")
    elif not step.provider.has("lely_overview"):
        answer = Skip(step.provider.flags.nothing_to_list or "nothing to list")
    else:
        answer = session.call(
            state,
            lambda ctx: hook_results.expected_or_skip(
                step.provider.overview(ctx), Overview, "overview"
            ),
        )
    if isinstance(answer, Skip):
        return StepStatus(step.name, step.uses, note=masked(answer.reason))
    return StepStatus(step.name, step.uses, overview=masked(answer))


def with_what_happened(overview: Overview, changes: Sequence[Change]) -> ResultOverview:
    happened = {c.key: _HAPPENED[c.action] for c in changes if c.action != "run"}
    items = [
        ResultItem(**asdict(item), happened=happened.get(item.key, "unchanged"))
        for item in overview.items
    ]
    listed = {item.key for item in items}
    items += [
        ResultItem("", key, "", what != "deleted", None, None, what)
        for key, what in happened.items()
        if key not in listed
    ]
    return ResultOverview(tuple(items), overview.notes)
