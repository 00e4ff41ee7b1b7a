"""Applying a plan: lock, plan again, check the rows, take the steps in waves, check the result."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

from msgspec.structs import replace

from lely.errors import LelyError, Refused, raise_all
from lely.toolkit.text import count, some
from lely.toolkit.threads import each
from stevin.backends.protocol import Backend, Status, StepRecord
from stevin.errors import BackendError, Blocked, DestructiveRefused, RowsAtRisk, StalePlan
from stevin.model import operations as op
from stevin.model.plans import Guard, Plan, Step
from stevin.model.state import Live
from stevin.planning.builder import HANDING_OVER
from stevin.planning.staleness import check_still_holds
from stevin.running.live_plan import plan_objects
from stevin.running.object_run import NOT_IN_LOG, ObjectRun
from stevin.running.records import Ending, locked, now, recorded

T = TypeVar("T")
Observer = Callable[[Step], None]
_MOST_SQL = 10_000


@dataclass(frozen=True)
class Applied:
    #: None if nothing was left to do.
    run_id: str | None = None
    ran: tuple[Step, ...] = ()
    #: By table: its version before the run.
    restore_points: dict[str, int] = field(default_factory=dict)


KEEPING_A_COLUMN = (
    "If a loader added the column, keep it with `extra_columns: keep` in the spec, or write it "
    "into the spec with `stevin adopt`."
)


def check_may_run(plan: Plan, *, allow_destructive: bool) -> None:
    raise_all(refusal for step in plan.steps if step.blocked for refusal in _refusals(step))
    losses = [step for step in plan.steps if step.risk == "destructive"]
    if losses and not allow_destructive:
        named = some(f"{s.table} ({f'{s.title} {s.path}'.strip()})" for s in losses)
        suggestion = "Give it with --allow-destructive."
        if any(reason.code == "drops-column" for step in losses for reason in step.reasons):
            suggestion = f"{KEEPING_A_COLUMN} Otherwise give consent with --allow-destructive."
        raise DestructiveRefused(f"destructive steps need consent: {named}", suggestion=suggestion)


def _refusals(step: Step) -> list[LelyError]:
    failed = [_rows_at_risk(step.key, guard, guard.rows) for guard in step.guards if guard.rows]
    return failed or [Blocked(f"{step.table}: {step.refusal}")]


def _rows_at_risk(table: str, guard: Guard, rows: int) -> LelyError:
    error = DestructiveRefused if guard.waivable else RowsAtRisk
    return error(f"{table}: {count(rows, 'row')} {guard.problem}", suggestion=guard.way_out)


def apply(
    plan: Plan,
    backend: Backend,
    *,
    allow_destructive: bool = False,
    observer: Observer | None = None,
    label: str = "",
) -> Applied:
    """`label` names the tool whose run this is, for the history."""
    if plan.workspace != backend.workspace:
        raise StalePlan(
            f"this plan is for {plan.workspace}, and this run reaches {backend.workspace}"
        )
    check_may_run(plan, allow_destructive=allow_destructive)
    if plan.empty:
        return Applied()
    with locked(backend, plan.target) as run_id:
        fresh = what_is_left(plan, backend)
        check_may_run(fresh, allow_destructive=allow_destructive)
        if fresh.empty:
            return Applied()
        # The commit and the label share the hashes' field, so that older history tables fit.
        origin = f"{plan.spec_hash}:{plan.state_fingerprint}@{plan.commit or ''}".rstrip("@")
        origin += f"#{label}" if label else ""
        with recorded(backend, run_id, origin, plan.target):
            return _Run(fresh, backend, run_id, observer or (lambda step: None)).carry_out()


def what_is_left(plan: Plan, backend: Backend) -> Plan:
    """The plan's steps that are yet to take, from the target as it is now. Raises `StalePlan`."""
    fresh = _planned_again(plan, backend)
    check_still_holds(plan, fresh)
    return fresh


def _planned_again(plan: Plan, backend: Backend) -> Plan:
    specs = [diff.desired for diff in plan.changed]
    return plan_objects(specs, backend, replace(plan.settings, strict=()), earlier=plan)


