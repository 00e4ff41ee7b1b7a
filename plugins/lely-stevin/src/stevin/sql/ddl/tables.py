"""CREATE TABLE, after the name."""

from typing import Any

from msgspec.structs import replace

from stevin.model import relations as model
from stevin.model.parsing import parse_type, read_type
from stevin.model.relations import Constraint
from stevin.model.sqltext import Cursor, SqlSyntaxError, quote, tokens
from stevin.model.types import Column, DataType, Identity, folded
from stevin.sql.ddl.clauses import add_option, read_mask, read_option
from stevin.sql.ddl.constraints import KEY_STARTS, read_constraint

_CONSTRAINT_STARTS = ("CONSTRAINT", "REFERENCES", "UNIQUE", *KEY_STARTS)
_AFTER_DEFAULT = (",", "COMMENT", "NOT NULL", "MASK", "GENERATED", "FIRST", "AFTER")
_FROM_THE_TARGET = "If the table exists, `stevin import CATALOG.SCHEMA` writes its spec."


def read_table(cursor: Cursor, name: str) -> model.Table:
    constraints: list[Constraint] = []
    columns: list[Column] = []
    start = cursor.next.start
    if cursor.sees("("):
        columns += filter(None, cursor.listed(lambda: read_entry(cursor, constraints)))
    options: dict[str, Any] = {}
    while True:
        at = cursor.next.start
        clause: dict[str, Any] | None
        if cursor.accept("PARTITIONED BY"):
            clause = {"partitioned_by": cursor.listed(lambda: _partition(cursor, columns))}
        elif (clause := read_option(cursor)) is None:
            break
        add_option(options, clause, at)
    if any(map(cursor.sees, ("AS", "SELECT", "WITH", "( SELECT"))):
        columns = _columns_of_query(cursor, has_columns=bool(columns))
    elif any(map(cursor.sees, ("LIKE", "CLONE", "DEEP CLONE", "SHALLOW CLONE"))):
        word = "LIKE" if cursor.sees("LIKE") else "CLONE"
        problem = f"CREATE TABLE … {word} takes its columns from another table"
        raise NoColumns(problem, cursor.next.start, f"List its columns. {_FROM_THE_TARGET}")
    elif not columns and (cursor.done or cursor.sees(";")):
        raise NoColumns("this table lists no columns", start, f"List them. {_FROM_THE_TARGET}")
    table = model.Table(
        name=name, columns=tuple(columns), constraints=tuple(constraints), **options
    )
    return with_required_key(table)


class NoColumns(SqlSyntaxError):
    """The statement makes a table, and does not say what its columns are."""


def with_required_key(table: model.Table) -> model.Table:
    """On Databricks the columns of a primary key are NOT NULL, also where that is not written."""
    keyed = folded(table.primary_key.columns) if table.primary_key else ()
    if not keyed:
        return table
    columns = (replace(c, nullable=False) if c.name.lower() in keyed else c for c in table.columns)
    return replace(table, columns=tuple(columns))


def _partition(cursor: Cursor, columns: list[Column]) -> str:
    """A partition column that is given a type here comes after the table's others."""
    if cursor.peek(1).text == "(":
        raise cursor.refusal(
            f"Delta cannot partition by the transform {cursor.next.text}(…)",
            "Add a generated column, and partition by that.",
        )
    name = cursor.name()
    if not (cursor.sees(",") or cursor.sees(")")):
        kind = read_type(cursor)
        comment = cursor.string() if cursor.accept("COMMENT") else None
        columns.append(Column(name, kind, comment=comment or None))
    return name


