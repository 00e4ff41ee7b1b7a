"""The `bundle` step."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import msgspec

from lely import hookimpl
from lely.errors import Refused
from lely.model import Change, Difference, Item, Outputs, Overview, Reconciliation, StepPlan
from lely.step import Context, Step
from lely.toolkit.masking import mask
from lely_bundle.changes import cause, changes, removals
from lely_bundle.cli import BundleCli
from lely_bundle.documents import REDACTED, Plan, Summary
from lely_bundle.fields import overwrites_edits
from lely_bundle.outputs import OUTPUTS, outputs
from lely_bundle.values import digest

_LIBRARY = re.compile(r'\.(whl|jar)\b|"(whl|jar|code_source_path)"|/\.internal/')


@dataclass(frozen=True)
class BundleOptions:
    #: The folder with databricks.yml.
    path: str = "."
    #: Values for the bundle's variables. Null is empty.
    vars: Mapping[str, str | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.path.isprintable():
            raise ValueError("path holds a control character")
        for name, value in self.vars.items():
            if not re.fullmatch(r"[^\s=]+", name):
                raise ValueError(f"vars: {name!r} is not a variable's name")
            if {"\n", "\r"} & {*(value or "")}:
                raise ValueError(f"vars: the CLI would cut '{name}' at its line break")

    def cli(self, ctx: Context[Any]) -> BundleCli:
        return BundleCli(ctx, self.path, self.vars)


class Payload(msgspec.Struct):
    """What a plan file keeps of a reading."""

    version: Literal[1]
    definitions: dict[str, str]


@dataclass(frozen=True)
class Reading:
    """What the CLI said at one moment."""

    summary: Summary
    plan: Plan
    #: The plan as it was printed. It holds variables in clear text, so it is never saved.
    printed: str
    warnings: list[str]

    @classmethod
    def of(cls, ctx: Context[BundleOptions]) -> "Reading":
        cli = ctx.options.cli(ctx)
        summary, (plan, result) = cli.summary(), cli.plan()
        return cls(
            summary, plan, result.stdout, re.findall("(?m)^Warning: .*", result.stderr or "")
        )

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        return changes(self.summary, self.plan)

    @cached_property
    def definitions(self) -> dict[str, str]:
        """Holds a plan to what its changes do not show, such as a new resource's fields."""
        return {c.key: digest(self.summary.resource(c.key).definition) for c in self.changes}

    @property
    def deploys_from_file(self) -> bool:
        """`deploy --plan` uploads no libraries, blanks secrets, and needs the direct engine."""
        summary, text = self.summary, self.printed + json.dumps(self.summary.resources)
        uploads = summary.artifacts or summary.experimental.get("immutable_folder")
        secrets = summary.resources.get("secrets") or REDACTED in text
        return bool(self.plan.plan_version) and not (uploads or secrets or _LIBRARY.search(text))

    def require_as(self, shown: StepPlan) -> None:
        try:
            seen, definitions = (
                set(shown.changes),
                msgspec.convert(shown.payload, Payload).definitions,
            )
        except msgspec.ValidationError as error:
            message = f"this lely-bundle cannot read the plan: {error}"
            raise Refused(message, suggestion="Make a new plan.", code="plan-file") from None
        if moved := [
            key
            for key, now in self.definitions.items()
            if definitions.get(key, now) not in (now, mask(now))
        ] or [change.key for change in self.changes if change not in seen]:
            raise Refused(
                f"the bundle has changed since the plan was made: {', '.join(moved)}",
                suggestion="Make a new plan, and review that.",
                code="stale-plan",
            )


class Bundle(Step):
    """Deploys a Databricks bundle, with the Databricks CLI."""

    Options = BundleOptions
    outputs = OUTPUTS

    def __init__(self) -> None:
        # A CLI call takes seconds, so a hook leaves what it read for the one that follows it.
        self._readings: dict[tuple[str, ...], Reading] = {}
        self._summaries: dict[tuple[str, ...], Summary] = {}

    @staticmethod
    def programs(written: Mapping[str, Any]) -> tuple[str, ...]:
        return ("databricks",)

    @hookimpl
    def lely_plan(self, ctx: Context[BundleOptions]) -> StepPlan:
        if ctx.purpose in ("status", "destroy"):
            summary = ctx.options.cli(ctx).summary()
            if ctx.purpose == "status":
                self._summaries[_key(ctx)] = summary
            return StepPlan((), *outputs(summary, ctx.options.vars))
        reading = self._readings[_key(ctx)] = Reading.of(ctx)
        new = {
            key
            for key, parts in reading.plan.by_key.items()
            if "" in parts and parts[""].action not in ("update", "resize")
        }
        engine = [] if reading.plan.plan_version else ["the terraform engine reports no fields"]
        return StepPlan(
            reading.changes,
            *outputs(reading.summary, ctx.options.vars, new),
            notes=(*reading.warnings, *engine),
            payload=msgspec.to_builtins(Payload(1, reading.definitions)),
        )

    @hookimpl
    def lely_apply(self, ctx: Context[BundleOptions], plan: StepPlan) -> Outputs:
        cli, reading = ctx.options.cli(ctx), self._reading(ctx)
        # lely has compared the approved changes, which are masked, with those of `plan`.
        reading.require_as(StepPlan(plan.changes, payload=(ctx.approved or plan).payload))
        if reading.deploys_from_file:
            cli.deploy_plan(reading.printed)
        else:
            consents = {
                "--auto-approve": any(change.destructive for change in reading.changes),
                "--force": any(map(overwrites_edits, reading.plan.plan.values())),
            }
            cli.deploy(*(flag for flag, given in consents.items() if given))
        summary = self._summaries[_key(ctx)] = cli.summary()
        return outputs(summary, ctx.options.vars)[0]

    @hookimpl
    def lely_reconcile(self, ctx: Context[BundleOptions]) -> Reconciliation:
        reading = self._reading(ctx)
        differences = tuple(
            Difference(c.key, cause(c.key, reading.summary, reading.plan), c.summary, c.detail)
            for c in reading.changes
            if c.action != "run"
        )
        same = reading.summary.by_key.keys() - {change.key for change in reading.changes}
        return Reconciliation(differences, len(same), ("the bundle's files are not compared",))

    @hookimpl
    def lely_overview(self, ctx: Context[BundleOptions]) -> Overview:
        summary = self._summaries.pop(_key(ctx), None) or ctx.options.cli(ctx).summary()
        items = tuple(
            Item(r.type.removesuffix("s").replace("_", " "), key, r.name, bool(r.id), r.id, r.url)
            for key, r in summary.by_key.items()
        )
        return Overview(items, (f"read from the state in {summary.root_path}",))

    @hookimpl
    def lely_plan_destroy(self, ctx: Context[BundleOptions]) -> StepPlan:
        summary = ctx.options.cli(ctx).summary()
        if not summary.deployed:
            return StepPlan(notes=(f"the state in {summary.root_path} lists nothing",))
        folder = f"the folder {summary.root_path} goes too, with everything in it"
        return StepPlan(removals(summary), notes=(folder,))

    @hookimpl
    def lely_destroy(self, ctx: Context[BundleOptions], plan: StepPlan) -> None:
        self._summaries.pop(_key(ctx), None)
        if plan.changes:
            ctx.options.cli(ctx).destroy()

    def _reading(self, ctx: Context[BundleOptions]) -> Reading:
        return self._readings.pop(_key(ctx), None) or Reading.of(ctx)


def _key(ctx: Context[BundleOptions]) -> tuple[str, ...]:
    return ctx.host, str(ctx.root), ctx.target, ctx.name, repr(ctx.options)
