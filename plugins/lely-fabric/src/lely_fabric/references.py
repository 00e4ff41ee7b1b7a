"""Rewrites source items for a workspace. A reference to another source item becomes a token."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, Protocol
from urllib.parse import quote

from msgspec.structs import replace

from lely.errors import ConfigError, did_you_mean
from lely.toolkit import masking
from lely.toolkit.documents import Node
from lely_fabric import kinds, parts
from lely_fabric.model import Reference, Setup, SourceItem
from lely_fabric.parameters import Parameters
from lely_fabric.parts import GUID, REPORT_LINK, ZERO, json_of, json_text

_ITEM = re.compile(r"(?:\$workspace\.(.+?)\.)?\$items\.(\w+)\.(.+)\.\$?(\w+)")
_WORKSPACE = re.compile(r"\$workspace\.(.+?)(?:\.\$id)?")
_VARIABLE = re.compile(r"\$ENV:(\w+)")
_NOTEBOOK = re.compile(r"notebook-content\.(py|sql|scala|r)")
_HEADING = re.compile(r"\s*(#|--|//) (Fabric|Synapse Analytics) notebook source")
_META = re.compile(r"^(?:#|--|//) META (\{\s*^(?:(?:#|--|//) META .*\n?)+)", re.M)
#: Power Query's functions for data sources, such as `Sql.Database`.
_CONNECTOR = re.compile(
    rb"\w\.(Databases?|DataLake|DataSource|Dataflows|Blobs|Catalogs|Contents|Feed|Files|Query|Tables)"
    rb"\s*\("
)
_WORKSPACE_KEYS = ("workspaceId", "workspace", "default_lakehouse_workspace_id")
_ITEM_KEYS = ("notebookId", "artifactId", "itemId", "environmentId", "default_lakehouse")


class Directory(Protocol):
    """The workspace, for what the source does not hold. A miss raises `ConfigError`."""

    id: str

    @property
    def name(self) -> str: ...

    def has(self, item_id: str) -> bool: ...

    def other(self, name: str) -> "Directory": ...

    def look_up(self, kind: str, name: str, attribute: str) -> str: ...

    def pool_id(self, kind: str, name: str) -> str: ...

    def binding(self, connection_id: str) -> dict[str, Any]: ...


class Rewriter:
    def __init__(
        self,
        items: Sequence[SourceItem],
        parameters: Parameters,
        workspace: Directory,
        env: Mapping[str, str],
    ) -> None:
        self._parameters, self._workspace, self._env = parameters, workspace, env
        self._by_key = {item.key: item for item in items}
        self._models = {item.path: item for item in items if item.type == "SemanticModel"}
        self._by_token = {item.token(): item for item in items}
        self._references = {t: Reference(item.key, "id") for t, item in self._by_token.items()}
        self._tokens = {i.logical_id: token for token, i in self._by_token.items() if i.logical_id}
        self._origins = {_original_id(i.logical_id): i.key for i in items if i.logical_id}
        #: How often an environment variable has been filled in.
        self._variables = 0
        self.warnings: list[str] = []

    def rewritten(self, item: SourceItem) -> SourceItem:
        problems: list[str] = []
        tokens: set[str] = set()
        private = set()

        def rewrite(path: str, text: str) -> str:
            variables = self._variables
            try:
                text = self._with_rules(item, path, parts.swap_ids(text, self._tokens))
                if not parts.is_payload(path):
                    text = self._linked(item, path, text)
                    problems.extend(f"{path}: {fault}" for fault in self._faults(path, text))
            except ConfigError as error:
                problems.append(f"{path}: {error}".replace("\n ", ""))
            tokens.update(GUID.findall(text))
            if self._variables > variables:
                private.add(path)
            return parts.in_workspace(text, self._workspace.id)

        new = parts.edited(item.parts, rewrite)
        self.warnings += [
            f"{item.key} seems to hold the ID that {self._origins[old]} has in another workspace"
            for old in sorted(tokens)
            if old in self._origins and not self._workspace.has(old)
        ]
        setup = self._setup(item)
        problems += self._unbindable(setup, new)
        return replace(
            item,
            parts=new,
            references={t: self._references[t] for t in sorted(tokens) if t in self._references},
            setup=setup,
            private=frozenset(private),
            problems=(*item.problems, *problems, *_unreadable(item)),
        )

    def _setup(self, item: SourceItem) -> Setup:
        if item.type == "SemanticModel":
            return Setup(connections=self._parameters.connections(item.name))
        wanted = f"valueSets/{self._parameters.environment}.json".casefold()
        for path in item.parts if item.type == "VariableLibrary" else ():
            if path.casefold() == wanted:
                return Setup(value_set=PurePosixPath(path).stem)
        return Setup()

    def _unbindable(self, setup: Setup, definition: parts.Parts) -> Iterator[str]:
        """A `default` binding also covers models with no data source, which are never bound."""
        if setup.connections and any(map(_CONNECTOR.search, definition.values())):
            for connection_id in setup.connections:
                try:
                    self._workspace.binding(connection_id)
                except ConfigError as error:
                    yield f"semantic_model_binding: {error.message}"

    def _with_rules(self, item: SourceItem, path: str, text: str) -> str:
        for rule, value in self._parameters.rules:
            if rule.covers(item, path):
                text = rule.applied(path, text, value, self._expanded)
        if (item.type, path) == ("Environment", "Setting/Sparkcompute.yml"):
            for old, pool in self._parameters.pools(item):
                if old in text:
                    text = text.replace(old, self._workspace.pool_id(pool.type, pool.name))
        return text

    def _expanded(self, node: Node, written: str) -> str:
        try:
            return self._dynamic(_VARIABLE.sub(self._variable, written))
        except ConfigError as error:
            raise node.error(f"{written}: {error.message}", error.suggestion) from None

    def _variable(self, found: re.Match[str]) -> str:
        value = self._env.get(found[1])
        if not value:
            raise ConfigError(f"the environment variable {found[1]} is not set")
        masking.register_credential(value)
        self._variables += 1
        return value

    def _dynamic(self, value: str) -> str:
        here = self._workspace
        if found := _ITEM.fullmatch(value):
            elsewhere, kind, name, attribute = found.groups()
            attribute = attribute.lower()
            if attribute != "id" and (kind, attribute) not in kinds.ATTRIBUTES:
                raise ConfigError(f"a {kind} has no attribute '{attribute}'")
            if not elsewhere and (item := self._by_key.get(f"{name}.{kind}")):
                return self._token(item, attribute)
            return (here.other(elsewhere) if elsewhere else here).look_up(kind, name, attribute)
        if value.startswith("$items."):
            raise ConfigError("write it as $items.TYPE.NAME.$ATTRIBUTE")
        match found[1] if (found := _WORKSPACE.fullmatch(value)) else None:
            case None:
                return value
            case "id" | "$id":
                return here.id
            case "$name":
                return here.name
            case "$name_encoded":
                return quote(here.name, safe="")
            case other:
                return here.other(other).id

    def _token(self, item: SourceItem, attribute: str) -> str:
        self._references[token := item.token(attribute)] = Reference(item.key, attribute)
        return token

    def _linked(self, item: SourceItem, path: str, text: str) -> str:
        """Fill in the references that Git holds as a path, or leaves blank."""
        if path not in (REPORT_LINK, "shortcuts.metadata.json") and '"clusterUri"' not in text:
            return text
        document = json_of(text)
        schema = document.get("$schema") if isinstance(document, dict) else None
        for entry in _objects(document):
            if isinstance(by_path := entry.get("byPath"), dict):
                model = self._model_at(item, str(by_path.get("path")))
                entry.clear()
                entry["byConnection"] = _connection(model.token(), schema)
            if entry.get("itemId") == ZERO:
                entry["itemId"] = item.token()
            if entry.get("clusterUri") == "":
                entry["clusterUri"] = self._cluster_of(entry)
        return text if document == json_of(text) else json_text(document)

    def _model_at(self, report: SourceItem, path: str) -> SourceItem:
        target = posixpath.normpath(posixpath.join(report.path, path.replace("\\", "/")))
        if target not in self._models:
            message = f"the source has no semantic model at {path}"
            raise ConfigError(message, suggestion=did_you_mean(target, self._models))
        return self._models[target]

    def _cluster_of(self, data_source: dict[str, Any]) -> str:
        name = str(data_source.get("databaseItemName") or data_source.get("name"))
        token = str(data_source.get("databaseItemId") or data_source.get("database"))
        if database := self._by_token.get(token) or self._by_key.get(f"{name}.KQLDatabase"):
            return self._token(database, "queryserviceuri")
        return self._workspace.look_up("KQLDatabase", name, "queryserviceuri")

    def _faults(self, path: str, text: str) -> Iterator[str]:
        documents = []
        if _NOTEBOOK.fullmatch(path):
            if not _HEADING.match(text):
                yield "its first line must be the comment 'Fabric notebook source'"
            blocks = _META.findall(text) if ZERO in text else []
            documents = [json_of(re.sub(r"(?m)^\S+ META", "", block)) for block in blocks]
        elif path.endswith(parts.JSON_SUFFIXES) and text.strip():
            documents = [json_of(text)]
            if documents == [None]:
                yield "it is not valid JSON"
        if path == REPORT_LINK and f"semanticmodelid={ZERO}" in text:
            yield "no rule fills in its all-zero semanticmodelid"
        for entry in _objects(documents):
            for key, target in _local_ids(entry):
                if target not in self._references and not self._workspace.has(target):
                    yield f"{key} {target} is no item of the source or the workspace"


def _original_id(logical_id: str) -> str:
    """A logical ID is often the item's first ID with its groups reversed. That is no contract."""
    h = logical_id.replace("-", "")
    return f"{h[24:]}-{h[20:24]}-{h[16:20]}-{h[12:16]}-{h[8:12]}{h[:8]}"


