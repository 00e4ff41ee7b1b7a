"""Other people's text, made safe for terminals, CI logs and Markdown."""

import re
from collections.abc import Iterable

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
_UNUSUAL = re.compile(r"[^ -~\n\t]")
# GitHub reads `::name::` after leading space and `##[name]` anywhere; Azure reads `##vso[`.
_COMMAND_AT_START = re.compile(r"^([^\S\n]*:)(?=:)", re.M)
_COMMAND_ANYWHERE = re.compile(r"##(?=(vso)?\[)", re.I)


def without_colours(text: str) -> str:
    return _COLOURS.sub("", text)


def visible(text: str) -> str:
    """Control characters and invisible ones as escapes. Line feeds and tabs stay."""
    if text.replace("\n", "").isprintable():
        return text
    return _UNUSUAL.sub(
        lambda char: char[0] if char[0].isprintable() else ascii(char[0])[1:-1],
        text.replace("\r\n", "\n"),
    )


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n")


def defuse(text: str) -> str:
    """Break whatever a CI runner would take for a command."""
    return _COMMAND_ANYWHERE.sub("## ", _COMMAND_AT_START.sub(r"\1 ", text))


def defuse_json(text: str) -> str:
    """The same for JSON, whose values stay as they are."""
    return _COMMAND_ANYWHERE.sub(r"#\\u0023", text)


def code_span(text: str) -> str:
    """Markdown that shows the text as it is, on one line."""
    fence = _longer_than_backticks(text, 1)
    padded = f" {text} " if "`" in text or not text.strip() else text
    return f"{fence}{one_line(padded)}{fence}"


def code_block(text: str, language: str = "text") -> str:
    fence = _longer_than_backticks(text, 3)
    return f"{fence}{language}\n{visible(text)}\n{fence}"


def _longer_than_backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def count(number: int, noun: str) -> str:
    """`1 step`, `2 steps`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number_of_bytes: int) -> str:
    """`312 B`, `4.2 MB`."""
    amount = float(number_of_bytes)
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if amount < 999.5 or unit == "TB":
            break
        amount /= 1000
    return f"{amount:.1f} {unit}" if amount < 9.95 and unit != "B" else f"{amount:,.0f} {unit}"


def some(names: Iterable[str], most: int = 10) -> str:
    """`a, b and 3 more`."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if listed[most:] else "")
