"""Where each object of a lakehouse is, and giving a table another name or none.

In a folder, a table moves with its name. In a bucket, or with a `location`, its files stay where
they are and the catalog file changes. Either way it is one atomic step.
"""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from lely.toolkit.stores import Folder, Store, is_url, store_at
from stevin.backends.lakehouse import index
from stevin.backends.lakehouse.delta.log import LOG
from stevin.backends.lakehouse.index import Dropped, Index, Placement
from stevin.backends.lakehouse.layout import Layout, joined
from stevin.backends.lakehouse.records import TABLE_RECORD
from stevin.errors import BackendError
from stevin.model.relations import Ref, Table


def own_folder(root: Store) -> str:
    """For the catalog file, the lock and the runs. OneLake takes no files at a lakehouse's top."""
    is_fabric_item = re.fullmatch(r"\w+://[^/]+\.fabric\.microsoft\.com/[^/]+", root.location)
    return "Files/.stevin" if is_fabric_item else ".stevin"


class LakehouseCatalog:
    """What it has read, it keeps. A survey makes a new one."""

    def __init__(self, root: Store, *, follows_locations: bool) -> None:
        self.root, self._own = root, root.at(own_folder(root))
        self._follows_locations = follows_locations
        self._guard = threading.RLock()
        #: By name: the locations that specs give, until the catalog file has them.
        self._located: dict[str, Placement] = {}
        #: By the name that a spec gives a table: the name that it had.
        self.former_names: dict[str, tuple[str, ...]] = {}

    def afresh(self) -> "LakehouseCatalog":
        return LakehouseCatalog(self.root, follows_locations=self._follows_locations)

    @cached_property
    def index(self) -> Index:
        return index.read(self._own)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.root, self.index.root_catalog)

    @cached_property
    def _claims(self) -> dict[str, str | None]:
        """By place: the name that leads there, or None if its table was dropped."""
        dropped = {self.place(entry.placement): None for entry in self.index.dropped}
        return dropped | {self.place(placement): name for name, placement in self._named.items()}

    @property
    def _named(self) -> dict[str, Placement]:
        return self._located | self.index.tables

    def store(self, placement: Placement) -> Store:
        if is_url(placement.path):
            return store_at(placement.path, Path())
        return self.root.at(placement.path)

    def place(self, placement: Placement) -> str:
        """The same for every way to say one folder."""
        location = self.store(placement).location
        return location if is_url(location) else os.path.normpath(location)

    def follows(self, location: str | None) -> bool:
        """A lakehouse on this machine never reaches out to a bucket, which may be production's."""
        if not location or not self._follows_locations:
            return False
        return not (isinstance(self.root, Folder) and is_url(location))

    def locate(self, specs: Iterable[Table]) -> None:
        """Take note of where specs say that their tables are."""
        specs = list(specs)
        self.former_names = {spec.name: spec.former_names for spec in specs if spec.renamed_from}
        places: dict[str, str] = {}
        for spec in specs:
            names = (spec.name, *spec.former_names)
            if not (spec.location and self.follows(spec.location)):
                continue
            if spec.location.startswith("/") and not isinstance(self.root, Folder):
                raise BackendError(
                    f"the location of {spec.name} is a folder, and this lakehouse is in a bucket",
                    suggestion="Give a URL, or a path from the lakehouse's root.",
                )
            placement = Placement(spec.location.rstrip("/"), external=True)
            place = self.place(placement)
            other = places.setdefault(place, spec.name)
            other = self._claims.get(place) or other
            if other not in names:
                raise BackendError(f"{spec.name} has the location of {other}: {place}")
            is_dropped = self._claims.get(place, "") is None
            if not is_dropped and not any(map(self.placement, names)):
                self._located[spec.name] = placement
        for spec in specs:
            path, exists = self.layout.table(spec.name) if self._located else ("", False)
            other = places.get(self.place(Placement(path)), spec.name) if exists else spec.name
            if other != spec.name and other in self._located:
                raise BackendError(f"{other} has the location of {spec.name}: {path}")
        self._forget("_claims")

    def placement(self, name: str) -> Placement | None:
        """None if no folder stands for the name."""
        if placement := self.index.tables.get(name) or self._located.get(name):
            return placement
        path, exists = self.layout.table(name)
        is_claimed = self._claims and self.place(Placement(path)) in self._claims
        return Placement(path) if exists and not is_claimed else None

    def table_store(self, name: str) -> Store | None:
        """Also for a table that was made since the folders were listed."""
        placement = self.placement(name) or Placement(self.layout.table(name)[0])
        is_ours = self._claims.get(self.place(placement), name) == name
        return self.store(placement) if is_ours else None

    def table_names(self, schema: str) -> list[str]:
        named = (name for name in self._named if name.rpartition(".")[0] == schema)
        return sorted({*named, *(f"{schema}.{name}" for name in self.layout.tables(schema))})

    def new_placement(self, name: str, location: str | None = None) -> Placement:
        """Where a new table goes: its usual path, unless another table's files are there."""
        if location and self.follows(location):
            return Placement(location.rstrip("/"), external=True)
        if placement := self.index.tables.get(name):
            return placement
        path = self.layout.table(name)[0]
        placements = (Placement(f"{path}.{n}" if n > 1 else path) for n in count(1))
        return next(free for free in placements if self.place(free) not in self._claims)

    def in_the_way(self, name: str, placement: Placement) -> str | None:
        """What keeps a new table from this place."""
        place = self.place(placement)
        if not placement.external:
            parent, _, own = placement.path.rpartition("/")
            listing = self.layout.listing(parent)
            if any(file.name == own and file.size for file in listing.files):
                return f"{place} is a file"
            if own not in listing.folders:
                return None
        if self._claims.get(place, name) is None:
            return f"{place} holds a dropped table, which `stevin undrop` brings back"
        listing = self.store(placement).list()
        # A killed run may have left the record, and an empty log.
        files = (file.name for file in listing.files if not file.name.startswith("."))
        if {*listing.folders, *files} - {TABLE_RECORD, LOG}:
            return f"{place} holds files, and is not a Delta table"
        return None

    def register(self, name: str, placement: Placement) -> None:
        """Before the table's first commit, so that a killed run leaves no table without a name."""
        usual = Placement(self.layout.table(name)[0])
        if placement != usual and self.index.tables.get(name) != placement:
            self._update(lambda old: replace(old, tables=old.tables | {name: placement}))

    def before_write(self, name: str) -> None:
        """Store what the specs or a guess have decided, so that later runs decide the same."""
        catalog = name.partition(".")[0]
        self.layout.catalog(catalog)
        if self.layout.root_catalog == catalog and not self.index.root_catalog:
            self._update(lambda old: replace(old, root_catalog=catalog))
        if placement := self._located.get(name):
            self.register(name, placement)

    def moves_files(self, name: str) -> bool:
        return isinstance(self.root, Folder) and name not in self._named

    def rename(self, name: str, to: str) -> None:
        placement = self._existing(name)
        if self.moves_files(name):
            self._move(placement.path, self.layout.table(to)[0])
        else:
            self._update(lambda old: replace(old, tables=_without(old, name) | {to: placement}))

    def drop(self, name: str) -> None:
        """As in Unity Catalog, no file is deleted, and the table can be brought back."""
        placement, now = self._existing(name), time.time_ns()
        if self.moves_files(name):
            # With the folder's own letter case, in which it comes back.
            spelt = f"{name.rpartition('.')[0]}.{placement.path.rpartition('/')[2]}"
            self._move(placement.path, f"{own_folder(self.root)}/dropped/{spelt}.{now}")
            return
        entry = Dropped(name, placement, now)
        self._update(
            lambda old: replace(old, tables=_without(old, name), dropped=(*old.dropped, entry))
        )
        self._located.pop(name, None)

    @cached_property
    def _moved_away(self) -> list[Dropped]:
        if not isinstance(self.root, Folder):
            return []
        folder = f"{own_folder(self.root)}/dropped"
        names = (name.rpartition(".") for name in self.root.list(folder).folders)
        return [
            Dropped(name, Placement(f"{folder}/{name}.{at}"), int(at))
            for name, _, at in names
            if at.isdecimal()
        ]

    @property
    def dropped(self) -> list[Dropped]:
        return [*self.index.dropped, *self._moved_away]

    def undrop(self, entry: Dropped) -> None:
        if entry not in self.index.dropped:
            self._move(entry.placement.path, self.layout.table(entry.name)[0])
            return
        is_usual = entry.placement == Placement(self.layout.table(entry.name)[0])
        named = {} if is_usual else {entry.name: entry.placement}
        self._update(
            lambda old: replace(
                old,
                tables=_without(old, entry.name) | named,
                dropped=tuple(other for other in old.dropped if other != entry),
            )
        )

    def record_key(self, ref: Ref) -> str:
        """Anything but a table is the file `NAME.KIND.json` in its parent's folder."""
        parent, _, own = ref.name.rpartition(".")
        if ref.kind == "catalog":
            is_root = self.layout.catalog(own).exists and own == self.layout.root_catalog
            folder = own_folder(self.root) if is_root else ""
        elif ref.kind == "schema":
            folder = self.layout.catalog(parent).path
        else:
            folder = self.layout.table(ref.name)[0].rpartition("/")[0]
        return joined(folder, f"{own}.{ref.kind}.json")

    def set_parent(self, ref: Ref, *, exists: bool) -> None:
        """Make or remove the folder of a catalog or a schema."""
        is_catalog = ref.kind == "catalog"
        path = self.layout.catalog(ref.name).path if is_catalog else self.layout.schema(ref.name)
        stays = False
        if not isinstance(self.root, Folder):
            stays = not exists
        elif exists:
            (self.root.path / path).mkdir(parents=True, exist_ok=True)
        elif (self.root.path / path).exists():
            stays = any(
                self.place(d.placement).startswith(self.place(Placement(path)) + "/")
                for d in self.index.dropped
            )
            if not stays:
                (self.root.path / path).rmdir()
        if stays != (ref.name in self.index.dropped_parents):
            # It was not listed and is to be, or the other way round.
            self._update(
                lambda old: replace(
                    old, dropped_parents=tuple(sorted({*old.dropped_parents} ^ {ref.name}))
                )
            )

    def _existing(self, name: str) -> Placement:
        placement = self.placement(name) or Placement(self.layout.table(name)[0])
        if not ((store := self.table_store(name)) and store.list(LOG).files):
            raise BackendError(f"there is no table {name} in this lakehouse")
        return placement

    def _move(self, source: str, target: str) -> None:
        assert isinstance(self.root, Folder)
        (self.root.path / target).parent.mkdir(parents=True, exist_ok=True)
        (self.root.path / source).rename(self.root.path / target)  # never over a full folder
        self._forget("layout", "_moved_away")

    def _update(self, edit: Callable[[Index], Index]) -> None:
        with self._guard:
            self.index = index.update(self._own, edit)
            self._forget("_claims")

    def _forget(self, *names: str) -> None:
        for name in names:
            vars(self).pop(name, None)


def _without(old: Index, name: str) -> dict[str, Placement]:
    return {other: placement for other, placement in old.tables.items() if other != name}
