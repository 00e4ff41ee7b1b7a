"""Writing data files. Each is read back and held to its rows before it goes into the table."""

import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from lely.errors import LelyError
from lely.toolkit.stores import Folder, Store
from stevin.backends.lakehouse.delta.arrow_types import TableSchema
from stevin.backends.lakehouse.delta.commits import now_ms
from stevin.backends.lakehouse.delta.digests import Digest
from stevin.backends.lakehouse.delta.log import Json
from stevin.backends.lakehouse.delta.partitions import Partition, buffered, by_partition
from stevin.backends.lakehouse.delta.reading import read_file
from stevin.backends.lakehouse.delta.statistics import Statistics
from stevin.errors import BackendError
from stevin.model.state import NULL_PARTITIONS

_ROW_GROUP_BYTES = 32 << 20
#: Without this key, Spark 3 does not know the calendar, and refuses to read early dates.
_FOOTER = {"org.apache.spark.version": "3.5.0"}
_LONGEST_FOLDER_NAME = 200


class FileWriter:
    """Safe to call from several threads. It remembers its files, so that none is left behind."""

    def __init__(self, store: Store, settings: Json, scratch: Path) -> None:
        self._store, self._settings, self._scratch = store, settings, scratch
        self._keys: set[str] = set()

    def write(
        self,
        batches: Iterable[Any],
        schema: TableSchema,
        partition: Partition | None,
        folder: str = "",
    ) -> list[tuple[Json, int]]:
        """An `add` action and a row count for each file. Without `partition`, the rows say."""
        if partition is None and schema.partition_fields:
            parts: Iterable[tuple[Partition, Iterable[Any]]] = by_partition(
                batches, schema, self._scratch / f"{uuid.uuid4()}.arrow"
            )
        else:
            parts = [(partition or (), batches)]
        files = (self._write_file(rows, schema, values, folder) for values, rows in parts)
        return [file for file in files if file]

    def delete_all_but(self, paths: Iterable[str]) -> None:
        with suppress(LelyError):  # an error that led here is the one to report
            self._store.delete(self._keys - set(map(unquote, paths)))

    def _write_file(
        self, batches: Iterable[Any], schema: TableSchema, partition: Partition, folder: str
    ) -> tuple[Json, int] | None:
        name = f"part-{uuid.uuid4()}.snappy.parquet"
        draft, digest, statistics = self._scratch / name, Digest(), Statistics(self._settings)
        stored = [field["name"] for field in schema.data_fields]
        try:
            with draft.open("wb") as file, _parquet_writer(file, schema.physical) as writer:
                for table in buffered(batches, _ROW_GROUP_BYTES):
                    rows = table.to_batches()
                    for batch in rows:
                        digest.add(batch)
                    physical = pa.Table.from_batches(
                        _viewed(batch.select(stored), schema.physical) for batch in rows
                    )
                    statistics.add(physical)
                    writer.write_table(physical, row_group_size=physical.num_rows)
                writer.add_key_value_metadata(_FOOTER)
            if not digest.rows:
                return None
            names = map(schema.physical_name, schema.partition_fields)
            add: Json = {"path": name, "partitionValues": dict(zip(names, partition, strict=True))}
            self._check(add, schema, digest)
            key = "/".join(filter(None, (folder, *_folders(add["partitionValues"]), name)))
            add |= {"path": quote(key, safe="/="), "size": draft.stat().st_size}
            self._keys.add(key)  # first, since an upload that fails may have happened
            self._store.upload(key, draft)
        finally:
            draft.unlink(missing_ok=True)
        add |= {"modificationTime": now_ms(), "dataChange": True, "stats": statistics.text()}
        return add, digest.rows

    def _check(self, add: Json, schema: TableSchema, expected: Digest) -> None:
        actual = Digest()
        for batch in read_file(Folder(self._scratch), add, schema):
            actual.add(batch)
        if actual.rows != expected.rows:
            raise BackendError(f"a new file has {actual.rows:,} rows of {expected.rows:,}")
        if columns := actual.differences(expected):
            raise BackendError(f"a new file gives other values of {columns[0]} than were written")


def _viewed(batch: Any, schema: Any) -> Any:
    """The same values, under the names that files have."""
    columns = zip(batch.columns, schema, strict=True)
    return pa.record_batch([array.view(field.type) for array, field in columns], schema=schema)


def _parquet_writer(file: Any, schema: Any) -> Any:
    # Not for floats: Parquet's bounds leave NaN out, so that Spark would skip its row, and a
    # dictionary takes -0.0 for 0.0.
    exact = [
        path
        for field in schema
        for path, kind in _parquet_columns(field.name, field.type)
        if not pa.types.is_floating(kind)
    ]
    return pq.ParquetWriter(
        file,
        schema,
        compression="snappy",
        use_dictionary=exact,
        write_statistics=exact,
        store_schema=False,
        store_decimal_as_integer=True,
    )


def _parquet_columns(path: str, kind: Any) -> Iterator[tuple[str, Any]]:
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _parquet_columns(f"{path}.{field.name}", field.type)
    elif pa.types.is_map(kind):
        yield from _parquet_columns(f"{path}.key_value.key", kind.key_type)
        yield from _parquet_columns(f"{path}.key_value.value", kind.item_type)
    elif pa.types.is_list(kind):
        yield from _parquet_columns(f"{path}.list.element", kind.value_type)
    else:
        yield path, kind


def _folders(values: dict[str, str | None]) -> Iterator[str]:
    """Only a convention: readers take the values from the log."""
    for name, text in values.items():
        folder = f"{quote(name, safe='')}={quote(text or NULL_PARTITIONS[1], safe='')}"
        if len(folder) <= _LONGEST_FOLDER_NAME:
            yield folder
