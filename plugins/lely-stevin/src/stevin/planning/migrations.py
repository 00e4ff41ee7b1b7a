"""A spec's `migrations:`: which are still to run on a table, and what each does to its rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from stevin.model import operations as op
from stevin.model.plans import Guard
from stevin.model.relations import Migration, Table
from stevin.model.sqltext import quote
from stevin.model.state import DONE, Commit, migration_mark
from stevin.model.types import Column, by_name, walk
from stevin.planning.questions import Inquiry, Unanswerable
from stevin.planning.results import cast_guard, stored_result
from stevin.planning.row_image import RowImage
from stevin.sql import conversions

_STARTED = "started after version "
#: Each migration of a column repeats the ones before it in the conditions that are counted.
_LONGEST_CONDITION = 200_000


def started_mark(version: int) -> str:
    """Where an engine cannot commit rows and marks together, this is set before the statement."""
    return f"{_STARTED}{version}"


def started_after(table: Table, migration_id: str) -> int | None:
    mark = table.properties.get(migration_mark(migration_id)) or ""
    version = mark.removeprefix(_STARTED)
    return int(version) if mark.startswith(_STARTED) and version.isdecimal() else None


def doubt(migration_id: str, commits: Iterable[Commit]) -> str | None:
    """Why nobody can tell whether a started migration ran, given the commits since."""
    if not (edit := next((commit for commit in commits if commit.edits_rows), None)):
        return None
    mark = migration_mark(migration_id)
    return (
        f"the migration {migration_id} was started, and version {edit.version} "
        f"({edit.operation}) may be its work or another writer's. If it is the migration's, set "
        f"the table's property {mark} to '{DONE}'. If not, unset that property."
    )


def marks_of_new_table(table: Table) -> dict[str, str]:
    return {migration_mark(migration.id): DONE for migration in table.migrations}


@dataclass
class Planned:
    operation: op.Migrate
    #: How many rows it changes, if they were counted.
    rows: int | None
    guards: list[Guard]
    refusal: str | None
    #: A stopped run had started it, and it would change no row now. So it only lacks its mark.
    is_finished: bool


@dataclass
class Migrations:
    planned: list[Planned] = field(default_factory=list)
    #: The row after them. None if there are none.
    row: RowImage | None = None


def plan_migrations(
    wanted: Table,
    table: Table,
    first_row: Callable[[], RowImage],
    follow_renames: Callable[[str], str],
    inquiry: Inquiry,
) -> Migrations:
    """`table` is as the migrations find it: with the new names and columns, and the old types."""
    migrations = Migrations()
    for migration in wanted.migrations:
        if table.properties.get(migration_mark(migration.id)) == DONE:
            continue
        planner = _Planner(migration, table, migrations.row or first_row(), follow_renames, inquiry)
        migrations.planned.append(planner.plan())
        if planner.refusals:
            break
        migrations.row = planner.row_after
    return migrations


class _Planner:
    def __init__(
        self,
        migration: Migration,
        table: Table,
        row: RowImage,
        follow_renames: Callable[[str], str],
        inquiry: Inquiry,
    ) -> None:
        self.migration, self.table, self.row, self.inquiry = migration, table, row, inquiry
        self.follow_renames = follow_renames
        self.where = follow_renames(migration.where) if migration.where else "TRUE"
        self.row_after = row
        self.guards: list[Guard] = []
        self.refusals: list[str] = []
        #: For each column that is set: true where it gets another value.
        self.differences: list[str] = []

    def plan(self) -> Planned:
        migration = self.migration
        self._check_where()
        values = self._values()
        if migration.delete:
            self.row_after = self.row.without(self.where)
        changed = self._among_chosen(conversions.any_of(self.differences) or "TRUE")
        rows = self.inquiry.count(changed)
        mark = self.table.properties.get(migration_mark(migration.id))
        is_finished = mark is not None and rows == 0
        if mark is not None and rows:
            self._check_did_not_run(mark)
        if self.row_after.length > _LONGEST_CONDITION:
            self.refusals.append(
                f"too many migrations change one column for {migration.id} to be checked. "
                "Apply those before it first."
            )
        operation = op.Migrate(migration.id, values, self.where, migration.delete)
        return Planned(operation, rows, self.guards, next(iter(self.refusals), None), is_finished)

    def _among_chosen(self, condition: str) -> str:
        return self.row.condition(f"CASE WHEN {self.where} THEN {condition} ELSE FALSE END")

    def _check_where(self) -> None:
        result = self.inquiry.type_of(self.row.value(self.where))
        if isinstance(result, Unanswerable):
            self.refusals.append(f"the `where:` of {self.migration.id} is not valid: {result.why}")
        elif result and result.name != "boolean":
            self.refusals.append(f"the `where:` of {self.migration.id} is not a condition.")

    def _check_did_not_run(self, mark: str) -> None:
        version = started_after(self.table, self.migration.id)
        if version is None:
            self.refusals.append(
                f"the property {migration_mark(self.migration.id)} is '{mark}', which this "
                f"stevin does not know. Set it to '{DONE}' if the migration ran, or unset it."
            )
        elif why := doubt(self.migration.id, self.inquiry.commits_after(version)):
            self.refusals.append(why)

    def _values(self) -> tuple[op.Conversion, ...]:
        columns, values, plain = by_name(self.table.columns), [], {}
        for name, expression in self.migration.values.items():
            column = columns.get(self.follow_renames(quote(name)).strip("`").lower())
            if column is None:
                self.refusals.append(f"{self.migration.id} sets {name}, which is not a column.")
            elif column.generated or column.identity:
                self.refusals.append(f"{self.migration.id} sets {name}, which Delta computes.")
            else:
                value, new = self._value(column, self.follow_renames(expression))
                values.append(value)
                plain[column.name] = (
                    f"CASE WHEN {self.where} THEN {new} ELSE {quote(column.name)} END"
                )
        self.row_after = self.row.updated(plain)
        return tuple(values)

    def _value(self, column: Column, source: str) -> tuple[op.Conversion, str]:
        """The new value with its checks, and without them."""
        old, result = quote(column.name), stored_result(source, column, self.row, self.inquiry)
        if result.refusal:
            self.refusals.append(result.refusal)
        if result.cast_loss:
            self.guards.append(cast_guard(self._among_chosen(result.cast_loss), column))
        if not column.nullable:
            problem = f"would have NULL in {column.name}, which is NOT NULL"
            nulls = self._among_chosen(f"({result.value}) IS NULL")
            self.guards.append(Guard(nulls, problem, f"Leave them out of {self.migration.id}."))
        comparable = not any(c.type.name in ("map", "variant") for _, c in walk([column]))
        differs = f"NOT ({old} <=> ({result.value}))" if comparable else "TRUE"
        self.differences.append(differs)
        overwrites = f"({old} IS NOT NULL AND {differs})"
        guard = Guard(
            self._among_chosen(overwrites),
            f"would have a value of {column.name} overwritten by {self.migration.id}",
            "Plan again: the step then asks for consent.",
            waivable=True,
        )
        loses = bool(self.inquiry.count(guard.condition))
        if not loses:
            self.guards.append(guard)
        failing = conversions.any_of([result.cast_loss, None if loses else overwrites])
        checked = conversions.unless(
            failing, result.value, f"a value of {column.name} would be lost"
        )
        return op.Conversion(column.name, checked, source=source, loses=loses), result.value
