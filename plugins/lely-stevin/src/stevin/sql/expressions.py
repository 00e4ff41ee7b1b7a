"""The columns that a SQL expression reads. sqlglot is imported on first use."""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from stevin.model.sqltext import SqlSyntaxError, quote
from stevin.model.types import Columns, Path, by_former_name, by_name, folded

if TYPE_CHECKING:
    from sqlglot import exp


@cache
def _parser() -> Callable[[str], list[Any]]:
    import logging

    from sqlglot.dialects.databricks import Databricks

    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    base: Any = Databricks.parser_class

    class AsTyped(base):  # type: ignore[misc]
        """Leaves each call as it was typed. sqlglot would restate it for other engines."""

        FUNCTIONS: Any = {}  # noqa: RUF012
        FUNCTION_PARSERS: Any = {  # noqa: RUF012
            name: base.FUNCTION_PARSERS[name]
            for name in ("CAST", "TRY_CAST", "EXTRACT", "TRIM", "SUBSTRING", "POSITION")
        }

        def _parse_types(self, *args: Any, **options: Any) -> Any:
            """sqlglot reads other engines' type names too, and reads `1L` as `1::bigint`."""
            before, first = self._prev, self._curr
            kind = super()._parse_types(*args, **options)
            if kind is not None:
                kind.meta["text"] = self.sql[first.start : self._prev.end + 1]
                kind.meta["follows"] = before.text if before else ""
            return kind

    return lambda text: AsTyped(dialect="databricks").parse(Databricks().tokenize(text), text)


@lru_cache(maxsize=1024)
def parse(text: str) -> "exp.Expr":
    """One expression or statement. The tree is shared, so do not change it."""
    from sqlglot.errors import SqlglotError

    try:
        found = _parser()(text)
    except (SqlglotError, RecursionError) as error:
        first = (getattr(error, "errors", None) or [{}])[0]
        near = f" near '{first['highlight']}'" if first.get("highlight") else ""
        raise SqlSyntaxError(f"this is not valid SQL{near}", 0) from None
    if len(found) != 1 or found[0] is None:
        raise SqlSyntaxError("expected one SQL expression", 0)
    tree: exp.Expr = found[0]
    return tree


def _references(text: str) -> list[list[Any]]:
    """Each reference's identifiers, in the order of the text. A subquery's are its own."""
    from sqlglot import exp

    columns = [c for c in parse(text).find_all(exp.Column) if not c.find_ancestor(exp.Select)]
    found = [c.parts for c in columns if all("start" in part.meta for part in c.parts)]
    return sorted(found, key=lambda parts: parts[0].meta["start"])


def columns_read(text: str) -> list[Path]:
    return [tuple(part.name for part in parts) for parts in _references(text)]


def substituted(text: str, value_of: Callable[[Path], str | None]) -> str:
    """The text with names replaced. `value_of` is asked for each path and each start of one."""
    for parts in reversed(_references(text)):
        for depth in range(len(parts), 0, -1):
            value = value_of(folded(part.name for part in parts[:depth]))
            if value is not None:
                at = parts[depth - 1].meta
                text = text[: at["start"]] + value + text[at["end"] + 1 :]
    return text


def following_renames(text: str, columns: Columns) -> str:
    """The text with each old name replaced by that of the column that was renamed from it."""

    def new_name(path: Path) -> str | None:
        siblings, column = columns, None
        for name in path:
            former = by_former_name(siblings)
            if not (column := by_name(siblings).get(name) or former.get(name)):
                return None
            siblings = column.type.children
        return quote(column.name) if column and column.name.lower() != path[-1] else None

    return substituted(text, new_name)
