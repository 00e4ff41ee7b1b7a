"""What earlier releases stored: a lakehouse with its records and history, and a pending plan."""

import shutil
from pathlib import Path

STORED = Path(__file__).parent / "stored"


def test_a_version_1_lakehouse_and_plan_open_whole(project):
    shutil.unpack_archive(STORED / "project-1.zip", project.root)
    assert "succeeded" in project.run("stevin", "history").out
    before = project.run("stevin", "rows", "orders").out.split()
    project.run("stevin", "apply", "plan.json")
    after = project.run("stevin", "rows", "orders").out.split()
    assert after == [word.replace("qty", "quantity") for word in before]
    assert "13.50" in after
    project.run("stevin", "drift")  # its keys, tags, grants and seeds are all still known
