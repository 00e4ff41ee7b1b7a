"""Permissions and grants, told by who gains or loses what."""

import re
from typing import NamedTuple

from lely_bundle.documents import Entry, Object, Plan

_WHO = ("principal", "user_name", "group_name", "service_principal_name")
#: Up to this version, the direct engine's `delete` of grants or permissions only forgets them.
_LAST_KNOWN_CLI = (1, 13)
_HOW_TO_REVOKE = {
    "grants": "To revoke them, write `grants: []`.",
    # The CLI takes `permissions: []` for no list at all.
    "permissions": "To revoke them, list only those that should stay, such as the owner's.",
}


class Access(NamedTuple):
    #: Empty where the CLI's entry does not hold both sides.
    lines: list[str]
    warnings: list[str]
    destructive: bool = False


def access(part: str, entry: Entry, plan: Plan, *, is_new: bool) -> Access:
    """What an entry does to the `grants` or `permissions` of a resource, which may be new."""
    before, after = _rights(entry.remote_state or {}), _rights(entry.new_state.value)
    if entry.action == "update":
        has_both_sides = entry.remote_state and entry.new_state.value
        return Access(_lines(part, before, after) if has_both_sides else [], [])
    if entry.action == "create":
        unseen = f"{part} that were given by hand are not shown, and the bundle takes them away"
        return Access(_lines(part, before, after), [] if is_new else [unseen])
    if entry.action != "delete":
        return Access([], [f"lely does not know what '{entry.action}' does to its {part}"], True)
    if entry.gone:
        return Access([], [])
    if not plan.plan_version:
        return Access([f"- {part}: all that the bundle gave"], [f"its {part} are revoked"], True)

    held = [
        f"{part} of {who}: {', '.join(sorted(rights))}" for who, rights in sorted(before.items())
    ]
    lines = [f"~ {part}: no longer managed by the bundle"]
    way_out = _HOW_TO_REVOKE.get(part, "")
    version = tuple(map(int, re.findall(r"\d+", plan.cli_version)[:2]))
    if entry.state_only or () < version <= _LAST_KNOWN_CLI:
        lines += [f"= {line} (stays)" for line in held]
        return Access(lines, [f"its {part} stay as they are. {way_out}"])
    lines += [f"? {line}" for line in held]
    doubt = f"the CLI up to 1.13 leaves these {part}, and this later one may revoke them."
    return Access(lines, [f"{doubt} {way_out}"], True)


def _lines(part: str, before: dict[str, set[str]], after: dict[str, set[str]]) -> list[str]:
    lines = []
    for who in sorted(before.keys() | after.keys()):
        old, new = (", ".join(sorted(side.get(who, ()))) for side in (before, after))
        if old != new:
            sign = "~" if old and new else "+" if new else "-"
            lines.append(f"{sign} {part} of {who}: {' → '.join(filter(None, (old, new)))}")
    return lines


def _rights(state: Object) -> dict[str, set[str]]:
    rights: dict[str, set[str]] = {}
    for grant in state.get("__embed__") or state.get("acls") or ():
        who = next((str(grant[key]) for key in _WHO if grant.get(key)), "someone")
        level = grant.get("level") or grant.get("permission") or grant.get("permission_level")
        rights.setdefault(who, set()).update([level] if level else grant.get("privileges") or ())
    return rights
