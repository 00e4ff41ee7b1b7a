"""The CREATE statements of views, materialized views, metric views and functions."""

from stevin.model.relations import (
    MANUAL,
    Check,
    Function,
    MaterializedView,
    MetricView,
    Parameter,
    View,
)
from stevin.model.sqltext import full_name, name_list, quote
from stevin.model.types import VOID, Column, by_name, dotted_names, folded
from stevin.sql.dialects.clauses import (
    clustering,
    column_sql,
    constraint_sql,
    joined,
    properties_clause,
    row_filter_sql,
    text_clause,
)
from stevin.sql.queries import output_names


def needs_replace(relation: View | Function) -> bool:
    """ALTER VIEW keeps the grants, tags and owner, but it cannot say a column list."""
    if isinstance(relation, Function):
        return True
    names = folded(relation.column_names or ())
    return bool(names) and names != output_names(relation.query)


def view_sql(view: View) -> str:
    """What follows CREATE."""
    comments = {name: column.comment for name, column in by_name(view.columns).items()}
    columns = ", ".join(
        joined(quote(name), text_clause("COMMENT", comments.get(name.lower())))
        for name in view.column_names or ()
    )
    return joined(
        f"VIEW {full_name(view.name)}",
        columns and f"({columns})",
        "WITH METRICS LANGUAGE YAML" if isinstance(view, MetricView) else schema_binding(view),
        text_clause("COMMENT", view.comment),
        properties_clause(view.properties),
        view_body(view),
    )


def view_body(view: View) -> str:
    return f"AS $$\n{view.query}\n$$" if isinstance(view, MetricView) else f"AS {view.query}"


def schema_binding(view: View) -> str | None:
    return view.schema_binding and f"WITH SCHEMA {view.schema_binding.upper().replace('_', ' ')}"


def materialized_view_sql(view: MaterializedView) -> str:
    """What follows CREATE."""
    keys = (constraint_sql(key) for key in view.constraints if not isinstance(key, Check))
    entries = ",\n  ".join([*map(column_sql, view.columns), *keys])
    return joined(
        f"MATERIALIZED VIEW {full_name(view.name)}",
        view.has_column_list and f"(\n  {entries}\n)",
        view.partitioned_by and f"PARTITIONED BY {name_list(view.partitioned_by)}",
        clustering(view.cluster_by, view.cluster_auto, dotted_names(view.columns)),
        text_clause("COMMENT", view.comment),
        properties_clause(view.properties),
        view.row_filter and f"WITH {row_filter_sql(view.row_filter)}",
        view.schedule not in (None, MANUAL) and schedule_sql(str(view.schedule)),
        f"AS {view.query}",
    )


def schedule_sql(schedule: str) -> str:
    return schedule if schedule.startswith("TRIGGER") else f"SCHEDULE {schedule}"


def function_sql(function: Function) -> str:
    """What follows CREATE."""
    returns = function.returns.sql()
    if function.returns_table:
        returns = f"TABLE ({', '.join(map(_returned_column, function.returns.children))})"
    determinism = {True: "DETERMINISTIC", False: "NOT DETERMINISTIC", None: None}
    return joined(
        f"FUNCTION {full_name(function.name)}({', '.join(map(_parameter, function.parameters))})",
        function.returns != VOID and f"RETURNS {returns}",
        determinism[function.deterministic],
        function.data_access and function.data_access.upper().replace("_", " "),
        text_clause("COMMENT", function.comment),
        f"RETURN {function.body}",
    )


def _parameter(parameter: Parameter) -> str:
    return joined(
        f"{quote(parameter.name)} {parameter.type.sql()}",
        parameter.default and f"DEFAULT {parameter.default}",
        text_clause("COMMENT", parameter.comment),
    )


def _returned_column(column: Column) -> str:
    return joined(quote(column.name), column.type.sql(), text_clause("COMMENT", column.comment))
