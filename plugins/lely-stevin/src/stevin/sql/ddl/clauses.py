"""The clauses that several kinds of object share."""

from typing import Any

from stevin.model import relations as model
from stevin.model.sqltext import Cursor, SqlSyntaxError
from stevin.model.types import Mask

KINDS = ("TABLE", "VIEW", "FUNCTION", "SCHEMA", "DATABASE", "VOLUME", "CATALOG")


def read_kind(cursor: Cursor) -> str:
    for kind in KINDS:
        if cursor.accept(kind):
            return kind.lower().replace("database", "schema")
    raise cursor.error("TABLE, VIEW, FUNCTION, SCHEMA, VOLUME or CATALOG")


def read_options(cursor: Cursor, *allowed: str) -> dict[str, Any]:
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


def read_mask(cursor: Cursor) -> Mask:
    function = cursor.object_name()
    return Mask(function, _arguments(cursor) if cursor.accept("USING COLUMNS") else ())


def read_row_filter(cursor: Cursor) -> model.RowFilter:
    function = cursor.object_name()
    cursor.expect("ON")
    return model.RowFilter(function, _arguments(cursor))


def _arguments(cursor: Cursor) -> tuple[str, ...]:
    return cursor.listed(lambda: cursor.name() if cursor.next.is_name else cursor.until(","))
