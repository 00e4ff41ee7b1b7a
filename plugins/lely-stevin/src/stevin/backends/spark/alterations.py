"""The parts of an operation that must take a table's stand-ins along. There is no I/O here."""

from collections.abc import Iterator
from typing import TypeAlias

from stevin.model import operations as op
from stevin.model.evolution import evolve
from stevin.model.relations import Table
from stevin.model.types import Path, folded
from stevin.sql.dialects.stand_ins import (
    checked_paths,
    kept_properties,
    not_null_check,
    without_stand_ins,
)

Alteration: TypeAlias = op.RenameColumn | op.SetType | op.DropColumns | op.SetNullable


def with_stand_ins(stored: Table, operation: Alteration) -> Iterator[op.Operation]:
    """Delta changes no column that a CHECK reads, so a NOT NULL that is one makes way."""
    if isinstance(operation, op.SetNullable):
        is_check = folded(operation.path) in map(folded, checked_paths(stored))
        if is_check and operation.nullable:
            yield op.DropConstraint(not_null_check(operation.path))
        elif not is_check:
            yield operation
        return
    lifted = lifted_paths(stored, operation)
    before = kept_properties(table := without_stand_ins(stored))
    after = kept_properties(evolve(table, operation))
    yield from (op.DropConstraint(not_null_check(path)) for path in lifted)
    yield operation
    if changed := {key: value for key, value in after.items() if before.get(key) != value}:
        yield op.SetProperties(changed)
    if gone := tuple(key for key in before if key not in after):
        yield op.UnsetProperties(gone)
    for path in lifted:
        if isinstance(operation, op.SetType):
            yield op.SetNullable(path, False)
        elif isinstance(operation, op.RenameColumn):
            depth = len(operation.path)
            yield op.SetNullable((*path[: depth - 1], operation.to, *path[depth:]), False)


def lifted_paths(stored: Table, operation: Alteration) -> list[Path]:
    """The NOT NULL checks on the columns that the operation changes, and on their fields."""
    changed = operation.paths if isinstance(operation, op.DropColumns) else (operation.path,)
    return [
        path
        for path in checked_paths(stored)
        if any(folded(path[: len(above)]) == folded(above) for above in changed)
    ]
