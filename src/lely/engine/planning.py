"""Plans of each kind: for one step, and for the project."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from lely.engine import drift, hook_results
from lely.engine.masked import masked, recorded_plan, recorded_value, unreadable_findings
from lely.engine.records import Input, Kind, PlannedStep, state_of
from lely.engine.session import UNKNOWN, Session, StepState
from lely.engine.walk import walk
from lely.model import Skip, StepPlan
from lely.project.loading import Project, ProjectStep


def propose_all(
    session: Session, steps: Sequence[ProjectStep], kind: Kind, jobs: int
) -> dict[str, StepState]:
    return walk(steps, lambda step: propose(session, step, kind), jobs)


def record_all(
    project: Project, proposals: Mapping[str, StepState], left_out: Mapping[str, str]
) -> tuple[PlannedStep, ...]:
    return tuple(
        record(
            proposals.get(step.name) or StepState(step, {}, skipped=left_out[step.name]),
            project.taken_outputs[step.name],
        )
        for step in project.steps
    )


def propose(session: Session, step: ProjectStep, kind: Kind) -> StepState:
    """What the step would do now in a run of this kind, with the reviewers' findings."""
    if kind == "destroy":
        return propose_destroy(session, session.prepare(step, "destroy"))
    if kind == "apply":
        state = session.prepare(step, "apply")
        return _reviewed(session, state, state.plan) if state.ctx else state
    can_restore = step.provider.has("lely_reconcile")
    state = session.prepare(step, "restore" if can_restore else "apply")
    answer, left = drift.restore_plan(session, state)
    return replace(_reviewed(session, state, answer), left=left)


def propose_destroy(session: Session, state: StepState) -> StepState:
    provider = state.step.provider
    if state.ctx is None:
        answer: StepPlan | Skip = Skip(f"it needs {', '.join(state.waits_for)}, not there now")
    elif not provider.has("lely_destroy"):
        answer = Skip(provider.flags.nothing_to_destroy or "it has nothing to destroy")
    else:
        answer = session.call(
            state, lambda ctx: hook_results.checked_destroy_plan(provider.plan_destroy(ctx))
        )
    return _reviewed(session, state, answer)


def _reviewed(session: Session, state: StepState, answer: StepPlan | Skip) -> StepState:
    if isinstance(answer, Skip):
        return replace(state, plan=StepPlan(), skipped=answer.reason)
    proposal = replace(state, plan=answer)
    secrets = dict.fromkeys(state.secrets, "one of its options") | session.env_secrets
    findings = session.review(proposal) + unreadable_findings(answer, secrets)
    return replace(proposal, findings=findings)


def record(state: StepState, taken: Collection[str] = ()) -> PlannedStep:
    """The step as a plan holds it. Of outputs declared as shapes it keeps the `taken` ones."""
    step = state.step
    kept = {*taken, *(output.name for output in step.outputs)}
    outputs = {name: value for name, value in state.plan.outputs.items() if name in kept}
    plan = recorded_plan(replace(state.plan, outputs=outputs))
    waits_for = () if state.skipped else state.waits_for
    return PlannedStep(
        name=step.name,
        uses=step.uses,
        state=state_of(state.skipped, waits_for, plan),
        made_from=step.config_hash,
        waits_for=waits_for,
        every_deploy=bool(waits_for) and step.every_deploy,
        skipped=masked(state.skipped),
        inputs=recorded_inputs(state),
        plan=plan,
        findings=masked(state.findings),
        left=masked(state.left),
    )


def recorded_inputs(state: StepState) -> tuple[Input, ...]:
    return tuple(
        Input(
            step_input.label,
            step_input.source,
            known := value is not UNKNOWN,
            recorded_value(value) if known else None,
        )
        for step_input, value in state.inputs.items()
    )
