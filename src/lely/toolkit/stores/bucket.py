"""The store that is a prefix in S3, Azure, OneLake or GCS."""

import copy
import io
import json
import os
import re
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

from obstore.exceptions import (
    BaseError,
    PermissionDeniedError,
    UnauthenticatedError,
)

from lely.errors import LelyError, Place
from lely.toolkit.lease import Claim, Lease, force_release
from lely.toolkit.stores.clouds import Address, Client, connect
from lely.toolkit.stores.folder import Folder
from lely.toolkit.stores.interface import Entry, Listing, Lock, Store, Stored, UnclearWrite

_WRITE_ATTEMPTS = 4
_READ_AHEAD_BYTES = 1 << 20


class _Connection:
    """One client for all the folders of a bucket. It signs in when it is first used."""

    def __init__(self, address: Address) -> None:
        self._address, self._guard = address, threading.Lock()
        self._client: Client | None = None
        self.bucket_exists = False

    @property
    def client(self) -> Client:
        with self._guard:
            self._client = self._client or connect(self._address)
            return self._client


class Bucket:
    def __init__(self, url: str) -> None:
        self._address = Address.parse(url)
        self._connection = _Connection(self._address)

    @property
    def location(self) -> str:
        return str(self._address)

    @property
    def _client(self) -> Client:
        return self._connection.client

    def _path(self, key: str) -> str:
        return f"{self._address.prefix}/{key}".strip("/")

    def at(self, key: str) -> "Bucket":
        inner = copy.copy(self)
        inner._address = replace(self._address, prefix=self._path(key))
        return inner

    def read(self, key: str) -> Stored | None:
        with self._reporting("read", key):
            try:
                answer = self._client.get(self._path(key))
            except FileNotFoundError:
                if not self._connection.bucket_exists:  # a missing bucket is a 404 too
                    self.list(key)
                return None
            tag = _tag(answer.meta)
            return Stored(bytes(answer.bytes()), tag)

    def open(self, key: str) -> BinaryIO:
        with self._reporting("read", key):
            size = self._client.head(self._path(key))["size"]
        return io.BufferedReader(_RemoteFile(self, key, size), _READ_AHEAD_BYTES)

    def read_range(self, key: str, start: int, end: int) -> bytes:
        with self._reporting("read", key):
            return bytes(self._client.get_range(self._path(key), start=start, end=end))

    def list(self, key: str = "", *, after: str = "") -> Listing:
        if after:
            files = self._walk(key, offset=f"{self._path(key)}/{after}".lstrip("/"))
            return Listing(
                [], sorted((f for f in files if "/" not in f.name and f.name > after), key=_name)
            )
        with self._reporting("list", key):
            answer = self._client.list_with_delimiter(self._path(key) or None)
        self._connection.bucket_exists = True
        folders = (path.rpartition("/")[2] for path in answer["common_prefixes"])
        return Listing(sorted(folders), sorted(self._entries(key, answer["objects"]), key=_name))

    def walk(self, key: str = "") -> Iterator[Entry]:
        return self._walk(key, offset=None)

    def _walk(self, key: str, offset: str | None) -> Iterator[Entry]:
        with self._reporting("list", key):
            for page in self._client.list(self._path(key) or None, offset=offset, chunk_size=1000):
                yield from self._entries(key, page)

    def _entries(self, key: str, objects: Iterable[Any]) -> Iterator[Entry]:
        for meta in objects:
            # Some tools mark a folder with an empty object of its own name.
            if name := meta["path"].removeprefix(self._path(key)).lstrip("/"):
                yield Entry(name, meta["size"], meta["last_modified"].timestamp())

    def write(self, key: str, content: bytes) -> None:
        with self._reporting("write", key):
            self._client.put(self._path(key), content)

    def create(self, key: str, content: bytes) -> bool:
        return self.replace(key, content, None) is not None

    def replace(self, key: str, content: bytes, seen: Stored | None) -> Stored | None:
        condition: Any = seen.tag if seen else "create"
        for _ in range(_WRITE_ATTEMPTS):
            with self._reporting("write", key):
                try:
                    answer = self._client.put(self._path(key), content, mode=condition)
                    return Stored(content, _tag(answer))
                except (BaseError, OSError) as error:
                    failure = error
            # The client repeats a request whose answer is lost, so even a refusal may follow our
            # own write. Only the file can tell.
            try:
                current = self.read(key)
            except LelyError:
                continue
            if current and current.content == content:
                return current
            if current != seen:
                return None
            if isinstance(failure, PermissionDeniedError | UnauthenticatedError):
                with self._reporting("write", key):
                    raise failure
        message = f"cannot tell whether this was written: {_reason(failure)}"
        raise UnclearWrite(message, place=Place(self.at(key).location))

    def upload(self, key: str, file: Path) -> None:
        with self._reporting("write", key):
            self._client.put(self._path(key), file, max_concurrency=4)
            file.unlink()

    def copy(self, source: Store, key: str) -> None:
        with self._reporting("write", key):
            if isinstance(source, Bucket) and source._connection is self._connection:
                self._client.copy(source._path(key), self._path(key))
                return
            # Through the disk: obstore cannot read from one bucket while it writes to another.
            with tempfile.TemporaryDirectory(prefix="lely-") as folder:
                Folder(Path(folder)).copy(source, key)
                self.upload(key, Path(folder, key))

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with self._reporting("delete", key), suppress(FileNotFoundError):
                self._client.delete(self._path(key))

    def locked(
        self, key: str, subject: str, holder: str | None = None
    ) -> AbstractContextManager[Lock]:
        return Lease(_LeaseFile(self, key), holder or os.urandom(8).hex(), subject)

    def force_unlock(self, key: str, subject: str) -> str | None:
        return force_release(_LeaseFile(self, key))

    @contextmanager
    def _reporting(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            place = Place(self.at(key).location)
            message = f"cannot {verb} this: {_reason(error)}"
            raise LelyError(message, place=place, code="store") from None


def _name(entry: Entry) -> str:
    return entry.name


def _tag(meta: Any) -> object:
    return {key: meta[key] for key in ("e_tag", "version") if meta[key]}


def _reason(error: Exception) -> str:
    """Without the request's query or the rest of the answer, since both may hold a credential."""
    text = str(error).partition("\n\nDebug source")[0]
    if code := re.search(r"<Code>(\w+)</Code>", text):
        message = re.search(r"<Message>([^<\n]*)", text)
        return f"{code[1]}: {message[1]}" if message else code[1]
    return re.sub(r"\?\S+", "", text.partition("\n")[0].partition("<")[0]).rstrip(": ")


class _RemoteFile(io.RawIOBase):
    def __init__(self, bucket: Bucket, key: str, size: int) -> None:
        self._bucket, self._key, self._size, self._position = bucket, key, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        if end <= self._position:
            return 0
        content = self._bucket.read_range(self._key, self._position, end)
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


@dataclass(frozen=True)
class _LeaseFile:
    """It is overwritten and never deleted: some servers accept a stale tag on a missing key."""

    store: Store
    key: str

    def read(self) -> Claim | None:
        claim = self._claim(self.store.read(self.key))
        return claim if claim and claim.seconds_left > 0 else None

    def swap(self, expected: str | None, holder: str | None, seconds: float) -> bool:
        seen = self.store.read(self.key)
        claim = self._claim(seen)
        if expected is None:
            matches = claim is None or claim.seconds_left <= 0
        else:
            matches = claim is not None and claim.holder == expected
        content = json.dumps({"holder": holder, "expires": time.time() + seconds if holder else 0})
        return matches and self.store.replace(self.key, content.encode(), seen) is not None

    def _claim(self, stored: Stored | None) -> Claim | None:
        try:
            fields = json.loads(stored.content) if stored else {}
            holder = fields.get("holder")
            return Claim(holder, fields["expires"] - time.time()) if holder else None
        except (ValueError, LookupError, TypeError, AttributeError):
            place = Place(self.store.at(self.key).location)
            raise LelyError("this is not a lock of lely's", place=place, code="store") from None
