"""What a YAML spec may say. Reading and the JSON Schema both come from these classes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from lely.toolkit.documents import Node, Reader, Text
from stevin.specs.yaml_columns import (
    ColumnEntry,
    ColumnList,
    Labels,
    Names,
    OneOrMore,
    Sql,
    Type,
    exactly_one,
)
from stevin.sql.ddl.views import parse_schedule


class _Schedule(Text):
    def read(self, node: Node, reader: Reader) -> Any:
        try:
            return parse_schedule(super().read(node, reader))
        except ValueError as error:
            raise node.error(str(error), "For example: every 6 hours") from None


@dataclass
class KeyEntry:
    columns: Names
    name: str = ""
    #: Whether the optimiser may trust the key.
    rely: bool | None = None


@dataclass
class PrimaryKeyEntry(KeyEntry):
    #: Those of its columns that Databricks' feature store takes as the time of a row.
    timeseries: Names = ()


@dataclass(kw_only=True)
class ForeignKeyEntry(KeyEntry):
    references: str
    #: By default those of the primary key in that table's spec.
    referenced_columns: Names = ()


@dataclass
class CheckEntry:
    name: str
    expression: Sql


@dataclass
class ConstraintEntry:
    primary_key: Names | PrimaryKeyEntry | None = None
    unique: Names | KeyEntry | None = None
    foreign_key: ForeignKeyEntry | None = None
    check: CheckEntry | None = None
    #: The name of a constraint that must not exist.
    drop: str | None = None

    def __post_init__(self) -> None:
        exactly_one(self)


@dataclass
class RowFilterEntry:
    function: str
    columns: Names = ()


@dataclass
class HooksEntry:
    before: Sql | None = None
    after: Sql | None = None


@dataclass
class MigrationEntry:
    #: Names it in the table's record, so it must never change.
    id: str
    #: By column: its new value, as SQL.
    set: dict[str, Sql] = field(default_factory=dict)
    delete: bool = False
    #: The rows that it applies to; by default all.
    where: Sql | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]{1,100}", self.id, re.ASCII):
            raise ValueError("a migration's id has up to 100 letters, digits, - and _")
        if bool(self.set) == self.delete:
            raise ValueError("a migration has either `set` or `delete: true`")
        if self.delete and not self.where:
            raise ValueError("a `delete` needs a `where`; write `where: 'TRUE'` for every row")


@dataclass
class GrantEntry:
    principal: str
    #: All that the principal holds; `[]` revokes everything.
    privileges: Names


@dataclass
class ResultColumnEntry:
    name: str
    type: Type
    comment: str | None = None


@dataclass(kw_only=True)
class ParameterEntry(ResultColumnEntry):
    #: SQL for its value in a call that leaves it out. `null` takes a default away.
    default: str | None = ""


@dataclass(kw_only=True)
class ViewColumnEntry:
    name: str
    comment: str | None = None
    tags: Labels | None = None


@dataclass(kw_only=True)
class Spec:
    comment: str | None = None
    grants: tuple[GrantEntry, ...] = ()
    #: Whether the principals that `grants` leaves out lose what they hold.
    grants_complete: bool = False
    owner: str | None = None
    #: The object must not exist. Dropping it needs consent.
    absent: bool = False
    #: The targets that have this object, by name or glob; by default all.
    targets: OneOrMore = ()
    #: By a variable's name: a list of values, or text with commas. Each makes one object.
    for_each: Mapping[str, Names | str] = field(default_factory=dict)


@dataclass(kw_only=True)
class TaggedSpec(Spec):
    #: `null` removes a tag. Those that are left out stay.
    tags: Labels = field(default_factory=dict)


@dataclass(kw_only=True)
class TableSpec(TaggedSpec):
    #: catalog.schema.table
    table: str
    columns: ColumnList = ()
    #: An ODCS data contract that gives the table its shape.
    from_contract: str | None = None
    #: Which of the contract's objects, if that is not its only one or the table's namesake.
    port: str | None = None
    cluster_by: Literal["auto", "AUTO"] | Names = ()
    #: `[]` for none. Left out, the partitioning stays.
    partitioned_by: Names | None = None
    #: `null` removes a property. Those that are left out stay.
    properties: Labels = field(default_factory=dict)
    constraints: tuple[ConstraintEntry, ...] = ()
    #: `null` takes a row filter away.
    row_filter: RowFilterEntry | Literal[""] | None = ""
    #: Makes it an external table.
    location: str | None = None
    #: The table's earlier name, or a list of them. One in another schema moves the table.
    renamed_from: OneOrMore = ()
    #: Whether columns that the spec does not list are dropped, with consent, or stay.
    extra_columns: Literal["drop", "keep"] = "drop"
    #: All of its rows: a CSV file beside the spec, or a list of rows.
    seed: Node | None = None
    #: SQL that runs before and after the table's steps, when it has any.
    hooks: HooksEntry = field(default_factory=HooksEntry)
    #: Fixes to the rows. Each runs once on each table that existed before it, in this order.
    migrations: tuple[MigrationEntry, ...] = ()


@dataclass(kw_only=True)
class ViewSpec(TaggedSpec):
    view: str
    query: Sql
    #: The view's earlier name, or a list of them.
    renamed_from: OneOrMore = ()
    properties: Labels = field(default_factory=dict)
    #: Comments and tags for some of its columns.
    columns: tuple[ViewColumnEntry, ...] = ()
    #: Renames all of the query's columns, by position. `[]` for none; left out, the list stays.
    column_names: Names | None = None
    #: How it follows changes in the tables that it reads. Left out, that stays.
    schema_binding: Literal["binding", "compensation", "type_evolution", "evolution"] | None = None
    #: Where short names in the query are looked up. Left out, that stays.
    default_catalog: str | None = None
    default_schema: str | None = None


@dataclass(kw_only=True)
class PipelineTableSpec(TaggedSpec):
    #: Comments, tags and masks for some of its columns.
    columns: tuple[ColumnEntry, ...] = ()
    #: `null` takes a row filter away.
    row_filter: RowFilterEntry | Literal[""] | None = ""


@dataclass(kw_only=True)
class StreamingTableSpec(PipelineTableSpec):
    #: A pipeline or dbt defines it, and the spec only governs it.
    streaming_table: str


@dataclass(kw_only=True)
class MaterializedViewSpec(PipelineTableSpec):
    materialized_view: str
    #: Left out, a pipeline or dbt defines it, and the spec only governs it. Beside a query, a mask
    #: or a key needs every column listed, with its type.
    query: Sql | None = None
    #: `every 6 hours`, `cron '0 0 6 * * ?' at time zone 'UTC'`, `trigger on update` or `manual`.
    #: Left out, it stays.
    schedule: Annotated[str, _Schedule()] | None = None
    cluster_by: Literal["auto", "AUTO"] | Names = ()
    partitioned_by: Names | None = None
    properties: Labels = field(default_factory=dict)
    #: Primary and foreign keys.
    constraints: tuple[ConstraintEntry, ...] = ()


@dataclass(kw_only=True)
class MetricViewSpec(TaggedSpec):
    metric_view: str
    #: The YAML that Databricks takes, as text after `|`. Left out, another tool defines it, and the
    #: spec only governs it.
    definition: str | None = None
    #: Comments and tags for some of its dimensions and measures.
    columns: tuple[ViewColumnEntry, ...] = ()
    properties: Labels = field(default_factory=dict)


@dataclass(kw_only=True)
class FunctionSpec(Spec):
    function: str
    parameters: tuple[ParameterEntry, ...] = ()
    #: The type of its value. Without this and `returns_table`, the engine infers it.
    returns: Type | None = None
    #: The columns of the table that it returns.
    returns_table: tuple[ResultColumnEntry, ...] = ()
    body: Sql
    #: Left out, the engine derives these from the body.
    deterministic: bool | None = None
    data_access: Literal["contains_sql", "reads_sql_data"] | None = None


@dataclass(kw_only=True)
class VolumeSpec(TaggedSpec):
    volume: str
    #: Makes it an external volume.
    location: str | None = None


@dataclass(kw_only=True)
class SchemaSpec(TaggedSpec):
    schema: str
    #: Where its managed tables are stored.
    location: str | None = None


@dataclass(kw_only=True)
class CatalogSpec(TaggedSpec):
    catalog: str
    #: Where its managed tables are stored.
    location: str | None = None


#: By the key that says which kind a file is.
FORMS: Mapping[str, type[Spec]] = {
    "table": TableSpec,
    "view": ViewSpec,
    "materialized_view": MaterializedViewSpec,
    "metric_view": MetricViewSpec,
    "streaming_table": StreamingTableSpec,
    "function": FunctionSpec,
    "volume": VolumeSpec,
    "schema": SchemaSpec,
    "catalog": CatalogSpec,
}

#: The keys that `manage:` can rule out.
ASPECT_KEYS = {
    "comments": ("comment",),
    "grants": ("grants", "grants_complete"),
    "masks": ("mask",),
    "owner": ("owner",),
    "properties": ("properties",),
    "row_filters": ("row_filter",),
    "tags": ("tags",),
}
