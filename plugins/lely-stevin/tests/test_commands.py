"""The `stevin` command and the lely step: formats, exit codes and consent."""

import json

import pytest
from stevin_kit.everything import write_everything
from stevin_kit.meddling import killed_at
from stevin_kit.sites import column

from lely import testing
from stevin.model import operations as op
from stevin.step import Stevin

ID = column("id", "int")


@pytest.fixture
def stevin(project):
    return lambda *arguments, **options: project.run("stevin", *arguments, **options)


def test_a_plan_goes_through_a_file_and_every_format(site, stevin, project):
    write_everything(site)
    site.table(ID, comment="<script>alert(1)</script>", tags={"x": "</pre>```"})
    assert stevin("validate").out == "9 specs, no errors.\n"
    shown = stevin("plan", "-o", "plan.json").out
    assert "Plan: 9 add, 0 change, 0 destroy" in shown
    assert stevin("show", "plan.json").out == shown
    assert stevin("show", "plan.json", "-f", "md").out.startswith("<!-- stevin:plan:dev -->")
    assert "<script>alert" not in stevin("show", "plan.json", "-f", "html").out
    data = json.loads(project.read("plan.json"))
    assert (data["format_version"], data["summary"]["highest_risk"]) == (2, "rewrite")
    assert data["steps"][0]["sql"] == "CREATE SCHEMA IF NOT EXISTS `main`.`s` COMMENT 'Sales'"

    stevin("drift", code=2)
    stevin("apply", "plan.json")
    stevin("drift", "--deep")
    assert "Nothing was left" in stevin("apply", "plan.json").out
    assert stevin("list", "--json", "-s", "S.co*").json["objects"] == [
        {"name": "main.s.codes", "kind": "table", "exists": True}
    ]
    assert stevin("rows", "codes", "--json").json[0]["valid from"] == "2020-01-01"


def test_each_refusal_has_its_exit_code(local, stevin, project):
    local.table(ID, column("v", "int"))
    stevin("apply", code=1, error="pass --yes")
    assert not project.has("lake")
    stevin("apply", "--yes")
    local.table(ID)
    stevin("plan", "-o", "drop.json")
    stevin("apply", "drop.json", code=4, error="need consent")
    stevin("apply", "drop.json", "-t", "dev", code=1, error="its own target")
    local.table(ID, column("v", "array<int>"))
    assert "Say how, with `using:`" in stevin("apply", "--yes", code=3).err
    local.table(ID, column("v", "int", comment="New"))
    stevin("apply", "--yes")
    stevin("apply", "drop.json", "--allow-destructive", code=3, error="changed since")
    project.write("broken.json", "{")
    stevin("apply", "broken.json", code=3, error="cannot be read")
    stevin("drift", "--mistyped", code=1, error="No such option")
    stevin("plan", "-s", "nothing", code=1, error="no spec matches")


def test_an_edited_plan_file_cannot_hide_a_loss(local, stevin, project):
    local.table(ID, column("v", "int"))
    local.apply()
    local.table(ID)
    stevin("plan", "-o", "plan.json")
    project.edit("plan.json", '"destructive"', '"meta"')
    stevin("apply", "plan.json", code=4, error="need consent")
    assert len(local.live().columns) == 2


def test_the_small_commands(remote, warehouse, stevin, project):
    assert stevin("version").out == stevin("--version").out == "stevin 1.1.0\n"
    assert "targets" in stevin("schema", "project").json["properties"]
    remote.write("t.yml", {"table": "nowhere.s.t", "columns": [ID]})
    stevin("plan", code=5, error="nowhere does not exist")
    assert "keeps no history" in stevin("history", code=1).err
    remote.configure(history_schema="main.meta")
    assert "not locked" in stevin("force-unlock").out


def test_the_step_keeps_the_contract(local):
    write_everything(local)
    context = testing.context(Stevin.Options(), root=local.root)
    assert testing.check_plan(Stevin, context).outputs["tables.big"] == "main.s.big"
    testing.check_no_state(Stevin, context)
    assert all(item.deployed for item in testing.check_overview(Stevin, context).items)


def test_the_step_shows_drift_and_destroys_only_when_told(site, project):
    project.write("lely.yml", "steps: [{name: tables, uses: stevin}]")
    site.table(ID, tags={"a": "b"})
    site.table(ID, name="u")
    project.lely("apply", "-t", "dev", "--yes")
    project.lely("drift", "-t", "dev")
    site.table(ID, tags={"a": "c"})
    assert "a=b → a=c" in project.lely("drift", "-t", "dev", code=3).out
    project.lely("restore", "-t", "dev", "--yes", "--allow-destructive", code=3)
    assert site.live().tags == {"a": "b"}
    site.table(ID, tags={"a": "b"})
    site.remove("u.yml")
    project.lely("drift", "-t", "dev")
    site.write("bad.yml", "view: main.s.v")
    assert "'query' is required" in project.lely("validate", code=1).err
    site.remove("bad.yml")

    assert "destroy: true" in project.lely("destroy", "-t", "dev", "--yes", code=None).out
    assert site.live()
    project.edit("lely.yml", "stevin}", "stevin, with: {destroy: true, select: [t]}}")
    project.lely("destroy", "-t", "dev", "--yes")
    assert (site.live(), bool(site.live("u"))) == (None, True)


def test_a_step_that_cannot_be_taken_stops_lely_before_any_other(local, project):
    local.table(ID)
    local.apply()
    local.table(column("id", "array<int>"))
    project.write(
        "lely.yml",
        "steps: [{name: first, uses: run, with: {command: [touch, ran]}}, "
        "{name: tables, uses: stevin}]",
    )
    project.lely("apply", "-t", "dev", "--yes", code=2, error="`using:`")
    assert not project.has("ran")


def test_a_plan_too_large_for_the_step_s_view_keeps_its_losses_there(local, project):
    local.table(ID, column("v", "int"), name="z")
    local.apply()
    local.table(ID, name="z")
    for n in range(12):
        local.table(column("id", "int", comment="x" * 100_000), name=f"t{n}")
    project.write("lely.yml", "steps: [{name: tables, uses: stevin}]")
    plan = project.lely("plan", "-t", "dev", "-f", "json").json["steps"][0]["plan"]
    assert len(plan["changes"]) == 13
    assert plan["changes"][-1]["summary"] == "table main.s.z: drops v"
    assert plan["view"].index("DROP COLUMN") < plan["view"].index("3 more objects did not fit")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_file_as_powershell_redirects_it(local, stevin, project, encoding):
    local.table(ID)
    (project.root / "plan.json").write_text(stevin("plan", "-f", "json").out, encoding=encoding)
    stevin("apply", "plan.json")
    assert local.plan().empty


def test_a_plan_overwrites_no_spec(local, stevin):
    local.table(ID)
    assert "not overwritten" in stevin("plan", "-o", "tables/t.yml", code=2).err


def test_a_saved_plan_goes_on_after_a_stop_inside_a_table(site, project):
    project.write("lely.yml", "steps: [{name: tables, uses: stevin}]")
    site.table(ID, column("v", "int"))
    site.apply()
    site.insert("1, 12")
    site.table(ID, column("cents", "bigint", renamed_from="v", using="v * 100"), comment="Money")
    project.lely("plan", "-t", "dev", "-o", "plan.json")
    killed_at(site, op.RenameColumn, "after")

    site.run(op.SetComment("Theirs"))
    assert "did not show" in project.lely("apply", "plan.json", "--yes", code=2).err
    site.run(op.SetComment(None))
    project.lely("apply", "plan.json", "--yes")
    assert site.rows() == [(1, 1200)]
