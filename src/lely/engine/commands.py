"""A command from start to end: load the project, sign in, plan, check, run."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lely.engine import approval, drift, planning, status
from lely.engine.code_digests import code_digests, digests
from lely.engine.git import read_source
from lely.engine.journal import Journal
from lely.engine.lock import locked
from lely.engine.masked import require_free_of
from lely.engine.observer import Observer
from lely.engine.plan_files import read_plan
from lely.engine.records import (
    Drift,
    Kind,
    Plan,
    Result,
    Source,
    Status,
    StepDrift,
    StepStatus,
    now,
)
from lely.engine.running import Run
from lely.engine.selection import left_out, with_sources
from lely.engine.session import Session, StepState
from lely.engine.walk import walk
from lely.errors import LelyError, Refused, UsageError
from lely.project.loading import Project, ProjectStep, config_path, load_project
from lely.step import Context
from lely.toolkit.masking import MASK

T = TypeVar("T")

DEFAULT_JOBS = 8


@dataclass(frozen=True)
class Command:
    config: Path | str | Project | None = None
    profile: str | None = None
    jobs: int = DEFAULT_JOBS
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    observer: Observer = field(default_factory=Observer)

    @cached_property
    def project(self) -> Project:
        return self.config if isinstance(self.config, Project) else load_project(self.config)

    def plan(self, target: str, kind: Kind, file: Path | None, forbid: str | None) -> Plan:
        """A plan that can be saved, and so records the code that it was made from."""
        skipped = self._left_out(target, kind)
        source, code = read_source(self.project.root, file), code_digests(self.project)
        session = self._session(target)
        plan = self._plan(session, kind, skipped)
        for state in session.states.values():
            require_free_of(forbid, state.plan)
        return msgspec.structs.replace(plan, source=source, code=code)

    def context(self, target: str, uses: str, name: str | None) -> Context[Any]:
        steps, skipped = self.project.steps, self._left_out(target)
        fitting = {s.name: s for s in steps if s.uses == uses and s.name not in skipped}
        chosen = [step for step in fitting.values() if name in (None, step.name)]
        if len(chosen) != 1:
            which = "more than one step" if chosen else f"no step '{name}'" if name else "no step"
            suggestion = f"Name one of {', '.join(fitting)}." if fitting else None
            raise UsageError(f"{which} uses {uses} for target '{target}'", suggestion=suggestion)
        session, sources = self._session(target), with_sources(chosen[0].sources, steps)
        above = [step for step in steps if step.name in sources]
        walk(above, lambda step: session.prepare(step, "status"), self.jobs)
        return session.context(chosen[0])

    def status(self, target: str) -> Status:
        skipped, session = self._left_out(target), self._session(target)
        steps = self._each(
            skipped,
            lambda step: status.step_status(session, session.prepare(step, "status")),
            lambda step: StepStatus(step.name, step.uses, f"skipped: {skipped[step.name]}"),
        )
        return Status(target, session.workspace, steps)

    def drift(self, target: str) -> Drift:
        skipped, session = self._left_out(target), self._session(target)
        steps = self._each(
            skipped,
            lambda step: drift.step_drift(session, session.prepare(step, "apply")),
            lambda step: StepDrift(step.name, step.uses, skipped[step.name]),
        )
        drifted = any(one.cause != "unchecked" for step in steps for one in step.differences)
        return Drift(target, session.workspace, drifted, steps)

    def run(
        self,
        kind: Kind,
        saved: Plan | Path | str | None,
        target: str | None,
        consent: approval.Consent,
        start: str | None = None,
    ) -> Result:
        journal = Journal(kind, target, self.observer)
        try:
            plan = None if saved is None else self._held(saved, kind, target)
            journal.target = target = plan.target if plan else target
            if target is None:
                raise UsageError("name a plan file, or a target with -t")
            skipped = self._left_out(target, kind)
            self._check_runnable(kind, target, skipped)
            consent.check_names([step.name for step in self.project.steps])
            session = self._session(target)
            journal.workspace = session.workspace
            if plan:
                approval.check_workspace(plan, session.workspace)
            with locked(self.project.root, target):
                approved = (
                    self._without(plan, skipped) if plan else self._plan(session, kind, skipped)
                )
                if plan and kind == "apply":  # a destroy plans every step first anyway
                    self._learn_secrets(session, approved)
                Run(session, approved, journal, consent, from_file=bool(plan)).carry_out(
                    start, self.jobs
                )
        except BaseException as error:
            journal.end(error)
            raise
        return journal.end()

    def _held(self, saved: Plan | Path | str, kind: Kind, target: str | None) -> Plan:
        """A saved plan that still fits. Changed code is refused before it is imported."""
        file = None if isinstance(saved, Plan) else Path(saved)
        plan = saved if isinstance(saved, Plan) else read_plan(saved)
        approval.check_purpose(plan, kind, target)
        config = self.config
        root = config.root if isinstance(config, Project) else config_path(config).absolute().parent
        if plan.source.tree:
            approval.check_source(plan, read_source(root, file))
        approval.check_code(plan, digests(root.resolve(), plan.code or ()))
        approval.check_project(plan, self.project)
        approval.check_code(plan, code_digests(self.project))
        return plan

    def _left_out(self, target: str, kind: Kind = "apply") -> dict[str, str]:
        rules = self.project.target(target)
        if self.jobs < 1:
            raise UsageError("--jobs must be at least 1")
        if kind == "destroy" and rules.protected:
            raise Refused(
                f"target '{target}' is protected, so it is not destroyed", code="protected"
            )
        if kind == "destroy" and (self.only or self.skip):
            raise UsageError("a destroy takes no --only or --skip", suggestion="Use --from.")
        return left_out(self.project.steps, target, self.only, self.skip)

    def _check_runnable(self, kind: Kind, target: str, skipped: dict[str, str]) -> None:
        steps = [step for step in self.project.steps if step.name not in skipped]
        if not steps:
            raise Refused(f"no step runs for target '{target}'")
        for step in steps:
            if kind != "destroy" and step.provider.flag("plan_only"):
                raise Refused(f"step '{step.name}' can only be planned")

    def _session(self, target: str) -> Session:
        return Session(self.project, target, self.profile, self.observer)

    def _plan(self, session: Session, kind: Kind, skipped: dict[str, str]) -> Plan:
        return Plan(
            kind=kind,
            target=session.target,
            workspace=session.workspace,
            source=Source(),
            created_at=now(),
            extensions=tuple(self.project.extensions),
            steps=planning.plan_steps(session, kind, skipped, self.jobs),
        )

    def _learn_secrets(self, session: Session, plan: Plan) -> None:
        """A later step's secret may be masked in an earlier one, which must compare the same."""
        if any(MASK in repr((step.plan.changes, step.inputs)) for step in plan.steps):
            skipped = {step.name: step.skipped for step in plan.steps if step.skipped}
            with suppress(LelyError):  # it comes again at that step, in its turn
                self._plan(session, plan.kind, skipped)

    def _without(self, plan: Plan, skipped: dict[str, str]) -> Plan:
        steps = tuple(
            planning.record(StepState(step, {}, skipped=skipped[step.name]))
            if step.name in skipped
            else planned
            for step, planned in zip(self.project.steps, plan.steps, strict=True)
        )
        return msgspec.structs.replace(plan, steps=steps)

    def _each(
        self,
        skipped: dict[str, str],
        work: Callable[[ProjectStep], T],
        instead: Callable[[ProjectStep], T],
    ) -> tuple[T, ...]:
        steps = self.project.steps
        found = walk([step for step in steps if step.name not in skipped], work, self.jobs)
        return tuple(found[step.name] if step.name in found else instead(step) for step in steps)
