"""Every command as a function. What comes back is masked, and a failure is a `LelyError`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

from lely.context import Context
from lely.engine.approval import Consent
from lely.engine.commands import Command
from lely.engine.deployment import Deployment
from lely.engine.doctor import Check, examine
from lely.engine.observer import Observer
from lely.engine.plan_files import read_plan, read_plan_or_result
from lely.engine.projects import find_projects
from lely.engine.records import Drift, Plan, ProjectInfo, Result, Status, save
from lely.project import catalogue
from lely.project.catalogue import PluginInfo
from lely.project.loading import Project, check_files, load_project
from lely.project.starter import write_starter
from lely.render import Format, render

__all__ = [
    "Check",
    "Drift",
    "Observer",
    "Plan",
    "PluginInfo",
    "Project",
    "ProjectInfo",
    "Result",
    "Settings",
    "Status",
    "apply",
    "context",
    "destroy",
    "doctor",
    "drift",
    "history",
    "init",
    "output",
    "plan",
    "projects",
    "read_plan",
    "render",
    "restore",
    "schema",
    "show",
    "status",
    "steps",
    "ui",
    "validate",
]


class Settings(TypedDict, total=False):
    """The keywords that every function with a target takes."""

    #: A config file, its folder, or what `validate` returned. By default the nearest config.
    config: Path | str | Project | None
    profile: str | None
    jobs: int
    only: Sequence[str]
    skip: Sequence[str]
    observer: Observer
    #: What `--var` gives.
    vars: Mapping[str, str]


def init(folder: Path | str = ".") -> list[Path]:
    """Write a starter project, and return its files."""
    return write_starter(Path(folder))


def validate(config: Path | str | None = None) -> Project:
    """Check the config, its plugins, options and references. It imports the project's classes."""
    project = load_project(config)
    check_files(project)
    return project


def context(
    target: str, uses: str, step: str | None = None, **settings: Unpack[Settings]
) -> Context[Any]:
    """For a plugin's own command: what its step would get. `step` chooses among several."""
    return Command(**settings).context(target, uses, step)


def steps(config: Path | str | None = None, name: str | None = None) -> list[PluginInfo]:
    """The installed plugins and the project's own, or only the one with this name."""
    return [catalogue.describe(*plugin) for plugin in catalogue.providers(config, name).items()]


def schema(config: Path | str | None = None) -> dict[str, Any]:
    """The config's JSON Schema."""
    return catalogue.config_schema(catalogue.providers(config))


def doctor(config: Path | str | None = None, profile: str | None = None) -> list[Check]:
    """Check the project, git, the sign-in and each step's programs."""
    return examine(config, profile)


def show(file: Path | str, format: Format = "text", *, verbose: bool = False) -> str:
    """Render a plan or result file. No project code is loaded."""
    return render(read_plan_or_result(Path(file)), format, verbose=verbose)


def ui(file: Path | str, *, verbose: bool = False) -> str:
    """A plan or result file as one HTML page."""
    return show(file, "html", verbose=verbose)


def plan(
    target: str,
    *,
    destroy: bool = False,
    output: Path | str | None = None,
    forbid: str | None = None,
    **settings: Unpack[Settings],
) -> Plan:
    """Plan every step, and save the plan if there is an `output`. It may not hold `forbid`."""
    file = Path(output) if output else None
    new_plan = Command(**settings).plan(target, "destroy" if destroy else "apply", file, forbid)
    if file:
        save(new_plan, file)
    return new_plan


def apply(
    plan: Plan | Path | str | None = None,
    *,
    target: str | None = None,
    allow_destructive: bool = False,
    allow: Sequence[str] = (),
    allow_waiting: Sequence[str] = (),
    start: str | None = None,
    branch: str | None = None,
    **settings: Unpack[Settings],
) -> Result:
    """Run a reviewed plan, or plan `target` and run that. Calling this is the `--yes`.

    With `branch`, the run is refused if the project's files on that branch of `origin` differ.
    """
    consent = Consent(allow_destructive, allow, allow_waiting)
    return Deployment(Command(**settings), "apply", target).run(plan, consent, start, branch)


def destroy(
    plan: Plan | Path | str | None = None,
    *,
    target: str,
    start: str | None = None,
    branch: str | None = None,
    **settings: Unpack[Settings],
) -> Result:
    """Remove what the steps new_plan, the last step first."""
    consent = Consent(everything=True)
    return Deployment(Command(**settings), "destroy", target).run(plan, consent, start, branch)


def restore(
    target: str,
    *,
    allow_destructive: bool = False,
    allow: Sequence[str] = (),
    branch: str | None = None,
    **settings: Unpack[Settings],
) -> Result:
    """Undo drift, and nothing else. The result's `left` has what it could not undo."""
    consent = Consent(allow_destructive, allow)
    return Deployment(Command(**settings), "restore", target).run(None, consent, branch=branch)


def status(target: str, **settings: Unpack[Settings]) -> Status:
    """What each step manages."""
    return Command(**settings).status(target)


def drift(target: str, **settings: Unpack[Settings]) -> Drift:
    """How the target differs from the source, and why."""
    return Command(**settings).drift(target)


def history(target: str, *, limit: int = 20, **settings: Unpack[Settings]) -> list[Result]:
    """The target's recorded runs, the newest first."""
    return Command(**settings).records(target).results(limit)


def output(target: str, **settings: Unpack[Settings]) -> dict[str, dict[str, Any]]:
    """For each step, the outputs that it gave when it was last applied."""
    last = Command(**settings).records(target).last()
    return last.outputs if last else {}


def projects(
    folder: Path | str = ".", *, changed_since: str | None = None, target: str | None = None
) -> list[ProjectInfo]:
    """The projects in and below a folder. No project code is loaded."""
    return find_projects(Path(folder), changed_since, target)
