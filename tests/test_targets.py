"""Variables, target globs and includes."""

import pytest
from lely_kit.projects import configure, files, live, one_step, run
from lely_kit.runs import raises
from lely_kit.workspace import TOKEN, Workspace

from lely import api


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.root)


def texts(target, **settings):
    return api.plan(target, **settings).steps[0].plan.outputs["texts"]


def test_the_flag_beats_the_target_which_beats_the_top_level(project):
    step = files("a", {"size": "${var.size}", "catalog": "c_${var.catalog}", "at": "${target}"})
    targets = {"prod": {"vars": {"size": "large", "catalog": "main"}}, "pr_*": None}
    configure(project, step, vars={"size": "small", "catalog": "${target}"}, targets=targets)
    assert texts("prod") == {"size": "large", "catalog": "c_main", "at": "prod"}
    assert texts("pr_12") == {"size": "small", "catalog": "c_pr_12", "at": "pr_12"}
    project.lely("apply", "-t", "prod", "--yes", "--var", "size=a=${target}")
    assert live(project)["a/size"] == "a=${target}"


def test_a_variable_keeps_its_type_and_its_spelling(project):
    body = """
    class S(Program):
        @dataclass
        class Options:
            count: int
            on: bool
            version: str
            names: tuple[str, ...]
        def plan(self, ctx):
            return StepPlan(payload=list(vars(ctx.options).values()))
    """
    one_step(project, body, {key: f"${{var.{key}}}" for key in ("count", "on", "version", "names")})
    variables = "vars: {count: 1, 'on': true, version: 1.10, names: [a, '${target}']}\n"
    project.write("lely.yml", variables + project.read("lely.yml"))
    assert api.plan("dev").steps[0].plan.payload == [1, True, "1.10", ["a", "dev"]]
    flags = {"count": "7", "on": "false", "version": "2.50", "names": "[x]"}
    assert api.plan("dev", vars=flags).steps[0].plan.payload == [7, False, "2.50", ["x"]]
    with raises("config", "expected integer, found the text 'many'"):
        api.plan("dev", vars={"count": "many"})


@pytest.mark.parametrize(
    ("top", "words"),
    [
        ({}, "there is no variable 'size'"),
        ({"vars": {"sise": 1}}, "Did you mean 'sise'?"),
        ({"targets": {"dev": {"vars": {"size": 1}}, "prod": None}}, "'prod' has no variable"),
        ({"vars": {"size": "${env.HOME}"}}, "can only stand in a step's options"),
        ({"vars": {"size": "${var.other}"}}, "there is no variable 'other'"),
        ({"vars": {"size": "${var.b}", "b": "x${var.size}"}}, "refers to itself"),
        ({"vars": {"size": None}}, "pass --var size=VALUE"),
        ({"vars": {"size": 1, "a b": 1}}, "cannot be a variable's name"),
        ({"vars": {"size": 1}, "runs": "runs"}, "needs the project to have a 'name'"),
        ({"vars": {"size": 1}, "source": ["nowhere"]}, "there is no file or folder nowhere"),
    ],
)
def test_a_mistake_is_an_error(project, top, words):
    configure(project, files("a", {"f": "${var.size}"}), **top)
    with raises("config", words):
        api.plan("dev")


def test_validate_finds_variables_that_refer_to_each_other(project):
    configure(project, files("a"), vars={"a": "${var.b}", "b": "${var.a}"})
    with raises("config", "refers to itself"):
        api.validate()


def test_variables_that_double_each_other_are_refused_quickly(project):
    doubling = {f"v{n}": f"${{var.v{n + 1}}}" * 4 for n in range(25)} | {"v25": "x"}
    configure(project, files("a"), vars=doubling)
    with raises("config", "larger than 1 MiB"):
        api.plan("dev")


def test_a_waiting_step_s_missing_variable_is_found_at_plan(project):
    waiting = files("b", {"g": "${steps.a.written}${var.late}"})
    configure(project, files("a", {"f": "x"}), waiting, vars={"late": None})
    with raises("config", "'late' has no value"):
        api.plan("dev")


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["size"], "NAME=VALUE"), (["sise=1"], "Did you mean"), (["size=1", "size=2"], "two values")],
)
def test_a_wrong_flag_is_a_usage_error(project, flags, words):
    configure(project, files("a"), vars={"size": 1})
    project.lely("plan", "-t", "dev", *(f"--var={flag}" for flag in flags), code=2, error=words)


def test_a_saved_plan_remembers_its_flags_and_is_held_to_its_variables(project):
    configure(project, files("a", {"f": "${var.text}"}), vars={"text": "x", "unused": "1"})
    api.plan("dev", output="plan.json", vars={"text": "y"})
    with raises("stale-plan", '\'text\' was "y" in the plan and is "z" now'):
        api.apply("plan.json", vars={"text": "z"})
    project.edit("lely.yml", "unused: '1'", "unused: '2'")
    with raises("stale-plan", "the variable 'unused'"):
        api.apply("plan.json")
    api.apply("plan.json", vars={"unused": "1"})
    assert live(project) == {"a/f": "y"}


