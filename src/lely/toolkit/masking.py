"""The one place that knows every secret's text. Whatever leaves the process passes through it."""

import base64
import html
import json
import re
import shlex
import threading
from typing import Any
from urllib.parse import quote, quote_plus

from lely.toolkit.text import without_colours

MASK = "***"
#: A shorter secret would match field names and numbers by chance, and so alter a document.
DISTINCTIVE = 8

_lock = threading.Lock()
_spellings: set[str] = set()
_pattern: re.Pattern[str] | None = None


def register(secret: str) -> None:
    """Mask this text from now on. Making a `Secret` calls this."""
    global _pattern
    if not secret.strip() or secret in _spellings:
        return
    with _lock:
        _spellings.update(_spellings_of(secret))
        # The mask matches itself, so that masking twice changes nothing.
        longest_first = sorted(_spellings | {MASK}, key=len, reverse=True)
        _pattern = re.compile("|".join(map(re.escape, longest_first)))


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
    return _pattern is not None


def mask(text: str) -> str:
    if _pattern is None:
        return text
    if "\x1b" in text and _pattern.search(uncoloured := without_colours(text)):
        text = uncoloured  # a highlighter may have put a colour in the middle of a secret
    return _pattern.sub(MASK, text)


def mask_data(data: Any) -> Any:
    """JSON data with its values masked, and its structure as it was."""
    if _pattern is None:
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
    assert _pattern
    return _pattern.sub(lambda found: MASK if len(found[0]) >= DISTINCTIVE else found[0], key)
