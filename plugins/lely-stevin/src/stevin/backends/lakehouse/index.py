"""The catalog file: what the names of the folders cannot say.

A prefix cannot be moved, so in a bucket a rename or a drop is one conditional write of this file.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import field

from lely.toolkit.stores import Store
from stevin.backends.lakehouse import records
from stevin.errors import BackendError
from stevin.model.types import Frozen

_FILE = "catalog.json"
_ATTEMPTS = 20


class Placement(Frozen, frozen=True):
    #: From the lakehouse's root. A spec's `location` may also be a whole path or a URL.
    path: str
    #: Whether a spec's `location` gave the path.
    external: bool = False


class Dropped(Frozen, frozen=True):
    name: str
    placement: Placement
    #: Nanoseconds since 1970.
    at: int


class Index(Frozen, frozen=True):
    version: Literal[1] = 1
    #: The tables that are not where their names say.
    tables: dict[str, Placement] = field(default_factory=dict)
    #: Their files are still there, and no name leads to them. The newest is last.
    dropped: tuple[Dropped, ...] = ()
    #: Dropped catalogs and schemas whose prefixes still hold such files.
    dropped_parents: tuple[str, ...] = ()
    #: The name of the catalog that is the root itself, once something was written in it.
    root_catalog: str | None = None


def read(store: Store) -> Index:
    return records.load(store, _FILE, Index) or Index()


def update(store: Store, edit: Callable[[Index], Index]) -> Index:
    for _ in range(_ATTEMPTS):
        seen = store.read(_FILE)
        old = records.decoded(seen, store, _FILE, Index) if seen else Index()
        if (new := edit(old)) == old or store.replace(_FILE, records.encoded(new), seen):
            return new
    raise BackendError(f"another run keeps changing {store.at(_FILE).location}")
