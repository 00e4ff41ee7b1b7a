"""Reading what a Spark catalog holds. A schema's tables and views take a fixed number of calls."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from stevin.backends.spark import definitions
from stevin.backends.spark.definitions import listed_field, unmodelled
from stevin.backends.spark.delta_log import TableLog, normal_location, read_logs
from stevin.backends.spark.session import Session
from stevin.backends.sql.engine import Rows, StatementFailed
from stevin.errors import BackendError
from stevin.model.relations import Catalog, Schema, Table, View
from stevin.model.sqltext import full_name, literal, names_in
from stevin.model.state import Facts, Live

#: Every server has this one.
_SESSION_CATALOG = "spark_catalog"
_BACKUP = "__deltaplan_backup_"


class DeltaEntry(NamedTuple):
    """A Delta table, as the catalog lists it."""

    name: str
    location: str
    is_external: bool


class SparkCatalog:
    def __init__(self, session: Session) -> None:
        self._session = session

    def catalogs(self) -> list[str]:
        """A server lists another catalog only once the session has used it."""
        return sorted(row["catalog"].lower() for row in self._session.read("SHOW CATALOGS"))

    def outline(self, catalog: str) -> list[Live]:
        """The catalog, and its schemas by name alone."""
        rows = self._read_unless_absent(f"SHOW SCHEMAS IN {full_name(catalog)}")
        if catalog != _SESSION_CATALOG and catalog not in (known := self.catalogs()):
            raise BackendError(
                f"Spark at {self._session.address} has no catalog '{catalog}'",
                suggestion=f"It has {', '.join(known)}. Names in specs start with the catalog; "
                "if that is a variable, set it in the target's `vars`.",
            )
        schemas = (Schema(name=f"{catalog}.{row['namespace'].strip('`').lower()}") for row in rows)
        return [
            Live(Catalog(name=catalog), Facts(exists=True, kind="catalog")),
            *(Live(schema, Facts(exists=True, kind="schema", exact=False)) for schema in schemas),
        ]

    def schema(self, name: str) -> Live:
        rows = self._session.read(f"DESCRIBE SCHEMA EXTENDED {full_name(name)}")
        return definitions.live_schema(name, {row["info_name"]: row["info_value"] for row in rows})

    def function_names(self, schema: str) -> list[Live]:
        rows = self._session.read(f"SHOW USER FUNCTIONS IN {full_name(schema)}")
        names = (row["function"].lower() for row in rows)
        return [definitions.listed_function(n) for n in names if n.startswith(f"{schema}.")]

    def function(self, name: str) -> Live:
        rows = self._session.read(f"DESCRIBE FUNCTION EXTENDED {full_name(name)}")
        return definitions.live_function(name, [row["function_desc"] for row in rows])

    def view(self, name: str) -> Live:
        read, quoted = self._session.read, full_name(name)
        rows = read(f"DESCRIBE EXTENDED {quoted}")
        # The view's columns come first, so one that is called `Comment` is overwritten or cut off.
        start = next(at for at, row in enumerate(rows) if row["col_name"].startswith("# Detailed"))
        described = {row["col_name"]: row["data_type"] for row in rows[start:]}
        names = [row["col_name"].lower() for row in rows[:start] if row["col_name"]]
        queried = names_in(described.get("View Query Output Columns", ""))
        if (outputs := [path[0] for path in queried]) and outputs != names:
            return unmodelled(View(name=name, query=""), "it has a list of column names")
        properties = {row["key"]: row["value"] for row in read(f"SHOW TBLPROPERTIES {quoted}")}
        if hidden := [key for key, value in properties.items() if value == definitions.REDACTED]:
            statement = read(f"SHOW CREATE TABLE {quoted}")[0]["createtab_stmt"]
            properties |= {key: definitions.unredacted(key, statement) for key in hidden}
        return definitions.live_view(
            name, described["View Text"], described.get("Comment"), properties
        )

    def tables_and_views(self, schema: str, wanted: Collection[str]) -> list[Live]:
        """A table that cannot be read is an error only if it is `wanted`."""
        entries, lives = self._listing(schema, "*")
        try:
            lives += self._tables(entries, wanted)
        except StatementFailed:  # one folder that we may not read need not hide the others
            for entry in entries:
                try:
                    lives += self._tables([entry], wanted)
                except StatementFailed as error:
                    if entry.name in wanted:
                        problem = f"{entry.name} cannot be read: {error.message}"
                        raise BackendError(problem) from error
                    lives.append(unmodelled(Table(name=entry.name), "it cannot be read"))
        return _with_backups(lives, [entry.name for entry in entries])

    def views(self, schema: str) -> list[Live]:
        """A schema that was dropped since it was listed has none."""
        rows = self._read_unless_absent(f"SHOW VIEWS IN {full_name(schema)}")
        names = [row["viewName"] for row in rows if not row["isTemporary"]]
        return self._listing(schema, "|".join(names))[1] if names else []

    def table(self, name: str) -> Live:
        entry, log, backups = self.table_log(name)
        return _with_backups([_live_table(entry, log)], backups)[0]

    def table_log(self, name: str) -> tuple[DeltaEntry, TableLog, list[str]]:
        """Read afresh, with the names of the table's backups."""
        schema, _, short = name.rpartition(".")
        entries, _ = self._listing(schema, f"{short}|{short}{_BACKUP}*")
        entry = next((entry for entry in entries if entry.name == name), None)
        if entry is None:
            raise BackendError(f"{name} is gone, or is no longer a Delta table")
        log = read_logs(self._session, [entry.location]).get(normal_location(entry.location))
        if log is None:
            raise _no_log(entry)
        return entry, log, [other.name for other in entries]

    def _listing(self, schema: str, pattern: str) -> tuple[list[DeltaEntry], list[Live]]:
        """The Delta tables, and all else."""
        entries, others = [], []
        listing = f"SHOW TABLE EXTENDED IN {full_name(schema)} LIKE {literal(pattern)}"
        for row in self._session.read(listing):
            if row["isTemporary"]:
                continue
            name, information = f"{schema}.{row['tableName'].lower()}", row["information"]
            kind = listed_field(information, "Type")
            provider = (listed_field(information, "Provider") or "Hive").lower()
            location = listed_field(information, "Location", last=True)
            if kind == "VIEW":
                others.append(definitions.screened_view(name, information))
            elif kind in ("MANAGED", "EXTERNAL") and provider == "delta" and location:
                entries.append(DeltaEntry(name, location, kind == "EXTERNAL"))
            else:
                others.append(unmodelled(Table(name=name), f"it is a {provider} table"))
        return entries, others

    def _tables(self, entries: list[DeltaEntry], wanted: Collection[str]) -> list[Live]:
        logs = read_logs(self._session, (entry.location for entry in entries))
        lives = []
        for entry in entries:
            if log := logs.get(normal_location(entry.location)):
                lives.append(_live_table(entry, log))
            elif entry.name in wanted:
                raise _no_log(entry)
            else:
                lives.append(unmodelled(Table(name=entry.name), "it has no Delta log"))
        return lives

    def _read_unless_absent(self, sql: str) -> Rows:
        try:
            return self._session.read(sql)
        except StatementFailed as error:
            if error.is_absence:
                return []
            raise


def _live_table(entry: DeltaEntry, log: TableLog) -> Live:
    return definitions.live_table(entry.name, log, entry.location if entry.is_external else None)


def _no_log(entry: DeltaEntry) -> BackendError:
    return BackendError(
        f"{entry.name} is in the catalog, and the server finds no Delta log in {entry.location}",
        suggestion="Check that the server may read that folder. If it is gone, drop the table.",
    )


def _with_backups(lives: list[Live], names: Iterable[str]) -> list[Live]:
    backups: dict[str, tuple[str, ...]] = {}
    for name in sorted(names):
        source, is_backup, _ = name.rpartition(_BACKUP)
        if is_backup:
            backups[source] = (*backups.get(source, ()), name)
    return [
        replace(live, facts=replace(live.facts, clones=backups[live.relation.name]))
        if live.relation.name in backups
        else live
        for live in lives
    ]
