"""What another tool adds to the specs, so that a table has it from its first moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from stevin.model.plans import Plan
from stevin.model.relations import Relation


@dataclass(frozen=True)
class Overlaid:
    specs: Sequence[Relation]
    #: By a table's key: why it must not be changed, because what it needs cannot be added.
    refusals: Mapping[str, str] = field(default_factory=dict)


def with_refusals(plan: Plan, refusals: Mapping[str, str]) -> Plan:
    """The first step of each such table is blocked. A table without steps blocks nothing."""
    waiting, steps = dict(refusals), []
    for step in plan.steps:
        refusal = waiting.pop(step.key, None)
        steps.append(replace(step, refusal=refusal, sql=None) if refusal else step)
    return replace(plan, steps=tuple(steps))
