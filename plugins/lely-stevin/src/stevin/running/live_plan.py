"""Planning against a back end: read cheaply, then look closer wherever a step depends on it."""

from collections.abc import Sequence

from msgspec.structs import replace

from lely.toolkit.threads import each
from stevin.backends.protocol import Backend
from stevin.model.operations import COPIES
from stevin.model.plans import Diff, Guard, Plan, Settings
from stevin.model.relations import Relation
from stevin.model.state import Live, Snapshot
from stevin.planning import planner


def plan_objects(
    specs: Sequence[Relation], backend: Backend, settings: Settings, *, deep: bool = False
) -> Plan:
    snapshot = backend.survey(specs, settings.strict)
    examined: set[str] = set()
    losses: set[tuple[str, str]] | None = None

    def closer(live: Live) -> Live:
        live = live if live.facts.exact else backend.inspect(live)
        return backend.examine(live) if live.relation.key in examined else live

    def read_again(keys: Sequence[str]) -> Snapshot:
        found = each(closer, [snapshot[key] for key in keys], backend.parallel, backend.cancel)
        return dict(zip(keys, found, strict=True))

    if deep:
        snapshot |= read_again([spec.key for spec in specs if spec.key in snapshot])
    while True:
        plan = planner.plan(specs, snapshot, backend.abilities, settings, losses or ())
        changed = {diff.key: diff.live.key for diff in plan.changed if diff.live}
        copied = {changed[s.key] for s in plan.steps if isinstance(s.operation, COPIES)} - examined
        examined |= copied
        if unsure := [
            key for key in changed.values() if key in copied or not snapshot[key].facts.exact
        ]:
            snapshot |= read_again(unsure)
        elif losses is not None or not (losses := _losses(plan, backend)):
            return replace(plan, workspace=backend.workspace)


def _losses(plan: Plan, backend: Backend) -> set[tuple[str, str]]:
    """Consent is given to a plan, so what needs it is counted now."""
    steps = plan.steps_by_key

    def met(diff: Diff) -> list[tuple[str, str]]:
        guards = [guard for step in steps[diff.key] for guard in step.guards if guard.waivable]
        if any(step.sql is None for step in steps[diff.key]):
            return []
        return [(diff.key, guard.condition) for guard, _ in failing(guards, diff, backend)]

    return {
        loss
        for found in each(met, plan.changed, backend.parallel, backend.cancel)
        for loss in found
    }


def failing(guards: Sequence[Guard], diff: Diff, backend: Backend) -> list[tuple[Guard, int]]:
    """The guards that some rows fail, each with how many."""
    if not (guards and diff.live):
        return []
    counts = backend.count(diff.live.name, [guard.condition for guard in guards])
    return [(guard, rows) for guard, rows in zip(guards, counts, strict=True) if rows]
