"""What every command with a target shares, and the commands that change nothing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lely.context import Context
from lely.engine import planning
from lely.engine.drift import step_drift
from lely.engine.git import Checkout
from lely.engine.held_files import HeldFiles
from lely.engine.masked import require_free_of
from lely.engine.observer import Observer
from lely.engine.records import (
    Drift,
    Kind,
    LastRun,
    Plan,
    Source,
    Status,
    StepDrift,
    StepStatus,
    now,
)
from lely.engine.run_records import RunRecords
from lely.engine.selection import left_out, with_sources
from lely.engine.session import Session, StepState
from lely.engine.status import step_status
from lely.engine.walk import walk
from lely.errors import Refused, UsageError
from lely.project.config import ConfigFile, config_path, read_config
from lely.project.loading import Project, ProjectStep, build_project
from lely.project.targets import TargetSettings
from lely.toolkit.masking import mask_data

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
    vars: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def root(self) -> Path:
        config = self.config
        return config.root if isinstance(config, Project) else config_path(config).absolute().parent

    @cached_property
    def config_file(self) -> ConfigFile:
        """The config as it is written. Unlike `project`, this imports none of its classes."""
        config = self.config
        return config.config if isinstance(config, Project) else read_config(config_path(config))

    @cached_property
    def project(self) -> Project:
        config = self.config
        return config if isinstance(config, Project) else build_project(self.config_file, self.root)

    @property
    def is_loaded(self) -> bool:
        return isinstance(self.config, Project) or "project" in self.__dict__

    def settings(self, target: str) -> TargetSettings:
        return TargetSettings(self.project.config, target, self.vars)

    def records(self, target: str) -> RunRecords:
        settings = TargetSettings(self.config_file, target, self.vars)
        return RunRecords(self.config_file, self.root, settings)

    def session(self, settings: TargetSettings) -> Session:
        return Session(self.project, settings, self.profile, self.observer)

    def plan(self, target: str, kind: Kind, file: Path | None, forbid: str | None) -> Plan:
        """A plan that can be saved, and so records the files that it was made from."""
        settings = self.settings(target)
        skipped = self.left_out(settings, kind)
        checkout = Checkout(self.root, file)
        held = HeldFiles(self.project, settings, checkout)
        # All read before the steps are, so that a change during the plan makes it stale.
        source, code, last = checkout.source(held.paths), held.code(), self.records(target).last()
        session = self.session(settings)
        plan, _ = self.propose(session, kind, skipped, last)
        for state in session.states.values():
            require_free_of(forbid, state.plan)
        return msgspec.structs.replace(plan, source=source, code=code)

    def propose(
        self, session: Session, kind: Kind, skipped: dict[str, str], last: LastRun | None
    ) -> tuple[Plan, dict[str, StepState]]:
        """The plan, and the state of each step that it was recorded from."""
        project, settings = self.project, session.settings
        steps = [step for step in project.steps if step.name not in skipped]
        session.check_settings(steps, with_env=False)
        proposals = planning.propose_all(session, steps, kind, self.jobs)
        extensions = project.own_extensions
        plan = Plan(
            kind=kind,
            name=project.name,
            target=session.target,
            workspace=session.workspace,
            source=Source(),
            created_at=now(),
            extensions=tuple(extension.uses for extension in extensions),
            extension_options={e.uses: e.config_hash for e in extensions if e.config_hash},
            variables={name: mask_data(value) for name, value in settings.variables.items()},
            variable_flags={name: mask_data(text) for name, text in settings.flags.items()},
            after_run=last.id if last else None,
            warnings=tuple(_gone_since(last, project, session.target)) if last else (),
            steps=planning.record_all(project, proposals, skipped),
        )
        return plan, proposals

    def context(self, target: str, uses: str, name: str | None) -> Context[Any]:
        settings = self.settings(target)
        steps, skipped = self.project.steps, self.left_out(settings)
        fitting = {s.name: s for s in steps if s.uses == uses and s.name not in skipped}
        chosen = [step for step in fitting.values() if name in (None, step.name)]
        if len(chosen) != 1:
            which = "more than one step" if chosen else f"no step '{name}'" if name else "no step"
            suggestion = f"Name one of {', '.join(fitting)}." if fitting else None
            raise UsageError(f"{which} uses {uses} for target '{target}'", suggestion=suggestion)
        session, sources = self.session(settings), with_sources(chosen[0].sources, steps)
        above = [step for step in steps if step.name in sources]
        walk(above, lambda step: session.prepare(step, "status"), self.jobs)
        return session.context(chosen[0])

    def status(self, target: str) -> Status:
        settings = self.settings(target)
        skipped, session = self.left_out(settings), self.session(settings)
        steps = self._each(
            skipped,
            lambda step: step_status(session, session.prepare(step, "status")),
            lambda step: StepStatus(step.name, step.uses, f"skipped: {skipped[step.name]}"),
        )
        return Status(target, session.workspace, steps, self.project.name)

    def drift(self, target: str) -> Drift:
        settings = self.settings(target)
        skipped, session = self.left_out(settings), self.session(settings)
        steps = self._each(
            skipped,
            lambda step: step_drift(session, session.prepare(step, "apply")),
            lambda step: StepDrift(step.name, step.uses, skipped[step.name]),
        )
        drifted = any(one.cause != "unchecked" for step in steps for one in step.differences)
        return Drift(target, session.workspace, drifted, steps, self.project.name)

    def left_out(self, settings: TargetSettings, kind: Kind = "apply") -> dict[str, str]:
        target = settings.name
        if self.jobs < 1:
            raise UsageError("--jobs must be at least 1")
        if kind == "destroy" and settings.protected:
            raise Refused(
                f"target '{target}' is protected, so it is not destroyed", code="protected"
            )
        if kind == "destroy" and (self.only or self.skip):
            raise UsageError("a destroy takes no --only or --skip", suggestion="Use --from.")
        return left_out(self.project.steps, target, self.only, self.skip)

    def _each(
        self,
        skipped: dict[str, str],
        work: Callable[[ProjectStep], T],
        instead: Callable[[ProjectStep], T],
    ) -> tuple[T, ...]:
        steps = self.project.steps
        answers = walk([step for step in steps if step.name not in skipped], work, self.jobs)
        return tuple(
            answers[step.name] if step.name in answers else instead(step) for step in steps
        )


def _gone_since(last: LastRun, project: Project, target: str) -> Iterator[str]:
    names = {step.name for step in project.steps if step.runs_for(target)}
    for name, uses in last.steps.items():
        if name not in names:
            yield f"step '{name}' ({uses}) has gone since the last run. What it made stays."
    for uses in last.extensions:
        if uses not in [extension.uses for extension in project.extensions]:
            yield f"extension '{uses}' has gone since the last run."
