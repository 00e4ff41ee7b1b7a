"""The state, drift and restore."""

import threading

from govern_kit.account import Account
from govern_kit.estates import category, role
from lely_kit.loopback import Reply
from lely_kit.s3 import minio
from stevin_kit.alterations import SqlError

from lely.toolkit.state import State, open_store
from stevin.model import operations as op

READER = role("reader", "schema gold SELECT")


def test_missing_state_takes_nothing_away_and_the_plan_says_so(estate):
    estate.rbac(READER, team="reader")
    estate.apply()
    estate.lose_state()
    estate.rbac()
    estate.workspace()
    for plan in (estate.plan(), estate.plan("--destroy")):
        assert plan["changes"] == []
        assert "the state is missing" in plan["notes"][0]


def test_restore_undoes_drift_and_leaves_the_source_to_apply(estate):
    estate.rbac(READER, team="reader")
    estate.apply()
    estate.table("sales.gold.t", email="string")
    estate.taxonomy(category("pii", "redact", "email"))
    estate.apply()
    assert estate.drift(code=0) == {}
    estate.by_hand("table", "sales.gold.t", op.SetMask("email", None))
    estate.by_hand("table", "sales.gold.t", op.SetTags("email", {"class_pii": "other"}))
    estate.by_hand("schema", "sales.gold", op.Revoke("team", ("SELECT",)))
    estate.schemas("gold", "new")
    assert estate.drift() == {
        "column_mask:sales.gold.t:email": "missing",
        "classification:sales.gold.t:email:class_pii": "target",
        "grant:sales.gold:team:SELECT": "missing",
        "schema:sales.new": "source",
        "schema:sales.raw": "source",
    }
    estate.lely("restore", "--yes")
    assert set(estate.drift()) == {"schema:sales.new", "schema:sales.raw"}


def test_what_is_gone_on_both_sides_is_forgotten(local):
    local.rbac(READER, team="reader")
    local.apply()
    local.by_hand("schema", "sales.gold", op.Revoke("team", ("SELECT",)))
    local.rbac()
    local.apply()
    local.by_hand("schema", "sales.gold", op.Grant("team", ("SELECT",)))
    assert local.changes() == {}


def test_a_failed_run_owns_what_it_made_and_no_more(remote):
    def refuse(sql):
        if sql.startswith("GRANT") and "SCHEMA" in sql:
            raise SqlError("PERMISSION_DENIED")

    remote.rbac(READER, team="reader")
    remote.account.intercept = refuse
    remote.lely("apply", "--yes", code=1, error="PERMISSION_DENIED")
    remote.account.intercept = lambda sql: None
    remote.by_hand("schema", "sales.gold", op.Grant("team", ("SELECT",)))
    removed = remote.changes("--destroy")
    assert "schema:sales.gold" in removed
    assert "grant:sales.gold:team:SELECT" not in removed


def test_a_killed_run_ends_as_one_that_was_not(remote):
    granting = threading.Event()
    remote.rbac(READER, team="reader")
    remote.lely("plan", "-o", "plan.json")
    remote.account.intercept = lambda sql: sql.startswith("GRANT") and (granting.set() or "stall")
    with remote.project.start("lely", "apply", "plan.json", "--yes") as run:
        assert granting.wait(60)
        run.kill()
    remote.account.intercept = lambda sql: None
    remote.apply("plan.json")
    remote.lely("destroy", "--yes")
    assert not remote.live("sales")


def test_a_locked_state_refuses_a_second_run(local):
    store = open_store(None, local.project.root, {}, remote=False)
    with State(store, "govern/access/dev", dict, version=1).locked():
        assert "another run is changing" in local.refused()
    assert not local.live("sales")


def test_a_failed_read_is_not_taken_for_absence(remote):
    remote.apply()
    remote.account.intercept = lambda sql: "privileges" in sql and Reply(403, {"message": "no"})
    assert "403" in remote.lely("plan", code=1).err


def test_the_state_of_another_workspace_is_refused(remote):
    remote.apply()
    with Account() as other:
        assert "this state is for" in remote.lely("destroy", "--yes", env=other.env, code=1).err


def test_in_ci_a_remote_target_must_name_its_state(remote):
    assert "must name its `state`" in remote.lely("plan", env={"CI": "true"}, code=1).err


def test_state_in_a_bucket(local, tmp_path):
    with minio(tmp_path) as env:
        local.project.env |= env
        local.configure(state="s3://lely/govern")
        local.rbac(READER, team="reader")
        local.apply()
        assert not local.project.has(".lely/state")
        local.rbac()
        local.apply()
    assert local.grants("sales.gold") == {}
