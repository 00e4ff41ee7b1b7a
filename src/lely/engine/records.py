"""What a run gives back, field for field as its JSON. Secrets are masked in all of it."""

from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from lely import __version__
from lely.model import Change, Difference, Finding, Overview, StepPlan
from lely.toolkit.commands import Problem

PLAN_FORMAT = 4
RESULT_FORMAT = 1

Kind = Literal["apply", "destroy", "restore"]
StepOutcome = Literal["done", "nothing", "skipped", "passed", "failed", "refused", "not started"]
Happened = Literal["created", "changed", "replaced", "deleted", "unchanged"]


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Record(msgspec.Struct, frozen=True, kw_only=True):
    pass


class Workspace(Record, frozen=True):
    host: str
    identity: str


class Source(Record, frozen=True):
    """The git checkout that a plan was made from."""

    tree: str | None = None
    dirty: bool = False
    #: The project's folder in the repository.
    root: str | None = None


class Input(Record, frozen=True):
    label: str
    source: str = msgspec.field(name="from")
    known: bool
    value: Any


class PlannedStep(Record, frozen=True, kw_only=True):
    name: str
    uses: str
    state: Literal["ready", "waiting", "skipped"]
    made_from: str
    waits_for: tuple[str, ...] = ()
    every_deploy: bool = False
    skipped: str | None = None
    inputs: tuple[Input, ...] = ()
    plan: StepPlan = msgspec.field(default_factory=StepPlan)
    findings: tuple[Finding, ...] = ()


def state_of(
    skipped: str | None, waits_for: tuple[str, ...], plan: StepPlan
) -> Literal["ready", "waiting", "skipped"]:
    return "skipped" if skipped else "waiting" if waits_for or plan.waiting else "ready"


class Plan(Record, frozen=True, kw_only=True):
    format_version: int = PLAN_FORMAT
    tool_version: str = __version__
    kind: Kind
    target: str
    workspace: Workspace | None
    source: Source
    created_at: datetime | None = None
    extensions: tuple[str, ...] = ()
    #: The SHA-256 of each file of the project's own code, by its path from the project's folder.
    code: dict[str, str] | None = None
    steps: tuple[PlannedStep, ...]

    @property
    def changes(self) -> list[tuple[PlannedStep, Change]]:
        return [(step, change) for step in self.steps for change in step.plan.changes]

    @property
    def empty(self) -> bool:
        """Whether there is no change, and no step that might bring one."""
        return not any(step.plan.changes or step.state == "waiting" for step in self.steps)


class ResultItem(Record, frozen=True):
    kind: str
    key: str
    name: str
    deployed: bool
    id: str | None
    url: str | None
    happened: Happened


class ResultOverview(Record, frozen=True):
    items: tuple[ResultItem, ...]
    notes: tuple[str, ...]


class StepResult(Record, frozen=True):
    name: str
    uses: str
    outcome: StepOutcome
    detail: str = ""
    changes: tuple[Change, ...] = ()
    overview: ResultOverview | None = None
    seconds: float = 0.0


class Result(Record, frozen=True, kw_only=True):
    result_format: int = RESULT_FORMAT
    kind: Kind
    target: str | None
    workspace: Workspace | None
    outcome: Literal["done", "failed", "refused"]
    message: str
    ran: tuple[str, ...]
    failed: tuple[str, ...]
    refused: tuple[str, ...]
    not_started: tuple[str, ...]
    rolled_back: tuple[str, ...] = ()
    errors: tuple[Problem, ...] = ()
    started_at: datetime | None = None
    seconds: float = 0.0
    steps: tuple[StepResult, ...]


class StepStatus(Record, frozen=True):
    name: str
    uses: str
    note: str = ""
    overview: Overview | None = None


class Status(Record, frozen=True):
    target: str
    workspace: Workspace | None
    steps: tuple[StepStatus, ...]


class StepDrift(Record, frozen=True):
    name: str
    uses: str
    skipped: str | None = None
    differences: tuple[Difference, ...] = ()
    in_sync: int = 0
    notes: tuple[str, ...] = ()


class Drift(Record, frozen=True):
    target: str
    workspace: Workspace | None
    #: Whether anything differs. What could not be checked does not count.
    drifted: bool
    steps: tuple[StepDrift, ...]
