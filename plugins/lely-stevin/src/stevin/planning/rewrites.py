"""The step that writes a table anew, and what the table is right after it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from stevin.model import operations as op
from stevin.model import state
from stevin.model.plans import Change, Guard
from stevin.model.relations import Check, Table
from stevin.model.sqltext import dotted
from stevin.model.types import (
    Column,
    DataType,
    altered,
    by_name,
    counterpart,
    everywhere,
    folded,
    walk,
)
from stevin.planning import refusals
from stevin.planning.builder import Steps
from stevin.planning.data_changes import Converting, RowWork
from stevin.planning.differ import Retype
from stevin.sql import conversions


@dataclass
class RowSteps(Steps[Table]):
    """Steps that read a table's rows, and the guards that those rows must pass first."""

    guards: list[Guard] = field(default_factory=list)

    def guarded_by(self, guard: Guard) -> bool:
        """Add the guard, unless it is known to fail and consent can lift it."""
        if (self.wanted.key, guard.condition) in self.situation.losses:
            return False
        self.guards.append(guard)
        return True

    def copy(self, operation: op.Operation, **more: Any) -> None:
        """Add a step that reads the rows and writes them again."""
        refusal = refusals.unsafe_to_copy(self.now, self.facts, self.situation.abilities)
        version = self.facts.delta_version
        undo = (
            None if version is None else f"RESTORE TABLE {self.now.name} TO VERSION AS OF {version}"
        )
        self.do(operation, refusal=refusal, est_bytes=self.facts.size_bytes, undo_hint=undo, **more)


def change_of(retype: Retype) -> Change:
    return Change("change_type", ".".join(retype.path), repr(retype.before), repr(retype.after))


def rewrite_steps(steps: RowSteps, work: RowWork) -> None:
    wanted = steps.wanted
    if wanted.partitioned_by:
        steps.take(op.ClusterBy)  # a clustered table cannot be replaced by a partitioned one
    steps.changes += map(change_of, work.rewritten)
    if work.repartitions:
        old, new = list(steps.now.partitioned_by or ()), list(wanted.partitioned_by or ())
        steps.changes.append(Change("set_partitioning", "", old, new))

    done, loses = [], False
    warnings: list[str] = []
    table = replace(steps.now, partitioned_by=wanted.partitioned_by)
    for converting in work.converting:
        name, guard = converting.column.name, work.loss_guard(converting)
        waived = bool(guard and not steps.guarded_by(guard))
        overwrites = work.ignores_own_value(converting)
        dropped = list(_fields_left_out(converting.before, converting.after, name))
        loses = loses or waived or overwrites or bool(converting.using and dropped)
        warnings += _warnings(converting, waived, overwrites)
        warnings += (f"{path} is gone afterwards" for path in dropped if converting.using)
        # The guard is in the statement too, for the rows that arrive after the count.
        failing = None if waived else converting.loss
        value = conversions.unless(failing, converting.value, f"a value of {name} would be lost")
        widens = not converting.using and all(
            conversions.widens(r.before, r.after) for r in work.rewritten if r.path[0] == name
        )
        done.append(op.Conversion(name, value, widens))
        table = replace(table, columns=altered(table.columns, (name,), type=converting.after))

    abilities = steps.situation.abilities
    if not abilities.rewrite_keeps_definition:
        table = _as_replaced(table, wanted, {conversion.column.lower() for conversion in done})
    before = _open_changes(steps)
    only_widens = all(conversion.widens for conversion in done) and not work.repartitions
    steps.copy(
        op.Rewrite(table, tuple(done)),
        risk="destructive" if loses else "rewrite",
        warnings=tuple(warnings),
        note="this back end widens a type by rewriting" if only_widens else None,
    )
    steps.restoring |= _open_changes(steps) - before


def _fields_left_out(before: DataType, after: DataType, path: str) -> Iterator[str]:
    old = by_name(before.children) if before.name == after.name else {}
    kept = {was.name: new for new in after.children if (was := counterpart(new, old))}
    for child in old.values():
        if new := kept.get(child.name):
            yield from _fields_left_out(child.type, new.type, f"{path}.{child.name}")
        else:
            yield f"{path}.{child.name}"


def _open_changes(steps: RowSteps) -> set[tuple[str, str]]:
    return {(change.kind, change.path) for edit in steps.edits() for change in edit.changes}


def _warnings(converting: Converting, waived: bool, overwrites: bool) -> Iterator[str]:
    name = converting.column.name
    if converting.using:
        yield f"{name} becomes {converting.using}"
    elif converting.loss:
        yield f"this could change values of {name}; every row is checked first"
    if converting.column.using and not converting.using:
        yield f"the `using:` of {name} is spent, and runs again only if you edit it"
    if overwrites:
        yield f"that does not read {name}, so all of its values are replaced"
    if waived:
        yield f"that turns values of {name} into NULL"


def _as_replaced(table: Table, wanted: Table, converted: set[str]) -> Table:
    """What CREATE OR REPLACE … AS SELECT leaves. It cannot say NOT NULL, so a CHECK stands in."""

    def loosened(column: Column) -> Column:
        keeps = column.name.lower() not in converted
        loose = everywhere(
            column, lambda c: replace(c, nullable=True, comment=c.comment if keeps else None)
        )
        return replace(loose, default=None)

    required = {folded(path) for path, column in walk(wanted.columns) if not column.nullable}
    rule = " AND ".join(
        f"{dotted(path)} IS NOT NULL"
        for path, column in walk(table.columns)
        if not column.nullable and folded(path) in required
    )
    bridge = (Check(state.NOT_NULL_BRIDGE, rule),) if rule else ()
    return replace(
        table,
        columns=tuple(map(loosened, table.columns)),
        constraints=(*table.constraints, *bridge),
    )
