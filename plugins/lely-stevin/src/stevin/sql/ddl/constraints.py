"""Keys and checks."""

from stevin.model import relations as model
from stevin.model.relations import Constraint
from stevin.model.sqltext import Cursor
from stevin.sql.ddl.names import read_name

KEY_STARTS = ("PRIMARY KEY", "FOREIGN KEY", "CHECK (", "UNIQUE (")
#: Each of these says what holds of every key on Databricks, so there is nothing to keep.
_ALWAYS_SO = ("NOT ENFORCED", "DEFERRABLE", "INITIALLY DEFERRED", "ENABLE NOVALIDATE")
_ALWAYS_SO_OF_FOREIGN_KEYS = ("ON UPDATE NO ACTION", "ON DELETE NO ACTION")


def read_constraint(cursor: Cursor, on: tuple[str, ...] = ()) -> Constraint:
    """`on` is the column that it is written on, if any."""
    name = cursor.name() if cursor.accept("CONSTRAINT") else ""
    if cursor.sees("CHECK"):
        if not name:
            way_out = "Write CONSTRAINT a_name before it."
            raise cursor.refusal("Delta needs a name for each CHECK", way_out)
        cursor.take()
        check = model.Check(name, cursor.bracketed())
        cursor.accept("ENFORCED")
        if cursor.sees("NOT ENFORCED"):
            raise cursor.refusal(
                "Delta enforces every CHECK", "Take NOT ENFORCED or the CHECK out."
            )
        return check
    if cursor.accept("PRIMARY KEY"):
        parts = cursor.listed(lambda: _key_part(cursor)) if not on else ((on[0], False),)
        timeseries = tuple(column for column, is_time in parts if is_time)
        return model.PrimaryKey(tuple(c for c, _ in parts), name, _rely(cursor), timeseries)
    if cursor.accept("UNIQUE"):
        return model.UniqueKey(on or cursor.listed(cursor.name), name, _rely(cursor))
    if not (cursor.accept("FOREIGN KEY") or cursor.sees("REFERENCES")):
        raise cursor.refusal(
            "this constraint does not say which kind it is",
            "Write PRIMARY KEY, FOREIGN KEY, UNIQUE or CHECK after its name.",
        )
    columns = on or cursor.listed(cursor.name)
    cursor.expect("REFERENCES")
    parent = read_name(cursor)
    referenced = cursor.listed(cursor.name) if cursor.sees("(") else ()
    rely = _rely(cursor, *_ALWAYS_SO_OF_FOREIGN_KEYS)
    if cursor.sees("MATCH"):
        raise cursor.refusal("stevin cannot keep MATCH FULL", "Take it out; no key is enforced.")
    if cursor.sees("ON DELETE") or cursor.sees("ON UPDATE"):
        problem = "Databricks enforces no foreign key, so ON DELETE and ON UPDATE can do nothing"
        raise cursor.refusal(problem, "Take the clause out.")
    return model.ForeignKey(columns, parent, referenced, name, rely)


def _key_part(cursor: Cursor) -> tuple[str, bool]:
    return cursor.name(), cursor.accept("TIMESERIES")


def _rely(cursor: Cursor, *also: str) -> bool | None:
    """Reads a key's options, which may come in any order."""
    rely = None
    while True:
        if cursor.sees("RELY") or cursor.sees("NORELY"):
            rely = cursor.take().text.upper() == "RELY"
        elif cursor.sees("ENFORCED"):
            raise cursor.refusal("Databricks enforces no key", "Take ENFORCED out.")
        elif not any(map(cursor.accept, (*_ALWAYS_SO, *also))):
            return rely
