"""A report as styled lines."""

from collections.abc import Iterable, Iterator
from itertools import chain

from lely.report.body import BodyLine, body_lines, signed_lines
from lely.report.model import BLOCKED, DESTRUCTIVE, Alert, Report, Row, Section, Tone, alert_groups
from lely.toolkit.terminal import Line
from lely.toolkit.text import one_line

STYLES: dict[Tone, str] = {
    "create": "green",
    "update": "yellow",
    "delete": "red",
    "replace": "red",
    "run": "blue",
    "destructive": "bold red",
    "warning": "bold yellow",
    "dim": "dim",
    "": "",
}


def lines(report: Report, *, errors: bool = True) -> list[Line]:
    """`errors` is False where the command goes on to print a failed step's error itself."""
    facts = [*report.subject, *report.about, ("made", report.age)]
    about = "".join(f" · {label} {one_line(value)}" for label, value in facts if value)
    shown: list[Line] = [[(report.title, "bold"), (about, "dim")]]
    # Warnings and breakages stand under their changes, which come first in their step.
    for heading, _, alerts in alert_groups(report):
        if heading in (BLOCKED, DESTRUCTIVE):
            shown += [[], [(heading, "bold red")], *chain.from_iterable(map(_alert, alerts))]
        if heading == DESTRUCTIVE and report.consent:
            shown.append([("  To consent: ", "dim"), (one_line(report.consent), "cyan")])
    for section in report.sections:
        shown += _section(section, errors)
    shown += [[], [(report.summary, "bold")]]
    return shown + [[(remark, "yellow")] for remark in report.remarks]


def _alert(alert: Alert) -> Iterator[Line]:
    first, *more = alert.text.split("\n")
    yield [(f"  {alert.sign} {one_line(alert.address)}", "red"), (f"  {first}".rstrip(), "")]
    yield from ([(f"      {line}", "")] for line in more)


def _section(section: Section, errors: bool) -> Iterator[Line]:
    if section.name or section.rows:
        yield []
    if section.name:
        yield [(one_line(section.name), "bold"), (f"  {one_line(section.uses)}", "dim")]
    for warning in section.warnings:
        yield from _indented(signed_lines("⚠", warning, "warning"), "  ")
    for row in section.rows:
        yield _headline(row)
        yield from _indented(body_lines(row), "    ")
    if errors and section.error:
        yield from _indented(signed_lines("✗", section.error, "destructive"), "  ")


def _headline(row: Row) -> Line:
    style = STYLES[row.tone]
    line = [
        (f"  {row.sign} ", style),
        (one_line(row.text), style if row.tone in ("dim", "destructive") else ""),
    ]
    if row.blocks:
        line.append(("  [blocked]", "bold red"))
    if row.destructive:
        line.append(("  [destructive]", "bold red"))
    if row.cost:
        line.append((f"  ({one_line(row.cost)})", "cyan"))
    if row.url:
        line.append((f"  {one_line(row.url)}", "dim"))
    return line


def _indented(body: Iterable[BodyLine], indent: str) -> Iterator[Line]:
    for text, tone, in_diff in body:
        yield ((f"{indent}  {text}" if in_diff else indent + text, STYLES[tone]),)
