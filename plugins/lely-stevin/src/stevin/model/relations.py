"""Catalogs, schemas and what they hold. The same classes say what is wanted and what is there."""

import difflib
import hashlib
import re
from collections.abc import Mapping
from typing import ClassVar, Literal, TypeAlias

import msgspec

from stevin.model.kinds import KINDS, in_words
from stevin.model.kinds import Kind as Kind
from stevin.model.types import VOID, Columns, DataType, Frozen


class Check(Frozen, frozen=True, tag="check", tag_field="kind"):
    name: str
    expression: str


class PrimaryKey(Frozen, frozen=True, tag="primary_key", tag_field="kind"):
    """In a spec, a key without a name matches a live one of any name, and no `rely` keeps it."""

    columns: tuple[str, ...]
    name: str = ""
    rely: bool | None = None
    #: Those of its columns that are marked TIMESERIES. In a spec, none keeps the live marks.
    timeseries: tuple[str, ...] = ()


class UniqueKey(Frozen, frozen=True, tag="unique", tag_field="kind"):
    columns: tuple[str, ...]
    name: str = ""
    rely: bool | None = None


class ForeignKey(Frozen, frozen=True, tag="foreign_key", tag_field="kind"):
    columns: tuple[str, ...]
    references: str
    referenced_columns: tuple[str, ...]
    name: str = ""
    rely: bool | None = None


Key: TypeAlias = PrimaryKey | UniqueKey | ForeignKey
Constraint: TypeAlias = Check | Key


def key_name(key: Constraint, table: str) -> str:
    """The name that a key gets if its spec gives it none."""
    if isinstance(key, Check):
        return key.name
    ending = f"{'_'.join(key.columns)}_{'uq' if isinstance(key, UniqueKey) else 'fk'}"
    return f"{table.rpartition('.')[2]}_{'pk' if isinstance(key, PrimaryKey) else ending}".lower()


class RowFilter(Frozen, frozen=True):
    function: str
    columns: tuple[str, ...] = ()


#: In a spec: the table must have no row filter. None leaves a live one where it is.
NO_ROW_FILTER = RowFilter("")


