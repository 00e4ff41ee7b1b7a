"""Classification and masking, alone and beside a stevin step."""

from hashlib import sha256

import pytest
from govern_kit.estates import category, role
from govern_kit.sail import sail
from stevin_kit.alterations import SqlError

from stevin.model import Catalog, Function, Mask, Parameter, Schema, View, parse_type
from stevin.model import operations as op

PEOPLE = "sales.gold.people"
RULE = {"id": "secret", "strategy": "hash", "visible_to": ["hr", "o'neil"]}
TABLE = {"table": PEOPLE, "columns": [{"name": n, "type": "string"} for n in ("id", "Email")]}


def with_people(estate):
    estate.apply()
    estate.table(PEOPLE, id="int", Email="string", phone="varchar(20)", born="date")


def test_a_category_becomes_tags_and_masks(estate):
    with_people(estate)
    estate.taxonomy(
        category("pii", "null", "people.born", "*mail", label="Personal"),
        category("contact", "secret", "EMAIL", parent="pii"),
        {"id": "phone", "parent": "contact", "columns": ["sales.*.*.pho*"]},
        rules=[RULE],
    )
    estate.apply()
    assert estate.masks(PEOPLE) == {
        "Email": "sales.gold.mask_secret",
        "phone": "sales.gold.mask_secret",
        "born": "sales.gold.mask_null__date",
    }
    assert estate.live(PEOPLE).columns[1].tags == {
        "class_pii": "Personal",
        "class_contact": "contact",
    }
    assert estate.live("function:sales.gold.mask_secret").body == (
        r"CASE WHEN is_account_group_member('hr') OR is_account_group_member('o\'neil') "
        "THEN value ELSE sha2(value, 256) END"
    )


def test_what_each_strategy_shows(local):
    """Sail runs the functions' SQL. It has no groups, so a constant stands for the membership."""
    shown = {
        "redact": ["***", "***"],
        "partial_mask": ["***4567", "***"],
        "hash": [sha256(it.encode()).hexdigest() for it in ("555-1234567", "4567")],
        "null": [None, None],
    }
    local.apply()
    local.table(PEOPLE, **{f"c_{it}": "string" for it in shown})
    rules = [{"id": it, "strategy": it, "visible_to": ["hr"]} for it in shown]
    local.taxonomy(*(category(it, it, f"c_{it}") for it in shown), rules=rules)
    local.apply()
    with sail() as spark:
        for strategy, hidden in shown.items():
            body = local.live(f"function:sales.gold.mask_{strategy}").body
            for is_member, expected in (("false", hidden), ("true", ["555-1234567", "4567"])):
                sql = body.replace("is_account_group_member('hr')", is_member)
                rows = spark.sql(f"SELECT {sql} FROM VALUES ('555-1234567'), ('4567') t(value)")
                assert rows.toArrow().column(0).to_pylist() == expected


def test_a_rule_without_columns_is_pointed_out(local):
    local.taxonomy(category("pii", "hash"))
    assert "has no `columns`, so it masks nothing" in " ".join(local.plan()["notes"])


def test_taking_a_mask_away_is_destructive(estate):
    with_people(estate)
    estate.taxonomy(category("pii", "redact", "email"))
    estate.apply()
    for weaker in ("partial", "none"):
        estate.taxonomy(category("pii", weaker, "email"))
        assert f"column_mask:{PEOPLE}:email" in estate.refused()
    assert estate.masks(PEOPLE)
    estate.taxonomy()
    estate.apply("--allow", "access")
    assert not (estate.masks(PEOPLE) or estate.live(PEOPLE).columns[1].tags)
    assert not estate.live("function:sales.gold.mask_redact")


def test_masks_of_others_are_respected(estate):
    with_people(estate)
    text = parse_type("string")
    theirs = Function(
        name="sales.gold.f", parameters=(Parameter("v", text),), returns=text, body="v"
    )
    estate.create(theirs)
    estate.taxonomy(category("pii", "redact", "email"))
    estate.apply()
    estate.by_hand("table", PEOPLE, op.SetMask("Email", Mask("sales.gold.f")))
    estate.by_hand("table", PEOPLE, op.SetMask("phone", Mask("sales.gold.mask_redact")))
    estate.taxonomy()
    estate.apply()
    assert estate.masks(PEOPLE) == {"Email": "sales.gold.f", "phone": "sales.gold.mask_redact"}
    assert estate.live("function:sales.gold.mask_redact")


