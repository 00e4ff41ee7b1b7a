"""Runs `lely` and `stevin` in forks of a process that has already imported them.

Imports are most of a short command's time, and the tests run thousands of commands. Each is still
a process of its own, with its own arguments, folder, variables, pipes and exit code.
"""

import atexit
import gc
import importlib
import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

PROGRAMS = ("lely", "stevin")
PRELOADED = (
    *("lely.cli.app", "lely.builtin", "lely_bundle.step", "lely_fabric.step", "lely_govern.step"),
    *("stevin.cli.app", "stevin.step", "stevin.backends.databricks.backend"),
    *("stevin.backends.lakehouse.backend", "stevin.backends.lakehouse.row_changes"),
    *("sqlglot.dialects.databricks", "pyarrow.parquet", "requests", "rich.console"),
)


def can_run(command, env, options):
    """Not if the test sets anything that Python reads as it starts, or another installation."""
    if sys.platform != "linux" or command[0] not in PROGRAMS or options.keys() - {"cwd"}:
        return False
    changed = (name for name, value in env.items() if os.environ.get(name) != value)
    is_ours = shutil.which(command[0], path=env["PATH"]) == _script(command[0])
    return is_ours and not any(name.startswith(("PYTHON", "LC_", "LANG", "TZ")) for name in changed)


def _script(program):
    return str(Path(sys.executable).with_name(program))


def run(command, cwd, env, timeout):
    """The exit code, and what the command printed to each stream."""
    (out, out_end), (err, err_end), (reply, reply_end) = os.pipe(), os.pipe(), os.pipe()
    request = json.dumps({"command": command, "cwd": str(cwd), "env": env}, default=str).encode()
    socket.send_fds(_server(), [request], [out_end, err_end, reply_end])
    for end in (out_end, err_end, reply_end):
        os.close(end)
    with os.fdopen(reply, "rb", buffering=0) as replies, ThreadPoolExecutor(2) as pool:
        outputs = pool.map(_read, (out, err))
        pid = int(replies.readline())
        if not select.select([replies], [], [], timeout)[0]:
            os.kill(pid, signal.SIGKILL)
            raise subprocess.TimeoutExpired(command, timeout)
        return int(replies.readline()), *outputs


def _read(descriptor):
    with os.fdopen(descriptor, encoding="utf-8") as stream:
        return stream.read()


@cache
def _server():
    """It ends when this process does, since its socket then closes."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        _server.process = subprocess.Popen(command, pass_fds=[theirs.fileno()], **streams)
    return ours


def _serve(requests):
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()
    running = {}
    while True:
        for ready in select.select([requests, *running], [], [])[0]:
            if ready is not requests:
                pid, reply = running.pop(ready)
                os.write(reply, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                os.close(reply)
                os.close(ready)
                continue
            request, descriptors, _, _ = socket.recv_fds(requests, 1 << 20, 3)
            if not request:
                return
            out, err, reply = descriptors
            if not (pid := os.fork()):
                os.dup2(out, 1)
                os.dup2(err, 2)
                for descriptor in (requests.detach(), *descriptors):
                    os.close(descriptor)
                _become(**json.loads(request))
            os.close(out)
            os.close(err)
            os.write(reply, b"%d\n" % pid)
            running[os.pidfd_open(pid)] = pid, reply


def _become(command, cwd, env):
    """Does what Python does around a console script, but for freeing every object at the end."""
    code = 0
    try:
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        sys.argv = [_script(command[0]), *command[1:]]
        sys.stdout = sys.__stdout__ = open(1, "w", closefd=False)  # noqa: SIM115
        sys.stderr = sys.__stderr__ = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
        importlib.import_module(f"{command[0]}.__main__").main()
    except SystemExit as end:
        code = end.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    finally:
        try:
            threading._shutdown()
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code if isinstance(code, int) else 1)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
