"""Commands that read a saved plan or result: show and ui. They import nothing that plans."""

from pathlib import Path
from typing import Annotated

import typer

from lely.cli import flags
from lely.cli.flags import Look
from lely.cli.printing import print_document
from lely.engine.masked import require_free_of
from lely.engine.plan_files import read_plan_or_result
from lely.errors import LelyError, Place
from lely.render import render
from lely.toolkit.commands import command
from lely.toolkit.files import read_bytes
from lely.toolkit.flags import Debug, Output, Verbose
from lely.toolkit.terminal import is_stdout

SavedFile = Annotated[Path, typer.Argument(help="A plan file or a result file.")]


def show(
    file: SavedFile,
    look: flags.Format = Look.rich,
    ci: flags.Ci = False,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Print a saved plan or result. No project code is loaded."""
    with command("reading", debug=debug, json_errors=look is Look.json) as terminal:
        if not ci:
            print_document(terminal, read_plan_or_result(file), look, verbose=verbose)
            return
        from lely.cli.ci_report import CiReport

        report = CiReport(terminal, ci)
        document = read_plan_or_result(file)
        require_free_of(report.token, document)
        print_document(terminal, document, look, verbose=verbose)
        report.publish(document, verbose)


def ui(
    file: SavedFile,
    output: Output = None,
    browser: Annotated[
        bool | None, typer.Option("--open/--no-open", help="Open it. By default, at a terminal.")
    ] = None,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Write a saved plan or result as one HTML page."""
    from lely.toolkit.page import GENERATOR

    with command("reading", debug=debug) as terminal:
        page = render(read_plan_or_result(file), "html", verbose=verbose)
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
