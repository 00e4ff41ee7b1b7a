"""Work on several steps at once, each as soon as the steps that it takes from are done."""

import heapq
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from lely.errors import ContractError, LelyError, raise_all
from lely.project.loading import ProjectStep
from lely.project.plugin_errors import SERIAL_HINT
from lely.toolkit import stopping

T = TypeVar("T")

_shares_the_process: ContextVar[bool] = ContextVar("shares_the_process", default=False)


def walk(steps: Sequence[ProjectStep], work: Callable[[ProjectStep], T], jobs: int) -> dict[str, T]:
    """Each step's answer by name. All failures are raised together, in the config's order."""
    needs = {index: step.sources for index, step in enumerate(steps)}
    takers = defaultdict(list)
    for index, sources in needs.items():
        for source in sources:
            takers[source].append(index)
    ready = [index for index, sources in needs.items() if not sources]
    finished: SimpleQueue[tuple[int, Any, BaseException | None]] = SimpleQueue()
    answers: dict[str, T] = {}
    errors: dict[int, LelyError] = {}
    running = 0

    def attempt(index: int, on_thread: bool) -> None:
        _shares_the_process.set(on_thread)
        try:
            finished.put((index, work(steps[index]), None))
        except BaseException as error:
            finished.put((index, None, error))

    try:
        while ready or running:
            alone = bool(ready) and (jobs == 1 or steps[ready[0]].provider.flags.serial)
            if alone and not running:
                running += 1
                attempt(heapq.heappop(ready), on_thread=False)
            elif ready and not alone and running < jobs:
                running += 1
                _forbid_chdir_on_threads()
                arguments = (attempt, heapq.heappop(ready), True)
                # A daemon, so that a step that hangs cannot keep an interrupted run alive.
                threading.Thread(target=copy_context().run, args=arguments, daemon=True).start()
                continue
            index, answer, error = finished.get()
            running -= 1
            if isinstance(error, LelyError):
                errors[index] = error
                continue
            if error:
                raise error
            answers[steps[index].name] = answer
            for taker in takers[steps[index].name]:
                needs[taker].remove(steps[index].name)
                if not needs[taker]:
                    heapq.heappush(ready, taker)
    except BaseException as error:
        stopping.end_programs(error)
        raise
    if any(error.code == "timeout" for error in errors.values()):
        stopping.end_programs(stopping.TimedOut())  # those of threads that the step started
    raise_all(errors[index] for index in sorted(errors))
    return answers


@cache
def _forbid_chdir_on_threads() -> None:
    def audit(event: str, _arguments: tuple[Any, ...]) -> None:
        if event == "os.chdir" and _shares_the_process.get():
            raise ContractError("it changes the working folder", suggestion=SERIAL_HINT)

    sys.addaudithook(audit)
