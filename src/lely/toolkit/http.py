"""One pooled JSON client. It never repeats a write whose outcome it does not know."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import msgspec

from lely import __version__
from lely.errors import LelyError
from lely.toolkit.masking import mask

_POOL_SIZE = 64
_CONNECT_SECONDS = 10
_READ_ATTEMPTS = 3


class HttpError(LelyError):
    """A request failed. `status` is None when no answer came."""

    code = "http"

    def __init__(self, message: str, status: int | None = None, body: Any = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = body


class OutcomeUnknown(HttpError):
    """A write was sent, and may or may not have happened."""


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    #: The decoded JSON; None for an empty answer.
    body: Any


class Client:
    """Talks to one host, from any number of threads.

    `headers` is called for each request, so it can renew a token. `timeout` limits each wait for
    the server, and `patience` the time that one request spends being throttled.
    """

    def __init__(
        self,
        base_url: str,
        headers: Callable[[], Mapping[str, str]] = dict,
        *,
        timeout: float = 60,
        patience: float = 300,
    ) -> None:
        import requests

        self.base_url, origin = base_url.rstrip("/"), _origin(base_url)
        self._headers, self._timeout, self._patience = headers, timeout, patience
        self._session = requests.Session()
        # Read proxies and certificates once, and never let ~/.netrc replace our credentials.
        self._settings = self._session.merge_environment_settings(base_url, {}, None, None, None)
        self._session.trust_env = False
        self._session.headers["User-Agent"] = f"lely/{__version__}"
        self._session.mount(origin, requests.adapters.HTTPAdapter(1, _POOL_SIZE))
        self._lock = threading.Lock()
        self._quiet_until = 0.0

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", path, query=query).body

    def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        repeatable: bool = False,
    ) -> Response:
        """Send a request to a path below the base URL, or to a full URL on the same host.

        A throttled request is sent again. A failed one is, only if it is a GET or `repeatable`.
        """
        url = self.base_url + path if path.startswith("/") else path
        if _origin(url) != _origin(self.base_url):
            raise HttpError(f"{_origin(url)} is not {_origin(self.base_url)}, so it is not called")
        repeatable = repeatable or method == "GET"
        give_up = time.monotonic() + self._patience
        failures = throttles = 0
        while True:
            time.sleep(max(0.0, self._quiet_until - time.monotonic()))
            try:
                response = self._send(method, url, body, query)
            except HttpError:
                failures += 1
                if not repeatable or failures == _READ_ATTEMPTS:
                    raise
                time.sleep(0.25 * failures)
                continue
            if response.status < 300:
                return response
            throttles += 1
            wait = _throttled_for(response, throttles, repeatable)
            if wait is None or time.monotonic() + wait > give_up:
                raise _error(method, url, response, certain=repeatable or response.status < 500)
            with self._lock:  # one budget: a throttle holds back every thread
                self._quiet_until = max(self._quiet_until, time.monotonic() + wait)

    def download(self, path: str, limit: int, **query: Any) -> bytes:
        """A file of at most `limit` bytes. A redirect to another host gets no `Authorization`."""
        import requests

        url, content = self.base_url + path, bytearray()
        settings: dict[str, Any] = {**self._settings, "stream": True}
        try:
            with self._session.get(
                url,
                params=query,
                headers=self._headers(),
                timeout=(_CONNECT_SECONDS, self._timeout),
                **settings,
            ) as answer:
                if answer.status_code != 200:
                    raise HttpError(f"GET {url}: HTTP {answer.status_code}", answer.status_code)
                for chunk in answer.iter_content(1 << 20):
                    content += chunk
                    if len(content) > limit:
                        raise HttpError(f"GET {url}: the file is larger than {limit >> 20} MiB")
        except requests.RequestException as error:  # its text may hold a signed URL
            raise HttpError(f"GET {url}: no answer ({type(error).__name__})") from None
        return bytes(content)

    def _send(self, method: str, url: str, body: Any, query: Mapping[str, Any] | None) -> Response:
        import requests
        import urllib3

        what = f"{method} {url.partition('?')[0]}"
        try:
            answer = self._session.request(
                method,
                url,
                params=query,
                json=body,
                headers=self._headers(),
                timeout=(_CONNECT_SECONDS, self._timeout),
                allow_redirects=False,
                **self._settings,
            )
        except UnicodeEncodeError:
            why = "a header, such as the token, holds a character that HTTP cannot carry"
            raise HttpError(f"{what}: {why}") from None
        except requests.RequestException as error:
            reason = getattr(error.args[0], "reason", None) if error.args else None
            if isinstance(reason, urllib3.exceptions.ConnectTimeoutError):  # also a closed port
                raise HttpError(f"{what}: cannot connect to the host") from error
            kind = HttpError if method == "GET" else OutcomeUnknown
            raise kind(f"{what}: no answer ({reason or error})") from error
        try:
            decoded = msgspec.json.decode(answer.content) if answer.content else None
        except ValueError:
            if answer.status_code < 300:
                kind = HttpError if method == "GET" else OutcomeUnknown
                raise kind(f"{what}: the answer is not JSON", answer.status_code) from None
            decoded = {"message": answer.text}
        response = Response(answer.status_code, answer.headers, decoded)
        if response.status in (500, 502, 504):
            raise _error(method, url, response, certain=method == "GET")
        return response


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise HttpError(f"'{url.partition('?')[0]}' is not a valid URL") from None
    return f"{parts.scheme}://{parts.netloc}".lower()


def _throttled_for(response: Response, attempt: int, repeatable: bool) -> float | None:
    """Seconds to wait, or None if the answer does not prove that the request was turned away."""
    asked = response.headers.get("Retry-After", "")
    if asked.isdecimal() and response.status in (403, 429, 503):
        return max(float(asked), 0.05)
    if response.status == 429 or (response.status == 503 and repeatable):
        return float(min(attempt, 10))
    return None


def _error(method: str, url: str, response: Response, *, certain: bool) -> HttpError:
    reason = response.body.get("message", "") if isinstance(response.body, dict) else ""
    message = f"{method} {url.partition('?')[0]}: HTTP {response.status} {mask(str(reason))[:500]}"
    return (HttpError if certain else OutcomeUnknown)(
        message.strip(), response.status, response.body
    )
