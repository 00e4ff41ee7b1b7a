"""The query of a replace on Spark that keeps each column's comment, default and generation.

CREATE OR REPLACE … AS SELECT takes no column list. Delta keeps all of these in a column's
metadata, which it takes from the query, and a union has the metadata of its first branch. So that
branch has no rows and only describes the columns.
"""

import json
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from stevin.model import operations as op
from stevin.model.sqltext import full_name, literal, quote
from stevin.model.types import STRING, TEXTS, Array, Column, DataType, Map, Struct, everywhere, walk

#: By column, in lower case: its metadata in the table's log.
StoredMetadata = Mapping[str, Mapping[str, Any]]

_JSON_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}
_SIZED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"
#: These describe the old files.
_OUTDATED = ("delta.columnMapping.", "delta.typeChanges", "EXISTS_DEFAULT")


def rewrite_query(rewrite: op.Rewrite, stored: StoredMetadata) -> str:
    """`stored` adds what no spec says, such as the last number that an identity gave out."""
    columns = rewrite.table.columns
    fields = [_field(c, stored.get(c.name.lower(), {})) for c in columns if _fits_json(c)]
    row = {"type": "struct", "fields": fields}
    schema = literal(json.dumps({"type": "array", "elementType": row, "containsNull": True}))
    described = ", ".join(quote(c.name) if _fits_json(c) else _commented_null(c) for c in columns)
    new = {c.column.lower(): f"{c.expression} AS " for c in rewrite.conversions}
    values = ",\n  ".join(new.get(c.name.lower(), "") + quote(c.name) for c in columns)
    return (
        f"SELECT {described} FROM inline(from_json('[]', {schema}))\n"
        f"UNION ALL SELECT\n  {values}\nFROM {full_name(rewrite.table.name)}"
    )


def keeps_definition(column: Column) -> bool:
    """Where JSON cannot describe a column, a cast does, which can say only comments."""
    is_plain = not (column.default or column.generated) and _unsized(column) == column
    return is_plain or _fits_json(column)


def as_queried(column: Column) -> Column:
    """All that a query's schema can say of a column."""
    return everywhere(
        column, lambda c: replace(c, nullable=True, renamed_from=None, using=None, tags={})
    )


def _fits_json(column: Column) -> bool:
    """from_json refuses a map whose keys are not text."""
    maps = (inner.type for _, inner in walk([column]) if isinstance(inner.type, Map))
    return all(kind.key.name in TEXTS for kind in maps)


def _commented_null(column: Column) -> str:
    holder = Struct([replace(as_queried(column), name="value")])
    return f"CAST(NULL AS {holder.sql()}).value AS {quote(column.name)}"


def _field(column: Column, stored: Mapping[str, Any]) -> dict[str, Any]:
    metadata = {key: value for key, value in stored.items() if not key.startswith(_OUTDATED)}
    metadata |= {
        "comment": column.comment,
        "CURRENT_DEFAULT": column.default,
        "delta.generationExpression": column.generated,
        _SIZED_TYPE: None if _unsized(column) == column else column.type.sql(bare=True),
    }
    if identity := column.identity:
        metadata |= {
            "delta.identity.start": identity.start,
            "delta.identity.step": identity.increment,
            "delta.identity.allowExplicitInsert": not identity.always,
        }
    return {
        "name": column.name,
        "type": _json_type(_unsized(column).type),
        "nullable": True,
        "metadata": {key: value for key, value in metadata.items() if value is not None},
    }


def _json_type(kind: DataType) -> object:
    if isinstance(kind, Struct):
        return {"type": "struct", "fields": [_field(field, {}) for field in kind.fields]}
    if isinstance(kind, Array):
        return {"type": "array", "elementType": _json_type(kind.element), "containsNull": True}
    if isinstance(kind, Map):
        types = {"keyType": _json_type(kind.key), "valueType": _json_type(kind.value)}
        return {"type": "map", **types, "valueContainsNull": True}
    return _JSON_NAMES.get(kind.name, kind.sql())


def _unsized(column: Column) -> Column:
    return everywhere(column, lambda c: replace(c, type=STRING) if c.type.name in TEXTS else c)
