"""Carrying out operations on one table."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, reduce

from msgspec.structs import replace

from lely.errors import LelyError
from lely.toolkit import stopping
from lely.toolkit.stores import Store
from lely.toolkit.text import count
from stevin.backends.lakehouse import records
from stevin.backends.lakehouse.definitions import Definition, is_portable, logged_part
from stevin.backends.lakehouse.delta.commits import NotCommitted, commit_after, commit_first
from stevin.backends.lakehouse.delta.features import DEFINITION_FEATURES, unknown_features
from stevin.backends.lakehouse.delta.log import LOG, FileKey, Json, TableVersion
from stevin.backends.lakehouse.records import NO_RECORD, TABLE_RECORD, TableRecord
from stevin.errors import BackendError, RowsAtRisk
from stevin.model import operations as op
from stevin.model.evolution import evolve
from stevin.model.relations import Check, Table
from stevin.model.sqltext import dotted
from stevin.model.types import find

#: Each attempt after the first has only the latest files to do, so it is short.
_COMMIT_ATTEMPTS = 200
#: After one of these, the same name may mean other values.
_RESHAPES = (op.AddColumns, op.DropColumns, op.RenameColumn, op.SetType)


class Redefined(BackendError):
    """Another writer changed the definition before our commit, which was not made."""


class LakehouseTable:
    """A table at one version, with its record."""

    def __init__(
        self, name: str, version: TableVersion, check_lock: Callable[[], None] = lambda: None
    ) -> None:
        """`check_lock` is called just before each write."""
        self.name, self.version, self.store = name, version, version.store
        self.definition = Definition.of(version)
        self.record = records.load(self.store, TABLE_RECORD, TableRecord) or NO_RECORD
        self.check_lock = check_lock
        #: False as long as it is certain that no commit was made, so that its files may go.
        self.may_have_committed = False

    @cached_property
    def logged(self) -> Table:
        try:
            return self.definition.table(self.name)
        except (ValueError, LookupError, TypeError) as error:
            raise BackendError(f"the log's schema cannot be read: {error}") from None

    @cached_property
    def table(self) -> Table:
        return records.completed(self.logged, self.record)

    @property
    def unmodelled(self) -> tuple[str, ...]:
        reasons = [
            f"it uses the Delta feature {f}" for f in unknown_features(self.version.protocol)
        ]
        if "delta.invariants" in self.version.metadata["schemaString"]:
            reasons.append("it has a column invariant, which CHECKs have replaced")
        return tuple(reasons)

    def check_known(self) -> None:
        if self.unmodelled:
            raise BackendError(f"{self.unmodelled[0]}, which a lakehouse does not know")

    @property
    def foreign_checks(self) -> set[str]:
        """CHECKs that we would not put in the log, and that are there or were until a change."""
        checks = (check for check in self.logged.constraints if isinstance(check, Check))
        in_log = {check.name.lower() for check in checks if not is_portable(check, self.logged)}
        return in_log | set(self.record.foreign_checks)

    def needs_filling(self, operation: op.Operation) -> bool:
        is_writable = not unwritable_features(self.definition.features)
        return is_writable and drops_first_field(self.table, operation)

    def alter(self, operations: Sequence[op.Operation]) -> list[int]:
        """Any number of changes that write no row, in one commit. Gives the versions made."""
        table = reduce(evolve, operations, self.table)
        definition = self.definition_for(table, operations)
        actions = definition.actions_since(self.definition)
        rules = list(self._rules(operations))
        checked: set[FileKey] = set()

        def check_rows(base: TableVersion) -> list[Json]:
            """At the very version that the commit builds on."""
            if rules:
                files = [add for key, add in base.files.items() if key not in checked]
                for rule in rules:
                    rule(files)
                checked.update(base.files)
            return actions

        check_rows(self.version)
        name = (
            "SET TBLPROPERTIES" if definition.fields == self.definition.fields else "CHANGE COLUMN"
        )
        with self.recording(table, definition):
            return self.commit(name, check_rows)

    def _rules(self, operations: Sequence[op.Operation]) -> Iterator[Callable[[list[Json]], None]]:
        """One pass over the rows for each run of operations in which the columns stay the same."""
        problems: dict[str, str] = {}
        for position, operation in enumerate([*operations, None]):
            if operation and (rule := broken_by(operation)):
                problems[rule[0]] = rule[1]
            if problems and (operation is None or isinstance(operation, _RESHAPES)):
                yield self._rule(operations[:position], problems)
                problems = {}

    def _rule(
        self, earlier: Sequence[op.Operation], problems: dict[str, str]
    ) -> Callable[[list[Json]], None]:
        table = reduce(evolve, earlier, self.table)
        definition = self.definition_for(table, earlier)

        def check(files: list[Json]) -> None:
            if not files:
                return
            from stevin.backends.lakehouse import scanning

            counts = scanning.count(self.store, files, definition, table, list(problems))
            for rows, problem in zip(counts, problems.values(), strict=True):
                if rows:
                    raise RowsAtRisk(
                        f"{count(rows, 'row')} {problem}",
                        suggestion="Plan again to see the way out.",
                    )

        return check

    def write(self, operation: op.Operation) -> list[int]:
        """The rows and the marks that say so go into the same commit."""
        from stevin.backends.lakehouse.rewriting import Rewriting
        from stevin.backends.lakehouse.row_changes import row_change

        if why := unwritable_features(self.definition.features):
            raise BackendError(why)
        table = evolve(self.table, operation)
        if not (change := row_change(self.table, operation, table)):
            return []
        definition = self.definition_for(table, [operation])
        rewriting = Rewriting(change, self.definition, definition)
        versions = rewriting.run(self)
        # Only now: a recorded length must never stand for values that were not converted.
        self._save(self._record_for(table, definition))
        return versions

    def fill_structs(self) -> list[int]:
        """Write every field into every file. `deltalake` cannot read a table in which one file
        has none of a struct's fields, and only the first field is sure to be in all of them."""
        from stevin.backends.lakehouse.rewriting import Rewriting
        from stevin.backends.lakehouse.row_changes import RowChange

        change = RowChange(self.table, self.table, "OPTIMIZE")
        rewriting = Rewriting(change, self.definition, self.definition)
        return rewriting.run(self)

    def definition_for(self, table: Table, operations: Sequence[op.Operation]) -> Definition:
        adds_check = any(isinstance(operation, op.AddConstraint) for operation in operations)
        foreign = self.foreign_checks if adds_check else ()
        part = logged_part(table, self.table, self.definition, foreign)
        return self.definition.changed_to(part, operations)

    def commit(self, operation: str, prepare: Callable[[TableVersion], list[Json]]) -> list[int]:
        """Try until no other writer comes first. `prepare` sees each version that is built on."""
        base = self.version
        for _ in range(_COMMIT_ATTEMPTS):
            if not (actions := prepare(base)):
                return []
            self.check_lock()
            self.may_have_committed = True
            try:
                if commit_after(base, operation, actions):
                    return [base.version + 1]
            except NotCommitted:
                self.may_have_committed = False
                raise
            self.may_have_committed = False
            stopping.check()
            base = base.latest()
            if Definition.of(base) != self.definition:
                raise Redefined("another writer keeps changing the table's definition")
        raise BackendError(
            f"other writers committed first {_COMMIT_ATTEMPTS} times in a row",
            suggestion="Pause them, and apply again.",
        )

    @contextmanager
    def recording(self, table: Table, definition: Definition) -> Iterator[None]:
        """Write the record before a commit, and take it back if the commit is not made."""
        before = self.record
        self._save(self._record_for(table, definition))
        try:
            yield
        except LelyError:
            if not self.may_have_committed:
                with suppress(LelyError):  # the first failure is the one to report
                    self._save(before)
            raise

    def _record_for(self, table: Table, definition: Definition) -> TableRecord:
        logged = definition.table(self.name)
        foreign = set(self.record.foreign_checks)
        if set(self.logged.constraints) - set(logged.constraints):
            foreign = self.foreign_checks
        foreign -= {check.name.lower() for check in logged.constraints}
        record = records.with_entry(self.record, table, logged, self.logged)
        return replace(record, foreign_checks=tuple(sorted(foreign)))

    def _save(self, record: TableRecord) -> None:
        if records.encoded(record) != records.encoded(self.record):  # the order counts too
            self.check_lock()
            records.save(self.store, TABLE_RECORD, record)
            self.record = record


