"""The bulk read: one paged list for each schema, and a fixed few queries for each catalog.

It only screens. What it finds of a table is enough to see that nothing differs, and no more.
"""

import urllib.parse
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

from lely.toolkit import http
from stevin.backends.databricks.findings import Findings, referenced_key
from stevin.backends.databricks.warehouse import Warehouse
from stevin.backends.protocol import schemas_of
from stevin.backends.sql.engine import Rows, StatementFailed
from stevin.errors import BackendError
from stevin.model import relations as model
from stevin.model.relations import Relation
from stevin.model.sqltext import literal, quote
from stevin.model.state import Snapshot

_SCHEMAS_IN_A_QUERY = 20
_GRANT = "grantee, privilege_type, inherited_from"
_TAG = "tag_name, tag_value"
#: Each view of information_schema: the column with the schema, and the others that are read.
_VIEWS = {
    "table_tags": ("schema_name", f"table_name, {_TAG}"),
    "column_tags": ("schema_name", f"table_name, column_name, {_TAG}"),
    "table_privileges": ("table_schema", f"table_name, {_GRANT}"),
    "column_masks": ("table_schema", "table_name, column_name, mask_name, using_columns"),
    "row_filters": ("table_schema", "table_name, filter_name, target_columns"),
    "key_column_usage": (
        "table_schema",
        "table_name, constraint_name, column_name, ordinal_position, position_in_unique_constraint",
    ),
    "referential_constraints": (
        "constraint_schema",
        "constraint_name, unique_constraint_catalog, unique_constraint_schema, "
        "unique_constraint_name",
    ),
    "schema_tags": ("schema_name", _TAG),
    "schema_privileges": ("schema_name", _GRANT),
    "routines": (
        "routine_schema",
        "routine_name, routine_body, routine_definition, full_data_type, routine_owner, comment",
    ),
    "parameters": (
        "specific_schema",
        "specific_name, parameter_name, ordinal_position, full_data_type",
    ),
    "routine_privileges": ("routine_schema", f"routine_name, {_GRANT}"),
    "volumes": (
        "volume_schema",
        "volume_name, volume_type, volume_owner, comment, storage_location",
    ),
    "volume_tags": ("schema_name", f"volume_name, {_TAG}"),
    "volume_privileges": ("volume_schema", f"volume_name, {_GRANT}"),
    "catalog_tags": ("catalog_name", _TAG),
    "catalog_privileges": ("catalog_name", _GRANT),
}
_NEEDS = {
    "table": tuple(_VIEWS)[:7],
    "view": ("table_tags", "table_privileges"),
    "schema": ("schema_tags", "schema_privileges"),
    "function": ("routines", "parameters", "routine_privileges"),
    "volume": ("volumes", "volume_tags", "volume_privileges"),
}
Each = Callable[[Sequence[Callable[[], None]]], object]


