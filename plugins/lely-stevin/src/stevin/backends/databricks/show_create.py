"""Reading what SHOW CREATE TABLE prints."""

from collections.abc import Iterable

from stevin.model.relations import Table
from stevin.model.sqltext import Cursor, literal
from stevin.sql import ddl


def read_shown_table(text: str, known_texts: Iterable[str]) -> Table:
    """Raises `ValueError` unless every clause is understood, to the end of the text.

    Spark prints a comment or a property with its quotes escaped, and its backslashes as they are.
    That cannot be read back alone, so each of `known_texts` is first written as proper SQL.
    """
    for known in sorted({known for known in known_texts if "\\" in known}, key=len, reverse=True):
        printed = " '" + known.replace("'", "\\'") + "'"
        # The hexadecimal form cannot be taken for the printed form of another text.
        text = text.replace(printed, " " + literal(known).replace("\\\\", "\\u005c"))
    cursor = Cursor(text)
    table = ddl.read_create(cursor)
    cursor.end()
    if not isinstance(table, Table):
        raise ValueError(f"it is a {table.kind}")
    return table
