"""The frame of a self-contained HTML page, and a filter for HTML that others wrote."""

import base64
import hashlib
from html import escape as _escape
from pathlib import Path

from lely.toolkit import masking
from lely.toolkit.text import visible

GENERATOR = '<meta name="generator" content="lely">'
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"

_TAGS = (
    "p div span br hr pre code em strong b i small del ins blockquote details summary "
    "ul ol li dl dt dd table caption thead tbody tfoot tr th td h1 h2 h3 h4 h5 h6"
)
_CLASSES = "create update delete replace run destructive unchanged dim num key"


def escape(text: object) -> str:
    return _escape(visible(masking.mask(str(text)) if masking.active() else str(text)))


def sanitised(view: str) -> str:
    """Text, lists, tables and headings, with lely's own classes. Nothing that runs or loads."""
    import nh3

    return nh3.clean(
        visible(view),
        tags=set(_TAGS.split()),
        attributes={"*": set(), "td": {"colspan", "rowspan"}, "th": {"colspan", "rowspan"}},
        allowed_classes={tag: set(_CLASSES.split()) for tag in _TAGS.split()},
    )


def page(title: str, body: str, *, script: str = "") -> str:
    """A whole document around `body`, which must be escaped already.

    The browser runs `script` and no other, because the page's policy names it by its hash.
    """
    policy = _POLICY
    if script:
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy += f"; script-src 'sha256-{digest}'"
        script = f"<script>{script}</script>\n"
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    return (
        f'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n{GENERATOR}\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>\n{style}</style>\n</head>\n"
        f"<body>\n<main>\n{body}\n</main>\n{script}</body>\n</html>\n"
    )
