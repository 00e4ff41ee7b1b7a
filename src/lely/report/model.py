"""What there is to say about a plan or a run. Every view says it in these words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from lely.model import Action, Impact, TextDiff

#: How a piece of text is coloured. The page has a class for each.
Tone: TypeAlias = Action | Literal["destructive", "warning", "dim", ""]


@dataclass(slots=True)  # not frozen, which would triple the time to make thousands
class Row:
    """One change or remark, with all that is shown under it."""

    sign: str
    text: str
    tone: Tone = "dim"
    #: A word for the sign, by which the page filters.
    word: str = ""
    key: str = ""
    detail: Sequence[str] = ()
    url: str | None = None
    destructive: bool = False
    #: Why it cannot be done.
    blocks: Sequence[str] = ()
    warnings: Sequence[str] = ()
    impacts: Sequence[Impact] = ()
    diffs: Sequence[TextDiff] = ()
    cost: str = ""

    @property
    def risks(self) -> list[str]:
        """Worst first."""
        if not (self.blocks or self.destructive or self.warnings or self.impacts):
            return []
        present = {
            "blocked": self.blocks,
            "breaks": any(impact.effect == "breaks" for impact in self.impacts),
            "destructive": self.destructive,
            "warning": self.warnings or any(impact.effect != "breaks" for impact in self.impacts),
        }
        return [risk for risk, holds in present.items() if holds]


@dataclass(frozen=True)
class Section:
    """One step. A report of a single tool has one section, with no name."""

    name: str
    uses: str
    rows: Sequence[Row]
    #: The step's state in a few words.
    gist: str = ""
    tone: Tone = "dim"
    #: How many changes it has of each action, and how many of them are destructive.
    counts: Mapping[str, int] = field(default_factory=dict)
    #: These three are about the whole step, and not about one of its rows.
    blocks: Sequence[str] = ()
    warnings: Sequence[str] = ()
    error: str = ""
    takes_from: Sequence[str] = ()
    #: The step's own HTML.
    view: str | None = None

    def address(self, row: Row) -> str:
        """What `--allow` takes."""
        return f"{self.name}:{row.key}" if self.name else row.key


@dataclass(frozen=True)
class Report:
    title: str
    #: Labelled facts that say what the report is of: the project and the target.
    subject: Sequence[tuple[str, str]]
    sections: Sequence[Section]
    #: The headline, in the tool's own words.
    summary: str
    #: More labelled facts: the workspace, the commit.
    about: Sequence[tuple[str, str]] = ()
    #: How long ago it was made, for the terminal, and when, for views that are read later.
    age: str = ""
    made_at: str = ""
    #: The flags that give consent to the destructive changes.
    consent: str = ""
    remarks: Sequence[str] = ()
    #: The first line of the Markdown, by which a pull request's comment is found again.
    marker: str = ""
    #: Whether the Markdown starts with its sections folded.
    folded: bool = True
    #: How to see all of a report that had to be shortened.
    in_full: str = "`lely show` on the plan file gives all of it."


class Alert(NamedTuple):
    """Something that a reviewer must not miss, away from its step."""

    sign: str
    address: str
    text: str
    #: The numbers of its section, and of its row there if it has one.
    place: tuple[int, ...]


class AlertGroup(NamedTuple):
    heading: str
    tone: Tone
    alerts: list[Alert]


FAILED, BLOCKED, DESTRUCTIVE = "Failed", "Blocked", "Destructive"
BREAKS, WARNINGS, REACHES = "Breaks", "Warnings", "Also reaches"
_GROUPS: dict[str, Tone] = {
    FAILED: "destructive",
    BLOCKED: "destructive",
    DESTRUCTIVE: "destructive",
    BREAKS: "destructive",
    WARNINGS: "warning",
    REACHES: "warning",
}


def alert_groups(report: Report) -> list[AlertGroup]:
    """Worst first."""
    groups = {heading: AlertGroup(heading, tone, []) for heading, tone in _GROUPS.items()}
    for number, section in enumerate(report.sections):
        for heading, alert in _alerts(section, number):
            groups[heading].alerts.append(alert)
    return [group for group in groups.values() if group.alerts]


def _alerts(section: Section, number: int) -> Iterator[tuple[str, Alert]]:
    if section.error:
        yield FAILED, Alert("✗", section.name, section.error, (number,))
    for text in section.blocks:
        yield BLOCKED, Alert("✗", section.name, text, (number,))
    for text in section.warnings:
        yield WARNINGS, Alert("⚠", section.name, text, (number,))
    for row_number, row in enumerate(section.rows):
        if not row.risks:
            continue
        address, place = section.address(row), (number, row_number)
        for text in row.blocks:
            yield BLOCKED, Alert("✗", address, text, place)
        if row.destructive:
            yield DESTRUCTIVE, Alert(row.sign, address, _loss(row), place)
        for text in row.warnings:
            yield WARNINGS, Alert("⚠", address, text, place)
        for impact in row.impacts:
            heading = BREAKS if impact.effect == "breaks" else REACHES
            yield heading, Alert(impact_sign(impact), address, impact_text(impact), place)


def _loss(row: Row) -> str:
    """A summary that only repeats the key gives way to the first warning."""
    return next(iter(row.warnings), "") if row.text == row.key else row.text


def impact_sign(impact: Impact) -> str:
    return {"breaks": "✗", "output changes": "≠", "may be affected": "?"}[impact.effect]


def impact_text(impact: Impact) -> str:
    through = f", through {impact.via}" if impact.via else ""
    reason = f": {impact.reason}" if impact.reason else ""
    return f"{impact.kind} {impact.reader} [{impact.effect}]{through}{reason}"