def create(store: Store, table: Table) -> list[int]:
    """The first commit comes last, and only that makes the table."""
    blank = Definition.blank()
    definition = blank.changed_to(logged_part(table, Table(name=table.name), blank, ()), ())
    record = records.with_entry(NO_RECORD, table, definition.table(table.name), table)
    taken = BackendError("another writer has made this table meanwhile", suggestion="Plan again.")
    # Version 0 is also free in a log that was cleaned up, and that table's record must stay.
    if store.list(LOG).files and TableVersion.load(store):
        raise taken
    if record.entries:
        records.save(store, TABLE_RECORD, record)
    else:
        store.delete([TABLE_RECORD])  # a killed run may have left one
    if not commit_first(store, "CREATE TABLE", definition.actions_since(None), definition.settings):
        raise taken
    return [0]


def broken_by(operation: op.Operation) -> tuple[str, str] | None:
    """The condition that no row may meet, and what follows "3 rows" if some do."""
    match operation:
        case op.SetNullable(path, False):
            return f"{dotted(path)} IS NULL", f"would have NULL in {'.'.join(path)}"
        case op.AddConstraint(Check(name, expression)):
            return f"NOT coalesce({expression}, FALSE)", f"would break the check {name}"
        case op.DropColumns(_, str(unless)):
            return unless, "would lose a value from which a new column is yet to be filled"
    return None


def unwritable_features(features: Sequence[str] | set[str]) -> str | None:
    if names := sorted(DEFINITION_FEATURES.keys() & features):
        used = ", ".join(f"{DEFINITION_FEATURES[name]} ({name})" for name in names)
        return (
            f"a lakehouse does not write the rows of a table with {used}. "
            "Take this step with a `spark` target."
        )
    return None


def drops_first_field(table: Table, operation: op.Operation) -> bool:
    if not isinstance(operation, op.DropColumns):
        return False
    structs = ((find(table.columns, path[:-1]), path[-1]) for path in operation.paths if path[1:])
    return any(
        struct and struct.type.children[0].name.lower() == name.lower() for struct, name in structs
    )
