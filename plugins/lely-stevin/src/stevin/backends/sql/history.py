"""The tables `lock`, `runs` and `steps` in the history schema."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import msgspec

from lely.errors import LelyError
from lely.toolkit.threads import each
from stevin.backends.protocol import RunRecord, StepRecord
from stevin.backends.sql.engine import Engine, Rows, StatementFailed
from stevin.errors import Locked
from stevin.model.sqltext import full_name, literal, name_list, quote

T = TypeVar("T")

#: A live run renews its lock four times in this span. A dead one's is free after it.
LEASE_SECONDS = 120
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


class DeltaHistory:
    def __init__(self, engine: Engine, schema: str) -> None:
        self._engine, self._schema = engine, schema
        self._guard = threading.Lock()
        self._unwritten: list[StepRecord] = []
        self._held_until = 0.0

    def _table(self, name: str) -> str:
        return full_name(f"{self._schema}.{name}")

    def _read(self, sql: str) -> Rows:
        try:
            return self._engine.read(sql)
        except StatementFailed as error:
            if error.is_absence:  # no run has made the tables yet
                return []
            raise

    def _write(self, sql: str) -> None:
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
                    f"CREATE TABLE IF NOT EXISTS {self._table(name)} ({columns}) USING DELTA"
                )
            except StatementFailed as error:
                if not error.means(
                    "ALREADY_EXISTS", "CONCURRENT", "PROTOCOL_CHANGED"
                ):  # another first run
                    raise

        self._engine.write(f"CREATE SCHEMA IF NOT EXISTS {full_name(self._schema)}")
        each(create, _COLUMNS, len(_COLUMNS), self._engine.cancel)

    def _holder(self, target: str) -> tuple[str | None, str | None]:
        rows = self._read(
            f"SELECT holder, expires_at FROM {self._table('lock')} WHERE id = {literal(target)}"
        )
        # Should two first runs each have added a row, neither holds the lock.
        holders = ", ".join(sorted({row["holder"] for row in rows if row["holder"]}))
        return holders or None, rows[0]["expires_at"] if rows else None

    def _set_lock(self, target: str, holder: str | None, values: str) -> None:
        own = f" AND holder = {literal(holder)}" if holder else ""
        self._write(f"UPDATE {self._table('lock')} SET {values} WHERE id = {literal(target)}{own}")

    @contextmanager
    def locked(self, target: str, run_id: str) -> Iterator[None]:
        expiry, me = f"current_timestamp() + INTERVAL {LEASE_SECONDS} SECONDS", literal(run_id)
        ended = threading.Event()

        def confirm(asked_at: float) -> None:
            holder, until = self._holder(target)
            self._held_until = asked_at + LEASE_SECONDS if holder == run_id else 0.0
            if holder != run_id:
                raise Locked(
                    f"run {holder} is changing target '{target}'; its lock lasts until {until}",
                    suggestion="Wait. If it has died, `stevin force-unlock` frees the lock.",
                )

        def renew() -> None:
            asked_at = time.monotonic()
            self._set_lock(target, run_id, f"expires_at = {expiry}")
            confirm(asked_at)

        def keep_alive() -> None:
            while not ended.wait(LEASE_SECONDS / 4):
                with suppress(LelyError):  # `check_lock` stops the run once the lease has run out
                    renew()
                    self._flush()

        keeper, asked_at = threading.Thread(target=keep_alive, daemon=True), time.monotonic()
        try:
            self._write(
                f"MERGE INTO {self._table('lock')} AS held "
                f"USING (SELECT {literal(target)} AS id) AS asked ON held.id = asked.id "
                "WHEN MATCHED AND (held.holder IS NULL OR held.expires_at < current_timestamp()) "
                f"THEN UPDATE SET holder = {me}, acquired_at = current_timestamp(), "
                f"expires_at = {expiry} "
                "WHEN NOT MATCHED THEN INSERT (id, holder, acquired_at, expires_at) "
                f"VALUES (asked.id, {me}, current_timestamp(), {expiry})"
            )
            confirm(asked_at)
            if time.monotonic() > asked_at + LEASE_SECONDS / 2:  # the warehouse had to start
                renew()
            keeper.start()
            yield
        finally:
            ended.set()
            with suppress(LelyError):  # the lease runs out by itself
                self._set_lock(target, run_id, "holder = NULL")

    def check_lock(self) -> None:
        if time.monotonic() > self._held_until:
            raise Locked("this run has lost its lock, and stops", suggestion="Apply again.")

    def force_unlock(self, target: str) -> str | None:
        if holder := self._holder(target)[0]:
            self._set_lock(target, None, "holder = NULL")
        return holder

    def _insert(self, table: str, records: list[RunRecord] | list[StepRecord]) -> None:
        columns = _COLUMNS[table]
        rows = ", ".join(
            f"({', '.join(_value(c, getattr(record, c)) for c in columns)})" for record in records
        )
        self._write(f"INSERT INTO {self._table(table)} {name_list(columns)} VALUES {rows}")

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
        self._write(
            f"UPDATE {self._table('runs')} SET {values} WHERE run_id = {literal(run.run_id)}"
        )

    def _select(self, table: str, kind: type[T], rest: str) -> list[T]:
        rows = self._read(
            f"SELECT {', '.join(map(quote, _COLUMNS[table]))} FROM {self._table(table)} {rest}"
        )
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
