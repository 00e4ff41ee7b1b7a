"""`${name}` in specs and in the project file."""

import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter

from lely.errors import ConfigError, Place, did_you_mean
from lely.toolkit.documents import Located
from lely.toolkit.files import MAX_FILE_BYTES

VARIABLE = re.compile(r"\$\$?\{([\w.-]+)\}")
_MOST_CHARACTERS = 1 << 16


class UndefinedVariable(ConfigError):
    def __init__(self, name: str, offset: int, known: Mapping[str, str]) -> None:
        super().__init__(
            f"the variable '{name}' is not defined", suggestion=did_you_mean(name, known)
        )
        self.offset = offset


def expanded(
    text: str, variables: Mapping[str, str], undefined: list[UndefinedVariable] | None = None
) -> str:
    """With `undefined`, a variable without a value stays as it is, and is added to that list."""
    growth = 0

    def value(reference: re.Match[str]) -> str:
        nonlocal growth
        name = reference[1] if reference[1] in variables else reference[1].removeprefix("var.")
        result = reference[0][1:] if reference[0].startswith("$$") else variables.get(name)
        if result is None:
            error = UndefinedVariable(name, reference.start() + growth, variables)
            if undefined is None:
                raise error
            undefined.append(error)
            return reference[0]
        growth += len(result) - len(reference[0])
        if growth > MAX_FILE_BYTES:
            raise ConfigError(f"variables add more than {MAX_FILE_BYTES >> 20} MiB to this text")
        return result

    return VARIABLE.sub(value, text)


def expanded_at(place: Place, text: str, variables: Mapping[str, str]) -> str:
    try:
        return expanded(text, variables)
    except ConfigError as error:
        error.place = place
        raise


def escaped(text: str) -> str:
    """The text that expands to this one."""
    return VARIABLE.sub(r"$\g<0>", text) if "${" in text else text


def resolved(written: Mapping[str, Located[str]], fixed: Mapping[str, str]) -> dict[str, str]:
    """The values of `vars:`, which may use each other and the `fixed` ones."""

    def needs(text: str) -> list[str]:
        names = (m[1].removeprefix("var.") for m in VARIABLE.finditer(text) if m[0][1] != "$")
        return [name for name in names if name in written]

    graph = {name: needs(value.value) for name, value in written.items()}
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        problem = f"these variables use each other in a circle: {' → '.join(circle)}"
        raise written[circle[0]].node.error(problem) from None
    values = dict(fixed)
    for name in order:
        node = written[name].node
        values[name] = expanded_at(node.place, written[name].value, values)
        if len(values[name]) > _MOST_CHARACTERS:
            raise node.error(f"a variable's value has at most {_MOST_CHARACTERS:,} characters")
    return {name: values[name] for name in written}


def is_used(name: str, content: bytes) -> bool:
    return any(f"${{{prefix}{name}}}".encode() in content for prefix in ("", "var."))
