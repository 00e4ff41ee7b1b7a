"""A state that an earlier run saved. The sample is never rewritten: a new format adds one."""

from pathlib import Path

from govern_kit.estates import category, role

SAMPLE = Path(__file__).parent / "stored/state-1.json"
SAMPLE_HOST = "https://example.cloud.databricks.com"


def deploy(estate):
    """One claim of every kind. The catalog and the schema are adopted."""
    estate.schemas("gold")
    estate.apply()
    estate.table("sales.gold.people", email="string")
    estate.lose_state()
    estate.lely("govern", "adopt", "catalog:sales", "--yes")
    managed = {"lifecycle": "managed"}
    members = {"users": ["ann@example.com"]}
    principals = {
        "users": [{"email": "ann@example.com", "display_name": "Ann", **managed}],
        "groups": [{"name": "team", "members": members, "allow_delete": True, **managed}],
        "service_principals": [{"name": "loader", **managed}],
    }
    estate.schemas("gold", principals=principals)
    estate.rbac(role("reader", "table gold.people SELECT"), team="reader")
    estate.taxonomy(category("pii", "redact", "email"))
    estate.apply()
    (state,) = (estate.project.root / ".lely/state").glob("*.json")
    return state


def test_a_stored_state_says_what_is_ours(remote):
    state, host = deploy(remote), remote.account.env["DATABRICKS_HOST"]
    state.write_text(SAMPLE.read_text().replace(SAMPLE_HOST, host))
    assert remote.changes() == {}
    removed = remote.changes("--destroy")
    assert set(removed) == {
        "classification:sales.gold.people:email:class_pii",
        "column_mask:sales.gold.people:email",
        "function:sales.gold.mask_redact",
        "grant:sales.gold.people:team:SELECT",
        "grant:sales.gold:team:USE SCHEMA",
        "grant:sales:team:USE CATALOG",
        "group:team",
        "group_membership:team:user:ann@example.com",
        "state",
    }
    assert removed["grant:sales:team:USE CATALOG"]["detail"] == ["was given by role reader"]
