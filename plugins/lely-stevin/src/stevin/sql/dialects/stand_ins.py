"""What Spark with Delta has no place for, as properties and CHECKs that stay with the object.

Tags and keys are properties, and are not enforced. NOT NULL can be said only when a table is
made, so from then on it is a CHECK, which Delta enforces in the same way.
"""

from collections.abc import Iterator, Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from stevin.model.evolution import in_order
from stevin.model.relations import Check, Key, Ref, Relation, Schema, Table, View
from stevin.model.sqltext import dotted, quote, same_expression
from stevin.model.state import digest
from stevin.model.types import Path, altered, folded, walk

R = TypeVar("R", Table, View)

_KEPT = "deltaplan.kept."
#: The number is the version of this format.
_PREFIX = f"{_KEPT}1."
_KEY = f"{_PREFIX}key."
_SCHEMA_TAG = f"{_PREFIX}hex."
_SCHEMA_COMMENT = f"{_PREFIX}hexComment"


def tag_properties(ref: Ref, column: str | None, tags: Mapping[str, str | None]) -> dict[str, str]:
    if ref.kind == "schema":  # Spark lists a schema's properties unquoted, and redacts some
        return {_SCHEMA_TAG + k.encode().hex(): (v or "").encode().hex() for k, v in tags.items()}
    return {_tag_prefix(column) + key: value or "" for key, value in tags.items()}


def _tag_prefix(column: str | None) -> str:
    return f"{_PREFIX}column.{quote(column.lower())}." if column else f"{_PREFIX}tag."


def key_property(key: Key) -> dict[str, str]:
    return {_KEY + key.name.lower(): msgspec.json.encode(key).decode()}


def kept_properties(relation: Relation) -> dict[str, str]:
    """All that stand for the object's tags and keys."""
    properties = tag_properties(relation.ref, None, relation.tags)
    if isinstance(relation, Table):
        for column in relation.columns:
            properties |= tag_properties(relation.ref, column.name, column.tags)
        for constraint in relation.constraints:
            if not isinstance(constraint, Check):
                properties |= key_property(constraint)
    return properties


def not_null_check(path: Path) -> Check:
    return Check(f"deltaplan_not_null_{digest(folded(path))[:8]}", f"{dotted(path)} IS NOT NULL")


def checked_paths(table: Table) -> Iterator[Path]:
    """The columns and fields whose NOT NULL is a CHECK, in a table as Delta holds it."""
    checks = {c.name: c.expression for c in table.constraints if isinstance(c, Check)}
    for path, _ in walk(table.columns) if checks else ():
        check = not_null_check(path)
        if check.name in checks and same_expression(check.expression, checks[check.name]):
            yield path


def schema_comment_property(comment: str | None) -> dict[str, str]:
    return {_SCHEMA_COMMENT: (comment or "").encode().hex()}


def schema_with(schema: Schema, properties: Mapping[str, str]) -> Schema:
    """With the tags, and any comment, that its properties hold."""

    def text(digits: str | None) -> str:
        return bytes.fromhex(digits or "").decode()

    if _SCHEMA_COMMENT in properties:
        schema = replace(schema, comment=text(properties[_SCHEMA_COMMENT]) or None)
    tags = _under(_SCHEMA_TAG, properties)
    return replace(schema, tags={text(key): text(value) for key, value in tags.items()})


def without_stand_ins(stored: R) -> R:
    """The definition that a stored one stands for. Raises `ValueError` if that is not known."""
    properties = stored.properties
    for name in properties:
        if name.startswith(_KEPT) and not name.startswith(_PREFIX):
            raise ValueError(f"a later stevin wrote its property {name}")
    relation = replace(
        stored,
        tags=_under(_tag_prefix(None), properties),
        properties={k: v for k, v in properties.items() if not k.startswith(_KEPT)},
    )
    if isinstance(relation, View):
        return relation
    return _with_table_parts(relation, properties)


def _with_table_parts(relation: Table, properties: Mapping[str, str | None]) -> Table:
    columns = relation.columns
    if any(name.startswith(f"{_PREFIX}column.") for name in properties):
        columns = tuple(replace(c, tags=_under(_tag_prefix(c.name), properties)) for c in columns)
    hidden = set()
    for path in checked_paths(relation):
        columns = altered(columns, path, nullable=False)
        hidden.add(not_null_check(path).name)
    keys = [msgspec.json.decode(text or "", type=Key) for text in _under(_KEY, properties).values()]
    checks = [check for check in relation.constraints if check.name not in hidden]
    return replace(relation, columns=columns, constraints=in_order((*checks, *keys)))


def _under(prefix: str, properties: Mapping[str, str | None]) -> dict[str, str | None]:
    return {k.removeprefix(prefix): v for k, v in properties.items() if k.startswith(prefix)}
