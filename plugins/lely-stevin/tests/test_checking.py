"""`access`, `doctor`, `ui` and `verify`."""

import signal
import subprocess
from http.client import HTTPConnection
from pathlib import Path

import pytest
from lely_kit.projects import wait_until
from stevin_kit import descriptions
from stevin_kit.alterations import SqlError
from stevin_kit.everything import write_everything
from stevin_kit.sites import column, having

from lely.errors import LelyError
from stevin import api
from stevin.model import Ref
from stevin.model import operations as op

ID = column("id", "int")


def test_access_shows_each_way_to_read(site, project):
    write_everything(site)
    site.apply()
    site.backend.run(Ref("catalog", "main"), op.Grant("analysts", ("USE CATALOG",)))
    site.backend.run(Ref("schema", "main.s"), op.Grant("audit", ("ALL PRIVILEGES",)))
    found = project.run("stevin", "access", "people", "--json").json
    assert {it["principal"]: (it["through"], it["lacks"]) for it in found["readers"]} == {
        "data@example.com": (["ownership"], ["USE CATALOG", "USE SCHEMA"]),
        "analysts": (["SELECT on table main.s.people"], []),
        "engineers": (["SELECT on table main.s.people"], ["USE CATALOG", "USE SCHEMA"]),
        "audit": (["ALL PRIVILEGES on schema main.s"], ["USE CATALOG"]),
    }
    assert [it["inherited"] for it in found["grants"] if it["principal"] == "audit"] == [True]
    assert found["masks"] == [{"column": "email", "function": "main.s.hide", "using_columns": []}]
    assert found["row_filter"] == {"function": "main.s.visible", "columns": ["region"]}
    assert "analysts" in [it.principal for it in api.access(site.backend, "main.s.big").readers]
    with pytest.raises(LelyError, match=r"Did you mean 'main\.s\.people'"):
        api.access(site.backend, "main.s.peple")


def test_an_inherited_policy_is_shown_and_blocks_a_rewrite(remote, warehouse, project):
    having(remote, "int", 1)
    warehouse.sql("CREATE FUNCTION main.s.f() RETURNS BOOLEAN RETURN TRUE")
    warehouse.sql(
        "CREATE POLICY eu ON SCHEMA main.s ROW FILTER main.s.f TO `account users` EXCEPT hr "
        "FOR TABLES"
    )
    shown = project.run("stevin", "access", "main.s.t").out
    assert "policy eu: row filter on main.s by main.s.f to account users except hr" in shown
    remote.table(ID, column("v", "string"))
    plan = api.plan_from_json(api.plan_to_json(remote.plan()))
    assert plan.tables[0].facts.policies[0].excepted == ("hr",)
    assert "the policy eu" in plan.steps[0].refusal


def test_doctor_finds_the_first_thing_in_the_way(remote, warehouse, project):
    def verdicts(code):
        found = project.run("stevin", "doctor", "--json", code=code).json
        return {it["about"]: it["verdict"] for it in found if it["verdict"] != "ok"}

    remote.write("t.yml", "table: [")
    assert verdicts(1) == {"specs": "problem"}
    remote.table(ID)
    remote.configure(mode="strict")
    assert verdicts(0) == {"project": "warning", "history": "warning"}
    project.env["DATABRICKS_TOKEN"] = "dapi-not-the-right-one"
    del project.env["DATABRICKS_WAREHOUSE_ID"]
    assert "✗ connection: " in project.run("stevin", "doctor", code=1).out
    assert not warehouse.writes


def test_doctor_on_a_lakehouse(local, project):
    having(local, "int", 1)
    assert "succeeded" in project.run("stevin", "doctor").out
    local.table(ID, column("v", "array<int>"))
    assert "✗ objects: main.s.t" in project.run("stevin", "doctor", code=1).out


def test_ui_serves_the_plan_and_nothing_else(local, project):
    def ask(method, path, **headers):
        connection = HTTPConnection(address, timeout=10)
        connection.request(method, path, headers=headers)
        with connection.getresponse() as answer:
            return answer.status, answer.read().decode()

    local.table(ID, comment="<img>")
    with project.start("stevin", "ui", "--no-open", stdout=subprocess.PIPE) as server:
        try:
            address = server.stdout.readline().strip().removeprefix("http://").rstrip("/")
            status, page = ask("GET", "/")
            assert (status, "main.s.t" in page, "<img>" in page) == (200, True, False)
            others = ask("GET", "/stevin.yml"), ask("POST", "/"), ask("GET", "/", Host="other.test")
            assert [status for status, _ in others] == [404, 501, 403]
        finally:
            server.send_signal(signal.SIGINT)
        assert server.wait(20) == 0


def test_verify_tries_each_assumption_and_cleans_up(warehouse, project):
    project.env |= warehouse.env
    found = project.run("stevin", "verify", "--schema", "main", "--create-policy", "--json").json
    assert [it["name"] for it in found] == [probe.name for probe in api.PROBES]
    assert [it for it in found if it["tried"] and it["outcome"] != "held"] == []
    untried = {it["name"] for it in found if not it["tried"]}
    assert untried == {
        "unseen",
        "foreign-catalogs",
        "not-processed",
        "replace-conflicts",
        "policy-tags",
        "streaming-table",
        "materialized-view",
    }
    assert list(warehouse.engine.objects) == ["main"]


def test_verify_tells_a_difference_from_a_failure(remote, warehouse, monkeypatch):
    def intercept(sql):
        if sql.startswith(("UNDROP", "CREATE VIEW")):
            raise SqlError("[PERMISSION_DENIED]")

    warehouse.intercept, field = intercept, descriptions._field_json
    monkeypatch.setattr(descriptions, "_field_json", lambda c: field(c) | {"metadata": {}})
    found = api.verify(remote.backend, "main.scratch", slow=True, keep=True)
    assert {it.name: it.outcome for it in found if it.failed} == {
        "listed-columns": "differed",
        "undrop": "differed",
        "listed-view": "unknown",
        "alter-view": "unknown",
        "metric-view": "differed",
        "replace-conflicts": "unknown",
    }
    kept = dict(warehouse.engine.objects)
    with pytest.raises(LelyError, match=r"cannot make main\.scratch"):
        list(api.verify(remote.backend, "main.scratch"))
    assert warehouse.engine.objects == kept != {}


def test_the_docs_list_the_probes():
    """After a change to the list, paste `table` into the page."""
    table = "".join(f"| `{p.name}` | {p.area} | {p.assumed} | {p.matters} |\n" for p in api.PROBES)
    page = Path(__file__).parents[3] / "docs/reference/evidence.md"
    assert page.read_text(encoding="utf-8").endswith("|---|\n" + table), table


def test_an_interrupted_verify_still_drops_its_schema(remote, warehouse, project):
    warehouse.intercept = lambda sql: "stall" if sql.startswith("ALTER TABLE") else None
    with project.start("stevin", "verify", "--schema", "main.scratch") as running:
        try:
            wait_until(lambda: any(sql.startswith("ALTER TABLE") for sql in warehouse.statements))
        finally:
            running.send_signal(signal.SIGINT)
        assert running.wait(30) == 130
    assert list(warehouse.engine.objects) == ["main"]
