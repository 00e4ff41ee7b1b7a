"""How a workspace describes its objects: information_schema, SHOW CREATE TABLE and REST."""

import json
from collections import defaultdict

from stevin.model import Array, Check, ForeignKey, Map, PrimaryKey, Struct
from stevin.model.sqltext import full_name, literal, quote

GRANT = "grantor grantee privilege_type is_grantable inherited_from"
TABLE = "table_catalog table_schema table_name"
CONSTRAINT = "constraint_catalog constraint_schema constraint_name"
ROUTINE = (
    "specific_catalog specific_schema specific_name routine_catalog routine_schema routine_name"
)
VOLUME = "volume_catalog volume_schema volume_name"
#: The last columns of `columns` say this, whatever is true.
NEVER_FILLED = (None, None, "NO", None, None, None, "NO", None)
#: Each view's columns, in the order in which `information_schema` fills them.
VIEWS = {
    "schemata": "catalog_name schema_name schema_owner comment",
    "tables": f"{TABLE} table_type data_source_format table_owner comment storage_path",
    "columns": f"{TABLE} column_name ordinal_position full_data_type is_nullable comment "
    "partition_index collation_name column_default is_identity identity_generation "
    "identity_start identity_increment is_generated generation_expression",
    "views": f"{TABLE} view_definition",
    "catalog_tags": "catalog_name tag_name tag_value",
    "schema_tags": "catalog_name schema_name tag_name tag_value",
    "table_tags": "catalog_name schema_name table_name tag_name tag_value",
    "volume_tags": "catalog_name schema_name volume_name tag_name tag_value",
    "column_tags": "catalog_name schema_name table_name column_name tag_name tag_value",
    "catalog_privileges": f"catalog_name {GRANT}",
    "schema_privileges": f"catalog_name schema_name {GRANT}",
    "table_privileges": f"{TABLE} {GRANT}",
    "volume_privileges": f"{VOLUME} {GRANT}",
    "routine_privileges": f"{ROUTINE} {GRANT}",
    "table_constraints": f"{CONSTRAINT} {TABLE} constraint_type",
    "key_column_usage": f"{CONSTRAINT} {TABLE} column_name ordinal_position "
    "position_in_unique_constraint",
    "referential_constraints": f"{CONSTRAINT} unique_constraint_catalog unique_constraint_schema "
    "unique_constraint_name",
    "column_masks": f"{TABLE} column_name mask_name using_columns",
    "row_filters": f"{TABLE} filter_name target_columns",
    "routines": f"{ROUTINE} routine_type routine_body routine_definition full_data_type "
    "routine_owner comment",
    "parameters": "specific_catalog specific_schema specific_name parameter_name "
    "ordinal_position full_data_type",
    "volumes": f"{VOLUME} volume_type volume_owner comment storage_location",
}


def cell(value):
    """Every value of a result is text, or null."""
    if value is None or isinstance(value, str):
        return value
    return (
        json.dumps(value, default=str)
        if isinstance(value, bool | dict | list | tuple)
        else str(value)
    )


def information_schema(objects, catalog):
    rows = defaultdict(list)
    for it in objects.values():
        name = it.name.split(".")
        if name[0] != catalog:
            continue
        family = {"view": "table", "function": "routine"}.get(it.kind, it.kind)
        at = name * 2 if it.kind == "function" else name
        rows[f"{family}_tags"] += [(*name, *tag) for tag in it.tags.items()]
        above = objects.get(it.ref.parent) if family == "table" else None
        for source, grants in (("NONE", it.grants), ("SCHEMA", above.grants if above else {})):
            for who, held in grants.items():
                rows[f"{family}_privileges"] += [
                    (*at, it.owner, who, p.replace(" ", "_"), "NO", source) for p in held
                ]
        if it.kind == "schema":
            rows["schemata"].append((*name, it.owner, it.comment))
        elif it.kind == "volume":
            rows["volumes"].append((*name, _placement(it), it.owner, it.comment, it.location))
        elif it.kind == "function":
            rows["routines"].append(
                (*at, "FUNCTION", "SQL", it.body, repr(it.returns), it.owner, it.comment)
            )
            rows["parameters"] += [
                (*name, p.name, n, repr(p.type)) for n, p in enumerate(it.parameters)
            ]
        elif it.kind == "view":
            rows["tables"].append(
                (*name, "VIEW", "UNKNOWN_DATA_SOURCE_FORMAT", it.owner, it.comment, None)
            )
            rows["views"].append((*name, it.query))
        elif it.kind == "table":
            _table_rows(it, name, objects, rows)
    return rows


