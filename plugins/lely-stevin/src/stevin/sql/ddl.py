"""CREATE statements to the model: those in SQL specs, and those that SHOW CREATE TABLE prints.

Expressions, queries and bodies are kept as they were typed.
"""

from typing import Any

from msgspec.structs import replace

from stevin.model import operations as op
from stevin.model import relations as model
from stevin.model.evolution import evolve
from stevin.model.parsing import read_type
from stevin.model.relations import Constraint, Relation
from stevin.model.sqltext import Cursor, SqlSyntaxError
from stevin.model.types import Column, Identity, Mask, find

_KINDS = ("TABLE", "VIEW", "FUNCTION", "SCHEMA", "DATABASE", "VOLUME", "CATALOG")
_AFTER_DEFAULT = (
    ",",
    "COMMENT",
    "NOT NULL",
    "MASK",
    "GENERATED",
    "CONSTRAINT",
    "PRIMARY KEY",
    "REFERENCES",
)
_KEY_STARTS = ("PRIMARY KEY", "FOREIGN KEY", "CHECK (")


def read_script(text: str) -> Relation:
    """One CREATE, then any GRANT, SET TAGS, ADD CONSTRAINT and OWNER TO on the same object."""
    cursor = Cursor(text)
    relation = read_create(cursor)
    while not cursor.done:
        cursor.expect(";")
        if not (cursor.done or cursor.sees(";")):
            relation = amended(relation, cursor)
    return relation


def read_head(cursor: Cursor) -> tuple[str, str]:
    """The kind and the name of what is created."""
    cursor.expect("CREATE")
    cursor.accept("OR REPLACE")
    cursor.accept("EXTERNAL")
    kind = read_kind(cursor)
    cursor.accept("IF NOT EXISTS")
    return kind, cursor.object_name()


def read_create(cursor: Cursor) -> Relation:
    kind, name = read_head(cursor)
    if kind == "table":
        return _table(cursor, name)
    if kind == "function":
        return _function(cursor, name)
    if kind == "view":
        options = _options(cursor, "comment", "properties")
        cursor.expect("AS")
        return model.View(name=name, query=cursor.until(";"), **options)
    places: dict[str, type[Relation]] = {
        "schema": model.Schema,
        "volume": model.Volume,
        "catalog": model.Catalog,
    }
    return places[kind](name=name, **_options(cursor, "comment", "location"))


def read_kind(cursor: Cursor) -> str:
    for kind in _KINDS:
        if cursor.accept(kind):
            return kind.lower().replace("database", "schema")
    raise cursor.error("TABLE, VIEW, FUNCTION, SCHEMA, VOLUME or CATALOG")


def _table(cursor: Cursor, name: str) -> model.Table:
    constraints: list[Constraint] = []
    entries = cursor.listed(lambda: read_entry(cursor, constraints)) if cursor.sees("(") else ()
    columns = filter(None, entries)
    options = _options(cursor, *model.Table.__struct_fields__)
    return model.Table(name=name, columns=tuple(columns), constraints=tuple(constraints), **options)


def read_entry(cursor: Cursor, constraints: list[Constraint]) -> Column | None:
    """One of the things between a table's brackets. A constraint goes into `constraints`."""
    ahead = 2 if cursor.sees("CONSTRAINT") else 0
    if any(cursor.sees(start, ahead) for start in _KEY_STARTS):
        constraints.append(read_constraint(cursor))
        return None
    return read_column(cursor, cursor.name(), constraints)


def read_column(cursor: Cursor, name: str, constraints: list[Constraint]) -> Column:
    """What follows a column's name. A key that is written on it goes into `constraints`."""
    kind = read_type(cursor)
    said: dict[str, Any] = {}
    while True:
        if cursor.accept("NOT NULL"):
            said["nullable"] = False
        elif cursor.accept("COMMENT"):
            said["comment"] = cursor.string() or None
        elif cursor.accept("DEFAULT"):
            said["default"] = cursor.until(*_AFTER_DEFAULT)
        elif cursor.sees("GENERATED ALWAYS AS (") and cursor.accept("GENERATED ALWAYS AS"):
            said["generated"] = cursor.bracketed()
        elif cursor.accept("GENERATED"):
            said["identity"] = _identity(cursor)
        elif cursor.accept("MASK"):
            said["mask"] = read_mask(cursor)
        elif any(map(cursor.sees, ("CONSTRAINT", "REFERENCES", *_KEY_STARTS))):
            constraints.append(read_constraint(cursor, (name,)))
            if isinstance(constraints[-1], model.PrimaryKey):
                said["nullable"] = False
        else:
            return Column(name, kind, **said)


def _identity(cursor: Cursor) -> Identity:
    always = not cursor.accept("BY DEFAULT")
    cursor.expect("ALWAYS AS IDENTITY" if always else "AS IDENTITY")
    start = increment = 1
    if cursor.accept("("):
        while not cursor.accept(")"):
            if cursor.accept("START WITH"):
                start = cursor.integer()
            else:
                cursor.expect("INCREMENT BY")
                increment = cursor.integer()
    return Identity(always, start, increment)


def read_mask(cursor: Cursor) -> Mask:
    function = cursor.object_name()
    return Mask(function, _arguments(cursor) if cursor.accept("USING COLUMNS") else ())


def read_row_filter(cursor: Cursor) -> model.RowFilter:
    function = cursor.object_name()
    cursor.expect("ON")
    return model.RowFilter(function, _arguments(cursor))


