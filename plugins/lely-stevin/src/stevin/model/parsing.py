"""Types from their SQL text, and columns from Spark's JSON."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from lely.errors import did_you_mean
from stevin.model.sqltext import Cursor, SqlSyntaxError
from stevin.model.types import (
    ANY_SRID,
    NUMBERS,
    TEXTS,
    TIMES,
    Array,
    Column,
    DataType,
    Identity,
    Map,
    Scalar,
    Struct,
    renaming,
)

MAX_DEPTH = 40
SCALARS = (
    *NUMBERS,
    *TEXTS,
    *TIMES,
    "boolean",
    "binary",
    "variant",
    "void",
    "geography",
    "geometry",
)
_ALIASES = {
    "byte": "tinyint",
    "short": "smallint",
    "integer": "int",
    "long": "bigint",
    "real": "float",
    "dec": "decimal",
    "numeric": "decimal",
    "bool": "boolean",
    "timestamp_ltz": "timestamp",
}


@lru_cache(maxsize=4096)
def parse_type(text: str) -> DataType:
    """Raises `SqlSyntaxError`, which is a `ValueError`."""
    cursor = Cursor(text)
    found = read_type(cursor)
    cursor.end()
    return found


def read_type(cursor: Cursor, depth: int = 0) -> DataType:
    start = cursor.next.start
    if depth > MAX_DEPTH:
        raise SqlSyntaxError(f"a type is nested more than {MAX_DEPTH} levels deep", start)
    if cursor.accept("STRUCT"):
        return Struct(cursor.listed(lambda: _field(cursor, depth + 1), "<>"))
    if cursor.sees("ARRAY") or cursor.sees("MAP"):
        kind, arity = (Array, 1) if cursor.name().lower() == "array" else (Map, 2)
        inner = cursor.listed(lambda: read_type(cursor, depth + 1), "<>")
        if len(inner) != arity:
            raise SqlSyntaxError("write array<type> or map<key, value>", start)
        return kind(*inner)
    if not cursor.next.is_name:
        raise cursor.error("a type")
    if cursor.accept("INTERVAL"):
        return _interval(cursor)
    name = cursor.name().lower()
    if name in ("geography", "geometry") and cursor.accept("( ANY )"):
        return Scalar(name, ANY_SRID)
    name = _ALIASES.get(name, name)
    if name not in SCALARS:
        raise SqlSyntaxError(f"unknown type '{name}'. {did_you_mean(name, SCALARS) or ''}", start)
    size = cursor.listed(cursor.integer) if cursor.sees("(") else ()
    if name == "decimal" and len(size) < 2:
        size = (*(size or (10,)), 0)
    if rule := _broken_size_rule(name, size):
        raise SqlSyntaxError(rule, start)
    collation = cursor.path()[-1].upper() if name in TEXTS and cursor.accept("COLLATE") else None
    if collation and not (collation.isascii() and collation.isidentifier()):
        raise SqlSyntaxError(f"'{collation}' is no collation", start)
    return Scalar(name, *size, collation=None if collation == "UTF8_BINARY" else collation)


def _interval(cursor: Cursor) -> Scalar:
    for units in (("YEAR", "MONTH"), ("DAY", "HOUR", "MINUTE", "SECOND")):
        for at, first in enumerate(units):
            if cursor.accept(first):
                last = [f"TO {unit}" for unit in units[at + 1 :] if cursor.accept(f"TO {unit}")]
                return Scalar(" ".join(["INTERVAL", first, *last]).lower())
    raise cursor.error("the interval's units, such as DAY TO SECOND")


def _broken_size_rule(name: str, size: tuple[int, ...]) -> str | None:
    if name == "decimal":
        fits = len(size) == 2 and 0 <= size[1] <= size[0] and 1 <= size[0] <= 38
        return None if fits else "decimal(p,s) takes p from 1 to 38, and s from 0 to p"
    if name in ("char", "varchar", "geography", "geometry"):
        return None if len(size) == 1 and size[0] >= 0 else f"write {name}(n)"
    return f"{name} takes no size" if size else None


def _field(cursor: Cursor, depth: int) -> Column:
    name = cursor.name()
    cursor.accept(":")
    kind = read_type(cursor, depth)
    nullable = not cursor.accept("NOT NULL")
    comment = cursor.string() if cursor.accept("COMMENT") else None
    former_names = []
    while cursor.accept("RENAMED FROM"):
        former_names.append(cursor.name())
    return Column(name, kind, nullable, comment or None, **renaming(former_names))


def spark_column(field: Mapping[str, Any]) -> Column:
    """A field of a Delta schema, or a column's `type_json` in Unity Catalog."""
    notes = field.get("metadata") or {}
    identity = None
    if "delta.identity.start" in notes:
        identity = Identity(
            not notes.get("delta.identity.allowExplicitInsert"),
            int(notes["delta.identity.start"]),
            int(notes.get("delta.identity.step", 1)),
        )
    kind = _spark_type(field["type"])
    if sized := notes.get("__CHAR_VARCHAR_TYPE_STRING"):
        kind = with_texts_of(kind, parse_type(sized))
    return Column(
        field["name"],
        kind,
        field.get("nullable", True),
        notes.get("comment") or None,
        identity=identity,
        generated=notes.get("delta.generationExpression"),
        default=notes.get("CURRENT_DEFAULT"),
    )


def _spark_type(kind: Any) -> DataType:
    if isinstance(kind, str):
        return parse_type(kind)
    if kind["type"] == "array":
        return Array(_spark_type(kind["elementType"]))
    if kind["type"] == "map":
        return Map(_spark_type(kind["keyType"]), _spark_type(kind["valueType"]))
    return Struct(map(spark_column, kind["fields"]))


def with_texts_of(plain: DataType, exact: DataType) -> DataType:
    """Delta stores every text as `string`. This gives each its length and collation back."""
    if plain.name == "string" and exact.name in TEXTS:
        return exact
    known = {child.name.lower(): child.type for child in exact.children}
    return plain.holding(
        Column(
            c.name, with_texts_of(c.type, known.get(c.name.lower(), c.type)), c.nullable, c.comment
        )
        for c in plain.children
    )
