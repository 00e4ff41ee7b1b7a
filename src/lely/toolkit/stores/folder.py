"""The store that is a folder on this machine."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from lely.errors import LelyError, Place
from lely.toolkit.files import ignored_folder, read_bytes, shown, write_file
from lely.toolkit.locks import exclusive
from lely.toolkit.stores.interface import MAX_BYTES, Entry, Listing, Lock, Store, Stored


@dataclass(frozen=True)
class Folder:
    path: Path
    #: A folder around it that git should ignore, from the first lock on.
    ignored: Path | None = None

    @property
    def location(self) -> str:
        return str(self.path)

    def at(self, key: str) -> "Folder":
        return Folder(self.path / key, self.ignored)

    def read(self, key: str) -> Stored | None:
        with self._reporting("read", key):
            try:
                (self.path / key).lstat()  # a link to nowhere is an error, not an absence
            except FileNotFoundError:
                return None
        return Stored(read_bytes(self.path / key, MAX_BYTES))

    def open(self, key: str) -> BinaryIO:
        with self._reporting("read", key):
            return (self.path / key).open("rb")

    def list(self, key: str = "", *, after: str = "") -> Listing:
        listing = Listing([], [])
        with self._reporting("list", key):
            try:
                entries = sorted(os.scandir(self.path / key), key=lambda entry: entry.name)
            except FileNotFoundError:
                if (self.path / key).is_symlink():
                    raise
                return listing
            for entry in entries:
                if entry.is_dir():
                    if not after:
                        listing.folders.append(entry.name)
                elif entry.name > after:
                    with suppress(FileNotFoundError):  # another writer's draft, gone by now
                        stat = entry.stat()
                        listing.files.append(Entry(entry.name, stat.st_size, stat.st_mtime))
        return listing

    def walk(self, key: str = "") -> Iterator[Entry]:
        listing = self.list(key)
        yield from listing.files
        for folder in listing.folders:
            for entry in self.at(key).walk(folder):
                yield Entry(f"{folder}/{entry.name}", entry.size, entry.modified)

    def write(self, key: str, content: bytes) -> None:
        write_file(self.path / key, content)

    def create(self, key: str, content: bytes) -> bool:
        path = self.path / key
        draft = path.with_name(f".lely-{os.urandom(6).hex()}.tmp")
        with self._reporting("write", key):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("xb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                os.link(draft, path)  # unlike a rename, this never replaces
            except FileExistsError:
                return False
            finally:
                draft.unlink(missing_ok=True)
        return True

    def replace(self, key: str, content: bytes, seen: Stored | None) -> Stored | None:
        import filelock

        if seen is None:
            return Stored(content) if self.create(key, content) else None
        path = self.path / key
        with self._reporting("write", key), filelock.FileLock(path.with_name(f".{path.name}.swap")):
            if self.read(key) != seen:
                return None
            self.write(key, content)
        return Stored(content)

    def upload(self, key: str, file: Path) -> None:
        with self._reporting("write", key):
            (self.path / key).parent.mkdir(parents=True, exist_ok=True)
            draft = (self.path / key).with_name(f".lely-{os.urandom(6).hex()}.tmp")
            try:
                shutil.move(file, draft)
                with draft.open("rb+") as moved:
                    os.fsync(moved.fileno())
                draft.replace(self.path / key)
            finally:
                draft.unlink(missing_ok=True)

    def copy(self, source: Store, key: str) -> None:
        path = self.path / key
        with self._reporting("write", key):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if isinstance(source, Folder):
                with suppress(OSError):  # another disk, or one without links
                    return os.link(source.path / key, path)
            with source.open(key) as original, path.open("xb") as file:
                return shutil.copyfileobj(original, file)

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with self._reporting("delete", key):
                (self.path / key).unlink(missing_ok=True)

    @contextmanager
    def locked(self, key: str, subject: str, holder: str | None = None) -> Iterator[Lock]:
        if self.ignored:
            ignored_folder(self.ignored)
        with exclusive(self.path / key, f"another run is changing {subject}"):
            yield _SystemLock()

    def force_unlock(self, key: str, subject: str) -> str | None:
        """A dead run leaves no lock, and a live one's cannot be taken."""
        with self.locked(key, subject):
            return None

    @contextmanager
    def _reporting(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            place = Place(shown(self.path / key))
            raise LelyError(f"cannot {verb} this: {reason}", place=place, code="file") from None


class _SystemLock:
    def check(self) -> None:
        """The system holds it for as long as the process lives."""
