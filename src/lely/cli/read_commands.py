"""Commands that change nothing in the target: plan, status, drift, show and ui."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from lely import api
from lely.cli import flags
from lely.cli.ci_report import FOREIGN_CODE, GitHubReport
from lely.cli.flags import Look
from lely.cli.progress import Progress, print_document
from lely.engine.commands import DEFAULT_JOBS
from lely.engine.git import read_source
from lely.engine.masked import require_free_of
from lely.engine.plan_files import read_plan_or_result
from lely.errors import LelyError, Place
from lely.project.loading import config_path
from lely.render.report import plan_marker
from lely.toolkit.commands import command
from lely.toolkit.files import read_bytes
from lely.toolkit.flags import Debug, Output, Profile, Verbose
from lely.toolkit.page import GENERATOR
from lely.toolkit.terminal import Terminal, is_stdout

DIFFERS = 3


def settings(
    observer: api.Observer,
    config: Path | api.Project | None,
    profile: str | None,
    jobs: int = DEFAULT_JOBS,
    only: list[str] | None = None,
    skip: list[str] | None = None,
) -> api.Settings:
    return api.Settings(
        observer=observer,
        config=config,
        profile=profile,
        jobs=jobs,
        only=only or (),
        skip=skip or (),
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
    detailed_exitcode: Annotated[
        bool, typer.Option("--detailed-exitcode", help="Exit with 3 if there is anything to do.")
    ] = False,
    github: flags.GitHub = False,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Show what an apply would do."""
    with command("reading", debug=debug, json_errors=look is Look.json) as terminal:
        report = GitHubReport(terminal, github)
        if report.is_foreign:
            report.say(f"lely planned nothing: {FOREIGN_CODE}.")
            terminal.say(f"Nothing was planned: {FOREIGN_CODE}.")
            return
        chosen = settings(Progress(terminal), config, profile, jobs, only, skip)
        try:
            made = api.plan(
                target, destroy=destroy, output=saved_to(output), forbid=report.token, **chosen
            )
        except Exception as error:
            if report.run:
                kind = "destroy" if destroy else "apply"
                report.plan_failed(plan_marker(kind, target, _folder(config)), error)
            raise
        print_plan(terminal, made, look, output, verbose)
        report.publish(made, verbose)
    if detailed_exitcode and not made.empty:
        raise typer.Exit(DIFFERS)


def saved_to(output: Path | None) -> Path | None:
    return None if is_stdout(output) else output


def print_plan(
    terminal: Terminal, made: api.Plan, look: Look, output: Path | None, verbose: bool = False
) -> None:
    if is_stdout(output) or not (output and look is Look.json):
        print_document(terminal, made, Look.json if is_stdout(output) else look, verbose=verbose)
    if saved_to(output):
        terminal.say(f"Wrote {output}", "dim")


def _folder(config: Path | None) -> str | None:
    with suppress(LelyError):
        return read_source(config_path(config).absolute().parent).root
    return None


def status(
    target: flags.Target,
    config: flags.Config = None,
    look: flags.Format = Look.rich,
    profile: Profile = None,
    jobs: flags.Jobs = DEFAULT_JOBS,
    only: flags.Only = None,
    skip: flags.Skip = None,
    debug: Debug = False,
) -> None:
    """List what each step manages."""
    with command("reading", debug=debug, json_errors=look is Look.json) as terminal:
        chosen = settings(Progress(terminal), config, profile, jobs, only, skip)
        print_document(terminal, api.status(target, **chosen), look)


def drift(
    target: flags.Target,
    config: flags.Config = None,
    look: flags.Format = Look.rich,
    profile: Profile = None,
    jobs: flags.Jobs = DEFAULT_JOBS,
    only: flags.Only = None,
    skip: flags.Skip = None,
    github: flags.GitHub = False,
    debug: Debug = False,
) -> None:
    """Report how the target differs from the source. Exits with 3 if it does."""
    with command("reading", debug=debug, json_errors=look is Look.json) as terminal:
        report = GitHubReport(terminal, github)
        if report.is_foreign:
            raise LelyError(FOREIGN_CODE)
        found = api.drift(target, **settings(Progress(terminal), config, profile, jobs, only, skip))
        print_document(terminal, found, look)
        report.publish(found)
    if found.drifted:
        raise typer.Exit(DIFFERS)


def show(
    file: Annotated[Path, typer.Argument(help="A plan file or a result file.")],
    look: flags.Format = Look.rich,
    github: flags.GitHub = False,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Print a saved plan or result. No project code is loaded."""
    with command("reading", debug=debug, json_errors=look is Look.json) as terminal:
        report = GitHubReport(terminal, github)
        document = read_plan_or_result(file)
        require_free_of(report.token, document)
        print_document(terminal, document, look, verbose=verbose)
        report.publish(document, verbose)


def ui(
    file: Annotated[Path, typer.Argument(help="A plan file or a result file.")],
    output: Output = None,
    browser: Annotated[
        bool | None, typer.Option("--open/--no-open", help="Open it. By default, at a terminal.")
    ] = None,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Write a saved plan or result as one HTML page."""
    with command("reading", debug=debug) as terminal:
        page = api.ui(file, verbose=verbose)
        path = output or file.with_suffix(".html")
        if not output and path.exists() and GENERATOR.encode() not in read_bytes(path, 1 << 30):
            raise LelyError(
                "lely did not write this file, and leaves it alone",
                place=Place(str(path)),
                suggestion="Name the page with -o.",
            )
        terminal.document(page, path)
        if is_stdout(path):
            return
        terminal.say(f"Wrote {path}", "dim")
        if terminal.interactive if browser is None else browser:
            import webbrowser

            webbrowser.open(path.absolute().as_uri())
