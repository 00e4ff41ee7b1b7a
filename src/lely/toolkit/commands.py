"""What every command does around its work: guard the output, handle signals, report errors."""

import json
import signal
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from lely.errors import LelyError, Place, UsageError
from lely.toolkit import stopping
from lely.toolkit.masking import mask
from lely.toolkit.terminal import Line, Terminal, guarded
from lely.toolkit.text import count, defuse_json

_MOST_PROBLEMS_SHOWN = 100


class Problem(msgspec.Struct, frozen=True):
    """An error as JSON gives it."""

    code: str
    message: str
    place: Place | None = None
    suggestion: str | None = None


def problems_of(error: BaseException) -> tuple[Problem, ...]:
    """Any exception as masked problems."""
    if isinstance(error, KeyboardInterrupt):
        return (Problem("interrupted", str(error) or "interrupted"),)
    if isinstance(error, OSError) and error.filename and error.strerror:
        return (Problem("file", error.strerror, Place(mask(str(error.filename)))),)
    if not isinstance(error, LelyError):
        message = mask(f"{type(error).__name__}: {error}")
        return (Problem("internal", message, None, "--debug shows the traceback."),)
    return tuple(
        Problem(one.code, mask(one.message), one.place, one.suggestion and mask(one.suggestion))
        for one in error.problems
    )


def to_json(document: Any) -> str:
    """Structs, dataclasses and plain data as indented JSON that is safe in a CI log."""
    # The hook is for subclasses of `str`, such as NumPy's, and raises TypeError for all else.
    data = msgspec.to_builtins(document, enc_hook=str.__str__)
    return f"{indented_json(compact_json(data)).decode()}\n"


def compact_json(data: Any) -> bytes:
    return defuse_json(json.dumps(data)).encode()


def indented_json(compact: bytes) -> bytes:
    """A step of its own, so that the data of a large document can be freed before it."""
    try:
        return msgspec.json.format(compact)  # many times faster than `indent=`
    except msgspec.DecodeError:  # it refuses a lone surrogate, which a file's name may hold
        return defuse_json(json.dumps(json.loads(compact), indent=2)).encode()


def usual_exit_code(error: LelyError) -> int:
    return 2 if isinstance(error, UsageError) else 1


@contextmanager
def command(
    doing: str | None = None,
    *,
    debug: bool = False,
    json_errors: bool = False,
    exit_code: Callable[[LelyError], int] = usual_exit_code,
    until_exit: bool = True,
) -> Iterator[Terminal]:
    """Run a command's body. An error is reported, and ends it with `SystemExit`.

    `doing` is the spinner's first message.
    """
    with guarded(until_exit=until_exit) as terminal, stopping.handling_signals():
        try:
            terminal.progress(doing)
            yield terminal
        except (SystemExit, GeneratorExit):
            raise
        except BaseException as error:
            terminal.progress(None)
            if debug:
                causes = error.problems if isinstance(error, LelyError) else [error]
                terminal.say("".join(x for one in causes for x in traceback.format_exception(one)))
            problems = problems_of(error)
            terminal.show(_lines(problems), aside=True)
            if json_errors:
                with suppress(LelyError):  # stdout itself may be what failed
                    terminal.document(to_json({"errors": problems}))
            if isinstance(error, KeyboardInterrupt):
                raise SystemExit(128 + getattr(error, "number", signal.SIGINT)) from None
            raise SystemExit(exit_code(error) if isinstance(error, LelyError) else 1) from None


def _lines(problems: tuple[Problem, ...]) -> list[Line]:
    lines: list[Line] = []
    for problem in problems[:_MOST_PROBLEMS_SHOWN]:
        place = f"{problem.place}: " if problem.place else ""
        lines.append([("error: ", "bold red"), (place, "bold"), (problem.message, "")])
        if problem.suggestion:
            lines.append([(f"  {problem.suggestion}", "cyan")])
    if more := len(problems[_MOST_PROBLEMS_SHOWN:]):
        lines.append([(f"and {count(more, 'more error')}", "red")])
    return lines
