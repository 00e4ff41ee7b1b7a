"""A step's `with:` as its `Options`, also while some references have no answer."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any

from lely.model import Linked, Secret
from lely.project.references import Pending
from lely.toolkit import documents
from lely.toolkit.documents import Node, OneOf, Reader, SchemaWriter, Shape, Text


class SecretShape(Text):
    label = "secret"
    leniency = 3

    def read(self, node: Node, reader: Reader) -> Secret:
        return node.value if isinstance(node.value, Secret) else Secret(super().read(node, reader))


class LinkShape(Shape):
    label = "step name"

    def read(self, node: Node, reader: Reader) -> Any:
        assert isinstance(reader, OptionReader)
        return reader.link(Text().read(node, reader), node)

    def schema(self, writer: SchemaWriter) -> dict[str, Any]:
        return {"type": "string"}


documents.register(Secret, SecretShape())
documents.register(Linked, LinkShape())


@dataclasses.dataclass(frozen=True)
class _Unbuilt:
    """Stands for a dataclass that cannot be made yet."""

    values: dict[str, Any]


class OptionReader(Reader):
    """`link` answers an option that names a step: with a `Linked`, or with its name for now."""

    def __init__(self, root: Path, link: Callable[[str, Node], Linked | str]) -> None:
        super().__init__(root)
        self._link = link
        self._pending = 0
        #: Each secret that the options hold.
        self.secrets: list[Secret] = []

    def link(self, name: str, node: Node) -> Linked | str:
        linked = self._link(name, node)
        self._pending += isinstance(linked, str)
        return linked

    def read(self, shape: Shape, node: Node) -> Any:
        if isinstance(node.value, Pending):
            return self._read_pending(shape, node)
        value = super().read(shape, node)
        if isinstance(value, Secret):
            self.secrets.append(value)
        return value

    def _read_pending(self, shape: Shape, node: Node) -> str:
        """Check what can be checked, and give the text that the options' hash counts."""
        pending: Pending = node.value
        self._pending += 1
        options = shape.values if isinstance(shape, OneOf) else [shape]
        for_secrets = [isinstance(option, SecretShape) for option in options]
        if pending.is_secret and not any(for_secrets):
            message = "a value from ${env.…} is a secret, and this option does not take one"
            self.problems.append(node.error(message, "For a plain value, use an `env` step."))
        elif all(isinstance(option, LinkShape) for option in options):
            self.problems.append(node.error("expected a step's name, found a reference"))
        elif not (pending.is_whole or shape.textual):
            self.problems.append(node.error(f"expected {shape.label}, found text"))
        # Text around a secret's references may be part of the secret.
        is_secret = pending.is_secret or all(for_secrets)
        return "".join(map(str, pending.references)) if is_secret else pending.written

    def build(self, cls: type, values: dict[str, Any], node: Node) -> Any:
        return _Unbuilt(values) if self._pending else super().build(cls, values, node)


def config_hash(
    uses: str, targets: tuple[str, ...] | None, values: dict[str, Any] | None, root: Path
) -> str:
    """A hash of a step as it is written, which does not depend on any secret's text."""

    def plain(value: Any) -> Any:
        if isinstance(value, Secret):
            return ""
        if isinstance(value, Enum):
            return value.value
        if isinstance(value, Path):
            return (value.relative_to(root) if value.is_relative_to(root) else value).as_posix()
        if isinstance(value, _Unbuilt):
            return value.values
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}

    options = None if values is None else dict(sorted(values.items()))
    text = json.dumps({"targets": targets, "uses": uses, "with": options}, default=plain)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
