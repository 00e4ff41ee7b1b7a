"""The readers among a target's own objects."""

from collections.abc import Collection, Iterator, Mapping

from stevin.model.order import named_by
from stevin.model.readers import Reader
from stevin.model.relations import Function, MaterializedView, MetricView, Relation, Table, View
from stevin.model.sqltext import quote
from stevin.model.types import folded


def readers_among(
    before: Mapping[str, Relation], after: Mapping[str, Relation], ours: Collection[str]
) -> Iterator[Reader]:
    """The views, functions, masks and row filters that exist once the plan is applied."""
    for key, relation in after.items():
        old = before.get(key)
        if isinstance(relation, MetricView):
            yield Reader(
                key=key, name=relation.name, kind="metric view", depends_on=(*named_by(relation),)
            )
        elif isinstance(relation, MaterializedView) and relation.query:
            yield from _policies(relation)
            yield Reader(
                key=key,
                name=relation.name,
                kind="materialized view",
                schema=relation.ref.parent,
                old_sql=old.query if isinstance(old, MaterializedView) else None,
                sql=relation.query,
                old_column_names=_column_list(old),
                column_names=_column_list(relation),
            )
        elif isinstance(relation, View):
            yield Reader(
                key=key,
                name=relation.name,
                kind=relation.kind,
                schema=_default_schema(relation),
                old_sql=old.query if isinstance(old, View) else None,
                sql=relation.query,
                keeps_columns=relation.schema_binding != "evolution",
                evolves=relation.schema_binding == "evolution",
                old_column_names=_column_list(old),
                column_names=_column_list(relation),
                is_ours=key in ours and relation.schema_binding != "evolution",
            )
        elif isinstance(relation, Function):
            own_name = relation.name.rpartition(".")[2]
            yield Reader(
                key=key,
                name=relation.name,
                kind="function",
                schema=relation.ref.parent,
                old_sql=old.body if isinstance(old, Function) else None,
                sql=relation.body,
                parameters=(own_name, *(one.name.lower() for one in relation.parameters)),
            )
        elif isinstance(relation, Table):
            yield from _policies(relation)


def _column_list(relation: Relation | None) -> tuple[str, ...]:
    if isinstance(relation, MaterializedView) and relation.has_column_list:
        return folded(column.name for column in relation.columns)
    return folded(relation.column_names or ()) if isinstance(relation, View) else ()


def _default_schema(view: View) -> str:
    if view.default_catalog:
        return f"{view.default_catalog}.{view.default_schema or 'default'}"
    return view.ref.parent


def _policies(table: Table) -> Iterator[Reader]:
    for column in table.columns:
        if (mask := column.mask) and mask.function:
            arguments = 1 + len(mask.using_columns)
            yield _call("mask", f"{table.name}.{column.name}", mask.function, arguments, table)
    if (row_filter := table.row_filter) and row_filter.function:
        yield _call("row filter", table.name, row_filter.function, len(row_filter.columns), table)


def _call(kind: str, name: str, function: str, arguments: int, table: Table) -> Reader:
    sql = f"{'.'.join(map(quote, function.split('.')))}({', '.join(['NULL'] * arguments)})"
    return Reader(
        key=f"{kind}:{name}", name=name, kind=kind, schema=table.ref.parent, old_sql=sql, sql=sql
    )
