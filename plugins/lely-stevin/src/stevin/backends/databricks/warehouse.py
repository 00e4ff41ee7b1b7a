"""The Statement Execution API. A statement that writes is never sent twice."""

import threading
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from lely.toolkit import http
from stevin.backends.sql.engine import Rows, StatementFailed
from stevin.errors import BackendError

_STATEMENTS = "/api/2.0/sql/statements"
#: The shortest wait that the API allows. An interrupt needs the statement's id, to cancel it.
_WAIT = "5s"
#: How a warehouse that is starting turns a statement away, before any of it has run.
_NOT_UP = "could not be processed by the warehouse"
_START_SECONDS = 1200
_CANCEL_SECONDS = 60
_MOST_BYTES = 16 << 20


class Warehouse:
    def __init__(self, client: http.Client, warehouse_id: str) -> None:
        self._client, self._id = client, warehouse_id
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        """Each statement that is under way is cancelled by the thread that waits for it."""
        under_way, self._cancelled = self._cancelled, threading.Event()
        under_way.set()

    def read(self, sql: str) -> Rows:
        answer = self._succeeded(sql, repeatable=True)
        manifest, chunk = answer.get("manifest") or {}, answer.get("result") or {}
        data = list(chunk.get("data_array") or ())
        while (index := chunk.get("next_chunk_index")) is not None:
            chunk = self._client.get(f"{_path(answer)}/result/chunks/{index}")
            data += chunk.get("data_array") or ()
        expired = answer["status"]["state"] == "CLOSED"
        if (
            expired
            or manifest.get("truncated")
            or len(data) != manifest.get("total_row_count", len(data))
        ):
            raise BackendError("the warehouse sent only a part of a result")
        names = [column["name"] for column in manifest.get("schema", {}).get("columns", ())]
        return [dict(zip(names, row, strict=True)) for row in data]

    def write(self, sql: str) -> None:
        try:
            self._succeeded(sql, repeatable=False)
        except http.OutcomeUnknown as error:
            raise _unknown_outcome(error.message) from error

    def _succeeded(self, sql: str, *, repeatable: bool) -> Any:
        if len(sql.encode()) > _MOST_BYTES:
            raise BackendError(f"a statement may have at most {_MOST_BYTES >> 20} MiB")
        cancelled, give_up, pause = self._cancelled, time.monotonic() + _START_SECONDS, 0.5
        body = {"statement": sql, "warehouse_id": self._id, "wait_timeout": _WAIT}
        while True:
            try:
                answer = self._client.request("POST", _STATEMENTS, body, repeatable=repeatable).body
            except http.HttpError as error:
                if _NOT_UP not in error.message or isinstance(error, http.OutcomeUnknown):
                    raise
                reason = error.message
            else:
                status = (answer := self._ended(answer, cancelled))["status"]
                if status["state"] in ("SUCCEEDED", "CLOSED"):
                    return answer
                reason = (
                    status.get("error", {}).get("message")
                    or f"the statement was {status['state'].lower()}"
                )
            if _NOT_UP not in reason or time.monotonic() > give_up or cancelled.wait(pause):
                # What follows the first line is the plan, or the rows at fault.
                raise StatementFailed(reason.strip().partition("\n")[0][:1000])
            pause = min(pause * 2, 10)

    def _ended(self, answer: Any, cancelled: threading.Event) -> Any:
        pause, give_up = 0.05, None
        try:
            while answer["status"]["state"] in ("PENDING", "RUNNING"):
                if give_up is not None:
                    if time.monotonic() > give_up:
                        raise _unknown_outcome(f"statement {answer['statement_id']} did not stop")
                    time.sleep(pause)
                elif cancelled.wait(pause):
                    self._ask_to_cancel(answer)  # it may finish all the same, so go on polling
                    give_up = time.monotonic() + _CANCEL_SECONDS
                answer, pause = self._client.get(_path(answer)), min(pause * 1.5, 2)
        except http.HttpError as error:
            self._ask_to_cancel(answer)
            raise _unknown_outcome(error.message) from error
        except KeyboardInterrupt:
            self._ask_to_cancel(answer)
            raise
        return answer

    def _ask_to_cancel(self, answer: Any) -> None:
        with suppress(http.HttpError):
            self._client.request("POST", f"{_path(answer)}/cancel", repeatable=True)


def _path(answer: Any) -> str:
    return f"{_STATEMENTS}/{quote(answer['statement_id'], safe='')}"


def _unknown_outcome(reason: str) -> BackendError:
    return BackendError(
        f"it is not known whether the statement ran, and it was not sent again ({reason})",
        suggestion="Plan again once the warehouse is quiet: that shows what is left to do.",
    )
