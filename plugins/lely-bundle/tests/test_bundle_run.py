"""The `bundle.run` step."""

import signal

import pytest
from bundle_kit.app import JOB, SCHEMA, running


@pytest.mark.parametrize(
    ("resource", "args"),
    [("jobs.a", ["--since=a,b", "--profile"]), ("pipelines.p", ["--refresh=a,b"]), ("apps.a", [])],
)
def test_it_runs_what_the_same_apply_deploys(app, databricks, resource, args):
    app.bundle({resource: {"name": "${var.v}"}}, variables={"v": {}})
    app.steps(running(resource, *args), vars={"v": "x"})
    app.plan()
    (change,) = app.saved["steps"][1]["plan"]["changes"]
    assert change["key"] == resource and " ".join(args) in "".join(change["detail"])
    app.apply("plan.json")
    assert databricks.runs == [{"resource": resource, "args": args}]


def test_a_full_refresh_needs_consent_and_an_unknown_flag_fails_the_plan(app, databricks):
    app.bundle({"pipelines.p": {}})
    app.steps(running("pipelines.p", "--full-refresh-al"))
    app.lely("plan", code=1, error="Did you mean '--full-refresh-all'")
    app.steps(running("pipelines.p", "--full-refresh-all"))
    app.apply(code=2, error="go:pipelines.p")
    app.lely("apply", "--yes", "--allow", "go")
    assert databricks.runs == [{"resource": "pipelines.p", "args": ["--full-refresh-all"]}]


@pytest.mark.parametrize(
    ("result", "words"),
    [("SUCCESS_WITH_FAILURES", "not all of its tasks succeeded"), ("FAILED", "run failed")],
)
def test_a_job_with_failed_tasks_fails(app, result, words):
    app.bundle({"jobs.a": JOB})
    app.steps(running("jobs.a"))
    ran = app.apply("-f", "json", env={"STAND_IN_RESULT": result}, code=1)
    assert ran.json["failed"] == ["go"]
    assert words in ran.json["message"]


@pytest.mark.parametrize("resource", ["jobs.nighty", "nightly", "schemas.s"])
def test_what_cannot_run_fails_the_plan(app, resource):
    app.bundle({"jobs.nightly": JOB, "schemas.s": SCHEMA})
    app.steps(running(resource))
    error = app.lely("plan", code=1).err
    assert f"no job, pipeline or app '{resource}'" in error and "jobs.nightly" in error


def test_it_needs_a_bundle_step(app):
    app.bundle({})
    go = running("jobs.a")
    go["with"]["bundle"] = "env"
    app.steps({"uses": "env"}, go)
    assert "not a `bundle` step" in app.lely("plan", code=1).err


def test_a_tasks_output_is_readable_and_masked(app):
    app.bundle({"jobs.a": JOB}, variables={"db_password": {}})
    app.steps(running("jobs.a"))
    env = {"BUNDLE_VAR_db_password": "salt&pepper", "STAND_IN_LOGS": "3 rows\nwith salt&pepper"}
    ran = app.apply(env=env)
    assert "main: 3 rows" in ran.err and "with ***" in ran.err
    assert "pepper" not in ran.err + ran.out and "task_outputs" not in ran.err


def test_output_is_live_and_a_stop_says_that_the_run_goes_on(app, project):
    script = "echo using $DATABRICKS_TOKEN; sleep 120"
    app.bundle({"jobs.a": JOB}, experimental={"scripts": {"preinit": script}})
    app.steps(running("jobs.a"))
    with project.start("lely", "apply", "-t", "dev", "--yes") as lely:
        assert any("using ***" in line for line in lely.stderr)
        lely.send_signal(signal.SIGTERM)
        assert "goes on in the workspace" in lely.stderr.read()
        assert lely.wait() == 143
