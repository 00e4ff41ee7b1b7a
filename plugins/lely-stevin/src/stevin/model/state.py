"""What a back end finds in a target, and the marks that stevin leaves on tables."""

import hashlib
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from stevin.errors import BackendError
from stevin.model.parsing import parse_type
from stevin.model.relations import Constraint, Kind, Relation, Table, View
from stevin.model.types import DataType, Frozen

T = TypeVar("T")

MARKS = "deltaplan."
MANAGED = "deltaplan.managed"
PROJECT = "deltaplan.project"
SEED = "deltaplan.seed"
PENDING = "deltaplan.pending"
#: On a view, from before a table under it changes until the view has been made anew.
STALE = "deltaplan.stale"
#: The table's own name. A clone or a copy inherits every mark, and this one gives it away.
NAME = "deltaplan.name"
#: For each column, the `using:` expressions that have run on it.
USING = "deltaplan.using"
#: With a migration's id: `done`, or the version after which it was started.
MIGRATION = "deltaplan.migration."
DONE = "done"
#: A CHECK that stands in for NOT NULL from a rewrite's commit until that is set again.
NOT_NULL_BRIDGE = "deltaplan_not_null"
CHECKS = "delta.constraints."
STATS_COLUMNS = "delta.dataSkippingStatsColumns"
COLUMN_MAPPING = "delta.columnMapping.mode"

RESERVED = ("delta.columnMapping.maxColumnId", "delta.minReaderVersion", "delta.minWriterVersion")
_INTERNAL = (
    *RESERVED,
    *("io.unitycatalog.", "delta.rowTracking.materialized", "spark.sql.statistics."),
    *("delta.lastUpdateVersion", "delta.lastCommitTimestamp", "clusteringColumns", "clusterByAuto"),
    *("delta.inCommitTimestampEnablement", "delta.workloadBased"),
    *("view.schemaMode", "metric_view.", "pipelines.pipelineId", "spark.internal."),
    *("view.catalogAndNamespace", "view.query.", "view.referredTemp", "view.sqlConfig."),
    CHECKS,
)
#: The texts that a partition column cannot tell from NULL.
NULL_PARTITIONS = ("", "__HIVE_DEFAULT_PARTITION__")


def own_properties(found: Mapping[str, str]) -> dict[str, str]:
    """Without what the engine keeps for itself, which is never compared or copied."""
    return {
        key: value
        for key, value in found.items()
        if not (key.startswith(_INTERNAL) or key.endswith(".internal"))
    }


def properties_of(relation: Relation | None) -> Mapping[str, str | None]:
    return relation.properties if isinstance(relation, Table | View) else {}


def is_managed(relation: Relation | None, project: str | None) -> bool:
    """Whether this very project made or claimed the object."""
    marks = properties_of(relation)
    if relation is None or marks.get(NAME, relation.name) != relation.name:
        return False
    return marks.get(MANAGED) == "true" and marks.get(PROJECT) == project


def is_bookkeeping_mark(key: str) -> bool:
    """Whether a property is one of our marks, and does not say who owns the table."""
    return key.startswith(MARKS) and key not in (MANAGED, PROJECT)


def migration_mark(migration_id: str) -> str:
    return MIGRATION + migration_id.lower()


class Pending(Frozen, frozen=True, omit_defaults=True):
    """Work that a table's definition cannot show. It is noted on the table before it is begun,
    so that any later run finishes it, with or without a history."""

    version: int
    backfills: tuple[str, ...] = ()
    #: The columns that a `using:` is yet to convert. Their type alone may not show that.
    conversions: tuple[str, ...] = ()
    #: Taken off for a change, and to be put back.
    constraints: tuple[Constraint, ...] = ()
    #: By dotted path: those that no spec would put back after a rewrite.
    comments: Mapping[str, str] = {}
    first_seed: bool = False
    after_hook: bool = False

    @classmethod
    def on(cls, table: Table) -> "Pending":
        if not (text := table.properties.get(PENDING)):
            return NOTHING_PENDING
        try:
            found = msgspec.json.decode(text, type=cls)
        except ValueError:
            found = None
        if not found or found.version != NOTHING_PENDING.version:
            raise BackendError(f"{table.name}: this stevin cannot read the property {PENDING}")
        return found

    @property
    def text(self) -> str | None:
        return None if self == NOTHING_PENDING else msgspec.json.encode(self).decode()


