"""Plans, results, status and drift as terminal lines, Markdown and HTML, all from one report."""

from typing import Literal

from lely.engine.records import now
from lely.render.report import Document, report_of
from lely.toolkit.commands import to_json
from lely.toolkit.terminal import plain

Format = Literal["text", "json", "md", "html"]


def render(document: Document, format: Format = "text") -> str:
    from lely.render import html, markdown, terminal

    if format == "json":
        return to_json(document)
    report = report_of(document, now())
    if format == "text":
        return plain(terminal.lines(report)) + "\n"
    return markdown.markdown(report) if format == "md" else html.html(report)
