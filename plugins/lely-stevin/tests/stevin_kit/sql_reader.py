"""The stand-in's own reader of SQL tokens, and the two ways in which a statement can go wrong."""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"""\s+|--[^\n]*|/\*.*?\*/
      | (?P<string>[rR]'[^']*'|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\$\$.*?\$\$)
      | (?P<quoted>`(?:``|[^`])*`)
      | (?P<word>\w+)
      | (?P<symbol>->|.)""",
    re.VERBOSE | re.DOTALL,
)
# Spark's ParserUtils.unescapeSQLString
_ESCAPES = dict(zip("0bnrtZ%_", [*"\0\b\n\r\t\x1a", "\\%", "\\_"], strict=True))


class SqlError(Exception):
    """The statement fails, as it would on a warehouse."""


class Unknown(Exception):
    """A statement that the stand-in cannot read. It fails the test."""


def require(holds, error_class, detail=""):
    if not holds:
        raise SqlError(f"[{error_class}] {detail}".strip())


def quote(name):
    return "`" + name.replace("`", "``") + "`"


def quote_path(name):
    return ".".join(map(quote, name.split(".")))


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int

    @property
    def is_name(self):
        return self.kind in ("word", "quoted")


def _unescape(match):
    return chr(int(match[1], 16)) if match[1] else _ESCAPES.get(match[2], match[2])


class Reader:
    def __init__(self, text):
        self.text, self.at = text, 0
        matches = (match for match in _TOKEN.finditer(text) if match.lastgroup)
        self.tokens = [Token(match.lastgroup, match[0], *match.span()) for match in matches]
        self.tokens.append(Token("end", "", len(text), len(text)))
        self._upper = [token.text.upper() for token in self.tokens]

    @property
    def next(self):
        return self.tokens[self.at]

    @property
    def done(self):
        return self.next.kind == "end"

    def fail(self, expected):
        raise Unknown(f"expected {expected} at {self.text[self.next.start :][:40]!r}")

    def take(self):
        if self.done:
            self.fail("more")
        self.at += 1
        return self.tokens[self.at - 1]

    def sees(self, *phrases):
        for phrase in phrases:
            words = phrase.split()
            if self._upper[self.at : self.at + len(words)] == words:
                return phrase
        return None

    def accept(self, *phrases):
        """Takes the first of the phrases that comes next, and gives it."""
        if phrase := self.sees(*phrases):
            self.at += len(phrase.split())
        return phrase

    def expect(self, *phrases):
        return self.accept(*phrases) or self.fail(" or ".join(phrases))

    def name(self):
        if not self.next.is_name:
            self.fail("a name")
        token = self.take()
        return token.text[1:-1].replace("``", "`") if token.kind == "quoted" else token.text

    def path(self):
        parts = [self.name()]
        while self.sees(".") and self.tokens[self.at + 1].is_name:
            self.take()
            parts.append(self.name())
        return tuple(parts)

    def string(self):
        if self.next.kind != "string":
            self.fail("a string")
        value = ""
        while self.next.kind == "string":
            text = self.take().text
            if text.startswith("$$"):
                value += text[2:-2]
            elif text[0] in "rR":
                value += text[2:-1]
            else:
                value += re.sub(r"\\u(\w{4})|\\(.)", _unescape, text[1:-1], flags=re.DOTALL)
        return value

    def integer(self):
        return -self.integer() if self.accept("-") else int(self.take().text)

    def separated(self, item):
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def listed(self, item, brackets="()"):
        self.expect(brackets[0])
        items = [] if self.sees(brackets[1]) else self.separated(item)
        self.expect(brackets[1])
        return items

    def until(self, *stops):
        """The text as typed, up to a stop or a bracket that closes, outside brackets and CASEs."""
        start = end = self.next.start
        depth = 0
        while not self.done and (depth or not self.sees(")", ";", *stops)):
            word = self._upper[self.at]
            depth += (word in ("(", "[", "CASE")) - (depth > 0 and word in (")", "]", "END"))
            end = self.take().end
        return self.text[start:end]

    def bracketed(self):
        self.expect("(")
        text = self.until()
        self.expect(")")
        return text

    def pairs(self):
        def text():
            return self.string() if self.next.kind == "string" else ".".join(self.path())

        def pair():
            key = text()
            self.accept("=")
            return key, text()

        return dict(self.listed(pair))


def substitute(text, replacement):
    """Calls `replacement(path, reader)` at each chain of names, with the path in lower case.

    It may read on. What it returns, unless None, stands for all that was read.
    """
    reader, parts, copied = Reader(text), [], 0
    while not reader.done:
        token = reader.next
        is_field = reader.at and reader.tokens[reader.at - 1].text == "."
        if not token.is_name or is_field:
            reader.take()
            continue
        new = replacement(tuple(part.lower() for part in reader.path()), reader)
        if new is not None:
            parts += [text[copied : token.start], new]
            copied = reader.tokens[reader.at - 1].end
    return "".join(parts) + text[copied:]


def paths_in(text):
    paths = []
    substitute(text, lambda path, reader: paths.append(path))
    return paths
