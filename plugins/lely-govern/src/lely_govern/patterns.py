"""Dotted names with globs, and the objects that they match."""

import fnmatch
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from lely.errors import did_you_mean
from lely.toolkit.documents import Located, Node

LEVELS = ("catalog", "schema", "table", "column")


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


class Pattern(NamedTuple):
    #: From the catalog down, in lower case.
    parts: tuple[str, ...]
    node: Node

    @classmethod
    def of(cls, written: Located[str], level: str) -> "Pattern":
        """Parts that are left out in front are `*`."""
        depth = LEVELS.index(level) + 1
        parts = [part.strip().strip("`") for part in written.value.lower().split(".")]
        if len(parts) > depth or not all(parts):
            raise written.node.error(
                f"'{written.value}' cannot name a {level}",
                f"Write {'.'.join(LEVELS[:depth])}, or only its last parts.",
            )
        return cls((*"*" * (depth - len(parts)), *parts), written.node)

    def within(self, catalogs: Iterable[str]) -> list["Pattern"]:
        """The same for each of these catalogs that it matches, unless it names its own."""
        if not is_glob(self.parts[0]):
            return [self]
        names = fnmatch.filter(catalogs, self.parts[0])
        return [Pattern((name, *self.parts[1:]), self.node) for name in names]

    def __str__(self) -> str:
        return ".".join(self.parts)


class Tree:
    """Names by their parents."""

    def __init__(self, paths: Iterable[Sequence[str]]) -> None:
        self._children: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for *parent, name in paths:
            self._children[tuple(parent)].add(name)
        # Every principal with a role asks about the same patterns, and patterns share their start.
        self.matching, self.absence = cache(self._matching), cache(self._absence)

    @classmethod
    def with_parents(cls, paths: Iterable[Sequence[str]]) -> "Tree":
        return cls(path[:depth] for path in paths for depth in range(1, len(path) + 1))

    def _matching(self, parts: tuple[str, ...]) -> list[tuple[str, ...]]:
        parents = self.matching(parts[:-1]) if parts[1:] else [()]
        return [(*above, name) for above in parents for name in self._below(above, parts[-1])]

    def _below(self, parent: tuple[str, ...], part: str) -> Iterable[str]:
        names = self._children.get(parent, set())
        return sorted(fnmatch.filter(names, part)) if is_glob(part) else names & {part}

    def _absence(self, parts: tuple[str, ...]) -> str:
        """Why nothing matches."""
        level = next(level for level in range(len(parts)) if not self.matching(parts[: level + 1]))
        beside = {path[-1] for path in self.matching((*parts[:level], "*"))}
        hint = None if is_glob(parts[level]) else did_you_mean(parts[level], sorted(beside))
        return f"there is no {LEVELS[level]} {'.'.join(parts[: level + 1])}. {hint or ''}".strip()
