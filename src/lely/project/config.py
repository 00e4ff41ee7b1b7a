"""Finding and reading `lely.yml`, or `[tool.lely]` in `pyproject.toml`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

from lely.errors import ConfigError, Place
from lely.project.includes import with_includes
from lely.toolkit.documents import Located, Node, load_yaml, parse_toml, read, shape_of
from lely.toolkit.files import read_bytes, shown
from lely.toolkit.targets import VARIABLE_NAME

YAML_NAME = "lely.yml"
TOML_NAME = "pyproject.toml"
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_NAME_RULE = "Use letters, digits, _ and -, and start with a letter or _."
_MAX_TIMEOUT = 30 * 24 * 3600


@dataclass(frozen=True)
class StepEntry:
    #: A plugin's name, `./file.py:Class` or `package.module:Class`.
    uses: Located[str]
    #: What other steps call it. A plugin's plain name is the default.
    name: Located[str] | None = None
    #: The plugin's options.
    options: Node | None = field(default=None, metadata={"key": "with"})
    #: The targets that it runs for, as names or globs. Without this key, all of them.
    targets: tuple[Located[str], ...] | Located[str] | None = None
    #: Seconds that each call of the step may take.
    timeout: float | None = None

    def __post_init__(self) -> None:
        if not NAME.fullmatch(self.step_name):
            if self.name is None:
                raise self.uses.node.error(f"the step that uses '{self.uses.value}' needs a name")
            raise self.name.node.error(
                f"'{self.step_name}' cannot be a step's name",
                _NAME_RULE,
            )
        if self.timeout is not None and not 0 < self.timeout <= _MAX_TIMEOUT:
            raise ValueError(f"'timeout' is in seconds, above 0 and at most {_MAX_TIMEOUT:,}")

    @property
    def step_name(self) -> str:
        return (self.name or self.uses).value

    @property
    def target_list(self) -> tuple[Located[str], ...] | None:
        return (self.targets,) if isinstance(self.targets, Located) else self.targets


@dataclass(frozen=True)
class ExtensionEntry:
    #: An installed extension's name, `./file.py:Class` or `package.module:Class`.
    uses: Located[str]
    #: The extension's options.
    options: Node | None = field(default=None, metadata={"key": "with"})


ExtensionList: TypeAlias = tuple[Located[str] | ExtensionEntry, ...]


def extension_entries(entries: ExtensionList) -> list[ExtensionEntry]:
    return [ExtensionEntry(entry) if isinstance(entry, Located) else entry for entry in entries]


@dataclass(frozen=True)
class Target:
    #: The one workspace URL that this target may reach, or false to never sign in.
    workspace: Located[Literal[False] | str] | None = None
    #: The Databricks profile to sign in with, unless -p names another.
    profile: Located[str] | None = None
    #: Whether destroy is refused.
    protected: bool = False
    #: Values for `${var.NAME}`. They beat those of the top level.
    vars: Mapping[str, Node] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _require_variable_names(self.vars)
        if (
            self.workspace
            and self.workspace.value is not False
            and "${" not in self.workspace.value
        ):
            require_workspace_url(self.workspace.value, self.workspace.node)


def require_workspace_url(url: str, node: Node) -> None:
    if not re.search(r"\w[.:]\w", url):
        raise node.error("'workspace' is a workspace's URL, or false")


def _require_variable_names(variables: Mapping[str, Node]) -> None:
    for name, node in variables.items():
        if not VARIABLE_NAME.fullmatch(name):
            raise ConfigError(
                f"'{name}' cannot be a variable's name", place=node.key_place, suggestion=_NAME_RULE
            )


@dataclass(frozen=True)
class ConfigFile:
    #: The steps, in the order that they run.
    steps: tuple[StepEntry, ...]
    #: The project's name, which every view, comment and record shows.
    name: Located[str] | None = None
    #: Other files of the same form. This file wins over them.
    include: tuple[str, ...] | str = ()
    #: The files and folders that a saved plan is held to. Without this key, the whole repository.
    source: tuple[Located[str], ...] | None = None
    #: Files and folders that builds and steps write code into, which a saved plan is not held to.
    generated: tuple[str, ...] = ()
    #: A folder or a bucket's URL for the lock and the record of runs.
    runs: Located[str] | None = None
    #: Values for `${var.NAME}`. One with no value must come from a target or from --var.
    vars: Mapping[str, Node] = field(default_factory=dict)
    #: The valid targets, as names or globs. Without this key, any name is one.
    targets: Mapping[str, Target | None] | tuple[str, ...] | None = None
    #: Wrappers and policies: installed names, or classes. The first is the outermost.
    extensions: ExtensionList = ()
    #: The config file, and those that it includes.
    files: list[Path] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if not self.steps:
            raise ValueError("'steps' is empty")
        _require_variable_names(self.vars)
        if self.name and not NAME.fullmatch(self.name.value):
            raise self.name.node.error(
                f"'{self.name.value}' cannot be a project's name", _NAME_RULE
            )
        if self.runs and not self.name:
            raise self.runs.node.error(
                "'runs' needs the project to have a 'name'",
                "The name keeps its records apart from those of other projects.",
            )

    @property
    def project_name(self) -> str | None:
        return self.name.value if self.name else None

    @property
    def target_rules(self) -> Mapping[str, Target | None] | None:
        return dict.fromkeys(self.targets) if isinstance(self.targets, tuple) else self.targets

    @cached_property
    def variable_names(self) -> list[str]:
        """Those that the top level or any target declares."""
        targets = filter(None, (self.target_rules or {}).values())
        return sorted({*self.vars, *(name for target in targets for name in target.vars)})


class NoConfig(ConfigError):
    """There is no project here."""


def config_path(config: Path | str | None) -> Path:
    """The file that `-c` means: that file, the one in that folder, or else the nearest upwards."""
    if config and not os.path.isdir(config):  # noqa: PTH112  (it takes any text)
        return Path(config)
    start = Path(config) if config else Path.cwd()
    for folder in [start] if config else [start, *start.parents]:
        if path := config_in(folder):
            return path
    raise (ConfigError if config else NoConfig)(
        f"no {YAML_NAME}, and no [tool.lely] in a {TOML_NAME}, in {start}"
        + ("" if config else " or above it"),
        suggestion="`lely init` writes a project to start from.",
    )


def config_in(folder: Path) -> Path | None:
    paths = configs_in(folder)
    if len(paths) > 1:
        raise ConfigError(
            f"both {YAML_NAME} and [tool.lely] in {TOML_NAME} are here",
            place=Place(str(folder)),
            suggestion="Keep one, or choose with -c.",
        )
    if not paths and (folder / "lely.yaml").is_file():
        place = Place(str(folder / "lely.yaml"))
        raise ConfigError(f"the config must be called {YAML_NAME}", place=place)
    return paths[0] if paths else None


def configs_in(folder: Path) -> list[Path]:
    yaml, toml = folder / YAML_NAME, folder / TOML_NAME
    paths = []
    if yaml.is_file():
        paths.append(yaml)
    if toml.is_file() and _may_be_ours(toml) and _tool_table(toml) is not None:
        paths.append(toml)
    return paths


def _may_be_ours(toml: Path) -> bool:
    """Another tool's pyproject.toml is not parsed, so its faults are not ours to report."""
    try:
        return "lely" in read_bytes(toml).decode()
    except UnicodeDecodeError:
        return True  # the parser says what is wrong with it


def read_config(path: Path) -> ConfigFile:
    document, files = with_includes(path, _load_document)
    config = config_from(document)
    config.files.extend(file.absolute() for file in files)
    return config


def _load_document(path: Path) -> Node:
    root = _tool_table(path) if path.name == TOML_NAME else load_yaml(path)
    if root is None or root.value is None:
        raise ConfigError("there are no lely steps in this file", place=Place(shown(path)))
    return root


def config_from(root: Node) -> ConfigFile:
    if isinstance(root.value, dict):  # `x-` keys only hold anchors
        root = root.holding({k: v for k, v in root.value.items() if not k.startswith("x-")})
    config: ConfigFile = read(shape_of(ConfigFile), root)
    return config


def _tool_table(path: Path) -> Node | None:
    tool = parse_toml(read_bytes(path), shown(path)).value.get("tool")
    return tool.value.get("lely") if tool and isinstance(tool.value, dict) else None
