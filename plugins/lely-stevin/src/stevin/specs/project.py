"""`stevin.yml`: the targets, and where the specs are."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from lely.errors import ConfigError, Place, UsageError, did_you_mean
from lely.toolkit.documents import Located, parse_yaml, read, shape_of
from lely.toolkit.files import read_bytes, shown
from lely.toolkit.stores import is_url, store_at
from stevin.model.plans import Aspect
from stevin.specs.bundles import Bundle, BundleTarget, find_cli

Mode = Literal["additive", "strict"]
FILE_NAMES = ("stevin.yml", "stevin.yaml", "deltaplan.yml", "deltaplan.yaml")
VARIABLE = re.compile(r"\$\$?\{([\w.-]+)\}")


@dataclass(frozen=True)
class TargetEntry:
    #: What `${name}` stands for in the specs.
    vars: Mapping[str, str] = field(default_factory=dict)
    #: A folder of Delta tables, in place of a workspace.
    lakehouse: str | None = None
    #: A Spark Connect server, as `sc://HOST:PORT`. `${env.NAME}` stands for a variable's value.
    spark: str | None = field(default=None, repr=False)
    #: The SQL warehouse that runs the statements.
    warehouse_id: str | None = None
    #: A profile in ~/.databrickscfg.
    profile: str | None = None
    #: Whether a table of this project that has no spec is kept (additive) or dropped (strict).
    mode: Mode = "additive"
    #: Used when no target is named.
    default: bool = False

    def __post_init__(self) -> None:
        if self.lakehouse:
            lakehouse_at(self.lakehouse, Path())
        if sum(map(bool, (self.lakehouse, self.spark, self.warehouse_id or self.profile))) > 1:
            raise ConfigError(
                "a target has either a lakehouse, or spark, or a warehouse_id and profile"
            )

    @property
    def on_databricks(self) -> bool:
        return not (self.lakehouse or self.spark)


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
    #: `catalog.schema` for the lock and the record of runs on Databricks or Spark.
    history_schema: Located[str] | None = None
    #: The mode of each `catalog.schema` that differs from its target's.
    schemas: Mapping[str, Located[Mode]] = field(default_factory=dict)
    #: `false` leaves an aspect to another tool.
    manage: Mapping[str, Located[bool]] = field(default_factory=dict)
    #: The tool that makes each `catalog.schema.table`. `*` stands for a whole part.
    owned_elsewhere: Mapping[str, Located[str]] = field(default_factory=dict)
    dbt: DbtEntry | None = None
    #: A databricks.yml, whose targets and variables are this project's too.
    bundle: str | None = None
    #: The principals that have each role of a data contract; `[]` for nobody.
    contract_roles: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True)
class Target:
    """A target, with the project's settings resolved for it."""

    name: str
    vars: Mapping[str, str] = field(default_factory=dict)
    #: A folder, or the URL of a bucket.
    lakehouse: Path | str | None = None
    warehouse_id: str | None = None
    profile: str | None = None
    mode: Mode = "additive"
    schemas: Mapping[str, Mode] = field(default_factory=dict)
    history_schema: str | None = None
    #: By key or pattern: who else owns it.
    owners: Mapping[str, str] = field(default_factory=dict)
    #: A bundle's workspace, and the name by which it looks its warehouse up.
    host: str | None = None
    warehouse_name: str | None = None
    #: False while a bundle's names are only those of its files.
    resolved: bool = True
    #: As written. It may hold a token.
    spark: str | None = field(default=None, repr=False)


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
    bundle: Bundle | None = None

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
        bundle = Bundle.load(path.absolute().parent / file.bundle) if file.bundle else None
        for name, entry in file.targets.items():
            is_local = entry.value and not entry.value.on_databricks
            if bundle and name not in bundle.targets and not is_local:
                problem, hint = (
                    f"the bundle has no target '{name}'",
                    did_you_mean(name, bundle.targets),
                )
                raise ConfigError(problem, place=entry.node.key_place, suggestion=hint)
        project = cls(path.absolute(), file, bundle)
        if file.contract_roles and "grants" in project.not_managed:
            raise node.value["contract_roles"].error("these are grants, which `manage` rules out")
        return project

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
    def targets(self) -> dict[str, TargetEntry]:
        """The bundle's, and the file's own."""
        own = {name: entry.value or TargetEntry() for name, entry in self.file.targets.items()}
        return dict.fromkeys(self.bundle.targets if self.bundle else (), TargetEntry()) | own

    @property
    def default(self) -> str | None:
        marked = (name for name, entry in self.targets.items() if entry.default)
        if len(self.targets) == 1:
            return next(iter(self.targets))
        return next(marked, self.bundle.default if self.bundle else None)

    def contract_roles(self, variables: Mapping[str, str]) -> dict[str, list[str]] | None:
        """None where grants are another tool's."""
        if "grants" in self.not_managed:
            return None
        return {
            role: [expanded(who, variables) for who in ([said] if isinstance(said, str) else said)]
            for role, said in self.file.contract_roles.items()
        }

    def target(self, name: str | None = None) -> Target:
        """From files alone. A bundle's names may differ in the workspace: see `resolve`."""
        name = self._target_name(name)
        target = self._target(name, self._from_files(name, os.environ, exact=False))
        return replace(target, resolved=not self.bundle)

    def resolve(
        self,
        name: str | None = None,
        *,
        env: Mapping[str, str] = os.environ,
        profile: str | None = None,
    ) -> Target:
        """The target to connect to. For a bundle this asks the Databricks CLI, if there is one."""
        name = self._target_name(name)
        entry = self.targets[name]
        if self.bundle and entry.on_databricks and (program := find_cli(env)):
            from lely.databricks import DatabricksCli

            cli = DatabricksCli((program,), profile or entry.profile, env)
            return self._target(name, self.bundle.ask(name, env, cli))
        return self._target(name, self._from_files(name, env, exact=entry.on_databricks))

    def _target_name(self, name: str | None) -> str:
        name = name or self.default
        if name not in self.targets or name is None:
            problem = f"there is no target '{name}'" if name else "name a target with -t"
            hint = did_you_mean(name or "", self.targets) or "Add one under `targets:`."
            raise UsageError(problem, place=Place(shown(self.path)), suggestion=hint)
        return name

    def _from_files(self, name: str, env: Mapping[str, str], *, exact: bool) -> BundleTarget:
        return self.bundle.read(name, env, exact=exact) if self.bundle else BundleTarget()

    def _target(self, name: str, bundle: BundleTarget) -> Target:
        entry, history = self.targets[name], self.file.history_schema
        variables = {**bundle.variables, **entry.vars}
        owners = {
            _name(key, owner.node.key_place, variables, "catalog.schema.table"): (
                owner.value or "another tool"
            )
            for key, owner in self.file.owned_elsewhere.items()
        }
        return Target(
            name,
            variables,
            lakehouse_at(entry.lakehouse, self.root) if entry.lakehouse else None,
            entry.warehouse_id or bundle.variables.get("warehouse_id"),
            entry.profile or (bundle.profile if entry.on_databricks else None),
            entry.mode,
            {
                _name(key, mode.node.key_place, variables): mode.value
                for key, mode in self.file.schemas.items()
            },
            _name(history.value, history.node.place, variables) if history else None,
            owners | dict.fromkeys(bundle.declared, "the bundle"),
            bundle.host,
            bundle.warehouse_name,
            spark=entry.spark,
        )


def _name(
    text: str, place: Place, variables: Mapping[str, str], form: str = "catalog.schema"
) -> str:
    try:
        name = ".".join(part.strip(" `") for part in expanded(text, variables).lower().split("."))
    except UndefinedVariable as error:
        raise error.at(place) from None
    if name.count(".") != form.count(".") or not all(name.split(".")):
        raise ConfigError(f"expected {form}, found '{name}'", place=place)
    if any("*" in part and part != "*" for part in name.split(".")):
        raise ConfigError(f"* stands for a whole part, and not as in '{name}'", place=place)
    return name


def lakehouse_at(location: str, root: Path) -> Path | str:
    """A bucket's URL, which must be one that is known, or else a folder from `root`."""
    if is_url(location):
        return store_at(location, root).location
    return root / Path(location).expanduser()
