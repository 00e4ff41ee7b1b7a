"""Specs for all that a schema holds. Each is read back, and must plan no more than a claim."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import Any, Literal

from msgspec.structs import replace

from lely.errors import LelyError, UsageError, did_you_mean
from lely.toolkit.files import read_bytes, shown, write_file
from lely.toolkit.threads import each
from stevin.adoption.sql_writer import sql_text
from stevin.backends.protocol import Backend
from stevin.errors import BackendError
from stevin.model import Column, Function, Live, Relation, Schema, Snapshot, Table, Volume, state
from stevin.model.plans import Settings
from stevin.model.relations import Catalog, Check
from stevin.model.types import VOID
from stevin.planning import planner
from stevin.planning.ownership import owners_in
from stevin.specs import lint
from stevin.specs.loader import (
    CONFIG_FILES,
    LoadedSpec,
    load_spec,
    owners_for,
    parse_spec,
    spec_files,
)
from stevin.specs.project import Project, Target
from stevin.specs.unmanaged_keys import without_aspects
from stevin.specs.yaml_writer import Spelling, spec_data, yaml_text

Format = Literal["yaml", "sql"]
_MOST_STEM_BYTES = 200
_NOT_IMPORTED = (state.MARKS, "delta.feature.")
#: Databricks gives these to every new table.
_USUAL_PROPERTIES = {
    "delta.enableDeletionVectors": "true",
    "delta.enableRowTracking": "true",
    "delta.checkpointPolicy": "v2",
    "delta.checkpoint.writeStatsAsJson": "false",
    "delta.checkpoint.writeStatsAsStruct": "true",
    "delta.parquet.compression.codec": "zstd",
    "delta.parquet.format.version": "2.12.0",
}


@dataclass
class Imported:
    written: list[Path] = field(default_factory=list)
    unchanged: list[Path] = field(default_factory=list)
    #: Files that say something else, and stay as they are.
    kept: list[Path] = field(default_factory=list)
    #: By key: why an object got no spec.
    skipped: dict[str, str] = field(default_factory=dict)


def import_schema(
    project: Project,
    target: Target,
    backend: Backend,
    schema: str,
    *,
    folder: Path | None = None,
    format: Format = "yaml",
    force: bool = False,
) -> Imported:
    """Write a spec for the schema and each object in it. Only `force` replaces a file.

    Given a catalog, it writes each of its schemas into a folder of its own.
    """
    name, specs, result = schema.lower(), _known_specs(project, target, folder), Imported()
    if name.count(".") > 1 or not all(name.split(".")):
        raise UsageError(f"expected a catalog or catalog.schema, found '{name}'")
    if "." in name:
        folders = {name: folder or _usual_folder(project, name, [s.relation.key for s in specs])}
    else:
        top = folder or _usual_folder(project, name, ())
        schemas = (own for own in _schemas_in(backend, name) if own != target.history_schema)
        folders = {own: top / _file_stem(own.partition(".")[2]) for own in schemas}
    for own, own_folder in folders.items():
        _write_specs(project, target, backend, own, specs, own_folder, format, force, result)
    return result


def _schemas_in(backend: Backend, catalog: str) -> list[str]:
    snapshot = backend.survey([Catalog(name=catalog)])
    if catalog not in snapshot:
        hint = did_you_mean(catalog, backend.catalogs())
        raise LelyError(f"there is no catalog {catalog}, or you may not see it", suggestion=hint)
    names = (live.relation.name for live in snapshot.values() if live.relation.kind == "schema")
    return sorted(name for name in names if not name.endswith(".information_schema"))


def _write_specs(
    project: Project,
    target: Target,
    backend: Backend,
    schema: str,
    specs: list[LoadedSpec],
    folder: Path,
    format: Format,
    force: bool,
    result: Imported,
) -> None:
    snapshot = _read_whole(backend, schema)
    known = {spec.relation.key: spec.path for spec in specs}
    shaped = {it.relation.key for it in specs if not getattr(it.relation, "governed", False)}
    owners = owners_in(snapshot, owners_for(project, target), shaped)
    settings, spelling = Settings(project.file.name), Spelling.of(schema, target.vars)
    taken = {*known.values(), *result.written, *(folder / name for name in CONFIG_FILES)}

    def check(path: Path, text: str, live: Live) -> None:
        spec = parse_spec(text.encode(), path, project, target).relation
        problems = [found.message for found in lint.findings(spec, {}) if found.is_error]
        if not problems:
            own = {key: snapshot[key] for key in (spelling.catalog, schema, live.relation.key)}
            steps = planner.plan([spec], own, backend.abilities, settings).steps
            problems = [
                step.refusal or f"its spec would plan {step.title}"
                for step in steps
                if step.title != "CLAIM ownership"
            ]
        if problems:
            raise LelyError(problems[0])

    for key, live in sorted(snapshot.items()):
        if schema not in (key, live.relation.ref.parent):
            continue
        if why := _not_ours(live, owners.get(key)):
            result.skipped[key] = why
            continue
        spec = as_spec(live.relation, project.not_managed)
        path = known.get(key) or _free_path(folder, spec, format, taken)
        if key not in known and path.exists():
            result.skipped[key] = f"{shown(path)} is in the way, and cannot be read as its spec"
            continue
        is_sql = path.suffix.lower() == ".sql"
        try:
            text = sql_text(spec, spelling) if is_sql else yaml_text(spec_data(spec, spelling))
            check(path, text, live)
        except (LelyError, ValueError) as error:
            result.skipped[key] = getattr(error, "message", str(error))
            continue
        taken.add(path)
        if path.exists() and read_bytes(path) == text.encode():
            result.unchanged.append(path)
        elif path.exists() and not force:
            result.kept.append(path)
        else:
            write_file(path.resolve(), text)
            result.written.append(path)


def _read_whole(backend: Backend, schema: str) -> Snapshot:
    anything = f"{schema}.*"  # a survey reads all of a kind once it is asked for one
    function = Function(name=anything, returns=VOID, body="")
    found = backend.survey(
        [Schema(name=schema), Table(name=anything), Volume(name=anything), function]
    )
    if schema not in found:
        hint = did_you_mean(schema, (key for key in found if key.count(".") == 1))
        raise LelyError(f"there is no schema {schema}, or you may not see it", suggestion=hint)

    def inspected(live: Live) -> Live:
        try:
            return backend.inspect(live)
        except BackendError as error:  # one table that you may not read need not stop the others
            why = f"it cannot be read: {error.message}"
            return replace(live, facts=replace(live.facts, unmodelled=(why,)))

    unsure = [live for live in found.values() if not live.facts.exact]
    exact = each(inspected, unsure, backend.parallel, backend.cancel)
    return found | {live.relation.key: live for live in exact}


def _known_specs(project: Project, target: Target, folder: Path | None) -> list[LoadedSpec]:
    """Those that are there already. A second one for an object would be an error."""
    entries = [project.root / entry for entry in project.file.specs]
    if folder and not any(folder.resolve().is_relative_to(e.resolve()) for e in entries):
        entries = [folder]
    found = []
    for path in spec_files(entry.absolute() for entry in entries if entry.exists()):
        with suppress(LelyError):
            found.append(load_spec(path, project, target))
    return found


def _usual_folder(project: Project, schema: str, known: Collection[str]) -> Path:
    """The project's first folder of specs; a second schema gets a folder in it."""
    entries = (project.root / entry for entry in project.file.specs)
    if not (folder := next((entry for entry in entries if not entry.is_file()), None)):
        raise UsageError(f"{shown(project.path)} lists no folder of specs", suggestion="Give -o.")
    schemas = {".".join(key.rpartition(":")[2].split(".")[:2]) for key in known}
    return folder / schema.partition(".")[2] if schemas - {schema} else folder


