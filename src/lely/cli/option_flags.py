"""A step's options as flags, and what the flags gave as the `with:` of a config."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import typer

from lely.errors import Place, UsageError
from lely.project.options import LinkShape
from lely.toolkit.documents import (
    Anything,
    Field,
    ListOf,
    MapOf,
    Node,
    OneOf,
    Reader,
    Record,
    Shape,
    Text,
    node_of,
)

_PREFIX = "option_"
_WORDS = dict.fromkeys(("true", "1", "yes", "y"), True) | dict.fromkeys(
    ("false", "0", "no", "n"), False
)


def flag_of(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def parameters(options: Record) -> list[inspect.Parameter]:
    """One keyword parameter for each option that a flag can give."""
    return [
        inspect.Parameter(
            _PREFIX + key,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if field.required else None,
            annotation=_annotation(key, field, options.help.get(field.name, "")),
        )
        for key, field in options.fields.items()
        if _is_scalar(_item(field.shape))
    ]


def _annotation(key: str, field: Field, help: str) -> Any:
    shape = _plain(field.shape)
    metavar = "KEY=VALUE" if isinstance(shape, MapOf) else _item(shape).label.upper()
    kind = list[str] if isinstance(shape, ListOf | MapOf) else str
    return Annotated[kind | None, typer.Option(flag_of(key), help=help, metavar=metavar)]


def _plain(shape: Shape) -> Shape:
    """`T` for `T | None`."""
    return shape.values[0] if isinstance(shape, OneOf) and len(shape.values) == 1 else shape


def _item(shape: Shape) -> Shape:
    shape = _plain(shape)
    return shape.item if isinstance(shape, ListOf | MapOf) else shape


def _is_scalar(shape: Shape) -> bool:
    if isinstance(shape, OneOf):
        return any(map(_is_scalar, shape.values))
    return not isinstance(shape, ListOf | MapOf | Record | Anything | LinkShape)


def written(options: Record, arguments: Mapping[str, Any]) -> dict[str, Node]:
    nodes = {}
    for key, field in options.fields.items():
        given, place = arguments.get(_PREFIX + key), Place(flag_of(key))
        if field.required and not given and not _is_scalar(_item(field.shape)):
            raise UsageError(f"the option '{key}' cannot be a flag, so this step needs a lely.yml")
        if given is not None:
            nodes[key] = _node(_plain(field.shape), given, node_of(None, place))
    return nodes


def _node(shape: Shape, given: Any, at: Node) -> Node:
    if isinstance(shape, ListOf):
        return at.holding([_scalar(shape.item, text, at) for text in given])
    if not isinstance(shape, MapOf):
        return _scalar(shape, given, at)
    pairs = [text.partition("=") for text in given]
    if not all(key and equals for key, equals, _ in pairs):
        raise UsageError("expected KEY=VALUE", place=at.place)
    return at.holding({key: _scalar(shape.item, text, at) for key, _, text in pairs})


def _scalar(shape: Shape, text: str, at: Node) -> Node:
    """The text as the first of a number, a boolean and itself that the option takes."""
    if "${" in text.replace("$${", ""):
        raise UsageError(
            "a flag takes no ${…} reference", place=at.place, suggestion="$${ gives ${."
        )
    meanings: list[Any] = []
    for convert in (int, float, lambda word: _WORDS[word.lower()]):
        with suppress(ValueError, KeyError):
            meanings.append(convert(text))
    for meaning in () if isinstance(_plain(shape), Text) else meanings:
        reader = Reader()
        reader.read(shape, at.holding(meaning, text))
        if not reader.problems:
            return at.holding(meaning, text)
    return at.holding(text, text)
