"""What a YAML spec may say of a column, and the kinds of value that all specs share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from lely.errors import ConfigError
from lely.toolkit.documents import Node, Reader, SchemaWriter, Shape, Text, shape_of
from stevin.model.parsing import parse_type
from stevin.model.sqltext import trimmed
from stevin.model.types import Array, Column, DataType, Map, Struct, renaming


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


def exactly_one(entry: object) -> None:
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
        exactly_one(self)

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
