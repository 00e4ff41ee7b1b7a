"""A JSON server on loopback, as the base of every stand-in."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


@dataclass
class Reply:
    status: int
    body: object = None
    headers: dict = field(default_factory=dict)


#: Closes the connection with no answer.
HANG_UP = Reply(0)


def route(method, pattern):
    """Marks a method that gets the request and the pattern's groups. It gives JSON or a Reply."""

    def mark(handler):
        handler.route = (method, re.compile(pattern))
        return handler

    return mark


class Loopback:
    """Use it in a `with`. A call that no route knows fails the test when the block ends."""

    def __init__(self):
        self.requests = []
        self.unknown = []
        #: Replies that are given, in turn, before any route is asked.
        self.faults = []
        members = (getattr(type(self), name) for name in dir(type(self)))
        self._routes = [member for member in members if hasattr(member, "route")]

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self.unknown, f"calls that the stand-in does not know: {self.unknown}"

    def answer(self, request):
        self.requests.append(request)
        if self.faults:
            return self.faults.pop(0)
        for handler in self._routes:
            method, pattern = handler.route
            if method == request.method and (found := pattern.fullmatch(request.path)):
                return handler(self, request, *(part and unquote(part) for part in found.groups()))
        self.unknown.append(f"{request.method} {request.path}")
        return Reply(400, {"message": "the stand-in does not know this call"})


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        url = urlsplit(self.path)
        raw = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, raw)
        reply = self.server.stand_in.answer(request)
        reply = reply if isinstance(reply, Reply) else Reply(200, reply)
        if reply is HANG_UP:
            self.close_connection = True
            return
        body = b"" if reply.body is None else reply.body
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def log_message(self, *_):
        pass