class _Run:
    def __init__(self, plan: Plan, backend: Backend, run_id: str, observer: Observer) -> None:
        self.plan, self.backend, self.run_id, self.observer = plan, backend, run_id, observer
        self.objects = {diff.key: ObjectRun(diff, backend) for diff in plan.changed}
        self.steps = plan.steps_by_key
        self.errors: list[LelyError] = []
        self.stopping = False

    def carry_out(self) -> Applied:
        # Rows are checked before anything changes, unless a hook is to run first.
        hooked = {key for key, steps in self.steps.items() if _is_hook(steps[0])}
        self.at_once(self.check_rows, [key for key in self.steps if key not in hooked])
        handed_over = {step.key for step in self.plan.steps if step.wave == HANDING_OVER}
        try:
            for wave, steps in groupby(self.plan.steps, key=lambda step: step.wave):
                if wave == HANDING_OVER:  # afterwards we may not be allowed to read them
                    self.check_result(handed_over)
                self.at_once(self.take_all, [list(own) for _, own in groupby(steps, _key)])
        finally:
            if self.backend.history:
                each(self.note_ending, self.restore_points, self.backend.parallel, self.stop)
        self.check_result(self.steps.keys() - handed_over)
        return Applied(self.run_id, self.plan.steps, self.restore_points)

    @property
    def restore_points(self) -> dict[str, int]:
        points = ((key, run.restore_point) for key, run in self.objects.items())
        return {key: version for key, version in points if version is not None}

    def at_once(self, work: Callable[[T], None], items: Sequence[T]) -> None:
        def attempt(item: T) -> None:
            try:
                work(item)
            except LelyError as error:
                self.errors.append(error)
                self.stopping = True

        each(attempt, items, self.backend.parallel, self.stop)
        raise_all(self.errors)

    def stop(self) -> None:
        self.stopping = True
        self.backend.cancel()

    def check_rows(self, key: str) -> None:
        """The guards that were not counted a moment ago, when the table was planned again."""
        guards = [guard for step in self.steps[key] for guard in step.guards if guard.rows is None]
        if guards and (live := self.objects[key].diff.live):
            counts = self.backend.count(live.name, [guard.condition for guard in guards])
            failed = ((guard, rows) for guard, rows in zip(guards, counts, strict=True) if rows)
            raise_all(_rows_at_risk(key, guard, rows) for guard, rows in failed)

    def take_all(self, steps: list[Step]) -> None:
        for batch in self.batches(steps):
            if self.stopping:
                return
            self.take(batch)
            if batch[0] is self.steps[batch[0].key][0] and _is_hook(batch[0]):
                self.check_rows(batch[0].key)

    def batches(self, steps: list[Step]) -> Iterator[list[Step]]:
        batch = steps[:1]
        for step in steps[1:]:
            last, operation = batch[-1].operation, step.operation
            assert last and operation
            is_checked = isinstance(last, op.DropColumns) or isinstance(operation, op.DropColumns)
            if is_checked or not self.backend.abilities.together(last, operation):
                yield batch
                batch = []
            batch.append(step)
        yield batch

    def take(self, steps: list[Step]) -> None:
        first, history, started = steps[0], self.backend.history, now()
        run = self.objects[first.key]
        assert first.operation
        versions = (run.version_before(step.operation) for step in steps if step.operation)
        version = next((version for version in versions if version is not None), None)
        if history:
            history.check_lock()

        def record(status: Status, error: str | None = None) -> None:
            for step in steps if history else ():
                assert history
                sql, name = (step.sql or "")[:_MOST_SQL], run.diff.table
                times = (started, now())
                history.add(
                    StepRecord(self.run_id, step.id, name, sql, status, *times, error, version)
                )

        try:
            run.take(steps, version)
        except LelyError as error:
            record("failed", error.message)
            raise _failure(steps, error) from error
        record("succeeded")
        for step in steps:
            self.observer(step)

    def check_result(self, keys: Collection[str]) -> None:
        """Nothing may be left to do for these objects but the steps that are yet to come."""
        if not keys:
            return
        left = _planned_again(self.plan.only(keys), self.backend).steps_by_key
        errors = []
        for key in keys:
            run = self.objects[key]
            to_come = {step.operation_id for step in self.steps[key][len(run.done) :]}
            steps = [step for step in left.get(key, ()) if step.operation_id not in to_come]
            # A hook and a note come with any step, and are no difference by themselves.
            causes = [step for step in steps if not (step.bookkeeping or _is_hook(step))]
            if differing := causes if to_come else causes or steps:
                errors.append(self._not_as_specified(run, differing))
        raise_all(errors)

    def _not_as_specified(self, run: ObjectRun, steps: list[Step]) -> BackendError:
        needed = some(step.refusal or f"{step.title} {step.path}".strip() for step in steps)
        way_back = ""
        if run.restore_point is not None:
            way_back = f" Before this run, the table was at version {run.restore_point}."
            if self.backend.history:
                way_back += f" `stevin rollback {self.run_id}` goes back to that."
        return BackendError(
            f"{run.diff.table} does not match its spec after the apply. It still needs: {needed}",
            suggestion=f"A hook or another writer may have changed it. See a new plan.{way_back}",
        )

    def note_ending(self, key: str) -> None:
        """A rollback needs to know that all that was written since the restore point is ours."""
        run = self.objects[key]
        assert self.backend.history and run.table and run.restore_point is not None
        with suppress(LelyError):  # without this record, a rollback refuses
            commits = self.backend.commits(run.table.name, run.restore_point)
            error = None
            if foreign := run.foreign_commits(commits):
                error = f"another writer committed version {foreign[0].version} during the run"
            facts = run.diff.facts
            # A replace keeps the log, and gives the table a new id.
            if not facts.table_id or any(isinstance(s.operation, op.Rewrite) for s in run.done):
                facts = self.backend.inspect(Live(run.table, facts)).facts
            stays = (f"{s.title} {s.path}".strip() for s in run.done if _outlives_restore(s))
            ending = Ending(table_id=facts.table_id, stays=tuple(stays))
            last = commits[-1].version if commits else run.restore_point
            self.backend.history.add(
                StepRecord(self.run_id, 0, key, ending.text, "skipped", now(), now(), error, last)
            )


def _key(step: Step) -> str:
    return step.key


def _is_hook(step: Step) -> bool:
    return isinstance(step.operation, op.RunSql)


def _outlives_restore(step: Step) -> bool:
    """A restore never lowers a table's protocol."""
    return isinstance(step.operation, (*NOT_IN_LOG, op.Rename, op.Clone)) or step.risk == "feature"


def _failure(steps: list[Step], error: LelyError) -> LelyError:
    first, last = steps[0], steps[-1]
    which = f"step {first.id}, {first.title}" if first is last else f"steps {first.id} to {last.id}"
    message = f"{which} on {first.table}: {error.message}"
    suggestion = error.suggestion or "The steps before it are done, and a new plan has the rest."
    # Earlier steps have changed the target, so this is a failure even where it began as a refusal.
    if isinstance(error, RowsAtRisk):
        return RowsAtRisk(message, suggestion=suggestion)
    code = error.code if isinstance(error, Refused) else None
    return BackendError(message, suggestion=suggestion, code=code)