def _columns_of_query(cursor: Cursor, *, has_columns: bool) -> list[Column]:
    """`SELECT CAST(NULL AS type) AS name, … WHERE 1 = 0` is how some tools list columns."""
    start = cursor.next.start
    columns: list[Column] = []
    cursor.accept("AS")
    while cursor.accept(", CAST ( NULL AS" if columns else "SELECT CAST ( NULL AS"):
        kind = read_type(cursor)
        cursor.expect(")")
        cursor.accept("AS")
        columns.append(Column(cursor.name(), kind))
    gives_no_rows = ("WHERE 1 = 0", "WHERE 0 = 1", "WHERE 1 = 2", "WHERE FALSE", "LIMIT 0")
    if columns and not has_columns and any(map(cursor.accept, gives_no_rows)):
        return columns
    raise NoColumns(
        "CREATE TABLE … AS SELECT takes its columns and rows from a query",
        start,
        f"List its columns and fill it in a job, or make it a view. {_FROM_THE_TARGET}",
    )


def read_entry(cursor: Cursor, constraints: list[Constraint]) -> Column | None:
    """One of the things between a table's brackets. A constraint goes into `constraints`."""
    ahead = 2 if cursor.sees("CONSTRAINT") else 0
    if any(cursor.sees(start, ahead) for start in KEY_STARTS):
        constraints.append(read_constraint(cursor))
        return None
    if ahead and cursor.sees("EXPECT", ahead):
        raise cursor.refusal("EXPECT belongs to a pipeline's table", "Write CHECK in its place.")
    return read_column(cursor, cursor.name(), constraints)


def read_column(cursor: Cursor, name: str, constraints: list[Constraint]) -> Column:
    """What follows a column's name. A key that is written on it goes into `constraints`."""
    values: dict[str, Any] = {"type": read_type(cursor)}
    written: dict[str, Any] = {}
    while not (cursor.sees(",") or cursor.sees(")")):
        start = cursor.next.start
        if cursor.accept("NOT NULL"):
            add_option(written, {"nullable": False}, start)
        elif cursor.accept("NULL"):
            add_option(written, {"nullable": True}, start)
        elif cursor.accept("COMMENT"):
            add_option(written, {"comment": cursor.string() or None}, start)
        elif cursor.accept("DEFAULT"):
            add_option(written, {"default": _default(cursor)}, start)
        elif cursor.sees("GENERATED ALWAYS AS (") and cursor.accept("GENERATED ALWAYS AS"):
            add_option(written, {"generated": cursor.bracketed()}, start)
        elif cursor.accept("GENERATED"):
            add_option(written, {"identity": _identity(cursor)}, start)
        elif cursor.accept("MASK"):
            add_option(written, {"mask": read_mask(cursor)}, start)
        elif cursor.accept("COLLATE"):
            values["type"] = _collated(values["type"], cursor.path()[-1], start)
        elif any(map(cursor.sees, _CONSTRAINT_STARTS)):
            constraints.append(read_constraint(cursor, (name,)))
            if isinstance(constraints[-1], model.PrimaryKey):
                add_option(written, {"nullable": False}, start)
        elif cursor.next.text.upper() in ("AUTO_INCREMENT", "AUTOINCREMENT", "IDENTITY"):
            problem = f"{cursor.next.text} is another database's SQL"
            raise cursor.refusal(problem, "Write BIGINT GENERATED BY DEFAULT AS IDENTITY.")
        else:
            break
    return Column(name, **values, **written)


def _default(cursor: Cursor) -> str:
    text = cursor.until(*_AFTER_DEFAULT, *_CONSTRAINT_STARTS)
    # In `DEFAULT 0 NULL`, the last word is about the column.
    *before, last = tokens(text)
    is_nullability = before and last.text.upper() == "NULL" and before[-1].text.upper() != "IS"
    return text[: before[-1].end] if is_nullability and before[-1].text not in "+-*/|=" else text


def _collated(kind: DataType, collation: str, start: int) -> DataType:
    try:
        return parse_type(f"{kind.sql()} collate {quote(collation)}")
    except SqlSyntaxError:
        raise SqlSyntaxError("COLLATE is for a text column, once", start) from None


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
