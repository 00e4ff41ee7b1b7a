"""`include:`. Several config files become one document, in which the including file wins."""

import os
from collections.abc import Callable
from pathlib import Path

from lely.toolkit.documents import Node
from lely.toolkit.stores import is_url

MAX_DEPTH = 20


def with_includes(path: Path, load: Callable[[Path], Node]) -> tuple[Node, list[Path]]:
    """The merged document, and every file that it was read from."""
    project_folder = path.absolute().parent
    files = [path]

    def read(file: Path, chain: list[Path]) -> Node:
        document = load(file)
        if not isinstance(document.value, dict):
            if file == path:
                return document  # the reader says what is wrong with it
            raise document.error("an included file must be a mapping, like lely.yml")
        if file != path:
            document = _rebased(document, os.path.relpath(file.parent, project_folder))
        merged = document.holding({})
        for entry in _include_entries(document):
            included = Path(os.path.normpath(file.parent / entry.value))
            if not os.path.isfile(included):  # noqa: PTH113  (it takes any text)
                raise entry.error(f"there is no file {entry.value}")
            if included.resolve() in chain:
                raise entry.error(f"{entry.value} includes this file in turn")
            if len(chain) > MAX_DEPTH:
                raise entry.error(f"includes are nested more than {MAX_DEPTH} deep")
            if included not in files:
                files.append(included)
                merged = _merged(merged, read(included, [*chain, included.resolve()]))
        return _merged(merged, document)

    return read(path, [path.resolve()]), files


def _include_entries(document: Node) -> list[Node]:
    include = document.value.get("include")
    if include is None:
        return []
    entries: list[Node] = include.value if isinstance(include.value, list) else [include]
    for entry in entries:
        if not isinstance(entry.value, str):
            raise entry.error("expected the path of a file to include")
    return entries


def _merged(base: Node, over: Node) -> Node:
    merged = {**base.value, **over.value}
    rules: dict[str, Callable[[Node, Node], Node]] = {
        "vars": _merged_mappings,
        "targets": _merged_targets,
        "steps": lambda base, over: _merged_lists(base, over, "name", "uses"),
        "extensions": lambda base, over: _merged_lists(base, over, "uses"),
    }
    for key, merge in rules.items():
        if key in base.value and key in over.value:
            merged[key] = merge(base.value[key], over.value[key])
    return over.holding(merged)


def _merged_mappings(base: Node, over: Node) -> Node:
    if not isinstance(base.value, dict):
        return over
    if over.value is None:  # `prod:` alone must not drop an included `protected`
        return base
    return over.holding(base.value | over.value) if isinstance(over.value, dict) else over


def _merged_targets(base: Node, over: Node) -> Node:
    base, over = _targets_as_mapping(base), _targets_as_mapping(over)
    targets = _merged_mappings(base, over)
    if isinstance(base.value, dict) and isinstance(over.value, dict):
        for name in base.value.keys() & over.value.keys():
            included, own = base.value[name], over.value[name]
            target = targets.value[name] = _merged_mappings(included, own)
            if all(isinstance(one.value, dict) and "vars" in one.value for one in (included, own)):
                target.value["vars"] = _merged_mappings(included.value["vars"], own.value["vars"])
    return targets


def _targets_as_mapping(targets: Node) -> Node:
    if isinstance(targets.value, list) and all(name.text for name in targets.value):
        return targets.holding({name.text: name.holding(None) for name in targets.value})
    return targets


def _merged_lists(base: Node, over: Node, *naming_keys: str) -> Node:
    """The included entries come first. An entry of the same name takes the included one's place."""
    if not (isinstance(base.value, list) and isinstance(over.value, list)):
        return over if isinstance(base.value, list) else base

    def name_of(entry: Node) -> str | None:
        if not isinstance(entry.value, dict):
            return entry.text
        return next((entry.value[key].text for key in naming_keys if key in entry.value), None)

    entries = list(base.value)
    positions = {name_of(entry): position for position, entry in enumerate(entries)}
    positions.pop(None, None)
    for entry in over.value:
        if name_of(entry) in positions:
            entries[positions.pop(name_of(entry))] = entry
        else:
            entries.append(entry)
    return over.holding(entries)


def _rebased(document: Node, folder: str) -> Node:
    """An included file's own paths, made to start from the project's folder."""

    def path(node: Node) -> Node:
        if not isinstance(node.value, str) or is_url(node.value) or node.value.startswith("${"):
            return node
        moved = os.path.normpath(Path(folder, node.value))
        return node.holding(moved, moved)

    def uses(node: Node) -> Node:
        if isinstance(node.value, dict) and "uses" in node.value:
            return node.holding(node.value | {"uses": uses(node.value["uses"])})
        if not (isinstance(node.value, str) and node.value.startswith(("./", "../"))):
            return node
        moved = path(node).value
        moved = moved if moved.startswith("../") else f"./{moved}"
        return node.holding(moved, moved)

    if name := document.value.get("name"):
        raise name.error("an included file cannot have a 'name': each project needs its own")
    keys = dict(document.value)
    rules = {"runs": path, "source": path, "generated": path, "steps": uses, "extensions": uses}
    for key, rebase in rules.items():
        if node := keys.get(key):
            is_list = isinstance(node.value, list)
            keys[key] = node.holding(list(map(rebase, node.value))) if is_list else rebase(node)
    return document.holding(keys)
