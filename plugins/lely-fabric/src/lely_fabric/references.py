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
from lely.toolkit.text import some
from lely_fabric import checks, parts, variables
from lely_fabric.model import Reference, Setup, SourceItem
from lely_fabric.parameters import Parameters
from lely_fabric.parts import GUID, REPORT_LINK, ZERO, json_of, json_text
from lely_fabric.secrets import secret_lines

DEFAULT_VALUE_SET = "Default value set"
#: Power Query's functions for data sources, such as `Sql.Database`.
_CONNECTOR = re.compile(
    rb"\w\.(Databases?|DataLake|DataSource|Dataflows|Blobs|Catalogs|Contents|Feed|Files|Query|Tables)"
    rb"\s*\("
)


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
        self._by_key |= {item.source_key: item for item in items}
        self._models = {item.path: item for item in items if item.type == "SemanticModel"}
        self._by_token = {item.token(): item for item in items}
        self._references = {item.token(): Reference(item.key, "id") for item in items}
        self._tokens = {item.logical_id: item.token() for item in items if item.logical_id}
        self._origins = {
            checks.original_id(item.logical_id): item.key for item in items if item.logical_id
        }
        #: The values of the environment variables in the part that is being rewritten.
        self._secrets: set[str] = set()
        # Also those of rules that no longer match, since the workspace may still hold them.
        for name in parameters.environment_variables:
            masking.register_credential(env.get(name))

    def rewritten(self, item: SourceItem) -> SourceItem:
        problems: list[str] = []
        warnings: list[str] = []
        guids: set[str] = set()
        secrets: dict[str, set[str]] = {}

        def rewrite(path: str, original: str) -> str:
            self._secrets, text = set(), original
            try:
                text = self._with_rules(item, path, parts.swap_ids(text, self._tokens))
                if not parts.is_payload(path):
                    text = self._linked(item, path, text)
                    faults = checks.faults(path, text, self._is_here)
                    problems.extend(f"{path}: {fault}" for fault in faults)
            except ConfigError as error:
                problems.append(f"{path}: {error}".replace("\n ", ""))
            if own_guids := GUID.findall(text):
                guids.update(own_guids)
                warnings.extend(self._foreign_ids(path, original, text))
            if self._secrets:
                secrets[path] = self._secrets
            return parts.in_workspace(text, self._workspace.id)

        definition = parts.edited(item.parts, rewrite)
        warnings += [
            f"it seems to hold the ID that {self._origins[guid]} has in another workspace"
            for guid in sorted(guids & self._origins.keys())
            if not self._workspace.has(guid)
        ]
        setup = self._setup(item)
        if not item.excluded:
            problems += self._unbindable(setup, definition)
        private = parts.normal({path: definition[path] for path in secrets})
        lines = {
            line
            for path, content in private.items()
            for line in secret_lines(content.decode(), secrets[path])
        }
        return replace(
            item,
            parts=definition,
            references={
                token: self._references[token] for token in sorted(guids & self._references.keys())
            },
            setup=setup,
            private=frozenset(secrets),
            secret_lines=tuple(sorted(lines)),
            under_secret_rule=self._parameters.has_secret_for(item),
            problems=(*item.problems, *problems, *checks.unreadable(item)),
            warnings=tuple(warnings),
        )

    def _is_here(self, item_id: str) -> bool:
        return item_id in self._references or self._workspace.has(item_id)

    def _foreign_ids(self, path: str, original: str, text: str) -> Iterator[str]:
        """An ID that a rule put in is meant. One that is left from the source may not be."""
        written = original.lower()
        foreign = [
            f"{role} {guid}"
            for guid, role in checks.pointers(text).items()
            if guid in written and guid not in (ZERO, self._workspace.id)
            if not self._is_here(guid)
        ]
        if foreign:
            yield f"{path} points to another workspace, and no rule changes that: {some(foreign)}"

    def _setup(self, item: SourceItem) -> Setup:
        if item.type == "SemanticModel":
            return Setup(connections=self._parameters.connections(item))
        if item.type != "VariableLibrary" or not item.parts:
            return Setup()
        wanted = f"valueSets/{self._parameters.environment}.json".casefold()
        own = (PurePosixPath(path).stem for path in item.parts if path.casefold() == wanted)
        return Setup(value_set=next(own, DEFAULT_VALUE_SET))

    def _unbindable(self, setup: Setup, definition: parts.Parts) -> Iterator[str]:
        """A `default` binding also covers models with no data source, which are never bound."""
        if setup.connections and any(map(_CONNECTOR.search, definition.values())):
            for connection_id in setup.connections:
                try:
                    self._workspace.binding(connection_id)
                except ConfigError as error:
                    yield f"semantic_model_binding: {error.message}"

    def _with_rules(self, item: SourceItem, path: str, text: str) -> str:
        text = self._parameters.applied(item, path, text, self._expanded)
        if (item.type, path) == ("Environment", "Setting/Sparkcompute.yml"):
            for old_id, pool in self._parameters.pools(item, text):
                text = text.replace(old_id, self._workspace.pool_id(pool.type, pool.name))
        return text

    def _expanded(self, node: Node, written: str) -> str:
        try:
            value = variables.ENVIRONMENT_VARIABLE.sub(self._environment_variable, written)
            return self._resolved(value)
        except ConfigError as error:
            raise node.error(f"{written}: {error.message}", error.suggestion) from None

    def _environment_variable(self, match: re.Match[str]) -> str:
        value = self._env.get(match[1])
        if not value:
            raise ConfigError(f"the environment variable {match[1]} is not set")
        masking.register_credential(value)
        self._secrets.add(value)
        return value

    def _resolved(self, value: str) -> str:
        variable = variables.parse(value)
        if variable is None:
            return value
        workspace = self._workspace
        if variable.workspace:
            workspace = workspace.other(variable.workspace)
        if isinstance(variable, variables.ItemVariable):
            item = self._by_key.get(f"{variable.name}.{variable.type}")
            if item and not variable.workspace:
                return self._token(item, variable.attribute)
            return workspace.look_up(variable.type, variable.name, variable.attribute)
        if variable.attribute == "id":
            return workspace.id
        return workspace.name if variable.attribute == "name" else quote(workspace.name, safe="")

    def _token(self, item: SourceItem, attribute: str) -> str:
        self._references[token := item.token(attribute)] = Reference(item.key, attribute)
        return token

    def _linked(self, item: SourceItem, path: str, text: str) -> str:
        """Fill in the references that Git holds as a path, or leaves blank."""
        if path not in (REPORT_LINK, "shortcuts.metadata.json") and '"clusterUri"' not in text:
            return text
        document = json_of(text)
        schema = document.get("$schema") if isinstance(document, dict) else None
        for entry in parts.objects_in(document):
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
