"""Reading a Spark catalog, and what is refused there."""

import shutil

import pytest
from stevin_kit.everything import write_everything
from stevin_kit.sites import column

from lely.errors import LelyError
from stevin import api
from stevin.backends.spark.session import Session
from stevin.errors import BackendError
from stevin.model import Ref
from stevin.model import operations as op

ID = column("id", "int")


def refusals(plan):
    """By the last part of each object's name."""
    blocked = [step for step in plan.steps if step.blocked]
    return {
        name.rpartition(".")[2]: " ".join(step.refusal for step in blocked if step.table == name)
        for name in {step.table for step in blocked}
    }


def test_what_spark_cannot_do_is_blocked_in_the_plan(on_spark):
    write_everything(on_spark)
    on_spark.table(ID, name="a-b")
    on_spark.table(ID, name="auto", cluster_by="auto")
    on_spark.table(ID, name="relative", location="data/t")
    on_spark.table(column("v", "string collate utf8_lcase"), name="collated")
    why = refusals(on_spark.plan())
    for name, words in (
        ("people", "cannot enforce a mask"),
        ("people", "`manage: {owner: false}`"),
        ("big", "`manage: {grants: false}`"),
        ("files", "cannot make or change a volume"),
        ("a-b", "letters, digits and _"),
        ("auto", "no automatic clustering"),
        ("relative", "full path"),
        ("collated", "cannot store the type"),
    ):
        assert words in why[name]
    with pytest.raises(LelyError, match="cannot enforce"):
        on_spark.apply()
    assert on_spark.live("codes") is None


def test_the_whole_language_applies_and_imports_once_access_is_left_to_another_tool(
    on_spark, project
):
    write_everything(on_spark)
    on_spark.remove("files.yml")
    on_spark.remove("hide.yml")  # it calls a function that only Databricks has
    on_spark.write("_schema.yml", "schema: main.s\ncomment: Sales\ntags: {kind: 'secret, (a)'}")
    view = {"view": "main.s.odd", "query": "SELECT 1 AS Comment,\n  'Type: x' AS b"}
    properties = {"doc.url": "it's \\ here", "pairs": "a, b=c"}
    on_spark.write("odd.yml", view | {"comment": "Two\nLocation: lines", "properties": properties})
    on_spark.configure(manage=dict.fromkeys(("grants", "masks", "owner", "row_filters"), False))
    assert "leaves masks to another tool" in str(
        [*map(str, api.validate(*on_spark.opened()[:2]).warnings)]
    )
    on_spark.apply()

    on_spark.write("_schema.yml", "schema: main.s\ncomment: Trade\ntags: {kind: null, a: ''}")
    on_spark.write("odd.yml", view | {"query": "SELECT 2 AS n", "tags": {"token": "no"}})
    function = "CREATE FUNCTION main.s.visible() RETURNS STRUCT<a: INT> COMMENT 'c' RETURN"
    on_spark.write("visible.sql", f"{function} named_struct('a',\n  1)")
    on_spark.apply()

    shutil.rmtree(on_spark.root / "tables")
    (on_spark.root / "stevin.yml").unlink()
    imported = project.run("stevin", "import", on_spark.schema, "--spark", on_spark.address)
    assert "Wrote 7 specs" in imported.out
    assert {step.title for step in on_spark.plan().steps} == {"CLAIM ownership"}


def test_a_plan_opens_only_the_end_of_each_log_in_a_fixed_number_of_calls(
    on_spark, tmp_path, monkeypatch
):
    calls, call = [], Session.call
    monkeypatch.setattr(Session, "call", lambda *both: calls.append(1) or call(*both))

    def calls_of_a_plan():
        calls.clear()
        assert on_spark.plan().empty, on_spark.shown()
        return len(calls)

    def external(name, **properties):
        folder = tmp_path / f"a {{b,c}} [{name}]"
        properties["delta.checkpointInterval"] = "2"
        on_spark.table(
            ID, name=name, location=str(folder), cluster_by=["id"], properties=properties
        )
        return folder / "_delta_log"

    logs = [external("t")]
    on_spark.apply()
    for number in range(3):
        external("t", round=str(number))
        on_spark.apply()
    few = calls_of_a_plan()

    logs.append(external("v2", **{"delta.checkpointPolicy": "v2"}))
    on_spark.table(ID, name="managed")
    on_spark.apply()
    for number in range(2):
        on_spark.sql(f"ALTER TABLE main.s.v2 SET TBLPROPERTIES ('round' = '{number}')")
    for log in logs:
        for version in range(3):
            (log / f"{version:020}.json").write_text('{"metaData": not to be opened')
    assert calls_of_a_plan() == few


