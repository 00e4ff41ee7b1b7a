"""What the guide promises the author of a step."""

import asyncio
from pathlib import Path

import pytest
from lely_kit.projects import configure, module, one_step
from lely_kit.runs import Recorder, raises

from lely import api, testing
from lely.model import Change, Output, StepPlan
from lely.step import Step
from lely.toolkit.state import open_store

ASYNC = """
import asyncio

class S(Step):
    outputs = (Output("made", "run"),)

    {mark}
    async def {prefix}plan(self, ctx):
        await asyncio.sleep(0)
        return StepPlan([Change("k", "run", "")])

    {mark}
    async def {prefix}apply(self, ctx, plan):
        await asyncio.sleep(0)
        return {{"made": 1}}

    async def plan_destroy(self, ctx):
        return StepPlan([Change("k", "delete", "")])

    async def destroy(self, ctx, plan):
        (ctx.root / "destroyed").touch()

class Wrapper:
    @hookimpl(wrapper=True)
    def lely_apply(self, ctx):
        outputs = yield
        ctx.log.info(str(outputs))
        return outputs
"""


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.root)


@pytest.mark.parametrize(("mark", "prefix"), [("", ""), ("@hookimpl", "lely_")])
def test_async_members_work_also_inside_a_running_loop(project, mark, prefix):
    async def in_a_notebook():
        api.destroy(target="dev")

    one_step(project, ASYNC.format(mark=mark, prefix=prefix), extensions=["./s.py:Wrapper"])
    result = api.apply(target="dev", observer=(recorder := Recorder()))
    assert (result.steps[0].outputs, recorder.lines) == ({"made": 1}, ["{'made': 1}"])
    asyncio.run(in_a_notebook())
    assert project.has("destroyed")


def applied(project, line):
    body = f"""
    from lely import process
    class S(Program):
        command = ["true"]
        def apply(self, ctx, plan):
            def run(**options):
                script = "echo out; echo err >&2; exit 1"
                return process.run(["sh", "-c", script], ctx.root, **options)
            {line}
    """
    one_step(project, body)
    api.apply(target="dev", observer=(recorder := Recorder()))
    return recorder.lines


def test_a_program_s_failure_that_the_step_ignores_fails_it(project):
    for line in ("run()", "run(said=ctx.log.info)", "run().stdout", "run(check=True).returncode"):
        with raises("program", "sh failed with exit code 1"):
            applied(project, line)


def test_a_program_s_lines_are_relayed_unless_the_step_takes_them(project):
    assert applied(project, "run().returncode") == ["err", "out"]
    assert applied(project, "run(check=False).stdout") == ["err"]
    assert applied(project, "run(check=False, said=None)") == []


class Writer(Step):
    outputs = (Output("planned"), Output("made", "run"))

    def __init__(self, in_plan=lambda root: None):
        self.in_plan = in_plan

    def plan(self, ctx):
        self.in_plan(ctx.root)
        return StepPlan([Change("k", "run", "")], {"planned": 1})

    def apply(self, ctx, plan):
        return {"made": 2}


@pytest.mark.parametrize(
    "write",
    [
        lambda root: (root / "new").touch(),
        lambda root: (root / "new").mkdir(),
        lambda root: (root / "old").write_text("x"),
        lambda root: (root / "old").unlink(),
        lambda root: (root / "old").rename(root / "new"),
    ],
)
def test_check_plan_fails_a_plan_that_writes(project, write):
    project.write("old", "")
    with pytest.raises(AssertionError, match="plan may only read, and changed"):
        testing.check_plan(Writer(write), testing.context(None))


def test_check_plan_lets_a_plan_read_and_use_a_temporary_file(project):
    def read(root):
        (root / "old").read_text()
        root.mkdir(exist_ok=True)
        (root / "scratch").touch()
        (root / "scratch").unlink()

    project.write("old", "")
    assert testing.check_plan(Writer(read), testing.context(None)).changes


def test_the_checks_return_only_what_apply_gave():
    ctx = testing.context(None)
    assert testing.check_apply(Writer, ctx) == testing.check_no_state(Writer, ctx) == {"made": 2}


def test_only_an_extension_hears_of_the_end(project):
    module(project, "s.py", "class S(Program):\n    @hookimpl\n    def lely_finished(self): ...")
    configure(project, {"name": "s", "uses": "./s.py:S"})
    with raises("contract", "only an extension can have lely_finished"):
        api.validate()


@pytest.mark.parametrize("name", ["CI", "TF_BUILD", "GITLAB_CI", "GITHUB_ACTIONS"])
def test_every_ci_system_must_name_its_state(name):
    with raises("state", "the runner forgets"):
        open_store(None, Path(), {name: "True"}, remote=True)


def test_steps_takes_a_name_and_help_survives_a_full_disk(project):
    assert [plugin["uses"] for plugin in project.lely("steps", "run", "-f", "json").json] == ["run"]
    with raises("usage", "Did you mean 'run'?"):
        api.steps(name="rnu")
    with Path("/dev/full").open("w") as full:
        project.lely("--help", stdout=full, code=1, error="cannot write to stdout")
