"""What a run has done so far, so that it has a true result however it ends."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lely.engine.observer import Observer
from lely.engine.records import (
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

    @property
    def result(self) -> StepResult:
        return StepResult(**vars(self))


class Journal:
    def __init__(self, kind: Kind, target: str | None, observer: Observer) -> None:
        self.kind, self.target, self.observer = kind, target, observer
        self.workspace: Workspace | None = None
        self._entries: dict[str, Entry] = {}
        self._started_at, self._start = now(), time.monotonic()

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
        result = Result(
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
            steps=tuple(entry.result for entry in self._entries.values()),
        )
        self.observer.ended(result)
        return result


def _message(error: BaseException) -> str:
    return "\n".join(
        f"{problem.place}: {problem.message}" if problem.place else problem.message
        for problem in problems_of(error)
    )
