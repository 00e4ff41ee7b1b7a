"""Short names, completed as Databricks would under USE.

stevin sends each statement on its own, with no USE before it. So a short name inside a view's
query has to be completed too, or it would name a table in the warehouse's default schema.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec.structs import replace

from stevin.model.relations import ForeignKey, Relation, RowFilter, Table
from stevin.model.sqltext import Cursor, SqlSyntaxError, Token, quote, tokens
from stevin.model.types import Mask, by_former_name, by_name, renaming
from stevin.sql.expressions import parse

if TYPE_CHECKING:
    from sqlglot import exp

R = TypeVar("R", bound=Relation)
Call = TypeVar("Call", Mask, RowFilter)
_PLACEHOLDER_END = re.compile(r"[.,;()\n]|(?<=[\w}>\]])\s(?!})")
_PARTS = {"catalog": 1, "schema": 2}


class Namespace(NamedTuple):
    catalog: str | None = None
    schema: str | None = None

    def missing(self, parts: int, kind: str = "table") -> list[str | None]:
        """What comes before a name of so many parts."""
        return [self.catalog, self.schema][: max(_PARTS.get(kind, 3) - parts, 0)]

    def full(self, name: str, kind: str = "table") -> str:
        """The name stays short if its place is not known, which is an error later."""
        before = self.missing(name.count(".") + 1, kind)
        return ".".join([*filter(None, before), name]) if all(before) else name


def read_use(cursor: Cursor, current: Namespace, default: Namespace) -> Namespace:
    if cursor.accept("USE CATALOG") or cursor.accept("SET CATALOG"):
        catalog = cursor.string().lower() if cursor.next.kind == "string" else read_name(cursor)
        return Namespace(catalog, default.schema or "default")
    cursor.expect("USE")
    if cursor.peek(1).text not in ("", "."):
        _ = cursor.accept("SCHEMA") or cursor.accept("DATABASE")
    catalog, _, schema = read_name(cursor).rpartition(".")
    return Namespace(catalog or current.catalog, schema)


def read_name(cursor: Cursor) -> str:
    """An object's name. What is often written in the place of one is refused by name."""
    start = cursor.next.start
    if cursor.sees("IDENTIFIER ("):
        raise _placeholder("IDENTIFIER(…)", start)
    parts = cursor.path() if cursor.next.is_name else ()
    is_cut = not parts or cursor.next.start == cursor.done_up_to
    following = cursor.peek(1) if parts and cursor.sees(".") else cursor.next
    if is_cut:
        check_is_no_placeholder(cursor, following)
    if is_cut and parts and cursor.sees("-"):
        raise SqlSyntaxError("a name with - in it needs backticks", start)
    if not parts:
        raise cursor.error("a name")
    if _is_path(parts):
        way_out = "Give it a name and a LOCATION."
        raise SqlSyntaxError("this table is named only by its path", start, way_out)
    return ".".join(parts).lower()


def check_is_no_placeholder(cursor: Cursor, token: Token) -> None:
    if token.text in ("@", "{", "$", "<", ":", "[", "%", "#"):
        written = cursor.text[token.start : token.start + 40]
        raise _placeholder(_PLACEHOLDER_END.split(written)[0], token.start)


def _placeholder(text: str, start: int) -> SqlSyntaxError:
    return SqlSyntaxError(
        f"{text} is a placeholder, and no name",
        start,
        "In a spec, write ${name} and give its value under `vars:`. "
        "`stevin import FILE --var NAME=VALUE` fills in other tools' placeholders.",
    )


def _is_path(parts: tuple[str, ...]) -> bool:
    return len(parts) == 2 and "/" in parts[1]


def with_full_names(relation: R, namespace: Namespace) -> R:
    """Its own name, and those of the tables and functions that its clauses refer to."""
    if not namespace.catalog:
        return relation

    def called(call: Call) -> Call:
        return replace(call, function=namespace.full(call.function)) if call.function else call

    name = namespace.full(relation.name, relation.kind)
    own = Namespace(*name.split(".")[:2])
    values = {"name": name, **renaming([own.full(former) for former in relation.former_names])}
    if isinstance(relation, Table):
        values["row_filter"] = relation.row_filter and called(relation.row_filter)
        values["columns"] = tuple(
            replace(column, mask=called(column.mask)) if column.mask else column
            for column in relation.columns
        )
        values["constraints"] = tuple(
            replace(key, references=namespace.full(key.references))
            if isinstance(key, ForeignKey)
            else key
            for key in relation.constraints
        )
    return replace(relation, **values)


