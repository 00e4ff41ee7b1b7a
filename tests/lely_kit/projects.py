"""Short ways to set a project up, and to wait on it."""

import os
import pty
import time
from pathlib import Path

import yaml

from lely_kit import steps

STEP_HEAD = """
from dataclasses import dataclass, field
from lely import hookimpl
from lely.errors import *
from lely.model import *
from lely.step import *
"""


def configure(project, *entries, **top):
    """Write lely.yml. `./steps.py` holds the kit's step classes."""
    project.write("steps.py", Path(steps.__file__).read_text())
    config = {**top, "steps": list(entries)}
    (project.root / "lely.yml").write_text(yaml.safe_dump(config, sort_keys=False))


def files(name, texts=None, cls="Files", broken=False, **keys):
    options = {"texts": texts or {}, "broken": broken}
    return {"name": name, "uses": f"./steps.py:{cls}", "with": options, **keys}


def run(name, *command, **options):
    return {"name": name, "uses": "run", "with": {"command": list(command), **options}}


def module(project, name, body):
    """Write a Python file that has lely's names imported."""
    project.write(name, body)
    return project.write(name, STEP_HEAD + project.read(name))


def one_step(project, body, options=None, **top):
    """A project whose only step, `s`, is the class S in `body`."""
    module(project, "s.py", body)
    configure(project, {"name": "s", "uses": "./s.py:S", "with": options}, **top)


def live(project):
    found = (project.root / "live").glob("*/*")
    return {f"{file.parent.name}/{file.name}": file.read_text() for file in found}


def outcomes(result):
    return {step["name"]: step["outcome"] for step in result["steps"]}


def commit(project):
    project.run("git", "init", "-q")
    project.write(".git/info/exclude", "live/\n")
    project.run("git", "add", "-A")
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    project.run("git", *identity, "commit", "-qm", "Change")


def at_terminal(project, answers, *command, **options):
    """Run a command whose stdin is a terminal on which `answers` is typed."""
    keyboard, stdin = pty.openpty()
    os.write(keyboard, answers.encode())
    try:
        return project.run(*command, stdin=stdin, **options)
    finally:
        os.close(keyboard)
        os.close(stdin)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def install(project, name, entry_points, modules, requires=()):
    """Make a distribution visible to the project's commands, as pip would."""
    info = f"site/{name.replace('-', '_')}-1.0.dist-info"
    needs = "".join(f"Requires-Dist: {need}\n" for need in requires)
    project.write(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{needs}")
    project.write(f"{info}/entry_points.txt", entry_points)
    for file, body in modules.items():
        module(project, f"site/{file}", body)
    project.env["PYTHONPATH"] = str(project.root / "site")
