"""What Delta has no place for. It is recorded in small JSON files, and not enforced.

A table's record lies in its folder, so it moves with it. It holds an entry for each recent set of
columns, and is written before the Delta commit. Whether or not that commit follows, and after a
restore too, the entry that fits the table is there.
"""

from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec.structs import replace

from lely.errors import Place
from lely.toolkit.files import read_bytes, write_file
from stevin.errors import BackendError
from stevin.model.evolution import in_order
from stevin.model.parsing import with_texts_of
from stevin.model.relations import Relation, Table
from stevin.model.state import digest, from_data, to_data
from stevin.model.types import Column, Frozen, by_name, folded, walk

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


def load(path: Path, kind: type[T]) -> T:
    try:
        return from_data(msgspec.json.decode(read_bytes(path, 1 << 28)), kind)
    except ValueError as error:
        raise BackendError(
            f"this stevin cannot read the record: {error}", place=Place(str(path))
        ) from None


def save(path: Path, record: Frozen) -> None:
    write_file(path, msgspec.json.encode(to_data(record)))


def _entries(folder: Path) -> dict[str, Table]:
    return (
        load(folder / TABLE_RECORD, TableRecord).entries if (folder / TABLE_RECORD).exists() else {}
    )


def _shape(table: Table) -> str:
    return digest([folded(path) for path, _ in walk(table.columns)])


def completed(delta: Table, folder: Path) -> Table:
    """What Delta says of a table, with what was recorded beside it."""
    if not (entries := _entries(folder)):
        return delta
    latest = [*entries.values()][-1]
    record = entries.get(_shape(delta), latest)
    recorded = by_name(record.columns)

    def column(it: Column) -> Column:
        if not (more := recorded.get(it.name.lower())):
            return it
        return replace(
            more,
            name=it.name,
            type=with_texts_of(it.type, more.type),
            nullable=it.nullable,
            comment=it.comment,
            generated=it.generated or more.generated,
        )

    constraints = {c.name.lower(): c for c in (*record.constraints, *delta.constraints)}
    return replace(
        record,
        name=delta.name,
        columns=tuple(map(column, delta.columns)),
        comment=delta.comment,
        partitioned_by=delta.partitioned_by,
        properties={**record.properties, **delta.properties},
        constraints=in_order(constraints.values()),
        tags=latest.tags,
        grants=latest.grants,
        owner=latest.owner,
    )


def record(table: Table, delta: Table, folder: Path) -> None:
    """Note what `table` has beyond `delta`, which is the part that Delta is about to hold."""
    held = by_name(delta.columns)
    beyond = replace(
        table,
        columns=tuple(
            replace(c, renamed_from=None) for c in table.columns if c != held[c.name.lower()]
        ),
        comment=None,
        properties={k: v for k, v in table.properties.items() if k not in delta.properties},
        constraints=tuple(c for c in table.constraints if c not in delta.constraints),
    )
    old = _entries(folder)
    kept = [(shape, entry) for shape, entry in old.items() if shape != _shape(table)]
    entries = dict([*kept[1 - _MOST_ENTRIES :], (_shape(table), beyond)])
    if [*entries.items()] != [*old.items()]:
        save(folder / TABLE_RECORD, TableRecord(1, entries))
