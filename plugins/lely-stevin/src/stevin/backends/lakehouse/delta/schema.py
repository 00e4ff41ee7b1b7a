"""A table's columns as the log holds them: Spark's JSON, with what each field's metadata says."""

import copy
import uuid
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from stevin.backends.lakehouse.delta.log import Json
from stevin.model import operations as op
from stevin.model.parsing import parse_type
from stevin.model.types import Array, Column, DataType, Map, Path, Struct, stored, walk

FIELD_ID = "delta.columnMapping.id"
PHYSICAL_NAME = "delta.columnMapping.physicalName"
_SIZED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"
_TYPE_CHANGES = "delta.typeChanges"
_SPARK_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}
#: The parts of an array or a map: their names in a path, and their keys in the JSON.
_PARTS = {"element": "elementType", "key": "keyType", "value": "valueType"}


def physical_name(field: Json, is_mapped: bool) -> str:
    name: str = field["name"]
    return (field.get("metadata") or {}).get(PHYSICAL_NAME, name) if is_mapped else name


def every_field(kind: Any) -> Iterator[Json]:
    """Of a list of fields or of a type, at any depth, parents first."""
    if isinstance(kind, list):
        for field in kind:
            yield field
            yield from every_field(field["type"])
    elif isinstance(kind, dict):
        for key in ("fields", *_PARTS.values()):
            yield from every_field(kind.get(key))


def with_mapping(fields: list[Json]) -> tuple[list[Json], int]:
    """The fields with column mapping switched on, and the last ID. Files keep their names."""
    mapped, last_id = copy.deepcopy(fields), 0
    for last_id, field in enumerate(every_field(mapped), 1):
        mapping = {FIELD_ID: last_id, PHYSICAL_NAME: field["name"]}
        field["metadata"] = (field.get("metadata") or {}) | mapping
    return mapped, last_id


def following(fields: list[Json], operations: Iterable[op.Operation]) -> list[Json]:
    """The fields under the names that the operations leave them, without those that are dropped."""
    columns = {field["name"].lower(): field for field in fields}

    def take(path: Path, new_name: str | None) -> None:
        if len(path) == 1:
            if (field := columns.pop(path[0].lower(), None)) and new_name:
                columns[new_name.lower()] = field | {"name": new_name}
        elif column := columns.get(path[0].lower()):
            columns[path[0].lower()] = column | {"type": _moved(column["type"], path[1:], new_name)}

    for operation in operations:
        if isinstance(operation, op.RenameColumn):
            take(operation.path, operation.to)
        elif isinstance(operation, op.DropColumns):
            for path in operation.paths:
                take(path, None)
    return list(columns.values())


def _moved(kind: Any, path: Path, new_name: str | None) -> Any:
    if not isinstance(kind, dict):
        return kind
    if kind["type"] != "struct":
        key = _PARTS[path[0].lower()]
        return kind | {key: _moved(kind[key], path[1:], new_name)}
    fields = []
    for field in kind["fields"]:
        if field["name"].lower() != path[0].lower():
            fields.append(field)
        elif path[1:]:
            fields.append(field | {"type": _moved(field["type"], path[1:], new_name)})
        elif new_name:
            fields.append(field | {"name": new_name})
    return kind | {"fields": fields}


class FieldWriter:
    """Turns columns into fields. Each keeps the metadata of the old field of its name."""

    def __init__(self, last_id: int | None, *, files_stay: bool) -> None:
        """`last_id` is None without column mapping. If the files stay, a new type is a widening."""
        self.last_id, self._files_stay = last_id, files_stay
        self._ids = count((last_id or 0) + 1)

    def fields(self, columns: Iterable[Column], old: list[Json]) -> list[Json]:
        known = {field["name"].lower(): field for field in old}
        return [self._field(column, known.get(column.name.lower())) for column in columns]

    def _field(self, column: Column, old: Json | None) -> Json:
        metadata = dict((old or {}).get("metadata") or {})
        if old is None and self.last_id is not None:
            # A new physical name, so that no dropped column's values come back.
            self.last_id = next(self._ids)
            metadata |= {FIELD_ID: self.last_id, PHYSICAL_NAME: f"col-{uuid.uuid4()}"}
        kind = self._type(column.type, old and old["type"])
        metadata |= {
            "comment": column.comment,
            "delta.generationExpression": column.generated,
            "CURRENT_DEFAULT": column.default,
        }
        if _SIZED_TYPE in metadata:  # Spark takes the whole type from this, so it must follow
            is_sized = any(inner.type.name in ("char", "varchar") for _, inner in walk([column]))
            metadata[_SIZED_TYPE] = column.type.sql(bare=True) if is_sized else None
        if old and self._files_stay and (changes := list(_type_changes(old["type"], kind))):
            metadata[_TYPE_CHANGES] = [*metadata.get(_TYPE_CHANGES, ()), *changes]
        return {
            "name": column.name,
            "type": kind,
            "nullable": column.nullable,
            "metadata": {key: value for key, value in metadata.items() if value is not None},
        }

    def _type(self, kind: DataType, old: Any) -> Any:
        was = old if isinstance(old, dict) and old["type"] == kind.name else {}
        if isinstance(kind, Struct):
            return {"type": "struct", "fields": self.fields(kind.fields, was.get("fields", []))}
        if isinstance(kind, Array | Map):
            nulls = "containsNull" if isinstance(kind, Array) else "valueContainsNull"
            parts = {_PARTS[child.name]: child.type for child in kind.children}
            inner = {key: self._type(part, was.get(key)) for key, part in parts.items()}
            return {"type": kind.name, **inner, nulls: was.get(nulls, True)}
        if isinstance(old, str) and parse_type(old) == stored(kind):
            return old
        return _SPARK_NAMES.get(kind.name) or stored(kind).text


def _type_changes(old: Any, new: Any, path: Path = ()) -> Iterator[Json]:
    """A struct's fields record their own."""
    if isinstance(new, str):
        if old != new:
            change = {"fromType": old, "toType": new}
            yield change | ({"fieldPath": ".".join(path)} if path else {})
        return
    for name, key in _PARTS.items():
        if key in new:
            yield from _type_changes(old[key], new[key], (*path, name))


def has_type_changes(fields: list[Json]) -> bool:
    return any(_TYPE_CHANGES in (field.get("metadata") or {}) for field in every_field(fields))


def translated(fields: list[Json], path: Iterable[str], *, to_physical: bool) -> list[str]:
    """A path through structs, from the names that users see to those in files, or back."""
    names = []
    for name in path:
        field = {physical_name(one, not to_physical).lower(): one for one in fields}[name.lower()]
        names.append(physical_name(field, to_physical))
        fields = field["type"].get("fields", []) if isinstance(field["type"], dict) else []
    return names
