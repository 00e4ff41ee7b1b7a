"""What a lakehouse cannot do, said at plan. It does only what Spark has confirmed."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from lely.toolkit.stores import Folder
from stevin.backends.lakehouse import properties
from stevin.backends.lakehouse.catalog import LakehouseCatalog
from stevin.backends.lakehouse.definitions import Definition
from stevin.backends.lakehouse.tables import (
    LakehouseTable,
    broken_by,
    drops_first_field,
    unwritable_features,
)
from stevin.errors import BackendError
from stevin.model import operations as op
from stevin.model.evolution import evolve
from stevin.model.kinds import in_words
from stevin.model.relations import Check, Relation, Table
from stevin.model.state import Facts
from stevin.model.types import Column, Path, by_name, overlap, walk

_UNSTORABLE = ("void", "geography", "geometry", "interval")
_NO_PARTITION = ("array", "map", "struct", "variant")
_USE_SPARK = "Take this step with a `spark` target."


class Lakehouse(Protocol):
    catalog: LakehouseCatalog

    def find(self, name: str) -> LakehouseTable | None: ...


def stored_table(lakehouse: Lakehouse, table: Table) -> LakehouseTable | None:
    """The table as it is before the plan, though an earlier step may rename it."""
    names = (table.name, *lakehouse.catalog.former_names.get(table.name, ()))
    return next(filter(None, map(lakehouse.find, names)), None)


class Refusals:
    """Most need no I/O. A step that reads rows has the footers of the table's files read once."""

    def __init__(self, lakehouse: Lakehouse) -> None:
        self._lakehouse = lakehouse
        self._proven: set[tuple[str, str | None, int | None]] = set()

    def objection(self, relation: Relation, operation: op.Operation, facts: Facts) -> str | None:
        if relation.kind in ("materialized_view", "metric_view", "streaming_table"):
            return f"a lakehouse can have no {in_words(relation.kind)}. Keep it to other targets."
        if not isinstance(self._lakehouse.catalog.root, Folder) and (
            what := _protection(operation)
        ):
            return (
                f"a {what[0]} would protect nothing in a bucket, where whoever can read the files "
                f"reads every value. Use the bucket's own access rules: take it out of the spec, "
                f"and say `manage: {{{what[1]}: false}}` in stevin.yml."
            )
        if not isinstance(relation, Table):
            return None
        try:
            return next(filter(None, self._reasons(relation, operation, facts)), None)
        except BackendError as error:
            return f"{error.message}. {error.suggestion or ''}".strip()

    def _reasons(self, table: Table, operation: op.Operation, facts: Facts) -> Iterator[str | None]:
        match operation:
            case op.Create(Table() as new):
                yield _bad_columns(new.columns) or _bad_partitioning(new)
                yield properties.bad_value(new.properties)
                yield self._occupied(new.name, new.location)
            case op.Rename(to) if self._lakehouse.catalog.moves_files(table.name):
                yield self._occupied(to, None)
            case op.AddColumns(added):
                yield _bad_columns(column for _, column in added)
            case op.SetProperties(values):
                yield properties.bad_value(values) or self._unsafe_properties(values.items(), table)
            case op.UnsetProperties(keys):
                yield self._unsafe_properties(((key, None) for key in keys), table)
            case op.RenameColumn(path):
                yield _has_statistics_rule(table, [path])
            case op.DropColumns(paths):
                yield _has_statistics_rule(table, paths)
                if drops_first_field(table, operation) and not unwritable_features(facts.features):
                    self._check_files(table, facts)
            case op.ClusterBy(replaces_partitioning=True):
                yield "a lakehouse goes from partitions to clustering only by a rewrite."
            case op.ClusterBy(columns, auto) if "clustering" in facts.features:
                yield _bad_clustering(table, columns, auto)
            case op.AddConstraint(Check()):
                from stevin.backends.lakehouse.row_changes import Condition

                Condition(table.columns, (broken_by(operation) or ("TRUE",))[0])
            case op.Clone() if source := stored_table(self._lakehouse, table):
                from stevin.backends.lakehouse.copies import file_keys

                file_keys(source.store, source.version.files.values())
            case op.LoadSeed(first=True) if not (facts.exists or _computes_or_checks(table)):
                pass  # the spec's own checks have seen the cells, so Arrow need not be loaded
            case op.Backfill() | op.Migrate() | op.Rewrite() | op.LoadSeed() | op.RunSql():
                yield from self._row_reasons(table, operation, facts)

    def _row_reasons(
        self, table: Table, operation: op.Operation, facts: Facts
    ) -> Iterator[str | None]:
        new = evolve(table, operation)
        yield _bad_columns(new.columns) or _bad_partitioning(new)
        if _only_widens(table, operation):  # the usual rewrite needs no SQL parser
            yield unwritable_features(facts.features) or _append_only(table)
            self._check_files(table, facts)
            return
        from stevin.backends.lakehouse.delta.arrow_types import TableSchema
        from stevin.backends.lakehouse.row_changes import row_change

        if not (change := row_change(table, operation, new)):
            return
        yield unwritable_features(facts.features)
        yield None if change.appends else _append_only(table)
        columns = by_name(new.columns)
        moves_rows = bool(change.inserts) or change.repartitions
        if moves_rows and any(
            columns[n.lower()].type.name == "binary" for n in new.partitioned_by or ()
        ):
            yield f"the values of a binary partition column would change. {_USE_SPARK}"
        if change.inserts:
            layout = Table(name=new.name, columns=new.columns, partitioned_by=new.partitioned_by)
            definition = Definition.blank().changed_to(layout, ())
            change.inserted(TableSchema.of(definition.metadata, definition.fields))
        elif not (change.deletes and change.where is None):
            self._check_files(table, facts)
            if change.repartitions:
                yield self._times_without_zone(table)

    def _occupied(self, name: str, location: str | None) -> str | None:
        catalog = self._lakehouse.catalog
        why = catalog.in_the_way(name, catalog.new_placement(name, location))
        return why and f"{why}. Move that away, or give the table another name or `location`."

    def _unsafe_properties(
        self, changes: Iterable[tuple[str, str | None]], table: Table
    ) -> str | None:
        changes = [(key, value) for key, value in changes if key.startswith("delta.")]
        if not (changes and (source := stored_table(self._lakehouse, table))):
            return None
        reasons = (
            properties.unsafe_change(*change, source.definition.settings) for change in changes
        )
        why = next(filter(None, reasons), None)
        return why and f"{why} {_USE_SPARK}"

    def _check_files(self, table: Table, facts: Facts) -> None:
        """Raises `UnprovenFile`."""
        from stevin.backends.lakehouse.delta.reading import check_files

        key = table.name, facts.table_id, facts.delta_version
        if (
            facts.exists
            and key not in self._proven
            and (source := stored_table(self._lakehouse, table))
        ):
            check_files(source.version)
            self._proven.add(key)

    def _times_without_zone(self, table: Table) -> str | None:
        from stevin.backends.lakehouse import scanning

        source = stored_table(self._lakehouse, table)
        if source and (name := scanning.partition_without_zone(source.version)):
            return (
                f"the values of the partition column {name} have no time zone, so only their "
                f"writer knows which moments they are. {_USE_SPARK}"
            )
        return None


