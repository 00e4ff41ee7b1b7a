"""Asks git which version of the repository a project is in."""

import os
import tempfile
from pathlib import Path

from lely import process
from lely.engine.records import Source
from lely.errors import LelyError


def read_source(root: Path, plan_file: Path | None = None) -> Source:
    """The tree of HEAD. The plan file is left out, so that it can be committed and still apply."""
    folder = root.resolve()
    top = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)
    if top is None:
        return Source()
    inside = folder.relative_to(top).as_posix()
    tree = _git(top, "rev-parse", "--verify", "--quiet", "HEAD^{tree}", may_be_absent=True)
    if not tree:
        return Source(root=inside)
    others = ["."]
    plan = plan_file and plan_file.absolute().parent.resolve() / plan_file.name
    if plan and plan.is_relative_to(top):
        path = plan.relative_to(top).as_posix()
        others.append(f":(exclude,literal){path}")
        if _git(top, "--literal-pathspecs", "ls-tree", tree, "--", path):
            tree = _tree_without(top, tree, path)
    dirty = _git(top, "status", "--porcelain", "--untracked-files=no", "--", *others)
    return Source(tree, bool(dirty), inside)


def _tree_without(top: Path, tree: str, path: str) -> str:
    """Made in an index and an object store of its own, so the repository stays untouched."""
    objects = top / _git(top, "rev-parse", "--git-path", "objects")
    with tempfile.TemporaryDirectory() as scratch:
        env = {
            "GIT_INDEX_FILE": f"{scratch}/index",
            "GIT_OBJECT_DIRECTORY": scratch,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": str(objects),
        }
        _git(top, "read-tree", tree, env=env)
        _git(top, "update-index", "--force-remove", "--", path, env=env)
        return _git(top, "write-tree", "--missing-ok", env=env)


def _git(
    top: Path, *args: str, env: dict[str, str] | None = None, may_be_absent: bool = False
) -> str:
    settings = {**os.environ, "GIT_OPTIONAL_LOCKS": "0", **(env or {})}
    result = process.run(["git", *args], top, env=settings, hint="Install git.")
    if result.returncode and not (may_be_absent and result.returncode == 1):
        raise LelyError(f"git cannot read {top}: {result.stderr.strip()}", code="git")
    return result.stdout.strip()
