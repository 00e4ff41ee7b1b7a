"""Running other programs: never through a shell, heard live, and stopped with the run."""

import os
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TypeAlias

from lely.errors import LelyError
from lely.model import Secret
from lely.toolkit import stopping
from lely.toolkit.masking import mask
from lely.toolkit.text import without_colours

Said: TypeAlias = Callable[[str], None]

#: A program may leave a server running that keeps its output open. We do not wait for that.
_LAST_WORDS_SECONDS = 2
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
    if any(isinstance(arg, Secret) for arg in args):
        raise SecretArgument
    return [str(arg) for arg in args]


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
    threads = [
        threading.Thread(target=_listen, args=(program.stdout, stdout, said), daemon=True),
        threading.Thread(target=_listen, args=(program.stderr, stderr, said), daemon=True),
    ]
    if given is not None:
        threads.append(threading.Thread(target=_feed, args=(program.stdin, given), daemon=True))
    try:
        with stopping.watching(program):
            for thread in threads:
                thread.start()
            program.wait()
    finally:
        for thread in filter(threading.Thread.is_alive, threads):
            heard = None
            while heard != (heard := len(stdout) + len(stderr)) and thread.is_alive():
                thread.join(_LAST_WORDS_SECONDS)
    return subprocess.CompletedProcess(
        program.args, program.returncode, "".join(stdout), "".join(stderr)
    )


def _start(
    args: list[str], cwd: Path, env: Mapping[str, str | Secret] | None, hint: str, given: str | None
) -> subprocess.Popen[str]:
    if not Path(cwd).is_dir():
        raise ProcessError(f"cannot run '{args[0]}' in {cwd}: there is no such folder")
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
        raise ProcessError(f"cannot run '{args[0]}': {reason}", suggestion=hint or None) from None


def _listen(stream: IO[str], lines: list[str], said: Said | None) -> None:
    with stream:
        for line in stream:
            lines.append(line)
            if said:
                said(line.rstrip("\n"))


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
