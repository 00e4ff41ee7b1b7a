"""A write that cannot finish leaves the old file."""

import resource
import signal
from pathlib import Path

import pytest
from lely_kit.projects import configure, files

PLAN = ("plan", "-t", "dev", "-o", "out/plan.json")
#: Kills the process at the last moment before a draft takes a file's place.
DIES = """
import os, sys
from lely.__main__ import main
sys.addaudithook(lambda event, _: event == "os.rename" and os.kill(os.getpid(), 9))
main()
"""


@pytest.fixture(autouse=True)
def old_plan(project):
    configure(project, files("a", {"f": "x" * 5000}))
    project.write("out/plan.json", "old")


def test_a_disk_that_fills_up(project):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    ran = project.lely(*PLAN, preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": "1"}, code=1)
    assert "out/plan.json: cannot write the file" in ran.err
    assert [file.read_text() for file in (project.root / "out").iterdir()] == ["old"]


def test_a_kill_during_the_write(project):
    project.run("python", "-B", "-c", DIES, *PLAN, code=-signal.SIGKILL)
    assert project.read("out/plan.json") == "old"


def test_a_read_only_folder(project):
    (project.root / "out").chmod(0o555)
    assert "Permission denied" in project.run_unprivileged("lely", *PLAN, code=1).err
    assert project.read("out/plan.json") == "old"


@pytest.mark.parametrize("closed", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_stops_no_apply(project, closed):
    project.run("sh", "-c", f"lely apply -t dev --yes {closed}")
    project.lely("plan", "-t", "dev", "--detailed-exitcode")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_stdout(project):
    ran = project.run("sh", "-c", "lely plan -t dev -f json > /dev/full", code=1)
    assert "cannot write to stdout" in ran.err


def test_an_init_that_fails_can_be_run_again(project):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600, 600))

    project.lely(
        "init",
        "new",
        preexec_fn=limit,
        env={"PYTHONDONTWRITEBYTECODE": "1"},
        code=1,
        error="File too large",
    )
    project.lely("init", "new")
    assert project.has("new/steps.py")
