"""What a run has done so far, so that it has a true result however it ends."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from lely.engine.observer import Observer
from lely.engine.records import (
    ConsentGiven,
    Kind,
    Result,
    ResultOverview,
    StepOutcome,
    StepResult,
    Workspace,
    now,
)
from lely.errors import Refused, UsageError
from lely.model import Change
from lely.project.loading import ProjectStep
from lely.toolkit import ci
from lely.toolkit.commands import problems_of


@dataclass
class Entry:
    name: str
    uses: str
    outcome: StepOutcome = "not started"
    detail: str = ""
    changes: tuple[Change, ...] = ()
    overview: ResultOverview | None = None
    seconds: float = 0.0
    outputs: dict[str, Any] = field(default_factory=dict)

    @property
    def result(self) -> StepResult:
        return StepResult(**vars(self))


class Journal:
    def __init__(self, kind: Kind, target: str | None, observer: Observer) -> None:
        self.kind, self.target, self.observer = kind, target, observer
        self.workspace: Workspace | None = None
        self.id = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}-{os.urandom(3).hex()}"
        self.name: str | None = None
        self.commit: str | None = None
        self.dirty = False
        self.plan_digest: str | None = None
        #: Destructive changes with consent, waiting steps let through, and drift that stays.
        self.consented: list[str] = []
        self.unreviewed: list[str] = []
        self.left: list[str] = []
        self.asked = False
        self._entries: dict[str, Entry] = {}
        self._started_at, self._start = now(), time.monotonic()

    @property
    def entries(self) -> Iterable[Entry]:
        return self._entries.values()

    def begin(self, entries: Iterable[Entry]) -> None:
        self._entries = {entry.name: entry for entry in entries}

    @contextmanager
    def step(self, step: ProjectStep) -> Iterator[Entry]:
        entry, start = self._entries[step.name], time.monotonic()
        try:
            yield entry
        except BaseException as error:
            if entry.outcome != "done":
                entry.outcome = "refused" if isinstance(error, Refused) else "failed"
            entry.detail = _message(error)
            raise
        finally:
            entry.seconds = round(time.monotonic() - start, 3)
            self.observer.ran(entry.result)

    def end(self, error: BaseException | None = None) -> Result:
        def named(outcome: StepOutcome) -> tuple[str, ...]:
            return tuple(name for name, entry in self._entries.items() if entry.outcome == outcome)

        refused = isinstance(error, Refused | UsageError)
        ci_run = ci.detect(os.environ)
        result = Result(
            id=self.id,
            name=self.name,
            kind=self.kind,
            target=self.target,
            workspace=self.workspace,
            outcome="refused" if refused else "failed" if error else "done",
            message=_message(error) if error else "",
            ran=named("done"),
            failed=named("failed"),
            refused=named("refused"),
            not_started=named("not started"),
            errors=problems_of(error) if error else (),
            started_at=self._started_at,
            seconds=round(time.monotonic() - self._start, 3),
            commit=self.commit,
            dirty=self.dirty,
            plan_digest=self.plan_digest,
            actor=(ci_run.actor if ci_run else None) or _local_user(),
            ci_run=ci_run.url if ci_run else None,
            consent=ConsentGiven(tuple(self.consented), tuple(self.unreviewed), self.asked),
            left=tuple(self.left),
            steps=tuple(entry.result for entry in self._entries.values()),
        )
        self.observer.ended(result)
        return result


def _local_user() -> str | None:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return None


def _message(error: BaseException) -> str:
    return "\n".join(
        f"{problem.place}: {problem.message}" if problem.place else problem.message
        for problem in problems_of(error)
    )
