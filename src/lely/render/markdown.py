"""A report as Markdown. Every word that is not lely's own stands in a code span or block."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lely.render.report import Report, Row, Section
from lely.render.terminal import keyed_line, row_lines
from lely.toolkit.terminal import Line, plain
from lely.toolkit.text import code_block, code_span, count

#: Ways to shorten, tried in turn: whether rows keep their details, and how many a list keeps.
_CUTS = ((True, None), (False, None), (False, 200), (False, 30), (False, 5), (False, 0))


def markdown(report: Report, most_bytes: float = math.inf) -> str:
    """Details go first to make it fit, then rows, then steps. Losses go last."""
    for details, most in _CUTS:
        sections = [_section(section, details, most) for section in report.sections]
        text = _document(report, sections, None if most is None else max(most, 200), not details)
        if len(text.encode()) <= most_bytes:
            return text
    text = _document(report, [], 50, shortened=True)
    return text if len(text.encode()) <= most_bytes else notice(report, "It is too large to show.")


def notice(report: Report, words: str) -> str:
    return _joined([_heading(report), f"**{report.summary}**", words])


def _joined(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def _heading(report: Report) -> str:
    about = "".join(f" · {label} {code_span(value)}" for label, value in report.about[:1])
    return f"{report.marker}\n### {report.title}{about}".lstrip()


def _document(report: Report, sections: list[str], most: int | None, shortened: bool) -> str:
    first = [
        f"**⚠ {heading}**\n\n{_block([keyed_line(row) for row in rows[:most]], len(rows), most)}"
        for heading, rows in (("Destructive", report.losses), ("Blocked", report.blocks))
        if rows
    ]
    return _joined(
        [
            _heading(report),
            f"**{report.summary}**",
            *first,
            *(code_block(remark) for remark in report.remarks),
            *sections,
            "Shortened to fit. `lely show` on the plan file gives all of it." if shortened else "",
            " · ".join(
                f"{label} {code_span(value)}"
                for label, value in (*report.about[1:], *report.for_later)
            ),
        ]
    )


def _section(section: Section, details: bool, most: int | None) -> str:
    rows: Sequence[Row] = [
        row if details else replace(row, detail=()) for row in section.rows[:most]
    ]
    heading = f"**{code_span(section.name)}** · {code_span(section.uses)}"
    return f"{heading}\n\n{_block(list(row_lines(rows)), len(section.rows), most)}"


def _block(lines: list[Line], rows: int, most: int | None) -> str:
    if most is not None and rows > most:
        lines.append([(f"  … {count(rows - most, 'more line')}", "")])
    # Without the indent, GitHub colours the lines that start with + and -.
    return code_block("\n".join(line[2:] for line in plain(lines).split("\n")), "diff")
