"""The lely step `stevin`."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lely import hookimpl
from lely.errors import LelyError
from lely.model import (
    Difference,
    Finding,
    Item,
    Output,
    Overview,
    Reconciliation,
    Skip,
    StepPlan,
)
from lely.step import Context
from stevin import api
from stevin.backends.registry import kind_of
from stevin.errors import NotThereYet
from stevin.model.kinds import KINDS
from stevin.planning.plan_files import payload_data, plan_from_data
from stevin.render.changes import changes_of, refusal, remarks, sql_view

STARTER = Path(__file__).parent / "starter"


@dataclass(frozen=True)
class StevinOptions:
    #: stevin's project file.
    config: str = "stevin.yml"
    #: stevin's target; by default the one with the name of lely's.
    target: str | None = None
    #: Values that win over those in stevin's project file, as `--var` does.
    vars: Mapping[str, str] = field(default_factory=dict)
    #: Globs that choose among the specs.
    select: tuple[str, ...] = ()
    #: Whether `lely destroy` drops this project's tables and views.
    destroy: bool = False
    #: How many objects are read or changed at once.
    parallel: int = 8
    #: Read every table by SQL, and trust no bulk read.
    deep: bool = False

    def __post_init__(self) -> None:
        if self.parallel < 1:
            raise ValueError("parallel is at least 1")


def opened(
    options: StevinOptions, ctx: Context[Any]
) -> tuple[api.Project, api.Target, api.Backend]:
    """The project, target and back end of a `stevin` step, also for a step that is linked to it."""
    project = api.Project.load(ctx.root / options.config).with_variables(options.vars)
    target = project.resolve(
        options.target or ctx.target, env=ctx.env, profile=getattr(ctx.databricks, "profile", None)
    )
    if kind_of(target).needs_workspace and not ctx.connection:
        raise LelyError(
            f"stevin's target '{target.name}' is on Databricks, and this run is not signed in",
            suggestion="Name a profile with -p, or give the target a `lakehouse`.",
            code="sign-in",
        )
    if target.profile and ctx.connection:
        from lely.databricks import sign_in

        sign_in(ctx.env, target.profile, only=ctx.connection.host)  # refuses another workspace
    backend = api.connect(
        project, target, connection=ctx.connection, env=ctx.env, parallel=options.parallel
    )
    return project, target, backend


def step_plan(plan: api.Plan, outputs: dict[str, object] | None = None) -> StepPlan:
    """One change for each object, with its tree as the detail."""
    return StepPlan(
        tuple(changes_of(plan)),
        outputs=outputs or {},
        notes=tuple(remarks(plan)),
        payload=payload_data(plan),
        view=sql_view(plan) or None,
    )


def carry_out(plan: StepPlan, backend: api.Backend, ctx: Context[Any]) -> None:
    """Apply what `step_plan` gave. lely has seen to consent."""
    steps = plan_from_data(plan.payload).only({change.key for change in plan.changes})
    api.apply(
        steps,
        backend,
        allow_destructive=True,
        observer=lambda step: ctx.log.info(f"{step.table}: {step.title}"),
    )


class Stevin:
    """Keeps Delta tables, and what belongs with them, as their specs say."""

    Options = StevinOptions
    cannot_restore = "it cannot tell drift from an edited spec; `lely apply` undoes both"
    outputs = (
        Output("names", doc="The full name of every table and view."),
        Output(
            "tables.<name>",
            doc="A table's or view's full name, by its last part if that is unique.",
        ),
        Output(
            "lakehouse",
            doc="The folder of a local target, from lely's project; empty on Databricks.",
        ),
    )

    @hookimpl
    def lely_validate(self, options: StevinOptions, root: Path) -> None:
        # An option, or a value in one, is None while it holds a reference.
        if options.config and options.vars is not None and None not in options.vars.values():
            project = api.Project.load(root / options.config).with_variables(options.vars)
            for name in [options.target] if options.target else project.target_names:
                api.check_views(api.load_specs(project, project.target(name)))

    def plan(self, ctx: Context[StevinOptions]) -> StepPlan:
        project, target, backend = opened(ctx.options, ctx)
        specs = api.load_specs(project, target)
        outputs = _outputs(specs, target, ctx.root)
        if ctx.purpose in ("destroy", "status"):
            return StepPlan(outputs=outputs)
        try:
            plan = api.plan(
                project,
                target,
                backend,
                select=ctx.options.select,
                deep=ctx.options.deep,
                specs=specs,
                overlays=[given for given in ctx.contributions if isinstance(given, api.Overlay)],
            )
        except NotThereYet as error:
            return StepPlan(outputs=outputs, waiting=error.message)
        return step_plan(plan, outputs)

    @hookimpl
    def lely_review(self, ctx: Context[StevinOptions], plan: StepPlan) -> list[Finding]:
        """A step that cannot be taken stops the run before any other has begun."""
        steps = plan.payload["steps"] if plan.payload else ()
        keys = {change.key for change in plan.changes}
        return [
            refusal(step["key"], step["refusal"], (guard["query"] for guard in step["guards"]))
            for step in steps
            if step["refusal"] and step["key"] in keys
        ]

    def apply(self, ctx: Context[StevinOptions], plan: StepPlan) -> None:
        if plan.changes:
            carry_out(plan, opened(ctx.options, ctx)[2], ctx)

    def plan_destroy(self, ctx: Context[StevinOptions]) -> StepPlan | Skip:
        if not ctx.options.destroy:
            return Skip("tables are dropped only with the option `destroy: true`")
        return step_plan(api.plan_destroy(*opened(ctx.options, ctx), select=ctx.options.select))

    destroy = apply

    def overview(self, ctx: Context[StevinOptions]) -> Overview:
        found = api.list_objects(*opened(ctx.options, ctx), select=ctx.options.select)
        return Overview(
            tuple(
                Item(ref.kind, ref.key, ref.name.rpartition(".")[2], exists)
                for ref, exists in found.items()
            )
        )

    def reconcile(self, ctx: Context[StevinOptions], plan: StepPlan) -> Reconciliation | Skip:
        """There is no state to say which side moved, so a difference has no known cause."""
        if ctx.purpose == "restore":
            return Skip(self.cannot_restore)
        whole = plan_from_data(plan.payload)
        differences = [
            Difference(
                change.key,
                "missing" if change.action == "create" else "unknown",
                change.summary,
                change.detail,
                diffs=change.diffs,
            )
            for change in plan.changes
        ]
        return Reconciliation(tuple(differences), whole.in_sync, plan.notes)


def _outputs(specs: api.Specs, target: api.Target, root: Path) -> dict[str, object]:
    present = (spec for spec in specs.relations if not spec.absent)
    names = sorted(spec.name for spec in present if KINDS[spec.kind].has_rows)
    uses = Counter(name.rpartition(".")[2] for name in names)
    return {
        "names": names,
        "lakehouse": os.path.relpath(lake, root)
        if isinstance(lake := target.lakehouse, Path)
        else lake or "",
        **{
            f"tables.{short}": name for name in names if uses[short := name.rpartition(".")[2]] == 1
        },
    }
