"""`rehearse`: the target's own steps, on empty copies."""

from stevin_kit.everything import edit, write_everything
from stevin_kit.sites import column, having, values

from stevin import api
from stevin.backends.lakehouse.backend import LakehouseBackend
from stevin.model import operations as op

ID = column("id", "int")


def rehearse(site):
    return api.rehearse(*site.opened())


def test_a_first_plan_and_a_migration_run_through_and_leave_the_target(site):
    write_everything(site)
    first = rehearse(site)
    assert first.ok, (first.failed, first.left)
    assert {it.step.kind for it in first.not_rehearsed} == {"view", "function"}
    site.apply()
    site.table(column("id", "int", nullable=False), column("v", "string"), column("old", "int"))
    site.table(ID, name="gone")
    site.table(ID, name="former")
    site.apply()
    site.configure(mode="strict")
    site.remove("gone.yml")
    site.remove("former.yml")
    site.table(column("id", "bigint"), name="later", renamed_from="former")
    site.table(
        column("key", "bigint", nullable=False, renamed_from="id"),
        column("v", "int", comment="Now a number"),
        column("w", "string", using="upper(v)"),
        constraints=[{"check": {"name": "positive", "expression": "key > 0"}}],
    )
    edit(site, "people.yml", "tier: gold", "tier: tin")
    before = site.plan()
    it = rehearse(site)
    assert it.ok, (it.failed, it.left)
    assert tuple(it.ran) == before.steps == site.plan().steps


def test_the_command_names_what_a_lakehouse_cannot_take(remote, warehouse, project):
    having(remote, "string", "'7'")
    remote.table(
        ID,
        column("v", "int"),
        column("w", "string", using="soundex(v)"),
        hooks={"after": "OPTIMIZE main.s.t"},
    )
    remote.table(ID, column("at", "geography(4326)"), name="places", tags={"a": "b"})
    writes = len(warehouse.writes)
    shown = project.run("stevin", "rehearse", "-t", "dev").out
    named = [line for line in shown.splitlines() if line.startswith("not rehearsed")]
    for step in ("REPLACE TABLE", "AFTER hook", "CREATE TABLE places", "SET TAGS"):
        assert any(step in line for line in named), shown
    assert "apply checks main.s.t for rows" in shown
    assert "the next plan is empty" in shown
    assert (len(warehouse.writes), values(remote)) == (writes, ["7"])


def test_a_plan_that_would_not_run_through_fails(local, project):
    having(local, "int", 1)
    local.table(ID, column("v", "array<int>"))
    assert "failed: 1. REFUSED" in project.run("stevin", "rehearse", code=1).out
    local.table(
        ID,
        column("v", "int", nullable=False),
        hooks={"after": "INSERT INTO main.s.t VALUES (1, NULL)"},
    )
    assert rehearse(local).failed[0].step.title == "AFTER hook"


def test_a_step_without_effect_shows_in_the_next_plan(remote, monkeypatch):
    having(remote, "int", 1, tags={"a": "b"})
    remote.table(ID, column("v", "int"), tags={"a": "c"})
    run = LakehouseBackend.run
    monkeypatch.setattr(
        LakehouseBackend, "run", lambda *args: isinstance(args[2], op.SetTags) or run(*args)
    )
    it = rehearse(remote)
    assert (it.ok, [step.title for step in it.left]) == (False, ["SET TAGS"])
