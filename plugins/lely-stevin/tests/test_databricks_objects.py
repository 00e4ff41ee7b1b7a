"""Views, functions, materialized views, metric views and what pipelines own, on the stand-in."""

import pytest
from lely_kit.guides import follow
from stevin_kit.sites import Site, column
from stevin_kit.unity import USER

from lely.errors import LelyError
from stevin import api

METRICS = """\
version: 1.1
source: main.gold.orders
comment: It's the revenue
dimensions:
  - name: region
    expr: region
measures:
  - name: revenue
    expr: SUM(amount)"""
TOTALS = "SELECT region, sum(amount) AS total FROM main.gold.orders GROUP BY region"
BASE = (
    "CREATE SCHEMA main.gold",
    "CREATE FUNCTION main.gold.hide(v STRING) RETURNS STRING RETURN '***'",
    "CREATE FUNCTION main.gold.open(region STRING) RETURNS BOOLEAN RETURN region <> 'x'",
    "CREATE TABLE main.gold.orders (id INT, region STRING, amount INT)",
    "INSERT INTO main.gold.orders VALUES (1, 'eu', 5)",
)
OF_OTHER_TOOLS = (
    "CREATE STREAMING TABLE main.gold.events AS SELECT id, region FROM STREAM main.gold.orders",
    f"CREATE MATERIALIZED VIEW main.gold.piped AS {TOTALS}",
    f"CREATE VIEW main.gold.kpis WITH METRICS LANGUAGE YAML AS $$\n{METRICS}\n$$",
)
ESTATE = (
    *BASE,
    *OF_OTHER_TOOLS,
    f"GRANT MANAGE, ALL PRIVILEGES ON SCHEMA main.gold TO `{USER}`",
    "GRANT SELECT, READ METADATA ON TABLE main.gold.orders TO analysts",
    "ALTER STREAMING TABLE main.gold.events ALTER COLUMN region SET MASK main.gold.hide",
    "ALTER MATERIALIZED VIEW main.gold.piped SET ROW FILTER main.gold.open ON (region)",
    "ALTER TABLE main.gold.kpis ALTER COLUMN region SET TAGS ('pii' = 'no')",
    "GRANT SELECT ON TABLE main.gold.kpis TO analysts",
    "CREATE MATERIALIZED VIEW main.gold.totals CLUSTER BY (region) COMMENT 'By region' "
    f"TBLPROPERTIES ('team' = 'bi') SCHEDULE CRON '0 0 6 * * ?' AT TIME ZONE 'CET' "
    f"AS {TOTALS}",
    "ALTER MATERIALIZED VIEW main.gold.totals ALTER COLUMN total COMMENT 'In euros'",
    "ALTER MATERIALIZED VIEW main.gold.totals ALTER COLUMN total SET TAGS ('unit' = 'eur')",
    "GRANT REFRESH, SELECT ON TABLE main.gold.totals TO analysts",
    "CREATE MATERIALIZED VIEW main.gold.masked "
    "(id INT NOT NULL, region STRING MASK main.gold.hide, "
    "CONSTRAINT masked_pk PRIMARY KEY (id)) TRIGGER ON UPDATE AT MOST EVERY INTERVAL 5 MINUTES "
    "AS SELECT id, region FROM main.gold.orders",
    "CREATE VIEW main.gold.named (order_id COMMENT 'The key', place) WITH SCHEMA BINDING "
    "AS SELECT id, region FROM gold.orders",
    "CREATE VIEW main.gold.plain (id COMMENT 'The key') AS SELECT id FROM main.gold.orders",
    "CREATE FUNCTION main.gold.recent(days INT DEFAULT 7 COMMENT 'Back') "
    "RETURNS TABLE (id INT COMMENT 'The key') NOT DETERMINISTIC READS SQL DATA "
    "RETURN SELECT id FROM main.gold.orders WHERE id > days",
    "CREATE FUNCTION main.gold.score(n INT) RETURNS INT LANGUAGE PYTHON AS $$ return n $$",
    "CREATE VOLUME main.gold.files",
    "CREATE TABLE main.gold.frozen (id INT) USING ICEBERG",
    "CREATE TABLE main.gold.remote (id INT)",
    "CREATE TABLE main.gold.shared (id INT) USING DELTASHARING",
)


