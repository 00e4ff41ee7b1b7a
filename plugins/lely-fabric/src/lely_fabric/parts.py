"""The files of a definition: as text, without what Fabric rewrites, and as a digest."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import msgspec

#: Content by path, from the item's folder.
Parts: TypeAlias = Mapping[str, bytes]

PLATFORM = ".platform"
REPORT_LINK = "definition.pbir"
JSON_SUFFIXES = (".json", ".pbir", ".pbism", ".bim", ".ipynb", ".schedules")
ZERO = "00000000-0000-0000-0000-000000000000"
GUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")

_PAYLOAD_FOLDERS = ("Resources/", "StaticResources/", "Libs/", "Libraries/CustomLibraries/")
_EMPTY = (b"", b"[]", b"{}")
_MODEL = re.compile(rf'(?i)(?:semanticmodelid=|pbiModelDatabaseName"\s*:)\W*({GUID.pattern})')
_OWN_WORKSPACE = re.compile(
    rf'((?:"workspaceId|"workspace|"default_lakehouse_workspace_id)\\*"\s*:\s*\\*"'
    rf'|\bworkspaceId\s*=\s*"){ZERO}'
)


def is_payload(path: str) -> bool:
    """Whether the part is a user's own file, which Fabric stores and does not read."""
    return path.startswith(_PAYLOAD_FOLDERS)


def text_of(content: bytes) -> str | None:
    """None for a binary part."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeError:
        return None
    return None if "\0" in text else text


def json_of(text: str | bytes) -> Any:
    """None for what is not JSON."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None


def json_text(document: Any) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False)


def edited(parts: Parts, edit: Callable[[str, str], str]) -> dict[str, bytes]:
    """Pass each text part, with its path, through `edit`. An unchanged one keeps its bytes."""
    result = dict(parts)
    for path, content in parts.items():
        text = None if path == PLATFORM else text_of(content)
        if text is not None and (new := edit(path, text)) != text:
            result[path] = new.encode()
    return result


def swap_ids(text: str, values: Mapping[str, str]) -> str:
    return GUID.sub(lambda match: values.get(match[0].lower(), match[0]), text)


def filled(parts: Parts, values: Mapping[str, str]) -> Parts:
    return edited(parts, lambda _, text: swap_ids(text, values)) if values else parts


def in_workspace(text: str, workspace_id: str) -> str:
    """An all-zero workspace ID means the item's own workspace."""
    return _OWN_WORKSPACE.sub(rf"\g<1>{workspace_id}", text) if ZERO in text else text


def normal(parts: Parts) -> dict[str, bytes]:
    """The parts without anything that Fabric is known to rewrite."""
    forms = ((path, _normal(path, content)) for path, content in parts.items() if path != PLATFORM)
    return {path: form for path, form in forms if form not in _EMPTY or is_payload(path)}


def _normal(path: str, content: bytes) -> bytes:
    text = text_of(content)
    if text is None:
        return content
    if path.endswith(JSON_SUFFIXES) and (document := json_of(text)) is not None:
        if path == REPORT_LINK and isinstance(document, dict):
            document = _with_plain_model(document)
        return msgspec.json.format(msgspec.json.encode(document, order="sorted"))
    text = text.replace("\r\n", "\n")
    if path == "definition/model.tmdl":
        text = re.sub(r"(?m)^(ref .*)?(\n|\Z)", "", text)
    return text.rstrip().encode()


def _with_plain_model(link: dict[str, Any]) -> dict[str, Any]:
    """A connection has several spellings, of which only the model's ID counts."""
    reference = link.get("datasetReference")
    model = model_of(json.dumps(reference))
    return link | {"$schema": None, "datasetReference": model or reference}


def model_of(link: str) -> str | None:
    """The ID of the semantic model that a report's connection names."""
    match = _MODEL.search(link)
    return match[1].lower() if match else None


def digest(parts: Parts) -> str:
    total = hashlib.sha256()
    for path, content in sorted(parts.items()):
        total.update(f"{path}\0{len(content)}\0".encode() + content)
    return total.hexdigest()[:32]


def tokenised(parts: Parts, values: Mapping[str, str]) -> Parts:
    """The reverse of `filled`."""
    for token, value in sorted(values.items()):
        parts = {path: old.replace(value.encode(), token.encode()) for path, old in parts.items()}
    return parts


def fingerprint(parts: Parts, values: Mapping[str, str]) -> str:
    """A digest that stays the same when an item that the parts refer to is created again."""
    return digest(tokenised(parts, values))


def shortcuts(parts: Parts) -> dict[str, Any]:
    """A lakehouse's shortcuts, by PATH/NAME."""
    entries = json_of(parts.get("shortcuts.metadata.json", b""))
    return {
        f"{entry.get('path', '')}/{entry.get('name', '')}".strip("/"): entry
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, dict)
    }


def objects_in(document: Any) -> Iterator[dict[str, Any]]:
    """Every JSON object, at any depth."""
    waiting = [document]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
