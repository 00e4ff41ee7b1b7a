"""What a step does to one object. Each is one statement, and happens whole or not at all."""

from collections.abc import Mapping
from typing import TypeAlias

from stevin.model.relations import (
    Constraint,
    Function,
    MaterializedView,
    MetricView,
    Relation,
    RowFilter,
    Table,
    View,
)
from stevin.model.types import Column, DataType, Frozen, Mask, Path


class _Operation(Frozen, frozen=True, tag=True, tag_field="operation"):
    pass


class Create(_Operation, frozen=True):
    relation: Relation


class Drop(_Operation, frozen=True):
    pass


class Rename(_Operation, frozen=True):
    to: str


class Redefine(_Operation, frozen=True):
    """A new query or body. Grants, tags and the owner stay, and `relation` holds them."""

    relation: View | MetricView | MaterializedView | Function


class SetComment(_Operation, frozen=True):
    comment: str | None


class SetColumnComments(_Operation, frozen=True):
    """No path may lie inside another."""

    comments: tuple[tuple[Path, str | None], ...]


class SetProperties(_Operation, frozen=True):
    values: Mapping[str, str]


class UnsetProperties(_Operation, frozen=True):
    keys: tuple[str, ...]


class SetTags(_Operation, frozen=True):
    column: str | None
    values: Mapping[str, str]


class UnsetTags(_Operation, frozen=True):
    column: str | None
    keys: tuple[str, ...]


class Grant(_Operation, frozen=True):
    principal: str
    privileges: tuple[str, ...]


class Revoke(_Operation, frozen=True):
    principal: str
    privileges: tuple[str, ...]


class SetOwner(_Operation, frozen=True):
    owner: str


class AddColumns(_Operation, frozen=True):
    """Each column comes with its parent's path, and with its mask."""

    columns: tuple[tuple[Path, Column], ...]


class DropColumns(_Operation, frozen=True):
    paths: tuple[Path, ...]
    #: No row may meet this condition: it finds those that are yet to be filled from the columns.
    unless: str | None = None
    #: By column: its tags. Databricks drops no column that has a governed one.
    tags: Mapping[str, Mapping[str, str | None]] = {}


class RenameColumn(_Operation, frozen=True):
    path: Path
    to: str


class SetType(_Operation, frozen=True):
    """A change of type that touches no row."""

    path: Path
    type: DataType


class SetNullable(_Operation, frozen=True):
    path: Path
    nullable: bool


class SetDefault(_Operation, frozen=True):
    column: str
    default: str | None


class SetMask(_Operation, frozen=True):
    column: str
    mask: Mask | None


class SetRowFilter(_Operation, frozen=True):
    row_filter: RowFilter | None


class MoveColumn(_Operation, frozen=True):
    column: str
    after: str | None


class ClusterBy(_Operation, frozen=True):
    columns: tuple[str, ...]
    auto: bool = False
    #: The table is partitioned, and is converted in place.
    replaces_partitioning: bool = False
    #: Those of `columns` whose own name has a dot. Any other dot leads into a struct.
    dotted_names: tuple[str, ...] = ()


class SetSchedule(_Operation, frozen=True):
    """Each is as Databricks prints it, such as `EVERY 1 HOURS` or `MANUAL`."""

    schedule: str
    previous: str


class AddConstraint(_Operation, frozen=True):
    constraint: Constraint


class DropConstraint(_Operation, frozen=True):
    constraint: Constraint


class Conversion(Frozen, frozen=True):
    """A column's new value."""

    column: str
    #: Over the row as it stands. It fails rather than lose a value that was not given up.
    expression: str
    #: Whether it only widens, so that any engine's cast gives the same.
    widens: bool = False
    #: What the spec says the value is, without the checks around it. None for a plain cast.
    source: str | None = None
    #: Whether some rows were found in which this loses a value. That is then not checked.
    loses: bool = False
    #: Whether it fills a new column where that is NULL, and keeps all other values.
    fills: bool = False


class Backfill(_Operation, frozen=True):
    """Fills new columns, in one pass: an UPDATE that can be repeated."""

    values: tuple[Conversion, ...]
    where: str


class Migrate(_Operation, frozen=True):
    """An UPDATE or a DELETE that must run only once. It leaves its mark on the table."""

    id: str
    values: tuple[Conversion, ...]
    where: str
    delete: bool = False


class Rewrite(_Operation, frozen=True):
    """Writes every row again, in one commit. `table` is the definition that this leaves, with
    its marks. The conversions may read columns that it no longer has."""

    table: Table
    conversions: tuple[Conversion, ...] = ()


class LoadSeed(_Operation, frozen=True):
    """Replaces every row. The cells are text that casts to the columns' types without loss."""

    columns: tuple[Column, ...]
    rows: tuple[tuple[str | None, ...], ...]
    #: The first load only appends, so that it keeps a row that someone wrote just before it.
    first: bool = False


class Clone(_Operation, frozen=True):
    to: str
    #: On Databricks, an external table or a shallow clone can have no managed shallow clone.
    deep: bool = False


class RunSql(_Operation, frozen=True):
    sql: str


class Restore(_Operation, frozen=True):
    version: int


#: What changes the columns of a table, or how its rows are laid out and held to rules.
OnTable: TypeAlias = (
    AddColumns
    | DropColumns
    | RenameColumn
    | SetType
    | SetNullable
    | SetColumnComments
    | SetDefault
    | SetMask
    | SetRowFilter
    | MoveColumn
    | ClusterBy
    | AddConstraint
    | DropConstraint
)
Operation: TypeAlias = (
    Create
    | Drop
    | Rename
    | Redefine
    | SetComment
    | SetProperties
    | UnsetProperties
    | SetTags
    | UnsetTags
    | Grant
    | Revoke
    | SetOwner
    | SetSchedule
    | OnTable
    | Backfill
    | Migrate
    | Rewrite
    | LoadSeed
    | Clone
    | RunSql
    | Restore
)

#: These read the rows through whatever masks and filters the table has.
COPIES = (Backfill, Migrate, Rewrite, Clone)
WRITES_ROWS = (Backfill, Migrate, Rewrite, LoadSeed, RunSql)
