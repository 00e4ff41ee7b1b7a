"""What Delta has no place for. It is recorded in small JSON files, and not enforced.

A table's record lies in its folder, so it moves with it. It holds an entry for each recent set of
columns, and is written before the Delta commit. Whether or not that commit follows, and after a
restore too, the entry that fits the table is there.
"""

from typing import Literal, TypeVar

import msgspec
from msgspec.structs import replace

from lely.errors import Place
from lely.toolkit.stores import Store, Stored
from stevin.errors import BackendError
from stevin.model.evolution import in_order
from stevin.model.parsing import with_texts_of
from stevin.model.relations import Relation, Table
from stevin.model.state import digest, from_data, to_data
from stevin.model.types import Column, Frozen, by_name, folded, walk, without_former_names

T = TypeVar("T")
TABLE_RECORD = "_stevin.json"
_MOST_ENTRIES = 20


class ObjectRecord(Frozen, frozen=True):
    version: Literal[1]
    object: Relation


class TableRecord(Frozen, frozen=True):
    version: Literal[1]
    #: By a digest of the columns' names, the newest last.
    entries: dict[str, Table]
    #: CHECKs that another engine put in the log. Taken off for a change, they go back there.
    foreign_checks: tuple[str, ...] = ()


NO_RECORD = TableRecord(1, {})


def load(store: Store, key: str, kind: type[T]) -> T | None:
    stored = store.read(key)
    return decoded(stored, store, key, kind) if stored else None


def decoded(stored: Stored, store: Store, key: str, kind: type[T]) -> T:
    try:
        return from_data(msgspec.json.decode(stored.content), kind)
    except ValueError as error:
        place = Place(store.at(key).location)
        raise BackendError(f"this stevin cannot read the record: {error}", place=place) from None


def encoded(record: Frozen) -> bytes:
    return msgspec.json.encode(to_data(record))


def save(store: Store, key: str, record: Frozen) -> None:
    store.write(key, encoded(record))


def _shape(table: Table) -> str:
    return digest([folded(path) for path, _ in walk(table.columns)])


def completed(logged: Table, record: TableRecord) -> Table:
    """What the log says of a table, with what was recorded beside it."""
    if not record.entries:
        return logged
    latest = [*record.entries.values()][-1]
    entry = record.entries.get(_shape(logged), latest)
    recorded = by_name(entry.columns)

    def complete(column: Column) -> Column:
        if not (more := recorded.get(column.name.lower())):
            return column
        return replace(
            column,
            type=with_texts_of(column.type, more.type),
            tags=more.tags,
            mask=more.mask,
            identity=column.identity or more.identity,
            generated=column.generated or more.generated,
            default=column.default or more.default,
        )

    constraints = {c.name.lower(): c for c in (*entry.constraints, *logged.constraints)}
    return replace(
        entry,
        name=logged.name,
        columns=tuple(map(complete, logged.columns)),
        comment=logged.comment,
        partitioned_by=logged.partitioned_by,
        cluster_by=logged.cluster_by or entry.cluster_by,
        properties={**entry.properties, **logged.properties},
        constraints=in_order(constraints.values()),
        tags=latest.tags,
        grants=latest.grants,
        owner=latest.owner,
    )


def with_entry(record: TableRecord, table: Table, logged: Table, before: Table) -> TableRecord:
    """The record with what `table` has beyond `logged`, which the log is about to hold."""
    entry = _beyond(table, logged)
    nothing = Table(name=table.name)
    if not record.entries and entry == nothing:
        return record
    # A table that had no record needs an empty entry, for a restore to come back to.
    old = record.entries or {_shape(before): nothing}
    kept = [(shape, other) for shape, other in old.items() if shape != _shape(table)]
    return replace(record, entries=dict([*kept[1 - _MOST_ENTRIES :], (_shape(table), entry)]))


def _beyond(table: Table, logged: Table) -> Table:
    held = by_name(logged.columns)
    columns = []
    for column in table.columns:
        column, in_log = (
            replace(without_former_names(column), using=None),
            held[column.name.lower()],
        )
        if column != in_log:
            parts = ("identity", "generated", "default")
            columns.append(
                replace(column, **{part: None for part in parts if getattr(in_log, part)})
            )
    checks = {check.name.lower() for check in logged.constraints}
    return replace(
        table,
        columns=tuple(columns),
        comment=None,
        partitioned_by=None,
        cluster_by=() if logged.cluster_by else table.cluster_by,
        properties={k: v for k, v in table.properties.items() if k not in logged.properties},
        constraints=tuple(c for c in table.constraints if c.name.lower() not in checks),
    )
