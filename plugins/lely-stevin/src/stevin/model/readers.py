"""Something that reads a table, a view or a function."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Reader:
    #: The key by which others read it.
    key: str
    name: str
    kind: str
    #: The catalog and schema that complete a short name in its SQL.
    schema: str = ""
    #: Its SQL before and after the plan. It has none if only `depends_on` is known.
    old_sql: str | None = None
    sql: str | None = None
    parameters: tuple[str, ...] = ()
    #: The keys of what it reads, where something other than its SQL says so.
    depends_on: tuple[str, ...] = ()
    #: Whether the engine holds it to the columns that it had when it was made, as it does a view.
    keeps_columns: bool = False
    #: Whether the engine gives it the new columns at once, as it does a view that evolves.
    evolves: bool = False
    #: The names that it gives its query's columns, by position, before and after the plan.
    old_column_names: tuple[str, ...] = ()
    column_names: tuple[str, ...] = ()
    #: Whether the plan can make it anew.
    is_ours: bool = False
