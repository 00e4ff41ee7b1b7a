"""Where imported specs go: a folder for each schema, and a file for each object."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lely.errors import LelyError, UsageError
from lely.toolkit.files import read_bytes, shown, write_file
from stevin.adoption.sql_writer import sql_can_say, sql_text
from stevin.model import Relation
from stevin.specs import lint
from stevin.specs.loader import CONFIG_FILES, parse_specs, spec_files
from stevin.specs.project import Project, Target
from stevin.specs.reading import LoadedSpec, SpecReader
from stevin.specs.yaml_writer import Spelling, spec_data, yaml_text

if TYPE_CHECKING:
    from stevin.adoption.replay import LeftOut

Format = Literal["yaml", "sql"]
_MOST_STEM_BYTES = 200


@dataclass
class Imported:
    written: list[Path] = field(default_factory=list)
    unchanged: list[Path] = field(default_factory=list)
    #: Files that say something else, and stay as they are.
    kept: list[Path] = field(default_factory=list)
    #: By key: why an object got no spec.
    skipped: dict[str, str] = field(default_factory=dict)
    #: The statements of imported scripts that are in no spec.
    left_out: "list[LeftOut]" = field(default_factory=list)


class SpecFolder:
    """With `is_flat`, the specs go straight into `folder`."""

    def __init__(
        self,
        project: Project,
        target: Target,
        folder: Path | None,
        *,
        format: Format = "yaml",
        force: bool = False,
        is_flat: bool = False,
        scripts: frozenset[Path] = frozenset(),
    ) -> None:
        self.project, self.target, self.format, self.force = project, target, format, force
        self.top, self.is_flat = folder or _first_folder(project), is_flat
        self.result = Imported()
        #: By key: the specs that are there already. A second one would be an error.
        self.known = _known_specs(project, target, folder, scripts)
        self._taken = {spec.path for spec in self.known.values()}
        self._folders: dict[str, set[Path]] = defaultdict(set)
        for spec in self.known.values() if folder is None else ():
            self._folders[_schema_of(spec.relation)].add(spec.path.parent)

    def add(self, relation: Relation, check: Callable[[Relation], None]) -> None:
        """`check` gets the spec as it reads back, and raises if it is not to be written."""
        key, known = relation.key, self.known.get(relation.key)
        path = known.path if known else self._free_path(relation)
        if not known and path.exists():
            self.result.skipped[key] = (
                f"{shown(path)} is in the way, and cannot be read as its spec"
            )
            return
        if known and not known.is_whole_file:
            self.result.skipped[key] = f"it has a spec at {known.place()}, which others share"
            return
        spelling = Spelling.of(relation.name, self.target.vars)
        try:
            if path.suffix.lower() == ".sql":
                text = sql_text(relation, spelling)
            else:
                text = yaml_text(spec_data(relation, spelling))
            (reread,) = parse_specs(text.encode(), path, self.project, self.target).values()
            for finding in lint.findings(reread.relation, {}):
                if finding.is_error:
                    raise LelyError(finding.message)
            check(reread.relation)
        except (LelyError, ValueError) as error:
            self.result.skipped[key] = getattr(error, "message", str(error))
            return
        self._taken.add(path)
        if path.exists() and read_bytes(path) == text.encode():
            self.result.unchanged.append(path)
        elif path.exists() and not self.force:
            self.result.kept.append(path)
        else:
            write_file(path.resolve(), text)
            self.result.written.append(path)

    def _free_path(self, relation: Relation) -> Path:
        folder = self._folder(relation)
        is_container = relation.kind in ("catalog", "schema")
        own = f"_{relation.kind}" if is_container else _stem(relation.name.rpartition(".")[2])
        typed = f"{own}.{relation.kind}"
        stems = chain((own, typed), (f"{typed}.{number}" for number in count(2)))
        ending = "sql" if self.format == "sql" and sql_can_say(relation) else "yml"
        paths = (folder / f"{stem}.{ending}" for stem in stems)
        return next(p for p in paths if p not in self._taken and p.name not in CONFIG_FILES)

    def _folder(self, relation: Relation) -> Path:
        """A schema whose specs are all in one folder keeps that folder."""
        if self.is_flat or relation.kind == "catalog":
            return self.top
        folders = self._folders[schema := _schema_of(relation)]
        return min(folders) if len(folders) == 1 else self.top / _stem(schema.partition(".")[2])


def _schema_of(relation: Relation) -> str:
    return ".".join(relation.name.split(".")[:2])


def _stem(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name).encode()[:_MOST_STEM_BYTES].decode(errors="ignore")


def _first_folder(project: Project) -> Path:
    entries = (project.root / entry for entry in project.file.specs)
    if not (folder := next((entry for entry in entries if not entry.is_file()), None)):
        raise UsageError(f"{shown(project.path)} lists no folder of specs", suggestion="Give -o.")
    return folder


def _known_specs(
    project: Project, target: Target, folder: Path | None, scripts: frozenset[Path]
) -> dict[str, LoadedSpec]:
    entries = [project.root / entry for entry in project.file.specs]
    if folder and not any(folder.resolve().is_relative_to(e.resolve()) for e in entries):
        entries = [folder]
    reader = SpecReader(project, target)
    for path in spec_files(entry.absolute() for entry in entries if entry.exists()):
        if path.resolve() in scripts:
            raise UsageError(
                f"{shown(path)} is among the specs, so its objects would have two",
                suggestion="Move the scripts out of the specs' folder, or give -o.",
            )
        reader.read_file(path)
    return reader.specs()
