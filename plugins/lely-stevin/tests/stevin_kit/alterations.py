"""Reading ALTER statements, and the rules by which Delta refuses some."""

from stevin.backends.lakehouse.evaluator.casts import converter
from stevin.model import Check, ForeignKey, PrimaryKey, relations
from stevin.model import operations as op
from stevin.model.parsing import read_type
from stevin.model.types import by_name, find, folded, overlap, walk
from stevin.sql import ddl
from stevin.sql.conversions import relaxes_text, widens
from stevin.sql.expressions import columns_read


class SqlError(Exception):
    """The statement fails, as it would on a warehouse."""


def require(holds, error_class):
    if not holds:
        raise SqlError(f"[{error_class}]")


def read_alteration(cursor, it):
    """What follows `ALTER TABLE name`."""
    take = cursor.accept
    if take("RENAME TO"):
        return op.Rename(cursor.object_name())
    if take("SET TBLPROPERTIES"):
        return op.SetProperties(ddl.read_pairs(cursor))
    if take("UNSET TBLPROPERTIES"):
        take("IF EXISTS")
        return op.UnsetProperties(cursor.listed(cursor.string))
    if take("OWNER TO") or take("SET OWNER TO"):
        return op.SetOwner(relations.principal(cursor.name()))
    if take("ADD COLUMNS"):
        return op.AddColumns(
            cursor.listed(
                lambda: ((path := cursor.path())[:-1], ddl.read_column(cursor, path[-1], []))
            )
        )
    if take("DROP COLUMNS"):
        return op.DropColumns(cursor.listed(cursor.path))
    if take("RENAME COLUMN"):
        path = cursor.path()
        cursor.expect("TO")
        return op.RenameColumn(path, cursor.name())
    if take("ADD"):
        return op.AddConstraint(ddl.read_constraint(cursor))
    if take("DROP CONSTRAINT"):
        name = cursor.name().lower()
        found = [c for c in it.constraints if c.name.lower() == name]
        require(found, "CONSTRAINT_DOES_NOT_EXIST")
        return op.DropConstraint(found[0])
    if take("CLUSTER BY"):
        return op.ClusterBy(*ddl.read_clustering(cursor))
    if take("SET ROW FILTER"):
        return op.SetRowFilter(ddl.read_row_filter(cursor))
    if take("DROP ROW FILTER"):
        return op.SetRowFilter(None)
    return _of_column(cursor, cursor.path()) if take("ALTER COLUMN") else _tags(cursor, None)


def _tags(cursor, column):
    if cursor.accept("SET TAGS"):
        return op.SetTags(column, ddl.read_pairs(cursor))
    cursor.expect("UNSET TAGS")
    return op.UnsetTags(column, cursor.listed(cursor.string))


def _of_column(cursor, path):
    name = path[0]
    forms = {
        "TYPE": lambda: op.SetType(path, read_type(cursor)),
        "SET NOT NULL": lambda: op.SetNullable(path, False),
        "DROP NOT NULL": lambda: op.SetNullable(path, True),
        "COMMENT": lambda: _comments(cursor, path),
        "SET DEFAULT": lambda: op.SetDefault(name, cursor.until()),
        "DROP DEFAULT": lambda: op.SetDefault(name, None),
        "SET MASK": lambda: op.SetMask(name, ddl.read_mask(cursor)),
        "DROP MASK": lambda: op.SetMask(name, None),
        "FIRST": lambda: op.MoveColumn(name, None),
        "AFTER": lambda: op.MoveColumn(name, cursor.name()),
    }
    read = next((read for words, read in forms.items() if cursor.accept(words)), None)
    return read() if read else _tags(cursor, name)


def _comments(cursor, path):
    comments = [(path, cursor.string() or None)]
    while cursor.accept(","):
        path = cursor.path()
        cursor.expect("COMMENT")
        comments.append((path, cursor.string() or None))
    named = {folded(path) for path, _ in comments}
    nested = any(path[:depth] in named for path in named for depth in range(len(path)))
    require(len(named) == len(comments) and not nested, "NOT_SUPPORTED_CHANGE_SAME_COLUMN")
    return op.SetColumnComments(tuple(comments))


