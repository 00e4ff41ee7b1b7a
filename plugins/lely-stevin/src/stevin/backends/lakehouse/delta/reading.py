"""The rows of a table's files, a batch at a time."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from lely.toolkit import stopping
from lely.toolkit.stores import Store, is_url
from lely.toolkit.threads import each
from stevin.backends.lakehouse.delta.arrow_types import TableSchema, UnprovenFile, arrow_type
from stevin.backends.lakehouse.delta.log import Json, TableVersion
from stevin.backends.lakehouse.delta.parquet import parquet_file
from stevin.backends.lakehouse.delta.partitions import parsed, partition_of

_BATCH_BYTES = 8 << 20
_FOOTERS_AT_ONCE = 16
#: From 1582-10-15 and 1900-01-01 on, Spark's two calendars agree.
_FIRST_SAFE_DAY = -141_427
_FIRST_SAFE_MICROSECOND = -2_208_988_800_000_000


def data_key(store: Store, add: Json) -> str:
    """The file's place in the table's folder."""
    key = unquote(add["path"])
    if is_url(add["path"]) or key.startswith("/"):
        inside = f"{store.location.strip('/')}/"
        key = key.removeprefix("file:").lstrip("/")
        if not key.startswith(inside):
            raise UnprovenFile("lies outside the table's folder, as in a shallow clone")
        key = key.removeprefix(inside)
    if ".." in key.split("/"):
        raise UnprovenFile("lies outside the table's folder")
    return key


def read_file(
    store: Store, add: Json, schema: TableSchema, names: Collection[str] | None = None
) -> Iterator[Any]:
    """With all of the table's columns, or with those whose names in lower case are given."""
    fields = [f for f in schema.fields if names is None or f["name"].lower() in names]
    with naming_file(add), parquet_file(store, data_key(store, add)) as file:
        batches = _batches(file, add, schema, fields)
        if vector := add.get("deletionVector"):
            batches = _without_deleted(batches, store, vector)
        is_legacy = _has_legacy_calendar(file)
        for batch in batches:
            stopping.check()
            if is_legacy and any(map(_has_early_time, _stored_columns(batch, schema))):
                raise UnprovenFile(
                    "has dates before 1582 or times before 1900 in Spark's legacy calendar"
                )
            yield batch


def check_files(version: TableVersion) -> None:
    """Raise `UnprovenFile` if reading would. Few files need more than their footer for that."""
    schema, files = TableSchema.of(version.metadata, version.fields), version.files.values()
    each(lambda add: _check_file(version.store, add, schema), files, _FOOTERS_AT_ONCE)


def _check_file(store: Store, add: Json, schema: TableSchema) -> None:
    with naming_file(add), parquet_file(store, data_key(store, add)) as file:
        in_file = file.schema_arrow
        positions = schema.positions(schema.data_fields, in_file)
        for field, position in zip(schema.data_fields, positions, strict=True):
            if position is not None:
                schema.conformed(pa.nulls(0, in_file.field(position).type), field["type"])
        for field, text in zip(schema.partition_fields, partition_of(add, schema), strict=True):
            parsed(text, field)
        # Only the values show whether these are the same in Delta's calendar and microseconds.
        is_doubtful = _has_legacy_calendar(file) or any("[ns" in str(f.type) for f in in_file)
    times = {
        f.name.lower() for f in schema.logical if re.search(r"date32|timestamp\[", str(f.type))
    }
    if is_doubtful and times:
        for _ in read_file(store, add, schema, times):
            pass


def row_count(store: Store, add: Json) -> int:
    """From the footer and the log, without reading a row."""
    with naming_file(add), parquet_file(store, data_key(store, add)) as file:
        deleted = (add.get("deletionVector") or {}).get("cardinality", 0)
        return int(file.metadata.num_rows - deleted)


@contextmanager
def naming_file(add: Json) -> Iterator[None]:
    try:
        yield
    except UnprovenFile as error:
        raise UnprovenFile(
            f"the file {unquote(add['path'])} {error.message}",
            suggestion="Use a `spark` target for this table.",
        ) from None


def _batches(file: Any, add: Json, schema: TableSchema, fields: list[Json]) -> Iterator[Any]:
    texts = zip(schema.partition_fields, partition_of(add, schema), strict=True)
    constants = {field["name"]: parsed(text, field) for field, text in texts if field in fields}
    in_file = file.schema_arrow
    sources = {
        field["name"]: in_file.field(position).name
        for field, position in zip(fields, schema.positions(fields, in_file), strict=True)
        if position is not None and field["name"] not in constants
    }

    def column(batch: Any, field: Json) -> Any:
        if field["name"] in constants:
            return pa.repeat(constants[field["name"]], batch.num_rows)
        if field["name"] in sources:
            return schema.conformed(batch.column(sources[field["name"]]), field["type"])
        return pa.nulls(batch.num_rows, arrow_type(field["type"]))

    names = [field["name"] for field in fields]
    # One row group at a time, or Arrow would hold on to all that it has read of the file.
    for group in range(file.num_row_groups):
        size = _batch_rows(file.metadata.row_group(group), len(schema.fields))
        for batch in file.iter_batches(size, [group], list(sources.values()), use_threads=False):
            arrays = [column(batch, field) for field in fields]
            # A batch without columns would have no rows to count.
            yield pa.record_batch(arrays or [pa.nulls(batch.num_rows)], names=names or [""])


def _batch_rows(group: Any, columns: int) -> int:
    row_bytes = max(group.total_byte_size // max(group.num_rows, 1), 16 * columns)
    return int(min(max(_BATCH_BYTES // row_bytes, 1), 1 << 17))


def _without_deleted(batches: Iterator[Any], store: Store, vector: Json) -> Iterator[Any]:
    from stevin.backends.lakehouse.delta.deletion_vectors import deleted_rows, kept_rows

    deleted, start = deleted_rows(store, vector), 0
    for batch in batches:
        yield batch.filter(kept_rows(deleted, start, batch.num_rows))
        start += batch.num_rows


def _has_legacy_calendar(file: Any) -> bool:
    footer = file.metadata.metadata or {}
    if any(key.startswith(b"org.apache.spark.legacy") for key in footer):
        return True
    if version := footer.get(b"org.apache.spark.version"):
        return bool(version.startswith((b"1.", b"2.", b"3.0.")))
    return b"org.apache.spark.sql.parquet.row.metadata" in footer  # before Spark 2.4


def _stored_columns(batch: Any, schema: TableSchema) -> list[Any]:
    partitions = {field["name"] for field in schema.partition_fields}
    return [batch.column(name) for name in batch.schema.names if name not in partitions]


def _has_early_time(array: Any) -> bool:
    if pa.types.is_struct(array.type):
        return any(map(_has_early_time, array.flatten()))
    if pa.types.is_list(array.type) or pa.types.is_map(array.type):
        return _has_early_time(array.values)
    if pa.types.is_date(array.type):
        return bool(pc.less(array.view(pa.int32()), _FIRST_SAFE_DAY).true_count)
    if pa.types.is_timestamp(array.type) and array.type.tz:
        return bool(pc.less(array.view(pa.int64()), _FIRST_SAFE_MICROSECOND).true_count)
    return False
