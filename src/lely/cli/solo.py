"""`Step.main()`: a step as a one-step project, with its options as flags."""

import inspect
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from lely import api, testing
from lely.cli import flags, option_flags, write_commands
from lely.cli.flags import Look
from lely.cli.printing import print_document
from lely.cli.progress import Progress
from lely.cli.read_commands import BLOCKED, print_plan, saved_to, settings
from lely.engine.commands import Command
from lely.errors import ConfigError, LelyError, Place, Refused, UsageError
from lely.project.config import config_from
from lely.project.loading import build_project
from lely.project.provider import Provider
from lely.project.registry import file_of
from lely.render.report import shown_value
from lely.toolkit.commands import command
from lely.toolkit.documents import node_of
from lely.toolkit.flags import Debug, Profile, new_app
from lely.toolkit.terminal import Terminal

PlanFile = Annotated[Path | None, typer.Option("--plan-file", help="A plan that `plan -o` saved.")]

_OWN_FLAGS = "target profile output format destroy yes plan_file allow_destructive live help"


def main(cls: type, argv: Sequence[str] | None) -> None:
    try:
        solo = Solo(cls, owns_process=argv is None)
    except LelyError:
        with command(until_exit=False):
            raise
    app = new_app(inspect.getdoc(cls) if cls.__doc__ else None)
    for method in (solo.plan, solo.apply, solo.destroy, solo.status, solo.check):
        app.command(method.__name__, help=method.__doc__)(solo.with_option_flags(method))
    app(args=None if argv is None else list(argv))


class Solo:
    def __init__(self, cls: type, owns_process: bool) -> None:
        self.cls, self.owns_process = cls, owns_process
        self.options = Provider(cls).options

    def with_option_flags(self, method: Callable[..., None]) -> Callable[..., None]:
        def call(**arguments: Any) -> None:
            method(**arguments)

        signature = inspect.signature(method)
        own = [p.replace(kind=p.KEYWORD_ONLY) for p in signature.parameters.values()][:-1]
        if "debug" in self.options.fields:  # the step's option wins
            own = [parameter for parameter in own if parameter.name != "debug"]
        added = option_flags.parameters(self.options)
        call.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
        return call

    def project(self, arguments: dict[str, Any]) -> api.Project:
        file = Path(os.path.relpath(file_of(self.cls) or "step.py")).as_posix()
        uses = f"{'' if file.startswith('../') else './'}{file}:{self.cls.__name__}"
        config = node_of(
            {"steps": [{"name": self.cls.__name__.lower(), "uses": uses}]}, Place(file)
        )
        if written := option_flags.written(self.options, arguments):
            config.value["steps"].value[0].value["with"] = config.holding(written)
        if clash := self.options.fields.keys() & _OWN_FLAGS.split():
            raise UsageError(f"the option '{min(clash)}' has the name of one of lely's own flags")
        try:
            return build_project(config_from(config), Path.cwd(), {uses: self.cls})
        except LelyError as error:
            if all(isinstance(problem, ConfigError) for problem in error.problems):
                raise UsageError(str(error)) from error
            raise

    def command(self, look: Look, debug: bool) -> AbstractContextManager[Terminal]:
        return command(
            debug=debug,
            json_errors=look is Look.json,
            exit_code=write_commands.refusals_exit_with_2,
            until_exit=self.owns_process,
        )

    def plan(
        self,
        target: flags.Target,
        output: flags.PlanOutput = None,
        destroy: flags.Destroy = False,
        look: flags.Format = Look.rich,
        profile: Profile = None,
        debug: Debug = False,
        **options: Any,
    ) -> None:
        """Show what an apply would do."""
        with self.command(look, debug) as terminal:
            progress = Progress(terminal)
            chosen = settings(progress, self.project(options), profile, jobs=1)
            new_plan = api.plan(target, destroy=destroy, output=saved_to(output), **chosen)
            print_plan(terminal, new_plan, look, output)
            _print_outputs(progress, look)
        if new_plan.blocked:
            raise typer.Exit(BLOCKED)

    def apply(
        self,
        target: flags.MaybeTarget = None,
        plan_file: PlanFile = None,
        yes: flags.Yes = False,
        allow_destructive: flags.AllowDestructive = False,
        look: flags.Format = Look.rich,
        profile: Profile = None,
        debug: Debug = False,
        **options: Any,
    ) -> None:
        """Run a saved plan, or plan and run."""
        with write_commands.run("apply", look, yes, debug, until_exit=self.owns_process) as (
            progress,
            _,
        ):
            chosen = settings(progress, self.project(options), profile, jobs=1)
            api.apply(plan_file, target=target, allow_destructive=allow_destructive, **chosen)
            _print_outputs(progress, look)

    def destroy(
        self,
        target: flags.Target,
        plan_file: PlanFile = None,
        yes: flags.Yes = False,
        look: flags.Format = Look.rich,
        profile: Profile = None,
        debug: Debug = False,
        **options: Any,
    ) -> None:
        """Remove what the step new_plan."""
        with write_commands.run("destroy", look, yes, debug, until_exit=self.owns_process) as (
            progress,
            _,
        ):
            chosen = settings(progress, self.project(options), profile, jobs=1)
            api.destroy(plan_file, target=target, **chosen)

    def status(
        self,
        target: flags.Target,
        look: flags.Format = Look.rich,
        profile: Profile = None,
        debug: Debug = False,
        **options: Any,
    ) -> None:
        """List what the step manages."""
        with self.command(look, debug) as terminal:
            chosen = settings(Progress(terminal), self.project(options), profile, jobs=1)
            print_document(terminal, api.status(target, **chosen), look)

    def check(
        self,
        target: flags.Target,
        live: Annotated[bool, typer.Option("--live", help="Also apply, and destroy.")] = False,
        profile: Profile = None,
        debug: Debug = False,
        **options: Any,
    ) -> None:
        """Check that the step keeps lely's rules."""
        with self.command(Look.rich, debug) as terminal:
            project = self.project(options)
            (step,) = project.steps
            run = Command(project, profile, observer=Progress(terminal))
            session = run.session(run.settings(target))
            ctx, provider, written = session.context(step), step.provider, step.written.plain
            checks: dict[str, Callable[[], object]] = {
                "plan": lambda: testing.check_plan(self.cls, ctx, written=written)
            }
            if provider.has("lely_overview"):
                checks["overview"] = lambda: testing.check_overview(self.cls, ctx)
            if live and provider.has("lely_destroy"):
                checks["apply and destroy"] = lambda: testing.check_destroy(
                    self.cls, ctx, written=written
                )
            elif live:
                checks["apply"] = lambda: testing.check_apply(self.cls, ctx, written=written)
            question = f"This applies and may destroy in '{target}'. Go on?"
            if live and terminal.interactive and not terminal.agrees(question):
                raise Refused("the live check was declined", code="no-consent")
            with run.records(target).locked() if live else nullcontext():
                for name, check in checks.items():
                    try:
                        check()
                    except AssertionError as error:
                        raise LelyError(f"{name}: {error}", code="contract") from error
                    terminal.show([[("✓ ", "green"), (name, "")]])


def _print_outputs(progress: Progress, look: Look) -> None:
    rows = [[(f"→ {name} = {shown_value(value)}", "")] for name, value in progress.outputs.items()]
    progress.terminal.show(rows, aside=look is not Look.rich)
