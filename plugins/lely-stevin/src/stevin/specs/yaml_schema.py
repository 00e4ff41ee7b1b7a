"""What a YAML spec may say. Reading and the JSON Schema both come from these classes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeAlias

from lely.errors import ConfigError
from lely.toolkit.documents import Node, Reader, SchemaWriter, Shape, Text, shape_of
from stevin.model.parsing import parse_type
from stevin.model.sqltext import trimmed
from stevin.model.types import Array, Column, DataType, Map, Struct, renaming
from stevin.sql.ddl.views import parse_schedule


class _Removable(Text):
    """Text, or `null` to remove. A value that was simply left empty is neither."""

    def read(self, node: Node, reader: Reader) -> Any:
        if node.value is None and not node.text:
            raise node.error(
                "the value is missing", 'Write "" for empty text, or null to remove it.'
            )
        return None if node.value is None else super().read(node, reader)

    def schema(self, writer: SchemaWriter) -> dict[str, Any]:
        return {"type": ["string", "number", "boolean", "null"]}


class _Sql(Text):
    def read(self, node: Node, reader: Reader) -> Any:
        if not (text := trimmed(super().read(node, reader))):
            raise node.error("expected SQL, found nothing")
        return text


class _Schedule(Text):
    def read(self, node: Node, reader: Reader) -> Any:
        try:
            return parse_schedule(super().read(node, reader))
        except ValueError as error:
            raise node.error(str(error), "For example: every 6 hours") from None


class _OneOrMore(Shape):
    """A list of texts, or a single one."""

    inner = shape_of(tuple[str, ...] | str | None)
    label = "a name or a list of names"

    def read(self, node: Node, reader: Reader) -> tuple[str, ...]:
        value = self.inner.read(node, reader)
        return tuple(filter(None, value if isinstance(value, tuple) else [value]))

    def schema(self, writer: SchemaWriter) -> dict[str, Any]:
        return writer.of(self.inner)


class _Type(Shape):
    label = "a type"

    def read(self, node: Node, reader: Reader) -> Any:
        if isinstance(node.value, dict):
            nested = shape_of(NestedType).read(node, reader)
            return nested and nested.built
        try:
            return parse_type(Text().read(node, reader))
        except ValueError as error:
            cut = node.text and node.text.count("(") > node.text.count(")")
            hint = "Inside {…}, put a type with a comma in quotes." if cut else None
            raise node.error(str(error).strip(), hint) from None

    def schema(self, writer: SchemaWriter) -> dict[str, Any]:
        return {"anyOf": [{"type": "string"}, writer.of(shape_of(NestedType))]}


Type: TypeAlias = Annotated[DataType, _Type()]
Sql: TypeAlias = Annotated[str, _Sql()]
Labels: TypeAlias = Mapping[str, Annotated[str | None, _Removable()]]
Names: TypeAlias = tuple[str, ...]
OneOrMore: TypeAlias = Annotated[Names, _OneOrMore()]


def _exactly_one(entry: object) -> None:
    if sum(value is not None for value in vars(entry).values()) != 1:
        raise ConfigError(f"expected exactly one of {', '.join(vars(entry))}")


@dataclass
class NamedEntry:
    name: str
    nullable: bool = True
    comment: str | None = None
    #: Its earlier name, or a list of them. Without this, a new name is a drop and an add.
    renamed_from: OneOrMore = ()


@dataclass(kw_only=True)
class FieldEntry(NamedEntry):
    type: Type


@dataclass
class ArrayEntry:
    element: Type
    #: Has no effect: Delta cannot hold an array's elements to NOT NULL.
    contains_null: bool = True


@dataclass
class MapEntry:
    key: Type
    value: Type


@dataclass
class NestedType:
    struct: tuple[FieldEntry, ...] | None = None
    array: ArrayEntry | Type | None = None
    map: MapEntry | None = None

    def __post_init__(self) -> None:
        _exactly_one(self)

    @property
    def built(self) -> DataType:
        if self.map:
            return Map(self.map.key, self.map.value)
        if self.array:
            return Array(self.array.element if isinstance(self.array, ArrayEntry) else self.array)
        return Struct(
            Column(f.name, f.type, f.nullable, f.comment or None, **renaming(f.renamed_from))
            for f in self.struct or ()
        )


@dataclass
class MaskEntry:
    function: str
    using_columns: Names = ()


@dataclass
class IdentityEntry:
    generated: Literal["always", "by_default", "by default"] = "always"
    start: int = 1
    increment: int = 1


@dataclass
class ColumnEntry(NamedEntry):
    #: As text, such as `decimal(18,2)` or `array<string>`, or as a struct, array or map. Left out
    #: where another tool or a contract gives the table its shape.
    type: Type | None = None
    #: SQL over the row: fills this column when it is new, or converts it when its type changes.
    using: Sql | None = None
    tags: Labels | None = None
    #: The function that masks it. `null` takes a mask away.
    mask: MaskEntry | str | None = ""
    identity: Literal["always", "by_default", "by default"] | IdentityEntry | None = None
    #: SQL that computes it from the other columns.
    generated: Sql | None = None
    #: SQL for the value of a row that gives none.
    default: Sql | None = None


@dataclass
class IncludeEntry:
    #: The name of one of the project's `column_sets`.
    include: str


class _ColumnOrInclude(Shape):
    """An `include` has been replaced by its columns before this reads it."""

    label = "column"

    def read(self, node: Node, reader: Reader) -> Any:
        return shape_of(ColumnEntry).read(node, reader)

    def schema(self, writer: SchemaWriter) -> dict[str, Any]:
        return writer.of(shape_of(ColumnEntry | IncludeEntry))


class _ColumnSet(Shape):
    """Its columns are read in each spec that includes it, with that spec's variables."""

    label = "a list of columns"

    def read(self, node: Node, reader: Reader) -> Node:
        if not (isinstance(node.value, list) and node.value):
            raise self.mismatch(node)
        return node

    def schema(self, writer: SchemaWriter) -> dict[str, Any]:
        return writer.of(shape_of(ColumnList))


ColumnList: TypeAlias = tuple[Annotated[ColumnEntry, _ColumnOrInclude()], ...]
ColumnSet: TypeAlias = Annotated[Node, _ColumnSet()]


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
        _exactly_one(self)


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
