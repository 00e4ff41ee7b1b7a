"""fabric-cicd's `parameter.yml`: its shape, and its rules for one environment."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from lely.errors import ConfigError
from lely.toolkit.documents import Located, Node, load_yaml, parse_yaml, read, shape_of
from lely_fabric.model import SourceItem
from lely_fabric.parts import json_of, json_text, yaml_with

Names = str | tuple[str, ...] | None
#: From a value as it is written to what it stands for.
Expand = Callable[[Node, str], str]


def _listed(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) and names else tuple(names or ())


@dataclass(frozen=True, kw_only=True)
class Rule:
    replace_value: Mapping[str, Node]
    item_type: Names = None
    item_name: Names = None
    file_path: Names = None

    @cached_property
    def _filters(self) -> tuple[tuple[str, ...], ...]:
        types = tuple(kind.strip().lower() for kind in _listed(self.item_type))
        return types, _listed(self.item_name), _listed(self.file_path)

    def covers(self, item: SourceItem, part: str) -> bool:
        types, names, globs = self._filters
        if (types and item.type.lower() not in types) or (names and item.name not in names):
            return False
        return not globs or any(_matches(f"{item.path}/{part}", glob) for glob in globs)


def _matches(path: str, written: str) -> bool:
    pattern = written.replace("\\", "/").removeprefix("./").lstrip("/")
    if path == pattern or not re.search(r"[*?\[]", pattern):
        return path == pattern
    from wcmatch import glob

    return glob.globmatch(path, pattern, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.CASE)


@dataclass(frozen=True, kw_only=True)
class FindReplace(Rule):
    find_value: Located[str]
    is_regex: Literal["true", "True", "false", "False"] | bool | None = None
    ignore_case: Literal["true", "True", "false", "False"] | bool | None = None

    def __post_init__(self) -> None:
        if not self.find_value.value or "$items." in self.find_value.value:
            raise self.find_value.node.error("find_value may not be empty, or use $items")
        try:
            if not self._written.groups:
                raise re.error("it needs a group, which is what gets replaced")
        except re.error as error:
            raise self.find_value.node.error(f"find_value is no usable regex: {error}") from None

    @cached_property
    def _written(self) -> re.Pattern[str]:
        return self._pattern(self.find_value.value)

    def _pattern(self, find: str) -> re.Pattern[str]:
        source = find if _on(self.is_regex) else f"({re.escape(find)})"
        return re.compile(source, re.IGNORECASE if _on(self.ignore_case) else 0)

    def applied(self, path: str, text: str, value: Node, expand: Expand) -> str:
        def replaced(found: re.Match[str]) -> str:
            if found[1] is None:
                return found[0]
            new = expand(value, value.text or "")
            return text[found.start() : found.start(1)] + new + text[found.end(1) : found.end()]

        if isinstance(value.value, dict | list):
            raise value.error("the replace_value of a find_replace rule must be text")
        if value.value in (None, ""):
            return text
        find, pattern = self.find_value.value, self._written
        if "$" in find and not _on(self.is_regex):
            pattern = self._pattern(expand(self.find_value.node, find))
        return pattern.sub(replaced, text)


def _on(flag: str | bool | None) -> bool:
    return flag in (True, "true", "True")


@dataclass(frozen=True, kw_only=True)
class KeyValueReplace(Rule):
    find_key: Located[str]
    query: Any = field(init=False)

    def __post_init__(self) -> None:
        import jsonpath

        try:
            object.__setattr__(self, "query", jsonpath.compile(self.find_key.value))
        except jsonpath.JSONPathError as error:
            raise self.find_key.node.error(f"find_key is no JSONPath: {error.message}") from None

    def applied(self, path: str, text: str, value: Node, expand: Expand) -> str:
        is_yaml = path.endswith((".yml", ".yaml"))
        try:
            document = parse_yaml(text, path).plain if is_yaml else json_of(text)
        except ConfigError:  # a rule covers only the parts that parse
            return text
        if not isinstance(document, dict | list):
            return text
        matches = self._matches(document)
        if not matches:
            return text
        new = _filled(value, expand)
        if is_yaml:
            return yaml_with(text, [match.parts for match in matches], new)
        for match in matches:
            match.parent.obj[match.parts[-1]] = new
        return json_text(document)

    def _matches(self, document: Any) -> list[Any]:
        from jsonpath import JSONPathError

        try:
            found = list(self.query.finditer(document))
        except JSONPathError as error:
            raise self.find_key.node.error(f"find_key cannot be used: {error.message}") from None
        return [one for one in found if one.parent and isinstance(one.parent.obj, dict | list)]


def _filled(node: Node, expand: Expand) -> Any:
    if isinstance(node.value, dict):
        return {key: _filled(child, expand) for key, child in node.value.items()}
    if isinstance(node.value, list):
        return [_filled(child, expand) for child in node.value]
    return expand(node, node.value) if isinstance(node.value, str) else node.value


@dataclass(frozen=True)
class Pool:
    type: Literal["Capacity", "Workspace"]
    name: str


@dataclass(frozen=True)
class SparkPool:
    instance_pool_id: str
    replace_value: Mapping[str, Pool]
    item_name: Names = None

    def __post_init__(self) -> None:
        if not self.instance_pool_id:
            raise ValueError("instance_pool_id may not be empty")


@dataclass(frozen=True)
class Binding:
    connection_id: Mapping[str, Names]
    semantic_model_name: Names = None


@dataclass(frozen=True)
class Bindings:
    default: Binding | None = None
    models: tuple[Binding, ...] | None = None


@dataclass(frozen=True)
class File:
    find_replace: tuple[FindReplace, ...] | None = None
    key_value_replace: tuple[KeyValueReplace, ...] | None = None
    spark_pool: tuple[SparkPool, ...] | None = None
    semantic_model_binding: Bindings | None = None
    extend: Names = None

    def __post_init__(self) -> None:
        if not all(map(str.isprintable, _listed(self.extend))):
            raise ValueError("a file name in extend holds a control character")


def read_files(path: Path, seen: set[Path]) -> Iterator[File]:
    """The file, and then those that it extends, each of them once."""
    if path.resolve() in seen:
        return
    seen.add(path.resolve())
    node = load_yaml(path)
    file = File() if node.value is None else read(shape_of(File), node)
    yield file
    for name in _listed(file.extend):
        yield from read_files(path.parent / name, seen)


class Parameters:
    """The rules that have a value for one environment."""

    def __init__(self, files: list[File], environment: str) -> None:
        self.environment = environment
        #: Every environment that the files name.
        self.known: set[str] = set()
        rules: list[FindReplace | KeyValueReplace] = [
            *(rule for file in files for rule in file.key_value_replace or ()),
            *(rule for file in files for rule in file.find_replace or ()),
        ]
        self.rules = [(rule, new) for rule in rules for new in self._chosen(rule.replace_value)]
        self._pools = [
            (rule, pool)
            for file in files
            for rule in file.spark_pool or ()
            for pool in self._chosen(rule.replace_value)
        ]
        self._connections: dict[str | None, tuple[str, ...]] = {}
        for bindings in filter(None, (file.semantic_model_binding for file in files)):
            for binding in filter(None, (bindings.default, *(bindings.models or ()))):
                for ids in self._chosen(binding.connection_id):
                    for model in _listed(binding.semantic_model_name) or (None,):
                        self._connections[model] = _listed(ids)

    def _chosen(self, values: Mapping[str, Any]) -> list[Any]:
        """The environment's value, in a list that is empty if it has none."""
        folded = {name.casefold(): value for name, value in values.items()}
        if "_all_" in folded and len(values) > 1:
            place = getattr(folded["_all_"], "key_place", None)
            raise ConfigError("_ALL_ must be the only environment of its rule", place=place)
        self.known |= {name for name in values if name.casefold() != "_all_"}
        if self.environment in values:
            return [values[self.environment]]
        return [folded[name] for name in (self.environment.casefold(), "_all_") if name in folded]

    @property
    def unmatched(self) -> bool:
        """Whether the files name environments, and this one is not among them."""
        return bool(self.known) and self.environment.casefold() not in map(str.casefold, self.known)

    def idle(self, items: Sequence[SourceItem]) -> Iterator[str]:
        """A mistyped filter would leave the source's own values in place, with no sign of it."""
        for rule, value in self.rules:
            if not any(rule.covers(item, part) for item in items for part in item.parts):
                place = value.place
                yield f"the rule at {Path(place.file).name}:{place.line} covers no file"

    def pools(self, item: SourceItem) -> Iterator[tuple[str, Pool]]:
        for rule, pool in self._pools:
            if item.name in (_listed(rule.item_name) or (item.name,)):
                yield rule.instance_pool_id, pool

    def connections(self, model: str) -> tuple[str, ...]:
        return self._connections.get(model, self._connections.get(None, ()))
