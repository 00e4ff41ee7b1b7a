"""The type tree, its columns, and paths through it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace

from stevin.model.sqltext import literal, quote

#: The way to a field, as Databricks writes it: `a.b`, `a.element.b`, `m.key`, `m.value`.
Path: TypeAlias = tuple[str, ...]

INTEGERS = ("tinyint", "smallint", "int", "bigint")
FLOATS = ("float", "double")
NUMBERS = (*INTEGERS, *FLOATS, "decimal")
TEXTS = ("string", "varchar", "char")
#: The size of `geometry(ANY)`, in which each value has its own spatial reference.
ANY_SRID = -1
TIMES = ("date", "timestamp_ntz", "timestamp")


class Frozen(msgspec.Struct, frozen=True):
    """A value that never changes. `msgspec.structs.replace` makes an altered copy."""


class DataType:
    """Two types are equal when their text is. In JSON a type is that text."""

    name: str

    def sql(self, *, bare: bool = False, hints: bool = False) -> str:
        """`bare` leaves out the fields' NOT NULL and comments; `hints` adds their old names."""
        raise NotImplementedError

    @property
    def children(self) -> tuple["Column", ...]:
        """A struct's fields, an array's `element`, or a map's `key` and `value`."""
        return ()

    def holding(self, children: Iterable["Column"]) -> "DataType":
        return self

    @cached_property
    def text(self) -> str:
        return self.sql(hints=True)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, DataType) and self.text == other.text)

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return self.sql(bare=True)


class Scalar(DataType):
    """`size` is a decimal's precision and scale, or the length of a char or varchar."""

    def __init__(self, name: str, *size: int, collation: str | None = None) -> None:
        self.name, self.size, self.collation = name, size, collation

    def sql(self, *, bare: bool = False, hints: bool = False) -> str:
        size = f"({','.join(map(str, self.size))})" if self.size else ""
        size = "(ANY)" if self.size == (ANY_SRID,) else size
        return self.name + size + (f" collate {self.collation}" if self.collation else "")


class Array(DataType):
    name = "array"

    def __init__(self, element: DataType) -> None:
        self.element = element

    def sql(self, **options: bool) -> str:
        return f"array<{self.element.sql(**options)}>"

    @property
    def children(self) -> tuple["Column", ...]:
        return (Column("element", self.element),)

    def holding(self, children: Iterable["Column"]) -> DataType:
        return Array(*(child.type for child in children))


class Map(DataType):
    name = "map"

    def __init__(self, key: DataType, value: DataType) -> None:
        self.key, self.value = key, value

    def sql(self, **options: bool) -> str:
        return f"map<{self.key.sql(**options)},{self.value.sql(**options)}>"

    @property
    def children(self) -> tuple["Column", ...]:
        return (Column("key", self.key), Column("value", self.value))

    def holding(self, children: Iterable["Column"]) -> DataType:
        return Map(*(child.type for child in children))


class Struct(DataType):
    name = "struct"

    def __init__(self, fields: Iterable["Column"]) -> None:
        self.fields = tuple(fields)

    def sql(self, *, bare: bool = False, hints: bool = False) -> str:
        def written(field: Column) -> str:
            name = field.name if _is_plain(field.name) else quote(field.name)
            text = f"{name}:{field.type.sql(bare=bare, hints=hints)}"
            if not bare:
                text += "" if field.nullable else " not null"
                text += f" comment {literal(field.comment)}" if field.comment else ""
            if hints:
                text += "".join(f" renamed from {quote(name)}" for name in field.former_names)
            return text

        return f"struct<{','.join(map(written, self.fields))}>"

    @property
    def children(self) -> tuple["Column", ...]:
        return self.fields

    def holding(self, children: Iterable["Column"]) -> DataType:
        return Struct(children)


def _is_plain(name: str) -> bool:
    return name.isascii() and name.isidentifier()


STRING, BOOLEAN, VOID = Scalar("string"), Scalar("boolean"), Scalar("void")


class Mask(Frozen, frozen=True):
    function: str
    using_columns: tuple[str, ...] = ()


#: In a spec: the column must have no mask. None leaves a live one where it is.
NO_MASK = Mask("")


class Identity(Frozen, frozen=True):
    always: bool = True
    start: int = 1
    increment: int = 1


