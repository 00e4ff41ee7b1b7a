"""The rows of a file that a deletion vector has deleted."""

import base64
import uuid
import zlib
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
from pyroaring import BitMap64

from lely.toolkit.stores import Store
from stevin.backends.lakehouse.delta.arrow_types import UnprovenFile
from stevin.backends.lakehouse.delta.log import Json

_MAGIC = (1681511377).to_bytes(4, "little")
#: Z85 is base 85 with another alphabet.
_FROM_Z85 = str.maketrans(
    "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
)


def vector_key(vector: Json) -> str | None:
    """Its file, from the table's folder. None if it is in the log itself."""
    text = vector["pathOrInlineDv"]
    if vector["storageType"] == "i":
        return None
    if vector["storageType"] != "u":
        raise UnprovenFile("has a deletion vector outside the table's folder")
    name = uuid.UUID(bytes=base64.b85decode(text[-20:].translate(_FROM_Z85)))
    return f"{text[:-20]}/deletion_vector_{name}.bin".lstrip("/")


def deleted_rows(store: Store, vector: Json) -> BitMap64:
    size = vector["sizeInBytes"]
    if key := vector_key(vector):
        with store.open(key) as file:
            file.seek((vector.get("offset") or 0) + 4)  # its size comes first
            content, checksum = file.read(size), file.read(4)
        if zlib.crc32(content) != int.from_bytes(checksum, "big"):
            raise UnprovenFile("has a damaged deletion vector")
    else:
        content = base64.b85decode(vector["pathOrInlineDv"].translate(_FROM_Z85))[:size]
    if not content.startswith(_MAGIC):
        raise UnprovenFile("has a deletion vector in an unknown format")
    rows = BitMap64.deserialize(content[4:])
    if len(rows) != vector["cardinality"]:
        raise UnprovenFile("has a damaged deletion vector")
    return rows


def kept_rows(deleted: BitMap64, start: int, length: int) -> Any:
    """For each of these rows of the file, whether it is still in the table."""
    keep = bytearray(b"\1") * length
    for row in deleted & BitMap64(range(start, start + length)):
        keep[row - start] = 0
    return pa.Array.from_buffers(pa.uint8(), length, [None, pa.py_buffer(keep)]).cast(pa.bool_())
