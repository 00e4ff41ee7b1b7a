"""The calls that read and change one workspace."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from lely.errors import ConfigError, LelyError, did_you_mean
from lely.toolkit.http import HttpError
from lely.toolkit.threads import each
from lely_fabric import kinds, parts
from lely_fabric.model import LiveItem, SourceItem
from lely_fabric.parts import GUID, PLATFORM, ZERO, Parts
from lely_fabric.service import (
    OPERATION_SECONDS,
    WORKERS,
    FabricError,
    Service,
    Unconfirmed,
    patiently,
)

#: How long a deleted name may stay reserved, and an endpoint may take to appear.
SETTLING_SECONDS = 600
EXPORT_BATCH = 200


class Workspace:
    """What it lists is read once, so make a new one to see changes."""

    def __init__(self, service: Service, name_or_id: str, log: Callable[[str], None]) -> None:
        self._service, self._log = service, log
        self.id = name_or_id.lower() if GUID.fullmatch(name_or_id) else self._id_of(name_or_id)
        self._url = f"/workspaces/{self.id}"
        self.attribute = cache(self._attribute)
        self._binding = cache(self._read_binding)
        self._other = cache(lambda name: Workspace(service, name, log))

    def _id_of(self, name: str) -> str:
        entries = self._service.listed("/workspaces")
        ids: list[str] = [entry["id"] for entry in entries if _name(entry) == kinds.composed(name)]
        if len(ids) > 1:
            raise ConfigError(f"{len(ids)} workspaces are named '{name}', so give the ID")
        if not ids:
            suggestion = did_you_mean(name, map(_name, entries))
            raise ConfigError(f"this identity sees no workspace '{name}'", suggestion=suggestion)
        return ids[0]

    @cached_property
    def name(self) -> str:
        return _name(self._service.get(self._url))

    @cached_property
    def folders(self) -> dict[str, str]:
        """IDs by path."""
        entries = {entry["id"]: entry for entry in self._service.listed(f"{self._url}/folders")}

        def path(entry: dict[str, Any]) -> str:
            parent = entry.get("parentFolderId")
            return f"{path(entries[parent])}/{_name(entry)}" if parent else _name(entry)

        return {path(entry): folder_id for folder_id, entry in entries.items()}

    @cached_property
    def items(self) -> dict[str, LiveItem]:
        """By ID, without their definitions."""
        entries = self._service.listed(f"{self._url}/items")
        paths = {None: ""} | {folder_id: path for path, folder_id in self.folders.items()}
        if any(entry.get("folderId") not in paths for entry in entries):
            raise LelyError("the workspace's folders changed while they were read; run it again")
        return {
            entry["id"]: LiveItem(
                entry["type"],
                _name(entry),
                paths[entry.get("folderId")],
                entry.get("description") or "",
                entry["id"],
            )
            for entry in entries
        }

    def has(self, item_id: str) -> bool:
        return item_id in self.items

    def other(self, name: str) -> "Workspace":
        return self._other(name)

    def look_up(self, kind: str, name: str, attribute: str) -> str:
        ids = {item.name: item.id for item in self.items.values() if item.type == kind}
        if name not in ids:
            message = f"neither the source nor the workspace has a {kind} '{name}'"
            raise ConfigError(message, suggestion=did_you_mean(name, ids))
        return self.attribute(kind, ids[name], attribute)

    def pool_id(self, kind: str, name: str) -> str:
        for pool in self._service.listed(f"{self._url}/spark/pools"):
            if (pool["type"], pool["name"]) == (kind, name):
                return str(pool["id"])
        raise ConfigError(f"the workspace has no {kind} pool '{name}'")

    def binding(self, connection_id: str) -> dict[str, Any]:
        """A connection, as a semantic model is bound to it."""
        return self._binding(connection_id)

    def _read_binding(self, connection_id: str) -> dict[str, Any]:
        try:
            connection = self._service.get(f"/connections/{quote(connection_id, safe='')}")
        except FabricError as error:
            if error.status not in (400, 403, 404):
                raise
            message = f"this identity sees no connection '{connection_id}' ({error.reason})"
            raise ConfigError(message) from None
        return {key: connection[key] for key in ("id", "connectivityType", "connectionDetails")}

    def properties(self, kind: str, item_id: str) -> dict[str, Any]:
        collection = re.sub("^[A-Z]+(?=[A-Z])|^.", lambda start: start[0].lower(), kind) + "s"
        return self._service.get(f"{self._url}/{collection}/{item_id}").get("properties") or {}

    def _attribute(self, kind: str, item_id: str, attribute: str) -> str:
        if attribute == "id":
            return item_id
        *outer, key = kinds.ATTRIBUTES[kind, attribute]
        turns = patiently(SETTLING_SECONDS, f"the {attribute} of the {kind} {item_id}")
        while True:
            next(turns)
            properties = self.properties(kind, item_id)
            properties = (properties.get(outer[0]) or {}) if outer else properties
            if properties.get(key):
                return str(properties[key])
            if properties.get("provisioningStatus") == "Failed":
                raise LelyError(f"Fabric failed to provision the {attribute} of {kind} {item_id}")

    def with_definition(self, live: LiveItem, like: Parts) -> LiveItem:
        """The item with its parts, in the format of `like`, or with the reason for having none."""
        form = kinds.format_of(live.type, like)
        path = f"{self._url}/items/{live.id}/getDefinition"
        try:
            answer = self._service.read(path, **({"format": form} if form else {}))
        except FabricError as error:
            if error.status not in (200, 400, 403):
                raise
            return replace(live, unread=f"Fabric returned no definition ({error.reason})")
        return replace(live, parts=_decoded(answer["definition"]["parts"]))

    def exported(self, ids: Sequence[str]) -> dict[str, Parts]:
        """Definitions by ID, from the bulk export. It is in beta, and may give none."""
        batches = [ids[start : start + EXPORT_BATCH] for start in range(0, len(ids), EXPORT_BATCH)]
        exports = each(self._export, batches, WORKERS)
        definitions = {
            item_id: definition for batch in exports for item_id, definition in batch.items()
        }
        # It may write references as Git does.
        logical = {_logical_id(definition): item_id for item_id, definition in definitions.items()}
        logical.pop(ZERO, None)

        def resolved(_: str, text: str) -> str:
            return parts.in_workspace(parts.swap_ids(text, logical), self.id)

        return {
            item_id: parts.edited(definitions[item_id], resolved)
            for item_id in ids
            if item_id in definitions
        }

    def _export(self, ids: Sequence[str]) -> Mapping[str, Parts]:
        url = f"{self._url}/items/bulkExportDefinitions"
        body = {"mode": "Selective", "items": [{"id": item_id} for item_id in ids]}
        try:
            answer = self._service.read(url, body, beta="true")
            roots = {
                entry["rootPath"].rstrip("/"): entry["id"]
                for entry in answer["itemDefinitionsIndex"]
            }
            contents = _decoded(answer["definitionParts"])
        except (HttpError, KeyError, TypeError):
            return {}
        definitions: dict[str, dict[str, bytes]] = {}
        for path, content in contents.items():
            root = path
            while root and root not in roots:
                root = root.rpartition("/")[0]
            if root:
                definitions.setdefault(roots[root], {})[path[len(root) + 1 :]] = content
        return definitions

    def create_folder(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        body = {"displayName": name, **self._folder_field("parentFolderId", parent)}
        self.folders[path] = self._service.write("POST", f"{self._url}/folders", body)["id"]

    def _folder_field(self, field: str, path: str) -> dict[str, str]:
        return {field: self.folders[path]} if path else {}

    def create(self, item: SourceItem, definition: Parts) -> str:
        body: dict[str, Any] = {"type": item.type, "displayName": item.name}
        body |= {"description": item.description, **self._folder_field("folderId", item.folder)}
        if definition:
            body["definition"] = _encoded(item.type, definition)
        elif item.creation_payload:
            body["creationPayload"] = item.creation_payload
        try:
            return str(self._naming(item.key, "POST", f"{self._url}/items", body)["id"])
        except Unconfirmed:
            turns = patiently(SETTLING_SECONDS, f"the creation of {item.key}")
            return next(filter(None, (self.find(item.type, item.name) for _ in turns)))

    def relabel(self, item_id: str, item: SourceItem) -> None:
        body = {"displayName": item.name, "description": item.description}
        self._naming(item.key, "PATCH", f"{self._url}/items/{item_id}", body)

    def rename(self, item_id: str, name: str) -> None:
        self._naming(name, "PATCH", f"{self._url}/items/{item_id}", {"displayName": name})

    def _naming(self, key: str, method: str, path: str, body: dict[str, Any]) -> Any:
        turns = patiently(SETTLING_SECONDS, f"the name of {key}")
        while True:
            turn = next(turns)
            try:
                return self._service.write(method, path, body, result=method == "POST")
            except FabricError as error:
                if error.reason != "ItemDisplayNameNotAvailableYet":
                    raise
            if not turn:
                self._log(f"{key}: waiting for Fabric to release the name of a deleted item")

    def find(self, kind: str, name: str) -> str | None:
        """An item's ID, from a fresh listing."""
        for entry in self._service.listed(f"{self._url}/items"):
            if (entry["type"], _name(entry)) == (kind, name):
                return str(entry["id"])
        return None

    def move(self, item_id: str, folder: str) -> None:
        body = self._folder_field("targetFolderId", folder)
        self._service.write("POST", f"{self._url}/items/{item_id}/move", body)

    def define(self, item_id: str, kind: str, definition: Parts) -> bool:
        """Returns whether Fabric confirmed that the definition is in place."""
        body = {"definition": _encoded(kind, definition)}
        try:
            self._service.write("POST", f"{self._url}/items/{item_id}/updateDefinition", body)
        except Unconfirmed:
            return False
        return True

    def wait_for_publish(self, item_id: str) -> str:
        """How an environment's last publish ended. Until then it takes no change."""
        turns = patiently(OPERATION_SECONDS, f"the publish of the Environment {item_id}")
        while True:
            next(turns)
            details = self.properties("Environment", item_id).get("publishDetails") or {}
            state = str(details.get("state")).lower()
            if state not in ("running", "waiting", "cancelling"):
                return state

    def set_up(self, item_id: str, item: SourceItem) -> None:
        """The calls without which a definition has no effect."""
        write = self._service.write
        if item.type == "Environment" and item.parts:
            self._log(f"{item.key}: publishing, which can take many minutes")
            with suppress(Unconfirmed):
                write("POST", f"{self._url}/environments/{item_id}/staging/publish", beta="False")
            # The call may also answer 200, with the publish still under way.
            if (state := self.wait_for_publish(item_id)) in ("failed", "cancelled"):
                raise LelyError(f"its publish ended as {state}; its page in Fabric says why")
        if item.setup.value_set:
            body = {"properties": {"activeValueSetName": item.setup.value_set}}
            write("PATCH", f"{self._url}/VariableLibraries/{item_id}", body)
        data_sources = f"{self._url}/items/{item_id}/connections"
        if item.setup.connections and self._service.listed(data_sources):
            for connection_id in item.setup.connections:
                path = f"{self._url}/semanticModels/{item_id}/bindConnection"
                write("POST", path, {"connectionBinding": self.binding(connection_id)})

    def delete(self, collection: str, object_id: str) -> None:
        url = f"{self._url}/{collection}"
        try:
            self._service.write("DELETE", f"{url}/{object_id}")
        except Unconfirmed:
            turns = patiently(SETTLING_SECONDS, f"the deletion of {object_id}")
            while any(entry["id"] == object_id for entry in self._service.listed(url)):
                next(turns)
        except FabricError as error:
            if error.reason not in ("ItemNotFound", "FolderNotFound"):
                raise


def _name(entry: dict[str, Any]) -> str:
    return kinds.composed(entry["displayName"])


def _logical_id(definition: Parts) -> str:
    match = re.search(
        rf'"logicalId"\s*:\s*"({GUID.pattern})'.encode(), definition.get(PLATFORM, b"")
    )
    return match[1].decode().lower() if match else ZERO


def _decoded(entries: list[dict[str, str]]) -> dict[str, bytes]:
    return {kinds.composed(entry["path"]): b64decode(entry["payload"]) for entry in entries}


def _encoded(kind: str, definition: Parts) -> dict[str, Any]:
    def place(path: str) -> tuple[bool, bool, str]:
        """A notebook fails to convert unless its content comes before its other parts."""
        is_content = path.startswith("notebook-content.") or path.endswith(".ipynb")
        return path != PLATFORM, not is_content or "/" in path, path

    entries = [
        {
            "path": path,
            "payload": b64encode(definition[path]).decode(),
            "payloadType": "InlineBase64",
        }
        for path in sorted(definition, key=place)
    ]
    form = kinds.format_of(kind, definition)
    return {"parts": entries, **({"format": form} if form else {})}