def test_other_tables_are_left_alone_and_a_lost_log_is_not_taken_for_absent(on_spark, tmp_path):
    on_spark.table(ID, location=str(tmp_path / "t"))
    on_spark.apply()
    on_spark.sql("CREATE TABLE main.s.plain (id INT) USING parquet")
    on_spark.table(ID, name="plain")
    assert "it is a parquet table" in refusals(on_spark.plan())["plain"]

    on_spark.sql("CREATE VIEW main.s.listed (x) AS SELECT 1 AS n")
    on_spark.write("listed.yml", {"view": "main.s.listed", "query": "SELECT 2 AS n"})
    assert "a list of column names" in refusals(on_spark.plan())["listed"]

    (tmp_path / "t").rename(tmp_path / "moved")
    with pytest.raises(BackendError, match="finds no Delta log"):
        on_spark.plan()
    on_spark.remove("t.yml")
    on_spark.configure(mode="strict")
    assert on_spark.plan().unmanaged_tables == (on_spark.full("t"),)


def test_the_plan_says_what_a_drop_a_rename_and_a_rewrite_would_destroy(on_spark):
    numbered = column("id", "bigint", identity="always")
    on_spark.table(numbered, column("v", "int"), column("old", "int"))
    on_spark.apply()
    on_spark.table(numbered, column("v", "int"))
    on_spark.apply(clone=True, allow_destructive=True)

    on_spark.table(numbered, column("v", "string"))
    assert "an identity that is always generated" in refusals(on_spark.plan())["t"]
    on_spark.remove("t.yml")
    on_spark.table(numbered, column("v", "int"), name="u", renamed_from="t")
    assert "which the backup" in refusals(on_spark.plan())["t"]
    on_spark.remove("u.yml")
    on_spark.table(ID, name="other")
    on_spark.configure(mode="strict")
    assert "a drop on Spark is final: it deletes the table's files, and the" in on_spark.shown()


def test_spark_3_gets_only_the_statements_that_it_has(on_spark):
    """The server is a later one, so this shows only what stevin would send."""
    on_spark.backend._is_spark_3 = True
    on_spark.table(ID, column("v", "int"))
    on_spark.apply()
    on_spark.table(ID | {"comment": "A"}, column("v", "int", comment="B"))
    on_spark.apply()
    assert [c.operation for c in on_spark.backend.commits(on_spark.full("t"), 0)] == [
        "CHANGE COLUMN"
    ] * 2

    on_spark.table(ID, column("v", "bigint"))
    on_spark.table(column("id", "bigint", identity="always"), name="numbered")
    on_spark.write("f.sql", "CREATE FUNCTION main.s.f() RETURNS INT RETURN 1")
    plan = on_spark.plan()
    assert "REPLACE TABLE" in [step.title for step in plan.steps]
    assert {name for name, why in refusals(plan).items() if "Spark 4" in why} == {"numbered", "f"}


def test_a_query_as_a_hook_is_worked_out_and_its_failure_is_one_line(on_spark):
    hook = "SELECT assert_true(id < {}, 'too many') FROM range(3)"
    on_spark.backend.run(Ref("table", on_spark.full("t")), op.RunSql(hook.format(3)))
    with pytest.raises(BackendError, match=r"^\[USER_RAISED_EXCEPTION\] too many[^\n]*$"):
        on_spark.backend.run(Ref("table", on_spark.full("t")), op.RunSql(hook.format(2)))


def test_a_catalog_that_the_server_lacks_is_named(on_spark):
    on_spark.write("t.yml", {"table": "nowhere.s.t", "columns": [ID]})
    with pytest.raises(BackendError, match="has no catalog 'nowhere'"):
        on_spark.plan()
