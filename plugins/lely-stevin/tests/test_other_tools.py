"""Beside dbt, dlt and bundles: what is theirs stays theirs."""

import json
import sys

import pytest
from stevin_kit.sites import column

from lely.errors import LelyError
from stevin import api
from stevin.errors import NotThereYet
from stevin.model import Column, Ref, Schema, Table, parse_type
from stevin.model import operations as op

ID = column("id", "int")
GOVERNED = "table: main.s.t\ntags: {a: b}\ncolumns: [{name: ID, comment: Key, tags: {pii: 'no'}}]"


def made_by_others(site, *names):
    site.backend.run(Ref("schema", "main.s"), op.Create(Schema(name="main.s")))
    columns = (Column("id", parse_type("int")), Column("v", parse_type("string"), comment="Theirs"))
    for name in names:
        site.run(op.Create(Table(name=f"main.s.{name}", columns=columns)), name=name)


def test_a_table_that_was_handed_over_is_never_dropped(site):
    site.table(ID)
    site.table(ID, name="u")
    site.apply()
    site.configure(mode="strict", owned_elsewhere={"*.s.t": "fivetran"})
    with pytest.raises(LelyError, match=r"t\.yml:1:8: main\.s\.t belongs to fivetran"):
        site.plan()
    site.remove("t.yml")
    assert (site.plan().empty, site.plan().owned_tables) == (True, (("main.s.t", "fivetran"),))
    assert "made by fivetran: main.s.t" in site.shown()
    site.write("t.yml", GOVERNED)
    assert [step.table for step in api.plan_destroy(*site.opened()).steps] == ["main.s.u"]


@pytest.mark.parametrize("owner", ["listed", "dlt"])
def test_a_spec_without_types_governs_and_never_makes_or_claims(site, owner):
    site.configure(owned_elsewhere={"main.s.*": "fivetran"} if owner == "listed" else {})
    site.write("t.yml", GOVERNED)
    with pytest.raises(NotThereYet):
        site.plan()
    made_by_others(site, "t", *(["_dlt_loads", "_dlt_version"] if owner == "dlt" else []))
    site.apply()
    live = site.live()
    assert (live.tags, [c.comment for c in live.columns]) == ({"a": "b"}, ["Key", "Theirs"])
    assert "deltaplan.managed" not in live.properties
    site.run(op.SetColumnComments(((("id",), "The key"),)))
    api.adopt(*site.opened()).write()
    assert (site.root / "tables/t.yml").read_text() == GOVERNED.replace("Key", "The key")


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        (GOVERNED, "no other tool is known to make main.s.t"),
        (GOVERNED + "\ncluster_by: [id]", "t.yml:4:1: 'cluster_by' cannot be here"),
        ("table: main.s.t\ncolumns: [{name: id, nullable: false}]", "'nullable' cannot be here"),
        (
            "table: main.s.t\ncolumns: [{name: id, type: int}, {name: v}]",
            "2:34: 'type' is required",
        ),
    ],
)
def test_a_forgotten_type_is_an_error(local, spec, problem):
    made_by_others(local, "t")
    local.write("t.yml", spec)
    with pytest.raises(LelyError, match=problem):
        local.plan()


def test_a_dbt_manifest_says_what_is_dbts(local, project):
    def node(name, kind="model", **more):
        return {"resource_type": kind, "name": name, "database": "Main", "schema": "s", **more}

    made_by_others(local, "t", "u", "v", "w")
    local.configure(dbt={"manifest": "manifest.json"})
    local.table(ID, column("v", "string"), name="v")
    assert "dbt parse" in project.run("stevin", "validate", code=1).err
    nodes = [
        node("x", alias="T"),
        node("u", "seed"),
        node("v", config={"materialized": "ephemeral"}),
        node("w", "test"),
    ]
    project.write("manifest.json", json.dumps({"nodes": dict(enumerate(nodes))}))
    plan = local.plan()
    assert dict(plan.owned_tables) == {"main.s.t": "dbt", "main.s.u": "dbt"}
    assert plan.unmanaged_tables == ("main.s.w",)
    local.write("t.yml", GOVERNED)
    assert "main.s.t belongs to dbt" in project.run("stevin", "validate", code=1).err


BUNDLE = """
bundle: {name: shop}
include: [resources/*.yml]
variables:
  catalog: {default: other}
  suffix: {default: 01}
  label: {default: "${bundle.name}-${bundle.target}-${var.suffix}"}
  warehouse_id: {lookup: {warehouse: Shared}}
targets:
  prod: {default: true, variables: {catalog: main}}
  dev: {mode: development, variables: {catalog: {default: main}}}
"""


