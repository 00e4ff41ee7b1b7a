"""What an operation makes of a definition. The planner looks ahead with it, the executor holds
a table to it, and the lakehouse stores its result."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import TypeVar, assert_never

from msgspec.structs import replace

from stevin.errors import BackendError
from stevin.model import operations as op
from stevin.model.relations import Check, Constraint, PrimaryKey, Relation, Table, View
from stevin.model.state import DONE, migration_mark, properties_of
from stevin.model.types import VOID, Column, Columns, Path, altered, find, folded, within

R = TypeVar("R", bound=Relation)


def evolve(relation: R, operation: op.Operation) -> R:
    return replace(relation, **_changed(relation, operation))


def _changed(relation: Relation, operation: op.Operation) -> Mapping[str, object]:
    """The fields that the operation alters, with their new values."""
    match operation:
        case op.Create() | op.Drop() | op.Clone() | op.Restore():
            return {}
        case op.Backfill() | op.LoadSeed() | op.RunSql():
            return {}
        case op.Redefine(new) | op.Rewrite(new):
            return {name: getattr(new, name) for name in new.__struct_fields__}
        case op.Rename(name):
            return {"name": name}
        case op.SetComment(comment):
            return {"comment": comment}
        case op.SetProperties(values):
            return {"properties": {**properties_of(relation), **values}}
        case op.UnsetProperties(keys):
            return {"properties": _without(properties_of(relation), keys)}
        case op.Migrate():
            return {"properties": {**properties_of(relation), migration_mark(operation.id): DONE}}
        case op.SetTags(column, values):
            return _tagged(relation, column, {**_tags(relation, column), **values})
        case op.UnsetTags(column, keys):
            return _tagged(relation, column, _without(_tags(relation, column), keys))
        case op.Grant(who, privileges):
            return _holding(relation, who, {*relation.grants.get(who, ()), *privileges})
        case op.Revoke(who, privileges):
            return _holding(relation, who, {*relation.grants.get(who, ())} - {*privileges})
        case op.SetOwner(owner):
            return {"owner": owner}
        case op.SetSchedule(schedule):
            return {"schedule": schedule}
        case op.SetColumnComments(comments) if isinstance(relation, View):
            columns = _listing(relation, [path[0] for path, _ in comments])
            return {"columns": _commented(columns, {folded(path): text for path, text in comments})}
        case _:
            return _changed_table(_table(relation), operation)


def _changed_table(table: Table, operation: op.OnTable) -> Mapping[str, object]:
    columns = table.columns
    match operation:
        case op.SetRowFilter(row_filter):
            return {"row_filter": row_filter}
        case op.ClusterBy(keys, auto, converts):
            partitioned_by = () if converts else table.partitioned_by
            return {"cluster_by": keys, "cluster_auto": auto, "partitioned_by": partitioned_by}
        case op.AddConstraint(constraint):
            return {"constraints": in_order((*table.constraints, constraint))}
        case op.DropConstraint(constraint):
            name = constraint.name.lower()
            return {"constraints": tuple(c for c in table.constraints if c.name.lower() != name)}
        case op.RenameColumn(path, name):
            if len(path) == 1:
                return _following_rename(table, path[0], name)
            columns = altered(columns, path, name=name)
        case op.AddColumns(added):
            for parent, column in added:
                columns = _with(columns, parent, column)
        case op.DropColumns(paths):
            for path in paths:
                columns = _less(columns, path)
        case op.SetType(path, new_type):
            columns = altered(columns, path, type=new_type)
        case op.SetNullable(path, nullable):
            columns = altered(columns, path, nullable=nullable)
        case op.SetColumnComments(comments):
            columns = _commented(columns, {folded(path): text for path, text in comments})
        case op.SetDefault(name, default):
            columns = altered(columns, (name,), default=default)
        case op.SetMask(name, mask):
            columns = altered(columns, (name,), mask=mask)
        case op.MoveColumn(name, after):
            rest = _less(columns, (name,))
            at = folded(c.name for c in rest).index(after.lower()) + 1 if after else 0
            columns = (*rest[:at], _column(table, name), *rest[at:])
        case _:
            assert_never(operation)
    return {"columns": columns}


def _table(relation: Relation) -> Table:
    if not isinstance(relation, Table):
        raise TypeError(f"{relation.name} is a {relation.kind}, and has no columns")
    return relation


def _listing(relation: Relation, names: Iterable[str]) -> Columns:
    """Its columns. Those of a view may be only the ones that something was said of."""
    if not isinstance(relation, View):
        return _table(relation).columns
    new = (Column(name, VOID) for name in names if not find(relation.columns, (name,)))
    return (*relation.columns, *new)


def _column(relation: Relation, name: str) -> Column:
    if not (column := find(_listing(relation, [name]), (name,))):
        raise BackendError(f"{relation.name} has no column {name}")
    return column


def _tags(relation: Relation, column: str | None) -> Mapping[str, str | None]:
    return relation.tags if column is None else _column(relation, column).tags


def _tagged(
    relation: Relation, column: str | None, tags: Mapping[str, str | None]
) -> Mapping[str, object]:
    if column is None:
        return {"tags": tags}
    return {"columns": altered(_listing(relation, [column]), (column,), tags=tags)}


def _commented(columns: Columns, comments: Mapping[Path, str | None], above: Path = ()) -> Columns:
    def commented(column: Column) -> Column:
        path = (*above, column.name.lower())
        inner = column.type.holding(_commented(column.type.children, comments, path))
        return replace(column, type=inner, comment=comments.get(path, column.comment))

    return tuple(map(commented, columns))


def _with(columns: Columns, parent: Path, column: Column) -> Columns:
    return within(columns, parent, lambda siblings: (*siblings, column))


def _less(columns: Columns, path: Path) -> Columns:
    name = path[-1].lower()
    return within(columns, path[:-1], lambda fields: (c for c in fields if c.name.lower() != name))


def _following_rename(table: Table, old: str, new: str) -> dict[str, object]:
    """Whatever lists a column by name follows it."""

    def follow(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(new if name.lower() == old.lower() else name for name in names)

    def followed(constraint: Constraint) -> Constraint:
        if isinstance(constraint, PrimaryKey):
            constraint = replace(constraint, timeseries=follow(constraint.timeseries))
        if isinstance(constraint, Check):
            return constraint
        return replace(constraint, columns=follow(constraint.columns))

    columns = altered(table.columns, (old,), name=new)
    for masked in filter(attrgetter("mask"), columns):
        if masked.mask and old.lower() in folded(masked.mask.using_columns):
            mask = replace(masked.mask, using_columns=follow(masked.mask.using_columns))
            columns = altered(columns, (masked.name,), mask=mask)
    return {
        "columns": columns,
        "cluster_by": follow(table.cluster_by),
        "partitioned_by": follow(table.partitioned_by or ()),
        "constraints": tuple(map(followed, table.constraints)),
        "row_filter": table.row_filter
        and replace(table.row_filter, columns=follow(table.row_filter.columns)),
    }


def in_order(constraints: Iterable[Constraint]) -> tuple[Constraint, ...]:
    return tuple(sorted(constraints, key=lambda constraint: constraint.name.lower()))


def _without(values: Mapping[str, str | None], keys: Iterable[str]) -> dict[str, str | None]:
    return {key: value for key, value in values.items() if key not in keys}


def _holding(relation: Relation, who: str, privileges: set[str]) -> dict[str, object]:
    grants = {**relation.grants, who: tuple(sorted(privileges))}
    return {"grants": {name: held for name, held in grants.items() if held}}
