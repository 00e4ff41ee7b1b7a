"""What a plan shows, and what it keeps to itself."""

import json

import pytest
from bundle_kit.app import JOB, SCHEMA, echo

TRIGGERED = {"value": {"lifecycle": {"triggers": {"on_bundle_deploy": "fingerprint"}}}}


def overlay(project, entries, **top):
    """Make the CLI print this plan."""
    plan = {f"resources.{key}": entry for key, entry in entries.items()}
    project.write("app/plan-overlay.json", json.dumps({"plan": plan, **top}))


def test_a_first_plan_creates_everything_and_changes_nothing(app, databricks):
    app.bundle({"schemas.sales": SCHEMA, "jobs.nightly": JOB})
    changes = app.plan()
    assert [(key, change["action"]) for key, change in changes.items()] == [
        ("jobs.nightly", "create"),
        ("schemas.sales", "create"),
        ("files", "run"),
    ]
    assert databricks.live() == {}


def test_fields_show_their_old_and_new_values(app):
    app.deployed({"jobs.a": {**JOB, "description": "old"}, "jobs.same": JOB})
    app.bundle({"jobs.a": {"name": "Hourly", "tags": {"team": "é"}}, "jobs.same": JOB})
    changes = app.plan()
    assert list(changes) == ["jobs.a", "files"]
    assert not changes["jobs.a"]["destructive"]
    assert changes["jobs.a"]["detail"] == [
        '- description: "old"',
        "- max_concurrent_runs: 1",
        '~ name: "Nightly" → "Hourly"',
        '+ tags.team: "é"',
    ]


@pytest.mark.parametrize(("remote", "edited"), [("ab", False), ("ba", False), ("ac", True)])
def test_a_list_with_defaults_or_in_another_order_is_no_edit(app, project, remote, edited):
    tasks = {"action": "update", "old": [{"key": "a"}, {"key": "b"}], "new": []}
    tasks["remote"] = [{"key": key, "retries": 3} for key in remote]
    app.bundle({"jobs.a": JOB})
    value = {"value": {"lifecycle": None}}
    overlay(project, {"jobs.a": {"action": "update", "changes": {"t": tasks}, "new_state": value}})
    assert ("the workspace has" in app.plan()["jobs.a"]["detail"][0]) == edited


def test_long_values_are_cut_to_where_they_differ(app):
    app.deployed({"dashboards.d": {"serialized": "x" * 9000 + "before" + "y" * 9000}})
    app.bundle({"dashboards.d": {"serialized": "x" * 9000 + "after" + "y" * 9000}})
    (line,) = app.plan()["dashboards.d"]["detail"]
    assert "xbeforey" in line and "xaftery" in line and len(line) < 700


def test_an_id_that_is_not_known_yet_is_not_shown_as_zero(app):
    def calls(job):
        task = {"task_key": "t", "run_job_task": {"job_id": f"${{resources.jobs.{job}.id}}"}}
        return {"tasks": [task]}

    app.deployed({"jobs.a": JOB, "jobs.caller": calls("a")})
    app.bundle({"jobs.a": JOB, "jobs.b": JOB, "jobs.caller": calls("b")})
    (line,) = app.plan()["jobs.caller"]["detail"]
    assert line.endswith('→ "${resources.jobs.b.id}"')


