"""CREATE FUNCTION, after the name."""

from typing import Any

from stevin.model import relations as model
from stevin.model.parsing import read_type
from stevin.model.sqltext import Cursor
from stevin.model.types import VOID, Column, Struct
from stevin.sql.ddl.clauses import add_option, read_option

_TRAITS: dict[str, dict[str, Any]] = {
    "LANGUAGE SQL": {},
    "DETERMINISTIC": {"deterministic": True},
    "NOT DETERMINISTIC": {"deterministic": False},
    "CONTAINS SQL": {"data_access": "contains_sql"},
    "READS SQL DATA": {"data_access": "reads_sql_data"},
}


def read_function(cursor: Cursor, name: str) -> model.Function:
    parameters = cursor.listed(lambda: _parameter(cursor))
    options: dict[str, Any] = {"returns": VOID}
    if cursor.accept("RETURNS TABLE"):
        if not cursor.sees("("):
            way_out = "Write RETURNS TABLE (name type, …)."
            raise cursor.refusal("stevin needs the columns of the table", way_out)
        columns = cursor.listed(lambda: _column(cursor))
        options = {"returns": Struct(columns), "returns_table": True}
    elif cursor.accept("RETURNS"):
        options["returns"] = read_type(cursor)
    while not cursor.accept("RETURN"):
        start = cursor.next.start
        add_option(options, _characteristic(cursor), start)
    return model.Function(name=name, parameters=parameters, body=cursor.until(";"), **options)


def _characteristic(cursor: Cursor) -> dict[str, Any]:
    for words, values in _TRAITS.items():
        if cursor.accept(words):
            return values
    if cursor.sees("LANGUAGE"):
        problem = f"stevin manages SQL functions, and this is in {cursor.peek(1).text.title()}"
        raise cursor.refusal(problem, "Make it in a job or a bundle. stevin leaves it alone.")
    if cursor.sees("COMMENT") or cursor.sees("DEFAULT COLLATION"):
        return read_option(cursor) or {}
    raise cursor.error("'RETURN'")


def _parameter(cursor: Cursor) -> model.Parameter:
    name, data_type = cursor.name(), read_type(cursor)
    default = cursor.until(",", "COMMENT") if cursor.accept("DEFAULT") else None
    return model.Parameter(name, data_type, default, _comment(cursor))


def _column(cursor: Cursor) -> Column:
    return Column(cursor.name(), read_type(cursor), comment=_comment(cursor))


def _comment(cursor: Cursor) -> str | None:
    return cursor.string() or None if cursor.accept("COMMENT") else None
