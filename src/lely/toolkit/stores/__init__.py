"""Files under a folder or in a bucket, behind one interface."""

import re
from pathlib import Path

from lely.toolkit.stores.folder import Folder
from lely.toolkit.stores.interface import Entry, Listing, Lock, Store, Stored, UnclearWrite

__all__ = [
    "Entry",
    "Folder",
    "Listing",
    "Lock",
    "Store",
    "Stored",
    "UnclearWrite",
    "is_url",
    "store_at",
]


def is_url(location: str) -> bool:
    """Also one with a slash missing, which would otherwise become a folder named `s3:`."""
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", location))


def store_at(location: str, root: Path) -> Store:
    """A bucket's URL, or a folder from `root`. Nothing is read or made until it is used."""
    if not is_url(location):
        return Folder(root / location)
    from lely.toolkit.stores.bucket import Bucket

    return Bucket(location)
