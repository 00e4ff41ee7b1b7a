"""The back end for a Databricks workspace."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from lely.databricks import Connection
from lely.toolkit import http
from lely.toolkit.threads import each
from stevin.backends.databricks.bulk_read import HIVE_METASTORE, BulkRead, Task
from stevin.backends.databricks.bulk_rows import BulkRows
from stevin.backends.databricks.caller import Caller
from stevin.backends.databricks.exact_read import ExactRead
from stevin.backends.databricks.policies import policies_on
from stevin.backends.databricks.refusals import Rules, remark
from stevin.backends.databricks.rest import UnityCatalog
from stevin.backends.databricks.warehouse import Warehouse
from stevin.backends.protocol import LineageReader, with_references
from stevin.backends.sql.backend import SqlBackend
from stevin.backends.sql.engine import StatementFailed
from stevin.errors import BackendError
from stevin.model import operations as op
from stevin.model.kinds import KINDS
from stevin.model.plans import Abilities
from stevin.model.relations import (
    Check,
    ForeignKey,
    Function,
    PrimaryKey,
    Ref,
    Relation,
    Table,
    View,
)
from stevin.model.sqltext import full_name, literal, quote, trimmed
from stevin.model.state import Live, Snapshot
from stevin.sql.dialects.databricks import DATABRICKS

#: How a workspace that has no attribute-based policies answers when asked for them.
_NO_POLICIES = ("PARSE_SYNTAX_ERROR",)


class DatabricksBackend(SqlBackend):
    def __init__(
        self, connection: Connection, warehouse_id: str, history_schema: str | None, parallel: int
    ) -> None:
        self.connection = connection
        self.warehouse = Warehouse(connection.http, warehouse_id)
        super().__init__(self.warehouse, DATABRICKS, history_schema, parallel)
        self.workspace = connection.host.lower()
        self.unity = UnityCatalog(connection.http)
        self.caller = Caller(connection, self.warehouse, self.unity)
        self._rules = Rules()
        self.abilities = Abilities(
            objection=self._rules.objection,
            remark=remark,
            clusters_partitions_in_place=True,
            has_unique_key_names=True,
        )
        self._rows = BulkRows()
        #: The keys of others' objects whose grants nothing has needed since the survey.
        self._grants_to_read: set[str] = set()

    @property
    def user(self) -> str:
        return self.connection.identity

    def _run_all(self, tasks: Sequence[Task]) -> None:
        each(lambda task: task(), tasks, self.parallel, self.cancel)

    def survey(self, specs: Sequence[Relation], schemas: Sequence[str] = ()) -> Snapshot:
        bulk = BulkRead(self.warehouse, self.unity, self._run_all)
        also: list[Task] = [lambda: self.user]
        if any(spec.tags or any(c.tags for c in getattr(spec, "columns", ())) for spec in specs):
            also.append(self._read_governed_tags)
        snapshot, self._rows = bulk.read(specs, schemas, also), bulk.rows
        pairs = [(spec, live) for spec in specs if (live := snapshot.get(spec.key))]

        # information_schema shows others' grants to an object's owner, and not to its managers.
        me = self.caller.name
        self._grants_to_read = {key for key, live in snapshot.items() if live.relation.owner != me}
        for_grants = _grants_needed(specs, snapshot) & self._grants_to_read
        for_definition = {spec.key for spec, live in pairs if _beyond_screening(spec, live)}

        def read_closer(key: str) -> None:
            live = snapshot[key]
            snapshot[key] = self.inspect(live) if key in for_definition else self._with_grants(live)

        named = [*specs, *(live.relation for _, live in pairs)]
        closer = (partial(read_closer, key) for key in for_grants | for_definition)
        self._run_all([partial(self._read_forbidden_owners, named), *closer])
        for spec, _ in pairs:
            if spec.grants_complete and snapshot[spec.key].facts.grants_unread:
                raise BackendError(
                    f"{spec.name}: its grants cannot be read, and its spec says `grants_complete`",
                    suggestion="Plan as its owner, or with MANAGE on it.",
                )
        keys = self._rows.keys().items()
        return with_references(
            snapshot, ((t, k) for t, own in keys for k in own if isinstance(k, ForeignKey))
        )

    def _read_governed_tags(self) -> None:
        with suppress(http.HttpError):  # any key may then be a governed one
            self._rules.governed_tags = self.unity.governed_tags()

    def _read_forbidden_owners(self, relations: Sequence[Relation]) -> None:
        owners = {r.owner for r in relations if isinstance(r, View | Function) and r.owner}
        self._rules.forbidden_owners |= self.caller.cannot_give_to(owners)

    def _with_grants(self, live: Live) -> Live:
        if live.relation.key not in self._grants_to_read:
            return live
        self._grants_to_read.discard(live.relation.key)
        try:
            grants = self.unity.grants(live.relation.ref)
        except http.HttpError as error:
            if error.status != 403:
                raise
            return replace(live, facts=replace(live.facts, grants_unread=True))
        return replace(live, relation=replace(live.relation, grants=grants))

    def catalogs(self) -> list[str]:
        return [name for name in self.unity.catalogs() if name != HIVE_METASTORE]

    def inspect(self, live: Live) -> Live:
        return ExactRead(self.warehouse, self.unity, self._rows).read(self._with_grants(live))

    def examine(self, live: Live) -> Live:
        facts = live.facts
        with suppress(StatementFailed):  # without a version, the planner refuses to copy
            facts = replace(facts, delta_version=self.commits(live.relation.name)[-1].version)
        try:
            policies = policies_on(live.relation, self.warehouse, self.unity, self.caller)
            facts = replace(facts, policies=policies)
        except StatementFailed as error:
            facts = replace(facts, policies_unread=not error.means(*_NO_POLICIES))
        return replace(live, facts=facts)

    def views(self, catalog: str, but: Collection[str]) -> list[View]:
        skipped = [name.partition(".")[2] for name in but if name.startswith(f"{catalog}.")]
        listed = ", ".join(map(literal, ["information_schema", *skipped]))
        rows = self.warehouse.read(
            "SELECT table_schema, table_name, view_definition "
            f"FROM {quote(catalog)}.information_schema.views "
            f"WHERE table_schema NOT IN ({listed})"
        )
        return [
            View(
                name=f"{catalog}.{row['table_schema']}.{row['table_name']}".lower(),
                query=trimmed(row["view_definition"] or ""),
            )
            for row in rows
        ]

    def lineage(self, table: str) -> list[LineageReader]:
        try:
            entities = set(self.unity.downstream_entities(table))
        except http.HttpError as error:
            raise BackendError(f"its lineage cannot be read: {error.message}") from error
        return [LineageReader(kind, name) for kind, name in sorted(entities)]

    def dropped_tables(self, schema: str) -> Collection[str]:
        rows = self.warehouse.read(f"SHOW TABLES DROPPED IN {full_name(schema)}")
        # The manual spells the column both with and without its capital.
        return {f"{schema}.{row.get('tableName') or row['tablename']}".lower() for row in rows}

    def undrop(self, name: str) -> None:
        self.warehouse.write(f"UNDROP TABLE {full_name(name)}")

    def run(
        self, ref: Ref, *operations: op.Operation, expected: Table | None = None
    ) -> Sequence[int] | None:
        match operations:
            case [op.Create(View() as view) | op.Redefine(View() as view) as operation]:
                sql = self.statement(ref, operation)
                self.warehouse.write(sql, view.default_catalog, view.default_schema)
                return None
        return super().run(ref, *operations, expected=expected)


def _grants_needed(specs: Sequence[Relation], snapshot: Snapshot) -> set[str]:
    """A table's or a view's can wait until it is inspected, unless its spec speaks of them."""
    keys = {
        spec.key
        for spec in specs
        if spec.grants or spec.privileges or spec.grants_complete or not KINDS[spec.kind].has_rows
    }
    # A name that ends in `.*` asks for all objects of a kind in a schema.
    wildcards = {spec.key for spec in specs if spec.name.endswith(".*")}
    return keys | {key for key in snapshot if f"{key.rpartition('.')[0]}.*" in wildcards}


def _beyond_screening(spec: Relation, live: Live) -> bool:
    """Whether a match in the bulk read would prove nothing."""
    table = live.relation
    if live.facts.exact:
        return False
    if table.kind in ("materialized_view", "metric_view"):  # the list lacks part of what they are
        return not getattr(spec, "governed", False)
    if not (isinstance(spec, Table) and isinstance(table, Table)):
        return False
    keys = [key for key in spec.constraints if not isinstance(key, Check)]
    says_more = any(
        k.rely is not None or (isinstance(k, PrimaryKey) and k.timeseries) for k in keys
    )
    # The catalog's copy of an external table's definition may lag behind its log.
    return bool(table.location) or not table.columns or says_more
