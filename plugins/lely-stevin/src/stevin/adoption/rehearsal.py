"""A target's plan, taken on empty copies of its objects in a temporary lakehouse."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lely.errors import LelyError
from lely.toolkit.stores import Folder
from stevin.backends.protocol import Backend
from stevin.model import Facts, Function, Plan, Relation, Step, Table, View, evolve
from stevin.model import operations as op
from stevin.running.live_plan import plan_objects


@dataclass(frozen=True)
class Remark:
    step: Step
    why: str


@dataclass
class Rehearsal:
    plan: Plan
    copied: int = 0
    ran: list[Step] = field(default_factory=list)
    #: Steps that a lakehouse cannot take. Their effect on the definition is assumed.
    not_rehearsed: list[Remark] = field(default_factory=list)
    #: The steps that are blocked, or else the one at which the run stopped.
    failed: list[Remark] = field(default_factory=list)
    #: The steps of the plan that followed.
    left: Sequence[Step] = ()

    @property
    def ok(self) -> bool:
        return not (self.failed or self.left)


def rehearsal(plan: Plan, specs: Sequence[Relation], target: Backend) -> Rehearsal:
    """`target` is only read."""
    from stevin.backends.lakehouse.backend import LakehouseBackend

    result = Rehearsal(plan, failed=[Remark(s, s.refusal or "") for s in plan.steps if s.blocked])
    if result.failed:
        return result
    found = target.survey(specs)
    keys = {key for spec in specs for key in (spec.key, spec.ref.parent)} & found.keys()
    live = {key: found[key].relation for key in keys}
    live |= {diff.key: diff.live for diff in plan.changed if diff.live}
    with tempfile.TemporaryDirectory(prefix="stevin-rehearsal-") as folder:
        stage = _Stage(LakehouseBackend(Folder(Path(folder)), follows_locations=False), result)
        for key, relation in sorted(live.items()):
            stage.place(key, relation)
        result.copied = len(live) - len(stage.off_stage)
        if all(map(stage.take, plan.steps)):
            staged = [spec for spec in specs if spec.key not in stage.off_stage]
            result.left = plan_objects(staged, stage.lakehouse, plan.settings).steps
    return result


class _Stage:
    def __init__(self, lakehouse: Backend, result: Rehearsal) -> None:
        self.lakehouse, self.result = lakehouse, result
        #: By key: each definition after the steps so far.
        self.now: dict[str, Relation] = {}
        #: By key: why a lakehouse cannot hold the object.
        self.off_stage: dict[str, str] = {}

    def place(self, key: str, relation: Relation) -> None:
        self.now[key] = relation
        try:
            if why := self.objection(relation, op.Create(relation)):
                raise LelyError(why)
            self.lakehouse.run(relation.ref, op.Create(relation))
        except LelyError as error:
            self.off_stage[key] = f"it cannot be copied: {error.message}"

    def objection(self, it: Relation | None, operation: op.Operation) -> str | None:
        if it is None:
            return None
        return self.lakehouse.abilities.objection(it, operation, Facts(exists=True))

    def take(self, step: Step) -> bool:
        """Whether the run goes on."""
        operation, key = step.operation, step.key
        assert operation
        before = operation.relation if isinstance(operation, op.Create) else self.now.get(key)
        why = self.off_stage.get(key) or self.objection(before, operation)
        try:
            if not why:
                self.lakehouse.run(step.ref, operation)
            elif before and key not in self.off_stage:
                if key in self.now:
                    self.lakehouse.run(step.ref, op.Drop())
                self.place(key, evolve(before, operation))
        except LelyError as error:
            self.result.failed.append(Remark(step, error.message))
            return False
        if why := why or _only_pretended(before, operation):
            self.result.not_rehearsed.append(Remark(step, why))
        else:
            self.result.ran.append(step)
        if before:
            self.now[key] = evolve(before, operation)
        return True


def _only_pretended(it: Relation | None, operation: op.Operation) -> str | None:
    from stevin.backends.lakehouse.evaluator.dml import writing

    match operation:
        case op.Create(View() | Function()) | op.Redefine():
            return "a lakehouse records this SQL, and does not run it."
        case op.RunSql(sql) if not (isinstance(it, Table) and writing(sql, it)):
            return "this hook does nothing in a lakehouse."
    return None
