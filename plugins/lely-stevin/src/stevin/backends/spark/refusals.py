"""What Spark with Delta cannot do, or does in a way that a reviewer should know of."""

import re
from collections.abc import Iterator

from lely.toolkit.text import some
from stevin.model import operations as op
from stevin.model.relations import Check, Function, Relation, Schema, Table, View
from stevin.model.state import Facts, properties_of
from stevin.model.types import VOID, Column, Columns, walk
from stevin.sql.dialects.spark_rewrite import keeps_definition

_HIVE_NAME = re.compile(r"[a-z0-9_]{1,128}")
_ABSOLUTE = re.compile(r"/|\w+:/")
_TYPES_DELTA_LACKS = ("void", "geography", "geometry", "interval")
_NO_AUTO_CLUSTERING = "Spark has no automatic clustering. Name the columns in `cluster_by`."


def objection(relation: Relation, operation: op.Operation, facts: Facts) -> str | None:
    return next(_objections(relation, operation, facts), None)


def objection_on_spark_3(relation: Relation, operation: op.Operation, facts: Facts) -> str | None:
    if isinstance(relation, Function):
        return "SQL functions need Spark 4."
    if isinstance(operation, op.Create) and isinstance(relation, Table):
        for column in relation.columns:
            if column.identity or column.generated:
                return f"an identity or a generated column, such as {column.name}, needs Spark 4."
    return objection(relation, operation, facts)


def _objections(relation: Relation, operation: op.Operation, facts: Facts) -> Iterator[str]:
    if relation.kind not in ("schema", "table", "view", "function"):
        kind = relation.kind.replace("_", " ")
        yield f"stevin cannot make or change a {kind} on Spark. Keep this spec to other targets."
    match operation:
        case op.Grant() | op.Revoke():
            yield _not_enforced("grants", "grants")
        case op.SetMask():
            yield _not_enforced("a mask", "masks")
        case op.SetRowFilter():
            yield _not_enforced("a row filter", "row_filters")
        case op.SetOwner():
            yield _not_enforced("an owner", "owner")
        case op.SetTags() | op.UnsetTags() if isinstance(relation, Function):
            yield "Spark has no place for a function's tags."
        case op.SetColumnComments() | op.SetTags(str()) if isinstance(relation, View):
            yield "stevin cannot keep the `columns` of a view on Spark. Take that out."
        case op.Create(new) | op.Redefine(new):
            yield from _definition(new)
        case op.AddColumns(added):
            yield from _columns(tuple(column for _, column in added))
        case op.SetType(path, new_type):
            yield from _columns((Column(path[-1], new_type),))
        case op.ClusterBy(_, True):
            yield _NO_AUTO_CLUSTERING
        case op.Rename(to):
            yield from _rename(relation, to, facts)
        case op.Rewrite(table):
            yield from _columns(table.columns)
            yield from _rewrite(table, facts)
    if properties_of(relation).get("delta.appendOnly") == "true" and _removes_rows(operation):
        yield "the table is append-only. Set delta.appendOnly to false in an apply of its own."


def _not_enforced(what: str, aspect: str) -> str:
    return (
        f"Spark cannot enforce {what}. If another tool sees to that, say so in stevin.yml with "
        f"`manage: {{{aspect}: false}}`."
    )


def _removes_rows(operation: op.Operation) -> bool:
    if isinstance(operation, op.LoadSeed):
        return not operation.first
    return isinstance(operation, op.Backfill | op.Migrate | op.Rewrite)


