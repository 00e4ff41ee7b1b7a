"""dbt's manifest: which tables are dbt's, and what its models, sources and exposures read."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from lely.errors import ConfigError, Place
from lely.toolkit.files import read_bytes, shown
from stevin.model.readers import Reader
from stevin.model.sqltext import full_name

T = TypeVar("T")

_MOST_MANIFEST_BYTES = 1 << 30
_MAKES_A_TABLE = ("model", "seed", "snapshot")
#: `dbt parse` compiles nothing. Most models use no other Jinja than these two patterns match.
_NO_OUTPUT = re.compile(r"\{#.*?#\}|\{\{-?\s*config\(.*?\)\s*-?\}\}", re.S)
_REFERENCE = re.compile(
    r"""\{\{-?\s*(ref|source)\(\s*(?:['"]([^'"]+)['"]\s*,\s*)?['"]([^'"]+)['"]\s*\)\s*-?\}\}"""
)


class _Config(msgspec.Struct):
    materialized: str | None = None


class _Named(msgspec.Struct):
    name: str
    resource_type: str
    database: str | None = None
    schema: str | None = None
    #: A model's table, and a source's.
    alias: str | None = None
    identifier: str | None = None
    config: _Config = msgspec.field(default_factory=_Config)

    def table(self, default_catalog: str) -> str:
        name = self.alias or self.identifier or self.name
        parts = (self.database or default_catalog, str(self.schema), name)
        return ".".join(part.strip('`"') for part in parts).lower()


class _Dependencies(msgspec.Struct):
    nodes: list[str] = []


class _Node(_Named):
    source_name: str | None = None
    language: str | None = None
    raw_code: str | None = None
    compiled_code: str | None = None
    depends_on: _Dependencies = msgspec.field(default_factory=_Dependencies)


class _Names(msgspec.Struct):
    """All that a plan with nothing to change needs."""

    nodes: dict[str, _Named]


class _Manifest(msgspec.Struct):
    nodes: dict[str, _Node]
    sources: dict[str, _Node] = {}
    exposures: dict[str, _Node] = {}


def _read(path: Path, kind: type[T]) -> T:
    place, hint = Place(shown(path)), "`dbt parse` writes it."
    if not path.exists():
        raise ConfigError("there is no dbt manifest here", place=place, suggestion=hint)
    try:
        text = read_bytes(path, _MOST_MANIFEST_BYTES).decode("utf-8-sig")
        return msgspec.json.decode(text, type=kind)
    except (ValueError, RecursionError) as error:
        problem = f"this is no dbt manifest: {error}"
        raise ConfigError(problem, place=place, suggestion=hint) from None


def dbt_tables(path: Path) -> dict[str, str]:
    """Its models, seeds and snapshots. Sources and ephemeral models are not dbt's tables."""
    return {
        node.table("*"): "dbt"
        for node in _read(path, _Names).nodes.values()
        if node.resource_type in _MAKES_A_TABLE and node.config.materialized != "ephemeral"
    }


def dbt_readers(path: Path, default_catalog: str) -> Iterator[Reader]:
    """`default_catalog` is for adapters, such as Spark's, whose names have none."""
    manifest = _read(path, _Manifest)
    nodes = {**manifest.nodes, **manifest.sources}
    for node in manifest.nodes.values():
        if node.resource_type in ("model", "snapshot"):
            parents = [nodes[key] for key in node.depends_on.nodes if key in nodes]
            table, sql = node.table(default_catalog), _sql(node, parents, default_catalog)
            yield Reader(
                key=table,
                name=node.name,
                kind=f"dbt {node.resource_type}",
                schema=table.rpartition(".")[0],
                old_sql=sql,
                sql=sql,
                depends_on=() if sql else tuple(one.table(default_catalog) for one in parents),
            )
    for key, source in manifest.sources.items():
        sql = f"SELECT * FROM {full_name(source.table(default_catalog))}"
        name = f"{source.source_name}.{source.name}"
        yield Reader(key=key, name=name, kind="dbt source", old_sql=sql, sql=sql)
    for key, exposure in manifest.exposures.items():
        parents = [nodes[key] for key in exposure.depends_on.nodes if key in nodes]
        tables = tuple(parent.table(default_catalog) for parent in parents)
        yield Reader(key=key, name=exposure.name, kind="dbt exposure", depends_on=tables)


def _sql(node: _Node, parents: list[_Node], default_catalog: str) -> str | None:
    """None for a Python model, and for one whose Jinja only dbt can render."""
    if node.language not in (None, "sql"):
        return None
    if node.compiled_code:
        return node.compiled_code
    tables: Mapping[tuple[str | None, str], str] = {
        (parent.source_name, parent.name): full_name(parent.table(default_catalog))
        for parent in parents
    }

    def table(call: re.Match[str]) -> str:
        return tables.get((call[2] if call[1] == "source" else None, call[3]), call[0])

    sql = _REFERENCE.sub(table, _NO_OUTPUT.sub("", node.raw_code or ""))
    return None if "{{" in sql or "{%" in sql else sql or None
