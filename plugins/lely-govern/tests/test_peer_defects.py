"""What went wrong in DataMuru 0.6.0a2, whose files these are."""

from govern_kit.estates import role

from stevin.model import Catalog, Schema
from stevin.model import operations as op


def test_a_privilege_taken_out_of_a_role_is_revoked(estate):
    estate.rbac(role("writer", "schema gold SELECT", "schema gold MODIFY"), team="writer")
    estate.apply()
    estate.rbac(role("writer", "schema gold SELECT"), team="writer")
    assert estate.changes()["grant:sales.gold:team:MODIFY"]["detail"] == [
        "was given by role writer"
    ]
    estate.apply()
    assert estate.grants("sales.gold") == {"team": {"SELECT", "USE SCHEMA"}}


def test_a_privilege_that_another_role_gives_stays(estate):
    roles = role("a", "schema gold SELECT", "schema raw SELECT"), role("b", "schema gold SELECT")
    estate.rbac(*roles, team="a b")
    estate.apply()
    estate.rbac(*roles, team="b")
    estate.apply()
    assert estate.grants("sales.gold") == {"team": {"SELECT", "USE SCHEMA"}}
    assert estate.grants("sales.raw") == {}
    assert estate.grants("sales") == {"team": {"USE CATALOG"}}


def test_a_schema_deleted_in_the_workspace_is_noticed(estate):
    estate.apply()
    estate.by_hand("schema", "sales.raw", op.Drop())
    assert estate.changes()["schema:sales.raw"]["action"] == "create"
    assert estate.drift() == {"schema:sales.raw": "missing"}


def test_default_storage_plans_no_update(estate):
    estate.workspace(
        cloud="azure", region="eastus2", catalogs=[{"name": "Sales", "use_default_storage": True}]
    )
    estate.apply()
    assert estate.live("sales")
    assert estate.changes() == {}


def test_removing_a_schema_needs_consent(estate):
    estate.apply()
    estate.schemas("gold")
    assert "access:schema:sales.raw" in estate.refused()
    assert estate.live("sales.raw")
    estate.apply("--allow", "access:schema:sales.raw")
    assert not estate.live("sales.raw")


def generated(estate):
    estate.create(Catalog(name="old"), Schema(name="old.gold"), Schema(name="old.silver"))
    for name, who in (("old.gold", "finance"), ("old.silver", "science")):
        estate.by_hand("schema", name, op.Grant(who, ("SELECT",)))
    (estate.project.root / "platform/workspaces/all.yml").unlink()
    estate.lely("govern", "generate")


def test_generated_files_validate_and_plan_no_change(estate):
    generated(estate)
    estate.project.lely("validate")
    assert estate.changes() == {}


def test_generated_roles_give_each_principal_what_it_had_and_no_more(estate):
    generated(estate)
    estate.by_hand("schema", "old.silver", op.Revoke("science", ("SELECT",)))
    estate.apply()
    assert estate.grants("old.gold") == {"finance": {"SELECT"}}
    assert estate.grants("old.silver") == {"science": {"SELECT"}}
    assert estate.grants("old") == {}
