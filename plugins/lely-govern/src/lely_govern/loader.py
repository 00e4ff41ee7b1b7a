"""Finding the files for a target, and reading them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lely.errors import ConfigError, LelyError, Place, did_you_mean, raise_all
from lely.toolkit.documents import Node, Reader, load_yaml, shape_of
from lely.toolkit.files import entries, shown
from lely_govern.files import Masking, Platform, Rbac, Taxonomy, Workspace

_GOVERNANCE = {"rbac": Rbac, "taxonomy": Taxonomy, "masking": Masking}
_VARIABLE = re.compile(r"\$\$\{|\$\{(?:env:(\w+)\})?")


def load(folder: Path, workspace: Path, env: Mapping[str, str]) -> Platform:
    """Read one workspace file and the governance files, and raise all their problems together."""
    reader = Reader()
    parts = {"workspace": _section(workspace, "workspace", Workspace, env, reader)}
    files = yaml_files(folder / "governance")
    absent = _GOVERNANCE.keys() - {path.stem.lower() for path in files}
    for path in entries(folder / "governance"):
        key = path.name.lower().partition(".")[0]
        if path in files and path.stem.lower() in _GOVERNANCE and key not in parts:
            parts[key] = _section(path, key, _GOVERNANCE[key], env, reader)
        elif path in files or key in absent:  # to pass it over would leave its columns unmasked
            known = "The governance files are rbac.yml, taxonomy.yml and masking.yml, one of each."
            reader.problems.append(_error(path, "this file would not be read", known))
    raise_all(reader.problems)
    return Platform(**parts)


def workspace_files(folder: Path) -> list[Path]:
    if files := yaml_files(folder / "workspaces"):
        return files
    suggestion = "Write one, or let `lely govern generate` describe what exists."
    raise _error(folder / "workspaces", "there is no workspace file here", suggestion)


def workspace_file(folder: Path, target: str) -> Path:
    """A lone file serves every target. With several, `prod` uses prod.yml, or `name: prod`."""
    files = workspace_files(folder)
    named = [path for path in files if path.stem.lower() == target.lower()]
    if not named and len(files) > 1:
        named = [path for path in files if _name_in(path).lower() == target.lower()]
    if len(candidates := named or files) == 1:
        return candidates[0]
    raise _error(
        folder / "workspaces",
        f"exactly one file must be called {target}.yml or say `name: {target}`",
        did_you_mean(target, (path.stem for path in files)),
    )


def _name_in(path: Path) -> str:
    match load_yaml(path).plain:
        case {"workspace": {"name": name}}:
            return str(name)
    return ""


def yaml_files(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in (".yml", ".yaml")]


def _error(path: Path, message: str, suggestion: str | None) -> ConfigError:
    return ConfigError(message, place=Place(shown(path)), suggestion=suggestion)


def _section(path: Path, key: str, cls: type, env: Mapping[str, str], reader: Reader) -> Any:
    """The one key of a file. Beside it, `x-` keys may hold anchors."""
    try:
        root = load_yaml(path)
        keys = root.value if isinstance(root.value, dict) else ()
        if [name for name in keys if not name.startswith("x-")] != [key]:
            raise root.error(f"this file must have the one top-level key '{key}'")
    except LelyError as error:
        reader.problems.append(error)
        return None
    return reader.read(shape_of(cls), _expanded(root.value[key], env, reader.problems))


def _expanded(node: Node, env: Mapping[str, str], problems: list[LelyError]) -> Node:
    """With `${env:NAME}` filled in, and without the keys that are left blank."""

    def variable(match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        if not match[1]:
            problems.append(node.error("a variable is written ${env:NAME}", "$${ gives ${."))
        elif not env.get(match[1]):
            problems.append(node.error(f"the environment variable {match[1]} is not set"))
        return env.get(match[1] or "") or "unset"

    match node.value:
        case str() if "${" in node.value:
            text = _VARIABLE.sub(variable, node.value)
            return node.holding(text, text)
        case list():
            return node.holding([_expanded(item, env, problems) for item in node.value])
        case dict():
            return node.holding(
                {
                    key: _expanded(item, env, problems)
                    for key, item in node.value.items()
                    if item.value is not None or key in ("masking", "strategy")
                }
            )
    return node
