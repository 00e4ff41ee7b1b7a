"""The back end for a Spark Connect server."""

import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property, partial

from msgspec.structs import replace

from lely.errors import LelyError
from lely.toolkit.threads import each
from stevin.backends.protocol import schemas_of, with_references
from stevin.backends.spark import refusals
from stevin.backends.spark.address import Address
from stevin.backends.spark.alterations import Alteration, lifted_paths, with_stand_ins
from stevin.backends.spark.catalog import SparkCatalog
from stevin.backends.spark.definitions import stored_table
from stevin.backends.spark.delta_log import normal_location
from stevin.backends.spark.session import Session
from stevin.backends.sql.backend import SqlBackend
from stevin.backends.sql.engine import StatementFailed
from stevin.errors import BackendError
from stevin.model import operations as op
from stevin.model.parsing import spark_column
from stevin.model.plans import Abilities
from stevin.model.relations import Function, Ref, Relation, Schema, Table, View
from stevin.model.sqltext import full_name, literal
from stevin.model.state import Live, Snapshot
from stevin.model.types import Column, DataType
from stevin.model.types import stored as stored_type
from stevin.sql.dialects.spark import SparkDialect
from stevin.sql.dialects.spark_rewrite import as_queried, rewrite_query
from stevin.sql.dialects.stand_ins import checked_paths, schema_comment_property


