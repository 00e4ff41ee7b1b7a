"""Running other programs: never through a shell, heard live, and stopped with the run."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from types import EllipsisType
from typing import IO, Any, TypeAlias

from lely.errors import LelyError
from lely.model import Secret, formatted_a_secret
from lely.toolkit import stopping, watchdog
from lely.toolkit.masking import MASK, mask
from lely.toolkit.text import without_colours

Said: TypeAlias = Callable[[str], None]

#: A program may leave a server running that keeps its output open. We do not wait for that.
_LAST_WORDS_SECONDS = 2
#: How many lines a running program may be ahead of `said`.
_MOST_LINES_AHEAD = 1000
_FAILURE_LINES = 40


class ProcessError(LelyError):
    code = "program"


class SecretArgument(ProcessError):
    def __init__(self) -> None:
        super().__init__(
            "a Secret cannot be in a program's arguments, where every process can read it",
            suggestion="Pass it in the program's environment.",
        )


def arguments(args: Sequence[object]) -> list[str]:
    """A command's arguments, checked and as text."""
    if isinstance(args, str):
        raise ProcessError("a command is a list of arguments, not one text")
    if not args:
        raise ProcessError("the command is empty")
    texts = [str(arg) for arg in args]
    if any(map(_stands_for_a_secret, texts)):
        raise SecretArgument
    return texts


def _stands_for_a_secret(text: str) -> bool:
    return MASK in text and formatted_a_secret.get()


def program_path(name: str, cwd: str) -> str:
    """A program that runs in `cwd`, as seen from the project's folder."""
    return (
        f"{cwd.rstrip('/')}/{name}" if "/" in name[1:] and name[0] != "/" and cwd != "." else name
    )


class _Completed(subprocess.CompletedProcess[str]):
    """Remembers which of its attributes were read."""

    attributes_read: set[str]

    def __getattribute__(self, name: str) -> Any:
        super().__getattribute__("__dict__").setdefault("attributes_read", set()).add(name)
        return super().__getattribute__(name)


@dataclass
class _StepCall:
    log: Said
    #: The results whose stdout has not been relayed, and those whose exit code was not checked.
    unheard: list[_Completed] = field(default_factory=list)
    unchecked: list[_Completed] = field(default_factory=list)


_step_call: ContextVar[_StepCall | None] = ContextVar("step_call", default=None)


@contextmanager
def supervised(log: Said) -> Iterator[None]:
    """Around a call of a step: what it ignored of its programs' results must not be lost.

    Output that the step read is its data, and may be a token, so that is never relayed.
    """
    call = _StepCall(log)
    outer = _step_call.set(call)
    try:
        yield
    finally:
        _step_call.reset(outer)
        for result in call.unheard:
            if "stdout" not in result.attributes_read and result.stdout.strip():
                log(result.stdout.rstrip("\n"))
    for result in call.unchecked:
        if "returncode" not in result.attributes_read and result.returncode:
            raise ProcessError(
                f"{result.args[0]} failed with exit code {result.returncode}",
                suggestion="If the step may go on after that, it passes check=False.",
            )


