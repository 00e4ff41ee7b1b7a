"""What can be seen to be wrong in the spec of a view, a materialized view or a function."""

from collections.abc import Iterator

import yaml

from stevin.model.relations import Check, Function, MaterializedView, MetricView, Relation, View
from stevin.model.types import VOID, folded
from stevin.sql.expressions import columns_read
from stevin.sql.queries import output_names

#: The keys that lead to the place, and what is wrong there.
Problem = tuple[tuple[str | int, ...], str]


def problems(spec: Relation) -> Iterator[Problem]:
    if getattr(spec, "governed", False):
        return
    if isinstance(spec, MetricView):
        yield from ((("definition",), problem) for problem in _metric_definition(spec.query))
    elif isinstance(spec, View):
        yield from _view(spec)
    elif isinstance(spec, MaterializedView):
        yield from _materialized_view(spec)
    elif isinstance(spec, Function):
        yield from _defaults(spec)


def _metric_definition(text: str) -> Iterator[str]:
    if "$$" in text:
        yield "the definition is sent between $$ and $$, so it cannot hold $$"
    try:
        definition = yaml.load(text, yaml.CBaseLoader)
    except yaml.YAMLError as error:
        yield f"the definition is no YAML: {' '.join(str(error).split())}"
        return
    for key in ("version", "source"):
        if not (isinstance(definition, dict) and key in definition):
            yield f"the definition has no `{key}`"


def _view(view: View) -> Iterator[Problem]:
    if view.default_schema and not view.default_catalog:
        yield ("default_schema",), "`default_schema` goes with `default_catalog`"
    if not view.column_names:
        return
    if view.schema_binding == "evolution":
        yield ("column_names",), "under `evolution` a view has its query's columns, and no list"
    outputs = output_names(view.query)
    if outputs and "*" not in outputs and len(outputs) != len(view.column_names):
        counts = f"{len(view.column_names)} names, and the query gives {len(outputs)} columns"
        yield ("column_names",), f"the column list has {counts}"
    for index, column in enumerate(view.columns):
        if column.name.lower() not in folded(view.column_names):
            yield ("columns", index), f"the column list has no '{column.name}'"


def _materialized_view(view: MaterializedView) -> Iterator[Problem]:
    for index, constraint in enumerate(view.constraints):
        if isinstance(constraint, Check):
            yield ("constraints", index), "a materialized view can have no check"
    for index, column in enumerate(view.columns):
        if column.identity or column.generated or column.default or column.using:
            yield ("columns", index), "the query gives the values of a materialized view"
        if column.renamed_from:
            yield ("columns", index), "the query names the columns of a materialized view"
    if view.has_column_list:
        return
    said_of_types = (
        c.type != VOID or not c.nullable or (c.mask and c.mask.function) for c in view.columns
    )
    if view.constraints or any(said_of_types):
        yield ("columns",), "a type, NOT NULL, a mask or a key needs every column, with its type"


def _defaults(function: Function) -> Iterator[Problem]:
    has_default = False
    for index, parameter in enumerate(function.parameters):
        if has_default and not parameter.default:
            yield ("parameters", index), "after a parameter with a default, each needs one"
        if parameter.default:
            has_default = True
            try:
                columns_read(parameter.default)
            except ValueError as error:
                yield ("parameters", index, "default"), str(error)
