"""The `lely` command beside lely 0.4.1."""

import json
import subprocess
from functools import partial

from harness import Command, case, ours, peer
from lely_kit.workspace import Workspace

STEP = """
import time
from dataclasses import dataclass
from lely.model import Change, Output, StepPlan

class Quick:
    @dataclass(frozen=True)
    class Options:
        text: str
        seconds: float = 0
        changes: int = 1

    outputs = (Output("text"),)

    def plan(self, ctx):
        time.sleep(ctx.options.seconds)
        text = ctx.options.text
        keys = map(str, range(ctx.options.changes))
        changes = [Change(key, "create", text, detail=(text,)) for key in keys]
        return StepPlan(tuple(changes), {"text": text})

    def apply(self, ctx, plan):
        pass
"""
PLAN = ("plan", "-t", "dev", "-f", "json")


def write_project(folder, steps, *, toml=False, seconds=0, changes=1):
    """Every other quick step takes from the one above it."""
    (folder / "steps.py").write_text(STEP)
    lines = [] if toml else ["steps:"]
    for n in range(steps):
        text = f"${{steps.s{n - 1}.text}}" if n % 2 and not seconds else f"text {n}"
        if toml:
            lines += ["[[tool.lely.steps]]", f'name = "s{n}"', 'uses = "./steps.py:Quick"']
            lines += [f'with = {{ text = "{text}", seconds = {seconds}, changes = {changes} }}']
        else:
            lines += [f"  - name: s{n}", "    uses: ./steps.py:Quick"]
            lines += [f'    with: {{text: "{text}", seconds: {seconds}, changes: {changes}}}']
    (folder / ("pyproject.toml" if toml else "lely.yml")).write_text("\n".join(lines))


def both(folder, *args, **options):
    programs = (ours("lely"), peer("lely==0.4.1", "lely"))
    return [Command([program, *args], folder, **options) for program in programs]


def planned(stdout):
    return [(step["made_from"], step["plan"]) for step in json.loads(stdout)["steps"]]


@case("`lely --version`", goal=3)
def version(folder):
    yield both(folder, "--version", work=lambda stdout: stdout.split()[0])


def validate(folder, steps, toml):
    write_project(folder, steps, toml=toml)
    yield both(folder, "validate", work=lambda stdout: stdout.count("gives"))


case("`lely validate`, 1,000 steps, YAML", goal=2)(partial(validate, steps=1000, toml=False))
case("`lely validate`, 1,000 steps, TOML", goal=4)(partial(validate, steps=1000, toml=True))


def plan(folder, steps, sign_in="env", **options):
    write_project(folder, steps, **options)
    with Workspace() as workspace:
        yield both(folder, *PLAN, env=getattr(workspace, sign_in), work=planned)


case("`lely plan`, 1 step", goal=3)(partial(plan, steps=1))
case("`lely plan`, 100 steps", goal=3)(partial(plan, steps=100))
case("`lely plan`, 1,000 steps")(partial(plan, steps=1000))
case("`lely plan`, 8 steps of 0.5 s", goal=5)(partial(plan, steps=8, seconds=0.5))
case("`lely plan`, 1 step, OAuth", goal=1)(partial(plan, steps=1, sign_in="oauth_env"))


@case("`lely plan`, the starter project; the peer plans 1 step", goal=2)
def starter(folder):
    write_project(folder, 1)
    for args in (["init", "demo"], ["apply", "-c", "demo/lely.yml", "-t", "local", "--yes"]):
        subprocess.run([ours("lely"), *args], cwd=folder, check=True, capture_output=True)
    with Workspace() as workspace:
        yield [
            Command([ours("lely"), "plan", "-t", "local"], folder / "demo"),
            both(folder, *PLAN, env=workspace.env)[1],
        ]


@case("`lely apply`, 100 steps")
def apply(folder):
    write_project(folder, 100)
    with Workspace() as workspace:
        args = ("apply", "-t", "dev", "--yes", "-f", "json")
        yield both(folder, *args, env=workspace.env, work=lambda out: json.loads(out)["ran"])


def show(folder, args):
    write_project(folder, 10, changes=1000)
    with Workspace() as workspace:
        commands = both(folder, *args, work=lambda stdout: stdout.count("text 8") >= 1000)
        for n, command in enumerate(commands):
            save = [command.args[0], *PLAN, "-o", f"{n}.json"]
            subprocess.run(save, cwd=folder, env=workspace.env, check=True, capture_output=True)
            command.args.append(f"{n}.json")
    yield commands


for look in ("rich", "md", "json"):
    case(f"`lely show -f {look}`, 10,000 changes")(partial(show, args=("show", "-f", look)))
case("`lely ui`, 10,000 changes")(partial(show, args=("ui", "-o", "-")))


def alone(folder, steps, command, code=0):
    write_project(folder, steps)
    yield [Command(command, folder, code=code)]


THROUGH_THE_API = "from lely import api; api.apply(api.plan('dev')); api.status('dev')"
for steps in (100, 1000):
    case(f"`lely drift`, {steps:,} steps", runs=3)(
        partial(alone, steps=steps, command=[ours("lely"), "drift", "-t", "dev"], code=3)
    )
    case(f"`lely.api`: plan, apply and status, {steps:,} steps", runs=3)(
        partial(alone, steps=steps, command=[ours("python"), "-c", THROUGH_THE_API])
    )
