"""An entry of Unity Catalog's list of tables, as a table, a view or whatever else it is."""

import json
import re
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from stevin.backends.databricks.rest import Info
from stevin.model import relations as model
from stevin.model.parsing import parse_type, spark_column, with_texts_of
from stevin.model.sqltext import trimmed
from stevin.model.state import CHECKS, Facts, Live, own_properties
from stevin.model.types import VOID, Column, folded

_PIPELINE_STORAGE = re.compile(
    r"__materialization_.*|event_log_[0-9a-f]{8}(_[0-9a-f]{4}){3}_\w{12}"
)
_PIPELINE_TABLES: Mapping[str, type[model.Table]] = {
    "MATERIALIZED_VIEW": model.MaterializedView,
    "STREAMING_TABLE": model.StreamingTable,
}
_FORMATS = {"DELTASHARING": "shared table", "VECTOR_INDEX_FORMAT": "vector index"}
_SCHEMA_MODES: Mapping[str, model.SchemaMode] = {
    "BINDING": "binding",
    "COMPENSATION": "compensation",
    "TYPE EVOLUTION": "type_evolution",
    "EVOLUTION": "evolution",
}


def is_pipeline_storage(info: Info) -> bool:
    """A backing table or an event log. It is listed like any table, and is nobody's to manage."""
    is_published_log = "pipeline_id" in info and info.get("table_type") == "MANAGED"
    return is_published_log or bool(_PIPELINE_STORAGE.fullmatch(info["name"]))


def listed_object(name: str, info: Info) -> Live:
    """Without tags, grants, keys, masks and the row filter, which information_schema has."""
    table_type, owner = info.get("table_type", "UNKNOWN"), info.get("owner")
    common = {
        "name": name,
        "comment": info.get("comment") or None,
        "owner": owner and model.principal(owner),
        "properties": own_properties(info.get("properties", {})),
    }
    relation: model.Table | model.View
    if table_type in ("VIEW", "METRIC_VIEW"):
        relation, other = _view(info, common), None
    else:
        relation, other = _table(info, common), _other_kind(info)
    return Live(
        relation,
        Facts(
            exists=True,
            kind=relation.kind,
            # The list is all there is to read of these.
            exact=bool(other) or relation.kind == "streaming_table",
            unmodelled=(f"it is {other}",) if other else (),
            takes_only_grants=table_type == "FOREIGN" or info.get("data_source_format") in _FORMATS,
            is_shallow_clone=table_type.endswith("SHALLOW_CLONE"),
        ),
    )


def _other_kind(info: Info) -> str | None:
    """What it is, if no spec can make such a thing."""
    table_type = info.get("table_type", "UNKNOWN")
    stored_as = info.get("data_source_format", "UNKNOWN")
    if stored_as in _FORMATS:
        return f"a {_FORMATS[stored_as]}"
    if table_type in _PIPELINE_TABLES:
        return None
    if table_type == "FOREIGN":
        return "a foreign table"
    if not table_type.startswith(("MANAGED", "EXTERNAL")):
        return f"of the type {table_type}"
    # Managed Iceberg is listed as Delta.
    if "ICEBERG" in info.get("securable_kind", "") or stored_as == "ICEBERG":
        return "an Iceberg table"
    return None if stored_as == "DELTA" else f"a table in the format {stored_as}"


def _table(info: Info, common: Mapping[str, Any]) -> model.Table:
    table_type, properties = info.get("table_type", ""), info.get("properties", {})
    partitions = [column for column in info.get("columns", ()) if "partition_index" in column]
    partitions.sort(key=lambda column: column["partition_index"])
    table = _PIPELINE_TABLES.get(table_type, model.Table)(
        columns=_columns(info),
        cluster_by=tuple(map(".".join, json.loads(properties.get("clusteringColumns", "[]")))),
        cluster_auto=properties.get("clusterByAuto") == "true",
        partitioned_by=tuple(column["name"] for column in partitions),
        constraints=checks_in(properties),
        location=info.get("storage_location") if table_type.startswith("EXTERNAL") else None,
        **common,
    )
    if isinstance(table, model.MaterializedView):
        return replace(table, query=trimmed(info.get("view_definition", "")))
    return table


def _columns(info: Info) -> tuple[Column, ...]:
    """None at all, if the list does not give every one in full. The table is then read by SQL."""
    try:
        return tuple(map(_column, sorted(info["columns"], key=lambda column: column["position"])))
    except (KeyError, TypeError, ValueError):
        return ()


def _column(entry: Info) -> Column:
    column = spark_column(json.loads(entry["type_json"]))
    if "__COLLATIONS" in entry["type_json"]:  # where `spark_column` does not look
        if "collate" not in entry["type_text"].lower():
            raise ValueError("the list does not give the collation")
        column = replace(column, type=with_texts_of(column.type, parse_type(entry["type_text"])))
    return replace(
        column,
        name=entry["name"],
        nullable=entry.get("nullable", column.nullable),
        comment=entry.get("comment") or None,
    )


def _view(info: Info, common: Mapping[str, Any]) -> model.View:
    properties, text = info.get("properties", {}), info.get("view_definition", "")
    entries = sorted(info.get("columns", ()), key=lambda column: column.get("position", 0))
    columns = tuple(Column(c["name"], VOID, comment=c.get("comment") or None) for c in entries)
    if info["table_type"] == "METRIC_VIEW":
        return model.MetricView(query=metric_definition(text), columns=columns, **common)
    names = tuple(column.name for column in columns)
    produced = [properties.get(f"view.query.out.col.{at}", name) for at, name in enumerate(names)]
    return model.View(
        query=trimmed(text),
        columns=columns,
        column_names=() if folded(names) == folded(produced) else names,
        schema_binding=_SCHEMA_MODES.get(properties.get("view.schemaMode", "").replace("_", " ")),
        default_catalog=properties.get("view.catalogAndNamespace.part.0"),
        default_schema=properties.get("view.catalogAndNamespace.part.1"),
        **common,
    )


def metric_definition(text: str) -> str:
    """The YAML, which may come between `$$`."""
    bare = text.strip()
    return (bare[2:-2] if bare.startswith("$$") and bare.endswith("$$") else text).strip("\n")


def checks_in(properties: Mapping[str, str]) -> tuple[model.Check, ...]:
    return tuple(
        model.Check(key.removeprefix(CHECKS), expression)
        for key, expression in properties.items()
        if key.startswith(CHECKS)
    )
