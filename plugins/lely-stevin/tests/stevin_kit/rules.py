"""What Delta and Unity Catalog refuse, each rule with its source.

`L/x` is docs.databricks.com/aws/en/sql/language-manual/x. "delta-engine" is the live tests of
github.com/Tomoscorbin/delta-engine. "Seen" is an error that a real workspace or Spark gave.
Where a source gives only the refusal, the name of its error class is made up.
"""

from stevin_kit.securables import walk
from stevin_kit.sql_reader import paths_in, require

_INTEGERS = ["tinyint", "smallint", "int", "bigint"]
#: docs.delta.io/table-properties. Delta stores its own keys in this case, however they are typed.
_DELTA_KEYS = {
    f"delta.{key}".lower(): f"delta.{key}"
    for key in (
        *("appendOnly", "enableChangeDataFeed", "enableDeletionVectors", "enableRowTracking"),
        *("enableTypeWidening", "columnMapping.mode", "dataSkippingStatsColumns"),
        *("dataSkippingNumIndexedCols", "logRetentionDuration", "deletedFileRetentionDuration"),
    )
}
#: L/sql-ref-privileges, and the enum `Privilege` of the SDK.
_ON_TABLES = {"ALL PRIVILEGES", "MANAGE", "READ METADATA", "SELECT", "MODIFY", "APPLY TAG"}
_ON_VOLUMES = {"ALL PRIVILEGES", "MANAGE", "READ VOLUME", "WRITE VOLUME", "APPLY TAG"}
_ON_SCHEMAS = {
    *_ON_TABLES,
    *_ON_VOLUMES,
    *("USE SCHEMA", "EXECUTE", "REFRESH", "EXTERNAL USE SCHEMA", "CREATE FEATURE", "READ FEATURE"),
    *(f"CREATE {what}" for what in ("TABLE", "FUNCTION", "VOLUME", "MATERIALIZED VIEW", "MODEL")),
}
_PRIVILEGES = {
    "catalog": {*_ON_SCHEMAS, "USE CATALOG", "CREATE SCHEMA", "BROWSE"},
    "schema": _ON_SCHEMAS,
    "table": _ON_TABLES,
    "view": _ON_TABLES,
    "function": {"ALL PRIVILEGES", "MANAGE", "EXECUTE"},
    "volume": _ON_VOLUMES,
}


def check_privileges(securable, privileges):
    allowed = _PRIVILEGES[securable.kind] | ({"REFRESH"} if securable.pipeline_id else set())
    require(set(privileges) <= allowed, "INVALID_PRIVILEGE", ", ".join(privileges))


def check_tags(tags, governed):
    """delta-engine, platform_assumptions.py. Only a governed key may have a dot."""
    for key, value in tags.items():
        refused = set(key) & set(".=><%&?\\") and key not in governed
        require(not refused, "INVALID_PARAMETER_VALUE", f"Tag key {key} has reserved characters")
        require(max(len(key), len(value)) <= 256, "INVALID_PARAMETER_VALUE", "Tag is too long")
        allowed = governed.get(key)
        require(not allowed or value in allowed, "INVALID_PARAMETER_VALUE", "Tag value not allowed")


def stored_properties(properties):
    for key in properties:  # seen on Spark; L/sql-ref-syntax-ddl-tblproperties
        reserved = key in ("owner", "location", "provider", "external")
        require(not reserved, "UNSUPPORTED_FEATURE.SET_TABLE_PROPERTY", f"{key} is reserved")
    return {_DELTA_KEYS.get(key.lower(), key): value for key, value in properties.items()}


def changes_in_place(table, old, new):
    """docs.databricks.com/aws/en/delta/type-widening, and delta-io/delta #2731 for text."""
    if old.name in ("char", "varchar", "string"):
        longer = new.name == "varchar" and old.size and new.size >= old.size
        return longer or new.name == "string" or (old.name, old.size) == (new.name, new.size)
    if table.properties.get("delta.enableTypeWidening") != "true":
        return False
    if new.name == "decimal":
        whole, scale = new.size[0] - new.size[1], new.size[1]
        if old.name == "decimal":
            return whole >= old.size[0] - old.size[1] and scale >= old.size[1]
        return old.name in _INTEGERS and whole >= (20 if old.name == "bigint" else 10)
    if old.name in _INTEGERS:
        larger = _INTEGERS[_INTEGERS.index(old.name) + 1 :]
        return new.name in larger or (new.name == "double" and old.name != "bigint")
    return (old.name, new.name) in (("float", "double"), ("date", "timestamp_ntz"))


def check_nothing_depends_on(table, path):
    """Seen, for a retype, a rename and a drop."""
    path = tuple(part.lower() for part in path)
    readers = {
        "CONSTRAINT": table.checks.values(),
        "GENERATED_COLUMNS": [column.generated for column in table.columns if column.generated],
    }
    for what, expressions in readers.items():
        for read in (read for text in expressions for read in paths_in(text)):
            overlaps = read[: len(path)] == path[: len(read)]
            require(not overlaps, f"DELTA_{what}_DEPENDENT_COLUMN_CHANGE")