def stored(site, name):
    objects = site.warehouse.engine.objects
    return objects.get(f"main.gold.{name}") or objects.get(f"function:main.gold.{name}")


def make(site, *statements, user=USER):
    engine = site.warehouse.engine
    engine.namespace = ("main", "default")
    site.warehouse.sql_as(user, *statements)
    engine.namespace = ("workspace", "default")
    for name in ("piped", "events"):
        site.warehouse.declared_pipelines |= {stored(site, name) and stored(site, name).pipeline_id}
    if stored(site, "remote"):
        stored(site, "remote").table_type = "FOREIGN"


def titles(site):
    return [step.title for step in site.plan().steps]


def refusals(site):
    return " ".join(step.refusal or "" for step in site.plan().steps)


@pytest.fixture
def gold(remote):
    make(remote, *BASE)
    return remote


@pytest.mark.parametrize("format", ["yaml", "sql"])
def test_a_whole_estate_goes_from_import_to_an_empty_plan(remote, warehouse, project, format):
    make(remote, *ESTATE, user="platform")
    warehouse.demote()
    result = api.import_schema(*remote.opened(), "main.gold", format=format)
    assert result.skipped == {
        "function:main.gold.score": "it is a Python function",
        "main.gold.frozen": "it is an Iceberg table",
        "main.gold.remote": "it is a foreign table",
        "main.gold.shared": "it is a shared table",
    }
    specs = {path.stem: path.read_text() for path in result.written}
    made = "_schema events files hide kpis masked named open orders piped plain recent totals"
    assert sorted(specs) == made.split()
    assert "analysts" in specs["orders"] and "analysts" in specs["totals"]
    assert "SELECT" not in specs["piped"]

    assert set(titles(remote)) == {"CLAIM ownership"}
    remote.apply()
    assert "No changes" in project.run("stevin", "plan").out
    assert not [name for name in remote.plan().unmanaged_tables if "materialization" in name]


def test_the_imported_estate_can_be_made_again_elsewhere(remote, warehouse):
    make(remote, *ESTATE)
    api.import_schema(*remote.opened(), "main.gold")
    for name in ("events", "piped"):
        remote.remove(f"gold/{name}.yml")
    warehouse.sql("CREATE CATALOG test")
    Site(remote.root, warehouse, catalog="test").apply()
    objects = warehouse.engine.objects
    for name in ("totals", "masked", "named", "plain", "kpis"):
        theirs, ours = objects[f"main.gold.{name}"], objects[f"test.gold.{name}"]
        assert (ours.schedule, ours.comment, ours.grants) == (
            theirs.schedule,
            theirs.comment,
            theirs.grants,
        )
        assert [(c.name, c.comment, c.tags, bool(c.mask)) for c in ours.columns] == (
            [(c.name, c.comment, c.tags, bool(c.mask)) for c in theirs.columns]
        )
    assert objects["test.gold.named"].properties["view.catalogAndNamespace.part.0"] == "test"
    assert objects["function:test.gold.recent"].columns[0].default == "7"