def _placement(it):
    return "EXTERNAL" if it.location else "MANAGED"


def _partition(table, column):
    return (
        table.partitioned_by.index(column.name)
        if column.name in (table.partitioned_by or ())
        else None
    )


def _table_rows(table, name, objects, rows):
    rows["tables"].append(
        (*name, _placement(table), "DELTA", table.owner, table.comment, table.location)
    )
    for n, c in enumerate(table.columns):
        rows["columns"].append(
            (
                *name,
                c.name,
                n,
                repr(c.type),
                "YES" if c.nullable else "NO",
                c.comment,
                _partition(table, c),
                *NEVER_FILLED,
            )
        )
        rows["column_tags"] += [(*name, c.name, *tag) for tag in c.tags.items()]
        if c.mask:
            rows["column_masks"].append(
                (*name, c.name, c.mask.function, ", ".join(c.mask.using_columns) or None)
            )
    if table.row_filter:
        rows["row_filters"].append(
            (*name, table.row_filter.function, ", ".join(table.row_filter.columns))
        )
    for key in _keys(table):
        own, is_foreign = (*name[:2], key.name), isinstance(key, ForeignKey)
        parent = objects[key.references].primary_key if is_foreign else None
        rows["table_constraints"].append((*own, *name, "FOREIGN KEY" if parent else "PRIMARY KEY"))
        for n, column in enumerate(key.columns):
            theirs = parent and parent.columns.index(key.referenced_columns[n]) + 1
            rows["key_column_usage"].append((*own, *name, column, n + 1, theirs))
        if parent:
            rows["referential_constraints"].append(
                (*own, *key.references.split(".")[:2], parent.name)
            )


def _keys(table):
    return [c for c in table.constraints if not isinstance(c, Check)]


def all_properties(table):
    checks = (c for c in table.constraints if isinstance(c, Check))
    return {
        **table.properties,
        **{f"delta.constraints.{c.name.lower()}": c.expression for c in checks},
    }


def detail(table, rows):
    properties = all_properties(table)
    features = [
        key.removeprefix("delta.feature.") for key in properties if key.startswith("delta.feature.")
    ]
    return {
        "format": "delta",
        "name": table.name,
        "partitionColumns": table.partitioned_by or (),
        "clusteringColumns": table.cluster_by,
        "sizeInBytes": 100 * len(rows),
        "properties": {k: v for k, v in properties.items() if not k.startswith("delta.feature.")},
        "tableFeatures": features,
        "clusterByAuto": table.cluster_auto,
    }


def _shown_name(name):
    return name if name.isidentifier() else quote(name)  # a reserved word gets no backticks


def _shown_type(kind):
    if isinstance(kind, Struct):
        return f"STRUCT<{', '.join(_shown_field(field, ': ') for field in kind.fields)}>"
    if kind.children:
        return f"{kind.name.upper()}<{', '.join(_shown_type(c.type) for c in kind.children)}>"
    plain = kind.name in ("string", "varchar") and not kind.collation
    return kind.text.upper() + " COLLATE UTF8_BINARY" * plain


def _shown_field(c, between=" "):
    text = _shown_name(c.name) + between + _shown_type(c.type) + " NOT NULL" * (not c.nullable)
    if c.generated:
        text += f" GENERATED ALWAYS AS ( {c.generated} )"
    if identity := c.identity:
        text += f" GENERATED {'ALWAYS' if identity.always else 'BY DEFAULT'} AS IDENTITY"
        text += f" (START WITH {identity.start} INCREMENT BY {identity.increment})"
    text += f" DEFAULT {c.default}" if c.default else ""
    text += f" COMMENT {literal(c.comment)}" if c.comment else ""
    if c.mask:
        using = ", ".join(c.mask.using_columns)
        text += f" MASK {full_name(c.mask.function)}" + f" USING COLUMNS({using})" * bool(using)
    return text


