"""A step's changes as a section of a report."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from lely.model import Action, Change, Cost, Finding
from lely.report.model import Row, Section, Tone
from lely.toolkit.text import count, size, some

SIGNS: dict[Action, str] = {"create": "+", "update": "~", "delete": "-", "replace": "±", "run": "▶"}
_WARNING_SIGN = "⚠ "
_MOST_CONSENT_FLAGS = 10


def changes_section(
    name: str,
    uses: str,
    changes: Sequence[Change],
    findings: Sequence[Finding] = (),
    *,
    verbose: bool = False,
) -> Section:
    """The riskiest changes come first, and bookkeeping comes last."""
    keys = {change.key for change in changes}
    findings_by_key: dict[str | None, list[Finding]] = defaultdict(list)
    for finding in findings:
        findings_by_key[finding.key if finding.key in keys else None].append(finding)

    rows: list[Row] = []
    bookkeeping: dict[str, list[Change]] = defaultdict(list)
    for change in changes:
        row = change_row(change, findings_by_key.get(change.key, ()), verbose=verbose)
        if change.bookkeeping and not verbose and not row.risks:
            bookkeeping[change.bookkeeping].append(change)
        else:
            rows.append(row)
    rows.sort(key=_urgency)
    rows += [_bookkeeping_row(noun, folded) for noun, folded in bookkeeping.items()]

    counts: Counter[str] = Counter(change.action for change in changes)
    gist = tally(counts)
    counts["destructive"] = sum(change.destructive for change in changes)
    tone: Tone = "update" if changes else "dim"
    if any(finding.blocking for finding in findings):
        gist, tone = " · ".join(filter(None, ["blocked", gist])), "destructive"
    elif counts["destructive"]:
        tone = "destructive"
    general = findings_by_key[None]
    return Section(
        name,
        uses,
        rows,
        gist,
        tone,
        counts,
        blocks=[_with_key(finding) for finding in general if finding.blocking],
        warnings=[_with_key(finding) for finding in general if not finding.blocking],
    )


def change_row(change: Change, findings: Sequence[Finding] = (), *, verbose: bool = False) -> Row:
    """A line of detail that starts with the warning sign counts as a warning."""
    detail: list[str] = []
    blocks: list[str] = []
    warnings = list(change.warnings)
    for line in change.detail:
        if _WARNING_SIGN in line and line.lstrip().startswith(_WARNING_SIGN):
            warnings.append(line.lstrip().removeprefix(_WARNING_SIGN))
        else:
            detail.append(line)
    for finding in findings:
        (blocks if finding.blocking else warnings).append(finding.message)
    if verbose:
        detail += change.verbose_detail
        if change.fingerprint:
            detail.append(f"fingerprint {change.fingerprint}")
    return Row(
        SIGNS[change.action],
        change.summary,
        tone=change.action,
        word=change.action,
        key=change.key,
        detail=detail,
        destructive=change.destructive,
        blocks=blocks,
        warnings=warnings,
        impacts=change.impacts,
        diffs=change.diffs,
        cost=cost_text(change.cost) if change.cost else "",
    )


def _urgency(row: Row) -> tuple[bool, ...]:
    """Among changes without a risk, those to things that exist go before new things."""
    return (not row.blocks, not row.destructive, not row.risks, row.word in ("create", "run"))


def _bookkeeping_row(noun: str, changes: Sequence[Change]) -> Row:
    keys = some((change.key for change in changes), 3)
    action = changes[0].action
    return Row(SIGNS[action], f"{count(len(changes), noun)}: {keys}", word=action)


def _with_key(finding: Finding) -> str:
    return f"{finding.key}: {finding.message}" if finding.key else finding.message


def tally(counts: Counter[str]) -> str:
    """`2 create · 1 update`."""
    return " · ".join(f"{number:,} {word}" for word, number in counts.items())


def cost_text(cost: Cost) -> str:
    """`rewrites 1,000 rows, 12 MB in 3 files, into 12 partitions`."""
    stored = [] if cost.bytes is None else [size(cost.bytes)]
    if cost.files is not None:
        stored.append(count(cost.files, "file"))
    amounts = [
        "" if cost.rows is None else count(cost.rows, "row"),
        " in ".join(stored),
        "" if cost.partitions is None else f"into {count(cost.partitions, 'partition')}",
    ]
    return f"{cost.verb} {', '.join(filter(None, amounts)) or 'data of unknown size'}"


def consent_flags(sections: Iterable[Section]) -> str:
    """The `--allow` flags for these sections' destructive rows, to paste into a shell."""
    addresses = [
        section.address(row) for section in sections for row in section.rows if row.destructive
    ]
    if len(addresses) > _MOST_CONSENT_FLAGS:
        return "--allow-destructive"
    return " ".join(f"--allow {shlex.quote(address)}" for address in addresses)
