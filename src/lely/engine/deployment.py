"""An apply, destroy or restore from start to end: check, lock, run, record and notify."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from lely.engine import approval, planning
from lely.engine.commands import Command
from lely.engine.git import Checkout, differing
from lely.engine.held_files import HeldFiles, digests
from lely.engine.journal import Journal
from lely.engine.plan_files import read_plan
from lely.engine.records import Kind, LastRun, Plan, Result, Source
from lely.engine.run_records import RunRecords
from lely.engine.running import Run
from lely.engine.session import StepState
from lely.errors import ConfigError, LelyError, Refused, UsageError
from lely.project.config import extension_entries
from lely.project.extensions import Extension, load_extensions
from lely.project.provider import tell_finished
from lely.project.targets import TargetSettings
from lely.toolkit import stopping
from lely.toolkit.masking import MASK, mask
from lely.toolkit.stores import Lock

_NOTICE_SECONDS = 30


class Deployment:
    def __init__(self, command: Command, kind: Kind, target: str | None) -> None:
        self.command, self.kind = command, kind
        self.journal = Journal(kind, target, command.observer)
        self._flags = dict(command.vars)
        #: The checkout's Python or config is not what was reviewed, so none of it may be imported.
        self._unreviewed_code = False

    def run(
        self,
        saved: Plan | Path | str | None,
        consent: approval.Consent,
        start: str | None = None,
        branch: str | None = None,
    ) -> Result:
        try:
            self._run(saved, consent, start, branch)
        except BaseException as error:
            self.end(error)
            raise
        return self.end()

    def end(self, error: BaseException | None = None) -> Result:
        """What ran has run, so trouble from here on is a warning."""
        records = None
        with suppress(LelyError):  # the run has reported it already
            config = self.command.config_file
            self.journal.name = config.project_name
            settings = TargetSettings(config, self.journal.target or "", self._flags)
            records = RunRecords(config, self.command.root, settings)
        result = self.journal.end(error)
        if records:
            with self._as_warning("this run was not recorded"):
                records.add(result)
        for extension in self._extensions():
            with self._as_warning(f"extension '{extension.uses}' failed after the run"):
                _notify(extension, result)
        return result

    def _run(
        self,
        saved: Plan | Path | str | None,
        consent: approval.Consent,
        start: str | None,
        branch: str | None,
    ) -> None:
        command, journal = self.command, self.journal
        plan, checkout = self._saved_plan(saved)
        if journal.target is None:
            raise UsageError("name a plan file, or a target with -t")
        settings = TargetSettings(command.project.config, journal.target, self._flags)
        held = HeldFiles(command.project, settings, checkout)
        if plan:
            approval.check_project(plan, command.project)
            approval.check_variables(plan, settings.variables)
            approval.check_new_code(plan, held.code())
        source = plan.source if plan else self._source(checkout, held, needed=bool(settings.runs))
        skipped = command.left_out(settings, self.kind)
        self._check_runnable(settings.name, skipped)
        consent.check_names([step.name for step in command.project.steps])
        session = command.session(settings)
        journal.workspace = session.workspace
        if plan:
            approval.check_workspace(plan, session.workspace)
        records = RunRecords(command.project.config, command.root, settings)
        with records.locked(journal.id) as lock:
            # Under the lock, or a later run could end between these checks and the first change.
            last, source_id = records.last(), self._source_id(source, settings)
            if plan and settings.runs:
                approval.check_last_run(plan, last, source_id)
            if branch and checkout.commit:
                approval.check_branch(branch, _changed_on(branch, checkout, held))
            if plan:
                approved, proposals = self._without(plan, skipped), None
            else:
                approved, proposals = command.propose(session, self.kind, skipped, last)
                approved = msgspec.structs.replace(approved, source=source)
                journal.plan_digest = approved.digest
            run = Run(session, approved, journal, consent, proposals, command.jobs)
            run.approve(start)
            with self._as_last_run(records, lock, last, source_id):
                run.carry_out(lock)

    def _saved_plan(self, saved: Plan | Path | str | None) -> tuple[Plan | None, Checkout]:
        """A saved plan whose files still fit. Changed code is refused before it is imported."""
        if saved is None:
            return None, Checkout(self.command.root)
        plan = saved if isinstance(saved, Plan) else read_plan(saved)
        approval.check_purpose(plan, self.kind, self.journal.target)
        self.journal.target, self.journal.plan_digest = plan.target, plan.digest
        remembered = {name: text for name, text in plan.variable_flags.items() if MASK not in text}
        self._flags = remembered | self._flags
        checkout = Checkout(self.command.root, None if isinstance(saved, Plan) else Path(saved))
        source = checkout.source(plan.source.paths) if plan.source.tree else Source()
        uncommitted = checkout.uncommitted(plan.source.paths) if source.dirty else []
        code = digests(checkout.root, plan.code or ())
        self.journal.commit, self.journal.dirty = source.commit, source.dirty
        changed = differing(plan.source.files or {}, source.files or {}) + uncommitted
        configs = {checkout.relative(file.resolve()) for file in self._config_files()}
        self._unreviewed_code = code != (plan.code or {}) or any(
            path.endswith((".py", "/")) or path in configs for path in changed
        )
        approval.check_source(plan, source, uncommitted)
        approval.check_code(plan, code)
        self._unreviewed_code = False
        return plan, checkout

    def _config_files(self) -> list[Path]:
        with suppress(LelyError):
            return self.command.config_file.files
        return []

    def _source(self, checkout: Checkout, held: HeldFiles, *, needed: bool) -> Source:
        try:
            source = checkout.source(held.paths)
        except LelyError:
            if needed:
                raise
            return Source()  # the result lacks its commit, and nothing else rests on git
        self.journal.commit, self.journal.dirty = source.commit, source.dirty
        return source

    def _source_id(self, source: Source, settings: TargetSettings) -> str:
        """Equal for two runs of the same committed files. Without those, for the same plan only."""
        if source.files is None or source.dirty:
            return self.journal.plan_digest or self.journal.id
        content = json.dumps([self.kind, source.files, settings.variables])
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def _check_runnable(self, target: str, skipped: dict[str, str]) -> None:
        steps = [step for step in self.command.project.steps if step.name not in skipped]
        if not steps:
            raise Refused(f"no step runs for target '{target}'")
        for step in steps:
            if self.kind != "destroy" and step.provider.flags.plan_only:
                raise Refused(f"step '{step.name}' can only be planned")

    def _without(self, plan: Plan, skipped: dict[str, str]) -> Plan:
        steps = tuple(
            planning.record(StepState(step, {}, skipped=skipped[step.name]))
            if step.name in skipped
            else planned
            for step, planned in zip(self.command.project.steps, plan.steps, strict=True)
        )
        return msgspec.structs.replace(plan, steps=steps)

    @contextmanager
    def _as_last_run(
        self, records: RunRecords, lock: Lock, before: LastRun | None, source_id: str
    ) -> Iterator[None]:
        if self.kind == "restore":  # it deploys no source
            yield
            return
        project, target = self.command.project, self.journal.target or ""
        steps = {step.name: step.uses for step in project.steps if step.runs_for(target)}
        outputs = before.outputs if before else {}
        last = LastRun(
            id=self.journal.id,
            source=source_id,
            commit=self.journal.commit,
            steps=steps if self.kind == "apply" else {},
            extensions=tuple(extension.uses for extension in project.own_extensions),
            outputs={name: outputs[name] for name in steps if name in outputs},
        )
        # Before the first change, so that a run that is killed also makes older plans stale.
        records.set_last(last, lock)
        try:
            yield
        finally:
            for entry in self.journal.entries:
                if entry.outcome in ("done", "nothing"):
                    last.outputs.pop(entry.name, None)
                    last.outputs.update({entry.name: entry.outputs} if entry.outputs else {})
            with self._as_warning("this run's outputs were not recorded"):
                records.set_last(last, lock)

    def _extensions(self) -> list[Extension]:
        """Also for a run that was refused, or failed, before its project was loaded."""
        if self.command.is_loaded:
            return list(self.command.project.extensions)
        entries, root = [], Path.cwd()
        with suppress(LelyError):
            root = self.command.root
            if not self._unreviewed_code:
                entries = extension_entries(self.command.config_file.extensions)
        with suppress(ConfigError):
            return load_extensions(entries, root, [])
        return []

    @contextmanager
    def _as_warning(self, what: str) -> Iterator[None]:
        try:
            yield
        except LelyError as error:
            self.command.observer.warn(mask(f"{what}: {error}"))


def _notify(extension: Extension, result: Result) -> None:
    try:
        stopping.within(_NOTICE_SECONDS, lambda: tell_finished(extension.instance, result))
    except stopping.TimedOut:
        raise LelyError(f"it did not finish within {_NOTICE_SECONDS} s", code="timeout") from None


def _changed_on(branch: str, checkout: Checkout, held: HeldFiles) -> list[str]:
    try:
        return checkout.changed_on(branch, held.paths)
    except LelyError as error:
        raise Refused(
            f"cannot tell whether '{branch}' has moved on since this commit: {error.message}",
            suggestion="Let the job's checkout keep its credentials, so that git can ask `origin`.",
            code="superseded",
        ) from error
