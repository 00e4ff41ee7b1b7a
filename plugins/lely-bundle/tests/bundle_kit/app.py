"""A project with the bundle step `app`, and short ways to run lely in it."""

import json
from dataclasses import dataclass

import yaml

from bundle_kit.workspace import write_bundle

SCHEMA = {"catalog_name": "main", "name": "sales"}
JOB = {"name": "Nightly", "max_concurrent_runs": 1}
WHEEL_JOB = {
    **JOB,
    "tasks": [{"task_key": "main", "libraries": [{"whl": "dist/a-1-py3-none-any.whl"}]}],
}


@dataclass
class App:
    project: object

    def bundle(self, resources, **top):
        write_bundle(self.project.root / "app", resources, **top)

    def steps(self, *below, **options):
        app = {"name": "app", "uses": "bundle", "with": {"path": "app", **options}}
        self.project.write("lely.yml", yaml.safe_dump({"steps": [app, *below]}))

    def lely(self, *args, **options):
        return self.project.lely(*args, "-t", "dev", **options)

    def plan(self, *args, **options):
        """The step's changes by key. The plan is saved as plan.json."""
        self.lely("plan", "-o", "plan.json", *args, **options)
        return {change["key"]: change for change in self.saved["steps"][0]["plan"]["changes"]}

    @property
    def saved(self):
        return json.loads(self.project.read("plan.json"))

    def apply(self, *args, **options):
        """Apply, and see that nothing but runs is left."""
        ran = self.lely("apply", "--yes", *args, **options)
        if not ran.code:
            left = self.lely("plan", "-f", "json", env=options.get("env")).json["steps"]
            assert {c["action"] for step in left for c in step["plan"]["changes"]} == {"run"}
        return ran

    def deployed(self, resources, **top):
        self.bundle(resources, **top)
        self.lely("apply", "--yes")


def echo(*references):
    """A step that prints outputs of `app`."""
    command = ["echo", "got", *(f"${{steps.app.{name}}}" for name in references)]
    return {"name": "echo", "uses": "run", "with": {"command": command}}


def running(resource, *args):
    options = {"bundle": "app", "resource": resource, "args": list(args)}
    return {"name": "go", "uses": "bundle.run", "with": options}
