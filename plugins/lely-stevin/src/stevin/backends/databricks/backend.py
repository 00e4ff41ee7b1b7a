"""The back end for a Databricks workspace."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from lely.databricks import Connection
from lely.toolkit.threads import each
from stevin.backends.databricks.findings import Findings, checks_in
from stevin.backends.databricks.policies import policies_on
from stevin.backends.databricks.show_create import read_shown_table
from stevin.backends.databricks.survey import Survey, paged
from stevin.backends.databricks.warehouse import Warehouse
from stevin.backends.protocol import with_references
from stevin.backends.sql.backend import SqlBackend
from stevin.backends.sql.engine import StatementFailed
from stevin.model.evolution import in_order
from stevin.model.plans import Abilities
from stevin.model.relations import Check, ForeignKey, Relation, Table, View
from stevin.model.sqltext import full_name
from stevin.model.state import Live, Snapshot, own_properties
from stevin.model.types import walk
from stevin.sql.dialects.databricks import DATABRICKS

#: How a workspace that has no attribute-based policies answers when asked for them.
_NO_POLICIES = ("PARSE_SYNTAX_ERROR",)


class DatabricksBackend(SqlBackend):
    abilities = Abilities()

    def __init__(
        self, connection: Connection, warehouse_id: str, history_schema: str | None, parallel: int
    ) -> None:
        self.connection = connection
        self.warehouse = Warehouse(connection.http, warehouse_id)
        super().__init__(self.warehouse, DATABRICKS, history_schema, parallel)
        self.workspace = connection.host.lower()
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

    def dropped_tables(self, schema: str) -> set[str]:
        rows = self.warehouse.read(f"SHOW TABLES DROPPED IN {full_name(schema)}")
        # The manual spells the columns' names in two ways.
        names = (value for row in rows for key, value in row.items() if key.lower() == "tablename")
        return {f"{schema}.{name.lower()}" for name in names}

    def undrop(self, name: str) -> None:
        self.warehouse.write(f"UNDROP TABLE {full_name(name)}")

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
            known = [c.comment or "" for _, c in walk(relation.columns)] + [relation.comment or ""]
            known += [text for pair in (_json(detail, "properties") or {}).items() for text in pair]
            made = read_shown_table(shown["createtab_stmt"], known)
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
            table,
            replace(
                facts,
                table_id=detail.get("id"),
                features=tuple(features),
                size_bytes=int(size) if size else None,
            ),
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
