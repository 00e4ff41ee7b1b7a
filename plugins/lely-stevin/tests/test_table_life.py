"""Renames that a target missed, moves, a loader's columns, and drops."""

import subprocess

import jsonschema
import pytest
from stevin_kit.loading import errors, specs_of
from stevin_kit.sites import column, having

from lely.errors import LelyError
from stevin import api
from stevin.errors import DestructiveRefused
from stevin.model import Ref
from stevin.model import operations as op

ID = column("id", "int")


def refusal(site):
    (step,) = site.plan().steps
    return step.refusal


@pytest.mark.spark
def test_a_target_that_lags_by_two_renames_follows(site):
    site.table(ID, column("q", "int"), column("s", "struct<x:int>"), name="first")
    site.apply()
    site.insert("1, 7, named_struct('x', 2)", name="first")
    site.remove("first.yml")
    nested = {"struct": [column("z", "int", renamed_from=["y", "x"])]}
    quantity = column("quantity", "bigint", renamed_from=["qty", "q"], using="qty * 10")
    site.table(ID, quantity, column("s", nested), renamed_from=["second", "first"])
    site.apply()
    assert site.rows() == [(1, 70, {"z": 2})]
    assert site.live("first") is None


def test_two_former_names_at_once_block_the_plan(local):
    local.table(ID, column("a", "int"), column("b", "int"))
    local.table(ID, name="u")
    local.apply()
    local.table(ID, column("c", "int", renamed_from=["a", "b"]))
    assert "a, b are there, and only one can become c" in refusal(local)
    local.remove("t.yml")
    local.remove("u.yml")
    local.configure(mode="strict")
    local.table(ID, name="v", renamed_from=["t", "u"])
    assert "main.s.t, main.s.u are there" in refusal(local)
    local.table(ID, name="w", renamed_from="u")
    assert "main.s.v is renamed from main.s.u too" in errors(local)[0]


@pytest.mark.spark
def test_a_view_is_renamed(site):
    site.write("v.yml", {"view": "main.s.v", "query": "SELECT 1 AS a", "tags": {"a": "b"}})
    site.apply()
    site.write("v.yml", {"view": "main.s.w", "query": "SELECT 2 AS a", "renamed_from": "v"})
    assert [step.title for step in site.apply().ran] == ["RENAME VIEW", "REPLACE VIEW"]
    assert not site.plan().orphaned_tables
    assert "tag a" in site.shown()


def test_a_view_does_not_move(local):
    local.write("v.yml", {"view": "main.s.w", "query": "SELECT 2 AS a"})
    local.apply()
    local.write("v.yml", {"view": "main.o.w", "query": "SELECT 2 AS a", "renamed_from": "s.w"})
    assert "a view cannot move to another schema" in local.plan().steps[-1].refusal


def test_a_table_moves_to_another_schema(site):
    site.write("t.yml", {"table": "main.old.t", "columns": [ID], "seed": [{"id": 1}]})
    site.apply()
    site.configure(schemas={"main.old": "strict"})
    site.table(ID, renamed_from="old.t")
    assert "inherits the grants on main.s" in site.shown()
    site.apply()
    assert site.rows() == [(1,)]


def test_no_move_leaves_a_catalog(local):
    having(local, "int", 1)
    local.write("t.yml", {"table": "other.s.t", "columns": [ID], "renamed_from": "main.s.t"})
    assert "INSERT INTO other.s.t BY NAME" in local.plan().steps[-1].refusal


def test_no_move_leaves_a_policy_behind(remote, warehouse):
    having(remote, "int", 1)
    warehouse.sql("CREATE FUNCTION main.s.nobody() RETURNS BOOLEAN RETURN FALSE")
    warehouse.sql("CREATE POLICY p ON SCHEMA main.s ROW FILTER main.s.nobody TO `x` FOR TABLES")
    columns = [ID, column("v", "int")]
    remote.write("t.yml", {"table": "main.o.t", "columns": columns, "renamed_from": "s.t"})
    assert "a policy on main.s may protect it" in remote.plan().steps[-1].refusal