@pytest.mark.parametrize("own_key", [False, True])
@pytest.mark.parametrize(
    ("name", "kind"),
    [("events", "streaming_table"), ("piped", "materialized_view"), ("kpis", "metric_view")],
)
def test_what_another_tool_defines_is_governed_through_its_own_statements(
    gold, name, kind, own_key
):
    make(gold, *OF_OTHER_TOOLS)
    owners = {} if own_key else {"main.gold.*": "a pipeline"}
    gold.configure(history_schema="main.meta", owned_elsewhere=owners)
    region = {"name": "region", "comment": "Where", "tags": {"pii": "no"}}
    spec = {
        kind if own_key else "table": f"main.gold.{name}",
        "comment": "Ours",
        "tags": {"tier": "gold"},
        "owner": "platform",
        "grants": [{"principal": "analysts", "privileges": ["select"]}],
        "columns": [region],
    }
    if kind != "metric_view":
        region["mask"] = "main.gold.hide"
        spec["columns"].append({"name": "id" if name == "events" else "total", "comment": "N"})
        spec["row_filter"] = {"function": "main.gold.open", "columns": ["region"]}
    before = stored(gold, name)
    gold.write("x.yml", spec)
    gold.apply()
    after = stored(gold, name)
    assert (after.comment, after.tags, after.owner) == ("Ours", {"tier": "gold"}, "platform")
    assert (after.query, after.properties) == (before.query, before.properties)
    assert after.protected == (kind != "metric_view")
    assert (after.find(["region"]).comment, after.grants) == ("Where", {"analysts": ("SELECT",)})


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("kpis", "it is a metric view, which takes no mask"),
        ("plain", "it is a view, which takes no mask"),
        ("remote", "it is a foreign table, of which stevin changes only"),
        ("shared", "it is a shared table"),
    ],
)
def test_what_can_take_no_mask_blocks_at_plan(remote, name, words):
    make(remote, *ESTATE)
    remote.configure(owned_elsewhere={"main.gold.*": "others"})
    masked = [{"name": "region" if name == "kpis" else "id", "mask": "main.gold.hide"}]
    remote.write("x.yml", {"table": f"main.gold.{name}", "columns": masked})
    assert words in refusals(remote)


def test_a_pipelines_materialized_view_is_neither_redefined_nor_dropped(gold):
    make(gold, *OF_OTHER_TOOLS)
    gold.write("x.yml", {"materialized_view": "main.gold.piped", "query": "SELECT 1 AS n"})
    assert "a pipeline defines it" in refusals(gold)
    gold.write("x.yml", {"materialized_view": "main.gold.piped", "absent": True})
    assert "it belongs to its pipeline" in refusals(gold)


def totals(site, **keys):
    site.write("m.yml", {"materialized_view": "main.gold.totals", "query": TOTALS, **keys})


def test_a_materialized_view_is_refreshed_in_full_only_where_it_must_be(gold, warehouse):
    totals(gold, schedule="every 1 hour")
    gold.apply()
    assert warehouse.engine.rows("main.gold.totals") == [{"region": "eu", "total": 5}]
    warehouse.sql("GRANT SELECT ON TABLE main.gold.totals TO others")

    described = {"comment": "New", "columns": [{"name": "total", "tags": {"a": "b"}}]}
    for schedule, printed in [
        ("cron '0 0 6 * * ?' at time zone 'Europe/Oslo'", "CRON '0 0 6 * * ?' AT TIME ZONE 'Eur"),
        ("manual", "None"),
        ("trigger on update at most every 2 minutes", "TRIGGER ON UPDATE AT MOST EVERY INTERVAL 1"),
    ]:
        totals(gold, schedule=schedule, **described)
        assert "full refresh" not in gold.shown()
        gold.apply()
        assert str(stored(gold, "totals").schedule).startswith(printed)

    for keys in ({"cluster_by": ["region"]}, {"query": f"{TOTALS} HAVING total > 1"}):
        totals(gold, **keys, properties={"team": "bi"})
        assert "a full refresh" in gold.shown()
        gold.apply()
    view = stored(gold, "totals")
    assert (view.grants, view.columns[1].tags) == ({"others": ("SELECT",)}, {"a": "b"})
    assert view.schedule.startswith("TRIGGER")

    totals(gold, partitioned_by=["region"])
    assert "cannot change the partitioning" in refusals(gold)
    totals(gold, absent=True)
    gold.apply(allow_destructive=True)
    assert not stored(gold, "totals")


@pytest.mark.parametrize("stop_at", ["CREATE OR REPLACE", "SET TAGS", "GRANT"])
def test_a_saved_plan_finishes_a_replace_that_was_stopped(gold, warehouse, stop_at):
    keys = {"tags": {"a": "b"}, "grants": [{"principal": "bi", "privileges": ["select"]}]}
    totals(gold, **keys)
    gold.apply()
    assert not any(diff.unmanaged for diff in gold.plan().tables)
    totals(gold, query=f"{TOTALS} HAVING total > 1", **keys)
    plan = gold.plan()
    warehouse.intercept = lambda sql: "lose" if stop_at in sql else None
    with pytest.raises(LelyError, match="not known whether the statement ran"):
        gold.apply(plan)
    warehouse.intercept = lambda sql: None
    gold.apply(plan)
    assert sum("CREATE OR REPLACE" in sql for sql in warehouse.writes) == 1


