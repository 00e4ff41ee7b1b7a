"""`lely govern generate` for tags, masks and identities, and what else a user is told."""

import shutil

import pytest
import yaml
from govern_kit.estates import category, role
from lely_kit.s3 import minio

from lely import api
from lely.errors import LelyError, Refused
from stevin.model import Function, Mask, Parameter, parse_type
from stevin.model import operations as op

PEOPLE = "sales.gold.people"


def generated(estate):
    shutil.rmtree(estate.project.root / "platform")
    estate.lose_state()
    return estate.lely("govern", "generate", "--catalog", "sales")


def test_tags_and_masks_are_written_and_plan_no_change(estate, here):
    here(estate)
    api.apply(target="dev")
    estate.table(PEOPLE, email="string", born="date", phone="string", note="string", id="int")
    rule = {"id": "secret", "strategy": "redact", "visible_to": ["hr", "o'neil"]}
    estate.taxonomy(category("pii", "secret", "email", "born", label="Personal"), rules=[rule])
    api.apply(target="dev")
    text = parse_type("string")
    one, two = Parameter("a", text), Parameter("b", parse_type("int"))
    estate.create(
        Function(name="sales.raw.theirs", parameters=(one,), returns=text, body="'x'"),
        Function(name="sales.raw.by_id", parameters=(one, two), returns=text, body="'x'"),
    )
    estate.by_hand("table", PEOPLE, op.SetMask("phone", Mask("sales.raw.theirs")))
    estate.by_hand("table", PEOPLE, op.SetMask("note", Mask("sales.raw.by_id", ("id",))))
    estate.by_hand("table", PEOPLE, op.SetTags("id", {"key": "", "Owner": "hr"}))

    assert f"read other columns: {PEOPLE}.note" in generated(estate).err
    rules = yaml.safe_load(estate.project.read("platform/governance/masking.yml"))
    assert rules["masking"]["builtins"] == [
        rule,
        {"id": "sales_raw_theirs", "function": "sales.raw.theirs"},
    ]
    assert api.plan("dev").empty

    estate.by_hand("table", PEOPLE, op.SetMask("phone", None))
    estate.by_hand("table", PEOPLE, op.UnsetTags("id", ("key", "Owner")))
    api.apply(target="dev")
    assert estate.masks(PEOPLE)["phone"] == "sales.raw.theirs"
    assert len(api.status("dev").steps[0].overview.items) == 12


def test_those_who_hold_a_grant_are_written_with_their_members(remote, here):
    account = here(remote).account
    ann = account.add("Users", "ann@example.com", displayName="Ann")
    loader = account.add("ServicePrincipals", "loader")
    inner = account.add("Groups", "inner", members=[{"value": ann["id"]}])
    account.add("Groups", "team", members=[{"value": inner["id"]}])
    account.add("Groups", "unrelated")
    api.apply(target="dev")
    for who in ("team", loader["applicationId"]):
        account.sql(f"GRANT USE CATALOG ON CATALOG sales TO `{who}`")
    generated(remote)
    workspace = yaml.safe_load(remote.project.read("platform/workspaces/dev.yml"))["workspace"]
    assert workspace["principals"] == {
        "users": [{"email": "ann@example.com", "display_name": "Ann"}],
        "groups": [
            {"name": "inner", "members": {"users": ["ann@example.com"]}},
            {"name": "team", "members": {"groups": ["inner"]}},
        ],
        "service_principals": [{"name": "loader", "application_id": loader["applicationId"]}],
    }
    assert api.plan("dev").empty


def test_the_plan_says_that_retention_and_encryption_do_nothing(local, here):
    here(local).taxonomy({"id": "pii", "handling": {"retention_years": 7, "encryption": "aes"}})
    notes = " ".join(api.plan("dev").steps[0].plan.notes)
    assert "does nothing about `retention_years` and `encryption` of the category pii" in notes


def test_its_runs_are_labelled_in_the_history_of_the_linked_target(local, here):
    local.write("stevin.yml", {"targets": {"lake": local.where}})
    local.write("tables/t.yml", {"table": PEOPLE, "columns": [{"name": "id", "type": "int"}]})
    tables = {"name": "tables", "uses": "stevin", "with": {"target": "lake"}}
    here(local).configure(tables, tables="tables")
    api.apply(target="dev")
    runs = local.project.run("stevin", "history", "--json").json
    assert [run["label"] for run in runs] == ["govern access", None]


def test_a_bucket_is_remote_so_ci_must_name_its_state(local, here, monkeypatch):
    here(local).configure(lakehouse="s3://lely/lake")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "CI"):
        monkeypatch.setenv(name, "dummy-value")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    with pytest.raises(LelyError, match="must name its `state`"):
        api.plan("dev")


@pytest.mark.servers
def test_in_a_bucket_schemas_are_made_and_grants_are_blocked(local, tmp_path):
    local.configure(lakehouse="s3://lely/lake")
    with minio(tmp_path) as env:
        local.project.env |= env
        local.apply()
        assert not local.project.has("s3:")
        local.rbac(role("reader", "schema gold SELECT"), team="reader")
        assert "would protect nothing in a bucket" in local.refused()


def test_on_spark_tags_are_set_and_masks_are_blocked(local, here, spark_address, spark_schema):
    table = f"spark_catalog.{spark_schema}.people"
    local.where = {"spark": spark_address}
    here(local).link()
    local.schemas(spark_schema, catalog="spark_catalog", principals={"groups": ["team"]})
    local.write("tables/t.yml", {"table": table, "columns": [{"name": "email", "type": "string"}]})
    local.taxonomy(category("pii", "redact", f"{table}.email"))
    with pytest.raises(Refused, match="mask"):
        api.apply(target="dev", only=["tables"])
    local.taxonomy(category("pii", "none", f"{table}.email"))
    api.apply(target="dev")
    local.configure()
    assert api.plan("dev").empty
