"""A copy of a bundle with edited config files, for what the CLI has no flag to ask."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lely.toolkit.files import read_bytes

CONFIG_FILES = ("databricks.yml", "databricks.yaml", "bundle.yml", "bundle.yaml")

_ACTIVE_RUNS = re.compile(rb"""(fail_on_active_runs["']?\s*:\s*)(["']?\$\{.*?\}["']?|[^\s,}]+)""")


def edited_config(
    root: Path, includes: Sequence[str], edit: Callable[[bytes], bytes]
) -> dict[Path, bytes]:
    """The config files that `edit` changes, with their new content."""
    edited = {}
    for name in (*CONFIG_FILES, *includes):
        path = Path(os.path.normpath(root / name))
        if path.is_file() and (new := edit(old := read_bytes(path))) != old:
            edited[path] = new
    return edited


def without_the_check_for_active_runs(config: bytes) -> bytes:
    return _ACTIVE_RUNS.sub(rb"\1false", config)


@contextmanager
def mirrored(root: Path, edited: Mapping[Path, bytes]) -> Iterator[Path]:
    """The bundle's folder in a tree of links to the real files. Only `edited` are its own.

    It starts at the repository's root, since a bundle can use files above its folder.
    """
    repository = next((up for up in (root, *root.parents) if (up / ".git").exists()), root.parent)
    top = Path(os.path.commonpath([repository, *edited]))
    folders = {root, *root.parents, *(up for path in edited for up in path.parents)}
    with TemporaryDirectory(prefix="lely-bundle-") as private:
        copy = Path(private).resolve() / (top.name or "root")
        for folder in sorted(folder for folder in folders if folder.is_relative_to(top)):
            (copy / folder.relative_to(top)).mkdir()
            for path in folder.iterdir():
                if path in edited:
                    (copy / path.relative_to(top)).write_bytes(edited[path])
                elif path not in folders:
                    (copy / path.relative_to(top)).symlink_to(path)
        yield copy / root.relative_to(top)
