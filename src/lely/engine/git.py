"""Asks git which version of the repository a project is in."""

import hashlib
import os
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from lely import process
from lely.engine.records import Source
from lely.errors import LelyError

#: A plan lists this many files at most. Beyond that it lists their folders.
_MOST_LISTED = 5000
_SYMLINK_MODE = "120000"


def is_under(path: str, folders: Collection[str] | None) -> bool:
    """Whether a path from the repository's top is one of these, or in one. None is everything."""
    if folders is None or "." in folders:
        return True
    parts = path.split("/")
    return any("/".join(parts[:end]) in folders for end in range(1, len(parts) + 1))


def differing(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    return sorted({path for path, _ in one.items() ^ other.items()})


class Checkout:
    """The git checkout around a folder, if there is one.

    `plan_file` is left out of all that it reports, so that a plan can be committed and still apply.
    """

    def __init__(self, root: Path, plan_file: Path | None = None) -> None:
        self.root = root.resolve()
        folders = (self.root, *self.root.parents)
        self.top = next((folder for folder in folders if (folder / ".git").exists()), None)
        self._plan_file = plan_file and self.relative(
            plan_file.absolute().parent.resolve() / plan_file.name
        )

    def relative(self, path: Path) -> str | None:
        """The path from the repository's top, or None if it lies outside."""
        inside = self.top is not None and path.is_relative_to(self.top)
        return path.relative_to(self.top).as_posix() if self.top and inside else None

    @property
    def folder(self) -> str | None:
        return self.relative(self.root)

    @cached_property
    def commit(self) -> str | None:
        return self.resolve("HEAD") if self.top else None

    def resolve(self, ref: str) -> str | None:
        arguments = ("--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        return self.git("rev-parse", *arguments, may_be_absent=True).strip() or None

    @cached_property
    def tracked(self) -> dict[str, str]:
        """The mode and id of each file of HEAD."""
        return self._files_of(self.commit) if self.commit else {}

    def uncommitted(self, paths: Collection[str] | None) -> list[str]:
        held = self.held(paths)
        return [path for path in self._uncommitted if is_under(path, held)]

    def source(self, paths: Collection[str] | None) -> Source:
        """HEAD as a plan records it, held to these paths or else to the whole repository."""
        if not self.commit:
            return Source(root=self.folder)
        tree = self.git("rev-parse", f"{self.commit}^{{tree}}").strip()
        if self._plan_file and self._plan_file in self.tracked:
            tree = self._tree_without(tree, self._plan_file)
        return Source(
            tree=tree,
            dirty=bool(self.uncommitted(paths)),
            root=self.folder,
            commit=self.commit,
            paths=None if paths is None else tuple(sorted(paths)),
            files=_summary(self._only(self.tracked, paths)),
        )

    def changed_on(self, branch: str, paths: Collection[str] | None) -> list[str]:
        """The files under these paths in which the branch, as `origin` has it now, differs."""
        ref = f"refs/heads/{branch}"
        tip = self.git("ls-remote", "--exit-code", "origin", ref).split()[0]
        if tip == self.commit:
            return []
        is_shallow = self.git("rev-parse", "--is-shallow-repository").strip() == "true"
        depth = ["--depth=1"] if is_shallow else []
        self.git("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *depth, "origin", ref)
        latest = self._files_of("FETCH_HEAD")
        return differing(self._only(self.tracked, paths), self._only(latest, paths))

    def _files_of(self, commit: str) -> dict[str, str]:
        lines = self.git("ls-tree", "-r", "-z", "--full-tree", commit).split("\0")[:-1]
        return {path: entry for entry, _, path in (line.partition("\t") for line in lines)}

    @cached_property
    def _uncommitted(self) -> list[str]:
        status = self.git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
        return [line[3:] for line in status.split("\0")[:-1] if line[3:] != self._plan_file]

    def _only(self, files: Mapping[str, str], paths: Collection[str] | None) -> dict[str, str]:
        held = self.held(paths)
        return {
            p: entry for p, entry in files.items() if p != self._plan_file and is_under(p, held)
        }

    def held(self, paths: Collection[str] | None) -> set[str] | None:
        """These paths, each submodule or link that one lies in, and where their links lead."""
        if paths is None or self.top is None:
            return None
        held = set(paths)
        for path in paths:
            held.update(str(parent) for parent in Path(path).parents if str(parent) in self.tracked)
        links = {path for path, entry in self.tracked.items() if entry.startswith(_SYMLINK_MODE)}
        while reached := {link for link in links if is_under(link, held)}:
            links -= reached
            targets = (Path(os.path.realpath(self.top / link)) for link in reached)
            held.update(filter(None, map(self.relative, targets)))
        return held

    def _tree_without(self, tree: str, path: str) -> str:
        """Made in an index and an object store of its own, so the repository stays untouched."""
        assert self.top
        objects = self.top / self.git("rev-parse", "--git-path", "objects").strip()
        with tempfile.TemporaryDirectory() as scratch:
            env = {
                "GIT_INDEX_FILE": f"{scratch}/index",
                "GIT_OBJECT_DIRECTORY": scratch,
                "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(objects),
            }
            self.git("read-tree", tree, env=env)
            self.git("update-index", "--force-remove", "--", path, env=env)
            return self.git("write-tree", "--missing-ok", env=env).strip()

    def git(self, *args: str, env: Mapping[str, str] = {}, may_be_absent: bool = False) -> str:
        assert self.top
        settings = {**os.environ, "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", **env}
        result = process.run(
            ["git", *args], self.top, env=settings, hint="Install git.", said=None, check=False
        )
        if result.returncode and not (may_be_absent and result.returncode == 1):
            reason = result.stderr.strip() or f"`git {args[0]}` found nothing"
            raise LelyError(f"git cannot read {self.top}: {reason}", code="git")
        return result.stdout


def _summary(files: Mapping[str, str]) -> dict[str, str]:
    """A digest of each file. Where they are too many, the deepest are grouped by folder."""
    depth = max((path.count("/") for path in files), default=0) + 1
    while len(groups := _grouped(files, depth)) > _MOST_LISTED and depth > 1:
        depth -= 1
    return {
        name: hashlib.sha256("\0".join(f"{p}\0{files[p]}" for p in paths).encode()).hexdigest()[:32]
        for name, paths in groups.items()
    }


def _grouped(paths: Iterable[str], depth: int) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for path in paths:
        parts = path.split("/", depth)
        groups["/".join(parts[:depth]) + ("/" if parts[depth:] else "")].append(path)
    return groups
