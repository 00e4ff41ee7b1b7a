"""The bulk read: one paged list for each schema, and a fixed few queries for each catalog.

It only screens. What it finds of a table is enough to see that nothing differs, and no more.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from lely.toolkit import http
from stevin.backends.databricks.bulk_rows import BulkRows, referenced_key, returns_table
from stevin.backends.databricks.listed_tables import is_pipeline_storage
from stevin.backends.databricks.rest import UnityCatalog
from stevin.backends.protocol import schemas_of
from stevin.backends.sql.engine import Engine, Rows, StatementFailed
from stevin.errors import BackendError
from stevin.model.relations import Relation, Schema, Table, View
from stevin.model.sqltext import literal, quote
from stevin.model.state import Snapshot

Task = Callable[[], object]
HIVE_METASTORE = "hive_metastore"
_SCHEMAS_IN_A_QUERY = 20
_TAG = "tag_name, tag_value"


class _View(NamedTuple):
    """A view of information_schema."""

    schema_column: str
    #: The column that names what a row is about, unless that is the schema or catalog itself.
    subject: str | None
    columns: str
    condition: str = ""


def _privileges(schema_column: str, subject: str | None) -> _View:
    # Inherited grants would add a row for each grant above each object.
    direct = "AND coalesce(inherited_from, 'NONE') = 'NONE'"
    return _View(schema_column, subject, "grantee, privilege_type", direct)


_VIEWS = {
    "table_tags": _View("schema_name", "table_name", _TAG),
    "column_tags": _View("schema_name", "table_name", f"column_name, {_TAG}"),
    "table_privileges": _privileges("table_schema", "table_name"),
    "column_masks": _View("table_schema", "table_name", "column_name, mask_name, using_columns"),
    "row_filters": _View("table_schema", "table_name", "filter_name, target_columns"),
    "key_column_usage": _View(
        "table_schema",
        "table_name",
        "constraint_name, column_name, ordinal_position, position_in_unique_constraint",
    ),
    "table_constraints": _View(
        "constraint_schema", "constraint_name", "table_name", "AND constraint_type = 'UNIQUE'"
    ),
    "referential_constraints": _View(
        "constraint_schema",
        "constraint_name",
        "unique_constraint_catalog, unique_constraint_schema, unique_constraint_name",
        "OR unique_constraint_schema IN ({schemas})",
    ),
    "schema_tags": _View("schema_name", None, _TAG),
    "schema_privileges": _privileges("schema_name", None),
    "routines": _View(
        "routine_schema",
        "routine_name",
        "routine_type, routine_body, routine_definition, full_data_type, routine_owner, comment, "
        "data_type, external_language, is_deterministic, sql_data_access",
    ),
    "parameters": _View(
        "specific_schema",
        "specific_name",
        "parameter_name, ordinal_position, full_data_type, parameter_default, comment",
    ),
    "routine_columns": _View(
        "specific_schema", "specific_name", "column_name, ordinal_position, full_data_type, comment"
    ),
    "routine_privileges": _privileges("routine_schema", "routine_name"),
    "volumes": _View(
        "volume_schema", "volume_name", "volume_type, volume_owner, comment, storage_location"
    ),
    "volume_tags": _View("schema_name", "volume_name", _TAG),
    "volume_privileges": _privileges("volume_schema", "volume_name"),
    "catalog_tags": _View("catalog_name", None, _TAG),
    "catalog_privileges": _privileges("catalog_name", None),
}
_OF_VIEWS = ("table_tags", "column_tags", "table_privileges")
_OF_KEYS = ("key_column_usage", "table_constraints", "referential_constraints")
_OF_OTHERS = {
    "catalog": (),
    "schema": ("schema_tags", "schema_privileges"),
    "function": ("routines", "parameters", "routine_privileges"),
    "volume": ("volumes", "volume_tags", "volume_privileges"),
}


def _views_for(spec: Relation) -> Sequence[str]:
    if isinstance(spec, Table):
        return (*_OF_VIEWS, "column_masks", "row_filters", *_OF_KEYS)
    if isinstance(spec, View):
        return _OF_VIEWS
    if isinstance(spec, Schema) and spec.absent:
        return ("routines", "volumes")  # to see that it is empty
    return _OF_OTHERS[spec.kind]


class BulkRead:
    def __init__(
        self, engine: Engine, unity: UnityCatalog, run_all: Callable[[Sequence[Task]], object]
    ) -> None:
        self.engine, self.unity, self.run_all = engine, unity, run_all
        self.rows = BulkRows()
        #: By the name of a catalog or schema: the error that said that it is not there.
        self.missing: dict[str, Exception] = {}

    def read(
        self, specs: Sequence[Relation], whole_schemas: Sequence[str], also: Sequence[Task] = ()
    ) -> Snapshot:
        """`also` is other work that can share the wait."""
        schemas = schemas_of(specs, whole_schemas)
        catalogs = {name.partition(".")[0] for name in (*schemas, *(spec.name for spec in specs))}
        if HIVE_METASTORE in catalogs:
            raise BackendError(
                f"{HIVE_METASTORE} is the legacy metastore. stevin works with Unity Catalog only",
                suggestion="Name a catalog of Unity Catalog. SYNC upgrades tables into one.",
            )
        needed: dict[str, set[str]] = defaultdict(set)
        for spec in specs:
            for view in _views_for(spec):
                needed[view].add(".".join(spec.name.split(".")[:2]))
        needed["routines"].update(schemas)  # to report the functions that have no spec
        named = {spec.name for spec in specs}
        # Of these, a list that we may not read would be taken for tables that are not there.
        essential = {*whole_schemas, *(s.ref.parent for s in specs if not s.name.endswith(".*"))}
        self.run_all(
            [
                *also,
                *(partial(self._read_schemata, catalog) for catalog in catalogs),
                *(partial(self._list_tables, name, named, name in essential) for name in schemas),
                *(query for view, names in needed.items() for query in self._queries(view, names)),
                *(task for spec in specs for task in self._container_tasks(spec)),
            ]
        )
        self.run_all(
            [
                *self._queries("key_column_usage", self._linked() - needed["key_column_usage"]),
                *self._queries("routine_columns", self._with_table_functions()),
            ]
        )
        snapshot = {live.relation.key: live for live in self.rows.objects()}
        for name, error in self.missing.items():
            if name in snapshot:  # so that was a failure, and no absence
                raise BackendError(f"{name} cannot be read: {error}")
        return snapshot

    def _container_tasks(self, spec: Relation) -> Iterator[Task]:
        if spec.kind == "catalog":
            for view in ("catalog_tags", "catalog_privileges"):
                yield partial(self._query, view, spec.name, [spec.name])
        if spec.kind == "catalog" or (isinstance(spec, Schema) and spec.location):
            yield partial(self._describe, spec)

    def _queries(self, view: str, schemas: Collection[str]) -> Iterator[Task]:
        by_catalog = defaultdict(list)
        for name in sorted(schemas):
            by_catalog[name.partition(".")[0]].append(name.partition(".")[2])
        for catalog, names in by_catalog.items():
            for at in range(0, len(names), _SCHEMAS_IN_A_QUERY):
                yield partial(self._query, view, catalog, names[at : at + _SCHEMAS_IN_A_QUERY])

    def _select(self, catalog: str, columns: str, view: str, where: str = "") -> Rows | None:
        source = f"{quote(catalog)}.information_schema.{view}"
        try:
            return self.engine.read(f"SELECT {columns} FROM {source} {where}".strip())
        except StatementFailed as error:
            if not error.is_absence:
                raise
            self.missing[catalog] = error
            return None

    def _query(self, name: str, catalog: str, schemas: Sequence[str]) -> None:
        view, listed = _VIEWS[name], ", ".join(map(literal, schemas))
        naming = [column for column in (view.schema_column, view.subject) if column]
        where = f"WHERE {view.schema_column} IN ({listed}) {view.condition.format(schemas=listed)}"
        by_subject = self.rows.rows.setdefault(name, {})
        for row in self._select(catalog, ", ".join([*naming, view.columns]), name, where) or ():
            parts = [catalog, *(row[column] for column in naming if column != "catalog_name")]
            by_subject.setdefault(".".join(parts).lower(), []).append(row)

    def _read_schemata(self, catalog: str) -> None:
        rows = self._select(catalog, "schema_name, schema_owner, comment", "schemata")
        if rows is not None:
            self.rows.schemata[catalog] = rows

    def _describe(self, container: Relation) -> None:
        try:
            info = self.unity.get(f"{container.kind}s", container.name)
            self.rows.described[container.name] = info
        except http.HttpError as error:
            if error.status != 404:
                raise
            self.missing[container.name] = error

    def _list_tables(self, schema: str, named: Collection[str], is_essential: bool) -> None:
        try:
            self.rows.listed[schema] = [
                info
                for info in self.unity.tables(schema)
                if f"{schema}.{info['name']}".lower() in named or not is_pipeline_storage(info)
            ]
        except http.HttpError as error:
            if error.status == 404:
                self.missing[schema] = error
            elif error.status != 403:
                raise
            elif is_essential:
                raise BackendError(
                    f"the tables of {schema} cannot be listed: {error.message}",
                    suggestion="That takes USE CATALOG on its catalog, and USE SCHEMA on it.",
                ) from error
            else:
                self.rows.listed[schema] = None

    def _linked(self) -> set[str]:
        """The schemas on either side of a foreign key."""
        links = self.rows.rows["referential_constraints"]
        names = (name for own, rows in links.items() for name in (own, referenced_key(rows[0])))
        return {name.rpartition(".")[0] for name in names}

    def _with_table_functions(self) -> set[str]:
        return {
            name.rpartition(".")[0]
            for name, (row, *_) in self.rows.rows["routines"].items()
            if returns_table(row)
        }