class Seed(Frozen, frozen=True):
    """A table's whole content, with each cell as it was typed."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str | None, ...], ...]

    @property
    def digest(self) -> str:
        lines = (self.columns, *self.rows)
        text = "\n".join("\x1f".join("\0" if c is None else c for c in line) for line in lines)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


class Hooks(Frozen, frozen=True):
    before: str | None = None
    after: str | None = None


class Migration(Frozen, frozen=True):
    """A fix to the rows that runs once on each table that existed before it."""

    id: str
    #: By column: its new value, as SQL.
    values: Mapping[str, str] = {}
    delete: bool = False
    where: str | None = None


class Ref(Frozen, frozen=True):
    """Names an object."""

    kind: Kind
    name: str

    @property
    def key(self) -> str:
        """Unique in a target. A function or a volume may have the name of a table."""
        return f"{self.kind}:{self.name}" if KINDS[self.kind].has_own_namespace else self.name

    @property
    def parent(self) -> str:
        return self.name.rpartition(".")[0]


class Securable(Frozen, frozen=True, kw_only=True, tag_field="kind"):
    """What every object has. In a spec, whatever is not named stays as it is."""

    kind: ClassVar[Kind]

    #: Full, in lower case.
    name: str = msgspec.field(name="table")
    comment: str | None = None
    #: In a spec, None removes a tag.
    tags: Mapping[str, str | None] = {}
    #: Each principal named here holds exactly these privileges.
    grants: Mapping[str, tuple[str, ...]] = {}
    #: In a spec: a principal that `grants` does not name holds nothing.
    grants_complete: bool = False
    #: In a spec: single privileges that a principal holds (True) or does not; its others stay.
    privileges: Mapping[str, Mapping[str, bool]] = {}
    owner: str | None = None
    #: In a spec: the object must not exist. A catalog or schema is dropped only when empty.
    absent: bool = False
    #: In the spec of a table or a view: the full names that it had.
    renamed_from: str | None = None
    also_renamed_from: tuple[str, ...] = ()

    @property
    def former_names(self) -> tuple[str, ...]:
        return (self.renamed_from, *self.also_renamed_from) if self.renamed_from else ()

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.name)

    @property
    def key(self) -> str:
        return self.ref.key


class Catalog(Securable, frozen=True, kw_only=True, tag="catalog"):
    kind = "catalog"
    location: str | None = None


class Schema(Securable, frozen=True, kw_only=True, tag="schema"):
    kind = "schema"
    location: str | None = None


class Volume(Securable, frozen=True, kw_only=True, tag="volume"):
    kind = "volume"
    location: str | None = None


class Parameter(Frozen, frozen=True):
    name: str
    type: DataType
    #: In a spec, None keeps the live one, and so does no comment.
    default: str | None = None
    comment: str | None = None


#: In a spec: the parameter must have no default.
NO_DEFAULT = ""
#: The schedule of a materialized view that has none.
MANUAL = "MANUAL"
DataAccess: TypeAlias = Literal["contains_sql", "reads_sql_data"]
SchemaMode: TypeAlias = Literal["binding", "compensation", "type_evolution", "evolution"]


class Function(Securable, frozen=True, kw_only=True, tag="function"):
    kind = "function"
    parameters: tuple[Parameter, ...] = ()
    #: VOID leaves it to the engine. For a table, a struct of its columns.
    returns: DataType
    returns_table: bool = False
    body: str
    #: None leaves these to the engine.
    deterministic: bool | None = None
    data_access: DataAccess | None = None


class View(Securable, frozen=True, kw_only=True, tag="view"):
    kind: ClassVar[Kind] = "view"
    query: str
    properties: Mapping[str, str | None] = {}
    #: The comments and tags of its columns, by name. They have no types, and need not be all.
    columns: Columns = ()
    #: The list after its name, which renames the query's columns by position. In a spec, None
    #: keeps this and the next three as they are.
    column_names: tuple[str, ...] | None = None
    schema_binding: SchemaMode | None = None
    #: Where the short names in its query are looked up.
    default_catalog: str | None = None
    default_schema: str | None = None
    #: In a spec: another tool makes this view. Only comments, tags and access are ours.
    governed: bool = False


class MetricView(View, frozen=True, kw_only=True, tag="metric_view"):
    """Its `query` is its definition in YAML."""

    kind = "metric_view"


class Table(Securable, frozen=True, kw_only=True, tag="table"):
    kind: ClassVar[Kind] = "table"
    columns: Columns = ()
    cluster_by: tuple[str, ...] = ()
    cluster_auto: bool = False
    #: In a spec, None keeps the live partitioning, unless the spec clusters.
    partitioned_by: tuple[str, ...] | None = None
    #: In a spec, None removes a property.
    properties: Mapping[str, str | None] = {}
    constraints: tuple[Constraint, ...] = ()
    row_filter: RowFilter | None = None
    #: Only an external table has one.
    location: str | None = None

    # The rest is said only by specs.
    dropped_constraints: tuple[str, ...] = ()
    #: Whether columns and fields that the spec does not list stay.
    keeps_extra_columns: bool = False
    seed: Seed | None = None
    hooks: Hooks = Hooks()
    migrations: tuple[Migration, ...] = ()
    #: Another tool makes this table. Only comments, tags, masks and access are ours, and the
    #: columns' types are not looked at.
    governed: bool = False

    @property
    def primary_key(self) -> PrimaryKey | None:
        return next((c for c in self.constraints if isinstance(c, PrimaryKey)), None)

    @property
    def unseeded_columns(self) -> list[str]:
        """Those that a load of its seed leaves NULL."""
        if not (self.seed and self.seed.rows):
            return []
        seeded = {name.lower() for name in self.seed.columns}
        return [
            column.name
            for column in self.columns
            if not (
                column.name.lower() in seeded
                or column.default
                or column.generated
                or column.identity
            )
        ]

    @property
    def protected(self) -> bool:
        """Whether a query may see other rows or values than the table holds."""
        return bool(self.row_filter or any(column.mask for column in self.columns))


class MaterializedView(Table, frozen=True, kw_only=True, tag="materialized_view"):
    """Its columns are either all of them, with types, or some, with only comments and tags."""

    kind = "materialized_view"
    query: str = ""
    #: As Databricks prints it, such as `EVERY 1 HOURS`. In a spec, None keeps the live one.
    schedule: str | None = None

    @property
    def has_column_list(self) -> bool:
        return bool(self.columns) and all(column.type != VOID for column in self.columns)


class StreamingTable(Table, frozen=True, kw_only=True, tag="streaming_table"):
    """A pipeline makes it, so its spec is always `governed`."""

    kind = "streaming_table"


Relation: TypeAlias = (
    Catalog
    | Schema
    | Table
    | View
    | MaterializedView
    | MetricView
    | StreamingTable
    | Function
    | Volume
)

_TYPO_LIKENESS = 0.82
_EVERYWHERE = ("ALL PRIVILEGES", "MANAGE", "READ METADATA")
_ON_TABLES = (*_EVERYWHERE, "SELECT", "MODIFY", "APPLY TAG")
_ON_SCHEMAS = (
    *_ON_TABLES,
    *("USE SCHEMA", "EXECUTE", "REFRESH", "READ VOLUME", "WRITE VOLUME", "EXTERNAL USE SCHEMA"),
    *(f"CREATE {what}" for what in ("TABLE", "FUNCTION", "VOLUME", "MATERIALIZED VIEW", "MODEL")),
    *("CREATE FEATURE", "READ FEATURE"),
)
#: Those that we know of. Databricks adds to them, so see `privilege_problem`.
PRIVILEGES: Mapping[Kind, tuple[str, ...]] = {
    "catalog": (*_ON_SCHEMAS, "USE CATALOG", "CREATE SCHEMA", "BROWSE"),
    "schema": _ON_SCHEMAS,
    "table": _ON_TABLES,
    "view": _ON_TABLES,
    "materialized_view": (*_ON_TABLES, "REFRESH"),
    "metric_view": _ON_TABLES,
    "streaming_table": (*_ON_TABLES, "REFRESH"),
    "function": (*_EVERYWHERE, "EXECUTE"),
    "volume": (*_EVERYWHERE, "READ VOLUME", "WRITE VOLUME", "APPLY TAG"),
}


def privilege(written: str) -> str:
    return " ".join(written.upper().replace("_", " ").split())


def privilege_problem(name: str, kind: Kind) -> str | None:
    """Why it cannot be a privilege on this kind. One that is merely new to us can."""
    if name in PRIVILEGES[kind] or (name == "REFRESH" and KINDS[kind].has_rows):
        return None
    known = {*PRIVILEGES["catalog"]}
    is_words = re.fullmatch(r"[A-Z]+( [A-Z]+)*", name) and not {"ON", "TO"} & {*name.split()}
    if is_words and not difflib.get_close_matches(name, known, 1, _TYPO_LIKENESS):
        return None
    return f"'{name}' is no privilege on a {in_words(kind)}"


def principal(written: str) -> str:
    """Unity Catalog keeps e-mail addresses in lower case."""
    return written.lower() if "@" in written else written
