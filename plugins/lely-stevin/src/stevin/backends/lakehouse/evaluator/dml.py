"""The statements that a hook may run here: UPDATE, DELETE and INSERT … VALUES on its own table."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stevin.backends.lakehouse.evaluator.values import Unsupported
from stevin.model.relations import Table
from stevin.model.sqltext import Cursor
from stevin.model.types import Column, find
from stevin.sql.conversions import cast
from stevin.sql.expressions import columns_read


@dataclass(frozen=True)
class Writing:
    """What becomes of a table's rows. Every value is a SQL expression."""

    #: New values by column name in lower case.
    values: dict[str, str] = field(default_factory=dict)
    #: The rows that are updated or deleted.
    where: str = "TRUE"
    deletes: bool = False
    #: The new rows, each by column name in lower case.
    inserts: Sequence[dict[str, str]] = ()


def writing(sql: str, table: Table) -> Writing | None:
    """None for upkeep, which changes no row."""
    cursor = Cursor(sql)
    if any(map(cursor.sees, ("OPTIMIZE", "ANALYZE"))):
        return None
    verb = next((v for v in ("UPDATE", "DELETE FROM", "INSERT INTO") if cursor.accept(v)), None)
    try:
        if verb and cursor.object_name() == table.name:
            found = (
                _inserts(cursor, table) if verb == "INSERT INTO" else _changes(cursor, table, verb)
            )
            cursor.end()
            return found
    except ValueError:
        pass
    raise Unsupported(f"this hook: it runs UPDATE, DELETE and INSERT … VALUES on {table.name}")


def _column(cursor: Cursor, table: Table) -> Column:
    if not (column := find(table.columns, (name := cursor.name(),))):
        raise Unsupported(f"'{name}', which is no column of the table")
    return column


def _changes(cursor: Cursor, table: Table, verb: str) -> Writing:
    said: list[tuple[Column, str]] = []
    while verb == "UPDATE" and cursor.accept("," if said else "SET"):
        column = _column(cursor, table)
        cursor.expect("=")
        said.append((column, cursor.until(",", "WHERE")))
    sources = {
        p[0].lower() for c in table.columns if c.generated for p in columns_read(c.generated)
    }
    if any(column.name.lower() in sources for column, _ in said):
        raise Unsupported("an UPDATE of a column that a generated column reads")
    where = cursor.until() if cursor.accept("WHERE") else "TRUE"
    if verb != "UPDATE":
        return Writing(where=where, deletes=True)
    return Writing({column.name.lower(): cast(new, column.type) for column, new in said}, where)


def _inserts(cursor: Cursor, table: Table) -> Writing:
    columns = cursor.listed(lambda: _column(cursor, table)) if cursor.sees("(") else table.columns
    rows: list[dict[str, str]] = []
    while cursor.accept("," if rows else "VALUES"):
        values = cursor.listed(lambda: cursor.until(","))
        rows.append(
            {column.name.lower(): value for column, value in zip(columns, values, strict=True)}
        )
    return Writing(inserts=rows)
