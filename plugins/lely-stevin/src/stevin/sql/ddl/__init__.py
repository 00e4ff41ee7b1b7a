"""CREATE statements to the model: those in SQL specs, and those that SHOW CREATE TABLE prints.

Expressions, queries and bodies are kept as they were typed.
"""

from stevin.sql.ddl.amendments import read_privileges
from stevin.sql.ddl.clauses import (
    read_clustering,
    read_kind,
    read_mask,
    read_pairs,
    read_row_filter,
)
from stevin.sql.ddl.constraints import read_constraint
from stevin.sql.ddl.create import read_create, read_head
from stevin.sql.ddl.scripts import read_object
from stevin.sql.ddl.tables import read_column, read_entry

__all__ = [
    "read_clustering",
    "read_column",
    "read_constraint",
    "read_create",
    "read_entry",
    "read_head",
    "read_kind",
    "read_mask",
    "read_object",
    "read_pairs",
    "read_privileges",
    "read_row_filter",
]