def test_an_exact_name_wins_and_then_the_narrowest_glob(project):
    names = ("*", "pr_*", "pr_1", "*_x")
    targets = {name: {"vars": {"by": name}} for name in names}
    configure(project, files("a", {"by": "${var.by}"}), targets=targets)
    assert [texts(name)["by"] for name in ("pr_1", "pr_2", "dev")] == ["pr_1", "pr_*", "*"]
    for name, words in [("pr_x", "fits the globs"), ("pr_*", "is a glob"), ("pr_/..", "cannot be")]:
        with raises("usage", words):
            api.plan(name)


def test_a_step_runs_for_the_targets_that_its_globs_cover(project):
    first = files("a", {"f": "x"}, targets=["pr-*"])
    configure(project, first, files("b", {"g": "${steps.a.texts.f}"}, targets="pr-7"))
    assert [step.state for step in api.plan("pr-7").steps] == ["ready", "ready"]
    assert [step.state for step in api.plan("prod").steps] == ["skipped", "skipped"]
    configure(project, first, files("b", {"g": "${steps.a.texts.f}"}, targets="p*"))
    with raises("config", "does not run for every target"):
        api.validate()
    configure(project, first, targets=["prod", "pr_*"])
    with raises("config", "there is no target 'pr-*'"):
        api.validate()


def test_a_target_s_workspace_and_profile(project, monkeypatch):
    with Workspace() as workspace:
        profiles = project.write("../profiles", f"[p]\nhost = {workspace.url}\ntoken = {TOKEN}\n")
        monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(profiles))
        pinned = {"profile": "p", "workspace": "${env.HOST}"}
        configure(project, files("a"), targets={"p": {"profile": "${target}"}, "pinned": pinned})
        assert api.plan("p").workspace.host == workspace.url
        with raises("sign-in", "no profile 'other'"):
            api.plan("p", profile="other")
        with raises("config", "HOST is not set"):
            api.plan("pinned")
        monkeypatch.setenv("HOST", "http://127.0.0.1:9")
        with raises("wrong-host", "belongs to http://127.0.0.1:9"):
            api.plan("pinned")

        profiles.unlink()  # as in CI
        for name, value in (workspace.env | {"HOST": workspace.url}).items():
            monkeypatch.setenv(name, value)
        assert api.plan("pinned").workspace.host == workspace.url
        with raises("wrong-host", "DATABRICKS_HOST would take its place"):
            api.plan("p")


def test_run_takes_a_folder_and_a_destroy_command(project):
    project.write("ops/job.sh", '#!/bin/sh\necho "$1 $LELY_TARGET" >> log')
    job = run("job", "./job.sh", "up", cwd="ops", destroy=["./job.sh", "down"])
    configure(project, job, run("other", "true"))
    assert api.plan("dev").steps[0].plan.changes[0].summary == "runs ./job.sh up in ops"
    api.apply(target="dev")
    assert [step.outcome for step in api.destroy(target="dev").steps] == ["skipped", "done"]
    assert project.read("ops/log") == "up dev\ndown dev\n"


def test_included_files_merge_and_the_project_wins(project):
    configure(project, files("a"))
    project.write(
        "shared/base.yml",
        """
        include: vars.yml
        targets: {prod: {protected: true, vars: {size: large, zone: eu}}, dev: }
        steps:
          - {name: a, uses: ../steps.py:Files, with: {texts: {from: shared}}}
          - {name: b, uses: ../steps.py:Files}
        """,
    )
    project.write("shared/vars.yml", "vars: {size: small, zone: us, owner: platform}")
    project.write(
        "teams/x/lely.yml",
        """
        include: [../../shared/base.yml, ../../shared/vars.yml]
        targets: {prod: {vars: {size: huge}}, test: }
        steps:
          - {name: c, uses: env}
          - name: a
            uses: ../../steps.py:Files
            with: {texts: {all: "${var.size} ${var.zone} ${var.owner}"}}
        """,
    )
    assert [step.name for step in api.validate("teams/x").steps] == ["a", "b", "c"]
    assert texts("prod", config="teams/x") == {"all": "huge eu platform"}
    assert texts("dev", config="teams/x") == {"all": "small us platform"}
    with raises("protected", "is protected"):
        api.destroy(target="prod", config="teams/x")


@pytest.mark.parametrize(
    ("shared", "words"),
    [
        ("include: lely.yml", "shared.yml:1:10: lely.yml includes this file in turn"),
        ("include: [gone.yml]", "shared.yml:1:11: there is no file gone.yml"),
        ("include: {a: b}", "shared.yml:1:10: expected the path"),
        ("name: shared", "shared.yml:1:7: an included file cannot have a 'name'"),
        ("targets: {prod: {protectd: true}}", "shared.yml:1:18: unknown key 'protectd'"),
        ("steps: nothing", "shared.yml:1:8: expected list"),
        ("[1]", "shared.yml:1:1: an included file must be a mapping"),
    ],
)
def test_a_mistake_in_an_included_file_is_shown_there(project, shared, words):
    configure(project, files("a"), include="shared.yml")
    project.write("shared.yml", shared)
    with raises("config", words):
        api.validate()
