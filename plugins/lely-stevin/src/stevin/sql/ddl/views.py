"""CREATE VIEW and CREATE MATERIALIZED VIEW, after the name."""

from collections.abc import Callable
from textwrap import dedent
from typing import Any, get_args

from msgspec.structs import replace

from stevin.model import relations as model
from stevin.model.sqltext import Cursor, SqlSyntaxError, literal
from stevin.model.types import VOID, Column
from stevin.sql.ddl.clauses import add_option, read_options
from stevin.sql.ddl.tables import read_entry

#: By unit: the most that EVERY takes.
_MOST = {"HOURS": 72, "DAYS": 31, "WEEKS": 8}
_SECONDS = {"SECONDS": 1, "MINUTES": 60, "HOURS": 3600, "DAYS": 86_400}


def read_view(cursor: Cursor, name: str) -> model.View:
    columns = cursor.listed(lambda: _untyped_column(cursor)) if cursor.sees("(") else ()
    start, options = cursor.next.start, _clauses(cursor, _view_clause, "comment", "properties")
    if options.pop("metrics", False):
        if columns or "schema_binding" in options:
            raise SqlSyntaxError("the YAML of a metric view says its columns", start)
        if cursor.next.kind != "dollar":
            raise cursor.error("YAML between $$ and $$")
        return model.MetricView(name=name, query=dedent(cursor.take().value).strip(), **options)
    return model.View(
        name=name,
        query=cursor.until(";"),
        column_names=tuple(column.name for column in columns) or None,
        columns=tuple(column for column in columns if column.comment),
        **options,
    )


def read_materialized_view(cursor: Cursor, name: str) -> model.MaterializedView:
    keys: list[model.Constraint] = []

    def entry() -> Column | None:
        if cursor.sees("EXPECT", 2):
            way_out = "Filter in the query, or make this view in a pipeline."
            raise cursor.refusal("stevin cannot keep an expectation", way_out)
        if any(cursor.sees(word, 1) for word in (",", ")", "COMMENT", "MASK")):
            way_out = "Give each column its type, or take the list out and use COMMENT ON COLUMN."
            raise cursor.refusal("this column has no type", way_out)
        return read_entry(cursor, keys)

    columns = tuple(filter(None, cursor.listed(entry) if cursor.sees("(") else ()))
    allowed = (
        "comment",
        "properties",
        "partitioned_by",
        "cluster_by",
        "cluster_auto",
        "row_filter",
    )
    options = _clauses(cursor, _schedule_clause, *allowed)
    view = model.MaterializedView(name=name, columns=columns, constraints=tuple(keys), **options)
    return replace(view, query=cursor.until(";"))


def _clauses(
    cursor: Cursor, read_own: Callable[[Cursor], dict[str, Any]], *allowed: str
) -> dict[str, Any]:
    """Up to AS, in any order."""
    options: dict[str, Any] = {}
    while not cursor.accept("AS"):
        start = cursor.next.start
        add_option(options, read_own(cursor) or read_options(cursor, *allowed), start)
        if cursor.next.start == start:
            raise cursor.error("'AS'")
    return options


def _untyped_column(cursor: Cursor) -> Column:
    name = cursor.name()
    return Column(name, VOID, comment=cursor.string() or None if cursor.accept("COMMENT") else None)


def _view_clause(cursor: Cursor) -> dict[str, Any]:
    if cursor.accept("WITH METRICS"):
        cursor.accept("LANGUAGE YAML")
        return {"metrics": True}
    binding = read_schema_binding(cursor)
    return {"schema_binding": binding} if binding else {}


def read_schema_binding(cursor: Cursor) -> model.SchemaMode | None:
    modes: tuple[model.SchemaMode, ...] = get_args(model.SchemaMode)
    return next(
        (m for m in modes if cursor.accept(f"WITH SCHEMA {m.upper().replace('_', ' ')}")), None
    )


def _schedule_clause(cursor: Cursor) -> dict[str, Any]:
    is_schedule = cursor.sees("SCHEDULE") or cursor.sees("TRIGGER")
    return {"schedule": read_schedule(cursor)} if is_schedule else {}


def parse_schedule(text: str) -> str:
    """The one spelling of a schedule, which is how Databricks prints it. Raises `ValueError`."""
    cursor = Cursor(text)
    schedule = model.MANUAL if cursor.accept(model.MANUAL) else read_schedule(cursor)
    cursor.end()
    return schedule


def read_schedule(cursor: Cursor) -> str:
    start = cursor.next.start
    if cursor.accept("TRIGGER ON UPDATE"):
        if not cursor.accept("AT MOST EVERY"):
            return "TRIGGER ON UPDATE"
        cursor.accept("INTERVAL")
        number, unit = _amount(cursor, _SECONDS)
        if number * _SECONDS[unit] < _SECONDS["MINUTES"]:
            raise SqlSyntaxError("a trigger waits at least a minute", start)
        return f"TRIGGER ON UPDATE AT MOST EVERY INTERVAL {number * _SECONDS[unit]} SECONDS"
    cursor.accept("SCHEDULE")
    cursor.accept("REFRESH")
    if cursor.accept("EVERY"):
        number, unit = _amount(cursor, _MOST)
        if not 1 <= number <= _MOST[unit]:
            raise SqlSyntaxError(f"EVERY takes 1 to {_MOST[unit]} {unit.lower()}", start)
        return f"EVERY {number} {unit}"
    if not cursor.accept("CRON"):
        raise cursor.error("EVERY, CRON, TRIGGER ON UPDATE or MANUAL")
    cron = cursor.string().split()
    if len(cron) not in (6, 7):
        raise SqlSyntaxError("a Quartz cron has six fields, and begins with the seconds", start)
    zone = cursor.string().replace("Etc/UTC", "UTC") if cursor.accept("AT TIME ZONE") else "UTC"
    return f"CRON {literal(' '.join(cron))} AT TIME ZONE {literal(zone)}"


def _amount(cursor: Cursor, units: dict[str, int]) -> tuple[int, str]:
    number = cursor.integer()
    for unit in units:
        if cursor.accept(unit) or cursor.accept(unit.removesuffix("S")):
            return number, unit
    raise cursor.error(" or ".join(units))
