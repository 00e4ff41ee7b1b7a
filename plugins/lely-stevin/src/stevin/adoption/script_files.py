"""Other tools' SQL files: the order in which they ran, and their placeholders."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lely.errors import ConfigError, Place
from lely.toolkit.files import shown
from stevin.model.sqltext import tokens

_FLYWAY = re.compile(r"([VBU])(\d+(?:[._]\d+)*)(?:__.*)?\.sql", re.IGNORECASE)
#: goose, dbmate and sql-migrate keep a migration's undoing in its second half.
DOWN_SECTION = re.compile(r"^--\s*(?:\+goose|\+migrate|migrate:)\s*down\b", re.I | re.MULTILINE)
_TERM = r"""'[^'\\]*'|"[^"\\]*"|:?[A-Za-z_]\w*"""
_IDENTIFIER = re.compile(
    rf"\bIDENTIFIER\s*\(\s*((?:{_TERM})(?:\s*\|\|\s*(?:{_TERM}))*+)\s*\)", re.I
)


def in_order(paths: Sequence[Path]) -> tuple[list[Path], dict[Path, str]]:
    """The files of one folder as a migration tool runs them, and why it passes over the others.

    Versioned files come by version, then the others by name, and repeatable ones last.
    """
    versions = {path: match for path in paths if (match := _FLYWAY.fullmatch(path.name))}
    numbers = {path: _version(match[2]) for path, match in versions.items()}
    baselines = [path for path, match in versions.items() if match[1].upper() == "B"]
    baseline = max(baselines, key=numbers.__getitem__, default=None)
    passed_over: dict[Path, str] = {}
    taken: dict[tuple[int, ...], Path] = {}
    for path in paths:
        is_undo = path in versions and versions[path][1].upper() == "U"
        if is_undo or path.name.lower().endswith((".down.sql", ".rollback.sql")):
            passed_over[path] = "the file undoes a migration"
        elif path not in versions:
            continue
        elif baseline and path != baseline and numbers[path] <= numbers[baseline]:
            passed_over[path] = f"the baseline {baseline.name} takes the file's place"
        elif (first := taken.setdefault(numbers[path], path)) != path:
            problem = f"{shown(first)} has the same version, so their order is not known"
            raise ConfigError(problem, place=Place(shown(path)), suggestion="Import one at a time.")
    others = [path for path in paths if path not in versions and path not in passed_over]
    others.sort(key=lambda path: (path.name.startswith("R__"), _natural(str(path))))
    return [*(taken[version] for version in sorted(taken)), *others], passed_over


def is_versioned(path: Path) -> bool:
    return bool(_FLYWAY.fullmatch(path.name))


def _version(text: str) -> tuple[int, ...]:
    """To Flyway, 1.0 is the same version as 1."""
    return tuple(map(int, re.split(r"[._]", re.sub(r"([._]0+)+$", "", text))))


def _natural(name: str) -> list[str]:
    """So that 10 comes after 2."""
    return [part.zfill(30) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def with_placeholders_filled(
    source: str, variables: Mapping[str, str], names: Iterable[str]
) -> str:
    """`@name`, `$name`, `{name}`, `{{ name }}`, `<name>` and IDENTIFIER(:name || …)."""
    if known := "|".join(map(re.escape, names)):
        forms = rf"(?<![\w$])(?:[@$]({known})\b|\{{({known})\}})|\{{\{{ *({known}) *\}}\}}"
        forms += rf"|(?<!\w)<({known})>"
        source = re.sub(forms, lambda match: variables[match[match.lastindex or 0]], source)

    def constant(call: re.Match[str]) -> str:
        terms = [token for token in tokens(call[1]) if token.text not in ("|", ":")]
        values = [t.value if t.kind == "string" else variables.get(t.text) for t in terms]
        if None in values:
            return call[0]
        return "".join(map(str, values)) + "\n" * call[0].count("\n")

    return _IDENTIFIER.sub(constant, source)
