"""The steps that write a table's rows: migrations, the backfill and the rewrite."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from lely.toolkit.text import count
from stevin.model import operations as op
from stevin.model import state
from stevin.model.evolution import evolve
from stevin.model.features import FEATURES, features_for
from stevin.model.plans import Change, Guard
from stevin.model.relations import Check, Table
from stevin.model.sqltext import dotted, quote
from stevin.model.state import Pending
from stevin.model.types import Column, Path, everywhere, folded, walk
from stevin.planning.builder import Draft, Steps
from stevin.planning.copies import unsafe_to_copy
from stevin.planning.data_changes import DataChanges
from stevin.planning.differ import Retype
from stevin.sql.conversions import any_of


def change_of(retype: Retype) -> Change:
    return Change("change_type", ".".join(retype.path), repr(retype.before), repr(retype.after))


@dataclass
class RowSteps(Steps[Table]):
    def copies(self, draft: Draft) -> Draft:
        """The step reads rows and writes them again, which masks and filters would corrupt."""
        assert isinstance(draft.before, Table)
        assert draft.operation
        abilities = self.context.abilities
        draft.refusal = unsafe_to_copy(draft.before, draft.operation, self.facts, abilities)
        return draft

    def note(self, pending: Pending, marks: Mapping[str, str] | None = None) -> None:
        """Write down on the table what is still owed to it."""
        values = {**(marks or {}), **({state.PENDING: pending.text} if pending.text else {})}
        if values := {k: v for k, v in values.items() if self.now.properties.get(k) != v}:
            self.support(op.SetProperties(values)).title = "NOTE pending work"
        if not pending.text and state.PENDING in self.now.properties:
            self.support(op.UnsetProperties((state.PENDING,))).title = "CLEAR pending work"

    def must_ask(self, feature: str) -> bool:
        return feature == "columnMapping" or self.context.abilities.asks_for_features

    def enable(self, *features: str) -> list[Draft]:
        drafts = []
        for feature in filter(self.must_ask, features):
            key, value, _ = FEATURES[feature]
            if self.now.properties.get(key) not in (value, "id"):
                drafts.append(self.do(op.SetProperties({key: value})))
                drafts[-1].title = f"enable {feature}"
                properties = {**self.wanted.properties, key: value}
                self.wanted = replace(self.wanted, properties=properties)
        return drafts

    def migrate(self, data: DataChanges) -> None:
        for planned in data.migrations.planned:
            migrate = planned.operation
            if planned.is_finished:
                done = op.SetProperties({state.migration_mark(migrate.id): state.DONE})
                self.support(done).title = f"RECORD MIGRATION {migrate.id}"
                continue
            change = Change("run_migration", migrate.id, None, _described(migrate))
            draft = self.copies(self.do(migrate, change))
            draft.refusal = planned.refusal or draft.refusal
            draft.guards += planned.guards
            if planned.rows is not None:
                verb = "deletes" if migrate.delete else "changes"
                draft.note = f"{verb} {count(planned.rows, 'row')}"

    def write_values(self, data: DataChanges) -> None:
        """One pass over the rows for the backfills, the conversions and, with those, the drops."""
        fills_in_rewrite = data.rewrites and data.rewrite_can_fill
        if data.filled and not fills_in_rewrite:
            self._backfill(data)
        if data.rewrites:
            self._rewrite(data, fills=fills_in_rewrite)

    def _backfill(self, data: DataChanges) -> None:
        values = data.backfill.values
        where = " OR ".join(f"{quote(value.column)} IS NULL" for value in values)
        draft = self.copies(self.support(op.Backfill(tuple(values), where)))
        draft.path = ", ".join(value.column for value in values)
        draft.note = "; ".join(value.source or "" for value in values)
        draft.guards += data.backfill.guards

    def _rewrite(self, data: DataChanges, *, fills: bool) -> None:
        drops = self._drops_in_rewrite(data, fills)
        # A clustered table cannot be replaced by a partitioned one, and nothing may go on
        # naming a column that the rewrite drops.
        dropped = {path[0].lower() for path, _ in drops}
        if self.wanted.partitioned_by or dropped & set(folded(self.now.cluster_by)):
            self.take(op.ClusterBy)
        if dropped and not self.context.abilities.enforces_policies:
            self.take(op.SetMask, op.SetRowFilter)

        self.changes += map(change_of, data.rewritten)
        retyped = {retype.path[0] for retype in data.rewritten}
        self.changes += (
            Change("set_values", value.column, None, value.source)
            for value in data.conversion.values
            if value.column not in retyped
        )
        if data.repartitions:
            old, new = list(self.now.partitioned_by or ()), list(self.wanted.partitioned_by or ())
            self.changes.append(Change("set_partitioning", "", old, new))
        drop_warnings = self._note_drops(drops, data)
        # A replace turns the other features on by itself.
        if "columnMapping" in features_for(Column("", retype.after) for retype in data.rewritten):
            self.enable("columnMapping")

        values = (*(data.backfill.values if fills else ()), *data.conversion.values)
        table = self._rewritten(data, values, dropped)
        open_before = self._open_changes()
        draft = self.copies(self.do(op.Rewrite(table, values)))
        draft.guards += [*(data.backfill.guards if fills else ()), *data.conversion.guards]
        draft.warnings = (*_warnings(values, data), *drop_warnings)
        partitions = table.partitioned_by or ()
        draft.partition_values = tuple(data.final_row.value(quote(name)) for name in partitions)
        if values and all(value.widens for value in values) and not data.repartitions:
            draft.note = "this back end widens a type by rewriting"
        self.restoring |= self._open_changes() - open_before

    def _drops_in_rewrite(self, data: DataChanges, fills: bool) -> list[tuple[Path, Column]]:
        """Whole columns, unless a row could still be waiting for a value from one."""
        filled_now = data.filled if fills else []
        return [
            (path, old)
            for path, old in data.shape.drops
            if len(path) == 1
            and not self._tags_in_the_way(old)
            and all(c in filled_now for c, _ in data.unfilled([path]))
        ]

    def _tags_in_the_way(self, column: Column) -> Mapping[str, str | None]:
        """A column with a governed tag cannot be dropped, and any tag may be a governed one."""
        return column.tags if self.context.abilities.enforces_policies else {}

    def _rewritten(
        self, data: DataChanges, values: tuple[op.Conversion, ...], dropped: set[str]
    ) -> Table:
        """The table right after the rewrite. Its marks are part of the same commit, so that a
        conversion is never made without being recorded."""
        types = {column.name.lower(): column.type for column in data.retyped}
        columns = (
            replace(column, type=types[column.name.lower()])
            if any(value.column.lower() == column.name.lower() for value in data.conversion.values)
            else column
            for column in self.now.columns
            if column.name.lower() not in dropped
        )
        table = replace(self.now, columns=tuple(columns), partitioned_by=self.wanted.partitioned_by)
        pending = replace(Pending.on(table), conversions=())
        table = evolve(table, op.UnsetProperties((state.PENDING,)))
        marks = data.using.mark(converted=True)
        marks |= {state.PENDING: pending.text} if pending.text else {}
        table = evolve(table, op.SetProperties(marks))
        if self.context.abilities.rewrite_keeps_definition:
            return table
        return _as_replaced(table, self.wanted, {value.column.lower() for value in values})

    def _open_changes(self) -> set[tuple[str, str]]:
        return {(change.kind, change.path) for edit in self.edits() for change in edit.changes}

    def drop_columns(self, data: DataChanges) -> None:
        """Those that no rewrite took with it."""
        names = folded(column.name for column in self.now.columns)
        drops = [(path, old) for path, old in data.shape.drops if path[0].lower() in names]
        if not drops:
            return
        warnings = self._note_drops(drops, data)
        self.enable("columnMapping")
        paths = [path for path, _ in drops]
        unfilled = list(data.unfilled(paths))
        tags = {old.name: own for _, old in drops if (own := self._tags_in_the_way(old))}
        draft = self.do(op.DropColumns(tuple(paths), any_of(c for _, c in unfilled), tags))
        draft.warnings = tuple(warnings)
        draft.guards += (
            Guard(
                data.row.condition(condition),
                f"would lose the value from which the `using:` of {column.name} fills them",
                "Fill them with `migrations:`, or take the `using:` away if they are to stay NULL.",
            )
            for column, condition in unfilled
            if column not in data.filled
        )

    def _note_drops(self, drops: list[tuple[Path, Column]], data: DataChanges) -> list[str]:
        """Add the changes, and give the warnings."""
        warnings: list[str] = []
        for path, old in drops:
            self.changes.append(Change("drop_column", ".".join(path), old.type.sql(bare=True)))
            twins = [
                column.name
                for parent, column in data.shape.adds
                if parent == path[:-1] and column.type == old.type and not column.using
            ]
            if twins:
                warnings.append(
                    f"if {twins[0]} is {old.name} under a new name, "
                    f"keep its values with `renamed_from: {old.name}`"
                )
        return warnings


def _described(migrate: op.Migrate) -> str:
    values = ", ".join(f"{value.column} = {value.source}" for value in migrate.values)
    action = "delete" if migrate.delete else f"set {values}"
    return f"{action} where {migrate.where}"


def _warnings(values: tuple[op.Conversion, ...], data: DataChanges) -> Iterator[str]:
    spent = {column.name for column in data.wanted.columns if column.using}
    for value in values:
        name = value.column
        if value.source:
            yield f"{name} {'is filled with' if value.fills else 'becomes'} {value.source}"
            continue
        if value.expression != data.conversion.plain[name.lower()]:
            yield f"this could change values of {name}; every row is checked first"
        if name in spent:
            yield f"the `using:` of {name} is spent, and runs again only if you edit it"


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
