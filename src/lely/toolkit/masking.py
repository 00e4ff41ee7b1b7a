"""The one place that knows every secret's text. Whatever leaves the process passes through it."""

import base64
import json
import re
from dataclasses import dataclass
from functools import cache
from html.entities import codepoint2name
from typing import Any

from lely.toolkit.text import without_colours

MASK = "***"
#: A shorter secret would match field names and numbers by chance, and so alter a document.
DISTINCTIVE = 8

#: This many characters of base64 do not match by chance.
_BASE64_PIECE = 8
_BASE64_WIDTHS = (60, 64, 76)
_BASE64_AT_LINE_END = re.compile(
    rf"(?<![\w+/])[A-Za-z0-9+/]{{{_BASE64_PIECE},}}={{0,2}}(?=\r?$)", re.M
)


@dataclass(frozen=True)
class _Spelling:
    #: Text that every match contains, and that is quick to look for.
    anchor: str
    #: A regular expression, if the anchor alone is not the match.
    pattern: str | None = None


_secrets: set[str] = set()
#: These only grow, so one thread can search with them while another adds to them.
_spellings: list[_Spelling] = []
_base64_pieces: set[str] = set()


def register(secret: str) -> None:
    """Mask this text from now on. Making a `Secret` calls this."""
    if not secret.strip() or secret in _secrets:
        return
    lines = {line.strip() for line in secret.splitlines() if any(map(str.isalnum, line))}
    for text in {secret, secret.strip(), *lines}:
        _spellings.append(_Spelling(text))
        if not (text.isascii() and text.isalnum()):
            _spellings.append(_in_any_escapes(text))
    for text in {secret, secret.strip()}:
        _register_base64(text.encode(errors="backslashreplace"))
    _secrets.update((secret, secret.strip()))


def is_word(secret: str) -> bool:
    """Whether it is a word or a small number, which other text holds by chance."""
    return bool(re.fullmatch(r"[A-Z]?[a-z]{1,15}|[A-Z]{1,15}|[0-9]{1,5}", secret))


def register_credential(value: str | None) -> None:
    """Mask a token that nobody declared as a secret, unless it is too short to be a real one."""
    if value and len(value) >= DISTINCTIVE:
        register(value)


def _in_any_escapes(text: str) -> _Spelling:
    """Encoders leave letters and digits alone, and each escapes its own choice of the rest."""
    anchor = max(re.findall("[A-Za-z0-9]*", text), key=len)
    # Escaping multiplies quotes and backslashes. A row of them is matched whole and never given
    # back, or a text that nearly matches would take exponential time.
    rows = re.findall(r"""\\+|'+|"+|.""", text, re.S)
    pattern = "".join(_escapes(row[0]) + ("++" if row[0] in "\\'\"" else "") for row in rows)
    return _Spelling(anchor, pattern)


@cache
def _escapes(char: str) -> str:
    """A pattern for one character as shells, URLs, HTML, JSON and Python write it."""
    if char.isascii() and char.isalnum():
        return char
    code, utf8 = ord(char), char.encode(errors="surrogatepass")
    name = "apos" if char == "'" else codepoint2name.get(code)
    entities = [f"#0*{code}", f"#x0*{code:x}", name]
    as_json = json.dumps(char)[1:-1]
    slash = r"\\{0,16}+(?<=\\)"  # the secret's own backslashes may have taken it already
    by_number = [
        "".join(f"%(?:25)?{byte:02x}" for byte in utf8),
        "".join(f"{slash}x{byte:02x}" for byte in utf8),
        "".join(f"{slash}{byte:03o}" for byte in utf8),
        f"{slash}(?:x{code:02x}|u{code:04x}|U{code:08x})",
        f"&(?:amp;)?(?:{'|'.join(filter(None, entities))});",
    ]
    by_name = {"'": [r"'\\''", "'\"'\"'"], " ": [r"\+"]}.get(char, [])
    if as_json.startswith("\\") and char not in '\\"':
        by_name.append(slash + re.escape(as_json[1:]))
    itself = re.escape(char) if char == "\\" else rf"\\{{0,16}}+{re.escape(char)}"
    pattern = f"(?i:{'|'.join(by_number)})|{'|'.join([*by_name, itself])}"
    # Only `%` and `&` can be the start of their own escape, and so need a second try.
    return f"(?:{pattern})" if char in "%&" else f"(?>{pattern})"


def _register_base64(raw: bytes) -> None:
    texts = set()
    for whole in (raw, raw + b"\n"):  # `echo` adds a line end
        if len(raw) >= 4:
            text = base64.b64encode(whole).decode()
            # Wrapped, its last line may be too short to be known by a piece.
            last_lines = (text[len(text) // width * width :] for width in _BASE64_WIDTHS)
            texts |= {text, *filter(None, last_lines)}
    if len(raw) >= DISTINCTIVE:
        # Inside a longer base64 text, such as basic auth, it starts at one of three offsets.
        for skipped in range(3):
            whole_groups = raw[skipped:][: (len(raw) - skipped) // 3 * 3]
            texts.add(text := base64.b64encode(whole_groups).decode())
            starts = range(len(text) - _BASE64_PIECE + 1)
            _base64_pieces.update(text[start : start + _BASE64_PIECE] for start in starts)
    url_safe = {text.replace("+", "-").replace("/", "_") for text in texts}
    _spellings.extend(map(_Spelling, texts | url_safe))


def active() -> bool:
    """Whether there is anything to mask."""
    return bool(_spellings)


def mask(text: str) -> str:
    if "\x1b" in text and _spans(uncoloured := without_colours(text)):
        text = uncoloured  # a highlighter may have put a colour in the middle of a secret
    return _without(text, _spans(text))


def _spans(text: str) -> list[tuple[int, int]]:
    """Where the text holds a secret."""
    spans = [
        match.span()
        for spelling in _spellings
        if spelling.anchor in text
        for match in _compiled(spelling).finditer(text)
    ]
    # One line of wrapped base64 holds only a part of a secret, at its start or at its end.
    for match in _BASE64_AT_LINE_END.finditer(text) if _base64_pieces else ():
        line = match[0].rstrip("=")
        if line[:_BASE64_PIECE] in _base64_pieces or line[-_BASE64_PIECE:] in _base64_pieces:
            spans.append(match.span())
    return spans


@cache
def _compiled(spelling: _Spelling) -> re.Pattern[str]:
    return re.compile(spelling.pattern or re.escape(spelling.anchor))


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    """Spans that overlap become one mask, so that no part of either is left."""
    if not spans:
        return text
    # The mask counts too, so masking twice changes nothing.
    masks = [match.span() for match in re.finditer(re.escape(MASK), text)]
    kept, covered = [], 0
    for start, end in sorted(spans + masks):
        if start >= covered:
            kept.append(text[covered:start])
        covered = max(covered, end)
    return MASK.join([*kept, text[covered:]])


def mask_data(data: Any) -> Any:
    """JSON data with its values masked, and its structure as it was."""
    if not _spellings:
        return data
    if isinstance(data, str):
        return mask(data)
    if isinstance(data, dict):
        return {_mask_distinctive(key): mask_data(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [mask_data(item) for item in data]
    is_secret_number = type(data) in (int, float) and len(str(data)) > 3 and str(data) in _secrets
    return MASK if is_secret_number else data


def _mask_distinctive(key: str) -> str:
    return _without(key, [(start, end) for start, end in _spans(key) if end - start >= DISTINCTIVE])
