"""The CLI's plan as lely's changes, one for each resource, and the cause of each."""

from collections.abc import Collection
from dataclasses import dataclass

from lely.model import Action, Cause, Change
from lely_bundle.access import access
from lely_bundle.documents import Entry, Plan, Resource, Summary, split_node
from lely_bundle.fields import Edit, Fields, overwrites_edits, runs_on_every_deploy
from lely_bundle.losses import loss_lines

#: Files are not in the CLI's plan, so there is no telling whether they changed.
FILES = Change("files", "run", "uploads the bundle's files and artifacts")

_ACTIONS: dict[str, Action] = {
    "create": "create",
    "update": "update",
    "resize": "update",
    "update_id": "replace",
    "recreate": "replace",
    "delete": "delete",
}
_UNCHANGED = Entry("update")
_BY_WEIGHT: tuple[Cause, ...] = ("missing", "unknown", "target", "source")


@dataclass(frozen=True, repr=False)
class Comparison:
    summary: Summary
    plan: Plan
    #: The summary with markers; see `templates`.
    template: Summary | None
    #: The credentials that are too short to be masked everywhere.
    secrets: Collection[str]

    def changes(self) -> tuple[Change, ...]:
        # A new build or commit belongs to FILES: it may be in one plan and not in the next.
        changing = [
            key
            for key, parts in sorted(self.plan.by_key.items())
            if not all(self._fields(key, part).only_follows_the_checkout for part in parts)
        ]
        return (*map(self._change, changing), FILES)

    def following_git(self) -> list[str]:
        return [
            f"{key}.{path}" for key in self.plan.by_key for path in self._fields(key).following_git
        ]

    def edits(self, key: str) -> list[Edit]:
        """Those of the resource, and of its permissions or grants."""
        parts = self.plan.by_key.get(key, {})
        return [edit for part in parts for edit in self._fields(key, part).edits]

    def _fields(self, key: str, part: str = "") -> Fields:
        template = self.template.resource(key).definition if self.template and not part else None
        return Fields(self.plan.by_key[key].get(part, _UNCHANGED), template, self.secrets)

    def _shown_edits(self, key: str, part: str = "") -> list[Edit]:
        fields = self._fields(key, part)
        return [] if fields.entry.action == "create" else fields.edits

    def _change(self, key: str) -> Change:
        resource, parts = self.summary.resource(key), self.plan.by_key[key]
        own, edits = parts.get("", _UNCHANGED), self._shown_edits(key)
        detail = [edit.line for edit in edits]
        if runs_on_every_deploy(own) and own.action in _ACTIONS:
            return Change(key, "run", f"runs {key}, as on every deploy", detail=tuple(detail))
        warnings = _losses(resource, own)
        destructive = bool(warnings)
        if own.gone:
            detail.append("it is gone from the workspace already")
        elif own.action in ("delete", "recreate"):
            detail += _identification(resource)
        for part, entry in parts.items() if own.action != "delete" else ():
            if part:
                effect = access(part, entry, self.plan, is_new=own.action in ("create", "recreate"))
                lines = [edit.line for edit in self._shown_edits(key, part)]
                lines = [f"{line[:2]}{part} {line[2:]}" for line in lines]
                detail += effect.lines or lines or [f"~ {part}: {entry.action}"]
                warnings += effect.warnings
                destructive = destructive or effect.destructive
        return Change(
            key,
            _ACTIONS.get(own.action, "update"),
            key,
            destructive,
            tuple(detail),
            diffs=tuple(edit.diff for edit in edits if edit.diff),
            warnings=tuple(warnings),
        )

    def cause(self, key: str) -> Cause:
        """On which side a resource that the plan changes has changed."""
        causes = self._causes(key)
        if not causes:  # it only follows the resources that it refers to
            entries = self.plan.by_key[key].values()
            nodes = (dependency.node for entry in entries for dependency in entry.depends_on)
            for other in {split_node(node)[0] for node in nodes} & self.plan.by_key.keys():
                causes |= {
                    "target" if cause == "missing" else cause for cause in self._causes(other)
                }
        if "both" in causes or ("source" in causes and causes & {"target", "missing"}):
            return "both"
        return next((cause for cause in _BY_WEIGHT if cause in causes), "unknown")

    def _causes(self, key: str) -> set[Cause]:
        parts = self.plan.by_key[key]
        own = parts.get("", _UNCHANGED)
        if own.action == "delete" or (own.action == "create" and not self.summary.resource(key).id):
            return {"source"}
        causes = {edit.cause for edit in self.edits(key) if edit.cause}
        if own.action == "create":
            return causes | {"missing"}
        for entry in parts.values():
            if entry.action in ("create", "delete"):  # of its permissions or grants
                causes.add("target" if entry.changes else "source")
        return causes


def removals(summary: Summary) -> tuple[Change, ...]:
    return tuple(
        Change(
            resource.key,
            "delete",
            resource.key,
            detail=tuple(_identification(resource)),
            warnings=tuple(loss_lines(resource)),
        )
        for resource in summary.deployed
    )


def _identification(resource: Resource) -> list[str]:
    """In the detail, which approval compares, so that consent is to the loss of this very one."""
    return [f"id: {resource.id}"] if resource.id else []


def _losses(resource: Resource, entry: Entry) -> list[str]:
    if entry.action not in _ACTIONS:
        return [f"lely does not know what the action '{entry.action}' does"]
    if entry.action in ("delete", "recreate") and not entry.gone:
        return loss_lines(resource)
    return ["the edits made in the workspace are lost"] if overwrites_edits(entry) else []
