"""Carrying out an approved plan. Each step is held to what was shown, by a plan that is fresh."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import msgspec

from lely.engine import approval, hook_results, planning
from lely.engine.journal import Entry, Journal
from lely.engine.masked import as_approved, recorded_value
from lely.engine.records import Plan, PlannedStep
from lely.engine.selection import require_step, with_sources
from lely.engine.session import Session, StepState
from lely.engine.status import step_status, with_what_happened
from lely.engine.walk import walk
from lely.errors import LelyError, Refused
from lely.process import ProcessError
from lely.project.extension_guard import AfterApplied
from lely.project.loading import ProjectStep
from lely.toolkit import stopping
from lely.toolkit.masking import MASK
from lely.toolkit.stores import Lock


class Run:
    """`proposals` are the steps' plans if this run has just made them. A saved plan has none."""

    def __init__(
        self,
        session: Session,
        plan: Plan,
        journal: Journal,
        consent: approval.Consent,
        proposals: dict[str, StepState] | None,
        jobs: int,
    ) -> None:
        self.session, self.plan, self.journal = session, plan, journal
        self.consent, self.jobs = consent, jobs
        self.is_saved = proposals is None
        #: Plans that are still fresh: since they were made, nothing ran and nobody was asked.
        self.fresh = proposals or {}
        self.approved = {step.name: step for step in plan.steps}
        self.is_destroy = plan.kind == "destroy"
        self.steps = session.project.steps[::-1] if self.is_destroy else session.project.steps
        self.entries: list[Entry] = []
        #: The steps that will run, and those together with the steps that they take from.
        self.active: list[ProjectStep] = []
        self.needed: set[str] = set()

    def approve(self, start: str | None) -> None:
        """All that can be checked before the first change, and then the consent."""
        passed = self._passed(start)
        self.entries = [self._entry(step, step.name in passed) for step in self.steps]
        names = {entry.name for entry in self.entries if entry.outcome == "not started"}
        self.active = [step for step in self.steps if step.name in names]
        self.needed = with_sources(names, self.session.project.steps)
        self.session.observer.proposed(self.plan)
        approval.check_findings(self.plan.steps)
        if self.is_saved:
            self._check_saved_plan()
        if not self.is_destroy:
            self.session.check_settings(self.active, with_env=True)
            self._check_programs()
            self._preflight()
        self._get_consent(self.plan)

    def carry_out(self, lock: Lock) -> None:
        self.journal.begin(self.entries)
        if self.is_destroy and not self.fresh:
            self._resolve_for_destroy()
        active = {step.name for step in self.active}
        for step in self.steps:
            stopping.check()
            with self.journal.step(step) as entry:
                if step.name in active:
                    self._run(step, entry, lock)
                elif step.name in self.needed and not (self.is_destroy or step.name in self.fresh):
                    self.session.prepare(step, "apply")  # for its outputs

    def _entry(self, step: ProjectStep, passed: bool) -> Entry:
        if passed and step.runs_for(self.plan.target):
            return Entry(step.name, step.uses, "passed", "left out by --from")
        approved = self.approved[step.name]
        self.journal.left += [f"{step.name}:{key}" for key in approved.left]
        if approved.skipped:
            return Entry(step.name, step.uses, "skipped", approved.skipped)
        return Entry(step.name, step.uses)

    def _passed(self, start: str | None) -> set[str]:
        if start is None:
            return set()
        first = require_step(start, self.steps)
        if not first.runs_for(self.plan.target):
            raise Refused(f"--from {start}: that step does not run for target '{self.plan.target}'")
        return {step.name for step in self.steps[: self.steps.index(first)]}

    def _check_saved_plan(self) -> None:
        """Every step is planned now, so that a stale last step stops the run before the first."""
        for step in self.active:
            if self.approved[step.name].every_deploy:
                with self._blaming(step):
                    self.consent.check_waiting(self.approved[step.name])
        self._learn_secrets()
        self.fresh = planning.propose_all(self.session, self._needed(), self.plan.kind, self.jobs)
        for step in self.active:
            approved, state = self.approved[step.name], self.fresh[step.name]
            if self.is_destroy and state.waits_for:
                continue  # its inputs have gone, so it is skipped
            with self._blaming(step):
                fresh = planning.record(state)
                approval.check_inputs(approved, fresh.inputs)
                if approved.state != "waiting":
                    approval.check_changes(approved, fresh, self.plan.tool_version)
                    approval.check_findings([fresh])

    def _learn_secrets(self) -> None:
        """A secret of a step that `--from` passes may be masked in one that runs."""
        names = {entry.name for entry in self.entries if entry.outcome == "passed"} - self.needed
        if names and any(MASK in repr((s.plan.changes, s.inputs)) for s in self.plan.steps):
            names = with_sources(names, self.session.project.steps)
            steps = [step for step in self.session.project.steps if step.name in names]
            with suppress(LelyError):  # that may be why it is passed
                planning.propose_all(self.session, steps, self.plan.kind, self.jobs)

    def _check_programs(self) -> None:
        """A `run` step's program must be there, unless a step before it could yet make it."""
        may_write = may_install = False
        for step in self.active:
            written = step.written.plain
            programs = step.provider.programs(written)
            name = programs[0] if programs else ""
            is_plain = step.uses == "run" and name and "${" not in str(written["command"][0])
            if is_plain and "PATH" not in str(written.get("env")):
                path = self.session.project.root / name if "/" in name else name
                if not (shutil.which(path) or (may_write if "/" in name else may_install)):
                    with self._blaming(step):
                        why = "it is missing, or not executable"
                        raise ProcessError(f"step '{step.name}': cannot run '{name}': {why}")
            approved = self.approved[step.name]
            if approved.plan.changes or approved.state == "waiting":
                may_write = True
                may_install |= bool(set(programs) - {"databricks"}) or step.uses == "run"

    def _preflight(self) -> None:
        for step in self.active:
            state = self.fresh.get(step.name)
            if state and not state.not_ready and step.provider.has("lely_preflight"):
                with self._blaming(step):
                    self.session.call(state, partial(step.provider.preflight, plan=state.plan))

    @contextmanager
    def _blaming(self, step: ProjectStep) -> Iterator[None]:
        """A failure before the run still has a result that names the step."""
        try:
            yield
        except LelyError:
            self.journal.begin(self.entries)
            with self.journal.step(step):
                raise

    def _needed(self) -> list[ProjectStep]:
        return [step for step in self.session.project.steps if step.name in self.needed]

    def _get_consent(self, plan: Plan) -> None:
        observer = self.session.observer
        lacking = self.consent.lacking(plan.steps)
        if lacking and not observer.consents(plan, lacking):
            raise approval.needs_consent(lacking)
        if not (lacking or plan.empty):
            observer.confirm(plan)
        if lacking or (observer.asks and not plan.empty):
            self.journal.asked = True
            self.fresh = {}
        self.journal.consented += approval.destructive_changes(plan.steps)

    def _resolve_for_destroy(self) -> None:
        """Top down and before anything goes, since each step needs what those above it give."""
        states = walk(self._needed(), lambda step: self.session.prepare(step, "destroy"), self.jobs)
        for name, state in states.items():
            if not state.waits_for:  # one whose inputs have gone is skipped
                approval.check_inputs(self.approved[name], planning.recorded_inputs(state))

    def _run(self, step: ProjectStep, entry: Entry, lock: Lock) -> None:
        approved = self.approved[step.name]
        state = self._fresh_state(step, approved)
        fresh = planning.record(state)
        if fresh.skipped:
            entry.outcome, entry.detail = "skipped", fresh.skipped
            self.journal.left += [f"{step.name}:{key}" for key in fresh.left]
            return
        self._check(fresh, approved)
        if not fresh.plan.empty:
            lock.check()
            self.fresh = {}
            entry.changes = fresh.plan.changes
            self.session.observer.running(step.name)
            self._change(state, approved, entry)
        entry.outcome = "nothing" if fresh.plan.empty else "done"
        if not self.is_destroy:
            entry.outputs = self._recorded_outputs(step)
            self._describe(state, entry)

    def _fresh_state(self, step: ProjectStep, approved: PlannedStep) -> StepState:
        if approved.state == "waiting" and self.is_saved:
            self.consent.check_waiting(approved)
            self.journal.unreviewed.append(step.name)
        if step.name in self.fresh:
            return self.fresh[step.name]
        if self.is_destroy:
            return planning.propose_destroy(self.session, self.session.states[step.name])
        return planning.propose(self.session, step, self.plan.kind)

    def _check(self, fresh: PlannedStep, approved: PlannedStep) -> None:
        approval.check_inputs(approved, fresh.inputs)
        if fresh.waits_for:
            needs = ", ".join(fresh.waits_for)
            raise LelyError(f"step '{fresh.name}' needs {needs}, which no step has given")
        if fresh.plan.waiting:
            raise Refused(f"step '{fresh.name}' is waiting: {fresh.plan.waiting}", code="waiting")
        if approved.state != "waiting":
            approval.check_changes(approved, fresh, self.plan.tool_version)
            approval.check_findings([fresh])
            return
        plan = msgspec.structs.replace(self.plan, steps=(fresh,), warnings=())
        self.session.observer.proposed(plan)
        approval.check_findings([fresh])
        self._get_consent(plan)

    def _change(self, state: StepState, approved: PlannedStep, entry: Entry) -> None:
        assert state.ctx
        reviewed = None if approved.state == "waiting" else as_approved(approved.plan)
        state = replace(state, ctx=replace(state.ctx, approved=reviewed))
        step, plan = state.step, state.plan
        try:
            if self.is_destroy:
                self.session.call(
                    state, lambda ctx: hook_results.require_done(step.provider.destroy(ctx, plan))
                )
                return
            outputs = self.session.call(
                state,
                lambda ctx: hook_results.outputs_after_apply(
                    step.provider.apply(ctx, plan), plan, step.outputs, state.secrets
                ),
            )
        except AfterApplied:
            entry.outcome = "done"
            raise
        self.session.set_outputs(self.session.states[step.name], outputs)

    def _recorded_outputs(self, step: ProjectStep) -> dict[str, object]:
        """Of a shape that is known at plan, such as a bundle's settings, only the taken ones."""
        taken = self.session.project.taken_outputs[step.name]
        return {
            name: recorded_value(value)
            for name, value in self.session.states[step.name].outputs.items()
            if (output := step.declarations.of_name(name))
            and (name in taken or not output.shape or output.known != "plan")
        }

    def _describe(self, state: StepState, entry: Entry) -> None:
        try:
            overview = step_status(self.session, state).overview
        except LelyError as error:  # the step has done its work, so this fails nothing
            entry.detail = f"no overview: {error.message}"
        else:
            entry.overview = with_what_happened(overview, entry.changes) if overview else None
