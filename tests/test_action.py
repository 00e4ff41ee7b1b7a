import os
import shutil
from pathlib import Path

import pytest
import yaml
from lely_kit.github import GitHub
from lely_kit.projects import configure, files, live

REPOSITORY = Path(__file__).parent.parent
ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
INSTALL, RUN = ACTION["runs"]["steps"]


def run_step(project, step, code=0, env=None, **inputs):
    """Run one of the action's scripts as the runner does, and return the outputs that it set."""
    given = {name: spec.get("default") for name, spec in ACTION["inputs"].items()} | inputs
    variables = {name: given[value[11:-3]] for name, value in step["env"].items()}
    variables.pop("GITHUB_TOKEN", None)
    variables["GITHUB_OUTPUT"] = str(project.write("../outputs", ""))
    project.run(
        "bash", "-eo", "pipefail", "-c", step["run"], env=variables | (env or {}), code=code
    )
    return project.read("../outputs")


def test_plan_on_a_pull_request_apply_on_merge_and_drift(project, tmp_path):
    configure(project, files("a", {"f": "x"}))
    project.write("live/a/old one", "1")
    inputs = {"target": "$(touch pwned)", "plan-file": "the plan.json"}
    with GitHub() as github:
        project.env = github.env(tmp_path)
        assert run_step(project, RUN, command="plan", allow="a", **inputs) == "has-changes=true\n"
        assert "write f" in github.comments[0]["body"]
        assert run_step(project, RUN, 3, command="drift", **inputs) == "has-changes=true\n"
        run_step(project, RUN, 2, command="apply", **inputs)
        run_step(project, RUN, command="apply", allow="a:other\na:old one\n", **inputs)
        assert run_step(project, RUN, command="drift", **inputs) == "has-changes=false\n"
    assert (live(project), project.has("pwned")) == ({"a/f": "x"}, False)


@pytest.mark.parametrize(
    ("plugins", "installed"), [("", []), ("a b", ["/x/plugins/lely-a", "/x/plugins/lely-b"])]
)
def test_it_installs_from_its_own_checkout(project, plugins, installed):
    python = project.write("bin/python", '#!/bin/sh\nprintf "%s\\n" "$@" > "$GITHUB_OUTPUT"')
    env = {"PATH": f"{python.parent}:{os.environ['PATH']}", "GITHUB_ACTION_PATH": "/x"}
    asked = run_step(project, INSTALL, env=env, plugins=plugins).splitlines()
    assert asked == ["-m", "pip", "install", "--quiet", "/x", *installed]


@pytest.mark.servers
@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_actionlint_accepts_the_documented_workflow_with_this_action(project):
    workflow = (REPOSITORY / "docs/examples/workflows/lely.yml").read_text()
    project.write(".github/workflows/lely.yml", workflow.replace("your-org/lely@v1", "./"))
    shutil.copy(REPOSITORY / "action.yml", project.root)
    project.run("git", "init", "-q")
    project.run("actionlint")
    project.edit(".github/workflows/lely.yml", "plan-file", "planfile")
    assert "planfile" in project.run("actionlint", code=1).out
