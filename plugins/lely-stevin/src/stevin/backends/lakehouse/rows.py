"""Reading and writing a Delta table's rows, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
from deltalake import CommitProperties, DeltaTable, write_deltalake

from lely.toolkit import stopping
from stevin.backends.lakehouse import delta
from stevin.backends.lakehouse.evaluator.batches import as_rows, evaluate
from stevin.backends.lakehouse.evaluator.casts import cast
from stevin.backends.lakehouse.evaluator.compiler import Compiler
from stevin.backends.lakehouse.evaluator.dml import Writing
from stevin.backends.lakehouse.evaluator.operators import truth
from stevin.backends.lakehouse.evaluator.values import BadValue, Row, Typed, constant
from stevin.model.relations import Table
from stevin.model.state import NULL_PARTITIONS
from stevin.model.types import STRING, Column, Scalar, by_name


def _batches(handle: DeltaTable, columns: list[str] | None = None) -> Iterator[Any]:
    """The scan is opened at once: `deltalake` cannot open one from inside a write."""

    def checked(batch: Any) -> Any:
        stopping.check()
        return batch

    return map(checked, pa.RecordBatchReader.from_stream(handle.scan(columns)))


def count(handle: DeltaTable, table: Table, conditions: Sequence[str]) -> list[int]:
    compiler = Compiler(table.columns)
    tests = [truth(compiler.text(condition)) for condition in conditions]
    needed = [c.name for c in table.columns if c.name.lower() in compiler.read] or [
        table.columns[0].name
    ]
    counts = [0] * len(tests)
    for batch in _batches(handle, needed):
        for at, test in enumerate(tests):
            counts[at] += evaluate(test, batch).true_count
    return counts


def first(handle: DeltaTable, table: Table, limit: int) -> list[list[Any]]:
    found: list[Row] = []
    for batch in _batches(handle):
        found += as_rows(batch.slice(0, limit - len(found)), by_name(table.columns))
        if len(found) >= limit:
            break
    return [list(row.values()) for row in found]


class Writer:
    """Turns the rows of `old` into rows of `new`. Making one checks that it can be done."""

    def __init__(self, old: Table, new: Table, writing: Writing) -> None:
        self.new, self.compiler, columns = new, Compiler(old.columns), by_name(new.columns)
        self.values = {
            name: cast(self.compiler.text(text), columns[name].type)
            for name, text in writing.values.items()
        }
        self.keep = None if writing.keep == "TRUE" else truth(self.compiler.text(writing.keep))
        self.empties = writing.keep == "FALSE"
        self.inserts = [
            {name: Compiler(()).text(text) for name, text in row.items()} for row in writing.inserts
        ]

    def seed(self, columns: Sequence[Column], rows: Iterable[Sequence[str | None]]) -> "Writer":
        names = [column.name.lower() for column in columns]
        self.inserts = [
            {n: constant(STRING, cell) for n, cell in zip(names, row, strict=True)} for row in rows
        ]
        self.fillers()
        return self

    def fillers(self) -> dict[str, Callable[[Row, int], Any]]:
        """For each column that the new rows leave out: its value, from the row and its number."""

        def filler(column: Column) -> Callable[[Row, int], Any]:
            if identity := column.identity:
                return lambda row, number: identity.start + number * identity.increment
            value = cast(
                Compiler(self.new.columns).text(column.generated or column.default or "NULL"),
                column.type,
            )
            return lambda row, number: value.of(row)

        left = [
            c for c in self.new.columns if self.inserts and c.name.lower() not in self.inserts[0]
        ]
        return {c.name.lower(): filler(c) for c in sorted(left, key=lambda c: bool(c.generated))}

    def write(self, handle: DeltaTable, operation: str) -> None:
        """One commit, which fails if any other came after the handle's version."""
        schema = pa.schema(delta.schema_for(self.new, handle).to_arrow())
        source = () if self.empties else _batches(handle)
        failures: list[BaseException] = []

        def batches() -> Iterator[Any]:
            try:
                for batch in source:
                    yield self._storable(self._converted(batch, schema))
                yield self._storable(self._inserted(schema))
            except BaseException as error:  # it would come back from Rust as mere text
                failures.append(error)
                raise

        try:
            write_deltalake(
                handle,
                pa.RecordBatchReader.from_batches(schema, batches()),
                mode="overwrite",
                schema_mode="overwrite",
                partition_by=list(self.new.partitioned_by or ()),
                commit_properties=CommitProperties(
                    {delta.OUR_OPERATION: operation}, max_commit_retries=0
                ),
            )
        except Exception:
            if failures:
                raise failures[0] from None
            raise

    def _storable(self, batch: Any) -> Any:
        for name in self.new.partitioned_by or ():
            for value in set(batch.column(name).unique().to_pylist()) & set(NULL_PARTITIONS):
                raise BadValue(f"the partition column {name} would store '{value}' as NULL")
        return batch

    def _converted(self, batch: Any, schema: Any) -> Any:
        def column(field: Any) -> Any:
            if (name := field.name.lower()) not in self.values:
                return batch.column(field.name).cast(field.type)
            values = evaluate(self.values[name], batch)
            if values.null_count and not field.nullable:
                raise BadValue(f"{field.name} would be NULL, and is NOT NULL")
            return values.cast(field.type)

        new = pa.record_batch(list(map(column, schema)), schema=schema)
        return new.filter(evaluate(self.keep, batch)) if self.keep else new

    def _inserted(self, schema: Any) -> Any:
        columns, fillers, rows = by_name(self.new.columns), self.fillers(), []
        for number, given in enumerate(self.inserts):
            row = {name: _value(value, columns[name]) for name, value in given.items()}
            for name, filler in fillers.items():
                row[name] = filler(row, number)
            rows.append(row)
        return pa.record_batch(
            [_array(f, [row[f.name.lower()] for row in rows]) for f in schema], schema=schema
        )


def _value(value: Typed, column: Column) -> Any:
    found, kind = cast(value, column.type).of({}), column.type
    if found is not None and isinstance(kind, Scalar) and kind.name == "char":
        return found.ljust(kind.size[0])
    return found


def _array(field: Any, values: list[Any]) -> Any:
    if not field.nullable and None in values:
        raise BadValue(f"{field.name} would be NULL, and is NOT NULL")
    return pa.array(values, field.type)
