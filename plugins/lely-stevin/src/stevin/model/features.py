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
        COLUMN_MAPPING, "name", "shuts out readers without column mapping: Delta Lake before 1.2"
    ),
    "typeWidening": Feature(
        "delta.enableTypeWidening",
        "true",
        "shuts out readers without type widening: deltalake, and Databricks before runtime 15.4",
    ),
    "timestampNtz": Feature(
        "delta.feature.timestampNtz",
        "supported",
        "shuts out readers without timestamp_ntz: Delta Lake before 2.4, and Databricks before "
        "runtime 13.3",
    ),
    "allowColumnDefaults": Feature("delta.feature.allowColumnDefaults", "supported"),
    "collations": Feature(
        "delta.feature.collations",
        "supported",
        "shuts out readers without collations: Databricks before runtime 16.1",
    ),
    "deletionVectors": Feature(
        "delta.enableDeletionVectors",
        "true",
        "shuts out readers without deletion vectors: Delta Lake before 2.3",
    ),
    "v2Checkpoint": Feature(
        "delta.checkpointPolicy",
        "v2",
        "shuts out readers without v2 checkpoints: Delta Lake before 3.0",
    ),
    "rowTracking": Feature(
        "delta.enableRowTracking", "true", "shuts out writers without row tracking: deltalake"
    ),
}
CLUSTERING_WARNING = "shuts out writers without clustering: deltalake, and Delta Lake before 3.1"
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
