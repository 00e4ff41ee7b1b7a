"""The fields that an entry changes: how each reads, and on which side it changed."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from lely.model import Cause, TextDiff
from lely.toolkit.masking import MASK, mask_data
from lely_bundle import templates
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
    #: What the workspace has, of which the line may show only a part.
    remote: Any = None
    diff: TextDiff | None = None


@dataclass(frozen=True, repr=False)
class Fields:
    entry: Entry
    #: The resource's definition with markers; see `templates`.
    template: Any = None
    #: The credentials that are too short to be masked everywhere.
    secrets: Collection[str] = ()

    @property
    def edits(self) -> list[Edit]:
        noise = ("etag", *(_FINGERPRINT if runs_on_every_deploy(self.entry) else ()))
        edits = [
            self._edit(path, change)
            for path, change in sorted(self.entry.changes.items())
            if change.action != "skip" and path not in noise
            if not (_is_rebuilt(change) or self._follows_git(path, change))
        ]
        if overwrites_edits(self.entry):
            etag = self.entry.changes["etag"].remote
            edits.append(Edit("~ edited in the workspace", "target", etag))
        return edits

    @property
    def following_git(self) -> list[str]:
        """The paths of the fields in which only git's commit or branch changes."""
        changes = sorted(self.entry.changes.items())
        return [path for path, change in changes if self._follows_git(path, change)]

    @property
    def only_follows_the_checkout(self) -> bool:
        """Whether all that it gets is a new build, commit or branch."""
        follows = self.following_git or any(map(_is_rebuilt, self.entry.changes.values()))
        return self.entry.action == "update" and bool(follows) and not self.edits

    def _follows_git(self, path: str, change: Field) -> bool:
        # A field that replaces its resource is always shown, and so is an edit in the workspace.
        if change.action != "update" or change.old == change.new or self._was_edited(path, change):
            return False
        return self._is_same_in_the_source(path, change)

    def _is_same_in_the_source(self, path: str, change: Field) -> bool:
        template = templates.at(self.template, path) if change.action == "update" else None
        old, new = (templates.without_git(side, template) for side in (change.old, change.new))
        return bool(steady(old) == steady(new))

    def _was_edited(self, path: str, change: Field) -> bool:
        """Whether the workspace has something other than what was last deployed."""
        old, remote = steady([change.old, change.remote])
        if remote is None:  # also if the resource is gone, or the field is the CLI's own
            is_reported = self.entry.remote_state is not None and not path.startswith("lifecycle")
            return is_reported and bool(old)
        return not _holds(remote, old)

    def _edit(self, path: str, change: Field) -> Edit:
        old, new, remote = steady([change.old, change.new, change.remote])
        if new == REDACTED:
            return Edit(f"~ {path}: {MASK} → {MASK}", "unknown")
        template = steady(templates.at(self.template, path))
        reference = _awaited(path, new, self.entry)
        was_edited = self._was_edited(path, change)
        wanted = reference or new
        if change.action == "update":
            wanted = templates.without_git(wanted, template)
        before, after, theirs = (
            templates.without_secrets(side, template, self.secrets)
            for side in (old, wanted, remote)
        )
        if mask_data(new) != new or after != wanted or templates.holds_a_secret(template):
            # Where a secret goes now, an earlier one was.
            before, theirs = (None if side is None else MASK for side in (before, theirs))

        cause: Cause | None
        remark = ""
        if not reference and self._is_same_in_the_source(path, change):
            before, cause, remark = theirs, "target", " (changed in the workspace)"
        elif was_edited:
            has = "none" if theirs is None else _texts(path, theirs, after)[0]
            cause, remark = "target" if reference else "both", f" (the workspace has {has})"
        else:
            cause = None if reference else "source"
        line = _line(path, before, after) + remark + _EFFECTS.get(change.action, "")
        return Edit(line, cause, theirs, _diff(path, before, after))


def runs_on_every_deploy(entry: Entry) -> bool:
    triggers = (entry.new_state.value.get("lifecycle") or {}).get("triggers") or {}
    return bool(triggers.get("on_bundle_deploy"))


def overwrites_edits(entry: Entry) -> bool:
    """An etag is all that the CLI reports of a dashboard that was edited in the browser."""
    etag = entry.changes.get("etag")
    return bool(etag and etag.action != "skip" and etag.remote and etag.remote != etag.old)


def _is_rebuilt(change: Field) -> bool:
    new = steady(change.new)
    return bool(new != change.new and new == steady(change.old) == steady(change.remote))


def _awaited(path: str, new: Any, entry: Entry) -> str | None:
    """The reference behind a value that only the deploy will know. A number then reads 0."""
    if isinstance(new, str) and "${resources." in new:
        return new
    name = path.rpartition(".")[2]  # the two spell the rest of a path differently
    pending = entry.new_state.vars.items()
    references = (reference for field, reference in pending if field.rpartition(".")[2] == name)
    return next(references, None) if new in (0, "") else None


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
    old, new = MASK if before == MASK else shown(before), shown(after)
    if max(len(old), len(new)) <= _MOST_CHARACTERS:
        return old, new
    alike = sum(takewhile(bool, map(str.__eq__, old, new)))
    start = max(0, alike - _MOST_CHARACTERS // 4)
    return _cut(old, start), _cut(new, start)


def _cut(text: str, start: int) -> str:
    end = start + _MOST_CHARACTERS
    return f"{'…' if start else ''}{text[start:end]}{'…' if text[end:] else ''}"


def _diff(path: str, before: Any, after: Any) -> TextDiff | None:
    """A text of several lines, such as a query, reads better line by line."""
    is_text = isinstance(before, str) and isinstance(after, str) and not is_credential(path)
    return TextDiff(path, before, after) if is_text and "\n" in before + after else None
