"""Which fields hold git's commit or branch, or a credential that is too short to search for.

The values cannot tell: a branch is often called `main`, and so is a catalog. So the CLI resolves
the bundle once more, with a marker in the place of each such reference. The result is a template.
"""

import re
from collections.abc import Collection
from typing import Any

from lely.toolkit.masking import MASK
from lely_bundle.values import is_credential

_GIT = re.compile(rb"\$\{bundle\.git\.(commit|branch|actual_branch)\}")
_COMPLEX_FIELD = re.compile(rb"\$\{var\.[\w-]+\.([\w.-]+)\}")
#: Markers are plain words, since the CLI checks some names.
_GIT_MARKER = re.compile("lely_git_(commit|branch|actual_branch)_marker")
SECRET_MARKER = "lely_secret_marker"
#: One step of a path in a plan: `.name`, `['key']`, `[0]` or `[name='value']`.
_STEP = re.compile(r"\.?([^.\[]+)|\['((?:[^']|'')*)'\]|\[(\d+)\]|\[(\w+)='((?:[^']|'')*)'\]")


def with_markers(config: bytes, *, secrets: bool) -> bytes:
    """A plain variable gets its marker by `--var`, which a complex one does not take."""

    def field(match: re.Match[bytes]) -> bytes:
        return SECRET_MARKER.encode() if is_credential(match[1].decode()) else match[0]

    config = _GIT.sub(rb"lely_git_\1_marker", config)
    return _COMPLEX_FIELD.sub(field, config) if secrets else config


def at(template: Any, path: str) -> Any:
    """The part of a resource's template that a plan's path names; None if there is none."""
    for name, key, index, field, value in _STEP.findall(path):
        if isinstance(template, dict):
            template = template.get(name or key.replace("''", "'"))
        elif isinstance(template, list) and index:
            template = template[int(index)] if int(index) < len(template) else None
        elif isinstance(template, list) and field:
            entries = (entry for entry in template if isinstance(entry, dict))
            wanted = value.replace("''", "'")
            template = next((entry for entry in entries if entry.get(field) == wanted), None)
        else:
            return None
    return template


def without_git(value: Any, template: Any) -> Any:
    """The value with the reference in the place of whichever commit or branch it holds."""
    if isinstance(value, dict) and isinstance(template, dict):
        return {key: without_git(child, template.get(key)) for key, child in value.items()}
    if isinstance(value, list) and isinstance(template, list) and len(value) == len(template):
        return [without_git(*pair) for pair in zip(value, template, strict=True)]
    if isinstance(template, str) and _GIT_MARKER.search(template):
        around = _GIT_MARKER.split(template)[::2]
        # Without a branch, as in a detached checkout, the CLI leaves an empty field out.
        if re.fullmatch("(?s)" + ".*".join(map(re.escape, around)), str(value or "")):
            return _GIT_MARKER.sub(r"${bundle.git.\1}", template)
    return value


def holds_a_secret(template: Any) -> bool:
    return SECRET_MARKER in repr(template)


def without_secrets(value: Any, template: Any, secrets: Collection[str]) -> Any:
    """A text is searched for the secrets unless its template shows that it has none."""
    if isinstance(value, dict):
        own = template if isinstance(template, dict) else {}
        return {key: without_secrets(child, own.get(key), secrets) for key, child in value.items()}
    if isinstance(value, list):
        fits = isinstance(template, list) and len(template) == len(value)
        pairs = zip(value, template if fits else [None] * len(value), strict=True)
        return [without_secrets(child, own, secrets) for child, own in pairs]
    if value is None or value == template or not secrets:
        return value
    if isinstance(template, str) and holds_a_secret(template):
        return _with_mask(str(value), template)
    masked = str(value)
    for secret in sorted(secrets, key=len, reverse=True):
        masked = masked.replace(secret, MASK)
    return value if masked == str(value) else masked


def _with_mask(text: str, template: str) -> str:
    """A text that does not fit the template may hold an earlier secret anywhere."""
    around = template.split(SECRET_MARKER)
    fits = re.fullmatch("(?s)" + ".*".join(map(re.escape, around)), text)
    return MASK.join(around) if fits else MASK
