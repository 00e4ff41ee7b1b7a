"""Reads a folder of items in Fabric's Git format."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from lely.errors import ConfigError, LelyError, Place, did_you_mean, raise_all
from lely.toolkit.files import read_bytes
from lely_fabric import kinds
from lely_fabric.model import SourceItem
from lely_fabric.parts import PLATFORM, ZERO, is_payload, json_of, json_text, text_of
from lely_fabric.selection import EVERYTHING, Selection

MAX_PART_BYTES = 256 << 20

_VERSION_1 = {"metadata": "item.metadata.json", "config": "item.config.json"}
_PLACEHOLDER_FILE = re.compile(
    r"(?i)(readme|todo|placeholder)(\.txt)?|.*\.md|\.(git)?keep|\.gitignore"
)
_LOCAL = {
    ".pbi",
    ".children",
    ".git",
    "__pycache__",
    ".ipynb_checkpoints",
    ".DS_Store",
    "Thumbs.db",
    "desktop.ini",
}


class _Metadata(msgspec.Struct, rename="camel"):
    type: str
    display_name: str
    description: str | None = None
    creation_payload: dict[str, Any] | None = None


class _Config(msgspec.Struct, rename="camel"):
    logical_id: str | None = None


class _Platform(msgspec.Struct):
    metadata: _Metadata
    config: _Config = msgspec.field(default_factory=_Config)


@dataclass
class Source:
    items: list[SourceItem]
    notes: list[str]


def read_source(
    root: Path, names: Mapping[str, str] | None = None, selection: Selection = EVERYTHING
) -> Source:
    """Every item below the folder. One that cannot be deployed says why in `problems`.

    `names` has the name that an item gets in the workspace, by the key that its files give it.
    """
    items, notes = [], []
    try:
        if (root / PLATFORM).exists():
            raise ConfigError("this is one item; name the folder above it", place=Place(str(root)))
        for directory, folder in _directories(root, ()):
            if _is_placeholder(directory):
                path = directory.relative_to(root).as_posix()
                notes.append(f"{path} holds no definition, so it is passed over")
            else:
                items.append(_item(root, directory, folder))
    except OSError as error:
        message = f"cannot read the folder of items: {error.strerror}"
        raise ConfigError(message, place=Place(str(error.filename))) from None
    items = [
        replace(item, excluded=not selection.includes(item.key, item.source_key))
        for item in _without_twins([_checked(item) for item in _renamed(items, names or {})])
    ]
    return Source(sorted(items, key=lambda item: (kinds.rank(item.type), item.name)), notes)


def _directories(parent: Path, folder: tuple[str, ...]) -> Iterator[tuple[Path, str]]:
    """Each item's directory, with its workspace folder."""
    for path in sorted(parent.iterdir()):
        if path.name.startswith(".") or not path.is_dir():
            continue
        _require_utf8(path)
        if path.is_symlink():
            raise ConfigError("a folder of items may not be a link", place=Place(str(path)))
        described = (path / PLATFORM).exists() or (path / _VERSION_1["metadata"]).exists()
        # Git leaves the directory of a deleted item behind if it holds ignored files.
        if described or (path.suffix[1:] in kinds.ORDER and any(_files(path))):
            yield path, "/".join(folder)
            if (path / ".children").is_dir():
                yield from _directories(path / ".children", folder)
        else:
            yield from _directories(path, (*folder, kinds.composed(path.name)))


def _is_placeholder(directory: Path) -> bool:
    """An item that has only lost its `.platform` is none: to pass it over would delete it."""
    if (directory / PLATFORM).exists():
        return False
    return all(_PLACEHOLDER_FILE.fullmatch(file.name) for file in _files(directory))


