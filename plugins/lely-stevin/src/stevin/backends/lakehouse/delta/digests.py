"""A digest of rows' values that does not depend on how the rows are cut into batches."""

import zlib
from collections import defaultdict
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]


class Digest:
    """A running checksum for each column's NULLs, lengths and values, at every depth."""

    def __init__(self) -> None:
        self.rows = 0
        self._sums: dict[tuple[str, ...], int] = defaultdict(int)

    def add(self, batch: Any) -> None:
        self.rows += batch.num_rows
        for name, array in zip(batch.schema.names, batch.columns, strict=True):
            self._add(array, (name,))

    def differences(self, other: "Digest") -> list[str]:
        """The names of the columns whose values differ."""
        paths = self._sums.keys() | other._sums.keys()
        return sorted({path[0] for path in paths if self._sums[path] != other._sums[path]})

    def _add(self, array: Any, path: tuple[str, ...]) -> None:
        if array.null_count:
            self._add_fixed(array.is_valid().cast(pa.uint8()), (*path, "valid"))
            array = array.drop_null()  # the bytes in a NULL's place may be anything
        else:
            self._add_bytes(b"\1" * len(array), (*path, "valid"))
        if not len(array):
            return
        if pa.types.is_struct(array.type):
            for position, child in enumerate(array.flatten()):
                self._add(child, (*path, str(position)))
        elif pa.types.is_nested(array.type):
            start, end = self._add_lengths(array, path)
            self._add(array.values[start:end], (*path, "items"))
        elif array.type in (pa.string(), pa.binary()):
            start, end = self._add_lengths(array, path)
            self._add_bytes(array.buffers()[2][start:end] if end > start else b"", (*path, "bytes"))
        else:
            self._add_fixed(array.cast(pa.uint8()) if array.type == pa.bool_() else array, path)

    def _add_lengths(self, array: Any, path: tuple[str, ...]) -> tuple[int, int]:
        buffers = [None, array.buffers()[1]]
        offsets = pa.Array.from_buffers(pa.int32(), len(array) + 1, buffers, offset=array.offset)
        self._add_fixed(pc.subtract(offsets[1:], offsets[:-1]), (*path, "lengths"))
        return offsets[0].as_py(), offsets[-1].as_py()

    def _add_fixed(self, array: Any, path: tuple[str, ...]) -> None:
        width = array.type.byte_width
        self._add_bytes(array.buffers()[1].slice(array.offset * width, len(array) * width), path)

    def _add_bytes(self, content: Any, path: tuple[str, ...]) -> None:
        self._sums[path] = zlib.crc32(content, self._sums[path])
