"""A proxy in front of a server on loopback, which can delay requests, fail them or lose answers."""

import http.client
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Proxy:
    """`fault(method, path)` gives None, "fail" (not sent on), "lose" (sent on, not answered) or
    "refuse" (not sent on, and answered as if the credentials were wrong)."""

    def __init__(self, upstream):
        self.upstream = urlsplit(upstream)
        assert self.upstream.hostname == "127.0.0.1"
        self.fault = lambda method, path: None
        self.delay = 0
        self.requests = []

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self.url = f"http://127.0.0.1:{self._server.server_port}{self.upstream.path}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.upstream = http.client.HTTPConnection(self.server.proxy.upstream.netloc)

    def finish(self):
        self.upstream.close()
        super().finish()

    def forward(self):
        proxy, path = self.server.proxy, unquote(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        proxy.requests.append((self.command, path))
        fault = proxy.fault(self.command, path)
        time.sleep(proxy.delay)
        if fault in ("fail", "refuse"):
            return self.answer(500 if fault == "fail" else 403, [("Content-Length", "0")], b"")
        try:
            answer = self.ask(body)
        except ConnectionError:  # the server has closed an idle connection
            self.upstream.close()
            answer = self.ask(body)
        content = answer.read()
        if fault == "lose":
            self.close_connection = True
            return None
        dropped = ("transfer-encoding", "connection", "keep-alive")
        headers = [(k, v) for k, v in answer.getheaders() if k.lower() not in dropped]
        if not answer.getheader("Content-Length"):
            headers.append(("Content-Length", str(len(content))))
        return self.answer(answer.status, headers, content)

    def ask(self, body):
        # The Host header stays, since it is signed.
        self.upstream.request(self.command, self.path, body or None, dict(self.headers))
        return self.upstream.getresponse()

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = forward

    def log_message(self, *_):
        pass
