"""Deploying what was approved, and only that."""

import json

import pytest
from bundle_kit.app import JOB, SCHEMA, WHEEL_JOB

DYNAMIC = {"wheel": {"type": "whl", "dynamic_version": True}}
#: As saved plans hold it, for one JOB.
PAYLOAD_1 = {
    "version": 1,
    "definitions": {"jobs.a": "d4bc4de49f9ce518", "files": "44136fa355b3678a"},
}


def flags(databricks):
    (deploy,) = databricks.calls("deploy")
    return {"--plan", "--auto-approve", "--force"} & set(deploy)


def hooks(**scripts):
    return {"experimental": {"scripts": scripts}}


def test_a_plain_bundle_is_deployed_from_the_fresh_plan(app, databricks):
    app.bundle({"jobs.a": JOB})
    app.plan()
    result = app.apply("plan.json", "-f", "json").json
    assert flags(databricks) == {"--plan", "--auto-approve"}
    assert databricks.live() == {"jobs.a": JOB}
    (item,) = result["steps"][0]["overview"]["items"]
    assert (item["kind"], item["name"], item["happened"]) == ("job", "Nightly", "created")
    app.apply("plan.json")


def test_an_apply_makes_no_call_twice_over(app, databricks):
    app.deployed({"jobs.a": JOB})
    app.plan()
    databricks.calls()
    app.lely("apply", "plan.json", "--yes")
    assert [call[1] for call in databricks.calls()] == ["summary", "plan", "deploy", "summary"]


def test_files_are_uploaded_when_no_resource_changes(app, project, databricks):
    app.deployed({"jobs.a": JOB})
    project.write("app/task.py", "print(2)")
    app.apply()
    assert databricks.uploaded("files") == {"task.py": "print(2)"}


@pytest.mark.parametrize("library", [{"whl": "dist/a-1-py3-none-any.whl"}, {"jar": "lib/a.jar"}])
def test_libraries_survive_every_deploy(app, databricks, library):
    app.bundle({"jobs.a": {"tasks": [{"task_key": "main", "libraries": [library]}]}})
    for _ in range(2):
        app.apply()
        assert flags(databricks) == set()
        assert len(databricks.uploaded("libraries")) == 1


def test_a_secret_keeps_its_value(app, project, databricks):
    app.bundle({"secrets.s": {**SCHEMA, "value": "${var.v}"}}, variables={"v": {}})
    for value in ("first-value", "second-value"):
        app.plan(env={"BUNDLE_VAR_v": value})
        ran = app.apply("plan.json", env={"BUNDLE_VAR_v": value})
        assert databricks.live()["secrets.s"]["value"] == value
        assert value not in ran.out + ran.err + project.read("plan.json")


@pytest.mark.parametrize(
    ("top", "with_consent"),
    [
        ({}, {"--plan", "--auto-approve"}),
        ({"artifacts": DYNAMIC}, {"--auto-approve"}),
        ({"engine": "terraform"}, {"--auto-approve"}),
    ],
)
def test_a_loss_needs_consent(app, databricks, top, with_consent):
    app.deployed({"schemas.s": SCHEMA, "jobs.a": JOB}, **top)
    assert flags(databricks) == (with_consent if "--plan" in with_consent else set())
    app.bundle({"jobs.a": {**JOB, "name": "B"}}, **top)
    assert "app:schemas.s" in app.apply(code=2).err
    assert databricks.calls("deploy") == []
    app.apply("--allow", "app:schemas.s")
    assert flags(databricks) == with_consent
    assert databricks.live() == {"jobs.a": {**JOB, "name": "B"}}


def test_new_builds_and_fingerprints_do_not_make_a_plan_stale(app, databricks):
    run = {"job_id": "1", "lifecycle": {"triggers": {"on_bundle_deploy": True}}}
    app.bundle({"jobs.a": WHEEL_JOB, "job_runs.r": run}, artifacts=DYNAMIC)
    assert app.plan()["job_runs.r"]["action"] == "run"
    app.apply("plan.json")
    app.apply("plan.json")
    bumped = json.loads(json.dumps(WHEEL_JOB).replace("a-1-", "a-2-"))
    app.bundle({"jobs.a": bumped, "job_runs.r": run}, artifacts=DYNAMIC)
    assert "a-2+<build>-py3" in app.plan()["jobs.a"]["detail"][0]
    app.apply("plan.json")
    assert databricks.live()["jobs.a"]["tasks"][0]["libraries"] == [
        {"whl": path} for path in databricks.uploaded("libraries")
    ]
    assert app.lely("drift").code == 0


