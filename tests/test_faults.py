"""A write that cannot finish leaves the old file."""

import os
import resource
import signal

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
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    assert "Permission denied" in project.run(*unprivileged, "lely", *PLAN, code=1).err
    assert project.read("out/plan.json") == "old"