@pytest.mark.parametrize(
    ("categories", "said"),
    [
        ([category("a", "hash", "people.emial")], "no column sales.*.people.emial. Did you"),
        ([category("a", "hash", "persons.email")], "there is no table"),
        ([category("a", "hash", "born")], "born is date, and `hash` takes only text"),
        ([category("a", "hash", "email"), category("b", "redact", "e*")], "a and b ask for"),
    ],
)
def test_no_access_is_given_while_a_column_cannot_be_masked(local, categories, said):
    with_people(local)
    local.rbac(role("reader", "schema gold SELECT"), team="reader")
    local.taxonomy(*categories)
    assert said in local.refused()
    assert local.grants("sales.gold") == {}


def test_a_field_that_a_pattern_names_blocks_until_its_column_is_masked(estate):
    estate.apply()
    nested = "array<struct<home:struct<EMail:string>>>"
    estate.table(PEOPLE, email="string", contacts=nested, extra="map<string,string>")
    estate.rbac(role("reader", "schema gold SELECT"), team="reader")
    estate.taxonomy(category("pii", "redact", "*mail", "val*"))
    assert f"the field email in {PEOPLE}.contacts would stay readable" in estate.refused()
    assert estate.grants("sales.gold") == {}
    estate.taxonomy(category("pii", "redact", "*mail", "val*", "contacts"))
    estate.apply()
    assert list(estate.masks(PEOPLE)) == ["email", "contacts"]


def test_a_view_that_a_pattern_takes_in_is_pointed_out(local):
    with_people(local)
    local.create(*(View(name=f"sales.{it}.v", query="SELECT 1 AS email") for it in ("gold", "raw")))
    local.taxonomy(category("pii", "redact", "gold.*.email", "gold.*.phone"))
    (note,) = (it for it in local.plan()["notes"] if "a view takes no mask" in it)
    assert note.endswith(": sales.gold.v")


def test_a_catalog_that_only_a_role_names_is_masked_too(local):
    with_people(local)
    for name in ("hr", "system"):
        local.create(Catalog(name=name), Schema(name=f"{name}.s"))
        local.table(f"{name}.s.t", email="string")
    local.rbac(role("reader", "schema hr.s SELECT", "schema system.s SELECT"), team="reader")
    local.taxonomy(category("pii", "redact", "email"))
    local.apply()
    assert (local.masks("hr.s.t"), local.masks("system.s.t")) == ({"email": "hr.s.mask_redact"}, {})


@pytest.mark.parametrize("weaker", [{"strategy": "partial"}, {"visible_to": ["everyone"]}])
def test_changing_a_rule_is_destructive(local, weaker):
    with_people(local)
    local.taxonomy(category("pii", "secret", "email"), rules=[RULE])
    local.apply()
    local.taxonomy(category("pii", "secret", "email"), rules=[RULE | weaker])
    assert "access:function:sales.gold.mask_secret" in local.refused()


def test_select_gives_no_access_before_a_mask(local):
    with_people(local)
    local.rbac(role("reader", "schema gold SELECT"), team="reader")
    local.configure(select=["rbac_role:reader"])
    local.taxonomy(category("pii", "hash", "born"))
    assert "takes only text" in local.refused()
    local.taxonomy(category("pii", "redact", "email"))
    assert f"column_mask:{PEOPLE}:email must be set before access is given" in local.refused()
    for address in ("classification:pii", "rbac_role:reader"):
        assert local.grants("sales.gold") == {}
        local.configure(select=[address])
        local.apply()
    assert local.grants("sales.gold") == {"team": {"SELECT", "USE SCHEMA"}}


def test_restore_gives_no_access_before_a_mask(local):
    with_people(local)
    local.rbac(role("reader", "schema gold SELECT", "schema raw SELECT"), team="reader")
    local.apply()
    for schema in ("sales.gold", "sales.raw"):
        local.by_hand("schema", schema, op.Revoke("team", ("SELECT",)))
    local.taxonomy(category("pii", "redact", "email"))
    local.lely("restore", "--yes")
    assert local.grants("sales.gold") == {"team": {"USE SCHEMA"}}
    assert local.grants("sales.raw") == {"team": {"SELECT", "USE SCHEMA"}}


def test_a_mask_that_fails_leaves_no_grant(remote):
    def refuse(sql):
        if "SET MASK" in sql:
            raise SqlError("PERMISSION_DENIED")

    with_people(remote)
    remote.rbac(role("reader", "catalog * SELECT"), team="reader")
    remote.taxonomy(category("pii", "redact", "email"))
    remote.account.intercept = refuse
    remote.lely("apply", "--yes", code=1, error="PERMISSION_DENIED")
    assert remote.grants("sales") == {}


def test_access_goes_before_its_mask_does(remote):
    with_people(remote)
    remote.rbac(role("reader", "schema gold SELECT"), team="reader")
    remote.taxonomy(category("pii", "redact", "email"))
    remote.apply()
    remote.rbac()
    remote.taxonomy()
    remote.apply("--allow-destructive")
    order = [it for it in remote.account.writes if "REVOKE" in it or "DROP MASK" in it]
    assert "DROP MASK" in order[-1]


