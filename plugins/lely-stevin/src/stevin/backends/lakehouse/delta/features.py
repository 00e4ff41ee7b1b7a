"""Delta's table features: which ones a table has, which it needs, and which are proven here."""

from collections.abc import Set

from stevin.backends.lakehouse.delta.log import Json

#: The features that a plain writer version implies, with the first version that does.
_WRITER_VERSIONS = {
    "appendOnly": 2,
    "invariants": 2,
    "checkConstraints": 3,
    "changeDataFeed": 4,
    "generatedColumns": 4,
    "columnMapping": 5,
    "identityColumns": 6,
}
#: Of the features that stevin may add, those that readers must know too.
_FOR_READERS = {"columnMapping", "timestampNtz", "variantType"}

#: Spark has read and written tables with these after stevin wrote their rows.
ROW_FEATURES = frozenset(
    {
        "appendOnly",
        "changeDataFeed",
        "checkConstraints",
        "columnMapping",
        "deletionVectors",
        "domainMetadata",
        "generatedColumns",
        "invariants",
        "timestampNtz",
        "v2Checkpoint",
        "vacuumProtocolCheck",
        "variantType",
        "variantType-preview",
    }
)
#: And with these after stevin changed their definition. Each has its name in messages.
DEFINITION_FEATURES = {
    "allowColumnDefaults": "column defaults",
    "clustering": "liquid clustering",
    "identityColumns": "identity columns",
    "inCommitTimestamp": "in-commit timestamps",
    "rowTracking": "row tracking",
    "typeWidening": "type widening",
    "typeWidening-preview": "type widening",
    "variantShredding": "variant shredding",
    "variantShredding-preview": "variant shredding",
}


def features_of(protocol: Json) -> set[str]:
    writer = protocol["minWriterVersion"]
    implied = {name for name, since in _WRITER_VERSIONS.items() if since <= writer < 7}
    listed = {*(protocol.get("writerFeatures") or ()), *(protocol.get("readerFeatures") or ())}
    return implied | listed


def unknown_features(protocol: Json) -> list[str]:
    reader, writer = protocol["minReaderVersion"], protocol["minWriterVersion"]
    if reader > 3 or writer > 7:
        return [f"protocol version ({reader}, {writer})"]
    return sorted(features_of(protocol) - ROW_FEATURES - DEFINITION_FEATURES.keys())


def protocol_with(protocol: Json, needed: Set[str]) -> Json:
    """The lowest protocol that has all that this one has, and the features needed."""
    reader, writer = protocol["minReaderVersion"], protocol["minWriterVersion"]
    features = features_of(protocol) | needed
    if features == features_of(protocol) and (reader > 1 or "columnMapping" not in needed):
        return protocol
    writer = max(writer, *(_WRITER_VERSIONS.get(name, 7) for name in features))
    if writer < 7:
        reader = max(reader, 2 if "columnMapping" in features else 1)
        return {"minReaderVersion": reader, "minWriterVersion": writer}
    upgraded: Json = {"minReaderVersion": reader, "minWriterVersion": 7}
    if reader == 3 or needed & _FOR_READERS:
        for_readers = {*(protocol.get("readerFeatures") or ()), *(features & _FOR_READERS)}
        upgraded |= {"minReaderVersion": 3, "readerFeatures": sorted(for_readers)}
    return upgraded | {"writerFeatures": sorted(features)}
