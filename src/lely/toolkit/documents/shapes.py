"""A shape describes a type once: how to read it, what to call it, and its JSON Schema."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from lely.errors import ConfigError, LelyError, did_you_mean, raise_all
from lely.toolkit.documents.nodes import Node

T = TypeVar("T")
Schema = dict[str, Any]


class Shape:
    """Subclass this for a type of your own, and attach it with `Annotated[T, YourShape()]`."""

    #: What the shape is called in errors and listings.
    label = "value"
    #: In a union the strictest shape is tried first, so `5` is a number before it is text.
    leniency = 0
    #: Whether any text can be a value of this shape.
    textual = False

    def read(self, node: Node, reader: "Reader") -> Any:
        """The node's value, or a `ConfigError`. Read inner nodes with `reader.read`."""
        raise NotImplementedError

    def schema(self, writer: "SchemaWriter") -> Schema:
        """Draft-07 JSON Schema. Describe inner shapes with `writer.of`."""
        return {}

    def mismatch(self, node: Node, suggestion: str | None = None) -> ConfigError:
        return node.error(f"expected {self.label}, found {_described(node)}", suggestion)


def _described(node: Node) -> str:
    if node.value is None:
        return "nothing"
    if node.text is not None:
        kind = "the text " if isinstance(node.value, str) else ""
        return f"{kind}'{node.text}'" if len(node.text) <= 80 else "a long text"
    kind = type(node.value).__name__.lower()
    return "a mapping" if kind == "dict" else f"a {kind}"


class Reader:
    """Reads nodes by shape and collects every problem. Override `read` to expand variables."""

    def __init__(self, base: Path = Path()) -> None:
        #: The folder that a relative `Path` starts from.
        self.base = base
        self.problems: list[LelyError] = []

    def read(self, shape: Shape, node: Node) -> Any:
        """The value, or None after noting why there is none."""
        try:
            return shape.read(node, self)
        except ConfigError as problem:
            self.problems.append(problem)
            return None

    def build(self, cls: type, values: dict[str, Any], node: Node) -> Any:
        """An instance of a dataclass whose fields were all read. Its own rules may refuse it."""
        try:
            return cls(**values)
        except LelyError as error:
            place = error.place or node.place
            raise ConfigError(error.message, place=place, suggestion=error.suggestion) from error
        except Exception as error:
            raise node.error(str(error) or type(error).__name__) from error


def read(shape: Shape, node: Node, reader: Reader | None = None) -> Any:
    """Read a whole document, and raise all of its problems together."""
    reader = reader or Reader()
    value = reader.read(shape, node)
    raise_all(reader.problems)
    return value


class SchemaWriter:
    """Writes JSON Schema. A type that contains itself goes into `definitions`."""

    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}
        self._open: dict[Shape, str] = {}

    def of(self, shape: Shape) -> Schema:
        return shape.schema(self)

    def named(self, shape: Shape, name: str, describe: Callable[[], Schema]) -> Schema:
        if shape in self._open:
            self.definitions.setdefault(self._open[shape], {})
            return {"$ref": f"#/definitions/{self._open[shape]}"}
        name = self._open[shape] = f"{name}{len(self.definitions) or ''}"
        schema = describe()
        del self._open[shape]
        if name not in self.definitions:
            return schema
        self.definitions[name] = schema
        return {"$ref": f"#/definitions/{name}"}

    def document(self, root: Schema) -> Schema:
        definitions = {"definitions": self.definitions} if self.definitions else {}
        return {"$schema": "http://json-schema.org/draft-07/schema#", **root, **definitions}


class Text(Shape):
    """Any scalar, as it was spelled."""

    label = "text"
    leniency = 2
    textual = True

    def read(self, node: Node, reader: Reader) -> Any:
        if node.text is None or node.value is None:
            raise self.mismatch(node)
        return node.text

    def schema(self, writer: SchemaWriter) -> Schema:
        return {"type": ["string", "number", "boolean"]}


class FilePath(Text):
    label = "path"

    def read(self, node: Node, reader: Reader) -> Path:
        return reader.base / Path(super().read(node, reader))


class _Exact(Shape):
    python_types: tuple[type, ...]
    json_type: str

    def read(self, node: Node, reader: Reader) -> Any:
        if type(node.value) not in self.python_types:
            raise self.mismatch(node)
        return node.value

    def schema(self, writer: SchemaWriter) -> Schema:
        return {"type": self.json_type}


class Null(_Exact):
    label = json_type = "null"
    python_types = (type(None),)


