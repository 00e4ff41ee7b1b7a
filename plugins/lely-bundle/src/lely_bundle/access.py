"""Permissions and grants, told by who gains or loses what."""

from lely_bundle.documents import Entry, Object

_WHO = ("principal", "user_name", "group_name", "service_principal_name")


def access_lines(part: str, entry: Entry) -> list[str]:
    """Empty where the entry does not hold both sides."""
    if entry.action == "update" and not (entry.remote_state and entry.new_state.value):
        return []
    before, after = _rights(entry.remote_state or {}), _rights(entry.new_state.value)
    lines = []
    for who in sorted(before.keys() | after.keys()):
        old, new = (", ".join(sorted(side.get(who, ()))) for side in (before, after))
        if old != new:
            sign = "~" if old and new else "+" if new else "-"
            lines.append(f"{sign} {part} of {who}: {' → '.join(filter(None, (old, new)))}")
    return lines


def _rights(state: Object) -> dict[str, set[str]]:
    rights: dict[str, set[str]] = {}
    for one in state.get("__embed__") or state.get("acls") or ():
        who = next((str(one[key]) for key in _WHO if one.get(key)), "someone")
        level = one.get("level") or one.get("permission") or one.get("permission_level")
        rights.setdefault(who, set()).update([level] if level else one.get("privileges") or ())
    return rights
