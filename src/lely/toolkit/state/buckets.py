"""State in S3, Azure, GCS or OneLake. Every write is conditional, and the lock is a lease."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from lely.errors import LelyError, Place, Refused
from lely.toolkit.state.stores import Opened

#: How long the lock of a killed run lasts. A live run renews it three times as often.
LEASE_SECONDS = 60.0


class Bucket:
    def __init__(self, url: str) -> None:
        self.location = url.rstrip("/")
        retries: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=30)}
        with _reporting(self.location):
            self._store = obstore.store.from_url(self.location, retry_config=retries)

    def read(self, file: str) -> bytes | None:
        return _Object(self, file).content

    @contextmanager
    def locked(self, file: str) -> Iterator[Opened]:
        with _Lease(_Object(self, f"{file}.lock")) as lease:
            state = _Object(self, file)

            def write(content: bytes) -> None:
                lease.require()
                state.replace(content)

            yield state.content, write


class _Object:
    """One object as it was last seen. It is replaced only if it is still that."""

    def __init__(self, bucket: Bucket, file: str) -> None:
        self._store, self._file = bucket._store, file
        self.location = f"{bucket.location}/{file}"
        self.content, self._condition = self._fetch()

    def _fetch(self) -> tuple[bytes | None, Any]:
        with _reporting(self.location):
            try:
                found = self._store.get(self._file)
            except FileNotFoundError:
                self._store.list_with_delimiter(self._file)  # a missing bucket is a 404 too
                return None, "create"
            condition = _unchanged(found.meta)
            return bytes(found.bytes()), condition

    def replace(self, content: bytes) -> None:
        with _reporting(self.location):
            try:
                condition = _unchanged(self._store.put(self._file, content, mode=self._condition))
            except (AlreadyExistsError, PreconditionError):
                there, condition = self._fetch()  # a retry of our own write fails like this too
                if there != content:
                    raise _taken(self, "another run wrote this meanwhile") from None
        self.content, self._condition = content, condition


def _unchanged(seen: Any) -> Any:
    return {key: seen[key] for key in ("e_tag", "version") if seen[key]}


class _Lease:
    def __init__(self, lock: _Object) -> None:
        self._lock, self._holder = lock, os.urandom(8).hex()
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._until = 0.0

    def __enter__(self) -> "_Lease":
        with _reporting(self._lock.location):
            left = json.loads(self._lock.content or "{}").get("expires", 0) - time.time()
        if left > 0:
            raise _taken(
                self._lock, f"another run holds this lock; unrenewed, it ends in {left:.0f} s"
            )
        self._hold_for(LEASE_SECONDS)
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._renewer.join()
        with suppress(LelyError):  # then it expires by itself
            self._hold_for(-LEASE_SECONDS)

    def require(self) -> None:
        if time.time() > self._until:
            raise _taken(self._lock, "this run could not renew its lock")

    def _hold_for(self, seconds: float) -> None:
        until = time.time() + seconds
        self._lock.replace(json.dumps({"holder": self._holder, "expires": until}).encode())
        self._until = until

    def _keep_renewing(self) -> None:
        while not self._ended.wait(LEASE_SECONDS / 3):
            with suppress(LelyError):  # `require` notices if it keeps failing
                self._hold_for(LEASE_SECONDS)


def _taken(where: _Object, why: str) -> Refused:
    return Refused(why, place=Place(where.location), code="locked")


@contextmanager
def _reporting(location: str) -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError, ValueError) as error:
        reason = str(error).partition("\n\nDebug source")[0]
        raise LelyError(
            f"cannot use the state: {reason}", place=Place(location), code="state"
        ) from None
