"""ALTER: what follows the object's name. rules.py says how sources are cited."""

from stevin_kit import row_engine, rules
from stevin_kit.securables import (
    principal,
    read_call,
    read_clustering,
    read_column,
    read_key,
    read_name,
    read_schedule,
    read_type,
)
from stevin_kit.sql_reader import SqlError, require

__all__ = ["Alteration", "SqlError", "require"]

#: The clauses that write a Delta commit, and the operation that DESCRIBE HISTORY then shows.
COMMITS = {
    "SET TBLPROPERTIES": "SET TBLPROPERTIES",
    "UNSET TBLPROPERTIES": "UNSET TBLPROPERTIES",
    "ADD COLUMNS": "ADD COLUMNS",
    "DROP COLUMNS": "DROP COLUMNS",
    "RENAME COLUMN": "RENAME COLUMN",
    "ADD CONSTRAINT": "ADD CONSTRAINT",
    "DROP CONSTRAINT": "DROP CONSTRAINT",
    "CLUSTER BY": "CLUSTER BY",
    "DEFAULT COLLATION": "SET TBLPROPERTIES",
    "REPLACE PARTITIONED BY WITH CLUSTER BY": "REPLACE PARTITIONED BY WITH CLUSTER BY",
    **dict.fromkeys(
        (
            *("COLUMN TYPE", "COLUMN SET NOT NULL", "COLUMN DROP NOT NULL", "COLUMN COMMENT"),
            *("COLUMN SET DEFAULT", "COLUMN DROP DEFAULT", "COLUMN FIRST", "COLUMN AFTER"),
        ),
        "CHANGE COLUMN",
    ),
}
_EVERYWHERE = {"SET TAGS", "UNSET TAGS", "OWNER TO"}
_COLUMN_TAGS = {"COLUMN SET TAGS", "COLUMN UNSET TAGS"}
_PROTECTION = {"SET ROW FILTER", "DROP ROW FILTER", "COLUMN SET MASK", "COLUMN DROP MASK"}
_OF_PIPELINES = {*_EVERYWHERE, *_COLUMN_TAGS, *_PROTECTION, "COLUMN COMMENT"}
_OF_PIPELINES |= {"ADD", "ALTER", "DROP SCHEDULE"}
#: What each statement takes: the pages L/sql-ref-syntax-ddl-alter-*.
_CLAUSES = {
    "TABLE": {*COMMITS, *_EVERYWHERE, *_COLUMN_TAGS, *_PROTECTION, "RENAME TO"},
    "VIEW": {*_EVERYWHERE, "SET TBLPROPERTIES", "UNSET TBLPROPERTIES", "RENAME TO", "WITH SCHEMA"},
    "MATERIALIZED VIEW": _OF_PIPELINES,
    "STREAMING TABLE": _OF_PIPELINES,
}
_OF_COLUMNS = [c[7:] for c in _CLAUSES["TABLE"] if c.startswith("COLUMN ")]
_SYNONYMS = {"SET OWNER TO": "OWNER TO", "ADD COLUMN": "ADD COLUMNS", "DROP COLUMN": "DROP COLUMNS"}
_OF_OBJECTS = sorted(set().union(*_CLAUSES.values(), _SYNONYMS), key=len, reverse=True)


