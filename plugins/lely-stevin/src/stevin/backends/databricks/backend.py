"""The back end for a Databricks workspace."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from lely.databricks import Connection
from lely.toolkit.threads import each
from stevin.backends.databricks.findings import Findings, checks_in
from stevin.backends.databricks.history import DeltaHistory
from stevin.backends.databricks.policies import policies_on
from stevin.backends.databricks.survey import Survey, paged
from stevin.backends.databricks.warehouse import StatementFailed, Warehouse
from stevin.backends.protocol import History, with_references
from stevin.errors import BackendError
from stevin.model.evolution import in_order
from stevin.model.operations import Operation
from stevin.model.plans import Abilities
from stevin.model.relations import Check, ForeignKey, Ref, Relation, Table, View
from stevin.model.sqltext import Cursor, full_name
from stevin.model.state import Commit, Live, Snapshot, own_properties
from stevin.sql import ddl
from stevin.sql.statements import counting, statement

#: How a workspace that has no attribute-based policies answers when asked for them.
_NO_POLICIES = ("PARSE_SYNTAX_ERROR",)


class DatabricksBackend:
    abilities = Abilities()

    def __init__(
        self, connection: Connection, warehouse_id: str, history_schema: str | None, parallel: int
    ) -> None:
        self.connection, self.parallel = connection, parallel
        self.warehouse = Warehouse(connection.http, warehouse_id)
        self.workspace = connection.host.lower()
        self.history: History | None = (
            DeltaHistory(self.warehouse, history_schema) if history_schema else None
        )
        self._found = Findings()

    @property
    def user(self) -> str:
        return self.connection.identity

    def _run_all(self, work: Sequence[Callable[[], None]]) -> None:
        each(lambda piece: piece(), work, self.parallel, self.cancel)

    def survey(self, specs: Sequence[Relation], schemas: Sequence[str] = ()) -> Snapshot:
        survey = Survey(self.warehouse, self.connection.http, self._run_all)
        snapshot, self._found = survey.read(specs, schemas), survey.found
        doubtful = [
            live
            for spec in specs
            if (live := snapshot.get(spec.key)) and _beyond_screening(spec, live)
        ]
        snapshot |= {
            live.relation.key: live
            for live in each(self.inspect, doubtful, self.parallel, self.cancel)
        }
        keys = self._found.keys().items()
        return with_references(
            snapshot, ((t, k) for t, own in keys for k in own if isinstance(k, ForeignKey))
        )

    def catalogs(self) -> list[str]:
        def page(**query: Any) -> Any:
            return self.connection.http.get("/api/2.1/unity-catalog/catalogs", **query)

        return sorted(info["name"].lower() for info in paged(page, "catalogs"))

    def inspect(self, live: Live) -> Live:
        relation, name, facts = (
            live.relation,
            full_name(live.relation.name),
            replace(live.facts, exact=True),
        )
        if isinstance(relation, View):
            found = {
                row["key"]: row["value"]
                for row in self.warehouse.read(f"SHOW TBLPROPERTIES {name}")
            }
            return Live(replace(relation, properties=own_properties(found)), facts)
        assert isinstance(relation, Table)
        (detail,) = self.warehouse.read(f"DESCRIBE DETAIL {name}")
        (shown,) = self.warehouse.read(f"SHOW CREATE TABLE {name}")
        try:
            made = ddl.read_create(Cursor(shown["createtab_stmt"]))
        except ValueError as error:
            return Live(
                relation, replace(facts, unmodelled=(f"its definition cannot be read ({error})",))
            )
        assert isinstance(made, Table)
        properties, features = (
            _json(detail, "properties") or {},
            _json(detail, "tableFeatures") or [],
        )
        relied = {c.name.lower() for c in made.constraints if not isinstance(c, Check) and c.rely}
        keys = (
            replace(c, rely=c.name.lower() in relied)
            for c in relation.constraints
            if not isinstance(c, Check)
        )
        table = replace(
            relation,
            columns=self._found.governed(relation.name, made.columns),
            cluster_by=tuple(_json(detail, "clusteringColumns") or ()),
            cluster_auto=detail.get("clusterByAuto") == "true",
            partitioned_by=tuple(_json(detail, "partitionColumns") or ()),
            properties=own_properties(properties)
            | {f"delta.feature.{it}": "supported" for it in features},
            constraints=in_order((*keys, *checks_in(properties))),
            row_filter=relation.row_filter or made.row_filter,
        )
        size = detail.get("sizeInBytes")
        return Live(
            table, replace(facts, features=tuple(features), size_bytes=int(size) if size else None)
        )

    def examine(self, live: Live) -> Live:
        facts = live.facts
        with suppress(StatementFailed):  # without a version, the planner refuses to copy
            facts = replace(facts, delta_version=self.commits(live.relation.name)[-1].version)
        try:
            found = policies_on(live.relation.name, self.warehouse, self.connection.http)
            facts = replace(facts, policies=found)
        except StatementFailed as error:
            facts = replace(facts, policies_unread=not error.means(*_NO_POLICIES))
        return replace(live, facts=facts)

    def count(self, table: str, conditions: Sequence[str]) -> list[int]:
        try:
            (row,) = self.warehouse.read(counting(table, conditions))
        except StatementFailed as error:
            raise BackendError(f"{table}: its rows cannot be checked: {error.message}") from error
        return [int(value) for value in row.values()]

    def rows(self, table: str, limit: int) -> tuple[list[str], list[list[Any]]]:
        found = self.warehouse.read(f"SELECT * FROM {full_name(table)} LIMIT {limit:d}")
        return list(found[0]) if found else [], [list(row.values()) for row in found]

    def commits(self, table: str, after: int | None = None) -> list[Commit]:
        limit = 1 if after is None else 50
        while True:
            rows = self.warehouse.read(f"DESCRIBE HISTORY {full_name(table)} LIMIT {limit}")
            found = sorted(
                (Commit(int(r["version"]), r.get("operation") or "") for r in rows),
                key=lambda c: c.version,
            )
            if not found:
                raise StatementFailed(f"{table} has no history")
            if after is None:
                return found
            if found[0].version <= after + 1:
                return [commit for commit in found if commit.version > after]
            if len(found) < limit:  # the older ones have been cleaned up
                return [Commit(after + 1, "no longer in the log"), *found]
            limit *= 10

    def run(self, ref: Ref, operation: Operation) -> None:
        self.warehouse.write(statement(ref, operation)[1])

    def cancel(self) -> None:
        self.warehouse.cancel()


def _beyond_screening(spec: Relation, live: Live) -> bool:
    """Whether a match in the bulk read would prove nothing."""
    table = live.relation
    if live.facts.exact or not (isinstance(spec, Table) and isinstance(table, Table)):
        return False
    says_rely = any(not isinstance(c, Check) and c.rely is not None for c in spec.constraints)
    # The catalog's copy of an external table's definition may lag behind its log.
    return bool(table.location) or not table.columns or says_rely


def _json(row: dict[str, Any], column: str) -> Any:
    return json.loads(row.get(column) or "null")
