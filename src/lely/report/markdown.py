"""A report as Markdown. Every word that is not the tool's own stands in a code span or block."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import chain
from typing import NamedTuple

from lely.model import ACTIONS
from lely.report.body import content_lines
from lely.report.model import DESTRUCTIVE, WARNINGS, AlertGroup, Report, Row, Section, alert_groups
from lely.toolkit.masking import mask
from lely.toolkit.text import code_block, code_span, count, one_line, visible

#: When the alerts alone are too long, each is cut to one of these widths before any is left out.
_ALERT_WIDTHS = (2000, 400, 160, 80)
#: Room for a line that says how much was left out.
_NOTICE_BYTES = 40


class _Listing(NamedTuple):
    """A section's rows as text. A row without a body has an empty one."""

    section: Section
    headlines: list[str]
    bodies: list[str]

    @classmethod
    def of(cls, section: Section) -> "_Listing":
        return cls(section, list(map(_headline, section.rows)), list(map(_body, section.rows)))


def markdown(report: Report, most_bytes: float = math.inf) -> str:
    """To fit `most_bytes`, it gives up details first, then rows, and alerts last."""
    listings = [_Listing.of(section) for section in report.sections if section.rows]
    groups = alert_groups(report)
    whole = _document(report, groups, listings, math.inf)
    if _bytes(whole) <= most_bytes:
        return whole
    # Fences and notices take a little more room than is counted, so the result is measured.
    room = most_bytes
    while room > 0:
        text = _document(report, groups, listings, room)
        if (excess := _bytes(text) - most_bytes) <= 0:
            return text
        room -= max(excess, most_bytes // 100, 1)
    return notice(report, "It is too large to show.")


def notice(report: Report, words: str) -> str:
    return _joined([_heading(report), f"**{report.summary}**", words])


def _document(
    report: Report, groups: list[AlertGroup], listings: list[_Listing], room: float
) -> str:
    start = [_heading(report), f"**{report.summary}**", _counts(report.sections, room / 4)]
    end = ["" if room == math.inf else f"Shortened to fit. {report.in_full}"]
    end.append(_facts([*report.about, ("made", report.made_at)]))
    remarks = [code_block(remark) for remark in report.remarks]
    room -= _bytes(_joined([*start, *remarks, *end]))
    alerts = _alerts(groups, report.consent, room)
    room -= _bytes(_joined(alerts))
    return _joined([*start, *alerts, *remarks, *_sections(listings, report.folded, room), *end])


def _bytes(text: str) -> int:
    return len(text.encode(errors="backslashreplace"))


def _size(lines: Iterable[str]) -> int:
    return _bytes("\n".join([*lines, ""]))


def _joined(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts)) + "\n"


def _facts(facts: Iterable[tuple[str, str]]) -> str:
    return " · ".join(f"{label} {code_span(value)}" for label, value in facts if value)


def _heading(report: Report) -> str:
    title = " · ".join(filter(None, [report.title, _facts(report.subject)]))
    return f"{report.marker}\n### {title}".lstrip()


def _counts(sections: Sequence[Section], room: float) -> str:
    if not any(section.name for section in sections):
        return ""
    columns = [
        column
        for column in (*ACTIONS, "destructive")
        if any(section.counts.get(column) for section in sections)
    ]
    lines = [
        _table_line(["Step", *map(str.capitalize, columns), "State"]),
        _table_line(["---", *("--:" for _ in columns), "---"]),
    ]
    for section in sections:
        # A `|` would end the cell, even in a code span.
        name = code_span(section.name.replace("|", "\\x7c"))
        numbers = [section.counts.get(column) for column in columns]
        lines.append(
            _table_line([name, *(f"{n:,}" if n else "" for n in numbers), _state(section)])
        )
    kept = _fitting(lines, room)
    more = f"\n\n… and {count(len(lines) - kept, 'more step')}" if kept < len(lines) else ""
    return "\n".join(lines[:kept]) + more


def _state(section: Section) -> str:
    if section.blocks or any(row.blocks for row in section.rows):
        return "**blocked**"
    return "ready" if any(section.counts.values()) else section.gist


def _table_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _fitting(lines: Iterable[str], room: float) -> int:
    """How many of the first lines fit."""
    kept = 0
    for line in lines:
        room -= _bytes(line) + 1
        if room < 0:
            break
        kept += 1
    return kept


def _shares(sizes: Sequence[int], room: float) -> list[float]:
    """Equal shares of the room. What a small part does not need goes to the larger ones."""
    shares = [0.0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], room / (len(sizes) - done))
        room -= shares[index] if room < math.inf else 0
    return shares


