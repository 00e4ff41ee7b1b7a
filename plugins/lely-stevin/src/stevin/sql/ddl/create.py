"""The start of a CREATE statement, which says whose reader takes the rest."""

from collections.abc import Callable

from stevin.model.relations import Relation
from stevin.model.sqltext import Cursor, SqlSyntaxError
from stevin.sql.ddl.clauses import read_kind
from stevin.sql.ddl.containers import read_catalog, read_schema, read_volume
from stevin.sql.ddl.functions import read_function
from stevin.sql.ddl.names import read_name
from stevin.sql.ddl.tables import read_table
from stevin.sql.ddl.views import read_materialized_view, read_view

_READERS: dict[str, Callable[[Cursor, str], Relation]] = {
    "catalog": read_catalog,
    "schema": read_schema,
    "table": read_table,
    "view": read_view,
    "materialized_view": read_materialized_view,
    "function": read_function,
    "volume": read_volume,
}


def read_head(cursor: Cursor) -> tuple[str, str]:
    """The kind and the name of what is created."""
    if not cursor.accept("REPLACE"):
        cursor.expect("CREATE")
        cursor.accept("OR REPLACE")
        cursor.accept("OR REFRESH")
    if cursor.sees("EXTERNAL TABLE") or cursor.sees("EXTERNAL VOLUME"):
        cursor.take()
    kind = read_kind(cursor)
    cursor.accept("IF NOT EXISTS")
    if any(map(cursor.sees, ("AS SELECT", "AS VALUES", "USING SHARE", "USING DELTA"))):
        raise cursor.refusal(f"this {kind} has no name")
    return kind, read_name(cursor)


def read_create(cursor: Cursor) -> Relation:
    start = cursor.next.start
    is_external = cursor.sees("EXTERNAL", 1) or cursor.sees("OR REPLACE EXTERNAL", 1)
    kind, name = read_head(cursor)
    relation = _READERS[kind](cursor, name)
    if is_external and not getattr(relation, "location", None):
        raise SqlSyntaxError("EXTERNAL needs a LOCATION", start)
    return relation
