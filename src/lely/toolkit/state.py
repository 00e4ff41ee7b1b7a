"""What a plugin remembers between runs: one JSON document, in a folder or an object store."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from lely.errors import LelyError, Place, Refused
from lely.toolkit.ci import is_ci
from lely.toolkit.stores import Folder, Store, Stored, store_at

T = TypeVar("T")


@dataclass
class Held(Generic[T]):
    """The state while its lock is held. Call `save` after each piece of work."""

    #: As it was when the lock was taken; None if there was none.
    value: T | None
    save: Callable[[T], None]


class State(Generic[T]):
    """`kind` is a type that msgspec can convert, and `version` the number of its format."""

    def __init__(self, store: Store, name: str, kind: type[T], version: int) -> None:
        self._store, self._kind, self._version = store, kind, version
        # Readable, safe as a path, and still different for each name.
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
        self._file = f"{re.sub('[^A-Za-z0-9_]+', '-', name)[:80]}-{digest}.json"
        self.location = f"{store.location}/{self._file}"

    def read(self) -> T | None:
        """None only where there certainly is no state. A read that fails is an error."""
        return self._decoded(self._store.read(self._file))

    @contextmanager
    def locked(self) -> Iterator[Held[T]]:
        """Read and write under the lock. Raises `Refused` if another run holds it."""
        with self._store.locked(f"{self._file}.lock", self.location) as lock:
            seen = self._store.read(self._file)

            def save(value: T) -> None:
                nonlocal seen
                lock.check()
                if not (written := self._store.replace(self._file, self._encoded(value), seen)):
                    message = "another run wrote this meanwhile"
                    raise Refused(message, place=Place(self.location), code="locked")
                seen = written

            yield Held(self._decoded(seen), save)

    def _encoded(self, value: T) -> bytes:
        return msgspec.json.format(msgspec.json.encode({"version": self._version, "state": value}))

    def _decoded(self, stored: Stored | None) -> T | None:
        if stored is None:
            return None
        try:
            document = json.loads(stored.content)
            if document["version"] != self._version:
                raise ValueError(f"it has version {document['version']}, not {self._version}")
            return msgspec.convert(document["state"], self._kind)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            message = f"this is not a state that lely can read: {error}"
            raise LelyError(message, place=Place(self.location), code="state") from None


def open_store(location: str | None, root: Path, env: Mapping[str, str], *, remote: bool) -> Store:
    """The store that a `state` option names. A `remote` target outlives this machine."""
    if location is None and remote and is_ci(env):
        raise LelyError(
            "in CI, a remote target must name its `state`: the runner forgets the default folder",
            suggestion="Set `state` to an s3://, gs://, az:// or OneLake URL, or a lasting folder.",
            code="state",
        )
    if location is None:
        return Folder(root / ".lely" / "state", ignored=root / ".lely")
    return store_at(location, root)
