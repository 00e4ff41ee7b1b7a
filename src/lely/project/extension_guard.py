"""Holds extensions to a step's true outcome. It catches mistakes; it is no sandbox."""

from collections.abc import Generator, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import pluggy

from lely import hookimpl
from lely.errors import ContractError, LelyError


class AfterApplied(LelyError):
    """The step did its work, and something failed afterwards."""

    code = "extension"


@dataclass
class _Call:
    """What the step itself got and gave. A `repr` stands for contents that could be altered."""

    plan: Any
    plan_contents: str
    answer: Any = None
    answer_contents: str | None = None
    failure: BaseException | None = None


_call: ContextVar[_Call] = ContextVar("call")


def guard(hooks: Iterable[str]) -> object:
    """A plugin to register before the extensions, so that it is the innermost wrapper."""

    @hookimpl(wrapper=True)
    def watch() -> Generator[None, Any, Any]:
        call = _call.get()
        if repr(call.plan) != call.plan_contents:
            call.failure = ContractError("an extension changed the plan")
            raise call.failure
        try:
            call.answer = yield
        except BaseException as failure:
            call.failure = failure
            raise
        call.answer_contents = repr(call.answer)
        return call.answer

    return type("Guard", (), dict.fromkeys(hooks, staticmethod(watch)))()


def guarded_call(hook: pluggy.HookCaller, arguments: dict[str, Any]) -> Any:
    """Call a hook through the extensions."""
    changes_things = hook.name in ("lely_apply", "lely_destroy")
    call = _Call(arguments.get("plan"), repr(arguments.get("plan")))
    token = _call.set(call)
    try:
        passed_on = hook(**arguments)
    except Exception as error:
        if call.failure and call.failure is not error:
            raise call.failure from None
        if changes_things and call.answer_contents is not None:
            raise AfterApplied(f"it ran, and then an extension failed: {error}") from error
        raise
    finally:
        _call.reset(token)
    if call.failure:
        raise call.failure
    if passed_on is not call.answer or repr(passed_on) != call.answer_contents:
        raise (AfterApplied if changes_things else ContractError)(
            f"an extension changed what {hook.name} answered",
            suggestion="A wrapper must return what its `yield` gave it.",
        )
    return passed_on