def test_each_loss_is_named(app, databricks):
    volume = {**SCHEMA, "schema_name": "raw", "name": "in"}
    kept = {"schemas.sales": SCHEMA, "volumes.v": volume, "clusters.c": {"num_workers": 1}}
    app.deployed({**kept, "pipelines.p": {}, "gadgets.g": {}, "jobs.gone": JOB})
    with databricks.by_hand() as live:
        del live["jobs.gone"]
    app.bundle(
        {
            "schemas.sales": {**SCHEMA, "name": "revenue", "lifecycle": {"prevent_destroy": True}},
            "volumes.v": {**volume, "name": "out"},
            "clusters.c": {"num_workers": 2},
        }
    )
    changes = app.plan()
    told = {
        key: " ".join(change["detail"] + change.get("warnings", []))
        for key, change in changes.items()
    }
    assert ":schemas.sales  loses every table" in app.project.lely("plan", "-t", "dev").out
    assert {key: (c["action"], c["destructive"]) for key, c in changes.items()} == {
        "clusters.c": ("update", False),
        "gadgets.g": ("delete", True),
        "jobs.gone": ("delete", True),
        "pipelines.p": ("delete", True),
        "schemas.sales": ("replace", True),
        "volumes.v": ("replace", True),
        "files": ("run", False),
    }
    assert "loses every table and volume" in told["schemas.sales"]
    assert "id: main.sales" in told["schemas.sales"]
    assert "prevent_destroy" in told["schemas.sales"]
    assert "streaming tables" in told["pipelines.p"]
    assert "whatever data it holds" in told["gadgets.g"]
    assert "loses" not in told["volumes.v"] + told["jobs.gone"]


def test_permissions_and_grants_stand_with_their_resource(app):
    def resources(level, *grants):
        listed = [{"principal": who, "privileges": ["SELECT", "USE_SCHEMA"]} for who in grants]
        job = {**JOB, "permissions": [{"group_name": "ops", "level": level}]} if level else JOB
        return {"jobs.a": job, "schemas.s": {**SCHEMA, "grants": listed}}

    app.bundle(resources("CAN_VIEW", "ann"))
    assert app.plan()["jobs.a"]["detail"] == ["+ permissions of ops: CAN_VIEW"]
    app.apply("plan.json")
    app.bundle(resources("CAN_MANAGE", "bob"))
    assert {key: change["detail"] for key, change in app.plan().items()} == {
        "jobs.a": ["~ permissions of ops: CAN_VIEW → CAN_MANAGE"],
        "schemas.s": ["- grants of ann: SELECT, USE_SCHEMA", "+ grants of bob: SELECT, USE_SCHEMA"],
        "files": [],
    }


@pytest.mark.parametrize("node", ["jobs.a", "jobs.a.permissions"])
@pytest.mark.parametrize("entry", [{"action": "teleport", "new_state": TRIGGERED}, {"more": 1}])
def test_an_unknown_action_is_destructive(app, project, node, entry):
    app.bundle({"jobs.a": JOB})
    overlay(project, {node: entry}, features=["new"])
    change = app.plan()["jobs.a"]
    assert (change["action"], change["destructive"]) == ("update", True)


@pytest.mark.parametrize(
    ("top", "words"),
    [({"plan_version": 3}, "has version 3"), ({"plan": []}, "cannot read what")],
)
def test_a_plan_that_cannot_be_read_fails(app, project, top, words):
    app.bundle({})
    overlay(project, {}, **top)
    assert words in app.lely("plan", code=1).err


def test_variables_reach_the_plan_file_only_in_a_changed_field(app, project):
    def resources(name):
        return {"jobs.a": {"name": name, "description": "${var.note}"}}

    env = {"BUNDLE_VAR_note": "for-our-eyes"}
    app.bundle(resources("A"), variables={"note": {}})
    app.plan(env=env)
    assert "for-our-eyes" not in project.read("plan.json")
    app.apply("plan.json", env=env)
    app.bundle(resources("B"), variables={"note": {}})
    assert app.plan(env=env)["jobs.a"]["detail"] == ['~ name: "A" → "B"']
    assert "for-our-eyes" not in project.read("plan.json")
    assert "for-our-eyes" in app.plan(env={"BUNDLE_VAR_note": "x"})["jobs.a"]["detail"][0]


