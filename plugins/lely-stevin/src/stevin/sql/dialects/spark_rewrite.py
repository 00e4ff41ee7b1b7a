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
from stevin.model.types import STRING, TEXTS, Column, DataType, everywhere, walk

#: By column, in lower case: its metadata in the table's log.
StoredMetadata = Mapping[str, Mapping[str, Any]]

_JSON_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}
_SIZED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"
#: These describe the old files.
_OUTDATED = ("delta.columnMapping.", "delta.typeChanges", "EXISTS_DEFAULT")


def rewrite_query(rewrite: op.Rewrite, stored: StoredMetadata) -> str:
    """`stored` adds what no spec says, such as the last number that an identity gave out."""
    expressions = {c.column.lower(): c.expression for c in rewrite.conversions}
    fields, values = [], []
    for column in rewrite.table.columns:
        name = column.name.lower()
        fields.append(_field(column, stored.get(name, {})))
        values.append(_value(column, expressions.get(name)))
    row = {"type": "struct", "fields": fields}
    schema = json.dumps({"type": "array", "elementType": row, "containsNull": True})
    return (
        f"SELECT inline(from_json('[]', {literal(schema)}))\n"
        "UNION ALL SELECT\n  " + ",\n  ".join(values) + f"\nFROM {full_name(rewrite.table.name)}"
    )


def _value(column: Column, expression: str | None) -> str:
    if expression is None:
        return quote(column.name)
    if column.type.children:  # this gives the fields their comments
        expression = f"CAST({expression} AS {_nullable(_unsized(column)).sql()})"
    return f"{expression} AS {quote(column.name)}"


def _field(column: Column, stored: Mapping[str, Any]) -> dict[str, Any]:
    is_sized = any(inner.type.name in ("char", "varchar") for _, inner in walk([column]))
    metadata = {key: value for key, value in stored.items() if not key.startswith(_OUTDATED)}
    metadata |= {
        "comment": column.comment,
        "CURRENT_DEFAULT": column.default,
        "delta.generationExpression": column.generated,
        _SIZED_TYPE: _nullable(column).sql() if is_sized else None,
    }
    if identity := column.identity:
        metadata |= {
            "delta.identity.start": identity.start,
            "delta.identity.step": identity.increment,
            "delta.identity.allowExplicitInsert": not identity.always,
        }
    # from_json refuses some nested types. In a union, void becomes the other branch's type.
    kind = "void" if column.type.children else _unsized(column).type.sql()
    return {
        "name": column.name,
        "type": _JSON_NAMES.get(kind, kind),
        "nullable": True,
        "metadata": {key: value for key, value in metadata.items() if value is not None},
    }


def _unsized(column: Column) -> Column:
    return everywhere(column, lambda c: replace(c, type=STRING) if c.type.name in TEXTS else c)


def _nullable(column: Column) -> DataType:
    return everywhere(column, lambda c: replace(c, nullable=True)).type
