"""The lines under a row: its cost, its alerts, its detail and its diffs."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import TypeAlias

from lely.model import Impact, TextDiff
from lely.report.model import Row, Tone, impact_sign, impact_text
from lely.toolkit.masking import mask

#: A line of detail that starts with one of these signs takes its colour.
_DETAIL_TONES: dict[str, Tone] = {"+ ": "create", "~ ": "update", "- ": "delete", "→ ": "run"}
_CONTEXT_LINES = 3
#: Matching can take quadratic time. A longer changed stretch is shown as removed and added whole.
_MOST_LINES_MATCHED = 2000
#: An edit to a longer line is easy to miss, so the part that differs is shown again.
_LONG_LINE = 100
_EXCERPT = 30


#: Its text, its tone, and whether it is a line of a diff, whose first character is its sign.
BodyLine: TypeAlias = tuple[str, Tone, bool]


def impact_lines(impacts: Sequence[Impact]) -> Iterator[BodyLine]:
    for impact in impacts:
        tone: Tone = "destructive" if impact.effect == "breaks" else "warning"
        yield from signed_lines(impact_sign(impact), impact_text(impact), tone)


def body_lines(row: Row) -> list[BodyLine]:
    """Its content, and then its impacts and warnings."""
    lines = list(content_lines(row))
    if row.impacts:
        lines += impact_lines(row.impacts)
    for warning in row.warnings:
        lines += signed_lines("⚠", warning, "warning")
    return lines


def signed_lines(sign: str, text: str, tone: Tone) -> Iterator[BodyLine]:
    for number, line in enumerate(text.split("\n")):
        yield f"{' ' if number else sign} {line}", tone, False


def content_lines(row: Row) -> Iterator[BodyLine]:
    for detail in row.detail:
        for line in detail.split("\n"):
            yield line, _DETAIL_TONES.get(line.lstrip()[:2], ""), False
    for diff in row.diffs:
        yield f"{diff.label}:", "dim", False
        yield from diff_lines(diff)


def diff_lines(diff: TextDiff) -> Iterator[BodyLine]:
    # A line that differs only in how it ends would look unchanged.
    ends_differ = bool(diff.before and diff.after) and ("\r\n" in diff.before) != (
        "\r\n" in diff.after
    )
    before, after = (
        _split(text.replace("\r\n", "\\r\n" if ends_differ else "\n"))
        for text in (diff.before, diff.after)
    )
    if before and after and before == after and diff.before != diff.after:
        yield ("  (only line breaks differ)", "dim", True)
        return
    if not (before and after):
        yield from _replaced(before, after)
        return
    stretches = _stretches(before, after)
    for number, (same, removed, added) in enumerate(stretches):
        keep_start = _CONTEXT_LINES if number else 0
        keep_end = _CONTEXT_LINES if number < len(stretches) - 1 else 0
        yield from _context(same, keep_start, keep_end)
        yield from _replaced(removed, added)


def _split(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _stretches(before: list[str], after: list[str]) -> list[tuple[list[str], list[str], list[str]]]:
    """Each is unchanged lines, then removed and added ones. The last has only unchanged ones."""
    start, end = _shared_ends(before, after)
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    edits = [(0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= _MOST_LINES_MATCHED:
        opcodes = SequenceMatcher(None, old, new).get_opcodes()
        edits = [opcode[1:] for opcode in opcodes if opcode[0] != "equal"]
    stretches, done = [], 0
    for old_from, old_to, new_from, new_to in edits:
        same = before[done : start + old_from]
        stretches.append((same, old[old_from:old_to], new[new_from:new_to]))
        done = start + old_to
    return [*stretches, (before[done:], [], [])]


def _shared_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items the two share at the start, and how many more at the end."""
    shortest, start, end = min(len(old), len(new)), 0, 0
    while start < shortest and old[start] == new[start]:
        start += 1
    while start + end < shortest and old[-1 - end] == new[-1 - end]:
        end += 1
    return start, end


def _context(same: list[str], keep_start: int, keep_end: int) -> Iterator[BodyLine]:
    skipped = len(same) - keep_start - keep_end
    if skipped > 1:
        same = [*same[:keep_start], f"… {skipped:,} unchanged lines", *same[len(same) - keep_end :]]
    return ((f"  {line}", "dim", True) for line in same)


def _replaced(removed: list[str], added: list[str]) -> Iterator[BodyLine]:
    yield from ((f"- {line}", "delete", True) for line in removed)
    yield from ((f"+ {line}", "create", True) for line in added)
    if len(removed) == len(added):
        for old, new in zip(removed, added, strict=True):
            yield from _edit_within(old, new)


def _edit_within(old: str, new: str) -> Iterator[BodyLine]:
    if min(len(old), len(new)) <= _LONG_LINE:
        return
    old, new = mask(old), mask(new)  # before a cut can leave half of a secret
    start, end = _shared_ends(old, new)
    if max(len(old), len(new)) - start - end <= _LONG_LINE:
        old_part, new_part = (
            line[max(start - _EXCERPT, 0) : len(line) - end + _EXCERPT] for line in (old, new)
        )
        yield (f"! at character {start + 1:,}: …{old_part} → …{new_part}", "update", True)
