"""The paths that a config names. This reads the config alone, and imports none of its classes."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from lely.errors import ConfigError
from lely.project.config import ConfigFile, ExtensionEntry, StepEntry, extension_entries
from lely.project.references import Reference, answered, fill
from lely.project.targets import TargetSettings
from lely.toolkit.documents import Node

_SEPARATORS = re.compile(r"""[\s=:,;'"()&|<>]+""")
_LONGEST_PATH = 1000


def source_paths(config: ConfigFile, root: Path) -> list[Path]:
    return [normalised(root / path.value) for path in config.source or ()]


def named_paths(config: ConfigFile, root: Path, settings: TargetSettings | None) -> set[Path]:
    """Each word of the steps and extensions as a relative path, whether it exists or not.

    A glob stands for the folder that it starts in.
    """
    paths = set()
    entries: list[StepEntry | ExtensionEntry] = [*config.steps]
    for entry in entries + extension_entries(config.extensions):
        if entry.uses.value.startswith(("./", "../")):
            paths.add(normalised(root / entry.uses.value.rpartition(":")[0]))
        options = _with_variables(entry.options, settings) if entry.options else None
        cwd = options.get("cwd") if isinstance(options, dict) else None
        folder = root / cwd if isinstance(cwd, str) and not Path(cwd).is_absolute() else root
        for base in {root, folder}:
            paths.update(paths_in(_texts(options), base))
    return paths


def paths_in(texts: Iterable[str], folder: Path) -> Iterator[Path]:
    for word in {word for text in texts for word in (text, *_SEPARATORS.split(text))}:
        start, *glob = re.split(r"[*?\[]", word, maxsplit=1)
        path = start.rpartition("/")[0] if glob else word
        if path and not path.startswith("/") and len(path) < _LONGEST_PATH and "\0" not in path:
            yield normalised(folder / path)


def normalised(path: Path) -> Path:
    """Without `..`, and with links left as they are: a link's name is the same on every machine."""
    return Path(os.path.normpath(path))


def _with_variables(options: Node, settings: TargetSettings | None) -> Any:
    def answer(reference: Reference, node: Node) -> Any:
        if settings and reference.kind in ("var", "target"):
            with suppress(ConfigError):
                return settings.answer(reference, node)
        return "*"  # it may be anything, as a glob may

    return fill(options, lambda node, _: answered(node, answer), []).plain


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
