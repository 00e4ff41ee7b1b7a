"""docs/examples/bundles-and-tables, on the stand-in CLI and stevin's loopback warehouse."""

import shutil
from pathlib import Path

import pytest
from lely_kit.projects import outcomes
from stevin_kit.warehouse import Warehouse

EXAMPLE = Path(__file__).parents[3] / "docs/examples/bundles-and-tables"


@pytest.mark.parametrize(("target", "schema"), [("dev", "main.sales_dev"), ("prod", "main.sales")])
def test_one_apply_fills_an_empty_workspace(project, databricks, target, schema):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    with Warehouse() as warehouse:
        project.env |= warehouse.env
        result = project.lely("apply", "-t", target, "--yes", "-f", "json").json
        again = project.lely("plan", "-t", target, "-f", "json").json

    assert outcomes(result) == dict.fromkeys(["platform", "tables", "jobs", "backfill"], "done")
    assert [sql for sql in warehouse.writes if "CREATE SCHEMA" in sql] == [
        f"CREATE SCHEMA {schema}"
    ]
    made = result["steps"][1]["overview"]["items"]
    assert [(item["name"], item["deployed"], item["happened"]) for item in made] == [
        ("daily_sales", True, "created"),
        ("orders", True, "created"),
    ]
    tables = [f"{schema}.orders", f"{schema}.daily_sales"]
    job = databricks.live("sales-jobs")["jobs.daily_sales"]
    assert [parameter["default"] for parameter in job["parameters"]] == [*tables, "3"]
    assert databricks.runs == [{"resource": "jobs.daily_sales", "args": ["--days=365"]}]
    assert {c["action"] for step in again["steps"] for c in step["plan"]["changes"]} == {"run"}
