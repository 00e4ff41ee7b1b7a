"""LIKE, and the functions that take a regular expression."""

import re
from functools import partial

from stevin.backends.lakehouse.evaluator.casts import implicitly
from stevin.backends.lakehouse.evaluator.values import (
    INT,
    Typed,
    Unsupported,
    WrongArguments,
    literal_of,
    strict,
)
from stevin.model.types import (
    BOOLEAN,
    STRING,
    Array,
)


def _regex(pattern: Typed) -> re.Pattern[str]:
    """Only the syntax that means the same to Java and to Python."""
    text = literal_of(pattern)
    bare = re.sub(r"\\[^a-zA-Z0-9]|\\[dDsSwWnt]", "_", text)
    try:
        if re.search(r"\\|&&|\(\?[^:=!]|\[[^\]]*\[|\[\^?\]|\{(?!\d+(,\d*)?\})", bare):
            raise re.error("")
        # Java ends a line at more characters than Python does.
        ends = r"\n\r\x85\u2028\u2029"
        java = {".": f"[^{ends}]", "$": rf"(?=\Z|\r\n\Z|(?<!\r)\n\Z|[{ends[2:]}]\Z)"}
        return re.compile(
            re.sub(r"\\.|\[(?:\\.|[^\]])*\]|[.$]", lambda m: java.get(m[0], m[0]), text), re.ASCII
        )
    except re.error:
        raise Unsupported(f"the regular expression '{text}'") from None


def _may_match_nothing(regex: re.Pattern[str], pattern: Typed) -> bool:
    """Java and Python go on differently after a match of no characters."""
    return bool(regex.search("") or re.search(r"\(\?[=!]", literal_of(pattern)))


def rlike(text: Typed, pattern: Typed) -> Typed:
    search = _regex(pattern).search
    return strict(BOOLEAN, lambda value: bool(search(value)), implicitly(text, STRING))


def like(text: Typed, pattern: Typed) -> Typed:
    pieces = re.findall(r"\\[\\%_]|.", literal_of(pattern), re.DOTALL)
    if "\\" in pieces:
        raise Unsupported("this escape in a LIKE pattern")
    source = "".join({"%": ".*", "_": "."}.get(piece) or re.escape(piece[-1]) for piece in pieces)
    matches = re.compile(source, re.DOTALL).fullmatch
    return strict(BOOLEAN, lambda value: bool(matches(value)), implicitly(text, STRING))


def regexp_replace(text: Typed, pattern: Typed, replacement: Typed) -> Typed:
    regex, template = _regex(pattern), literal_of(replacement)
    groups = re.findall(r"\$(\d*)", template)
    if (
        "\\" in template
        or _may_match_nothing(regex, pattern)
        or any(len(g) != 1 or int(g) > regex.groups for g in groups)
    ):
        raise Unsupported(
            "regexp_replace with this replacement, or a pattern that may match empty text"
        )
    return strict(
        STRING,
        partial(regex.sub, re.sub(r"\$(\d)", r"\\g<\1>", template)),
        implicitly(text, STRING),
    )


def regexp_extract(text: Typed, pattern: Typed, index: Typed | None = None) -> Typed:
    regex, group = _regex(pattern), literal_of(index, INT) if index else 1
    if not 0 <= group <= regex.groups:
        raise WrongArguments
    return strict(
        STRING,
        lambda v: (match[group] or "") if (match := regex.search(v)) else "",
        implicitly(text, STRING),
    )


def split(text: Typed, pattern: Typed) -> Typed:
    regex = _regex(pattern)
    if regex.groups or _may_match_nothing(regex, pattern):
        raise Unsupported("split with groups, or with a pattern that may match empty text")
    return strict(Array(STRING), regex.split, implicitly(text, STRING))
