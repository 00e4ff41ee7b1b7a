"""An object's whole definition in words. A field that is set is always shown."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import msgspec

from stevin.model.relations import Relation
from stevin.model.state import MARKS, to_data
from stevin.model.types import Column, Frozen

#: These hold SQL, and are shown as a text of their own.
_TEXTS = ("query", "body")
#: These are shown elsewhere, or say how to get somewhere and not what is there.
_NOT_SHOWN = {
    "name",
    "type",
    "nullable",
    "columns",
    "renamed_from",
    "also_renamed_from",
    "using",
    *_TEXTS,
}


def definition_lines(relation: Relation) -> Iterator[str]:
    for column in getattr(relation, "columns", ()):
        if (text := column_text(column)) != column.name:  # a view need not list its columns
            yield text
    for name, value in _set_fields(relation):
        if name == "constraints":
            yield from (f"constraint {one.name}  {in_words(to_data(one))}" for one in value)
        elif name == "properties":
            own = {key: text for key, text in value.items() if not key.startswith(MARKS)}
            yield from (f"property {key}  {text}" for key, text in own.items())
        else:
            yield _field_text(name, value)


def sql_text(relation: Relation | None) -> tuple[str, str]:
    """What the object's SQL is called, and that SQL. Both are empty if it has none."""
    name = next((name for name in _TEXTS if getattr(relation, name, None)), "")
    return name, getattr(relation, name, "")


def column_text(column: Column, name: str = "") -> str:
    text = name or column.name
    if column.type.name != "void":  # a view's columns have no types of their own
        text += f"  {column.type.sql()}{'' if column.nullable else ' not null'}"
    for field, value in _set_fields(column):
        text += f"  {_field_text(field, value)}"
    return text


def _set_fields(struct: Frozen) -> list[tuple[str, Any]]:
    return [
        (name, value)
        for name, default in _defaults(type(struct))
        if (value := getattr(struct, name)) != default and value not in (None, ())
    ]


@cache
def _defaults(kind: type[Frozen]) -> list[tuple[str, object]]:
    fields = (field for field in msgspec.structs.fields(kind) if field.name not in _NOT_SHOWN)
    return [
        (field.name, field.default_factory() if callable(field.default_factory) else field.default)
        for field in fields
    ]


def _field_text(name: str, value: Any) -> str:
    label = name.replace("_", " ")
    if value is True:
        return label
    return f"{label} {value!r}" if name == "comment" else f"{label} {in_words(to_data(value))}"


def in_words(value: Any) -> str:
    """A value of the model, as JSON data, in the words of SQL."""
    match value:
        case None | []:
            return "none"
        case {"kind": "check", "expression": str(expression)}:
            return f"check ({expression})"
        case {"kind": "primary_key" | "unique" as kind, "columns": columns, **options}:
            return f"{kind.replace('_', ' ')} ({in_words(columns)}){_key_options(options)}"
        case {"kind": "foreign_key", "columns": columns, "references": parent, **options}:
            referenced = in_words(options.pop("referenced_columns"))
            key = f"foreign key ({in_words(columns)}) references {parent} ({referenced})"
            return key + _key_options(options)
        case {"function": str(function), "columns": [*names]}:
            return f"{function}({', '.join(names)})"
        case {"function": str(function), "using_columns": [*names]}:
            return f"{function}({', '.join(names)})" if names else function
        case {"name": str(name), "type": str(kind), **options}:
            return " ".join([name, kind, *(f"{k} {v}" for k, v in options.items() if v)])
        case Mapping():
            return ", ".join(f"{key}={item}" for key, item in value.items())
        case list() | tuple():
            return ", ".join(map(in_words, value))
    return str(value)


def _key_options(options: Mapping[Any, Any]) -> str:
    return "".join(
        f" {name}" if value is True else f" {name} {in_words(value)}"
        for name, value in options.items()
        if value and name != "name"
    )