@pytest.fixture
def bundled(project, remote):
    project.write("databricks.yml", BUNDLE)
    schemas = "resources: {schemas: {sales: {catalog_name: '${var.catalog}', name: s}}}"
    project.write("resources/schemas.yml", schemas)
    project.write("stevin.yml", "bundle: databricks.yml\ntargets: {local: {lakehouse: lake}}")
    name = "${var.catalog}.${resources.schemas.sales.name}.t"
    remote.write("t.yml", {"table": name, "comment": "${label}", "columns": [ID]})
    return project


def test_targets_and_variables_come_from_the_bundles_files(bundled, remote, warehouse):
    del bundled.env["DATABRICKS_WAREHOUSE_ID"]
    assert "the bundle makes it" in bundled.run("stevin", "plan", code=5).err
    warehouse.sql("CREATE SCHEMA main.s")
    bundled.run("stevin", "apply", "--yes")
    assert warehouse.engine.objects["main.s.t"].comment == "shop-prod-01"
    assert (
        "no spec for main.s: it belongs to the bundle"
        in bundled.run("stevin", "import", "main.s").out
    )
    bundled.run("stevin", "apply", "--yes", "-t", "local")
    assert bundled.has("lake/other/s/t")

    project = api.Project.load(bundled.root / "stevin.yml")
    assert (
        project.resolve(env={"BUNDLE_VAR_suffix": "x", "PATH": ""}).vars["label"] == "shop-prod-x"
    )
    with pytest.raises(LelyError, match="only the CLI can work out"):
        project.resolve("dev", env={"PATH": ""})
    with pytest.raises(LelyError, match="may be others in the workspace"):
        api.connect(project, project.target("dev"), env=warehouse.env)
    remote.write("s.yml", "schema: main.s")
    with pytest.raises(LelyError, match="belongs to the bundle"):
        api.validate(project, project.target())
    bundled.edit("stevin.yml", "local: {lakehouse: lake}", "prd: {}")
    with pytest.raises(LelyError, match="Did you mean 'prod'"):
        api.Project.load(bundled.root / "stevin.yml")


def test_the_cli_gives_the_names_and_validate_never_calls_it(bundled, warehouse):
    answer = {
        "variables": {"catalog": {"value": "[redacted]"}, "label": {"value": "x"}},
        "resources": {"schemas": {"sales": {"catalog_name": "main", "name": "dev_me_s"}}},
    }
    cli = bundled.root / "cli"
    cli.write_text(
        f"#!{sys.executable}\nimport sys\nopen('called', 'w')\n"
        "assert sys.argv[1:] == 'bundle validate --target dev --output json'.split()\n"
        f"print({json.dumps(answer)!r})"
    )
    cli.chmod(0o755)
    bundled.env["DATABRICKS_CLI_PATH"] = str(cli)
    bundled.run("stevin", "validate", "-t", "dev")
    assert not bundled.has("called")
    warehouse.sql("CREATE SCHEMA main.dev_me_s")
    bundled.write("lely.yml", "steps: [{name: tables, uses: stevin}]")
    bundled.lely("apply", "-t", "dev", "--yes")
    assert "main.dev_me_s.t" in warehouse.engine.objects


@pytest.mark.parametrize("text", ["[1]", "targets: [prod]", "include: a.yml"])
def test_a_malformed_bundle_is_named(bundled, text):
    bundled.write("databricks.yml", text)
    with pytest.raises(LelyError, match=r"databricks\.yml:1:\d+: expected a"):
        api.Project.load(bundled.root / "stevin.yml")


def test_the_bundles_host_is_the_only_one_reached(bundled, warehouse):
    bundled.edit(
        "databricks.yml",
        "default: true,",
        "default: true, workspace: {host: 'http://127.0.0.1:1'},",
    )
    assert "belongs to http://127.0.0.1:1" in bundled.run("stevin", "plan", code=1).err
    assert not warehouse.statements


@pytest.mark.parametrize(
    ("name", "owner"), [("main.s.t", ""), ("`main`.`s`.`t`", "x"), ("main. s. T ", "x")]
)
def test_a_handover_counts_however_it_is_typed(local, name, owner):
    local.table(ID)
    local.table(ID, name="u")
    local.apply()
    local.remove("t.yml")
    local.configure(mode="strict", owned_elsewhere={name: owner})
    plan = local.plan()
    assert (plan.steps, plan.owned_tables) == ((), (("main.s.t", owner or "another tool"),))
