"""All of a project's specs, for one target."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from lely.errors import ConfigError, LelyError, Place, UsageError, did_you_mean, raise_all
from lely.toolkit.files import entries, shown
from stevin.model.order import Cycle, depths
from stevin.model.relations import Relation
from stevin.specs import lint
from stevin.specs.dbt import dbt_tables
from stevin.specs.owners import trespasses
from stevin.specs.project import FILE_NAMES, Project, Target
from stevin.specs.reading import LoadedSpec, SpecReader
from stevin.specs.unmanaged_keys import without_aspects

_ENDINGS = (".yml", ".yaml", ".sql")
#: These are never taken for specs.
CONFIG_FILES = (*FILE_NAMES, "lely.yml", "databricks.yml")


@dataclass(frozen=True)
class Specs:
    loaded: tuple[LoadedSpec, ...]
    warnings: tuple[LelyError, ...] = ()
    #: By key or pattern: who else owns it.
    owners: Mapping[str, str] = field(default_factory=dict)
    #: How many specs are only for other targets.
    for_other_targets: int = 0

    @property
    def relations(self) -> list[Relation]:
        return [spec.relation for spec in self.loaded]


def load_specs(project: Project, target: Target, paths: Sequence[Path] = ()) -> Specs:
    """Read and check the specs, and raise all that is wrong with them together."""
    reader = SpecReader(project, target)
    for path in spec_files(paths or [project.root / entry for entry in project.file.specs]):
        reader.read_file(path)
    if reader.unused_variables and not paths:
        name = min(reader.unused_variables)
        problem = f"neither {shown(project.path)} nor any spec has the variable '{name}'"
        raise UsageError(problem, suggestion=did_you_mean(name, target.vars.keys() - {name}))
    loaded = reader.specs()
    errors, warnings = reader.errors, reader.warnings
    if target.spark:
        loaded = {key: _without_access(spec, project, warnings) for key, spec in loaded.items()}
    relations = {key: spec.relation for key, spec in loaded.items()}
    owners = owners_for(project, target)
    claimed: dict[str, str] = {}
    for spec in loaded.values():
        relation = spec.relation
        findings = [*lint.findings(relation, relations, project.not_managed)]
        findings += trespasses(relation, owners)
        findings += (
            lint.Finding(("renamed_from",), f"{claimed[former]} is renamed from {former} too")
            for former in relation.former_names
            if claimed.setdefault(former, relation.name) != relation.name
        )
        for finding in findings:
            place, way_out = spec.place(finding.at), finding.suggestion
            problem_there = ConfigError(finding.message, place=place, suggestion=way_out)
            (errors if finding.is_error else warnings).append(problem_there)
    try:
        depths(relations)
    except Cycle as cycle:
        cycle.place = loaded[cycle.keys[0]].place()
        errors.append(cycle)
    raise_all(_each_once(errors))
    return Specs(tuple(loaded.values()), _each_once(warnings), owners, reader.for_other_targets)


def _each_once(errors: Iterable[LelyError]) -> tuple[LelyError, ...]:
    """A mistake in a shared line is met once for each object that uses it."""
    return tuple({str(problem): problem for error in errors for problem in error.problems}.values())


def _without_access(spec: LoadedSpec, project: Project, warnings: list[LelyError]) -> LoadedSpec:
    """Spark enforces none of these. Once `manage` leaves them to another tool, a spec may keep
    them, and they are passed over with a warning."""
    for aspect in project.not_managed:
        if aspect in ("grants", "masks", "owner", "row_filters") and (
            at := lint.first_use(spec.relation, aspect)
        ):
            problem = f"this is not applied, since `manage` leaves {aspect} to another tool"
            warnings.append(ConfigError(problem, place=spec.place(at)))
            spec = replace(spec, relation=without_aspects(spec.relation, [aspect]))
    return spec


def parse_specs(
    content: bytes,
    path: Path,
    project: Project,
    target: Target,
    others: Mapping[str, Relation] | None = None,
) -> dict[str, LoadedSpec]:
    """By key: the specs of one file. `others` are the objects of the whole project."""
    reader = SpecReader(project, target)
    reader.read(content, path)
    specs = reader.specs(others)
    raise_all(reader.errors)
    return specs


def spec_files(named: Iterable[Path], endings: Sequence[str] = _ENDINGS) -> list[Path]:
    """No link or unreadable folder is passed over, since strict mode drops what has no spec."""
    seen: set[str] = set()

    def below(folder: Path) -> Iterator[Path]:
        if (real := os.path.realpath(folder)) in seen:
            return
        seen.add(real)
        for path in entries(folder):
            if path.is_dir() or (path.is_symlink() and not path.exists()):
                yield from below(path)
            elif path.suffix.lower() in endings and path.name not in CONFIG_FILES:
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
