"""A reader's SQL, parsed once: the tables that it names and the functions that it calls."""

import logging
from collections.abc import Collection
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.scope import traverse_scope

from stevin.model.sqltext import SqlSyntaxError

DIALECT = "databricks"
#: In a node's `meta`: the full name of a table, and the mark of a name that the author typed.
FULL_NAME, TYPED = "stevin_name", "stevin_typed"

logging.getLogger("sqlglot").setLevel(logging.ERROR)


@dataclass(frozen=True)
class Query:
    tree: exp.Expr
    #: Full names, in lower case.
    tables: frozenset[str]
    #: Each function's full name, with the number of arguments of a call.
    calls: frozenset[tuple[str, int]]
    #: Whether it names a table in a string, such as one that it computes for IDENTIFIER().
    is_dynamic: bool


def parse_query(text: str, schema: str, known: Collection[str] = ()) -> Query:
    """A query, or an expression such as a function's body. Short names are in `schema`."""
    try:
        statements = [tree for tree in sqlglot.parse(text, DIALECT) if tree]
        statements = [tree for tree in statements if not isinstance(tree, exp.Semicolon)]
        if len(statements) != 1 or isinstance(statements[0], exp.Command | exp.DDL | exp.DML):
            raise SqlSyntaxError("this is not one query", 0)
        return _query(statements[0], schema, known)
    except (SqlglotError, RecursionError) as error:
        first = (getattr(error, "errors", None) or [{}])[0]
        near = f" near '{first['highlight']}'" if first.get("highlight") else ""
        raise SqlSyntaxError(f"this is not valid SQL{near}", 0) from None


def _query(tree: exp.Expr, schema: str, known: Collection[str]) -> Query:
    if not isinstance(tree, exp.Query):
        tree = exp.Select(expressions=[tree])
    for stream in list(tree.find_all(exp.Stream)):  # sqlglot does not see it as a source
        stream.replace(stream.this)
    is_dynamic = False
    for call in list(tree.find_all(exp.Anonymous)):
        if call.name.lower() == "identifier":
            is_dynamic |= not _spell_out(call)
        is_dynamic |= call.name.lower() == "table_changes"
    tree = normalize_identifiers(tree, dialect=DIALECT)
    for column in tree.find_all(exp.Column):
        column.meta[TYPED] = True
    tables = set()
    for scope in traverse_scope(tree):
        for table in scope.tables:
            is_cte = not table.db and table.name in scope.cte_sources
            if isinstance(table.this, exp.Identifier) and not is_cte:
                name = _full_name([part.name for part in table.parts], schema, known)
                table.meta[FULL_NAME] = name
                tables.add(name)
                _set_name(table, name)
    calls = {
        (_full_name(_called(call), schema, ()), len(call.expressions))
        for call in tree.find_all(exp.Anonymous)
    }
    return Query(tree, frozenset(tables), frozenset(calls), is_dynamic)


def _spell_out(call: exp.Anonymous) -> bool:
    """Put the name in place of `IDENTIFIER('name')`, if it is a literal."""
    if len(call.expressions) != 1 or not call.expressions[0].is_string:
        return False
    name = call.expressions[0].name
    if isinstance(table := call.parent, exp.Table):
        for part, value in exp.to_table(name, dialect=DIALECT).args.items():
            table.set(part, value)
    else:
        call.replace(exp.to_column(name, dialect=DIALECT))
    return True


def _set_name(table: exp.Table, full_name: str) -> None:
    for part, name in zip(("catalog", "db", "this"), full_name.split(".", 2), strict=True):
        table.set(part, exp.to_identifier(name))


def _called(call: exp.Anonymous) -> list[str]:
    parent, qualifiers = call.parent, []
    if isinstance(parent, exp.Dot) and parent.expression is call:
        qualifiers = [part.name for part in parent.this.find_all(exp.Identifier, bfs=False)]
    elif isinstance(parent, exp.Table):
        qualifiers = [name for name in (parent.catalog, parent.db) if name]
    return [*qualifiers, call.name]


def _full_name(parts: list[str], schema: str, known: Collection[str]) -> str:
    catalog = schema.partition(".")[0]
    name = ".".join(
        [*[catalog, schema.partition(".")[2]][: max(3 - len(parts), 0)], *parts]
    ).lower()
    if len(parts) > 1 or name in known:
        return name
    # A view keeps the schema that was current when it was made, which need not be its own.
    ending = f".{parts[0].lower()}"
    namesakes = [key for key in known if key.endswith(ending) and key.startswith(f"{catalog}.")]
    return namesakes[0] if len(namesakes) == 1 else name
