"""The test's side of the stand-in: put it on PATH, write bundles, and see what it did."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

LAUNCHER = f"""#!{sys.executable}
import sys
sys.path.append({str(Path(__file__).parents[1])!r})
from bundle_kit.program import main
sys.exit(main(sys.argv[1:]))
"""


class StandIn:
    """Use it in a `with`. An unknown command line, or two commands at once, then fail the test."""

    def __init__(self, home):
        self.home, self.program = home, home / "bin/databricks"
        self.program.parent.mkdir(parents=True)
        self.program.write_text(LAUNCHER)
        self.program.chmod(0o755)
        path = [str(self.program.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
        self.env = {"STAND_IN": str(home), "PATH": os.pathsep.join(path)}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        assert not self._lines("faults.jsonl")

    def _lines(self, name):
        file = self.home / name
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    @property
    def runs(self):
        return self._lines("runs.jsonl")

    def calls(self, command=None):
        """The arguments of each call since this was last asked."""
        found = [call["args"] for call in self._lines("calls.jsonl")]
        (self.home / "calls.jsonl").write_text("")
        return [args for args in found if command is None or command in args[:2]]

    def uploaded(self, what, bundle="app", target="dev"):
        return json.loads((self.home / bundle / target / f"{what}.json").read_text())

    def live(self, bundle="app"):
        """The workspace's objects by key."""
        file = self.home / bundle / "live.json"
        found = json.loads(file.read_text()) if file.exists() else {}
        return {_key(name): value for name, value in found.items()}

    @contextmanager
    def by_hand(self, bundle="app"):
        """Edit or delete the workspace's objects, as someone would in the browser."""
        file, objects = self.home / bundle / "live.json", self.live(bundle)
        yield objects
        names = [name for name in json.loads(file.read_text()) if _key(name) in objects]
        file.write_text(json.dumps({name: objects[_key(name)] for name in names}))


def _key(name):
    return name.removeprefix("resources.").partition("#")[0]


def write_bundle(folder, resources=None, name="app", engine="direct", settings=None, **top):
    """`resources` maps `<type>.<key>` to a definition. `settings` go under `bundle`."""
    groups = {}
    for key, definition in (resources or {}).items():
        groups.setdefault(key.split(".")[0], {})[key.split(".")[1]] = definition
    config = {
        "bundle": {"name": name, "engine": engine, **(settings or {})},
        "resources": groups,
        **top,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "databricks.yml").write_text(yaml.safe_dump(config, sort_keys=False))
