"""A report as one page."""

from collections.abc import Sequence

from lely.render.diagram import diagram
from lely.render.report import Report, Row, Section
from lely.toolkit.page import escape, page, sanitised

#: With more rows than this, a step and its details start folded.
_FOLDED_ABOVE = 40


def html(report: Report) -> str:
    about = " · ".join(
        f"{label} <code>{escape(value)}</code>"
        for label, value in (*report.about, *report.for_later)
    )
    parts = [
        f'<h1>{escape(report.title)}</h1>\n<p class="dim">{about}</p>',
        f"<p><strong>{escape(report.summary)}</strong></p>",
        *(f'<pre class="update">{escape(remark)}</pre>' for remark in report.remarks),
        *(
            f'<section class="card losses"><h2 class="destructive">{heading} ({len(rows):,})</h2>'
            f'<div class="scroll">{_table(rows)}</div></section>'
            for heading, rows in (("Destructive", report.losses), ("Blocked", report.blocks))
            if rows
        ),
    ]
    if len(report.sections) > 1:
        parts.append(
            f'<section class="card"><h2>Steps</h2>'
            f'<div class="scroll">{diagram(report.sections)}</div></section>'
        )
    parts += [_section(index, section) for index, section in enumerate(report.sections)]
    return page(
        " · ".join([report.title, *(value for _, value in report.about[:1])]), "\n".join(parts)
    )


def _section(index: int, section: Section) -> str:
    view = f'<div class="view">{sanitised(section.view)}</div>' if section.view else ""
    return (
        f'<details class="card" id="step-{index}"{_open(section.rows)}><summary>'
        f'<h2>{escape(section.name)}</h2> <code class="dim">{escape(section.uses)}</code> '
        f'<span class="{section.tone}">{escape(section.gist)}</span></summary>\n'
        f"{_table(section.rows)}{view}</details>"
    )


def _open(rows: Sequence[Row]) -> str:
    return " open" if len(rows) <= _FOLDED_ABOVE else ""


def _table(rows: Sequence[Row]) -> str:
    return f'<table class="changes">\n{"".join(_row(row, _open(rows)) for row in rows)}</table>'


def _row(row: Row, unfolded: str) -> str:
    text = escape(row.text)
    if row.url and row.url.startswith(("https://", "http://")):
        text = f'<a href="{escape(row.url)}" rel="noreferrer">{text}</a>'
    if row.destructive:
        text += ' <span class="destructive">destructive</span>'
    if row.detail:
        detail = escape("\n".join(row.detail))
        text = f"<details{unfolded}><summary>{text}</summary><pre>{detail}</pre></details>"
    key = f'<td class="key">{escape(row.key)}</td><td>' if row.key else '<td colspan="2">'
    return f'<tr><td class="{row.tone}">{row.sign} {row.word}</td>{key}{text}</td></tr>\n'
