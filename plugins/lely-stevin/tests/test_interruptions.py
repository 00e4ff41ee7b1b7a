"""A run that is stopped at any point, and runs that meet."""

import copy
import shutil
import signal
import threading
import time
from itertools import count

import pytest
from msgspec.structs import replace
from stevin_kit.alterations import SqlError
from stevin_kit.sites import column
from stevin_kit.warehouse import READS

from lely.errors import LelyError, Refused
from lely.toolkit.stores import Folder
from stevin import api
from stevin.backends.sql import history
from stevin.model import Check, Mask
from stevin.model import operations as op
from stevin.running.records import locked

ID = column("id", "int")
KEY = column("id", "int", nullable=False)
PRIMARY = {"primary_key": ["id"]}


def a_migration(site, grants=({"principal": "a", "privileges": ["select"]},)):
    """Leaves a target with rows, and specs that need every kind of work that can be half done."""
    link = {
        "foreign_key": {"columns": ["id"], "references": "main.s.t", "referenced_columns": ["id"]}
    }
    site.table(
        KEY, column("v", "int"), column("w", "int"), column("old", "int"), constraints=[PRIMARY]
    )
    site.table(ID, name="child", constraints=[link])
    site.apply()
    site.insert("1, 2, 3, 4", "2, NULL, 5, 6")
    site.run(op.AddConstraint(Check("unlisted", "w > 0")))
    site.run(op.SetTags("w", {"unlisted": "yes"}))
    site.table(ID, name="child")
    site.table(
        KEY,
        column("v", "bigint", using="v * 100", comment="Cents"),
        column("x", "int", renamed_from="w"),
        column("filled", "int", using="old + w"),
        constraints=[PRIMARY],
        hooks={"after": "DELETE FROM main.s.t WHERE id = 2"},
    )
    site.table(ID, name="fresh", tags={"a": "b"}, grants=list(grants), seed=[{"id": 1}])


def end_state(site):
    def comparable(table):
        return replace(table, constraints=tuple(sorted(table.constraints, key=lambda c: c.name)))

    return {
        name: (comparable(site.live(name)), site.rows(name)) for name in ("t", "child", "fresh")
    }


def finish(site, plan):
    """With the plan file, or else with a new plan. The seed must not need consent again."""
    fresh = site.plan()
    assert all(step.risk != "destructive" for step in fresh.steps if step.title == "LOAD SEED")
    site.apply(plan or fresh, allow_destructive=True)


@pytest.mark.parametrize(
    ("history_schema", "how", "same_plan"),
    [
        (None, "fails", True),
        (None, "dies", False),
        ("main.meta", "fails", False),
        ("main.meta", "dies", True),
    ],
)
def test_on_databricks_a_run_may_stop_at_every_write(
    remote, warehouse, history_schema, how, same_plan
):
    remote.configure(history_schema=history_schema)
    a_migration(remote)
    plan, engine = remote.plan(), warehouse.engine
    start = dict(engine.objects), {name: list(log) for name, log in engine.logs.items()}
    remote.apply(plan, allow_destructive=True)
    expected = end_state(remote)
    assert expected["t"][1] == [(1, 200, 3, 7)]
    assert [c.name for c in expected["child"][0].constraints] == ["child_id_fk"]

    for stop_at in count():
        engine.objects, engine.logs = (
            dict(start[0]),
            {name: copy.copy(log) for name, log in start[1].items()},
        )
        engine.put(engine.objects["main"])
        writes = count()
        stopped = []

        def intercept(sql, stop_at=stop_at, writes=writes, stopped=stopped):
            if stopped and how == "dies":
                raise SqlError("the client is gone")
            if not sql.startswith(READS) and next(writes) == stop_at:
                stopped.append(sql)
                if how == "fails":
                    raise SqlError("[INTERNAL_ERROR]")
                return "lose"
            return None

        warehouse.intercept = intercept
        try:
            api.apply(plan, remote.backend, allow_destructive=True)
        except LelyError:
            assert stopped
        warehouse.intercept = lambda sql: None
        if not stopped:
            break
        if history_schema:
            api.force_unlock(*remote.opened()[1:])
        finish(remote, plan if same_plan else None)
        assert end_state(remote) == expected, stopped
    assert stop_at >= len(plan.steps)


class Killed(BaseException):
    pass


def test_locally_a_run_may_die_before_every_file_that_it_writes(local, monkeypatch, tmp_path):
    a_migration(local)
    plan, lake = local.plan(), local.root / "lake"
    shutil.copytree(lake, tmp_path / "start")
    local.apply(plan, allow_destructive=True)
    expected = end_state(local)
    assert expected["t"][1] == [(1, 200, 3, 7)]

    for stop_at in count():
        shutil.rmtree(lake)
        shutil.copytree(tmp_path / "start", lake)
        writes = count()

        def mortal(write, writes=writes, stop_at=stop_at):
            def call(*arguments, **more):
                if next(writes) >= stop_at:
                    raise Killed
                return write(*arguments, **more)

            return call

        with monkeypatch.context() as patch:
            for name in ("write", "create", "upload"):
                patch.setattr(Folder, name, mortal(getattr(Folder, name)))
            try:
                api.apply(plan, local.backend, allow_destructive=True)
                break
            except Killed:
                pass
        finish(local, plan if stop_at % 2 else None)
        assert end_state(local) == expected, stop_at
    assert stop_at >= len(plan.steps)


