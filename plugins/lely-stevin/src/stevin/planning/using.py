"""When a column's `using:` runs, and the record on the table that keeps it from running twice."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec.structs import replace

from stevin.errors import BackendError
from stevin.model import state
from stevin.model.relations import Table
from stevin.model.sqltext import canonical
from stevin.model.state import Pending, digest
from stevin.model.types import (
    Column,
    Columns,
    DataType,
    Frozen,
    by_name,
    counterpart,
    renaming,
    stored,
)
from stevin.sql.expressions import following_renames


class _Record(Frozen, frozen=True):
    version: int
    #: By column name in lower case. An expression is listed under each spelling that renames
    #: have given it, since a spec may or may not have been edited to follow them.
    columns: Mapping[str, tuple[str, ...]]


def record_of(columns: Iterable[Column]) -> dict[str, str]:
    """The mark for a new table, in which no `using:` is left to run."""
    return _as_mark({column.name.lower(): (column.using,) for column in columns if column.using})


def _as_mark(columns: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    text = msgspec.json.encode(_Record(1, columns), order="sorted").decode()
    return {state.USING: text} if columns else {}


@dataclass
class Using:
    wanted: Table
    live: Table

    @cached_property
    def _live(self) -> dict[str, Column]:
        return by_name(self.live.columns)

    @cached_property
    def _recorded(self) -> Mapping[str, tuple[str, ...]]:
        if not (text := self.live.properties.get(state.USING)):
            return {}
        try:
            record = msgspec.json.decode(text, type=_Record)
        except ValueError:
            record = None
        if not record or record.version != 1:
            raise BackendError(
                f"{self.live.name}: this stevin cannot read the property {state.USING}"
            )
        return record.columns

    @cached_property
    def _existing(self) -> list[tuple[Column, Column]]:
        """Each column that has a `using:` and is there already, with its live self."""
        pairs = ((c, counterpart(c, self._live)) for c in self.wanted.columns if c.using)
        return [(column, old) for column, old in pairs if old]

    @cached_property
    def _new(self) -> list[tuple[Column, Column]]:
        return [(column, old) for column, old in self._existing if not self._has_run(column, old)]

    @cached_property
    def converting(self) -> set[str]:
        """The columns that their `using:` converts in this plan, by name in lower case."""
        unfinished = Pending.on(self.live).conversions
        return {
            column.name.lower()
            for column, old in self._new
            if _is_changed(column, old) or column.name in unfinished
        }

    def refusals(self) -> Iterator[tuple[Column, str]]:
        if self.live.properties.get(state.MANAGED) == "true":
            for column, _ in self._new:
                if column.name.lower() not in self.converting:
                    yield (
                        column,
                        f"{column.name} has a new `using:`, which runs only when its column is "
                        "added, retyped or renamed. To change its values, use `migrations:`. "
                        "If they are right as they are, take the `using:` away.",
                    )
        for column, old in self._existing:
            marks = self._marks_of_1_0(column)
            is_in_doubt = _type_mark(old.type) in marks.values() and _is_retyped(column, old)
            if is_in_doubt and not self._recorded.get(old.name.lower()):
                yield (
                    column,
                    f"stevin 1.0 began to convert {column.name} from {old.type!r}, and did "
                    "not record whether it finished. If the values are converted, take the "
                    f"`using:` away. If not, unset the table's property {min(marks)}.",
                )

    def mark(self, *, converted: bool) -> dict[str, str]:
        """The record for the table: before this plan's conversions, or with them.

        It is written before the renames, and so lists a renamed column under both of its names.
        """
        columns = {name: texts for name, texts in self._recorded.items() if name in self._live}
        for column in self.wanted.columns:
            name, old = column.name.lower(), counterpart(column, self._live)
            texts = list(self._recorded.get(old.name.lower(), ())) if old else []
            if column.using and (converted or name not in self.converting):
                texts.append(column.using)
            spellings = {canonical(s): s for text in texts for s in self._spellings(text)}
            columns[name] = tuple(spellings.values())
        kept = {name: texts for name, texts in columns.items() if texts}
        return _as_mark(kept) or (_as_mark(columns) if self._recorded else {})

    def _has_run(self, column: Column, old: Column) -> bool:
        assert column.using
        texts = self._recorded.get(old.name.lower(), ())
        if column.using in texts:
            return True
        recorded = {canonical(spelling) for text in texts for spelling in self._spellings(text)}
        if any(canonical(spelling) in recorded for spelling in self._spellings(column.using)):
            return True
        return bool(self._marks_of_1_0(column))

    def _spellings(self, expression: str) -> tuple[str, ...]:
        if not self._renames:
            return (expression,)
        return expression, following_renames(expression, self.wanted.columns)

    @cached_property
    def _renames(self) -> bool:
        return any("renamed from" in c.type.text or c.renamed_from for c in self.wanted.columns)

    def _marks_of_1_0(self, column: Column) -> dict[str, str | None]:
        """1.0 marked an expression by its digest, with the type that it was to convert from."""
        assert column.using
        spellings = [column.using]
        if self._renames:
            spellings.append(following_renames(column.using, _renamed_back(self.wanted.columns)))
        keys = (f"{state.USING}.{digest(canonical(text))[:8]}" for text in spellings)
        return {key: self.live.properties[key] for key in keys if key in self.live.properties}


def _renamed_back(columns: Columns) -> Columns:
    def back(column: Column) -> Column:
        inner = column.type.holding(_renamed_back(column.type.children))
        if not column.renamed_from:
            return replace(column, type=inner)
        return replace(column, type=inner, name=column.renamed_from, **renaming([column.name]))

    return tuple(map(back, columns))


def _is_retyped(column: Column, old: Column) -> bool:
    return column.type.sql(bare=True).lower() != old.type.sql(bare=True).lower()


def _is_changed(column: Column, old: Column) -> bool:
    return _is_retyped(column, old) or column.name.lower() != old.name.lower()


def _type_mark(data_type: DataType) -> str:
    return digest(stored(data_type))[:8]
