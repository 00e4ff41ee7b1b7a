"""The start of a CREATE statement, which says whose reader takes the rest."""

from collections.abc import Callable

from stevin.model.relations import Relation
from stevin.model.sqltext import Cursor
from stevin.sql.ddl.amendments import amended
from stevin.sql.ddl.clauses import read_kind
from stevin.sql.ddl.containers import read_catalog, read_schema, read_volume
from stevin.sql.ddl.functions import read_function
from stevin.sql.ddl.tables import read_table
from stevin.sql.ddl.views import read_view

_READERS: dict[str, Callable[[Cursor, str], Relation]] = {
    "catalog": read_catalog,
    "schema": read_schema,
    "table": read_table,
    "view": read_view,
    "function": read_function,
    "volume": read_volume,
}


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
    return _READERS[kind](cursor, name)
