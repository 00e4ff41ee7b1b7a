"""A table's fields as Arrow has them, and a file's columns brought into that form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]

from stevin.backends.lakehouse.delta.log import Json
from stevin.backends.lakehouse.delta.schema import FIELD_ID, physical_name
from stevin.errors import BackendError
from stevin.model.state import COLUMN_MAPPING

VARIANT = pa.struct([("value", pa.binary()), ("metadata", pa.binary())])
#: The types whose values are proven to come through a rewrite. Decimals are too.
_SCALARS = {
    "boolean": pa.bool_(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
    "variant": VARIANT,
    "void": pa.null(),  # only read
}
_PARQUET_ID = b"PARQUET:field_id"


class UnprovenFile(BackendError):
    """A file holds something that would not be read here as Spark reads it."""


@dataclass(frozen=True)
class TableSchema:
    """Every Arrow field may be NULL, as in the files that Spark writes."""

    fields: list[Json]
    partition_columns: list[str]
    #: `none`, `name` or `id`.
    mapping: str

    @classmethod
    def of(cls, metadata: Json, fields: list[Json]) -> "TableSchema":
        mapping = (metadata.get("configuration") or {}).get(COLUMN_MAPPING, "none").lower()
        return cls(fields, metadata.get("partitionColumns") or [], mapping)

    @cached_property
    def partition_fields(self) -> list[Json]:
        by_name = {field["name"].lower(): field for field in self.fields}
        return [by_name[name.lower()] for name in self.partition_columns]

    @cached_property
    def data_fields(self) -> list[Json]:
        return [field for field in self.fields if field not in self.partition_fields]

    @cached_property
    def logical(self) -> Any:
        return pa.schema((field["name"], arrow_type(field["type"])) for field in self.fields)

    @cached_property
    def physical(self) -> Any:
        """As a data file has it."""
        return pa.schema(_arrow_field(field, self.mapping != "none") for field in self.data_fields)

    def physical_name(self, field: Json) -> str:
        return physical_name(field, self.mapping != "none")

    def positions(self, fields: list[Json], in_file: Any) -> list[int | None]:
        """Where each field is among a file's fields. A field that was added later is nowhere."""
        if self.mapping == "id":
            ids = {(f.metadata or {}).get(_PARQUET_ID): at for at, f in enumerate(in_file)}
            if set(ids) == {None}:
                raise UnprovenFile("has no field IDs, and the table maps its columns by them")
            return [ids.get(str(field["metadata"][FIELD_ID]).encode()) for field in fields]
        names = {field.name.lower(): at for at, field in enumerate(in_file)}
        return [names.get(self.physical_name(field).lower()) for field in fields]

    def conformed(self, array: Any, kind: Any) -> Any:
        """A file's array, as the table's type says it is."""
        target = arrow_type(kind)
        if pa.types.is_dictionary(array.type):
            array = array.dictionary_decode()
        if pa.types.is_null(array.type):
            return pa.nulls(len(array), target)
        if pa.types.is_struct(target) and pa.types.is_struct(array.type):
            return self._conformed_struct(array, kind, target)
        if pa.types.is_map(target) and pa.types.is_map(array.type):
            parts = zip((array.keys, array.items), ("keyType", "valueType"), strict=True)
            entries = [self.conformed(part, kind[key]) for part, key in parts]
            fields = [target.key_field, target.item_field]
            return _holding(array, target, pa.StructArray.from_arrays(entries, fields=fields))
        if pa.types.is_list(target) and _family(array.type) == "list":
            array = array.cast(pa.list_(array.type.value_field))
            return _holding(array, target, self.conformed(array.values, kind["elementType"]))
        if array.type != target and (_family(array.type), _family(target)) not in _READ_AS:
            raise UnprovenFile(f"holds {array.type} where the table has {target}")
        if pa.types.is_integer(array.type) and pa.types.is_decimal(target):
            array = array.cast(pa.decimal128(20, 0))  # Arrow asks for room by type, not by value
        return array.cast(target)

    def _conformed_struct(self, array: Any, kind: Any, target: Any) -> Any:
        if kind == "variant":
            if {field.name for field in array.type} != {"value", "metadata"}:
                raise UnprovenFile("holds a shredded variant")
            children = [array.field(field.name).cast(field.type) for field in target]
        else:
            positions = self.positions(kind["fields"], array.type)
            children = [
                pa.nulls(len(array), arrow_type(field["type"]))
                if position is None
                else self.conformed(array.field(position), field["type"])
                for field, position in zip(kind["fields"], positions, strict=True)
            ]
        mask = array.is_null() if array.null_count else None
        return pa.StructArray.from_arrays(children, fields=list(target), mask=mask)


def arrow_type(kind: Any, is_mapped: bool = False) -> Any:
    if isinstance(kind, str):
        if kind.startswith("decimal("):
            return pa.decimal128(*map(int, kind[8:-1].split(",")))
        if kind not in _SCALARS:
            raise BackendError(f"a lakehouse cannot read or write values of the type {kind}")
        return _SCALARS[kind]
    if kind["type"] == "array":
        return pa.list_(arrow_type(kind["elementType"], is_mapped))
    if kind["type"] == "map":
        return pa.map_(*(arrow_type(kind[key], is_mapped) for key in ("keyType", "valueType")))
    return pa.struct(_arrow_field(field, is_mapped) for field in kind["fields"])


def _arrow_field(field: Json, is_mapped: bool) -> Any:
    metadata = {_PARQUET_ID: str(field["metadata"][FIELD_ID])} if is_mapped else None
    kind = arrow_type(field["type"], is_mapped)
    return pa.field(physical_name(field, is_mapped), kind, metadata=metadata)


def _holding(array: Any, target: Any, values: Any) -> Any:
    """The same lists or maps, over other values."""
    buffers = array.buffers()[:2]
    return pa.Array.from_buffers(
        target, len(array), buffers, offset=array.offset, children=[values]
    )


_FAMILIES = ("list", "string", "binary", "decimal", "timestamp", "date", "int", "float", "double")
#: What a file may hold, for what the table has. The cast between them fails if it loses anything.
_READ_AS = {
    *((family, family) for family in _FAMILIES),
    *(("int", wider) for wider in ("double", "decimal")),
    ("float", "double"),
    ("date", "timestamp"),
    ("binary", "string"),
    ("string", "binary"),
}


def _family(kind: Any) -> str:
    name = str(kind).partition("<")[0]
    return next((family for family in _FAMILIES if family in name), name)
