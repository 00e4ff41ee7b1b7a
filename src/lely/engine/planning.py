"""Plans of each kind: for one step, and for the project."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace

from lely.engine import answers, reconciling
from lely.engine.masked import masked, recorded_plan, recorded_value
from lely.engine.records import Input, Kind, PlannedStep, state_of
from lely.engine.session import UNKNOWN, Prepared, Session
from lely.engine.walk import walk
from lely.model import Skip, StepPlan
from lely.project.loading import ProjectStep


def plan_steps(
    session: Session, kind: Kind, left_out: Mapping[str, str], jobs: int
) -> tuple[PlannedStep, ...]:
    steps = session.project.steps
    chosen = [step for step in steps if step.name not in left_out]
    proposals = walk(chosen, lambda step: propose(session, step, kind), jobs)
    taken = defaultdict(set)
    for step in steps:
        for take in step.takes:
            taken[take.step].add(take.output_name)
    return tuple(
        record(
            proposals.get(step.name) or Prepared(step, {}, skipped=left_out[step.name]),
            taken[step.name],
        )
        for step in steps
    )


def propose(session: Session, step: ProjectStep, kind: Kind) -> Prepared:
    """What the step would do now in a run of this kind, with the reviewers' findings."""
    if kind == "destroy":
        return propose_destroy(session, session.prepare(step, "destroy"))
    if kind == "apply":
        prepared = session.prepare(step, "apply")
        return _reviewed(session, prepared, prepared.plan) if prepared.ctx else prepared
    can_restore = step.provider.has("lely_reconcile")
    prepared = session.prepare(step, "restore" if can_restore else "status")
    return _reviewed(session, prepared, reconciling.restore_plan(session, prepared))


def propose_destroy(session: Session, prepared: Prepared) -> Prepared:
    provider = prepared.step.provider
    if prepared.ctx is None:
        answer: StepPlan | Skip = Skip(f"it needs {', '.join(prepared.waits_for)}, not there now")
    elif not provider.has("lely_destroy"):
        answer = Skip(provider.says("nothing_to_destroy", None) or "it has nothing to destroy")
    else:
        answer = session.call(prepared, "lely_plan_destroy", answers.checked_destroy_plan)
    return _reviewed(session, prepared, answer)


def _reviewed(session: Session, prepared: Prepared, answer: StepPlan | Skip) -> Prepared:
    if isinstance(answer, Skip):
        return replace(prepared, plan=StepPlan(), skipped=answer.reason)
    proposal = replace(prepared, plan=answer)
    return replace(proposal, findings=session.review(proposal))


def record(prepared: Prepared, taken: Collection[str] = ()) -> PlannedStep:
    """The step as a plan holds it. Of outputs declared as shapes it keeps the `taken` ones."""
    step = prepared.step
    kept = {*taken, *(output.name for output in step.outputs)}
    outputs = {name: value for name, value in prepared.plan.outputs.items() if name in kept}
    plan = recorded_plan(replace(prepared.plan, outputs=outputs))
    waits_for = () if prepared.skipped else prepared.waits_for
    return PlannedStep(
        name=step.name,
        uses=step.uses,
        state=state_of(prepared.skipped, waits_for, plan),
        made_from=step.made_from,
        waits_for=waits_for,
        every_deploy=bool(waits_for) and step.every_deploy,
        skipped=masked(prepared.skipped),
        inputs=recorded_inputs(prepared),
        plan=plan,
        findings=masked(prepared.findings),
    )


def recorded_inputs(prepared: Prepared) -> tuple[Input, ...]:
    return tuple(
        Input(
            take.label,
            take.source,
            known := value is not UNKNOWN,
            recorded_value(value) if known else None,
        )
        for take, value in prepared.inputs.items()
    )
