"""Whether a project and its target are ready for a plan. It only reads."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from lely.errors import LelyError
from lely.toolkit.files import shown
from lely.toolkit.text import count
from stevin.backends.protocol import Backend
from stevin.errors import NotThereYet
from stevin.model import Plan, state
from stevin.model.types import Frozen
from stevin.specs.bundles import find_cli
from stevin.specs.loader import load_specs
from stevin.specs.project import Project, Target


class Finding(Frozen, frozen=True):
    about: str
    verdict: Literal["ok", "warning", "problem"]
    found: str
    remedy: str | None = None


def doctor(
    load: Callable[[], Project],
    resolve: Callable[[Project], Target],
    connect: Callable[[Project, Target], Backend],
    plan: Callable[[Project, Target, Backend], Plan],
) -> Iterator[Finding]:
    """Each check needs those before it, so the first failure ends the list."""
    about = "project"
    try:
        project = load()
        yield _project(project)
        about = "target"
        target = resolve(project)
        yield _target(project, target)
        about = "specs"
        specs = load_specs(project, target)
        yield Finding(about, "ok", count(len(specs.loaded), "spec"))
        yield from (Finding(about, "warning", str(warning)) for warning in specs.warnings)
        about = "connection"
        backend = connect(project, target)
        yield Finding(about, "ok", f"{backend.user} on {backend.workspace}")
        about = "objects"
        yield from _objects(plan(project, target, backend))
        about = "history"
        yield _history(target, backend)
    except LelyError as error:
        verdict: Literal["warning", "problem"]
        verdict = "warning" if isinstance(error, NotThereYet) else "problem"
        for it in error.problems:
            found = f"{it.place}: {it.message}" if it.place else it.message
            yield Finding(about, verdict, found, it.suggestion)


def _project(project: Project) -> Finding:
    modes = [entry.mode for entry in project.targets.values()]
    modes += [mode.value for mode in project.file.schemas.values()]
    if "strict" in modes and not project.file.name:
        found = "strict mode would drop the tables of any other project without a name"
        return Finding("project", "warning", found, "Give this one a `name`.")
    return Finding("project", "ok", shown(project.path))


def _target(project: Project, target: Target) -> Finding:
    if isinstance(folder := target.lakehouse, Path):
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            found = f"{shown(nearest)} is not a folder that you may write to"
            return Finding("target", "problem", found, "Choose another `lakehouse`.")
    elif not folder and project.bundle and not find_cli(os.environ):
        found = "without the Databricks CLI, the bundle is read from its files"
        return Finding("target", "warning", found, "Install it, or set DATABRICKS_CLI_PATH.")
    return Finding("target", "ok", target.name)


def _objects(plan: Plan) -> Iterator[Finding]:
    yield Finding("objects", "ok", f"{plan.in_sync} as specified, {len(plan.changed)} to change")
    for step in plan.steps:
        if step.blocked:
            yield Finding("objects", "problem", f"{step.table}: {step.refusal}")
    for diff in plan.changed:
        if state.PENDING in state.properties_of(diff.live):
            found = f"an apply stopped halfway through {diff.table}"
            yield Finding("objects", "warning", found, "Apply again to finish it.")


def _history(target: Target, backend: Backend) -> Finding:
    if not backend.history:
        return Finding(
            "history", "warning", "runs are not locked or recorded", "Set `history_schema`."
        )
    if not (runs := backend.history.runs(target.name, 1)):
        return Finding("history", "ok", "no run yet")
    if runs[0].status == "succeeded":
        return Finding("history", "ok", f"the last run, {runs[0].run_id}, succeeded")
    found = f"the last run, {runs[0].run_id}, has the status {runs[0].status}"
    return Finding("history", "warning", found, f"See `stevin history {runs[0].run_id}`.")
