"""Each operation as a title and as Databricks SQL."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from stevin.model import operations as op
from stevin.model.relations import (
    Catalog,
    Check,
    Constraint,
    ForeignKey,
    Function,
    Ref,
    Relation,
    RowFilter,
    Schema,
    Table,
    View,
    Volume,
)
from stevin.model.sqltext import dotted, full_name, literal, name_list, quote
from stevin.model.state import CHECKS
from stevin.model.types import Column, Mask, Path, by_name
from stevin.sql.conversions import cast


def statement(ref: Ref, operation: op.Operation) -> tuple[str, str]:
    """The title, and the SQL."""
    kind, name = ref.kind.upper(), full_name(ref.name)
    alter, securable = f"ALTER {kind} {name}", f"{'TABLE' if kind == 'VIEW' else kind} {name}"
    match operation:
        case op.Create(relation):
            return f"CREATE {kind} {ref.name.rpartition('.')[2]}", create(relation)
        case op.Drop():
            return f"DROP {kind}", f"DROP {kind} {name}"
        case op.Rename(to):
            return f"RENAME {kind}", f"{alter} RENAME TO {full_name(to)}"
        case op.Redefine(View() as view):
            return "REPLACE VIEW", f"{alter} AS {view.query}"
        case op.Redefine(Function() as function):
            return "REPLACE FUNCTION", _replace_function(function)
        case op.SetComment(comment):
            return f"COMMENT ON {kind}", f"COMMENT ON {securable} IS {literal(comment)}"
        case op.SetProperties(values):
            return "SET TBLPROPERTIES", f"{alter} SET TBLPROPERTIES {_pairs(values)}"
        case op.UnsetProperties(keys):
            return "UNSET TBLPROPERTIES", f"{alter} UNSET TBLPROPERTIES IF EXISTS {_texts(keys)}"
        case op.SetTags(None, values):
            return "SET TAGS", f"{alter} SET TAGS {_pairs(values)}"
        case op.UnsetTags(None, keys):
            return "UNSET TAGS", f"{alter} UNSET TAGS {_texts(keys)}"
        case op.Grant(who, held):
            return f"GRANT to {who}", f"GRANT {', '.join(held)} ON {securable} TO {quote(who)}"
        case op.Revoke(who, held):
            return (
                f"REVOKE from {who}",
                f"REVOKE {', '.join(held)} ON {securable} FROM {quote(who)}",
            )
        case op.SetOwner(owner):
            return "SET OWNER", f"{alter} OWNER TO {quote(owner)}"
        case op.Backfill(column, expression):
            filling = f"SET {quote(column)} = {expression} WHERE {quote(column)} IS NULL"
            return f"BACKFILL {column}", f"UPDATE {name} {filling}"
        case op.Rewrite():
            return "REPLACE TABLE", _rewrite(operation)
        case op.LoadSeed():
            return "LOAD SEED", _load_seed(name, operation)
        case op.Clone(to):
            clone = f"CREATE TABLE IF NOT EXISTS {full_name(to)} SHALLOW CLONE {name}"
            return "CLONE backup", f"{clone} TBLPROPERTIES ('deltaplan.managed' = 'false')"
        case op.RunSql(sql):
            return "RUN", sql
        case op.Restore(version):
            return "RESTORE", f"RESTORE TABLE {name} TO VERSION AS OF {version}"
    title, clause = _alteration(operation)
    return title, f"{alter} {clause}"


def _alteration(operation: op.Operation) -> tuple[str, str]:
    match operation:
        case op.AddColumns(added):
            listed = _few([(*parent, column.name) for parent, column in added])
            columns = ", ".join(column_sql(column, parent) for parent, column in added)
            return f"ADD COLUMN {listed}", f"ADD COLUMNS ({columns})"
        case op.DropColumns(paths):
            return "DROP COLUMN", f"DROP COLUMNS ({', '.join(map(dotted, paths))})"
        case op.RenameColumn(path, to):
            return "RENAME COLUMN", f"RENAME COLUMN {dotted(path)} TO {quote(to)}"
        case op.SetType(path, kind):
            return "ALTER COLUMN TYPE", f"ALTER COLUMN {dotted(path)} TYPE {kind.sql()}"
        case op.SetNullable(path, nullable):
            title = "DROP NOT NULL" if nullable else "SET NOT NULL"
            return title, f"ALTER COLUMN {dotted(path)} {title}"
        case op.SetColumnComments(comments):
            listed = _few([path for path, _ in comments]) if comments[1:] else ""
            each = (f"{dotted(path)} COMMENT {literal(text or '')}" for path, text in comments)
            return _joined("COMMENT ON COLUMN", listed), f"ALTER COLUMN {', '.join(each)}"
        case op.SetDefault(column, None):
            return "DROP DEFAULT", f"ALTER COLUMN {quote(column)} DROP DEFAULT"
        case op.SetDefault(column, default):
            return "SET DEFAULT", f"ALTER COLUMN {quote(column)} SET DEFAULT {default}"
        case op.SetMask(column, Mask() as mask):
            return "SET MASK", f"ALTER COLUMN {quote(column)} SET {_mask(mask)}"
        case op.SetMask(column, None):
            return "DROP MASK", f"ALTER COLUMN {quote(column)} DROP MASK"
        case op.SetTags(str(column), values):
            return "SET COLUMN TAGS", f"ALTER COLUMN {quote(column)} SET TAGS {_pairs(values)}"
        case op.UnsetTags(str(column), keys):
            return "UNSET COLUMN TAGS", f"ALTER COLUMN {quote(column)} UNSET TAGS {_texts(keys)}"
        case op.MoveColumn(column, after):
            title = f"ALTER COLUMN {column} {f'AFTER {after}' if after else 'FIRST'}"
            return (
                title,
                f"ALTER COLUMN {quote(column)} {f'AFTER {quote(after)}' if after else 'FIRST'}",
            )
        case op.SetRowFilter(RowFilter() as row_filter):
            return "SET ROW FILTER", f"SET {row_filter_sql(row_filter)}"
        case op.SetRowFilter(None):
            return "DROP ROW FILTER", "DROP ROW FILTER"
        case op.ClusterBy(columns, auto):
            return "CLUSTER BY", _clustering(columns, auto) or "CLUSTER BY NONE"
        case op.AddConstraint(added):
            what = {Check: "CHECK", ForeignKey: "FOREIGN KEY"}.get(type(added), "PRIMARY KEY")
            return f"ADD CONSTRAINT {added.name.lower()} {what}", f"ADD {_constraint(added)}"
        case op.DropConstraint(gone):
            return f"DROP CONSTRAINT {gone.name.lower()}", f"DROP CONSTRAINT {quote(gone.name)}"
    raise AssertionError(operation)


def _few(paths: Sequence[Path]) -> str:
    names = [".".join(path) for path in paths]
    return ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"


def create(relation: Relation) -> str:
    """The statement that makes an object. CHECKs, tags, grants and the owner have their own."""
    name, comment = full_name(relation.name), _clause("COMMENT", relation.comment)
    match relation:
        case Catalog() | Schema():
            head = f"CREATE {relation.kind.upper()} IF NOT EXISTS {name}"
            return _joined(head, _clause("MANAGED LOCATION", relation.location), comment)
        case Volume():
            head = f"CREATE {'EXTERNAL ' if relation.location else ''}VOLUME {name}"
            return _joined(head, _clause("LOCATION", relation.location), comment)
        case View():
            properties = _properties(relation.properties)
            return _joined(f"CREATE VIEW {name}", comment, properties, f"AS {relation.query}")
        case Function():
            return f"CREATE {_function(relation)}"
    keys = [_constraint(key) for key in relation.constraints if not isinstance(key, Check)]
    body = ",\n  ".join([*map(column_sql, relation.columns), *keys])
    row_filter = relation.row_filter and f"WITH {row_filter_sql(relation.row_filter)}"
    return _joined(f"CREATE TABLE {name} (\n  {body}\n)", table_options(relation), row_filter)


def table_options(table: Table) -> str:
    checks = {
        CHECKS + c.name.lower(): c.expression for c in table.constraints if isinstance(c, Check)
    }
    return _joined(
        "USING DELTA",
        f"PARTITIONED BY {name_list(table.partitioned_by)}" if table.partitioned_by else None,
        _clustering(table.cluster_by, table.cluster_auto),
        _clause("LOCATION", table.location),
        _clause("COMMENT", table.comment),
        _properties({**table.properties, **checks}),
    )


def _rewrite(rewrite: op.Rewrite) -> str:
    """The table reads itself in the transaction that replaces it, so no copy can go stale."""
    table, new = rewrite.table, {c.column.lower(): c.expression for c in rewrite.conversions}
    values = ",\n  ".join(
        f"{new[key]} AS {quote(column.name)}" if key in new else quote(column.name)
        for key, column in by_name(table.columns).items()
    )
    # The protocol outlives a replace, so its features need no restating.
    kept = {k: v for k, v in table.properties.items() if not k.startswith("delta.feature.")}
    name, options = full_name(table.name), table_options(replace(table, properties=kept))
    return f"CREATE OR REPLACE TABLE {name} {options}\nAS SELECT\n  {values}\nFROM {name}"


def _load_seed(name: str, seed: op.LoadSeed) -> str:
    if not seed.rows:
        return f"DELETE FROM {name}"
    rows = ",\n  ".join(f"({', '.join(seed_values(seed.columns, row))})" for row in seed.rows)
    return f"INSERT OVERWRITE {name} {name_list(c.name for c in seed.columns)} VALUES\n  {rows}"


def seed_values(columns: Sequence[Column], row: Sequence[str | None]) -> list[str]:
    return [cast(literal(cell), column.type) for column, cell in zip(columns, row, strict=True)]


def _function(function: Function) -> str:
    parameters = ", ".join(f"{quote(p.name)} {p.type.sql()}" for p in function.parameters)
    head = f"FUNCTION {full_name(function.name)}({parameters}) RETURNS {function.returns.sql()}"
    return _joined(head, _clause("COMMENT", function.comment), f"RETURN {function.body}")


def _replace_function(function: Function) -> str:
    """A replace drops grants and owner. One script restores them, even if this process dies."""
    after: list[op.Operation] = [op.Grant(who, held) for who, held in function.grants.items()]
    after += [op.SetOwner(function.owner)] if function.owner else []
    script = [f"CREATE OR REPLACE {_function(function)}"]
    script += [statement(function.ref, operation)[1] for operation in after]
    return "BEGIN\n" + "".join(f"  {line};\n" for line in script) + "END" if after else script[0]


def column_sql(column: Column, parent: tuple[str, ...] = ()) -> str:
    identity = column.identity
    return _joined(
        f"{dotted((*parent, column.name))} {column.type.sql()}",
        None if column.nullable else "NOT NULL",
        column.generated and f"GENERATED ALWAYS AS ({column.generated})",
        identity
        and f"GENERATED {'ALWAYS' if identity.always else 'BY DEFAULT'} AS IDENTITY "
        f"(START WITH {identity.start} INCREMENT BY {identity.increment})",
        column.default and f"DEFAULT {column.default}",
        _clause("COMMENT", column.comment),
        column.mask and _mask(column.mask),
    )


def _constraint(constraint: Constraint) -> str:
    head = f"CONSTRAINT {quote(constraint.name)}"
    if isinstance(constraint, Check):
        return f"{head} CHECK ({constraint.expression})"
    key = f"PRIMARY KEY {name_list(constraint.columns)}"
    if isinstance(constraint, ForeignKey):
        target = f"{full_name(constraint.references)} {name_list(constraint.referenced_columns)}"
        key = f"FOREIGN KEY {name_list(constraint.columns)} REFERENCES {target}"
    return _joined(head, key, "RELY" if constraint.rely else None)


def _mask(mask: Mask) -> str:
    using = f"USING COLUMNS {name_list(mask.using_columns)}" if mask.using_columns else None
    return _joined(f"MASK {full_name(mask.function)}", using)


def row_filter_sql(row_filter: RowFilter) -> str:
    return f"ROW FILTER {full_name(row_filter.function)} ON {name_list(row_filter.columns)}"


def _clustering(columns: tuple[str, ...], auto: bool) -> str | None:
    return "CLUSTER BY AUTO" if auto else f"CLUSTER BY {name_list(columns)}" if columns else None


def _properties(values: Mapping[str, str | None]) -> str | None:
    return f"TBLPROPERTIES {_pairs(values)}" if values else None


def _pairs(values: Mapping[str, str | None]) -> str:
    return f"({', '.join(f'{literal(key)} = {literal(value)}' for key, value in values.items())})"


def _texts(texts: Iterable[str]) -> str:
    return f"({', '.join(map(literal, texts))})"


def _clause(keyword: str, text: str | None) -> str | None:
    return f"{keyword} {literal(text)}" if text else None


def _joined(*parts: object) -> str:
    return " ".join(str(part) for part in parts if part)


def counting(table: str, conditions: Iterable[str]) -> str:
    """One scan that counts the rows that meet each condition."""
    counts = ", ".join(f"count_if({c}) AS n{at}" for at, c in enumerate(conditions))
    return f"SELECT {counts} FROM {full_name(table)}"
