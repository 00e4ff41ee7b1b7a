"""The lock and the record of runs, as files in the lakehouse."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from lely.toolkit.files import ignored_folder
from lely.toolkit.stores import Folder, Lock, Store
from lely.toolkit.threads import each
from stevin.backends.lakehouse import records
from stevin.backends.lakehouse.catalog import own_folder
from stevin.backends.protocol import RunRecord, StepRecord
from stevin.model.types import Frozen

_SAVE_SECONDS = 5
_READS_AT_ONCE = 16
_SUBJECT = "this lakehouse"


class _RunFile(Frozen, frozen=True):
    version: Literal[1]
    run: RunRecord
    steps: list[StepRecord]


class FileHistory:
    def __init__(self, root: Store) -> None:
        self._root, self._store = root, root.at(own_folder(root))
        self._guard = threading.Lock()
        self._lock: Lock | None = None
        self._steps: list[StepRecord] = []
        self._saved = 0.0

    @contextmanager
    def locked(self, target: str, run_id: str) -> Iterator[None]:
        if isinstance(self._root, Folder):
            if not self._root.path.exists():
                ignored_folder(self._root.path)
            ignored_folder(self._root.path / own_folder(self._root))
        with self._store.locked("lock", _SUBJECT, run_id) as self._lock:
            try:
                yield
            finally:
                self._lock = None

    def check_lock(self) -> None:
        if self._lock:
            self._lock.check()

    def force_unlock(self, target: str) -> str | None:
        return self._store.force_unlock("lock", _SUBJECT)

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
        records.save(self._store, f"runs/{run.run_id}.json", _RunFile(1, run, self._steps))

    def _files(self, run_id: str | None) -> list[_RunFile]:
        if run_id is None:
            names = [file.name for file in self._store.list("runs").files]
        else:
            names = [re.sub(r"\W", "_", run_id) + ".json"]
        keys = [f"runs/{name}" for name in names if name.endswith(".json")]
        files = each(lambda key: records.load(self._store, key, _RunFile), keys, _READS_AT_ONCE)
        return [file for file in files if file]

    def runs(self, target: str, limit: int, run_id: str | None = None) -> list[RunRecord]:
        runs = [file.run for file in self._files(run_id) if file.run.target == target]
        return sorted(runs, key=lambda run: run.started_at, reverse=True)[:limit]

    def steps(self, run_id: str) -> list[StepRecord]:
        return [step for file in self._files(run_id) for step in file.steps]
