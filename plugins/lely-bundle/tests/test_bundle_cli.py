"""How the CLI is called: on which host, with which variables, and how many at once."""

import csv
import os

import pytest
from bundle_kit.app import JOB
from bundle_kit.workspace import write_bundle
from hypothesis import given, settings
from hypothesis import strategies as st
from lely_kit.projects import configure, wait_until

from lely_bundle.cli import var_flag

ELSEWHERE = "http://127.0.0.1:1"  # only ever compared


def profiles(project, **hosts):
    token = project.env["DATABRICKS_TOKEN"]
    text = "".join(f"[{name}]\nhost = {host}\ntoken = {token}\n" for name, host in hosts.items())
    project.env["DATABRICKS_CONFIG_FILE"] = str(project.write("profiles.cfg", text))


@pytest.mark.parametrize("workspace", [{"host": ELSEWHERE}, {"profile": "elsewhere"}])
@pytest.mark.parametrize("command", [["plan"], ["status"], ["destroy", "--yes"]])
def test_another_host_fails(app, project, databricks, workspace, command):
    profiles(project, elsewhere=ELSEWHERE)
    app.deployed({"jobs.a": JOB})
    app.bundle({"jobs.a": JOB}, targets={"dev": {"workspace": workspace}})
    databricks.calls()
    assert f"the bundle deploys to {ELSEWHERE}" in app.lely(*command, code=1).err
    assert {call[1] for call in databricks.calls()} <= {"summary", "describe"}


def test_a_host_that_cannot_be_found_out_fails(app, project):
    profiles(project)
    app.bundle({}, workspace={"profile": "nowhere"})
    assert "cannot say which workspace" in app.lely("plan", code=1).err


def test_a_run_that_is_not_signed_in_starts_no_command(project, databricks):
    write_bundle(project.root, workspace={"host": ELSEWHERE})
    configure(project, {"uses": "bundle"})
    assert "not signed in" in project.lely("plan", "-t", "dev", code=1).err
    assert databricks.calls() == []


def test_the_runs_profile_reaches_every_call(app, project, databricks):
    profiles(project, ours=project.env["DATABRICKS_HOST"] + "/", elsewhere=ELSEWHERE)
    app.bundle({"jobs.a": JOB}, workspace={"profile": "elsewhere"})
    app.lely("apply", "--yes", "-p", "ours")
    assert {tuple(call[-2:]) for call in databricks.calls()} == {("--profile", "ours")}


def test_variables_arrive_whole(app, databricks):
    values = {"a": "x,b=y", "b": '{"k": [1, 2]}', "c": " é ' = ", "d": None, "e": '"'}
    job = {name: f"${{var.{name}}}" for name in values}
    app.bundle({"jobs.a": job}, variables={name: {} for name in values})
    app.steps(vars=values)
    app.apply()
    assert databricks.live()["jobs.a"] == values | {"d": ""}


@settings(derandomize=True, database=None)
@given(st.text(st.sampled_from(',"=\\ ') | st.characters(exclude_characters="\r\n\0")))
def test_any_value_is_one_field_of_csv(value):
    line = var_flag("name", value).removeprefix("--var=")
    assert list(csv.reader([line], strict=True)) == [[f"name={value}"]]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"a": "one\ntwo"}, "line break"),
        ({"a=b": "c"}, "not a variable"),
        ({"a": "${env.A}"}, "secret"),
    ],
)
def test_a_variable_that_cannot_arrive_whole_is_a_config_error(app, project, variables, words):
    app.steps(vars=variables)
    error = project.lely("validate", code=1).err
    assert words in error and "lely.yml:" in error


def test_a_wrong_folder_is_named(app, project):
    assert "no databricks.yml in" in app.lely("plan", code=1).err
    app.bundle({})
    redirected = app.lely("plan", env={"DATABRICKS_BUNDLE_ROOT": str(project.root)}, code=1)
    assert "DATABRICKS_BUNDLE_ROOT" in redirected.err


def test_a_missing_cli_is_explained(app, project, databricks):
    app.bundle({})
    assert "1.13.0" in project.lely("doctor").out
    databricks.program.unlink()
    without = {"PATH": os.pathsep.join(project.env["PATH"].split(os.pathsep)[:2])}
    assert "Install the Databricks CLI" in project.lely("doctor", env=without, code=1).out
    assert "Install the Databricks CLI" in app.lely("plan", env=without, code=1).err


def bundles(project, *paths):
    steps = ({"name": f"s{n}", "uses": "bundle", "with": {"path": p}} for n, p in enumerate(paths))
    configure(project, *steps)


def test_bundles_in_different_folders_are_planned_at_once(app, project):
    for name, other in ("ab", "ba"):  # each build ends only once the other has begun
        wait = f"until [ -e ../{other}.began ]; do sleep .05; done"
        script = f"touch ../{name}.began; timeout 60 sh -c '{wait}'"
        write_bundle(project.root / name, name=name, experimental={"scripts": {"prebuild": script}})
    bundles(project, "a", "b")
    assert len(app.lely("plan", "-f", "json").json["steps"]) == 2


def test_commands_in_one_folder_never_overlap(app, project, databricks):
    app.bundle({"jobs.a": JOB})
    (project.root / "link").symlink_to("app")
    bundles(project, "app", "./link")
    project.env["STAND_IN_SECONDS"] = "0.2"
    with project.start("lely", "status", "-t", "other") as neighbour:
        wait_until(databricks.calls)
        assert "waiting for a command" in app.lely("plan").err
        assert neighbour.wait() == 0
