"""TOML to nodes, within the limits that YAML has."""

import re
from functools import cache, lru_cache
from itertools import count
from typing import Any

from lely.errors import ConfigError, Place
from lely.toolkit.documents.nodes import MAX_DEPTH, MAX_VALUES, TOO_DEEP, Node, spelled

_ASSIGNMENT = re.compile(r"""(?<=[\w-])["']?[ \t]*=[ \t]*""")
_STAMP = "__at__"
_KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
#: tomllib's memory grows with the square of a dotted key's length.
_DEEP_KEY = rf"(?m)(?:^|[\[{{,])[ \t]*+(?:{_KEY}[ \t]*+\.[ \t]*+){{{MAX_DEPTH + 1}}}"


@lru_cache(maxsize=1)  # a file is parsed to find a project, and again to read it
def parse_toml(source: bytes, file: str) -> Node:
    """A TOML document. Dates become text."""
    import tomllib

    try:
        text = source.decode("utf-8-sig")
        if deep := re.search(_DEEP_KEY, text):
            raise ConfigError(TOO_DEEP, place=Place.in_text(file, text, deep.start()))
        data = tomllib.loads(text)
    except UnicodeError:
        raise ConfigError("this is not UTF-8 text, as TOML must be", place=Place(file)) from None
    except (ValueError, RecursionError) as error:
        at = re.search(r" \(at line (\d+), column (\d+)\)", str(error))
        place = Place(file, *map(int, at.groups())) if at else Place(file)
        reason = str(error).removesuffix(at[0] if at else "")
        raise ConfigError(f"invalid TOML: {reason}", place=place) from None

    @cache
    def offsets() -> dict[tuple[Any, ...], int]:
        # No TOML library keeps positions. So write each key's offset into its name, and parse that.
        stamped = _ASSIGNMENT.sub(lambda at: f"{_STAMP}{at.start()}{at[0]}", text)
        found: dict[tuple[Any, ...], int] = {}
        _collect_offsets(tomllib.loads(stamped), (), text, found)
        return found

    def locate(path: tuple[Any, ...]) -> Place:
        while path and path not in offsets():
            path = path[:-1]
        return Place.in_text(file, text, offsets().get(path, 0))

    values = count(1)

    def build(value: Any, path: tuple[Any, ...]) -> Node:
        if len(path) > MAX_DEPTH:
            raise ConfigError(TOO_DEEP, place=Place(file))
        if next(values) > MAX_VALUES:
            raise ConfigError(f"more than {MAX_VALUES:,} values", place=Place(file))
        if isinstance(value, int) and value.bit_length() > 10_000:  # Python would not print it
            raise ConfigError("invalid TOML: this number is too long", place=locate(path))
        if isinstance(value, dict):
            value = {key: build(item, (*path, key)) for key, item in value.items()}
        elif isinstance(value, list):
            value = [build(item, (*path, index)) for index, item in enumerate(value)]
        elif hasattr(value, "isoformat"):
            value = value.isoformat()
        return Node(value, locate, path, spelled(value), (*path, None))

    return build(data, ())


def _collect_offsets(
    value: Any, path: tuple[Any, ...], text: str, found: dict[tuple[Any, ...], int]
) -> None:
    """Offsets of values by path, and of their keys by `(*path, None)`."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            _collect_offsets(item, (*path, index), text, found)
    elif isinstance(value, dict):
        for stamped, item in value.items():
            key, _, at = stamped.partition(_STAMP)
            if at.isdigit() and (assignment := _ASSIGNMENT.match(text, int(at))):
                found[*path, key] = assignment.end()
                found[*path, key, None] = int(at) - len(key)
                found.setdefault(path, int(at) - len(key))  # a table stands at its first key
            _collect_offsets(item, (*path, key), text, found)
