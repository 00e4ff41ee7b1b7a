"""Type annotations and dataclasses to shapes."""

import dataclasses
import inspect
import re
import sys
import types
import typing
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from lely.errors import ConfigError, did_you_mean
from lely.toolkit.documents import shapes
from lely.toolkit.documents.nodes import Node
from lely.toolkit.documents.shapes import Reader, Schema, SchemaWriter, Shape

_SHAPES: dict[Any, Shape] = {
    str: shapes.Text(),
    int: shapes.Integer(),
    float: shapes.Number(),
    bool: shapes.Boolean(),
    type(None): shapes.Null(),
    Path: shapes.FilePath(),
    object: shapes.Anything(),
    Any: shapes.Anything(),
    Node: shapes.Raw(),
}


def register(cls: type, shape: Shape) -> None:
    """Read every annotation `cls` with this shape."""
    _SHAPES[cls] = shape


def shape_of(annotation: Any) -> Shape:
    """The shape of an annotation. Raises `TypeError` for one that a document cannot hold."""
    origin, args = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Annotated:
        return next((arg for arg in args if isinstance(arg, Shape)), None) or shape_of(args[0])
    if origin in _SHAPES:
        return _SHAPES[origin]
    if origin is shapes.Located:
        return shapes.WithNode(shape_of(args[0]))
    if origin is Literal:
        return shapes.Choice({value: value for value in args})
    if origin in (typing.Union, types.UnionType):
        return shapes.OneOf(*map(shape_of, args))
    if origin in (list, Sequence) or (origin is tuple and (not args or args[1:] == (...,))):
        return shapes.ListOf(shape_of(args[0] if args else Any))
    if origin in (dict, Mapping) and (not args or args[0] is str):
        return shapes.MapOf(shape_of(args[1] if args else Any))
    if isinstance(origin, type) and issubclass(origin, Enum):
        return shapes.Choice({member.value: member for member in origin})
    if isinstance(origin, type) and dataclasses.is_dataclass(origin):
        return _record(origin)
    raise TypeError(f"the type {getattr(annotation, '__name__', annotation)} is not supported")


@dataclasses.dataclass(frozen=True)
class Field:
    """One field of a dataclass. `metadata={"key": …}` gives it another name in documents."""

    declared: dataclasses.Field[Any]
    shape: Shape

    @property
    def name(self) -> str:
        return self.declared.name

    @property
    def required(self) -> bool:
        return self.declared.default is self.declared.default_factory is dataclasses.MISSING

    @property
    def default(self) -> Any:
        factory = self.declared.default_factory
        return self.declared.default if factory is dataclasses.MISSING else factory()


class Record(Shape):
    """A mapping that fills a dataclass. Unknown keys are errors."""

    label = "mapping"

    def __init__(self, cls: type) -> None:
        self.cls = cls

    @cached_property
    def fields(self) -> dict[str, Field]:
        """By key. Worked out on first use, so that a dataclass may contain itself."""
        hints = typing.get_type_hints(self.cls, localns=_enclosing(self.cls), include_extras=True)
        fields = {}
        for declared in dataclasses.fields(self.cls):
            if declared.init:
                try:
                    shape = shape_of(hints[declared.name])
                except TypeError as error:
                    raise TypeError(f"{self.cls.__qualname__}.{declared.name}: {error}") from None
                fields[declared.metadata.get("key", declared.name)] = Field(declared, shape)
        return fields

    @cached_property
    def required(self) -> list[str]:
        return [key for key, field in self.fields.items() if field.required]

    @cached_property
    def help(self) -> dict[str, str]:
        """The `#:` comment above each field, by the field's name."""
        found = {}
        for cls in reversed(self.cls.__mro__[:-1]):
            try:
                source = inspect.getsource(cls)
            except (OSError, TypeError):  # a class made at run time has no comments
                continue
            for comment, name in re.findall(r"((?:^[ \t]*#:.*\n)+)[ \t]*(\w+)\s*:", source, re.M):
                found[name] = " ".join(line.strip()[2:].strip() for line in comment.splitlines())
        return found

    def read(self, node: Node, reader: Reader) -> Any:
        known = len(reader.problems)
        values = self.read_fields(node, reader)
        return reader.build(self.cls, values, node) if len(reader.problems) == known else None

    def read_fields(self, node: Node, reader: Reader) -> dict[str, Any]:
        """The fields that the node gives, by name."""
        if not isinstance(node.value, dict):
            raise self.mismatch(node)
        values, hints = {}, []
        for key, child in node.value.items():
            if field := self.fields.get(key):
                values[field.name] = reader.read(field.shape, child)
            else:
                hints.append(did_you_mean(key, self.fields))
                reader.problems.append(
                    ConfigError(f"unknown key '{key}'", place=child.key_place, suggestion=hints[-1])
                )
        for key in self.required:
            # A misspelt key is one mistake, not two.
            if key not in node.value and did_you_mean(key, [key]) not in hints:
                reader.problems.append(node.error(f"'{key}' is required"))
        return values

    def schema(self, writer: SchemaWriter) -> Schema:
        def described(field: Field) -> Schema:
            text = self.help.get(field.name)
            return writer.of(field.shape) | ({"description": text} if text else {})

        def describe() -> Schema:
            return {
                "type": "object",
                "properties": {key: described(field) for key, field in self.fields.items()},
                "additionalProperties": False,
                **({"required": self.required} if self.required else {}),
            }

        return writer.named(self, self.cls.__name__, describe)


_record = cache(Record)


def _enclosing(cls: type) -> dict[str, Any]:
    """The names around a nested class, which its postponed annotations may use."""
    names: dict[str, Any] = {}
    scope: Any = sys.modules.get(cls.__module__)
    for part in cls.__qualname__.split("."):
        scope = getattr(scope, part, None)
        members = getattr(scope, "__dict__", {}).items()
        names |= {name: value for name, value in members if isinstance(value, type)}
    return names
