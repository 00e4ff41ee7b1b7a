"""What happens to a table's values: its migrations, backfills and conversions, in that order."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, reduce

from msgspec.structs import replace

from stevin.model import operations as op
from stevin.model.evolution import evolve
from stevin.model.plans import Abilities, Guard
from stevin.model.relations import Table
from stevin.model.sqltext import quote
from stevin.model.state import Pending
from stevin.model.types import (
    STRING,
    Column,
    DataType,
    Path,
    altered,
    by_name,
    counterpart,
    everywhere,
    find,
    folded,
    overlap,
    walk,
    without_former_names,
)
from stevin.planning import differ
from stevin.planning.differ import Retype
from stevin.planning.migrations import Migrations, plan_migrations
from stevin.planning.questions import Inquiry
from stevin.planning.results import cast_guard, stored_result
from stevin.planning.row_image import RowImage, in_terms_of
from stevin.planning.using import Using
from stevin.sql import conversions
from stevin.sql.expressions import columns_read, following_renames


def as_added(column: Column) -> Column:
    """What ADD COLUMNS can say. The rest follows in steps of its own."""
    bare = everywhere(column, lambda field: replace(without_former_names(field), nullable=True))
    return replace(bare, tags={}, default=None, using=None)


@dataclass
class Pass:
    """New values for some columns, all computed from the row as it is after the migrations."""

    values: list[op.Conversion] = field(default_factory=list)
    #: By column name in lower case: its value without the checks around it.
    plain: dict[str, str] = field(default_factory=dict)
    guards: list[Guard] = field(default_factory=list)
    #: Each with its column's name.
    refusals: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class DataChanges:
    wanted: Table
    live: Table
    abilities: Abilities
    inquiry: Inquiry
    #: The Delta features that the table has.
    features: tuple[str, ...] = ()

    @cached_property
    def using(self) -> Using:
        return Using(self.wanted, self.live)

    def _converts(self, name: str) -> bool:
        return name.lower() in self.using.converting

    @cached_property
    def shape(self) -> differ.Reshaping:
        return differ.reshaping(
            self.wanted.columns, self.live.columns, lambda column: self._converts(column.name)
        )

    @cached_property
    def additions(self) -> op.AddColumns:
        return op.AddColumns(tuple((above, as_added(column)) for above, column in self.shape.adds))

    @cached_property
    def shaped(self) -> Table:
        """The table after renames and adds."""
        return evolve(reduce(evolve, self.shape.renames, self.live), self.additions)

    @cached_property
    def repartitions(self) -> bool:
        old = (name.lower() for name in self.shaped.partitioned_by or ())
        differs = tuple(old) != tuple(name.lower() for name in self.wanted.partitioned_by or ())
        return differs and not self._clusters_in_place

    @property
    def _clusters_in_place(self) -> bool:
        """From partitions to clustering without a rewrite, where nothing else needs one."""
        wanted, partitions = self.wanted, self.shaped.partitioned_by or ()
        if not (self.abilities.clusters_partitions_in_place and partitions):
            return False
        # The conversion cannot collect statistics for a timestamp, and AUTO is for managed tables.
        types = {c.type.name for c in self.shaped.columns if c.name.lower() in folded(partitions)}
        can_convert = wanted.cluster_by or (wanted.cluster_auto and not self.live.location)
        has_other_work = self.shape.retypes or self.using.converting or self.filled
        return bool(
            can_convert and not has_other_work and not types & {"timestamp", "timestamp_ntz"}
        )

    @cached_property
    def rewritten(self) -> list[Retype]:
        """The changes of type that go into a rewrite. Once there is one, widenings join it."""
        retypes = [
            retype
            for retype in self.shape.retypes
            if self._converts(retype.path[0])
            or not conversions.relaxes_text(retype.before, retype.after)
        ]
        # A table that has the feature already loses no reader by it.
        has_feature = (
            self.live.properties.get("delta.enableTypeWidening") == "true"
            and "typeWidening" in self.features
        )
        in_place = (self.abilities.widens_in_place or has_feature) and not (
            self.repartitions or self.using.converting
        )
        if in_place and all(conversions.widens(r.before, r.after) for r in retypes):
            return []
        return retypes

    @cached_property
    def rewrites(self) -> bool:
        if self.rewritten or self.repartitions or self.using.converting:
            return True
        # In one commit, no row can arrive between being filled and losing its source.
        feeds = any(len(path) == 1 for path in self._dropped_sources(self.filled))
        return feeds and self.rewrite_can_fill and not self.computed_columns

    @property
    def computed_columns(self) -> list[str]:
        """Those that a rewrite would turn into ordinary columns here."""
        if self.abilities.rewrite_keeps_definition:
            return []
        return [c.name for c in self.live.columns if c.identity or c.generated]

    @property
    def rewrite_can_fill(self) -> bool:
        return all(self.rewrite_can_make(column.type) for column in self.filled)

    def rewrite_can_make(self, data_type: DataType) -> bool:
        sized = any(c.type.name in ("char", "varchar") for _, c in walk([Column("", data_type)]))
        return self.abilities.rewrite_keeps_definition or not sized

    def expression(self, text: str) -> str:
        """A spec's expression, for the row after the renames."""
        # The fields of a column that is converted whole are never renamed in place.
        columns = (
            replace(c, type=STRING) if self._converts(c.name) else c for c in self.wanted.columns
        )
        return following_renames(text, tuple(columns))

    @cached_property
    def migrations(self) -> Migrations:
        def row() -> RowImage:
            return RowImage.after_renames(self.wanted, self.live, self.shaped)

        return plan_migrations(self.wanted, self.shaped, row, self.expression, self.inquiry)

    @cached_property
    def row(self) -> RowImage:
        """The row after the renames, adds and migrations."""
        return self.migrations.row or RowImage.after_renames(self.wanted, self.live, self.shaped)

    @cached_property
    def filled(self) -> list[Column]:
        """The columns that their `using:` fills: new ones, and those that a stopped run added."""
        unfinished, live = Pending.on(self.live).backfills, by_name(self.live.columns)
        return [
            column
            for column in self.wanted.columns
            if column.using
            and (
                not counterpart(column, live)
                # Once a source is gone, the run had filled every row from it.
                or (column.name in unfinished and self._sources_exist(column))
            )
        ]

    def _sources(self, column: Column) -> list[Path]:
        return columns_read(self.expression(column.using or ""))

    def _sources_exist(self, column: Column) -> bool:
        return all(find(self.shaped.columns, path) for path in self._sources(column))

    def _dropped_sources(self, columns: list[Column]) -> list[Path]:
        return [
            dropped
            for dropped, _ in self.shape.drops
            if any(overlap(dropped, path) for column in columns for path in self._sources(column))
        ]

    def unfilled(self, dropped: list[Path]) -> Iterator[tuple[Column, str]]:
        """Each column that was or is filled from a dropped one, and the condition under which a
        row has missed that. A writer that does not know the new column leaves such rows."""
        for column in self.wanted.columns:
            if not column.using or not self._sources_exist(column):
                continue
            sources = self._sources(column)
            is_converted = any(overlap(path, (column.name,)) for path in sources)
            if not is_converted and any(overlap(a, b) for a in sources for b in dropped):
                value = self.expression(column.using)
                yield column, f"({quote(column.name)} IS NULL AND ({value}) IS NOT NULL)"

    @cached_property
    def backfill(self) -> Pass:
        fills = Pass()
        for column in self.filled:
            name, source = quote(column.name), self.expression(column.using or "")
            # It may read a new column that an earlier `using:` fills in the same pass.
            result = stored_result(in_terms_of(source, fills.plain), column, self.row, self.inquiry)
            loss = result.cast_loss and f"{name} IS NULL AND ({result.cast_loss})"
            plain = f"coalesce({name}, {result.value})"
            checked = conversions.unless(loss, plain, f"a value of {column.name} would be lost")
            fills.values.append(op.Conversion(column.name, checked, source=source, fills=True))
            fills.plain[column.name.lower()] = plain
            if loss:
                fills.guards.append(cast_guard(self.row.condition(loss), column))
            elif not self.wanted.hooks.before:
                # No row can be lost, but the expression may fail on one. Counting finds that out.
                self.inquiry.count(self.row.condition(f"{plain} IS NULL"), needed=False)
            if result.refusal:
                fills.refusals.append((column.name, result.refusal))
        return fills

    @cached_property
    def retyped(self) -> tuple[Column, ...]:
        """The columns after the rewrite's changes of type."""
        columns = self.shaped.columns
        for path, _, after in self.rewritten:
            columns = altered(columns, path, type=after)
        return columns

    @cached_property
    def conversion(self) -> Pass:
        converted, wanted = Pass(), by_name(self.wanted.columns)
        narrowed = {r.path[0] for r in self.rewritten if not conversions.widens(r.before, r.after)}
        for old, new in zip(self.shaped.columns, self.retyped, strict=True):
            if self._converts(old.name):
                self._convert_by_using(old, wanted[old.name.lower()], converted)
            elif old.type != new.type:
                name = wanted[old.name.lower()].name
                self._cast(old, replace(new, name=name), name not in narrowed, converted)
        return converted

    def _cast(self, old: Column, new: Column, widens: bool, converted: Pass) -> None:
        value = conversions.converted(quote(old.name), old.type, new.type)
        loss = conversions.lost(quote(old.name), old.type, new.type)
        # The guard is in the statement too, for the rows that arrive after the count.
        checked = conversions.unless(loss, value, f"a value of {new.name} would be lost")
        converted.values.append(op.Conversion(new.name, checked, widens))
        converted.plain[new.name.lower()] = value
        if loss:
            problem = f"would have a value of {new.name} changed by the conversion to {new.type!r}"
            way_out = "Fix those rows, or say with `using:` what they become."
            converted.guards.append(Guard(self.row.condition(loss), problem, way_out))

    def _convert_by_using(self, old: Column, column: Column, converted: Pass) -> None:
        source = self.expression(column.using or "")
        expression = in_terms_of(source, self.backfill.plain)
        result = stored_result(expression, column, self.row, self.inquiry)
        if result.refusal:
            converted.refusals.append((column.name, result.refusal))
        if result.cast_loss:
            converted.guards.append(cast_guard(self.row.condition(result.cast_loss), column))
        nulls = conversions.nulled(quote(old.name), old.type, f"({result.value})", column.type)
        guard = Guard(
            self.row.condition(nulls),
            f"would have a value of {column.name} turned into NULL by its `using:`",
            "Plan again: the step then asks for consent.",
            waivable=True,
        )
        loses = bool(self.inquiry.count(guard.condition))
        if not loses:
            converted.guards.append(guard)
        failing = conversions.any_of([result.cast_loss, None if loses else nulls])
        checked = conversions.unless(
            failing, result.value, f"a value of {column.name} would be lost"
        )
        converted.values.append(op.Conversion(column.name, checked, source=source, loses=loses))
        converted.plain[column.name.lower()] = result.value

    @cached_property
    def final_row(self) -> RowImage:
        return self.row.updated(self.backfill.plain | self.conversion.plain)
