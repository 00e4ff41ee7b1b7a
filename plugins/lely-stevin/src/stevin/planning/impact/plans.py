"""A plan's objects before and after, and its impacts put on its steps."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from lely.model import Impact
from stevin.model import operations as op
from stevin.model.plans import Diff, Plan, Step
from stevin.model.relations import Relation
from stevin.model.risks import BREAKS_READER, Reason
from stevin.planning.desired_state import outcome
from stevin.planning.impact.reach import changes_for_readers

#: The operations that can take something away from a reader.
_RESHAPING = (
    *(op.Drop, op.Rename, op.Redefine),
    *(op.RenameColumn, op.DropColumns, op.SetType, op.Rewrite),
)


class Transition(NamedTuple):
    #: By key, each object that the plan leaves different, or None for one that it takes away.
    results: dict[str, Relation | None]
    #: For each object that changes for its readers: its key now, and its key in the plan.
    changed: dict[str, str]


def transition(plan: Plan) -> Transition:
    reshaped = {step.key for step in plan.steps if isinstance(step.operation, _RESHAPING)}
    results: dict[str, Relation | None] = {}
    changed = {}
    for diff in plan.changed if reshaped else ():
        result = None if diff.desired.absent else outcome(diff.desired, diff.live, plan.settings)
        if diff.live and diff.live.key != diff.key:
            results[diff.live.key] = None
        results[diff.key] = result
        live = diff.live if diff.key in reshaped else None
        if live and changes_for_readers(live, results[live.key]):
            changed[live.key] = diff.key
    return Transition(results, changed)


def with_impacts(plan: Plan, impacts: Mapping[str, Sequence[Impact]]) -> Plan:
    """A step that breaks a reader becomes destructive, so that it needs consent."""
    steps = plan.steps_by_key
    breaking: dict[int, list[Reason]] = {}
    for key, own in impacts.items():
        broken = [impact for impact in own if impact.effect == "breaks"]
        for step in _culprits(steps[key], broken) if broken else ():
            breaking[step.id] = [Reason(BREAKS_READER, impact.reader) for impact in broken]

    def judged(step: Step) -> Step:
        if step.id not in breaking:
            return step
        return replace(step, risk="destructive", reasons=(*step.reasons, *breaking[step.id]))

    def told(diff: Diff) -> Diff:
        return replace(diff, impacts=tuple(impacts[diff.key])) if diff.key in impacts else diff

    return replace(plan, tables=tuple(map(told, plan.tables)), steps=tuple(map(judged, plan.steps)))


def _culprits(steps: Sequence[Step], broken: Sequence[Impact]) -> list[Step]:
    """The steps whose columns the breakages name, or else all that might be to blame."""
    words = {word for impact in broken for word in re.findall(r"\w+", impact.reason)}
    reshaping = [step for step in steps if isinstance(step.operation, _RESHAPING)]
    named = [step for step in reshaping if words & {name.lower() for name in _columns_of(step)}]
    renames = [step for step in reshaping if isinstance(step.operation, op.Rename)]
    return renames or named or reshaping


def _columns_of(step: Step) -> list[str]:
    """The last part of each path that the step renames, retypes or drops."""
    match step.operation:
        case op.RenameColumn(path) | op.SetType(path):
            return [path[-1]]
        case op.DropColumns(paths):
            return [path[-1] for path in paths]
        case op.Rewrite(_, conversions):
            dropped = (reason.subject for reason in step.reasons if reason.code == "drops-column")
            return [*dropped, *(conversion.column for conversion in conversions)]
    return []
