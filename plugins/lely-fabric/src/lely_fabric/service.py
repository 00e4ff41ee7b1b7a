"""The ways of Fabric's REST API: signing in, errors, paging and long-running operations."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import Any
from urllib.parse import quote, unquote

from lely.errors import LelyError
from lely.toolkit import masking, stopping
from lely.toolkit.http import Client, HttpError, OutcomeUnknown, Response

SCOPE = "https://api.fabric.microsoft.com/.default"
#: Items worked on at once, most of which wait for an operation; and requests in flight.
WORKERS, REQUESTS = 64, 16
OPERATION_SECONDS = 3600


class FabricError(HttpError):
    """Fabric said no, to a request or at the end of an operation. So nothing was changed."""

    def __init__(self, what: str, status: int, body: Any) -> None:
        body = body if isinstance(body, dict) else {}
        self.reason: str = body.get("errorCode") or f"HTTP {status}"
        said = [entry.get("message") for entry in (body, *(body.get("moreDetails") or ()))]
        words = re.sub("</?pi>", "", " ".join(filter(None, said)))
        super().__init__(f"{what}: {self.reason}: {masking.mask(words)[:1000]}", status, body)


class Service:
    def __init__(self, url: str, token: str | None) -> None:
        sign_in: Callable[[], str] = (lambda: token) if token else _azure_sign_in()
        self._client = Client(url, lambda: {"Authorization": f"Bearer {sign_in()}"}, patience=900)
        self._slots = threading.Semaphore(REQUESTS)

    def get(self, path: str, **query: str) -> Any:
        return self._request("GET", path, None, query, True).body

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
        return self._finished(path, self._request("POST", path, body, query, True), result=True)

    def write(
        self, method: str, path: str, body: Any = None, *, result: bool = False, **query: str
    ) -> Any:
        return self._finished(path, self._request(method, path, body, query, False), result=result)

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
            raise OutcomeUnknown(f"{path}: Fabric accepted the call, and named no operation")
        operation = f"/operations/{quote(name, safe='')}"
        try:
            for _ in patiently(OPERATION_SECONDS, f"the operation {name}"):
                state = self.get(operation)
                if state["status"] == "Succeeded":
                    return self.get(f"{operation}/result") if result else None
                if state["status"] in ("Failed", "Cancelled"):
                    break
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


def patiently(seconds: float, what: str) -> Iterator[int]:
    """A turn at once, and more after growing pauses. `Retry-After` far overstates most waits."""
    start = time.monotonic()
    for turn in count():
        if (waited := time.monotonic() - start) > seconds:
            break
        yield turn
        for _ in range(min(2 + int(waited * 5), 100)):
            stopping.check()
            time.sleep(0.1)
    raise OutcomeUnknown(f"gave up on {what} after {seconds / 60:.0f} minutes")
