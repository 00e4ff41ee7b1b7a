"""One run at a time for a project and target on this machine."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lely.errors import LelyError, Place, Refused
from lely.toolkit.files import ignored_folder


@contextmanager
def locked(root: Path, target: str) -> Iterator[None]:
    """The system holds the lock for the process, so a killed run leaves none behind."""
    import filelock

    name = hashlib.sha256(target.encode(errors="replace")).hexdigest()[:16]
    lock = filelock.FileLock(ignored_folder(root / ".lely") / f"{name}.lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise Refused(
            f"another run of this project is changing target '{target}'",
            suggestion="Wait for it to end.",
            code="locked",
        ) from None
    except OSError as error:
        place = Place(lock.lock_file)
        raise LelyError(f"cannot lock: {error.strerror}", place=place, code="file") from None
    try:
        yield
    finally:
        lock.release()
