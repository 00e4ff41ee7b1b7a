"""A plan says what will happen, on any branch and at any time, and applies after the merge.

The tests marked `servers` need none, but start the CLI too often for the quick suite.
"""

import json
import subprocess

import pytest
from bundle_kit.app import JOB, SCHEMA, echo

STAMPED = {**JOB, "tags": {"built": "at ${bundle.git.commit}", "branch": "${var.branch}"}}
BRANCH = {"branch": {"default": "${bundle.git.branch}"}}
ANN = [{"principal": "ann", "privileges": ["SELECT"]}]


def git(app, *args):
    identity = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com"]
    subprocess.run(["git", *identity, *args], cwd=app.project.root, check=True, capture_output=True)


def commit_on(app, branch):
    app.project.write(".gitignore", "plan.json\n")
    git(app, "init", "-q")
    git(app, "checkout", "-B", branch)
    git(app, "add", "-A")
    git(app, "commit", "--allow-empty", "-m", f"On {branch}")


def differences(app, **options):
    (step,) = app.lely("drift", "-f", "json", code=None, **options).json["steps"]
    return {one["key"]: (one["cause"], *one["detail"]) for one in step["differences"]}


def test_a_pull_requests_plan_applies_after_the_merge(app, databricks):
    app.bundle({"jobs.a": {**STAMPED, "catalog": "dev"}, "jobs.same": STAMPED}, variables=BRANCH)
    commit_on(app, "main")
    app.lely("apply", "--yes")
    jobs = {"jobs.a": {**STAMPED, "catalog": "main"}, "jobs.same": STAMPED, "jobs.new": STAMPED}
    app.bundle(jobs, variables=BRANCH)
    commit_on(app, "feature")
    assert {key: change["detail"] for key, change in app.plan().items()} == {
        "jobs.a": ['~ catalog: "dev" → "main"'],  # not the branch, though it is spelled the same
        "jobs.new": [],
        "files": [],
    }
    commit_on(app, "main")
    app.apply("plan.json")
    assert databricks.live()["jobs.new"]["tags"]["branch"] == "main"

    commit_on(app, "another")
    with databricks.by_hand() as live:
        live["jobs.a"]["tags"]["branch"] = "hotfix"
    line = '~ tags.branch: "hotfix" → "${bundle.git.branch}" (changed in the workspace)'
    assert differences(app) == {"jobs.a": ("target", line)}


@pytest.mark.servers
def test_a_branch_that_replaces_a_resource_is_shown(app):
    app.bundle({"schemas.s": {**SCHEMA, "name": "${bundle.git.branch}"}})
    commit_on(app, "main")
    app.lely("apply", "--yes")
    commit_on(app, "feature")
    assert app.plan()["schemas.s"]["detail"][0] == '~ name: "main" → "feature" (needs a new one)'


@pytest.mark.servers
def test_a_bundle_for_one_branch_is_read_on_any_and_deployed_only_on_that(app, databricks):
    app.bundle({"jobs.a": JOB}, settings={"git": {"branch": "main"}})
    first = {"name": "first", "uses": "run", "with": {"command": ["touch", "../ran"]}}
    steps = [first, {"name": "app", "uses": "bundle", "with": {"path": "app"}}]
    app.project.write("lely.yml", json.dumps({"steps": steps}))
    commit_on(app, "feature")
    app.plan()
    app.apply("plan.json", code=2, error="only from the branch main, not feature")
    assert databricks.live() == {} and not app.project.has("../ran")
    commit_on(app, "main")
    app.apply("plan.json")


@pytest.mark.servers
def test_a_running_job_stops_only_the_deploy(app, databricks):
    settings, running = {"deployment": {"fail_on_active_runs": True}}, {"STAND_IN_RUNNING": "7"}
    app.deployed({"jobs.a": JOB}, settings=settings)
    app.bundle({"jobs.a": {**JOB, "name": "B"}}, settings=settings)
    assert differences(app, env=running) == {"jobs.a": ("source", '~ name: "Nightly" → "B"')}
    app.plan(env=running)
    assert "job 7 is running" in app.saved["steps"][0]["plan"]["notes"][0]
    app.apply("plan.json", env=running, code=2, error="job 7 is running")
    assert databricks.live() == {"jobs.a": JOB}
    app.apply("plan.json")


