"""Keeps the values of `$ENV:` variables out of diffs and saved copies."""

import json
import re
from collections.abc import Collection, Iterable, Iterator

from lely.toolkit.masking import MASK, mask

HIDDEN_LINE = "(a deployed line, not shown because it may hold a secret)"


def secret_lines(text: str, secrets: Collection[str]) -> Iterator[str]:
    """The lines that hold a secret, without it. They find its place once its value has changed."""
    spellings = {
        spelling
        for secret in secrets
        for spelling in (secret, json.dumps(secret, ensure_ascii=False)[1:-1])
    }
    spellings |= {secret.replace("'", "''") for secret in secrets}  # as YAML quotes it
    pattern = re.compile("|".join(map(re.escape, sorted(spellings, key=len, reverse=True))))
    for line in text.splitlines():
        masked, count = pattern.subn(MASK, line.strip())
        if count and masked.strip("*"):
            yield mask(masked)


def without_secrets(text: str, lines: Iterable[str]) -> str:
    """`lines` are from `secret_lines`. Whatever stands in a secret's place is masked too."""
    for line in lines:
        start, *_, end = line.removesuffix(",").split(MASK)
        pattern = rf"(?m)^([ \t]*{re.escape(start)}).*({re.escape(end)}.*)$"
        text = re.sub(pattern, rf"\1{MASK}\2", text)
    return mask(text)


def only_known_lines(deployed: str, source: str) -> str:
    """The deployed text, less each line that the source does not have too."""
    known = {"", *source.splitlines()}
    return "\n".join(line if line in known else HIDDEN_LINE for line in deployed.splitlines())
