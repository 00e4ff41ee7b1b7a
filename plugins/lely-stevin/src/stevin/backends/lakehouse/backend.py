"""A table is the Delta folder `<lakehouse>/<catalog>/<schema>/<table>`.

Anything else is the file `<its path>.<kind>.json`. No name holds a dot, so none clashes.
"""

import getpass
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lely.errors import LelyError
from stevin.backends.lakehouse import delta, records, tables
from stevin.backends.lakehouse.history import FileHistory
from stevin.backends.lakehouse.tables import TableFolder
from stevin.backends.protocol import History, schemas_of, with_references
from stevin.errors import BackendError
from stevin.model import operations as op
from stevin.model.evolution import evolve
from stevin.model.plans import Abilities
from stevin.model.relations import Catalog, Ref, Relation, Schema, Table
from stevin.model.state import Commit, Facts, Live, Snapshot
from stevin.sql.dialects.databricks import DATABRICKS


class LocalBackend:
    abilities = Abilities(
        widens_in_place=False,  # `deltalake` cannot read a table with that feature
        asks_for_features=False,
        rewrite_keeps_definition=True,
        enforces_policies=False,
        needs_catalogs=False,
        objection=tables.objection,
    )

    def __init__(self, lakehouse: Path, parallel: int = 8, *, shown: str | None = None) -> None:
        """`shown` is how plans name the folder. From the project's own, it fits every checkout."""
        self.root, self.parallel = lakehouse.absolute(), min(parallel, os.cpu_count() or 1)
        if delta.NOT_IN_A_PATH & set(where := os.path.realpath(self.root)):
            raise BackendError(
                f"deltalake cannot write to {where}, since the path holds [, ] or |",
                suggestion="Rename that folder, or put the lakehouse elsewhere.",
            )
        self.workspace = f"lakehouse:{shown or self.root}"
        self.history: History | None = FileHistory(self.root)

    @property
    def user(self) -> str:
        try:
            return getpass.getuser()
        except (KeyError, OSError):  # a container's user may have no name
            return "unknown"

    def _path(self, name: str) -> Path:
        if not all(re.fullmatch(r"[^/\\\0]+", part) for part in name.split(".")):
            raise BackendError(f"'{name}' cannot name anything in a lakehouse")
        return self.root.joinpath(*name.split("."))

    def _file(self, ref: Ref) -> Path:
        return Path(f"{self._path(ref.name)}.{ref.kind}.json")

    def _open(self, name: str) -> TableFolder:
        return TableFolder(name, self._path(name))

    def survey(self, specs: Sequence[Relation], schemas: Sequence[str] = ()) -> Snapshot:
        wanted = {spec.name for spec in specs} | {
            getattr(spec, "renamed_from", None) for spec in specs
        }
        names = schemas_of(specs, schemas)
        found: list[Live] = []
        with _reporting(str(self.root)):
            for catalog in sorted(
                {name.partition(".")[0] for name in (*names, *(s.name for s in specs))}
            ):
                found += self._place(Catalog(name=catalog))
                for folder in _entries(self._path(catalog)):
                    found += (
                        self._place(Schema(name=f"{catalog}.{folder.name}"))
                        if "." not in folder.name
                        else []
                    )
            for schema in names:
                for entry in _entries(self._path(schema)):
                    name = f"{schema}.{entry.name}"
                    if entry.name.endswith((".view.json", ".function.json", ".volume.json")):
                        found.append(_existing(records.load(entry, records.ObjectRecord).object))
                    elif "." not in entry.name and (entry / "_delta_log").exists():
                        found.append(self._table(name, must_read=name in wanted))
        return with_references({live.relation.key: live for live in found})

    def _place(self, place: Catalog | Schema) -> list[Live]:
        if not self._path(place.name).is_dir():
            return []
        file = self._file(place.ref)
        return [
            _existing(records.load(file, records.ObjectRecord).object if file.exists() else place)
        ]

    def _table(self, name: str, *, must_read: bool) -> Live:
        try:
            with _reporting(name):
                found = self._open(name)
        except LelyError:
            if must_read:
                raise
            return Live(Table(name=name), Facts(exists=True, unmodelled=("it cannot be read",)))
        unknown = tuple(
            f"it uses the Delta feature {it}" for it in delta.unknown_features(found.handle)
        )
        return Live(
            found.table,
            Facts(exists=True, delta_version=found.handle.version(), unmodelled=unknown),
        )

    def catalogs(self) -> list[str]:
        return [
            entry.name for entry in _entries(self.root) if entry.is_dir() and "." not in entry.name
        ]

    def inspect(self, live: Live) -> Live:
        return live

    def examine(self, live: Live) -> Live:
        with _reporting(live.relation.name):
            sizes = (
                self._open(live.relation.name)
                .handle.get_add_actions()
                .column("size_bytes")
                .to_pylist()
            )
        return replace(live, facts=replace(live.facts, size_bytes=sum(sizes)))

    def count(self, table: str, conditions: Sequence[str]) -> list[int]:
        from stevin.backends.lakehouse import rows

        with _reporting(table):
            found = self._open(table)
            return rows.count(found.handle, found.table, conditions)

    def rows(self, table: str, limit: int) -> tuple[list[str], list[list[Any]]]:
        from stevin.backends.lakehouse import rows

        if not (self._path(table) / "_delta_log").exists():
            is_view = self._file(Ref("view", table)).exists()
            hint = "A lakehouse records a view, and does not run it." if is_view else "Apply first."
            raise BackendError(f"there is no table {table} in this lakehouse", suggestion=hint)
        with _reporting(table):
            found = self._open(table)
            return [c.name for c in found.table.columns], rows.first(
                found.handle, found.table, limit
            )

    def commits(self, table: str, after: int | None = None) -> list[Commit]:
        with _reporting(table):
            handle = self._open(table).handle
            log = handle.history(1 if after is None else max(handle.version() - after, 1))
            found = (
                Commit(c["version"], c.get(delta.OUR_OPERATION) or c.get("operation", ""))
                for c in log
            )
            return list(takewhile(lambda commit: after is None or commit.version > after, found))[
                ::-1
            ]

    def statement(self, ref: Ref, operation: op.Operation) -> str:
        """No SQL runs here. This says what the operation does, as Databricks would be told it."""
        return DATABRICKS.statement(ref, operation)

    def run(self, ref: Ref, operation: op.Operation) -> None:
        with _reporting(None):
            if ref.kind == "table":
                self._run_on_table(ref.name, operation)
            else:
                self._run_on_record(ref, operation)

    def _run_on_table(self, name: str, operation: op.Operation) -> None:
        folder = self._path(name)
        match operation:
            case op.Create(Table() as table):
                TableFolder.create(table, folder)
            case op.Rename(to):
                folder.rename(self._path(to))
            case op.Drop():
                # As in Unity Catalog, a dropped table can be brought back.
                (dropped := self.root / ".stevin" / "dropped").mkdir(parents=True, exist_ok=True)
                folder.rename(dropped / f"{name}.{time.time_ns()}")
            case op.RunSql() if not folder.exists():
                pass  # a hook before the table is made has no row to change
            case _:
                self._open(name).run(operation)

    def _run_on_record(self, ref: Ref, operation: op.Operation) -> None:
        file, is_place = self._file(ref), ref.kind in ("catalog", "schema")
        if isinstance(operation, op.Drop):
            if is_place:
                self._path(ref.name).rmdir()
            file.unlink(missing_ok=True)
            return
        if isinstance(operation, op.Create):
            new = operation.relation
        elif is_place and not file.exists():
            new = evolve((Catalog if ref.kind == "catalog" else Schema)(name=ref.name), operation)
        else:
            new = evolve(records.load(file, records.ObjectRecord).object, operation)
        records.save(file, records.ObjectRecord(1, new))
        if is_place:
            self._path(ref.name).mkdir(exist_ok=True)

    def cancel(self) -> None:
        """A rewrite looks for signals between its batches."""


def _existing(relation: Relation) -> Live:
    return Live(relation, Facts(exists=True, kind=relation.kind))


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


@contextmanager
def _reporting(subject: str | None) -> Iterator[None]:
    """`deltalake` and Arrow raise errors of many classes, plain `Exception` among them."""
    prefix = f"{subject}: " if subject else ""
    try:
        yield
    except LelyError as error:
        if error.place or not subject or error.message.startswith(prefix):
            raise
        raise BackendError(prefix + error.message, suggestion=error.suggestion) from error
    except Exception as error:
        lost_race = type(error).__name__ == "CommitFailedError"
        # Its later lines may quote rows.
        reason = (
            "another writer committed first, so nothing was changed"
            if lost_race
            else str(error).strip().partition("\n")[0]
        )
        raise BackendError(prefix + (reason or type(error).__name__)) from error