def test_a_new_query_never_takes_a_mask_off_a_materialized_view(gold, warehouse):
    totals(gold)
    gold.apply()
    warehouse.sql(
        "ALTER MATERIALIZED VIEW main.gold.totals ALTER COLUMN region SET MASK main.gold.hide"
    )
    query = f"{TOTALS} HAVING total > 1"
    totals(gold, query=query)
    assert "List every column, with its type" in refusals(gold)
    totals(gold, query=query, columns=[column("place", "string"), column("total", "bigint")])
    assert gold.plan().is_destructive
    totals(gold, query=query, columns=[column("region", "string"), column("total", "bigint")])
    gold.apply()
    assert stored(gold, "totals").columns[0].mask.function == "main.gold.hide"


def test_drift_in_the_new_kinds_is_seen_and_adopted(gold, warehouse, project):
    gold.write(
        "m.sql",
        f"CREATE MATERIALIZED VIEW main.gold.totals SCHEDULE REFRESH EVERY 2 DAYS AS {TOTALS};\n",
    )
    gold.write("k.yml", {"metric_view": "main.gold.kpis", "definition": METRICS})
    gold.apply()
    relaid = METRICS.replace("\n  ", "\n").replace("expr: region", 'expr: "region"')
    warehouse.sql(f"ALTER VIEW main.gold.kpis AS $$\n{relaid}\n$$")
    assert gold.plan().empty

    warehouse.sql(f"ALTER VIEW main.gold.kpis AS $$\n{METRICS.replace('SUM', 'AVG')}\n$$")
    warehouse.sql("ALTER MATERIALIZED VIEW main.gold.totals ALTER SCHEDULE EVERY 3 HOURS")
    assert titles(gold) == ["REPLACE METRIC VIEW", "SET SCHEDULE"]
    project.run("stevin", "adopt")
    assert gold.plan().empty
    assert "AVG" in project.read("tables/k.yml") and "EVERY 3 HOURS" in project.read("tables/m.sql")


def test_a_new_definition_keeps_the_tags_of_a_metric_views_columns(gold, warehouse):
    commented = METRICS.replace("expr: region", "expr: region\n    comment: Old")
    gold.write("k.yml", {"metric_view": "main.gold.kpis", "definition": commented})
    gold.apply()
    warehouse.sql("ALTER TABLE main.gold.kpis ALTER COLUMN region SET TAGS ('pii' = 'no')")
    gold.write(
        "k.yml", {"metric_view": "main.gold.kpis", "definition": commented.replace("Old", "New")}
    )
    assert "- revenue" not in gold.shown()
    gold.apply()
    region = stored(gold, "kpis").columns[0]
    assert (region.comment, region.tags) == ("New", {"pii": "no"})


def test_a_new_query_keeps_a_views_list_comments_binding_catalog_and_access(gold, warehouse):
    make(
        gold,
        "CREATE VIEW main.gold.v (order_id COMMENT 'The key') WITH SCHEMA BINDING "
        "TBLPROPERTIES ('team' = 'bi') AS SELECT id FROM gold.orders",
        "CREATE VIEW main.gold.w (id COMMENT 'The key', region COMMENT 'Gone') WITH SCHEMA BINDING "
        "AS SELECT id, region FROM gold.orders",
        *(f"GRANT SELECT ON TABLE main.gold.{name} TO others" for name in "vw"),
        *(f"ALTER VIEW main.gold.{name} SET TAGS ('a' = 'b')" for name in "vw"),
        "ALTER TABLE main.gold.v ALTER COLUMN order_id SET TAGS ('pii' = 'no')",
        "ALTER TABLE main.gold.w ALTER COLUMN id SET TAGS ('pii' = 'no')",
        user="platform",
    )
    query = "SELECT id FROM gold.orders WHERE id > 0"
    gold.write("w.yml", {"view": "main.gold.w", "query": query})
    gold.write("v.yml", {"view": "main.gold.v", "query": query})
    assert "it has the column list (order_id)" in refusals(gold)

    gold.write("v.yml", {"view": "main.gold.v", "query": query, "column_names": ["order_id"]})
    gold.apply()
    for name, key in (("v", "order_id"), ("w", "id")):
        view = stored(gold, name)
        (only,) = view.columns
        assert (only.name, only.comment, only.tags) == (key, "The key", {"pii": "no"})
        assert (view.owner, view.tags, list(view.grants)) == ("platform", {"a": "b"}, ["others"])
        assert view.properties["view.schemaMode"] == "BINDING"
        assert warehouse.sql(f"SELECT * FROM main.gold.{name}") == [{key: 1}]
    assert stored(gold, "v").properties["team"] == "bi"

    gold.write("v.yml", {"view": "main.gold.v", "query": query, "column_names": []})
    gold.apply()
    assert stored(gold, "v").columns[0].name == "id"


