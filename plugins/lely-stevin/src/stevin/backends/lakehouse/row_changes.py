"""What an operation does to a table's rows, a batch at a time. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from stevin.backends.lakehouse.delta.arrow_types import TableSchema
from stevin.backends.lakehouse.delta.log import Json
from stevin.backends.lakehouse.evaluator import dml
from stevin.backends.lakehouse.evaluator.batches import evaluate
from stevin.backends.lakehouse.evaluator.casts import cast
from stevin.backends.lakehouse.evaluator.compiler import Compiler
from stevin.backends.lakehouse.evaluator.operators import truth
from stevin.backends.lakehouse.evaluator.values import BadValue, Typed, Unsupported
from stevin.model import operations as op
from stevin.model.relations import Check, Table
from stevin.model.sqltext import quote
from stevin.model.types import STRING, Column, Scalar, by_name, folded
from stevin.sql.expressions import columns_read


class Condition:
    def __init__(self, columns: Sequence[Column], text: str) -> None:
        self._test = truth(Compiler(columns).text(text))
        #: In lower case.
        self.reads = set(self._test.columns())
        self._names = [column.name for column in columns if column.name.lower() in self.reads]

    def mask(self, batch: Any) -> Any:
        """NULL counts as false."""
        return evaluate(self._test, batch.select(self._names)).fill_null(False)


@dataclass
class RowChange:
    """Making one compiles its expressions, and so shows that it can be done."""

    old: Table
    new: Table
    #: For the log: the name that Spark gives such a commit.
    name: str
    #: By column name in lower case: its new value in the rows that are updated.
    expressions: Mapping[str, str] = field(default_factory=dict)
    #: The rows that are updated or deleted. None stands for all of them.
    where: str | None = None
    deletes: bool = False
    #: Whether it only adds rows.
    appends: bool = False
    #: By column name in lower case: the values of the new rows, as an array.
    inserts: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        columns, compiler = by_name(self.new.columns), Compiler(self.old.columns)
        self.condition = Condition(self.old.columns, self.where) if self.where else None
        self._values = {
            name: cast(compiler.text(text), columns[name].type)
            for name, text in self.expressions.items()
        }
        for column in self.new.columns:
            if column.generated and {column.name.lower(), *_reads(column.generated)} & {
                *self._values
            }:
                raise Unsupported(f"an update that bears on the generated column {column.name}")
        self._checks = {
            check.name: Condition(self.new.columns, check.expression)
            for check in self.new.constraints
            if isinstance(check, Check)
            and (self.inserts or _reads(check.expression) & self._values.keys())
        }

    @property
    def touched(self) -> set[str]:
        return set(self._values)

    @property
    def repartitions(self) -> bool:
        """Whether a row may end up in another partition."""
        old, new = (folded(table.partitioned_by or ()) for table in (self.old, self.new))
        return old != new or bool(self.touched & {*new})

    def updated(self, batch: Any, schema: TableSchema) -> Any:
        """Every row of the batch, with its new values."""
        columns, arrays = by_name(self.new.columns), []
        positions = {name.lower(): position for position, name in enumerate(batch.schema.names)}
        for target in schema.logical:
            name = target.name.lower()
            if name in self._values:
                value = self._values[name]
                # Only what it reads, or converting every column of a wide table is quadratic.
                needed = batch.select([positions[read] for read in value.columns()])
                array = _padded(evaluate(value, needed), columns[name])
            else:
                array = batch.column(positions[name])
            arrays.append(array if array.type == target.type else array.cast(target.type))
        new = pa.record_batch(arrays, schema=schema.logical)
        self._check(new, [f for f in schema.fields if f["name"].lower() in self._values])
        return new

    def inserted(self, schema: TableSchema) -> Any:
        """The new rows. A column that they leave out gets its identity, default or generation."""
        columns, arrays = by_name(self.new.columns), dict(self.inserts)
        size = len(next(iter(arrays.values())))
        for name, column in sorted(columns.items(), key=lambda item: bool(item[1].generated)):
            if name in arrays:
                continue
            if identity := column.identity:
                numbers = (identity.start + row * identity.increment for row in range(size))
                arrays[name] = pa.array(numbers, pa.int64())
            else:
                value = Compiler(self.new.columns).text(
                    column.generated or column.default or "NULL"
                )
                arrays[name] = evaluate(cast(value, column.type), pa.record_batch(arrays))
        batch = pa.record_batch(
            [
                _padded(arrays[target.name.lower()], columns[target.name.lower()]).cast(target.type)
                for target in schema.logical
            ],
            schema=schema.logical,
        )
        self._check(batch, schema.fields)
        for column in self.new.columns:
            if column.generated and column.name.lower() in self.inserts:
                rule = f"{quote(column.name)} <=> CAST(({column.generated}) AS {column.type!r})"
                if Condition(self.new.columns, rule).mask(batch).false_count:
                    raise BadValue(
                        f"a new row has another value of {column.name} than it generates"
                    )
        return batch

    def _check(self, batch: Any, fields: list[Json]) -> None:
        """Also the CHECKs that are only recorded."""
        for column in fields:
            array = batch.column(column["name"])
            for path in _forbidden_nulls(array, column["type"], column["nullable"], column["name"]):
                raise BadValue(f"{path} would be NULL, and is NOT NULL")
        for name, condition in self._checks.items():
            if condition.mask(batch).false_count:
                raise BadValue(f"a row would break the check {name}")


def row_change(table: Table, operation: op.Operation, new: Table) -> RowChange | None:
    """None for a hook that changes no row."""
    match operation:
        case op.Backfill(values, where):
            return RowChange(table, new, "UPDATE", _expressions(values), where)
        case op.Migrate(_, values, where, delete):
            name = "DELETE" if delete else "UPDATE"
            return RowChange(table, new, name, _expressions(values), where, deletes=delete)
        case op.Rewrite(_, conversions):
            return RowChange(table, new, "REPLACE TABLE", _expressions(conversions))
        case op.LoadSeed(columns, rows, first):
            inserts = {
                column.name.lower(): _from_texts([row[position] for row in rows], column)
                for position, column in enumerate(columns)
            }
            return RowChange(table, new, "WRITE", deletes=not first, appends=first, inserts=inserts)
        case op.RunSql(sql):
            return _hook(table, sql)
    raise AssertionError(f"{type(operation).__name__} writes no rows")


def _hook(table: Table, sql: str) -> RowChange | None:
    if not (writing := dml.writing(sql, table)):
        return None
    if not writing.inserts:
        name = "DELETE" if writing.deletes else "UPDATE"
        return RowChange(table, table, name, writing.values, writing.where, writing.deletes)
    columns = by_name(table.columns)
    if any(column.identity and name not in writing.inserts[0] for name, column in columns.items()):
        raise Unsupported("the identity of the rows that a hook inserts")
    one_row = pa.record_batch({"row": [0]})

    def values(name: str) -> Any:
        cells = (cast(Compiler(()).text(row[name]), columns[name].type) for row in writing.inserts)
        return pa.concat_arrays([evaluate(cell, one_row) for cell in cells])

    inserts = {name: values(name) for name in writing.inserts[0]}
    return RowChange(table, table, "WRITE", appends=True, inserts=inserts)


def _expressions(conversions: Sequence[op.Conversion]) -> dict[str, str]:
    return {conversion.column.lower(): conversion.expression for conversion in conversions}


def _from_texts(cells: list[str | None], column: Column) -> Any:
    value: Typed = cast(Compiler([Column("cell", STRING)]).text("cell"), column.type)
    return evaluate(value, pa.record_batch({"cell": pa.array(cells, pa.string())}))


def _reads(expression: str) -> set[str]:
    return {path[0].lower() for path in columns_read(expression)}


def _padded(array: Any, column: Column) -> Any:
    if isinstance(column.type, Scalar) and column.type.name == "char":
        return pc.utf8_rpad(array, column.type.size[0])
    return array


def _forbidden_nulls(array: Any, kind: Any, nullable: bool, path: str) -> Iterator[str]:
    if array.null_count and not nullable:
        yield path
    if isinstance(kind, str):
        return
    array = array.drop_null()
    if kind["type"] == "struct":
        for child, inner in zip(array.flatten(), kind["fields"], strict=True):
            where = f"{path}.{inner['name']}"
            yield from _forbidden_nulls(child, inner["type"], inner["nullable"], where)
        return
    items = array.values[array.offsets[0].as_py() : array.offsets[-1].as_py()]
    if kind["type"] == "array":
        yield from _forbidden_nulls(
            items, kind["elementType"], kind["containsNull"], f"{path}.element"
        )
    else:
        values, may_be_null = items.field(1), kind["valueContainsNull"]
        yield from _forbidden_nulls(values, kind["valueType"], may_be_null, f"{path}.value")
