"""Unity Catalog's REST API. It needs no warehouse."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from lely.toolkit import http
from stevin.model.kinds import KINDS
from stevin.model.relations import Ref, principal, privilege

_ROOT = "/api/2.1/unity-catalog"
#: A reply, without the fields that were null.
Info = dict[str, Any]
Grants = dict[str, tuple[str, ...]]


class UnityCatalog:
    def __init__(self, client: http.Client) -> None:
        self._client = client

    def get(self, *parts: str) -> Info:
        info: Info = _without_nulls(self._client.get(_path(parts)))
        return info

    def catalogs(self) -> list[str]:
        return sorted(
            info["name"].lower() for info in self._listed(_path(["catalogs"]), "catalogs")
        )

    def tables(self, schema: str) -> list[Info]:
        catalog, name = schema.split(".")
        return list(
            self._listed(_path(["tables"]), "tables", catalog_name=catalog, schema_name=name)
        )

    def grants(self, ref: Ref) -> Grants:
        """The direct ones."""
        securable_type = "table" if KINDS[ref.kind].has_rows else ref.kind
        path = _path(["permissions", securable_type, ref.name])
        held: dict[str, set[str]] = {}
        for entry in self._listed(path, "privilege_assignments"):
            names = held.setdefault(principal(entry["principal"]), set())
            names.update(map(privilege, entry.get("privileges", ())))
        return {who: tuple(sorted(names)) for who, names in sorted(held.items()) if names}

    def policies(self, table: str) -> list[Info]:
        path = _path(["policies", "TABLE", table])
        return list(self._listed(path, "policies", include_inherited="true"))

    def governed_tags(self) -> dict[str, tuple[str, ...]]:
        """By key: the values that it allows. None are listed for a key that allows any."""
        policies = self._pages("/api/2.1/tag-policies", "tag_policies")
        return {
            policy["tag_key"]: tuple(value["name"] for value in policy.get("values", ()))
            for policy in policies
        }

    def has_source_code(self, pipeline_id: str) -> bool:
        """A pipeline that a SQL statement made, for one materialized view, has none."""
        pipeline = self._client.get(f"/api/2.0/pipelines/{quote(pipeline_id, safe='')}")
        return bool(_without_nulls(pipeline).get("spec", {}).get("libraries"))

    def downstream_entities(self, table: str) -> Iterator[tuple[str, str]]:
        """The kind and the id of each job, pipeline, dashboard and the like that reads it."""
        lineage = self._client.get(
            "/api/2.0/lineage-tracking/table-lineage",
            table_name=table,
            include_entity_lineage="true",
        )
        for downstream in _without_nulls(lineage or {}).get("downstreams", ()):
            for field, entities in downstream.items():
                if field.endswith("Infos"):
                    kind = field.removesuffix("Infos").removesuffix("V3")
                    yield from ((kind, str(entity.get(f"{kind}_id", "?"))) for entity in entities)

    def _listed(self, path: str, key: str, **query: str) -> Iterator[Info]:
        return self._pages(path, key, max_results="0", **query)  # 0 lets the server choose

    def _pages(self, path: str, key: str, **query: str) -> Iterator[Info]:
        """A page may be empty and still have a successor."""
        while True:
            page = self._client.get(path, **query) or {}
            yield from map(_without_nulls, page.get(key) or ())
            if not page.get("next_page_token"):
                return
            query["page_token"] = page["next_page_token"]


def _path(parts: tuple[str, ...] | list[str]) -> str:
    return "/".join([_ROOT, *(quote(part, safe="") for part in parts)])


def _without_nulls(value: Any) -> Any:
    """Databricks leaves out a field that has no value, and open-source Unity Catalog sends null."""
    if isinstance(value, dict):
        return {
            key: _without_nulls(item) if isinstance(item, dict | list) else item
            for key, item in value.items()
            if item is not None
        }
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
