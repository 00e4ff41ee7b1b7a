"""Doing several things at once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def each(
    work: Callable[[T], R],
    items: Iterable[T],
    at_once: int,
    stop: Callable[[], None] = lambda: None,
) -> list[R]:
    """The results, in order. A failure lets running work end and starts no more.

    The work is never on this thread, so an interrupt reaches `stop` and not a request half sent.
    """
    pool = ThreadPoolExecutor(at_once)
    try:
        futures = [pool.submit(copy_context().run, work, item) for item in items]
        return [future.result() for future in futures]
    except KeyboardInterrupt:
        pool.shutdown(wait=False, cancel_futures=True)
        stop()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
