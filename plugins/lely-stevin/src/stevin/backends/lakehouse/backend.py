"""The back end for Delta tables in a folder or a bucket. It needs no server."""

import getpass
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec.structs import replace

from lely.toolkit.stores import Folder, Store
from stevin.backends.lakehouse import records, tables
from stevin.backends.lakehouse.catalog import LakehouseCatalog
from stevin.backends.lakehouse.delta.log import (
    LOG,
    TableVersion,
    find_segment,
    logged_rows,
    read_commits,
)
from stevin.backends.lakehouse.history import FileHistory
from stevin.backends.lakehouse.notes import Notes
from stevin.backends.lakehouse.refusals import Refusals
from stevin.backends.lakehouse.survey import live_table, read_object, recorded_objects, survey
from stevin.backends.lakehouse.tables import LakehouseTable, Redefined
from stevin.backends.protocol import History
from stevin.errors import BackendError
from stevin.model import operations as op
from stevin.model.evolution import evolve
from stevin.model.plans import Abilities
from stevin.model.relations import Ref, Relation, Table, View
from stevin.model.state import Commit, Live, Snapshot
from stevin.model.types import DataType
from stevin.planning.expectations import check_as_planned
from stevin.sql.dialects.databricks import DATABRICKS

#: These write no row, so any run of them is one commit.
_ALTERATIONS = (
    *(op.SetComment, op.SetProperties, op.UnsetProperties, op.SetTags, op.UnsetTags),
    *(op.Grant, op.Revoke, op.SetOwner, *op.OnTable.__args__),
)
#: Spark changes the definition with every write to a table with an identity column.
_REDEFINED_ATTEMPTS = 20
#: A bucket answers slowly, and many requests at once.
_READS_PER_WRITE = 8