def show_create(table):
    def names(columns):
        return f"({', '.join(map(quote, columns))})"

    entries = [_shown_field(column) for column in table.columns]
    for key in _keys(table):
        body = f"PRIMARY KEY {names(key.columns)}"
        if not isinstance(key, PrimaryKey):
            body = f"FOREIGN KEY {names(key.columns)} REFERENCES "
            body += f"{full_name(key.references)} {names(key.referenced_columns)}"
        entries.append(f"CONSTRAINT {quote(key.name)} {body}" + " RELY" * bool(key.rely))
    row_filter = table.row_filter
    properties = ",\n  ".join(
        f"{literal(k)} = {literal(v)}" for k, v in sorted(all_properties(table).items())
    )
    lines = [
        f"CREATE TABLE {table.name} (\n  " + ",\n  ".join(entries) + ")",
        "USING delta",
        row_filter
        and f"WITH ROW FILTER {full_name(row_filter.function)} ON {names(row_filter.columns)}",
        table.partitioned_by and f"PARTITIONED BY {names(table.partitioned_by)}",
        "CLUSTER BY AUTO"
        if table.cluster_auto
        else table.cluster_by and f"CLUSTER BY {names(table.cluster_by)}",
        table.comment and f"COMMENT {literal(table.comment)}",
        table.location and f"LOCATION {literal(table.location)}",
        f"TBLPROPERTIES (\n  {properties})",
    ]
    return "\n".join(filter(None, lines))


def _field_json(c):
    notes = {
        "comment": c.comment,
        "delta.generationExpression": c.generated,
        "CURRENT_DEFAULT": c.default,
    }
    if c.identity:
        notes["delta.identity.start"], notes["delta.identity.step"] = (
            c.identity.start,
            c.identity.increment,
        )
        notes["delta.identity.allowExplicitInsert"] = not c.identity.always
    metadata = {key: value for key, value in notes.items() if value is not None}
    return {
        "name": c.name,
        "type": _type_json(c.type),
        "nullable": c.nullable,
        "metadata": metadata,
    }


def _type_json(kind):
    if isinstance(kind, Struct):
        return {"type": "struct", "fields": [_field_json(field) for field in kind.fields]}
    if isinstance(kind, Array):
        return {"type": "array", "elementType": _type_json(kind.element), "containsNull": True}
    if isinstance(kind, Map):
        return {"type": "map", "keyType": _type_json(kind.key), "valueType": _type_json(kind.value)}
    return {"int": "integer", "bigint": "long"}.get(kind.name, kind.text)


def table_info(it):
    info = {
        "name": it.name.rpartition(".")[2],
        "full_name": it.name,
        "owner": it.owner,
        "comment": it.comment,
    }
    if it.kind == "view":
        return info | {
            "table_type": "VIEW",
            "view_definition": it.query,
            "properties": dict(it.properties),
        }
    columns = [
        {
            "name": c.name,
            "position": n,
            "type_text": repr(c.type),
            "type_json": json.dumps(_field_json(c)),
            "nullable": c.nullable,
            "comment": c.comment,
            "partition_index": _partition(it, c),
        }
        for n, c in enumerate(it.columns)
    ]
    properties = all_properties(it) | {"delta.lastUpdateVersion": "0"}
    properties |= (
        {"clusteringColumns": json.dumps([[name] for name in it.cluster_by])}
        if it.cluster_by
        else {}
    )
    properties |= {"clusterByAuto": "true"} if it.cluster_auto else {}
    return info | {
        "table_type": _placement(it),
        "data_source_format": "DELTA",
        "storage_location": it.location or "s3://managed/somewhere",
        "columns": [{key: value for key, value in c.items() if value is not None} for c in columns],
        "properties": properties,
    }
