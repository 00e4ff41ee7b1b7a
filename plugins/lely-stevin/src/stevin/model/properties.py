"""The `delta.*` properties that Delta Lake 4 and Databricks know, and which are a user's."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeVar

V = TypeVar("V")

_NAMES = """
    appendOnly autoOptimize autoOptimize.autoCompact autoOptimize.optimizeWrite castIcebergTimeType
    checkpoint.writeStatsAsJson checkpoint.writeStatsAsStruct checkpointInterval checkpointPolicy
    checkpointRetentionDuration columnMapping.mode compatibility.symlinkFormatManifest.enabled
    dataSkippingNumIndexedCols dataSkippingStatsColumns dataSkippingStringPrefixLength
    deletedFileRetentionDuration dropFeatureTruncateHistory.retentionDuration
    enableChangeDataCapture enableChangeDataFeed enableDeletionVectors enableExpiredLogCleanup
    enableFullRetentionRollback enableIcebergCompatV2 enableIcebergWriterCompatV1
    enableInCommitTimestamps enableMaterializePartitionColumnsFeature enableRowTracking
    enableTypeWidening enableVariantShredding ignoreIcebergBucketPartition ignoreProtocolDefaults
    inCommitTimestampEnablementTimestamp inCommitTimestampEnablementVersion isolationLevel
    logRetentionDuration minReaderVersion minWriterVersion parquet.compression.codec
    parquet.format.version randomPrefixLength randomizeFilePrefixes
    requireCheckpointProtectionBeforeVersion rowTrackingSuspended sampleRetentionDuration
    setTransactionRetentionDuration targetFileSize tuneFileSizesForRewrites
    universalFormat.enabledFormats universalFormat.iceberg.atomicConversion.supported
    writePartitionColumnsToParquet
"""
#: Of those, the ones that the engine writes by itself.
_ENGINES = ("writePartitionColumnsToParquet", "rowTrackingSuspended", "requireCheckpointProtection")
_PLATFORMS = ("pipelines.", "spark.", "databricks.", "io.unitycatalog.")
_OPEN_FAMILIES = ("delta.feature.", "delta.constraints.", "delta.universalformat.config.")


def _plain(key: str) -> str:
    """Delta ignores case, and a later version of a known property is no misspelling."""
    return re.sub(r"v\d+$|-preview$", "", key.lower())


_KNOWN = {_plain(f"delta.{name}"): f"delta.{name}" for name in _NAMES.split()}


def is_unknown(key: str) -> bool:
    plain = _plain(key)
    return plain.startswith("delta.") and not (plain in _KNOWN or plain.startswith(_OPEN_FAMILIES))


def nearest(key: str, likeness: float) -> str | None:
    close = get_close_matches(_plain(key)[:200], _KNOWN, n=1, cutoff=likeness)
    return _KNOWN[close[0]] if close else None


def is_users(key: str) -> bool:
    """Whether someone may have chosen it, so that it belongs in a spec. Databricks adds keys of
    its own with each release, so a `delta.` key that we do not know counts as one of those."""
    if key.startswith("delta."):
        return not (is_unknown(key) or key.removeprefix("delta.").startswith(_ENGINES))
    return not (key.startswith(_PLATFORMS) or key == "collation")


def spelled_like(properties: Mapping[str, V], stored_keys: Iterable[str]) -> dict[str, V]:
    """Delta takes its own keys in any case, and stores them in one."""
    stored = {key.lower(): key for key in stored_keys if key.startswith("delta.")}
    return {stored.get(key.lower(), key): value for key, value in properties.items()}
