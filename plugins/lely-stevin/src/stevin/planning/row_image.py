"""A row as it will be after some of the steps, written in terms of the row as it is now.

That lets a plan count the rows that a later step would break or lose, before any step is taken.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from stevin.model.relations import Table
from stevin.model.sqltext import quote
from stevin.model.types import Column, Path, by_name, counterpart, renaming
from stevin.sql.conversions import cast, converted
from stevin.sql.expressions import substituted


@dataclass(frozen=True)
class RowImage:
    #: By column name in lower case.
    values: Mapping[str, str]
    #: The conditions under which a row has been deleted, in the order of the steps.
    deleted: tuple[str, ...] = ()

    @classmethod
    def after_renames(cls, wanted: Table, live: Table, shaped: Table) -> "RowImage":
        """`shaped` is the live table with this plan's renames and new columns."""
        wanted_columns, live_columns, values = by_name(wanted.columns), by_name(live.columns), {}
        for name, column in by_name(shaped.columns).items():
            new = wanted_columns.get(name, column)
            if old := counterpart(new, live_columns):
                values[name] = converted(quote(old.name), old.type, _with_hints(column, new).type)
            else:
                values[name] = cast("NULL", column.type)
        return cls(values)

    def value(self, expression: str) -> str:
        return in_terms_of(expression, self.values)

    def condition(self, condition: str) -> str:
        if not self.deleted:
            return self.value(condition)
        # CASE, unlike AND, is sure not to evaluate the condition on a row that is gone.
        gone = " ".join(f"WHEN {deleted} THEN FALSE" for deleted in self.deleted)
        return f"CASE {gone} ELSE {self.value(condition)} END"

    def updated(self, values: Mapping[str, str]) -> "RowImage":
        """With these columns set, all at once."""
        new = {name.lower(): self.value(expression) for name, expression in values.items()}
        return RowImage({**self.values, **new}, self.deleted)

    def without(self, where: str) -> "RowImage":
        return RowImage(self.values, (*self.deleted, self.value(where)))

    @property
    def length(self) -> int:
        return max(map(len, (*self.values.values(), *self.deleted)), default=0)


def in_terms_of(expression: str, values: Mapping[str, str]) -> str:
    """The expression, with each of these columns replaced by its value."""

    def value_of(path: Path) -> str | None:
        value = values.get(path[0]) if len(path) == 1 else None
        return value if value is None or value.startswith("`") else f"({value})"

    return substituted(expression, value_of)


def _with_hints(column: Column, wanted: Column) -> Column:
    """The column, with each field knowing the name that it had."""
    hints = by_name(wanted.type.children)
    fields = (_with_hints(c, hints.get(c.name.lower(), c)) for c in column.type.children)
    return replace(column, type=column.type.holding(fields), **renaming(wanted.former_names))
