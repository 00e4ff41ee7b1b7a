"""The `delta.*` table properties that Delta Lake 4 and Databricks know."""

import re
from difflib import get_close_matches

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
