"""Applying a plan: lock, plan again, check the rows, then take the steps in waves."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby

from msgspec.structs import replace

from lely.errors import LelyError, raise_all
from lely.toolkit.text import count, some
from lely.toolkit.threads import each
from stevin import __version__
from stevin.backends.protocol import Backend, RunRecord, Status, StepRecord
from stevin.errors import BackendError, Blocked, DestructiveRefused, RowsAtRisk, StalePlan
from stevin.model import operations as op
from stevin.model.plans import Plan, Step
from stevin.model.relations import Table
from stevin.planning.staleness import check_still_holds
from stevin.running.live_plan import failing, plan_objects

Observer = Callable[[Step], None]
#: These change only the catalog, so a table's log has nothing to restore.
_NOT_IN_LOG = (
    op.Grant,
    op.Revoke,
    op.SetOwner,
    op.SetTags,
    op.UnsetTags,
    op.SetMask,
    op.SetRowFilter,
)
_MOST_SQL = 10_000


@dataclass(frozen=True)
class Applied:
    #: None if nothing was left to do.
    run_id: str | None = None
    ran: tuple[Step, ...] = ()
    #: By table: its version before the run.
    restore_points: dict[str, int] = field(default_factory=dict)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def check_may_run(plan: Plan, *, allow_destructive: bool) -> None:
    raise_all(Blocked(f"{step.table}: {step.refusal}") for step in plan.steps if step.sql is None)
    losses = [step for step in plan.steps if step.risk == "destructive"]
    if losses and not allow_destructive:
        named = some(f"{s.table} ({f'{s.title} {s.path}'.strip()})" for s in losses)
        raise DestructiveRefused(
            f"destructive steps need consent: {named}",
            suggestion="Give it with --allow-destructive.",
        )


@contextmanager
def locked(backend: Backend, target: str) -> Iterator[str]:
    """Hold the target's lock, if it has one, under a new run id."""
    run_id = secrets.token_hex(6)
    with backend.history.locked(target, run_id) if backend.history else nullcontext():
        yield run_id


@contextmanager
def recorded(backend: Backend, run_id: str, plan_hash: str, target: str) -> Iterator[None]:
    if not (history := backend.history):
        yield
        return
    run = RunRecord(run_id, plan_hash, target, backend.user, __version__, "running", now())
    history.begin(run)
    try:
        yield
    except BaseException:
        with suppress(LelyError):  # the first failure is the one to report
            history.end(replace(run, status="failed", ended_at=now()))
        raise
    history.end(replace(run, status="succeeded", ended_at=now()))


def apply(
    plan: Plan,
    backend: Backend,
    *,
    allow_destructive: bool = False,
    observer: Observer | None = None,
) -> Applied:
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
        with recorded(backend, run_id, f"{plan.spec_hash}:{plan.state_fingerprint}", plan.target):
            return _Run(fresh, backend, run_id, observer or (lambda step: None)).carry_out()


def what_is_left(plan: Plan, backend: Backend) -> Plan:
    """The plan's steps that are yet to take, from the target as it is now. Raises `StalePlan`."""
    specs = [diff.desired for diff in plan.changed]
    fresh = plan_objects(specs, backend, replace(plan.settings, strict=()))
    check_still_holds(plan, fresh)
    return fresh


