"""What happens to a table's values: backfills, conversions, and the guards that come first."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

from msgspec.structs import replace

from stevin.model import operations as op
from stevin.model import state
from stevin.model.evolution import evolve
from stevin.model.plans import Abilities, Guard
from stevin.model.relations import Check, Seed, Table
from stevin.model.sqltext import canonical, dotted, literal, quote
from stevin.model.state import Pending, digest
from stevin.model.types import (
    STRING,
    TEXTS,
    Column,
    DataType,
    altered,
    by_name,
    counterpart,
    everywhere,
    find,
    stored,
    walk,
)
from stevin.planning import differ
from stevin.planning.differ import Retype
from stevin.sql import conversions
from stevin.sql.conversions import cast, converted
from stevin.sql.dialects.clauses import seed_values
from stevin.sql.expressions import columns_read, following_renames, substituted

_TRUTHS = {
    "true": "true",
    "1": "true",
    "yes": "true",
    "false": "false",
    "0": "false",
    "no": "false",
}


def using_mark(column: Column) -> str:
    return state.USING + digest(canonical(column.using or ""))[:8]


def type_mark(kind: DataType) -> str:
    return digest(stored(kind))[:8]


def as_added(column: Column) -> Column:
    """What ADD COLUMNS can say. The rest follows in steps of its own."""
    bare = everywhere(column, lambda field: replace(field, nullable=True, renamed_from=None))
    return replace(bare, tags={}, default=None, using=None)


def seed_load(seed: Seed, table: Table) -> op.LoadSeed:
    columns = tuple(as_added(by_name(table.columns)[name.lower()]) for name in seed.columns)
    flags = [column.type.name == "boolean" for column in columns]
    rows = (
        tuple(
            _TRUTHS[c.strip().lower()] if flag and c else c
            for flag, c in zip(flags, row, strict=True)
        )
        for row in seed.rows
    )
    return op.LoadSeed(columns, tuple(rows))


def foreign_rows(seed: op.LoadSeed) -> Guard:
    """Finds the rows of a table that are not its seed's."""

    def joined(values: list[str]) -> str:
        cells = (f"coalesce({cast(value, STRING)}, {literal(chr(30))})" for value in values)
        return f"concat_ws({literal(chr(31))}, {', '.join(cells)})"

    row = joined([quote(column.name) for column in seed.columns])
    known = ", ".join(joined(seed_values(seed.columns, cells)) for cells in seed.rows)
    condition = f"{row} NOT IN ({known})" if known else "TRUE"
    return Guard(condition, "would be replaced by the seed", "Plan again, and consent.", True)


@dataclass(frozen=True)
class Converting:
    """One column's part in a rewrite, in terms of the row after renames and adds."""

    column: Column
    before: DataType
    after: DataType
    value: str
    #: True where a value is lost, or with `using` where it becomes NULL.
    loss: str | None
    using: str | None


