"""Naming a statement that defines nothing, and saying where its work belongs."""

from stevin.model.sqltext import Cursor, SqlSyntaxError

_TAKE_OUT = "Take it out, or let `stevin import` sort this file."
_ROWS = (
    "changes rows",
    "In a YAML spec, `seed:` holds a table's fixed rows and `migrations:` a one-time fix. "
    "Other loads belong in a job.",
)
_UPKEEP = ("maintains a table", "Run it in a job, or in a YAML spec's `hooks:`.")
_READS = ("only reads", _TAKE_OUT)
_VARIABLES = "Write ${name} in the spec, and give its value under `vars:` in stevin.yml."
_SESSION = ("sets something for one session", _VARIABLES)
_PURPOSES = {
    **dict.fromkeys(("INSERT", "UPDATE", "DELETE", "MERGE", "COPY", "TRUNCATE", "LOAD"), _ROWS),
    **dict.fromkeys(("APPLY", "RESTORE"), _ROWS),
    **dict.fromkeys(("OPTIMIZE", "VACUUM", "ANALYZE", "REFRESH", "MSCK", "REPAIR"), _UPKEEP),
    **dict.fromkeys(("FSCK", "REORG", "CACHE", "UNCACHE", "CONVERT", "GENERATE", "SYNC"), _UPKEEP),
    **dict.fromkeys(("SELECT", "WITH", "FROM", "VALUES", "TABLE", "LIST", "EXPLAIN"), _READS),
    **dict.fromkeys(("SHOW", "DESCRIBE", "DESC"), _READS),
    **dict.fromkeys(("SET", "RESET", "DECLARE"), _SESSION),
    **dict.fromkeys(("BEGIN", "CALL", "EXECUTE"), ("runs a script", _TAKE_OUT)),
    "REMOVE": ("removes a widget", _TAKE_OUT),
    "UNDROP": ("brings an object back", "Use `stevin undrop`."),
    "DENY": ("is not part of Unity Catalog", "Grant only what a principal should hold."),
    "DROP": (
        "removes an object",
        "A spec says what should exist, so take the statement out. "
        "To drop an object, give it a YAML spec with `absent: true`.",
    ),
}


class NotADefinition(SqlSyntaxError):
    """The statement may be valid SQL, and does not say what an object is."""


def other_statement(cursor: Cursor) -> SqlSyntaxError:
    word = cursor.next.text.upper()
    if word not in _PURPOSES:
        return cursor.error("a statement such as CREATE, ALTER, COMMENT ON, GRANT or USE")
    purpose, way_out = _PURPOSES[word]
    return NotADefinition(f"{word} {purpose}, and is no definition", cursor.next.start, way_out)


def other_object(cursor: Cursor) -> SqlSyntaxError:
    """For the word after CREATE, ALTER or ON that is none of our kinds of object."""
    word, start = cursor.next.text.upper(), cursor.next.start
    if word == "WIDGET":
        return NotADefinition(
            "a widget is a notebook's input, and no definition", start, _VARIABLES
        )
    if word in ("TEMP", "TEMPORARY", "GLOBAL"):
        problem = "a temporary object lasts for only one session"
        return NotADefinition(problem, start, f"Leave {word} out to make a lasting one.")
    if word in ("STREAMING", "LIVE", "INCREMENTAL", "PRIVATE", "FLOW", "REFRESH"):
        problem = "a streaming table, a live table or a flow belongs to its pipeline"
        return NotADefinition(problem, start, "Deploy the pipeline with lely's `bundle` step.")
    if word == "POLICY":
        return NotADefinition("a policy has no spec", start, "lely's `govern` step makes policies.")
    if not cursor.next.is_name:
        return cursor.error("a kind of object")
    if word in ("FOREIGN", "STORAGE", "EXTERNAL", "MATERIALIZED", "UNIQUE", "ANY"):
        word = f"{word} {cursor.peek(1).text.upper()}"
    way_out = "Make it with a `run` step or a bundle, and take the statement out."
    return NotADefinition(f"stevin has no specs for {word} objects", start, way_out)
