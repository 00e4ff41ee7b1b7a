"""What the CLI says of a bundle at one moment, and whether that is what was approved."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import msgspec

from lely.errors import Refused
from lely.model import Change, StepPlan
from lely.toolkit.masking import mask
from lely.toolkit.text import some
from lely_bundle import templates
from lely_bundle.changes import Comparison
from lely_bundle.cli import BundleCli, Planned
from lely_bundle.documents import REDACTED, Plan, Summary
from lely_bundle.values import digest, is_credential, short_credentials

_LIBRARY = re.compile(r'\.(whl|jar)\b|"(whl|jar|code_source_path)"|/\.internal/')


class Payload(msgspec.Struct, omit_defaults=True):
    """Digests, by resource, that hold a plan to what its changes do not show in full."""

    version: Literal[1]
    #: Of its whole definition in the source.
    definitions: dict[str, str]
    #: Of what the workspace has in the fields that change.
    overwritten: dict[str, str] = {}


def deployment(cli: BundleCli) -> Summary:
    """The summary, with IDs only for what is deployed."""
    had_cache = cli.has_cached_state()
    summary = cli.summary()
    if had_cache and summary.deployed and not cli.has_remote_state(summary):
        # Another checkout destroyed it, or someone deleted only its folder. A plan can tell.
        return summary.without(cli.plan(summary).plan.absent)
    return summary


@dataclass(frozen=True, repr=False)
class Reading:
    summary: Summary
    planned: Planned
    #: The summary with markers; see `templates`.
    template: Summary | None
    secrets: set[str]

    @classmethod
    def of(cls, cli: BundleCli) -> "Reading":
        summary = cli.summary()
        secrets = short_credentials(summary.values) | short_credentials(cli.given_variables)
        # Beside a `secrets` resource the CLI hides every variable, and so its length.
        marked = {
            name: templates.SECRET_MARKER
            for name, value in summary.values.items()
            if is_credential(name) and (value == REDACTED or str(value) in secrets)
        }
        edit = partial(templates.with_markers, secrets=bool(secrets))
        return cls(summary, cli.plan(summary), cli.edited_summary(summary, edit, marked), secrets)

    @property
    def plan(self) -> Plan:
        return self.planned.plan

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison(self.summary, self.plan, self.template, self.secrets)

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        return self.comparison.changes()

    @cached_property
    def payload(self) -> Payload:
        payload, source = Payload(1, {}), self.template or self.summary
        for key in (change.key for change in self.changes):
            payload.definitions[key] = digest(source.resource(key).definition)
            if remote := [edit.remote for edit in self.comparison.edits(key) if edit.remote]:
                payload.overwritten[key] = digest(remote)
        return payload

    @property
    def notes(self) -> Iterator[str]:
        yield from dict.fromkeys(self.planned.warnings)
        if not self.plan.plan_version:
            yield "the terraform engine reports no fields"
        if fields := self.comparison.following_git():
            yield f"the deploy also sets git's commit or branch in {some(fields)}"
        for obstacle in self._obstacles():
            yield f"an apply would be refused here and now: {obstacle.message}"

    def _obstacles(self) -> Iterator[Refused]:
        git = self.summary.bundle.git
        if git.actual_branch and git.branch not in ("", git.actual_branch):
            yield Refused(
                f"the bundle deploys only from the branch {git.branch}, not {git.actual_branch}",
                suggestion="Apply from that branch, or change the bundle's `git.branch`.",
                code="blocked",
            )
        if self.planned.running:
            yield Refused(
                f"{self.planned.running}, and the bundle sets fail_on_active_runs",
                suggestion="Apply when it has ended.",
                code="blocked",
            )

    def require_deployable(self) -> None:
        for obstacle in self._obstacles():
            raise obstacle

    @property
    def deploys_from_file(self) -> bool:
        """`deploy --plan` uploads no libraries, blanks secrets, and needs the direct engine."""
        summary, text = self.summary, self.planned.printed + json.dumps(self.summary.resources)
        uploads = summary.artifacts or summary.experimental.get("immutable_folder")
        secrets = summary.resources.get("secrets") or REDACTED in text
        return bool(self.plan.plan_version) and not (uploads or secrets or _LIBRARY.search(text))

    def require_as(self, shown: StepPlan) -> None:
        try:
            approved = msgspec.convert(shown.payload, Payload)
        except msgspec.ValidationError as error:
            message = f"this lely-bundle cannot read the plan: {error}"
            raise Refused(message, suggestion="Make a new plan.", code="plan-file") from None
        seen = {change.identity for change in shown.changes}
        in_source = _moved(approved.definitions, self.payload.definitions)
        in_source += [change.key for change in self.changes if change.identity not in seen]
        in_workspace = _moved(approved.overwritten, self.payload.overwritten)
        for side, keys in (("bundle", in_source), ("workspace", in_workspace)):
            if keys:
                raise Refused(
                    f"the {side} has changed since the plan was made: {some(dict.fromkeys(keys))}",
                    suggestion="Make a new plan, and review that.",
                    code="stale-plan",
                )


def _moved(approved: dict[str, str], fresh: dict[str, str]) -> list[str]:
    """A saved plan is masked, and a digest can hold a short secret by chance."""
    return [key for key, now in fresh.items() if approved.get(key, now) not in (now, mask(now))]
