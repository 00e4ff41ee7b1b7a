"""What a back end does for the planner and the executor."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol, TypeAlias, runtime_checkable

from msgspec.structs import replace

from stevin.model.operations import Operation
from stevin.model.plans import Abilities
from stevin.model.relations import ForeignKey, Ref, Relation, Table, View
from stevin.model.state import Commit, Live, Snapshot
from stevin.model.types import DataType, Frozen

Status: TypeAlias = Literal["running", "succeeded", "failed", "skipped"]


class RunRecord(Frozen, frozen=True):
    """A row of `runs`. Times are ISO text in UTC."""

    run_id: str
    plan_hash: str
    target: str
    user: str
    tool_version: str
    status: Status
    started_at: str
    ended_at: str | None = None


class Run(RunRecord, frozen=True):
    """A run as `stevin history` shows it."""

    #: The git commit of its specs, if that is known.
    commit: str | None = None
    #: The objects that it took a step on.
    tables: tuple[str, ...] = ()
    #: The tool whose run it was, if that was not stevin itself.
    label: str | None = None


class StepRecord(Frozen, frozen=True):
    """A row of `steps`. Step 0 holds the version at which the run left a table."""

    run_id: str
    step_id: int
    table_name: str
    sql: str | None
    status: Status
    started_at: str
    ended_at: str | None = None
    error: str | None = None
    delta_version_before: int | None = None


class LineageReader(Frozen, frozen=True):
    """Something that a catalog's lineage has seen read a table, such as a job."""

    kind: str
    name: str


@runtime_checkable
class HasLineage(Protocol):
    """A back end whose catalog records what reads each table."""

    def lineage(self, table: str) -> list[LineageReader]:
        """Raises `BackendError` if we may not read it."""


class History(Protocol):
    """The lock on a target, and the record of its runs."""

    def locked(self, target: str, run_id: str) -> AbstractContextManager[None]:
        """Hold the lock, or raise `Refused` with the code `locked`."""

    def check_lock(self) -> None:
        """Raise `Refused` if the lock may have passed to another run."""

    def force_unlock(self, target: str) -> str | None:
        """Free the lock, and say which run had it."""

    def begin(self, run: RunRecord) -> None: ...

    def add(self, step: StepRecord) -> None:
        """Note a step. It may be written later, with others."""

    def end(self, run: RunRecord) -> None: ...

    def runs(self, target: str, limit: int, run_id: str | None = None) -> list[RunRecord]:
        """The newest first."""

    def steps(self, run_id: str) -> list[StepRecord]: ...


class Backend(Protocol):
    """Safe to call from several threads. A read that fails raises; it never answers "absent"."""

    #: How many objects are read or changed at once.
    parallel: int
    #: None where runs are neither locked nor recorded.
    history: History | None

    @property
    def abilities(self) -> Abilities:
        """What it can do. A server may have to be asked for its version first."""

    @property
    def workspace(self) -> str:
        """Names the place, for plan files."""

    @property
    def user(self) -> str: ...

    def survey(self, specs: Sequence[Relation], schemas: Sequence[str] = ()) -> Snapshot:
        """Read in bulk: these objects, their parents, and the tables and views beside them.

        `schemas` are read with all that they hold.
        """

    def catalogs(self) -> list[str]:
        """The names of all that can be seen."""

    def views(self, catalog: str, but: Collection[str]) -> list[View]:
        """The name and query of each view in the catalog, outside the schemas in `but`."""

    def inspect(self, live: Live) -> Live:
        """Read an object afresh and exactly. A table's facts then have its id."""

    def examine(self, live: Live) -> Live:
        """Add what copying a table depends on: its version, size and policies."""

    def count(self, table: str, conditions: Sequence[str]) -> list[int]:
        """How many rows meet each condition."""

    def types_of(self, table: str, expressions: Sequence[str]) -> list[DataType]:
        """The type of each expression over the table's rows. It reads none of them."""

    def count_distinct(self, table: str, expressions: Sequence[str]) -> int:
        """How many different values the expressions have together."""

    def rows(self, table: str, limit: int) -> tuple[list[str], list[list[Any]]]:
        """The column names, and some rows."""

    def commits(self, table: str, after: int | None = None) -> list[Commit]:
        """The commits after a version, oldest first; without one, the latest alone."""

    def statement(self, ref: Ref, operation: Operation) -> str:
        """The SQL that a plan shows for an operation that is not refused. It does no I/O."""

    def run(
        self, ref: Ref, *operations: Operation, expected: Table | None = None
    ) -> Sequence[int] | None:
        """Make the operations, all or none. Gives the versions committed, if it can know them.

        There are several only where `Abilities.together` allows it. A back end that
        `commits_atomically` holds the table to the `expected` definition as it commits.
        """

    def dropped_tables(self, schema: str) -> Collection[str]:
        """The full names of those that `undrop` can bring back."""

    def undrop(self, name: str) -> None:
        """Bring back the last dropped table of this name. No table has the name now."""

    def cancel(self) -> None:
        """Ask whatever is running to stop. Later calls work as usual."""


def schemas_of(specs: Sequence[Relation], more: Sequence[str]) -> list[str]:
    """The schemas that a survey reads."""
    names = (n for spec in specs if spec.kind != "catalog" for n in (spec.name, *spec.former_names))
    return sorted({*(".".join(name.split(".")[:2]) for name in names), *more})


def with_references(snapshot: Snapshot, outside: Iterable[tuple[str, ForeignKey]] = ()) -> Snapshot:
    """Tell each table whose foreign keys refer to it. `outside` are those of tables not read."""
    tables = (live.relation for live in snapshot.values() if isinstance(live.relation, Table))
    keys = [(t.name, c) for t in tables for c in t.constraints if isinstance(c, ForeignKey)]
    children = defaultdict(set)
    for child, key in (*keys, *outside):
        children[key.references].add(child)
    return {
        key: replace(live, facts=replace(live.facts, referenced_by=tuple(sorted(children[key]))))
        if key in children
        else live
        for key, live in snapshot.items()
    }
