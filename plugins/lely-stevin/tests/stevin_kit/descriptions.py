"""How a workspace describes one object: DESCRIBE, SHOW and REST. All as seen, unless noted."""

import json
import re
from datetime import datetime

from stevin_kit.information_schema import partition_index
from stevin_kit.securables import plain_name
from stevin_kit.sql_reader import quote, quote_path

#: Spark's spark.sql.redaction.options.regex and spark.redaction.regex
_SECRET = re.compile("url|secret|password|token|access[.]?key", re.IGNORECASE)
_JSON_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}
_FEATURE = "delta.feature."


def cell(value):
    """Every value of a result is text, or null."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    is_json = isinstance(value, bool | dict | list | tuple)
    return json.dumps(value, default=str) if is_json else str(value)


def redacted(properties):
    return {
        key: "*********(redacted)" if _SECRET.search(f"{key} {value}") else value
        for key, value in properties.items()
    }


def detail(table, rows):
    properties = table.properties
    return {
        "format": table.format.lower(),
        "id": table.id,
        "name": table.name,
        "description": table.comment,
        "location": table.location or f"s3://managed/{table.id}",
        "partitionColumns": table.partitioned_by,
        "clusteringColumns": [".".join(path) for path in table.cluster_by],
        "numFiles": min(len(rows), 1),
        "sizeInBytes": 100 * len(rows),
        "properties": {k: v for k, v in properties.items() if not k.startswith(_FEATURE)},
        "tableFeatures": [k.removeprefix(_FEATURE) for k in properties if k.startswith(_FEATURE)],
        "clusterByAuto": table.cluster_auto,
    }


def history(log):
    entries = [
        {"version": number, "timestamp": version.time, "operation": version.operation}
        for number, version in enumerate(log)
    ]
    return entries[::-1]


def extended(table):
    """The labels are those that dbt-databricks reads (relation_configs/query.py, refresh.py)."""
    rows = [(column.name, str(column.type), column.comment) for column in table.columns]
    rows += [("", "", ""), ("# Detailed Table Information", "", ""), ("Type", table.table_type, "")]
    rows += [("View Text", table.query, "")] if table.query else []
    if table.pipeline_id:
        rows += [("", "", ""), ("# Refresh Information", "", "")]
        rows += [("Refresh Schedule", table.schedule or "MANUAL", "")]
    return [dict(zip(("col_name", "data_type", "comment"), row, strict=True)) for row in rows]


def dropped(table, time):
    """L/sql-ref-syntax-aux-show-tables-dropped"""
    names = dict(
        zip(("catalogName", "schemaName", "tableName"), table.name.split("."), strict=True)
    )
    when = f"{time:%Y-%m-%d} AD at {time:%H:%M:%S} UTC"
    return names | {"tableId": table.id, "tableType": table.table_type.lower(), "deletedAt": when}


def show_grants(securable):
    about = {"ObjectType": securable.kind.upper(), "ObjectKey": securable.name}
    return [
        {"Principal": who, "ActionType": privilege, **about}
        for who, held in securable.grants.items()
        for privilege in held
    ]


def _shown_text(text):
    """Spark's escapeSingleQuotedString: it escapes a quote, and not a backslash."""
    return "'" + text.replace("'", "\\'") + "'"


def _shown_type(kind):
    if kind.name == "struct":
        return f"STRUCT<{', '.join(_shown_field(field, ': ') for field in kind.fields)}>"
    if kind.fields:
        return f"{kind.name.upper()}<{', '.join(_shown_type(c.type) for c in kind.fields)}>"
    is_binary = kind.name in ("string", "varchar") and not kind.collation
    return str(kind).upper() + (" COLLATE UTF8_BINARY" if is_binary else "")


def _shown_field(column, between=" "):
    parts = [plain_name(column.name) + between + _shown_type(column.type)]
    parts += [] if column.nullable else ["NOT NULL"]
    parts += [f"GENERATED ALWAYS AS ( {column.generated} )"] if column.generated else []
    if column.identity:
        always, start, step = column.identity
        parts += [f"GENERATED {'ALWAYS' if always else 'BY DEFAULT'} AS IDENTITY"]
        parts += [f"(START WITH {start} INCREMENT BY {step})"]
    parts += [f"DEFAULT {column.default}"] if column.default else []
    parts += [f"COMMENT {_shown_text(column.comment)}"] if column.comment else []
    if mask := column.mask:
        parts += [f"MASK {quote_path(mask.function)}"]
        parts += [f"USING COLUMNS({', '.join(mask.columns)})"] if mask.columns else []
    return " ".join(parts)


