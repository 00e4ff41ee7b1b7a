"""Which items a step manages, by its `select` and `exclude`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase


@dataclass(frozen=True)
class Selection:
    select: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def includes(self, *keys: str) -> bool:
        """`keys` are all that one item is known by. To exclude any of them is to exclude it."""
        if any(_matches(glob, keys) for glob in self.exclude):
            return False
        return not self.select or any(_matches(glob, keys) for glob in self.select)

    def unmatched(self, keys: Collection[str]) -> Iterator[str]:
        for option, globs in (("select", self.select), ("exclude", self.exclude)):
            for glob in globs:
                if not _matches(glob, keys):
                    yield f"{option}: '{glob}' matches no item; an item is called NAME.TYPE"


EVERYTHING = Selection()


def _matches(glob: str, keys: Collection[str]) -> bool:
    """A key also matches itself, though it may hold brackets."""
    glob = glob.casefold()
    return any(key.casefold() == glob or fnmatchcase(key.casefold(), glob) for key in keys)
