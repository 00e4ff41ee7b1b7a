"""The spec that agrees with what is there. What it never spoke of, it still does not."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from stevin.adoption.schema_import import as_spec
from stevin.model import NO_MASK, NO_ROW_FILTER, Check, Constraint, Relation, Table, View
from stevin.model.kinds import KINDS
from stevin.model.relations import MaterializedView
from stevin.model.sqltext import same_expression
from stevin.model.types import Column, Columns, by_name, counterpart, folded
from stevin.planning import differ
from stevin.planning.definitions import completed, is_redefined
from stevin.planning.desired_state import same_key

_DEFINITION = (
    *("query", "column_names", "schema_binding", "default_catalog", "default_schema"),
    *("parameters", "returns", "returns_table", "body", "deterministic", "data_access"),
)


def adopted(spec: Relation, live: Relation, not_managed: Collection[str]) -> Relation:
    found, governed = as_spec(live, not_managed), getattr(spec, "governed", False)
    clears_comment = not (KINDS[spec.kind].keeps_comment or governed)
    named = {**spec.grants, **(live.grants if spec.grants_complete else {})}
    values: dict[str, Any] = {
        "comment": found.comment if spec.comment or clears_comment else None,
        "tags": _labels(spec.tags, live.tags),
        "grants": {who: live.grants.get(who, ()) for who in named},
        "owner": spec.owner and live.owner,
    }
    if isinstance(spec, Table | View) and isinstance(live, Table | View):
        values["properties"] = _labels(spec.properties, live.properties)
    if is_redefined(completed(spec, live), live):
        values |= {name: getattr(found, name) for name in _DEFINITION if hasattr(found, name)}
    if isinstance(spec, View) and isinstance(live, View):
        values["columns"] = _governed(spec, live)
    if isinstance(spec, Table) and isinstance(found, Table) and isinstance(live, Table):
        values["row_filter"] = _call(spec.row_filter, found.row_filter, NO_ROW_FILTER)
        if governed:
            values["columns"] = _governed(spec, live)
        elif isinstance(spec, MaterializedView) and isinstance(live, MaterializedView):
            values |= _shape(spec, replace(found, columns=live.columns))
            values["schedule"] = spec.schedule and live.schedule
            values |= {} if spec.has_column_list else {"columns": _governed(spec, live)}
        else:
            values |= _shape(spec, found)
    return replace(spec, **values)


def _labels(said: Mapping[str, str | None], live: Mapping[str, str | None]) -> dict[str, Any]:
    return {key: live.get(key) for key, value in said.items() if key in live or value is None}


def _call(said: object, live: object, none: object) -> object:
    """A mask or a row filter."""
    return said if said is None or (said == none and live is None) else live


def _shape(spec: Table, live: Table) -> dict[str, Any]:
    there = folded(constraint.name for constraint in live.constraints)
    return {
        "columns": _columns(spec.columns, live.columns, spec.keeps_extra_columns),
        "cluster_by": _names(spec.cluster_by, live.cluster_by),
        "cluster_auto": live.cluster_auto,
        "partitioned_by": None
        if spec.partitioned_by is None
        else _names(spec.partitioned_by, live.partitioned_by or ()),
        "constraints": tuple(_constraints(spec, live)),
        "dropped_constraints": tuple(n for n in spec.dropped_constraints if n.lower() not in there),
    }


def _names(said: tuple[str, ...], live: tuple[str, ...]) -> tuple[str, ...]:
    return said if folded(said) == folded(live) else live


def _columns(said: Columns, live: Columns, skips_extras: bool) -> Columns:
    """In the spec's order, and then the new ones."""
    left, columns = by_name(live), []
    for column in said:
        if old := counterpart(column, left):
            del left[old.name.lower()]
            columns.append(_column(column, old, skips_extras))
    return (*columns, *(() if skips_extras and said else left.values()))


def _column(said: Column, live: Column, skips_extras: bool) -> Column:
    listed = said.type.children if said.type.name == live.type.name else ()
    expressions = {
        name: getattr(live, name)
        for name in ("generated", "default")
        if not same_expression(getattr(said, name), getattr(live, name))
    }
    return replace(
        _marked(said, live),
        type=live.type.holding(
            _columns(listed, live.type.children, skips_extras and not said.using)
        ),
        nullable=live.nullable,
        comment=live.comment,
        identity=live.identity,
        **expressions,
    )


def _marked(said: Column, live: Column) -> Column:
    return replace(
        said, tags=_labels(said.tags, live.tags), mask=_call(said.mask, live.mask, NO_MASK)
    )


def _governed(spec: Table | View, live: Table | View) -> Columns:
    there = by_name(live.columns)
    return tuple(
        replace(_marked(column, old), comment=column.comment and old.comment)
        for column in spec.columns
        if (old := there.get(column.name.lower()))
    )


def _constraints(spec: Table, live: Table) -> Iterator[Constraint]:
    named = {constraint.name.lower(): constraint for constraint in live.constraints}
    for said in spec.constraints:
        found = named.get(said.name.lower())
        if isinstance(said, Check):
            if found:
                yield found if differ.lacking((said,), (found,)) else said
            continue
        twin = next((key for key in live.constraints if same_key(key, said)), None)
        if twin and not isinstance(twin, Check):
            name = said.name if found is twin or not said.name else twin.name
            yield replace(said, name=name, rely=None if said.rely is None else bool(twin.rely))
        elif found := found or (live.primary_key if said is spec.primary_key else None):
            yield found
