"""A report as one page that loads nothing. It reads whole without its script, which filters."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from lely.report.body import BodyLine, body_lines, signed_lines
from lely.report.graph import Node, graph
from lely.report.model import DESTRUCTIVE, AlertGroup, Report, Row, Section, alert_groups
from lely.toolkit.page import escape, page, sanitised

#: With more rows than this, the rows of a step start folded.
_FOLDED_ABOVE = 12
#: A browser lays out only this many rows of a step until it is asked for more.
_FIRST_ROWS = 100
#: A larger graph cannot be read. The list above it is complete.
_MOST_GRAPH_NODES = 40
_RISKS = ("blocked", "breaks", "destructive", "warning", "costly")

_escape_word = cache(escape)


def html(report: Report) -> str:
    facts = [*report.subject, *report.about, ("made", report.made_at)]
    about = " · ".join(f"{label} <code>{escape(value)}</code>" for label, value in facts if value)
    parts = [
        f'<h1>{escape(report.title)}</h1>\n<p class="dim">{about}</p>',
        f'<p class="headline">{escape(report.summary)}</p>',
        *(f'<pre class="update">{escape(remark)}</pre>' for remark in report.remarks),
        *(_alerts(group, report.consent) for group in alert_groups(report)),
        _steps_graph(report.sections),
        _toolbar(report.sections),
        *(_section(number, section) for number, section in enumerate(report.sections)),
        "<noscript><style>.row[hidden] { display: block }</style></noscript>",
    ]
    title = " · ".join([report.title, *(value for _, value in report.subject if value)])
    script = Path(__file__).with_name("filters.js").read_text(encoding="utf-8")
    return page(title, "\n".join(parts), script=script)


def _anchor(*place: int) -> str:
    return "-".join(["step", *map(str, place)])


def _alerts(group: AlertGroup, consent: str) -> str:
    items = "".join(
        f'<li><a href="#{_anchor(*alert.place)}">{alert.sign} {escape(alert.address)}</a> '
        f"{escape(alert.text)}</li>"
        for alert in group.alerts
    )
    flags = f"<p>To consent: <code>{escape(consent)}</code></p>" if consent else ""
    return (
        f'<section class="card alerts {group.tone}">'
        f"<h2>{group.heading} ({len(group.alerts):,})</h2>"
        f'<ul class="scroll">{items}</ul>{flags if group.heading == DESTRUCTIVE else ""}</section>'
    )


def _steps_graph(sections: Sequence[Section]) -> str:
    if not any(section.takes_from for section in sections):
        return ""
    nodes = [
        Node(section.name, section.gist, section.tone, section.takes_from, _anchor(number))
        for number, section in enumerate(sections)
    ]
    return f'<section class="card steps"><h2>Steps</h2>{graph(nodes, "What feeds what")}</section>'


def _toolbar(sections: Sequence[Section]) -> str:
    rows = [row for section in sections for row in section.rows]
    risks = {risk for row in rows for risk in row.risks} | {"costly" for row in rows if row.cost}
    steps = {str(number): section.name for number, section in enumerate(sections)}
    menus = (
        _menu("step", steps if len(steps) > 1 else {}),
        _menu("action", {row.word: row.word for row in rows if row.word}),
        _menu("risk", {risk: risk for risk in _RISKS if risk in risks}),
    )
    return (
        '<div id="toolbar" hidden><input id="search" type="search" placeholder="Search" '
        f'aria-label="Search">{"".join(menus)}<button id="expand">Expand all</button>'
        '<output id="matches" class="dim"></output></div>'
    )


def _menu(name: str, choices: dict[str, str]) -> str:
    options = "".join(
        f'<option value="{escape(value)}">{escape(label)}</option>'
        for value, label in choices.items()
    )
    return (
        f'<select id="{name}" aria-label="Filter by {name}"{"" if choices else " hidden"}>'
        f'<option value="">Every {name}</option>{options}</select>'
    )


def _section(number: int, section: Section) -> str:
    rows = "".join(
        _row(row, f"step-{number}-{at}", len(section.rows) <= _FOLDED_ABOVE, at >= _FIRST_ROWS)
        for at, row in enumerate(section.rows)
    )
    view = f'<div class="view">{sanitised(section.view)}</div>' if section.view else ""
    return (
        f'<details class="card step" id="{_anchor(number)}" data-first="{_FIRST_ROWS}" open>'
        f"<summary><h2>{escape(section.name or 'Changes')}</h2> "
        f'<code class="dim">{escape(section.uses)}</code> '
        f'<span class="{section.tone}">{escape(section.gist)}</span></summary>\n'
        f'{rows}<button class="more" hidden></button>{view}</details>'
    )


def _row(row: Row, anchor: str, unfolded: bool, hidden: bool) -> str:
    text, word, risks = escape(row.text), _escape_word(row.word), row.risks
    if row.url and row.url.startswith(("https://", "http://")):
        text = f'<a href="{escape(row.url)}" rel="noreferrer">{text}</a>'
    if row.key not in row.text:
        text += f' <code class="dim">{escape(row.key)}</code>'
    for risk in risks:
        text += f' <span class="badge {risk}">{risk}</span>'
    if row.cost:
        text += f' <span class="badge cost">{escape(row.cost)}</span>'
        risks.append("costly")
    headline = f'<span class="{row.tone}">{row.sign} {word}</span><span>{text}</span>'
    attributes = (
        f'class="row" id="{anchor}" data-action="{word}" data-risk="{" ".join(risks)}"'
        f"{' hidden' if hidden else ''}"
    )
    lines = body_lines(row)
    for why in row.blocks:
        lines += signed_lines("✗", why, "destructive")
    if not lines:
        return f'<div {attributes}><div class="line">{headline}</div></div>\n'
    return (
        f'<details {attributes}{" open" if unfolded else ""}><summary class="line">{headline}'
        f"</summary><pre>{_spans(lines)}</pre>{_reach(row)}</details>\n"
    )


def _spans(lines: list[BodyLine]) -> str:
    """One element for each run of lines that look alike, which keeps a large page small."""
    texts = escape("\n".join([text for text, _, _ in lines])).split("\n")
    parts: list[str] = []
    last_style = None
    for text, (_, tone, in_diff) in zip(texts, lines, strict=False):
        if (style := f"{tone} diff" if in_diff else tone) != last_style:
            parts.append(f'{"</span>" if parts else ""}<span class="{style}">')
            last_style = style
        parts.append(f"{text}\n")
    return "".join(parts) + "</span>"


def _reach(row: Row) -> str:
    """The graph of what a change reaches."""
    if not row.impacts:
        return ""
    nodes = {row.key: Node(row.key, row.word, row.tone)}
    for impact in row.impacts[:_MOST_GRAPH_NODES]:
        source = impact.via if impact.via in nodes else row.key
        caption = f"{impact.kind} · {impact.effect}"
        node = Node(
            impact.reader, caption, "delete" if impact.effect == "breaks" else "update", [source]
        )
        nodes.setdefault(impact.reader, node)
    return graph(list(nodes.values()), "What this change reaches")
