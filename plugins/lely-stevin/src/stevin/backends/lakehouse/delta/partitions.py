"""Partition values, which the log holds as text, and sorting rows into partitions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from stevin.backends.lakehouse.delta.arrow_types import TableSchema, UnprovenFile, arrow_type
from stevin.backends.lakehouse.delta.log import Json
from stevin.errors import BackendError
from stevin.model.state import NULL_PARTITIONS

#: The texts of one partition, in the order of the partition columns.
Partition: TypeAlias = tuple[str | None, ...]

_BUFFER_BYTES = 32 << 20
_FLOAT_TEXTS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def partition_of(add: Json, schema: TableSchema) -> Partition:
    values = {name.lower(): text for name, text in (add.get("partitionValues") or {}).items()}
    texts = (values.get(schema.physical_name(field).lower()) for field in schema.partition_fields)
    return tuple(None if text in NULL_PARTITIONS else text for text in texts)


def has_zone(text: str) -> bool:
    return bool(re.search(r"(Z|:\d\d(\.\d+)?[+-]\d\d:?\d\d)$", text))


def parsed(text: str | None, field: Json) -> Any:
    """As an Arrow scalar. A time without a zone is in UTC, as everywhere in a lakehouse."""
    kind = arrow_type(field["type"])
    try:
        value = pa.scalar(text, pa.string())
        if text and pa.types.is_timestamp(kind):
            value = value.cast(pa.timestamp("us", "UTC" if has_zone(text) else None))
        return value.cast(kind)
    except pa.ArrowException:
        raise UnprovenFile(f"has a value of {field['name']} that is no {field['type']}") from None


def _text(scalar: Any, name: str) -> str | None:
    try:
        value = scalar.as_py()
    except (OverflowError, ValueError):
        message = f"the partition column {name} has a date outside the years 1 to 9999"
        raise BackendError(message) from None
    match value:
        case None:
            return None
        case str() if value in NULL_PARTITIONS:
            raise BackendError(f"the partition column {name} would store '{value}' as NULL")
        case bool():
            return str(value).lower()
        case float():
            text = scalar.cast(pa.string()).as_py()
            return _FLOAT_TEXTS.get(text, text)
        case Decimal():
            return f"{value:f}"
        case datetime() if value.tzinfo:
            return value.replace(tzinfo=None).isoformat("T", "microseconds") + "Z"
        case datetime():
            return value.isoformat(" ", "microseconds")
    return str(value)


def by_partition(
    batches: Iterable[Any], schema: TableSchema, scratch: Path
) -> Iterator[tuple[Partition, Iterator[Any]]]:
    """The rows of one partition after another. They wait on disk, so memory stays flat."""
    names = [field["name"] for field in schema.partition_fields]
    places: dict[Partition, list[int]] = defaultdict(list)
    with scratch.open("wb") as file, pa.ipc.new_file(file, schema.logical) as spill:
        written = 0
        for table in buffered(batches, _BUFFER_BYTES):
            for partition, rows in _split(table, names):
                for batch in rows.to_batches():
                    spill.write_batch(batch)
                    places[partition].append(written)
                    written += 1
    with scratch.open("rb") as spilled:
        reader = pa.ipc.open_file(spilled)
        for partition, numbers in places.items():
            yield partition, map(reader.get_batch, numbers)
    scratch.unlink()


def buffered(batches: Iterable[Any], size: int) -> Iterator[Any]:
    """Tables of about that many bytes, none of them empty."""
    waiting, waiting_bytes = [], 0
    for batch in batches:
        if batch.num_rows:
            waiting.append(batch)
            waiting_bytes += batch.nbytes
        if waiting_bytes >= size:
            yield pa.Table.from_batches(waiting)
            waiting, waiting_bytes = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _split(table: Any, names: list[str]) -> Iterator[tuple[Partition, Any]]:
    # Number each row's combination of values; unlike a comparison, that keeps NULL and NaN apart.
    table, groups = table.combine_chunks(), pa.repeat(0, table.num_rows)
    for name in names:
        codes = table[name].combine_chunks().dictionary_encode(null_encoding="encode").indices
        groups = pc.add(pc.multiply(groups, table.num_rows), codes)
        groups = groups.dictionary_encode().indices.cast(pa.int64())
    order = pc.sort_indices(groups)
    table, start = table.take(order), 0
    for end in pc.run_end_encode(groups.take(order)).run_ends.to_pylist():
        yield tuple(_text(table[name][start], name) for name in names), table[start:end]
        start = end
