"""The stars that sqlglot does not expand or check, restated so that it does."""

from collections.abc import Mapping

from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope

#: Stands for `s.*` of a struct until the struct's fields are known.
FIELDS_OF = "stevin_fields_of"


def restated(tree: exp.Expr, struct_fields: Mapping[int, list[str]]) -> exp.Expr:
    """A copy. `struct_fields` has the fields under each struct's star, by its number."""
    tree = tree.copy()
    if not (stars := list(tree.find_all(exp.Star))):
        return tree
    for star in stars:
        select = star.find_ancestor(exp.Select)
        # The names in `* EXCEPT (a)` must exist, so they are put where they will be looked up.
        if select and (excepted := star.args.get("except_")):
            names = [column.copy() for column in excepted]
            select.where(exp.Anonymous(this="excepted", expressions=names), copy=False)
    _expand_struct_stars(tree, struct_fields)
    return tree


def _expand_struct_stars(tree: exp.Expr, fields: Mapping[int, list[str]]) -> None:
    stars = [
        (scope.expression, column)
        for scope in traverse_scope(tree)
        if isinstance(scope.expression, exp.Select)
        for column in scope.expression.expressions
        if isinstance(column, exp.Column) and column.is_star and column.table not in scope.sources
    ]
    for number, (select, star) in enumerate(stars):
        path = [part.name for part in star.parts[:-1]]
        expanded: list[exp.Expr] = [
            exp.Anonymous(this=FIELDS_OF, expressions=[_column(path), exp.Literal.number(number)])
        ]
        if number in fields:
            expanded = [exp.alias_(_column([*path, name]), name, True) for name in fields[number]]
        at = next(at for at, projection in enumerate(select.expressions) if projection is star)
        select.set(
            "expressions", [*select.expressions[:at], *expanded, *select.expressions[at + 1 :]]
        )


def _column(path: list[str]) -> exp.Expr:
    names = [exp.to_identifier(name) for name in path]
    column: exp.Expr = exp.Column(**dict(zip(("this", "table"), names[:2][::-1], strict=False)))
    for name in names[2:]:
        column = exp.Dot(this=column, expression=name)
    return column