@dataclass
class RowWork:
    wanted: Table
    live: Table
    abilities: Abilities

    @cached_property
    def shape(self) -> differ.Reshaping:
        return differ.reshaping(self.wanted.columns, self.live.columns, self.converts_by_using)

    @cached_property
    def _live(self) -> dict[str, Column]:
        return by_name(self.live.columns)

    def converts_by_using(self, column: Column) -> bool:
        """Only for a change of this column's type, and only for the first such change.

        A `using:` that stays in the spec has done its work, and must not run over its own result.
        """
        old = counterpart(column, self._live)
        if not (column.using and old):
            return False
        if self.live.properties.get(using_mark(column)) not in (None, type_mark(old.type)):
            return False
        retypes = differ.reshaping((column,), (old,), lambda _: False).retypes
        return any(stored(before) != stored(after) for _, before, after in retypes)

    def _uses(self, retype: Retype) -> bool:
        column = find(self.wanted.columns, retype.path[:1])
        return bool(column and self.converts_by_using(column))

    def _using(self, column: Column) -> str:
        """Its `using:`, for the row after the renames, and cast to its type."""
        # The fields of a column that is converted whole are never renamed in place.
        renamed = (
            replace(c, type=STRING) if self.converts_by_using(c) else c for c in self.wanted.columns
        )
        text = following_renames(column.using or "", tuple(renamed))
        return converted(f"({text})", None, column.type)

    @cached_property
    def repartitions(self) -> bool:
        old = (name.lower() for name in self.shaped.partitioned_by or ())
        return tuple(old) != tuple(name.lower() for name in self.wanted.partitioned_by or ())

    @cached_property
    def rewritten(self) -> list[Retype]:
        """The changes of type that go into a rewrite. Once there is one, widenings join it."""
        found = [r for r in self.shape.retypes if not conversions.relaxes_text(r.before, r.after)]
        in_place = self.abilities.widens_in_place and not self.repartitions
        if in_place and all(
            conversions.widens(r.before, r.after) and not self._uses(r) for r in found
        ):
            return []
        return found

    @property
    def rewrites(self) -> bool:
        return bool(self.rewritten or self.repartitions)

    @cached_property
    def additions(self) -> op.AddColumns:
        return op.AddColumns(tuple((above, as_added(column)) for above, column in self.shape.adds))

    @cached_property
    def shaped(self) -> Table:
        """The table after renames and adds."""
        return evolve(reduce(evolve, self.shape.renames, self.live), self.additions)

    @cached_property
    def backfills(self) -> list[op.Backfill]:
        unfinished = Pending.on(self.live).backfills
        return [
            op.Backfill(column.name, self._using(column))
            for column in self.wanted.columns
            if column.using and (column.name in unfinished or not counterpart(column, self._live))
        ]

    @cached_property
    def converting(self) -> list[Converting]:
        retyped = self.shaped.columns
        for path, _, after in self.rewritten:
            retyped = altered(retyped, path, type=after)
        wanted, found = by_name(self.wanted.columns), []
        for old, new in zip(self.shaped.columns, retyped, strict=True):
            if old.type == new.type:
                continue
            column, name = wanted[old.name.lower()], quote(old.name)
            if self.converts_by_using(column):
                value, using = self._using(column), column.using
                loss: str | None = conversions.nulled(name, old.type, f"({value})", new.type)
            else:
                value, using = converted(name, old.type, new.type), None
                loss = conversions.lost(name, old.type, new.type)
            found.append(Converting(column, old.type, new.type, value, loss, using))
        return found

    def ignores_own_value(self, converting: Converting) -> bool:
        name = converting.column.name.lower()
        return bool(converting.using) and all(
            p[0].lower() != name for p in columns_read(converting.value)
        )

    def impossible(self) -> Iterator[tuple[Retype, str]]:
        for retype in self.rewritten:
            if not (self._uses(retype) or conversions.has_plain_cast(retype.before, retype.after)):
                yield (
                    retype,
                    "there is no one way to convert this. Say how, with `using:` on the column.",
                )
            sized = any(
                c.type.name in ("char", "varchar") for _, c in walk([Column("", retype.after)])
            )
            if sized and not self.abilities.rewrite_keeps_definition:
                why = "a rewrite cannot make a char or varchar."
                yield retype, f"{why} Add a new column with `using:`, or use string and a check."

    @cached_property
    def _before_rewrite(self) -> dict[str, str]:
        """Each column's value just before the rewrite, in terms of the live row."""
        wanted, values = by_name(self.wanted.columns), {}
        for key, column in by_name(self.shaped.columns).items():
            new = wanted.get(key, column)
            if old := counterpart(new, self._live):
                values[key] = converted(quote(old.name), old.type, _with_hints(column, new).type)
            else:
                values[key] = cast("NULL", column.type)
        for fill in self.backfills:
            key = fill.column.lower()
            values[key] = f"coalesce({values[key]}, {_in_terms_of(fill.expression, values)})"
        return values

    def loss_guard(self, converting: Converting) -> Guard | None:
        if not converting.loss:
            return None
        condition, name = (
            _in_terms_of(converting.loss, self._before_rewrite),
            converting.column.name,
        )
        if converting.using:
            problem = f"would have a value of {name} turned into NULL by its `using:`"
            return Guard(condition, problem, "Plan again: the step then asks for consent.", True)
        problem = f"would have a value of {name} changed by the conversion to {converting.after!r}"
        return Guard(condition, problem, "Fix those rows, or say with `using:` what they become.")

    def rule_guards(self) -> Iterator[Guard]:
        """For each NOT NULL, CHECK and partitioning that the rows have yet to be held to."""
        changing = {c.column.name.lower() for c in self.converting}
        fresh = differ.lacking(self.wanted.constraints, self.live.constraints)
        checks = [
            c for c in self.wanted.constraints if isinstance(c, Check) and (changing or c in fresh)
        ]
        using = {c.column.name.lower() for c in self.converting if c.using}
        proven = {path for path, column in walk(self.shaped.columns) if not column.nullable}
        required = [
            path
            for path, column in walk(self.wanted.columns)
            if not column.nullable and (path not in proven or path[0].lower() in using)
        ]
        partitions = by_name(self.wanted.columns) if self.rewrites else {}
        texts = [
            n
            for n in self.wanted.partitioned_by or ()
            if partitions and partitions[n.lower()].type.name in TEXTS
        ]
        if not (checks or required or texts):
            return
        final = self._before_rewrite | {
            c.column.name.lower(): _in_terms_of(c.value, self._before_rewrite)
            for c in self.converting
        }
        for path in required:
            problem = f"would have NULL in {'.'.join(path)}, which is to be NOT NULL"
            way_out = "Fill them first; for a new column, `using:` does."
            yield Guard(f"{_in_terms_of(dotted(path), final)} IS NULL", problem, way_out)
        for name in texts:
            problem = (
                f"would have empty text in {name}, or {state.NULL_PARTITIONS[1]}, "
                "which a partition stores as NULL"
            )
            lost = ", ".join(map(literal, state.NULL_PARTITIONS))
            condition = f"{_in_terms_of(quote(name), final)} IN ({lost})"
            yield Guard(condition, problem, "Give them another value first.")
        for check in checks:
            # Delta counts a check that gives NULL as broken.
            condition = f"NOT coalesce({_in_terms_of(check.expression, final)}, FALSE)"
            yield Guard(condition, f"would break the check {check.name}", "Fix those rows first.")


def _with_hints(column: Column, wanted: Column) -> Column:
    """The column, with each field knowing the name that it had."""
    hints = by_name(wanted.type.children)
    fields = (_with_hints(c, hints.get(c.name.lower(), c)) for c in column.type.children)
    return replace(column, type=column.type.holding(fields), renamed_from=wanted.renamed_from)


def _in_terms_of(expression: str, values: dict[str, str]) -> str:
    def value(path: tuple[str, ...]) -> str | None:
        found = None if path[1:] else values.get(path[0])
        return found and (found if found.startswith("`") else f"({found})")

    return substituted(expression, value)
