"""The projects of a repository, and which of them a change touches. No project code is loaded."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lely.engine.git import Checkout, is_under
from lely.engine.held_files import is_code, with_neighbours
from lely.engine.records import ProjectInfo
from lely.errors import LelyError, UsageError
from lely.project.config import TOML_NAME, YAML_NAME, ConfigFile, configs_in, read_config
from lely.project.named_paths import named_paths, source_paths
from lely.project.targets import TargetSettings
from lely.toolkit.targets import is_glob, matches


def find_projects(folder: Path, changed_since: str | None, target: str | None) -> list[ProjectInfo]:
    """Those in or below the folder. One that cannot be read is listed, so that its plan fails."""
    if not folder.is_dir():
        raise UsageError(f"there is no folder {folder}")
    checkout = Checkout(folder)
    changed = None if changed_since is None else _changed_files(checkout, changed_since)
    configs: dict[Path, ConfigFile | LelyError] = {}
    for root in sorted(set(_folders(checkout))):
        try:
            configs.update({path: read_config(path) for path in configs_in(root)})
        except LelyError as error:
            configs[root / (YAML_NAME if (root / YAML_NAME).exists() else TOML_NAME)] = error
    readable = [config for config in configs.values() if isinstance(config, ConfigFile)]
    included = {file for config in readable for file in config.files[1:]}
    projects = []
    for path, config in configs.items():
        if isinstance(config, LelyError):
            # A file with no steps of its own is not broken if a project includes it.
            is_listed = path not in included and (changed is None or bool(changed))
        else:
            is_listed = _has_target(config, target) and _is_touched(config, checkout, changed)
        if is_listed:
            projects.append(_info(path, config))
    return projects


def _folders(checkout: Checkout) -> Iterator[Path]:
    if checkout.top:
        patterns = [f":(glob)**/{name}" for name in (YAML_NAME, TOML_NAME)]
        listed = checkout.git("ls-files", "-z", "-co", "--exclude-standard", "--", *patterns)
        folders = ((checkout.top / path).parent for path in listed.split("\0")[:-1])
        yield from (folder for folder in folders if folder.is_relative_to(checkout.root))
        return
    for folder, below, files in os.walk(checkout.root):
        skipped = ("node_modules", "site-packages")
        below[:] = [name for name in below if name[0] != "." and name not in skipped]
        if YAML_NAME in files or TOML_NAME in files:
            yield Path(folder)


def _changed_files(checkout: Checkout, ref: str) -> list[str] | None:
    """Since this branch left `ref`, with uncommitted changes. None if everything is new."""
    if not checkout.commit:
        raise UsageError("--changed-since needs a git checkout with a commit")
    if len(ref) >= 40 and not ref.strip("0"):  # what CI systems give for a branch's first push
        return None
    commit = checkout.resolve(ref)
    base = commit and checkout.git("merge-base", commit, "HEAD", may_be_absent=True).strip()
    if not base:
        raise LelyError(
            f"git finds no commit that '{ref}' and this checkout have in common",
            suggestion="Check the name. In CI, fetch the whole history.",
            code="git",
        )
    changed = checkout.git("diff", "--name-only", "--no-renames", "-z", base, "--")
    untracked = checkout.git("ls-files", "-z", "--others", "--exclude-standard")
    return (changed + untracked).split("\0")[:-1]


def _has_target(config: ConfigFile, target: str | None) -> bool:
    return target is None or config.targets is None or matches(target, config.targets)


def _is_touched(config: ConfigFile, checkout: Checkout, changed: list[str] | None) -> bool:
    if changed is None:
        return True
    if config.source is None:
        return bool(changed)
    root = config.files[0].parent
    named = named_paths(config, root, None)
    for name in config.targets or ["default"]:
        with suppress(LelyError):
            target = name.translate(str.maketrans("*?", "00")) if is_glob(name) else name
            named |= named_paths(config, root, TargetSettings(config, target))
    # A script may use its neighbours, and an option's default may name the project's folder.
    scripts = with_neighbours(filter(is_code, named), root)
    paths = {root, *config.files, *source_paths(config, root), *named, *scripts}
    held = checkout.held(set(filter(None, map(checkout.relative, paths))))
    return any(is_under(path, held) for path in changed)


def _info(path: Path, config: ConfigFile | LelyError) -> ProjectInfo:
    folder, file = (Path(os.path.relpath(one)).as_posix() for one in (path.parent, path))
    if isinstance(config, LelyError):
        return ProjectInfo(folder, folder, file, None, str(config))
    targets = None if config.targets is None else tuple(config.targets)
    return ProjectInfo(config.project_name or folder, folder, file, targets)