def test_what_is_named_like_a_credential_is_not_shown(app, project, databricks):
    def write(literal, *more):
        job = {"url": "db://me:${var.db_password}@host", "env": {"API_KEY": literal}}
        job["args"] = ["--login", "${var.db_password}"]
        app.bundle({"jobs.a": {**job, "list": list(more)}}, variables={"db_password": {}})

    write("key-one")
    app.apply(env={"BUNDLE_VAR_db_password": "first-password"})
    write("key-two", {"token": "key-three"})
    env = {"BUNDLE_VAR_db_password": "second-password"}
    assert app.plan(env=env)["jobs.a"]["detail"] == [
        '~ args: *** → ["--login", "***"]',
        "~ env.API_KEY: *** → ***",
        '~ list: [] → [{"token": "***"}]',
        '~ url: *** → "db://me:***@host"',
    ]
    app.apply("plan.json", env=env)
    assert databricks.live()["jobs.a"]["url"] == "db://me:second-password@host"


def test_parameters_and_settings_that_are_named_like_a_credential_are_not_shown(app, project):
    def edit(old, new):
        return {"action": "update", "old": old, "new": new, "remote": old}

    account_key = "spark_conf['fs.azure.account.key.lake.dfs.core.windows.net']"
    paths = ["headers['x-api-key']", "parameters[name='db_password'].default", account_key]
    changes = {path: edit("old-text", "new-text") for path in paths}
    changes["env"] = edit(None, [{"name": "API_TOKEN", "value": "new-text"}])
    changes["url"] = edit(None, "db://me:from-a-complex-variable@host")
    database = {"type": "complex", "default": {"password": "from-a-complex-variable"}}
    app.bundle({"jobs.a": JOB}, variables={"database": database})
    overlay(project, {"jobs.a": {"action": "update", "changes": changes}})
    assert app.plan()["jobs.a"]["detail"] == [
        '+ env: [{"name": "API_TOKEN", "value": "***"}]',
        *(f"~ {path}: *** → ***" for path in paths),
        '+ url: "db://me:***@host"',
    ]


@pytest.mark.parametrize(
    ("path", "words"),
    [("a\0", "control character"), ("loop", "no databricks.yml"), ("a" * 999, "no databricks.yml")],
    ids=["null", "loop", "long"],
)
def test_a_path_that_cannot_be_opened_is_named(app, project, path, words):
    (project.root / "loop").symlink_to("loop")
    app.steps(path=path)
    assert words in app.lely("plan", code=1).err


def test_outputs_are_known_at_plan_or_once_deployed(app):
    volume = {**SCHEMA, "schema_name": "${resources.schemas.s.name}", "name": "raw"}
    app.bundle({"schemas.s": SCHEMA, "volumes.v": volume}, variables={"v": {"default": "1"}})
    app.steps(echo("target", "name", "var.v", "resources.volumes.v.schema_name"))
    assert "runs echo got dev app 1 sales" in app.lely("plan").out
    app.steps(echo("resources.volumes.v.id", "workspace.root_path"))
    app.plan()
    assert app.saved["steps"][1]["waits_for"] == ["app.resources.volumes.v.id"]
    assert "got main.sales.raw /Workspace/Users/" in app.apply().err


def test_the_id_of_what_is_replaced_is_withheld(app):
    app.steps(echo("resources.schemas.s.id"))
    app.deployed({"schemas.s": SCHEMA})
    app.bundle({"schemas.s": {**SCHEMA, "name": "revenue"}})
    assert "got main.revenue" in app.apply("--allow", "app:schemas.s").err
    app.bundle({})
    assert "has no 'resources.schemas.s.id'" in app.lely("plan", code=1).err


def test_a_redacted_variable_is_never_passed_on(app):
    variables = {"given": {}, "other": {"default": "x"}}
    app.bundle({"secrets.s": {**SCHEMA, "value": "v"}}, variables=variables)
    app.steps(echo("var.given"), vars={"given": "plain"})
    assert "runs echo got plain" in app.lely("plan").out
    app.steps(echo("var.other"), vars={"given": "plain"})
    assert "has no 'var.other'" in app.lely("plan", code=1).err
