"""Runs that meet other writers, other runs, and engines that do not do as they were told."""

import shutil

import pytest
from stevin_kit.meddling import killed_at, meddled_with
from stevin_kit.sites import column, having, values

from lely.errors import Refused
from stevin import api
from stevin.errors import BackendError, RowsAtRisk, StalePlan
from stevin.model import Column, parse_type
from stevin.model import operations as op

ID = column("id", "int")


def without_lock(backend):
    backend.history = None
    return backend


@pytest.mark.parametrize(
    "spec",
    [
        {"columns": [ID, column("v", "bigint", using="v * 100")]},
        {"columns": [ID, column("v", "int")], "migrations": [{"id": "m", "set": {"v": "v * 100"}}]},
    ],
)
def test_of_two_runs_without_a_lock_only_one_converts(site, spec):
    having(site, "int", "1250")
    site.table(*spec["columns"], column("more", "int"), migrations=spec.get("migrations", []))
    plan = site.plan()

    def rival():
        api.apply(plan, without_lock(site.backend), allow_destructive=True)

    slow = without_lock(meddled_with(site, op.AddColumns, rival, "after"))
    with pytest.raises(BackendError, match="was changed after it was planned"):
        api.apply(plan, slow, allow_destructive=True)
    assert values(site) == [125000]


def test_a_run_that_another_overtakes_after_its_check_does_not_convert(remote):
    having(remote, "int", "1")
    remote.table(ID, column("v", "int"), migrations=[{"id": "m", "set": {"v": "v * 2"}}])
    remote.run(op.SetProperties({"deltaplan.name": remote.full("t")}))
    plan = remote.plan()
    slow = meddled_with(
        remote, op.SetProperties, lambda: remote.apply(plan, allow_destructive=True)
    )
    with pytest.raises(BackendError, match="another run is changing this table"):
        api.apply(plan, slow, allow_destructive=True)
    assert values(remote) == [2]


def test_a_rewrite_does_not_undo_a_column_that_someone_added_meanwhile(site):
    having(site, "int", "1")
    site.table(ID, column("v", "string"), column("more", "int"))
    theirs = op.AddColumns((((), Column("theirs", parse_type("int"))),))
    backend = meddled_with(site, op.AddColumns, lambda: site.run(theirs), "after")
    with pytest.raises(BackendError, match="it has a column theirs"):
        api.apply(site.plan(), backend)
    assert values(site) == [1]


def test_a_row_that_arrives_before_a_split_is_filled(site):
    having(site, "string", "'ada'")
    site.table(ID, column("given", "string", using="upper(v)"))
    backend = meddled_with(site, op.AddColumns, lambda: site.insert("1, 'bob', NULL"), "after")
    api.apply(site.plan(), backend, allow_destructive=True)
    assert site.rows() == [(0, "ADA"), (1, "BOB")]


def test_a_field_stays_while_a_row_is_yet_to_be_filled_from_it(site):
    having(site, "struct<a:int,b:int>", "named_struct('a', 1, 'b', 2)")
    site.table(ID, column("v", "struct<a:int>"), column("b", "int", using="v.b"))
    late = "1, named_struct('a', 3, 'b', 4), NULL"
    plan = site.plan()
    with pytest.raises(RowsAtRisk, match=r"DROP COLUMN on .*: 1 row .* filled"):
        backend = meddled_with(site, op.Backfill, lambda: site.insert(late), "after")
        api.apply(plan, backend, allow_destructive=True)
    site.apply(plan, allow_destructive=True)
    assert site.rows() == [(0, {"a": 1}, 2), (1, {"a": 3}, 4)]


def test_a_source_that_is_dropped_in_a_later_plan_waits_for_every_row(site):
    having(site, "string", "'ada'")
    given = column("given", "string", using="upper(v)")
    site.table(ID, column("v", "string"), given)
    site.apply()
    site.insert("1, 'bob', NULL")
    site.table(ID, given)
    with pytest.raises(RowsAtRisk, match="1 row would lose the value from which"):
        site.apply(allow_destructive=True)
    fill = {"id": "late", "set": {"given": "upper(v)"}, "where": "given IS NULL"}
    site.table(ID, given, migrations=[fill])

    backend = meddled_with(site, op.DropColumns, lambda: site.insert("2, 'cy', NULL"))
    if backend.abilities.commits_atomically:
        error, why = RowsAtRisk, "yet to be filled"
    else:
        error, why = BackendError, "just before the drop"
    with pytest.raises(error, match=why):
        api.apply(site.plan(), backend, allow_destructive=True)


def test_a_first_seed_keeps_a_row_that_it_did_not_write(site):
    site.table(ID, seed=[{"id": 1}])
    api.apply(site.plan(), meddled_with(site, op.LoadSeed, lambda: site.insert("2")))
    assert site.rows() == [(1,), (2,)]


@pytest.mark.parametrize(("when", "theirs"), [("before", "2"), ("after", "2"), ("before", "")])
def test_a_first_seed_that_was_cut_short_replaces_rows_only_with_consent(site, when, theirs):
    site.table(ID, seed=[{"id": 1}])
    killed_at(site, op.LoadSeed, when)
    if theirs:
        site.insert(theirs)
    assert site.plan().is_destructive == bool(theirs)


