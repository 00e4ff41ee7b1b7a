"""Plans, results, status and drift as terminal lines, Markdown and HTML, all from one report."""

from dataclasses import fields
from typing import Any, Literal

import msgspec

from lely.engine.records import now
from lely.model import Change
from lely.render.report import Document, report_of
from lely.report import html, markdown, terminal
from lely.toolkit.commands import to_json
from lely.toolkit.terminal import plain
from lely.toolkit.text import visible

Format = Literal["text", "json", "md", "html"]

_OPTIONAL_FIELDS = [field.name for field in fields(Change) if field.kw_only]


def render(document: Document, format: Format = "text", *, verbose: bool = False) -> str:
    """`verbose` also shows bookkeeping, fingerprints and the outputs that no step takes."""
    if format == "json":
        return to_json(_as_data(document))
    report = report_of(document, now(), verbose=verbose)
    if format == "text":
        return visible(plain(terminal.lines(report))) + "\n"
    return markdown.markdown(report) if format == "md" else html.html(report)


def _as_data(document: Document) -> Any:
    """A change's optional fields are written only where they are set."""
    data = msgspec.to_builtins(document, enc_hook=str.__str__)
    for step in data["steps"]:
        for change in step.get("plan", step).get("changes", ()):
            for name in _OPTIONAL_FIELDS:
                if not change[name]:
                    del change[name]
    return data
