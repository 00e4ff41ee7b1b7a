"""Each operation in the SQL of Apache Spark with Delta."""

from typing import TypeAlias, assert_never

from msgspec.structs import replace

from stevin.errors import BackendError
from stevin.model import operations as op
from stevin.model.kinds import KINDS, in_words
from stevin.model.relations import (
    Catalog,
    Check,
    Function,
    MaterializedView,
    Ref,
    Relation,
    Schema,
    Table,
    View,
    Volume,
)
from stevin.model.sqltext import dotted, full_name, literal, name_list, quote
from stevin.model.state import CHECKS
from stevin.model.titles import title
from stevin.model.types import dotted_names, walk
from stevin.sql.dialects.clauses import (
    clustering,
    column_sql,
    constraint_sql,
    joined,
    literals,
    pairs,
    properties_clause,
    seed_values,
    text_clause,
)
from stevin.sql.dialects.spark_rewrite import StoredMetadata, rewrite_query
from stevin.sql.dialects.stand_ins import (
    kept_properties,
    key_property,
    not_null_check,
    tag_properties,
)

#: What needs a catalog that governs access. Spark has only a stand-in for tags.
Governance: TypeAlias = (
    op.SetTags | op.UnsetTags | op.Grant | op.Revoke | op.SetOwner | op.SetMask | op.SetRowFilter
)


class SparkDialect:
    def statement(self, ref: Ref, operation: op.Operation) -> str:
        name, alter = full_name(ref.name), altering(ref)
        match operation:
            case op.Create(relation):
                return self.create(relation)
            case op.Drop():
                return f"DROP {keyword(ref)} {name}"
            case op.Rename(to):
                return self.rename(ref, to)
            case op.Redefine(relation):
                return self.redefine(relation)
            case op.SetComment(comment):
                return self.set_comment(ref, comment)
            case op.SetProperties(values) if ref.kind == "schema":
                return f"{alter} SET PROPERTIES {pairs(values)}"
            case op.UnsetProperties(keys) if ref.kind == "schema":
                return f"{alter} UNSET PROPERTIES {literals(keys)}"
            case op.SetProperties(values):
                return f"{alter} SET TBLPROPERTIES {pairs(values)}"
            case op.UnsetProperties(keys):
                return f"{alter} UNSET TBLPROPERTIES IF EXISTS {literals(keys)}"
            case op.AddColumns(added):
                columns = ", ".join(column_sql(column, parent) for parent, column in added)
                return f"{alter} ADD COLUMNS ({columns})"
            case op.DropColumns(paths):
                return f"{alter} DROP COLUMNS ({', '.join(map(dotted, paths))})"
            case op.RenameColumn(path, to):
                return f"{alter} RENAME COLUMN {dotted(path)} TO {quote(to)}"
            case op.SetType(path, kind):
                return f"{alter} ALTER COLUMN {dotted(path)} TYPE {kind.sql()}"
            case op.SetNullable():
                return self.set_nullable(ref, operation)
            case op.SetColumnComments(comments):
                each = (f"{dotted(path)} COMMENT {literal(text or '')}" for path, text in comments)
                return f"{alter} ALTER COLUMN {', '.join(each)}"
            case op.SetDefault(column, default):
                change = "DROP DEFAULT" if default is None else f"SET DEFAULT {default}"
                return f"{alter} ALTER COLUMN {quote(column)} {change}"
            case op.MoveColumn(column, after):
                position = f"AFTER {quote(after)}" if after else "FIRST"
                return f"{alter} ALTER COLUMN {quote(column)} {position}"
            case op.ClusterBy(keys, auto, _, whole):
                return f"{alter} {clustering(keys, auto, whole) or 'CLUSTER BY NONE'}"
            case op.SetSchedule():
                raise BackendError(f"Spark has no statement for {title(ref, operation)}")
            case op.AddConstraint() | op.DropConstraint():
                return self.change_constraint(ref, operation)
            case op.Backfill() | op.Migrate():
                return _change_rows(name, operation)
            case op.Rewrite():
                return self.rewrite(operation)
            case op.LoadSeed():
                return _load_seed(name, operation)
            case op.Clone(to):
                clone = f"CREATE TABLE IF NOT EXISTS {full_name(to)} SHALLOW CLONE {name}"
                return f"{clone} TBLPROPERTIES ('deltaplan.managed' = 'false')"
            case op.RunSql(sql):
                return sql
            case op.Restore(version):
                return f"RESTORE TABLE {name} TO VERSION AS OF {version}"
            case (
                op.SetTags()
                | op.UnsetTags()
                | op.Grant()
                | op.Revoke()
                | op.SetOwner()
                | op.SetMask()
                | op.SetRowFilter()
            ):
                return self.govern(ref, operation)
            case _:
                assert_never(operation)

    def create(self, relation: Relation) -> str:
        """The statement that makes an object. CHECKs, tags, grants and the owner have their own."""
        match relation:
            case Catalog() | Schema() | Volume():
                return self.create_container(relation)
            case View():
                return joined(
                    f"CREATE VIEW {full_name(relation.name)}",
                    text_clause("COMMENT", relation.comment),
                    properties_clause(relation.properties),
                    f"AS {relation.query}",
                )
            case Function():
                return f"CREATE {self.function(relation)}"
            case Table():
                return self.create_table(relation)
            case _:
                assert_never(relation)

    def create_container(self, container: Catalog | Schema | Volume) -> str:
        if not isinstance(container, Schema):
            raise BackendError(f"Spark has no statement that makes a {container.kind}")
        return joined(
            f"CREATE SCHEMA IF NOT EXISTS {full_name(container.name)}",
            text_clause("COMMENT", container.comment),
            text_clause("LOCATION", container.location),
        )

    def create_table(self, table: Table) -> str:
        body = ",\n  ".join(map(column_sql, table.columns))
        stored = replace(table, properties={**table.properties, **kept_properties(table)})
        return f"CREATE TABLE {full_name(table.name)} (\n  {body}\n) {self.table_options(stored)}"

    def table_options(self, table: Table) -> str:
        checks = {
            CHECKS + c.name.lower(): c.expression for c in table.constraints if isinstance(c, Check)
        }
        return joined(
            "USING DELTA",
            f"PARTITIONED BY {name_list(table.partitioned_by)}" if table.partitioned_by else None,
            clustering(table.cluster_by, table.cluster_auto, dotted_names(table.columns)),
            text_clause("LOCATION", table.location),
            text_clause("COMMENT", table.comment),
            properties_clause({**table.properties, **checks}),
        )

    def function(self, function: Function) -> str:
        parameters = ", ".join(f"{quote(p.name)} {p.type.sql()}" for p in function.parameters)
        return joined(
            f"FUNCTION {full_name(function.name)}({parameters})",
            f"RETURNS {function.returns.sql()}",
            text_clause("COMMENT", function.comment),
            f"RETURN {function.body}",
        )

    def rename(self, ref: Ref, to: str) -> str:
        """Spark refuses a new name that has three parts."""
        return f"{altering(ref)} RENAME TO {full_name(to.partition('.')[2])}"

    def redefine(self, relation: View | MaterializedView | Function) -> str:
        if isinstance(relation, View):
            return f"{altering(relation.ref)} AS {relation.query}"
        if isinstance(relation, MaterializedView):
            raise BackendError("Spark has no materialized views")
        return f"CREATE OR REPLACE {self.function(relation)}"

    def set_comment(self, ref: Ref, comment: str | None) -> str:
        if ref.kind == "view":
            return self.statement(ref, op.SetProperties({"comment": comment or ""}))
        return f"COMMENT ON {securable(ref)} IS {literal(comment)}"

    def set_nullable(self, ref: Ref, operation: op.SetNullable) -> str:
        if operation.nullable:
            return f"{altering(ref)} ALTER COLUMN {dotted(operation.path)} DROP NOT NULL"
        return self.change_constraint(ref, op.AddConstraint(not_null_check(operation.path)))

    def change_constraint(self, ref: Ref, operation: op.AddConstraint | op.DropConstraint) -> str:
        if isinstance(operation.constraint, Check):
            return native_constraint_change(ref, operation)
        values = key_property(operation.constraint)
        if isinstance(operation, op.AddConstraint):
            return self.statement(ref, op.SetProperties(values))
        return self.statement(ref, op.UnsetProperties(tuple(values)))

    def rewrite(self, rewrite: op.Rewrite, stored: StoredMetadata | None = None) -> str:
        """A replace makes every column nullable, so the same commit adds a CHECK for each."""
        table = rewrite.table
        checks = (not_null_check(path) for path, c in walk(table.columns) if not c.nullable)
        replacement = replace(
            table,
            properties={**table.properties, **kept_properties(table)},
            constraints=(*table.constraints, *checks),
        )
        return self.replace_table(replacement, rewrite_query(rewrite, stored or {}))

    def replace_table(self, table: Table, query: str) -> str:
        """The table reads itself in the transaction that replaces it, so no copy can go stale."""
        # The protocol outlives a replace, so its features need no restating.
        kept = {k: v for k, v in table.properties.items() if not k.startswith("delta.feature.")}
        options = self.table_options(replace(table, properties=kept))
        return f"CREATE OR REPLACE TABLE {full_name(table.name)} {options}\nAS {query}"

    def govern(self, ref: Ref, operation: Governance) -> str:
        match operation:
            case op.SetTags(column, values):
                return self.statement(ref, op.SetProperties(tag_properties(ref, column, values)))
            case op.UnsetTags(column, keys):
                names = tag_properties(ref, column, dict.fromkeys(keys))
                return self.statement(ref, op.UnsetProperties(tuple(names)))
            case op.Grant() | op.Revoke() | op.SetOwner() | op.SetMask() | op.SetRowFilter():
                raise BackendError(f"Spark has no statement for {title(ref, operation)}")
            case _:
                assert_never(operation)