def with_full_query(relation: R, namespace: Namespace, functions: Collection[str]) -> R:
    """A view's query or a function's body. `functions` are the full names of the project's."""
    field = "body" if relation.kind == "function" else "query"
    text = getattr(relation, field, None)
    has_own_namespace = getattr(relation, "default_catalog", None)
    if not (text and namespace.catalog) or has_own_namespace or relation.kind == "metric_view":
        return relation
    short_names = {*_short_tables(text), *_short_calls(text, namespace, functions, relation.name)}
    for offset, parts in sorted(short_names, reverse=True):
        before = namespace.missing(parts)
        if not all(before):
            problem = f"{relation.name} reads '{text[offset:].split()[0]}', which names no schema"
            raise SqlSyntaxError(problem, 0, "Write its full name, or set `default_schema`.")
        plain = (n if n.isascii() and n.isidentifier() else quote(n) for n in filter(None, before))
        text = f"{text[:offset]}{'.'.join(plain)}.{text[offset:]}"
    return replace(relation, **{field: text})


def _short_tables(text: str) -> Iterator[tuple[int, int]]:
    """Where each short name of a table starts, and how many parts it has."""
    words = [token.text.upper() for token in tokens(text)]
    if not {"FROM", "JOIN", "TABLE"}.intersection(words):
        return
    for token, following in pairwise(tokens(text)):
        if token.text.upper() in ("FROM", "JOIN") and following.text.upper() == "IDENTIFIER":
            _check_identifier(text, following.start)
        elif token.text.upper() == "TABLE" and token.start == 0:  # as `SELECT * FROM`
            _check_has_only_full_names(f"FROM {text[following.start :]}")
    try:
        tree = parse(text)
    except SqlSyntaxError:
        _check_has_only_full_names(text)
        return
    from sqlglot import exp

    for table in tree.find_all(exp.Table):
        parts = table.parts
        if not (isinstance(table.this, exp.Identifier) and len(parts) < 3):
            continue
        is_cte = len(parts) == 1 and table.name.lower() in _visible_ctes(table)
        if not (is_cte or _is_path(tuple(part.name for part in parts))):
            yield parts[0].meta["start"], len(parts)


def _check_identifier(text: str, start: int) -> None:
    if not re.match(r"""IDENTIFIER\s*\(\s*['"][^'"]+\.[^'"]+\.""", text[start : start + 999], re.I):
        problem = "stevin cannot complete a short name inside IDENTIFIER(…)"
        raise SqlSyntaxError(problem, 0, "Write the table's name in its place.")


def _visible_ctes(table: "exp.Expr") -> Iterator[str]:
    """A CTE sees those before it. Its own name means the table, unless it is recursive."""
    from sqlglot import exp

    inner: Any = table
    while outer := inner.parent:
        if isinstance(outer, exp.With):
            ctes = outer.expressions if outer.recursive else outer.expressions[: inner.index]
            yield from (cte.alias.lower() for cte in ctes)
        elif isinstance(outer, exp.Query) and not isinstance(inner, exp.With):
            yield from (cte.alias.lower() for cte in outer.ctes)
        inner = outer


def _check_has_only_full_names(text: str) -> None:
    cursor = Cursor(text)
    while not cursor.done:
        if cursor.take().text.upper() in ("FROM", "JOIN") and cursor.next.is_name:
            parts = cursor.path()
            if len(parts) < 3 and not cursor.sees("("):
                problem = f"stevin cannot parse this query to complete the name {'.'.join(parts)}"
                raise SqlSyntaxError(problem, 0, "Correct the query, or write its names in full.")


def _short_calls(
    text: str, namespace: Namespace, functions: Collection[str], own: str
) -> Iterator[tuple[int, int]]:
    """A name of one part is a built-in function's, unless the project defines it."""
    cursor = Cursor(text)
    while not cursor.done:
        if not cursor.next.is_name:
            cursor.take()
            continue
        start, parts = cursor.next.start, cursor.path()
        if not cursor.sees("("):
            continue
        if len(parts) == 2 and parts[0].lower() != "builtin":
            yield start, 2
        elif len(parts) == 1 and own != namespace.full(parts[0].lower()) in functions:
            from sqlglot.dialects.databricks import Databricks

            if parts[0].upper() not in Databricks.parser_class.FUNCTIONS:
                yield start, 1


def with_referenced_columns(relation: R, others: Mapping[str, Relation]) -> R:
    """A foreign key that names no columns refers to its parent's primary key. One that names a
    column by a former name follows it."""
    if not isinstance(relation, Table):
        return relation

    def completed(key: ForeignKey) -> ForeignKey:
        if not isinstance(parent := others.get(key.references), Table):
            return key
        if not key.referenced_columns and parent.primary_key:
            return replace(key, referenced_columns=parent.primary_key.columns)
        renamed = by_former_name(parent.columns) | by_name(parent.columns)
        names = (
            column.name
            if (column := renamed.get(name.lower())) and column.name.lower() != name.lower()
            else name
            for name in key.referenced_columns
        )
        return replace(key, referenced_columns=tuple(names))

    constraints = tuple(
        completed(key) if isinstance(key, ForeignKey) else key for key in relation.constraints
    )
    return (
        relation
        if constraints == relation.constraints
        else replace(relation, constraints=constraints)
    )