def _definition(relation: Relation) -> Iterator[str]:
    yield from _name(relation.name)
    location = relation.location if isinstance(relation, Schema | Table) else None
    if location and not _ABSOLUTE.match(location):
        yield "the server would read this location from its own folder. Give a full path or URL."
    if isinstance(relation, Table):
        yield from _columns(relation.columns)
        if relation.row_filter:
            yield _not_enforced("a row filter", "row_filters")
        if relation.cluster_auto:
            yield _NO_AUTO_CLUSTERING
    if isinstance(relation, View):
        for key in ("columns", "column_names", "schema_binding", "default_catalog"):
            if getattr(relation, key):
                yield f"stevin cannot keep the `{key}` of a view on Spark. Take that out."
    if isinstance(relation, Function):
        has_extras = any(p.default or p.comment for p in relation.parameters)
        has_traits = relation.deterministic is not None or relation.data_access
        if has_extras or has_traits or relation.returns_table or relation.returns == VOID:
            yield (
                "on Spark stevin keeps only a function's parameter types, `returns`, comment and "
                "body. Give it `returns`, and take the rest out."
            )
        signature = [Column(p.name, p.type) for p in relation.parameters]
        if any(re.search(r"\s", parameter.name) for parameter in signature):
            yield "Spark cannot show a parameter whose name has a space. Rename it."
        for _, column in walk([*signature, Column("", relation.returns)]):
            if column.type.name in ("char", "varchar"):
                yield f"a function on Spark cannot have the type {column.type!r}. Use string."


def _name(name: str) -> Iterator[str]:
    for part in name.split(".")[1:]:
        if not _HIVE_NAME.fullmatch(part):
            yield f"Spark takes a name of up to 128 letters, digits and _, and not '{part}'."


def _columns(columns: Columns) -> Iterator[str]:
    for _, column in walk(columns):
        if column.mask:
            yield _not_enforced("a mask", "masks")
        if column.type.name.startswith(_TYPES_DELTA_LACKS) or getattr(
            column.type, "collation", None
        ):
            yield f"Delta on Spark cannot store the type {column.type!r}."


def _rename(relation: Relation, to: str, facts: Facts) -> Iterator[str]:
    yield from _name(to)
    if to.rpartition(".")[0] != relation.ref.parent:
        yield "Spark cannot move a table to another schema. Make a new one, and copy the rows."
    if facts.clones and not _is_external(relation):
        yield (
            f"a rename moves the table's files, which the backup {some(facts.clones)} reads. "
            "Drop that, or copy its rows to a table of their own, first."
        )


def _rewrite(table: Table, facts: Facts) -> Iterator[str]:
    if table.partitioned_by and "clustering" in facts.features:
        yield "Spark cannot partition a table that has been clustered. Make a new table."
    for column in table.columns:
        if column.identity and column.identity.always:
            yield (
                f"a rewrite would have to insert the values of {column.name}, which Delta refuses "
                "for an identity that is always generated. Add a new column with `using:` "
                "and drop the old one, or make a new table."
            )
        if not keeps_definition(column):
            yield (
                f"a rewrite would lose the default, generation or text length of {column.name}, "
                "since it holds a map whose keys are not text. Make a new table."
            )
    collections = [c for _, c in walk(table.columns) if c.type.name in ("array", "map")]
    for collection in collections:
        if any(not field.nullable for _, field in walk(collection.type.children)):
            yield (
                f"a rewrite would lose the NOT NULL inside {collection.name}. Add a new column "
                "with `using:` and drop the old one, or make a new table."
            )


def _is_external(relation: Relation) -> bool:
    return isinstance(relation, Table) and bool(relation.location)


def remark(relation: Relation, operation: op.Operation, facts: Facts) -> str | None:
    match operation:
        case op.Drop() if _is_external(relation):
            return "its files stay where they are"
        case op.Drop() if isinstance(relation, Table):
            backups = f", and the backup {some(facts.clones)} with them" if facts.clones else ""
            return f"a drop on Spark is final: it deletes the table's files{backups}"
        case op.Drop() if isinstance(relation, Schema):
            return "a drop on Spark is final: it deletes the schema's folder and all files in it"
        case op.Rename() if isinstance(relation, Table) and not relation.location:
            return "Spark moves the table's folder, so readers by path and shallow clones break"
        case op.Redefine(View()):
            return "Spark does not keep comments that were put on the view's own columns"
        case op.SetNullable(_, False):
            return "on Spark this is a CHECK, which Delta enforces in the same way"
        case op.Rewrite(table) if any(not c.nullable for _, c in walk(table.columns)):
            return "from here on NOT NULL is a CHECK, which Delta enforces in the same way"
        case op.AddConstraint(constraint) if not isinstance(constraint, Check):
            return "kept in the table's properties, and not enforced"
    return None
