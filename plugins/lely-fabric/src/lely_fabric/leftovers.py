"""Workspace items that the source does not have: ours to delete, or else unmanaged."""

from collections.abc import Sequence

from msgspec.structs import replace

from lely.model import Change
from lely_fabric import kinds, parts
from lely_fabric.model import LiveItem, Verdict, token
from lely_fabric.pairing import Pair, Records, departed, is_ours
from lely_fabric.selection import Selection


def leftovers(
    pairs: Sequence[Pair], workspace: Sequence[LiveItem], records: Records, selection: Selection
) -> list[Verdict]:
    ids = {live.key: live.id for live in workspace}
    known = {
        token(identity, "id"): ids[record.key]
        for identity, record in records.items()
        if record.key in ids
    }
    recorded_as = {live.id: identity for identity, live in departed(pairs, workspace, records)}

    def is_included(live: LiveItem) -> bool:
        record = records.get(recorded_as.get(live.id, ""))
        return selection.includes(live.key, *((record.key, record.source_key) if record else ()))

    excluded = {live.id for live in workspace if not is_included(live)}
    ours = {
        live.id
        for live in workspace
        if live.id in recorded_as and live.id not in excluded
        if is_ours(records[recorded_as[live.id]], live, known)
    }
    in_source = {pair.live.id for pair in pairs if pair.live}
    made_by_fabric = companions(workspace, workspace) - ours - excluded
    others = [
        live
        for live in workspace
        if live.id not in in_source and live.id not in made_by_fabric and live.type != "SQLEndpoint"
    ]
    # Deleting an eventhouse would take its databases along, and a model its reports.
    staying = [live for live in others if live.id not in ours]
    staying += [pair.live for pair in pairs if pair.live]
    dependants = {live.parent: live.key for live in staying}
    users = _mentions(pairs) if ours else {}
    source_keys = {pair.item.key for pair in pairs}
    verdicts = []
    for live in sorted(others, key=lambda live: (-kinds.rank(live.type), live.name)):
        key = f"{live.key}#{live.id}" if live.key in source_keys else live.key
        if live.id in excluded:
            verdict = Verdict(key, None, excluded=True)
        elif live.id not in ours:
            verdict = Verdict(key, "unmanaged", "in the workspace, not in the source")
        elif live.id in dependants:
            verdict = Verdict(key, "unmanaged", f"kept, since {dependants[live.id]} depends on it")
        elif live.id in users:
            verdict = Verdict(key, "blocked", f"it left the source, and {users[live.id]} uses it")
        else:
            change = _deletion(key, live)
            verdict = Verdict(key, "source", "removed from the source", change, needs_copy=True)
        keeps_record = live.id in ours or verdict.excluded
        identity = recorded_as.get(live.id) if keeps_record else None
        verdicts.append(replace(verdict, id=live.id, recorded_as=identity))
    return verdicts


def _deletion(key: str, live: LiveItem) -> Change:
    summary = f"delete {live.key}"
    if live.type in kinds.HOLD_DATA:
        summary += ", with all of its data"
    if live.type == "SemanticModel":
        summary += ", which any report on it needs"
    return Change(key, "delete", summary, detail=(f"id: {live.id}",))


def _mentions(pairs: Sequence[Pair]) -> dict[str, str]:
    """For each ID that is written in the source, the key of an item that holds it."""
    return {
        guid.lower(): pair.item.key
        for pair in pairs
        for content in pair.item.parts.values()
        for guid in parts.GUID.findall(parts.text_of(content) or "")
    }


def companions(owners: Sequence[LiveItem], workspace: Sequence[LiveItem]) -> set[str]:
    """The IDs of the items that Fabric made along with the owners."""
    keys = {owner.key for owner in owners}
    return {
        live.id
        for live in workspace
        if any(f"{live.name}.{kind}" in keys for kind in kinds.COMPANIONS.get(live.type, ()))
    }