def _file_stem(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name).encode()[:_MOST_STEM_BYTES].decode(errors="ignore")


def _free_path(folder: Path, spec: Relation, format: Format, taken: Collection[Path]) -> Path:
    own = "_schema" if spec.kind == "schema" else _file_stem(spec.name.rpartition(".")[2])
    stems = chain((own, f"{own}.{spec.kind}"), (f"{own}.{spec.kind}.{n}" for n in count(2)))
    paths = (folder / f"{stem}.{'sql' if format == 'sql' else 'yml'}" for stem in stems)
    return next(path for path in paths if path not in taken)


def _not_ours(live: Live, owner: str | None) -> str | None:
    name = live.relation.name
    if owner:
        return f"it belongs to {owner}"
    if "__deltaplan_" in name or ".__materialization_" in name:
        return "it is a backup, or a pipeline's own table"
    return next(iter(live.facts.unmodelled), None)


def as_spec(live: Relation, not_managed: Collection[str]) -> Relation:
    """What is there, without its owner, what the engine adds, and what the project leaves out."""
    values: dict[str, Any] = {"owner": None}
    if properties := state.properties_of(live):
        values["properties"] = {
            key: value
            for key, value in properties.items()
            if not key.startswith(_NOT_IMPORTED) and _USUAL_PROPERTIES.get(key) != value
        }
    if isinstance(live, Table):
        values["columns"] = tuple(map(_sayable, live.columns))
        values["partitioned_by"] = live.partitioned_by or None
        values["cluster_by"] = () if live.cluster_auto else live.cluster_by
        values["constraints"] = tuple(
            c if isinstance(c, Check) else replace(c, rely=c.rely or None)
            for c in live.constraints
            if c.name != state.NOT_NULL_BRIDGE
        )
    return without_aspects(replace(live, **values), not_managed)


def _sayable(it: Column, in_collection: bool = False) -> Column:
    """No spec can say NOT NULL inside an array or a map."""
    below = in_collection or it.type.name in ("array", "map")
    kind = it.type.holding(_sayable(child, below) for child in it.type.children)
    return replace(it, type=kind, nullable=it.nullable or in_collection)
