import pytest
from lely_kit.projects import at_terminal, configure, live, module

from lely.toolkit.locks import exclusive

STEP = ("python", "steps.py")
FLAGS = ("-t", "dev", "--texts", "f=a=b", "--texts", "g=$${x}")


@pytest.fixture(autouse=True)
def steps(project):
    configure(project)


def test_a_step_runs_on_its_own(project):
    assert "The text of each file." in project.run(*STEP, "plan", "--help").out
    assert "+ write f" in project.run(*STEP, "plan", *FLAGS).out
    project.run(*STEP, "apply", *FLAGS, code=2, error="no terminal")
    assert "→ files.f.size = 3" in project.run(*STEP, "apply", *FLAGS, "--yes").out
    assert live(project) == {"files/f": "a=b", "files/g": "${x}"}
    status = project.run(*STEP, "status", *FLAGS, "-f", "json").json
    assert status["steps"][0]["overview"]["items"][0]["deployed"]
    project.run(*STEP, "destroy", *FLAGS, "--yes")
    assert live(project) == {}


def test_its_plan_needs_the_same_flags_or_a_matching_config(project):
    project.run(*STEP, "plan", *FLAGS, "-o", "plan.json")
    project.run(
        *STEP,
        "apply",
        "--plan-file",
        "plan.json",
        "--yes",
        code=2,
        error="config of files has changed",
    )
    options = {"texts": {"f": "a=b", "g": "$${x}"}}
    configure(project, {"name": "files", "uses": "./steps.py:Files", "with": options})
    project.lely("apply", "plan.json", "--yes")
    again = project.run(
        *STEP, "apply", "--plan-file", "plan.json", *FLAGS[2:], "--yes", "-f", "json"
    )
    assert again.json["steps"][0]["outcome"] == "nothing"
    assert "→ files.f.size = 3" in again.err


@pytest.mark.parametrize(
    "flags", [("--texts", "f=${env.HOME}"), ("--texts", "f"), ("--broken", "maybe")]
)
def test_a_wrong_flag_is_a_usage_error(project, flags):
    assert flags[0] in project.run(*STEP, "plan", "-t", "dev", *flags, code=2).err


def test_flags_are_read_by_type(project):
    body = """
    class S(Program):
        @dataclass
        class Options:
            dry_run: bool
            count: int = 0
            version: str = ""
            sizes: tuple[float, ...] = ()
        def command(self, ctx):
            return ["echo", *map(repr, vars(ctx.options).values())]
    S.main()
    """
    module(project, "s.py", body)
    flags = (
        "--dry-run",
        "N",
        "--count",
        "1",
        "--version",
        "1.10",
        "--sizes",
        "1",
        "--sizes",
        "2.5",
    )
    assert (
        "False 1 '1.10' (1.0, 2.5)"
        in project.run("python", "s.py", "apply", "-t", "dev", "--yes", *flags).err
    )


def test_check_live_asks_at_a_terminal_and_runs_unasked_without_one(project):
    assert project.run(*STEP, "check", *FLAGS).out == "✓ plan\n✓ overview\n"
    at_terminal(project, "n\n", *STEP, "check", "--live", *FLAGS, code=2, error="declined")
    assert not project.has("live")
    assert "✓ apply and destroy" in project.run(*STEP, "check", "--live", *FLAGS).out
    project.edit("steps.py", "Files.apply(self, ctx, plan)", "pass")
    assert "no longer has create f" in project.run(*STEP, "check", "--live", *FLAGS, code=1).err


def test_check_live_does_not_run_beside_an_apply(project):
    with exclusive(project.root / ".lely/runs/dev/lock", "held"):
        assert "another run" in project.run(*STEP, "check", "--live", *FLAGS, code=2).err
    assert not project.has("live")