class Survey:
    def __init__(self, warehouse: Warehouse, client: http.Client, run_all: Each) -> None:
        self.warehouse, self.client, self.run_all = warehouse, client, run_all
        self.found = Findings()
        self.missing: dict[str, Exception] = {}

    def read(self, specs: Sequence[Relation], whole_schemas: Sequence[str]) -> Snapshot:
        schemas = schemas_of(specs, whole_schemas)
        needed: dict[str, set[str]] = defaultdict(set)
        for spec in specs:
            emptied = spec.absent and spec.kind == "schema"
            for view in ("routines", "volumes") if emptied else _NEEDS.get(spec.kind, ()):
                needed[view].update(schemas_of([spec], ()))
        needed["routines"].update(schemas)  # to report the functions that have no spec
        catalogs = {name.partition(".")[0] for name in (*schemas, *(spec.name for spec in specs))}
        self.run_all(
            [
                *(partial(self._read_schemata, catalog) for catalog in catalogs),
                *(partial(self._list_tables, schema) for schema in schemas),
                *(query for view, names in needed.items() for query in self._queries(view, names)),
                *(
                    partial(self._read_catalog, spec.name)
                    for spec in specs
                    if spec.kind == "catalog"
                ),
                *(
                    partial(self._describe, "schema", s.name)
                    for s in specs
                    if isinstance(s, model.Schema) and s.location
                ),
            ]
        )
        self.run_all(
            list(
                self._queries(
                    "key_column_usage", self._linked_schemas() - needed["key_column_usage"]
                )
            )
        )
        found = {live.relation.key: live for live in self.found.objects()}
        for name, error in self.missing.items():
            if name in found:  # so that was a failure, and no absence
                raise BackendError(f"{name} cannot be read: {error}")
        return found

    def _queries(self, view: str, schemas: Collection[str]) -> Iterator[Callable[[], None]]:
        by_catalog = defaultdict(list)
        for name in sorted(schemas):
            by_catalog[name.partition(".")[0]].append(name.partition(".")[2])
        for catalog, names in by_catalog.items():
            for at in range(0, len(names), _SCHEMAS_IN_A_QUERY):
                yield partial(self._query, view, catalog, names[at : at + _SCHEMAS_IN_A_QUERY])

    def _select(self, catalog: str, columns: str, view: str, where: str = "") -> Rows | None:
        try:
            return self.warehouse.read(
                f"SELECT {columns} FROM {quote(catalog)}.information_schema.{view} {where}".strip()
            )
        except StatementFailed as error:
            if not error.is_absence:
                raise
            self.missing[catalog] = error
            return None

    def _query(self, view: str, catalog: str, names: Sequence[str]) -> None:
        (scope, columns), listed = _VIEWS[view], ", ".join(map(literal, names))
        where = f"WHERE {scope} IN ({listed})"
        if view == "referential_constraints":
            where += f" OR unique_constraint_schema IN ({listed})"
        subject = columns.partition(",")[0]
        for row in self._select(catalog, f"{scope}, {columns}", view, where) or ():
            parts = [catalog] if scope == "catalog_name" else [catalog, row[scope]]
            parts += [] if subject in ("tag_name", "grantee") else [row[subject]]
            self.found.rows.setdefault(view, {}).setdefault(".".join(parts).lower(), []).append(row)

    def _read_schemata(self, catalog: str) -> None:
        if (
            rows := self._select(catalog, "schema_name, schema_owner, comment", "schemata")
        ) is not None:
            self.found.schemata[catalog] = rows

    def _read_catalog(self, name: str) -> None:
        for view in ("catalog_tags", "catalog_privileges"):
            self._query(view, name, [name])
        self._describe("catalog", name)

    def _describe(self, kind: str, name: str) -> None:
        self.found.described[name] = self._get(name, f"{kind}s/{urllib.parse.quote(name, safe='')}")

    def _get(self, subject: str, path: str, **query: Any) -> Any:
        try:
            return self.client.get(f"/api/2.1/unity-catalog/{path}", **query)
        except http.HttpError as error:
            if error.status != 404:
                raise
            self.missing[subject] = error
            return {}

    def _list_tables(self, schema: str) -> None:
        catalog, name = schema.split(".")
        page = partial(self._get, schema, "tables", catalog_name=catalog, schema_name=name)
        self.found.listed[schema] = list(paged(page, "tables"))

    def _linked_schemas(self) -> set[str]:
        """Those on either side of a foreign key."""
        links = self.found.rows["referential_constraints"]
        names = (name for own, rows in links.items() for name in (own, referenced_key(rows[0])))
        return {name.rpartition(".")[0] for name in names}


def paged(get: Callable[..., Any], key: str) -> Iterator[Any]:
    """A page may be empty and still have a successor."""
    page = get(max_results=0)
    yield from page.get(key) or ()
    while token := page.get("next_page_token"):
        page = get(max_results=0, page_token=token)
        yield from page.get(key) or ()
