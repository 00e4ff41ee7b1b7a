"""fabric-cicd's `parameter.yml`: its shape, and its rules for one environment."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from lely.errors import ConfigError
from lely.toolkit.documents import Located, Node, load_yaml, parse_yaml, read, shape_of
from lely_fabric import variables
from lely_fabric.json_paths import JsonPath, set_in_json, set_in_yaml
from lely_fabric.model import SourceItem
from lely_fabric.parts import json_of, json_text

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

    def __post_init__(self) -> None:
        for value in self.replace_value.values():
            for node in _texts(value):
                # Inside a list or a mapping, a text such as `$schema` is plainly no variable.
                if node is value or variables.stays_text(node.value):
                    _check_variable(node, node.value)

    @cached_property
    def _filters(self) -> tuple[tuple[str, ...], ...]:
        types = tuple(kind.strip().lower() for kind in _listed(self.item_type))
        return types, _listed(self.item_name), _listed(self.file_path)

    def covers(self, item: SourceItem, part: str, root: str) -> bool:
        """`root` is the absolute path of the folder of items."""
        types, names, globs = self._filters
        if (types and item.type.lower() not in types) or (names and not _is_named(item, names)):
            return False
        path = f"{item.path}/{part}"
        return not globs or any(_matches(path, glob.removeprefix(f"{root}/")) for glob in globs)


def _texts(node: Node) -> Iterator[Node]:
    if isinstance(node.value, str):
        yield node
    elif isinstance(node.value, dict | list):
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _texts(child)


def _check_variable(node: Node, written: str) -> None:
    try:
        variables.check(written)
    except ConfigError as error:
        raise node.error(error.message, error.suggestion) from None


def _is_named(item: SourceItem, names: Sequence[str]) -> bool:
    return (item.source_name or item.name) in names


def _matches(path: str, written: str) -> bool:
    pattern = written.replace("\\", "/").removeprefix("./").lstrip("/")
    if path == pattern or not re.search(r"[*?\[]", pattern):
        return path == pattern
    from wcmatch import glob

    return glob.globmatch(path, pattern, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.CASE)


@dataclass(frozen=True, kw_only=True)
class FindReplace(Rule):
    find_value: Located[str]
    is_regex: str | None = None
    ignore_case: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if re.match(r"(?i)\$workspaces?\.", self.find_value.value):
            _check_variable(self.find_value.node, self.find_value.value)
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

    def applied(self, path: str, text: str, value: Node, expand: Expand) -> str | None:
        """The text with the rule applied, or None if the rule matches nothing in it."""

        def replaced(match: re.Match[str]) -> str:
            if match[1] is None or value.value in (None, ""):
                return match[0]
            new = expand(value, value.text or "")
            return text[match.start() : match.start(1)] + new + text[match.end(1) : match.end()]

        if isinstance(value.value, dict | list):
            raise value.error("the replace_value of a find_replace rule must be text")
        find, pattern = self.find_value.value, self._written
        if "$" in find and not _on(self.is_regex):
            pattern = self._pattern(expand(self.find_value.node, find))
        text, matches = pattern.subn(replaced, text)
        return text if matches else None


def _on(flag: str | None) -> bool:
    return (flag or "").lower() in ("true", "yes", "on")


@dataclass(frozen=True, kw_only=True)
class KeyValueReplace(Rule):
    find_key: Located[str]
    query: JsonPath = field(init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            object.__setattr__(self, "query", JsonPath(self.find_key.value))
        except ValueError as error:
            raise self.find_key.node.error(f"find_key is no JSONPath: {error}") from None

    def applied(self, path: str, text: str, value: Node, expand: Expand) -> str | None:
        is_yaml = path.endswith((".yml", ".yaml"))
        try:
            document = parse_yaml(text, path).plain if is_yaml else json_of(text)
        except ConfigError:  # a rule covers only the parts that parse
            return None
        try:
            locations = self.query.locations(document) if isinstance(document, dict | list) else []
        except ValueError as error:
            raise self.find_key.node.error(f"find_key cannot be used: {error}") from None
        if not locations:
            return None
        if is_yaml:
            return set_in_yaml(text, locations, _filled(value, expand))
        set_in_json(document, locations, _filled(value, expand))
        return json_text(document)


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
class ListedBinding:
    """An entry of the older form, which is a list, and holds for every environment."""

    connection_id: str
    semantic_model_name: str | tuple[str, ...]


@dataclass(frozen=True)
class GatewayBinding:
    """The oldest form."""

    gateway_id: str
    dataset_name: str | tuple[str, ...]


@dataclass(frozen=True)
class File:
    find_replace: tuple[FindReplace, ...] | None = None
    key_value_replace: tuple[KeyValueReplace, ...] | None = None
    spark_pool: tuple[SparkPool, ...] | None = None
    semantic_model_binding: Bindings | tuple[ListedBinding, ...] | None = None
    gateway_binding: tuple[GatewayBinding, ...] | None = None
    extend: Names = None

    def __post_init__(self) -> None:
        if not all(map(str.isprintable, _listed(self.extend))):
            raise ValueError("a file name in extend holds a control character")

    @property
    def bindings(self) -> Iterator[Binding]:
        for gateway in self.gateway_binding or ():
            yield Binding({"_ALL_": gateway.gateway_id}, gateway.dataset_name)
        section = self.semantic_model_binding
        if isinstance(section, Bindings):
            yield from filter(None, (section.default, *(section.models or ())))
        else:
            for entry in section or ():
                yield Binding({"_ALL_": entry.connection_id}, entry.semantic_model_name)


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

    def __init__(self, files: list[File], environment: str, root: Path) -> None:
        self.environment, self._root = environment, root.absolute().as_posix()
        #: Every environment that the files name.
        self.known: set[str] = set()
        rules: list[FindReplace | KeyValueReplace] = [
            *(rule for file in files for rule in file.key_value_replace or ()),
            *(rule for file in files for rule in file.find_replace or ()),
        ]
        self._rules = [(rule, new) for rule in rules for new in self._chosen(rule.replace_value)]
        self._secret_rules = [
            rule for rule in rules if _environment_variables(rule.replace_value.values())
        ]
        #: The positions of the rules that have matched so far, and the pools that have.
        self._matched: set[int] = set()
        self._matched_pools: set[str] = set()
        self._pools = [
            (rule, pool)
            for file in files
            for rule in file.spark_pool or ()
            for pool in self._chosen(rule.replace_value)
        ]
        self._connections: dict[str | None, tuple[str, ...]] = {}
        for file in files:
            for binding in file.bindings:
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

    @property
    def environment_variables(self) -> set[str]:
        return _environment_variables(value for _, value in self._rules)

    def has_secret_for(self, item: SourceItem) -> bool:
        """Whether a rule that covers the item uses `$ENV:`, for any environment."""
        rules = self._secret_rules
        return any(rule.covers(item, part, self._root) for rule in rules for part in item.parts)

    def applied(self, item: SourceItem, path: str, text: str, expand: Expand) -> str:
        for position, (rule, value) in enumerate(self._rules):
            if rule.covers(item, path, self._root):
                rewritten = rule.applied(path, text, value, expand)
                if rewritten is not None:
                    self._matched.add(position)
                    text = rewritten
        return text

    def pools(self, item: SourceItem, text: str) -> Iterator[tuple[str, Pool]]:
        """The pool IDs in an environment's settings, each with the pool that takes its place."""
        for rule, pool in self._pools:
            names = _listed(rule.item_name)
            if rule.instance_pool_id in text and (not names or _is_named(item, names)):
                self._matched_pools.add(rule.instance_pool_id)
                yield rule.instance_pool_id, pool

    def connections(self, model: SourceItem) -> tuple[str, ...]:
        default = self._connections.get(None, ())
        return self._connections.get(model.source_name or model.name, default)

    def notes(self, items: Sequence[SourceItem]) -> Iterator[str]:
        """Once all items are rewritten: the rules that leave the source's own values in place."""
        for position, (rule, value) in enumerate(self._rules):
            where = f"the rule at {Path(value.place.file).name}:{value.place.line}"
            if position in self._matched:
                if any(variables.stays_text(node.value) for node in _texts(value)):
                    yield f"{where} has a variable inside a longer text, where it is not filled in"
            elif any(rule.covers(item, part, self._root) for item in items for part in item.parts):
                yield f"{where} matches nothing"
            else:
                yield f"{where} covers no file"
        for pool_rule, _ in self._pools:
            if pool_rule.instance_pool_id not in self._matched_pools:
                yield f"the spark_pool rule for {pool_rule.instance_pool_id} matches nothing"
        models = {item.source_key for item in items}
        for name in filter(None, self._connections):
            if f"{name}.SemanticModel" not in models:
                yield f"semantic_model_binding names '{name}', which is no model of the source"


def _environment_variables(values: Iterable[Node]) -> set[str]:
    texts = (node.value for value in values for node in _texts(value))
    return {name for text in texts for name in variables.ENVIRONMENT_VARIABLE.findall(text)}
