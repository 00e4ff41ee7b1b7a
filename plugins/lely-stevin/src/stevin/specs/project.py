"""`stevin.yml`: the targets, and where the specs are."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from lely.errors import ConfigError, Place, UsageError, did_you_mean
from lely.toolkit.documents import Located, Node, parse_yaml, read, shape_of
from lely.toolkit.files import read_bytes, shown
from lely.toolkit.stores import is_url, store_at
from lely.toolkit.targets import find_target, is_glob, matches
from stevin.model.plans import Aspect
from stevin.specs.bundles import Bundle, BundleTarget, find_cli
from stevin.specs.variables import VARIABLE, expanded, expanded_at, is_used, resolved
from stevin.specs.yaml_columns import ColumnSet
from stevin.sql.ddl.names import Namespace

Mode = Literal["additive", "strict"]
FILE_NAMES = ("stevin.yml", "stevin.yaml", "deltaplan.yml", "deltaplan.yaml")
#: A key at the top of a file that starts so only holds YAML anchors.
ANCHOR_KEY = "x-"


@dataclass(frozen=True)
class TargetEntry:
    #: What `${name}` stands for in this target. These win over the project's.
    vars: Mapping[str, Located[str]] = field(default_factory=dict)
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
        if self.lakehouse and not VARIABLE.search(self.lakehouse):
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
    #: By name, or by a glob such as `pr_*`. An exact name wins.
    targets: Mapping[str, Located[TargetEntry | None]] = field(default_factory=dict)
    #: What `${name}` stands for, unless the target or `--var` says otherwise.
    vars: Mapping[str, Located[str]] = field(default_factory=dict)
    #: The catalog and the schema of a short name, unless a SQL file says USE.
    default_catalog: Located[str] | None = None
    default_schema: Located[str] | None = None
    #: Columns that a table's spec takes in with `- include: NAME`.
    column_sets: Mapping[str, ColumnSet] = field(default_factory=dict)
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
    #: It may hold a token, or `${env.NAME}` for one.
    spark: str | None = field(default=None, repr=False)
    #: The place of short names.
    namespace: Namespace = Namespace()  # noqa: RUF009  (it cannot change)
    #: Those of `vars` that the project file or `--var` gave. A bundle's may be secret.
    own_vars: Mapping[str, str] = field(default_factory=dict)


def without_anchor_keys(node: Node) -> Node:
    if not isinstance(node.value, dict):
        return node
    return node.holding({k: v for k, v in node.value.items() if not k.startswith(ANCHOR_KEY)})


@dataclass(frozen=True)
class Project:
    path: Path
    file: ProjectFile
    bundle: Bundle | None = None
    #: The values of `--var`, or of the lely step's `vars`.
    given_vars: Mapping[str, str] = field(default_factory=dict)
    #: The file as it was read.
    source: bytes = field(default=b"", repr=False)

    def with_variables(self, variables: Mapping[str, str]) -> "Project":
        """The same project, with values that win over those in its file."""
        if "target" in variables:
            raise UsageError("${target} is the target's name", suggestion="Choose it with -t.")
        return replace(self, given_vars={**self.given_vars, **variables})

    @classmethod
    def load(cls, path: Path | str) -> "Project":
        return cls.parse(read_bytes(Path(path)), Path(path))

    @classmethod
    def parse(cls, source: bytes, path: Path) -> "Project":
        node = without_anchor_keys(parse_yaml(source, shown(path)))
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
            if entry.value and entry.value.default and is_glob(name):
                raise entry.node.error("a glob cannot be the default target")
            if bundle and not (is_local or any(matches(n, [name]) for n in bundle.targets)):
                problem, hint = (
                    f"the bundle has no target '{name}'",
                    did_you_mean(name, bundle.targets),
                )
                raise ConfigError(problem, place=entry.node.key_place, suggestion=hint)
        project = cls(path.absolute(), file, bundle, source=source)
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
        of_bundle = self.bundle.targets if self.bundle else ()
        return {
            name: own[find_target(name, own)] if matches(name, own) else TargetEntry()
            for name in of_bundle
        } | own

    @property
    def target_names(self) -> list[str]:
        """A name for each target, to check the specs with. A glob gets one that it covers."""
        names = []
        for name, entry in self.targets.items():
            example = re.sub(r"[*?]", "1", re.sub(r"\[(\w)[^]]*]", r"\1", name))
            # A bundle's own targets are listed already, and it has no others.
            is_listed = is_glob(name) and self.bundle and entry.on_databricks
            names += [] if is_listed or is_glob(example) else [example]
        return list(dict.fromkeys(names))

    @property
    def default(self) -> str | None:
        marked = (name for name, entry in self.targets.items() if entry.default)
        if len(self.targets) == 1 and not any(map(is_glob, self.targets)):
            return next(iter(self.targets))
        return next(marked, self.bundle.default if self.bundle else None)

    def undeclared_vars(self, target: Target) -> set[str]:
        """Those of the given variables that this file neither declares nor uses."""
        declared = {*self.file.vars, *(name for it in self.targets.values() for name in it.vars)}
        if self.bundle and self.given_vars and target.name in self.bundle.targets:
            declared.update(self._from_files(target.name, os.environ, exact=False).variables)
        return {n for n in self.given_vars if n not in declared and not is_used(n, self.source)}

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
        entry = self._entry(name)
        if self.bundle and entry.on_databricks and (program := find_cli(env)):
            from lely.databricks import DatabricksCli

            profile = profile or (entry.profile and self.target(name).profile)
            cli = DatabricksCli((program,), profile, env)
            return self._target(name, self.bundle.ask(name, env, cli))
        return self._target(name, self._from_files(name, env, exact=entry.on_databricks))

    def _target_name(self, name: str | None) -> str:
        name = name or self.default
        if name is None or not matches(name, self.targets):
            problem = f"there is no target '{name}'" if name else "name a target with -t"
            hint = did_you_mean(name or "", self.targets) or "Add one under `targets:`."
            raise UsageError(problem, place=Place(shown(self.path)), suggestion=hint)
        return name

    def _entry(self, name: str) -> TargetEntry:
        return self.targets[find_target(name, self.targets)]

    def _from_files(self, name: str, env: Mapping[str, str], *, exact: bool) -> BundleTarget:
        return self.bundle.read(name, env, exact=exact) if self.bundle else BundleTarget()

    def _target(self, name: str, bundle: BundleTarget) -> Target:
        entry, history = self._entry(name), self.file.history_schema
        written = {**self.file.vars, **entry.vars}
        written = {key: value for key, value in written.items() if key not in self.given_vars}
        fixed = {"target": name, **bundle.variables, **self.given_vars}
        own_vars = {**resolved(written, fixed), **self.given_vars}
        variables = {**fixed, **own_vars}

        def setting(text: str | None) -> str | None:
            """`${env.NAME}` is left for the back end, so that its value is in no target."""
            kept = {m[1]: m[0] for m in VARIABLE.finditer(text or "") if m[1].startswith("env.")}
            value = text and expanded_at(Place(shown(self.path)), text, variables | kept)
            if text and not value:
                raise ConfigError(f"{text} is empty in '{name}'", place=Place(shown(self.path)))
            return value

        def default(value: Located[str] | None, form: str) -> str | None:
            return _name(value.value, value.node.place, variables, form) if value else None

        lakehouse = setting(entry.lakehouse)
        owners = {
            _name(key, owner.node.key_place, variables, "catalog.schema.table"): (
                owner.value or "another tool"
            )
            for key, owner in self.file.owned_elsewhere.items()
        }
        return Target(
            name,
            variables,
            lakehouse_at(lakehouse, self.root) if lakehouse else None,
            setting(entry.warehouse_id) or bundle.variables.get("warehouse_id"),
            setting(entry.profile) or (bundle.profile if entry.on_databricks else None),
            entry.mode,
            {
                _name(key, mode.node.key_place, variables): mode.value
                for key, mode in self.file.schemas.items()
            },
            default(history, "catalog.schema"),
            owners | dict.fromkeys(bundle.declared, "the bundle"),
            bundle.host,
            bundle.warehouse_name,
            spark=setting(entry.spark),
            namespace=Namespace(
                default(self.file.default_catalog, "catalog"),
                default(self.file.default_schema, "schema"),
            ),
            own_vars=own_vars,
        )


def _name(
    text: str, place: Place, variables: Mapping[str, str], form: str = "catalog.schema"
) -> str:
    parts = expanded_at(place, text, variables).lower().split(".")
    name = ".".join(part.strip(" `") for part in parts)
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
