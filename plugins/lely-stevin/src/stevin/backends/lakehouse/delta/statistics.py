"""The statistics of a data file. Readers skip files by them, so a bound is right or left out."""

import math
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from stevin.backends.lakehouse.delta.arrow_types import VARIANT
from stevin.backends.lakehouse.delta.log import Json
from stevin.model.types import Path

_LONGEST_TEXT = 64
_ENCODER = msgspec.json.Encoder(decimal_format="number")


class Statistics:
    def __init__(self, settings: Json) -> None:
        indexed = int(settings.get("delta.dataSkippingNumIndexedCols", 32))
        self._indexed = indexed if indexed >= 0 else None
        self._rows = 0
        self._nulls: dict[Path, int] = {}
        #: The least and the greatest value of each table so far. None once there has been a NaN.
        self._extremes: dict[Path, list[Any] | None] = {}

    def add(self, table: Any) -> None:
        """The columns have their physical names."""
        self._rows += table.num_rows
        for path, column in islice(_leaves(table.schema, table.columns), self._indexed):
            self._nulls[path] = self._nulls.get(path, 0) + column.null_count
            if pa.types.is_nested(column.type) or column.type in (pa.bool_(), pa.binary()):
                continue
            extremes = self._extremes.setdefault(path, [])
            # To Spark, NaN is greater than every number, and JSON has no way to say it.
            if pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py():
                self._extremes[path] = None
            elif extremes is not None and column.null_count < len(column):
                extremes += pc.min_max(column).values()

    def text(self) -> str:
        stats: Json = {"numRecords": self._rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
        for path, nulls in self._nulls.items():
            _put(stats["nullCount"], path, nulls)
        for path, extremes in self._extremes.items():
            if extremes:
                least, greatest = pc.min_max(pa.array(extremes)).values()
                bounds = _bound(least, is_upper=False), _bound(greatest, is_upper=True)
                if None not in bounds:
                    _put(stats["minValues"], path, bounds[0])
                    _put(stats["maxValues"], path, bounds[1])
        return _ENCODER.encode(stats).decode()


def _leaves(fields: Any, columns: list[Any], above: Path = ()) -> Iterator[tuple[Path, Any]]:
    for field, column in zip(fields, columns, strict=True):
        if field.type == VARIANT:
            continue
        if pa.types.is_struct(field.type):
            yield from _leaves(field.type, column.flatten(), (*above, field.name))
        else:
            yield (*above, field.name), column


def _bound(scalar: Any, *, is_upper: bool) -> object:
    try:
        match value := scalar.as_py():
            case datetime():
                rounded = value.replace(tzinfo=None) + timedelta(microseconds=999 * is_upper)
                return rounded.isoformat("T", "milliseconds") + ("Z" if value.tzinfo else "")
            case date():
                return value.isoformat()
            case float():
                return value if math.isfinite(value) else None
            case str() if len(value) > _LONGEST_TEXT:
                start = value[:_LONGEST_TEXT]
                upper = f"{start}\U0010ffff"
                return start if not is_upper else upper if upper > value else None
        return value
    except (OverflowError, ValueError):  # a year after 9999, or text that is not UTF-8
        return None


def _put(tree: Json, path: Path, value: object) -> None:
    for name in path[:-1]:
        tree = tree.setdefault(name, {})
    tree[path[-1]] = value
