"""What a run gives back, field for field as its JSON. Secrets are masked in all of it."""

import hashlib
import json
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from lely import __version__
from lely.model import Change, Difference, Finding, Overview, StepPlan
from lely.toolkit.commands import Problem, compact_json, indented_json
from lely.toolkit.files import write_file

PLAN_FORMAT = 4
RESULT_FORMAT = 1
LAST_RUN_FORMAT = 1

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
    commit: str | None = None
    #: The paths that the plan is held to, from the top of the repository. None is all of it.
    paths: tuple[str, ...] | None = None
    #: A digest of each tracked file under those paths, or of each folder if there are many.
    files: dict[str, str] | None = None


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
    #: In a restore, the keys of the differences that stay because this step is skipped.
    left: tuple[str, ...] = ()


def state_of(
    skipped: str | None, waits_for: tuple[str, ...], plan: StepPlan
) -> Literal["ready", "waiting", "skipped"]:
    return "skipped" if skipped else "waiting" if waits_for or plan.waiting else "ready"


class Plan(Record, frozen=True, kw_only=True):
    format_version: int = PLAN_FORMAT
    tool_version: str = __version__
    kind: Kind
    #: The project's `name`.
    name: str | None = None
    target: str
    workspace: Workspace | None
    source: Source
    created_at: datetime | None = None
    extensions: tuple[str, ...] = ()
    #: The SHA-256 of each file of the project's own code, by its path from the project's folder.
    code: dict[str, str] | None = None
    #: A hash of the options of each extension that has any.
    extension_options: dict[str, str] = {}
    #: The value of each variable, and the `--var` flags among them as they were typed.
    variables: dict[str, Any] = {}
    variable_flags: dict[str, str] = {}
    #: The id of the last run that had set out to change the target when this plan was made.
    after_run: str | None = None
    #: What a reviewer should know about the plan as a whole.
    warnings: tuple[str, ...] = ()
    steps: tuple[PlannedStep, ...]

    @property
    def changes(self) -> list[tuple[PlannedStep, Change]]:
        return [(step, change) for step in self.steps for change in step.plan.changes]

    @property
    def empty(self) -> bool:
        """Whether there is no change, and no step that might bring one."""
        return not any(step.plan.changes or step.state == "waiting" for step in self.steps)

    @property
    def blocked(self) -> bool:
        return any(finding.blocking for step in self.steps for finding in step.findings)

    @property
    def digest(self) -> str:
        """The same for two plans of the same work from the same files, whenever they were made."""
        content = as_data(self)
        del content["created_at"], content["source"]["commit"]
        if self.source.files is not None:
            del content["source"]["tree"]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]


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
    outputs: dict[str, Any] = {}


class ConsentGiven(Record, frozen=True):
    #: Each destructive change that had consent, as `STEP:KEY`.
    destructive: tuple[str, ...] = ()
    #: The steps that `--allow-waiting` let run without a review.
    waiting: tuple[str, ...] = ()
    #: Whether someone answered a question, rather than passing `--yes`.
    asked: bool = False


class Result(Record, frozen=True, kw_only=True):
    result_format: int = RESULT_FORMAT
    #: Unique, and sorts by the time at which the run started.
    id: str | None = None
    kind: Kind
    #: The project's `name`.
    name: str | None = None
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
    commit: str | None = None
    #: Whether the checkout had uncommitted changes.
    dirty: bool = False
    plan_digest: str | None = None
    #: Who started the run: the CI system's user, or else this machine's.
    actor: str | None = None
    #: The URL of the CI run.
    ci_run: str | None = None
    consent: ConsentGiven = ConsentGiven()
    #: The differences that a restore left in the steps that it skipped, as `STEP:KEY`.
    left: tuple[str, ...] = ()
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
    name: str | None = None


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
    name: str | None = None


class LastRun(Record, frozen=True, kw_only=True):
    """The last apply or destroy that set out to change a target."""

    format: int = LAST_RUN_FORMAT
    id: str
    #: A digest of the files and variables that it deployed.
    source: str
    commit: str | None
    #: The `uses` of each step of the target.
    steps: dict[str, str]
    extensions: tuple[str, ...]
    #: What each step gave when it last ran.
    outputs: dict[str, dict[str, Any]]


class ProjectInfo(Record, frozen=True):
    #: Its `name`, or else its folder.
    name: str
    #: Its folder and its config file, from the working folder.
    path: str
    config: str
    #: The names and globs under `targets:`. None admits any name.
    targets: tuple[str, ...] | None
    #: Why its config cannot be read.
    error: str | None = None


Document = Plan | Result | Status | Drift

_OPTIONAL_FIELDS = [field.name for field in fields(Change) if field.kw_only]


def as_json(document: Document) -> str:
    return f"{_encoded(document).decode()}\n"


def save(document: Document, file: Path) -> None:
    """As `as_json` gives it, without another copy of what may be a very long text."""
    write_file(file, _encoded(document), b"\n")


def _encoded(document: Document) -> bytes:
    return indented_json(compact_json(as_data(document)))


def as_data(document: Document) -> Any:
    """A change's optional fields are written only where they are set."""
    if isinstance(document, Plan):  # a payload is plain data already, and may be too large to copy
        steps = tuple(
            msgspec.structs.replace(step, plan=replace(step.plan, payload=None))
            for step in document.steps
        )
        data = _without_unset_fields(msgspec.structs.replace(document, steps=steps))
        for written, step in zip(data["steps"], document.steps, strict=True):
            written["plan"]["payload"] = step.plan.payload
        return data
    return _without_unset_fields(document)


def _without_unset_fields(document: Document) -> Any:
    data = msgspec.to_builtins(document, enc_hook=str.__str__)
    for step in data["steps"]:
        for change in step.get("plan", step).get("changes", ()):
            for name in _OPTIONAL_FIELDS:
                if not change[name]:
                    del change[name]
    return data