def _connection(model_id: str, schema: object) -> dict[str, Any]:
    if "/definitionProperties/2." in str(schema):
        return {"connectionString": f"semanticmodelid={model_id}"}
    return {  # the first schema requires all of these
        "connectionString": None,
        "pbiServiceModelId": None,
        "pbiModelVirtualServerName": "sobe_wowvirtualserver",
        "pbiModelDatabaseName": model_id,
        "name": "EntityDataSource",
        "connectionType": "pbiServiceXmlaStyleLive",
    }


def _local_ids(entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The IDs in an object that have to name an item of the same workspace."""
    ids = {"parentEventhouseItemId": entry.get("parentEventhouseItemId")}
    if any(entry.get(key) == ZERO for key in _WORKSPACE_KEYS):
        ids |= {key: entry.get(key) for key in _ITEM_KEYS}
    if entry.get("type") == "PipelineReference":
        ids["referenceName"] = entry.get("referenceName")
    for key, value in ids.items():
        if isinstance(value, str) and value != ZERO and GUID.fullmatch(value):
            yield key, value.lower()


def _objects(document: Any) -> Iterator[dict[str, Any]]:
    waiting = [document]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value


def _unreadable(item: SourceItem) -> Iterator[str]:
    if item.type in kinds.NEVER_EMPTY and not (item.parts or item.problems):
        yield "it has no definition files"
    for path, content in item.parts.items():
        is_text = _NOTEBOOK.fullmatch(path) or path.endswith((*parts.JSON_SUFFIXES, ".tmdl"))
        if is_text and not parts.is_payload(path) and parts.text_of(content) is None:
            yield f"{path}: it is neither UTF-8 nor UTF-16; save it as UTF-8"
