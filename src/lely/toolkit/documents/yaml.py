"""YAML to nodes, within limits on size, depth and alias expansion."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from lely.errors import ConfigError, Place, raise_all
from lely.toolkit.documents.nodes import MAX_DEPTH, MAX_VALUES, TOO_DEEP, Node
from lely.toolkit.files import read_bytes, shown

#: So many characters of a text count as one more value, which bounds what aliases can make of it.
_CHARACTERS = 64

_SPACES = "[\u00a0\u2007\u202f]"
_NO_BREAK = ("this is a no-break space, which YAML takes for a letter", "Type a plain space.")
_STRAY_CHARACTERS = (
    (
        re.compile(r"^ *(```)"),
        "this is a Markdown code fence, which is no part of YAML",
        "Take out the lines that start with ```.",
    ),
    (re.compile(r"^[ -]*(\t)"), "this line is indented with a tab", "YAML takes only spaces."),
    (re.compile(rf"(?:^[ -]*|\w: ?|, ?)({_SPACES})"), *_NO_BREAK),
)
#: Unquoted text that was meant as indentation, a list's item or a key with its value.
_MEANT_AS_SYNTAX = re.compile(rf"(-|[\w.-]+:)?{_SPACES}")

_RESOLVER = yaml.SafeLoader("")
_YAML_TAG = "tag:yaml.org,2002:"
_TYPED = {_YAML_TAG + name for name in ("null", "bool", "int", "float")}


def load_yaml(path: Path) -> Node:
    return parse_yaml(read_bytes(path), shown(path))


def parse_yaml(source: bytes | str, file: str) -> Node:
    """One YAML 1.1 document. Keys and dates stay text; aliases and merge keys are expanded."""
    first, *others = parse_yaml_documents(source, file) or [Node(None, lambda _: Place(file))]
    for extra in others:
        if extra.value is not None:  # a closing `---` is harmless
            raise extra.error("a file may hold only one YAML document")
    return first


def parse_yaml_documents(source: bytes | str, file: str) -> list[Node]:
    """Each document of a file, the empty ones too. The limits hold for them together."""

    def locate(mark: Any) -> Place:
        return Place(file, mark.line + 1, mark.column + 1) if mark else Place(file)

    try:
        return _Composer(yaml.CSafeLoader(source).get_event, locate).documents()
    except yaml.MarkedYAMLError as error:
        if stray := _stray_character(_as_bytes(source).decode(errors="replace"), error, file):
            raise stray from None
        in_flow = "flow" in (error.context or "") and b"${" in _as_bytes(source)
        raise ConfigError(
            f"invalid YAML: {error.problem} {error.context or ''}".rstrip(),
            place=locate(error.problem_mark),
            suggestion="Inside {…} or […], put a ${…} in quotes." if in_flow else None,
        ) from None
    except yaml.reader.ReaderError as error:
        line = _as_bytes(source).count(b"\n", 0, error.position) + 1
        raise ConfigError(
            f"invalid YAML: {error.reason}",
            place=Place(file, line),
            suggestion="Save the file as UTF-8.",
        ) from None


def _stray_character(text: str, error: yaml.MarkedYAMLError, file: str) -> ConfigError | None:
    """What an editor or a web page left in the lines at which the parser gave up."""
    marked = [mark.line for mark in (error.context_mark, error.problem_mark) if mark]
    lines, last = re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), max(marked, default=0)
    # The parser often stops one line after the cause.
    for number in dict.fromkeys((last, *marked, max(last - 1, 0))):
        for pattern, problem, way_out in _STRAY_CHARACTERS:
            if number < len(lines) and (stray := pattern.search(lines[number])):
                place = Place(file, number + 1, stray.start(1) + 1)
                return ConfigError(problem, place=place, suggestion=way_out)
    return None


def _as_bytes(source: bytes | str) -> bytes:
    return source.encode() if isinstance(source, str) else source


@lru_cache(maxsize=4096)
def _resolved(text: str) -> object:
    """What an unquoted scalar means."""
    tag = _RESOLVER.resolve(yaml.ScalarNode, text[:100], (True, False))
    if tag not in _TYPED or len(text) > 100:
        return text
    try:
        return _RESOLVER.yaml_constructors[tag](_RESOLVER, yaml.ScalarNode(tag, text))
    except ValueError:  # `0x_` looks like a number to the resolver, and is none
        return text


class _Composer:
    """Builds nodes straight from the C parser's events, counting as it goes."""

    def __init__(self, next_event: Callable[[], Any], locate: Callable[[Any], Place]) -> None:
        self.next_event = next_event
        self.locate = locate
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.key_line: int | None = None
        self.values = 0
        self.deepest = 0
        self.problems: list[ConfigError] = []

    def documents(self) -> list[Node]:
        self.next_event()
        roots = []
        while not isinstance(self.next_event(), yaml.StreamEndEvent):
            self.anchors.clear()
            roots.append(self.node(self.next_event(), 0))
            self.next_event()
        raise_all(self.problems)
        return roots

    def node(self, event: Any, depth: int) -> Node:
        kind = type(event)
        if kind is yaml.ScalarEvent and event.anchor is None:
            return self.scalar(event)
        if kind is yaml.AliasEvent:
            return self.alias(event, depth)
        values_before, deepest_outside = self.values, self.deepest
        self.deepest = depth
        self.check_limits(event)
        if kind is yaml.ScalarEvent:
            node = self.scalar(event)
        elif kind is yaml.MappingStartEvent:
            node = Node(self.mapping(depth + 1), self.locate, event.start_mark)
        else:
            node = Node(self.sequence(depth + 1), self.locate, event.start_mark)
        if event.anchor is not None:
            self.anchors[event.anchor] = (node, self.values - values_before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest_outside)
        return node

    def scalar(self, event: Any) -> Node:
        text, tag = event.value, event.tag
        self.values += 1 + len(text) // _CHARACTERS
        if self.values > MAX_VALUES:
            self.check_limits(event)
        typed = event.implicit[0] if tag is None else tag in _TYPED
        node = Node(_resolved(text) if typed else text, self.locate, event.start_mark, text)
        if not (text.isascii() or event.style) and _MEANT_AS_SYNTAX.match(text):
            self.check_spaces(event, node)
        if tag and not tag.startswith(_YAML_TAG):
            raise node.error(f"unknown YAML tag '{tag}'", "Put text that starts with ! in quotes.")
        return node

    def check_spaces(self, event: Any, node: Node) -> None:
        """After a key on the same line it is prose, such as `Note:` and a no-break space."""
        if event.start_mark.line != self.key_line or not event.value[0].isalnum():
            raise node.error(*_NO_BREAK)

    def alias(self, event: Any, depth: int) -> Node:
        if event.anchor not in self.anchors:
            message = f"*{event.anchor} names no anchor that ends before it"
            raise ConfigError(message, place=self.locate(event.start_mark))
        node, values, height = self.anchors[event.anchor]
        self.values += values
        self.deepest = max(self.deepest, depth + height)
        self.check_limits(event)
        return node.holding(node.value, node.text)

    def check_limits(self, event: Any) -> None:
        self.values += 1
        if self.deepest > MAX_DEPTH:
            message = TOO_DEEP
        elif self.values > MAX_VALUES:
            message = f"more than {MAX_VALUES:,} values, with aliases expanded"
        else:
            return
        raise ConfigError(message, place=self.locate(event.start_mark))

    def sequence(self, depth: int) -> list[Node]:
        items = []
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            items.append(self.node(event, depth))
        return items

    def mapping(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            self.key_line = None
            key = self.node(event, depth)
            self.key_line = key.mark.line
            value = self.node(self.next_event(), depth)
            value.key_mark = key.mark
            if key.text is None:
                self.problems.append(key.error("a key must be text"))
            elif key.text == "<<" and not getattr(event, "style", None):
                merged = self.merge_sources(value) | merged
            elif key.text in entries:
                first = entries[key.text].key_place.line
                self.problems.append(key.error(f"'{key.text}' is already set on line {first}"))
            else:
                entries[key.text] = value
        return merged | entries if merged else entries

    def merge_sources(self, node: Node) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        for source in reversed(node.value) if isinstance(node.value, list) else [node]:
            if not isinstance(source.value, dict):
                raise source.error("<< takes a mapping, or a list of mappings")
            merged |= source.value
        return merged
