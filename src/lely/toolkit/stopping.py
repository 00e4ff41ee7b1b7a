"""Signals and time limits, and how they reach the programs that a run has started."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

from lely.toolkit import watchdog

T = TypeVar("T")

#: How long a program may take to clean up before it is killed.
GRACE_SECONDS = 30
#: The same after a timeout, when it has had its time already.
TIMEOUT_GRACE_SECONDS = 5


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM. Code that cleans up after `KeyboardInterrupt` does so for both."""

    def __init__(self, number: int = signal.SIGINT) -> None:
        super().__init__(f"interrupted by {signal.Signals(number).name}")
        self.number = number


class TimedOut(KeyboardInterrupt):
    """The time limit passed. It is no `Exception`, so that a retry loop cannot swallow it."""


#: The time limit of the current call. It is set once it has passed.
_limit: ContextVar[threading.Event | None] = ContextVar("limit", default=None)
#: The main thread's limit also holds for the threads that its work starts, which have no context.
_main_limits: list[threading.Event] = []
_programs: dict[subprocess.Popen[Any], threading.Event | None] = {}
_signalled: set[subprocess.Popen[Any]] = set()
_received: list[int] = []


@contextmanager
def watching(program: subprocess.Popen[Any]) -> Iterator[None]:
    """Let signals and time limits reach a program that leads a process group of its own."""
    _programs[program] = _current_limit()
    try:
        watchdog.watch(_programs)
        yield
    except BaseException as error:
        _end([program], error)
        raise
    finally:
        del _programs[program]
        watchdog.watch(_programs)
        _signalled.discard(program)


def check() -> None:
    """Raise after a signal or a timeout. Call it between pieces of work on other threads."""
    if _received:
        raise Interrupted(_received[0])
    if (limit := _current_limit()) and limit.is_set() and not on_main_thread():
        raise TimedOut


def _current_limit() -> threading.Event | None:
    return _limit.get() or next(reversed(_main_limits), None)


def _under(limit: threading.Event) -> list[subprocess.Popen[Any]]:
    return [program for program, its in list(_programs.items()) if its is limit]


def end_programs(why: BaseException) -> None:
    """End the programs of all threads, and wait for them."""
    _end(list(_programs), why)


def _end(programs: list[subprocess.Popen[Any]], why: BaseException) -> None:
    """Ask once, wait, then kill what is left of each group."""
    grace = TIMEOUT_GRACE_SECONDS if isinstance(why, TimedOut) else GRACE_SECONDS
    deadline = time.monotonic() + grace
    try:
        for program in programs:
            _ask_to_stop(program, why.number if isinstance(why, Interrupted) else signal.SIGTERM)
        for program in programs:
            with suppress(subprocess.TimeoutExpired):
                program.wait(max(0.0, deadline - time.monotonic()))
            while _left_children(program) and time.monotonic() < deadline:
                time.sleep(0.02)
    finally:
        for program in programs:
            _send(program, signal.SIGKILL)


def _left_children(program: subprocess.Popen[Any]) -> bool:
    """Whether the signal killed a mere wrapper, such as `sh`, whose children still clean up.

    Their output tells, since the group also counts those that have ended and were not reaped.
    """
    heard = any(stream and not stream.closed for stream in (program.stdout, program.stderr))
    return heard and (program.returncode or 0) < 0 and _send(program, 0)


def _ask_to_stop(program: subprocess.Popen[Any], number: int) -> None:
    if program not in _signalled:  # many tools take a second signal as "abandon the cleanup"
        _signalled.add(program)
        _send(program, number)


def _send(program: subprocess.Popen[Any], number: int) -> bool:
    """Whether anything of the program's group is left to get the signal."""
    try:
        os.killpg(program.pid, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


@contextmanager
def handling_signals() -> Iterator[None]:
    """Pass a first Ctrl-C, SIGTERM or SIGHUP on to the programs, and kill them at a second."""

    def stop(number: int, _frame: object) -> None:
        for program in list(_programs):
            if _received:
                _send(program, signal.SIGKILL)
            else:
                _ask_to_stop(program, number)
        _received.append(number)
        raise Interrupted(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # not under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, stop) for number in numbers if on_main_thread()}
    try:
        yield
    finally:
        _received.clear()
        for number, handler in before.items():
            signal.signal(number, handler)


def on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def within(seconds: float | None, work: Callable[[], T]) -> T:
    """Do the work, or end the programs that it started and raise `TimedOut`."""
    if seconds is None:
        return work()
    limit = threading.Event()
    outer = _limit.set(limit)
    try:
        return (
            _with_alarm(seconds, work, limit) if on_main_thread() else _on_a_thread(seconds, work)
        )
    except TimedOut as error:
        limit.set()
        _end(_under(limit), error)
        raise
    finally:
        _limit.reset(outer)


def _with_alarm(seconds: float, work: Callable[[], T], limit: threading.Event) -> T:
    def ring(_number: int, _frame: object) -> None:
        # The programs are ended from here, since the work may wait for threads that run them.
        if limit.is_set():
            for program in _under(limit):
                _send(program, signal.SIGKILL)
            return
        limit.set()
        for program in _under(limit):
            _ask_to_stop(program, signal.SIGTERM)
        raise TimedOut

    before = signal.signal(signal.SIGALRM, ring)
    _main_limits.append(limit)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds, TIMEOUT_GRACE_SECONDS)
        result = work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
        _main_limits.remove(limit)
    if limit.is_set():  # the work caught it
        raise TimedOut
    return result


def _on_a_thread(seconds: float, work: Callable[[], T]) -> T:
    """Only the main thread can be interrupted, so elsewhere the work is left behind."""
    from concurrent.futures import Future, wait

    future: Future[T] = Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(attempt,), daemon=True).start()
    if not wait([future], seconds).done:
        raise TimedOut
    return future.result()
