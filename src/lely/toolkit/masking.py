"""The one place that knows every secret's text. Whatever leaves the process passes through it."""

import base64
import html
import json
import shlex
from typing import Any
from urllib.parse import quote, quote_plus

from lely.toolkit.text import without_colours

MASK = "***"
#: A shorter secret would match field names and numbers by chance, and so alter a document.
DISTINCTIVE = 8

_AS_GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&"}
_secrets: set[str] = set()
#: It only grows, so one thread can search with it while another adds to it.
_spellings: list[str] = []


def register(secret: str) -> None:
    """Mask this text from now on. Making a `Secret` calls this."""
    if secret.strip() and secret not in _secrets:
        _spellings.extend(_spellings_of(secret) | _spellings_of(secret.strip()))
        _secrets.add(secret)


def register_credential(value: str | None) -> None:
    """Mask a token that nobody declared as a secret, unless it is too short to be a real one."""
    if value and len(value) >= DISTINCTIVE:
        register(value)


def _spellings_of(secret: str) -> set[str]:
    """The text, each of its lines, and what common encodings make of it."""
    raw = secret.encode(errors="backslashreplace")
    found = {
        secret,
        repr(secret)[1:-1],
        repr(raw)[2:-1],
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1].translate(_AS_GO_ESCAPES),
        html.escape(secret),
        html.escape(secret, quote=False),
        shlex.quote(f" {secret}")[2:-1],
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
    }
    found |= {line.strip() for line in secret.splitlines() if any(map(str.isalnum, line))}
    if len(raw) >= DISTINCTIVE:
        found.add(base64.b64encode(raw).decode())
        # Inside a longer base64 text, such as basic auth, it starts at one of three offsets.
        for skipped in range(3):
            whole_groups = raw[skipped:][: (len(raw) - skipped) // 3 * 3]
            found.add(base64.b64encode(whole_groups).decode())
    return found


def active() -> bool:
    """Whether there is anything to mask."""
    return bool(_spellings)


def mask(text: str) -> str:
    if "\x1b" in text and _found_in(uncoloured := without_colours(text)):
        text = uncoloured  # a highlighter may have put a colour in the middle of a secret
    return _without(text, _found_in(text))


def _found_in(text: str) -> list[str]:
    return [spelling for spelling in _spellings if spelling in text]


def _without(text: str, spellings: list[str]) -> str:
    """Spellings that overlap become one mask, so that no part of either is left."""
    if not spellings:
        return text
    spans = []
    for spelling in (*spellings, MASK):  # the mask counts too, so masking twice changes nothing
        end = 0
        while (start := text.find(spelling, end)) >= 0:
            spans.append((start, end := start + len(spelling)))
    kept, covered = [], 0
    for start, end in sorted(spans):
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
    is_secret_number = type(data) in (int, float) and len(str(data)) > 3 and str(data) in _spellings
    return MASK if is_secret_number else data


def _mask_distinctive(key: str) -> str:
    return _without(key, [found for found in _found_in(key) if len(found) >= DISTINCTIVE])
