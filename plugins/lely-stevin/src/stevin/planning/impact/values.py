"""What is known of an expression's value, and of the fields and items inside it."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from stevin.model.relations import MaterializedView, Table
from stevin.model.types import Array, DataType, Map, Path, Struct, by_name


class Origin(NamedTuple):
    """A column or field of a table or view, in lower case."""

    table: str
    path: Path

    def __str__(self) -> str:
        return ".".join((self.table, *self.path))


class Value(NamedTuple):
    """Both are known only for what is passed on as it is."""

    type: DataType | None = None
    origin: Origin | None = None


UNKNOWN = Value()
#: The columns of a table or a query, in order, by their names in lower case.
Outputs: TypeAlias = tuple[tuple[str, Value], ...]


class NoSuchField(Exception):
    pass


def _inside(value: Value, step: str, inner: DataType) -> Value:
    origin = value.origin
    return Value(inner, origin and Origin(origin.table, (*origin.path, step)))


def field_of(value: Value, name: str) -> Value | None:
    """`value.name`, as Spark reads it. None if the type does not say."""
    match value.type:
        case Struct() if field := by_name(value.type.fields).get(name):
            return _inside(value, name, field.type)
        case Array() if (item := item_of(value)) and (inner := field_of(item, name)):
            return Value(inner.type and Array(inner.type), inner.origin)
        case Map():
            return item_of(value)
        case None | Array():
            return None
    if value.type.name == "variant":
        return None
    raise NoSuchField(f"{value.origin or 'a value'} has no field {name}")


def item_of(value: Value) -> Value | None:
    """An array's element, or a map's value."""
    if not isinstance(value.type, Array | Map):
        return None
    child = value.type.children[-1]
    if value.origin and "element" in value.origin.path[-2:-1] and isinstance(value.type, Array):
        # `items.price` is an array too, but its origin is the field inside each element.
        return Value(child.type, value.origin)
    return _inside(value, child.name, child.type)


def parts_of(value: Value) -> Outputs:
    """A struct's fields, an array's element, or a map's key and value."""
    children = value.type.children if value.type else ()
    return tuple((c.name.lower(), _inside(value, c.name.lower(), c.type)) for c in children)


def table_outputs(table: Table) -> Outputs | None:
    if isinstance(table, MaterializedView) and not table.has_column_list:
        return None
    names = [column.name.lower() for column in table.columns]
    values = (Value(c.type, Origin(table.key, (c.name.lower(),))) for c in table.columns)
    return tuple(zip(names, values, strict=True)) or None


def named(outputs: Outputs, names: Sequence[str]) -> Outputs:
    """Under a column list, if there is one."""
    values = (value for _, value in outputs)
    return tuple(zip(names, values, strict=False)) if names else outputs


def changed_paths(old: Outputs, new: Outputs) -> set[Path]:
    """The columns and fields that only one side has, or that have another type."""
    return {path for path, _ in _paths(old, ()) ^ _paths(new, ())}


def _paths(outputs: Outputs, above: Path) -> set[tuple[Path, str]]:
    paths = set()
    for name, value in outputs:
        inner = parts_of(value)
        kind = value.type and (value.type.name if inner else repr(value.type))
        paths |= {((*above, name), kind or ""), *_paths(inner, (*above, name))}
    return paths
