"""Every command as a function.

project = Project.find()
target = project.target("local")
backend = connect(project, target)
apply(plan(project, target, backend), backend)
"""

import dataclasses
import os
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from lely.errors import ConfigError, LelyError, raise_all
from lely.toolkit.documents import SchemaWriter, shape_of
from lely.toolkit.text import some
from lely.toolkit.threads import each
from stevin.adoption.adopt import Adoption, adoption
from stevin.adoption.rehearsal import Rehearsal, rehearsal
from stevin.adoption.replay import Replayed, replay
from stevin.adoption.schema_import import import_schema
from stevin.adoption.script_import import import_scripts
from stevin.adoption.spec_folder import Imported
from stevin.backends.protocol import Backend, Run, RunRecord, StepRecord
from stevin.backends.registry import Caller, kind_of, open_backend
from stevin.errors import StalePlan
from stevin.model.plans import Plan, Settings
from stevin.model.readers import Reader
from stevin.model.relations import Ref, Relation, Table, View
from stevin.model.state import Snapshot
from stevin.planning import planner
from stevin.planning.impact.checks import view_faults
from stevin.planning.overlays import Overlaid, with_refusals
from stevin.planning.plan_files import plan_from_json, plan_to_json
from stevin.planning.planner import absent
from stevin.planning.protection import protecting_functions
from stevin.running import undrop as undropping
from stevin.running.executor import Applied, apply, what_is_left
from stevin.running.live_plan import for_backend, plan_objects
from stevin.running.reach_query import Readers, readers_of
from stevin.running.rollback import (
    RestorePoint,
    history_of,
    not_undone,
    restore_points,
    rollback,
    steps_of,
)
from stevin.specs.dbt import dbt_readers
from stevin.specs.git_commit import commit_of
from stevin.specs.loader import Specs, load_specs, selected
from stevin.specs.project import ANCHOR_KEY, Project, ProjectFile, Target
from stevin.specs.yaml_specs import spec_schema
from stevin.verify.access import Access, access
from stevin.verify.probes import PROBES
from stevin.verify.runner import Result, scratch_name, tried

if TYPE_CHECKING:
    from lely.databricks import Connection

__all__ = [
    "PROBES",
    "Access",
    "Adoption",
    "Applied",
    "Backend",
    "Imported",
    "Overlaid",
    "Overlay",
    "Plan",
    "Project",
    "Readers",
    "Rehearsal",
    "Replayed",
    "RestorePoint",
    "Result",
    "Run",
    "RunRecord",
    "Settings",
    "Specs",
    "StepRecord",
    "Target",
    "access",
    "adopt",
    "apply",
    "check_variables",
    "check_views",
    "connect",
    "drift",
    "force_unlock",
    "history",
    "impact",
    "import_schema",
    "import_scripts",
    "is_stale",
    "lakehouse",
    "list_objects",
    "load_specs",
    "not_undone",
    "plan",
    "plan_against",
    "plan_destroy",
    "plan_from_json",
    "plan_objects",
    "plan_to_json",
    "project_schema",
    "rehearse",
    "replay",
    "restore_points",
    "rollback",
    "run_steps",
    "spark",
    "spec_schema",
    "undrop",
    "validate",
    "verify",
    "warehouse",
]


@dataclasses.dataclass(frozen=True)
class Overlay:
    """Adds to the specs before they are planned. A lely step that links to `stevin` can contribute
    one. It must add the same after a run has stopped halfway, or a saved plan would turn stale.
    """

    add_to: Callable[[Sequence[Relation], Backend], Overlaid]


def lakehouse(folder: Path | str, *, parallel: int = 8, root: Path | None = None) -> Backend:
    """A folder, or a bucket's URL. Plans name a folder from `root`, so they fit any checkout."""
    return open_backend(Target("", lakehouse=folder), Caller(root, parallel=parallel))


def spark(address: str, *, env: Mapping[str, str] = os.environ, parallel: int = 8) -> Backend:
    """A Spark Connect server, as sc://HOST:PORT."""
    return open_backend(Target("", spark=address), Caller(env=env, parallel=parallel))


def warehouse(
    connection: "Connection",
    warehouse_id: str,
    *,
    history_schema: str | None = None,
    parallel: int = 8,
) -> Backend:
    """The Databricks back end."""
    target = Target("", warehouse_id=warehouse_id, history_schema=history_schema)
    return open_backend(target, Caller(connection=connection, parallel=parallel))


