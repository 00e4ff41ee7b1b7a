"""Making a YAML text say something else, with all that does not change left as it was typed."""

import re
import textwrap
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import yaml

from stevin.specs.yaml_writer import Data, yaml_text

#: Takes a new value and the text that it replaces, and gives the value as it is to be written.
Respell = Callable[[str, str], str]

_DASH = re.compile(r"(?:\s|#.*)*+(-)")


class _Entry(NamedTuple):
    """A key with its value, or an item of a list. In a block it runs to the end of its line."""

    name: Hashable
    start: int
    value: Any
    end: int


def edited_yaml(text: str, document: int, old: Data, new: Data, respell: Respell) -> str:
    """`old` is what the document says. A key that neither `old` nor `new` has is left alone."""
    root: Any = list(yaml.compose_all(text, yaml.CSafeLoader))[document]
    editor = _Editor(text + "\n", respell, _shared_nodes(root))
    start, end = root.start_mark.index, editor.end(root)
    if (middle := editor.merged(root, old, new)) is None:
        raise ValueError("a part of it comes from an alias or a merge key")
    return text[:start] + middle + text[end:]


def _shared_nodes(root: Any) -> set[int]:
    """The ids of the nodes that an alias stands for."""
    seen: set[int] = set()
    shared, waiting = set(), [root]
    while waiting:
        node = waiting.pop()
        if id(node) in seen:
            shared.add(id(node))
        elif isinstance(node, yaml.MappingNode):
            waiting += (value for _, value in node.value)
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value
        seen.add(id(node))
    return shared


def _identity(item: Data) -> Hashable:
    return item.get("name") or item.get("principal") or repr(item)


def _by_name(data: Any) -> dict[Hashable, Any]:
    return data if isinstance(data, dict) else {_identity(item): item for item in data}


def _is_block(node: Any) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


class _Editor:
    def __init__(self, text: str, respell: Respell, shared: set[int]) -> None:
        self.text, self.respell, self.shared = text, respell, shared

    def end(self, node: Any) -> int:
        """YAML counts the blank lines and comments after a block as part of it. This does not."""
        if _is_block(node):
            return self.entries(node)[-1].end
        start = node.start_mark.index
        return int(start + len(self.text[start : node.end_mark.index].rstrip()))

    def entries(self, node: Any) -> list[_Entry]:
        found, at = [], node.start_mark.index
        for number, item in enumerate(node.value):
            key, value = item if isinstance(item, tuple) else (None, item)
            start = (key or value).start_mark.index
            if _is_block(node) and not key:
                dash = _DASH.search(self.text, at)
                start = dash.start(1) if dash else start
            at = max(self.end(value), start)  # an alias has the place of its anchor
            if _is_block(node):
                at = self.text.index("\n", at)
            found.append(_Entry(key.value if key else number, start, value, at))
        return found

    def merged(self, node: Any, old: Any, new: Any) -> str | None:
        """The new text of a collection, or None if it has to be written anew."""
        if not (old and new and type(old) is type(new) and _has_form_of(node, old)):
            return None
        was, now, entries = _by_name(old), _by_name(new), self.entries(node)
        if isinstance(old, list):
            entries = [entry._replace(name=name) for entry, name in zip(entries, was, strict=True)]
        written = {entry.name for entry in entries}
        if any(name not in written and now.get(name) != value for name, value in was.items()):
            return None
        following: dict[Hashable, list[Hashable]] = {}
        before = None
        for name in now:
            if name in written:
                before = name
            elif name not in was:
                following.setdefault(before, []).append(name)

        column = entries[0].start - self.text.rfind("\n", 0, entries[0].start) - 1
        gap = "\n" + " " * column if _is_block(node) else ", "

        def fresh(name: Hashable, like: Any = None) -> str:
            data = {name: now[name]} if isinstance(new, dict) else [now[name]]
            if not _is_block(node):
                return yaml_text(data, flow=True).strip()[1:-1]
            text = yaml_text(data, open_items=_is_block(like)).removesuffix("\n")
            return textwrap.indent(text, " " * column).lstrip()

        sibling = entries[0].value if isinstance(new, list) else None
        body, at = "".join(gap + fresh(n, sibling) for n in following.get(None, ())), None
        for entry in entries:
            name, lead = entry.name, gap if at is None else self.text[at : entry.start]
            at = entry.end
            if name in was and name not in now:
                body += lead.rstrip() if "#" in lead else ""
                continue
            if name not in now or (name in was and was[name] == now[name]):
                body += lead + self.text[entry.start : at]
            elif id(entry.value) in self.shared:
                raise ValueError("a part of it is behind a YAML anchor, so edit that by hand")
            else:
                value, rest = entry.value, self.text[self.end(entry.value) : at]
                if (inner := self.merged(value, was.get(name), now[name])) is not None:
                    body += lead + self.text[entry.start : value.start_mark.index] + inner + rest
                else:
                    if isinstance(now[name], str) and isinstance(value.value, str):
                        now = {**now, name: self.respell(now[name], value.value)}
                    first, newline, others = fresh(name).partition("\n")
                    body += lead + first + rest + newline + others
            body += "".join(gap + fresh(n, sibling) for n in following.get(name, ()))
        opening = self.text[node.start_mark.index : entries[0].start]
        return opening + body.lstrip(", \n") + self.text[at : self.end(node)]


def _has_form_of(node: Any, data: Any) -> bool:
    if isinstance(data, dict):
        return isinstance(node, yaml.MappingNode) and bool(node.value)
    return (
        isinstance(node, yaml.SequenceNode)
        and isinstance(data, list)
        and all(isinstance(item, dict) for item in data)
        and len(node.value) == len(_by_name(data))
    )
