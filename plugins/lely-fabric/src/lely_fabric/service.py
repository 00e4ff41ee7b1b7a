"""The ways of Fabric's REST API: signing in, errors, paging and long-running operations."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any
from urllib.parse import quote, unquote

from lely.errors import LelyError
from lely.toolkit import masking, stopping
from lely.toolkit.http import Client, HttpError, OutcomeUnknown, Response

SCOPE = "https://api.fabric.microsoft.com/.default"
#: Items worked on at once, most of which wait for an operation; and requests in flight.
WORKERS, REQUESTS = 64, 16
OPERATION_SECONDS = 3600
#: When an operation is polled, in seconds from its start. `Retry-After` far overstates most
#: waits, so it sets the pace only of an operation that has outlasted these.
_EARLY_POLLS = (0, 0.25, 0.75, 2, 5)
#: The pauses before a call is made again that Fabric failed and marked `isRetriable`.
_RETRY_PAUSES = (0.5, 2, 8)


class FabricError(HttpError):
    """Fabric said no, to a request or at the end of an operation. So nothing was changed."""

    def __init__(self, what: str, status: int, body: Any) -> None:
        body = body if isinstance(body, dict) else {}
        self.reason: str = body.get("errorCode") or f"HTTP {status}"
        self.is_retriable = body.get("isRetriable") is True
        messages = [entry.get("message") for entry in (body, *(body.get("moreDetails") or ()))]
        words = re.sub("</?pi>", "", " ".join(filter(None, messages)))
        super().__init__(f"{what}: {self.reason}: {masking.mask(words)[:1000]}", status, body)


class Unconfirmed(OutcomeUnknown):
    """Fabric accepted a call, and named no operation that would tell how it ends."""


class Service:
    def __init__(self, url: str, token: str | None) -> None:
        sign_in: Callable[[], str] = (lambda: token) if token else _azure_sign_in()
        self._client = Client(url, lambda: {"Authorization": f"Bearer {sign_in()}"}, patience=900)
        self._slots = threading.Semaphore(REQUESTS)

    def get(self, path: str, **query: str) -> Any:
        return _retrying(lambda: self._request("GET", path, None, query, True).body)

    def listed(self, path: str) -> list[dict[str, Any]]:
        """Every page, or an error: a list that is cut short would look like deletions."""
        entries, query, tokens = [], dict[str, str](), set()
        while True:
            page = self.get(path, **query)
            if not isinstance(page, dict) or not isinstance(page.get("value"), list):
                raise HttpError(f"GET {path}: a page of the answer has no list")
            entries += page["value"]
            link = re.search(r"[?&]continuationToken=([^&]+)", page.get("continuationUri") or "")
            token = unquote(link[1]) if link else page.get("continuationToken")
            if not token and not page.get("continuationUri"):
                return entries
            if not token or token in tokens:
                raise HttpError(f"GET {path}: the answer does not lead to its next page")
            tokens.add(token)
            query = {"continuationToken": token}

    def read(self, path: str, body: Any = None, **query: str) -> Any:
        """A POST that changes nothing."""
        return _retrying(
            lambda: self._finished(
                path, self._request("POST", path, body, query, True), result=True
            )
        )

    def write(
        self, method: str, path: str, body: Any = None, *, result: bool = False, **query: str
    ) -> Any:
        return _retrying(
            lambda: self._finished(
                path, self._request(method, path, body, query, False), result=result
            )
        )

    def _request(
        self, method: str, path: str, body: Any, query: dict[str, str], repeatable: bool
    ) -> Response:
        try:
            with self._slots:
                stopping.check()
                return self._client.request(method, path, body, query=query, repeatable=repeatable)
        except HttpError as error:
            if isinstance(error, OutcomeUnknown) or (error.status or 0) < 400:
                raise
            raise FabricError(f"{method} {path}", error.status or 0, error.body) from None

    def _finished(self, path: str, response: Response, *, result: bool) -> Any:
        if response.status != 202:
            return response.body
        # `Location` can name another host, which must not get the token.
        link = re.search(r"/operations/([^/?]+)", response.headers.get("Location", ""))
        name = response.headers.get("x-ms-operation-id") or (link and link[1])
        if not name:
            raise Unconfirmed(f"{path}: Fabric accepted the call, and named no operation")
        operation = f"/operations/{quote(name, safe='')}"
        asked = response.headers.get("Retry-After", "")
        times = _poll_times(int(asked) if asked.isdecimal() else 10)
        try:
            for _ in patiently(OPERATION_SECONDS, f"the operation {name}", times):
                state = self.get(operation)
                if state["status"] == "Succeeded":
                    return self.get(f"{operation}/result") if result else None
                if state["status"] in ("Failed", "Cancelled"):
                    break
                if state["status"] == "Undefined":
                    raise OutcomeUnknown(f"{path}: the status of the operation {name} is Undefined")
        except FabricError as error:  # the poll failed, and the operation may not have
            raise OutcomeUnknown(error.message) from None
        raise FabricError(path, 200, state.get("error") or {"errorCode": state["status"]})


#: Steps with one identity share its quota, so they share one client and its throttle.
connect = cache(Service)


def _azure_sign_in() -> Callable[[], str]:
    import logging

    from azure.core.exceptions import AzureError
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    logging.getLogger("azure.identity").addHandler(logging.NullHandler())  # the error says it all
    provider = cache(lambda: get_bearer_token_provider(DefaultAzureCredential(), SCOPE))
    one_at_a_time = threading.Lock()

    def sign_in() -> str:
        try:
            with one_at_a_time:
                token = provider()()
        except (AzureError, ValueError) as error:
            suggestion = "Run `az login`, set the AZURE_* variables, or give the step a `token`."
            message = f"cannot sign in to Fabric: {error}"
            raise LelyError(message, suggestion=suggestion, code="sign-in") from None
        masking.register_credential(token)
        return token

    return sign_in


def _retrying(call: Callable[[], Any]) -> Any:
    for pause in _RETRY_PAUSES:
        try:
            return call()
        except FabricError as error:
            # The client has already waited out a throttle for as long as it may.
            if not error.is_retriable or error.status == 429:
                raise
        _sleep_until(time.monotonic() + pause)
    return call()


def _poll_times(interval: int) -> Iterator[float]:
    yield from _EARLY_POLLS
    interval = min(max(interval, 2), 60)
    seconds = 10
    while True:
        yield seconds
        seconds += min(seconds, interval)


def patiently(seconds: float, what: str, times: Iterator[float] | None = None) -> Iterator[int]:
    """A turn at each of `times`, which count from now. After `seconds` it is an error."""
    start = time.monotonic()
    for turn, due in enumerate(times or _poll_times(10)):
        if due > seconds:
            break
        _sleep_until(start + due)
        yield turn
    raise OutcomeUnknown(f"gave up on {what} after {seconds / 60:.0f} minutes")


def _sleep_until(moment: float) -> None:
    while (left := moment - time.monotonic()) > 0:
        stopping.check()
        time.sleep(min(left, 0.1))
