"""A plan as a page on this machine."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lely.errors import LelyError, UsageError
from lely.toolkit.flags import Debug, Profile, Var, Verbose
from stevin import api
from stevin.cli import shared
from stevin.cli.shared import Config, Parallel, Select, Target, Warehouse, line
from stevin.render import report

if TYPE_CHECKING:
    from http.server import HTTPServer


def ui(
    plan_file: Annotated[Path | None, Argument(help="A saved plan. Without one, plan.")] = None,
    target: Target = None,
    variables: Var = None,
    config: Config = None,
    warehouse_id: Warehouse = None,
    profile: Profile = None,
    parallel: Parallel = 8,
    select: Select = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free one.")] = 0,
    browse: Annotated[bool, Option("--open/--no-open", help="Open a browser.")] = True,
    verbose: Verbose = False,
    debug: Debug = False,
) -> None:
    """Show a plan as a page on 127.0.0.1, until Ctrl-C. Nothing can be applied from it."""
    import webbrowser

    with shared.command(debug, "Planning") as terminal:
        if plan_file and (target or select):
            raise UsageError("a plan file has its own target and selection")
        if plan_file:
            plan = shared.read_plan(plan_file)
        else:
            opened = shared.opened(config, target, variables, warehouse_id, profile, parallel)
            plan = api.plan(*opened, select=select or ())
        with (
            _server(report.page(plan, verbose=verbose).encode(), port) as server,
            suppress(KeyboardInterrupt),
        ):
            terminal.show([line(address := f"http://127.0.0.1:{server.server_port}/")])
            if browse:
                webbrowser.open(address)
            server.serve_forever()


def _server(page: bytes, port: int) -> "HTTPServer":
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Under any other name, a web site that resolves to this machine could read the page.
            if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
                self.send_error(403)
            elif self.path != "/":
                self.send_error(404)
            else:
                self.send_response(200)
                self.send_header("Content-Type", "text/html; charset=utf-8")
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
                self.wfile.write(page)

        def log_message(self, format: str, *args: object) -> None:
            pass

    try:
        return ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise LelyError(f"cannot serve on port {port}: {error.strerror}") from None
