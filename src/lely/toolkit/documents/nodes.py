"""A value that knows where it was written."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from lely.errors import ConfigError, Place

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


class Node(msgspec.Struct, gc=False):
    """`value` is a scalar, a list of nodes, or a dict from text to nodes.

    A `Place` is made only when someone asks for it, which is usually for an error.
    """

    value: Any
    locate: Callable[[Any], Place]
    mark: Any = None
    #: A scalar as it was spelled: `1.10` and `yes` for the values 1.1 and True.
    text: str | None = None
    #: Where this node's key stands, if it is a mapping's value.
    key_mark: Any = None

    @property
    def place(self) -> Place:
        return self.locate(self.mark)

    @property
    def key_place(self) -> Place:
        return self.locate(self.key_mark or self.mark)

    @property
    def plain(self) -> Any:
        """The value as plain lists and dicts."""
        if isinstance(self.value, dict):
            return {key: child.plain for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain for child in self.value]
        return self.value

    def holding(self, value: Any, text: str | None = None) -> "Node":
        """A node with another value, at this node's place."""
        return Node(value, self.locate, self.mark, text, self.key_mark)

    def error(self, message: str, suggestion: str | None = None) -> ConfigError:
        return ConfigError(message, place=self.place, suggestion=suggestion)


def node_of(value: Any, at: Node | Place) -> Node:
    """Plain data as nodes that all stand at one place."""
    origin = at if isinstance(at, Node) else Node(None, lambda _: at)
    if isinstance(value, Mapping):
        return origin.holding({key: node_of(item, origin) for key, item in value.items()})
    if isinstance(value, list | tuple):
        return origin.holding([node_of(item, origin) for item in value])
    return origin.holding(value, spelled(value))


def spelled(value: object) -> str | None:
    """The text of a scalar that no file spelled, or None for anything else."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, str | int | float) else None