def connect(
    project: Project,
    target: Target,
    *,
    connection: "Connection | None" = None,
    profile: str | None = None,
    warehouse_id: str | None = None,
    env: Mapping[str, str] = os.environ,
    parallel: int = 8,
) -> Backend:
    """The target's back end. Without a `connection`, it signs in as the Databricks SDK would."""
    kind = kind_of(target)
    if warehouse_id or profile:
        if not kind.needs_workspace:
            problem = f"target '{target.name}' is {kind.label}, and takes no warehouse or profile"
            raise LelyError(problem)
        target = dataclasses.replace(
            target,
            warehouse_id=warehouse_id or target.warehouse_id,
            profile=profile or target.profile,
        )
    return kind.open(target, Caller(project.root, env, connection, parallel))


def validate(project: Project, target: Target, paths: Sequence[Path] = ()) -> Specs:
    """Read and check the specs, offline. Raises every error together."""
    specs = load_specs(project, target, paths)
    if not (specs.loaded or specs.for_other_targets):
        raise LelyError(
            "there are no specs", suggestion=f"Put some in {', '.join(project.file.specs)}."
        )
    check_views(specs)
    return specs


def check_views(specs: Specs) -> None:
    """Each view's query must parse, and read only columns that the specs of its tables have."""
    places = {spec.relation.key: spec for spec in specs.loaded}
    raise_all(
        ConfigError(f"{key}: {fault}", place=places[key].place(["query"]))
        for key, fault in view_faults(specs.relations)
    )


def plan(
    project: Project,
    target: Target,
    backend: Backend,
    *,
    select: Sequence[str] = (),
    check_order: bool = False,
    clone: bool = False,
    deep: bool = False,
    specs: Specs | None = None,
    overlays: Sequence[Overlay] = (),
) -> Plan:
    """What `apply` would do. It changes nothing. A plan with `select` drops no table."""
    specs = specs or load_specs(project, target)
    everything = specs.relations
    chosen = selected(everything, select)
    schemas = {
        it.name if it.kind == "schema" else it.ref.parent
        for it in everything
        if it.kind != "catalog"
    }
    strict = [
        s
        for s in sorted({*schemas, *target.schemas})
        if target.schemas.get(s, target.mode) == "strict"
    ]
    settings = Settings(
        project.file.name,
        () if select else tuple(strict),
        project.not_managed,
        check_order,
        clone,
        specs.owners,
        tuple(sorted(protecting_functions(everything))),
        must_drop=True,
    )
    overlaid = Overlaid(chosen)
    for overlay in overlays:
        added = overlay.add_to(overlaid.specs, backend)
        overlaid = Overlaid(added.specs, {**overlaid.refusals, **added.refusals})
    made = plan_objects(
        overlaid.specs,
        backend,
        settings,
        deep=deep,
        outside_readers=partial(_dbt_readers, project, everything),
    )
    governed = {s.key for s in chosen if isinstance(s, Table) and s.governed and s.kind == "table"}
    ownerless = governed - {name for name, _ in made.owned_tables}
    raise_all(
        ConfigError(
            f"no column has a type, and no other tool is known to make {spec.relation.name}",
            place=spec.place(),
            suggestion="Give it columns with types, or list it under `owned_elsewhere`.",
        )
        for spec in specs.loaded
        if spec.relation.key in ownerless
    )
    made = with_refusals(made, overlaid.refusals)
    commit = None if made.empty else commit_of(project)
    made = replace(made, given_variables=tuple(project.given_vars), commit=commit)
    return _of_project(made, target, everything)


def check_variables(plan: Plan, target: Target) -> None:
    """Raises `StalePlan` if a saved plan was made with other variables than the target has."""
    names = {*plan.variables, *target.own_vars} if plan.variables else set()
    if differing := sorted(n for n in names if plan.variables.get(n) != target.own_vars.get(n)):
        raise StalePlan(
            f"this plan was made with another value for {some(differing)}",
            suggestion="Make a new plan, and review that.",
        )


def _of_project(made: Plan, target: Target, specs: Sequence[Relation]) -> Plan:
    """A table whose spec was not selected still has one."""
    named = {spec.name for spec in specs}
    return replace(
        made,
        target=target.name,
        variables=target.own_vars,
        unlisted_functions=tuple(name for name in made.unlisted_functions if name not in named),
        orphaned_tables=tuple(name for name in made.orphaned_tables if name not in named),
        unmanaged_tables=tuple(name for name in made.unmanaged_tables if name not in named),
    )


def impact(project: Project, target: Target, backend: Backend, name: str) -> Readers:
    """What reads a table, view or function, or a column or field: `orders`, `orders.amount`."""
    specs = load_specs(project, target).relations
    return readers_of(name, specs, _dbt_readers(project, specs), backend)


