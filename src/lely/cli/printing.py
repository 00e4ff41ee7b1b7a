"""Printing a plan, a result, a status or a drift report in the format that was asked for."""

from lely.cli.flags import Look
from lely.engine.records import Document, now
from lely.render import render
from lely.render.report import report_of
from lely.report.terminal import lines
from lely.toolkit.terminal import Terminal


def print_document(
    terminal: Terminal,
    document: Document,
    look: Look,
    *,
    verbose: bool = False,
    aside: bool = False,
    errors: bool = True,
) -> None:
    if look is Look.rich:
        report = report_of(document, now(), verbose=verbose)
        terminal.show(lines(report, errors=errors), aside=aside)
    else:
        terminal.document(render(document, "json" if look is Look.json else "md", verbose=verbose))