@pytest.mark.spark
def test_a_saved_plan_that_is_stopped_after_every_step_ends_as_a_whole_run_does(site):
    def stop(step):
        if not isinstance(step.operation, op.RunSql):  # a hook runs until a later step notes it
            raise Killed

    a_migration(site, grants=())
    plan, stops = site.plan(), 0
    for _ in range(len(plan.steps)):
        try:
            api.apply(plan, site.backend, allow_destructive=True, observer=stop)
            break
        except Killed:
            stops += 1
    assert stops > 3
    assert site.plan().empty, site.shown()
    state = end_state(site)
    assert (state["t"][1], state["fresh"][1]) == ([(1, 200, 3, 7)], [(1,)])
    assert [c.name for c in state["t"][0].constraints] == ["t_pk", "unlisted"]
    assert [c.name for c in state["child"][0].constraints] == ["child_id_fk"]
    assert state["t"][0].columns[2].tags == {"unlisted": "yes"}


@pytest.mark.spark
def test_of_two_runs_one_gets_the_lock(site):
    site.configure(history_schema="main.meta")
    site.table(ID)
    plan = site.plan()
    with locked(site.backend, "dev"), pytest.raises(Refused, match="is changing"):
        site.apply(plan)
    assert site.apply(plan).ran
    assert not site.apply(plan).ran


def test_a_live_run_renews_its_lease_and_a_dead_ones_runs_out(remote, warehouse, monkeypatch):
    monkeypatch.setattr(history, "LEASE_SECONDS", 2)
    remote.configure(history_schema="main.meta")
    remote.table(ID)
    renewals = threading.Semaphore(0)
    warehouse.intercept = lambda sql: renewals.release() if "SET expires_at" in sql else None
    with locked(backend := remote.backend, "dev"):
        assert all(renewals.acquire(timeout=60) for _ in range(5))
        with pytest.raises(Refused, match="is changing"):
            remote.apply()
        warehouse.sql(
            "UPDATE main.meta.lock SET holder = 'dead', expires_at = TIMESTAMP '2020-01-01'"
        )
        with pytest.raises(Refused, match="lost its lock"):
            while True:
                backend.history.check_lock()
                time.sleep(0.05)
    assert remote.apply().ran


def test_an_interrupt_cancels_the_statement_and_frees_the_lock(remote, warehouse, project):
    remote.configure(history_schema="main.meta")
    remote.table(ID)
    stalled = threading.Event()

    def stall(sql):
        if sql.startswith("CREATE TABLE `main`.`s`"):
            stalled.set()
            return "stall"
        return None

    warehouse.intercept = stall
    with project.start("stevin", "apply", "--yes") as run:
        assert stalled.wait(60)
        run.send_signal(signal.SIGINT)
        run.communicate(timeout=60)
    assert (run.returncode, len(warehouse.cancelled)) == (130, 1)
    assert project.run("stevin", "history", "--json").json[0]["status"] == "failed"
    warehouse.intercept = lambda sql: None
    remote.apply()


def a_run_to_undo(site):
    site.configure(history_schema="main.meta")
    site.table(ID, column("v", "string", tags={"pii": "yes"}), column("w", "int"))
    site.apply()
    site.insert("1, '7', 8")
    site.table(ID, column("n", "int", renamed_from="v"))


@pytest.mark.spark
def test_a_rollback_restores_rows_and_columns(site, project):
    a_run_to_undo(site)
    run = site.apply(allow_destructive=True).run_id
    assert run in project.run("stevin", "history").out
    assert "RENAME COLUMN" in project.run("stevin", "history", run).out

    project.run("stevin", "rollback", run, code=1, error="pass --yes")
    project.run("stevin", "rollback", run, "--yes")
    assert site.rows() == [(1, "7", 8)]
    assert site.live().columns[1].tags == {"pii": "yes"}
    site.apply(allow_destructive=True)


@pytest.mark.parametrize("when", ["during", "after"])
def test_a_rollback_refuses_where_someone_has_written(site, when):
    a_run_to_undo(site)

    def write(step):
        if when == "during" and step.title == "RENAME COLUMN":
            site.insert("2, '9', 9")

    run = api.apply(site.plan(), site.backend, allow_destructive=True, observer=write).run_id
    if when == "after":
        site.insert("2, 9")
    with pytest.raises(Refused, match="cannot be rolled back"):
        api.rollback(site.backend, "dev", run)
    assert site.rows() == [(1, 7), (2, 9)]


def test_a_rollback_takes_off_no_later_tag_or_mask(site):
    site.table(ID, column("v", "string"))
    site.apply()
    site.table(ID, column("v", "string"), column("extra", "int"))
    site.configure(history_schema="main.meta")
    run = site.apply().run_id
    hide = {"parameters": [{"name": "v", "type": "string"}], "returns": "string", "body": "'*'"}
    site.write("hide.yml", {"function": "main.s.hide", **hide})
    site.apply()
    site.run(op.SetTags("v", {"pii": "yes"}))
    site.run(op.SetMask("v", Mask("main.s.hide")))
    with pytest.raises(Refused, match="it has a mask"):
        api.rollback(site.backend, "dev", run)

    site.run(op.SetMask("v", None))
    api.rollback(site.backend, "dev", run)
    assert [c.name for c in site.live().columns] == ["id", "v"]
    assert site.warehouse or site.live().columns[1].tags == {"pii": "yes"}
