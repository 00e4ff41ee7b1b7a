"""Carrying out operations on one table's folder."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from deltalake import CommitProperties, DeltaTable
from msgspec.structs import replace

from stevin.backends.lakehouse import delta, records
from stevin.errors import BackendError
from stevin.model import operations as op
from stevin.model import state
from stevin.model.evolution import evolve
from stevin.model.relations import Check, Table
from stevin.model.sqltext import dotted, quote
from stevin.model.types import STRING, TEXTS, Column, altered, by_name, everywhere, find, walk

if TYPE_CHECKING:
    from stevin.backends.lakehouse.rows import Writer

#: The `delta.` properties that `deltalake` honours. The others are only recorded.
_HONOURED = (
    *(
        state.COLUMN_MAPPING,
        "delta.appendOnly",
        "delta.enableChangeDataFeed",
        "delta.checkpointInterval",
    ),
    *("delta.logRetentionDuration", "delta.deletedFileRetentionDuration", "delta.targetFileSize"),
    *("delta.dataSkippingNumIndexedCols", "delta.enableExpiredLogCleanup"),
)


class TableFolder:
    """A table at the version that it had when this was made. A commit after that one wins."""

    def __init__(self, name: str, folder: Path, version: int | None = None) -> None:
        self.folder = folder
        self.handle = DeltaTable(folder, version=version)
        self.in_delta = delta.definition(name, self.handle)
        self.table = records.completed(self.in_delta, folder)

    @classmethod
    def create(cls, table: Table, folder: Path) -> None:
        with _appearing(folder) as draft:
            DeltaTable.create(
                draft,
                delta.schema_for(table),
                partition_by=list(table.partitioned_by or ()),
                description=table.comment,
                configuration=_held_properties(table, None),
                raise_if_key_not_exists=False,
            )
            cls(table.name, draft).store(table, "CHANGE COLUMN")

    def run(self, operation: op.Operation) -> None:
        new = evolve(self.table, operation)
        match operation:
            case op.Restore(version):
                self.restore(version)
            case op.Clone(to):
                self.clone(self.folder.with_name(to.rpartition(".")[2]))
            case op.Backfill() | op.Rewrite() | op.LoadSeed() | op.RunSql():
                self.write(operation, new)
            case op.DropColumns(paths):
                if any(_is_first_field(self.table, path) for path in paths):
                    self.fill_structs()
                self.store(new, "CHANGE COLUMN")
            case op.RenameColumn(path, to):
                hinted = altered(new.columns, (*path[:-1], to), renamed_from=path[-1])
                self.store(replace(new, columns=hinted), "RENAME COLUMN")
            case _:
                self.check_rows(operation)
                self.store(
                    new,
                    "SET TBLPROPERTIES" if new.columns == self.table.columns else "CHANGE COLUMN",
                )

    def restore(self, version: int) -> None:
        """As in Unity Catalog, tags, masks and the row filter are not part of a version."""
        then, now = TableFolder(self.table.name, self.folder, version), by_name(self.table.columns)
        columns = tuple(
            replace(c, tags=it.tags, mask=it.mask) if (it := now.get(c.name.lower())) else c
            for c in then.table.columns
        )
        table = replace(then.table, columns=columns, row_filter=self.table.row_filter)
        records.record(table, then.delta_part(table), self.folder)
        self.handle.restore(version, commit_properties=CommitProperties(max_commit_retries=0))

    def check_rows(self, operation: op.Operation) -> None:
        """At the very version that the commit builds on."""
        if condition := _broken_by(operation):
            from stevin.backends.lakehouse import rows

            if broken := rows.count(self.handle, self.table, [condition])[0]:
                raise BackendError(f"{broken:,} of its rows do not keep this rule")

    def write(self, operation: op.Operation, new: Table) -> None:
        if not (writer := writer_for(self.table, operation)):
            return
        is_rewrite = isinstance(operation, op.Rewrite)
        if protocol := delta.protocol_for(self.delta_part(new), self.handle):
            delta.commit(self.folder, self.handle, self.in_delta, "UPGRADE PROTOCOL", protocol)
            self.handle = DeltaTable(self.folder, version=self.handle.version() + 1)
        writer.write(self.handle, "REPLACE TABLE" if is_rewrite else "WRITE")
        if is_rewrite:
            records.record(new, self.delta_part(new), self.folder)

    def fill_structs(self) -> None:
        """Write every field into every file. `deltalake` cannot read a table in which one file
        has none of a struct's fields, and only the first field is sure to be in all of them."""
        from stevin.backends.lakehouse.evaluator.dml import Writing
        from stevin.backends.lakehouse.rows import Writer

        ours = self.handle.version() + 1
        Writer(self.table, self.table, Writing()).write(self.handle, "OPTIMIZE")
        self.handle = DeltaTable(self.folder, version=ours)

    def store(self, table: Table, operation: str) -> None:
        part = self.delta_part(table)
        records.record(table, part, self.folder)
        old = self.in_delta
        # Some of these need a newer protocol, which `deltalake` knows best.
        if switched := {
            k: v
            for k, v in part.properties.items()
            if v and k in _HONOURED and old.properties.get(k) != v
        }:
            self.handle.alter.set_table_properties(
                {**switched}, commit_properties=CommitProperties(max_commit_retries=0)
            )
            old = delta.definition(table.name, self.handle)
        protocol = delta.protocol_for(part, self.handle)
        if protocol or part != replace(old, columns=tuple(map(_held_column, old.columns))):
            delta.commit(self.folder, self.handle, part, operation, protocol)

    def delta_part(self, table: Table) -> Table:
        """What Delta holds of a definition."""
        held = {*self.in_delta.constraints, *(column.generated for column in self.in_delta.columns)}

        def column(it: Column) -> Column:
            enforced = it.generated and (
                it.generated in held or delta.can_enforce(self.handle, it.generated)
            )
            return _held_column(it if enforced else replace(it, generated=None))

        checks = (
            Check(c.name.lower(), c.expression) for c in table.constraints if isinstance(c, Check)
        )
        return Table(
            name=table.name,
            columns=tuple(map(column, table.columns)),
            comment=table.comment,
            partitioned_by=tuple(
                by_name(table.columns)[name.lower()].name for name in table.partitioned_by or ()
            ),
            properties=_held_properties(table, self.in_delta),
            constraints=tuple(
                c for c in checks if c in held or delta.can_enforce(self.handle, c.expression)
            ),
        )

    def clone(self, to: Path) -> None:
        if not to.exists():
            with _appearing(to) as draft:
                # Delta never changes a file, so the copy can share them all.
                shutil.copytree(self.folder, draft, copy_function=os.link)
                TableFolder(self.table.name, draft).run(op.SetProperties({state.MANAGED: "false"}))


