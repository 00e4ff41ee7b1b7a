"""The source, the workspace and the last deployment, compared. Nothing here does I/O."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from lely.model import Cause, Change
from lely_fabric import kinds, parts
from lely_fabric.model import Aspect, LiveItem, Record, SourceItem, Verdict, token
from lely_fabric.ordering import ordered

Records = Mapping[str, Record]

_WHY: dict[Cause, str] = {
    "source": "changed in the source",
    "target": "changed in the workspace",
    "both": "changed on both sides",
    "unknown": "differs, with no record of why",
    "unchecked": "cannot be read, and is not recorded as deployed",
}
_LABELS: tuple[Aspect, ...] = ("name", "description", "folder")


def compare(
    source: Sequence[SourceItem], workspace: Sequence[LiveItem], records: Records | None = None
) -> list[Verdict]:
    """A verdict on every item, in the order of deployment. `records` is None without a state."""
    pairs = paired(source, workspace, records or {})
    verdicts = ordered(source, workspace, [pair.verdict(records is not None) for pair in pairs])
    return verdicts + leftovers(pairs, workspace, records or {})


@dataclass
class Pair:
    """A source item, with its counterpart in the workspace and its record."""

    item: SourceItem
    recorded_as: str | None
    record: Record | None
    live: LiveItem | None = None
    #: What each token stands for now. All pairs share it.
    known: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def values(self) -> dict[str, str]:
        return {t: self.known[t] for t in self.item.references if t in self.known}

    @cached_property
    def source(self) -> str:
        return self.item.digest

    @cached_property
    def wanted(self) -> parts.Parts:
        return parts.normal(parts.filled(self.item.parts, self.values))

    @cached_property
    def found(self) -> parts.Parts | None:
        return None if not self.live or self.live.parts is None else parts.normal(self.live.parts)

    @property
    def same_definition(self) -> bool:
        """Whether it is as the source says, or as Fabric stored this very source."""
        if self.found is None:
            return False
        return self.found == self.wanted or (
            self.record is not None
            and (self.record.source, self.record.seen)
            == (self.source, parts.fingerprint(self.found, self.values))
        )

    def verdict(self, has_state: bool) -> Verdict:
        item, live = self.item, self.live
        if item.problems:
            return Verdict(item.key, "blocked", "; ".join(item.problems), id=live and live.id)
        goal = Record(item.type, item.name, item.folder, item.description, source=self.source)
        base = Verdict(item.key, None, recorded_as=self.recorded_as)
        base = replace(base, goal=replace(goal, setup=item.setup))
        verdict = self._existing(base, live) if live else self._absent(base, has_state)
        begun = self.record and self.record.begun
        verdict = replace(verdict, resumed=bool(begun))
        if begun and verdict.cause in (None, "source") and begun.goal.same_source(verdict.goal):
            # The very change that was approved, so that its plan file can be applied again.
            summary = "a run that was deploying it did not finish"
            return replace(verdict, cause="source", summary=summary, change=begun.change)
        return verdict

    def _absent(self, base: Verdict, has_state: bool) -> Verdict:
        item, record = self.item, self.record
        cause: Cause
        if record is None or record.id is None:
            cause, why = ("source" if has_state else "missing"), "not in the workspace"
        elif record.same_source(base.goal):
            cause, why = "missing", "deleted from the workspace"
        else:
            cause, why = "both", "deleted from the workspace, and changed in the source"
        detail = [f"folder: {item.folder}"] if item.folder else []
        if item.parts:
            detail.append(f"{', '.join(sorted(item.parts))} ({self.source[:12]})")
        change = Change(item.key, "create", f"create {item.key}", False, (*detail, *self._setup()))
        return replace(base, cause=cause, summary=why, change=change)

    def _existing(self, base: Verdict, live: LiveItem) -> Verdict:
        assert base.goal
        item, record = self.item, self.record
        causes = dict(self._causes(live))
        owned = (record is not None and is_ours(record, live, self.known)) or (
            "definition" in causes and item.type not in kinds.HOLD_DATA
        )
        seen = "" if self.found is None else parts.fingerprint(self.found, self.values)
        base = replace(
            base,
            id=live.id,
            unchecked=live.unread if self.found is None else None,
            goal=replace(base.goal, id=live.id, owned=owned, seen=seen, values=self.values),
        )
        if not causes:
            return base
        distinct = set(causes.values())
        cause = distinct.pop() if len(distinct) == 1 else "both" if record else "unknown"
        unseen = "definition" in causes and self.found is None
        verb = {("name",): "rename", ("folder",): "move"}.get(tuple(map(str, causes)), "update")
        change = Change(
            item.key,
            "update",
            f"{verb} {item.key}: {_WHY[cause]}",
            destructive=unseen or cause in ("both", "unknown"),
            detail=tuple(self._detail(live, causes)),
        )
        summary = f"{_WHY[cause]}: {', '.join(causes)}"
        return replace(base, cause=cause, summary=summary, change=change, aspects=tuple(causes))

    def _causes(self, live: LiveItem) -> Iterator[tuple[Aspect, Cause]]:
        item, record = self.item, self.record
        for aspect in _LABELS:
            wanted, found = getattr(item, aspect), getattr(live, aspect)
            if wanted != found and (aspect, item.type) != ("folder", "KQLDatabase"):
                ours = [getattr(past, aspect) for past in _history(record)]
                yield aspect, _cause(wanted not in ours[:1], found not in ours, record)
        in_source = record is None or record.source != self.source
        if self.found is not None and not self.same_definition:
            touched = record is None or not _untouched(record, self.found, self.known)
            yield "definition", _cause(in_source, touched, record)
        elif self.found is None and item.parts and in_source:
            yield "definition", "source" if record else "unchecked"
        elif self.found is None and record and len(self.values) < len(item.references):
            yield "definition", "source"  # something that it refers to is created again
        if record and record.setup != item.setup:
            yield "setup", "source"

    def _detail(self, live: LiveItem, aspects: Collection[Aspect]) -> Iterator[str]:
        for aspect in _LABELS:
            if aspect in aspects:
                yield f"{aspect}: '{getattr(live, aspect)}' becomes '{getattr(self.item, aspect)}'"
        if "definition" in aspects and self.found is None:
            yield f"sends {self.source[:12]} unseen, since {live.unread}"
        elif "definition" in aspects and self.found is not None:
            # Names, not IDs: the lines are then the same before and after those items exist.
            names = {t: f"<{to.attribute} of {to.key}>" for t, to in self.item.references.items()}
            names |= {value: names[t] for t, value in self.values.items()}
            old, new = (parts.filled(side, names) for side in (self.found, self.wanted))
            for path in sorted(old.keys() | new.keys()):
                if old.get(path) != new.get(path):
                    private = path in self.item.private
                    yield from parts.describe(path, old.get(path), new.get(path), private=private)
        if "definition" in aspects or "setup" in aspects:
            yield from self._setup()

    def _setup(self) -> Iterator[str]:
        if self.item.type == "Environment" and self.item.parts:
            yield "then publishes it"
        if self.item.setup.value_set:
            yield f"then activates the value set {self.item.setup.value_set}"
        for connection in self.item.setup.connections:
            yield f"then binds it to the connection {connection}"


def paired(
    source: Sequence[SourceItem], workspace: Sequence[LiveItem], records: Records
) -> list[Pair]:
    """An item is found by the ID that it was given, else by a name that it had or has."""
    identities = {item.identity for item in source}
    spare = {record.key: at for at, record in records.items() if at not in identities}
    known: dict[str, str] = {}
    pairs = []
    for item in source:
        at = item.identity if item.identity in records else spare.get(item.key)
        pairs.append(Pair(item, at, records[at] if at else None, known=known))
    free = {live.id: live for live in workspace}
    ids = {live.key: live.id for live in workspace}
    for candidate in (
        lambda pair: pair.record and pair.record.id,
        lambda pair: pair.record and ids.get(pair.record.key),
        lambda pair: ids.get(pair.item.key),
    ):
        for pair in pairs:
            pair.live = pair.live or free.pop(candidate(pair), None)
    for pair in pairs:
        if pair.live:
            attributes = {"id": pair.live.id, **pair.live.attributes}
            known |= {pair.item.token(name): value for name, value in attributes.items()}
    return pairs


def departed(
    pairs: Sequence[Pair], workspace: Sequence[LiveItem], records: Records
) -> Iterator[tuple[str, LiveItem]]:
    """The items that are recorded and have left the source, each with its record's identity."""
    kept = {pair.recorded_as for pair in pairs}
    taken = {pair.live.id for pair in pairs if pair.live}
    free = {live.id: live for live in workspace if live.id not in taken}
    ids = {live.key: live.id for live in workspace}
    recorded = {record.id for record in records.values()}
    for at, record in records.items():
        namesake = ids.get(record.key)
        live = free.get(record.id or "") or (namesake not in recorded and free.get(namesake or ""))
        if live and at not in kept:
            yield at, live


