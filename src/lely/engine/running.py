"""Carrying out an approved plan. Each step is planned again, and held to what was shown."""

from dataclasses import replace

import msgspec

from lely.engine import approval, hook_results, planning
from lely.engine.journal import Entry, Journal
from lely.engine.masked import as_approved
from lely.engine.records import Plan, PlannedStep
from lely.engine.selection import require_step, with_sources
from lely.engine.session import Session, StepState
from lely.engine.status import step_status, with_what_happened
from lely.engine.walk import walk
from lely.errors import LelyError, Refused
from lely.project.extension_guard import AfterApplied
from lely.project.loading import ProjectStep
from lely.toolkit import stopping


class Run:
    """`from_file` says that nobody is there to review a step that was waiting."""

    def __init__(
        self,
        session: Session,
        plan: Plan,
        journal: Journal,
        consent: approval.Consent,
        *,
        from_file: bool,
    ) -> None:
        self.session, self.plan, self.journal = session, plan, journal
        self.consent, self.from_file = consent, from_file
        self.approved = {step.name: step for step in plan.steps}
        self.steps = session.project.steps[:: -1 if plan.kind == "destroy" else 1]

    def carry_out(self, start: str | None, jobs: int) -> None:
        passed = self._passed(start)
        self._approve(self.plan)
        entries = [self._entry(step, step.name in passed) for step in self.steps]
        self.journal.begin(entries)
        active = {entry.name for entry in entries if entry.outcome == "not started"}
        needed = with_sources(active, self.session.project.steps)
        if self.plan.kind == "destroy":
            self._resolve_for_destroy(needed, jobs)
        for step in self.steps:
            stopping.check()
            with self.journal.step(step) as entry:
                if step.name in active:
                    self._run(step, entry)
                elif step.name in needed and self.plan.kind != "destroy":
                    self.session.prepare(step, "apply")  # for its outputs

    def _entry(self, step: ProjectStep, passed: bool) -> Entry:
        if passed and step.runs_for(self.plan.target):
            return Entry(step.name, step.uses, "passed", "left out by --from")
        skipped = self.approved[step.name].skipped
        return Entry(step.name, step.uses, "skipped" if skipped else "not started", skipped or "")

    def _passed(self, start: str | None) -> set[str]:
        if start is None:
            return set()
        first = require_step(start, self.steps)
        if not first.runs_for(self.plan.target):
            raise Refused(f"--from {start}: that step does not run for target '{self.plan.target}'")
        return {step.name for step in self.steps[: self.steps.index(first)]}

    def _approve(self, plan: Plan) -> None:
        self.session.observer.proposed(plan)
        approval.check_findings(plan.steps)
        self.consent.check(plan.steps)
        if not plan.empty:
            self.session.observer.confirm(plan)

    def _resolve_for_destroy(self, needed: set[str], jobs: int) -> None:
        """Top down and before anything goes, since each step needs what those above it give."""
        steps = [step for step in self.session.project.steps if step.name in needed]
        resolved = walk(steps, lambda step: self.session.prepare(step, "destroy"), jobs)
        for name, state in resolved.items():
            if not state.waits_for:  # one whose inputs have gone is skipped
                approval.check_inputs(self.approved[name], planning.recorded_inputs(state))

    def _run(self, step: ProjectStep, entry: Entry) -> None:
        approved = self.approved[step.name]
        state = self._fresh(step, approved)
        if state.skipped:
            entry.outcome, entry.detail = "skipped", planning.record(state).skipped or ""
            return
        fresh = self._checked(state, approved)
        if not fresh.plan.empty:
            entry.changes = fresh.plan.changes
            self.session.observer.running(step.name)
            self._change(state, approved, entry)
        entry.outcome = "nothing" if fresh.plan.empty else "done"
        if self.plan.kind != "destroy":
            self._describe(state, entry)

    def _fresh(self, step: ProjectStep, approved: PlannedStep) -> StepState:
        if self.plan.kind == "destroy":
            return planning.propose_destroy(self.session, self.session.states[step.name])
        if approved.state == "waiting" and self.from_file:
            raise Refused(
                f"step '{step.name}' was waiting when this plan was made, so nobody reviewed it",
                suggestion=(
                    "It waits on every deploy: use `lely apply -t`."
                    if approved.every_deploy
                    else "The steps above it have run. Plan again to see what it will do."
                ),
                code="waiting",
            )
        return planning.propose(self.session, step, self.plan.kind)

    def _checked(self, state: StepState, approved: PlannedStep) -> PlannedStep:
        fresh = planning.record(state)
        approval.check_inputs(approved, fresh.inputs)
        if fresh.waits_for:
            needs = ", ".join(fresh.waits_for)
            raise LelyError(f"step '{fresh.name}' needs {needs}, which no step has given")
        if fresh.plan.waiting:
            raise Refused(f"step '{fresh.name}' is waiting: {fresh.plan.waiting}", code="waiting")
        if approved.state == "waiting":
            self._approve(msgspec.structs.replace(self.plan, steps=(fresh,)))
        else:
            approval.check_changes(approved, fresh)
            approval.check_findings([fresh])
        return fresh

    def _change(self, state: StepState, approved: PlannedStep, entry: Entry) -> None:
        assert state.ctx
        reviewed = None if approved.state == "waiting" else as_approved(approved.plan)
        state = replace(state, ctx=replace(state.ctx, approved=reviewed))
        step, plan = state.step, state.plan
        try:
            if self.plan.kind == "destroy":
                self.session.call(state, "lely_destroy", hook_results.require_done, plan=plan)
                return
            outputs = self.session.call(
                state,
                "lely_apply",
                lambda given: hook_results.outputs_after_apply(
                    given, plan, step.outputs, state.secrets
                ),
                plan=plan,
            )
        except AfterApplied:
            entry.outcome = "done"
            raise
        self.session.set_outputs(self.session.states[step.name], outputs)

    def _describe(self, state: StepState, entry: Entry) -> None:
        try:
            overview = step_status(self.session, state).overview
        except LelyError as error:  # the step has done its work, so this fails nothing
            entry.detail = f"no overview: {error.message}"
        else:
            entry.overview = with_what_happened(overview, entry.changes) if overview else None
