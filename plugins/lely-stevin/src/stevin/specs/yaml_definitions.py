"""The YAML specs of views, metric views and functions, to the model."""

from typing import Any

from stevin.model import relations as model
from stevin.model.types import VOID, Column, Struct
from stevin.specs import yaml_schema


def view(spec: yaml_schema.ViewSpec, common: dict[str, Any]) -> model.View:
    return model.View(
        query=spec.query,
        properties=spec.properties,
        columns=tuple(map(_view_column, spec.columns)),
        column_names=spec.column_names,
        schema_binding=spec.schema_binding,
        default_catalog=spec.default_catalog and spec.default_catalog.lower(),
        default_schema=spec.default_schema and spec.default_schema.lower(),
        **common,
    )


def metric_view(spec: yaml_schema.MetricViewSpec, common: dict[str, Any]) -> model.MetricView:
    return model.MetricView(
        query=(spec.definition or "").strip("\n"),
        governed=not spec.definition,
        properties=spec.properties,
        columns=tuple(map(_view_column, spec.columns)),
        **common,
    )


def _view_column(entry: yaml_schema.ViewColumnEntry) -> Column:
    return Column(entry.name, VOID, comment=entry.comment or None, tags=entry.tags or {})


def function(spec: yaml_schema.FunctionSpec, common: dict[str, Any]) -> model.Function:
    columns = [Column(c.name, c.type, comment=c.comment or None) for c in spec.returns_table]
    return model.Function(
        parameters=tuple(map(_parameter, spec.parameters)),
        returns=Struct(columns) if columns else spec.returns or VOID,
        returns_table=bool(columns),
        body=spec.body,
        deterministic=spec.deterministic,
        data_access=spec.data_access,
        **common,
    )


def _parameter(entry: yaml_schema.ParameterEntry) -> model.Parameter:
    default = model.NO_DEFAULT if entry.default is None else entry.default or None
    return model.Parameter(entry.name, entry.type, default, entry.comment or None)
