"""`lely govern`."""

import hypothesis
from govern_kit.estates import role
from hypothesis import strategies as st

from lely.errors import Place
from lely.toolkit.documents import node_of, read, shape_of
from lely_govern.declared import Declared
from lely_govern.files import Platform
from lely_govern.generation import rbac_document
from stevin.model import PRIVILEGES, Catalog, Facts, Live, Schema, Table
from stevin.model import operations as op


def existing(estate):
    estate.create(Catalog(name="sales"), Schema(name="sales.gold", location="s3://acme/gold"))
    estate.create(Catalog(name="samples"))
    estate.table("sales.gold.orders", id="int")
    estate.by_hand("catalog", "sales", op.Grant("team", ("USE CATALOG",)))
    estate.by_hand("schema", "sales.gold", op.Grant("team", ("USE SCHEMA",)))
    estate.by_hand("table", "sales.gold.orders", op.Grant("team", ("SELECT",)))


def test_discover_lists_what_exists(estate):
    existing(estate)
    found = estate.lely("govern", "discover", "-f", "json").json["objects"]
    assert {it["name"]: it["grants"] for it in found if it["name"] != "main"} == {
        "sales": {"team": ["USE CATALOG"]},
        "sales.gold": {"team": ["USE SCHEMA"]},
        "sales.gold.orders": {"team": ["SELECT"]},
    }
    assert "samples" in estate.lely("govern", "discover", "--include-system").out
    assert "no catalog nope" in estate.lely("govern", "discover", "--catalog", "nope", code=2).err


def test_discover_lists_identities(remote):
    for name in ("admins", *(f"g{n}" for n in range(10))):
        remote.account.add("Groups", name)
    found = remote.lely("govern", "discover", "--include-identities", "-f", "json").json
    assert [it["name"] for it in found["identities"]] == [f"g{n}" for n in range(10)]


def test_generate_adopt_and_then_govern(estate):
    existing(estate)
    assert "all.yml is in the way" in estate.lely("govern", "generate", code=2).err
    (estate.project.root / "platform/workspaces/all.yml").unlink()
    estate.lely("govern", "generate", "--catalog", "sales")
    assert "s3://acme/gold" in estate.project.read("platform/workspaces/dev.yml")
    assert estate.changes() == {}

    assert "grant:sales:team:USE CATALOG" in estate.lely("govern", "adopt", "*", code=2).err
    assert not estate.project.has(".lely/state")
    assert len(estate.lely("govern", "adopt", "*", "--yes", "-f", "json").json["adopted"]) == 5
    assert not (estate.account and estate.account.writes)
    estate.rbac()
    estate.apply()
    assert estate.grants("sales.gold.orders") == estate.grants("sales") == {}


def test_adopt_refuses_all_if_anything_does_not_match(local):
    existing(local)
    local.schemas({"name": "gold", "managed_location": "s3://other"})
    assert "s3://acme/gold" in local.lely("govern", "adopt", "catalog:sales", "--yes", code=2).err
    local.schemas("gold", "raw")
    error = local.lely("govern", "adopt", "catalog:sales", "--yes", code=2).err
    assert "schema:sales.raw does not exist" in error
    assert "nothing has the address" in local.lely("govern", "adopt", "catalog:x", code=2).err
    assert not local.project.has(".lely/state")


def test_who_names_the_role_and_where_it_is_granted(estate):
    existing(estate)
    estate.rbac(role("all", "catalog * MODIFY", "catalog * CREATE SCHEMA"), jobs="all")
    found = estate.lely("govern", "who", "Sales.Gold.Orders", "-f", "json").json["access"]
    assert [tuple(it.values()) for it in found if not it["privilege"].startswith("USE")] == [
        ("jobs", "MODIFY", "sales", ["role all"], False),
        ("team", "SELECT", "sales.gold.orders", [], True),
    ]
    assert "Did you mean 'orders'?" in estate.lely("govern", "who", "sales.gold.ordrs", code=2).err


def _held(cls, name):
    privileges = st.lists(st.sampled_from(PRIVILEGES[cls.kind]), unique=True, min_size=1).map(tuple)
    grants = st.dictionaries(st.sampled_from(["a", "b", "c@example.com"]), privileges)
    return st.builds(lambda it: cls(name=name, grants=it), grants)


@hypothesis.settings(derandomize=True, deadline=None, database=None)
@hypothesis.given(
    st.tuples(
        _held(Catalog, "c"), _held(Schema, "c.s"), _held(Table, "c.s.t"), _held(Table, "c.s.[t]*")
    )
)
def test_generated_roles_compile_to_exactly_the_grants_that_were_found(found):
    platform = read(shape_of(Platform), node_of(rbac_document(found), Place("rbac.yml")))
    compiled = Declared.of(platform).compiled({it.key: Live(it, Facts()) for it in found}, {})
    assert not compiled.gaps
    assert {(it.name, it.part, it.what) for it in compiled.claims.values()} == {
        (it.name, who, p) for it in found for who, held in it.grants.items() for p in held
    }


def test_generate_keeps_what_looks_like_a_variable_as_text(local):
    existing(local)
    local.by_hand("catalog", "sales", op.Grant("x${env:HOME}", ("USE CATALOG",)))
    (local.project.root / "platform/workspaces/all.yml").unlink()
    local.lely("govern", "generate")
    assert local.changes() == {}