def run(
    args: Sequence[object],
    cwd: Path,
    *,
    env: Mapping[str, str | Secret] | None = None,
    hint: str = "",
    given: str | None = None,
    said: Said | EllipsisType | None = ...,
    check: bool | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end. `given` is its input, and `hint` says what to do if it is missing.

    `said` gets each line of both streams as it comes, and None keeps them quiet. By default a
    step's log gets stderr as it comes, and afterwards stdout if the step has not read that.

    With `check=True` a non-zero exit is raised, and with `check=False` it is ignored. By default
    it fails the step afterwards, unless the step has looked at `returncode`.
    """
    stopping.check()
    watchdog.start()
    call = _step_call.get()
    on_stdout = on_stderr = None if isinstance(said, EllipsisType) else said
    if call and said is ...:
        on_stderr = call.log
    result = _run(_start(arguments(args), cwd, env, hint, given), given, on_stdout, on_stderr)
    if check and result.returncode:
        raise failure(result.args[0], result)
    if call and said is ...:
        call.unheard.append(result)
    if call and check is None:
        call.unchecked.append(result)
    return result


def _run(
    program: subprocess.Popen[str],
    given: str | None,
    on_stdout: Said | None,
    on_stderr: Said | None,
) -> _Completed:
    stdout: list[str] = []
    stderr: list[str] = []
    # Lines are relayed on a thread of their own, so a slow log cannot keep them in the pipes.
    to_relay: SimpleQueue[tuple[Said, str] | None] = SimpleQueue()

    def listen(stream: IO[str], lines: list[str], log: Said | None) -> None:
        with stream:
            for line in stream:
                lines.append(line)
                if log:
                    to_relay.put((log, line))
                while to_relay.qsize() > _MOST_LINES_AHEAD and program.returncode is None:
                    time.sleep(0.005)

    listeners = [
        threading.Thread(target=listen, args=(program.stdout, stdout, on_stdout), daemon=True),
        threading.Thread(target=listen, args=(program.stderr, stderr, on_stderr), daemon=True),
    ]
    relay = threading.Thread(target=_relay, args=(to_relay,), daemon=True)

    def start_threads() -> None:
        for thread in (relay, *listeners):
            if thread.ident is None:
                with suppress(RuntimeError):  # its first start was interrupted, and went through
                    thread.start()

    try:
        with stopping.watching(program):
            start_threads()
            if given is not None:
                threading.Thread(target=_feed, args=(program.stdin, given), daemon=True).start()
            program.wait()
    finally:
        start_threads()  # after a signal that came at once, the program's last words still count
        deadline = time.monotonic() + _LAST_WORDS_SECONDS
        for listener in filter(threading.Thread.is_alive, listeners):
            listener.join(max(0.0, deadline - time.monotonic()))
        to_relay.put(None)
        if relay.is_alive():
            relay.join()
    return _Completed(program.args, program.returncode, "".join(stdout), "".join(stderr))


def _start(
    args: list[str], cwd: Path, env: Mapping[str, str | Secret] | None, hint: str, given: str | None
) -> subprocess.Popen[str]:
    if not Path(cwd).is_dir():
        raise ProcessError(f"cannot run '{args[0]}' in {cwd}: there is no such folder")
    for name, value in (env or {}).items():
        if isinstance(value, str) and value != os.environ.get(name) and _stands_for_a_secret(value):
            raise ProcessError(
                f"the variable {name} holds {MASK} in place of a Secret that was put into text",
                suggestion="Build the text with reveal().",
            )
    revealed = {
        name: value.reveal() if isinstance(value, Secret) else str(value)
        for name, value in (os.environ if env is None else env).items()
    }
    try:
        return subprocess.Popen(
            args,
            cwd=cwd,
            env=revealed,
            stdin=subprocess.DEVNULL if given is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            # Its own group: it gets each signal once, from us, and so do its children.
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        advice = hint if hint and isinstance(error, FileNotFoundError) else None
        raise ProcessError(f"cannot run '{args[0]}': {reason}", suggestion=advice) from None


def _relay(queue: SimpleQueue[tuple[Said, str] | None]) -> None:
    lines = iter(queue.get, None)
    try:
        for log, line in lines:
            log(line.rstrip("\n"))
    finally:
        list(lines)  # a log that fails must not hold the program up


def _feed(stream: IO[str], given: str) -> None:
    with suppress(BrokenPipeError), stream:
        stream.write(given)


def wrote(result: subprocess.CompletedProcess[str]) -> str:
    """What a program printed, labelled if it used both streams."""
    stdout, stderr = (result.stdout or "").strip(), (result.stderr or "").strip()
    return f"stdout:\n{stdout}\nstderr:\n{stderr}" if stdout and stderr else stdout or stderr


def failure(what: str, result: subprocess.CompletedProcess[str]) -> ProcessError:
    """The error for a program that failed, with the end of what it printed."""
    last_lines = mask(without_colours(wrote(result))).splitlines()[-_FAILURE_LINES:]
    return ProcessError(
        "\n".join([f"{what} failed with exit code {result.returncode}", *last_lines])
    )
