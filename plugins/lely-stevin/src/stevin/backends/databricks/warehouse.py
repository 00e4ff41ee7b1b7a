"""The Statement Execution API. A statement that writes is never sent twice."""

import logging
import re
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
#: How long that is waited out from a warehouse that is not starting. It then tends to last for
#: hours, as when a quota is spent.
_REFUSED_SECONDS = 20
#: How long the workspace may be out of reach while a statement runs.
_OUTAGE_SECONDS = 600
_QUIET_SECONDS = 10
_CANCEL_SECONDS = 60
_MOST_BYTES = 16 << 20

_log = logging.getLogger("stevin")


class Warehouse:
    def __init__(self, client: http.Client, warehouse_id: str) -> None:
        self._client, self._id = client, warehouse_id
        self._cancelled = threading.Event()
        self._announced: set[str] = set()

    def cancel(self) -> None:
        """Each statement that is under way is cancelled by the thread that waits for it."""
        under_way, self._cancelled = self._cancelled, threading.Event()
        under_way.set()

    def read(self, sql: str) -> Rows:
        answer = self._succeeded(sql, repeatable=True)
        manifest, chunk = answer.get("manifest") or {}, answer.get("result") or {}
        data = list(chunk.get("data_array") or ())
        while (index := chunk.get("next_chunk_index")) is not None:
            chunk = self._get_patiently(f"{_path(answer)}/result/chunks/{index}", self._cancelled)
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

    def write(self, sql: str, catalog: str | None = None, schema: str | None = None) -> None:
        """Short names are looked up in the `catalog` and `schema`, if they are given."""
        defaults = {key: name for key, name in (("catalog", catalog), ("schema", schema)) if name}
        try:
            self._succeeded(sql, repeatable=False, **defaults)
        except http.OutcomeUnknown as error:
            raise _unknown_outcome(error.message) from error

    def _succeeded(self, sql: str, *, repeatable: bool, **defaults: str) -> Any:
        if len(sql.encode()) > _MOST_BYTES:
            raise BackendError(f"a statement may have at most {_MOST_BYTES >> 20} MiB")
        cancelled, began, pause = self._cancelled, time.monotonic(), 0.5
        body = {"statement": sql, "warehouse_id": self._id, "wait_timeout": _WAIT, **defaults}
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
                message = (status.get("error") or {}).get("message")
                reason = message or f"the statement was {status['state'].lower()}"
            if _NOT_UP not in reason:
                raise StatementFailed(_cause(reason))
            self._check_still_starting(_cause(reason), time.monotonic() - began)
            if cancelled.wait(pause):
                raise StatementFailed("the statement was canceled")
            pause = min(pause * 2, 10)

    def _check_still_starting(self, reason: str, waited: float) -> None:
        state = "UNKNOWN"
        with suppress(http.HttpError):
            path = f"/api/2.0/sql/warehouses/{quote(self._id, safe='')}"
            state = self._client.get(path).get("state") or state
        if waited > (_START_SECONDS if state == "STARTING" else _REFUSED_SECONDS):
            raise BackendError(
                f"the warehouse {self._id} takes no statements, and its state is {state}: {reason}",
                suggestion="Start it from its page in the workspace, which says why it cannot. "
                "A spent quota is a common cause.",
            )
        self._announce(f"Waiting for the warehouse {self._id}: its state is {state}.")

    def _announce(self, wait: str) -> None:
        """Once, however many statements wait for the same reason."""
        if wait not in self._announced:
            self._announced.add(wait)
            _log.warning(wait)

    def _ended(self, answer: Any, cancelled: threading.Event) -> Any:
        pause, began, give_up = 0.05, time.monotonic(), None
        try:
            while (state := answer["status"]["state"]) in ("PENDING", "RUNNING"):
                if state == "PENDING" and time.monotonic() > began + _QUIET_SECONDS:
                    self._announce(f"Waiting for the warehouse {self._id}: it is starting or busy.")
                if give_up is not None:
                    if time.monotonic() > give_up:
                        raise _unknown_outcome(f"statement {answer['statement_id']} did not stop")
                    time.sleep(pause)
                elif cancelled.wait(pause):
                    self._ask_to_cancel(answer)  # it may finish all the same, so go on polling
                    give_up = time.monotonic() + _CANCEL_SECONDS
                answer, pause = self._get_patiently(_path(answer), cancelled), min(pause * 1.5, 2)
        except http.HttpError as error:
            self._ask_to_cancel(answer)
            raise _unknown_outcome(error.message) from error
        except KeyboardInterrupt:
            self._ask_to_cancel(answer)
            raise
        return answer

    def _get_patiently(self, path: str, cancelled: threading.Event) -> Any:
        """A statement runs on through an outage, and hours of its work may be at stake."""
        give_up, pause = time.monotonic() + _OUTAGE_SECONDS, 0.25
        while True:
            try:
                return self._client.get(path)
            except http.HttpError as error:
                is_refusal = 400 <= (error.status or 0) < 500 and error.status not in (408, 429)
                if is_refusal or time.monotonic() > give_up or cancelled.wait(pause):
                    raise
            self._announce(
                f"The workspace does not answer. Waiting up to {_OUTAGE_SECONDS // 60} minutes "
                "for it, while the statement runs on."
            )
            pause = min(pause * 2, 10)

    def _ask_to_cancel(self, answer: Any) -> None:
        with suppress(http.HttpError):
            self._client.request("POST", f"{_path(answer)}/cancel", repeatable=True)


def _path(answer: Any) -> str:
    return f"{_STATEMENTS}/{quote(answer['statement_id'], safe='')}"


def _cause(message: str) -> str:
    """The first line, and the next where that only announces it. Then come the query plan, a stack
    trace, or the values of a row at fault."""
    first, *rest = (line.strip() for line in message.strip().splitlines() if line.strip())
    announces = first.endswith(":") and not re.search(r"\b(values?|rows?|records?):$", first)
    return " ".join([first, *rest[:1]] if announces else [first])[:1000]


def _unknown_outcome(reason: str) -> BackendError:
    return BackendError(
        f"it is not known whether the statement ran, and it was not sent again ({reason})",
        suggestion="Plan again once the warehouse is quiet: that shows what is left to do.",
    )