class Alteration:
    """Changes `target`, which is a copy, and `rows`. Each clause has a method of its name."""

    def __init__(self, unity, statement, target, rows, reader):
        self.unity, self.target, self.rows, self.reader = unity, target, rows, reader
        if reader.accept("ALTER COLUMN"):
            self.path = reader.path()
            self.column = target.column(self.path)
            clause = "COLUMN " + reader.expect(*_OF_COLUMNS)
        else:
            clause = reader.expect(*_OF_OBJECTS)
        clause = _SYNONYMS.get(clause, clause)
        self._check_statement(statement, clause)
        #: None if only the catalog changes.
        self.operation = COMMITS.get(clause) if target.is_plain_table else None
        getattr(self, clause.lower().replace(" ", "_"))()

    def _check_statement(self, statement, clause):
        kind = self.target.table_type
        if statement == "TABLE" and kind in ("VIEW", "METRIC_VIEW"):
            # dbt-databricks, macros/relations/components/column_tags.sql
            require(clause in _COLUMN_TAGS, "EXPECT_TABLE_NOT_VIEW.USE_ALTER_VIEW")
        elif statement == "TABLE":  # the first two were seen
            require(kind != "MATERIALIZED_VIEW", "EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE")
            require(
                kind != "STREAMING_TABLE", "STREAMING_TABLE_OPERATION_NOT_ALLOWED.INVALID_ALTER"
            )
            require(kind != "FOREIGN" or clause in _EVERYWHERE, "UC_COMMAND_NOT_SUPPORTED")
        elif kind:
            own = "VIEW" if kind == "METRIC_VIEW" else kind.replace("_", " ")
            require(statement == own, "WRONG_COMMAND_FOR_OBJECT_TYPE", f"it is a {kind}")
        require(clause in _CLAUSES.get(statement, _EVERYWHERE), "PARSE_SYNTAX_ERROR", clause)

    def rename_to(self):
        self.target.name = read_name(self.reader)

    def owner_to(self):
        owner = principal(self.reader.name())
        # docs.databricks.com/aws/en/data-governance/unity-catalog/manage-privileges
        if self.target.kind in ("view", "function") and not self.unity.is_admin:
            require(self.unity.acts_as(owner), "PERMISSION_DENIED", f"cannot give it to {owner}")
        self.target.owner = owner

    def set_tblproperties(self):
        self.target.properties |= rules.stored_properties(self.reader.pairs())

    def unset_tblproperties(self):
        self.reader.accept("IF EXISTS")
        for key in rules.stored_properties(dict.fromkeys(self.reader.listed(self.reader.string))):
            self.target.properties.pop(key, None)

    def set_tags(self, holder=None):
        rules.check_tags(tags := self.reader.pairs(), self.unity.governed_tags)
        (holder or self.target).tags.update(tags)

    def unset_tags(self, holder=None):
        for key in self.reader.listed(self.reader.string):
            (holder or self.target).tags.pop(key, None)

    def column_set_tags(self):
        self.set_tags(self.column)

    def column_unset_tags(self):
        self.unset_tags(self.column)

    def set_row_filter(self):
        self.target.row_filter = read_call(self.reader, "ON")

    def drop_row_filter(self):
        self.target.row_filter = None

    def column_set_mask(self):
        self.column.mask = read_call(self.reader, "USING COLUMNS")

    def column_drop_mask(self):
        self.column.mask = None

    def with_schema(self):
        self.target.properties["view.schemaMode"] = self.reader.until().upper()

    def default_collation(self):
        self.target.collation = self.reader.name()

    def add(self):
        self._check_schedule(exists=False)
        self.target.schedule = read_schedule(self.reader)

    def alter(self):
        self._check_schedule(exists=True)
        self.target.schedule = read_schedule(self.reader)

    def drop_schedule(self):
        self._check_schedule(exists=True)
        self.target.schedule = None

    def _check_schedule(self, exists):
        require(bool(self.target.schedule) == exists, "INVALID_SCHEDULE_OPERATION")

    def cluster_by(self):
        read_clustering(self.reader, self.target)

    def replace_partitioned_by_with_cluster_by(self):
        """docs.databricks.com/aws/en/tables/convert-to-liquid-clustering"""
        require(self.unity.runtime >= (18, 1), "PARSE_SYNTAX_ERROR")
        require(self.target.partitioned_by, "DELTA_TABLE_NOT_PARTITIONED")
        self.target.partitioned_by = []
        self.cluster_by()

    def add_constraint(self):
        name = self.reader.name()
        if self.reader.accept("CHECK"):
            require(name.lower() not in self.target.checks, "DELTA_CONSTRAINT_ALREADY_EXISTS")
            self.target.properties[f"delta.constraints.{name.lower()}"] = self.reader.bracketed()
        else:
            key = read_key(self.reader, self.target, name)
            rules.check_new_key(self.target, key, self.unity.objects)
            self.target.keys.append(key)

    def drop_constraint(self):
        if_exists, name = self.reader.accept("IF EXISTS"), self.reader.name().lower()
        if self.target.properties.pop(f"delta.constraints.{name}", None):
            return
        key = next((key for key in self.target.keys if key.name.lower() == name), None)
        require(key or if_exists, "CONSTRAINT_DOES_NOT_EXIST", name)
        if key and key.kind == "PRIMARY KEY":  # delta-engine
            children = rules.children_of(self.target.name, self.unity.objects)
            require(not children, "CANNOT_DROP_PRIMARY_KEY_WITH_CHILDREN")
        self.target.keys = [other for other in self.target.keys if other is not key]

    def _edit_rows(self, path, edit):
        """`edit(values, key)` changes the row or struct that holds the path's last part."""
        self.rows = row_engine.edit_rows(self.rows, self.target, path, edit)

    def add_columns(self):
        def add():
            path = self.reader.path()
            column = read_column(self.reader, path[-1])
            require(not self.target.find(path), "FIELD_ALREADY_EXISTS", column.name)
            require(column.nullable and not column.default, "DELTA_ADD_COLUMN_NOT_SUPPORTED")
            require(not (column.identity or column.generated), "PARSE_SYNTAX_ERROR")  # seen
            self.target.siblings(path).append(column)
            self._edit_rows(path, lambda values, key: values.setdefault(key))

        self.reader.listed(add)

    def _check_may_go(self, path):
        self.target.column(path)
        require(rules.maps_columns(self.target), "DELTA_UNSUPPORTED_WITHOUT_COLUMN_MAPPING")
        rules.check_nothing_depends_on(self.target, path)

    def drop_columns(self):
        for path in self.reader.listed(self.reader.path):
            self._check_may_go(path)
            rules.check_no_governed_tag(self.target.column(path), self.unity.governed_tags)
            self._edit_rows(path, lambda values, key: values.pop(key))
            self.target.siblings(path).remove(self.target.column(path))

    def rename_column(self):
        path, table = self.reader.path(), self.target
        self.reader.expect("TO")
        name, column = self.reader.name(), table.column(path)
        self._check_may_go(path)
        require(table.find((*path[:-1], name)) in (None, column), "FIELD_ALREADY_EXISTS", name)
        stored = name if path[:-1] else name.lower()
        self._edit_rows(path, lambda values, key: values.update({stored: values.pop(key)}))
        column.name, old = name, [part.lower() for part in path]

        def follow(other):
            inside = [part.lower() for part in other[: len(old)]] == old
            return (*other[: len(old) - 1], name, *other[len(old) :]) if inside else other

        table.cluster_by = [follow(key) for key in table.cluster_by]
        calls = filter(None, (table.row_filter, *(other.mask for other in table.columns)))
        for names in (table.partitioned_by, *(call.columns for call in calls)):
            names[:] = [follow((other,))[0] for other in names]
        # delta-engine, platform_assumptions.py: the keys on a renamed column go in silence
        table.keys = [k for k in table.keys if all(follow((c,)) == (c,) for c in k.columns)]
        if listed := table.properties.get("delta.dataSkippingStatsColumns"):  # seen on Spark
            paths = (follow(tuple(text.strip().split("."))) for text in listed.split(","))
            table.properties["delta.dataSkippingStatsColumns"] = ",".join(map(".".join, paths))

    def column_type(self):
        old, new = self.column.type, read_type(self.reader)
        rules.check_nothing_depends_on(self.target, self.path)
        allowed = rules.changes_in_place(self.target, old, new)
        require(allowed, "DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP", f"{old} to {new}")
        self._edit_rows(
            self.path,
            lambda values, key: values.update({key: row_engine.widen(values[key], old, new)}),
        )
        self.column.type = new

    def column_set_not_null(self):
        self.column.nullable = False

    def column_drop_not_null(self):
        self.column.nullable = True

    def column_set_default(self):
        self.column.default = self.reader.until()

    def column_drop_default(self):
        self.column.default = None

    def column_comment(self):
        """Apache Spark 4.2: no column, nor a struct and its field, may be named twice."""
        self.column.comment, paths = self.reader.string() or None, [self.path]
        while self.reader.accept(","):
            require(self.target.is_plain_table, "PARSE_SYNTAX_ERROR")
            paths.append(self.reader.path())
            self.reader.expect("COMMENT")
            self.target.column(paths[-1]).comment = self.reader.string() or None
        named = {tuple(part.lower() for part in path) for path in paths}
        nested = any(path[:depth] in named for path in named for depth in range(len(path)))
        require(len(named) == len(paths) and not nested, "NOT_SUPPORTED_CHANGE_SAME_COLUMN")

    def column_first(self):
        self.target.columns.remove(self.column)
        self.target.columns.insert(0, self.column)

    def column_after(self):
        columns = self.target.columns
        columns.remove(self.column)
        columns.insert(columns.index(self.target.column([self.reader.name()])) + 1, self.column)
