"""What may run. Each check is pure, and raises `Refused` in words of its own."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from lely import __version__
from lely.databricks import same_host
from lely.engine.git import differing
from lely.engine.masked import masked, recorded_plan
from lely.engine.records import Input, Kind, LastRun, Plan, PlannedStep, Source, Workspace
from lely.errors import Refused, UsageError, did_you_mean
from lely.model import Change
from lely.project.loading import Project
from lely.toolkit.masking import MASK, mask_data
from lely.toolkit.text import some


def _stale(why: str) -> Refused:
    return Refused(why, suggestion="Make a new plan, and review that.", code="stale-plan")


def check_purpose(plan: Plan, kind: Kind, target: str | None) -> None:
    if plan.kind != kind:
        raise Refused(f"this plan is for `lely {plan.kind}`, not {kind}", code="wrong-plan")
    if target is not None and target != plan.target:
        raise Refused(f"this plan is for target '{plan.target}', not '{target}'", code="wrong-plan")


def check_workspace(plan: Plan, workspace: Workspace | None) -> None:
    then, now = (one.host if one else "no workspace" for one in (plan.workspace, workspace))
    if not same_host(then, now):
        raise Refused(f"this plan is for {then}, and this run reaches {now}", code="wrong-host")


def check_source(plan: Plan, now: Source, uncommitted: Sequence[str]) -> None:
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
    if then.files is None and now.tree != then.tree:  # a plan of lely 1.0 lists no files
        raise _stale("the repository's content has changed since this plan was made")
    if then.files is not None and (changed := differing(then.files, now.files or {})):
        why = "the repository's content has changed since this plan was made"
        raise _stale(f"{why}: {some(changed)}")
    if uncommitted:
        why = "this checkout has uncommitted changes, which the plan was made without"
        raise _stale(f"{why}: {some(uncommitted)}")


def check_code(plan: Plan, now: Mapping[str, str]) -> None:
    """`now` has the digests of the files that the plan lists."""
    _refuse_code(differing(plan.code or {}, now))


def check_new_code(plan: Plan, now: Mapping[str, str]) -> None:
    if plan.code is not None:
        _refuse_code(sorted(now.keys() - plan.code.keys()))


def _refuse_code(paths: Sequence[str]) -> None:
    if paths:
        raise Refused(
            f"code has changed since this plan was made: {some(paths)}",
            suggestion="Make a new plan. If a build writes these, list them as `generated`.",
            code="stale-plan",
        )


def check_variables(plan: Plan, now: Mapping[str, Any]) -> None:
    """Like any secret, a variable that was masked may have another text now."""
    for name in sorted(plan.variables.keys() | now.keys()):
        then, value = plan.variables.get(name), now.get(name)
        if then != value and (value is None or MASK not in json.dumps(then)):
            raise _stale(
                f"the variable '{name}' was {json.dumps(then)} in the plan "
                f"and is {json.dumps(value)} now"
            )


def check_last_run(plan: Plan, last: LastRun | None, source_id: str) -> None:
    if last and last.id != plan.after_run and last.source != source_id:
        commit = f" of commit {last.commit[:12]}" if last.commit else ""
        raise _stale(f"run {last.id}{commit} has changed this target since this plan was made")


def check_branch(branch: str, changed: Sequence[str]) -> None:
    if changed:
        raise Refused(
            f"a later commit on '{branch}' has changed {some(changed)}",
            suggestion="Deploy the latest commit. To go back, revert the change on the branch.",
            code="superseded",
        )


def check_project(plan: Plan, project: Project) -> None:
    if plan.name != project.name:
        raise Refused(
            f"this plan is for the project '{plan.name or ''}', not '{project.name or ''}'",
            code="wrong-plan",
        )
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
    extensions = [(one.uses, one.config_hash) for one in project.own_extensions]
    if extensions != [(uses, plan.extension_options.get(uses)) for uses in plan.extensions]:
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


def check_changes(approved: PlannedStep, fresh: PlannedStep, made_by: str = __version__) -> None:
    """Every fresh change is one that was shown, or the rest of one. Fewer are fine."""
    shown = {change.key: change for change in recorded_plan(approved.plan).changes}
    unseen = [c for c in fresh.plan.changes if not (c.key in shown and shown[c.key].covers(c))]
    if unseen:
        what = some(f"{change.action} {change.key}" for change in unseen)
        why = f"step '{fresh.name}' would now do what the approved plan did not show: {what}"
        if made_by != __version__:
            why += f" (lely {made_by} made the plan, and this is lely {__version__})"
        raise _stale(why)


def check_findings(steps: Iterable[PlannedStep]) -> None:
    blocking = [f"{s.name}: {f.message}" for s in steps for f in s.findings if f.blocking]
    if blocking:
        raise Refused(f"a review blocks this plan: {'; '.join(blocking)}", code="blocked")


def destructive_changes(steps: Iterable[PlannedStep]) -> list[str]:
    return Consent().lacking(steps)


def needs_consent(lacking: Sequence[str]) -> Refused:
    return Refused(
        f"destructive changes need consent: {some(lacking)}",
        suggestion="Give it with --allow STEP[:KEY], or to all with --allow-destructive.",
        code="destructive",
    )


@dataclass(frozen=True)
class Consent:
    """Which destructive changes may be made: all, or those that `STEP[:KEY]` globs name."""

    everything: bool = False
    patterns: Sequence[str] = ()
    #: Globs for the steps of a saved plan that may run although they were waiting.
    waiting: Sequence[str] = ()

    def check_names(self, names: Sequence[str]) -> None:
        globs = [("--allow", pattern.partition(":")[0]) for pattern in self.patterns]
        globs += [("--allow-waiting", pattern) for pattern in self.waiting]
        for flag, step in globs:
            if not any(fnmatchcase(name, step) for name in names):
                raise UsageError(
                    f"{flag}: there is no step '{step}'", suggestion=did_you_mean(step, names)
                )

    def check_waiting(self, step: PlannedStep) -> None:
        if any(fnmatchcase(step.name, pattern) for pattern in self.waiting):
            return
        flag = f"--allow-waiting {step.name}"
        raise Refused(
            f"step '{step.name}' was waiting when this plan was made, so nobody reviewed it",
            suggestion=(
                f"It waits on every deploy: let it run with {flag}, or leave it out with --skip."
                if step.every_deploy
                else f"The steps above it have run. Plan again, or let it run with {flag}."
            ),
            code="waiting",
        )

    def lacking(self, steps: Iterable[PlannedStep]) -> list[str]:
        """The destructive changes that have no consent, as `STEP:KEY`."""
        return [
            f"{step.name}:{change.key}"
            for step in steps
            for change in step.plan.changes
            if change.destructive and not self._allows(step.name, change)
        ]

    def _allows(self, step: str, change: Change) -> bool:
        return self.everything or any(
            fnmatchcase(step, steps)
            and (not colon or masked(keys) == change.key or fnmatchcase(change.key, keys))
            for steps, colon, keys in (pattern.partition(":") for pattern in self.patterns)
        )
