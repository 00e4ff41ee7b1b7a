"""What 1.0 stored opens whole in this version. 1.0 is installed from this repository's history."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fabric_kit.items import Site, notebook_parts
from fabric_kit.server import FabricServer

pytestmark = [pytest.mark.installs, pytest.mark.servers]

REPOSITORY = Path(__file__).parent.parent
RELEASE_1_0 = "5ff22f3"
UV = (sys.executable, "-m", "uv", "--quiet")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The variables under which a project's commands are those of 1.0."""
    folder = tmp_path_factory.mktemp("release")
    source, venv = folder / "source", folder / "venv"
    archive = ("git", "archive", "--output", folder / "source.tar", RELEASE_1_0)
    if subprocess.run(archive, cwd=REPOSITORY).returncode:
        pytest.skip(f"this checkout does not have the commit {RELEASE_1_0}")
    shutil.unpack_archive(folder / "source.tar", source)
    subprocess.run([*UV, "venv", "--python", sys.executable, venv], check=True)
    packages = (source, *source.glob("plugins/*"))
    install = (*UV, "pip", "install", "--python", venv, "--constraints", source / "constraints.txt")
    subprocess.run([*install, *packages], check=True, env=_without("UV_CONSTRAINT"))
    return {"PATH": f"{venv / 'bin'}:{Path(shutil.which('git')).parent}"}


def _without(variable):
    return {name: value for name, value in os.environ.items() if name != variable}


def test_a_lakehouse_with_its_history_plans_and_results(project, release):
    def old(*command):
        return project.run(*command, env=release)

    old("lely", "init")
    assert "1.0.0" in old("stevin", "--version").out
    old("lely", "apply", "-t", "local", "--yes")
    spec = "tables/orders.yml"
    project.edit(spec, "seed: orders.csv\n", "")
    project.edit(spec, 'type: "decimal(10,2)"', 'type: int, using: "round(amount * 100)"')
    old("lely", "apply", "-t", "local", "--yes", "-o", "result.json")
    project.edit(spec, "{name: qty, type: int}", "{name: quantity, type: int, renamed_from: qty}")
    old("lely", "plan", "-t", "local", "-o", "plan.json")
    old("stevin", "plan", "-t", "local", "-o", "tables.json")
    history = old("stevin", "history", "-t", "local", "--json").json
    rows = old("stevin", "rows", "orders", "-t", "local").out
    assert "1350" in rows

    def new(*arguments):
        return project.run("stevin", *arguments, "-t", "local")

    for run, then in zip(new("history", "--json").json, history, strict=True):
        assert then.items() <= run.items()
    assert new("rows", "orders").out.split() == rows.split()
    assert "quantity" in project.lely("show", "plan.json").out
    assert "table orders  changed" in project.lely("show", "result.json").out
    assert "1.0.0" in project.lely("apply", "plan.json", "--yes", code=2).err
    project.run("stevin", "apply", "tables.json")
    new("drift")

    project.edit(spec, "type: int, using", "type: bigint, using")
    project.lely("apply", "-t", "local", "--yes")
    assert new("rows", "orders").out.split() == rows.replace("qty", "quantity").split()


def test_a_run_of_1_0_rolls_back(project, release):
    project.lely("init", env=release)
    project.run("stevin", "apply", "-t", "local", "--yes", env=release)
    rows = project.run("stevin", "rows", "products", "-t", "local").out
    project.edit("tables/products.yml", '"decimal(10,2)"', "string")
    project.run("stevin", "apply", "-t", "local", "--yes", env=release)
    run = project.run("stevin", "history", "-t", "local", "--json").json[0]["run_id"]
    project.run("stevin", "rollback", run, "-t", "local", "--yes")
    assert project.run("stevin", "rows", "products", "-t", "local").out == rows
    assert "decimal(10,2) → string" in project.run("stevin", "plan", "-t", "local").out


def test_the_state_of_govern(project, release):
    example = Path(release["PATH"].split(":")[0]).parents[1] / "source/docs/examples/governed"
    shutil.copytree(example, project.root, dirs_exist_ok=True)
    project.lely("apply", "-t", "local", "--yes", env=release)
    project.lely("plan", "-t", "local", "--detailed-exitcode")
    project.lely("drift", "-t", "local")
    # Only the state says that these grants are govern's to take back.
    assert "SELECT" in project.lely("plan", "-t", "local", "--destroy").out


def test_the_state_of_fabric(project, release):
    with FabricServer() as fabric:
        site = Site(project, fabric)
        site.notebook("Edited")
        site.notebook("Updated")
        site.lely("apply", env=release)
        fabric["Edited.Notebook"].parts = notebook_parts("by_hand()")
        site.notebook("Updated", "newer()")
        assert site.drift() == {"Edited.Notebook": "target", "Updated.Notebook": "source"}
