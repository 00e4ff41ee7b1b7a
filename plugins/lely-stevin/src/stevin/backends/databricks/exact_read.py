"""Reading one object in full: what a step may rest on."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from lely.toolkit import http
from stevin.backends.databricks.bulk_rows import BulkRows
from stevin.backends.databricks.listed_tables import checks_in, listed_object, metric_definition
from stevin.backends.databricks.rest import Info, UnityCatalog
from stevin.backends.sql.engine import Engine
from stevin.model import state
from stevin.model.evolution import in_order
from stevin.model.relations import Check, Key, MaterializedView, PrimaryKey, Table, View
from stevin.model.sqltext import Cursor, full_name, literal, trimmed
from stevin.model.state import Live, own_properties
from stevin.model.types import walk
from stevin.sql.ddl.create import read_create
from stevin.sql.ddl.views import parse_schedule

#: What SHOW prints for a property whose key or value has a word such as `url` or `token` in it.
_REDACTED = "*********(redacted)"


@dataclass
class ExactRead:
    engine: Engine
    unity: UnityCatalog
    #: For the tags and masks of columns.
    rows: BulkRows

    def read(self, live: Live) -> Live:
        """An object with a part that is not understood is `unmodelled`."""
        live = replace(live, facts=replace(live.facts, exact=True))
        try:
            match live.relation:
                case Table(kind="table") as table if not live.facts.unmodelled:
                    return self._table(table, live.facts)
                case MaterializedView() as materialized:
                    return self._materialized_view(materialized, live.facts)
                case View() as view:
                    return Live(self._view(view), live.facts)
        except ValueError as error:
            why = f"its definition cannot be read ({error})"
            return replace(live, facts=replace(live.facts, unmodelled=(why,)))
        return live

    def _table(self, listed: Table, facts: state.Facts) -> Live:
        name = full_name(listed.name)
        (detail,) = self.engine.read(f"DESCRIBE DETAIL {name}")
        (row,) = self.engine.read(f"SHOW CREATE TABLE {name}")
        properties = _json(detail, "properties") or {}
        features = _json(detail, "tableFeatures") or []
        text = row["createtab_stmt"]
        if "\\" in text:
            others = [*properties, *properties.values(), detail.get("description")]
            text = _with_escapes(text, [*self._column_comments(listed), *others])
        shown = _read_to_the_end(text)
        twins = {key.name.lower(): key for key in shown.constraints if not isinstance(key, Check)}
        keys = (
            _completed(key, twins.get(key.name.lower()))
            for key in listed.constraints
            if not isinstance(key, Check)
        )
        table = replace(
            listed,
            columns=self.rows.with_tags_and_masks(listed.name, shown.columns),
            cluster_by=tuple(_json(detail, "clusteringColumns") or ()),
            cluster_auto=detail.get("clusterByAuto") == "true",
            partitioned_by=tuple(_json(detail, "partitionColumns") or ()),
            properties=own_properties(properties)
            | {f"delta.feature.{feature}": "supported" for feature in features},
            constraints=in_order((*keys, *checks_in(properties))),
            row_filter=listed.row_filter or shown.row_filter,
        )
        facts = replace(
            facts,
            table_id=detail.get("id"),
            features=tuple(features),
            size_bytes=_json(detail, "sizeInBytes"),
            files=_json(detail, "numFiles"),
        )
        return Live(table, facts)

    def _column_comments(self, table: Table) -> list[str | None]:
        columns = table.columns
        if not columns:
            entries = self.unity.get("tables", table.name).get("columns", ())
            return [entry.get("comment") for entry in entries]
        return [column.comment for _, column in walk(columns)]

    def _view(self, listed: View) -> View:
        info = self.unity.get("tables", listed.name)
        shown = self.engine.read(f"SHOW TBLPROPERTIES {full_name(listed.name)}")
        properties = info.setdefault("properties", {})
        for key, value in ((row["key"], row["value"]) for row in shown):
            if value != _REDACTED:
                properties[key] = value
            elif key not in properties and own_properties({key: value}):
                raise ValueError(f"the value of its property {key} is not shown")
        view = listed_object(listed.name, info).relation
        assert isinstance(view, View)
        if view.kind == "metric_view" and not view.query:
            view = replace(view, query=metric_definition(self._described(view, "View Text")[0]))
        columns = self.rows.with_tags_and_masks(view.name, view.columns)
        return replace(view, columns=columns, tags=listed.tags, grants=listed.grants)

    def _materialized_view(self, view: MaterializedView, facts: state.Facts) -> Live:
        is_ours = view.properties.get(state.MANAGED) == "true"
        if not is_ours and self._belongs_to_a_pipeline(self.unity.get("tables", view.name)):
            return Live(view, replace(facts, made_by_pipeline=True))
        query, schedule = self._described(view, "View Text", "Refresh Schedule")
        if not (query := view.query or trimmed(query)):
            raise ValueError("its query is not shown")
        return Live(replace(view, query=query, schedule=parse_schedule(schedule)), facts)

    def _belongs_to_a_pipeline(self, info: Info) -> bool:
        """Where that cannot be known it does, so that its definition is left alone."""
        try:
            return "pipeline_id" not in info or self.unity.has_source_code(info["pipeline_id"])
        except http.HttpError as error:
            if error.status not in (403, 404):
                raise
            return True

    def _described(self, relation: Table | View, *labels: str) -> list[str]:
        rows = self.engine.read(f"DESCRIBE TABLE EXTENDED {full_name(relation.name)}")
        values = {row["col_name"]: row["data_type"] for row in rows}  # the details come last
        return [values.get(label) or "" for label in labels]


def _with_escapes(statement: str, texts: Iterable[str | None]) -> str:
    """SHOW CREATE TABLE escapes the quotes in a comment or a property, and not its backslashes.

    That cannot be read back alone, so the texts that we know are first written as proper SQL.
    """
    for text in sorted({text for text in texts if text and "\\" in text}, key=len, reverse=True):
        printed = " '" + text.replace("'", "\\'") + "'"
        # The hexadecimal form cannot be taken for the printed form of another text.
        statement = statement.replace(printed, " " + literal(text).replace("\\\\", "\\u005c"))
    return statement


def _read_to_the_end(statement: str) -> Table:
    cursor = Cursor(statement)
    table = read_create(cursor)
    cursor.end()
    if not isinstance(table, Table):
        raise ValueError(f"it is shown as a {table.kind}")
    return table


def _completed(key: Key, shown: Key | None) -> Key:
    """information_schema has neither RELY nor TIMESERIES."""
    if isinstance(key, PrimaryKey) and isinstance(shown, PrimaryKey):
        key = replace(key, timeseries=shown.timeseries)
    return replace(key, rely=bool(shown and shown.rely))


def _json(row: dict[str, Any], column: str) -> Any:
    return json.loads(row.get(column) or "null")