class _Run:
    def __init__(self, plan: Plan, backend: Backend, run_id: str, observer: Observer) -> None:
        self.plan, self.backend, self.run_id, self.observer = plan, backend, run_id, observer
        self.diffs = {diff.key: diff for diff in plan.changed}
        self.steps = plan.steps_by_key
        self.done: dict[str, list[Step]] = {key: [] for key in self.diffs}
        self.versions: dict[str, int] = {}
        self.errors: list[LelyError] = []
        self.stopping = False

    def carry_out(self) -> Applied:
        # Rows are checked before anything changes, unless a hook is to run first.
        self.at_once(self.check_rows, [steps[0] for steps in self.steps.values()])
        try:
            for _, wave in groupby(self.plan.steps, key=lambda step: step.wave):
                self.at_once(
                    self.take_all, [list(own) for _, own in groupby(wave, key=lambda s: s.key)]
                )
        finally:
            if self.backend.history:
                each(self.note_last_version, self.versions, self.backend.parallel, self.stop)
        return Applied(self.run_id, self.plan.steps, self.versions)

    def at_once(self, work: Callable[..., None], items: Sequence[object]) -> None:
        def attempt(item: object) -> None:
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

    def check_rows(self, step: Step) -> None:
        raise_all(
            (DestructiveRefused if guard.waivable else RowsAtRisk)(
                f"{step.key}: {count(rows, 'row')} {guard.problem}", suggestion=guard.way_out
            )
            for guard, rows in failing(step.guards, self.diffs[step.key], self.backend)
        )

    def take_all(self, steps: list[Step]) -> None:
        for step in steps:
            if self.stopping:
                return
            if self.done[step.key]:
                self.check_rows(step)
            self.take(step)

    def take(self, step: Step) -> None:
        assert step.operation
        history, started = self.backend.history, now()
        version = self.version_before(step)
        if history:
            history.check_lock()

        def record(status: Status, error: str | None = None) -> None:
            if history:
                sql = (step.sql or "")[:_MOST_SQL]
                name = self.diffs[step.key].table
                history.add(
                    StepRecord(
                        self.run_id, step.id, name, sql, status, started, now(), error, version
                    )
                )

        try:
            self.backend.run(step.ref, step.operation)
            self.done[step.key].append(step)
            if isinstance(step.operation, op.Rewrite) and version is not None:
                self.check_no_write_was_lost(step, version)
        except LelyError as error:
            record("failed", error.message)
            raise BackendError(
                f"step {step.id}, {step.title} on {step.table}: {error.message}",
                suggestion=error.suggestion or "Plan and apply again: that goes on from here.",
            ) from error
        record("succeeded")
        self.observer(step)

    def version_before(self, step: Step) -> int | None:
        """Read before each step that writes rows, and with a history before a table's first."""
        live = self.diffs[step.key].live
        if not isinstance(live, Table) or isinstance(step.operation, (*_NOT_IN_LOG, op.Drop)):
            return None
        is_first = self.backend.history and step.key not in self.versions
        if not (is_first or isinstance(step.operation, op.WRITES_ROWS)):
            return None
        try:
            version = self.backend.commits(step.table)[-1].version
        except BackendError:
            if isinstance(step.operation, op.COPIES):
                raise
            return None  # a masked table keeps its history to itself
        self.versions.setdefault(step.key, version)
        return version

    def check_no_write_was_lost(self, step: Step, version: int) -> None:
        """Delta fails a replace that another commit overtakes. This does not take that on trust."""
        commits = [
            commit for commit in self.backend.commits(step.table, version) if not commit.is_upkeep
        ]
        ours = max((at for at, c in enumerate(commits) if c.replaces), default=len(commits) - 1)
        if ours > 0:
            theirs = commits[ours - 1].version
            raise BackendError(
                f"another writer committed version {theirs} just as the table was rewritten",
                suggestion=f"Compare it with `VERSION AS OF {theirs}`, which has that write. "
                "A new plan has the remaining steps.",
            )

    def note_last_version(self, key: str) -> None:
        """A rollback needs to know that all that was written since the restore point is ours."""
        assert self.backend.history
        done = self.done[key]
        renamed = any(isinstance(step.operation, op.Rename) for step in done)
        with suppress(LelyError):  # without this record, a rollback refuses
            commits = self.backend.commits(
                key if renamed else self.steps[key][0].table, self.versions[key]
            )
            ours = sum(isinstance(step.operation, op.WRITES_ROWS) for step in done)
            shared = sum(commit.writes_rows for commit in commits) > ours
            error = "another writer wrote to it during the run" if shared else None
            last = commits[-1].version if commits else self.versions[key]
            self.backend.history.add(
                StepRecord(self.run_id, 0, key, None, "skipped", now(), now(), error, last)
            )
