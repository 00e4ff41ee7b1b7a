"""Which workspace item and which record belong to each source item. Nothing here does I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from lely_fabric import parts
from lely_fabric.model import LiveItem, Record, SourceItem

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
    for candidates in (
        [pair.record.id if pair.record else None for pair in pairs],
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
    for at, record in records.items():
        namesake = ids.get(record.key)
        live = free.get(record.id or "") or (namesake not in recorded and free.get(namesake or ""))
        if live and at not in kept:
            yield at, live
