"""What the stand-in keeps of an object, and how it reads columns, types and keys."""

import copy
import uuid
from dataclasses import dataclass, field

from stevin_kit.sql_reader import quote, require

_SCALARS = "tinyint smallint int bigint float double decimal string varchar char boolean binary "
_SCALARS += "date timestamp timestamp_ntz variant void geometry geography"
_SYNONYMS = {"integer": "int", "long": "bigint", "short": "smallint", "byte": "tinyint"}
_UNITS = ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND", "TO")
_AFTER_DEFAULT = (",", "COMMENT", "NOT NULL", "MASK", "GENERATED")


@dataclass
class Type:
    name: str
    size: tuple = ()
    collation: str | None = None
    #: A struct's fields, an array's `element`, or a map's `key` and `value`.
    fields: list = field(default_factory=list)

    def __str__(self):
        """As `full_data_type` has it: without the NOT NULL and comments of fields."""
        if self.name == "struct":
            return f"struct<{','.join(f'{plain_name(f.name)}:{f.type}' for f in self.fields)}>"
        if self.fields:
            return f"{self.name}<{','.join(str(f.type) for f in self.fields)}>"
        size = f"({','.join(map(str, self.size))})" if self.size else ""
        return self.name + size + (f" collate {self.collation}" if self.collation else "")


@dataclass
class Call:
    """A mask or a row filter."""

    function: str
    columns: list = field(default_factory=list)


@dataclass
class Column:
    name: str
    type: Type | None
    nullable: bool = True
    comment: str | None = None
    tags: dict = field(default_factory=dict)
    mask: Call | None = None
    #: Whether it is ALWAYS, its start, and its step.
    identity: tuple | None = None
    generated: str | None = None
    default: str | None = None


@dataclass
class Key:
    #: PRIMARY KEY, FOREIGN KEY or UNIQUE.
    kind: str
    name: str
    columns: list
    timeseries: list = field(default_factory=list)
    references: str | None = None
    referenced_columns: list = field(default_factory=list)
    rely: bool = False


@dataclass
class Securable:
    """A stored one is never changed: a statement changes a copy, and stores that."""

    #: catalog, schema, table, view, function or volume.
    kind: str
    name: str
    owner: str | None = None
    comment: str | None = None
    tags: dict = field(default_factory=dict)
    grants: dict = field(default_factory=dict)
    location: str | None = None
    id: str = field(default_factory=lambda: str(uuid.uuid4()))

    #: As REST has it, such as MANAGED, VIEW or STREAMING_TABLE.
    table_type: str | None = None
    format: str = "DELTA"
    #: A function's parameters too.
    columns: list = field(default_factory=list)
    #: With the CHECKs, as in Delta.
    properties: dict = field(default_factory=dict)
    keys: list = field(default_factory=list)
    partitioned_by: list = field(default_factory=list)
    #: Each is a path.
    cluster_by: list = field(default_factory=list)
    cluster_auto: bool = False
    row_filter: Call | None = None
    collation: str | None = None
    query: str | None = None
    schedule: str | None = None
    pipeline_id: str | None = None

    #: A type, or the columns of a table.
    returns: Type | list | None = None
    body: str | None = None
    language: str = "SQL"
    deterministic: bool = True
    data_access: str = "CONTAINS_SQL"

    @property
    def key(self):
        return key_of(self.kind, self.name)

    @property
    def parent(self):
        return self.name.rpartition(".")[0]

    @property
    def checks(self):
        prefix = "delta.constraints."
        return {k[len(prefix) :]: v for k, v in self.properties.items() if k.startswith(prefix)}

    @property
    def primary_key(self):
        return next((key for key in self.keys if key.kind == "PRIMARY KEY"), None)

    @property
    def protected(self):
        return bool(self.row_filter or any(column.mask for column in self.columns))

    @property
    def is_plain_table(self):
        return (self.table_type or "").startswith(("MANAGED", "EXTERNAL"))

    def copy(self):
        return copy.deepcopy(self)

    def find(self, path):
        columns, column = self.columns, None
        for name in path:
            column = next((c for c in columns if c.name.lower() == name.lower()), None)
            if column is None:
                return None
            columns = column.type.fields if column.type else []
        return column

    def column(self, path):
        require(column := self.find(path), "UNRESOLVED_COLUMN", ".".join(path))
        return column

    def siblings(self, path):
        return self.column(path[:-1]).type.fields if path[:-1] else self.columns


def key_of(kind, name):
    """A function or a volume may have the name of a table."""
    return f"{kind}:{name}" if kind in ("function", "volume") else name


def plain_name(name):
    return name if name.isascii() and name.isidentifier() else quote(name)


def principal(name):
    return name.lower() if "@" in name else name  # databricks-sql: e-mails are kept in lower case


