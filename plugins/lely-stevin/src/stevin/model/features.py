"""The Delta table features that a step may have to turn on first."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from stevin.model.state import COLUMN_MAPPING
from stevin.model.types import Column, walk


class Feature(NamedTuple):
    #: The property that turns it on, and its value.
    key: str
    value: str
    warning: str = ""


FEATURES: Mapping[str, Feature] = {
    "columnMapping": Feature(
        COLUMN_MAPPING, "name", "breaks streaming readers, and those without column mapping"
    ),
    "typeWidening": Feature(
        "delta.enableTypeWidening", "true", "readers then need runtime 15.4 or later"
    ),
    "timestampNtz": Feature(
        "delta.feature.timestampNtz", "supported", "readers then need runtime 13.3 or later"
    ),
    "allowColumnDefaults": Feature("delta.feature.allowColumnDefaults", "supported"),
    "collations": Feature(
        "delta.feature.collations", "supported", "readers then need runtime 16.1 or later"
    ),
}
_NOT_IN_PARQUET_NAMES = set(" ,;{}()=\t\n")


def features_for(columns: Iterable[Column]) -> Iterator[str]:
    for _, column in walk(columns):
        if _NOT_IN_PARQUET_NAMES & set(column.name):
            yield "columnMapping"
        if column.type.name == "timestamp_ntz":
            yield "timestampNtz"
        if column.default:
            yield "allowColumnDefaults"
        if getattr(column.type, "collation", None):
            yield "collations"
