"""Specs for all that a schema holds. Each is read back, and must plan no more than a claim."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from lely.errors import LelyError, UsageError, did_you_mean
from lely.toolkit.threads import each
from stevin.adoption.spec_folder import Format, Imported, SpecFolder
from stevin.backends.protocol import Backend
from stevin.errors import BackendError
from stevin.model import Column, Function, Live, Relation, Schema, Snapshot, Table, Volume, state
from stevin.model.plans import Settings
from stevin.model.properties import is_users
from stevin.model.relations import (
    MANUAL,
    Catalog,
    Check,
    MaterializedView,
    MetricView,
    StreamingTable,
    View,
)
from stevin.model.types import VOID, Columns
from stevin.planning import planner
from stevin.planning.ownership import owners_in
from stevin.specs.loader import (
    owners_for,
)
from stevin.specs.project import Project, Target
from stevin.specs.unmanaged_keys import without_aspects
from stevin.sql.queries import has_short_names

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

    Given a catalog, it does so for each of its schemas.
    """
    name = schema.lower()
    if name.count(".") > 1 or not all(name.split(".")):
        raise UsageError(f"expected a catalog or catalog.schema, found '{name}'")
    is_flat = bool(folder) and "." in name
    specs = SpecFolder(project, target, folder, format=format, force=force, is_flat=is_flat)
    if "." in name:
        _write_specs(specs, backend, name)
    for own in () if "." in name else _schemas_in(backend, name):
        if own != target.history_schema:
            _write_specs(specs, backend, own)
    return specs.result


def _schemas_in(backend: Backend, catalog: str) -> list[str]:
    snapshot = backend.survey([Catalog(name=catalog)])
    if catalog not in snapshot:
        hint = did_you_mean(catalog, backend.catalogs())
        raise LelyError(f"there is no catalog {catalog}, or you may not see it", suggestion=hint)
    names = (live.relation.name for live in snapshot.values() if live.relation.kind == "schema")
    return sorted(name for name in names if not name.endswith(".information_schema"))


def _write_specs(specs: SpecFolder, backend: Backend, schema: str) -> None:
    project, snapshot = specs.project, _read_whole(backend, schema)
    shaped = {k for k, spec in specs.known.items() if not getattr(spec.relation, "governed", False)}
    owners = owners_in(snapshot, owners_for(project, specs.target), shaped)

    def check_plans_only_a_claim(spec: Relation) -> None:
        own = {key: snapshot[key] for key in (schema.partition(".")[0], schema, spec.key)}
        for step in planner.plan([spec], own, backend.abilities, Settings(project.file.name)).steps:
            if step.title != "CLAIM ownership":
                raise LelyError(step.refusal or f"its spec would plan {step.title}")

    for key, live in sorted(snapshot.items()):
        if schema not in (key, live.relation.ref.parent):
            continue
        if why := _not_ours(live, owners.get(key)):
            specs.result.skipped[key] = why
        elif live.facts.made_by_pipeline or isinstance(live.relation, StreamingTable):
            assert isinstance(live.relation, Table)
            governing = without_aspects(_governing(live.relation), project.not_managed)
            specs.add(governing, check_plans_only_a_claim)
        else:
            specs.add(as_spec(live.relation, project.not_managed), check_plans_only_a_claim)


def _read_whole(backend: Backend, schema: str) -> Snapshot:
    anything = f"{schema}.*"  # a survey reads all of a kind once it is asked for one
    function = Function(name=anything, returns=VOID, body="")
    found = backend.survey(
        [Schema(name=schema), Table(name=anything), Volume(name=anything), function]
    )
    if schema not in found:
        hint = did_you_mean(schema, (key for key in found if key.count(".") == 1))
        raise LelyError(f"there is no schema {schema}, or you may not see it", suggestion=hint)

    if found[schema].facts.contents_unread:
        raise LelyError(
            f"the tables of {schema} cannot be listed", suggestion="That takes USE SCHEMA on it."
        )

    def inspected(live: Live) -> Live:
        try:
            return backend.inspect(live)
        except BackendError as error:  # one table that you may not read need not stop the others
            why = f"it cannot be read: {error.message}"
            return replace(live, facts=replace(live.facts, unmodelled=(why,)))

    unsure = [live for live in found.values() if not live.facts.exact]
    exact = each(inspected, unsure, backend.parallel, backend.cancel)
    return found | {live.relation.key: live for live in exact}


def _not_ours(live: Live, owner: str | None) -> str | None:
    name = live.relation.name
    if owner:
        return f"it belongs to {owner}"
    if "__deltaplan_" in name:
        return "it is a backup"
    return next(iter(live.facts.unmodelled), None)


def as_spec(live: Relation, not_managed: Collection[str]) -> Relation:
    """What is there, without its owner, what the engine adds, and what the project leaves out."""
    values: dict[str, Any] = {"owner": None}
    if properties := state.properties_of(live):
        values["properties"] = {
            key: value
            for key, value in properties.items()
            if is_users(key)
            and not key.startswith(_NOT_IMPORTED)
            and _USUAL_PROPERTIES.get(key) != value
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
    if isinstance(live, MaterializedView):
        values["schedule"] = None if live.schedule == MANUAL else live.schedule
        if not (live.constraints or any(column.mask for column in live.columns)):
            values["columns"] = _described(live.columns)
    if isinstance(live, View):
        values |= _view(live)
    if isinstance(live, Function):  # the engine derives the traits, but for these two
        values["deterministic"] = False if live.deterministic is False else None
        values["data_access"] = None if live.data_access == "contains_sql" else live.data_access
    return without_aspects(replace(live, **values), not_managed)


def _view(view: View) -> dict[str, Any]:
    values: dict[str, Any] = {
        "columns": _described(view.columns),
        "column_names": view.column_names or None,
        "schema_binding": None if view.schema_binding == "compensation" else view.schema_binding,
    }
    if isinstance(view, MetricView):  # its definition has the comments
        values["columns"] = _described(tuple(replace(c, comment=None) for c in view.columns))
        values["comment"] = None if re.search("(?m)^comment:", view.query) else view.comment
    if view.default_catalog and not has_short_names(view.query):
        values |= {"default_catalog": None, "default_schema": None}
    return values


def _described(columns: Columns) -> Columns:
    """Those that a spec has something to say of, without their types."""
    return tuple(
        Column(c.name, VOID, comment=c.comment, tags=c.tags, mask=c.mask)
        for c in columns
        if c.comment or c.tags or c.mask
    )


def _governing(table: Table) -> Table:
    """For what a pipeline defines. Its comments are left to the pipeline too."""
    return type(table)(
        name=table.name,
        columns=_described(tuple(replace(column, comment=None) for column in table.columns)),
        row_filter=table.row_filter,
        tags=table.tags,
        grants=table.grants,
        governed=True,
    )


def _sayable(it: Column, in_collection: bool = False) -> Column:
    """No spec can say NOT NULL inside an array or a map."""
    below = in_collection or it.type.name in ("array", "map")
    kind = it.type.holding(_sayable(child, below) for child in it.type.children)
    return replace(it, type=kind, nullable=it.nullable or in_collection)
