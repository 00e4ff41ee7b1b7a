"""The project's own code, which a plan is held to whether git tracks it or not.

That is the files of its step classes and extensions, each script that their options name, and
whatever those in turn import or name. It is found by reading, so a branch not taken counts too.
"""

import ast
import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from lely.project.loading import Project
from lely.project.registry import file_of

_SCRIPT_SUFFIXES = re.compile(r"\.(py|sh|bash|zsh|ps1|js|mjs|ts|rb|pl|r|sql)", re.IGNORECASE)
#: The files that a program runs without being given their names.
_IMPLIED = {"make": ("Makefile", "makefile", "GNUmakefile"), "just": ("justfile", "Justfile")}
_PATH_LIKE = re.compile(r"[\w@+./-]{1,300}")
_MAX_SEARCHED_BYTES = 1 << 20


def code_digests(project: Project) -> dict[str, str]:
    root = project.root.resolve()
    providers = {step.uses: step.provider for step in project.steps}
    owners = {**project.extensions, **{uses: provider.cls for uses, provider in providers.items()}}
    found = {
        file.resolve()
        for spec, owner in owners.items()
        for cls in (owner, *getattr(owner, "__mro__", ()))
        if (file := file_of(cls))
        and ((cls is owner and spec.startswith(".")) or _is_own(file.resolve(), root))
    }
    texts: set[str] = set()
    for step in project.steps:
        written = step.written.plain
        texts.update(_texts(written))
        programs = (Path(name) for name in step.provider.programs(written) if "/" in name)
        found.update(
            file
            for path in programs
            if (root / path).is_relative_to(root) and (file := _reached(root / path, root))
        )
    found.update(_scripts_named(texts, [root], root))
    unread = list(found)
    while unread:
        new = set(_used_by(unread.pop(), root)) - found
        found |= new
        unread += new
    return digests(root, sorted(Path(os.path.relpath(file, root)).as_posix() for file in found))


def digests(root: Path, paths: Iterable[str]) -> dict[str, str]:
    """The SHA-256 of each of these files that can be read."""
    found = {}
    for path in paths:
        if os.access(root / path, os.R_OK) and (root / path).is_file():
            with (root / path).open("rb") as file:
                found[path] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def _is_own(file: Path, root: Path) -> bool:
    """In the project's folder, and not in an environment that was installed there."""
    return file.is_relative_to(root) and not _is_installed(file, root)


def _is_installed(file: Path, root: Path) -> bool:
    return any(
        folder.name in ("site-packages", "node_modules") or (folder / "pyvenv.cfg").exists()
        for folder in file.parents
        if not root.is_relative_to(folder)
    )


def _reached(path: Path, root: Path) -> Path | None:
    """The file that a relative path names, even beside the project's folder."""
    if not os.path.isfile(path):  # noqa: PTH113  (it takes a name of any length)
        return None
    # Where a link leaves the project, its own name is the one that is the same on every machine.
    file = path.resolve() if path.resolve().is_relative_to(root) else Path(os.path.normpath(path))
    return file if file.is_file() and not _is_installed(file, root) else None


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _scripts_named(texts: Iterable[str], folders: list[Path], root: Path) -> Iterator[Path]:
    # `$(dirname "$0")/lib.sh` and `$HERE/lib.sh` name a neighbour too.
    words = {word for text in texts for word in (text, *_PATH_LIKE.findall(text))}
    words |= {word.partition("/")[2] for word in words}
    modules = {word.replace(".", "/") for word in words if "." in word or "-m" in words}
    words |= {module + end for module in modules for end in (".py", "/__main__.py", "/__init__.py")}
    implied = {name for word in words & _IMPLIED.keys() for name in _IMPLIED[word]}
    for folder in folders:
        present = {".", "..", *(entry.name for entry in os.scandir(folder))}
        for word in words | implied:
            file = _reached(folder / word, root) if word.partition("/")[0] in present else None
            if file and (word in implied or _is_script(file)):
                yield file


def _is_script(path: Path) -> bool:
    if path.suffix or not os.access(path, os.R_OK):
        return bool(_SCRIPT_SUFFIXES.fullmatch(path.suffix))
    with path.open("rb") as file:
        return os.access(path, os.X_OK) or file.read(2) == b"#!"


def _used_by(file: Path, root: Path) -> Iterator[Path]:
    if not os.access(file, os.R_OK) or file.stat().st_size > _MAX_SEARCHED_BYTES:
        return
    source = file.read_bytes()
    texts = [source.decode(errors="replace")]
    if file.suffix == ".py":
        try:
            nodes = list(ast.walk(ast.parse(source)))
        except (SyntaxError, ValueError):
            nodes = []
        texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
        yield from _imported(nodes, file, root)
        if (package := file.with_name("__init__.py")).is_file():
            yield package
    yield from _scripts_named(texts, [root, file.parent], root)


def _imported(nodes: list[ast.AST], file: Path, root: Path) -> Iterator[Path]:
    modules = set()
    for node in nodes:
        if isinstance(node, ast.Import):
            modules |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            modules |= {f"{node.module or ''}.{alias.name}".strip(".") for alias in node.names}
    folders = {file.parent, *(folder for folder in file.parents if folder.is_relative_to(root))}
    for module in modules:
        parts = module.split(".")
        for folder in folders if parts[0] not in sys.stdlib_module_names else ():
            for end in range(1, len(parts) + 1):
                stem = folder.joinpath(*parts[:end])
                candidates = (stem.with_suffix(".py"), stem / "__init__.py")
                yield from (path.resolve() for path in candidates if path.is_file())
