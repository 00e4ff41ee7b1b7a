"""One project with every plugin, from its first deploy to its destroy, on the stand-ins."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from bundle_kit.workspace import StandIn
from fabric_kit.items import Site
from fabric_kit.server import FabricServer
from lely_kit.github import GitHub
from lely_kit.projects import commit, outcomes
from stevin_kit.alterations import SqlError
from stevin_kit.warehouse import Warehouse

EXAMPLE = Path(__file__).parent.parent / "docs/examples/bundles-and-tables"
RBAC = """
rbac:
  roles:
    - id: reader
      permissions: [{resource_type: table, resource_pattern: "sales.*", privilege: SELECT}]
  assignments: [{principal: analysts, roles: [reader], domains: [main]}]
"""


@pytest.fixture
def world(project, tmp_path):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    config = yaml.safe_load(project.read("lely.yml"))
    with (
        Warehouse() as warehouse,
        StandIn(tmp_path / "workspace") as databricks,
        FabricServer() as fabric,
        GitHub() as github,
    ):
        project.env |= warehouse.env | databricks.env | github.env(tmp_path)
        site = Site(project, fabric)
        site.notebook("Report")
        access = {"name": "access", "uses": "govern", "with": {"path": "rules", "tables": "tables"}}
        config["steps"][1]["with"] = {"destroy": True}
        config["steps"] += [access, *json.loads(project.read("lely.yml"))["steps"]]
        for step in config["steps"][-2:]:
            step["with"]["state"] = "../state"  # a runner would forget the default
        config["targets"]["prod"] = None
        project.write("lely.yml", yaml.safe_dump(config))
        project.write(
            "rules/workspaces/main.yml", "workspace: {name: main, catalogs: [{name: main}]}"
        )
        project.write("rules/governance/rbac.yml", RBAC)
        yield warehouse, site, github


def test_deploy_review_fail_resume_drift_restore_destroy(project, world):
    warehouse, site, github = world

    def lely(command, *args, **options):
        return project.lely(command, *args, "-t", "prod", "-f", "json", **options)

    commit(project)
    assert set(outcomes(lely("apply", "--yes").json).values()) == {"done"}
    warehouse.sql("INSERT INTO main.sales.orders VALUES (1, DATE '2027-01-02', 9.5)")
    lely("drift")

    project.edit("tables/daily_sales.yml", '  - {name: amount, type: "decimal(28,2)"}\n', "")
    project.edit("tables/orders.yml", "name: amount,", "name: total, renamed_from: amount,")
    site.notebook("Report", "print(2)")
    commit(project)
    lely("plan", "-o", "plan.json", "--github")
    comment = github.comments[0]["body"]
    assert comment.index("tables:main.sales.daily_sales") < comment.index("total (was amount)")
    lely("apply", "plan.json", "--yes", code=2, error="need consent")

    def breaks(sql):
        if "RENAME COLUMN" in sql:
            raise SqlError("the warehouse went away")

    warehouse.intercept = breaks
    failed = lely("apply", "plan.json", "--yes", "--allow", "tables:*daily_sales", code=1).json
    assert (failed["failed"], failed["not_started"][-1]) == (["tables"], "f")
    warehouse.intercept = lambda sql: None
    lely("apply", "--yes", "--allow", "tables:*daily_sales")
    assert [float(row["total"]) for row in warehouse.engine.rows("main.sales.orders")] == [9.5]

    warehouse.sql("REVOKE SELECT ON TABLE main.sales.orders FROM `analysts`")
    site.server["Report.Notebook"].parts["notebook-content.py"] += b"# by hand\n"
    drifted = [step["name"] for step in lely("drift", code=3).json["steps"] if step["differences"]]
    assert drifted == ["access", "f"]
    assert lely("restore", "--yes").json["ran"] == ["access", "f"]
    lely("drift")

    assert lely("destroy", "--yes").json["ran"] == ["f", "access", "jobs", "tables", "platform"]
    assert not site.server.names
    assert not [it for it in warehouse.engine.objects.values() if it.kind == "table"]
