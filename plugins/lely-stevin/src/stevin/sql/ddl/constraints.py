"""Keys and checks."""

from msgspec.structs import replace

from stevin.model import relations as model
from stevin.model.relations import Constraint
from stevin.model.sqltext import Cursor

KEY_STARTS = ("PRIMARY KEY", "FOREIGN KEY", "CHECK (")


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