class Boolean(_Exact):
    label = json_type = "boolean"
    python_types = (bool,)


class Integer(_Exact):
    label = json_type = "integer"
    python_types = (int,)


class Number(_Exact):
    label = json_type = "number"
    python_types = (int, float)
    leniency = 1

    def read(self, node: Node, reader: Reader) -> float:
        if not abs(super().read(node, reader)) <= sys.float_info.max:  # also NaN
            raise self.mismatch(node)
        return float(node.value)


class Choice(Shape):
    """One of a few values. `choices` maps what is written to what is handed on."""

    textual = True

    def __init__(self, choices: Mapping[Any, Any]) -> None:
        self.choices = choices
        self.label = " | ".join(map(repr, choices))

    def read(self, node: Node, reader: Reader) -> Any:
        for written, value in self.choices.items():
            if type(written) is type(node.value) and written == node.value:
                return value
        if node.text in self.choices:  # YAML reads `on` as a boolean
            return self.choices[node.text]
        raise self.mismatch(node, did_you_mean(node.text or "", map(str, self.choices)))

    def schema(self, writer: SchemaWriter) -> Schema:
        return {"enum": list(self.choices)}


class ListOf(Shape):
    def __init__(self, item: Shape) -> None:
        self.item = item
        self.label = f"list of {item.label}"

    def read(self, node: Node, reader: Reader) -> tuple[Any, ...]:
        if not isinstance(node.value, list):
            raise self.mismatch(node)
        return tuple([reader.read(self.item, item) for item in node.value])

    def schema(self, writer: SchemaWriter) -> Schema:
        return {"type": "array", "items": writer.of(self.item)}


class MapOf(Shape):
    def __init__(self, item: Shape) -> None:
        self.item = item
        self.label = f"mapping of {item.label}"

    def read(self, node: Node, reader: Reader) -> dict[str, Any]:
        if not isinstance(node.value, dict):
            raise self.mismatch(node)
        return {key: reader.read(self.item, item) for key, item in node.value.items()}

    def schema(self, writer: SchemaWriter) -> Schema:
        return {"type": "object", "additionalProperties": writer.of(self.item)}


class OneOf(Shape):
    def __init__(self, *options: Shape) -> None:
        self.options = sorted(options, key=lambda option: option.leniency)
        self.label = " or ".join(option.label for option in options)
        self.textual = any(option.textual for option in options)
        #: The options besides null.
        self.values = [option for option in self.options if not isinstance(option, Null)]

    def read(self, node: Node, reader: Reader) -> Any:
        if node.value is None and len(self.values) < len(self.options):
            return None
        if len(self.values) == 1:
            return self.values[0].read(node, reader)
        known = len(reader.problems)
        nearest: list[LelyError] = []
        for option in self.values:
            try:
                value = option.read(node, reader)
            except ConfigError:
                continue
            if len(reader.problems) == known:
                return value
            # The outside fits and the inside does not: the fewest such problems say the most.
            if not nearest or len(reader.problems) - known < len(nearest):
                nearest = reader.problems[known:]
            del reader.problems[known:]
        if not nearest:
            raise self.mismatch(node)
        reader.problems += nearest
        return None

    def schema(self, writer: SchemaWriter) -> Schema:
        return {"anyOf": [writer.of(option) for option in self.options]}


class Anything(Shape):
    """Any JSON value."""

    label = "any value"
    leniency = 4
    textual = True

    def read(self, node: Node, reader: Reader) -> Any:
        if isinstance(node.value, dict):
            return {key: reader.read(self, item) for key, item in node.value.items()}
        if isinstance(node.value, list):
            return [reader.read(self, item) for item in node.value]
        if isinstance(node.value, float):
            return Number().read(node, reader)
        if node.value is not None and node.text is None:
            raise node.error(f"{_described(node)} cannot stand here")
        return node.value


class Raw(Shape):
    """The node itself, to be read later."""

    def read(self, node: Node, reader: Reader) -> Node:
        return node


@dataclass(frozen=True)
class Located(Generic[T]):
    """Annotate a field as `Located[T]` to get its node beside its value."""

    value: T
    node: Node = field(compare=False, repr=False)


class WithNode(Shape):
    def __init__(self, inner: Shape) -> None:
        self.inner = inner
        self.label, self.leniency, self.textual = inner.label, inner.leniency, inner.textual

    def read(self, node: Node, reader: Reader) -> Located[Any]:
        return Located(self.inner.read(node, reader), node)

    def schema(self, writer: SchemaWriter) -> Schema:
        return self.inner.schema(writer)
