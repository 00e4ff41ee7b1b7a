"""Writing down one object's steps, while keeping track of what it has become."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from lely.toolkit.text import some
from stevin.model import operations as op
from stevin.model import state, titles
from stevin.model.evolution import evolve
from stevin.model.kinds import KINDS
from stevin.model.operation_ids import is_bookkeeping, operation_id
from stevin.model.plans import Abilities, Change, Guard, Settings, Step
from stevin.model.relations import Check, Function, Relation, Table
from stevin.model.risks import RISKS
from stevin.model.state import Facts, Snapshot, properties_of
from stevin.planning import differ, risk
from stevin.planning.definitions import is_redefined
from stevin.planning.differ import Edit
from stevin.planning.questions import Inquiry
from stevin.planning.side_effects import cost_of, side_effects

R = TypeVar("R", bound=Relation)

#: Foreign keys are taken off first. Then each object has the wave of its depth among the others.
UNLINKING = 0
#: After every object is in shape: so no key dangles, and no grant comes before a mask.
LINKING = 1_000_000
#: A new owner may leave us without the right to do more.
HANDING_OVER = LINKING + 1
DROPPING = LINKING + 2


@dataclass(frozen=True)
class PlanContext:
    """What every object's planning has in common."""

    settings: Settings
    abilities: Abilities
    snapshot: Snapshot
    #: The specs, by key.
    specs: Mapping[str, Relation]
    #: The names of the functions that masks and row filters rest on.
    protecting: Collection[str] = ()
    #: By key.
    inquiries: dict[str, Inquiry] = field(default_factory=lambda: defaultdict(Inquiry))
    #: The tables whose primary key is taken off on the way.
    unkeyed: Collection[str] = ()
    #: The views whose columns follow those of a table that changes.
    refresh: Collection[str] = ()

    @cached_property
    def key_names(self) -> Mapping[tuple[str, str], set[str]]:
        """By schema and name: the tables that have such a key, or are to have one."""
        renamed = {name for spec in self.specs.values() for name in spec.former_names}
        lives = (live.relation for key, live in self.snapshot.items() if key not in renamed)
        tables = defaultdict(set)
        for table in (*lives, *self.specs.values()):
            for key in table.constraints if isinstance(table, Table) else ():
                if key.name and not isinstance(key, Check):
                    tables[table.ref.parent, key.name.lower()].add(table.name)
        return tables


@dataclass
class Draft:
    """A step whose risk is yet to be judged. Without an operation, it is only a refusal."""

    operation: op.Operation | None
    #: The object just before it.
    before: Relation
    wave: int
    #: An index into the object's changes.
    change: int | None = None
    path: str = ""
    title: str | None = None
    refusal: str | None = None
    warnings: tuple[str, ...] = ()
    note: str | None = None
    guards: list[Guard] = field(default_factory=list)
    partition_values: tuple[str, ...] = ()


