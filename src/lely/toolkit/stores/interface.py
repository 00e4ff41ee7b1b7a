"""What a store does. A key is a path with `/` between its parts, and "" is the store itself."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

from lely.errors import LelyError

#: The most that `read` returns. Larger files are read through `open`.
MAX_BYTES = 1 << 30


class UnclearWrite(LelyError):
    """A write failed in such a way that it may have happened all the same."""

    code = "store"


@dataclass(frozen=True)
class Stored:
    content: bytes
    #: What the store tells this content from a later one by.
    tag: object = None


@dataclass(frozen=True, slots=True)
class Entry:
    #: From the folder that was listed.
    name: str
    size: int
    #: Seconds since 1970.
    modified: float


@dataclass(frozen=True)
class Listing:
    """What lies directly in a folder, sorted by name."""

    folders: list[str]
    files: list[Entry]


class Lock(Protocol):
    def check(self) -> None:
        """Raise `Refused` if the lock may have passed to another run."""


class Store(Protocol):
    """Safe to call from several threads. A file appears whole or not at all.

    A call that fails raises `LelyError`. It never answers "absent".
    """

    @property
    def location(self) -> str:
        """The folder's path or the bucket's URL. It holds no credential."""

    def at(self, key: str) -> "Store":
        """The store of one folder in this one."""

    def read(self, key: str) -> Stored | None:
        """None only if there certainly is no such file."""

    def open(self, key: str) -> BinaryIO:
        """For reading parts of a large file. It must exist."""

    def list(self, key: str = "", *, after: str = "") -> Listing:
        """A folder that is missing is empty. With `after`, only files whose names sort later."""

    def walk(self, key: str = "") -> Iterable[Entry]:
        """The files at any depth."""

    def write(self, key: str, content: bytes) -> None:
        """Whatever is there is replaced."""

    def create(self, key: str, content: bytes) -> bool:
        """Write unless the file exists, and say whether this call made it.

        Put something unique in `content`: that is how a write whose answer was lost is recognised.
        """

    def replace(self, key: str, content: bytes, seen: Stored | None) -> Stored | None:
        """Write only if the file is still as `read` gave it. None if it has changed."""

    def upload(self, key: str, file: Path) -> None:
        """Move a local file in."""

    def copy(self, source: "Store", key: str) -> None:
        """Copy another store's file here. It must never be changed in place: it may be linked."""

    def delete(self, keys: Iterable[str]) -> None:
        """A file that is missing already is no error."""

    def locked(
        self, key: str, subject: str, holder: str | None = None
    ) -> AbstractContextManager[Lock]:
        """Hold a lock, or raise `Refused` with the code `locked`.

        In a folder it is the system's lock, and in a bucket a lease. `subject` completes "another
        run is changing ...", and `holder` is an ID that is unique to this run.
        """

    def force_unlock(self, key: str, subject: str) -> str | None:
        """Free a lock that a dead run left, and say which run had it."""
