"""What a plan says of the views, functions, masks and dbt nodes that read what it changes."""

import json
import sys

import pytest
from stevin_kit.review import HIDE, ID, assert_shown
from stevin_kit.sites import T, column, having

from lely.errors import LelyError
from stevin import api
from stevin.errors import DestructiveRefused, StalePlan
from stevin.model import View
from stevin.model.operations import Create, Redefine
from stevin.model.relations import Schema

RENAMED = column("w", "int", renamed_from="v")


def view(site, name, query):
    site.write(f"{name}.yml", {"view": f"main.s.{name}", "query": query})


def foreign_view(site, name, query):
    """One without a spec."""
    backend, made = site.backend, View(name=name, query=query)
    if made.ref.parent != "main.s":
        backend.run((schema := Schema(name=made.ref.parent)).ref, Create(schema))
    backend.run(made.ref, Create(made))


def impacts(plan):
    return {
        (diff.key, impact.reader): impact.effect for diff in plan.tables for impact in diff.impacts
    }


def effects(site):
    return {reader.removeprefix("main.s."): e for (_, reader), e in impacts(site.plan()).items()}


def refreshed(plan):
    return [step.key for step in plan.steps if isinstance(step.operation, Redefine)]


def test_a_rename_names_what_breaks_through_a_chain_and_needs_consent(local):
    view(local, "everything", f"SELECT * FROM {T}")
    view(local, "totals", "SELECT sum(v) AS total FROM main.s.everything")
    view(local, "report", "SELECT total FROM main.s.totals")
    view(local, "ids", "SELECT id FROM main.s.everything")
    local.write("f.yml", {**HIDE, "function": "main.s.f", "body": f"(SELECT max(v) FROM {T})"})
    having(local, "int", "1")
    local.table(ID, RENAMED)
    assert effects(local) == {
        "everything": "output changes",
        "totals": "breaks",
        "report": "breaks",
        "f": "breaks",
    }
    assert_shown(
        local,
        r"view main.s.totals \[breaks\], through main.s.everything: there is no column v",
        r"function main.s.f \[breaks\]",
        "it loses v, it gains w; stevin makes it anew",
        "To consent: --allow",
        never=["safe"],
    )
    with pytest.raises(DestructiveRefused, match="RENAME COLUMN"):
        local.apply()
    local.apply(allow_destructive=True)


def test_a_reader_that_the_plan_repairs_or_that_reads_another_table_is_not_reported(site):
    site.write("bronze.yml", {"table": "main.bronze.t", "columns": [ID, column("v", "int")]})
    view(site, "other", "SELECT v FROM main.bronze.t")
    view(site, "repaired", f"SELECT v FROM {T}")
    view(site, "above", "SELECT v FROM main.s.repaired")
    having(site, "int", "1")
    site.table(ID, RENAMED)
    view(site, "repaired", f"SELECT w AS v FROM {T}")
    assert effects(site) == {}
    site.apply()


def test_an_edited_view_that_still_reads_the_old_column_breaks(local):
    view(local, "edited", f"SELECT v FROM {T}")
    having(local, "int", "1")
    local.table(ID, RENAMED)
    view(local, "edited", f"SELECT v FROM {T} WHERE id > 0")
    view(local, "new", f"SELECT v FROM {T}")
    assert effects(local) == {"edited": "breaks", "new": "breaks"}


def test_a_star_view_of_ours_is_made_anew_after_its_table(site):
    view(site, "everything", f"SELECT * FROM {T}")
    view(site, "again", "SELECT * FROM main.s.everything")
    view(site, "ids", f"SELECT id FROM {T}")
    having(site, "int", "1")
    site.table(ID, RENAMED)
    plan = site.plan()
    assert not plan.is_destructive
    assert sorted(refreshed(plan)) == ["main.s.again", "main.s.everything"]
    waves = {step.key: step.wave for step in plan.steps if not step.bookkeeping}
    assert waves[T] < waves["main.s.everything"] < waves["main.s.again"]
    assert len(site.apply(plan).ran) == len(plan.steps)


