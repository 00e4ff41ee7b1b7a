"""Who else owns an object: the project file says so, or a dbt manifest, or a bundle."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

import msgspec

from lely.errors import ConfigError, Place
from lely.toolkit.files import read_bytes, shown
from stevin.model.relations import Relation, Table
from stevin.specs.lint import Finding

_MOST_MANIFEST_BYTES = 1 << 30


def owner_of(key: str, owners: Mapping[str, str]) -> str | None:
    """In the name of a table, `*` stands for a whole part. The more exact name wins."""
    if not owners or ":" in key or key.count(".") < 2:
        return owners.get(key)
    patterns = map(".".join, product(*((part, "*") for part in key.split("."))))
    return next((owners[pattern] for pattern in patterns if pattern in owners), None)


def trespasses(spec: Relation, owners: Mapping[str, str]) -> Iterator[Finding]:
    owner, governed = owner_of(spec.key, owners), isinstance(spec, Table) and spec.governed
    if owner and (owner.lower() == "dbt" or not governed):
        hint = "Take its spec away."
        if owner.lower() == "dbt":
            hint = "dbt makes it anew in each run, so put its tags and grants in dbt's config."
        elif isinstance(spec, Table):
            hint = "Without types, a spec can still say its comments, tags, masks and grants."
        yield Finding((spec.kind,), f"{spec.name} belongs to {owner}", hint)
    elif governed and not owner:
        problem = "no column has a type, so the table must be dlt's or in `owned_elsewhere`"
        yield Finding(("table",), problem, is_error=False)
    if (former := getattr(spec, "renamed_from", None)) and (owner := owner_of(former, owners)):
        yield Finding(("renamed_from",), f"{former} belongs to {owner}")


class _Config(msgspec.Struct):
    materialized: str | None = None


class _Node(msgspec.Struct):
    resource_type: str
    name: str
    database: str | None = None
    schema: str | None = None
    alias: str | None = None
    config: _Config = msgspec.field(default_factory=_Config)


class _Manifest(msgspec.Struct):
    nodes: dict[str, _Node]


def dbt_tables(path: Path) -> dict[str, str]:
    """Its models, seeds and snapshots. Sources and ephemeral models are not dbt's tables."""
    place, hint = Place(shown(path)), "`dbt parse` writes it."
    if not path.exists():
        raise ConfigError("there is no dbt manifest here", place=place, suggestion=hint)
    try:
        text = read_bytes(path, _MOST_MANIFEST_BYTES).decode("utf-8-sig")
        nodes = msgspec.json.decode(text, type=_Manifest).nodes.values()
    except (ValueError, RecursionError) as error:
        raise ConfigError(
            f"this is no dbt manifest: {error}", place=place, suggestion=hint
        ) from None
    return {
        f"{node.database or '*'}.{node.schema}.{node.alias or node.name}".lower(): "dbt"
        for node in nodes
        if node.resource_type in ("model", "seed", "snapshot")
        and node.config.materialized != "ephemeral"
    }
