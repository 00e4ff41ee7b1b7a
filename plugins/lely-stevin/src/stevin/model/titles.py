"""The heading of a step. It is only shown, and never run or compared."""

from collections.abc import Sequence
from typing import assert_never

from stevin.model import operations as op
from stevin.model.kinds import in_words
from stevin.model.relations import Check, ForeignKey, PrimaryKey, Ref, UniqueKey
from stevin.model.types import Path

_CONSTRAINTS = {
    Check: "CHECK",
    ForeignKey: "FOREIGN KEY",
    PrimaryKey: "PRIMARY KEY",
    UniqueKey: "UNIQUE",
}


def title(ref: Ref, operation: op.Operation) -> str:
    kind = in_words(ref.kind).upper()
    match operation:
        case op.Create():
            return f"CREATE {kind} {ref.name.rpartition('.')[2]}"
        case op.Drop():
            return f"DROP {kind}"
        case op.Rename():
            return f"RENAME {kind}"
        case op.Redefine() | op.Rewrite():
            return f"REPLACE {kind}"
        case op.SetComment():
            return f"COMMENT ON {kind}"
        case op.SetColumnComments(comments):
            listed = _few([path for path, _ in comments])
            return f"COMMENT ON COLUMN {listed}" if len(comments) > 1 else "COMMENT ON COLUMN"
        case op.SetProperties():
            return "SET TBLPROPERTIES"
        case op.UnsetProperties():
            return "UNSET TBLPROPERTIES"
        case op.SetTags(column):
            return "SET COLUMN TAGS" if column else "SET TAGS"
        case op.UnsetTags(column):
            return "UNSET COLUMN TAGS" if column else "UNSET TAGS"
        case op.Grant(principal):
            return f"GRANT to {principal}"
        case op.Revoke(principal):
            return f"REVOKE from {principal}"
        case op.SetOwner():
            return "SET OWNER"
        case op.AddColumns(added):
            return f"ADD COLUMN {_few([(*parent, column.name) for parent, column in added])}"
        case op.DropColumns():
            return "DROP COLUMN"
        case op.RenameColumn():
            return "RENAME COLUMN"
        case op.SetType():
            return "ALTER COLUMN TYPE"
        case op.SetNullable(_, nullable):
            return "DROP NOT NULL" if nullable else "SET NOT NULL"
        case op.SetDefault(_, default):
            return "DROP DEFAULT" if default is None else "SET DEFAULT"
        case op.SetMask(_, mask):
            return "SET MASK" if mask else "DROP MASK"
        case op.SetRowFilter(row_filter):
            return "SET ROW FILTER" if row_filter else "DROP ROW FILTER"
        case op.MoveColumn(column, after):
            return f"ALTER COLUMN {column} {f'AFTER {after}' if after else 'FIRST'}"
        case op.SetSchedule():
            return "SET SCHEDULE"
        case op.ClusterBy():
            return "CLUSTER BY"
        case op.AddConstraint(constraint):
            return f"ADD CONSTRAINT {constraint.name.lower()} {_CONSTRAINTS[type(constraint)]}"
        case op.DropConstraint(constraint):
            return f"DROP CONSTRAINT {constraint.name.lower()}"
        case op.Backfill(values):
            return f"BACKFILL {_few([(value.column,) for value in values])}"
        case op.Migrate():
            return f"MIGRATE {operation.id}"
        case op.LoadSeed():
            return "LOAD SEED"
        case op.Clone():
            return "CLONE backup"
        case op.RunSql():
            return "RUN"
        case op.Restore():
            return "RESTORE"
        case _:
            assert_never(operation)


def _few(paths: Sequence[Path]) -> str:
    names = [".".join(path) for path in paths]
    return ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"