def _shown_names(names, timeseries=()):
    marked = (quote(name) + (" TIMESERIES" if name in timeseries else "") for name in names)
    return f"({', '.join(marked)})"


def _shown_key(key):
    text = f"CONSTRAINT {quote(key.name)} {key.kind} {_shown_names(key.columns, key.timeseries)}"
    if key.references:
        text += f" REFERENCES {quote_path(key.references)} {_shown_names(key.referenced_columns)}"
    return text + (" RELY" if key.rely else "")


def show_create(table):
    entries = [*map(_shown_field, table.columns), *map(_shown_key, table.keys)]
    pairs = sorted(redacted(table.properties).items())
    properties = ",\n  ".join(f"{_shown_text(k)} = {_shown_text(v)}" for k, v in pairs)
    keys = ", ".join(".".join(map(plain_name, path)) for path in table.cluster_by)
    call = table.row_filter
    lines = [
        f"CREATE TABLE {table.name} (\n  " + ",\n  ".join(entries) + ")",
        f"USING {table.format.lower()}",
        table.collation and f"DEFAULT COLLATION {table.collation}",
        call and f"WITH ROW FILTER {quote_path(call.function)} ON {_shown_names(call.columns)}",
        table.partitioned_by and f"PARTITIONED BY {_shown_names(table.partitioned_by)}",
        "CLUSTER BY AUTO" if table.cluster_auto else keys and f"CLUSTER BY ({keys})",
        table.comment and f"COMMENT {_shown_text(table.comment)}",
        table.location and f"LOCATION {_shown_text(table.location)}",
        f"TBLPROPERTIES (\n  {properties})",
    ]
    return "\n".join(filter(None, lines))


def _field_json(column):
    """A field of a Delta schema (delta-io/delta, PROTOCOL.md)."""
    notes = {
        "comment": column.comment,
        "delta.generationExpression": column.generated,
        "CURRENT_DEFAULT": column.default,
    }
    if column.identity:
        always, notes["delta.identity.start"], notes["delta.identity.step"] = column.identity
        notes["delta.identity.allowExplicitInsert"] = not always
    if column.type.collation:
        notes["__COLLATIONS"] = {column.name: f"spark.{column.type.collation}"}
    return {
        "name": column.name,
        "type": _type_json(column.type),
        "nullable": column.nullable,
        "metadata": {key: value for key, value in notes.items() if value is not None},
    }


def _type_json(kind):
    inner = [_type_json(field.type) for field in kind.fields if kind.name != "struct"]
    if kind.name == "struct":
        return {"type": "struct", "fields": [_field_json(field) for field in kind.fields]}
    if kind.name == "array":
        return {"type": "array", "elementType": inner[0], "containsNull": True}
    if kind.name == "map":
        return {"type": "map", "keyType": inner[0], "valueType": inner[1]}
    return _JSON_NAMES.get(kind.name, str(kind).partition(" collate")[0])


def _without_nulls(fields):
    return {key: value for key, value in fields.items() if value is not None}


def table_info(table):
    """`TableInfo` of the SDK, as the list gives it."""
    columns = [
        {
            "name": column.name,
            "position": position,
            "type_text": str(column.type),
            "type_json": json.dumps(_field_json(column)),
            "nullable": column.nullable,
            "comment": column.comment,
            "partition_index": partition_index(table, column),
        }
        for position, column in enumerate(table.columns)
    ]
    info = {
        "name": table.name.rpartition(".")[2],
        "full_name": table.name,
        "table_id": table.id,
        "table_type": table.table_type,
        "owner": table.owner,
        "comment": table.comment,
        "columns": list(map(_without_nulls, columns)),
        "properties": dict(table.properties),
        "view_definition": table.query,
        "pipeline_id": table.pipeline_id,
    }
    if table.kind == "table":
        is_iceberg = table.format == "ICEBERG"  # only `securable_kind` tells it from Delta
        info["securable_kind"] = "TABLE_DELTA_ICEBERG_MANAGED" if is_iceberg else None
        info["data_source_format"] = "DELTA" if is_iceberg else table.format
        info["storage_location"] = table.location or f"s3://managed/{table.id}"
        clustering = {
            "clusteringColumns": json.dumps(table.cluster_by) if table.cluster_by else None,
            "clusterByAuto": "true" if table.cluster_auto else None,
            "collation": table.collation,
        }
        info["properties"] |= _without_nulls(clustering) | {"delta.lastUpdateVersion": "0"}
    return _without_nulls(info)
