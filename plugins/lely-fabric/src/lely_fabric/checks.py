"""What is wrong, or looks wrong, in an item's parts once they are rewritten for a workspace."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from lely_fabric import kinds, parts
from lely_fabric.model import SourceItem
from lely_fabric.parts import GUID, REPORT_LINK, ZERO, json_of, objects_in

_NOTEBOOK = re.compile(r"notebook-content\.(py|sql|scala|r)")
_HEADING = re.compile(r"\s*(#|--|//) (Fabric|Synapse Analytics) notebook source")
_META = re.compile(r"^(?:#|--|//) META (\{\s*^(?:(?:#|--|//) META .*\n?)+)", re.M)
_WORKSPACE_KEYS = ("workspaceId", "workspace", "default_lakehouse_workspace_id")
_ITEM_KEYS = ("notebookId", "artifactId", "itemId", "environmentId", "default_lakehouse")
#: A key in JSON, in JSON inside a string, or in Power Query, with the ID that it holds.
_KEYED_ID = re.compile(
    rf"\b({'|'.join((*_WORKSPACE_KEYS, *_ITEM_KEYS))}|lakehouseId|warehouseId|dataflowId"
    rf"|semanticmodelid|pbiModelDatabaseName)[\\\"]*\s*[:=]\s*[\\\"]*({GUID.pattern})"
)
_ONELAKE_URL = re.compile(
    rf"(?:abfss://({GUID.pattern})@onelake\.[\w.]+|//onelake\.[\w.]+/({GUID.pattern}))"
    rf"(?:/({GUID.pattern}))?"
)


def faults(path: str, text: str, is_known: Callable[[str], bool]) -> Iterator[str]:
    """Why Fabric would refuse a part. `is_known` says whether an ID is of an item here."""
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
    for entry in objects_in(documents):
        for key, item_id in _local_ids(entry):
            if not is_known(item_id):
                yield f"{key} {item_id} is no item of the source or the workspace"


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


def pointers(text: str) -> dict[str, str]:
    """The IDs that stand where an item or a workspace is named, each with what it is there."""
    roles = {guid.lower(): key for key, guid in _KEYED_ID.findall(text)}
    for in_abfss, in_https, item_id in _ONELAKE_URL.findall(text):
        roles.setdefault((in_abfss or in_https).lower(), "OneLake workspace")
        if item_id:
            roles.setdefault(item_id.lower(), "OneLake item")
    return roles


def original_id(logical_id: str) -> str:
    """A logical ID is often the item's first ID with its groups reversed. That is no contract."""
    digits = logical_id.replace("-", "")
    return "-".join(
        (digits[24:], digits[20:24], digits[16:20], digits[12:16], digits[8:12] + digits[:8])
    )


def unreadable(item: SourceItem) -> Iterator[str]:
    if item.type in kinds.NEVER_EMPTY and not (item.parts or item.problems):
        yield "it has no definition files"
    for path, content in item.parts.items():
        is_text = _NOTEBOOK.fullmatch(path) or path.endswith((*parts.JSON_SUFFIXES, ".tmdl"))
        if is_text and not parts.is_payload(path) and parts.text_of(content) is None:
            yield f"{path}: it is neither UTF-8 nor UTF-16; save it as UTF-8"
