"""The process's output during a command: stdout for the document, masked lines on stderr.

File descriptors 1 and 2 lead into one pipe, so prints and child processes are covered too.
"""

import atexit
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from lely.errors import LelyError
from lely.toolkit import text
from lely.toolkit.files import write_file
from lely.toolkit.masking import mask

if TYPE_CHECKING:
    from rich.console import Console
    from rich.live import Live

#: Pieces of text, each with a rich style or "".
Line = Sequence[tuple[str, str]]


def plain(lines: Iterable[Line]) -> str:
    return "\n".join("".join(piece for piece, _ in line) for line in lines)


def aligned(rows: Sequence[Sequence[str]], header: Sequence[str] = ()) -> list[Line]:
    """Rows of cells, in columns."""
    cells = [list(map(text.one_line, row)) for row in (header, *rows) if row]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        [("  ".join(map(str.ljust, row, widths)).rstrip(), "bold" if header and not at else "")]
        for at, row in enumerate(cells)
    ]


def is_stdout(path: Path | None) -> bool:
    return str(path) in ("-", "/dev/stdout")


class _Stream:
    def __init__(self, descriptor: int) -> None:
        self.file: TextIO = open(  # noqa: SIM115, PTH123
            os.dup(descriptor), "w", encoding="utf-8", errors="backslashreplace"
        )
        self.is_terminal = self.file.isatty()
        self._holds_the_document = descriptor == 1 and not self.is_terminal

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(file=self.file, highlight=False, soft_wrap=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A reader or a terminal that went away, or a full log, must not stop a run halfway."""
        try:
            yield
        except OSError as error:
            if self._holds_the_document and not isinstance(error, BrokenPipeError):
                raise LelyError(f"cannot write to stdout: {error.strerror}", code="file") from None

    def write(self, content: str) -> None:
        with self._writing():
            self.file.write(content)
            self.file.flush()

    def show(self, lines: Sequence[Line]) -> None:
        if not lines:
            return
        if not self.is_terminal:
            self.write(_safe(plain(lines)) + "\n")
            return
        from rich.text import Text

        styled = (Text.assemble(*((_safe(p), style) for p, style in line)) for line in lines)
        with self._writing():
            self.console.print(Text("\n").join(styled))


def _safe(content: str) -> str:
    return text.defuse(text.visible(mask(content)))


class Terminal:
    """Get one from `guarded()`."""

    def __init__(self) -> None:
        while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
            os.set_inheritable(spare, True)  # it takes the place of a stream that was closed
        os.close(spare)
        self._out, self._err = _Stream(1), _Stream(2)
        self._lock = threading.RLock()
        self._marker = os.urandom(12).hex()
        self._caught_up = threading.Semaphore(0)
        self._spinner: Live | None = None
        reading, self._pipe = os.pipe()
        _flush()
        os.dup2(self._pipe, 1)
        os.dup2(self._pipe, 2)
        threading.Thread(target=self._relay, args=(reading,), daemon=True).start()

    @property
    def interactive(self) -> bool:
        """Whether someone is there to answer."""
        return sys.stdin is not None and sys.stdin.isatty()

    @property
    def live(self) -> bool:
        """Whether progress can be drawn in place."""
        return self._err.is_terminal

    def document(self, content: str, to: Path | None = None) -> None:
        """Write a document made from masked data: to a file, or to stdout."""
        self.progress(None)
        if to and not is_stdout(to):
            write_file(to, content)
        else:
            self.catch_up()
            self._out.write(text.defuse(content))

    def show(self, lines: Sequence[Line], *, aside: bool = False) -> None:
        """Styled lines on stdout, or on stderr if they are not what was asked for."""
        if not aside:
            self.progress(None)
        self.catch_up()
        with self._lock:
            (self._err if aside else self._out).show(lines)

    def say(self, message: str, style: str = "") -> None:
        self.show([[(text.without_colours(message), style)]], aside=True)

    def ask(self, question: str) -> str:
        self.progress(None)
        self.catch_up()
        self._err.write(_safe(question))
        return sys.stdin.readline().strip()

    def agrees(self, question: str) -> bool:
        return self.ask(f"{question} [y/N] ").lower() in ("y", "yes")

    def progress(self, message: str | None) -> None:
        """Draw a spinner with this message below the output; None, or an answer, ends it."""
        if not self.live:
            return
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        with self._lock, suppress(OSError):
            if message:
                self._spinner = self._spinner or Live(
                    console=self._err.console,
                    transient=True,
                    refresh_per_second=12.5,
                    # rich would take prints straight to the terminal, past the masker.
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._spinner.update(Spinner("dots", Text(_safe(message)), style="green"))
                self._spinner.start()
            elif self._spinner:
                self._spinner.stop()
                self._spinner = None

    def catch_up(self) -> None:
        """Wait until all that was printed so far is out, so that lines keep their order."""
        _flush()
        os.write(self._pipe, f"{self._marker}\n".encode())
        self._caught_up.acquire(timeout=10)

    def _relay(self, reading: int) -> None:
        # Whole lines only: a secret that arrives in two writes is still found.
        unfinished = ""
        with open(reading, encoding="utf-8", errors="replace") as pipe:
            for line in pipe:
                before, marked, _ = line.rstrip("\n").partition(self._marker)
                unfinished += before
                if marked:
                    self._caught_up.release()
                elif unfinished:
                    with self._lock:
                        self._err.show([[(text.without_colours(unfinished), "")]])
                    unfinished = ""

    def _finish(self) -> None:
        self.progress(None)
        _flush()
        os.write(self._pipe, b"\n")
        self.catch_up()

    def _release(self) -> None:
        os.dup2(self._out.file.fileno(), 1)
        os.dup2(self._err.file.fileno(), 2)
        os.close(self._pipe)
        for stream in (self._out, self._err):
            with suppress(OSError):
                stream.file.close()


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(ValueError):  # a step closed it
            stream.flush()


@contextmanager
def guarded(*, until_exit: bool = False) -> Iterator[Terminal]:
    """Guard the process's output. `until_exit` also covers threads and exit handlers."""
    terminal = Terminal()
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(line_buffering=True)
    if until_exit:
        atexit.register(terminal._finish)
    try:
        yield terminal
    finally:
        terminal._finish()
        if not until_exit:
            terminal._release()
