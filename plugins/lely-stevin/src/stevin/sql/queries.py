"""What can be told of a query from its text alone."""

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot import exp


@lru_cache(maxsize=256)
def _parsed(query: str) -> "exp.Query | None":
    import sqlglot

    try:
        tree = sqlglot.parse_one(query, dialect="databricks")
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    return tree if isinstance(tree, sqlglot.exp.Query) else None


def output_names(query: str) -> tuple[str, ...]:
    """The names that it spells out, in lower case. `*` and an unnamed expression give others."""
    tree = _parsed(query)
    return tuple(select.output_name.lower() for select in tree.selects) if tree else ()


def has_short_names(query: str) -> bool:
    """Whether what it reads may depend on the current catalog."""
    from sqlglot import exp

    if not (tree := _parsed(query)):
        return True
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    for table in tree.find_all(exp.Table):
        if table.name and not table.catalog and (table.db or table.name.lower() not in own):
            return True
    # The parser does not know these functions, so they may be a user's.
    return any(
        not (isinstance(call.parent, exp.Dot) and isinstance(call.parent.this, exp.Dot))
        and not call.name.lower().startswith("is_")
        for call in tree.find_all(exp.Anonymous)
    )
