"""What `uses:` and `extensions:` name. Nothing is imported until a config asks for it."""

import importlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import importlib_metadata

from lely import __version__
from lely.errors import ConfigError, LelyError, did_you_mean
from lely.project.modules import import_file
from lely.project.plugin_errors import as_error

STEPS = "lely.steps"
EXTENSIONS = "lely.extensions"
COMMANDS = "lely.commands"
STARTERS = "lely.starters"

_DISTRIBUTIONS = {
    "bundle": "lely-bundle",
    "bundle.run": "lely-bundle",
    "stevin": "lely-stevin",
    "govern": "lely-govern",
    "fabric": "lely-fabric",
}


@cache
def _entry_points() -> importlib_metadata.EntryPoints:
    return importlib_metadata.entry_points()


def installed(group: str) -> list[str]:
    return sorted(_entry_points().select(group=group).names)


def load(spec: str, group: str, root: Path, *, absolute_paths: bool = False) -> Any:
    """The object behind an entry point's name, `./file.py:Name` or `package.module:Name`."""
    where, colon, name = spec.rpartition(":")
    if not colon:
        loaded = _load_installed(spec, group)
    elif where.endswith(".py"):
        if not where.startswith(("./", "../", "/") if absolute_paths else ("./", "../")):
            raise ConfigError(f"a file's path starts with ./ or ../, and '{where}' does not")
        loaded = _member(_load_file(where, root), name, where)
    else:
        loaded = _member(_imported(lambda: importlib.import_module(where), where), name, where)
    _require_version(spec, getattr(loaded, "requires_api", None))
    return loaded


def file_of(owner: Any) -> Path | None:
    """The file that defines a class, an instance's class or a module."""
    module = sys.modules.get(getattr(owner, "__module__", ""), owner)
    file = getattr(module, "__file__", None)
    return Path(file).absolute() if file else None


def _load_installed(name: str, group: str) -> Any:
    entries = list(_entry_points().select(group=group, name=name))
    if not entries:
        raise ConfigError(
            f"no installed plugin is called '{name}'",
            suggestion=_advice(name, group),
            code="plugin",
        )
    if len(entries) > 1:
        owners = " and ".join(sorted(entry.dist.name for entry in entries if entry.dist))
        raise ConfigError(
            f"{owners} both offer '{name}'",
            suggestion="Uninstall one, or name the class itself as package.module:Class.",
            code="plugin",
        )
    (entry,) = entries
    for line in (entry.dist and entry.dist.requires) or ():
        if line.lower().startswith("lely"):
            from packaging.requirements import Requirement

            needs = Requirement(line)
            if needs.name.lower() == "lely" and (not needs.marker or needs.marker.evaluate()):
                _require_version(name, str(needs.specifier))
    return _imported(entry.load, entry.value)


def _advice(name: str, group: str) -> str | None:
    if group == STEPS and name in _DISTRIBUTIONS:
        package = _DISTRIBUTIONS[name]
        return f"Install {package}: in a clone of lely, `pip install ./plugins/{package}`."
    if name.endswith(".py"):
        return f"Name the class too: {name}:Class."
    return did_you_mean(name, installed(group))


def _load_file(where: str, root: Path) -> Any:
    path = root / where
    if not os.path.isfile(path):  # noqa: PTH113  (it takes any text)
        folder = path.parent
        neighbours = [file.name for file in folder.glob("*.py")] if os.path.isdir(folder) else []  # noqa: PTH112
        raise ConfigError(f"there is no {where}", suggestion=did_you_mean(path.name, neighbours))
    return _imported(lambda: import_file(path.resolve()), where, path.resolve())


def _imported(import_module: Callable[[], Any], what: str, *files: Path) -> Any:
    try:
        return import_module()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        fault = as_error(error, files)
        message = f"cannot import {what}: {fault.message}"
        raise LelyError(
            message, place=fault.place, suggestion=fault.suggestion, code="plugin"
        ) from error


def _member(module: Any, name: str, where: str) -> Any:
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise ConfigError(f"{where} has no '{name}'", suggestion=did_you_mean(name, classes))
    return getattr(module, name)


def _require_version(name: str, wanted: str | None) -> None:
    if not wanted:
        return
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        fits = SpecifierSet(str(wanted)).contains(__version__, prereleases=True)
    except InvalidSpecifier:
        raise ConfigError(f"'{name}': requires_api is not a version range, like '>=1,<2'") from None
    if not fits:
        raise ConfigError(
            f"'{name}' needs lely {wanted}, and this is lely {__version__}",
            suggestion="Install versions that fit each other.",
            code="plugin",
        )