def _computes_or_checks(table: Table) -> bool:
    has_check = any(isinstance(constraint, Check) for constraint in table.constraints)
    computes = any(column.default or column.generated for column in table.columns)
    return bool(has_check or computes or table.partitioned_by)


def _only_widens(table: Table, operation: op.Operation) -> bool:
    if not isinstance(operation, op.Rewrite) or _computes_or_checks(operation.table):
        return False
    return not table.partitioned_by and all(value.widens for value in operation.conversions)


def _append_only(table: Table) -> str | None:
    if (table.properties.get(properties.APPEND_ONLY) or "").lower() == "true":
        return "the table is append-only. Set delta.appendOnly to false in an apply of its own."
    return None


def _protection(operation: op.Operation) -> tuple[str, str] | None:
    """What the operation adds that only a catalog could enforce, and its key in `manage`."""
    match operation:
        case op.Grant():
            return "grant", "grants"
        case op.SetRowFilter(row_filter) if row_filter:
            return "row filter", "row_filters"
        case op.Create(Table() as table) if table.row_filter:
            return "row filter", "row_filters"
        case op.SetMask(_, mask) if mask:
            return "mask", "masks"
        case op.Create(Table() as table) if table.protected:
            return "mask", "masks"
        case op.AddColumns(added) if any(column.mask for _, column in added):
            return "mask", "masks"
    return None


def _bad_columns(columns: Iterable[Column]) -> str | None:
    for _, column in walk(columns):
        if column.type.name.startswith(_UNSTORABLE):
            return f"a lakehouse cannot store the type {column.type.name}."
        if column.type.name == "struct" and not column.type.children:
            return f"Parquet cannot store {column.name}, a struct without fields."
    return None


def _bad_partitioning(table: Table) -> str | None:
    columns = by_name(table.columns) if table.partitioned_by else {}
    for name in table.partitioned_by or ():
        if (kind := columns[name.lower()].type.name) in _NO_PARTITION:
            return f"{name} is of the type {kind}, which cannot be a partition column."
    if columns and len(columns) == len(table.partitioned_by or ()):
        return "a table cannot be partitioned by all of its columns."
    return None


def _has_statistics_rule(table: Table, paths: Iterable[Path]) -> str | None:
    listed = (table.properties.get(properties.STATS_COLUMNS) or "").replace("`", "").split(",")
    for path in paths:
        if any(overlap(path, tuple(name.strip().split("."))) for name in listed):
            return f"{properties.STATS_COLUMNS} names {'.'.join(path)}. {_USE_SPARK}"
    return None


def _bad_clustering(table: Table, keys: Iterable[str], auto: bool) -> str | None:
    """Spark clusters only by columns of which the files have statistics."""
    if auto:
        return f"the table is clustered, and only Databricks can choose its keys. {_USE_SPARK}"
    leaves = [".".join(p).lower() for p, c in walk(table.columns) if not c.type.children]
    indexed = int(table.properties.get("delta.dataSkippingNumIndexedCols") or 32)
    with_statistics = leaves[:indexed] if indexed >= 0 else leaves
    if listed := table.properties.get(properties.STATS_COLUMNS):
        with_statistics = [name.strip(" `").lower() for name in listed.split(",")]
    kinds = {".".join(path).lower(): column.type.name for path, column in walk(table.columns)}
    for key in keys:
        if key.lower() not in with_statistics or kinds[key.lower()] in (
            "boolean",
            "binary",
            "variant",
        ):
            return f"the table's files have no statistics of {key}, so it cannot cluster by it."
    return None