def _alerts(groups: list[AlertGroup], flags: str, room: float) -> list[str]:
    consent = f"To consent: {code_span(flags)}" if flags else ""
    room -= _bytes(consent) + 2 * _NOTICE_BYTES * len(groups)
    entries = [list(_alert_entries(group)) for group in groups]
    for width in _ALERT_WIDTHS:
        if sum(map(_size, entries)) > room:
            entries = [list(_alert_entries(group, width)) for group in groups]
    parts = []
    shares = _shares([_size(texts) for texts in entries], room)
    for group, texts, share in zip(groups, entries, shares, strict=True):
        kept = _fitting(texts, share)
        more = [f"… and {len(texts) - kept:,} more, which do not fit"] if texts[kept:] else []
        parts.append(f"**{group.heading} ({len(group.alerts):,})**")
        parts.append(code_block("\n".join(texts[:kept] + more), "diff"))
        if group.heading == DESTRUCTIVE:
            parts.append(consent)
    return parts


def _alert_entries(group: AlertGroup, width: int | None = None) -> Iterator[str]:
    """A warning that several changes share is said once."""
    addresses: dict[tuple[str, str, int], list[str]] = defaultdict(list)
    for number, alert in enumerate(group.alerts):
        apart = 0 if group.heading == WARNINGS else number
        addresses[alert.sign, alert.text, apart].append(one_line(alert.address))
    for (sign, text, _), names in addresses.items():
        where, what = _cut(", ".join(names), width), _cut(visible(text), width)
        entry = f"{sign} {what}\non {where}" if len(names) > 1 else f"{sign} {where}  {what}"
        yield entry.rstrip().replace("\n", "\n    ")


def _cut(text: str, width: int | None) -> str:
    text = mask(text)  # before the cut can leave half of a secret
    return text if width is None or len(text) <= width else f"{text[: width - 1]}…"


def _sections(listings: list[_Listing], folded: bool, room: float) -> Iterator[str]:
    """Every row's first line gets room before any row's detail does."""
    if room == math.inf:
        for section, headlines, bodies in listings:
            lines = chain.from_iterable(zip(headlines, bodies, strict=True))
            yield _folded(section, "\n".join(filter(None, lines)), folded)
        return
    frames = [_folded(one.section, "", folded) + " " * _NOTICE_BYTES for one in listings]
    listings = listings[: _fitting(frames, room)]
    room -= _size(frames[: len(listings)])
    shares = _shares([_size(one.headlines) for one in listings], room)
    body_shares = _shares([_size(filter(None, one.bodies)) for one in listings], room - sum(shares))
    for listing, share, body_share in zip(listings, shares, body_shares, strict=True):
        kept = _fitting(listing.headlines, share)
        shown = list(_with_bodies(listing.headlines[:kept], listing.bodies, body_share))
        if left_out := len(listing.headlines) - kept:
            shown.append(f"… and {count(left_out, 'more line')}")
        yield _folded(listing.section, "\n".join(shown), folded)


def _with_bodies(headlines: list[str], bodies: list[str], room: float) -> Iterator[str]:
    """A body that is too long keeps its start, and leaves half of the room to those after it."""
    needed = _size(filter(None, bodies))
    for headline, body in zip(headlines, bodies, strict=False):
        yield headline
        if not body:
            continue
        size = _bytes(body) + 1
        needed -= size
        allowance = room - min(needed, room / 2)
        if size > allowance:
            lines = body.split("\n")
            kept = _fitting(lines, allowance - _NOTICE_BYTES)
            if not kept:
                continue
            body = "\n".join([*lines[:kept], f"  … and {count(len(lines) - kept, 'more line')}"])
        room -= _bytes(body) + 1
        yield body


def _headline(row: Row) -> str:
    text = f"{row.sign} {row.text}"
    for risk in row.risks:
        text += f"  [{risk}]"
    if row.cost:
        text += f"  ({row.cost})"
    return one_line(f"{text}  {row.url}" if row.url else text)


def _body(row: Row) -> str:
    """GitHub colours a line by its first character, so a diff's sign stands before the indent."""
    return visible(
        "\n".join(
            f"{text[0]}    {text[1:]}" if in_diff else f"  {text}"
            for text, _, in_diff in content_lines(row)
        )
    )


def _folded(section: Section, text: str, folded: bool) -> str:
    names = [
        f"<code>{escape(one_line(name))}</code>" for name in (section.name, section.uses) if name
    ]
    summary = " · ".join(filter(None, [*names, section.gist])) or "Details"
    return (
        f"<details{'' if folded else ' open'}><summary>{summary}</summary>\n\n"
        f"{code_block(text, 'diff')}\n\n</details>"
    )
