"""Commands that read records and configs: history, output and projects. They load no step."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from lely import api
from lely.cli import flags
from lely.engine.masked import SECRET
from lely.engine.records import as_data
from lely.errors import LelyError, did_you_mean
from lely.render import listings
from lely.toolkit.commands import command, to_json
from lely.toolkit.flags import Debug, ListFormat, ListLook, Var
from lely.toolkit.targets import parse_variables
from lely.toolkit.text import one_line


def history(
    target: flags.Target,
    config: flags.Config = None,
    limit: Annotated[int, typer.Option("--limit", "-n", min=1, help="How many runs.")] = 20,
    look: ListFormat = ListLook.rich,
    var: Var = None,
    debug: Debug = False,
) -> None:
    """List a target's recorded runs, the newest first."""
    with command("reading", debug=debug, json_errors=look is ListLook.json) as terminal:
        results = api.history(target, limit=limit, config=config, vars=parse_variables(var))
        if look is ListLook.json:
            terminal.document(to_json([as_data(result) for result in results]))
        else:
            terminal.show(listings.history(target, results))


def output(
    target: flags.Target,
    name: Annotated[
        str | None, typer.Argument(metavar="[STEP[.OUTPUT]]", help="One step, or one value.")
    ] = None,
    config: flags.Config = None,
    look: ListFormat = ListLook.rich,
    var: Var = None,
    debug: Debug = False,
) -> None:
    """Print the outputs that a target's steps gave when they were last applied."""
    with command("reading", debug=debug, json_errors=look is ListLook.json) as terminal:
        outputs = api.output(target, config=config, vars=parse_variables(var))
        values = {f"{step}.{key}": v for step in outputs for key, v in outputs[step].items()}
        if name in values:
            terminal.document(_one_value(name, values[name], look))
        elif name and name not in outputs:
            raise LelyError(
                f"no run has recorded '{name}' for target '{target}'",
                suggestion=did_you_mean(name, values),
            )
        elif look is ListLook.json:
            terminal.document(to_json(outputs[name] if name else outputs))
        else:
            terminal.show(listings.outputs(target, {name: outputs[name]} if name else outputs))


def _one_value(name: str, value: Any, look: ListLook) -> str:
    if value == SECRET:
        raise LelyError(f"'{name}' is a secret, so its text was not recorded")
    if look is ListLook.json:
        return to_json(value)
    return f"{value if isinstance(value, str) else json.dumps(value)}\n"


def projects(
    folder: Annotated[Path, typer.Argument(help="Where to look.")] = Path(),
    changed_since: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Only those whose files have changed since this commit."),
    ] = None,
    target: Annotated[
        str | None, typer.Option("--target", "-t", help="Only those that have this target.")
    ] = None,
    paths: Annotated[
        bool, typer.Option("--paths", help="Print only each folder, for a loop in a script.")
    ] = False,
    look: ListFormat = ListLook.rich,
    debug: Debug = False,
) -> None:
    """List the projects in and below a folder. As JSON, the list is a CI matrix."""
    with command("reading", debug=debug, json_errors=look is ListLook.json) as terminal:
        listed = api.projects(folder, changed_since=changed_since, target=target)
        if look is ListLook.json:
            terminal.document(to_json(listed))
        elif paths:
            terminal.document("".join(f"{one_line(project.path)}\n" for project in listed))
        else:
            terminal.show(listings.projects(listed))
