"""The bundle step beside lely 0.4.1's, on a stand-in CLI that waits a second in each call."""

import json
import subprocess
from functools import partial

from bundle_kit.workspace import StandIn, write_bundle
from harness import Command, case, ours, peer
from lely_kit.workspace import Workspace


def changed(stdout):
    steps = json.loads(stdout)["steps"]
    return [
        [change["key"] for change in step.get("plan", step).get("changes", ())] for step in steps
    ]


def bundles(folder, args, count=1, jobs=10, seconds=1):
    """Each bundle is deployed, and a plan has an edit of every job to show."""

    def write(description):
        for n in range(count):
            job = {"description": description, "tasks": [{"task_key": "main"}]}
            resources = {f"jobs.j{key}": {"name": f"job {key}", **job} for key in range(jobs)}
            write_bundle(folder / f"b{n}", resources, name=f"b{n}")

    steps = [{"name": f"b{n}", "uses": "bundle", "with": {"path": f"b{n}"}} for n in range(count)]
    (folder / "lely.yml").write_text(json.dumps({"steps": steps}))
    with Workspace() as workspace, StandIn(folder / "workspace") as databricks:
        env = workspace.env | databricks.env
        write("old")
        deploy = [ours("lely"), "apply", "-t", "dev", "--yes"]
        subprocess.run(deploy, cwd=folder, env=env, check=True, capture_output=True)
        write("new" if args == ["plan"] else "old")
        env["STAND_IN_SECONDS"] = str(seconds)
        yield [
            Command([program, *args, "-t", "dev", "-f", "json"], folder, env, work=changed)
            for program in (ours("lely"), peer("lely==0.4.1", "lely"))
        ]


for name, options in {
    "`lely plan`, 1 bundle": {"args": ["plan"]},
    "`lely plan`, 4 bundles": {"args": ["plan"], "count": 4},
    "`lely plan`, a bundle of 2,000 jobs, no wait": {"args": ["plan"], "jobs": 2000, "seconds": 0},
    "`lely status`, 1 bundle": {"args": ["status"]},
    "`lely apply`, 1 bundle": {"args": ["apply", "--yes"]},
    "`lely apply`, 4 bundles": {"args": ["apply", "--yes"], "count": 4},
}.items():
    case(name, runs=3)(partial(bundles, **options))