def _renamed(items: list[SourceItem], names: Mapping[str, str]) -> Iterator[SourceItem]:
    keys = {item.key for item in items}
    raise_all(
        ConfigError(f"names: the source has no item '{key}'", suggestion=did_you_mean(key, keys))
        for key in names
        if key not in keys
    )
    for item in items:
        name = kinds.composed(names.get(item.key, item.name))
        if name == item.name:
            yield item
            continue
        parts = dict(item.parts)
        if PLATFORM in parts:
            platform = json_of(parts[PLATFORM])
            platform["metadata"]["displayName"] = name
            parts[PLATFORM] = json_text(platform).encode()
        yield replace(item, name=name, source_name=item.name, parts=parts)


def _checked(item: SourceItem) -> SourceItem:
    refusals = kinds.refusals(item.type, item.name, item.description, item.folder)
    return item if item.problems else replace(item, problems=tuple(refusals))


def _require_utf8(path: Path) -> None:
    if re.search("[\ud800-\udfff]", path.name):
        raise ConfigError(
            f"the name {os.fsencode(path.name)!r} is not UTF-8", place=Place(str(path.parent))
        )


def _files(directory: Path) -> Iterator[Path]:
    for entry in os.scandir(directory):
        if not (entry.name in _LOCAL or entry.name.startswith("._") or entry.name.endswith("~")):
            _require_utf8(path := Path(entry))
            yield from _files(path) if entry.is_dir(follow_symlinks=False) else [path]


def _item(root: Path, directory: Path, folder: str) -> SourceItem:
    path = kinds.composed(directory.relative_to(root).as_posix())
    try:
        parts = dict(_part(root, directory, file) for file in _files(directory))
        platform = _platform(parts)
    except (LelyError, ValueError) as error:
        name, kind = kinds.composed(directory.stem), directory.suffix[1:]
        return SourceItem(kind, name, folder, path=path, problems=(str(error),))
    kind, name = platform.metadata.type, kinds.composed(platform.metadata.display_name)
    description = platform.metadata.description or ""
    logical_id = (platform.config.logical_id or ZERO).lower()
    payload = platform.metadata.creation_payload
    if kind == "Lakehouse" and b'"defaultSchema"' in parts.get("lakehouse.metadata.json", b""):
        payload = {"enableSchemas": True}
    sent = {path: part for path, part in parts.items() if path not in _VERSION_1.values()}
    return SourceItem(
        kind,
        name,
        folder,
        description,
        parts={} if kind in kinds.SHELLS or sent.keys() <= {PLATFORM} else sent,
        logical_id=None if logical_id == ZERO else logical_id,
        path=path,
        creation_payload=payload,
    )


def _part(root: Path, directory: Path, file: Path) -> tuple[str, bytes]:
    path = kinds.composed(file.relative_to(directory).as_posix())
    if file.is_symlink() and not Path(os.path.realpath(file)).is_relative_to(root.resolve()):
        raise ValueError(f"{path} is a link to something outside the folder of items")
    content = read_bytes(file, MAX_PART_BYTES)
    text = None if is_payload(path) else text_of(content)
    return path, content if text is None else text.replace("\r\n", "\n").encode()


def _platform(parts: dict[str, bytes]) -> _Platform:
    try:
        if PLATFORM in parts:
            return msgspec.json.decode(parts[PLATFORM], type=_Platform)
        older = {key: json_of(parts[file]) for key, file in _VERSION_1.items() if file in parts}
        if older:
            return msgspec.convert(older, _Platform)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{PLATFORM} cannot be read: {error}") from None
    raise ValueError(f"it has no {PLATFORM} file")


def _without_twins(items: list[SourceItem]) -> Iterator[SourceItem]:
    """Items that share a name or a logical ID are blocked. Of one name, only one is kept."""
    paths = defaultdict(list)
    for item in items:
        paths["name", item.key.casefold()].append(item.path)
        paths["logicalId", item.logical_id or item.path].append(item.path)
    for item in {item.key: item for item in items}.values():
        marks = ("name", item.key.casefold()), ("logicalId", item.logical_id or item.path)
        twins = (
            f"defined twice: {' and '.join(paths[mark])} have the same {mark[0]}"
            for mark in marks
            if len(paths[mark]) > 1
        )
        yield replace(item, problems=(*item.problems, *twins))
