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


_owner: ContextVar[object] = ContextVar("owner", default=None)
_programs: dict[subprocess.Popen[Any], object] = {}
_signalled: set[subprocess.Popen[Any]] = set()
_received: list[int] = []


@contextmanager
def watching(program: subprocess.Popen[Any]) -> Iterator[None]:
    """Let signals and time limits reach a program that leads a process group of its own."""
    _programs[program] = _owner.get()
    try:
        yield
    except BaseException as error:
        _end([program], error)
        raise
    finally:
        del _programs[program]
        _signalled.discard(program)


def check() -> None:
    """Raise if a signal has come. Call it between pieces of work on other threads."""
    if _received:
        raise Interrupted(_received[0])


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
    finally:
        for program in programs:
            _send(program, signal.SIGKILL)


def _ask_to_stop(program: subprocess.Popen[Any], number: int) -> None:
    if program not in _signalled:  # many tools take a second signal as "abandon the cleanup"
        _signalled.add(program)
        _send(program, number)


def _send(program: subprocess.Popen[Any], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(program.pid, number)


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
    mine = object()
    owned = _owner.set(mine)
    try:
        return _with_alarm(seconds, work) if on_main_thread() else _on_a_thread(seconds, work)
    except TimedOut as error:
        _end([program for program, owner in list(_programs.items()) if owner is mine], error)
        raise
    finally:
        _owner.reset(owned)


def _with_alarm(seconds: float, work: Callable[[], T]) -> T:
    rang: list[bool] = []

    def ring(_number: int, _frame: object) -> None:
        rang.append(True)
        raise TimedOut

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        result = work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    if rang:  # the work caught it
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
