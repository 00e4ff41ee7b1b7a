"""CREATE TABLE, after the name."""

from typing import Any

from stevin.model import relations as model
from stevin.model.parsing import read_type
from stevin.model.relations import Constraint
from stevin.model.sqltext import Cursor
from stevin.model.types import Column, Identity
from stevin.sql.ddl.clauses import read_mask, read_options
from stevin.sql.ddl.constraints import KEY_STARTS, read_constraint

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


def read_table(cursor: Cursor, name: str) -> model.Table:
    constraints: list[Constraint] = []
    entries = cursor.listed(lambda: read_entry(cursor, constraints)) if cursor.sees("(") else ()
    columns = filter(None, entries)
    options = read_options(cursor, *model.Table.__struct_fields__)
    return model.Table(name=name, columns=tuple(columns), constraints=tuple(constraints), **options)


def read_entry(cursor: Cursor, constraints: list[Constraint]) -> Column | None:
    """One of the things between a table's brackets. A constraint goes into `constraints`."""
    ahead = 2 if cursor.sees("CONSTRAINT") else 0
    if any(cursor.sees(start, ahead) for start in KEY_STARTS):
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
        elif any(map(cursor.sees, ("CONSTRAINT", "REFERENCES", *KEY_STARTS))):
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