def test_a_resumed_plan_does_not_overwrite_an_edit_made_since(site):
    having(site, "int", "1", comment="First")
    site.table(ID, column("v", "int"), column("more", "int"), comment="Ours")
    plan = site.plan()
    site.run(plan.steps[0].operation)
    assert not api.is_stale(plan, site.backend)
    site.run(op.SetComment("Theirs"))
    with pytest.raises(StalePlan, match="changed since"):
        site.apply(plan)


def test_no_step_is_taken_once_the_lock_is_lost(site):
    site.configure(history_schema=f"{site.catalog}.meta")
    having(site, "int", "1")
    site.table(ID, column("v", "string"), column("more", "int"))
    backend = site.backend

    def lost():
        raise Refused("this run lost its lock", code="locked")

    def lose_lock(step):
        backend.history.check_lock = lost

    with pytest.raises(Refused, match="lost its lock"):
        api.apply(site.plan(), backend, observer=lose_lock)
    assert values(site) == [1]


@pytest.mark.parametrize(
    ("meant", "done", "wrong"),
    [
        ("FROM `main`.`s`.`t`", "FROM `main`.`s`.`t` WHERE id = 0", "it had 2 rows and has 1"),
        ("  `id`,", "  CAST(`id` AS BIGINT) AS `id`,", "id is bigint and not int"),
    ],
)
def test_a_rewrite_with_another_result_fails_and_says_the_way_back(remote, meant, done, wrong):
    having(remote, "int", "1", "2")
    remote.table(ID, column("v", "string"))
    backend = remote.backend
    write = backend.engine.write
    backend.engine.write = lambda sql: write(sql.replace(meant, done))
    with pytest.raises(BackendError, match=wrong) as raised:
        api.apply(remote.plan(), backend)
    assert "RESTORE TABLE main.s.t TO VERSION AS OF" in raised.value.suggestion


def test_an_apply_fails_if_an_object_does_not_end_as_specified(site):
    having(site, "int", "1")
    site.table(ID, column("v", "int"), comment="Ours")
    backend = meddled_with(site, op.SetComment, lambda: site.run(op.SetComment("No")), "after")
    with pytest.raises(BackendError, match=r"does not match its spec.*COMMENT ON TABLE"):
        api.apply(site.plan(), backend)


@pytest.mark.parametrize("hook", ["OPTIMIZE {}", "DELETE FROM {} WHERE id < 0"])
def test_a_rollback_keeps_a_row_that_came_during_a_hook(site, hook):
    site.configure(history_schema=f"{site.catalog}.meta")
    having(site, "int", "1")
    site.table(ID, column("v", "bigint"), hooks={"after": hook.format(site.full("t"))})
    backend = meddled_with(site, op.RunSql, lambda: site.insert("1, 2"))
    run = api.apply(site.plan(), backend, allow_destructive=True).run_id
    with pytest.raises(Refused, match="another writer committed"):
        api.rollback(site.backend, "dev", run)
    assert values(site) == [1, 2]


def test_a_rollback_does_not_touch_another_table_of_the_same_name(site):
    site.configure(history_schema=f"{site.catalog}.meta")

    def life():
        site.table(ID)
        site.apply()
        site.table(ID, column("v", "int"))
        return site.apply().run_id

    first = life()
    site.run(op.Drop())
    life()
    with pytest.raises(Refused, match="the table that the run changed is gone"):
        api.rollback(site.backend, "dev", first)


def test_a_rollback_lists_what_it_leaves(site, project):
    site.configure(history_schema=f"{site.catalog}.meta")
    having(site, "int", "1")
    site.table(ID, column("w", "int", renamed_from="v"))
    site.write("view.yml", {"view": site.full("shown"), "query": "SELECT 1 AS one"})
    said = project.run("stevin", "rollback", site.apply().run_id, "--yes").out
    assert f"{site.full('t')}: enable columnMapping" in said
    assert f"{site.full('shown')}: CREATE VIEW" in said


@pytest.mark.parametrize("is_from_1_0", [False, True])
def test_a_clone_of_our_table_is_not_ours(remote, warehouse, is_from_1_0):
    remote.configure(mode="strict")
    having(remote, "int", "1")
    if is_from_1_0:
        remote.run(op.UnsetProperties(("deltaplan.name",)))
    warehouse.sql("CREATE TABLE main.s.theirs SHALLOW CLONE main.s.t")
    plan = remote.plan()
    assert (plan.empty, plan.unmanaged_tables) == (True, ("main.s.theirs",))


def test_a_copy_of_our_folder_is_not_ours(local):
    local.configure(mode="strict")
    having(local, "int", "1")
    shutil.copytree(local.folder(), local.folder("theirs"))
    assert local.plan().empty


def test_destroy_drops_only_what_this_project_made(site):
    site.configure(name="a")
    having(site, "int", "1")
    site.table(ID, name="other")
    site.apply()
    ours = api.plan_destroy(*site.opened(), select=["t"])
    assert (len(ours.steps), ours.orphaned_tables) == (1, ())
    site.configure(name="b")
    assert api.plan_destroy(*site.opened()).empty
