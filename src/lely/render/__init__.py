"""Plans, results, status and drift as terminal lines, Markdown and HTML, all from one report."""

from typing import Literal

from lely.engine.records import Document, as_json, now
from lely.render.report import report_of
from lely.report import html, markdown, terminal
from lely.toolkit.terminal import plain
from lely.toolkit.text import visible

Format = Literal["text", "json", "md", "html"]


def render(document: Document, format: Format = "text", *, verbose: bool = False) -> str:
    """`verbose` also shows bookkeeping, fingerprints and the outputs that no step takes."""
    if format == "json":
        return as_json(document)
    report = report_of(document, now(), verbose=verbose)
    if format == "text":
        return visible(plain(terminal.lines(report))) + "\n"
    return markdown.markdown(report) if format == "md" else html.html(report)
