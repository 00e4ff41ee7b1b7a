"""A project's extensions: those that `LELY_EXTENSIONS` names, and then those of its config."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lely.errors import ConfigError, LelyError, Place, raise_all
from lely.model import Secret
from lely.project import registry
from lely.project.config import ExtensionEntry, ExtensionList, extension_entries
from lely.project.options import OptionReader, config_hash
from lely.project.plugin_errors import as_error
from lely.project.provider import check_extension, options_shape
from lely.project.references import Reference, answered, fill, pending
from lely.toolkit.documents import Node, Record, node_of, parse_yaml, read, shape_of

VARIABLE = "LELY_EXTENSIONS"


@dataclass(frozen=True)
class Extension:
    uses: str
    instance: object
    #: A hash of its options as they are written, if it has any.
    config_hash: str | None
    from_config: bool


def enforced_entries() -> list[ExtensionEntry]:
    """Names with commas or spaces between them, or a YAML list like the config's."""
    text = os.environ.get(VARIABLE, "").strip()
    if text.startswith(("[", "- ")):
        node = parse_yaml(os.fsencode(text), VARIABLE)
    else:
        node = node_of(text.replace(",", " ").split(), Place(VARIABLE))
    return extension_entries(read(shape_of(ExtensionList), node))


def load_extensions(
    entries: Iterable[ExtensionEntry], root: Path, problems: list[LelyError]
) -> list[Extension]:
    """The outermost first. The enforced ones are imported before any code of the project."""
    enforced = enforced_entries()
    enforced_names = {entry.uses.value for entry in enforced}
    # A config that lists an enforced extension again cannot give it other options.
    own = [entry for entry in entries if entry.uses.value not in enforced_names]
    extensions: dict[str, Extension] = {}
    for entry in enforced + own:
        uses = entry.uses.value
        try:
            if uses in extensions:
                raise ConfigError(f"'{uses}' is listed twice")
            extensions[uses] = _load(entry, root, from_config=uses not in enforced_names)
        except LelyError as error:
            error.place = error.place or entry.uses.node.place
            problems.append(error)
    return list(extensions.values())


def _load(entry: ExtensionEntry, root: Path, *, from_config: bool) -> Extension:
    uses = entry.uses.value
    loaded = registry.load(uses, registry.EXTENSIONS, root, absolute_paths=not from_config)
    arguments, options_hash = [], None
    if isinstance(loaded, type) and hasattr(loaded, "Options"):
        shape = options_shape(loaded.Options)
        written = entry.options or entry.uses.node.holding({})
        values = _written_values(shape, written, root)
        options_hash = config_hash(uses, None, values, root) if values else None
        arguments.append(_options(shape, written, root))
    elif entry.options:
        raise entry.options.error(f"'{uses}' takes no options")
    try:
        instance = loaded(*arguments) if isinstance(loaded, type) else loaded
    except Exception as error:
        raise as_error(error, filter(None, [registry.file_of(loaded)])) from error
    check_extension(instance)
    return Extension(uses, instance, options_hash, from_config)


def _written_values(shape: Record, written: Node, root: Path) -> dict[str, Any]:
    def check(reference: Reference, node: Node, label: str) -> None:
        if reference.kind != "env":
            raise node.error(
                f"an extension's options cannot hold {reference}",
                "Its hooks get the target as ctx.target.",
            )

    reader = OptionReader(root, _no_link)
    filled = fill(written, lambda node, label: pending(node, label, check), reader.problems)
    values = shape.read_fields(filled, reader)
    raise_all(reader.problems)
    return values


def _options(shape: Record, written: Node, root: Path) -> Any:
    def answer(reference: Reference, node: Node) -> Secret:
        if reference.name not in os.environ:
            raise _NotSet(reference.name)
        return Secret(os.environ[reference.name])

    def filled(node: Node, label: str) -> Node:
        try:
            return answered(node, answer)
        except _NotSet as unset:
            return node.holding(_UnsetSecret(str(unset)))

    reader = OptionReader(root, _no_link)
    return read(shape, fill(written, filled, reader.problems), reader)


def _no_link(name: str, node: Node) -> str:
    raise node.error("an extension's options cannot name a step")


class _NotSet(Exception):
    pass


class _UnsetSecret(Secret):
    """It fails only when it is used, so a plan does not need the secret of a notifier."""

    __slots__ = ("_variable",)

    def __init__(self, variable: str) -> None:
        super().__init__()
        self._variable = variable

    def reveal(self) -> str:
        raise LelyError(f"the environment variable {self._variable} is not set")