def _is_first_field(table: Table, path: tuple[str, ...]) -> bool:
    struct = find(table.columns, path[:-1]) if path[1:] else None
    return bool(struct and struct.type.children[0].name.lower() == path[-1].lower())


def _held_column(column: Column) -> Column:
    plain = everywhere(column, lambda c: replace(c, type=STRING) if c.type.name in TEXTS else c)
    return replace(plain, tags={}, mask=None, identity=None, default=None)


def _held_properties(table: Table, now: Table | None) -> dict[str, str | None]:
    return {
        key: value
        for key, value in table.properties.items()
        if not key.startswith("delta.") or key in _HONOURED or (now and key in now.properties)
    }


@contextmanager
def _appearing(folder: Path) -> Iterator[Path]:
    """Build a folder under another name, so that it is there whole or not at all."""
    draft = folder.with_name(f".draft-{uuid.uuid4()}")
    try:
        yield draft
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _broken_by(operation: op.Operation) -> str | None:
    match operation:
        case op.SetNullable(path, False):
            return f"{dotted(path)} IS NULL"
        case op.AddConstraint(Check(_, expression)):
            return f"NOT coalesce({expression}, FALSE)"
    return None


def writer_for(table: Table, operation: op.Operation) -> "Writer | None":
    from stevin.backends.lakehouse.evaluator.dml import Writing, writing
    from stevin.backends.lakehouse.rows import Writer

    match operation:
        case op.Backfill(column, expression):
            return Writer(
                table, table, Writing({column.lower(): f"coalesce({quote(column)}, {expression})"})
            )
        case op.Rewrite(new, conversions):
            # Arrow widens a column by itself, and much faster.
            values = {c.column.lower(): c.expression for c in conversions if not c.widens}
            partitions = tuple(
                by_name(new.columns)[name.lower()].name for name in new.partitioned_by or ()
            )
            return Writer(table, replace(new, partitioned_by=partitions), Writing(values))
        case op.LoadSeed(columns, cells):
            return Writer(table, table, Writing(keep="FALSE")).seed(columns, cells)
        case op.RunSql(sql) if found := writing(sql, table):
            if found.inserts and any(
                c.identity and c.name.lower() not in found.inserts[0] for c in table.columns
            ):
                raise BackendError("the local back end cannot number the rows that a hook inserts")
            return Writer(table, table, found)
    return None


def objection(table: Table, operation: op.Operation) -> str | None:
    """Why the operation cannot be carried out here. It compiles expressions, and reads nothing."""
    if isinstance(operation, op.Create | op.AddColumns | op.Rewrite):
        for _, column in walk(evolve(table, operation).columns):
            if column.type.name in ("void", "geography", "geometry"):
                return f"the local back end cannot store the type {column.type.name}."
    refills = isinstance(operation, op.DropColumns) and any(
        _is_first_field(table, path) for path in operation.paths
    )
    if (refills or isinstance(operation, op.WRITES_ROWS)) and (
        why := _unwritable(table, operation)
    ):
        return why
    try:
        if isinstance(operation, op.AddConstraint) and (condition := _broken_by(operation)):
            from stevin.backends.lakehouse.evaluator.compiler import Compiler

            Compiler(table.columns).text(condition)
        elif isinstance(operation, op.WRITES_ROWS) and _has_expressions(table, operation):
            writer_for(table, operation)
    except BackendError as error:
        return f"{error.message}."
    return None


def _unwritable(table: Table, operation: op.Operation) -> str | None:
    if delta.NOT_IN_A_PATH & set(table.name):
        return "the local back end cannot write rows to a table with [, ] or | in its name."
    may_be_empty = isinstance(operation, op.LoadSeed)
    if table.properties.get("delta.appendOnly") == "true" and not may_be_empty:
        return "the table is append-only. Set delta.appendOnly to false in an apply of its own."
    new = evolve(table, operation)
    partitions = [by_name(new.columns)[name.lower()] for name in new.partitioned_by or ()]
    if any(column.type.name == "binary" for column in partitions):
        return "the local back end would alter the values of a binary partition column."
    if len(partitions) == len(new.columns):
        return "a table cannot be partitioned by all of its columns."
    return None


def _has_expressions(table: Table, operation: op.Operation) -> bool:
    """A plan without any need not load the engine."""
    if isinstance(operation, op.LoadSeed):
        return any(column.default or column.generated for column in table.columns)
    return not isinstance(operation, op.Rewrite) or not all(c.widens for c in operation.conversions)
