"""Putting the tables that a run changed back to their versions before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import shorten

from lely.errors import LelyError, Refused, raise_all
from stevin.backends.protocol import Backend, History, StepRecord
from stevin.model.operations import Restore
from stevin.model.relations import Ref, Table
from stevin.model.state import Snapshot
from stevin.running.records import Ending, locked, now, recorded


@dataclass(frozen=True)
class RestorePoint:
    table: str
    version: int
    #: The version at which the run left it; None if it did not live to say.
    left_at: int | None
    #: Why restoring would lose something, if the run knew.
    doubt: str | None = None
    #: Delta's id of the table that the run changed. A run of 1.0 did not record it.
    table_id: str | None = None


def history_of(backend: Backend) -> History:
    if backend.history is None:
        raise LelyError(
            "this target keeps no history", suggestion="Set `history_schema` in stevin.yml."
        )
    return backend.history


def steps_of(backend: Backend, target: str, run_id: str) -> list[StepRecord]:
    history = history_of(backend)
    if not history.runs(target, 1, run_id):
        raise LelyError(
            f"target '{target}' has no run '{run_id}'", suggestion="`stevin history` lists them."
        )
    return sorted(history.steps(run_id), key=lambda step: step.step_id)


def restore_points(backend: Backend, target: str, run_id: str) -> list[RestorePoint]:
    steps = steps_of(backend, target, run_id)
    last = {step.table_name: step for step in steps if step.step_id == 0}
    first: dict[str, int] = {}
    for step in steps:
        if step.step_id and step.delta_version_before is not None:
            first.setdefault(step.table_name, step.delta_version_before)
    points = (
        RestorePoint(
            table, version, end.delta_version_before, end.error, Ending.read(end.sql).table_id
        )
        if (end := last.get(table))
        else RestorePoint(table, version, None)
        for table, version in first.items()
    )
    return [point for point in points if point.left_at != point.version]


def not_undone(backend: Backend, target: str, run_id: str) -> list[str]:
    """What a run did that a rollback leaves as it is."""
    steps = steps_of(backend, target, run_id)
    restored = {point.table for point in restore_points(backend, target, run_id)}
    left = []
    for step in steps:
        if step.table_name not in restored:
            if step.step_id and step.status == "succeeded":
                statement = shorten((step.sql or "").replace("`", ""), 80, placeholder=" …")
                left.append(f"{step.table_name}: {statement}")
        elif step.step_id == 0:
            left += (f"{step.table_name}: {title}" for title in Ending.read(step.sql).stays)
    return left


def rollback(backend: Backend, target: str, run_id: str) -> list[RestorePoint]:
    """Every table is checked before any is restored."""
    history = history_of(backend)
    with locked(backend, target) as own_id:
        points = restore_points(backend, target, run_id)
        tables = backend.survey([Table(name=point.table) for point in points])
        raise_all((*_protected(points, tables), *_replaced(points, tables, backend)))
        raise_all(refusal for point in points for refusal in _refusals(point, backend))
        with recorded(backend, own_id, f"rollback:{run_id}", target):
            for number, point in enumerate(points, 1):
                history.check_lock()
                raise_all(_refusals(point, backend))
                ref, restore, started = Ref("table", point.table), Restore(point.version), now()
                backend.run(ref, restore)
                sql = backend.statement(ref, restore)
                history.add(
                    StepRecord(own_id, number, point.table, sql, "succeeded", started, now())
                )
                _check_no_write_was_lost(point, backend)
    return points


def _protected(points: list[RestorePoint], tables: Snapshot) -> Iterator[Refused]:
    """Databricks restores no such table. Here a column could come back without its mask."""
    for point in points:
        if (live := tables.get(point.table)) and getattr(live.relation, "protected", False):
            yield Refused(
                f"{point.table} cannot be rolled back: it has a mask or a row filter",
                suggestion="Revert its spec and apply that.",
                code="blocked",
            )


def _replaced(points: list[RestorePoint], tables: Snapshot, backend: Backend) -> Iterator[Refused]:
    """A table that was dropped and made again can be at the very version that the run left."""
    for point in points:
        live = tables.get(point.table)
        if not live or (point.table_id and backend.inspect(live).facts.table_id != point.table_id):
            yield Refused(
                f"{point.table} cannot be rolled back: the table that the run changed is gone",
                suggestion="`stevin undrop` may bring it back.",
                code="written-since",
            )


def _refusals(point: RestorePoint, backend: Backend) -> Iterator[Refused]:
    why = point.doubt
    if point.left_at is None:
        why = "the run was cut off before it could say how it left it"
    elif not why:
        later = [c for c in backend.commits(point.table, point.left_at) if not c.is_upkeep]
        if later:
            why = f"it was written since, in version {later[0].version} ({later[0].operation})"
        elif backend.commits(point.table)[-1].version < point.left_at:
            why = "it is another table than the one that the run changed"
    if why:
        yield Refused(
            f"{point.table} cannot be rolled back: {why}",
            suggestion=f"If that may be lost, restore it to version {point.version} yourself.",
            code="written-since",
        )


def _check_no_write_was_lost(point: RestorePoint, backend: Backend) -> None:
    commits = [c for c in backend.commits(point.table, point.left_at) if not c.is_upkeep]
    if commits and commits[0].operation != "RESTORE":
        raise LelyError(
            f"{point.table} was written to just before it was restored",
            suggestion=f"`VERSION AS OF {commits[0].version}` still has that write.",
        )
