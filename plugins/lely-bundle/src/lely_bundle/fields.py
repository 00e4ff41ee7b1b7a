"""The fields that an entry changes: how each reads, and on which side it changed."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from lely.model import Cause
from lely.toolkit.masking import MASK, mask_data
from lely_bundle.documents import REDACTED, Entry, Field
from lely_bundle.values import is_credential, shown, steady

_MOST_CHARACTERS = 300
#: A job run that fires on every deploy gets a new fingerprint here in each plan.
_FINGERPRINT = ("lifecycle", "lifecycle.triggers", "lifecycle.triggers.on_bundle_deploy")
_EFFECTS = {"recreate": " (needs a new one)", "update_id": " (changes its id)"}


@dataclass(frozen=True)
class Edit:
    line: str
    #: None where it only follows a change to another resource.
    cause: Cause | None


def edits(entry: Entry) -> list[Edit]:
    noise = ("etag", *(_FINGERPRINT if runs_on_every_deploy(entry) else ()))
    return [
        _edit(path, field, entry)
        for path, field in sorted(entry.changes.items())
        if field.action != "skip" and path not in noise and not _is_rebuilt(field)
    ] + ([Edit("~ edited in the workspace", "target")] if overwrites_edits(entry) else [])


def runs_on_every_deploy(entry: Entry) -> bool:
    triggers = (entry.new_state.value.get("lifecycle") or {}).get("triggers") or {}
    return bool(triggers.get("on_bundle_deploy"))


def only_gets_a_new_build(entry: Entry) -> bool:
    rebuilt = any(map(_is_rebuilt, entry.changes.values()))
    return entry.action == "update" and rebuilt and not edits(entry)


def overwrites_edits(entry: Entry) -> bool:
    """An etag is all that the CLI reports of a dashboard that was edited in the browser."""
    etag = entry.changes.get("etag")
    return bool(etag and etag.action != "skip" and etag.remote and etag.remote != etag.old)


def _is_rebuilt(field: Field) -> bool:
    new = steady(field.new)
    return bool(new != field.new and new == steady(field.old) == steady(field.remote))


def _edit(path: str, field: Field, entry: Entry) -> Edit:
    old, new, remote = steady([field.old, field.new, field.remote])
    effect = _EFFECTS.get(field.action, "")
    if new == REDACTED:
        return Edit(f"~ {path}: {MASK} → {MASK}", "unknown")
    if reference := _awaited(path, new, entry):
        return Edit(_line(path, old, reference) + effect, None)
    if old == new:
        return Edit(_line(path, remote, new) + " (changed in the workspace)" + effect, "target")
    if None not in (old, remote) and not _holds(remote, old):
        theirs = _texts(path, remote, new)[0]
        return Edit(f"{_line(path, old, new)} (the workspace has {theirs}){effect}", "both")
    return Edit(_line(path, old, new) + effect, "source")


def _awaited(path: str, new: Any, entry: Entry) -> str | None:
    """The reference behind a value that only the deploy will know. A number then reads 0."""
    if isinstance(new, str) and "${resources." in new:
        return new
    name = path.rpartition(".")[2]  # the two spell the rest of a path differently
    found = (ref for at, ref in entry.new_state.vars.items() if at.rpartition(".")[2] == name)
    return next(found, None) if new in (0, "") else None


def _holds(remote: Any, deployed: Any) -> bool:
    """Whether the workspace has what was deployed, whatever defaults it added."""
    if isinstance(deployed, dict) and isinstance(remote, dict):
        return all(_holds(remote.get(key), value) for key, value in deployed.items())
    if isinstance(deployed, list) and isinstance(remote, list):
        return len(remote) == len(deployed) and all(
            _holds(in_place, ours) or any(_holds(theirs, ours) for theirs in remote)
            for in_place, ours in zip(remote, deployed, strict=True)
        )
    return bool(remote == deployed or not (remote or deployed))


def _line(path: str, before: Any, after: Any) -> str:
    old, new = _texts(path, before, after)
    if before is None:
        return f"+ {path}: {new}"
    return f"- {path}: {old}" if after is None else f"~ {path}: {old} → {new}"


def _texts(path: str, before: Any, after: Any) -> tuple[str, str]:
    """Long values are cut to where they differ."""
    if is_credential(path):
        return MASK, MASK
    old, new = shown(before), shown(after)
    if mask_data(after) != after:  # where a secret goes now, an earlier one was
        old = MASK
    if max(len(old), len(new)) <= _MOST_CHARACTERS:
        return old, new
    alike = sum(takewhile(bool, map(str.__eq__, old, new)))
    start = max(0, alike - _MOST_CHARACTERS // 4)
    return _cut(old, start), _cut(new, start)


def _cut(text: str, start: int) -> str:
    end = start + _MOST_CHARACTERS
    return f"{'…' if start else ''}{text[start:end]}{'…' if text[end:] else ''}"
