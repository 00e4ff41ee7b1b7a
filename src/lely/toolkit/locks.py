"""A lock on this machine. The system holds it for the process, so a killed run leaves none."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lely.errors import LelyError, Place, Refused


@contextmanager
def exclusive(path: Path, when_held: str) -> Iterator[None]:
    """Hold the lock file, or refuse at once with the words `when_held`."""
    import filelock

    lock = filelock.FileLock(path, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise Refused(when_held, suggestion="Wait for it to end.", code="locked") from None
    except OSError as error:
        raise LelyError(
            f"cannot lock: {error.strerror}", place=Place(str(path)), code="file"
        ) from None
    try:
        yield
    finally:
        lock.release()
