"""The part of a back end that is the same SQL on every engine."""

import re
from collections.abc import Sequence
from typing import Any

from stevin.backends.protocol import History
from stevin.backends.sql.engine import Engine, StatementFailed
from stevin.backends.sql.history import DeltaHistory
from stevin.errors import BackendError
from stevin.model.operations import Operation
from stevin.model.parsing import parse_type
from stevin.model.relations import Ref, Table
from stevin.model.sqltext import full_name
from stevin.model.state import Commit
from stevin.model.types import DataType
from stevin.sql.dialects.clauses import counting
from stevin.sql.dialects.spark import SparkDialect

#: `typeof` prints the names of a struct's fields without quotes.
_FIELD_NAME = re.compile(r"(?<=[<,])[^<>,:()`]+(?=:)")


class SqlBackend:
    """A subclass adds how definitions are read."""

    def __init__(
        self, engine: Engine, dialect: SparkDialect, history_schema: str | None, parallel: int
    ) -> None:
        self.engine, self.dialect, self.parallel = engine, dialect, parallel
        self.history: History | None = (
            DeltaHistory(engine, history_schema) if history_schema else None
        )

    def count(self, table: str, conditions: Sequence[str]) -> list[int]:
        try:
            (row,) = self.engine.read(counting(table, conditions))
        except StatementFailed as error:
            raise BackendError(f"{table}: its rows cannot be checked: {error.message}") from error
        return [int(value) for value in row.values()]

    def count_distinct(self, table: str, expressions: Sequence[str]) -> int:
        values = ", ".join(f"{text} AS v{at}" for at, text in enumerate(expressions))
        distinct = f"SELECT DISTINCT {values} FROM {full_name(table)}"
        return int(self.engine.read(f"SELECT count(*) AS n FROM ({distinct})")[0]["n"])

    def types_of(self, table: str, expressions: Sequence[str]) -> list[DataType]:
        # An aggregate gives its one row even where there are none.
        types = ", ".join(f"typeof(first({text})) AS t{at}" for at, text in enumerate(expressions))
        (row,) = self.engine.read(f"SELECT {types} FROM {full_name(table)} WHERE FALSE")
        try:
            return [parse_type(_FIELD_NAME.sub(r"`\g<0>`", name)) for name in row.values()]
        except ValueError as error:
            raise BackendError(f"its type is not one that a column can have: {error}") from None

    def rows(self, table: str, limit: int) -> tuple[list[str], list[list[Any]]]:
        rows = self.engine.read(f"SELECT * FROM {full_name(table)} LIMIT {limit:d}")
        return list(rows[0]) if rows else [], [list(row.values()) for row in rows]

    def commits(self, table: str, after: int | None = None) -> list[Commit]:
        limit = 1 if after is None else 50
        while True:
            rows = self.engine.read(f"DESCRIBE HISTORY {full_name(table)} LIMIT {limit}")
            commits = sorted(
                (Commit(int(row["version"]), row.get("operation") or "") for row in rows),
                key=lambda commit: commit.version,
            )
            if not commits:
                raise StatementFailed(f"{table} has no history")
            if after is None:
                return commits
            if commits[0].version <= after + 1:
                return [commit for commit in commits if commit.version > after]
            if len(commits) < limit:  # the older ones have been cleaned up
                return [Commit(after + 1, "no longer in the log"), *commits]
            limit *= 10

    def statement(self, ref: Ref, operation: Operation) -> str:
        return self.dialect.statement(ref, operation)

    def run(
        self, ref: Ref, *operations: Operation, expected: Table | None = None
    ) -> Sequence[int] | None:
        (operation,) = operations
        self.engine.write(self.statement(ref, operation))
        return None

    def cancel(self) -> None:
        self.engine.cancel()
