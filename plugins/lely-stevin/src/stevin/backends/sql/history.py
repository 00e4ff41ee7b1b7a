"""The tables `lock`, `runs` and `steps` in the history schema."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from lely.toolkit.lease import Claim, Lease, force_release
from lely.toolkit.threads import each
from stevin.backends.protocol import RunRecord, StepRecord
from stevin.backends.sql.engine import Engine, Rows, StatementFailed
from stevin.model.sqltext import full_name, literal, name_list, quote

T = TypeVar("T")

#: A live run renews its lock four times in this span. A dead one's is free after it.
LEASE_SECONDS = 120
#: Stands for the holder where there is more than one, so that none of them goes on.
_SEVERAL = "(several)"
_ROWS_IN_A_STATEMENT = 500
_COLUMNS = {
    "lock": ("id", "holder", "acquired_at", "expires_at"),
    "runs": RunRecord.__struct_fields__,
    "steps": StepRecord.__struct_fields__,
}


def _type(column: str) -> str:
    if column in ("step_id", "delta_version_before"):
        return "BIGINT"
    return "TIMESTAMP" if column.endswith("_at") else "STRING"


def _value(column: str, value: object) -> str:
    return f"CAST({literal(None if value is None else str(value))} AS {_type(column)})"


class _Tables:
    """The three tables. The first write makes them."""

    def __init__(self, engine: Engine, schema: str) -> None:
        self._engine, self._schema = engine, schema

    def name(self, table: str) -> str:
        return full_name(f"{self._schema}.{table}")

    def read(self, sql: str) -> Rows:
        try:
            return self._engine.read(sql)
        except StatementFailed as error:
            if error.is_absence:  # no run has made the tables yet
                return []
            raise

    def write(self, sql: str) -> None:
        """Makes the tables if they are missing. A statement that failed has changed nothing."""
        for attempt in range(5):
            try:
                return self._engine.write(sql)
            except StatementFailed as error:
                if attempt == 4 or not (
                    error.is_absence or error.means("CONCURRENT", "Concurrent")
                ):
                    raise
                if error.is_absence:
                    self._create_tables()
        return None

    def _create_tables(self) -> None:
        def create(name: str) -> None:
            columns = ", ".join(f"{quote(column)} {_type(column)}" for column in _COLUMNS[name])
            try:
                self._engine.write(
                    f"CREATE TABLE IF NOT EXISTS {self.name(name)} ({columns}) USING DELTA"
                )
            except StatementFailed as error:
                if not error.means(
                    "ALREADY_EXISTS", "CONCURRENT", "PROTOCOL_CHANGED"
                ):  # another first run
                    raise

        try:
            create("lock")
        except StatementFailed as error:
            # Only now, since Databricks asks for CREATE SCHEMA even where the schema exists.
            if not error.is_absence:
                raise
            self._engine.write(f"CREATE SCHEMA IF NOT EXISTS {full_name(self._schema)}")
        each(create, _COLUMNS, len(_COLUMNS), self._engine.cancel)


class _LockRow:
    """A target's row in `lock`, as the record of a lease. Times are by the engine's clock."""

    def __init__(self, tables: _Tables, target: str) -> None:
        self._tables, self._table, self._id = tables, tables.name("lock"), literal(target)

    def read(self) -> Claim | None:
        left = "CAST(expires_at AS DOUBLE) - CAST(current_timestamp() AS DOUBLE)"
        rows = self._tables.read(
            f"SELECT holder, {left} AS seconds_left FROM {self._table} "
            f"WHERE id = {self._id} AND holder IS NOT NULL AND expires_at >= current_timestamp()"
        )
        claims = [Claim(row["holder"], float(row["seconds_left"])) for row in rows]
        if len({claim.holder for claim in claims}) > 1:  # two first runs each added a row
            return Claim(_SEVERAL, max(claim.seconds_left for claim in claims))
        return claims[0] if claims else None

    def swap(self, expected: str | None, holder: str | None, seconds: float) -> bool:
        new, expiry = literal(holder), f"current_timestamp() + INTERVAL {seconds:.0f} SECONDS"
        if expected is None:
            self._tables.write(
                f"MERGE INTO {self._table} AS held "
                f"USING (SELECT {self._id} AS id) AS asked ON held.id = asked.id "
                "WHEN MATCHED AND (held.holder IS NULL OR held.expires_at < current_timestamp()) "
                f"THEN UPDATE SET holder = {new}, acquired_at = current_timestamp(), "
                f"expires_at = {expiry} "
                "WHEN NOT MATCHED THEN INSERT (id, holder, acquired_at, expires_at) "
                f"VALUES (asked.id, {new}, current_timestamp(), {expiry})"
            )
        else:
            own = "" if expected == _SEVERAL else f" AND holder = {literal(expected)}"
            self._tables.write(
                f"UPDATE {self._table} SET expires_at = {expiry}, holder = {new} "
                f"WHERE id = {self._id}{own}"
            )
        if holder is None:
            return True
        claim = self.read()
        return bool(claim and claim.holder == holder)


class DeltaHistory:
    def __init__(self, engine: Engine, schema: str) -> None:
        self._tables = _Tables(engine, schema)
        self._guard = threading.Lock()
        self._unwritten: list[StepRecord] = []
        self._lease: Lease | None = None

    @contextmanager
    def locked(self, target: str, run_id: str) -> Iterator[None]:
        self._lease = Lease(
            _LockRow(self._tables, target),
            run_id,
            f"target '{target}'",
            seconds=LEASE_SECONDS,
            suggestion="Wait. If it has died, `stevin force-unlock` frees the lock.",
            on_renewal=self._flush,
        )
        with self._lease:
            yield

    def check_lock(self) -> None:
        assert self._lease
        self._lease.check()

    def force_unlock(self, target: str) -> str | None:
        return force_release(_LockRow(self._tables, target))

    def _insert(self, table: str, records: list[RunRecord] | list[StepRecord]) -> None:
        columns = _COLUMNS[table]
        rows = ", ".join(
            f"({', '.join(_value(c, getattr(record, c)) for c in columns)})" for record in records
        )
        self._tables.write(
            f"INSERT INTO {self._tables.name(table)} {name_list(columns)} VALUES {rows}"
        )

    def begin(self, run: RunRecord) -> None:
        self._insert("runs", [run])

    def add(self, step: StepRecord) -> None:
        with self._guard:
            self._unwritten.append(step)

    def _flush(self) -> None:
        with self._guard:
            steps, self._unwritten = self._unwritten, []
        for at in range(0, len(steps), _ROWS_IN_A_STATEMENT):
            self._insert("steps", steps[at : at + _ROWS_IN_A_STATEMENT])

    def end(self, run: RunRecord) -> None:
        self._flush()
        values = f"status = {literal(run.status)}, ended_at = {_value('ended_at', run.ended_at)}"
        self._tables.write(
            f"UPDATE {self._tables.name('runs')} SET {values} WHERE run_id = {literal(run.run_id)}"
        )

    def _select(self, table: str, kind: type[T], rest: str) -> list[T]:
        columns = ", ".join(map(quote, _COLUMNS[table]))
        rows = self._tables.read(f"SELECT {columns} FROM {self._tables.name(table)} {rest}")
        return [msgspec.convert(row, kind, strict=False) for row in rows]

    def runs(self, target: str, limit: int, run_id: str | None = None) -> list[RunRecord]:
        where = f"target = {literal(target)}" + (
            f" AND run_id = {literal(run_id)}" if run_id else ""
        )
        return self._select(
            "runs", RunRecord, f"WHERE {where} ORDER BY started_at DESC LIMIT {limit:d}"
        )

    def steps(self, run_id: str) -> list[StepRecord]:
        return self._select("steps", StepRecord, f"WHERE run_id = {literal(run_id)}")