def check_alteration(table, operation, objects):
    maps = table.properties.get("delta.columnMapping.mode") == "name"
    paths = getattr(operation, "paths", None) or [p for p in [getattr(operation, "path", ())] if p]
    for path in (*paths, *dict(getattr(operation, "comments", ()))):
        require(find(table.columns, path), "UNRESOLVED_COLUMN")
    if isinstance(operation, op.RenameColumn | op.DropColumns | op.SetType):
        require(
            maps or isinstance(operation, op.SetType), "DELTA_UNSUPPORTED_WITHOUT_COLUMN_MAPPING"
        )
        readers = [c.expression for c in table.constraints if isinstance(c, Check)]
        for text in (*readers, *(c.generated for c in table.columns if c.generated)):
            depends = any(overlap(read, path) for read in columns_read(text) for path in paths)
            require(not depends, "DELTA_CONSTRAINT_DEPENDENT_COLUMN_CHANGE")
    match operation:
        case op.SetType(path, new):
            old = find(table.columns, path).type
            may_widen = table.properties.get("delta.enableTypeWidening") == "true"
            require(
                relaxes_text(old, new) or (may_widen and widens(old, new)),
                "DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP",
            )
        case op.AddColumns(added):
            for parent, column in added:
                require(not find(table.columns, (*parent, column.name)), "FIELD_ALREADY_EXISTS")
                require(column.nullable and not column.default, "DELTA_ADD_COLUMN_NOT_SUPPORTED")
                require(not (column.identity or column.generated), "PARSE_SYNTAX_ERROR")
        case op.AddConstraint(new):
            require(
                all(c.name.lower() != new.name.lower() for c in table.constraints),
                "CONSTRAINT_ALREADY_EXISTS",
            )
        case op.DropConstraint(PrimaryKey()):
            require(not children_of(table.name, objects), "CANNOT_DROP_PRIMARY_KEY_WITH_CHILDREN")


def children_of(name, objects):
    tables = (it for it in objects.values() if it.kind == "table")
    return [
        (t, c)
        for t in tables
        for c in t.constraints
        if isinstance(c, ForeignKey) and c.references == name
    ]


def check_table(table, objects):
    """What holds of every table, at every version."""
    has = table.properties.get
    for _, column in walk(table.columns):
        if set(column.name) & set(" ,;{}()=\t\n"):
            require(
                has("delta.columnMapping.mode") == "name",
                "DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES",
            )
        require(
            column.type.name != "timestamp_ntz" or has("delta.feature.timestampNtz"),
            "DELTA_FEATURES_REQUIRE_MANUAL_ENABLEMENT",
        )
        require(
            not column.default or has("delta.feature.allowColumnDefaults"),
            "WRONG_COLUMN_DEFAULTS_FOR_DELTA_FEATURE_NOT_ENABLED",
        )
    for call in filter(None, (table.row_filter, *(column.mask for column in table.columns))):
        require(f"function:{call.function}" in objects, "ROUTINE_NOT_FOUND")
    require(
        not (table.partitioned_by and (table.cluster_by or table.cluster_auto)),
        "DELTA_CLUSTER_BY_WITH_PARTITIONED_BY",
    )
    keys = [c for c in table.constraints if not isinstance(c, Check)]
    for name in (
        *table.cluster_by,
        *(table.partitioned_by or ()),
        *(n for key in keys for n in key.columns),
    ):
        require(find(table.columns, (name,)), "UNRESOLVED_COLUMN")
    for key in keys:
        if isinstance(key, PrimaryKey):
            require(
                not any(find(table.columns, (n,)).nullable for n in key.columns),
                "PRIMARY_KEY_COLUMN_IS_NULLABLE",
            )
        else:
            parent = table if key.references == table.name else objects.get(key.references)
            matches = (
                parent
                and parent.primary_key
                and {*parent.primary_key.columns} == {*key.referenced_columns}
            )
            require(matches, "FOREIGN_KEY_HAS_NO_MATCHING_PRIMARY_KEY")


def reshaped_row(row, old, new, renames, key=str.lower):
    there = by_name(old)
    pairs = (
        (c, there.get(c.name.lower()) or there.get(renames.get(c.name, "").lower())) for c in new
    )
    return {
        key(c.name): was and _reshaped(row[key(was.name)], was.type, c.type, renames)
        for c, was in pairs
    }


def _reshaped(value, old, new, renames):
    if value is None or old == new or new.name in ("string", "varchar", "char"):
        return value
    if new.name == "struct":
        return reshaped_row(value, old.fields, new.fields, renames, key=str)
    if new.name == "array":
        return [_reshaped(item, old.element, new.element, renames) for item in value]
    if new.name == "map":
        return [
            (_reshaped(k, old.key, new.key, renames), _reshaped(v, old.value, new.value, renames))
            for k, v in value
        ]
    return converter(old, new)(value)
