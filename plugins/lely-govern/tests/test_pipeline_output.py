"""Materialized views, streaming tables, metric views, and what else a real gold schema holds."""

import pytest
from govern_kit.estates import category, role
from stevin_kit.unity import USER

from stevin.model import Catalog, Schema

METRICS = "version: 1.1\nsource: sales.gold.people\ndimensions: [{name: email, expr: email}]"
QUERY = "SELECT id, email FROM sales.gold.people"


@pytest.fixture
def gold(remote):
    remote.create(Catalog(name="sales"), Schema(name="sales.gold"), Schema(name="sales.raw"))
    remote.table("sales.gold.people", id="int", email="string")
    return remote


def test_globs_reach_each_kind_and_pass_over_a_pipelines_own_tables(gold):
    gold.account.sql_as(
        "pipelines",
        f"CREATE MATERIALIZED VIEW sales.gold.daily AS {QUERY}",
        "CREATE STREAMING TABLE sales.gold.events AS SELECT email FROM STREAM sales.gold.people",
        f"CREATE VIEW sales.gold.kpis WITH METRICS LANGUAGE YAML AS $${METRICS}$$",
        f"GRANT MANAGE ON SCHEMA sales.gold TO `{USER}`",
    )
    gold.account.demote()
    gold.rbac(role("reader", "table gold.* SELECT"), analysts="reader")
    gold.taxonomy(category("pii", "redact", "email"))
    gold.apply()

    tables = [it for it in gold.account.engine.objects.values() if it.parent == "sales.gold"]
    marked = {
        table.name.rpartition(".")[2]: (bool(table.grants), bool(email.tags), bool(email.mask))
        for table in tables
        if table.table_type and (email := table.find(["email"])) and (table.grants or email.tags)
    }
    assert marked == {
        **dict.fromkeys(("people", "daily", "events"), (True, True, True)),
        "kpis": (True, True, False),
    }
    assert len([table for table in tables if table.table_type]) == 8


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("ALTER TABLE sales.gold.people ADD CONSTRAINT c CHECK (id > 0)", "no check"),
        ("CREATE TABLE sales.gold.s (email STRING) USING DELTASHARING", "shared table"),
    ],
)
def test_what_databricks_would_refuse_blocks_before_any_step(gold, statement, words):
    gold.account.sql(statement)
    gold.rbac(role("reader", "table gold.* SELECT"), analysts="reader")
    gold.taxonomy(category("pii", "redact", "email"))
    gold.account.statements.clear()
    assert words in gold.refused()
    assert gold.account.writes == []


@pytest.mark.servers  # slow
def test_a_schema_that_may_not_be_listed_stops_only_what_would_expose_it(gold):
    gold.account.sql_as(
        "hr",
        "CREATE SCHEMA sales.closed",
        "CREATE TABLE sales.closed.staff (email STRING)",
        f"GRANT MANAGE ON SCHEMA sales.closed TO `{USER}`",
    )
    gold.rbac(role("reader", "table *.* SELECT"), analysts="reader")
    gold.apply()
    gold.account.demote()
    gold.taxonomy(category("pii", "redact", "email"))
    assert "the tables of sales.closed cannot be listed" in gold.lely("plan").out
    gold.apply()
    assert gold.masks("sales.gold.people")
    (state,) = (gold.project.root / ".lely/state").glob("*.json")
    assert "sales.closed.staff" in state.read_text()

    gold.rbac(role("reader", "schema * SELECT"), analysts="reader")
    assert "the tables of sales.closed cannot be listed" in gold.refused()


@pytest.mark.servers  # slow
def test_a_new_materialized_view_is_never_there_without_its_mask(gold):
    gold.link()
    gold.taxonomy(category("pii", "redact", "email"))
    spec = {"materialized_view": "sales.gold.daily", "query": QUERY}
    gold.write("tables/daily.yml", spec)
    assert "must list every column, with its type" in gold.refused()

    columns = [{"name": "id", "type": "int"}, {"name": "email", "type": "string"}]
    gold.write("tables/daily.yml", spec | {"columns": columns})
    ids = {"materialized_view": "sales.gold.ids", "query": "SELECT id FROM sales.gold.people"}
    gold.write("tables/ids.yml", ids)
    gold.apply()
    (create,) = [sql for sql in gold.account.writes if "VIEW `sales`.`gold`.`daily` (" in sql]
    assert "MASK" in create
