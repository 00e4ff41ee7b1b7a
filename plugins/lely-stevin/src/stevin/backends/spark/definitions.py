"""From what Spark and a Delta log say of an object to the model. There is no I/O here."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from stevin.backends.spark.delta_log import TableLog
from stevin.model import state
from stevin.model.evolution import in_order
from stevin.model.parsing import parse_type, spark_column
from stevin.model.relations import Check, Function, Parameter, Schema, Table, View
from stevin.model.state import Facts, Live
from stevin.model.types import VOID
from stevin.sql.dialects.stand_ins import schema_with, without_stand_ins

REDACTED = "*********(redacted)"
#: What Hive and Spark add to a view.
_VIEW_NOTES = ("transient_lastDdlTime", "comment")
#: The latest commits of such a table are with its catalog, and not yet in its log.
_CATALOG_COMMITS = ("catalogManaged", "catalogOwned-preview", "coordinatedCommits-preview")


def unmodelled(relation: Table | View | Function, why: str) -> Live:
    return Live(relation, Facts(exists=True, kind=relation.kind, unmodelled=(why,)))


def listed_field(information: str, label: str, *, last: bool = False) -> str | None:
    """A line of SHOW TABLE EXTENDED. A comment, which comes between the type and the location,
    may hold a line that looks the same."""
    values = re.findall(rf"^{label}: (.*)$", information, re.MULTILINE)
    return str(values[-1 if last else 0]) if values else None


def stored_table(name: str, log: TableLog, location: str | None) -> Table:
    """As Delta holds it, with the stand-ins. Raises `ValueError` for a type that is not known."""
    settings = log.metadata.get("configuration") or {}
    checks = (
        Check(key.removeprefix(state.CHECKS), expression)
        for key, expression in settings.items()
        if key.startswith(state.CHECKS)
    )
    features = {f"delta.feature.{feature}": "supported" for feature in _features(log)}
    fields = log.fields
    return Table(
        name=name,
        columns=tuple(map(spark_column, fields)),
        comment=log.metadata.get("description") or None,
        cluster_by=tuple(".".join(_logical_path(path, fields)) for path in log.clustering),
        partitioned_by=tuple(log.metadata.get("partitionColumns") or ()),
        properties=dict(sorted((state.own_properties(settings) | features).items())),
        constraints=in_order(checks),
        location=location,
    )


def live_table(name: str, log: TableLog, location: str | None) -> Live:
    features = _features(log)
    if any(feature in _CATALOG_COMMITS for feature in features):
        return unmodelled(Table(name=name), "its catalog holds commits that are not in its log")
    try:
        table = without_stand_ins(stored_table(name, log, location))
    except ValueError as error:
        return unmodelled(Table(name=name), f"its definition cannot be read ({error})")
    return Live(table, Facts(exists=True, table_id=log.metadata["id"], features=features))


def _features(log: TableLog) -> tuple[str, ...]:
    return tuple(sorted(log.protocol.get("writerFeatures") or ()))


def _logical_path(physical: Sequence[str], fields: list[dict[str, Any]]) -> Iterator[str]:
    for part in physical:
        by_physical_name = {
            (field.get("metadata") or {}).get(
                "delta.columnMapping.physicalName", field["name"]
            ): field
            for field in fields
        }
        if part not in by_physical_name:
            raise ValueError(f"it is clustered by {part}, which is none of its columns")
        field = by_physical_name[part]
        yield field["name"]
        fields = field["type"].get("fields", []) if isinstance(field["type"], dict) else []


def screened_view(name: str, information: str) -> Live:
    """From SHOW TABLE EXTENDED, which quotes nothing and redacts some properties."""

    def between(label: str, following: str) -> str | None:
        match = re.search(rf"^{label}: (.*?)\n(?:{following}): ", information, re.M | re.S)
        return match[1] if match else None

    listed = (listed_field(information, "Table Properties", last=True) or "[]")[1:-1]
    properties = dict(pair.partition("=")[::2] for pair in listed.split(", ") if pair)
    query = between("View Text", "View Original Text|View Schema Mode|View Catalog and Namespace")
    live = live_view(name, query or "", between("Comment", "Collation|View Text"), properties)
    return replace(live, facts=replace(live.facts, exact=False))


def live_view(name: str, query: str, comment: str | None, properties: Mapping[str, str]) -> Live:
    own = {k: v for k, v in state.own_properties(properties).items() if k not in _VIEW_NOTES}
    view = View(name=name, query=query, comment=comment or None, properties=own)
    try:
        return Live(without_stand_ins(view), Facts(exists=True, kind="view"))
    except ValueError as error:
        return unmodelled(view, f"its definition cannot be read ({error})")


def unredacted(key: str, create_statement: str) -> str:
    """A view's property from SHOW CREATE TABLE, which escapes quotes and nothing else."""
    start = re.escape("\n  '" + key.replace("'", "\\'") + "' = '")
    match = re.search(rf"{start}(.*?)'(?:,\n  '|\)\n)", create_statement, re.DOTALL)
    return match[1].replace("\\'", "'") if match else REDACTED


def live_schema(name: str, described: Mapping[str, str]) -> Live:
    properties = dict(re.findall(r"\(([\w.]+),([0-9a-f]*)\)", described.get("Properties") or ""))
    schema = Schema(
        name=name,
        comment=described.get("Comment") or None,
        location=described.get("Location") or None,
    )
    return Live(schema_with(schema, properties), Facts(exists=True, kind="schema"))


def listed_function(name: str) -> Live:
    function = Function(name=name, returns=VOID, body="")
    return Live(function, Facts(exists=True, kind="function", exact=False))


def live_function(name: str, lines: Sequence[str]) -> Live:
    """From DESCRIBE FUNCTION EXTENDED, in which a line without a label continues the one above."""
    sections: dict[str, list[str]] = {}
    label = ""
    for line in lines:
        if not line.startswith(" "):
            label, _, line = line.partition(":")
        sections.setdefault(label, []).append(line.lstrip(" "))
    blank = Function(name=name, returns=VOID, body="")
    if "Body" not in sections or sections.get("Type") != ["SCALAR"]:
        return unmodelled(blank, "it is not a scalar SQL function")
    try:
        inputs = (line.split(None, 1) for line in sections.get("Input", []) if line != "()")
        function = replace(
            blank,
            parameters=tuple(Parameter(name, parse_type(kind)) for name, kind in inputs),
            returns=parse_type(sections["Returns"][0]),
            comment=sections.get("Comment", [""])[0] or None,
            body=sections["Body"][0],
        )
    except ValueError as error:
        return unmodelled(blank, f"its signature cannot be read ({error})")
    return Live(function, Facts(exists=True, kind="function"))
