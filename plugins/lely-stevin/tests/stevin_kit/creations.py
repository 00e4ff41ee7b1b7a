"""CREATE: what follows the object's name. rules.py says how sources are cited."""

import copy
import re
import uuid

import yaml

from stevin_kit import row_engine, rules
from stevin_kit.securables import (
    Column,
    Securable,
    Type,
    read_call,
    read_clustering,
    read_column,
    read_key,
    read_name,
    read_schedule,
    read_type,
    walk,
)
from stevin_kit.sql_reader import paths_in, require

#: Some of what a new table gets unasked (seen).
NEW_TABLE = {"delta.enableDeletionVectors": "true", "delta.feature.deletionVectors": "supported"}
_SCHEMA_MODES = ("BINDING", "COMPENSATION", "TYPE EVOLUTION", "EVOLUTION")


def read_options(reader, new):
    while True:
        if reader.accept("COMMENT"):
            new.comment = reader.string() or None
        elif reader.accept("TBLPROPERTIES"):
            new.properties |= rules.stored_properties(reader.pairs())
        elif reader.accept("LOCATION", "MANAGED LOCATION"):
            new.location = reader.string()
        elif reader.accept("PARTITIONED BY"):
            new.partitioned_by = reader.listed(reader.name)
        elif reader.accept("CLUSTER BY"):
            read_clustering(reader, new)
        elif reader.accept("WITH ROW FILTER"):
            new.row_filter = read_call(reader, "ON")
        elif reader.accept("USING"):
            new.format = reader.name().upper()
        elif reader.accept("DEFAULT COLLATION"):
            new.collation = reader.name()
        elif reader.accept("WITH SCHEMA"):
            new.properties["view.schemaMode"] = reader.expect(*_SCHEMA_MODES)
        elif reader.accept("WITH METRICS"):
            reader.expect("LANGUAGE YAML")
            new.table_type = "METRIC_VIEW"
        elif reader.sees("SCHEDULE", "TRIGGER"):
            new.schedule = read_schedule(reader)
        else:
            return


def _read_entries(reader, new):
    def entry():
        name = reader.name() if reader.accept("CONSTRAINT") else None
        require(not reader.sees("CHECK ("), "ONLY_KEYS_IN_CREATE_TABLE")  # seen
        if name or reader.sees("PRIMARY KEY", "FOREIGN KEY"):
            new.keys.append(read_key(reader, new, name))
        else:
            new.columns.append(read_column(reader))

    if reader.sees("("):
        reader.listed(entry)


def table(unity, reader, new, old):
    if how := reader.accept("SHALLOW CLONE", "DEEP CLONE"):
        _clone(unity, reader, new, how)
        return
    _read_entries(reader, new)
    read_options(reader, new)
    new.table_type = "EXTERNAL" if new.location else "MANAGED"
    operation, rows = "CREATE OR REPLACE TABLE" if old else "CREATE TABLE", []
    if reader.accept("AS"):
        operation += " AS SELECT"
        new.columns, rows = row_engine.select_into(unity, reader.until())
    if old:
        _keep_through_replace(unity, old, new)
    for key in new.keys:
        rules.check_new_key(new, key, unity.objects)
    new.properties = NEW_TABLE | new.properties
    if any(column.type.name == "timestamp_ntz" for _, column in walk(new.columns)):
        new.properties["delta.feature.timestampNtz"] = "supported"
    unity.commit(operation, new, rows)
    if old:
        unity.drop_keys_to(new.name)


def _keep_through_replace(unity, old, new):
    """Seen: grants, owner and tags stay. Masks and filters stay too (apache/kyuubi #3845)."""
    rules.check_replace(old, new, unity.governed_tags)
    new.id, new.owner, new.tags, new.grants = old.id, old.owner, old.tags, old.grants
    new.row_filter = new.row_filter or old.row_filter
    new.properties |= {k: v for k, v in old.properties.items() if k.startswith("delta.feature.")}
    for column in new.columns:
        if before := old.find([column.name]):
            column.tags, column.mask = before.tags, column.mask or before.mask


def _clone(unity, reader, new, how):
    """docs.databricks.com/aws/en/tables/operations/clone-unity-catalog"""
    source = unity.get("table", read_name(reader)).copy()
    new.columns, new.properties = source.columns, source.properties
    new.partitioned_by, new.cluster_by = source.partitioned_by, source.cluster_by
    read_options(reader, new)
    new.table_type = "EXTERNAL" if new.location else "MANAGED"
    require(not source.protected, "COLUMN_MASKS_FEATURE_NOT_SUPPORTED.CLONE_SOURCE")
    if how == "SHALLOW CLONE":
        require(source.table_type == new.table_type, "CANNOT_SHALLOW_CLONE_ACROSS_TABLE_TYPES")
        new.table_type += "_SHALLOW_CLONE"
    for column in new.columns:
        column.tags = {}
    unity.commit("CLONE", new, unity.rows(source.name))


def view(unity, reader, new, old):
    """Seen: a replace loses tags, grants and properties, and makes the caller the owner."""
    new.table_type = "VIEW"
    _read_entries(reader, new)
    read_options(reader, new)
    reader.expect("AS")
    define_view(unity, reader, new)


