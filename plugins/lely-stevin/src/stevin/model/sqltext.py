"""Databricks SQL as text: writing names and literals, and reading tokens."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

T = TypeVar("T")

_TOKEN = re.compile(
    r"""(?P<space>\s+|--[^\n]*)
      | (?P<comment>/\*)
      | (?P<string>[rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")
      | (?P<dollar>\$\$(?!\{).*?\$\$)
      | (?P<quoted>`(?:[^`]|``)*+`)
      | (?P<unclosed>['"`].*)
      | (?P<word>\w+)
      | (?P<symbol>.)""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "0": "\0", "Z": "\x1a"}
_ESCAPES |= {"%": "\\%", "_": "\\_"}


def quote(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def dotted(parts: Iterable[str]) -> str:
    return ".".join(map(quote, parts))


def full_name(name: str) -> str:
    return dotted(name.split("."))


def name_list(names: Iterable[str]) -> str:
    return f"({', '.join(map(quote, names))})"


def literal(text: str | None) -> str:
    if text is None:
        return "NULL"
    # Spark reads '' as two literals, and fills in ${…} even inside one.
    escaped = text.replace("\\", "\\\\").replace("'", "\\'").replace("${", "$\\{")
    return "'" + escaped.replace("\n", "\\n").replace("\r", "\\r").replace("\0", "\\u0000") + "'"


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_name(self) -> bool:
        return self.kind in ("word", "quoted")

    @property
    def value(self) -> str:
        """A name without its backticks, or a string without its quotes and escapes."""
        if self.kind == "quoted":
            return self.text[1:-1].replace("``", "`")
        if self.kind == "dollar":
            return self.text[2:-2]
        if self.kind != "string":
            return self.text
        if self.text[0] in "rR":
            return self.text[2:-1]
        return re.sub(
            r"((?:\\u[0-9a-fA-F]{4})+)|\\(.)", _unescaped, self.text[1:-1], flags=re.DOTALL
        )


def _unescaped(found: re.Match[str]) -> str:
    if found[1]:  # two of these may be one character
        return bytes.fromhex(found[1].replace("\\u", "")).decode("utf-16-be", "replace")
    return _ESCAPES.get(found[2], found[2])


def tokens(text: str, start: int = 0, end: int | None = None) -> list[Token]:
    """Without spaces and comments. A comment that never ends is a token of the kind `comment`."""
    end = len(text) if end is None else end
    result = []
    while True:
        for match in _TOKEN.finditer(text, start, end):
            if (kind := str(match.lastgroup)) == "comment":
                break
            if kind != "space":
                result.append(Token(kind, match[0], match.start()))
        else:
            return result
        depth = 0
        for mark in _COMMENT_MARK.finditer(text, match.start(), end):  # comments nest
            depth += 1 if mark[0] == "/*" else -1
            if not depth:
                start = mark.end()
                break
        else:
            return [*result, Token("comment", text[match.start() : end], match.start())]


def trimmed(text: str) -> str:
    """Without the comments, spaces and semicolons at its end, so that more SQL can follow."""
    last = next((token for token in reversed(tokens(text)) if token.text != ";"), None)
    return text[: last.end].lstrip() if last else ""


def canonical(expression: str) -> tuple[str, ...]:
    """An expression without what carries no meaning: spaces, comments, case, outer brackets."""
    words = [t.value.lower() if t.is_name else t.text for t in tokens(expression)]
    while words[:1] == ["("] and words[-1] == ")":
        words = words[1:-1]
    return tuple(words)


def same_expression(one: str | None, other: str | None) -> bool:
    return one == other or canonical(one or "") == canonical(other or "")


def same_query(one: str, other: str) -> bool:
    """Case counts here, since it names a view's columns."""
    return one == other or [t.text for t in tokens(one)] == [t.text for t in tokens(other)]


def names_in(text: str) -> Iterator[tuple[str, ...]]:
    """Each chain of names, such as `a.b.c`, in lower case."""
    cursor = Cursor(text)
    while not cursor.done:
        if cursor.next.is_name:
            yield tuple(part.lower() for part in cursor.path())
        else:
            cursor.take()


class SqlSyntaxError(ValueError):
    def __init__(self, message: str, offset: int, suggestion: str | None = None) -> None:
        super().__init__(message)
        self.offset, self.suggestion = offset, suggestion


@cache
def _words(keywords: str) -> list[str]:
    return keywords.split()


class Cursor:
    """Reads tokens from left to right. Keywords are given in upper case, between spaces."""

    def __init__(self, text: str, part: Sequence[Token] = ()) -> None:
        """It reads the whole text, or only a `part` of its tokens."""
        self.text = text
        self._tokens = [
            *(part or tokens(text)),
            Token("end", "", part[-1].end if part else len(text)),
        ]
        self._upper = [token.text.upper() for token in self._tokens]
        self._at = 0

    @property
    def next(self) -> Token:
        return self._tokens[self._at]

    @property
    def done(self) -> bool:
        return self.next.kind == "end"

    @property
    def done_up_to(self) -> int:
        """Where the last token that was taken ends."""
        return self._tokens[self._at - 1].end if self._at else 0

    def refusal(self, message: str, suggestion: str | None = None) -> SqlSyntaxError:
        return SqlSyntaxError(message, self.next.start, suggestion)

    def error(self, expected: str) -> SqlSyntaxError:
        found = "the end" if self.done else f"'{self.next.text[:40]}'"
        return SqlSyntaxError(f"expected {expected}, found {found}", self.next.start)

    def peek(self, ahead: int) -> Token:
        return self._tokens[min(self._at + ahead, len(self._tokens) - 1)]

    def take(self) -> Token:
        if self.done:
            raise self.error("more")
        self._at += 1
        return self._tokens[self._at - 1]

    def sees(self, keywords: str, ahead: int = 0) -> bool:
        words, at = _words(keywords), self._at + ahead
        return self._upper[at : at + len(words)] == words

    def accept(self, keywords: str) -> bool:
        if seen := self.sees(keywords):
            self._at += len(keywords.split())
        return seen

    def expect(self, keywords: str) -> None:
        if not self.accept(keywords):
            raise self.error(f"'{keywords}'")

    def end(self) -> None:
        if not self.done:
            raise self.error("the end")

    def name(self) -> str:
        if not self.next.is_name:
            raise self.error("a name")
        return self.take().value

    def path(self) -> tuple[str, ...]:
        parts = [self.name()]
        while self.sees(".") and self._tokens[self._at + 1].is_name:
            self.take()
            parts.append(self.name())
        return tuple(parts)

    def object_name(self) -> str:
        return ".".join(self.path()).lower()

    def string(self) -> str:
        if self.next.kind != "string":
            raise self.error("text in quotes")
        token = self.take()
        text = token.value
        while self.next.kind == "string":
            # Literals in a row are joined. Two quotes with no space between stand for one.
            if self.next.start == token.end and self.next.text[0] == token.text[0] in "'\"":
                text += token.text[0]
            token = self.take()
            text += token.value
        return text

    def integer(self) -> int:
        sign = -1 if self.accept("-") else 1
        if not (self.next.text.isdecimal() and len(self.next.text) < 20):
            raise self.error("a whole number")
        return sign * int(self.take().text)

    def listed(self, item: Callable[[], T], brackets: str = "()") -> tuple[T, ...]:
        self.expect(brackets[0])
        items: list[T] = []
        while not self.accept(brackets[1]):
            if items and not self.accept(","):
                raise self.error(f"',' or '{brackets[1]}'")
            if items and self.sees(brackets[1]):
                raise self.refusal(f"there is a comma before '{brackets[1]}'", "Take it out.")
            items.append(item())
        return tuple(items)

    def until(self, *stops: str) -> str:
        """The text as typed, up to one of the stops or a closing bracket that it did not open."""
        start = end = self.next.start
        depth = 0
        while not self.done and (depth or not any(map(self.sees, (")", *stops)))):
            token = self.take()
            depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(token.text, 0)
            end = token.end
        if end == start:
            raise self.error("an expression")
        return self.text[start:end]

    def bracketed(self) -> str:
        self.expect("(")
        text = self.until()
        self.expect(")")
        return text
