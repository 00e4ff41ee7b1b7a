"""CREATE VIEW, after the name."""

from stevin.model import relations as model
from stevin.model.sqltext import Cursor
from stevin.sql.ddl.clauses import read_options


def read_view(cursor: Cursor, name: str) -> model.View:
    options = read_options(cursor, "comment", "properties")
    cursor.expect("AS")
    return model.View(name=name, query=cursor.until(";"), **options)