class LakehouseBackend:
    def __init__(
        self,
        root: Store,
        parallel: int = 8,
        *,
        shown: str | None = None,
        follows_locations: bool = True,
    ) -> None:
        """`shown` is how plans name a folder. From the project's own, it fits every checkout."""
        self.root, self._follows_locations = root, follows_locations
        is_local = isinstance(root, Folder)
        self.parallel = min(parallel, os.cpu_count() or 1) if is_local else parallel
        self._reads_at_once = 1 if is_local else parallel * _READS_PER_WRITE
        self.workspace = f"lakehouse:{shown or root.location}"
        self._history = FileHistory(root)
        self.history: History | None = self._history
        self.catalog = LakehouseCatalog(root, follows_locations=follows_locations)
        self.abilities = Abilities(
            widens_in_place=False,  # `deltalake` cannot read a table with that feature
            asks_for_features=False,
            rewrite_keeps_definition=True,
            enforces_policies=False,
            needs_catalogs=False,
            makes_default_schema=False,
            has_identities=False,
            is_local=isinstance(self.catalog.root, Folder),
            commits_atomically=True,
            objection=Refusals(self).objection,
            remark=Notes(self).remark,
            together=lambda *pair: all(isinstance(one, _ALTERATIONS) for one in pair),
        )

    @property
    def user(self) -> str:
        try:
            return getpass.getuser()
        except (KeyError, OSError):  # a container's user may have no name
            return "unknown"

    def survey(self, specs: Sequence[Relation], schemas: Sequence[str] = ()) -> Snapshot:
        catalog = self.catalog.afresh()
        catalog.locate(spec for spec in specs if isinstance(spec, Table))
        self.catalog = catalog
        return survey(catalog, specs, schemas, self._reads_at_once)

    def catalogs(self) -> list[str]:
        return self.catalog.layout.catalogs()

    def views(self, catalog: str, but: Collection[str]) -> list[View]:
        schemas = (f"{catalog}.{name}" for name in self.catalog.layout.schemas(catalog))
        wanted = [schema for schema in schemas if schema not in but]
        objects = recorded_objects(self.catalog, wanted, self._reads_at_once)
        return [relation for relation in objects if isinstance(relation, View)]

    def find(self, name: str) -> LakehouseTable | None:
        store = self.catalog.table_store(name)
        version = store and TableVersion.load(store)
        return LakehouseTable(name, version, self._history.check_lock) if version else None

    def _open(self, name: str) -> LakehouseTable:
        if table := self.find(name):
            return table
        is_view = read_object(self.catalog, Ref("view", name))
        hint = "A lakehouse records a view, and does not run it." if is_view else "Apply first."
        raise BackendError(f"there is no table {name} in this lakehouse", suggestion=hint)

    def inspect(self, live: Live) -> Live:
        if not isinstance(live.relation, Table):
            return live
        with _about(live.relation.name):
            fresh = live_table(self._open(live.relation.name), live.relation.location)
        return replace(fresh, facts=replace(fresh.facts, referenced_by=live.facts.referenced_by))

    def examine(self, live: Live) -> Live:
        with _about(live.relation.name):
            files = self._open(live.relation.name).version.files.values()
        size, rows = sum(add["size"] for add in files), logged_rows(files)
        return replace(
            live, facts=replace(live.facts, size_bytes=size, files=len(files), rows=rows)
        )

    def count(self, table: str, conditions: Sequence[str]) -> list[int]:
        from stevin.backends.lakehouse import scanning

        with _about(table):
            source = self._open(table)
            files = source.version.files.values()
            return scanning.count(source.store, files, source.definition, source.table, conditions)

    def count_distinct(self, table: str, expressions: Sequence[str]) -> int:
        from stevin.backends.lakehouse import scanning

        with _about(table):
            source = self._open(table)
            return scanning.count_distinct(source.version, source.table, expressions)

    def types_of(self, table: str, expressions: Sequence[str]) -> list[DataType]:
        from stevin.backends.lakehouse.evaluator.compiler import Compiler

        compiler = Compiler(self._open(table).table.columns)
        return [compiler.text(expression).type for expression in expressions]

    def rows(self, table: str, limit: int) -> tuple[list[str], list[list[Any]]]:
        from stevin.backends.lakehouse import scanning

        source = self._open(table)
        with _about(table):
            source.check_known()
            names = [column.name for column in source.table.columns]
            return names, scanning.first_rows(source.version, limit)

    def commits(self, table: str, after: int | None = None) -> list[Commit]:
        store = self.catalog.table_store(table)
        if not (store and (segment := find_segment(store))):
            raise BackendError(f"there is no table {table} in this lakehouse")
        wanted = range(segment.version if after is None else after + 1, segment.version + 1)
        kept = {file.name for file in store.list(LOG, after=f"{wanted.start:020}").files}
        versions = [version for version in wanted if f"{version:020}.json" in kept]
        names = {
            version: str(infos[0][1].get("operation", "")) if infos else ""
            for version, infos in zip(
                versions, read_commits(store, versions, ("commitInfo",)), strict=True
            )
        }
        return [Commit(version, names.get(version, "no longer in the log")) for version in wanted]

    def statement(self, ref: Ref, operation: op.Operation) -> str:
        """No SQL runs here. This says what the operation does, as Databricks would be told it."""
        return DATABRICKS.statement(ref, operation)

    def run(
        self, ref: Ref, *operations: op.Operation, expected: Table | None = None
    ) -> Sequence[int]:
        with _about(None):
            self.catalog.before_write(ref.name)
            if ref.kind != "table":
                self._run_on_record(ref, operations)
                return ()
            for _ in range(_REDEFINED_ATTEMPTS - 1):
                try:
                    return self._run_on_table(ref.name, operations, expected)
                except Redefined:  # the next attempt holds the new definition to the plan
                    continue
            return self._run_on_table(ref.name, operations, expected)

    def _run_on_table(
        self, name: str, operations: Sequence[op.Operation], expected: Table | None
    ) -> list[int]:
        first = operations[0]
        if isinstance(first, op.Create) and isinstance(first.relation, Table):
            placement = self.catalog.new_placement(name, first.relation.location)
            self.catalog.register(name, placement)
            return tables.create(self.catalog.store(placement), first.relation)
        if isinstance(first, op.RunSql) and not self.find(name):
            return []  # a hook before the table is made has no row to change
        table = self._held(name, expected)
        if isinstance(first, _ALTERATIONS):
            if not table.needs_filling(first):
                return table.alter(operations)
            return [*table.fill_structs(), *self._held(name, expected).alter(operations)]
        if isinstance(first, op.WRITES_ROWS):
            return table.write(first)
        return self._move_or_copy(table, first)

    def _held(self, name: str, expected: Table | None) -> LakehouseTable:
        """The table now, if it is as planned. A commit is made only on this very definition."""
        table = self._open(name)
        table.check_known()
        if expected:
            check_as_planned(expected, table.table)
        return table

    def _move_or_copy(self, table: LakehouseTable, operation: op.Operation) -> list[int]:
        match operation:
            case op.Rename(to):
                self.catalog.rename(table.name, to)
            case op.Drop():
                self.catalog.drop(table.name)
            case op.Clone(to):
                from stevin.backends.lakehouse.copies import clone

                placement = self.catalog.new_placement(to)
                self.catalog.register(to, placement)
                if not self.find(to):
                    clone(table, self.catalog.store(placement))
            case op.Restore(version):
                from stevin.backends.lakehouse.copies import restore

                return restore(table, version)
            case _:
                raise BackendError(f"a table cannot take {type(operation).__name__}")
        return []

    def _run_on_record(self, ref: Ref, operations: Sequence[op.Operation]) -> None:
        key, is_parent = self.catalog.record_key(ref), ref.kind in ("catalog", "schema")
        if isinstance(operations[0], op.Drop):
            if is_parent:
                self.catalog.set_parent(ref, exists=False)
            self.root.delete([key])
            return
        first = operations[0]
        relation = (
            first.relation if isinstance(first, op.Create) else read_object(self.catalog, ref)
        )
        if not relation:
            raise BackendError(f"there is no {ref.kind} {ref.name} in this lakehouse")
        for operation in operations:
            relation = evolve(relation, operation)
        records.save(
            self.root, self.catalog.record_key(relation.ref), records.ObjectRecord(1, relation)
        )
        if relation.name != ref.name:  # only now, so that a killed rename loses nothing
            self.root.delete([key])
        if is_parent:
            self.catalog.set_parent(ref, exists=True)

    def dropped_tables(self, schema: str) -> set[str]:
        names = (entry.name.lower() for entry in self.catalog.dropped)
        return {name for name in names if name.rpartition(".")[0] == schema}

    def undrop(self, name: str) -> None:
        entries = (entry for entry in self.catalog.dropped if entry.name.lower() == name)
        dropped = max(entries, key=lambda entry: entry.at)
        if not TableVersion.load(self.catalog.store(dropped.placement)):
            raise BackendError(f"the files of the dropped table {name} have been deleted")
        with _about(name):
            self.catalog.undrop(dropped)
            self.catalog.set_parent(Ref("schema", name.rpartition(".")[0]), exists=True)

    def cancel(self) -> None:
        """A rewrite looks for signals between its batches."""


@contextmanager
def _about(subject: str | None) -> Iterator[None]:
    """Name the table in an error, and make one of what the system or Arrow refuses."""
    prefix = f"{subject}: " if subject else ""
    try:
        yield
    except BackendError as error:
        if error.place or error.message.startswith(prefix):
            raise
        raise BackendError(prefix + error.message, suggestion=error.suggestion) from error
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise BackendError(f"{prefix}{where}{error.strerror or error}") from error
    except (ValueError, NotImplementedError, MemoryError) as error:
        if not type(error).__module__.startswith("pyarrow"):
            raise
        reason = str(error).partition("\n")[0]  # its later lines may quote rows
        raise BackendError(prefix + reason) from error
