"""Commands about the project and the machine: init, validate, steps, schema and doctor."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from lely import api
from lely.cli import flags
from lely.render import listings
from lely.toolkit.commands import command, to_json
from lely.toolkit.flags import Debug, ListFormat, ListLook, Output, Profile


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path(),
    debug: Debug = False,
) -> None:
    """Write a small project that runs at once. Nothing is overwritten."""
    with command(debug=debug) as terminal:
        terminal.show([[("+ ", "green"), (str(path), "")] for path in api.init(folder)])
        there = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
        terminal.say(f"\nNext: {there}lely apply -t local")


def validate(
    config: flags.Config = None, look: ListFormat = ListLook.rich, debug: Debug = False
) -> None:
    """Check the config, its plugins, options and references, with no workspace."""
    with command("checking", debug=debug, json_errors=look is ListLook.json) as terminal:
        project = api.validate(config)
        if look is ListLook.rich:
            terminal.show(list(listings.wiring(project)))
            return
        steps = [
            {
                "name": s.name,
                "uses": s.uses,
                "takes": [t.source for t in s.inputs],
                "gives": s.outputs,
            }
            for s in project.steps
        ]
        terminal.document(to_json({"steps": steps}))


def steps(
    name: Annotated[str | None, typer.Argument(help="Only this plugin.")] = None,
    config: flags.Config = None,
    look: ListFormat = ListLook.rich,
    debug: Debug = False,
) -> None:
    """List the installed plugins and the project's own, with their options and outputs."""
    with command(debug=debug, json_errors=look is ListLook.json) as terminal:
        plugins = api.steps(config, name)
        if look is ListLook.json:
            terminal.document(to_json(plugins))
        else:
            terminal.show(list(listings.plugins(plugins))[:-1])


def schema(config: flags.Config = None, output: Output = None, debug: Debug = False) -> None:
    """Print the config's JSON Schema, for an editor."""
    with command(debug=debug) as terminal:
        terminal.document(to_json(api.schema(config)), output)


def doctor(
    config: flags.Config = None,
    profile: Profile = None,
    look: ListFormat = ListLook.rich,
    debug: Debug = False,
) -> None:
    """Check the project, the Databricks CLI, git, the sign-in and each step's programs."""
    with command("checking", debug=debug, json_errors=look is ListLook.json) as terminal:
        checks = api.doctor(config, profile)
        if look is ListLook.json:
            terminal.document(to_json(checks))
        else:
            terminal.show(list(listings.checks(checks)))
    if any(check.verdict == "problem" for check in checks):
        raise typer.Exit(1)
