"""A table's definition as Delta holds it, and the commit that changes it without touching a row.

`deltalake` has no call to rename or reorder a column, set NOT NULL, comment a nested field or
unset a property. So changes of definition are written here, all in the same way.
"""

import json
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from deltalake import DeltaTable, QueryBuilder, Schema
from deltalake.exceptions import DeltaError

from stevin.errors import BackendError
from stevin.model import state
from stevin.model.evolution import in_order
from stevin.model.parsing import spark_column
from stevin.model.relations import Check, Table
from stevin.model.types import Array, Column, DataType, Map, Struct, stored, walk

#: In a commit's info: the name that Databricks would give the operation.
OUR_OPERATION = "stevin.operation"

#: `deltalake` panics when it writes rows to a path that holds one of these.
NOT_IN_A_PATH = frozenset("[]|")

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
_KNOWN_FEATURES = {
    *_WRITER_VERSIONS,
    "timestampNtz",
    "deletionVectors",
    "variantType",
    "v2Checkpoint",
} - {"identityColumns"}
_SPARK_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}
_LAST_ID = "delta.columnMapping.maxColumnId"
_GENERATION = "delta.generationExpression"


def definition(name: str, handle: DeltaTable) -> Table:
    metadata = handle.metadata()
    settings = metadata.configuration
    checks = (
        Check(k.removeprefix(state.CHECKS), v)
        for k, v in settings.items()
        if k.startswith(state.CHECKS)
    )
    return Table(
        name=name,
        columns=tuple(map(spark_column, _fields(handle))),
        comment=metadata.description or None,
        partitioned_by=tuple(metadata.partition_columns),
        properties=dict(sorted(state.own_properties(settings).items())),
        constraints=in_order(checks),
    )


def unknown_features(handle: DeltaTable) -> list[str]:
    protocol = handle.protocol()
    return sorted(
        {*(protocol.writer_features or ()), *(protocol.reader_features or ())} - _KNOWN_FEATURES
    )


def can_enforce(handle: DeltaTable, expression: str) -> bool:
    """Whether `deltalake` can evaluate it. If not, storing it would make every append fail."""
    try:
        QueryBuilder().register("t", handle).execute(
            f"SELECT {expression} FROM t LIMIT 0"
        ).read_all()
    except DeltaError:
        return False
    return '"' not in expression  # text to Spark, and a name here


def schema_for(table: Table, handle: DeltaTable | None = None) -> Schema:
    """For a write: what each field's metadata says stays."""
    old = _fields(handle) if handle else []
    return Schema.from_json(json.dumps(_struct(table.columns, old, None, keep_generation=True)))


def commit(
    folder: Path, handle: DeltaTable, table: Table, operation: str, protocol: dict[str, Any] | None
) -> None:
    """Make `table` the definition. A column's `renamed_from` says which one it was."""
    if unknown := unknown_features(handle):
        raise BackendError(
            f"the table uses the Delta feature {unknown[0]}, which is not known here"
        )
    metadata = handle.metadata()
    own = state.own_properties(metadata.configuration)
    settings = {
        k: v
        for k, v in metadata.configuration.items()
        if k not in own and not k.startswith(state.CHECKS)
    }
    settings |= {key: value for key, value in table.properties.items() if value is not None}
    settings |= {
        state.CHECKS + c.name.lower(): c.expression
        for c in table.constraints
        if isinstance(c, Check)
    }
    ids = (
        count(int(settings.get(_LAST_ID, 0)) + 1)
        if settings.get(state.COLUMN_MAPPING, "none") != "none"
        else None
    )
    schema = _struct(table.columns, _fields(handle), ids)
    if ids:
        settings[_LAST_ID] = str(next(ids) - 1)
    actions = [
        {
            "commitInfo": {
                "timestamp": int(time.time() * 1000),
                "operation": operation,
                "operationParameters": {},
                "engineInfo": "stevin",
            }
        },
        *([{"protocol": protocol}] if protocol else []),
        {
            "metaData": {
                "id": metadata.id,
                "name": metadata.name,
                "description": table.comment,
                "format": {"provider": "parquet", "options": {}},
                "schemaString": json.dumps(schema),
                "partitionColumns": list(table.partitioned_by or ()),
                "createdTime": metadata.created_time,
                "configuration": settings,
            }
        },
    ]
    _publish(folder / "_delta_log", handle.version() + 1, actions)


