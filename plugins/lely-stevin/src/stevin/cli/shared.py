"""The flags, and what every command does around its work."""

from contextlib import AbstractContextManager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from lely.errors import LelyError
from lely.toolkit import commands
from lely.toolkit.files import read_bytes
from lely.toolkit.targets import parse_variables
from lely.toolkit.terminal import Line, Terminal, is_stdout
from lely.toolkit.text import one_line
from stevin import api
from stevin.errors import Blocked, DestructiveRefused, NotThereYet, StalePlan
from stevin.model.kinds import KINDS
from stevin.render import report
from stevin.specs.loader import selected

DRIFT = 2
_EXIT_CODES = {StalePlan.code: 3, Blocked.code: 3, DestructiveRefused.code: 4, NotThereYet.code: 5}
_MAX_PLAN_BYTES = 1 << 30


class Look(StrEnum):
    rich = "rich"
    md = "md"
    json = "json"
    html = "html"


Target = Annotated[
    str | None, Option("--target", "-t", help="The target; by default the project's.")
]
Config = Annotated[
    Path | None, Option("--config", "-c", help="The project file; by default the nearest.")
]
Warehouse = Annotated[str | None, Option("--warehouse-id", help="The SQL warehouse.")]
Parallel = Annotated[int, Option("--parallel", min=1, help="How many objects are handled at once.")]
Select = Annotated[
    list[str] | None, Option("--select", "-s", help="Only the specs that a glob matches.")
]
Format = Annotated[Look, Option("--format", "-f")]
Deep = Annotated[bool, Option("--deep", help="Read every table by SQL, and trust no bulk read.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def command(debug: bool, doing: str | None = None) -> AbstractContextManager[Terminal]:
    return commands.command(doing, debug=debug, exit_code=lambda it: _EXIT_CODES.get(it.code, 1))


def project_at(config: Path | None, variables: list[str] | None = None) -> api.Project:
    project = api.Project.load(config) if config else api.Project.find()
    return project.with_variables(parse_variables(variables))


def opened(
    config: Path | None,
    name: str | None,
    variables: list[str] | None,
    warehouse_id: str | None,
    profile: str | None,
    parallel: int = 8,
) -> tuple[api.Project, api.Target, api.Backend]:
    return connected(project_at(config, variables), name, warehouse_id, profile, parallel)


def project_or_blank(
    config: Path | None, target: str | None, variables: list[str] | None
) -> api.Project:
    """For a command that flags and the environment can tell all that it needs."""
    try:
        return project_at(config, variables)
    except LelyError as error:
        if error.code != "no-project" or target:
            raise
        return api.Project.parse(b"{specs: [], targets: {default: {}}}", Path("stevin.yml"))


def connected(
    project: api.Project,
    name: str | None,
    warehouse_id: str | None,
    profile: str | None,
    parallel: int = 8,
) -> tuple[api.Project, api.Target, api.Backend]:
    target = project.resolve(name, profile=profile)
    return (
        project,
        target,
        api.connect(project, target, profile=profile, warehouse_id=warehouse_id, parallel=parallel),
    )


def table_name(project: api.Project, target: api.Target, said: str) -> str:
    """A full name, or the end of one that has a spec."""
    if said.count(".") >= 2:
        return said.lower()
    specs = api.load_specs(project, target).relations
    first, *others = selected([spec for spec in specs if KINDS[spec.kind].has_rows], [said])
    if others:
        problem = f"that could be {first.name} or {others[0].name}"
        raise LelyError(problem, suggestion="Give the full name.")
    return first.name


def line(text: str, style: str = "") -> Line:
    return [(one_line(text), style)]


def read_plan(path: Path) -> api.Plan:
    try:
        return api.plan_from_json(read_bytes(path, _MAX_PLAN_BYTES))
    except LelyError as error:
        raise StalePlan(f"{path}: {error.message}", suggestion=error.suggestion) from None


def present(
    terminal: Terminal,
    plan: api.Plan,
    look: Look,
    output: Path | None,
    purpose: str = "plan",
    *,
    verbose: bool = False,
) -> None:
    if look is Look.rich:
        lines = report.terminal_lines(plan, purpose, verbose=verbose)
        terminal.show(lines, aside=is_stdout(output))
    if look is Look.md:
        terminal.document(report.comment(plan, purpose, verbose=verbose), output)
    elif look is Look.html:
        terminal.document(report.page(plan, purpose, verbose=verbose), output)
    elif look is Look.json or output:
        terminal.document(api.plan_to_json(plan), output)
