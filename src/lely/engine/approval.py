"""What may run. Each check is pure, and raises `Refused` in words of its own."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from lely.databricks import same_host
from lely.engine.masked import masked, recorded_plan
from lely.engine.records import Input, Kind, Plan, PlannedStep, Source, Workspace
from lely.errors import Refused, UsageError, did_you_mean
from lely.model import Change
from lely.project.loading import Project
from lely.toolkit.masking import mask_data
from lely.toolkit.text import some


def _stale(why: str) -> Refused:
    return Refused(why, suggestion="Make a new plan, and review that.", code="stale-plan")


def check_purpose(plan: Plan, kind: Kind, target: str | None) -> None:
    if plan.kind != kind:
        raise Refused(f"this plan is for `lely {plan.kind}`, not {kind}", code="wrong-plan")
    if target is not None and target != plan.target:
        raise Refused(f"this plan is for target '{plan.target}', not '{target}'", code="wrong-plan")


def check_workspace(plan: Plan, workspace: Workspace | None) -> None:
    then, now = (found.host if found else "no workspace" for found in (plan.workspace, workspace))
    if not same_host(then, now):
        raise Refused(f"this plan is for {then}, and this run reaches {now}", code="wrong-host")


def check_source(plan: Plan, now: Source) -> None:
    then = plan.source
    if then.tree is None:
        return
    if then.dirty:
        raise Refused(
            "this plan was made from uncommitted changes, so nobody can tell what it was made from",
            suggestion="Commit and plan again, or plan and apply in one go with `apply -t`.",
            code="stale-plan",
        )
    if now.tree is None:
        raise _stale("this plan was made in a git checkout, and this is none")
    if now.root != then.root:
        raise _stale(f"this plan is for the project in '{then.root}', not '{now.root}'")
    if now.tree != then.tree:
        raise _stale("the repository's content has changed since this plan was made")
    if now.dirty:
        raise _stale("this checkout has uncommitted changes, which the plan was made without")


def check_code(plan: Plan, now: Mapping[str, str]) -> None:
    if plan.code is not None and plan.code != now:
        changed = {path for path, _ in plan.code.items() ^ now.items()}
        raise _stale(f"code has changed since this plan was made: {some(sorted(changed))}")


def check_project(plan: Plan, project: Project) -> None:
    then, now = ([step.name for step in owner.steps] for owner in (plan, project))
    if then != now:
        raise _stale(f"the plan has the steps {some(then)}, and the config has {some(now)}")
    changed = [
        step.name
        for planned, step in zip(plan.steps, project.steps, strict=True)
        if (planned.uses, planned.made_from) != (step.uses, step.config_hash)
    ]
    if changed:
        raise _stale(f"the config of {some(changed)} has changed since this plan was made")
    if plan.extensions != tuple(project.extensions):
        raise _stale("the extensions have changed since this plan was made")


def check_inputs(approved: PlannedStep, fresh: Sequence[Input]) -> None:
    """Every value that was known at plan is still the same, and of the same JSON type."""
    now = {taken.source: taken for taken in fresh}
    for then in approved.inputs:
        taken = now.get(then.source)
        if then.known and not (taken and taken.known):
            raise _stale(f"step '{approved.name}' takes {then.source}, which is no longer there")
        if taken and then.known and json.dumps(mask_data(then.value)) != json.dumps(taken.value):
            raise _stale(
                f"step '{approved.name}' takes {then.source}, which was {json.dumps(then.value)} "
                f"in the plan and is {json.dumps(taken.value)} now"
            )


def check_changes(approved: PlannedStep, fresh: PlannedStep) -> None:
    """Every fresh change is one that was shown. Fewer are fine."""
    shown = {change.identity for change in recorded_plan(approved.plan).changes}
    if unseen := [change for change in fresh.plan.changes if change.identity not in shown]:
        what = some(f"{change.action} {change.key}" for change in unseen)
        raise _stale(
            f"step '{fresh.name}' would now do what the approved plan did not show: {what}"
        )


def check_findings(steps: Iterable[PlannedStep]) -> None:
    blocking = [f"{s.name}: {f.message}" for s in steps for f in s.findings if f.blocking]
    if blocking:
        raise Refused(f"a review blocks this plan: {'; '.join(blocking)}", code="blocked")


@dataclass(frozen=True)
class Consent:
    """Which destructive changes may be made: all, or those that `STEP[:KEY]` globs name."""

    everything: bool = False
    patterns: Sequence[str] = ()

    def check_names(self, names: Sequence[str]) -> None:
        for pattern in self.patterns:
            step = pattern.partition(":")[0]
            if not any(fnmatchcase(name, step) for name in names):
                raise UsageError(
                    f"--allow: there is no step '{step}'", suggestion=did_you_mean(step, names)
                )

    def check(self, steps: Iterable[PlannedStep]) -> None:
        lacking = [
            f"{step.name}:{change.key}"
            for step in steps
            for change in step.plan.changes
            if change.destructive and not self._allows(step.name, change)
        ]
        if lacking:
            raise Refused(
                f"destructive changes need consent: {some(lacking)}",
                suggestion="Give it with --allow STEP[:KEY], or to all with --allow-destructive.",
                code="destructive",
            )

    def _allows(self, step: str, change: Change) -> bool:
        return self.everything or any(
            fnmatchcase(step, steps)
            and (not colon or masked(keys) == change.key or fnmatchcase(change.key, keys))
            for steps, colon, keys in (pattern.partition(":") for pattern in self.patterns)
        )