class SparkBackend(SqlBackend):
    def __init__(self, address: Address, history_schema: str | None, parallel: int) -> None:
        self.workspace = str(address)
        self._session = Session(address)
        self._catalog = SparkCatalog(self._session)
        super().__init__(self._session, SparkDialect(), history_schema, parallel)

    @cached_property
    def _is_spark_3(self) -> bool:
        return str(self._session.call(lambda spark: spark.version)).startswith("3.")

    @cached_property
    def abilities(self) -> Abilities:
        return Abilities(
            widens_in_place=not self._is_spark_3,
            rewrite_keeps_definition=True,
            enforces_policies=False,
            makes_default_schema=False,
            has_identities=False,
            objection=refusals.objection_on_spark_3 if self._is_spark_3 else refusals.objection,
            remark=refusals.remark,
        )

    @cached_property
    def user(self) -> str:
        return str(self._session.read("SELECT current_user() AS name")[0]["name"])

    def catalogs(self) -> list[str]:
        return self._catalog.catalogs()

    def survey(self, specs: Sequence[Relation], schemas: Sequence[str] = ()) -> Snapshot:
        names, catalog = schemas_of(specs, schemas), self._catalog
        catalogs = sorted({name.partition(".")[0] for name in (*names, *(s.name for s in specs))})
        snapshot = self._read_all([partial(catalog.outline, name) for name in catalogs])

        wanted = {spec.name for spec in specs}
        wanted |= {name for spec in specs for name in spec.former_names}
        present = [name for name in names if name in snapshot]
        snapshot |= self._read_all(
            [
                *(partial(catalog.tables_and_views, name, wanted) for name in present),
                *(partial(catalog.function_names, name) for name in present),
            ]
        )
        # A listing gives only the name of these.
        named = [
            Live(s, snapshot[s.key].facts)
            for s in specs
            if isinstance(s, Schema | Function) and s.key in snapshot
        ]
        lives = each(self.inspect, named, self.parallel, self.cancel)
        snapshot |= {live.relation.key: live for live in lives}
        for spec in specs:
            for key in {spec.key, *spec.former_names} & snapshot.keys():
                snapshot[key] = _located_like(spec, snapshot[key])
        return with_references(snapshot)

    def views(self, catalog: str, but: Collection[str]) -> list[View]:
        places = (live.relation for live in self._catalog.outline(catalog))
        schemas = [one.name for one in places if one.kind == "schema" and one.name not in but]
        lives = self._read_all([partial(self._catalog.views, schema) for schema in schemas])
        return [live.relation for live in lives.values() if isinstance(live.relation, View)]

    def _read_all(self, reads: Sequence[Callable[[], list[Live]]]) -> Snapshot:
        results = each(lambda read: read(), reads, self.parallel, self.cancel)
        return {live.relation.key: live for lives in results for live in lives}

    def dropped_tables(self, schema: str) -> Collection[str]:
        """Spark keeps no record of a table that it drops."""
        return ()

    def undrop(self, name: str) -> None:
        raise BackendError("Spark cannot bring a dropped table back")

    def inspect(self, live: Live) -> Live:
        match live.relation:
            case Table(name=name):
                fresh = _located_like(live.relation, self._catalog.table(name))
                return replace(
                    fresh, facts=replace(fresh.facts, referenced_by=live.facts.referenced_by)
                )
            case View(name=name):
                return self._catalog.view(name)
            case Function(name=name):
                return self._catalog.function(name)
            case Schema(name=name):
                return _located_like(live.relation, self._catalog.schema(name))
        return live

    def examine(self, live: Live) -> Live:
        name = live.relation.name
        (detail,) = self._session.read(f"DESCRIBE DETAIL {full_name(name)}")
        facts = replace(
            live.facts,
            size_bytes=detail["sizeInBytes"],
            files=detail["numFiles"],
            delta_version=self.commits(name)[-1].version,
        )
        return replace(live, facts=facts)

    def types_of(self, table: str, expressions: Sequence[str]) -> list[DataType]:
        """From the query's schema, since `typeof` does not quote the names of fields."""
        values = ", ".join(f"({text}) AS t{at}" for at, text in enumerate(expressions))
        columns = self._columns_of(f"SELECT {values} FROM {full_name(table)}")
        return [stored_type(column.type) for column in columns]

    def _columns_of(self, query: str) -> list[Column]:
        schema = self._session.call(lambda spark: spark.sql(query).schema.json())
        try:
            return [spark_column(field) for field in json.loads(schema)["fields"]]
        except ValueError as error:
            raise BackendError(f"its type is not one that a column can have: {error}") from None

    def run(self, ref: Ref, *operations: op.Operation, expected: Table | None = None) -> None:
        for operation in operations:
            if isinstance(operation, op.Rewrite):
                self._rewrite(operation)
            elif isinstance(operation, Alteration):
                self._alter(ref, operation)
            elif (
                isinstance(operation, op.LoadSeed)
                and not operation.first
                and expected
                and expected.cluster_by
            ):
                # In Delta 4.4, INSERT OVERWRITE also takes away a table's clustering.
                parts = (operation, op.ClusterBy(expected.cluster_by))
                self._session.write_all([self.statement(ref, part) for part in parts])
            elif isinstance(operation, op.RunSql):
                self._session.run_hook(operation.sql)
            elif isinstance(operation, op.SetColumnComments) and self._is_spark_3:
                for comment in operation.comments:  # it alters one column in a statement
                    self._session.write(self.statement(ref, op.SetColumnComments((comment,))))
            elif isinstance(operation, op.SetComment) and ref.kind == "schema":
                self._comment_on_schema(ref, operation)
            else:
                self._session.write(self.statement(ref, operation))

    def _comment_on_schema(self, ref: Ref, operation: op.SetComment) -> None:
        """A Hive 2 metastore accepts the statement and keeps the old comment."""
        self._session.write(self.statement(ref, operation))
        if self._catalog.schema(ref.name).relation.comment != operation.comment:
            stand_in = op.SetProperties(schema_comment_property(operation.comment))
            self._session.write(self.statement(ref, stand_in))

    def _stored(self, name: str) -> Table:
        return stored_table(name, self._catalog.table_log(name)[1], None)

    def _alter(self, ref: Ref, operation: Alteration) -> None:
        stored = self._stored(ref.name)
        try:
            self._session.write_all(
                [self.statement(ref, part) for part in with_stand_ins(stored, operation)]
            )
        except StatementFailed:
            if not isinstance(operation, op.SetNullable):
                self._put_back_not_null(ref, lifted_paths(stored, operation))
            raise

    def _put_back_not_null(self, ref: Ref, paths: list[tuple[str, ...]]) -> None:
        with suppress(LelyError):  # then the next plan has this step
            still_checked = list(checked_paths(self._stored(ref.name))) if paths else []
            for path in paths:
                if path not in still_checked:
                    self._session.write(self.statement(ref, op.SetNullable(path, False)))

    def _rewrite(self, rewrite: op.Rewrite) -> None:
        name = rewrite.table.name
        has_identity = any(column.identity for column in rewrite.table.columns)
        # The version comes first, so that the log is at least as new.
        version = self.commits(name)[-1].version if has_identity else None
        fields = self._catalog.table_log(name)[1].fields
        stored = {field["name"].lower(): field.get("metadata") or {} for field in fields}
        # The table gets the query's columns, so a server that resolves it differently stops here.
        queried = self._columns_of(rewrite_query(rewrite, stored))
        for planned, actual in zip(rewrite.table.columns, queried, strict=True):
            if as_queried(planned) != as_queried(actual):
                raise BackendError(
                    f"on this server a rewrite would not keep the definition of {planned.name}, "
                    "so nothing was changed"
                )
        statement = self.dialect.rewrite(rewrite, stored)
        if version is not None:
            statement += f"\nWHERE {_no_rows_since(name, version)}"
        self._session.write(statement)


def _no_rows_since(table: str, version: int) -> str:
    """A rewrite restates the last number that the identity gave out. If a row arrived after that
    was read and before the rewrite began, its number would be given out again."""
    count = f"SELECT count(*) FROM {full_name(table)}"
    problem = literal("another writer added rows just before the rewrite, so nothing was changed")
    return f"if(({count}) = ({count} VERSION AS OF {version}), TRUE, raise_error({problem}))"


def _located_like(model: Relation, live: Live) -> Live:
    """Spark shows `/a` as `file:/a`. Where both name one place, this keeps the model's spelling."""
    relation = live.relation
    if not (isinstance(model, Schema | Table) and isinstance(relation, Schema | Table)):
        return live
    if model.location and normal_location(model.location) == normal_location(
        relation.location or ""
    ):
        return replace(live, relation=replace(relation, location=model.location))
    if isinstance(relation, Schema) and (relation.location or "").endswith(
        f"/{relation.name.partition('.')[2]}.db"
    ):
        return replace(live, relation=replace(relation, location=None))  # Spark's own choice
    return live
