"""The differences between two whole definitions, each with the operation that removes it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from stevin.model import operations as op
from stevin.model import state
from stevin.model.kinds import KINDS
from stevin.model.plans import Change
from stevin.model.relations import (
    MANUAL,
    Check,
    Constraint,
    MaterializedView,
    PrimaryKey,
    Relation,
    Table,
    View,
)
from stevin.model.sqltext import same_expression
from stevin.model.state import properties_of, to_data
from stevin.model.types import (
    Column,
    Columns,
    DataType,
    Path,
    by_name,
    counterpart,
    dotted_names,
    folded,
)
from stevin.planning.desired_state import same_key


class Edit(NamedTuple):
    operation: op.Operation
    changes: tuple[Change, ...]


def _edit(operation: op.Operation, kind: str, path: str, before: object, after: object) -> Edit:
    return Edit(operation, (Change(kind, path, to_data(before), to_data(after)),))


class Retype(NamedTuple):
    path: Path
    before: DataType
    after: DataType


@dataclass
class Reshaping:
    """How the tree of columns changes. Paths have the new names; a rename's ends in the old one."""

    renames: list[op.RenameColumn] = field(default_factory=list)
    adds: list[tuple[Path, Column]] = field(default_factory=list)
    retypes: list[Retype] = field(default_factory=list)
    drops: list[tuple[Path, Column]] = field(default_factory=list)
    #: The live paths of all that is renamed, retyped or dropped.
    touched: list[Path] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.adds or self.touched)


def reshaping(wanted: Columns, live: Columns, whole: Callable[[Column], bool]) -> Reshaping:
    """`whole` says of a column that it gets its new type in one piece, not field by field."""
    found = Reshaping()

    def compare(wanted: Columns, live: Columns, above: Path, was_above: Path) -> None:
        left = by_name(live)
        for column in wanted:
            if (old := counterpart(column, left)) is None:
                found.adds.append((above, column))
                continue
            del left[old.name.lower()]
            path, was = (*above, column.name), (*was_above, old.name)
            if old.name.lower() != column.name.lower():
                found.renames.append(op.RenameColumn((*above, old.name), column.name))
                found.touched.append(was)
            if old.type == column.type:
                continue
            nested = old.type.name == column.type.name and old.type.children
            if nested and not (not above and whole(column)):
                compare(column.type.children, old.type.children, path, was)
            else:
                found.retypes.append(Retype(path, old.type, column.type))
                found.touched.append(was)
        for old in left.values():
            found.drops.append(((*above, old.name), old))
            found.touched.append((*was_above, old.name))

    compare(wanted, live, (), ())
    return found


def pairs(
    wanted: Columns, live: Columns, above: Path = ()
) -> Iterator[tuple[Path, Column, Column]]:
    """Each column and field that both sides have, as (path, wanted, live)."""
    if wanted == live:  # the usual case, and many times faster than pairing them
        return
    there = by_name(live)
    for column in wanted:
        if (old := counterpart(column, there)) and old != column:
            path = (*above, column.name)
            yield path, column, old
            if old.type.name == column.type.name:
                yield from pairs(column.type.children, old.type.children, path)


def edits(wanted: Relation, live: Relation) -> Iterator[Edit]:
    """Every difference but those in the tree of columns and in the partitioning."""
    if wanted.comment != live.comment:
        kind = "set_table_comment" if KINDS[wanted.kind].has_rows else f"set_{wanted.kind}_comment"
        yield _edit(op.SetComment(wanted.comment), kind, "", live.comment, wanted.comment)
    yield from _properties(properties_of(wanted), properties_of(live))
    yield from _tags(None, wanted.tags, live.tags)
    if isinstance(wanted, Table) and isinstance(live, Table):
        yield from _table(wanted, live)
    if isinstance(wanted, View) and isinstance(live, View):
        yield from _view_columns(wanted, live)
    if isinstance(wanted, MaterializedView) and isinstance(live, MaterializedView):
        new_schedule, old_schedule = wanted.schedule or MANUAL, live.schedule or MANUAL
        if new_schedule != old_schedule:
            scheduling = op.SetSchedule(new_schedule, old_schedule)
            yield _edit(scheduling, "set_schedule", "", old_schedule, new_schedule)
    for who in sorted({*wanted.grants, *live.grants}):
        new, old = set(wanted.grants.get(who, ())), set(live.grants.get(who, ()))
        if lost := tuple(sorted(old - new)):
            yield _edit(op.Revoke(who, lost), "revoke", who, list(lost), None)
        # Revoking ALL PRIVILEGES takes the single ones with it.
        if gained := tuple(sorted(new if "ALL PRIVILEGES" in lost else new - old)):
            yield _edit(op.Grant(who, gained), "grant", who, None, list(gained))
    if wanted.owner and wanted.owner != live.owner:
        yield _edit(op.SetOwner(wanted.owner), "set_owner", "", live.owner, wanted.owner)


def _properties(wanted: Mapping[str, str | None], live: Mapping[str, str | None]) -> Iterator[Edit]:
    values = {
        key: value
        for key, value in wanted.items()
        if value is not None and live.get(key) != value and not key.startswith(state.MARKS)
    }
    if values:
        changes = (Change("set_property", key, live.get(key), new) for key, new in values.items())
        yield Edit(op.SetProperties(values), tuple(changes))
    if keys := tuple(k for k in live if k not in wanted and not k.startswith(state.MARKS)):
        yield Edit(
            op.UnsetProperties(keys), tuple(Change("unset_property", k, live[k]) for k in keys)
        )