def check_no_governed_tag(column, governed):
    """docs.databricks.com/aws/en/database-objects/tags#drop"""
    tagged = column.tags.keys() & governed.keys()
    require(not tagged, "INVALID_PARAMETER_VALUE.CANNOT_DROP_TAGGED_COLUMN", column.name)


def check_replace(old, new, governed):
    require(  # seen
        not (old.cluster_by and new.partitioned_by),
        "DELTA_CLUSTERING_TO_PARTITIONED_TABLE_WITH_NON_EMPTY_CLUSTERING_COLUMNS",
    )
    for column in old.columns:
        kept = new.find([column.name])
        if not kept:  # dbt-databricks unsets the tags of the columns that a replace removes
            check_no_governed_tag(column, governed)
        # delta-io/delta, OptimisticTransaction.performCdcColumnMappingCheck; seen on Spark
        require(
            (kept and str(kept.type) == str(column.type))
            or new.properties.get("delta.enableChangeDataFeed") != "true"
            or not maps_columns(old),
            "DELTA_BLOCK_COLUMN_MAPPING_AND_CDC_OPERATION",
        )


def maps_columns(table):
    return table.properties.get("delta.columnMapping.mode") in ("name", "id")


def children_of(name, objects):
    return [(t, key) for t in objects.values() for key in t.keys if key.references == name]


def check_table(table, objects):
    """What holds of every table, at every version. All were seen, unless a source is named."""
    has = table.properties.get
    for _, column in walk(table.columns):
        odd = set(column.name) & set(" ,;{}()=\t\n")
        require(not odd or maps_columns(table), "DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES")
        require(
            column.type.name != "timestamp_ntz" or has("delta.feature.timestampNtz"),
            "DELTA_FEATURES_REQUIRE_MANUAL_ENABLEMENT",
        )
        require(
            not column.default or has("delta.feature.allowColumnDefaults"),
            "WRONG_COLUMN_DEFAULTS_FOR_DELTA_FEATURE_NOT_ENABLED",
        )
    require(
        not (table.partitioned_by and (table.cluster_by or table.cluster_auto)),
        "DELTA_CLUSTER_BY_WITH_PARTITIONED_BY",
    )
    require(len(table.cluster_by) <= 4, "DELTA_CLUSTER_BY_INVALID_NUM_COLUMNS")
    for path in (*table.cluster_by, *([name] for name in table.partitioned_by)):
        table.column(path)
    _check_protection(table, objects)
    for key in table.keys:
        _check_key(table, key, objects)


def _check_protection(table, objects):
    masks = [column.mask for column in table.columns if column.mask]
    for call in filter(None, (table.row_filter, *masks)):
        require(f"function:{call.function}" in objects, "ROUTINE_NOT_FOUND", call.function)
    for column in table.columns:  # docs.databricks.com/aws/en/tables/row-and-column-filters
        sources = [table.find(path[:1]) for path in paths_in(column.generated or "")]
        masked = any(source and source.mask for source in sources)
        require(not masked, "COLUMN_MASKS_FEATURE_NOT_SUPPORTED.GENERATED_COLUMN")
    if table.checks:
        require(not masks, "COLUMN_MASKS_FEATURE_NOT_SUPPORTED.CHECK_CONSTRAINT")
        require(not table.row_filter, "ROW_LEVEL_SECURITY_FEATURE_NOT_SUPPORTED.CHECK_CONSTRAINT")


def _check_key(table, key, objects):
    columns = [table.column([name]) for name in key.columns]
    if key.kind == "PRIMARY KEY":
        require(not any(column.nullable for column in columns), "PRIMARY_KEY_COLUMN_IS_NULLABLE")
    if key.kind == "FOREIGN KEY":
        parent = table if key.references == table.name else objects.get(key.references)
        wanted = {name.lower() for name in key.referenced_columns}
        matches = parent and any(
            {name.lower() for name in theirs.columns} == wanted
            for theirs in parent.keys
            if not theirs.references
        )
        require(matches, "FOREIGN_KEY_HAS_NO_MATCHING_PRIMARY_KEY")


def check_new_key(table, key, objects):
    """delta-engine: columns go by their exact case, and a key's name is unique in its schema."""
    for name in key.columns:
        require(table.column([name]).name == name, "COLUMN_NOT_FOUND_IN_TABLE", name)
    beside = [other for other in objects.values() if other.keys and other.parent == table.parent]
    taken = {
        theirs.name.lower()
        for other in (table, *(other for other in beside if other.name != table.name))
        for theirs in other.keys
        if theirs is not key
    }
    require(key.name.lower() not in taken, "CONSTRAINT_ALREADY_EXISTS_IN_SCHEMA", key.name)