def _publish(log: Path, version: int, actions: list[Any]) -> None:
    draft = log / f".{uuid.uuid4()}.tmp"
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.writelines(json.dumps(action) + "\n" for action in actions)
            file.flush()
            os.fsync(file.fileno())
        os.link(draft, log / f"{version:020}.json")  # unlike a rename, this never replaces
    except FileExistsError:
        raise BackendError("another writer committed first, so nothing was changed") from None
    finally:
        draft.unlink(missing_ok=True)


def protocol_for(table: Table, handle: DeltaTable) -> dict[str, Any] | None:
    """The protocol that the definition needs, unless the table has it.

    `deltalake` leaves `invariants` out when it lists features, and Spark then refuses the table.
    """
    now, columns = handle.protocol(), [column for _, column in walk(table.columns)]
    uses = {
        "invariants": not all(column.nullable for column in columns),
        "checkConstraints": bool(table.constraints),
        "generatedColumns": any(column.generated for column in columns),
        "timestampNtz": any(column.type.name == "timestamp_ntz" for column in columns),
        "variantType": any(column.type.name == "variant" for column in columns),
    }
    implied = {name for name, since in _WRITER_VERSIONS.items() if since <= now.min_writer_version}
    has = implied if now.min_writer_version < 7 else {*(now.writer_features or ())}
    if not (lacks := {name for name, used in uses.items() if used} - has):
        return None
    writer = max(now.min_writer_version, *(_WRITER_VERSIONS.get(name, 7) for name in lacks))
    reader = now.min_reader_version if lacks <= _WRITER_VERSIONS.keys() else 3
    protocol: dict[str, Any] = {"minReaderVersion": reader, "minWriterVersion": writer}
    if writer == 7:
        protocol["writerFeatures"] = sorted(has | lacks)
    if reader == 3:
        for_readers = (has | lacks) & {"columnMapping", "timestampNtz", "variantType"}
        protocol["readerFeatures"] = sorted({*(now.reader_features or ()), *for_readers})
    return protocol


def _fields(handle: DeltaTable) -> list[Any]:
    return list(json.loads(handle.schema().to_json())["fields"])


def _struct(
    columns: tuple[Column, ...],
    old: list[Any],
    ids: Iterator[int] | None,
    *,
    keep_generation: bool = False,
) -> dict[str, Any]:
    known = {field["name"].lower(): field for field in old}
    fields = []
    for column in columns:
        was: Mapping[str, Any] = known.get((column.renamed_from or column.name).lower(), {})
        notes = {**was.get("metadata", {}), "comment": column.comment}
        if not keep_generation:
            notes[_GENERATION] = column.generated
        if was and stored(spark_column(was).type) != stored(column.type):
            notes["__CHAR_VARCHAR_TYPE_STRING"] = None
        if ids and not was:  # a new physical name, so that no dropped column's values come back
            notes |= {
                "delta.columnMapping.id": next(ids),
                "delta.columnMapping.physicalName": f"col-{uuid.uuid4()}",
            }
        fields.append(
            {
                "name": column.name,
                "type": _type(column.type, was.get("type"), ids),
                "nullable": column.nullable,
                "metadata": {key: value for key, value in notes.items() if value is not None},
            }
        )
    return {"type": "struct", "fields": fields}


def _type(kind: DataType, old: Any, ids: Iterator[int] | None) -> Any:
    was = old if isinstance(old, dict) and old["type"] == kind.name else {}
    if isinstance(kind, Struct):
        return _struct(kind.fields, was.get("fields", []), ids)
    if isinstance(kind, Array):
        element = _type(kind.element, was.get("elementType"), ids)
        return {"type": "array", "containsNull": True, **was, "elementType": element}
    if isinstance(kind, Map):
        key, value = (
            _type(kind.key, was.get("keyType"), ids),
            _type(kind.value, was.get("valueType"), ids),
        )
        return {"type": "map", "valueContainsNull": True, **was, "keyType": key, "valueType": value}
    return _SPARK_NAMES.get(kind.name) or stored(kind).text