def test_an_edit_in_the_workspace_after_the_plan_is_not_overwritten(app, databricks):
    app.deployed({"jobs.a": JOB})
    app.plan()
    with databricks.by_hand() as live:
        live["jobs.a"]["name"] = "Hotfix"
    assert "did not show: update jobs.a" in app.apply("plan.json", code=2).err
    assert databricks.live()["jobs.a"]["name"] == "Hotfix"


@pytest.mark.parametrize("engine", ["direct", "terraform"])
def test_a_plan_is_held_to_fields_that_it_does_not_show(app, databricks, engine):
    job = {"jobs.a": {**JOB, "description": "${var.v}"}}
    app.bundle(job, engine=engine, variables={"v": {"default": "reviewed"}})
    app.plan()
    refused = app.apply("plan.json", env={"BUNDLE_VAR_v": "other"}, code=2)
    assert "has changed since the plan was made: jobs.a" in refused.err
    assert databricks.live() == {}


def test_a_saved_payload_is_read_only_in_a_known_version(app, project, databricks):
    def apply(payload, code):
        saved = app.saved
        saved["steps"][0]["plan"]["payload"] = payload
        project.write("plan.json", json.dumps(saved))
        return app.apply("plan.json", code=code).err

    app.bundle({"jobs.a": JOB})
    app.plan()
    assert "cannot read the plan" in apply({"version": 2, "definitions": {}}, code=2)
    assert databricks.live() == {}
    apply(PAYLOAD_1, code=0)


def test_a_deploy_that_comes_in_between_is_a_refusal(app, databricks):
    state = databricks.home / "app/dev/state.json"
    app.deployed({"jobs.a": JOB})
    newer = json.dumps({**json.loads(state.read_text()), "serial": 9})
    app.bundle({"jobs.a": JOB}, **hooks(predeploy=f"echo '{newer}' > {state}"))
    assert app.apply("-f", "json", code=2).json["errors"][0]["code"] == "stale-plan"


def test_a_loss_that_appears_during_the_deploy_is_not_approved(app, databricks):
    app.deployed({"schemas.s": SCHEMA}, artifacts=DYNAMIC)
    state = databricks.home / "app/dev/state.json"
    newer = json.loads(state.read_text()) | {"serial": 9}
    newer["nodes"]["resources.schemas.s"]["value"]["name"] = "theirs"
    live = databricks.home / "app/live.json"
    script = f"echo '{json.dumps(newer)}' > {state}; sed -i 's/\"sales\"/\"theirs\"/' {live}"
    app.bundle({"schemas.s": SCHEMA}, artifacts=DYNAMIC, **hooks(predeploy=script))
    app.apply(code=2, error="requires destructive actions")
    assert databricks.live()["schemas.s"]["name"] == "theirs"


@pytest.mark.parametrize("top", [{}, {"artifacts": DYNAMIC}])
def test_overwriting_an_edited_dashboard_needs_consent(app, project, databricks, top):
    app.deployed({"dashboards.d": {"display_name": "D"}}, **top)
    with databricks.by_hand() as live:
        live["dashboards.d"]["etag"] = "2"
    assert "app:dashboards.d" in app.apply(code=2).err
    app.apply("--allow", "app:dashboards.d")
    assert databricks.live()["dashboards.d"] == {"display_name": "D"}


def test_a_held_lock_and_a_failed_deploy_are_told_apart(app, databricks):
    app.deployed({"jobs.a": JOB})
    app.bundle({"jobs.a": JOB}, **hooks(postdeploy="echo no luck; false"))
    assert "no luck" in app.apply("-f", "json", code=1).json["message"]
    (databricks.home / "app/dev/deploy.lock").touch()
    assert "--force-lock" in app.apply(code=2).err