def walk(columns, above=()):
    for column in columns:
        yield (*above, column.name), column
        yield from walk(column.type.fields if column.type else (), (*above, column.name))


def read_name(reader):
    return ".".join(reader.path()).lower()


def read_type(reader):
    name = reader.name().lower()
    name = _SYNONYMS.get(name, name)
    if name == "struct":
        return Type(name, fields=reader.listed(lambda: read_column(reader), "<>"))
    if name in ("array", "map"):
        parts = ("element",) if name == "array" else ("key", "value")
        types = reader.listed(lambda: read_type(reader), "<>")
        return Type(name, fields=[Column(*pair) for pair in zip(parts, types, strict=True)])
    if name == "interval":
        return Type(" ".join([name, *iter(lambda: reader.accept(*_UNITS), None)]).lower())
    require(name in _SCALARS.split(), "UNSUPPORTED_DATATYPE", name)
    size = (
        reader.listed(lambda: reader.accept("ANY") or reader.integer()) if reader.sees("(") else []
    )
    size = [*(size or [10]), 0][:2] if name == "decimal" else size
    collation = reader.name().upper() if reader.accept("COLLATE") else None
    return Type(name, tuple(size), None if collation == "UTF8_BINARY" else collation)


def read_column(reader, name=None):
    """A view's column has no type."""
    name = name or reader.name()
    reader.accept(":")
    untyped = reader.sees(",", ")", "COMMENT", "MASK")
    column = Column(name, None if untyped else read_type(reader))
    while True:
        if reader.accept("NOT NULL"):
            column.nullable = False
        elif reader.accept("COMMENT"):
            column.comment = reader.string() or None
        elif reader.accept("DEFAULT"):
            column.default = reader.until(*_AFTER_DEFAULT)
        elif reader.accept("MASK"):
            column.mask = read_call(reader, "USING COLUMNS")
        elif how := reader.accept(
            "GENERATED ALWAYS AS IDENTITY", "GENERATED BY DEFAULT AS IDENTITY"
        ):
            bracket = reader.accept("(")
            start = reader.integer() if reader.accept("START WITH") else 1
            step = reader.integer() if reader.accept("INCREMENT BY") else 1
            if bracket:
                reader.expect(")")
            column.identity = ("ALWAYS" in how, start, step)
        elif reader.accept("GENERATED ALWAYS AS"):
            column.generated = reader.bracketed()
        else:
            return column


def read_call(reader, keyword):
    def argument():
        return reader.name() if reader.next.is_name else reader.until(",")

    return Call(read_name(reader), reader.listed(argument) if reader.accept(keyword) else [])


def read_key(reader, table, name):
    key = Key(reader.expect("PRIMARY KEY", "FOREIGN KEY", "UNIQUE"), name, [])

    def column():
        own = reader.name()
        key.timeseries += [own] if reader.accept("TIMESERIES") else []
        return own

    key.columns = reader.listed(column)
    if reader.accept("REFERENCES"):
        key.references, key.referenced_columns = read_name(reader), reader.listed(column)
    while option := reader.accept("NOT ENFORCED", "RELY", "NORELY"):
        key.rely = option == "RELY"
    # databricks-sql: Databricks names an unnamed key itself
    key.name = name or f"{table.name.rpartition('.')[2]}_{key.kind[0].lower()}k"
    return key


def read_clustering(reader, table):
    choice = reader.accept("AUTO", "NONE")
    table.cluster_by = [] if choice else reader.listed(reader.path)
    table.cluster_auto = choice == "AUTO"


def read_schedule(reader):
    """As DESCRIBE EXTENDED prints it (dbt-databricks, relation_configs/refresh.py)."""
    if reader.accept("TRIGGER ON UPDATE"):
        if not reader.accept("AT MOST EVERY INTERVAL"):
            return "TRIGGER ON UPDATE"
        number, unit = reader.integer(), reader.name().upper().removesuffix("S")
        seconds = number * {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86400}[unit]
        require(seconds >= 60, "INVALID_PARAMETER_VALUE", "at least a minute")
        return f"TRIGGER ON UPDATE AT MOST EVERY INTERVAL {seconds} SECONDS"
    reader.expect("SCHEDULE REFRESH", "SCHEDULE")
    if reader.accept("EVERY"):
        number, unit = reader.integer(), reader.name().upper().removesuffix("S") + "S"
        most = {"HOURS": 72, "DAYS": 31, "WEEKS": 8}[unit]
        require(1 <= number <= most, "INVALID_PARAMETER_VALUE", f"at most {most} {unit}")
        return f"EVERY {number} {unit}"
    reader.expect("CRON")
    cron, zone = reader.string(), reader.string() if reader.accept("AT TIME ZONE") else "Etc/UTC"
    return f"CRON '{cron}' AT TIME ZONE '{zone}'"
