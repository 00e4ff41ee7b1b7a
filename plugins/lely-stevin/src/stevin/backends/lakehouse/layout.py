"""Which folder a name stands for, going by the folders that are there.

stevin makes `catalog/schema/table`. It also finds Spark's `schema.db/table`, a Fabric lakehouse's
`Tables/[schema/]table`, and any of them in mixed case.
"""

import re
import threading
from collections.abc import Iterable
from dataclasses import dataclass

from lely.toolkit.stores import Listing, Store
from lely.toolkit.threads import each
from stevin.backends.lakehouse.delta.log import LOG
from stevin.errors import BackendError

_LISTINGS_AT_ONCE = 32
#: How many folders are looked into to tell whether the root is itself a catalog.
_SAMPLE = 8


def joined(*parts: str) -> str:
    return "/".join(filter(None, parts))


@dataclass(frozen=True)
class CatalogFolder:
    path: str
    exists: bool
    #: The schema of the tables that lie directly in it, where a layout has such tables.
    flat_schema: str | None = None


class Layout:
    """Each folder is listed once. Make a new one to look again."""

    def __init__(self, root: Store, root_catalog: str | None) -> None:
        self._root, self._listings = root, dict[str, Listing]()
        self._names: dict[tuple[str, str], dict[str, list[str]]] = {}
        self._guard = threading.Lock()
        #: The first catalog that is asked for and has no folder gets the root, if that is one.
        self.root_catalog = root_catalog

    def listing(self, path: str) -> Listing:
        if path not in self._listings:
            self._listings[path] = self._root.list(path)
        return self._listings[path]

    def catalogs(self) -> list[str]:
        if self.root_catalog or self._root_is_catalog():
            return [self.root_catalog or "main"]
        return sorted(self._folders("", ".lakehouse"))

    def catalog(self, name: str) -> CatalogFolder:
        if name != self.root_catalog and (folder := self._match("", name, ".lakehouse")):
            return self._inside(folder) or CatalogFolder(folder, exists=True)
        with self._guard:
            if self.root_catalog is None and self._root_is_catalog():
                self.root_catalog = name
        if name != self.root_catalog:
            return CatalogFolder(_checked(name), exists=False)
        flat_schema = "dbo" if self._root.location.endswith("/Tables") else "default"
        return self._inside("") or CatalogFolder("", True, flat_schema)

    def schemas(self, catalog: str) -> list[str]:
        home = self.catalog(catalog)
        names = self._folders(home.path, ".db")
        if not home.flat_schema:
            return sorted(names)
        tables = self._tables_among(home.path, (folders[0] for folders in names.values()))
        schemas = {name for name, folders in names.items() if folders[0] not in tables}
        return sorted(schemas | ({home.flat_schema} if tables else set()))

    def schema(self, name: str) -> str:
        catalog, own = name.split(".")
        home = self.catalog(catalog)
        folder = self._match(home.path, own, ".db")
        if folder and not (home.flat_schema and self._is_table(joined(home.path, folder))):
            return joined(home.path, folder)
        if own == home.flat_schema and (own == "default" or own in self.schemas(catalog)):
            return home.path
        is_sparks = any(folder.endswith(".db") for folder in self.listing(home.path).folders)
        return joined(home.path, _checked(own) + (".db" if is_sparks else ""))

    def tables(self, schema: str) -> list[str]:
        """The names of the folders that may be tables."""
        return sorted(self._folders(self.schema(schema), ""))

    def table(self, name: str) -> tuple[str, bool]:
        """Its path, and whether there is such a folder."""
        schema, _, own = name.rpartition(".")
        path = self.schema(schema)
        folder = self._match(path, own, "")
        return joined(path, folder or _checked(own)), bool(folder)

    def _folders(self, path: str, suffix: str) -> dict[str, list[str]]:
        """By the name that each stands for. A name cannot hold a dot."""
        if (path, suffix) not in self._names:
            names: dict[str, list[str]] = {}
            for folder in self.listing(path).folders:
                if (name := folder.lower().removesuffix(suffix)) and "." not in name:
                    names.setdefault(name, []).append(folder)
            self._names[path, suffix] = names
        return self._names[path, suffix]

    def _match(self, path: str, name: str, suffix: str) -> str | None:
        folders = self._folders(path, suffix).get(name.lower(), [])
        if name in folders:
            return name
        if len(folders) > 1:
            raise BackendError(
                f"the folders {' and '.join(folders)} in {self._root.at(path).location} both "
                f"stand for '{name}'",
                suggestion="Rename one of them.",
            )
        return folders[0] if folders else None

    def _inside(self, path: str) -> CatalogFolder | None:
        """The tables of a Fabric lakehouse."""
        folders = self.listing(path).folders
        if "Tables" in folders and (
            not path or "Files" in folders or path.lower().endswith(".lakehouse")
        ):
            return CatalogFolder(joined(path, "Tables"), True, "dbo")
        return None

    def _root_is_catalog(self) -> bool:
        folders = [name for name in self.listing("").folders if not name.startswith(".")]
        if self._root.location.endswith("/Tables") or "Tables" in folders:
            return True
        if any(name.endswith(".db") for name in folders):
            return True
        for name in folders[:_SAMPLE]:
            inner = self.listing(name).folders
            if LOG in inner or any(self._is_table(f"{name}/{sub}") for sub in inner[:_SAMPLE]):
                return True
        return False

    def _is_table(self, path: str) -> bool:
        return LOG in self.listing(path).folders

    def _tables_among(self, path: str, folders: Iterable[str]) -> set[str]:
        folders = list(folders)
        marks = each(lambda name: self._is_table(joined(path, name)), folders, _LISTINGS_AT_ONCE)
        return {name for name, is_table in zip(folders, marks, strict=True) if is_table}


def _checked(name: str) -> str:
    if not re.fullmatch(r"[^/\\\0.]+", name):
        raise BackendError(f"'{name}' cannot name anything in a lakehouse")
    return name
