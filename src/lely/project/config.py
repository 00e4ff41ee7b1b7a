"""Finding and reading `lely.yml`, or `[tool.lely]` in `pyproject.toml`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from lely.errors import ConfigError, Place
from lely.toolkit.documents import Located, Node, load_yaml, parse_toml, read, shape_of
from lely.toolkit.files import read_bytes, shown

YAML_NAME = "lely.yml"
TOML_NAME = "pyproject.toml"
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_MAX_TIMEOUT = 30 * 24 * 3600


@dataclass(frozen=True)
class StepEntry:
    #: A plugin's name, `./file.py:Class` or `package.module:Class`.
    uses: Located[str]
    #: What other steps call it. A plugin's plain name is the default.
    name: Located[str] | None = None
    #: The plugin's options.
    options: Node | None = field(default=None, metadata={"key": "with"})
    #: The targets that it runs for. Without this key, all of them.
    targets: tuple[Located[str], ...] | Located[str] | None = None
    #: Seconds that each call of the step may take.
    timeout: float | None = None

    def __post_init__(self) -> None:
        if not NAME.fullmatch(self.step_name):
            if self.name is None:
                raise self.uses.node.error(f"the step that uses '{self.uses.value}' needs a name")
            raise self.name.node.error(
                f"'{self.step_name}' cannot be a step's name",
                "Use letters, digits, _ and -, and start with a letter or _.",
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
class Target:
    #: The one workspace URL that this target may reach, or false to never sign in.
    workspace: Literal[False] | str | None = None
    #: Whether destroy is refused.
    protected: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.workspace, str) and not re.search(r"\w[.:]\w", self.workspace):
            raise ValueError("'workspace' is a workspace's URL, or false")


@dataclass(frozen=True)
class ConfigFile:
    #: The steps, in the order that they run.
    steps: tuple[StepEntry, ...]
    #: The valid targets. Without this key, any name is one.
    targets: Mapping[str, Target | None] | tuple[str, ...] | None = None
    #: Wrappers and policies: installed names, or classes. The first is the outermost.
    extensions: tuple[Located[str], ...] = ()

    def __post_init__(self) -> None:
        if not self.steps:
            raise ValueError("'steps' is empty")

    @property
    def target_rules(self) -> Mapping[str, Target | None] | None:
        return dict.fromkeys(self.targets) if isinstance(self.targets, tuple) else self.targets


class NoConfig(ConfigError):
    """There is no project here."""


def find_config(start: Path) -> Path:
    """The nearest config, from `start` upwards."""
    for folder in (start, *start.parents):
        found = configs_in(folder)
        if len(found) > 1:
            raise ConfigError(
                f"both {YAML_NAME} and [tool.lely] in {TOML_NAME} are here",
                place=Place(str(folder)),
                suggestion="Keep one, or choose with -c.",
            )
        if found:
            return found[0]
        if (folder / "lely.yaml").is_file():
            place = Place(str(folder / "lely.yaml"))
            raise ConfigError(f"the config must be called {YAML_NAME}", place=place)
    raise NoConfig(
        f"no {YAML_NAME}, and no [tool.lely] in a {TOML_NAME}, in {start} or above it",
        suggestion="`lely init` writes a project to start from.",
    )


def configs_in(folder: Path) -> list[Path]:
    yaml, toml = folder / YAML_NAME, folder / TOML_NAME
    # Another tool's pyproject.toml is not parsed, so its faults are not ours to report.
    mentions_us = toml.is_file() and re.search(rb"l\0?e\0?l\0?y", read_bytes(toml))  # UTF-16 too
    is_ours = bool(mentions_us) and _tool_table(toml) is not None
    return [yaml] * yaml.is_file() + [toml] * is_ours


def read_config(path: Path) -> ConfigFile:
    root = _tool_table(path) if path.name == TOML_NAME else load_yaml(path)
    if root is None or root.value is None:
        raise ConfigError("there are no lely steps in this file", place=Place(shown(path)))
    return config_from(root)


def config_from(root: Node) -> ConfigFile:
    if isinstance(root.value, dict):  # `x-` keys only hold anchors
        root = root.holding({k: v for k, v in root.value.items() if not k.startswith("x-")})
    config: ConfigFile = read(shape_of(ConfigFile), root)
    return config


def _tool_table(path: Path) -> Node | None:
    tool = parse_toml(read_bytes(path), shown(path)).value.get("tool")
    return tool.value.get("lely") if tool and isinstance(tool.value, dict) else None
