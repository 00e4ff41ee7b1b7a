"""All of a project's specs, for one target."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from lely.errors import ConfigError, LelyError, Place, did_you_mean, raise_all
from lely.toolkit.documents import Node, parse_yaml
from lely.toolkit.files import entries, read_bytes, shown
from stevin.model.order import Cycle, depths
from stevin.model.relations import Relation
from stevin.model.sqltext import SqlSyntaxError
from stevin.specs import lint, yaml_specs
from stevin.specs.owners import dbt_tables, trespasses
from stevin.specs.project import FILE_NAMES, Project, Target, UndefinedVariable, expanded
from stevin.sql import ddl

_ENDINGS = (".yml", ".yaml", ".sql")
#: These are never taken for specs.
CONFIG_FILES = (*FILE_NAMES, "lely.yml", "databricks.yml")


@dataclass(frozen=True)
class LoadedSpec:
    relation: Relation
    path: Path
    #: None for a SQL spec.
    node: Node | None = field(default=None, repr=False)
    #: Those of its contract.
    warnings: Sequence[LelyError] = ()

    def place(self, at: Iterable[str | int] = ()) -> Place:
        """As near as the file has to where these keys and list positions lead."""
        if (node := self.node) is None:
            return Place(shown(self.path))
        for step in at:
            try:
                node = node if node.text else node.value[step]
            except (KeyError, IndexError, TypeError):
                break
        return node.place


@dataclass(frozen=True)
class Specs:
    loaded: tuple[LoadedSpec, ...]
    warnings: tuple[LelyError, ...] = ()
    #: By key or pattern: who else owns it.
    owners: Mapping[str, str] = field(default_factory=dict)

    @property
    def relations(self) -> list[Relation]:
        return [spec.relation for spec in self.loaded]


def load_specs(project: Project, target: Target, paths: Sequence[Path] = ()) -> Specs:
    """Read and check the specs, and raise all that is wrong with them together."""
    loaded: dict[str, LoadedSpec] = {}
    errors: list[LelyError] = []
    warnings: list[LelyError] = []
    for path in spec_files(paths or [project.root / entry for entry in project.file.specs]):
        try:
            spec = load_spec(path, project, target)
        except LelyError as error:
            errors.append(error)
            continue
        first = loaded.setdefault(spec.relation.key, spec)
        if first is not spec:
            problem = f"{spec.relation.name} already has a spec, in {shown(first.path)}"
            errors.append(ConfigError(problem, place=spec.place()))
    relations = {key: spec.relation for key, spec in loaded.items()}
    owners = owners_for(project, target)
    for spec in loaded.values():
        warnings += spec.warnings
        own = lint.findings(spec.relation, relations, project.not_managed)
        for found in (*own, *trespasses(spec.relation, owners)):
            problem_found = ConfigError(
                found.message, place=spec.place(found.at), suggestion=found.suggestion
            )
            (errors if found.is_error else warnings).append(problem_found)
    try:
        depths(relations)
    except Cycle as cycle:
        cycle.place = loaded[cycle.keys[0]].place()
        errors.append(cycle)
    raise_all(errors)
    return Specs(tuple(loaded.values()), tuple(warnings), owners)


def spec_files(named: Iterable[Path]) -> list[Path]:
    """No link or unreadable folder is passed over, since strict mode drops what has no spec."""
    seen: set[str] = set()

    def below(folder: Path) -> Iterator[Path]:
        if (real := os.path.realpath(folder)) in seen:
            return
        seen.add(real)
        for path in entries(folder):
            if path.is_dir() or (path.is_symlink() and not path.exists()):
                yield from below(path)
            elif path.suffix.lower() in _ENDINGS and path.name not in CONFIG_FILES:
                yield path

    found: list[Path] = []
    for entry in named:
        if not os.path.exists(entry):  # noqa: PTH110  (it takes any text)
            raise ConfigError("there is no such file or folder of specs", place=Place(shown(entry)))
        found += below(entry) if entry.is_dir() else [entry]
    return list(dict.fromkeys(found))


def owners_for(project: Project, target: Target) -> dict[str, str]:
    """By key or pattern: who else owns it."""
    dbt = project.file.dbt
    return {**target.owners, **(dbt_tables(project.root / dbt.manifest) if dbt else {})}


def load_spec(path: Path, project: Project, target: Target) -> LoadedSpec:
    return parse_spec(read_bytes(path), path, project, target)


def parse_spec(source: bytes, path: Path, project: Project, target: Target) -> LoadedSpec:
    file = shown(path)
    if path.suffix.lower() != ".sql":
        node = parse_yaml(source, file)
        warnings: list[LelyError] = []
        relation = yaml_specs.read_spec(node, path.parent, target.vars, project, warnings)
        return LoadedSpec(relation, path, node, warnings)
    text = ""
    try:
        text = re.sub(r"\r\n?", "\n", source.decode("utf-8-sig"))
        text = expanded(text, target.vars)
        return LoadedSpec(ddl.read_script(text), path)
    except UnicodeError:
        raise ConfigError("this is not UTF-8 text", place=Place(file)) from None
    except (SqlSyntaxError, UndefinedVariable) as error:
        place = Place.in_text(file, text, error.offset)
        if isinstance(error, UndefinedVariable):
            raise error.at(place) from None
        raise ConfigError(str(error).strip(), place=place) from None


def selected(relations: Sequence[Relation], patterns: Sequence[str]) -> list[Relation]:
    """Those that a glob matches: by their own name, with their schema's, or in full."""

    def matches(name: str, pattern: str) -> bool:
        parts = name.split(".")
        return any(fnmatchcase(".".join(parts[at:]), pattern.lower()) for at in range(len(parts)))

    for pattern in patterns:
        if not any(matches(it.name, pattern) for it in relations):
            hint = did_you_mean(pattern, (it.name.rpartition(".")[2] for it in relations))
            raise LelyError(f"no spec matches '{pattern}'", suggestion=hint, code="selection")
    return [it for it in relations if not patterns or any(matches(it.name, p) for p in patterns)]
