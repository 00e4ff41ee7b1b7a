"""What the planner needs to know about a table's rows and log, and cannot read itself.

It looks an answer up here. Where there is none yet, it notes the question and plans on the
harmless assumption. The caller then reads the answers and plans again, until none is missing.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stevin.model.state import Commit
from stevin.model.types import DataType, folded


class Unanswerable(NamedTuple):
    """The back end's reason why an expression has no type, such as a column that is not there."""

    why: str


@dataclass
class Inquiry:
    """The questions about one table. Conditions and expressions read it as it is now."""

    counts: dict[str, int] = field(default_factory=dict)
    types: dict[str, DataType | Unanswerable] = field(default_factory=dict)
    #: By version: the commits after it.
    logs: dict[int, list[Commit]] = field(default_factory=dict)

    #: By their most number: the names of the columns, and some rows. None go into a plan.
    samples: dict[int, tuple[list[str], list[list[Any]]]] = field(default_factory=dict)

    #: Each with whether a step depends on it. The others can wait until the plan is applied.
    open_counts: dict[str, bool] = field(default_factory=dict)
    open_types: set[str] = field(default_factory=set)
    open_logs: set[int] = field(default_factory=set)
    open_samples: set[int] = field(default_factory=set)

    def count(self, condition: str, *, needed: bool = True) -> int | None:
        if condition not in self.counts:
            self.open_counts[condition] = needed or self.open_counts.get(condition, False)
        return self.counts.get(condition)

    def type_of(self, expression: str) -> DataType | Unanswerable | None:
        if expression not in self.types:
            self.open_types.add(expression)
        return self.types.get(expression)

    def commits_after(self, version: int) -> list[Commit]:
        if version not in self.logs:
            self.open_logs.add(version)
        return self.logs.get(version, [])

    def rows(self, limit: int) -> list[dict[str, Any]] | None:
        """Each by its columns' names in lower case."""
        if limit not in self.samples:
            self.open_samples.add(limit)
            return None
        names, rows = self.samples[limit]
        return [dict(zip(folded(names), row, strict=True)) for row in rows]

    @property
    def is_open(self) -> bool:
        return bool(self.open_counts or self.open_types or self.open_logs or self.open_samples)

    def close(self) -> None:
        self.open_counts, self.open_types, self.open_logs = {}, set(), set()
        self.open_samples = set()
