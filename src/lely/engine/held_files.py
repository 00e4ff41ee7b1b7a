"""Which files a saved plan is held to. The rule goes by a file's name and place, not its content.

Git holds the tracked files: all of them, or with `source` those under its paths and those that the
steps name. If the project runs code of its own, the plan also has a digest of each code file that
the steps name, and of each untracked one in the same places, whether anything uses it or not.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from lely.engine.git import Checkout
from lely.errors import LelyError
from lely.project.loading import Project
from lely.project.named_paths import named_paths, normalised, paths_in, source_paths
from lely.project.registry import file_of
from lely.project.targets import TargetSettings

CODE_SUFFIXES = ".py .sh .bash .zsh .ps1 .js .mjs .ts .rb .pl .r .sql .mk".split()  # noqa: SIM905
CODE_NAMES = ("makefile", "gnumakefile", "justfile")
#: Folders that tools fill, and files or folders that mark one as an environment, cache or table.
_INSTALLED_FOLDERS = {"site-packages", "node_modules"}
_TOOL_FOLDERS = {".git", ".lely", ".databricks", "__pycache__", *_INSTALLED_FOLDERS}
_MARKERS = {"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "_delta_log"}
_MAX_FOLDERS = 100_000


class HeldFiles:
    def __init__(self, project: Project, settings: TargetSettings, checkout: Checkout) -> None:
        self._project, self._settings, self._checkout = project, settings, checkout
        self._root = checkout.root
        self._generated = {normalised(self._root / path) for path in project.config.generated}

    @cached_property
    def paths(self) -> list[str] | None:
        """What git holds, from the top of the repository. None is all of it."""
        if self._project.config.source is None:
            return None
        configs = [file.parent.resolve() / file.name for file in self._project.config.files]
        held = {*configs, *self._named, *self._places}
        return sorted(filter(None, map(self._checkout.relative, held)))

    def code(self) -> dict[str, str]:
        """The digests, by path from the project's folder."""
        if not (self._scripts or self._programs - {"databricks"}):
            return {}
        files = set(self._scripts)
        for place in self._places:
            files.update(self._untracked_code(place))
        paths = (
            Path(os.path.relpath(f, self._root)).as_posix() for f in self._not_generated(files)
        )
        return digests(self._root, sorted(paths))

    @cached_property
    def _programs(self) -> set[str]:
        steps = self._project.steps
        return {name for step in steps for name in step.provider.programs(step.written.plain)}

    @cached_property
    def _named(self) -> set[Path]:
        """The files and folders that the options name, also by a default."""
        paths = named_paths(self._project.config, self._root, self._settings)
        for step in self._project.steps:
            fields = step.provider.options.fields
            unset = [fields[key] for key in fields.keys() - step.written.value.keys()]
            defaults = [str(f.default) for f in unset if isinstance(f.default, str | Path)]
            paths.update(paths_in(defaults, self._root))
        return set(filter(os.path.exists, paths)) | self._classes | self._program_files

    @cached_property
    def _program_files(self) -> set[Path]:
        relative = [name for name in self._programs if "/" in name and not name.startswith("/")]
        return set(filter(os.path.isfile, (normalised(self._root / name) for name in relative)))

    @cached_property
    def _classes(self) -> set[Path]:
        """The files of the step classes and extensions, and of their bases, in the project."""
        owners: list[object] = [step.provider.cls for step in self._project.steps]
        owners += [extension.instance for extension in self._project.own_extensions]
        classes = [cls for owner in owners for cls in (owner, *getattr(owner, "__mro__", ()))]
        files = {file.resolve() for file in map(file_of, classes) if file}
        return {f for f in files if f.is_relative_to(self._root) and not self._is_installed(f)}

    @cached_property
    def _scripts(self) -> set[Path]:
        named = self._program_files | set(filter(is_code, self._named))
        return {file for file in named if not self._is_installed(file)}

    @cached_property
    def _places(self) -> set[Path]:
        """Where code is looked for."""
        if self._project.config.source is None:
            places = {self._checkout.top or self._root}
        else:
            places = set(source_paths(self._project.config, self._root))
        places |= with_neighbours(self._scripts, self._root)
        folders = (path for path in self._named if not self._root.is_relative_to(path))
        return places | set(filter(os.path.isdir, folders))

    def _untracked_code(self, place: Path) -> Iterator[Path]:
        if os.path.isfile(place) and self._is_untracked_code(place):  # noqa: PTH113
            yield place
        visited: set[str] = set()
        for folder, folders, files in os.walk(place, followlinks=True):
            real = os.path.realpath(folder)
            is_project = self._root.is_relative_to(folder)
            if (
                real in visited
                or Path(folder) in self._generated
                or (self._root.is_relative_to(real) and not is_project)  # a link upwards
                or (not is_project and not _MARKERS.isdisjoint(folders + files))
            ):
                folders.clear()
                continue
            visited.add(real)
            if len(visited) > _MAX_FOLDERS:
                raise LelyError(
                    f"{place} has more than {_MAX_FOLDERS:,} folders to search for code",
                    suggestion="Narrow the project with `source:`, or list some as `generated:`.",
                    code="config",
                )
            folders[:] = sorted(set(folders) - _TOOL_FOLDERS)
            candidates = (Path(folder, name) for name in files if _may_be_code(name))
            yield from filter(self._is_untracked_code, candidates)

    def _is_untracked_code(self, file: Path) -> bool:
        return self._checkout.relative(file) not in self._checkout.tracked and is_code(file)

    def _not_generated(self, files: Iterable[Path]) -> Iterator[Path]:
        return (f for f in files if not any(map(f.is_relative_to, self._generated)))

    def _is_installed(self, file: Path) -> bool:
        return any(
            folder.name in _INSTALLED_FOLDERS or (folder / "pyvenv.cfg").exists()
            for folder in file.parents
            if not self._root.is_relative_to(folder)
        )


def with_neighbours(scripts: Iterable[Path], root: Path) -> set[Path]:
    """A script brings its folder along, since it may use what lies there."""
    places: set[Path] = set()
    for folder in {script.parent for script in scripts}:
        if root.is_relative_to(folder):  # below this one may be other teams' projects
            places.update(filter(is_code, folder.iterdir()))
        else:
            places.add(folder)
    return places


def _may_be_code(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in ("", *CODE_SUFFIXES)  # noqa: PTH122  (faster)


def is_code(path: Path) -> bool:
    if not (_may_be_code(path.name) and os.path.isfile(path) and os.access(path, os.R_OK)):  # noqa: PTH113
        return False
    if path.suffix or path.name.lower() in CODE_NAMES or os.access(path, os.X_OK):
        return True
    with path.open("rb") as file:
        return file.read(2) == b"#!"


def digests(root: Path, paths: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each of these files that can be read."""
    by_path = {}
    for path in paths:
        if os.access(root / path, os.R_OK) and (root / path).is_file():
            with (root / path).open("rb") as file:
                by_path[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return by_path
