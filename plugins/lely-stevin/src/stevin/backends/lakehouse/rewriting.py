"""Carrying out a change of rows in one commit, while others go on writing.

The table's files are converted in pieces. When another writer commits first, the files that it
added are converted too, the pieces whose files it removed are done again, and the commit is tried
anew. So the commit always stands for the whole table as the version before it has it.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from lely.errors import LelyError
from lely.toolkit.threads import each
from stevin.backends.lakehouse.definitions import Definition
from stevin.backends.lakehouse.delta.arrow_types import TableSchema
from stevin.backends.lakehouse.delta.commits import LogCleaned, is_on, removal
from stevin.backends.lakehouse.delta.log import FileKey, Json, TableVersion
from stevin.backends.lakehouse.delta.partitions import Partition, partition_of
from stevin.backends.lakehouse.delta.reading import read_file, row_count
from stevin.backends.lakehouse.delta.schema import FIELD_ID, PHYSICAL_NAME
from stevin.backends.lakehouse.delta.writing import FileWriter
from stevin.backends.lakehouse.properties import APPEND_ONLY, CHANGE_FEED
from stevin.backends.lakehouse.row_changes import RowChange
from stevin.errors import BackendError

#: Of source files, for one piece. Larger when rows are sorted anew, or each piece would add a
#: small file to every partition.
_PIECE_BYTES = 64 << 20
_SORTED_PIECE_BYTES = 1 << 30
_PIECES_AT_ONCE = 4
_CHANGE_TYPE = "_change_type"


class Committing(Protocol):
    version: TableVersion
    may_have_committed: bool

    def commit(
        self, operation: str, prepare: Callable[[TableVersion], list[Json]]
    ) -> list[int]: ...


@dataclass
class _Piece:
    sources: dict[FileKey, Json]
    #: Empty if no row of the sources changes.
    actions: list[Json] = field(default_factory=list)


class Rewriting:
    def __init__(self, change: RowChange, old: Definition, new: Definition) -> None:
        self._change, self._old, self._new = change, old, new
        self._source = TableSchema.of(old.metadata, old.fields)
        self._target = TableSchema.of(new.metadata, new.fields)
        self._keeps_partitions = not change.repartitions
        self._feeds_changes = bool(change.condition) and is_on(old.settings, CHANGE_FEED)
        self._pieces: list[_Piece] = []
        self._inserts: list[Json] | None = None
        self._replaced: set[FileKey] | None = None
        _check_untouched_types(change, self._source, self._target)

    def run(self, table: Committing) -> list[int]:
        """Gives the versions made. Files that no commit lists are deleted."""
        with tempfile.TemporaryDirectory(prefix="stevin-") as scratch:
            self._writer = FileWriter(table.version.store, self._new.settings, Path(scratch))
            try:
                versions = table.commit(self._change.name, self._actions)
            except LogCleaned:
                with suppress(LelyError):
                    files = table.version.latest().files.values()
                    self._writer.delete_all_but(add["path"] for add in files)
                raise
            except BaseException:
                if not table.may_have_committed:  # otherwise it may yet arrive, and needs its files
                    self._writer.delete_all_but(())
                raise
        actions = [*(self._inserts or ()), *(a for piece in self._pieces for a in piece.actions)]
        self._writer.delete_all_but(body["path"] for action in actions for body in action.values())
        return versions

    def _actions(self, base: TableVersion) -> list[Json]:
        actions = self._replacing(base) if self._change.inserts else self._converting(base)
        if self._change.name == "OPTIMIZE":
            actions = [{k: body | {"dataChange": False}} for a in actions for k, body in a.items()]
        elif is_on(self._old.settings, APPEND_ONLY) and any("remove" in a for a in actions):
            raise BackendError("the table is append-only")
        return [*self._new.actions_since(self._old), *actions]

    def _replacing(self, base: TableVersion) -> list[Json]:
        """A seed, or an INSERT."""
        if self._inserts is None:
            rows = self._change.inserted(self._target)
            files = self._writer.write([rows], self._target, None)
            _check_count(sum(count for _, count in files), rows.num_rows)
            self._inserts = [{"add": add} for add, _ in files]
        if self._change.appends:
            return self._inserts
        if self._replaced is None:
            self._replaced = set(base.files)
        if base.files.keys() - self._replaced:
            raise BackendError(
                "another writer added rows just as the seed was to replace all of them",
                suggestion="Plan again, and consent if those rows may go too.",
            )
        return [*map(removal, base.files.values()), *self._inserts]

    def _converting(self, base: TableVersion) -> list[Json]:
        self._pieces = [p for p in self._pieces if p.sources.keys() <= base.files.keys()]
        done = {key for piece in self._pieces for key in piece.sources}
        files = {key: add for key, add in base.files.items() if key not in done}
        at_once = min(os.cpu_count() or 1, _PIECES_AT_ONCE)
        if self._change.condition:
            matches = each(lambda add: self._has_match(base, add), files.values(), at_once)
            unchanged = [key for key, match in zip(files, matches, strict=True) if not match]
            self._pieces += [_Piece({key: files.pop(key)}) for key in unchanged]
        self._pieces += each(
            lambda group: self._convert(base, *group), self._groups(files), at_once
        )
        return [action for piece in self._pieces for action in piece.actions]

    def _has_match(self, base: TableVersion, add: Json) -> bool:
        condition = self._change.condition
        assert condition
        batches = read_file(base.store, add, self._source, condition.reads)
        return any(condition.mask(batch).true_count for batch in batches)

    def _groups(self, files: dict[FileKey, Json]) -> Iterator[tuple[Partition | None, _Piece]]:
        """Where rows stay in their partition, its texts stay too, whatever zone they were in."""
        partitions: dict[Partition | None, list[FileKey]] = defaultdict(list)
        for key, add in files.items():
            partitions[partition_of(add, self._source) if self._keeps_partitions else None].append(
                key
            )
        sorts = self._target.partition_columns and not self._keeps_partitions
        limit = _SORTED_PIECE_BYTES if sorts else _PIECE_BYTES
        for partition, keys in partitions.items():
            piece, size = _Piece({}), 0
            for key in keys:
                if piece.sources and size + files[key]["size"] > limit:
                    yield partition, piece
                    piece, size = _Piece({}), 0
                piece.sources[key] = files[key]
                size += files[key]["size"]
            yield partition, piece

    def _convert(self, base: TableVersion, partition: Partition | None, piece: _Piece) -> _Piece:
        change, adds = self._change, list(piece.sources.values())
        expected = sum(row_count(base.store, add) for add in adds)

        def source() -> Iterator[Any]:
            for add in adds:
                yield from read_file(base.store, add, self._source)

        def converted() -> Iterator[Any]:
            nonlocal expected
            for batch in source():
                mask = change.condition.mask(batch) if change.condition else None
                if mask is not None and change.deletes:
                    expected -= mask.true_count
                    yield batch.filter(pc.invert(mask))
                else:
                    yield self._updated_where(batch, mask)

        files = self._writer.write(converted(), self._target, partition)
        _check_count(sum(count for _, count in files), expected)
        piece.actions = [*map(removal, adds), *({"add": add} for add, _ in files)]
        if self._feeds_changes:
            piece.actions += self._change_files(source(), partition)
        return piece

    def _updated_where(self, batch: Any, mask: Any) -> Any:
        """The other rows are not evaluated, so they cannot fail. All keep their order."""
        if mask is None or not mask.false_count:
            return self._change.updated(batch, self._target)
        if not mask.true_count:
            return batch
        parts = [
            batch.filter(pc.invert(mask)),
            self._change.updated(batch.filter(mask), self._target),
        ]
        return pa.concat_batches(parts).take(pc.sort_indices(pc.sort_indices(mask)))

    def _change_files(self, batches: Iterator[Any], partition: Partition | None) -> list[Json]:
        """For the change feed, which would otherwise get every row of each file twice."""
        change = self._change
        mapping = {PHYSICAL_NAME: _CHANGE_TYPE, FIELD_ID: 2**31 - 1}
        kind = {"name": _CHANGE_TYPE, "type": "string", "nullable": True, "metadata": mapping}
        schema = TableSchema.of(self._new.metadata, [*self._new.fields, kind])

        def labelled(batch: Any, label: str) -> Any:
            return batch.append_column(_CHANGE_TYPE, pa.repeat(label, batch.num_rows))

        def changes() -> Iterator[Any]:
            assert change.condition
            for batch in batches:
                rows = batch.filter(change.condition.mask(batch))
                yield labelled(rows, "delete" if change.deletes else "update_preimage")
                if rows.num_rows and not change.deletes:
                    yield labelled(change.updated(rows, self._target), "update_postimage")

        files = self._writer.write(changes(), schema, partition, "_change_data")
        kept = ("path", "partitionValues", "size")
        return [
            {"cdc": {key: add[key] for key in kept} | {"dataChange": False}} for add, _ in files
        ]


def _check_count(written: int, expected: int) -> None:
    if written != expected:
        raise BackendError(f"the new files have {written:,} rows where {expected:,} were expected")


def _check_untouched_types(change: RowChange, source: TableSchema, target: TableSchema) -> None:
    def comparable(kind: Any) -> Any:
        """Comments and NOT NULL may change along with the rows."""
        if isinstance(kind, str):
            return kind
        if kind["type"] == "struct":
            return [(inner["name"], comparable(inner["type"])) for inner in kind["fields"]]
        return {key: comparable(value) for key, value in kind.items() if key.endswith("Type")}

    before = {column["name"].lower(): column["type"] for column in source.fields}
    for column in target.fields:
        name = column["name"].lower()
        if name not in change.touched and comparable(column["type"]) != comparable(before[name]):
            raise BackendError(f"the type of {column['name']} would change, which was not planned")