def define_view(unity, reader, new):
    """Also ALTER VIEW AS, which wipes the column list and its comments (dbt-databricks #1357)."""
    if new.table_type == "METRIC_VIEW":
        _define_metrics(unity, reader, new)
        return
    new.query = reader.until()
    produced = row_engine.columns_of(unity, new.query)
    # Spark's ViewHelper.generateViewProperties
    own = {k: v for k, v in new.properties.items() if not k.startswith("view.query.")}
    new.properties = {"view.schemaMode": "COMPENSATION", **own, **_namespace(unity)}
    new.properties["view.query.out.numCols"] = str(len(produced))
    new.properties |= {f"view.query.out.col.{n}": c.name for n, c in enumerate(produced)}
    evolves = new.properties["view.schemaMode"] == "EVOLUTION"
    require(not (evolves and new.columns), "PARSE_SYNTAX_ERROR", "a column list with EVOLUTION")
    new.columns = _declared_or(produced, new)
    unity.put(new)


def _namespace(unity):
    parts = {f"view.catalogAndNamespace.part.{n}": it for n, it in enumerate(unity.namespace)}
    return {"view.catalogAndNamespace.numParts": "2", **parts}


def _declared_or(produced, new):
    if not new.columns:
        return produced
    require(len(new.columns) == len(produced), "CREATE_VIEW_COLUMN_ARITY_MISMATCH")
    for column, source in zip(new.columns, produced, strict=True):
        column.type = column.type or source.type
    return new.columns


def _define_metrics(unity, reader, new):
    """github.com/databricks/databricks-agent-skills, databricks-metric-views"""
    new.query = reader.string()
    definition = yaml.safe_load(new.query)
    require({"version", "source"} <= definition.keys(), "METRIC_VIEW_INVALID_VIEW_DEFINITION")
    _check_names(unity, definition["source"])
    entries = [*definition.get("dimensions", ()), *definition.get("measures", ())]
    new.columns = [Column(e["name"], Type("string"), comment=e.get("comment")) for e in entries]
    new.comment = definition.get("comment", new.comment)
    new.properties |= {"metric_view.from.type": "ASSET", **_namespace(unity)}
    unity.put(new)


def pipeline_table(unity, reader, new, old):
    """A materialized view or a streaming table, with the two tables that come with it (seen)."""
    _read_entries(reader, new)
    read_options(reader, new)
    reader.expect("AS")
    new.query = reader.until()
    produced, rows = row_engine.select_into(unity, re.sub(r"(?i)\bSTREAM ", "", new.query))
    new.columns = _declared_or([Column(column.name, column.type) for column in produced], new)
    rows = [{c.name.lower(): v for c, v in zip(new.columns, r.values(), strict=True)} for r in rows]
    new.pipeline_id = old.pipeline_id if old else str(uuid.uuid4())
    new.properties |= NEW_TABLE | {"pipelines.pipelineId": new.pipeline_id}
    if old:  # dbt-databricks, macros/relations/materialized_view/alter.sql
        require(old.partitioned_by == new.partitioned_by, "CANNOT_UPDATE_PARTITION_COLUMNS")
        new.owner, new.grants, new.tags = old.owner, old.grants, old.tags
    unity.commit("REFRESH", new, rows)
    pipeline, own = new.pipeline_id.replace("-", "_"), new.name.rpartition(".")[2]
    for name in (f"__materialization_mat_{pipeline}_{own}_1", f"event_log_{pipeline}"):
        companion = Securable("table", f"{new.parent}.{name}", new.owner, table_type="MANAGED")
        companion.columns = [Column(c.name, copy.deepcopy(c.type)) for c in new.columns]
        unity.commit("CREATE TABLE", companion, [])


def function(unity, reader, new, old):
    """L/sql-ref-syntax-ddl-create-sql-function. Seen: a replace loses the grants and the owner."""
    new.columns = reader.listed(lambda: read_column(reader))
    if reader.accept("RETURNS TABLE"):
        new.returns = reader.listed(lambda: read_column(reader))
    elif reader.accept("RETURNS"):
        new.returns = read_type(reader)
    while not (start := reader.accept("RETURN", "AS")):
        if reader.accept("COMMENT"):
            new.comment = reader.string() or None
        elif reader.accept("LANGUAGE"):
            new.language = reader.name().upper()
        elif trait := reader.accept("DETERMINISTIC", "NOT DETERMINISTIC"):
            new.deterministic = trait == "DETERMINISTIC"
        else:
            new.data_access = reader.expect("CONTAINS SQL", "READS SQL DATA").replace(" ", "_")
    new.body = reader.until() if start == "RETURN" else reader.string()
    _check_names(unity, new.body)  # seen: a body is resolved when the function is made
    if not new.returns:
        nulls = (f"CAST(NULL AS {c.type}) AS {c.name}" for c in new.columns)
        query = f"SELECT {new.body} FROM (SELECT {', '.join(['1', *nulls])})"
        new.returns = row_engine.columns_of(unity, query)[0].type
    if old:
        same = [str(c.type) for c in old.columns] == [str(c.type) for c in new.columns]
        require(same, "INVALID_PARAMETER_VALUE", "a replace cannot change the signature")
    unity.put(new)


def _check_names(unity, text):
    for path in paths_in(text):
        known = {".".join(path), f"function:{'.'.join(path)}"} & unity.objects.keys()
        require(len(path) != 3 or known, "TABLE_OR_VIEW_NOT_FOUND", ".".join(path))


def place(unity, reader, new, old):
    """A catalog, a schema or a volume."""
    read_options(reader, new)
    unity.put(new)
