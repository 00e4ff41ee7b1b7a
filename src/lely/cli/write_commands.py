"""Commands that change the target: apply, destroy and restore."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from lely import api
from lely.cli import flags
from lely.cli.ci_report import FOREIGN_CODE, CiReport
from lely.cli.flags import Look
from lely.cli.printing import print_document
from lely.cli.progress import Progress
from lely.cli.read_commands import DIFFERS, settings
from lely.cli.reviews import reviewed_plan
from lely.engine.commands import DEFAULT_JOBS, Command
from lely.engine.deployment import Deployment
from lely.engine.journal import Journal
from lely.engine.records import Kind
from lely.errors import LelyError, Refused, UsageError
from lely.render import render
from lely.toolkit.commands import command
from lely.toolkit.flags import Debug, Profile, Var, Verbose

PlanFile = Annotated[Path | None, typer.Argument(help="A plan that `lely plan -o` saved.")]


def refusals_exit_with_2(error: LelyError) -> int:
    return 2 if isinstance(error, Refused | UsageError) else 1


@contextmanager
def run(
    kind: Kind,
    look: Look,
    yes: bool,
    debug: bool,
    output: Path | None = None,
    ci: bool = False,
    config: Path | None = None,
    until_exit: bool = True,
    verbose: bool = False,
) -> Iterator[tuple[Progress, CiReport]]:
    """Around a run: however it ends, its result is saved, printed and published."""
    with command(
        "reading", debug=debug, exit_code=refusals_exit_with_2, until_exit=until_exit
    ) as terminal:
        progress = Progress(terminal, yes=yes, verbose=verbose)
        report = CiReport(terminal, ci, config)
        try:
            if report.is_foreign:
                raise Refused(FOREIGN_CODE, code="fork")
            yield progress, report
        except BaseException as error:
            if progress.result is None:
                Journal(kind, None, progress).end(error)
            raise
        finally:
            assert progress.result
            try:
                if output:
                    terminal.document(render(progress.result, "json"), output)
            except LelyError as error:  # what ran has run, so the exit code stays
                progress.warn(str(error))
            if progress.result.steps or look is not Look.rich:
                # The error follows on stderr, with its way out.
                print_document(terminal, progress.result, look, verbose=verbose, errors=False)
            report.publish(progress.result, verbose)


def _require_apart(file: Path | None, output: Path | None) -> None:
    if file and output and file.resolve() == output.resolve():
        raise typer.BadParameter("the result would overwrite the plan", param_hint="--output")


def apply(
    file: PlanFile = None,
    target: flags.MaybeTarget = None,
    config: flags.Config = None,
    yes: flags.Yes = False,
    allow_destructive: flags.AllowDestructive = False,
    allow: flags.Allow = None,
    allow_waiting: flags.AllowWaiting = None,
    reviewed: flags.Reviewed = False,
    start: flags.From = None,
    look: flags.Format = Look.rich,
    output: flags.ResultOutput = None,
    profile: Profile = None,
    jobs: flags.Jobs = DEFAULT_JOBS,
    only: flags.Only = None,
    skip: flags.Skip = None,
    var: Var = None,
    ci: flags.Ci = False,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Run a saved plan, or plan a target and run that."""
    _require_apart(file, output)
    if reviewed and (file or not target):
        raise typer.BadParameter("it takes -t, and no plan file", param_hint="--reviewed")
    with run("apply", look, yes, debug, output, ci or reviewed, config, verbose=verbose) as (
        progress,
        report,
    ):
        chosen = settings(progress, config, profile, jobs, only, skip, var)
        plan, consent = _reviewed(report, target, chosen) if reviewed and target else (file, [])
        api.apply(
            plan,
            target=target,
            allow_destructive=allow_destructive,
            allow=[*(allow or ()), *consent],
            allow_waiting=allow_waiting or (),
            start=start,
            branch=report.branch(),
            **chosen,
        )


def _reviewed(report: CiReport, target: str, chosen: api.Settings) -> tuple[api.Plan, list[str]]:
    try:
        if not report.run:
            raise UsageError("--reviewed needs GitHub Actions, GitLab CI/CD or Azure Pipelines")
        return reviewed_plan(report.run, report.marker("apply", target))
    except LelyError as error:
        Deployment(Command(**chosen), "apply", target).end(error)  # recorded and told, as any run
        raise


def destroy(
    target: flags.Target,
    file: PlanFile = None,
    config: flags.Config = None,
    yes: flags.Yes = False,
    start: flags.From = None,
    look: flags.Format = Look.rich,
    output: flags.ResultOutput = None,
    profile: Profile = None,
    jobs: flags.Jobs = DEFAULT_JOBS,
    var: Var = None,
    ci: flags.Ci = False,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Remove what the steps made, the last step first."""
    _require_apart(file, output)
    with run("destroy", look, yes, debug, output, ci, config, verbose=verbose) as (
        progress,
        report,
    ):
        chosen = settings(progress, config, profile, jobs, var=var)
        api.destroy(file, target=target, start=start, branch=report.branch(), **chosen)


def restore(
    target: flags.Target,
    config: flags.Config = None,
    yes: flags.Yes = False,
    allow_destructive: flags.AllowDestructive = False,
    allow: flags.Allow = None,
    look: flags.Format = Look.rich,
    output: flags.ResultOutput = None,
    profile: Profile = None,
    jobs: flags.Jobs = DEFAULT_JOBS,
    only: flags.Only = None,
    skip: flags.Skip = None,
    var: Var = None,
    ci: flags.Ci = False,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Undo drift. Deletes nothing, and leaves changes in the source to apply.

    Exits with 3 if it had to skip a step that differs.
    """
    with run("restore", look, yes, debug, output, ci, config, verbose=verbose) as (
        progress,
        report,
    ):
        chosen = settings(progress, config, profile, jobs, only, skip, var)
        result = api.restore(
            target,
            allow_destructive=allow_destructive,
            allow=allow or (),
            branch=report.branch(),
            **chosen,
        )
    if result.left:
        raise typer.Exit(DIFFERS)
