"""Problems as data: what is wrong, where, and what to do next."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Place:
    """A position in a file. Lines and columns count from 1."""

    file: str
    line: int | None = None
    column: int | None = None

    @classmethod
    def in_text(cls, file: str, text: str, offset: int) -> "Place":
        return cls(file, text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset))

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)


class LelyError(Exception):
    """A failure that is shown as a message, without a traceback."""

    code = "failed"
    place: Place | None = None
    suggestion: str | None = None

    def __init__(
        self,
        *args: object,
        place: Place | None = None,
        suggestion: str | None = None,
        code: str | None = None,
    ) -> None:
        super().__init__(*args)
        self.place = place
        self.suggestion = suggestion
        self.code = code or self.code

    @property
    def message(self) -> str:
        return super().__str__()

    @property
    def problems(self) -> tuple["LelyError", ...]:
        """Each single problem that this error stands for."""
        return (self,)

    def __str__(self) -> str:
        located = f"{self.place}: {self.message}" if self.place else self.message
        return f"{located}\n  {self.suggestion}" if self.suggestion else located


class Refused(LelyError):
    """lely could go on, and will not: consent is missing, or the plan no longer holds."""

    code = "refused"


class UsageError(LelyError):
    """The command line asks for something that makes no sense for this project."""

    code = "usage"


class ConfigError(LelyError):
    """A file says something that cannot be used."""

    code = "config"


class ContractError(LelyError):
    """A step or an extension breaks one of lely's rules."""

    code = "contract"


class Problems(LelyError):
    """Several errors, reported together."""

    def __init__(self, errors: Iterable[LelyError]) -> None:
        self._problems = tuple(problem for error in errors for problem in error.problems)
        super().__init__("\n".join(map(str, self._problems)), code=self._problems[0].code)

    @property
    def problems(self) -> tuple[LelyError, ...]:
        return self._problems


def raise_all(errors: Iterable[LelyError]) -> None:
    """Raise the errors, if there are any: one as it is, several as `Problems`."""
    problems = list(errors)
    if problems:
        raise problems[0] if len(problems) == 1 else Problems(problems)


def did_you_mean(word: str, known: Iterable[str]) -> str | None:
    """A suggestion for a misspelt name: the nearest one, or else a short list of all."""
    from difflib import get_close_matches

    names = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower()[:200], names, n=1):
        return f"Did you mean '{names[close[0]]}'?"
    return f"Known: {', '.join(names.values())}." if 0 < len(names) <= 20 else None
