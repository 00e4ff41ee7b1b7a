"""A catalog's information_schema, as the caller sees it. SQLite answers the queries."""

import re
import sqlite3
from collections import defaultdict

from stevin_kit.sql_reader import Unknown

GRANT = "grantor grantee privilege_type is_grantable inherited_from"
TABLE = "table_catalog table_schema table_name"
CONSTRAINT = "constraint_catalog constraint_schema constraint_name"
SPECIFIC = "specific_catalog specific_schema specific_name"
ROUTINE = f"{SPECIFIC} routine_catalog routine_schema routine_name"
VOLUME = "volume_catalog volume_schema volume_name"
#: Seen: the last columns of `columns` say this, whatever is true.
NEVER_FILLED = (None, None, "NO", None, None, None, "NO", None)
#: Each view's columns (L/information-schema/*), in the order in which they are filled below.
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
    "routines": f"{ROUTINE} routine_type routine_body routine_definition data_type full_data_type "
    "routine_owner comment external_language is_deterministic sql_data_access",
    "parameters": f"{SPECIFIC} parameter_name ordinal_position full_data_type parameter_default "
    "comment",
    "routine_columns": f"{SPECIFIC} column_name ordinal_position full_data_type comment",
    "volumes": f"{VOLUME} volume_type volume_owner comment storage_location",
}


def database(unity, catalog):
    rows = defaultdict(list)
    for securable in unity.objects.values():
        name = securable.name.split(".")
        if name[0] == catalog:
            _add_access(unity, securable, name, rows)
            _add_definition(unity, securable, name, rows)
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    connection.row_factory = sqlite3.Row
    for view, columns in VIEWS.items():
        connection.execute(f"CREATE TABLE {view} ({columns.replace(' ', ', ')})")
        marks = ", ".join("?" for _ in columns.split())
        connection.executemany(f"INSERT INTO {view} VALUES ({marks})", rows[view])
    return connection


def query(connection, sql):
    try:
        plain = re.sub(r"`?\w+`?\.`?information_schema`?\.", "", sql)
        return [dict(row) for row in connection.execute(plain)]
    except sqlite3.Error as error:
        raise Unknown(str(error)) from error


def _add_access(unity, securable, name, rows):
    family = {"view": "table", "function": "routine"}.get(securable.kind, securable.kind)
    rows[f"{family}_tags"] += [(*name, *tag) for tag in securable.tags.items()]
    # L/information-schema/table_privileges: with MANAGE, one sees only one's own grants.
    sees_all = unity.is_admin or unity.acts_as(securable.owner)
    at = name * 2 if securable.kind == "function" else name
    for holder in unity.lineage(securable):
        source = "NONE" if holder is securable else holder.kind.upper()
        rows[f"{family}_privileges"] += [
            (*at, securable.owner, who, privilege.replace(" ", "_"), "NO", source)
            for who, held in holder.grants.items()
            if sees_all or unity.acts_as(who)
            for privilege in held
        ]


def _add_definition(unity, securable, name, rows):
    owner, comment = securable.owner, securable.comment
    if securable.kind == "schema":
        rows["schemata"].append((*name, owner, comment))
    elif securable.kind == "volume":
        kind = "EXTERNAL" if securable.location else "MANAGED"
        rows["volumes"].append((*name, kind, owner, comment, securable.location))
    elif securable.kind == "function":
        _add_function(securable, name, rows)
    elif securable.table_type:
        stored = "UNKNOWN_DATA_SOURCE_FORMAT" if securable.kind == "view" else securable.format
        rows["tables"].append(
            (*name, securable.table_type, stored, owner, comment, securable.location)
        )
        rows["views"] += [(*name, securable.query)] if securable.query else []
        _add_columns(securable, name, rows)
        _add_keys(unity, securable, name, rows)


def _add_function(function, name, rows):
    is_table, is_sql = isinstance(function.returns, list), function.language == "SQL"
    returned = "TABLE" if is_table else function.returns.name.upper()
    rows["routines"].append(
        (
            *(*name, *name, "FUNCTION", "SQL" if is_sql else "EXTERNAL", function.body, returned),
            *(None if is_table else str(function.returns), function.owner, function.comment),
            None if is_sql else function.language.title(),
            *(str(function.deterministic).lower(), function.data_access),
        )
    )
    for n, c in enumerate(function.columns):
        rows["parameters"].append((*name, c.name, n, str(c.type), c.default, c.comment))
    for n, c in enumerate(function.returns if is_table else ()):
        rows["routine_columns"].append((*name, c.name, n, str(c.type), c.comment))


def partition_index(table, column):
    names = [name.lower() for name in table.partitioned_by]
    return names.index(column.name.lower()) if column.name.lower() in names else None


def _add_columns(table, name, rows):
    for n, c in enumerate(table.columns):
        described = (c.name, n, str(c.type), "YES" if c.nullable else "NO", c.comment)
        rows["columns"].append((*name, *described, partition_index(table, c), *NEVER_FILLED))
        rows["column_tags"] += [(*name, c.name, *tag) for tag in c.tags.items()]
        if c.mask:
            using = ", ".join(c.mask.columns) or None
            rows["column_masks"].append((*name, c.name, c.mask.function, using))
    if call := table.row_filter:
        rows["row_filters"].append((*name, call.function, ", ".join(call.columns)))


def _add_keys(unity, table, name, rows):
    for key in table.keys:
        own, positions = (*name[:2], key.name), [None] * len(key.columns)
        rows["table_constraints"].append((*own, *name, key.kind))
        if key.references:
            wanted = [column.lower() for column in key.referenced_columns]
            for parent in unity.objects[key.references].keys:
                theirs = [column.lower() for column in parent.columns]
                if not parent.references and sorted(theirs) == sorted(wanted):
                    positions = [theirs.index(column) + 1 for column in wanted]
                    link = (*key.references.split(".")[:2], parent.name)
                    rows["referential_constraints"].append((*own, *link))
        for n, column in enumerate(key.columns):
            rows["key_column_usage"].append((*own, *name, column, n + 1, positions[n]))