def test_a_run_that_stops_after_the_table_still_makes_the_view_anew(local):
    view(local, "everything", f"SELECT * FROM {T}")
    having(local, "int", "1")
    local.table(ID, RENAMED)
    plan = local.plan()

    def stop(step):
        if step.title == "RENAME COLUMN":
            raise LelyError("stopped")

    with pytest.raises(LelyError, match="stopped"):
        api.apply(plan, local.backend, observer=stop)
    assert refreshed(local.plan()) == ["main.s.everything"]
    assert "REPLACE VIEW" in [step.title for step in local.apply(plan).ran]


def test_views_without_a_spec_are_found_in_any_schema(site):
    having(site, "int", "1")
    foreign_view(site, "main.s.star", f"SELECT * FROM {T}")
    foreign_view(site, "main.bi.named", f"SELECT v FROM {T}")
    foreign_view(site, "main.s.ids", f"SELECT id FROM {T}")
    site.table(ID, RENAMED)
    assert effects(site) == {"star": "breaks", "main.bi.named": "breaks"}
    site.table(ID, column("v", "bigint"))
    assert effects(site) == {"star": "output changes", "main.bi.named": "output changes"}


def test_a_saved_plan_does_not_break_a_view_that_was_made_since(local):
    having(local, "int", "1")
    local.table(ID, RENAMED)
    plan = local.plan()
    foreign_view(local, "main.s.late", f"SELECT v FROM {T}")
    with pytest.raises(StalePlan, match="changed since"):
        api.apply(plan, local.backend, allow_destructive=True)


@pytest.mark.parametrize("how", ["rename", "drop"])
def test_a_table_that_goes_breaks_its_readers(local, how):
    local.configure(mode="strict")
    view(local, "counted", f"SELECT count(*) AS n FROM {T}")
    having(local, "int", "1")
    local.remove("t.yml")
    if how == "rename":
        local.table(ID, column("v", "int"), name="u", renamed_from=T)
    assert_shown(local, r"view main.s.counted \[breaks\]: there is no table main.s.t any more")


def test_each_break_is_put_on_the_table_that_causes_it(local):
    local.table(ID, column("x", "int"), name="u")
    view(local, "joined", f"SELECT v FROM {T} JOIN main.s.u USING (id)")
    having(local, "int", "1")
    local.table(ID, column("y", "int", renamed_from="x"), name="u")
    local.table(column("id", "bigint"), RENAMED)
    plan = local.plan()
    assert impacts(plan) == {(T, "main.s.joined"): "breaks"}
    blamed = [(step.key, step.title) for step in plan.steps if step.risk == "destructive"]
    assert blamed == [(T, "RENAME COLUMN")]


def test_a_view_that_loses_a_column_and_a_function_that_changes_break_their_readers(local):
    local.write("hide.yml", HIDE)
    local.table(ID, column("v", "string", mask="main.s.hide"))
    view(local, "base", f"SELECT id, v FROM {T}")
    view(local, "top", "SELECT v FROM main.s.base")
    view(local, "calls", "SELECT main.s.hide('a') AS a")
    local.apply()
    view(local, "base", f"SELECT id FROM {T}")
    local.write("hide.yml", {**HIDE, "parameters": [*HIDE["parameters"], column("y", "int")]})
    assert effects(local) == {"top": "breaks", "calls": "breaks", "t.v": "breaks"}


def test_a_column_list_and_a_default_argument_keep_readers_working(local):
    local.write("listed.sql", f"CREATE VIEW main.s.listed (a, b) AS SELECT * FROM {T}")
    local.write("hide.yml", HIDE)
    view(local, "top", "SELECT b, main.s.hide('x') AS hidden FROM main.s.listed")
    having(local, "int", "1")
    local.table(ID, RENAMED)
    assert effects(local) == {"listed": "output changes"}
    local.table(ID)
    assert effects(local) == {"listed": "breaks", "top": "breaks"}
    local.table(ID, column("v", "int"))
    added = column("y", "int", default="1")
    local.write("hide.yml", {**HIDE, "parameters": [*HIDE["parameters"], added]})
    assert effects(local) == {"top": "may be affected"}


