"""What a store does, and the one that is a folder."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from lely.toolkit.files import ignored_folder, read_bytes, write_file
from lely.toolkit.locks import exclusive

MAX_BYTES = 256 << 20

#: A file's content, if it exists, and the way to replace it.
Opened = tuple[bytes | None, Callable[[bytes], None]]


class Store(Protocol):
    @property
    def location(self) -> str: ...

    def read(self, file: str) -> bytes | None: ...

    def locked(self, file: str) -> AbstractContextManager[Opened]: ...


@dataclass(frozen=True)
class Folder:
    path: Path
    #: A folder around it that git should ignore.
    ignored: Path | None = None

    @property
    def location(self) -> str:
        return str(self.path)

    def read(self, file: str) -> bytes | None:
        try:
            (self.path / file).lstat()
        except FileNotFoundError:
            return None
        except OSError:  # reading it gives the reason
            pass
        return read_bytes(self.path / file, MAX_BYTES)

    @contextmanager
    def locked(self, file: str) -> Iterator[Opened]:
        if self.ignored:
            ignored_folder(self.ignored)
        with exclusive(self.path / f"{file}.lock", f"another run holds {self.path / file}"):
            yield self.read(file), lambda content: write_file(self.path / file, content)
