"""Where Databricks SQL differs from Spark's. SQL specs are written in this dialect too."""

from collections.abc import Mapping, Sequence
from typing import assert_never

from stevin.model import operations as op
from stevin.model.relations import (
    MANUAL,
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
from stevin.model.sqltext import dotted, full_name, literal, quote
from stevin.model.types import by_name
from stevin.sql.dialects.clauses import (
    clustering,
    column_sql,
    constraint_sql,
    joined,
    literals,
    mask_sql,
    pairs,
    row_filter_sql,
    text_clause,
)
from stevin.sql.dialects.databricks_views import (
    function_sql,
    materialized_view_sql,
    needs_replace,
    schedule_sql,
    schema_binding,
    view_body,
    view_sql,
)
from stevin.sql.dialects.spark import (
    Governance,
    SparkDialect,
    altering,
    keyword,
    native_constraint_change,
    securable,
)
from stevin.sql.dialects.spark_rewrite import StoredMetadata

_VIEWS = ("view", "metric_view")
_OF_PIPELINES = ("materialized_view", "streaming_table")


class DatabricksDialect(SparkDialect):
    def statement(self, ref: Ref, operation: op.Operation) -> str:
        name, alter = full_name(ref.name), altering(ref)
        match operation:
            case op.Drop() if ref.kind == "streaming_table":
                return f"DROP TABLE {name}"
            case op.SetColumnComments(comments) if ref.kind in _VIEWS:
                return _script([_column_comment(ref, path[0], text) for path, text in comments])
            case op.SetSchedule(schedule, previous):
                if schedule == MANUAL:
                    return f"{alter} DROP SCHEDULE"
                return (
                    f"{alter} {'ADD' if previous == MANUAL else 'ALTER'} {schedule_sql(schedule)}"
                )
            case op.ClusterBy(keys, auto, True, dotted_names):
                layout = clustering(keys, auto, dotted_names)
                return f"{alter} REPLACE PARTITIONED BY WITH {layout}"
            case op.Clone(deep=True):
                shallow = super().statement(ref, operation)
                return shallow.replace(f" SHALLOW CLONE {name}", f" DEEP CLONE {name}", 1)
            case op.DropColumns(tags=tags) if tags:
                return self._drop_tagged(ref, operation)
        return super().statement(ref, operation)

    def _drop_tagged(self, ref: Ref, drop: op.DropColumns) -> str:
        """A policy may mask the column by its tags. So they come off in the script that drops it,
        and go back on if that fails."""
        restoring = [self._set_tags(ref, column, tags) for column, tags in drop.tags.items()]
        handler = f"BEGIN {'; '.join(restoring)}; RESIGNAL; END"
        return _script(
            [
                f"DECLARE EXIT HANDLER FOR SQLEXCEPTION {handler}",
                *(self.govern(ref, op.UnsetTags(c, tuple(tags))) for c, tags in drop.tags.items()),
                super().statement(ref, drop),
            ]
        )

    def _set_tags(self, ref: Ref, column: str | None, tags: Mapping[str, str | None]) -> str:
        return self.govern(ref, op.SetTags(column, {k: v or "" for k, v in tags.items()}))

    def create(self, relation: Relation) -> str:
        if isinstance(relation, View):
            return f"CREATE {view_sql(relation)}"
        if isinstance(relation, MaterializedView):
            return f"CREATE {materialized_view_sql(relation)}"
        return super().create(relation)

    def function(self, function: Function) -> str:
        return function_sql(function)

    def create_container(self, container: Catalog | Schema | Volume) -> str:
        name, comment = full_name(container.name), text_clause("COMMENT", container.comment)
        if isinstance(container, Volume):
            head = f"CREATE {'EXTERNAL ' if container.location else ''}VOLUME {name}"
            return joined(head, text_clause("LOCATION", container.location), comment)
        head = f"CREATE {container.kind.upper()} IF NOT EXISTS {name}"
        return joined(head, text_clause("MANAGED LOCATION", container.location), comment)

    def create_table(self, table: Table) -> str:
        keys = [constraint_sql(key) for key in table.constraints if not isinstance(key, Check)]
        body = ",\n  ".join([*map(column_sql, table.columns), *keys])
        return joined(
            f"CREATE TABLE {full_name(table.name)} (\n  {body}\n)",
            self.table_options(table),
            table.row_filter and f"WITH {row_filter_sql(table.row_filter)}",
        )

    def rename(self, ref: Ref, to: str) -> str:
        return f"{altering(ref)} RENAME TO {full_name(to)}"

    def redefine(self, relation: View | MaterializedView | Function) -> str:
        """One script also puts back what the new definition wipes."""
        ref = relation.ref
        if isinstance(relation, MaterializedView):
            return f"CREATE OR REPLACE {materialized_view_sql(relation)}"
        if isinstance(relation, Function):
            return _script([f"CREATE OR REPLACE {function_sql(relation)}", *self._access(relation)])
        tags = [self._set_tags(ref, c.name, c.tags) for c in relation.columns if c.tags]
        if needs_replace(relation):
            tags += [self._set_tags(ref, None, relation.tags)] if relation.tags else []
            replacing = f"CREATE OR REPLACE {view_sql(relation)}"
            return _script([replacing, *tags, *self._access(relation)])
        statements = [f"{altering(ref)} {view_body(relation)}"]
        if relation.schema_binding:
            statements.append(f"{altering(ref)} {schema_binding(relation)}")
        comments = [_column_comment(ref, c.name, c.comment) for c in relation.columns if c.comment]
        return _script([*statements, *comments, *tags])

    def _access(self, relation: View | Function) -> list[str]:
        operations: list[Governance] = [op.Grant(*grant) for grant in relation.grants.items()]
        operations += [op.SetOwner(relation.owner)] if relation.owner else []
        return [self.govern(relation.ref, operation) for operation in operations]

    def set_comment(self, ref: Ref, comment: str | None) -> str:
        kind = "TABLE" if ref.kind in _OF_PIPELINES else keyword(ref)
        return f"COMMENT ON {kind} {full_name(ref.name)} IS {literal(comment)}"

    def set_nullable(self, ref: Ref, operation: op.SetNullable) -> str:
        change = "DROP NOT NULL" if operation.nullable else "SET NOT NULL"
        return f"{altering(ref)} ALTER COLUMN {dotted(operation.path)} {change}"

    def change_constraint(self, ref: Ref, operation: op.AddConstraint | op.DropConstraint) -> str:
        return native_constraint_change(ref, operation)

    def rewrite(self, rewrite: op.Rewrite, stored: StoredMetadata | None = None) -> str:
        """Later steps put back what this loses: NOT NULL, defaults and some comments."""
        table, new = rewrite.table, {c.column.lower(): c.expression for c in rewrite.conversions}
        values = ",\n  ".join(
            f"{new[key]} AS {quote(column.name)}" if key in new else quote(column.name)
            for key, column in by_name(table.columns).items()
        )
        return self.replace_table(table, f"SELECT\n  {values}\nFROM {full_name(table.name)}")

    def govern(self, ref: Ref, operation: Governance) -> str:
        match operation:
            case op.SetTags(column, values):
                return f"{_altering(ref, column)} SET TAGS {pairs(values)}"
            case op.UnsetTags(column, keys):
                return f"{_altering(ref, column)} UNSET TAGS {literals(keys)}"
            case op.Grant(principal, privileges):
                return f"GRANT {', '.join(privileges)} ON {securable(ref)} TO {quote(principal)}"
            case op.Revoke(principal, privileges):
                return f"REVOKE {', '.join(privileges)} ON {securable(ref)} FROM {quote(principal)}"
            case op.SetOwner(owner):
                verb = "SET OWNER" if ref.kind in _OF_PIPELINES else "OWNER"
                return f"{altering(ref)} {verb} TO {quote(owner)}"
            case op.SetMask(column, mask):
                change = f"SET {mask_sql(mask)}" if mask else "DROP MASK"
                return f"{_altering(ref, column)} {change}"
            case op.SetRowFilter(row_filter):
                change = f"SET {row_filter_sql(row_filter)}" if row_filter else "DROP ROW FILTER"
                return f"{altering(ref)} {change}"
            case _:
                assert_never(operation)


def _altering(ref: Ref, column: str | None) -> str:
    if not column:
        return altering(ref)
    # ALTER VIEW has no clause for a column, and ALTER TABLE takes the tags of a view's.
    head = f"ALTER TABLE {full_name(ref.name)}" if ref.kind in _VIEWS else altering(ref)
    return f"{head} ALTER COLUMN {quote(column)}"


def _column_comment(ref: Ref, column: str, comment: str | None) -> str:
    return f"COMMENT ON COLUMN {full_name(ref.name)}.{quote(column)} IS {literal(comment)}"


def _script(statements: Sequence[str]) -> str:
    """The warehouse runs it to its end, even if this process dies."""
    if len(statements) == 1:
        return statements[0]
    return "BEGIN\n" + "".join(f"  {statement};\n" for statement in statements) + "END"


DATABRICKS = DatabricksDialect()