def test_a_materialized_view_is_a_reader_and_has_readers(remote):
    def materialized(columns):
        spec = {"materialized_view": "main.s.m", "query": f"SELECT {columns} FROM {T}"}
        remote.write("m.yml", spec)

    materialized("id, v")
    view(remote, "top", "SELECT v FROM main.s.m")
    assert "SELECT id, v FROM main.s.t" in remote.shown()
    having(remote, "int", "1")
    remote.table(ID, RENAMED)
    assert effects(remote) == {"m": "breaks", "top": "breaks"}
    materialized("id, w")
    assert impacts(remote.plan()) == {("main.s.m", "main.s.top"): "breaks"}


def test_lineage_names_jobs_and_dashboards_or_says_that_it_cannot_be_read(remote, warehouse):
    having(remote, "int", "1")
    remote.table(ID, RENAMED)
    warehouse.lineage[T] = [
        {"jobInfos": [{"job_id": 42}], "dashboardV3Infos": [{"dashboard_id": "d1"}]}
    ]
    assert effects(remote) == {"42": "may be affected", "d1": "may be affected"}
    assert "job 42 [may be affected]: it has read main.s.t" in remote.shown()
    warehouse.lineage = None
    assert remote.shown().count("jobs, pipelines and dashboards were not checked") == 1
    remote.apply()


def node(kind, name, *parents, **more):
    fields = {"resource_type": kind, "name": name, "database": "main", "schema": "marts"}
    return {**fields, "depends_on": {"nodes": list(parents)}, **more}


def with_dbt(site):
    source, staged = "source.p.shop.t", "model.p.staged"
    models = {
        "staged": node("model", "staged", source, raw_code=(
            "{{ config(materialized='view') }} {# all #} select * from {{ source('shop', 't') }}"
        )),
        "revenue": node("model", "revenue", staged, compiled_code=(
            "with s as (select * from `main`.`marts`.`staged`) select sum(v) as total from s"
        )),
        "ids": node("model", "ids", staged, raw_code='select id from {{ref("staged")}}'),
        "macro": node("model", "macro", source, raw_code="{{ star(source('shop', 't')) }}"),
        "apart": node("model", "apart", raw_code="select 1 as v"),
    }  # fmt: skip
    manifest = {
        "nodes": {f"model.p.{name}": model for name, model in models.items()},
        "sources": {source: node("source", "t", schema="s", source_name="shop", identifier="t")},
        "exposures": {"exposure.p.board": node("exposure", "board", "model.p.revenue")},
    }
    (site.root / "manifest.json").write_text(json.dumps(manifest))
    site.configure(dbt={"manifest": "manifest.json"})


def test_dbt_models_sources_and_exposures_are_named(local):
    with_dbt(local)
    having(local, "int", "1")
    local.table(ID, RENAMED)
    assert effects(local) == {
        "shop.t": "output changes",
        "staged": "output changes",
        "revenue": "breaks",
        "board": "breaks",
        "macro": "may be affected",
    }
    assert_shown(local, r"dbt model revenue \[breaks\], through staged", "dbt exposure board")


def test_a_view_that_dbt_has_made_is_judged_by_the_manifest_also_at_apply(local):
    with_dbt(local)
    having(local, "int", "1")
    foreign_view(local, "main.marts.staged", f"SELECT * FROM {T}")
    local.table(ID, RENAMED)
    assert effects(local)["staged"] == "output changes"
    local.apply(allow_destructive=True)


def test_a_plan_that_takes_nothing_away_does_not_load_sqlglot(local, project):
    view(local, "everything", f"SELECT * FROM {T}")
    having(local, "int", "1")
    local.table(ID, column("v", "int"), column("added", "int"))
    assert (
        "sqlglot" not in project.run(sys.executable, "-X", "importtime", "-m", "stevin", "plan").err
    )