@pytest.mark.spark
def test_a_loader_s_columns_stay_through_a_rewrite(site):
    site.table(ID, column("v", "int"), column("s", "struct<a:int,b:int>"), column("more", "string"))
    site.apply()
    site.insert("1, 7, named_struct('a', 1, 'b', 2), 'x'")
    listed = (ID, column("v", "string"), column("s", "struct<a:int>"))
    site.table(*listed)
    with pytest.raises(DestructiveRefused, match=r"extra_columns: keep.*adopt.*allow-destructive"):
        site.apply()
    site.table(*listed, column("new", "int"), extra_columns="keep")
    site.apply()
    assert site.rows() == [(1, "7", {"a": 1, "b": 2}, "x", None)]
    assert "column more" in site.shown()
    site.run(op.SetComment("Drift"))
    (edit,) = api.adopt(*site.opened()).files
    assert "Drift" in edit.after
    assert "more" not in edit.after


def test_absent_drops_one_object_with_consent(site):
    function = {"function": "main.s.f", "returns": "int", "body": "1"}
    site.write("f.yml", function)
    site.table(ID, name="u")
    having(site, "int", 1)
    site.remove("u.yml")
    site.remove("f.yml")
    assert f"functions without a spec, and kept: {site.full('f')}" in site.shown()
    site.table(ID, absent=True)
    site.write("f.yml", gone := {"function": "main.s.f", "absent": True})
    jsonschema.validate(gone, api.spec_schema())
    with pytest.raises(DestructiveRefused):
        site.apply()
    dropped = site.apply(allow_destructive=True).ran
    assert {step.table for step in dropped} == {site.full("t"), site.full("f")}
    assert site.live("u")


def test_absent_drops_nothing_of_another_kind_or_owner(local):
    having(local, "int", 1)
    local.write("t.yml", {"view": "main.s.t", "absent": True})
    assert "it is a table, and the spec says view" in refusal(local)
    local.table(absent=True)
    local.backend.run(Ref("table", "main.s.t"), op.UnsetProperties(("deltaplan.managed",)))
    assert "did not make or claim it" in refusal(local)


def test_history_shows_tables_and_commit(local, project):
    def git(*args):
        who = ("-c", "user.name=a", "-c", "user.email=a@example.com")
        return subprocess.check_output(["git", *who, *args], cwd=local.root, text=True).strip()

    local.table(ID)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    local.apply()
    local.table(ID, name="u")
    local.apply()
    commit = git("rev-parse", "HEAD")
    assert [(run.commit, run.tables) for run in api.history(*local.opened()[1:])] == [
        (f"{commit}-dirty", ("main.s.u",)),
        (commit, ("main.s", "main.s.t")),
    ]
    assert f"{commit[:10]}-dirty  main.s.u" in project.run("stevin", "history").out


def test_a_misspelt_delta_property(local):
    local.table(ID, properties={"delta.enableChangeDataFeeed": "true"})
    assert "Did you mean 'delta.enableChangeDataFeed'?" in errors(local)[0]
    known = {
        "delta.APPENDONLY": "true",
        "delta.enableIcebergCompatV3": "true",
        "delta.apendOnly": None,
    }
    local.table(ID, properties={**known, "delta.somethingNew": "1"})
    (warning,) = specs_of(local).warnings
    assert warning.message == "delta.somethingNew is no Delta property that stevin knows"


def test_a_first_seed_that_was_stopped_is_recognised_by_its_values(site):
    kinds = {"n": "int", "d": "decimal(9,2)", "f": "float", "at": "timestamp", "b": "boolean"}
    row = {"n": "01", "d": "1.5", "f": "0.1", "at": "2024-01-01 10:00", "b": "yes"}
    site.table(*(column(*pair) for pair in kinds.items()), seed=[row, {**row, "d": None}])

    def stop_after_the_load(step):
        if step.title == "LOAD SEED":
            raise LelyError("stopped")

    with pytest.raises(LelyError, match="stopped"):
        api.apply(site.plan(), site.backend, observer=stop_after_the_load)
    assert "LOAD SEED" not in [step.title for step in site.plan().steps]
    site.run(op.RunSql("UPDATE main.s.t SET d = 1.5"))
    assert site.plan().is_destructive