def native_constraint_change(ref: Ref, operation: op.AddConstraint | op.DropConstraint) -> str:
    if isinstance(operation, op.AddConstraint):
        return f"{altering(ref)} ADD {constraint_sql(operation.constraint)}"
    return f"{altering(ref)} DROP CONSTRAINT {quote(operation.constraint.name)}"


def altering(ref: Ref) -> str:
    return f"ALTER {keyword(ref)} {full_name(ref.name)}"


def keyword(ref: Ref) -> str:
    return "VIEW" if ref.kind == "metric_view" else in_words(ref.kind).upper()


def securable(ref: Ref) -> str:
    return f"{'TABLE' if KINDS[ref.kind].has_rows else keyword(ref)} {full_name(ref.name)}"


def _change_rows(name: str, operation: op.Backfill | op.Migrate) -> str:
    if isinstance(operation, op.Migrate) and operation.delete:
        return f"DELETE FROM {name} WHERE {operation.where}"
    values = ", ".join(f"{quote(value.column)} = {value.expression}" for value in operation.values)
    return f"UPDATE {name} SET {values} WHERE {operation.where}"


def _load_seed(name: str, seed: op.LoadSeed) -> str:
    if not seed.rows:
        return f"DELETE FROM {name}"
    rows = ",\n  ".join(f"({', '.join(seed_values(seed.columns, row))})" for row in seed.rows)
    verb = "INSERT INTO" if seed.first else "INSERT OVERWRITE"
    return f"{verb} {name} {name_list(c.name for c in seed.columns)} VALUES\n  {rows}"
