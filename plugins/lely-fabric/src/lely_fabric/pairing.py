"""Which workspace item and which record belong to each source item. Nothing here does I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from lely_fabric import kinds, parts
from lely_fabric.model import LiveItem, Record, SourceItem, history

Records = Mapping[str, Record]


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
        return {token: self.known[token] for token in self.item.references if token in self.known}

    @cached_property
    def digest(self) -> str:
        return self.item.digest

    @cached_property
    def wanted(self) -> parts.Parts:
        return parts.normal(parts.filled(self.item.parts, self.values))

    @cached_property
    def deployed(self) -> parts.Parts | None:
        return None if not self.live or self.live.parts is None else parts.normal(self.live.parts)

    @property
    def is_namesake(self) -> bool:
        """Under another ID it may be someone else's item, which only has the name of ours."""
        return bool(self.record and self.live and self.record.id not in (None, self.live.id))

    @cached_property
    def is_as_deployed(self) -> bool:
        """Whether nobody has changed its definition since lely sent it."""
        if self.record is None or self.deployed is None:
            return False
        return _is_untouched(self.record, self.deployed, self.known)

    @property
    def same_definition(self) -> bool:
        """Whether it is as the source says, or as Fabric stored this very source."""
        if self.deployed is None:
            return False
        return self.deployed == self.wanted or (
            self.record is not None
            and (self.record.source, self.record.seen)
            == (self.digest, parts.fingerprint(self.deployed, self.values))
        )


def paired(
    source: Sequence[SourceItem], workspace: Sequence[LiveItem], records: Records
) -> list[Pair]:
    """An item is found by the ID that it was given, else by a name that it had or has."""
    identities = {item.identity for item in source}
    spare = {
        record.key: identity for identity, record in records.items() if identity not in identities
    }
    known: dict[str, str] = {}
    pairs = []
    for item in source:
        identity = item.identity if item.identity in records else spare.get(item.key)
        pairs.append(Pair(item, identity, records[identity] if identity else None, known=known))
    free = {live.id: live for live in workspace}
    ids = {live.key: live.id for live in workspace}
    for candidates in (
        [pair.record.id if pair.record else None for pair in pairs],
        [ids.get(f"{pair.item.temporary_name}.{pair.item.type}") for pair in pairs],
        [ids.get(pair.record.key) if pair.record else None for pair in pairs],
        [ids.get(pair.item.key) for pair in pairs],
    ):
        for pair, item_id in zip(pairs, candidates, strict=True):
            pair.live = pair.live or free.pop(item_id or "", None)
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
    for identity, record in records.items():
        namesake = ids.get(record.key)
        live = free.get(record.id or "") or (namesake not in recorded and free.get(namesake or ""))
        if live and identity not in kept:
            yield identity, live


def is_ours(record: Record, live: LiveItem, known: Mapping[str, str]) -> bool:
    """A restore or a killed run records no ID, so a namesake counts if it holds what was sent."""
    if record.id == live.id:
        return record.owned
    if live.parts is None or live.type in kinds.HOLD_DATA:
        return record.id is None
    return record.owned and _is_untouched(record, parts.normal(live.parts), known)


def _is_untouched(record: Record, deployed: parts.Parts, known: Mapping[str, str]) -> bool:
    if record.id is None and record.begun and record.begun.hollow:
        return True  # the run died as Fabric made the empty item, so nothing was read back
    for past in history(record):
        # An item that it refers to may have been created again since, under a new ID.
        current = {token: known.get(token, value) for token, value in past.values.items()}
        for values in (past.values, current):
            if parts.fingerprint(deployed, values) in (past.seen, past.source):
                return True
    return False
