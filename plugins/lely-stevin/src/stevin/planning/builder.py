"""Writing down one object's steps, while keeping track of what it has become."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from lely.toolkit.text import some
from stevin.model import operations as op
from stevin.model import state, titles
from stevin.model.evolution import evolve
from stevin.model.plans import Abilities, Change, Risk, Settings, Step
from stevin.model.relations import Function, Ref, Relation, Table, View
from stevin.model.state import Facts, Snapshot, properties_of
from stevin.planning import differ
from stevin.planning.differ import Edit
from stevin.sql.dialects.databricks import DATABRICKS

R = TypeVar("R", bound=Relation)

#: Foreign keys are taken off first. Then each object has the wave of its depth among the others.
UNLINKING = 0
#: After every object is in shape: so no key dangles, and no grant comes before a mask.
LINKING = 1_000_000
#: A new owner may leave us without the right to do more.
HANDING_OVER = LINKING + 1
DROPPING = LINKING + 2


@dataclass(frozen=True)
class Situation:
    """What every object's planning has in common."""

    settings: Settings
    abilities: Abilities
    snapshot: Snapshot
    #: The specs, by key.
    specs: Mapping[str, Relation]
    #: The conditions of the waivable guards that some rows meet, with their tables' keys.
    losses: Collection[tuple[str, str]] = ()
    #: The tables whose primary key is taken off on the way.
    unkeyed: Collection[str] = ()


@dataclass
class Steps(Generic[R]):
    situation: Situation
    #: The whole definition to reach.
    wanted: R
    #: The definition after the steps so far.
    now: R
    facts: Facts
    wave: int
    changes: list[Change] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    #: The changes, as (kind, path), that only put back what an earlier step took off.
    restoring: set[tuple[str, str]] = field(default_factory=set)

    def do(
        self, operation: op.Operation, *changes: Change, risk: Risk = "meta", **more: Any
    ) -> None:
        """Add a step. Without changes it serves the latest one, unless it says `change=-1`."""
        self.changes += changes
        title = titles.title(self.now.ref, operation)
        sql = DATABRICKS.statement(self.now.ref, operation)
        if isinstance(self.now, Table) and not more.get("refusal"):
            more["refusal"] = self.situation.abilities.objection(self.now, operation)
        self._add(
            {"title": title, "sql": None if more.get("refusal") else sql} | more, operation, risk
        )
        self.now = evolve(self.now, operation)

    def refuse(self, why: str, *changes: Change) -> None:
        self.changes += changes
        self._add({"title": "REFUSED", "refusal": why}, None, "meta")

    def _add(self, values: dict[str, Any], operation: op.Operation | None, risk: Risk) -> None:
        change = values.pop("change", len(self.changes) - 1)
        values.setdefault("path", self.changes[change].path if change >= 0 else "")
        where: dict[str, Any] = {
            "table": self.now.name,
            "kind": self.now.kind,
            "key": self.wanted.key,
        }
        self.steps.append(
            Step(change=change, operation=operation, risk=risk, wave=self.wave, **where, **values)
        )

    def edits(self) -> list[Edit]:
        return list(differ.edits(self.wanted, self.now))

    def take(self, *kinds: type, when: Callable[[Any], object] = lambda _: True) -> None:
        """Make the remaining edits whose operations are of these kinds."""
        for edit in self.edits():
            if isinstance(edit.operation, kinds) and when(edit.operation):
                self.make(edit)

    def make(self, edit: Edit, **more: Any) -> None:
        # The path must not depend on what is new, or a run that goes on would not know the step.
        more["path"] = edit.changes[-1].path
        if new := [c for c in edit.changes if (c.kind, c.path) not in self.restoring]:
            self.do(edit.operation, *new, **more)
        else:
            self.do(edit.operation, change=-1, **more)

    def claim(self) -> None:
        marks = {
            key: value
            for key in (state.MANAGED, state.PROJECT)
            if (value := properties_of(self.wanted).get(key)) != properties_of(self.now).get(key)
            and value
        }
        if marks:
            self.do(op.SetProperties(marks), Change("claim_table"), title="CLAIM ownership")

    def give_access(self) -> None:
        self.wave = LINKING
        self.take(op.Revoke, op.Grant)

    def hand_over(self) -> None:
        self.wave = HANDING_OVER
        self.take(op.SetOwner)


def simple_steps(steps: Steps[Any]) -> None:
    """For everything but tables."""
    wanted: Relation = steps.wanted
    if not steps.facts.exists:
        steps.do(op.Create(steps.now), Change(f"create_{wanted.kind}"))
    steps.claim()
    if isinstance(wanted, View | Function) and differ.is_redefined(wanted, steps.now):
        if isinstance(wanted, View):
            new, texts = replace(steps.now, query=wanted.query), (steps.now.query, wanted.query)
        else:
            new = replace(wanted, grants=steps.now.grants, owner=steps.now.owner)
            texts = (steps.now.body, wanted.body)
        steps.do(op.Redefine(new), Change(f"replace_{wanted.kind}", "", *texts))
    steps.take(op.SetComment, op.SetProperties, op.UnsetProperties, op.SetTags, op.UnsetTags)
    steps.give_access()
    steps.hand_over()


def drop_steps(steps: Steps[Any]) -> None:
    ref: Ref = steps.now.ref
    change, specs = (
        Change("drop_table" if ref.kind == "view" else f"drop_{ref.kind}"),
        steps.situation.specs,
    )
    held = [
        key
        for key, live in (
            steps.situation.snapshot.items() if ref.kind in ("catalog", "schema") else ()
        )
        if live.relation.ref.parent == ref.name and not (key in specs and specs[key].absent)
    ]
    if held:
        steps.refuse(f"the {ref.kind} still holds {some(held)}. Empty it first.", change)
        return
    kept = [
        name for name in steps.facts.referenced_by if not (name in specs and specs[name].absent)
    ]
    warnings = tuple(f"the foreign key of {name} refers to this table" for name in kept)
    steps.do(op.Drop(), change, risk="destructive", warnings=warnings)