NOTHING_PENDING = Pending(1)


class Policy(Frozen, frozen=True):
    """An attribute-based row filter or column mask. All but its name may be unknown."""

    name: str
    kind: str = ""
    #: The catalog, schema or table that it is set on, and which of those that is.
    on: str = ""
    level: str = ""
    function: str | None = None
    to: tuple[str, ...] = ()
    excepted: tuple[str, ...] = msgspec.field(name="except", default=())
    when: str | None = None
    match_columns: tuple[str, ...] = ()
    on_column: str | None = None
    #: The condition that the columns which it masks meet.
    masks_where: str | None = None
    #: False if the table's tags do not meet `when`.
    matches_table: bool = True
    #: Whether it is known that the caller reads past it.
    spares_caller: bool = False
    comment: str | None = None


class Facts(Frozen, frozen=True):
    """What is known of an object besides its definition."""

    exists: bool = False
    kind: Kind = "table"
    schema_exists: bool = True
    #: False after a bulk read: enough to see that nothing differs, and too little to plan on.
    exact: bool = True
    size_bytes: int | None = None
    files: int | None = None
    #: Known only where the log has it.
    rows: int | None = None
    delta_version: int | None = None
    #: Delta's id, which tells a table from a later one of the same name. `inspect` reads it.
    table_id: str | None = None
    properties: Mapping[str, str | None] = {}
    features: tuple[str, ...] = ()
    #: Why no spec can describe it, such as "it is a foreign table".
    unmodelled: tuple[str, ...] = ()
    #: Another system holds it, as with a foreign or a shared table.
    takes_only_grants: bool = False
    is_shallow_clone: bool = False
    #: A materialized view whose definition is in a pipeline's code.
    made_by_pipeline: bool = False
    #: We may see only our own.
    grants_unread: bool = False
    #: A schema whose tables we may not list.
    contents_unread: bool = False
    #: Those in force on it. They are read only by `examine`.
    policies: tuple[Policy, ...] = ()
    policies_unread: bool = False
    #: The tables whose foreign keys refer to it.
    referenced_by: tuple[str, ...] = ()
    #: Its backups that read its files, where a drop or a rename would take those from them.
    clones: tuple[str, ...] = ()


class Live(Frozen, frozen=True):
    relation: Relation
    facts: Facts


#: By key: all that was found of the objects asked for, their parents, and the tables beside them.
Snapshot = dict[str, Live]


class Commit(Frozen, frozen=True):
    """An entry in a table's Delta log."""

    version: int
    operation: str

    @property
    def is_upkeep(self) -> bool:
        """Whether it leaves both the rows and the definition as they were."""
        upkeep = ("OPTIMIZE", "VACUUM", "COMPUTE STATS", "UPGRADE PROTOCOL")
        return self.operation.startswith(upkeep)

    @property
    def replaces(self) -> bool:
        return "REPLACE TABLE" in self.operation

    @property
    def edits_rows(self) -> bool:
        """Whether it is, or might be, an UPDATE or a DELETE."""
        return self.writes_rows and self.operation not in ("WRITE", "STREAMING UPDATE", "COPY INTO")

    @property
    def writes_rows(self) -> bool:
        """An operation that is not known here counts as a write."""
        about_metadata = ("SET ", "UNSET ", "ADD ", "DROP ", "RENAME ", "CHANGE ", "CLUSTER BY")
        others = ("UPDATE FIELD METADATA", "UPDATE TABLE METADATA")
        return not (self.is_upkeep or self.operation.startswith((*about_metadata, *others)))


def to_data(value: object) -> Any:
    """Anything in the model as plain JSON data."""
    return msgspec.to_builtins(value, enc_hook=_type_text)


def from_data(data: Any, kind: type[T]) -> T:
    return msgspec.convert(data, kind, dec_hook=lambda _, text: parse_type(text))


def digest(value: object) -> str:
    encoded = msgspec.json.encode(value, enc_hook=_type_text, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:16]


def _type_text(kind: DataType) -> str:
    return kind.text
