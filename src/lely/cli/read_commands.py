"""Commands that read the target and change nothing: plan, status and drift."""

from pathlib import Path
from typing import Annotated

import typer

from lely import api
from lely.cli import flags
from lely.cli.ci_report import FOREIGN_CODE, CiReport
from lely.cli.flags import Look
from lely.cli.printing import print_document
from lely.cli.progress import Progress
from lely.engine.commands import DEFAULT_JOBS
from lely.errors import Refused
from lely.toolkit.commands import command
from lely.toolkit.flags import Debug, Profile, Var, Verbose
from lely.toolkit.targets import parse_variables
from lely.toolkit.terminal import Terminal, is_stdout

BLOCKED = 2
DIFFERS = 3


def settings(
    observer: api.Observer,
    config: Path | api.Project | None,
    profile: str | None,
    jobs: int = DEFAULT_JOBS,
    only: list[str] | None = None,
    skip: list[str] | None = None,
    var: list[str] | None = None,
) -> api.Settings:
    return api.Settings(
        observer=observer,
        config=config,
        profile=profile,
        jobs=jobs,
        only=only or (),
        skip=skip or (),
        vars=parse_variables(var),
    )


def plan(
    target: flags.Target,
    config: flags.Config = None,
    destroy: flags.Destroy = False,
    output: flags.PlanOutput = None,
    look: flags.Format = Look.rich,
    profile: Profile = None,
    jobs: flags.Jobs = DEFAULT_JOBS,
    only: flags.Only = None,
    skip: flags.Skip = None,
    var: Var = None,
    detailed_exitcode: Annotated[
        bool, typer.Option("--detailed-exitcode", help="Exit with 3 if there is anything to do.")
    ] = False,
    ci: flags.Ci = False,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Show what an apply would do. Exits with 2 if the plan is blocked."""
    with command("reading", debug=debug, json_errors=look is Look.json) as terminal:
        report = CiReport(terminal, ci, config)
        if report.is_foreign:
            report.add_summary(f"lely planned nothing: {FOREIGN_CODE}.")
            terminal.say(f"Nothing was planned: {FOREIGN_CODE}.")
            return
        chosen = settings(Progress(terminal), config, profile, jobs, only, skip, var)
        try:
            new_plan = api.plan(
                target, destroy=destroy, output=saved_to(output), forbid=report.token, **chosen
            )
        except Exception as error:
            report.plan_failed("destroy" if destroy else "apply", target, error)
            raise
        print_plan(terminal, new_plan, look, output, verbose)
        report.publish(new_plan, verbose)
        if new_plan.blocked:
            terminal.say("This plan is blocked, so it cannot be applied.", "bold red")
    if new_plan.blocked:
        raise typer.Exit(BLOCKED)
    if detailed_exitcode and not new_plan.empty:
        raise typer.Exit(DIFFERS)


def saved_to(output: Path | None) -> Path | None:
    return None if is_stdout(output) else output


def print_plan(
    terminal: Terminal, new_plan: api.Plan, look: Look, output: Path | None, verbose: bool = False
) -> None:
    if is_stdout(output) or not (output and look is Look.json):
        print_document(
            terminal, new_plan, Look.json if is_stdout(output) else look, verbose=verbose
        )
    if saved_to(output):
        terminal.say(f"Wrote {output}", "dim")


def status(
    target: flags.Target,
    config: flags.Config = None,
    look: flags.Format = Look.rich,
    profile: Profile = None,
    jobs: flags.Jobs = DEFAULT_JOBS,
    only: flags.Only = None,
    skip: flags.Skip = None,
    var: Var = None,
    debug: Debug = False,
) -> None:
    """List what each step manages."""
    with command("reading", debug=debug, json_errors=look is Look.json) as terminal:
        chosen = settings(Progress(terminal), config, profile, jobs, only, skip, var)
        print_document(terminal, api.status(target, **chosen), look)


def drift(
    target: flags.Target,
    config: flags.Config = None,
    look: flags.Format = Look.rich,
    profile: Profile = None,
    jobs: flags.Jobs = DEFAULT_JOBS,
    only: flags.Only = None,
    skip: flags.Skip = None,
    var: Var = None,
    ci: flags.Ci = False,
    debug: Debug = False,
) -> None:
    """Report how the target differs from the source. Exits with 3 if it does."""
    with command("reading", debug=debug, json_errors=look is Look.json) as terminal:
        report = CiReport(terminal, ci, config)
        if report.is_foreign:
            raise Refused(FOREIGN_CODE, code="fork")
        differences = api.drift(
            target, **settings(Progress(terminal), config, profile, jobs, only, skip, var)
        )
        print_document(terminal, differences, look)
        report.publish(differences)
    if differences.drifted:
        raise typer.Exit(DIFFERS)
