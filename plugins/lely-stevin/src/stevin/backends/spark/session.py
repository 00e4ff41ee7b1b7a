"""One Spark Connect session, through the part of the PySpark API that every client has."""

import json
import logging
import re
import socket
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeVar
from urllib.request import getproxies, proxy_bypass

from lely.errors import LelyError
from stevin.backends.spark.address import Address
from stevin.backends.sql.engine import Rows, StatementFailed
from stevin.errors import BackendError
from stevin.model.sqltext import literal, tokens

T = TypeVar("T")

#: A server's own defaults may be others. With these, a statement means what the plan says.
SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.storeAssignmentPolicy": "ANSI",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.caseSensitive": "false",
    "spark.sql.ansi.doubleQuotedIdentifiers": "false",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.mapKeyDedupPolicy": "EXCEPTION",
    # Otherwise a seed would keep old partitions, and a rewrite would skip an unreadable file.
    "spark.sql.sources.partitionOverwriteMode": "STATIC",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    # Listing the logs' files takes one task for each by default.
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "8",
}
#: How long a call may take before the server is asked whether it is still there.
QUIET_SECONDS = 2.0
#: How long the server may leave that question, or a request to cancel, unanswered.
ANSWER_SECONDS = 60.0
#: A server ends each stream after two minutes, and expects the client to attach again.
#: pyspark-client-rust 4.2 reports success instead, so only Apache's Python client is trusted then.
STREAM_SECONDS = 110.0

#: Clients differ in the Python values that they make of rows. JSON from the server is the same.
_AS_JSON = (
    "to_json(struct(*), map('ignoreNullFields', 'false', "
    "'timestampFormat', \"yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX\"))"
)
_ERROR_CLASS = re.compile(r"\[([A-Z][A-Z0-9_.]{5,})\](?: \[\1\])?")
#: These only wrap the error that says what went wrong.
_WRAPPERS = ("TASK_WRITE_FAILED", "WRITE_JOB_FAILED")
#: How the clients word a failure that is not the server's answer to a statement.
_CONNECTION_LOST = re.compile(
    r"RETRIES_EXCEEDED|INVALID_HANDLE|NO_ACTIVE_SESSION|RESPONSE_ALREADY_RECEIVED"
    r"|StatusCode\.(?!INTERNAL)|^\[(?!Internal)[A-Z][a-z]+ |transport error|h2 protocol error"
    r"|SparkContext was shut down|stopped SparkContext"
)


