"""What identifies an operation. Approval rests on these ids, so titles can be reworded freely.

An id must be the same in a plan and in the plan for what is left of it after a stop. So it names
what the operation acts on, and leaves out values that earlier steps alter.
"""

from collections.abc import Iterable
from typing import assert_never

from stevin.model import operations as op
from stevin.model.state import digest, is_bookkeeping_mark
from stevin.model.types import Path


def operation_id(operation: op.Operation) -> str:
    """Such as `RenameColumn:address.zip`."""
    return f"{type(operation).__name__}:{','.join(sorted(_subjects(operation))).lower()}"


def is_bookkeeping(operation: op.Operation | None) -> bool:
    """Whether it only updates what stevin notes on a table about its own work."""
    match operation:
        case op.SetProperties(keys) | op.UnsetProperties(keys):
            return all(map(is_bookkeeping_mark, keys))
    return False


def _subjects(operation: op.Operation) -> Iterable[str]:
    match operation:
        case op.Create() | op.Drop() | op.Rename() | op.Redefine() | op.SetComment():
            return ()
        case op.SetOwner() | op.SetRowFilter() | op.ClusterBy() | op.LoadSeed() | op.Clone():
            return ()
        case op.SetSchedule():
            return ()
        case op.SetProperties(keys) | op.UnsetProperties(keys):
            return [key for key in keys if not is_bookkeeping_mark(key)] or keys
        case op.SetTags(column) | op.UnsetTags(column):
            return [column or ""]
        case op.Grant(principal) | op.Revoke(principal):
            return [principal]
        case op.SetColumnComments(comments):
            return _dotted(path for path, _ in comments)
        case op.AddColumns(columns):
            return _dotted((*parent, column.name) for parent, column in columns)
        case op.DropColumns(paths):
            return _dotted(paths)
        case op.RenameColumn(path) | op.SetType(path) | op.SetNullable(path):
            return _dotted([path])
        case op.SetDefault(name) | op.SetMask(name) | op.MoveColumn(name):
            return [name]
        case op.AddConstraint(constraint) | op.DropConstraint(constraint):
            return [constraint.name]
        case op.Backfill(values) | op.Rewrite(_, values):
            return [value.column for value in values]
        case op.Migrate():
            return [operation.id]
        case op.RunSql(sql):
            return [digest(sql)]
        case op.Restore(version):
            return [str(version)]
        case _:
            assert_never(operation)


def _dotted(paths: Iterable[Path]) -> list[str]:
    return [".".join(path) for path in paths]