def leftovers(
    pairs: Sequence[Pair], workspace: Sequence[LiveItem], records: Records
) -> list[Verdict]:
    """What the source does not have: to be deleted if it is ours, and else unmanaged."""
    ids = {live.key: live.id for live in workspace}
    known = {
        token(at, "id"): ids[record.key] for at, record in records.items() if record.key in ids
    }
    ours = {
        live.id: at
        for at, live in departed(pairs, workspace, records)
        if is_ours(records[at], live, known)
    }
    taken = {pair.live.id for pair in pairs if pair.live}
    keys = {pair.item.key for pair in pairs}
    automatic = companions(workspace, workspace) - ours.keys()
    rest = [
        live
        for live in sorted(workspace, key=lambda live: (-kinds.rank(live.type), live.name))
        if live.id not in taken and live.id not in automatic and live.type != "SQLEndpoint"
    ]
    # Deleting an eventhouse would take its databases along.
    staying = [live for live in rest if live.id not in ours] + [p.live for p in pairs if p.live]
    holding = {live.parent: live.key for live in staying}
    verdicts = []
    for live in rest:
        key = f"{live.key}#{live.id}" if live.key in keys else live.key
        if live.id not in ours:
            verdicts.append(Verdict(key, "unmanaged", "in the workspace, not in the source"))
        elif live.id in holding:
            verdicts.append(Verdict(key, "unmanaged", f"kept, since it holds {holding[live.id]}"))
        else:
            loss = ", with all of its data" if live.type in kinds.HOLD_DATA else ""
            change = Change(key, "delete", f"delete {live.key}{loss}", detail=(f"id: {live.id}",))
            summary = "removed from the source"
            verdicts.append(
                Verdict(key, "source", summary, change, id=live.id, recorded_as=ours[live.id])
            )
    return verdicts


def is_ours(record: Record, live: LiveItem, known: Mapping[str, str]) -> bool:
    """`restore` records no new ID, so a namesake counts if it holds just what was deployed."""
    if record.id in (live.id, None):
        return record.owned
    if live.parts is None or live.type in kinds.HOLD_DATA:
        return False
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


def _cause(in_source: bool, in_workspace: bool, record: Record | None) -> Cause:
    if record is None:
        return "unknown"
    return "target" if not in_source else "both" if in_workspace else "source"
