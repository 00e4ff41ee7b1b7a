"""The statements that change an object after its CREATE: ALTER, COMMENT ON, tags and grants."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple, cast

from msgspec.structs import replace

from stevin.model import relations as model
from stevin.model.relations import Kind, Ref, Relation, Table
from stevin.model.sqltext import Cursor
from stevin.model.state import CHECKS
from stevin.model.types import VOID, Column, altered, find, renaming
from stevin.sql.ddl.alter_table import altered_table, changes_columns, unknown_action
from stevin.sql.ddl.clauses import read_kind, read_pairs, read_tag_change, read_text
from stevin.sql.ddl.names import Namespace, read_name
from stevin.sql.ddl.other_statements import other_object
from stevin.sql.ddl.views import read_schedule, read_schema_binding

STARTS = ("ALTER", "COMMENT ON", "GRANT", "REVOKE", "SET TAG", "UNSET TAG")


class Amendment(NamedTuple):
    """A statement that has been read as far as the name of its object."""

    ref: Ref
    #: Reads the rest, once, and gives the object as the statement leaves it.
    apply: Callable[[Relation], Relation]
    #: Whether a table's spec would have wrong columns, or lack protection, without it.
    changes_columns: bool = False


def read_amendment(cursor: Cursor, namespace: Namespace) -> Amendment:
    if cursor.accept("ALTER"):
        ref = read_ref(cursor, namespace)
        return Amendment(ref, partial(_altered, cursor), changes_columns(cursor))
    if cursor.sees("GRANT") or cursor.sees("REVOKE"):
        is_grant = cursor.take().text.upper() == "GRANT"
        privileges = read_privileges(cursor)
        cursor.expect("ON")
        names_kind = cursor.peek(1).is_name and not cursor.sees("TO" if is_grant else "FROM", 1)
        if cursor.sees("METASTORE"):
            raise other_object(cursor)
        ref = read_ref(cursor, namespace) if names_kind else _table(read_name(cursor), namespace)
        return Amendment(ref, partial(_granted, cursor, privileges, is_grant))
    is_comment = cursor.accept("COMMENT ON")
    is_set = not is_comment and cursor.take().text.upper() == "SET"
    if not is_comment:
        cursor.expect("TAG ON")
    column = None
    if cursor.accept("COLUMN"):
        table, _, column = read_name(cursor).rpartition(".")
        ref = _table(table, namespace)
    else:
        ref = read_ref(cursor, namespace)
    if is_comment:
        return Amendment(ref, partial(_commented, cursor, column))
    return Amendment(ref, partial(_tagged, cursor, column, is_set))


def read_ref(cursor: Cursor, namespace: Namespace) -> Ref:
    kind = read_kind(cursor)
    cursor.accept("IF EXISTS")
    return ref_of(kind, read_name(cursor), namespace)


def ref_of(kind: str, name: str, namespace: Namespace) -> Ref:
    return Ref(cast(Kind, kind), namespace.full(name, kind))


def _table(name: str, namespace: Namespace) -> Ref:
    return Ref("table", namespace.full(name))


def read_privileges(cursor: Cursor) -> tuple[str, ...]:
    names = (model.privilege(name) for name in cursor.until("ON").split(","))
    return tuple("ALL PRIVILEGES" if name == "ALL" else name for name in names)


def _principal(cursor: Cursor) -> str:
    name = cursor.string() if cursor.next.kind == "string" else cursor.name()
    if not (cursor.done or cursor.sees(",")) and cursor.next.start == cursor.done_up_to:
        raise cursor.refusal(f"a principal with {cursor.next.text} in its name needs backticks")
    return model.principal(name)


def _granted(
    cursor: Cursor, privileges: tuple[str, ...], is_grant: bool, relation: Relation
) -> Relation:
    """Each principal that a script names holds just what the script leaves it."""
    cursor.expect("TO" if is_grant else "FROM")
    grants = dict(relation.grants)
    while True:
        held = set(grants.get(who := _principal(cursor), ()))
        if is_grant:
            held.update(privileges)
        else:
            held = set() if "ALL PRIVILEGES" in privileges else held.difference(privileges)
        grants[who] = tuple(sorted(held))
        if not cursor.accept(","):
            return replace(relation, grants=grants)


def _commented(cursor: Cursor, column: str | None, relation: Relation) -> Relation:
    cursor.expect("IS")
    comment = None if cursor.accept("NULL") else cursor.string() or None
    if column is None:
        return replace(relation, comment=comment)
    table = _with_column(relation, column, cursor)
    return replace(table, columns=altered(table.columns, (column,), comment=comment))


def _tagged(cursor: Cursor, column: str | None, is_set: bool, relation: Relation) -> Relation:
    key = cursor.take().value
    value = (cursor.take().value if cursor.accept("=") else "") if is_set else None
    if column is None:
        return _with_tags(relation, {key: value}, cursor)
    table = _with_column(relation, column, cursor)
    tags = next(c.tags for c in table.columns if c.name.lower() == column)
    return replace(table, columns=altered(table.columns, (column,), tags={**tags, key: value}))


def _with_column(relation: Relation, column: str, cursor: Cursor) -> Table | model.View:
    """A query may give columns that the spec has not listed."""
    if not isinstance(relation, Table | model.View):
        raise cursor.refusal(f"the {relation.kind} {relation.name} has no columns")
    if find(relation.columns, (column,)):
        return relation
    is_open = isinstance(relation, model.MaterializedView) and not relation.has_column_list
    if not (is_open or isinstance(relation, model.View)):
        raise cursor.refusal(f"{relation.name} has no column '{column}'")
    return replace(relation, columns=(*relation.columns, Column(column, VOID)))


def _altered_query_object(cursor: Cursor, relation: Relation) -> Relation | None:
    """The clauses that only a view or a materialized view takes. None for any other."""
    if isinstance(relation, model.MaterializedView):
        if cursor.accept("DROP SCHEDULE"):
            return replace(relation, schedule=model.MANUAL)
        if cursor.sees("SCHEDULE", 1) or cursor.sees("TRIGGER", 1):
            cursor.take()  # ADD or ALTER
            return replace(relation, schedule=read_schedule(cursor))
    elif isinstance(relation, model.View) and (binding := read_schema_binding(cursor)):
        return replace(relation, schema_binding=binding)
    if cursor.sees("ALTER COLUMN") and relation.kind != "table":
        relation = _with_column(relation, name := cursor.peek(2).value, cursor)
        if isinstance(relation, Table):
            return altered_table(relation, cursor)
        cursor.expect("ALTER COLUMN")
        cursor.take()
        if (tags := read_tag_change(cursor)) is None:
            raise cursor.error("SET TAGS or UNSET TAGS")
        old = next(c.tags for c in relation.columns if c.name.lower() == name.lower())
        return replace(relation, columns=altered(relation.columns, (name,), tags={**old, **tags}))
    return None


def _with_tags(relation: Relation, tags: Mapping[str, str | None], cursor: Cursor) -> Relation:
    if relation.kind == "function":
        raise cursor.refusal("a function's spec has no tags", "Take the statement out.")
    return replace(relation, tags={**relation.tags, **tags})


def _altered(cursor: Cursor, relation: Relation) -> Relation:
    if (tags := read_tag_change(cursor)) is not None:
        return _with_tags(relation, tags, cursor)
    if cursor.accept("OWNER TO") or cursor.accept("SET OWNER TO"):
        return replace(relation, owner=_principal(cursor))
    if not isinstance(relation, Table | model.View):
        raise unknown_action(cursor)
    if cursor.accept("SET TBLPROPERTIES"):
        return with_properties(relation, read_pairs(cursor))
    if cursor.accept("UNSET TBLPROPERTIES"):
        cursor.accept("IF EXISTS")
        return with_properties(relation, dict.fromkeys(cursor.listed(lambda: read_text(cursor))))
    if cursor.accept("RENAME TO"):
        # A short new name stays in the object's own schema, whatever USE says.
        name = Namespace(*relation.name.split(".")[:2]).full(read_name(cursor))
        former = [old for old in (relation.name, *relation.former_names) if old != name]
        return replace(relation, name=name, **renaming(former))
    if changed := _altered_query_object(cursor, relation):
        return changed
    if isinstance(relation, Table):
        return altered_table(relation, cursor)
    if relation.kind == "view" and cursor.accept("AS"):
        return replace(relation, query=cursor.until(";"))
    raise unknown_action(cursor)


def with_properties(relation: Table | model.View, values: Mapping[str, str | None]) -> Relation:
    """Spark keeps a comment as the property `comment`, and Delta a CHECK as a property too."""
    properties = {**relation.properties, **values}
    if "comment" in properties:
        relation = replace(relation, comment=properties.pop("comment") or None)
    if isinstance(relation, Table):
        stored = [key for key, value in properties.items() if key.startswith(CHECKS) and value]
        checks = [model.Check(key.removeprefix(CHECKS), str(properties.pop(key))) for key in stored]
        relation = replace(relation, constraints=(*relation.constraints, *checks))
    return replace(relation, properties=properties)
