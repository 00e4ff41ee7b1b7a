"""Questions about where a node stands in a query, answered by Spark's rules."""

from sqlglot import exp
from sqlglot.optimizer.scope import Scope

from stevin.planning.impact.queries import FULL_NAME
from stevin.planning.impact.stars import FIELDS_OF


def visible_sources(scope: Scope, inner: Scope) -> list[exp.Table | Scope]:
    """What a name in `inner`, which is `scope` or lies within it, may come from."""
    enclosing: list[Scope] = [inner]
    while parent := enclosing[-1].parent:
        enclosing.append(parent)
    sources = (
        list(scope.lateral_sources.values())
        if scope.is_udtf
        else [source for _, source in scope.selected_sources.values()]
    )
    return [source for source in sources if not any(source is one for one in enclosing)]


def without_schema(path: list[str], scope: Scope) -> list[str]:
    """`catalog.schema.table.column` as `table.column`."""
    for start in range(1, min(len(path) - 1, 3)):
        source = scope.sources.get(path[start])
        if isinstance(source, exp.Table) and source.db == path[start - 1]:
            return path[start:]
    return path


def source_label(source: exp.Table | Scope, alias: str) -> str:
    return str(source.meta.get(FULL_NAME, alias)) if isinstance(source, exp.Table) else alias


def is_an_output(name: str, column: exp.Column, scope: Scope) -> bool:
    """Whether the name stands for one of the query's own outputs, as in ORDER BY."""
    select = scope.expression
    if not isinstance(select, exp.Select) or name not in select.named_selects:
        return False
    clause: exp.Expr = column
    while clause.parent and clause.parent is not select:
        clause = clause.parent
    return clause.arg_key in ("order", "having", "qualify", "sort", "cluster", "distribute")


def may_be_a_keyword(column: exp.Column) -> bool:
    """Such as the ALL of `ORDER BY ALL`, or a unit that is a function's first argument."""
    units = "year quarter month week day dayofyear hour minute second millisecond microsecond"
    if isinstance(column.parent, exp.Ordered):
        return column.name == "all"
    return isinstance(column.parent, exp.Func) and column.name in units.split()


def takes_elements(call: exp.Expr) -> bool:
    name = call.name.lower() if isinstance(call, exp.Anonymous) else call.key
    return name in ("transform", "arrayfilter", "exists", "forall", "arraysort", "zip_with")


def generates_columns(projection: exp.Expr) -> bool:
    inner = projection.unalias()
    is_generator = isinstance(inner, exp.Explode | exp.Inline) or (
        isinstance(inner, exp.Anonymous)
        and inner.name.lower() in ("inline_outer", "stack", "json_tuple", FIELDS_OF)
    )
    return is_generator and projection.alias.startswith("_col_")


def is_table_or_exists(query: exp.Expr) -> bool:
    """Whether what reads the query takes only the columns that it names."""
    user = query.parent
    while isinstance(user, exp.Subquery):
        user = user.parent
    return isinstance(user, exp.From | exp.Join | exp.Exists | exp.Lateral)
