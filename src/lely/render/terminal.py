"""A report as styled lines."""

from collections.abc import Iterable, Iterator

from lely.render.report import Report, Row
from lely.toolkit.terminal import Line
from lely.toolkit.text import one_line

STYLES = {
    "create": "green",
    "update": "yellow",
    "delete": "red",
    "replace": "red",
    "run": "blue",
    "destructive": "bold red",
    "dim": "dim",
}
#: A detail line that starts with one of these signs takes its colour.
_DETAIL_STYLES = {"+ ": "green", "~ ": "yellow", "- ": "red", "→ ": "cyan", "⚠ ": "bold yellow"}


def lines(report: Report) -> list[Line]:
    about = "".join(f" · {label} {one_line(value)}" for label, value in report.about)
    found: list[Line] = [[(report.title, "bold"), (about, "dim")]]
    for heading, rows in (("Destructive", report.losses), ("Blocked", report.blocks)):
        if rows:
            found += [[], [(heading, "bold red")], *(keyed_line(row) for row in rows)]
    for section in report.sections:
        found += [[], [(one_line(section.name), "bold"), (f"  {one_line(section.uses)}", "dim")]]
        found += row_lines(section.rows)
    found += [[], [(report.summary, "bold")]]
    return found + [[(remark, "yellow")] for remark in report.remarks]


def keyed_line(row: Row) -> Line:
    """A row away from its step. The key is what `--allow` takes."""
    text = "" if row.key.endswith(f":{row.text}") else f"  {one_line(row.text)}"
    return [(f"  {row.sign} {one_line(row.key)}", "red"), (text, "")]


def row_lines(rows: Iterable[Row]) -> Iterator[Line]:
    for row in rows:
        style = STYLES[row.tone]
        yield [
            (f"  {row.sign} ", style),
            (one_line(row.text), style if row.tone in ("dim", "destructive") else ""),
            ("  [destructive]" if row.destructive else "", "bold red"),
            (f"  {one_line(row.url)}" if row.url else "", "dim"),
        ]
        for detail in row.detail:
            for line in detail.split("\n"):
                yield [(f"    {line}", _DETAIL_STYLES.get(line.lstrip()[:2], ""))]
