"""Importing a project's own files.

Each folder becomes a package with a name of its own, so two `steps.py` never collide. A bare
`import helper` finds the file's neighbour, unless something installed has that name.
"""

import builtins
import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_PREFIX = "_lely_files_"


def import_file(path: Path) -> ModuleType:
    package = _PREFIX + hashlib.sha256(os.fsencode(path.parent)).hexdigest()[:12]
    if package not in sys.modules:
        folder = ModuleSpec(package, None, is_package=True)
        folder.submodule_search_locations = [str(path.parent)]
        sys.modules[package] = importlib.util.module_from_spec(folder)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    name = f"{package}.{path.stem.replace('.', '_')}"
    if name not in sys.modules:
        loader = _Loader(name, str(path))
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def forget_files() -> None:
    """Let the next run in this process see the files as they are then."""
    for name in [name for name in sys.modules if name.startswith(_PREFIX)]:
        del sys.modules[name]
    importlib.invalidate_caches()


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Never from cached bytecode: what runs must be the text that the plan is held to.
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        package = self.name.partition(".")[0]

        def import_or_neighbour(
            name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0
        ) -> ModuleType:
            top = name.partition(".")[0]
            installed = level or top in sys.modules or importlib.util.find_spec(top)
            if installed or not importlib.util.find_spec(f"{package}.{top}"):
                return builtins.__import__(name, scope, local, fromlist, level)
            found = builtins.__import__(f"{package}.{name}", scope, local, fromlist)
            return found if fromlist else sys.modules[f"{package}.{top}"]

        vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_or_neighbour}
        super().exec_module(module)