@dataclass
class Steps(Generic[R]):
    context: PlanContext
    #: The whole definition to reach.
    wanted: R
    #: The definition after the steps so far.
    now: R
    facts: Facts
    wave: int
    changes: list[Change] = field(default_factory=list)
    drafts: list[Draft] = field(default_factory=list)
    #: The changes, as (kind, path), that only put back what an earlier step took off.
    restoring: set[tuple[str, str]] = field(default_factory=set)
    #: Those changes themselves. A reviewer is not shown them.
    restored: list[Change] = field(default_factory=list)

    def support(self, operation: op.Operation) -> Draft:
        """Add a step that makes no change of its own."""
        draft = Draft(operation, self.now, self.wave)
        self.drafts.append(draft)
        self.now = evolve(self.now, operation)
        return draft

    def do(self, operation: op.Operation, *changes: Change) -> Draft:
        """Add a step that makes these changes. Without any, it serves the latest one."""
        return self._serving(self.support(operation), changes)

    def refuse(self, why: str, *changes: Change) -> None:
        self.drafts.append(Draft(None, self.now, self.wave, refusal=why))
        self._serving(self.drafts[-1], changes)

    def _serving(self, draft: Draft, changes: tuple[Change, ...]) -> Draft:
        self.changes += changes
        if self.changes:
            draft.change, draft.path = len(self.changes) - 1, self.changes[-1].path
        return draft

    def edits(self) -> list[Edit]:
        return list(differ.edits(self.wanted, self.now))

    def take(self, *kinds: type, when: Callable[[Any], object] = lambda _: True) -> None:
        """Make the remaining edits whose operations are of these kinds."""
        for edit in self.edits():
            if isinstance(edit.operation, kinds) and when(edit.operation):
                self.make(edit)

    def make(self, edit: Edit) -> None:
        new = [c for c in edit.changes if (c.kind, c.path) not in self.restoring]
        self.restored += [c for c in edit.changes if (c.kind, c.path) in self.restoring]
        draft = self.do(edit.operation, *new) if new else self.support(edit.operation)
        draft.path = edit.changes[-1].path

    @property
    def missing_claim(self) -> dict[str, str]:
        wanted, now = properties_of(self.wanted), properties_of(self.now)
        return {
            key: value
            for key in (state.MANAGED, state.PROJECT)
            if (value := wanted.get(key)) and value != now.get(key)
        }

    def claim(self, more_marks: Mapping[str, str] | None = None) -> None:
        if marks := self.missing_claim:
            claiming = op.SetProperties({**marks, **(more_marks or {})})
            self.do(claiming, Change("claim_table")).title = "CLAIM ownership"

    def give_access(self) -> None:
        self.wave = LINKING
        self.take(op.Revoke, op.Grant)

    def hand_over(self) -> None:
        self.wave = HANDING_OVER
        self.take(op.SetOwner)

    def judged(self) -> list[Step]:
        """The steps, each with its risk and the back end's word on it."""
        return [self._judged(draft) for draft in self.drafts]

    def _key_name_taken(self, operation: op.Operation) -> str | None:
        if not self.context.abilities.has_unique_key_names:
            return None
        match operation:
            case op.Create(Table(constraints=keys)):
                pass
            case op.AddConstraint(key):
                keys = (key,)
            case _:
                return None
        for key in (key for key in keys if not isinstance(key, Check)):
            tables = self.context.key_names.get((self.wanted.ref.parent, key.name.lower()), set())
            if others := sorted(tables - {self.wanted.name}):
                return (
                    f"{others[0]} has a key named {key.name} too, and on Databricks such a name is "
                    "unique in its schema. Give this one another `name`."
                )
        return None

    def _judged(self, draft: Draft) -> Step:
        before, operation, abilities = draft.before, draft.operation, self.context.abilities
        step = Step(
            table=before.name,
            kind=before.kind,
            key=self.wanted.key,
            change=draft.change,
            path=draft.path,
            title="REFUSED",
            risk="meta",
            refusal=draft.refusal,
            guards=tuple(draft.guards),
            wave=draft.wave,
        )
        if operation is None:
            return step
        reasons = risk.reasons(operation, before, self.context.protecting)
        notes = (draft.note, abilities.remark(before, operation, self.facts))
        version = self.facts.delta_version if isinstance(operation, op.COPIES) else None
        undo = f"RESTORE TABLE {before.name} TO VERSION AS OF {version}"
        return replace(
            step,
            operation=operation,
            operation_id=operation_id(operation),
            title=draft.title or titles.title(before.ref, operation),
            risk=max((reason.risk for reason in reasons), key=RISKS.index),
            reasons=tuple(reasons),
            bookkeeping=is_bookkeeping(operation),
            refusal=draft.refusal
            or self._key_name_taken(operation)
            or abilities.objection(before, operation, self.facts),
            warnings=(
                *draft.warnings,
                *(reason.warning for reason in reasons if reason.warning),
                *side_effects(operation, before, self.facts),
            ),
            cost=cost_of(operation, self.facts, checks_rows=bool(draft.guards)),
            partition_values=draft.partition_values,
            note="; ".join(filter(None, notes)) or None,
            est_bytes=self.facts.size_bytes if isinstance(operation, op.COPIES) else None,
            undo_hint=None if version is None else undo,
        )


def simple_steps(steps: Steps[Any]) -> None:
    """For the objects that have no rows."""
    wanted: Relation = steps.wanted
    if not steps.facts.exists:
        steps.do(op.Create(steps.now), Change(f"create_{wanted.kind}"))
    if isinstance(wanted, Function) and is_redefined(wanted, steps.now):
        new = replace(wanted, grants=steps.now.grants, owner=steps.now.owner)
        steps.do(op.Redefine(new), Change("replace_function", "", steps.now.body, wanted.body))
    steps.take(op.SetComment, op.SetTags, op.UnsetTags)
    steps.give_access()
    steps.hand_over()


def drop_steps(steps: Steps[Any]) -> None:
    ref, specs = steps.now.ref, steps.context.specs
    change = Change("drop_table" if KINDS[ref.kind].has_rows else f"drop_{ref.kind}")

    def stays(key: str) -> bool:
        return not (key in specs and specs[key].absent)

    if KINDS[ref.kind].is_container:
        objects = steps.context.snapshot.items()
        held = [key for key, live in objects if live.relation.ref.parent == ref.name and stays(key)]
        if steps.facts.contents_unread:
            steps.refuse("its tables cannot be listed. That takes USE SCHEMA on it.", change)
            return
        if held:
            steps.refuse(f"the {ref.kind} still holds {some(held)}. Empty it first.", change)
            return
    steps.do(op.Drop(), change).warnings = tuple(
        f"the foreign key of {name} refers to this table"
        for name in steps.facts.referenced_by
        if stays(name)
    )