def test_a_column_that_a_view_lacks_blocks_at_plan(gold):
    spec = {"view": "main.gold.v", "query": "SELECT * FROM main.gold.orders"}
    gold.write("v.yml", spec)
    gold.apply()
    gold.write("v.yml", spec | {"columns": [{"name": "regio", "comment": "Where"}]})
    assert "it has no column regio" in refusals(gold)


@pytest.mark.parametrize("backend", ["local", "remote"])
def test_sql_specs_keep_the_clauses_of_views_and_functions(request, backend):
    site = request.getfixturevalue(backend)
    site.table(column("id", "int"))
    site.write(
        "all.sql",
        """
        CREATE VIEW main.s.v (key COMMENT 'The key') WITH SCHEMA TYPE EVOLUTION
        AS SELECT id FROM main.s.t;
        SET TAG ON COLUMN main.s.v.key pii = no;
        CREATE FUNCTION main.s.inferred(n INT DEFAULT 1) DETERMINISTIC RETURN n + 1;
        CREATE FUNCTION main.s.keys() RETURNS TABLE (id INT) RETURN SELECT id FROM main.s.t;
        """,
    )
    site.apply()
    assert site.plan().in_sync == 4


def test_a_lakehouse_refuses_the_kinds_that_it_lacks(local):
    totals(local)
    local.write("k.yml", {"metric_view": "main.gold.kpis", "definition": METRICS})
    assert "can have no materialized view" in refusals(local)
    assert "can have no metric view" in refusals(local)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("materialized_view: a.b.c\nquery: SELECT 1\nschedule: every 80 hours", "1 to 72 hours"),
        ("materialized_view: a.b.c\nquery: SELECT 1\nschedule: cron '0 6 * * *'", "six fields"),
        ("materialized_view: a.b.c\nschedule: every 1 day", "a pipeline or dbt defines it"),
        (
            "materialized_view: a.b.c\nquery: SELECT 1\ncolumns: [{name: a, mask: a.b.f}]",
            "its type",
        ),
        ("metric_view: a.b.c\ndefinition: 'version: 1.1'", "has no `source`"),
        ("metric_view: a.b.c\ndefinition: 'a: $$ DROP'", "cannot hold"),
        ("view: a.b.c\nquery: SELECT 1 AS a\ncolumn_names: [a, b]", "the query gives 1 column"),
        ("CREATE FUNCTION a.b.f() RETURNS INT LANGUAGE PYTHON AS $$ $$", "this is in Python"),
        ("CREATE FUNCTION a.b.f(a INT DEFAULT 1, b INT) RETURN a", "each needs one"),
        ("CREATE MATERIALIZED VIEW a.b.c (CONSTRAINT e EXPECT (a)) AS SELECT 1", "expectation"),
    ],
)
def test_a_bad_definition_is_named(local, spec, words):
    local.write("x.sql" if spec.startswith("CREATE") else "x.yml", spec)
    with pytest.raises(LelyError, match=words):
        local.plan()


@pytest.mark.servers  # slow
def test_the_tutorial_runs(project, warehouse):
    project.env |= warehouse.env
    follow("tutorials/databricks.md", project)
    assert warehouse.engine.objects["main.shop.daily"].schedule == "EVERY 1 DAYS"


def test_the_examples_in_the_reference_apply(gold, project):
    make(gold, OF_OTHER_TOOLS[0])
    follow("reference/views-and-functions.md", project)
    gold.apply()
    assert gold.plan().in_sync == 5
