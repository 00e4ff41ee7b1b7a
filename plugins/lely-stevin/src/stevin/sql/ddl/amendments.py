"""The statements that follow a CREATE and change its object."""

from stevin.model import operations as op
from stevin.model import relations as model
from stevin.model.evolution import evolve
from stevin.model.relations import Relation
from stevin.model.sqltext import Cursor, SqlSyntaxError
from stevin.model.types import find
from stevin.sql.ddl.clauses import KINDS, read_kind, read_pairs
from stevin.sql.ddl.constraints import read_constraint


def read_privileges(cursor: Cursor) -> tuple[str, ...]:
    return tuple(model.privilege(name) for name in cursor.until("ON").split(","))


def amended(relation: Relation, cursor: Cursor) -> Relation:
    def same_object() -> None:
        if any(map(cursor.sees, KINDS)):
            read_kind(cursor)
        start = cursor.next.start
        if cursor.object_name() != relation.name:
            raise SqlSyntaxError(
                f"a spec is about one object, and this one is about {relation.name}", start
            )

    if cursor.accept("GRANT"):
        privileges = read_privileges(cursor)
        cursor.expect("ON")
        same_object()
        cursor.expect("TO")
        return evolve(relation, op.Grant(model.principal(cursor.name()), privileges))
    if not cursor.accept("ALTER"):
        raise cursor.error("GRANT or ALTER")
    same_object()
    if cursor.accept("SET TAGS"):
        return evolve(relation, op.SetTags(None, read_pairs(cursor)))
    if cursor.accept("OWNER TO") or cursor.accept("SET OWNER TO"):
        return evolve(relation, op.SetOwner(model.principal(cursor.name())))
    if isinstance(relation, model.Table) and cursor.accept("ADD"):
        return evolve(relation, op.AddConstraint(read_constraint(cursor)))
    if isinstance(relation, model.Table) and cursor.accept("ALTER COLUMN"):
        if not find(relation.columns, (cursor.next.value,)):
            raise cursor.error("one of the table's columns")
        column = cursor.name()
        cursor.expect("SET TAGS")
        return evolve(relation, op.SetTags(column, read_pairs(cursor)))
    raise cursor.error("SET TAGS, OWNER TO, ADD CONSTRAINT or ALTER COLUMN")
