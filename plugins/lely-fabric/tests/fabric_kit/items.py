"""Writes items in the Git format, and a project that deploys them."""

import json
import shutil
import zipfile
from pathlib import Path
from uuid import NAMESPACE_DNS, uuid5

from fabric_kit.server import TOKEN
from lely import api

ZERO = "00000000-0000-0000-0000-000000000000"
HEADING = "# Fabric notebook source\n\n"
PEER = Path(__file__).with_name("peer.py")
SAMPLE = Path(__file__).parents[5] / "shared/data/fabric-workspace"


def logical(key):
    return str(uuid5(NAMESPACE_DNS, key))


def write_item(root, path, parts, logical_id=None, **metadata):
    """`path` ends in NAME.TYPE. A part is bytes, text, or else JSON."""
    directory = root / path
    metadata = {"type": directory.suffix[1:], "displayName": directory.stem, **metadata}
    config = {"version": "2.0", "logicalId": logical_id or logical(directory.name)}
    for name, content in {".platform": {"metadata": metadata, "config": config}, **parts}.items():
        text = content if isinstance(content, str | bytes) else json.dumps(content, indent=2)
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def notebook_parts(code):
    return {"notebook-content.py": f"{HEADING}{code}\n".encode()}


def config(server, *more, **options):
    given = {"workspace": "Sales", "path": "ws", "token": "${env.FABRIC_TOKEN}"}
    given |= {"api_url": f"{server.url}/v1", **options}
    given = {name: value for name, value in given.items() if value is not None}
    return json.dumps({"steps": [{"name": "f", "uses": "fabric", "with": given}, *more]})


class Site:
    """A project with one `fabric` step, and the server that it deploys to."""

    def __init__(self, project, server):
        self.project, self.server, self.root = project, server, project.root / "ws"
        self.root.mkdir()
        project.env["FABRIC_TOKEN"] = TOKEN
        self.configure()

    def configure(self, *more, **options):
        self.project.write("lely.yml", config(self.server, *more, **options))

    def item(self, path, parts=None, **metadata):
        write_item(self.root, path, parts or {}, **metadata)

    def notebook(self, name, code="print(1)", **metadata):
        self.item(f"{name}.Notebook", notebook_parts(code), **metadata)

    def pipeline(self, name, notebook):
        target = {"notebookId": logical(f"{notebook}.Notebook"), "workspaceId": ZERO}
        content = {"properties": {"activities": [{"typeProperties": target}]}}
        self.item(f"{name}.DataPipeline", {"pipeline-content.json": content})

    def parameters(self, **sections):
        self.project.write("ws/parameter.yml", json.dumps(sections, indent=2))

    def remove(self, path):
        shutil.rmtree(self.root / path)

    def forget(self):
        shutil.rmtree(self.project.root / ".lely")

    @property
    def state(self):
        return [file.read_text() for file in self.project.root.glob(".lely/state/*.json")]

    def lely(self, command, *args, **options):
        consent = ("--yes",) if command in ("apply", "restore", "destroy") else ()
        return self.project.lely(command, "-t", "prod", *consent, *args, **options)

    def plan(self):
        changes = self.lely("plan", "-f", "json").json["steps"][0]["plan"]["changes"]
        return {change["key"]: change for change in changes}

    def apply(self, *args):
        ran = self.lely("apply", *args)
        assert self.plan() == {}
        return ran

    # The same in this process, which is far cheaper. They need the fixture `in_process`.

    def planned(self):
        return api.plan("prod").steps[0].plan

    def changes(self):
        return {change.key: change for change in self.planned().changes}

    def deploy(self, *allow):
        result = api.apply(target="prod", allow=allow)
        assert result.outcome == "done", result
        assert self.changes() == {}

    def copies(self):
        """What runs have saved, by path, oldest first."""
        saved = {}
        for file in sorted(self.project.root.glob(".lely/state/overwritten/*.zip")):
            with zipfile.ZipFile(file) as archive:
                saved |= {name: archive.read(name).decode() for name in archive.namelist()}
        return saved

    def drift(self, code=3):
        found = self.lely("drift", "-f", "json", code=code).json["steps"][0]["differences"]
        return {difference["key"]: difference["cause"] for difference in found}
