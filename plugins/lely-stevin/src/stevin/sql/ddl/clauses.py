"""The clauses that several kinds of object share."""

from collections.abc import Mapping
from typing import Any

from stevin.model import relations as model
from stevin.model.sqltext import Cursor, SqlSyntaxError
from stevin.model.types import Mask
from stevin.sql.ddl.names import read_name
from stevin.sql.ddl.other_statements import other_object

KINDS = (
    "TABLE",
    "VIEW",
    "MATERIALIZED VIEW",
    "FUNCTION",
    "SCHEMA",
    "DATABASE",
    "VOLUME",
    "CATALOG",
)


#: By the words that begin a clause that no spec can hold: why, and the way out.
_REFUSED = {
    "CLUSTERED BY": ("Delta tables have no buckets (CLUSTERED BY)", "Use CLUSTER BY (…)."),
    "SKEWED BY": ("SKEWED BY is for Hive tables", "Take it out."),
    "STORED": ("STORED AS or BY makes a Hive table, and no Delta table", "Take it out."),
    "ROW FORMAT": ("ROW FORMAT makes a Hive table, and no Delta table", "Take it out."),
    "WITH ( CREDENTIAL": (
        "stevin cannot keep WITH (CREDENTIAL …)",
        "Put the path under an external location, and take the clause out.",
    ),
    "WITH DBPROPERTIES": ("stevin cannot keep DBPROPERTIES", "Say them with SET TAGS instead."),
    "WITH PROPERTIES": ("stevin cannot keep a schema's PROPERTIES", "Say them with SET TAGS."),
    "RETAIN DROPPED": (
        "stevin cannot keep RETAIN DROPPED",
        "Take it out and set it with ALTER, by hand. stevin leaves it as it is.",
    ),
    "USING SHARE": ("a shared catalog belongs to its provider", "Take the statement out."),
    "USING CONNECTION": ("a foreign catalog belongs to its connection", "Take the statement out."),
}


def read_kind(cursor: Cursor) -> str:
    for kind in KINDS:
        if cursor.accept(kind):
            return kind.lower().replace("database", "schema").replace(" ", "_")
    raise other_object(cursor)


def read_options(cursor: Cursor, *allowed: str) -> dict[str, Any]:
    """The clauses that come next, in any order, by the model's name for each."""
    options: dict[str, Any] = {}
    while True:
        start = cursor.next.start
        if (clause := read_option(cursor)) is None:
            return options
        if not clause.keys() <= set(allowed):
            raise SqlSyntaxError("this clause does not belong in this statement", start)
        add_option(options, clause, start)


def add_option(options: dict[str, Any], clause: dict[str, Any], start: int) -> None:
    for key, value in clause.items():
        if key == "properties":  # OPTIONS may give some too
            options[key] = {**options.get(key, {}), **value}
        elif options.setdefault(key, value) != value:
            raise SqlSyntaxError("an earlier clause says something else for this", start)


def read_option(cursor: Cursor) -> dict[str, Any] | None:
    """None if no clause comes next."""
    if cursor.accept("COMMENT"):
        return {"comment": cursor.string() or None}
    if cursor.accept("TBLPROPERTIES"):
        return {"properties": read_pairs(cursor)}
    if cursor.accept("LOCATION") or cursor.accept("MANAGED LOCATION"):
        return {"location": cursor.string()}
    if cursor.accept("PARTITIONED BY"):
        return {"partitioned_by": cursor.listed(cursor.name)}
    if cursor.accept("CLUSTER BY"):
        return dict(zip(("cluster_by", "cluster_auto"), read_clustering(cursor), strict=True))
    if cursor.accept("WITH ROW FILTER"):
        return {"row_filter": read_row_filter(cursor)}
    if cursor.sees("OPTIONS"):
        return _storage_options(cursor)
    if cursor.sees("DEFAULT COLLATION") or cursor.sees("COLLATION"):
        return _default_collation(cursor)
    for words, (problem, way_out) in _REFUSED.items():
        if cursor.sees(words):
            raise cursor.refusal(problem, way_out)
    if cursor.accept("USING"):
        if not cursor.accept("DELTA"):
            problem = f"USING {cursor.next.text.upper()} makes no Delta table"
            raise cursor.refusal(problem, "Write USING DELTA, or make this table in a job.")
        return {}
    return None


def _storage_options(cursor: Cursor) -> dict[str, Any]:
    """Delta takes `path` as the location, and its own keys as properties."""
    start = cursor.take().start
    pairs = read_pairs(cursor)
    options: dict[str, Any] = {}
    for key, value in pairs.items():
        if key.lower() == "path":
            options["location"] = value
        elif key.startswith("delta."):
            options.setdefault("properties", {})[key] = value
        else:
            way_out = "Move it to TBLPROPERTIES, or take it out."
            raise SqlSyntaxError(f"stevin cannot keep '{key}' in OPTIONS", start, way_out)
    return options


def _default_collation(cursor: Cursor) -> dict[str, Any]:
    start = cursor.next.start
    cursor.accept("DEFAULT")
    cursor.expect("COLLATION")
    collation = cursor.take().value.upper()
    if collation != "UTF8_BINARY":  # which is what holds without the clause
        way_out = f"Write COLLATE {collation} on each text column instead."
        raise SqlSyntaxError(f"stevin cannot keep DEFAULT COLLATION {collation}", start, way_out)
    return {}


def read_clustering(cursor: Cursor) -> tuple[tuple[str, ...], bool]:
    if cursor.sees("("):
        return cursor.listed(lambda: ".".join(cursor.path())), False
    if not (auto := cursor.accept("AUTO")):
        cursor.expect("NONE")
    return (), auto


def read_pairs(cursor: Cursor, *, needs_values: bool = True) -> dict[str, str]:
    pairs: dict[str, str] = {}

    def pair() -> None:
        start = cursor.next.start
        # In `'key' 'value'`, two literals in a row are not one text.
        is_bare = cursor.peek(1).kind == "string" and cursor.peek(1).start > cursor.next.end
        key = cursor.take().value if is_bare else read_text(cursor)
        has_value = cursor.accept("=") or not (cursor.sees(",") or cursor.sees(")"))
        value = read_text(cursor) if has_value or needs_values else ""
        if pairs.setdefault(key, value) != value:
            raise SqlSyntaxError(f"'{key}' is given two values", start)

    cursor.listed(pair)
    return pairs


def read_tag_change(cursor: Cursor) -> Mapping[str, str | None] | None:
    """SET TAGS or UNSET TAGS, if that comes next. None removes a tag."""
    if cursor.accept("SET TAGS"):
        return read_pairs(cursor, needs_values=False)
    if cursor.accept("UNSET TAGS"):
        return dict.fromkeys(cursor.listed(lambda: read_text(cursor)))
    return None


def read_text(cursor: Cursor) -> str:
    """A key or a value, with or without quotes."""
    if cursor.next.kind == "string":
        return cursor.string()
    sign = "-" if cursor.accept("-") else ""
    text = sign + ".".join(cursor.path())
    return text.lower() if text.upper() in ("TRUE", "FALSE") else text


def read_mask(cursor: Cursor) -> Mask:
    function = read_name(cursor)
    return Mask(function, _arguments(cursor) if cursor.accept("USING COLUMNS") else ())


def read_row_filter(cursor: Cursor) -> model.RowFilter:
    function = read_name(cursor)
    cursor.expect("ON")
    return model.RowFilter(function, _arguments(cursor))


def _arguments(cursor: Cursor) -> tuple[str, ...]:
    return cursor.listed(lambda: cursor.name() if cursor.next.is_name else cursor.until(","))