@pytest.mark.servers
def test_what_the_plan_says_of_grants_is_what_happens(app, databricks, project):
    granted = {**SCHEMA, "grants": ANN}
    app.deployed({"schemas.s": granted, "schemas.t": {**granted, "name": "t"}})
    app.bundle({"schemas.s": SCHEMA, "schemas.t": {**SCHEMA, "name": "t", "grants": []}})
    project.write("app/plan-overlay.json", json.dumps({"cli_version": "1.20.0"}))
    assert app.plan()["schemas.s"]["destructive"]  # nobody has seen what that version does
    (project.root / "app/plan-overlay.json").unlink()
    changes = app.plan()
    assert changes["schemas.s"]["detail"][1] == "= grants of ann: SELECT (stays)"
    assert "write `grants: []`" in changes["schemas.s"]["warnings"][0]
    assert changes["schemas.t"]["detail"] == ["- grants of ann: SELECT"]
    app.apply("plan.json")
    live = databricks.live()
    assert (live["schemas.s.grants"]["__embed__"], live["schemas.t.grants"]["__embed__"]) == (
        ANN,
        [],
    )


LONG = {"description": "a" + "x" * 900}


@pytest.mark.servers
@pytest.mark.parametrize(
    ("deployed", "source", "edits"),
    [
        ({}, {"timeout_seconds": 600}, [{}, {"timeout_seconds": 7200}]),
        ({"description": "a"}, {"description": "b"}, [{}, None]),
        (LONG, {"description": "b"}, [{"description": "x" * 900 + end} for end in "12"]),
    ],
    ids=["set", "removed", "beyond what is shown"],
)
def test_an_edit_to_a_field_that_the_source_changes_is_never_hidden(
    app, databricks, deployed, source, edits
):
    def edit(fields):
        with databricks.by_hand() as live:
            live["jobs.a"] = JOB if fields is None else live["jobs.a"] | fields

    app.deployed({"jobs.a": JOB | deployed})
    app.bundle({"jobs.a": JOB | source})
    edit(edits[0])
    app.plan()
    edit(edits[1])
    assert differences(app)["jobs.a"][0] == "both"
    assert app.apply("plan.json", "-f", "json", code=2).json["errors"][0]["code"] == "stale-plan"


def test_a_short_credential_is_masked_in_its_own_fields_only(app, project, databricks):
    variables = {"db_password": {}, "db": {"type": "complex", "default": {"token": "t0k"}}}
    app.deployed({"jobs.a": JOB})
    own = {"dsn": "db://me:${var.db_password}@host", "args": ["-t", "${var.db.token}"]}
    app.bundle({"jobs.a": {**JOB, **own, "catalog": "main"}}, variables=variables)
    env = {"BUNDLE_VAR_db_password": "main"}
    assert app.plan(env=env)["jobs.a"]["detail"] == [
        '+ args: ["-t", "***"]',
        '+ catalog: "main"',
        '+ dsn: "db://me:***@host"',
    ]
    app.lely("apply", "plan.json", "--yes", env=env)
    assert databricks.live()["jobs.a"]["dsn"] == "db://me:main@host"
    app.plan(env={"BUNDLE_VAR_db_password": "next"})
    assert "me:main" not in project.read("plan.json") and "me:next" not in project.read("plan.json")
    for output in ("var.db_password", "resources.jobs.a.dsn"):
        app.steps(echo(output))
        app.lely("plan", env=env, code=1, error=f"has no '{output}'")


def test_restore_is_listed_only_for_a_step_that_can_do_it(app):
    listed = app.project.lely("steps").out
    assert "bundle  can plan, apply, destroy, status\n" in listed
    assert "stevin  can plan, apply, destroy, status\n" in listed


def test_the_bundles_target_can_differ_from_lelys(app, databricks):
    app.bundle({"jobs.a": JOB}, targets={"staging": {}})
    app.steps(echo("target"), target="staging")
    assert "got staging" in app.lely("apply", "--yes").err
    assert databricks.uploaded("files", target="staging") == {}
