"""The CLI's plan as lely's changes, one for each resource, and the cause of each."""

from lely.model import Action, Cause, Change
from lely_bundle.access import access_lines
from lely_bundle.documents import Entry, Parts, Plan, Resource, Summary, split_node
from lely_bundle.fields import edits, only_gets_a_new_build, overwrites_edits, runs_on_every_deploy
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


def changes(summary: Summary, plan: Plan) -> tuple[Change, ...]:
    return (
        *(
            _change(summary.resource(key), parts)
            for key, parts in sorted(plan.by_key.items())
            # A new build belongs to FILES: it may be in one plan and not in the next.
            if not all(map(only_gets_a_new_build, parts.values()))
        ),
        FILES,
    )


def removals(summary: Summary) -> tuple[Change, ...]:
    return tuple(_change(resource, {"": Entry("delete")}) for resource in summary.deployed)


def _change(resource: Resource, parts: Parts) -> Change:
    key, own = resource.key, parts.get("", _UNCHANGED)
    detail = _field_lines(own)
    if runs_on_every_deploy(own) and own.action in _ACTIONS:
        return Change(key, "run", f"runs {key}, as on every deploy", detail=tuple(detail))
    warnings = _warnings(resource, own)
    if own.gone:
        detail.append("it is gone from the workspace already")
    elif own.action != "delete":
        for part, entry in parts.items():
            if part:
                detail += _part_lines(part, entry)
                warnings += _access_warnings(part, entry)
    action = _ACTIONS.get(own.action, "update")
    return Change(key, action, key, bool(warnings), (*detail, *warnings))


def _field_lines(entry: Entry) -> list[str]:
    return [] if entry.action == "create" else [edit.line for edit in edits(entry)]


def _part_lines(part: str, entry: Entry) -> list[str]:
    fields = [f"{line[:2]}{part} {line[2:]}" for line in _field_lines(entry)]
    return access_lines(part, entry) or fields or [f"~ {part}: {entry.action}"]


def _warnings(resource: Resource, entry: Entry) -> list[str]:
    if entry.action not in _ACTIONS:
        return [f"⚠ lely does not know what the action '{entry.action}' does"]
    if entry.action in ("delete", "recreate") and not entry.gone:
        return loss_lines(resource)
    return ["⚠ the edits made in the workspace are lost"] if overwrites_edits(entry) else []


def _access_warnings(part: str, entry: Entry) -> list[str]:
    if entry.action in ("create", "update") or entry.gone:
        return []
    return [f"⚠ '{entry.action}' of its {part} may revoke them"]


def cause(key: str, summary: Summary, plan: Plan) -> Cause:
    """On which side a resource that the plan changes has changed."""
    found = _causes(summary.resource(key), plan.by_key[key])
    if not found:  # it only follows the resources that it refers to
        nodes = (on.node for entry in plan.by_key[key].values() for on in entry.depends_on)
        for other in {split_node(node)[0] for node in nodes} & plan.by_key.keys():
            theirs = _causes(summary.resource(other), plan.by_key[other])
            found |= {"target" if one == "missing" else one for one in theirs}
    if "both" in found or ("source" in found and found & {"target", "missing"}):
        return "both"
    by_weight: tuple[Cause, ...] = ("missing", "unknown", "target", "source")
    return next((one for one in by_weight if one in found), "unknown")


def _causes(resource: Resource, parts: Parts) -> set[Cause]:
    own = parts.get("", _UNCHANGED)
    if own.action == "delete" or (own.action == "create" and not resource.id):
        return {"source"}
    found = {edit.cause for entry in parts.values() for edit in edits(entry) if edit.cause}
    if own.action == "create":
        return found | {"missing"}
    for entry in parts.values():
        if entry.action in ("create", "delete"):  # of its permissions or grants
            found.add("target" if entry.changes else "source")
    return found
