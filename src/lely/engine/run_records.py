"""The lock of a project's target, and the record of its runs. No plan's changes come from these.

RUNS/NAME/TARGET/lock
RUNS/NAME/TARGET/last.json
RUNS/NAME/TARGET/results/ID.json
"""

import hashlib
import json
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec

from lely.engine.plan_files import parse_plan_or_result
from lely.engine.records import LAST_RUN_FORMAT, LastRun, Result, as_json
from lely.errors import LelyError, Place
from lely.project.config import ConfigFile
from lely.project.targets import TargetSettings
from lely.toolkit.commands import to_json
from lely.toolkit.files import ignored_folder
from lely.toolkit.stores import Folder, Lock, Store, store_at
from lely.toolkit.threads import each

_LAST = "last.json"
_READS_AT_ONCE = 16


class RunRecords:
    def __init__(self, config: ConfigFile, root: Path, settings: TargetSettings) -> None:
        self._subject = f"target '{settings.name}' of {config.project_name or 'this project'}"
        self._local = None if settings.runs else root / ".lely"
        runs: Store = Folder(root / ".lely" / "runs")
        if settings.runs and config.project_name:
            runs = store_at(settings.runs, root).at(config.project_name)
        self._store = runs.at(_folder_name(settings.name))

    def locked(self, run_id: str | None = None) -> AbstractContextManager[Lock]:
        self._keep_out_of_git()
        return self._store.locked("lock", self._subject, run_id)

    def last(self) -> LastRun | None:
        stored = self._store.read(_LAST)
        if stored is None:
            return None
        try:
            data: Any = json.loads(stored.content)
            if data["format"] != LAST_RUN_FORMAT:
                raise ValueError(f"its format is {data['format']}, not {LAST_RUN_FORMAT}")
            return msgspec.convert(data, LastRun)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise LelyError(
                f"this is not a record that lely can read: {error}",
                place=Place(f"{self._store.location}/{_LAST}"),
                suggestion="Upgrade lely. If the file is damaged, delete it and plan again.",
                code="state",
            ) from None

    def set_last(self, last: LastRun, lock: Lock) -> None:
        lock.check()
        self._store.write(_LAST, to_json(last).encode())

    def add(self, result: Result) -> None:
        """Each result has a file of its own, so a run that got no lock can leave one too."""
        self._keep_out_of_git()
        self._store.write(f"results/{result.id}.json", as_json(result).encode())

    def results(self, limit: int) -> list[Result]:
        """The newest first."""
        names = [entry.name for entry in self._store.list("results").files]
        newest = [name for name in reversed(names) if name.endswith(".json")][:limit]
        documents = each(self._read, newest, _READS_AT_ONCE)
        return [document for document in documents if isinstance(document, Result)]

    def _read(self, name: str) -> object:
        stored = self._store.read(f"results/{name}")
        place = f"{self._store.location}/results/{name}"
        return stored and parse_plan_or_result(stored.content, place)

    def _keep_out_of_git(self) -> None:
        if self._local:
            ignored_folder(self._local)


def _folder_name(target: str) -> str:
    """The name itself where every store and file system keeps it apart from other names."""
    if re.fullmatch(r"[a-z0-9_][a-z0-9_-]{0,80}", target):
        return target
    digest = hashlib.sha256(target.encode(errors="replace")).hexdigest()[:12]
    return f"{re.sub('[^A-Za-z0-9_]+', '-', target)[:80]}.{digest}"
