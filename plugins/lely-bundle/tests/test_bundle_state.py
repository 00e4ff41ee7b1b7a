"""Status, drift and destroy."""

import shutil
from dataclasses import replace

from bundle_kit.app import JOB, SCHEMA, App, running

from lely import testing
from lely.databricks import DatabricksCli
from lely_bundle import Bundle

OPS = [{"group_name": "ops", "level": "CAN_VIEW"}]


def causes(app):
    (step,) = app.lely("drift", "-f", "json", code=3).json["steps"]
    return {one["key"]: one["cause"] for one in step["differences"]}


def other_checkout(app):
    root = app.project.root.with_name("other")
    shutil.copytree(app.project.root, root)
    return App(replace(app.project, root=root))


def test_drift_tells_the_workspace_from_the_source(app, databricks):
    names = ["same", "source", "target", "both", "split", "missing", "both_gone", "removed"]
    jobs = {f"jobs.{name}": JOB for name in names}
    jobs["jobs.missing"] = jobs["jobs.shared"] = {**JOB, "permissions": OPS}
    jobs["jobs.follower"] = {"description": "${resources.jobs.missing.id}"}
    app.deployed(jobs)
    assert app.lely("drift", "-f", "json").json["steps"][0]["in_sync"] == len(jobs)
    with databricks.by_hand() as live:
        live["jobs.target"]["name"] = live["jobs.both"]["name"] = "By hand"
        live["jobs.split"]["description"] = "By hand"
        live["jobs.shared.permissions"]["__embed__"].append(
            {"user_name": "eve", "level": "IS_OWNER"}
        )
        del live["jobs.missing"], live["jobs.missing.permissions"], live["jobs.both_gone"]
    del jobs["jobs.removed"]
    edited = ["source", "both", "split", "both_gone", "added"]
    app.bundle(jobs | {f"jobs.{name}": {**JOB, "name": "In git"} for name in edited})
    assert causes(app) == {
        **dict.fromkeys(["jobs.source", "jobs.added", "jobs.removed"], "source"),
        **dict.fromkeys(["jobs.target", "jobs.shared", "jobs.follower"], "target"),
        **dict.fromkeys(["jobs.both", "jobs.split", "jobs.both_gone"], "both"),
        "jobs.missing": "missing",
    }
    shown = app.lely("drift", code=3).out
    assert '~ name: "By hand" → "Nightly" (changed in the workspace)' in shown
    assert '~ name: "Nightly" → "In git" (the workspace has "By hand")' in shown
    assert "- permissions of eve: IS_OWNER" in shown


def test_drift_claims_no_more_than_the_terraform_engine_says(app, databricks):
    app.deployed({"jobs.edited": JOB, "jobs.missing": JOB}, engine="terraform")
    with databricks.by_hand() as live:
        live["jobs.edited"]["name"] = "By hand"
        del live["jobs.missing"]
    app.bundle({"jobs.edited": JOB, "jobs.missing": JOB, "jobs.new": JOB}, engine="terraform")
    assert causes(app) == {
        "jobs.edited": "unknown",
        "jobs.missing": "missing",
        "jobs.new": "source",
    }


def test_restore_leaves_a_bundle_alone_since_its_files_may_have_changed(app, databricks):
    app.deployed({"jobs.a": JOB})
    with databricks.by_hand() as live:
        live["jobs.a"]["name"] = "By hand"
    databricks.calls()
    assert "cannot undo its drift" in app.lely("restore", "--yes", code=3).out
    assert databricks.calls("deploy") == []


def test_status_reads_fresh_state_and_builds_nothing(app, databricks):
    app.deployed({"jobs.a": JOB})
    other_checkout(app).deployed({"jobs.a": JOB, "sql_warehouses.w": {}})
    app.bundle({"jobs.a": JOB, "dashboards.d": {"display_name": "Sales"}})
    databricks.calls()
    items = app.lely("status", "-f", "json").json["steps"][0]["overview"]["items"]
    assert [(i["kind"], i["key"], i["name"], i["deployed"], bool(i["url"])) for i in items] == [
        ("dashboard", "dashboards.d", "Sales", False, False),
        ("job", "jobs.a", "Nightly", True, True),
        ("sql warehouse", "sql_warehouses.w", "w", True, True),
    ]
    assert [call[1] for call in databricks.calls()] == ["summary", "get-status"]


def test_destroy_shows_all_that_is_deployed_and_never_plans(app, databricks):
    app.steps(running("jobs.a"))
    app.deployed({"jobs.a": JOB})
    other_checkout(app).deployed({"jobs.a": JOB, "schemas.s": SCHEMA})
    app.bundle({"jobs.never": JOB})
    databricks.calls()
    changes = app.plan("--destroy")
    assert list(changes) == ["jobs.a", "schemas.s"]
    assert "loses every table" in changes["schemas.s"]["warnings"][0]
    assert "/.bundle/app/dev goes too" in app.saved["steps"][0]["plan"]["notes"][0]
    app.lely("destroy", "plan.json", "--yes")
    app.lely("destroy", "--yes")
    assert databricks.live() == {}
    commands = [call[1] for call in databricks.calls()]
    assert "plan" not in commands and commands.count("destroy") == 1


def test_destroy_refuses_what_was_deployed_after_its_plan(app, databricks):
    app.deployed({"jobs.a": JOB})
    app.plan("--destroy")
    other_checkout(app).deployed({"jobs.a": JOB, "schemas.s": SCHEMA})
    assert "delete schemas.s" in app.lely("destroy", "plan.json", "--yes", code=2).err
    assert len(databricks.live()) == 2


def test_status_is_true_after_another_checkout_destroys_and_deploys_again(app):
    def deployed():
        items = app.lely("status", "-f", "json").json["steps"][0]["overview"]["items"]
        return {item["key"] for item in items if item["deployed"]}

    app.deployed({"jobs.a": JOB})
    other = other_checkout(app)
    other.lely("destroy", "--yes")
    assert deployed() == set()
    assert app.plan("--destroy") == {}
    shutil.rmtree(other.project.root / "app/.databricks")
    other.deployed({"jobs.b": JOB})
    assert deployed() == {"jobs.b"}


def test_a_bundle_with_only_files_is_destroyed(app, databricks):
    app.bundle({})
    assert app.plan("--destroy") == {}
    app.lely("apply", "--yes")
    app.lely("destroy", "--yes")
    assert not (databricks.home / "app/dev").exists()


def test_a_destroy_that_did_nothing_is_no_success(app, databricks):
    app.deployed({"jobs.a": JOB})
    shutil.rmtree(databricks.home / "app/dev")
    assert "destroyed nothing" in app.lely("destroy", "--yes", code=1).err


def test_the_step_keeps_the_contract(app, project):
    def context(name):
        cli = DatabricksCli(env=project.env)
        host = project.env["DATABRICKS_HOST"]
        return testing.context(Bundle.Options(name), root=project.root, host=host, databricks=cli)

    app.bundle({"jobs.a": JOB})
    project.write("twin/databricks.yml", project.read("app/databricks.yml").replace("app", "twin"))
    assert testing.check_no_state(Bundle, context("twin"))["resources.jobs.a.id"]
    testing.check_destroy(Bundle, context("app"))
    testing.check_only_its_own(Bundle(), context("app"), context("twin"))