def test_the_impact_command(local, project):
    local.table(ID, column("v", "struct<a:int,b:int>"))
    view(local, "everything", f"SELECT * FROM {T}")
    view(local, "field", "SELECT v.a FROM main.s.everything")
    local.apply()
    assert project.run("stevin", "impact", "t.v.a").out.splitlines() == [
        "Dropping main.s.t.v.a would reach 2 readers:",
        "  ≠ view main.s.everything [output changes]: v becomes struct<b:int>; "
        "stevin makes it anew",
        "  ✗ view main.s.field [breaks], through main.s.everything: "
        "main.s.everything.v has no field a",
    ]
    answer = project.run("stevin", "impact", "MAIN.s.t", "--json").json
    assert [one["effect"] for one in answer["impacts"]] == ["breaks", "breaks"]

    def readers(name):
        return [impact.reader for impact in api.impact(*local.opened(), name).impacts]

    assert readers("s.t.v.b") == readers("t.id") == ["main.s.everything"]
    assert readers("everything.v") == ["main.s.field"]
    assert readers("everything.id") == readers("field") == []
    for name, words in [
        ("t.idd", "has no column idd"),
        ("everything.idd", "has no column idd"),
        ("nothing", "names no table"),
        ("main.elsewhere.t", "names no table"),
        ("", "names no table"),
    ]:
        with pytest.raises(LelyError, match=words):
            readers(name)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        (f"SELECT id,, v FROM {T} WHERE", "its query cannot be parsed"),
        (f"SELECT nope FROM {T}", "there is no column nope"),
        ("SELECT nope FROM main.s.everything", "there is no column nope"),
        (f"SELECT t.v.x FROM {T}", "main.s.t.v has no field x"),
        ("SELECT nope FROM main.s.no_spec", None),
        ("SELECT nope FROM main.s.everything, main.s.no_spec", None),
    ],
)
def test_validate_checks_views(local, query, words):
    local.table(ID, column("v", "int"))
    view(local, "everything", f"SELECT * FROM {T}")
    view(local, "checked", query)
    project, target, _ = local.opened()
    if not words:
        assert len(api.validate(project, target).loaded) == 3
        return
    with pytest.raises(LelyError, match=words) as refused:
        api.validate(project, target)
    assert "checked.yml:2" in str(refused.value.problems[0].place)


def test_spark_agrees_on_which_views_survive(spark, spark_address, spark_schema, project):
    name = f"spark_catalog.{spark_schema}"
    project.write("stevin.yml", f"targets: {{dev: {{spark: '{spark_address}'}}}}")
    project.write("tables/ours.sql", f"CREATE VIEW {name}.ours AS SELECT * FROM {name}.t")
    columns = (
        "[{name: id, type: int}, {name: s, type: 'struct<a:int,b:int>'}, {name: v, type: int}]"
    )
    project.write("tables/t.yml", f"table: {name}.t\ncolumns: {columns}")
    loaded = api.Project.load(project.root / "stevin.yml")
    opened = loaded, loaded.target(), api.connect(loaded, loaded.target())
    api.apply(api.plan(*opened), opened[2])
    queries = {"star": "*", "named": "v", "ids": "id", "whole": "s", "field": "s.a"}
    for short, selected in queries.items():
        spark.sql(f"CREATE VIEW {name}.{short} AS SELECT {selected} FROM {name}.t")
    project.edit("tables/t.yml", "name: v, type: int", "name: w, type: int, renamed_from: v")
    project.edit("tables/t.yml", ",b:int", "")
    plan = api.plan(*opened)
    api.apply(plan, opened[2], allow_destructive=True)

    def survives(short):
        from stevin_kit.tpcds import analysed

        return analysed(spark, f"SELECT * FROM {name}.{short}") is not None

    broken = {reader for (_, reader), effect in impacts(plan).items() if effect == "breaks"}
    assert broken == {f"{name}.{short}" for short in queries if not survives(short)}
    assert len(broken) == 3
    assert spark.table(f"{name}.ours").columns == ["id", "s", "w"]
    assert api.plan(*opened).empty