def linked(estate, table=TABLE):
    places = {"path": "platform", "select": ["catalog:sales"], **estate.where}
    estate.link(*[{"name": "places", "uses": "govern", "with": places}] * bool(estate.account))
    estate.write("tables/people.yml", table)
    estate.rbac(role("reader", "table gold.* SELECT"), team="reader")
    estate.taxonomy(category("pii", "redact", "*mail"))


def test_one_plan_covers_a_first_deploy_with_masks_before_grants(remote):
    remote.link()
    remote.write("tables/sales.yml", {"catalog": "sales"})
    remote.write("tables/people.yml", TABLE)
    remote.rbac(role("reader", "table gold.* SELECT"), team="reader")
    remote.taxonomy(category("pii", "redact", "email"))
    remote.lely("plan", "-o", "plan.json")
    remote.apply("plan.json")
    order = [sql for sql in remote.account.writes if "GRANT" in sql or " MASK " in sql]
    assert len(order) == 4 and order[0].startswith("CREATE TABLE")


def test_a_step_above_makes_the_catalog_for_the_tables_and_removes_it_after_them(remote):
    linked(remote)
    remote.project.edit("lely.yml", "uses: stevin", "uses: stevin\n  with: {destroy: true}")
    remote.apply()
    assert remote.masks(PEOPLE) == {"Email": "sales.gold.mask_redact"}
    remote.lely("destroy", "--yes")
    assert not remote.live("sales")


@pytest.mark.parametrize(
    "said",
    [
        {"grants": [{"principal": "team", "privileges": ["MODIFY"]}]},
        {"columns": [{"name": "email", "type": "string", "mask": "sales.gold.f"}]},
        {"columns": [{"name": "email", "type": "string", "tags": {"class_pii": "no"}}]},
    ],
)
def test_what_a_spec_also_governs_is_an_error_that_names_both(local, said):
    linked(local, TABLE | said)
    error = local.lely("plan", code=1).err
    assert "platform/governance/" in error
    assert "is also governed by the step 'tables', in tables/people.yml" in error


def test_a_grant_can_be_handed_to_a_spec(local):
    linked(local)
    local.apply()
    local.rbac()
    grants = [{"principal": "team", "privileges": ["SELECT"]}]
    local.write("tables/people.yml", TABLE | {"grants": grants})
    local.apply()
    assert local.grants(PEOPLE) == {"team": {"SELECT"}}
    assert local.drift(code=0) == {}


def test_the_state_follows_renames(local):
    linked(local)
    local.apply()
    column = {"name": "mail", "type": "string", "renamed_from": "Email"}
    renamed = {"table": "sales.gold.folk", "renamed_from": PEOPLE}
    local.write("tables/people.yml", renamed | {"columns": [TABLE["columns"][0], column]})
    local.apply()
    local.rbac()
    local.taxonomy()
    local.apply("--allow-destructive")
    assert local.masks("sales.gold.folk") == local.grants("sales.gold.folk") == {}


def test_a_location_that_the_tables_would_preempt_is_an_error(local):
    linked(local)
    local.schemas({"name": "gold", "managed_location": "s3://acme/gold"})
    assert "would make sales.gold first" in local.lely("plan", code=1).err


def test_only_the_tables_that_the_linked_step_selects_are_counted_on(local):
    linked(local)
    local.write("tables/later.yml", TABLE | {"table": "sales.gold.later"})
    tables = {"name": "tables", "uses": "stevin", "with": {"select": ["people"]}}
    local.configure(tables, tables="tables")
    local.apply()
    assert local.masks(PEOPLE) and not local.live("sales.gold.later")


@pytest.mark.parametrize(("kind", "name"), [("table", PEOPLE), ("catalog", "sales")])
def test_a_destroy_leaves_a_mask_that_someone_still_reads_through(estate, kind, name):
    estate.create(Catalog(name="sales"), Schema(name="sales.gold"))
    estate.table(PEOPLE, email="string")
    estate.taxonomy(category("pii", "redact", "email"))
    estate.rbac(role("reader", "table gold.people SELECT"), analysts="reader")
    estate.apply()
    estate.by_hand(kind, name, op.Grant("interns", ("SELECT",)))
    assert f"stays, since interns keeps SELECT on {name}" in estate.lely("destroy", "--yes").err
    assert estate.masks(PEOPLE) == {"email": "sales.gold.mask_redact"}
    assert estate.live("function:sales.gold.mask_redact")
    assert "analysts" not in estate.grants(PEOPLE)

    estate.by_hand(kind, name, op.Revoke("interns", ("SELECT",)))
    estate.lely("destroy", "--yes")
    assert (estate.masks(PEOPLE), estate.live("function:sales.gold.mask_redact")) == ({}, None)
