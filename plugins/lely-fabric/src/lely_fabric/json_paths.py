"""Setting the values that a JSONPath selects, in fabric-cicd's dialect, which is jsonpath-ng's."""

import copy
import io
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, reduce
from typing import Any, TypeAlias

import yaml

#: The keys and indexes that lead from a document's root to one value.
Location: TypeAlias = tuple[int | str, ...]

_one_parse_at_a_time = threading.Lock()


class JsonPath:
    """Raises `ValueError` for a path that is wrong, or that cannot be used on a document."""

    def __init__(self, text: str) -> None:
        from jsonpath_ng.exceptions import JSONPathError  # type: ignore[import-untyped]

        try:
            with _one_parse_at_a_time:
                self._query = _parser().parse(text)
        except Exception as error:  # the library also raises plain exceptions
            raise ValueError(error if isinstance(error, JSONPathError) else repr(error)) from None

    def locations(self, document: Any) -> list[Location]:
        try:
            matches = self._query.find(document)
        except (TypeError, LookupError, NotImplementedError, RecursionError, re.error) as error:
            raise ValueError(f"{type(error).__name__}: {error}") from None
        # A match's own path is wrong below a filter on a mapping, so containers go by identity.
        containers = dict(_containers(document)) if matches else {}
        return [_location(match, containers) for match in matches]


@cache
def _parser() -> Any:
    """Making one builds its grammar, which takes far longer than a parse."""
    from jsonpath_ng.ext.parser import ExtentedJsonPathParser  # type: ignore[import-untyped]

    return ExtentedJsonPathParser()


def _containers(document: Any) -> Iterator[tuple[int, Location]]:
    waiting: list[tuple[Any, Location]] = [(document, ())]
    while waiting:
        value, location = waiting.pop()
        if isinstance(value, dict | list):
            yield id(value), location
            children = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += [(child, (*location, step)) for step, child in children]


def _location(match: Any, containers: dict[int, Location]) -> Location:
    if containers.get(id(match.value)):
        return containers[id(match.value)]
    parent = containers.get(id(match.context.value)) if match.context else None
    if parent is not None and hasattr(match.path, "fields"):
        return (*parent, match.path.fields[0])
    if (
        parent is not None
        and isinstance(match.context.value, list)
        and hasattr(match.path, "index")
    ):
        return (*parent, match.path.index % len(match.context.value))
    raise ValueError("it selects something that is not a key or an element of the file")


def set_in_json(document: Any, locations: Iterable[Location], value: Any) -> None:
    # The deepest first, since one match may lie inside another.
    for *parents, last in sorted(locations, key=len, reverse=True):
        container = document
        for step in parents:
            container = container[step]
        container[last] = value


def set_in_yaml(text: str, locations: Iterable[Location], value: Any) -> str:
    """The rest of the document keeps its spelling, such as `1.10`."""

    def replaced(node: Any, steps: Sequence[int | str]) -> Any:
        if not steps:
            return yaml.SafeDumper(io.StringIO(), sort_keys=False).represent_data(value)
        step, *rest = steps
        node = copy.copy(node)  # an alias shares it with another place
        if isinstance(node, yaml.SequenceNode):
            node.value = list(node.value)
            node.value[step] = replaced(node.value[step], rest)
        elif isinstance(node, yaml.MappingNode):
            node.value = list(node.value)
            yaml.SafeLoader("").flatten_mapping(node)
            entries = {key.value: (key, child) for key, child in node.value}
            key, child = entries[step]
            entries[step] = key, replaced(child, rest)
            node.value = list(entries.values())
        return node

    root = next(yaml.compose_all(text, yaml.CSafeLoader))
    root = reduce(replaced, sorted(locations, key=len, reverse=True), root)
    return str(yaml.serialize(root, allow_unicode=True))
