"""Ends a run's programs if the run itself is killed, so that none goes on beside the next run."""

import atexit
import subprocess
import threading
from collections.abc import Collection
from contextlib import suppress
from functools import cache

# The system closes the pipe however this process ends. The last line read has the live groups.
_SCRIPT = """
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done
"""
_lock = threading.Lock()


def start() -> None:
    """Call this before a program is started, which is then unwatched for only an instant."""
    with _lock, suppress(OSError):
        _watchdog()


def watch(programs: Collection[subprocess.Popen[str]]) -> None:
    """Call this after each change of the programs that are running. Each leads a process group."""
    with _lock, suppress(OSError):  # with no shell, or no watchdog left, the run still goes on
        pipe = _watchdog().stdin
        assert pipe
        groups = " ".join(str(program.pid) for program in list(programs))
        pipe.write(f"{groups}\n".encode())


@cache
def _watchdog() -> subprocess.Popen[bytes]:
    watchdog = subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT],
        bufsize=0,
        cwd="/",
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that a signal to this process's group does not reach it
    )
    atexit.register(_dismiss, watchdog)
    return watchdog


def _dismiss(watchdog: subprocess.Popen[bytes]) -> None:
    assert watchdog.stdin
    watchdog.stdin.close()
    with suppress(subprocess.TimeoutExpired):  # a forked child may still hold the pipe
        watchdog.wait(1)
