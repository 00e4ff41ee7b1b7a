"""The `bundle` step."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from lely import hookimpl
from lely.model import Change, Difference, Item, Outputs, Overview, Reconciliation, StepPlan
from lely.step import Context, Step
from lely_bundle.changes import removals
from lely_bundle.cli import BundleCli
from lely_bundle.documents import Summary
from lely_bundle.fields import overwrites_edits
from lely_bundle.outputs import OUTPUTS, outputs
from lely_bundle.reading import Reading, deployment


@dataclass(frozen=True)
class BundleOptions:
    #: The folder with databricks.yml.
    path: str = "."
    #: Values for the bundle's variables. Null is empty.
    vars: Mapping[str, str | None] = field(default_factory=dict)
    #: The bundle's target. By default it has the name of lely's.
    target: str | None = None

    def __post_init__(self) -> None:
        if not self.path.isprintable():
            raise ValueError("path holds a control character")
        if self.target is not None and not re.fullmatch(r"[^-.\s/\\][^\n\0/\\]*", self.target):
            raise ValueError(f"target: {self.target!r} is not a target's name")
        for name, value in self.vars.items():
            if not re.fullmatch(r"[^\s=]+", name):
                raise ValueError(f"vars: {name!r} is not a variable's name")
            if {"\n", "\r"} & {*(value or "")}:
                raise ValueError(f"vars: the CLI would cut '{name}' at its line break")

    def cli(self, ctx: Context[Any]) -> BundleCli:
        return BundleCli(ctx, self.path, self.vars, self.target or ctx.target)


class Bundle(Step):
    """Deploys a Databricks bundle, with the Databricks CLI."""

    Options = BundleOptions
    outputs = OUTPUTS
    cannot_restore = "a deploy also uploads the bundle's files as they are now"

    def __init__(self) -> None:
        # A CLI call takes seconds, so a hook leaves what it read for the one that follows it.
        self._readings: dict[tuple[str, ...], Reading] = {}
        self._summaries: dict[tuple[str, ...], Summary] = {}

    @staticmethod
    def programs(written: Mapping[str, Any]) -> tuple[str, ...]:
        return ("databricks",)

    @hookimpl
    def lely_plan(self, ctx: Context[BundleOptions]) -> StepPlan:
        cli = ctx.options.cli(ctx)
        if ctx.purpose in ("status", "destroy"):
            summary = deployment(cli)
            if ctx.purpose == "status":
                self._summaries[_key(ctx)] = summary
            return StepPlan((), *outputs(summary, ctx.options.vars))
        reading = self._readings[_key(ctx)] = Reading.of(cli)
        new = {
            key
            for key, parts in reading.plan.by_key.items()
            if "" in parts and parts[""].action not in ("update", "resize")
        }
        return StepPlan(
            reading.changes,
            *outputs(reading.summary, ctx.options.vars, new, reading.template),
            notes=tuple(reading.notes),
            payload=msgspec.to_builtins(reading.payload),
        )

    @hookimpl
    def lely_preflight(self, ctx: Context[BundleOptions]) -> None:
        if reading := self._readings.get(_key(ctx)):
            reading.require_deployable()

    @hookimpl
    def lely_apply(self, ctx: Context[BundleOptions], plan: StepPlan) -> Outputs:
        cli, reading = ctx.options.cli(ctx), self._reading(ctx)
        # `deploy --plan` makes neither of the CLI's checks, and `--force` would skip one.
        reading.require_deployable()
        # lely has compared the approved changes, which are masked, with those of `plan`.
        reading.require_as(StepPlan(plan.changes, payload=(ctx.approved or plan).payload))
        if reading.deploys_from_file:
            cli.deploy_plan(reading.planned.printed)
        else:
            flags = []
            if any(change.destructive for change in reading.changes):
                flags.append("--auto-approve")
            if any(map(overwrites_edits, reading.plan.plan.values())):
                flags.append("--force")
            cli.deploy(*flags)
        summary = self._summaries[_key(ctx)] = cli.summary()
        return outputs(summary, ctx.options.vars, template=reading.template)[0]

    @hookimpl
    def lely_reconcile(self, ctx: Context[BundleOptions]) -> Reconciliation:
        reading = self._reading(ctx)
        differences = tuple(
            Difference(
                change.key,
                reading.comparison.cause(change.key),
                change.summary,
                change.detail,
                diffs=change.diffs,
            )
            for change in reading.changes
            if change.action != "run"
        )
        same = reading.summary.by_key.keys() - {change.key for change in reading.changes}
        return Reconciliation(differences, len(same), ("the bundle's files are not compared",))

    @hookimpl
    def lely_overview(self, ctx: Context[BundleOptions]) -> Overview:
        summary = self._summaries.pop(_key(ctx), None) or deployment(ctx.options.cli(ctx))
        items = []
        for key, resource in summary.by_key.items():
            kind = resource.type.removesuffix("s").replace("_", " ")
            items.append(
                Item(kind, key, resource.name, bool(resource.id), resource.id, resource.url)
            )
        return Overview(tuple(items), (f"read from the state in {summary.root_path}",))

    @hookimpl
    def lely_plan_destroy(self, ctx: Context[BundleOptions]) -> StepPlan:
        cli = ctx.options.cli(ctx)
        summary = deployment(cli)
        folder = f"the folder {summary.root_path}"
        if summary.deployed:
            note = f"{folder} goes too, with everything in it"
            return StepPlan(removals(summary), notes=(note,))
        if cli.has_remote_state(summary):
            return StepPlan((Change("files", "delete", f"delete {folder}, with everything in it"),))
        return StepPlan(notes=(f"nothing is deployed in {summary.root_path}",))

    @hookimpl
    def lely_destroy(self, ctx: Context[BundleOptions], plan: StepPlan) -> None:
        self._summaries.pop(_key(ctx), None)
        if plan.changes:
            ctx.options.cli(ctx).destroy()

    def _reading(self, ctx: Context[BundleOptions]) -> Reading:
        return self._readings.pop(_key(ctx), None) or Reading.of(ctx.options.cli(ctx))


def _key(ctx: Context[BundleOptions]) -> tuple[str, ...]:
    return ctx.host, str(ctx.root), ctx.target, ctx.name, repr(ctx.options)
