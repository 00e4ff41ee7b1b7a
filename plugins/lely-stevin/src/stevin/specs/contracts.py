"""A table from a data contract in the Open Data Contract Standard, version 3."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lely.errors import ConfigError, LelyError, did_you_mean
from lely.toolkit.documents import (
    Anything,
    Boolean,
    Integer,
    ListOf,
    Node,
    Shape,
    Text,
    load_yaml,
    read,
    shape_of,
)
from lely.toolkit.files import shown
from stevin.model import relations as model
from stevin.model.parsing import MAX_DEPTH, parse_type
from stevin.model.sqltext import literal, quote
from stevin.model.types import NUMBERS, Array, Column, DataType, Struct

_NODE, _TEXT = shape_of(Node), Text()
_LOGICAL_TYPES = {
    "string": "string",
    "integer": "bigint",
    "number": "double",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "time": "string",
}
_PRIVILEGES = {"read": ("SELECT",), "write": ("MODIFY", "SELECT")}
_ONLY_ON_COLUMNS = ("enum", "relationships", "classification", "tags", "primaryKey", "partitioned")


class _Part:
    """A mapping in a contract. The standard has many more keys than a table needs."""

    def __init__(self, node: Node, warnings: list[LelyError]) -> None:
        if not isinstance(node.value, dict):
            raise node.error("expected a mapping")
        self.node, self.warnings = node, warnings
        self.spellings = {re.sub(r"[ _-]", "", key).lower(): key for key in node.value}

    def warn(self, message: str, suggestion: str | None = None) -> None:
        self.warnings.append(self.node.error(message, suggestion))

    def get(self, key: str, shape: Shape = _TEXT) -> Any:
        found = self.node.value.get(key)
        if found is None and (typed := self.spellings.get(key.lower())):
            place = self.node.value[typed].key_place
            raise ConfigError(f"the standard spells this key '{key}'", place=place)
        return None if found is None or found.value is None else read(shape, found)

    def parts(self, key: str) -> list["_Part"]:
        return [_Part(node, self.warnings) for node in self.get(key, ListOf(_NODE)) or ()]

    def texts(self, key: str) -> tuple[str, ...]:
        """One text, or a list of them."""
        is_list = isinstance(self.get(key, Anything()), list)
        return tuple(self.get(key, ListOf(Text())) if is_list else filter(None, [self.get(key)]))

    @property
    def name(self) -> str:
        if not (name := self.get("physicalName") or self.get("name")):
            raise self.node.error("'name' is required")
        return str(name)

    def child(self, key: str, called: str) -> "_Part | None":
        keys = ("physicalName", "name", "id")
        found = (
            p for k in keys for p in self.parts(key) if (p.get(k) or "").lower() == called.lower()
        )
        return next(found, None)

    def ordered(self, flag: str, position: str) -> tuple[str, ...]:
        """The names of the properties that have the flag."""
        flagged = [it for it in self.parts("properties") if it.get(flag, Boolean())]
        return tuple(
            it.name for it in sorted(flagged, key=lambda it: it.get(position, Integer()) or 0)
        )


def contract_table(
    path: Path,
    name: str,
    port: str | None,
    roles: Mapping[str, Sequence[str]] | None,
    warnings: list[LelyError],
) -> model.Table:
    """`roles` gives each role's principals. Without it, the contract's roles grant nothing."""
    contract = _Part(load_yaml(path), warnings)
    if not re.match(r"v?3\.[0-2]\b", version := contract.get("apiVersion") or ""):
        raise contract.node.error(f"expected an apiVersion from v3.0 to v3.2, found '{version}'")
    objects = contract.parts("schema")
    own = contract.child("schema", port or name.rpartition(".")[2])
    if not (own := own or (objects[0] if len(objects) == 1 and not port else None)):
        hint = did_you_mean(port or "", (it.name for it in objects))
        problem = f"has no object '{port}'" if port else "has not just one object, so give `port`"
        raise ConfigError(f"{shown(path)} {problem}", suggestion=hint)
    key = own.ordered("primaryKey", "primaryKeyPosition")
    if not (properties := own.parts("properties")):
        raise own.node.error(f"{own.name} has no properties")
    columns = tuple(_column(it, it.name in key) for it in properties)
    return model.Table(
        name=name,
        comment=own.get("description") or None,
        tags=_tags(own),
        columns=columns,
        partitioned_by=own.ordered("partitioned", "partitionKeyPosition") or None,
        constraints=(
            *([model.PrimaryKey(key)] if key else []),
            *filter(None, map(_allowed_values, properties, columns)),
            *dict.fromkeys(_foreign_keys(contract, own, name)),
        ),
        grants={} if roles is None else _grants(contract, roles),
    )


def _column(part: _Part, in_key: bool) -> Column:
    nullable = not (in_key or part.get("required", Boolean()))
    comment = part.get("description") or None
    return Column(part.name, _type(part), nullable, comment, tags=_tags(part))


def _type(part: _Part, depth: int = 0, in_array: bool = False) -> DataType:
    """A physical type of another system, such as `uuid`, gives way to the logical one."""
    if depth > MAX_DEPTH:
        raise part.node.error(f"a type is nested more than {MAX_DEPTH} levels deep")
    physical, logical = part.get("physicalType"), (part.get("logicalType") or "").lower()
    for key in _ONLY_ON_COLUMNS if depth else ():
        if part.get(key, Anything()):
            part.warn(f"`{key}` is left out here: only a whole column can have that")
    try:
        found = parse_type(physical or "")
    except ValueError:
        found = _logical_type(part, logical, depth, in_array)
        if physical and not found.children:
            part.warn(f"'{physical}' is no type of Databricks, so this is a {found.text}")
    else:
        if found.name == "decimal" and "(" not in physical and logical != "integer":
            part.warn(f"'{physical}' is {found.text}, with no fractions", "Write decimal(p,s).")
    return found


def _logical_type(part: _Part, logical: str, depth: int, in_array: bool) -> DataType:
    if items := part.get("items", _NODE):
        return Array(_type(_Part(items, part.warnings), depth + 1, True))
    if fields := part.parts("properties"):
        return Struct(
            Column(
                it.name,
                _type(it, depth + 1, in_array),
                in_array or not it.get("required", Boolean()),
                it.get("description") or None,
            )
            for it in fields
        )
    if logical not in _LOGICAL_TYPES:
        raise part.node.error(
            f"'{part.get('physicalType') or logical}' is not enough to tell this property's type",
            "Give it a physicalType of Databricks, or a logicalType with its items or properties.",
        )
    return parse_type(_LOGICAL_TYPES[logical])


def _tags(part: _Part) -> dict[str, str]:
    tags: dict[str, str] = {}
    for key, _, value in (map(str.strip, tag.partition(":")) for tag in part.texts("tags")):
        if tags.setdefault(key, value) != value:
            raise part.node.error(f"the tag '{key}' has two values, and can hold one")
    classification = part.get("classification")
    return tags | ({"classification": classification} if classification else {})


def _allowed_values(part: _Part, made: Column) -> model.Check | None:
    entries = part.get("enum", ListOf(_NODE)) or ()
    texts = [
        _Part(it, part.warnings).get("value") if isinstance(it.value, dict) else it.text
        for it in entries
    ]
    is_number = made.type.name in NUMBERS
    values = [
        text if is_number and re.fullmatch(r"-?\d+(\.\d+)?", text) else literal(text)
        for text in texts
        if text is not None
    ]
    if not values:
        return None
    column, name = quote(part.name), re.sub(r"\W", "_", part.name).lower()
    return model.Check(f"{name}_enum", f"{column} IS NULL OR {column} IN ({', '.join(values)})")


def _foreign_keys(contract: _Part, own: _Part, table: str) -> Iterator[model.ForeignKey]:
    """Databricks lets a foreign key refer only to a whole primary key. Others get a warning."""
    links = [(link.texts("from"), link.texts("to"), link) for link in own.parts("relationships")]
    links += [
        ((f"{own.name}.{it.name}",), (to,), link)
        for it in own.parts("properties")
        for link in it.parts("relationships")
        for to in link.texts("to") or ("",)
    ]
    for sources, targets, link in links:
        if not sources or len(sources) != len(targets):
            raise link.node.error("`from` and `to` name the same number of properties, one or more")
        try:
            yield _foreign_key(contract, own, table, sources, targets)
        except ValueError as why:
            link.warn(f"this relationship gives no foreign key: {why}")


def _foreign_key(
    contract: _Part, own: _Part, table: str, sources: Sequence[str], targets: Sequence[str]
) -> model.ForeignKey:
    children, columns = zip(*(_referred(contract, text) for text in sources), strict=True)
    parents, theirs = zip(*(_referred(contract, text) for text in targets), strict=True)
    parent = parents[0]
    if {it.name for it in children} != {own.name} or {it.name for it in parents} != {parent.name}:
        raise ValueError(f"it does not lead from {own.name} to one object")
    if {*theirs} != {*parent.ordered("primaryKey", "primaryKeyPosition")}:
        raise ValueError(f"{', '.join(theirs)} is not the whole primary key of {parent.name}")
    beside = f"{table.rpartition('.')[0]}.{parent.name}".lower()
    return model.ForeignKey(columns, table if parent.node is own.node else beside, theirs)


def _referred(contract: _Part, text: str) -> tuple[_Part, str]:
    """`object.property`, or `schema/object/properties/property`: a column of this contract."""
    found = re.fullmatch(r"([^./#]+)\.([^./#]+)|/?schema/([^/]+)/properties/([^/]+)", text)
    owner = found and contract.child("schema", found[1] or found[3])
    column = found and owner and owner.child("properties", found[2] or found[4])
    if not (owner and column):
        raise ValueError(f"'{text}' is no column in this file")
    return owner, column.name


def _grants(contract: _Part, roles: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    grants: dict[str, tuple[str, ...]] = {}
    for role in contract.parts("roles"):
        name, access = role.get("role"), (role.get("access") or "").lower()
        if name not in roles:
            hint = "Give it its principals there, or [] for nobody."
            raise role.node.error(f"`contract_roles` does not say who has the role '{name}'", hint)
        for who in map(model.principal, roles[name]):
            if access not in _PRIVILEGES:
                raise role.node.error(f"expected the access read or write, found '{access}'")
            grants[who] = tuple(sorted({*grants.get(who, ()), *_PRIVILEGES[access]}))
    return grants
