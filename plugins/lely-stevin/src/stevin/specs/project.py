"""`stevin.yml`: the targets, and where the specs are."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from lely.errors import ConfigError, Place, UsageError, did_you_mean
from lely.toolkit.documents import Located, parse_yaml, read, shape_of
from lely.toolkit.files import read_bytes
from stevin.model.plans import Aspect

Mode = Literal["additive", "strict"]
FILE_NAMES = ("stevin.yml", "stevin.yaml", "deltaplan.yml", "deltaplan.yaml")
VARIABLE = re.compile(r"\$\$?\{([\w.-]+)\}")


@dataclass(frozen=True)
class TargetEntry:
    #: What `${name}` stands for in the specs.
    vars: Mapping[str, str] = field(default_factory=dict)
    #: A folder of Delta tables, in place of a workspace.
    lakehouse: str | None = None
    #: The SQL warehouse that runs the statements.
    warehouse_id: str | None = None
    #: A profile in ~/.databrickscfg.
    profile: str | None = None
    #: Whether a table of this project that has no spec is kept (additive) or dropped (strict).
    mode: Mode = "additive"
    #: Used when no target is named.
    default: bool = False

    def __post_init__(self) -> None:
        if self.lakehouse and (self.warehouse_id or self.profile):
            raise ConfigError("a target has either a lakehouse, or a warehouse_id and profile")


@dataclass(frozen=True)
class DbtEntry:
    #: dbt's manifest.json. Its models, seeds and snapshots are dbt's.
    manifest: str


@dataclass(frozen=True)
class ProjectFile:
    targets: Mapping[str, Located[TargetEntry | None]] = field(default_factory=dict)
    #: The version of this format.
    version: str = "1"
    #: Marks the tables of this project, so that no other project's strict mode drops them.
    name: str | None = None
    #: Files and folders of specs.
    specs: tuple[str, ...] = ("tables",)
    #: `catalog.schema` for the lock and the record of runs on Databricks.
    history_schema: Located[str] | None = None
    #: The mode of each `catalog.schema` that differs from its target's.
    schemas: Mapping[str, Located[Mode]] = field(default_factory=dict)
    #: `false` leaves an aspect to another tool.
    manage: Mapping[str, Located[bool]] = field(default_factory=dict)
    #: The tool that makes each `catalog.schema.table`. `*` stands for a whole part.
    owned_elsewhere: Mapping[str, Located[str]] = field(default_factory=dict)
    dbt: DbtEntry | None = None


@dataclass(frozen=True)
class Target:
    """A target, with the project's settings resolved for it."""

    name: str
    vars: Mapping[str, str] = field(default_factory=dict)
    lakehouse: Path | None = None
    warehouse_id: str | None = None
    profile: str | None = None
    mode: Mode = "additive"
    schemas: Mapping[str, Mode] = field(default_factory=dict)
    history_schema: str | None = None
    #: By key or pattern: who else owns it.
    owners: Mapping[str, str] = field(default_factory=dict)


class UndefinedVariable(ConfigError):
    def __init__(self, name: str, offset: int, known: Mapping[str, str]) -> None:
        super().__init__(
            f"the variable '{name}' is not defined", suggestion=did_you_mean(name, known)
        )
        self.offset = offset

    def at(self, place: Place) -> "UndefinedVariable":
        self.place = place
        return self


def expanded(text: str, variables: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        if found[0].startswith("$$"):
            return found[0][1:]
        name = found[1] if found[1] in variables else found[1].removeprefix("var.")
        if name not in variables:
            raise UndefinedVariable(name, found.start(), variables)
        return variables[name]

    return VARIABLE.sub(value, text)


def escaped(text: str) -> str:
    """The text that expands to this one."""
    return VARIABLE.sub(r"$\g<0>", text) if "${" in text else text


@dataclass(frozen=True)
class Project:
    path: Path
    file: ProjectFile

    @classmethod
    def load(cls, path: Path | str) -> "Project":
        return cls.parse(read_bytes(Path(path)), Path(path))

    @classmethod
    def parse(cls, source: bytes, path: Path) -> "Project":
        node = parse_yaml(source, shown(path))
        file = read(shape_of(ProjectFile), node.holding({}) if node.value is None else node)
        for aspect, said in file.manage.items():
            if aspect not in get_args(Aspect):
                hint = did_you_mean(aspect, get_args(Aspect))
                raise ConfigError(
                    f"unknown key '{aspect}'", place=said.node.key_place, suggestion=hint
                )
        defaults = [entry for entry in file.targets.values() if entry.value and entry.value.default]
        if defaults[1:]:
            raise defaults[1].node.error("only one target can be the default")
        return cls(path.absolute(), file)

    @classmethod
    def find(cls, start: Path | None = None) -> "Project":
        """The nearest project, from a folder upwards."""
        start = (start or Path.cwd()).absolute()
        for folder in (start, *start.parents):
            for name in FILE_NAMES:
                if (folder / name).is_file():
                    return cls.load(folder / name)
        raise ConfigError(
            "there is no stevin.yml here or in a folder above",
            suggestion="Name one with --config, or start with `lely init`.",
            code="no-project",
        )

    @property
    def root(self) -> Path:
        return self.path.parent

    @property
    def not_managed(self) -> tuple[Aspect, ...]:
        manage = self.file.manage
        return tuple(a for a in get_args(Aspect) if a in manage and not manage[a].value)

    @property
    def default(self) -> str | None:
        targets = self.file.targets
        marked = (name for name, entry in targets.items() if entry.value and entry.value.default)
        return next(iter(targets)) if len(targets) == 1 else next(marked, None)

    def target(self, name: str | None = None) -> Target:
        name, targets = name or self.default, self.file.targets
        if name not in targets or name is None:
            problem = f"there is no target '{name}'" if name else "name a target with -t"
            hint = did_you_mean(name or "", targets) or "Add one under `targets:`."
            raise UsageError(problem, place=Place(shown(self.path)), suggestion=hint)
        entry, history = targets[name].value or TargetEntry(), self.file.history_schema
        return Target(
            name,
            entry.vars,
            self.root / Path(entry.lakehouse).expanduser() if entry.lakehouse else None,
            entry.warehouse_id,
            entry.profile,
            entry.mode,
            {
                _name(key, mode.node.key_place, entry.vars): mode.value
                for key, mode in self.file.schemas.items()
            },
            _name(history.value, history.node.place, entry.vars) if history else None,
            {
                _name(key, owner.node.key_place, entry.vars, "catalog.schema.table"): owner.value
                for key, owner in self.file.owned_elsewhere.items()
            },
        )


def _name(
    text: str, place: Place, variables: Mapping[str, str], form: str = "catalog.schema"
) -> str:
    try:
        name = expanded(text, variables).lower()
    except UndefinedVariable as error:
        raise error.at(place) from None
    if name.count(".") != form.count(".") or not all(name.split(".")):
        raise ConfigError(f"expected {form}, found '{name}'", place=place)
    if any("*" in part and part != "*" for part in name.split(".")):
        raise ConfigError(f"* stands for a whole part, and not as in '{name}'", place=place)
    return name


def shown(path: Path) -> str:
    """A path as errors give it: from the working folder, if it lies below that."""
    try:
        return str(path.absolute().relative_to(Path.cwd()))
    except ValueError:
        return str(path)
