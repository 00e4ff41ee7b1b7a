"""Targets by name or by glob, and the variables that `--var` gives."""

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from lely.errors import UsageError, did_you_mean

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
#: A name that a glob admits often comes from a branch, and ends up in paths and catalog names.
_PLAIN_TARGET = re.compile(r"\w+([.-]+\w+)*", re.ASCII)


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether one of these names or globs covers the target's name."""
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def find_target(name: str, declared: Collection[str]) -> str:
    """The key among a config's `targets` that holds the settings of the target `name`.

    An exact name wins over a glob, and a glob over a wider one that covers it (`pr_*` over `*`).
    """
    if name in declared:
        if is_glob(name):
            raise UsageError(f"'{name}' is a glob, not a target", suggestion="Name one target.")
        return name
    globs = [pattern for pattern in declared if fnmatchcase(name, pattern)]
    if not globs:
        raise UsageError(f"there is no target '{name}'", suggestion=did_you_mean(name, declared))
    if not _PLAIN_TARGET.fullmatch(name):
        raise UsageError(
            f"'{name}' cannot be a target of the glob '{globs[0]}'",
            suggestion="Use letters, digits and _, with - or . between them.",
        )
    narrowest = [glob for glob in globs if all(matches(glob, [other]) for other in globs)]
    if len(narrowest) != 1:
        raise UsageError(
            f"target '{name}' fits the globs {' and '.join(globs)}",
            suggestion="List it by its exact name, or make the globs differ.",
        )
    return narrowest[0]


def parse_variables(flags: Iterable[str] | None) -> dict[str, str]:
    """The values of `--var NAME=VALUE` flags, by name."""
    variables: dict[str, str] = {}
    for flag in flags or ():
        name, equals, value = flag.partition("=")
        if not (equals and VARIABLE_NAME.fullmatch(name)):
            raise UsageError(f"--var takes NAME=VALUE, and got '{name}'")
        if variables.setdefault(name, value) != value:
            raise UsageError(f"--var gives '{name}' two values")
    return variables
