"""The lock and the record of runs, as files in the lakehouse."""

import re
import threading
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal

from lely.toolkit.files import ignored_folder
from lely.toolkit.locks import exclusive
from stevin.backends.lakehouse import records
from stevin.backends.protocol import RunRecord, StepRecord
from stevin.model.types import Frozen

_SAVE_SECONDS = 5


class _RunFile(Frozen, frozen=True):
    version: Literal[1]
    run: RunRecord
    steps: list[StepRecord]


class FileHistory:
    def __init__(self, lakehouse: Path) -> None:
        self._lakehouse, self._folder = lakehouse, lakehouse / ".stevin"
        self._guard = threading.Lock()
        self._steps: list[StepRecord] = []
        self._saved = 0.0

    def locked(self, target: str, run_id: str) -> AbstractContextManager[None]:
        if not self._lakehouse.exists():
            ignored_folder(self._lakehouse)
        lock = ignored_folder(self._folder) / "lock"
        return exclusive(lock, "another run is changing this lakehouse")

    def check_lock(self) -> None:
        """It cannot be lost."""

    def force_unlock(self, target: str) -> str | None:
        with self.locked(target, ""):
            return None

    def begin(self, run: RunRecord) -> None:
        self._steps = []
        self.end(run)

    def add(self, step: StepRecord) -> None:
        with self._guard:
            self._steps.append(step)
            if time.monotonic() > self._saved + _SAVE_SECONDS:
                self.end(self._run)

    def end(self, run: RunRecord) -> None:
        self._run, self._saved = run, time.monotonic()
        records.save(self._folder / "runs" / f"{run.run_id}.json", _RunFile(1, run, self._steps))

    def _files(self, run_id: str | None) -> list[_RunFile]:
        pattern = "*" if run_id is None else re.sub(r"\W", "_", run_id)
        return [records.load(path, _RunFile) for path in self._folder.glob(f"runs/{pattern}.json")]

    def runs(self, target: str, limit: int, run_id: str | None = None) -> list[RunRecord]:
        found = [file.run for file in self._files(run_id) if file.run.target == target]
        return sorted(found, key=lambda run: run.started_at, reverse=True)[:limit]

    def steps(self, run_id: str) -> list[StepRecord]:
        return [step for file in self._files(run_id) for step in file.steps]
