"""The lock on a target, and the record of a run."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from lely.errors import LelyError
from stevin import __version__
from stevin.backends.protocol import Backend, RunRecord
from stevin.model.types import Frozen


class Ending(Frozen, frozen=True):
    """How a run left a table. It is the `sql` of the table's step 0; a run of 1.0 has none."""

    version: int = 1
    table_id: str | None = None
    #: What the run did to the table that restoring it does not undo.
    stays: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    @classmethod
    def read(cls, text: str | None) -> "Ending":
        return msgspec.json.decode(text, type=cls) if text else cls()


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@contextmanager
def locked(backend: Backend, target: str) -> Iterator[str]:
    """Hold the target's lock, if it has one, under a new run id."""
    run_id = secrets.token_hex(6)
    with backend.history.locked(target, run_id) if backend.history else nullcontext():
        yield run_id


@contextmanager
def recorded(backend: Backend, run_id: str, plan_hash: str, target: str) -> Iterator[None]:
    if not (history := backend.history):
        yield
        return
    run = RunRecord(run_id, plan_hash, target, backend.user, __version__, "running", now())
    history.begin(run)
    try:
        yield
    except BaseException:
        with suppress(LelyError):  # the first failure is the one to report
            history.end(replace(run, status="failed", ended_at=now()))
        raise
    history.end(replace(run, status="succeeded", ended_at=now()))
