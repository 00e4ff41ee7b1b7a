"""lely as a user installs it: from built wheels and from a git URL, away from the checkout."""

import ast
import shutil
import subprocess
import sys
import zipfile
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


@pytest.mark.parametrize(
    "names", [["bundle"], ["fabric"], ["stevin"], ["govern", "stevin"]], ids=lambda it: it[0]
)
def test_each_plugin_needs_only_what_it_requires(project, wheels, names):
    environment(project, wheels["lely"], *(wheels[f"lely_{name}"] for name in names))
    steps = project.lely("steps", "-f", "json").json
    assert {step["uses"].partition(".")[0] for step in steps} == {"env", "run", *names}
    assert not [step for step in steps if step["error"]]
    project.run("python", "-c", "\n".join(imports_in(wheels[f"lely_{names[0]}"])))


def imports_in(wheel):
    """Every import statement, also those inside functions. pyspark comes only with an extra."""
    with zipfile.ZipFile(wheel) as archive:
        files = [name for name in archive.namelist() if name.endswith(".py")]
        nodes = [node for name in files for node in ast.walk(ast.parse(archive.read(name)))]
    found = {ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)}
    return sorted(line for line in found if "__future__" not in line and "pyspark" not in line)


@pytest.mark.parametrize("source", [REPOSITORY, *PLUGINS], ids=["lely", *(p.name for p in PLUGINS)])
def test_a_wheel_carries_its_readme_licence_and_types(wheels, source):
    name = "lely" if source == REPOSITORY else source.name.replace("-", "_")
    with zipfile.ZipFile(wheels[name]) as archive:
        assert any(file.endswith("/py.typed") for file in archive.namelist())
        (metadata,) = [file for file in archive.namelist() if file.endswith("/METADATA")]
        assert (source / "README.md").read_bytes() in archive.read(metadata)
        licence = metadata.replace("METADATA", "licenses/LICENSE")
        assert archive.read(licence) == (REPOSITORY / "LICENSE").read_bytes()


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
