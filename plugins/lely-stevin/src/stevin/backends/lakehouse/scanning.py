"""Looking at a table's rows without changing them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

from lely.toolkit.stores import Store
from lely.toolkit.threads import each
from stevin.backends.lakehouse.definitions import Definition
from stevin.backends.lakehouse.delta.arrow_types import TableSchema
from stevin.backends.lakehouse.delta.log import Json, TableVersion
from stevin.backends.lakehouse.delta.partitions import has_zone, partition_of
from stevin.backends.lakehouse.delta.reading import read_file
from stevin.backends.lakehouse.evaluator.batches import evaluate
from stevin.backends.lakehouse.evaluator.compiler import Compiler
from stevin.backends.lakehouse.row_changes import Condition
from stevin.model.relations import Table

_FILES_AT_ONCE = 4


def count(
    store: Store,
    files: Iterable[Json],
    definition: Definition,
    table: Table,
    conditions: Sequence[str],
) -> list[int]:
    """How many rows of these files meet each condition."""
    schema = TableSchema.of(definition.metadata, definition.fields)
    tests = [Condition(table.columns, text) for text in conditions]
    names = {name for test in tests for name in test.reads}

    def in_file(add: Json) -> list[int]:
        counts = [0] * len(tests)
        for batch in read_file(store, add, schema, names):
            for position, test in enumerate(tests):
                counts[position] += test.mask(batch).true_count
        return counts

    counts = each(in_file, files, min(os.cpu_count() or 1, _FILES_AT_ONCE))
    return [sum(in_one[position] for in_one in counts) for position in range(len(tests))]


def count_distinct(version: TableVersion, table: Table, expressions: Sequence[str]) -> int:
    """How many different values the expressions have together."""
    schema = TableSchema.of(version.metadata, version.fields)
    values = [Compiler(table.columns).text(text) for text in expressions]
    columns = {name for value in values for name in value.columns()}
    keys, distinct = [str(position) for position in range(len(values))], None
    for add in version.files.values():
        for batch in read_file(version.store, add, schema, columns):
            rows = pa.table([evaluate(value, batch) for value in values], keys)
            rows = rows if distinct is None else pa.concat_tables([distinct, rows])
            distinct = rows.group_by(keys, use_threads=False).aggregate([])
    return 0 if distinct is None else len(distinct)


def partition_without_zone(version: TableVersion) -> str | None:
    """A timestamp partition column of which a value does not say its time zone."""
    schema = TableSchema.of(version.metadata, version.fields)
    for add in version.files.values():
        for field, text in zip(schema.partition_fields, partition_of(add, schema), strict=True):
            if text and field["type"] == "timestamp" and not has_zone(text):
                return str(field["name"])
    return None


def first_rows(version: TableVersion, limit: int) -> list[list[Any]]:
    schema = TableSchema.of(version.metadata, version.fields)

    def batches() -> Iterator[Any]:
        for add in version.files.values():
            yield from read_file(version.store, add, schema)

    rows: list[list[Any]] = []
    for batch in batches():
        columns = [list(map(_shown, array)) for array in batch[: limit - len(rows)].columns]
        rows += map(list, zip(*columns, strict=True))
        if len(rows) >= limit:
            break
    return rows


def _shown(scalar: Any) -> Any:
    """Times are in UTC, without a zone. One that Python cannot hold becomes text."""
    if not scalar.is_valid:
        return None
    if pa.types.is_struct(scalar.type):
        return {name: _shown(value) for name, value in scalar.items()}
    if pa.types.is_map(scalar.type):
        return [(_shown(entry[0]), _shown(entry[1])) for entry in scalar.values]
    if pa.types.is_list(scalar.type):
        return list(map(_shown, scalar.values))
    if pa.types.is_timestamp(scalar.type):
        scalar = scalar.cast(pa.timestamp("us"))
    try:
        return scalar.as_py()
    except OverflowError:
        return scalar.cast(pa.string()).as_py()