def _dbt_readers(project: Project, specs: Sequence[Relation]) -> list[Reader]:
    if not project.file.dbt:
        return []
    catalogs = Counter(spec.name.partition(".")[0] for spec in specs)
    usual_catalog = max(catalogs, key=catalogs.__getitem__, default="")
    return list(dbt_readers(project.root / project.file.dbt.manifest, usual_catalog))


def drift(
    project: Project,
    target: Target,
    backend: Backend,
    *,
    select: Sequence[str] = (),
    deep: bool = False,
) -> Plan:
    """Drift is any step that `apply` would take, so this is a plan."""
    return plan(project, target, backend, select=select, deep=deep)


def adopt(
    project: Project, target: Target, backend: Backend, *, select: Sequence[str] = ()
) -> Adoption:
    """The edits that make the specs say what is there. Its `write()` makes them."""
    specs = load_specs(project, target)
    found = plan(project, target, backend, select=select, specs=specs)
    return adoption(project, target, backend, specs, found)


def rehearse(
    project: Project, target: Target, backend: Backend, *, select: Sequence[str] = ()
) -> Rehearsal:
    """Take the plan on empty copies in a temporary lakehouse. The target is only read."""
    specs = load_specs(project, target)
    made = plan(project, target, backend, select=select, specs=specs)
    return rehearsal(made, selected(specs.relations, select), backend)


def plan_against(objects: Sequence[Relation], snapshot: Snapshot, backend: Backend) -> Plan:
    """A plan from a snapshot that the caller has read or made up. It does no I/O."""
    made = planner.plan(objects, snapshot, backend.abilities, Settings())
    return for_backend(made, backend)


def plan_destroy(
    project: Project, target: Target, backend: Backend, *, select: Sequence[str] = ()
) -> Plan:
    """Drops the tables and views that have a spec, and that this project made or claimed."""
    everything = load_specs(project, target).relations
    dropped = [
        absent(spec)
        for spec in selected(everything, select)
        if isinstance(spec, Table | View) and not spec.governed
    ]
    made = plan_objects(
        dropped,
        backend,
        Settings(project.file.name),
        outside_readers=partial(_dbt_readers, project, dropped),
    )
    return _of_project(made, target, everything)


def is_stale(plan: Plan, backend: Backend) -> bool:
    try:
        what_is_left(plan, backend)
    except StalePlan:
        return True
    return plan.workspace != backend.workspace


def list_objects(
    project: Project, target: Target, backend: Backend, *, select: Sequence[str] = ()
) -> dict[Ref, bool]:
    """Each object with a spec, and whether it exists."""
    specs = selected(load_specs(project, target).relations, select)
    snapshot = backend.survey(specs)
    return {spec.ref: spec.key in snapshot for spec in specs}


def history(target: Target, backend: Backend, limit: int = 20) -> list[Run]:
    """The latest runs, the newest first."""
    records = history_of(backend)

    def described(record: RunRecord) -> Run:
        origin, _, label = record.plan_hash.partition("#")
        plan_hash, _, commit = origin.partition("@")
        tables = tuple(sorted({step.table_name for step in records.steps(record.run_id)}))
        fields: dict[str, Any] = asdict(record) | {"plan_hash": plan_hash}
        return Run(**fields, commit=commit or None, tables=tables, label=label or None)

    return each(described, records.runs(target.name, limit), backend.parallel, backend.cancel)


def run_steps(target: Target, backend: Backend, run_id: str) -> list[StepRecord]:
    return [step for step in steps_of(backend, target.name, run_id) if step.step_id]


def undrop(target: Target, backend: Backend, table: str) -> None:
    """Bring back the last dropped table of this full name."""
    undropping.undrop(backend, target.name, table.lower())


def force_unlock(target: Target, backend: Backend) -> str | None:
    """Free the target's lock, and say which run had it."""
    return history_of(backend).force_unlock(target.name)


def verify(
    backend: Backend,
    schema: str,
    *,
    principal: str = "account users",
    slow: bool = False,
    undrop: bool = True,
    create_policy: bool = False,
    keep: bool = False,
) -> Generator[Result, None, None]:
    """Try each of `PROBES` in a new schema, which is dropped when the last result is taken."""
    asked = {"--slow": slow, "--undrop": undrop, "--create-policy": create_policy}
    flags = {flag for flag, given in asked.items() if given}
    yield from tried(PROBES, backend, scratch_name(schema), principal, flags, keep)


def project_schema() -> dict[str, Any]:
    writer = SchemaWriter()
    anchors: dict[str, Any] = {"patternProperties": {f"^{ANCHOR_KEY}": {}}}
    return writer.document(writer.of(shape_of(ProjectFile)) | anchors)
