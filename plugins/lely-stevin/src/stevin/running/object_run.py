"""Taking one object's steps, with the checks before and after each that writes rows."""

from collections.abc import Sequence
from functools import reduce

from lely.toolkit.text import count, some
from stevin.backends.protocol import Backend
from stevin.errors import BackendError, Blocked, RowsAtRisk, StalePlan
from stevin.model import operations as op
from stevin.model import state
from stevin.model.evolution import evolve
from stevin.model.plans import Diff, Step
from stevin.model.relations import Relation, Table
from stevin.model.sqltext import tokens
from stevin.model.state import Commit, Live
from stevin.planning import migrations
from stevin.planning.expectations import check_as_planned, differences

#: These change only the catalog, so a table's log has nothing to restore.
NOT_IN_LOG = (
    *(op.Grant, op.Revoke, op.SetOwner, op.SetTags, op.UnsetTags),
    *(op.SetMask, op.SetRowFilter, op.Drop),
)
#: On another definition than the planned one, these would lose or alter values.
_HELD = (op.Backfill, op.Migrate, op.Rewrite, op.LoadSeed, op.DropColumns, op.Drop)


class ObjectRun:
    def __init__(self, diff: Diff, backend: Backend) -> None:
        self.diff, self.backend = diff, backend
        #: The definition after the steps so far.
        self.expected: Relation | None = diff.live
        self.done: list[Step] = []
        #: The table's version before the run's first change to its log.
        self.restore_point: int | None = None
        #: The versions that the run committed: all if `knows_versions`, else those that wrote rows.
        self.own_versions: set[int] = set()
        self.knows_versions = True

    @property
    def table(self) -> Table | None:
        """The table as it should be now, if it was there before the run."""
        is_delta = self.diff.live and self.diff.live.kind == "table"
        return self.expected if is_delta and isinstance(self.expected, Table) else None

    def version_before(self, operation: op.Operation) -> int | None:
        """Read before each step that writes rows, and with a history before a table's first."""
        if not self.table or isinstance(operation, NOT_IN_LOG):
            return None
        is_first = self.backend.history and self.restore_point is None
        needs_it = isinstance(operation, op.COPIES) or _unfilled(operation)
        if not (is_first or needs_it or isinstance(operation, op.WRITES_ROWS)):
            return None
        try:
            version = self._version()
        except BackendError:
            if needs_it:
                raise
            return None  # a masked table keeps its history to itself
        if self.restore_point is None:
            self.restore_point = version
        return version

    def take(self, steps: Sequence[Step], version: int | None) -> None:
        """Several steps only if the back end makes them together."""
        operations = [step.operation for step in steps if step.operation]
        first = operations[0]
        checks_itself = self.backend.abilities.commits_atomically
        if self.table and isinstance(first, _HELD) and not checks_itself:
            self._take_with_checks(steps, first, version)
        else:
            self._run(steps, version)

    def _take_with_checks(
        self, steps: Sequence[Step], operation: op.Operation, version: int | None
    ) -> None:
        """For an engine that runs statements, and holds them to nothing."""
        assert self.table
        check_as_planned(self.table, self._read())
        if version is not None and _runs_once(operation):
            self._take_turn(operation, version)
        self._check_filled(operation)
        rows = self._count_rows() if _keeps_rows(operation) else None
        started = self._version() if isinstance(operation, op.Rewrite) else None
        knows_versions = self._run(steps, version)
        if isinstance(operation, op.Migrate):
            self._mark({state.migration_mark(operation.id): state.DONE})
        if started is not None and not knows_versions:
            self._check_no_write_was_lost(started)
        if rows is not None and version is not None:
            self._check_result(rows, version)
        self._check_no_row_came(operation, version)

    def _run(self, steps: Sequence[Step], version: int | None) -> bool:
        """Whether the back end knows which versions it committed."""
        operations = [step.operation for step in steps if step.operation]
        first = operations[0]
        expected = self.expected if isinstance(self.expected, Table) else None
        committed = self.backend.run(steps[0].ref, *operations, expected=expected)
        self.done += steps
        before = first.relation if isinstance(first, op.Create) else self.expected
        self.expected = before and reduce(evolve, operations, before)
        if committed is not None:
            self.own_versions |= set(committed)
        elif not isinstance(first, NOT_IN_LOG):
            self.knows_versions = False
            if version is not None and isinstance(first, op.WRITES_ROWS):
                like_ours = [c for c in self._commits(version) if _could_be(first, c)]
                if len(like_ours) == 1:  # with more, one is another writer's
                    self.own_versions.add(like_ours[0].version)
        return committed is not None

    def _take_turn(self, operation: op.Operation, version: int) -> None:
        """Commit a mark, and go on only if no other run has committed since the table was read.

        The commit also makes Delta fail a statement that a stopped run left running.
        """
        assert self.table
        if isinstance(operation, op.Migrate):
            started = migrations.started_after(self.table, operation.id)
            since = version if started is None else started
            self._mark({state.migration_mark(operation.id): migrations.started_mark(since)})
            if started is not None and (
                why := migrations.doubt(operation.id, self._commits(since))
            ):
                raise Blocked(why)
        else:
            self._mark({state.PENDING: self.table.properties[state.PENDING] or ""})
        commits = self._commits(version)
        marks = [commit for commit in commits if not (commit.is_upkeep or commit.writes_rows)]
        if len(marks) > 1 or any(commit.replaces for commit in commits):
            raise StalePlan(
                "another run is changing this table",
                suggestion="This step was not taken. When that run has ended, plan again.",
            )

    def _mark(self, marks: dict[str, str]) -> None:
        assert self.table
        committed = self.backend.run(self.table.ref, op.SetProperties(marks))
        self.own_versions |= set(committed or ())

    def _check_filled(self, operation: op.Operation) -> None:
        if not (self.table and (unfilled := _unfilled(operation))):
            return
        if rows := self.backend.count(self.table.name, [unfilled])[0]:
            raise RowsAtRisk(
                f"{count(rows, 'row')} came in that a `using:` has not filled, "
                "so the column that it reads stays",
                suggestion="Stop the writers that do not know the new column, and plan again.",
            )

    def _check_no_row_came(self, operation: op.Operation, version: int | None) -> None:
        """Delta cannot drop a column on a condition, so the log shows whether a row slipped in."""
        if version is None or not _unfilled(operation):
            return
        commits = [commit for commit in self._commits(version) if not commit.is_upkeep]
        drop = max((c.version for c in commits if not c.writes_rows), default=version)
        late = [c for c in commits if c.version < drop and c.version not in self.own_versions]
        if late := [commit for commit in late if commit.writes_rows]:
            raise BackendError(
                f"another writer committed version {late[-1].version} just before the drop, "
                "and its rows may not have been filled",
                suggestion=f"`VERSION AS OF {late[-1].version}` still has the dropped values.",
            )

    def _check_no_write_was_lost(self, version: int) -> None:
        """Delta fails a replace that another commit overtakes. This does not take that on trust."""
        commits = [commit for commit in self._commits(version) if not commit.is_upkeep]
        ours = max((at for at, c in enumerate(commits) if c.replaces), default=len(commits) - 1)
        if ours > 0:
            theirs = commits[ours - 1].version
            raise BackendError(
                f"another writer committed version {theirs} just as the table was rewritten",
                suggestion=f"Compare it with `VERSION AS OF {theirs}`, which has that write. "
                "A new plan has the remaining steps.",
            )

    def _check_result(self, rows_before: int, version: int) -> None:
        assert self.table
        wrong, rows = list(differences(self.table, self._read())), self._count_rows()
        others = [
            commit
            for commit in (self._commits(version) if rows != rows_before else ())
            if commit.writes_rows and commit.version not in self.own_versions
        ]
        may_have_grown, may_have_shrunk = bool(others), any(c.edits_rows for c in others)
        if not (may_have_grown if rows > rows_before else may_have_shrunk or rows == rows_before):
            wrong.insert(0, f"it had {count(rows_before, 'row')} and has {rows:,}")
        if wrong:
            raise BackendError(
                f"the result is not the planned one: {some(wrong)}",
                suggestion=f"To go back: RESTORE TABLE {self.table.name} "
                f"TO VERSION AS OF {version}",
            )

    def foreign_commits(self, commits: Sequence[Commit]) -> list[Commit]:
        """Those that restoring the table would undo, and that the run did not make."""
        return [
            commit
            for commit in commits
            if commit.version not in self.own_versions
            and (commit.writes_rows or (self.knows_versions and not commit.is_upkeep))
        ]

    def _read(self) -> Table:
        assert self.table
        actual = self.backend.inspect(Live(self.table, self.diff.facts)).relation
        assert isinstance(actual, Table)
        return actual

    def _count_rows(self) -> int:
        assert self.table
        return self.backend.count(self.table.name, ["TRUE"])[0]

    def _version(self) -> int:
        return self._commits(None)[-1].version

    def _commits(self, after: int | None) -> list[Commit]:
        assert self.table
        return self.backend.commits(self.table.name, after)


def _unfilled(operation: op.Operation) -> str | None:
    return operation.unless if isinstance(operation, op.DropColumns) else None


def _runs_once(operation: op.Operation) -> bool:
    match operation:
        case op.Migrate() | op.LoadSeed(first=True):
            return True
        case op.Rewrite(_, conversions):
            return any(value.source and not value.fills for value in conversions)
    return False


def _keeps_rows(operation: op.Operation) -> bool:
    is_update = isinstance(operation, op.Migrate) and not operation.delete
    return is_update or isinstance(operation, op.Backfill | op.Rewrite)


def _could_be(operation: op.Operation, commit: Commit) -> bool:
    """Whether the log's entry is of the kind that the operation makes."""
    match operation:
        case op.Rewrite():
            return commit.replaces
        case op.Backfill() | op.Migrate(delete=False):
            return commit.operation == "UPDATE"
        case op.Migrate() | op.LoadSeed(rows=()):
            return commit.operation == "DELETE"
        case op.LoadSeed():
            return commit.operation == "WRITE"
        case op.RunSql(sql):
            verb = next(iter(tokens(sql))).text.upper()
            return commit.operation == ("WRITE" if verb == "INSERT" else verb)
    return False
