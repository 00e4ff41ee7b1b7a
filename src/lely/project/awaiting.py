"""Lets a step's members and an extension's hooks be `async def`."""

import inspect
from collections.abc import Generator, Iterable
from contextvars import copy_context
from typing import Any

from lely import hookimpl


def awaited(answer: Any) -> Any:
    """A coroutine's result, an async generator's items, or else the answer as it is."""
    if inspect.isasyncgen(answer):
        answer = _items(answer)
    if not inspect.iscoroutine(answer):
        return answer
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if not _in_event_loop():
        return asyncio.run(answer)
    with ThreadPoolExecutor(1) as pool:  # as in a notebook, whose loop cannot be entered again
        return pool.submit(copy_context().run, asyncio.run, answer).result()


def _in_event_loop() -> bool:
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def _items(generator: Any) -> list[Any]:
    return [item async for item in generator]


def awaiter(hooks: Iterable[str]) -> object:
    """A plugin to register before other wrappers, so that they see the finished answer."""

    @hookimpl(wrapper=True)
    def wait() -> Generator[None, Any, Any]:
        answer = yield
        return answer if inspect.isasyncgen(answer) else awaited(answer)

    return type("Awaiter", (), dict.fromkeys(hooks, staticmethod(wait)))()
