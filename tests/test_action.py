import os

import pytest
from lely_kit.forges import run_action
from lely_kit.github import GitHub
from lely_kit.projects import configure, files, live, module


def test_plan_on_a_pull_request_apply_on_merge_and_drift(project, tmp_path):
    configure(project, files("a", {"f": "${var.text}"}), vars={"text": None})
    project.write("live/a/old one", "1")

    def action(command, code=0, error=None, **more):
        inputs = {"target": "$(touch pwned)", "plan-file": "the plan.json", "vars": "text=x y\n"}
        inputs |= {"command": command, **more}
        return run_action(project, "lely", inputs, code=code, error=error)[1]

    with GitHub() as github:
        project.env = github.env(tmp_path)
        planned = action("plan", allow="a")
        assert planned["has-changes"] == "true"
        assert "write f" in github.comments[0]["body"]
        assert planned["plan-digest"] in github.comments[0]["body"]
        assert action("drift", 3) == {"has-changes": "true"}
        action("apply", 2, "need consent")
        action("apply", allow="a:other\na:old one\n")
        assert action("drift") == {"has-changes": "false"}
    assert (live(project), project.has("pwned")) == ({"a/f": "x y"}, False)


def test_a_blocked_plan_is_saved_and_posted_and_fails_the_check(project, tmp_path):
    body = """
    class No:
        @hookimpl
        def lely_review(self):
            return [Finding("not today", blocking=True)]
    """
    module(project, "policy.py", body)
    configure(project, files("a"), extensions=["./policy.py:No"])
    with GitHub() as github:
        project.env = github.env(tmp_path)
        inputs = {"command": "plan", "target": "dev", "plan-file": "plan.json"}
        run_action(project, "lely", inputs, code=2, error="plan is blocked")
    assert "not today" in github.comments[0]["body"]
    assert "not today" in project.read("plan.json")


@pytest.mark.parametrize(
    ("plugins", "installed", "needs_cli"),
    [
        ("", [], False),
        ("fabric, bundle", ["fabric", "bundle"], True),
        ("govern", ["govern", "stevin"], False),
        ("stevin[spark]\ngovern", ["stevin[spark]", "govern"], False),
    ],
)
def test_it_installs_all_that_the_plugins_need_from_its_own_checkout(
    project, plugins, installed, needs_cli
):
    python = project.write("bin/python", '#!/bin/sh\nprintf "%s\\n" "$@"')
    env = {"PATH": f"{python.parent}:{os.defpath}", "GITHUB_ACTION_PATH": "/x"}
    ran, outputs = run_action(project, "install", {"plugins": plugins}, env)
    paths = [f"/x/plugins/lely-{name}" for name in installed]
    assert ran.out.splitlines() == ["-m", "pip", "install", "--quiet", "/x", *paths]
    assert bool(outputs) == needs_cli
