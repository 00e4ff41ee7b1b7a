"""lely as a user installs it: from built wheels and from a git URL, away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from lely_kit.projects import commit

pytestmark = pytest.mark.installs

REPOSITORY = Path(__file__).parent.parent
PLUGINS = sorted(file.parent for file in REPOSITORY.glob("plugins/*/pyproject.toml"))
EXAMPLES = sorted(file.parent for file in REPOSITORY.glob("docs/examples/*/pyproject.toml"))
UV = (sys.executable, "-m", "uv", "--quiet")


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Each wheel is built from its sdist."""
    folder = tmp_path_factory.mktemp("dist")
    for source in (REPOSITORY, *PLUGINS, *EXAMPLES):
        subprocess.run([*UV, "build", "--out-dir", folder, source], check=True)
    return {wheel.name.partition("-")[0]: wheel for wheel in folder.glob("*.whl")}


def environment(project, *requirements):
    """A new environment, which the project's commands then run in."""
    venv = project.root.parent / "venv"
    project.run(*UV, "venv", "--python", sys.executable, venv)
    pins = ("--constraints", REPOSITORY / "constraints.txt")
    project.run(*UV, "pip", "install", "--python", venv, *pins, *requirements)
    project.env["PATH"] = f"{venv / 'bin'}:{Path(shutil.which('git')).parent}"


def apply_starter(project):
    project.lely("init")
    result = project.lely("apply", "-t", "local", "--yes", "-f", "json").json
    project.lely("plan", "-t", "local", "--detailed-exitcode", "-o", "plan.json")
    project.lely("ui", "plan.json")
    return [step["uses"] for step in result["steps"]]


def test_the_core_alone(project, wheels):
    environment(project, wheels["lely"])
    assert "stevin" not in apply_starter(project)
    project.write("lely.yml", "steps: [{uses: bundle}]")
    assert "Install lely-bundle" in project.lely("validate", code=1).err


def test_every_wheel(project, wheels):
    environment(project, *wheels.values(), "pytest")
    assert "stevin" in apply_starter(project)
    assert not [plugin for plugin in project.lely("steps", "-f", "json").json if plugin["error"]]
    for example in EXAMPLES:
        tests = shutil.copytree(example / "tests", project.root / example.name)
        assert " passed" in project.run("pytest", tests).out


def test_from_a_git_url(project):
    for name in ("src", "plugins/lely-stevin"):
        shutil.copytree(REPOSITORY / name, project.root / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, project.root)
    commit(project)
    url = f"git+{project.root.as_uri()}"
    environment(project, f"lely @ {url}", f"lely-stevin @ {url}#subdirectory=plugins/lely-stevin")
    project.root = project.write("../elsewhere/.keep", "").parent
    assert "stevin" in apply_starter(project)
