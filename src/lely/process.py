"""Running other programs: never through a shell, heard live, and stopped with the run."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO, TypeAlias

from lely.errors import LelyError
from lely.model import Secret, formatted_a_secret
from lely.toolkit import stopping
from lely.toolkit.masking import MASK, mask
from lely.toolkit.text import without_colours

Said: TypeAlias = Callable[[str], None]

#: A program may leave a server running that keeps its output open. We do not wait for that.
_LAST_WORDS_SECONDS = 2
#: How many lines a running program may be ahead of `said`.
_MOST_UNSAID = 1000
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


def run(
    args: Sequence[object],
    cwd: Path,
    *,
    env: Mapping[str, str | Secret] | None = None,
    hint: str = "",
    given: str | None = None,
    said: Said | None = None,
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end, whatever its exit code.

    `given` is its input, `said` gets each line of both streams as it comes, and `hint` says what
    to do if the program is missing.
    """
    stopping.check()
    program = _start(arguments(args), cwd, env, hint, given)
    stdout: list[str] = []
    stderr: list[str] = []
    # `said` has a thread of its own, so a slow one cannot keep the last lines in the pipes.
    unsaid: SimpleQueue[str | None] = SimpleQueue()

    def listen(stream: IO[str], lines: list[str]) -> None:
        with stream:
            for line in stream:
                lines.append(line)
                unsaid.put(line)
                while unsaid.qsize() > _MOST_UNSAID and program.returncode is None:
                    time.sleep(0.005)

    listeners: list[threading.Thread] = []
    speaker = threading.Thread(target=_say, args=(unsaid, said), daemon=True)
    try:
        with stopping.watching(program):
            speaker.start()
            listeners.append(_in_background(listen, program.stdout, stdout))
            listeners.append(_in_background(listen, program.stderr, stderr))
            if given is not None:
                _in_background(_feed, program.stdin, given)
            program.wait()
    finally:
        deadline = time.monotonic() + _LAST_WORDS_SECONDS
        for listener in listeners:
            listener.join(max(0.0, deadline - time.monotonic()))
        unsaid.put(None)
        if speaker.is_alive():
            speaker.join()
    return subprocess.CompletedProcess(
        program.args, program.returncode, "".join(stdout), "".join(stderr)
    )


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


def _in_background(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def _say(unsaid: SimpleQueue[str | None], said: Said | None) -> None:
    lines = iter(unsaid.get, None)
    try:
        for line in lines:
            if said:
                said(line.rstrip("\n"))
    finally:
        list(lines)  # a `said` that fails must not hold the program up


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
