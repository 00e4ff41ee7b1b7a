"""The lely step `govern`."""

import os
from functools import partial

import msgspec

from lely import hookimpl
from lely.errors import ConfigError
from lely.model import Finding, Item, Overview, Reconciliation, StepPlan
from lely.step import Context
from lely_govern import loader, reports
from lely_govern.context import GovernContext, GovernOptions, declared_for
from lely_govern.declared import Declared
from lely_govern.executor import carry_out
from lely_govern.masks_first import with_masks
from lely_govern.planner import Proposal, Work, propose
from lely_govern.survey import take_survey
from stevin import api


class Govern:
    """Keeps catalogs, schemas, grants, tags, masks and identities as the files say."""

    Options = GovernOptions
    #: `lely restore` may hand it some of its changes.
    selective = True

    @hookimpl
    def lely_validate(self, options: GovernOptions) -> None:
        for file in loader.workspace_files(options.path) if options.path else ():
            Declared.of(loader.load(options.path, file, os.environ))

    @hookimpl
    def lely_contribute(self, ctx: Context[GovernOptions]) -> api.Overlay:
        """The linked step sets the masks of its own tables, also in a run without this step."""
        if not ctx.options.path:
            raise ConfigError(
                "`path` must be known before the linked step runs, which needs the masks",
                suggestion="Write it out, or build it from ${var.NAME} and ${target}.",
            )
        return api.Overlay(partial(with_masks, declared_for(ctx), ctx.name))

    def plan(self, ctx: Context[GovernOptions]) -> StepPlan:
        if ctx.purpose in ("destroy", "status"):
            return StepPlan()
        return _step_plan(_proposal(ctx, ahead=ctx.purpose == "apply"))

    def plan_destroy(self, ctx: Context[GovernOptions]) -> StepPlan:
        return _step_plan(propose(take_survey(GovernContext(ctx), Declared()), destroying=True))

    @hookimpl
    def lely_review(self, ctx: Context[GovernOptions], plan: StepPlan) -> list[Finding]:
        """An obstacle stops the run before any step has begun.

        In a destroy, the steps below may yet empty a schema, so it is refused only on arrival.
        """
        obstacles = plan.payload["obstacles"] if plan.payload else ()
        return [
            Finding(obstacle, ctx.purpose != "destroy") for obstacle in dict.fromkeys(obstacles)
        ]

    def apply(self, ctx: Context[GovernOptions], plan: StepPlan) -> None:
        keys = {change.key for change in plan.changes}
        carry_out(msgspec.convert(plan.payload, Work), keys, GovernContext(ctx))

    destroy = apply

    def overview(self, ctx: Context[GovernOptions]) -> Overview:
        context = GovernContext(ctx)
        survey = take_survey(context, context.declared)
        items = []
        for claim in survey.selected(survey.compiled.claims.values()):
            name, exists = claim.key.partition(":")[2], survey.value(claim) is not None
            items.append(Item(claim.kind, claim.key, name, exists))
        return Overview(items)

    def reconcile(self, ctx: Context[GovernOptions], plan: StepPlan) -> Reconciliation:
        return reports.reconciliation(_proposal(ctx, ahead=ctx.purpose == "apply"))


def _proposal(ctx: Context[GovernOptions], *, ahead: bool) -> Proposal:
    context = GovernContext(ctx)
    return propose(take_survey(context, context.declared, ahead=ahead))


def _step_plan(proposal: Proposal) -> StepPlan:
    return StepPlan(
        tuple(reports.changes(proposal)),
        notes=tuple(reports.notes(proposal)),
        payload=msgspec.json.decode(msgspec.json.encode(proposal.work)),
    )
