"""Where Databricks SQL differs from Spark's. SQL specs are written in this dialect too."""

from typing import assert_never

from stevin.model import operations as op
from stevin.model.relations import Catalog, Check, Function, Ref, Schema, Table, View, Volume
from stevin.model.sqltext import dotted, full_name, literal, quote
from stevin.model.types import by_name
from stevin.sql.dialects.clauses import (
    column_sql,
    constraint_sql,
    joined,
    literals,
    mask_sql,
    pairs,
    row_filter_sql,
    text_clause,
)
from stevin.sql.dialects.spark import (
    Governance,
    SparkDialect,
    altering,
    native_constraint_change,
    securable,
)
from stevin.sql.dialects.spark_rewrite import StoredMetadata


class DatabricksDialect(SparkDialect):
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

    def redefine(self, relation: View | Function) -> str:
        """Replacing a function drops its grants and owner. One script puts them back, even if
        this process dies."""
        replacing = super().redefine(relation)
        if isinstance(relation, View):
            return replacing
        after: list[Governance] = [op.Grant(who, held) for who, held in relation.grants.items()]
        if relation.owner:
            after.append(op.SetOwner(relation.owner))
        if not after:
            return replacing
        script = [replacing, *(self.govern(relation.ref, operation) for operation in after)]
        return "BEGIN\n" + "".join(f"  {line};\n" for line in script) + "END"

    def set_comment(self, ref: Ref, comment: str | None) -> str:
        return f"COMMENT ON {ref.kind.upper()} {full_name(ref.name)} IS {literal(comment)}"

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
                return f"{altering(ref)} OWNER TO {quote(owner)}"
            case op.SetMask(column, mask):
                change = f"SET {mask_sql(mask)}" if mask else "DROP MASK"
                return f"{_altering(ref, column)} {change}"
            case op.SetRowFilter(row_filter):
                change = f"SET {row_filter_sql(row_filter)}" if row_filter else "DROP ROW FILTER"
                return f"{altering(ref)} {change}"
            case _:
                assert_never(operation)


def _altering(ref: Ref, column: str | None) -> str:
    return f"{altering(ref)} ALTER COLUMN {quote(column)}" if column else altering(ref)


DATABRICKS = DatabricksDialect()