class Column(Frozen, frozen=True):
    """A column, or a field of a struct. A field has only a name, a type, `nullable`, a comment and
    former names."""

    name: str
    type: DataType
    nullable: bool = True
    comment: str | None = None
    renamed_from: str | None = None
    using: str | None = None
    #: In a spec, None removes a tag.
    tags: Mapping[str, str | None] = {}
    mask: Mask | None = None
    identity: Identity | None = None
    generated: str | None = None
    default: str | None = None
    #: The names that it had besides `renamed_from`, which a table that lags may still use.
    also_renamed_from: tuple[str, ...] = ()

    @property
    def former_names(self) -> tuple[str, ...]:
        return (self.renamed_from, *self.also_renamed_from) if self.renamed_from else ()


def renaming(former_names: Sequence[str]) -> dict[str, Any]:
    """The fields of a column, table or view that has had these names."""
    first = former_names[0] if former_names else None
    return {"renamed_from": first, "also_renamed_from": tuple(former_names[1:])}


def without_former_names(column: Column) -> Column:
    return replace(column, **renaming(())) if column.renamed_from else column


Columns: TypeAlias = tuple[Column, ...]


def by_name(columns: Iterable[Column]) -> dict[str, Column]:
    return {column.name.lower(): column for column in columns}


def folded(names: Iterable[str]) -> Path:
    """Column names compare without case."""
    return tuple(name.lower() for name in names)


def dotted_names(columns: Iterable[Column]) -> tuple[str, ...]:
    """Of the columns whose own name has a dot, and so looks like a field's."""
    return tuple(column.name for column in columns if "." in column.name)


def overlap(one: Path, other: Path) -> bool:
    """Whether one path is the other, or lies inside it."""
    return folded(one[: len(other)]) == folded(other[: len(one)])


def counterpart(wanted: Column, live: Mapping[str, Column]) -> Column | None:
    """The live column that a spec's column stands for: its namesake, or else its former self."""
    if namesake := live.get(wanted.name.lower()):
        return namesake
    return next((live[name] for name in folded(wanted.former_names) if name in live), None)


def by_former_name(columns: Iterable[Column]) -> dict[str, Column]:
    return {name.lower(): column for column in columns for name in column.former_names}


def walk(columns: Iterable[Column], above: Path = ()) -> Iterator[tuple[Path, Column]]:
    """Every column and everything in it, parents first."""
    for column in columns:
        path = (*above, column.name)
        yield path, column
        if children := column.type.children:
            yield from walk(children, path)


#: Where a column of each name was last seen. Only a hint, and checked before each use: it keeps
#: an edit of one column from reading all the others, which makes a wide table's plan quadratic.
_last_positions: dict[str, int] = {}


def _position(columns: Columns, name: str) -> int | None:
    name = name.lower()
    hint = _last_positions.get(name, 0)
    if hint < len(columns) and columns[hint].name.lower() == name:
        return hint
    positions = {column.name.lower(): position for position, column in enumerate(columns)}
    _last_positions.update(positions)
    return positions.get(name)


def find(columns: Iterable[Column], path: Path) -> Column | None:
    columns = tuple(columns)
    if (position := _position(columns, path[0])) is None:
        return None
    return find(columns[position].type.children, path[1:]) if path[1:] else columns[position]


def _edited(columns: Columns, name: str, edit: Callable[[Column], Column]) -> Columns:
    if (position := _position(columns, name)) is None:
        return columns
    edited = edit(columns[position])
    _last_positions[edited.name.lower()] = position
    return (*columns[:position], edited, *columns[position + 1 :])


def within(columns: Columns, parent: Path, edit: Callable[[Columns], Iterable[Column]]) -> Columns:
    """The columns, with the children of `parent` edited. The empty path edits them themselves."""
    if not parent:
        return tuple(edit(columns))

    def with_children(column: Column) -> Column:
        children = within(column.type.children, parent[1:], edit)
        return replace(column, type=column.type.holding(children))

    return _edited(columns, parent[0], with_children)


def altered(columns: Columns, path: Path, **values: object) -> Columns:
    def edit(siblings: Columns) -> Columns:
        return _edited(siblings, path[-1], lambda column: replace(column, **values))

    return within(columns, path[:-1], edit)


def everywhere(column: Column, edit: Callable[[Column], Column]) -> Column:
    """The column, with it and everything in it edited."""
    if children := column.type.children:
        inner = column.type.holding(everywhere(child, edit) for child in children)
        column = replace(column, type=inner)
    return edit(column)


def stored(kind: DataType) -> DataType:
    """The type as files hold it: no lengths, collations, comments or NOT NULL."""
    if kind.name in TEXTS:
        return STRING
    return kind.holding(Column(child.name, stored(child.type)) for child in kind.children)
