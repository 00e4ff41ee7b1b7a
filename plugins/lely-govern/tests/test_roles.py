"""Catalogs, schemas and grants."""

from govern_kit.estates import role
from stevin_kit.securables import Securable
from stevin_kit.unity import USER

from stevin.model import Catalog, Function, Schema, View, parse_type
from stevin.model import operations as op


def test_roles_inherit_and_usage_follows(estate):
    estate.apply()
    estate.table("sales.gold.orders", id="int")
    estate.table("sales.gold.staff", id="int")
    estate.rbac(
        role("base", "table gold.ord* select"),
        role("middle", inherits=["base"]),
        role("top", "schema sales.raw create_table", inherits=["middle"]),
        role("everything", "catalog * SELECT"),
        team="top",
        audit="everything",
    )
    change = estate.changes()["grant:sales.gold.orders:team:SELECT"]
    assert change["detail"] == ["role top, which inherits base"]
    estate.apply()
    assert estate.grants("sales") == {
        "team": {"USE CATALOG"},
        "audit": {"SELECT", "USE CATALOG", "USE SCHEMA"},
    }
    assert estate.grants("sales.raw") == {"team": {"CREATE TABLE", "USE SCHEMA"}}
    assert estate.grants("sales.gold.orders") == {"team": {"SELECT"}}
    assert estate.grants("sales.gold.staff") == {}


def test_a_view_gets_its_grants_and_nothing_else(estate):
    estate.apply()
    estate.create(View(name="sales.gold.v", query="SELECT 1", comment="Theirs"))
    estate.rbac(role("reader", "table gold.* SELECT"), team="reader")
    estate.apply()
    view = estate.live("sales.gold.v")
    assert (view.grants, view.query, view.comment) == ({"team": ("SELECT",)}, "SELECT 1", "Theirs")
    assert not any(key.startswith("deltaplan.") for key in view.properties)


def test_a_grant_that_we_never_made_is_reported_and_left(estate):
    estate.apply()
    estate.by_hand("schema", "sales.gold", op.Grant("team", ("MODIFY", "SELECT")))
    estate.rbac(role("reader", "schema gold SELECT"), team="reader")
    assert "grant:sales.gold:team:MODIFY" in estate.apply().err + estate.lely("plan").out
    assert estate.drift() == {"grant:sales.gold:team:MODIFY": "unmanaged"}
    estate.rbac()
    estate.apply()
    assert estate.grants("sales.gold") == {"team": {"MODIFY", "SELECT"}}


def test_taking_all_privileges_away_keeps_the_single_ones(estate):
    roles = role("owner", "schema gold ALL PRIVILEGES"), role("reader", "schema gold SELECT")
    estate.rbac(*roles, team="owner reader")
    estate.apply()
    estate.rbac(*roles, team="reader")
    estate.apply()
    assert estate.grants("sales.gold") == {"team": {"SELECT", "USE SCHEMA"}}


def test_locations_are_set_and_cannot_move(estate):
    def declare(path):
        schemas = [{"name": "gold", "managed_location": f"s3://${{env:BUCKET}}/{path}"}]
        estate.workspace(
            catalogs=[{"name": "sales", "managed_location": "s3://all", "schemas": schemas}]
        )

    estate.project.env["BUCKET"] = "acme"
    declare("gold")
    estate.apply()
    assert estate.live("sales").location == "s3://all"
    assert estate.live("sales.gold").location == "s3://acme/gold"
    declare("moved")
    assert "cannot move" in estate.refused("--allow-destructive")


def test_a_place_is_not_removed_while_it_holds_anything(estate):
    estate.apply()
    estate.create(Function(name="sales.raw.f", returns=parse_type("int"), body="1"))
    estate.schemas("gold")
    assert "still holds function:sales.raw.f" in estate.refused("--allow-destructive")
    assert "still holds" in estate.refused(command="destroy")
    assert estate.live("sales.gold")


def test_destroy_removes_only_what_we_made(estate):
    estate.create(Catalog(name="sales"), Schema(name="sales.gold"))
    estate.by_hand("schema", "sales.gold", op.Grant("team", ("SELECT",)))
    estate.rbac(role("writer", "schema * SELECT", "schema * MODIFY"), team="writer")
    estate.lely(
        "govern", "adopt", "catalog:sales", "--yes", code=2, error="sales.raw does not exist"
    )  # sales.raw is missing
    estate.lely("govern", "adopt", "schema:sales.gold", "--yes")
    estate.apply()
    estate.lely("destroy", "--yes")
    assert estate.grants("sales.gold") == {"team": {"SELECT"}}
    assert (estate.grants("sales"), estate.live("sales.raw")) == ({}, None)
    assert estate.changes("--destroy") == {}


def test_a_catalog_goes_with_the_default_schema_that_databricks_gave_it(remote):
    remote.apply()
    remote.create(Schema(name="sales.default"))
    remote.lely("destroy", "--yes")
    assert not remote.live("sales")


def test_select_takes_addresses(local):
    local.workspace(catalogs=[{"name": it, "schemas": ["gold"]} for it in ("sales", "sales_old")])
    local.rbac(role("reader", "schema gold SELECT"), team="reader", other="reader")
    local.configure(select=["permission_binding:team:reader"])
    assert "sales.gold does not exist, and `select` leaves it out" in local.refused()
    local.configure(select=["catalog:sales"])
    assert list(local.changes()) == ["catalog:sales", "schema:sales.gold"]
    local.apply()
    local.configure(select=["permission_binding:team:reader"])
    local.apply()
    assert list(local.grants("sales.gold")) == ["team"]
    local.configure(select=["catalog:sale"])
    assert "Did you mean 'catalog:sales'?" in local.lely("plan", code=1).err


def test_a_misspelt_schema_stops_the_run(local):
    local.rbac(role("reader", "schema sales.gld SELECT"), team="reader")
    assert "rbac.yml:6:25: there is no schema sales.gld. Did you mean 'gold'?" in local.refused()
    assert not local.live("sales")


def test_names_stay_text_in_sql(remote):
    name = "o'brien` TO `x; {kind}"
    remote.rbac(role("reader", "schema gold SELECT"), **{name: "reader"})
    remote.apply()
    assert list(remote.grants("sales.gold")) == [name]


def test_grants_on_tables_are_read_in_bulk(remote):
    remote.apply()
    for n in range(300):
        remote.table(f"sales.gold.t{n}", id="int")
    remote.rbac(role("reader", "table gold.* SELECT"), team="reader")
    remote.account.requests.clear()
    assert len(remote.changes()) == 302
    assert len(remote.account.requests) < 30


def test_5000_grants_are_read_in_bulk(remote):
    names = [f"s{n}" for n in range(50)]
    teams = {f"team{n}": "reader" for n in range(50)}
    remote.create(Catalog(name="sales"))
    held = dict.fromkeys(teams, ("SELECT", "USE SCHEMA"))
    for name in names:
        remote.account.engine.put(Securable("schema", f"sales.{name}", USER, grants=held))
    remote.schemas(*names)
    remote.rbac(role("reader", "schema * SELECT"), **teams)
    assert set(remote.changes()) == {f"grant:sales:{team}:USE CATALOG" for team in teams}
    assert len(remote.account.requests) < 100
    assert not remote.account.writes
