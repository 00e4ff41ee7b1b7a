"""What an operation makes of a definition. The planner looks ahead with it, and the local back
end stores its result."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from stevin.model import operations as op
from stevin.model.relations import Check, Constraint, Relation, Table
from stevin.model.state import properties_of
from stevin.model.types import Column, Columns, Path, altered, find, folded, within

R = TypeVar("R", bound=Relation)


def evolve(relation: R, operation: op.Operation) -> R:
    return replace(relation, **_changed(relation, operation))


def _changed(it: Relation, operation: op.Operation) -> dict[str, object]:
    match operation:
        case op.Redefine(new) | op.Rewrite(new):
            return {name: getattr(new, name) for name in new.__struct_fields__}
        case op.Rename(name):
            return {"name": name}
        case op.SetComment(comment):
            return {"comment": comment}
        case op.SetProperties(values):
            return {"properties": {**properties_of(it), **values}}
        case op.UnsetProperties(keys):
            return {"properties": _without(properties_of(it), keys)}
        case op.SetTags(None, values):
            return {"tags": {**it.tags, **values}}
        case op.UnsetTags(None, keys):
            return {"tags": _without(it.tags, keys)}
        case op.Grant(who, privileges):
            return _holding(it, who, {*it.grants.get(who, ()), *privileges})
        case op.Revoke(who, privileges):
            return _holding(it, who, {*it.grants.get(who, ())} - {*privileges})
        case op.SetOwner(owner):
            return {"owner": owner}
    return _changed_table(it, operation) if isinstance(it, Table) else {}


def _changed_table(table: Table, operation: op.Operation) -> dict[str, object]:
    match operation:
        case op.SetRowFilter(row_filter):
            return {"row_filter": row_filter}
        case op.ClusterBy(columns, auto):
            return {"cluster_by": columns, "cluster_auto": auto}
        case op.AddConstraint(constraint):
            return {"constraints": in_order((*table.constraints, constraint))}
        case op.DropConstraint(constraint):
            name = constraint.name.lower()
            return {"constraints": tuple(c for c in table.constraints if c.name.lower() != name)}
        case op.RenameColumn((old,), new):
            return _following_rename(table, old, new)
    return {"columns": _changed_columns(table.columns, operation)}


def _changed_columns(columns: Columns, operation: op.Operation) -> Columns:
    match operation:
        case op.AddColumns(added):
            for parent, column in added:
                columns = _with(columns, parent, column)
        case op.DropColumns(paths):
            for path in paths:
                columns = _less(columns, path)
        case op.RenameColumn(path, name):
            return altered(columns, path, name=name)
        case op.SetType(path, kind):
            return altered(columns, path, type=kind)
        case op.SetNullable(path, nullable):
            return altered(columns, path, nullable=nullable)
        case op.SetColumnComments(comments):
            return _commented(columns, {folded(path): text for path, text in comments})
        case op.SetDefault(name, default):
            return altered(columns, (name,), default=default)
        case op.SetMask(name, mask):
            return altered(columns, (name,), mask=mask)
        case op.SetTags(str(name), values) if tagged := find(columns, (name,)):
            return altered(columns, (name,), tags={**tagged.tags, **values})
        case op.UnsetTags(str(name), keys) if tagged := find(columns, (name,)):
            return altered(columns, (name,), tags=_without(tagged.tags, keys))
        case op.MoveColumn(name, after) if moved := find(columns, (name,)):
            rest = _less(columns, (name,))
            at = folded(c.name for c in rest).index(after.lower()) + 1 if after else 0
            return (*rest[:at], moved, *rest[at:])
    return columns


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
    return within(columns, path[:-1], lambda found: (c for c in found if c.name.lower() != name))


def _following_rename(table: Table, old: str, new: str) -> dict[str, object]:
    """Whatever lists a column by name follows it."""

    def follow(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(new if name.lower() == old.lower() else name for name in names)

    return {
        "columns": tuple(
            replace(c, mask=replace(c.mask, using_columns=follow(c.mask.using_columns)))
            if c.mask
            else c
            for c in altered(table.columns, (old,), name=new)
        ),
        "cluster_by": follow(table.cluster_by),
        "partitioned_by": follow(table.partitioned_by or ()),
        "constraints": tuple(
            c if isinstance(c, Check) else replace(c, columns=follow(c.columns))
            for c in table.constraints
        ),
        "row_filter": table.row_filter
        and replace(table.row_filter, columns=follow(table.row_filter.columns)),
    }


def in_order(constraints: Iterable[Constraint]) -> tuple[Constraint, ...]:
    return tuple(sorted(constraints, key=lambda constraint: constraint.name.lower()))


def _without(values: Mapping[str, str | None], keys: Iterable[str]) -> dict[str, str | None]:
    return {key: value for key, value in values.items() if key not in keys}


def _holding(it: Relation, who: str, privileges: set[str]) -> dict[str, object]:
    grants = {**it.grants, who: tuple(sorted(privileges))}
    return {"grants": {name: held for name, held in grants.items() if held}}