def _tags(
    column: str | None, wanted: Mapping[str, str | None], live: Mapping[str, str | None]
) -> Iterator[Edit]:
    what = "column_tag" if column else "tag"
    if values := {k: v for k, v in wanted.items() if v is not None and live.get(k) != v}:
        before = {key: live[key] for key in values if key in live} or None
        yield _edit(op.SetTags(column, values), f"set_{what}", column or "", before, values)
    if gone := {key: value for key, value in live.items() if key not in wanted}:
        yield _edit(op.UnsetTags(column, tuple(gone)), f"unset_{what}", column or "", gone, None)


def _table(wanted: Table, live: Table) -> Iterator[Edit]:
    differing = list(pairs(wanted.columns, live.columns))
    for path, new, old in differing:
        yield from _column(path, new, old)
    if live.kind == "table":
        yield from _comments(differing)
    else:  # what a pipeline keeps takes one column in a statement
        yield from (edit for pair in differing for edit in _comments([pair]))
    # Under AUTO the live keys are Databricks' choice.
    new_keys, old_keys = (
        "auto" if t.cluster_auto else folded(t.cluster_by) for t in (wanted, live)
    )
    if new_keys != old_keys:
        converts = bool(live.partitioned_by and not wanted.partitioned_by)
        clustering = op.ClusterBy(
            wanted.cluster_by, wanted.cluster_auto, converts, dotted_names(wanted.columns)
        )
        yield _edit(clustering, "set_cluster_by", "", old_keys, new_keys)
    if not _same_call(wanted.row_filter, live.row_filter):
        filtering = op.SetRowFilter(wanted.row_filter)
        yield _edit(filtering, "set_row_filter", "", live.row_filter, wanted.row_filter)
    for gone in lacking(live.constraints, wanted.constraints):
        yield _edit(op.DropConstraint(gone), "drop_constraint", gone.name.lower(), gone, None)
    for added in lacking(wanted.constraints, live.constraints):
        yield _edit(op.AddConstraint(added), "add_constraint", added.name.lower(), None, added)


def _view_columns(wanted: View, live: View) -> Iterator[Edit]:
    columns = by_name(live.columns)
    for new in wanted.columns:
        old = columns.get(new.name.lower(), Column(new.name, new.type))
        yield from _comments([((new.name,), new, old)])
        yield from _tags(new.name, new.tags, old.tags)


def _column(path: Path, new: Column, old: Column) -> Iterator[Edit]:
    at = ".".join(path)
    if new.nullable != old.nullable:
        nullability = op.SetNullable(path, new.nullable)
        yield _edit(nullability, "set_nullable", at, old.nullable, new.nullable)
    if not same_expression(new.default, old.default):
        yield _edit(
            op.SetDefault(new.name, new.default), "set_default", at, old.default, new.default
        )
    if not _same_call(new.mask, old.mask):
        yield _edit(op.SetMask(new.name, new.mask), "set_mask", at, old.mask, new.mask)
    yield from _tags(new.name, new.tags, old.tags)


def _comments(differing: list[tuple[Path, Column, Column]]) -> Iterator[Edit]:
    """One edit for each depth, since a statement may not alter both a struct and its field."""
    by_depth: dict[int, list[tuple[Path, str | None, str | None]]] = {}
    for path, new, old in differing:
        if new.comment != old.comment:
            by_depth.setdefault(len(path), []).append((path, old.comment, new.comment))
    for _, level in sorted(by_depth.items()):
        yield Edit(
            op.SetColumnComments(tuple((path, after) for path, _, after in level)),
            tuple(Change("set_comment", ".".join(path), *texts) for path, *texts in level),
        )


def _same_call(one: object, other: object) -> bool:
    """For masks and row filters, in which every name compares without case."""
    return one == other or repr(one).lower() == repr(other).lower()


def lacking(these: tuple[Constraint, ...], there: tuple[Constraint, ...]) -> list[Constraint]:
    named = {constraint.name.lower(): constraint for constraint in there}
    return [c for c in these if not _same_constraint(c, named.get(c.name.lower()))]


def _same_constraint(one: Constraint, other: Constraint | None) -> bool:
    if isinstance(one, Check):
        return isinstance(other, Check) and same_expression(one.expression, other.expression)
    if other is None or isinstance(other, Check):
        return False
    if isinstance(one, PrimaryKey) and isinstance(other, PrimaryKey):
        is_same = same_key(one, other) and folded(one.timeseries) == folded(other.timeseries)
        return is_same and bool(one.rely) == bool(other.rely)
    return same_key(one, other) and bool(one.rely) == bool(other.rely)


def moves(wanted: Columns, live: Columns) -> Iterator[op.MoveColumn]:
    """The moves that put the same columns into the wanted order."""
    order = list(folded(column.name for column in live))
    for at, column in enumerate(wanted):
        if order[at] != column.name.lower():
            order.remove(column.name.lower())
            order.insert(at, column.name.lower())
            yield op.MoveColumn(column.name, wanted[at - 1].name if at else None)