class Session:
    """It connects at the first call. After a lost connection, every call fails at once."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._builder = _pyspark_builder()
        self._spark: Any = None
        self._connecting = threading.Lock()
        self._cancelled = threading.Event()
        self._lost: BackendError | None = None

    def read(self, sql: str) -> Rows:
        return self.collect(lambda spark: spark.sql(sql))

    def collect(self, query: Callable[[Any], Any]) -> Rows:
        """The rows of the DataFrame that `query` makes from the session."""
        rows = self.call(lambda spark: query(spark).selectExpr(_AS_JSON).collect())
        return [json.loads(row[0], parse_float=Decimal) for row in rows]

    def write(self, sql: str) -> None:
        # Some clients send nothing until rows are asked for.
        self.call(lambda spark: spark.sql(sql).collect())

    def run_hook(self, sql: str) -> None:
        """It may be a query, which is then worked out in full while its rows stay on the server."""
        if tokens(sql)[0].text.upper() in ("SELECT", "WITH", "VALUES", "TABLE", "FROM", "("):
            # A plain count would leave out the columns, and so any assert_true in them.
            summary = "max(length(to_json(struct(0, *))))"
            self.call(lambda spark: spark.sql(sql).selectExpr(summary).collect())
        else:
            self.write(sql)

    def write_all(self, statements: Sequence[str]) -> None:
        """As one script where the server has scripts, so that it finishes even if we die."""
        if len(statements) > 1 and self._has_scripts():
            # Delta's own statements are not parsed inside a script, but through this they are.
            lines = "".join(f"EXECUTE IMMEDIATE {literal(sql)};\n" for sql in statements)
            statements = [f"BEGIN\n{lines}END"]
        for sql in statements:
            self.write(sql)

    def _has_scripts(self) -> bool:
        (setting,) = self.read("SET spark.sql.scripting.enabled")
        return bool(setting["value"] == "true")

    def cancel(self) -> None:
        """Each statement that is under way is interrupted by the thread that waits for it."""
        under_way, self._cancelled = self._cancelled, threading.Event()
        under_way.set()

    def call(self, work: Callable[[Any], T]) -> T:
        """Do something with the PySpark session, and turn its failures into ours."""
        cancelled = self._cancelled
        with self._connecting:
            if self._spark is None and not self._lost:
                self._connect(cancelled)
        if self._lost:
            raise self._lost
        started = time.monotonic()
        result = self._watched(self._spark, work, cancelled)
        if time.monotonic() - started > STREAM_SECONDS and not _is_python_client(self._spark):
            self._watched(self._spark, lambda spark: spark.interruptAll(), cancelled)
            raise BackendError(
                "this Spark client may have stopped waiting for a long statement, "
                "which is cancelled if it still ran",
                suggestion="Install pyspark-client in its place, and apply again.",
            )
        return result

    def _connect(self, cancelled: threading.Event) -> None:
        if reason := _unreachable(self.address):
            raise self._lose(reason)
        try:
            spark = _started(lambda: self._builder.remote(self.address.url).create())
            self._await(None, spark, cancelled)
            _limit_retries(session := spark.result())
            self._watched(session, _configure, cancelled)
        except LelyError:
            raise
        except Exception as error:
            raise self._lose(_summary(error)) from error
        self._spark = session
        weakref.finalize(self, _release, session)

    def _watched(self, spark: Any, work: Callable[[Any], T], cancelled: threading.Event) -> T:
        future = _started(lambda: work(spark))
        try:
            self._await(spark, future, cancelled)
        except KeyboardInterrupt:
            with suppress(LelyError):
                self._interrupt(spark, future)
            raise
        try:
            return future.result()
        except Exception as error:
            if self._spark is None or _CONNECTION_LOST.search(str(error)):
                raise self._lose(_summary(error)) from error
            raise StatementFailed(_summary(error)) from error

    def _await(self, spark: Any, future: Future[Any], cancelled: threading.Event) -> None:
        """A client retries a dead server for many minutes. Pings tell that from a long call."""
        ping: Future[Any] | None = None
        answered_at = checked_at = time.monotonic()
        while not wait([future], 0.1).done:
            if cancelled.is_set():
                self._interrupt(spark, future)
            elif (now := time.monotonic()) > checked_at + QUIET_SECONDS:
                checked_at = now
                if ping and ping.done() and not ping.exception():
                    answered_at, ping = now, None
                elif ping and (reason := _unreachable(self.address)):
                    raise self._lose(reason)
                elif now > answered_at + ANSWER_SECONDS:
                    raise self._lose(f"it gave no answer for {ANSWER_SECONDS:.0f} s")
                elif spark is not None and (ping is None or ping.done()):
                    ping = _started(lambda: spark.conf.get("spark.sql.ansi.enabled"))

    def _interrupt(self, spark: Any, future: Future[Any]) -> None:
        """Asks until it has ended, since the statement may not have reached the server yet."""
        give_up = time.monotonic() + ANSWER_SECONDS
        while not future.done():
            if self._spark is None or time.monotonic() > give_up or _unreachable(self.address):
                raise self._lose("it did not confirm that the statement was cancelled")
            _started(spark.interruptAll)
            wait([future], 1)

    def _lose(self, reason: str) -> BackendError:
        if self._spark is None:
            self._lost = BackendError(
                f"cannot connect to Spark at {self.address}: {reason}",
                suggestion="Check that the server runs, and the target's `spark` URL.",
            )
        else:
            self._lost = BackendError(
                f"the connection to Spark at {self.address} was lost: {reason}",
                suggestion="A statement that was under way may still finish. Once the server is "
                "back, apply again: that goes on from where it stopped.",
            )
        return self._lost


def _pyspark_builder() -> Any:
    # pyspark takes a process without a main file for its own doctests, and exits.
    vars(sys.modules["__main__"]).setdefault("__file__", "<stevin>")
    # It warns about pandas, which is not used, and about settings that are set to their default.
    warnings.filterwarnings("ignore", module=r"pyspark\.")
    try:
        from pyspark.logger import PySparkLogger
        from pyspark.sql.connect.session import SparkSession
    except ImportError as error:
        raise LelyError(
            f"a target on Spark needs a Spark Connect client ({str(error).splitlines()[0]})",
            suggestion="Install one with `pip install 'lely-stevin[spark]'`.",
            code="missing-extra",
        ) from error
    # These print each failure with its whole trace from the JVM.
    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(name).setLevel(logging.CRITICAL)
    return SparkSession.builder


def _configure(spark: Any) -> None:
    for key, value in SETTINGS.items():
        spark.conf.set(key, value)


def _is_python_client(spark: Any) -> bool:
    return hasattr(spark.client, "set_retry_policies")


def _limit_retries(spark: Any) -> None:
    """Apache's Python client would hold up the end of the process while it retries."""
    if _is_python_client(spark):
        from pyspark.sql.connect.client.retries import DefaultPolicy

        spark.client.set_retry_policies([DefaultPolicy(max_retries=4, max_backoff=2000)])


def _release(spark: Any) -> None:
    """Otherwise the server keeps the session for an hour."""
    with suppress(RuntimeError):  # no thread can be started while Python shuts down
        wait([_started(spark.stop)], QUIET_SECONDS)


def _started(work: Callable[[], T]) -> Future[T]:
    """On a thread that can be left behind, which those of a pool cannot."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _unreachable(address: Address) -> str | None:
    """Why it is certain that no server is there, if it is."""
    host = address.host.strip("[]")
    is_local = host in ("localhost", "127.0.0.1", "::1")
    if getproxies() and not (is_local or proxy_bypass(host)):
        return None  # a proxy may reach what we cannot
    try:
        socket.create_connection((host, address.port), QUIET_SECONDS).close()
    except ConnectionRefusedError:
        return "nothing listens there"
    except socket.gaierror:
        return "its host name is not known"
    except OSError:
        pass  # it may only be slow
    return None


def _summary(error: BaseException) -> str:
    """The line that names the cause. What follows it is a trace, a plan or the rows at fault."""
    text = str(error).strip()
    if details := re.search(r'status = StatusCode\.(\w+)\s+details = "(.*)', text):
        return f"{details[1]}: {details[2].removesuffix(chr(34))}"[:1000]
    cause = next((m for m in _ERROR_CLASS.finditer(text) if m[1] not in _WRAPPERS), None)
    if cause:
        text = f"[{cause[1]}] {text[cause.end() :].strip().removeprefix(f'[{cause[1]}] ')}"
    return text.partition("\n")[0][:1000] or type(error).__name__