def _arguments(cursor: Cursor) -> tuple[str, ...]:
    return cursor.listed(lambda: cursor.name() if cursor.next.is_name else cursor.until(","))


def read_constraint(cursor: Cursor, on: tuple[str, ...] = ()) -> Constraint:
    name = cursor.name() if cursor.accept("CONSTRAINT") else ""

    def key_column() -> str:
        column = cursor.name()
        cursor.accept("TIMESERIES")
        return column

    if cursor.accept("CHECK"):
        if not name:
            raise cursor.error("CONSTRAINT and a name before CHECK")
        return model.Check(name, cursor.bracketed())
    key: model.PrimaryKey | model.ForeignKey
    if cursor.accept("PRIMARY KEY"):
        key = model.PrimaryKey(on or cursor.listed(key_column), name)
    else:
        cursor.accept("FOREIGN KEY")
        columns = on or cursor.listed(key_column)
        cursor.expect("REFERENCES")
        key = model.ForeignKey(columns, cursor.object_name(), cursor.listed(key_column), name)
    cursor.accept("NOT ENFORCED")
    return replace(
        key, rely=True if cursor.accept("RELY") else False if cursor.accept("NORELY") else None
    )


def _options(cursor: Cursor, *allowed: str) -> dict[str, Any]:
    said: dict[str, Any] = {}
    while True:
        start = cursor.next.start
        if cursor.accept("COMMENT"):
            said["comment"] = cursor.string() or None
        elif cursor.accept("TBLPROPERTIES"):
            said["properties"] = read_pairs(cursor)
        elif cursor.accept("LOCATION") or cursor.accept("MANAGED LOCATION"):
            said["location"] = cursor.string()
        elif cursor.accept("PARTITIONED BY"):
            said["partitioned_by"] = cursor.listed(cursor.name)
        elif cursor.accept("CLUSTER BY"):
            said["cluster_by"], said["cluster_auto"] = read_clustering(cursor)
        elif cursor.accept("WITH ROW FILTER"):
            said["row_filter"] = read_row_filter(cursor)
        elif cursor.accept("USING"):
            cursor.expect("DELTA")
        elif not cursor.accept("DEFAULT COLLATION UTF8_BINARY"):
            return said
        if not said.keys() <= set(allowed):
            raise SqlSyntaxError("this clause does not belong in this statement", start)


def read_clustering(cursor: Cursor) -> tuple[tuple[str, ...], bool]:
    if cursor.sees("("):
        return cursor.listed(lambda: ".".join(cursor.path())), False
    if not (auto := cursor.accept("AUTO")):
        cursor.expect("NONE")
    return (), auto


def read_pairs(cursor: Cursor) -> dict[str, str]:
    def text() -> str:
        return cursor.string() if cursor.next.kind == "string" else ".".join(cursor.path())

    def pair() -> tuple[str, str]:
        key = text()
        cursor.accept("=")
        return key, text()

    return dict(cursor.listed(pair))


def _function(cursor: Cursor, name: str) -> model.Function:
    parameters = cursor.listed(lambda: model.Parameter(cursor.name(), read_type(cursor)))
    cursor.expect("RETURNS")
    returns, comment = read_type(cursor), None
    traits = (
        "LANGUAGE SQL",
        "DETERMINISTIC",
        "NOT DETERMINISTIC",
        "CONTAINS SQL",
        "READS SQL DATA",
    )
    while not cursor.accept("RETURN"):
        if cursor.accept("COMMENT"):
            comment = cursor.string() or None
        elif not any(map(cursor.accept, traits)):
            raise cursor.error("'RETURN'")
    return model.Function(
        name=name, parameters=parameters, returns=returns, comment=comment, body=cursor.until(";")
    )


def read_privileges(cursor: Cursor) -> tuple[str, ...]:
    return tuple(model.privilege(name) for name in cursor.until("ON").split(","))


def amended(relation: Relation, cursor: Cursor) -> Relation:
    def same_object() -> None:
        if any(map(cursor.sees, _KINDS)):
            read_kind(cursor)
        start = cursor.next.start
        if cursor.object_name() != relation.name:
            raise SqlSyntaxError(
                f"a spec is about one object, and this one is about {relation.name}", start
            )

    if cursor.accept("GRANT"):
        privileges = read_privileges(cursor)
        cursor.expect("ON")
        same_object()
        cursor.expect("TO")
        return evolve(relation, op.Grant(model.principal(cursor.name()), privileges))
    if not cursor.accept("ALTER"):
        raise cursor.error("GRANT or ALTER")
    same_object()
    if cursor.accept("SET TAGS"):
        return evolve(relation, op.SetTags(None, read_pairs(cursor)))
    if cursor.accept("OWNER TO") or cursor.accept("SET OWNER TO"):
        return evolve(relation, op.SetOwner(model.principal(cursor.name())))
    if isinstance(relation, model.Table) and cursor.accept("ADD"):
        return evolve(relation, op.AddConstraint(read_constraint(cursor)))
    if isinstance(relation, model.Table) and cursor.accept("ALTER COLUMN"):
        if not find(relation.columns, (cursor.next.value,)):
            raise cursor.error("one of the table's columns")
        column = cursor.name()
        cursor.expect("SET TAGS")
        return evolve(relation, op.SetTags(column, read_pairs(cursor)))
    raise cursor.error("SET TAGS, OWNER TO, ADD CONSTRAINT or ALTER COLUMN")
