"""The files of a definition: as text, without what Fabric rewrites, as a digest and as a diff."""

import copy
import hashlib
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any, TypeAlias

import msgspec
import yaml

from lely.toolkit.masking import mask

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
_DIFF_LINES, _DIFF_WIDTH = 60, 200
#: difflib's time grows with the lines times the changed lines. This much takes about a second.
_DIFF_WORK = 4_000_000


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
    return GUID.sub(lambda found: values.get(found[0].lower(), found[0]), text)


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
    found = _MODEL.search(link)
    return found[1].lower() if found else None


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


def describe(path: str, old: bytes | None, new: bytes | None, *, private: bool) -> Iterator[str]:
    """How a part differs. Approval compares these lines, so digests stand for what is not shown."""
    lines = [] if private else _line_diff(old or b"", new or b"")
    shown = [mask(line)[:_DIFF_WIDTH] for line in lines[:_DIFF_LINES]]
    yield f"{path}: {'added' if old is None else 'removed' if new is None else 'changed'}"
    yield from shown
    if not lines or shown != lines:
        before, after = (digest({path: side or b""})[:12] for side in (old, new))
        yield f"(not shown in full: {before} becomes {after})"


def _line_diff(old: bytes, new: bytes) -> list[str]:
    from difflib import unified_diff

    before, after = text_of(old), text_of(new)
    if before is None or after is None:
        return []
    left, right = before.splitlines(), after.splitlines()
    # Neighbouring pairs, so that repeated and moved lines count as changed too.
    changed = set(pairwise(left)) ^ set(pairwise(right))
    if min(len(left), len(right)) * len(changed) > _DIFF_WORK:
        return []
    return list(unified_diff(left, right, n=1, lineterm=""))[2:]


def yaml_with(text: str, paths: Iterable[Sequence[int | str]], value: Any) -> str:
    """The document with this value at each path. The rest keeps its spelling, such as `1.10`."""

    def replaced(node: Any, path: Sequence[int | str]) -> Any:
        if not path:
            return yaml.SafeDumper(io.StringIO(), sort_keys=False).represent_data(value)
        node = copy.copy(node)  # an alias shares it with another place
        if isinstance(node, yaml.SequenceNode):
            items = enumerate(node.value)
            node.value = [replaced(it, path[1:]) if at == path[0] else it for at, it in items]
        elif isinstance(node, yaml.MappingNode):
            node.value = list(node.value)
            yaml.SafeLoader("").flatten_mapping(node)
            pairs = {key.value: (key, it) for key, it in node.value}.values()
            node.value = [
                (k, replaced(it, path[1:]) if k.value == path[0] else it) for k, it in pairs
            ]
        return node

    root = reduce(replaced, paths, next(yaml.compose_all(text, yaml.CSafeLoader)))
    return str(yaml.serialize(root, allow_unicode=True))
