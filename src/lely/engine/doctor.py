"""Checks of the machine: the project, git, the sign-in, and each step's programs."""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from lely.databricks import INSTALL_HINT, DatabricksCli, sign_in
from lely.engine.git import Checkout
from lely.engine.records import Record
from lely.errors import LelyError
from lely.project.config import NoConfig
from lely.project.loading import Project, load_project
from lely.toolkit import stopping
from lely.toolkit.masking import mask
from lely.toolkit.text import count

Verdict = Literal["ok", "warning", "problem"]
Outcome = tuple[Verdict, str]

_LEAST_CLI = (1, 3, 0)
_CLI_SECONDS = 30


class Check(Record, frozen=True):
    about: str
    verdict: Verdict
    found: str


def examine(config: Path | str | None, profile: str | None) -> list[Check]:
    project = None
    try:
        project = load_project(config)
        checks = [Check("project", "ok", f"{count(len(project.steps), 'step')} in {project.root}")]
    except NoConfig:
        checks = [Check("project", "warning", "there is none here")]
    except LelyError as error:
        checks = [Check("project", "problem", mask(str(error)))]
    root = project.root if project else Path.cwd()
    programs = {
        name: step.name
        for step in (project.steps if project else ())
        for name in step.provider.programs(step.written.plain)
    }
    needs_cli = programs.pop("databricks", None) is not None or project is None
    checks += [
        _check("Databricks CLI", lambda: _cli(root, needed=needs_cli)),
        _check("git", lambda: _git(root)),
        _check("sign-in", lambda: _sign_in(project, profile)),
    ]
    return checks + [Check(name, *_program(name, step, root)) for name, step in programs.items()]


def _check(about: str, look: Callable[[], Outcome]) -> Check:
    try:
        return Check(about, *look())
    except stopping.TimedOut:
        return Check(about, "problem", "it does not answer")
    except LelyError as error:
        return Check(about, "problem", mask(str(error)))


def _cli(root: Path, *, needed: bool) -> Outcome:
    if not shutil.which("databricks"):
        return ("problem", f"not found. {INSTALL_HINT}") if needed else ("ok", "no step needs it")
    printed = stopping.within(_CLI_SECONDS, lambda: DatabricksCli().run(["--version"], root))
    version = re.search(r"(\d+)\.(\d+)\.(\d+)", printed.stdout)
    if printed.returncode or not version:
        return "problem" if needed else "warning", "`databricks --version` gives no version"
    if tuple(map(int, version.groups())) < _LEAST_CLI:
        return "warning", f"{version[0]} is older than {'.'.join(map(str, _LEAST_CLI))}"
    return "ok", version[0]


def _git(root: Path) -> Outcome:
    source = Checkout(root).source(None)
    if source.tree is None:
        return "warning", "no commit here, so a plan file is held to no git tree"
    if source.dirty:
        return "warning", "uncommitted changes: a plan file made now would be refused"
    return "ok", f"clean, at tree {source.tree[:12]}"


def _sign_in(project: Project | None, profile: str | None) -> Outcome:
    targets = (project and project.config.target_rules) or {}
    workspaces = [target and target.workspace for target in targets.values()]
    if targets and all(workspace and workspace.value is False for workspace in workspaces):
        return "ok", "no target needs a workspace"
    if connection := sign_in(os.environ, profile):
        return "ok", f"{connection.host} as {connection.identity}"
    return "problem", "there is no profile (-p) and no DATABRICKS_HOST"


def _program(name: str, step: str, root: Path) -> Outcome:
    path = shutil.which(root / name if "/" in name else name)
    return (
        ("ok", str(path)) if path else ("problem", f"missing or not executable; '{step}' runs it")
    )
