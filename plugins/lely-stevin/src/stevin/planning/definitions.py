"""The objects that a query or a body defines: what a spec leaves as it is, and what redefines."""

from collections.abc import Collection

import yaml
from msgspec.structs import replace

from stevin.model.relations import (
    NO_DEFAULT,
    Function,
    MaterializedView,
    MetricView,
    Parameter,
    Relation,
    Table,
    View,
)
from stevin.model.sqltext import same_expression, same_query
from stevin.model.types import VOID, Column, Columns, by_name, folded, stored
from stevin.sql.queries import output_names


def as_governed(spec: Relation, live: Relation | None) -> Relation:
    """A spec that does not define its object fits whatever another tool made under that name."""
    if not (isinstance(spec, Table | View) and spec.governed and isinstance(live, Table | View)):
        return spec
    plain = Table if isinstance(live, Table) else View
    if type(spec) is plain:
        return spec
    shared = {*spec.__struct_fields__} & {*plain.__struct_fields__}
    values = {name: getattr(spec, name) for name in shared - {"query"}}
    return Table(**values) if plain is Table else View(query="", **values)


def completed(spec: Relation, live: Relation | None) -> Relation:
    """The spec, with what it does not say taken from the live object."""
    if isinstance(spec, Function):
        return _function(spec, live if isinstance(live, Function) else None)
    if isinstance(spec, MaterializedView) and isinstance(live, MaterializedView):
        return _materialized_view(spec, live)
    if isinstance(spec, View):
        return _view(spec, live if isinstance(live, View) else replace(spec, columns=()))
    return spec


def _function(spec: Function, live: Function | None) -> Function:
    old = {parameter.name.lower(): parameter for parameter in (live.parameters if live else ())}

    def parameter(new: Parameter) -> Parameter:
        was = old.get(new.name.lower(), new)
        default = None if new.default == NO_DEFAULT else new.default or was.default
        return replace(new, default=default, comment=new.comment or was.comment)

    spec = replace(spec, parameters=tuple(map(parameter, spec.parameters)))
    # The other traits are derived from the body where they are not said, so they are not carried.
    if live and spec.deterministic is None and live.deterministic is False:
        return replace(spec, deterministic=False)
    return spec


def _view(spec: View, live: View) -> View:
    if spec.governed:
        spec = replace(spec, query=live.query, comment=spec.comment or live.comment)
    same_catalog = spec.default_catalog in (None, live.default_catalog)
    spec = replace(
        spec,
        column_names=live.column_names if spec.column_names is None else spec.column_names,
        schema_binding=spec.schema_binding or live.schema_binding,
        default_catalog=spec.default_catalog or live.default_catalog,
        default_schema=spec.default_schema or (live.default_schema if same_catalog else None),
    )
    kept = live.columns
    if not spec.governed and _view_differs(spec, live):
        kept = columns_kept(live.columns, spec.column_names or outputs_of(spec))
        if isinstance(spec, MetricView):  # the new definition has its own comments
            kept = tuple(replace(column, comment=None) for column in kept)
    return replace(spec, columns=_laid_over(spec.columns, kept))


def _materialized_view(spec: MaterializedView, live: MaterializedView) -> MaterializedView:
    spec = replace(spec, schedule=spec.schedule or live.schedule)
    if spec.has_column_list:
        return spec
    kept = live.columns
    if not same_query(spec.query, live.query):  # its types are then not known
        described = columns_kept(live.columns, output_names(spec.query))
        kept = tuple(replace(column, type=VOID, nullable=True) for column in described)
    return replace(spec, columns=_laid_over(spec.columns, kept))


def outputs_of(view: View) -> tuple[str, ...]:
    """The names that its query gives its columns, as far as the text says."""
    if not isinstance(view, MetricView):
        return output_names(view.query)
    definition = _as_data(view.query)
    groups = definition.values() if isinstance(definition, dict) else ()
    entries = (entry for group in groups if isinstance(group, list) for entry in group)
    return tuple(
        str(e["name"]).lower()
        for e in entries
        if isinstance(e, dict) and "expr" in e and "name" in e
    )


def columns_kept(columns: Columns, names: Collection[str]) -> Columns:
    """Those that have something to lose, and that a new query is known to give too."""
    return tuple(c for c in columns if (c.comment or c.tags) and c.name.lower() in folded(names))


def _laid_over(listed: Columns, live: Columns) -> Columns:
    columns = by_name(live)
    for column in listed:
        old = columns.get(column.name.lower(), Column(column.name, VOID))
        tags = {**old.tags, **column.tags}
        columns[column.name.lower()] = replace(
            old,
            comment=column.comment or old.comment,
            # A table's removed tags are taken out later, with its other columns'.
            tags=tags if old.type != VOID else {k: v for k, v in tags.items() if v is not None},
            mask=column.mask or old.mask,
        )
    return tuple(columns.values())


def is_redefined(wanted: Relation, live: Relation) -> bool:
    if isinstance(wanted, View) and isinstance(live, View):
        return not wanted.governed and _view_differs(wanted, live)
    if isinstance(wanted, MaterializedView) and isinstance(live, MaterializedView):
        retyped = wanted.has_column_list and _types(wanted.columns) != _types(live.columns)
        return retyped or not same_query(wanted.query, live.query)
    if isinstance(wanted, Function) and isinstance(live, Function):
        return _function_differs(wanted, live)
    return False


def _types(columns: Columns) -> list[tuple[str, str, bool]]:
    return [(c.name.lower(), stored(c.type).sql().lower(), c.nullable) for c in columns]


def _view_differs(wanted: View, live: View) -> bool:
    if isinstance(wanted, MetricView):
        return _as_data(wanted.query) != _as_data(live.query)
    for name in ("schema_binding", "default_catalog", "default_schema"):
        if getattr(wanted, name) not in (None, getattr(live, name)):
            return True
    return _renames_columns(wanted, live) or not same_query(wanted.query, live.query)


def _renames_columns(wanted: View, live: View) -> bool:
    if wanted.column_names:
        names = live.column_names or [column.name for column in live.columns]
        return folded(wanted.column_names) != folded(names)
    return wanted.column_names is not None and bool(live.column_names)


def _as_data(definition: str) -> object:
    """Databricks prints a metric view's YAML in a layout of its own."""
    try:
        return _stripped(yaml.load(definition, yaml.CBaseLoader))
    except yaml.YAMLError:
        return definition


def _stripped(value: object) -> object:
    if isinstance(value, dict):
        return {key: _stripped(item) for key, item in value.items()}
    return list(map(_stripped, value)) if isinstance(value, list) else str(value).strip()


def _function_differs(wanted: Function, live: Function) -> bool:
    if len(wanted.parameters) != len(live.parameters):
        return True
    for new, old in zip(wanted.parameters, live.parameters, strict=True):
        same = (new.name.lower(), stored(new.type)) == (old.name.lower(), stored(old.type))
        if not (same and new.comment == old.comment and same_expression(new.default, old.default)):
            return True
    for trait in ("deterministic", "data_access"):
        if getattr(wanted, trait) not in (None, getattr(live, trait)):
            return True
    return (
        (wanted.returns != VOID and stored(wanted.returns) != stored(live.returns))
        or (wanted.returns_table and _comments(wanted) != _comments(live))
        or (wanted.returns_table, wanted.comment) != (live.returns_table, live.comment)
        or not same_query(wanted.body, live.body)
    )


def _comments(function: Function) -> list[str | None]:
    return [column.comment for column in function.returns.children]
