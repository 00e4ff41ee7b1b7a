"""The source, the workspace and the last deployment, compared. Nothing here does I/O."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from lely.model import Cause, Change
from lely.toolkit.text import count
from lely_fabric import kinds, parts
from lely_fabric.model import Aspect, LiveItem, Record, Setup, SourceItem, Verdict, token
from lely_fabric.ordering import ordered
from lely_fabric.pairing import Pair, Records, departed, paired

_WHY: dict[Cause, str] = {
    "source": "changed in the source",
    "target": "changed in the workspace",
    "both": "changed on both sides",
    "unknown": "differs, with no record of why",
    "unchecked": "cannot be read, and is not recorded as deployed",
}
_LABELS: tuple[Aspect, ...] = ("name", "description", "folder")
_VERBS: dict[tuple[Aspect, ...], str] = {("name",): "rename", ("folder",): "move"}


def compare(
    source: Sequence[SourceItem], workspace: Sequence[LiveItem], records: Records | None = None
) -> list[Verdict]:
    """A verdict on every item, in the order of deployment. `records` is None without a state."""
    pairs = paired(source, workspace, records or {})
    verdicts = [_verdict(pair, has_state=records is not None) for pair in pairs]
    return ordered(source, workspace, verdicts) + _leftovers(pairs, workspace, records or {})


def _verdict(pair: Pair, *, has_state: bool) -> Verdict:
    item, live = pair.item, pair.live
    if item.problems:
        return Verdict(item.key, "blocked", "; ".join(item.problems), id=live.id if live else None)
    goal = Record(
        item.type, item.name, item.folder, item.description, source=pair.source, setup=item.setup
    )
    goal = replace(goal, private=item.private)
    verdict = _existing(pair, live, goal) if live else _absent(pair, goal, has_state)
    begun = pair.record.begun if pair.record else None
    verdict = replace(verdict, recorded_as=pair.recorded_as, resumed=begun is not None)
    if live and begun and verdict.cause in (None, "source") and begun.goal.same_source(goal):
        # The very change that was approved, so that its plan file can be applied again.
        summary = "a run that was deploying it did not finish"
        goal = replace(verdict.goal or goal, owned=begun.goal.owned)
        return replace(verdict, cause="source", summary=summary, change=begun.change, goal=goal)
    return verdict


def _absent(pair: Pair, goal: Record, has_state: bool) -> Verdict:
    item, record = pair.item, pair.record
    cause: Cause
    if record is None or record.id is None:
        cause, why = ("source" if has_state else "missing"), "not in the workspace"
    elif record.same_source(goal):
        cause, why = "missing", "deleted from the workspace"
    else:
        cause, why = "both", "deleted from the workspace, and changed in the source"
    detail = [f"folder: {item.folder}"] if item.folder else []
    if item.parts:
        detail.append(f"{count(len(item.parts), 'part')}, with the digest {pair.source[:12]}")
    change = Change(item.key, "create", f"create {item.key}", detail=(*detail, *_setup(item)))
    return Verdict(item.key, cause, why, change, goal=goal)


def _existing(pair: Pair, live: LiveItem, goal: Record) -> Verdict:
    item, record, found = pair.item, pair.record, pair.found
    causes = dict(_causes(pair, live))
    taken_over = "definition" in causes and item.type not in kinds.HOLD_DATA
    owned = taken_over or (record is not None and _is_ours(record, live, pair.known))
    seen = "" if found is None else parts.fingerprint(found, pair.values)
    if record and record.source == pair.source:
        seen = record.seen or seen
    goal = replace(goal, id=live.id, owned=owned, seen=seen, values=pair.values)
    unchecked = live.unread if found is None else None
    # Settings cannot be read back, so an item that was found in place gets them once.
    unset: tuple[Aspect, ...] = ("setup",) if record is None and item.setup != Setup() else ()
    if not causes:
        run = Change(item.key, "run", f"record {item.key}", detail=tuple(_setup(item)))
        return Verdict(
            item.key, None, "", run if unset else None, unset, unchecked, live.id, goal=goal
        )
    cause, *others = set(causes.values())
    if others:
        cause = "both" if record and record.source else "unknown"
    risky = "definition" in causes and (found is None or item.type in kinds.DEFINE_DATA)
    aspects = (*causes, *unset)
    change = Change(
        item.key,
        "update",
        f"{_VERBS.get(tuple(causes), 'update')} {item.key}: {_WHY[cause]}",
        destructive=cause in ("both", "unknown") or risky,
        detail=tuple(_detail(pair, live, aspects)),
    )
    summary = f"differs in its {' and '.join(causes)}"
    return Verdict(item.key, cause, summary, change, aspects, unchecked, live.id, goal=goal)


def _causes(pair: Pair, live: LiveItem) -> Iterator[tuple[Aspect, Cause]]:
    item, record = pair.item, pair.record

    def cause(in_source: bool, in_workspace: bool) -> Cause:
        if in_workspace and not (record and record.source):
            return "unknown"
        return "target" if not in_source else "both" if in_workspace else "source"

    for aspect in _LABELS:
        wanted, found = getattr(item, aspect), getattr(live, aspect)
        follows_its_eventhouse = (item.type, aspect) == ("KQLDatabase", "folder")
        if wanted != found and not follows_its_eventhouse:
            ours = [getattr(past, aspect) for past in _history(record)]
            yield aspect, cause(wanted not in ours[:1], found not in ours)
    in_source = record is None or record.source != pair.source
    if pair.found is not None:
        if not pair.same_definition:
            touched = record is None or not _untouched(record, pair.found, pair.known)
            # Under another ID it may be someone else's item, which only has the name of ours.
            is_namesake = record is not None and record.id not in (None, live.id)
            yield "definition", "unknown" if touched and is_namesake else cause(in_source, touched)
    elif item.parts and (in_source or (record and record.values != pair.values)):
        yield "definition", "source" if record else "unchecked"
    if record and record.setup != item.setup:
        yield "setup", "source"


def _detail(pair: Pair, live: LiveItem, aspects: Collection[Aspect]) -> Iterator[str]:
    item = pair.item
    for aspect in _LABELS:
        if aspect in aspects:
            yield f"{aspect}: '{getattr(live, aspect)}' becomes '{getattr(item, aspect)}'"
    if "definition" in aspects and item.type in kinds.DEFINE_DATA:
        yield "a new definition can drop tables, or shorten how long rows are kept"
    if "definition" in aspects and pair.found is None:
        yield f"overwrites it unseen with {pair.source[:12]}: {live.unread}"
    elif "definition" in aspects and pair.found is not None:
        # Names, not IDs: the lines are then the same before and after those items exist.
        names = {at: f"<{to.attribute} of {to.key}>" for at, to in item.references.items()}
        old, new = (
            parts.filled(parts.tokenised(side, pair.values), names)
            for side in (pair.found, pair.wanted)
        )
        secret = item.private.union(*(past.private for past in _history(pair.record)))
        for path in sorted(old.keys() | new.keys()):
            if old.get(path) != new.get(path):
                yield from parts.describe(
                    path, old.get(path), new.get(path), private=path in secret
                )
    if "definition" in aspects or "setup" in aspects:
        yield from _setup(item)


def _setup(item: SourceItem) -> Iterator[str]:
    if item.type == "Environment" and item.parts:
        yield "then publishes it"
    if item.setup.value_set:
        yield f"then activates the value set {item.setup.value_set}"
    for connection in item.setup.connections:
        yield f"then binds it to the connection {connection}"


def _leftovers(
    pairs: Sequence[Pair], workspace: Sequence[LiveItem], records: Records
) -> list[Verdict]:
    """What the source does not have: to be deleted if it is ours, and else unmanaged."""
    ids = {live.key: live.id for live in workspace}
    known = {token(at, "id"): ids[past.key] for at, past in records.items() if past.key in ids}
    ours = {
        live.id: at
        for at, live in departed(pairs, workspace, records)
        if _is_ours(records[at], live, known)
    }
    unlisted = {pair.live.id for pair in pairs if pair.live}
    unlisted |= companions(workspace, workspace) - ours.keys()
    rest = [live for live in workspace if live.id not in unlisted and live.type != "SQLEndpoint"]
    # Deleting an eventhouse would take its databases along, and a model its reports.
    staying = [live for live in rest if live.id not in ours] + [p.live for p in pairs if p.live]
    holding = {live.parent: live.key for live in staying}
    users = _mentions(pairs) if ours else {}
    keys = {pair.item.key for pair in pairs}
    verdicts = []
    for live in sorted(rest, key=lambda live: (-kinds.rank(live.type), live.name)):
        key = f"{live.key}#{live.id}" if live.key in keys else live.key
        if live.id not in ours:
            verdict = Verdict(key, "unmanaged", "in the workspace, not in the source")
        elif live.id in holding:
            verdict = Verdict(key, "unmanaged", f"kept, since {holding[live.id]} depends on it")
        elif live.id in users:
            verdict = Verdict(key, "blocked", f"it left the source, and {users[live.id]} uses it")
        else:
            loss = ", with all of its data" if live.type in kinds.HOLD_DATA else ""
            loss += ", which any report on it needs" if live.type == "SemanticModel" else ""
            change = Change(key, "delete", f"delete {live.key}{loss}", detail=(f"id: {live.id}",))
            verdict = Verdict(key, "source", "removed from the source", change)
        verdicts.append(replace(verdict, id=live.id, recorded_as=ours.get(live.id)))
    return verdicts


def _mentions(pairs: Sequence[Pair]) -> dict[str, str]:
    """For each ID that is written in the source, the key of an item that holds it."""
    return {
        found.lower(): pair.item.key
        for pair in pairs
        for content in pair.item.parts.values()
        for found in parts.GUID.findall(parts.text_of(content) or "")
    }


def _is_ours(record: Record, live: LiveItem, known: Mapping[str, str]) -> bool:
    """A restore or a killed run records no ID, so a namesake counts if it holds what was sent."""
    if record.id == live.id:
        return record.owned
    if live.parts is None or live.type in kinds.HOLD_DATA:
        return record.id is None
    return record.owned and _untouched(record, parts.normal(live.parts), known)


def companions(owners: Sequence[LiveItem], workspace: Sequence[LiveItem]) -> set[str]:
    """The IDs of the items that Fabric made along with the owners."""
    keys = {owner.key for owner in owners}
    return {
        live.id
        for live in workspace
        if any(f"{live.name}.{kind}" in keys for kind in kinds.COMPANIONS.get(live.type, ()))
    }


def _history(record: Record | None) -> list[Record]:
    """What was deployed, and what an unfinished run may have made of it."""
    return [] if record is None else [record, record.begun.goal] if record.begun else [record]


def _untouched(record: Record, found: parts.Parts, known: Mapping[str, str]) -> bool:
    if record.id is None and record.begun and record.begun.hollow:
        return True  # the run died as Fabric made the empty item, so nothing was read back
    return any(
        parts.fingerprint(found, values) in (past.seen, past.source)
        for past in _history(record)
        for values in (past.values, {t: known.get(t, old) for t, old in past.values.items()})
    )
