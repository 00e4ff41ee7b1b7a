"""The Databricks back end against the loopback warehouse: its traffic, and its faults."""

import threading
from functools import partial
from types import SimpleNamespace

import pytest
from lely_kit.loopback import HANG_UP, Reply
from stevin_kit import descriptions
from stevin_kit.alterations import SqlError
from stevin_kit.everything import write_everything
from stevin_kit.sites import Site, column
from stevin_kit.warehouse import Warehouse

from lely.errors import LelyError
from lely.toolkit import http
from stevin import api
from stevin.backends.databricks import warehouse as client
from stevin.errors import BackendError, Blocked, StalePlan

ID = column("id", "int")


def many(site, number):
    for n in range(number):
        grants = [{"principal": "a", "privileges": ["select"]}]
        site.table(
            column("id", "int", nullable=False),
            name=f"t{n}",
            tags={"a": "b"},
            grants=grants,
            constraints=[{"primary_key": ["id"]}],
        )


def per_table(warehouse):
    return [sql for sql in warehouse.statements if sql.startswith(("SHOW", "DESCRIBE"))]


def test_a_plan_without_changes_costs_the_same_for_any_number_of_tables(remote, warehouse):
    many(remote, 40)
    remote.apply()
    warehouse.statements.clear()
    warehouse.page_size, warehouse.chunk_rows, warehouse.pending_polls = 7, 6, 1
    assert remote.plan().empty
    assert len(warehouse.statements) == 10

    warehouse.pending_polls = 0
    warehouse.sql("ALTER TABLE main.s.t3 SET TAGS ('a' = 'c')")
    assert [step.table for step in remote.plan().steps] == ["main.s.t3"]
    assert len(per_table(warehouse)) == 2
    remote.plan(deep=True)
    assert len(per_table(warehouse)) == 82
    assert warehouse.writes == []


@pytest.mark.parametrize(
    "drift",
    [
        "ALTER COLUMN email DROP MASK",
        "DROP ROW FILTER",
        "ALTER COLUMN region DROP DEFAULT",
        "CLUSTER BY NONE",
        "ALTER COLUMN home.street COMMENT 'x'",
        "ALTER COLUMN home.street SET NOT NULL",
        "OWNER TO other",
        "ALTER COLUMN email UNSET TAGS ('pii')",
        "ALTER COLUMN email SET DEFAULT 'x'",
        "ADD COLUMNS (extra INT)",
    ],
)
def test_the_screen_lets_no_drift_through(remote, warehouse, drift):
    write_everything(remote)
    remote.apply()
    warehouse.sql(f"ALTER TABLE main.s.people {drift}")
    assert {step.table for step in remote.plan().steps} == {"main.s.people"}
    remote.apply(allow_destructive=True)


def listing(monkeypatch, edit):
    truthful = descriptions.table_info
    monkeypatch.setattr(descriptions, "table_info", lambda it: truthful(it) | edit(truthful(it)))


def test_no_step_rests_on_the_list_alone(remote, monkeypatch):
    remote.table(ID, column("v", "int"))
    remote.apply()
    listing(monkeypatch, lambda info: {"columns": info["columns"][:1], "properties": {}})
    assert remote.plan().empty


def test_a_list_without_full_types_proves_nothing(remote, warehouse, monkeypatch):
    remote.table(ID)
    remote.apply()
    listing(
        monkeypatch, lambda info: {"columns": [{"name": "id", "position": 0, "type_text": "int"}]}
    )
    warehouse.statements.clear()
    assert remote.plan().empty
    assert len(per_table(warehouse)) == 2


def test_a_streaming_table_is_not_treated_as_a_table(remote, monkeypatch):
    remote.table(ID)
    remote.apply()
    listing(monkeypatch, lambda info: {"table_type": "STREAMING_TABLE"})
    with pytest.raises(Blocked, match="it is a streaming table"):
        remote.apply()


@pytest.mark.parametrize("failure", ["[PERMISSION_DENIED]", "[TABLE_OR_VIEW_NOT_FOUND]"])
def test_a_read_that_failed_is_not_taken_for_absent(remote, warehouse, failure):
    remote.table(ID)
    remote.apply()

    def intercept(sql):
        if "column_masks" in sql:
            raise SqlError(failure)

    warehouse.intercept = intercept
    with pytest.raises(BackendError, match=failure[1:-1]):
        remote.plan()


@pytest.mark.parametrize(
    "fate", ["lose", Reply(500, {"message": "Unexpected error"}), Reply(503, {})]
)
def test_a_write_whose_outcome_is_unknown_is_not_sent_again(remote, warehouse, fate):
    remote.table(ID)
    sent = []
    warehouse.intercept = lambda sql: (
        sent.append(sql) or fate if sql.startswith("CREATE TABLE") else None
    )
    with pytest.raises(BackendError, match="not known whether the statement ran"):
        remote.apply()
    assert len(sent) == 1


def test_throttling_and_a_cold_warehouse_are_waited_out(remote, warehouse):
    remote.table(ID)
    cold = {"message": "The request could not be processed by the warehouse."}
    replies = [Reply(429, {}, {"Retry-After": "0"}), Reply(400, cold), SqlError(cold["message"])]

    def intercept(sql):
        reply = replies.pop() if replies and sql.startswith("CREATE TABLE") else None
        if isinstance(reply, SqlError):
            raise reply
        return reply

    warehouse.intercept = intercept
    remote.apply()
    assert (replies, len(warehouse.writes)) == ([], 2)


def test_objects_are_applied_at_once_and_history_is_batched(remote, warehouse):
    remote.configure(history_schema="${catalog}.meta")
    for n in range(30):
        remote.table(ID, name=f"t{n}")
    plan = remote.plan()
    warehouse.latency, warehouse.most_at_once = 0.02, 0
    api.apply(plan, api.connect(*remote.opened()[:2], env=remote.env, parallel=4))
    assert 1 < warehouse.most_at_once <= 4
    assert len([sql for sql in warehouse.writes if "`meta`" in sql]) == 11
    assert len(warehouse.engine.rows("main.meta.steps")) == 31
    assert [c.name for c in warehouse.engine.objects["main.meta.steps"].columns] == (
        [
            "run_id",
            "step_id",
            "table_name",
            "sql",
            "status",
            "started_at",
            "ended_at",
            "error",
            "delta_version_before",
        ]
    )


def test_compatible_changes_share_a_statement(remote, warehouse):
    remote.table(ID)
    remote.apply()
    warehouse.statements.clear()
    remote.table(ID, *(column(f"c{n}", "int") for n in range(20)), properties={"a": "1", "b": "2"})
    remote.apply()
    assert len(warehouse.writes) == 2


def test_a_plan_file_is_held_to_its_workspace(remote):
    remote.table(ID)
    plan = remote.plan()
    with Warehouse() as other, pytest.raises(StalePlan, match="this plan is for http"):
        Site(remote.root, other).apply(plan)
    assert other.statements == []


def test_a_replaced_function_or_view_never_lacks_its_grants(remote, warehouse):
    def specs(n):
        remote.write("f.yml", f"function: main.s.f\nreturns: int\nbody: '{n}'")
        remote.write("v.yml", f"view: main.s.v\nquery: SELECT {n}")

    def grants(sql=None):
        seen.add(
            tuple(
                bool(warehouse.engine.objects[key].grants)
                for key in ("function:main.s.f", "main.s.v")
            )
        )

    specs(1)
    remote.apply()
    warehouse.sql("GRANT EXECUTE ON FUNCTION main.s.f TO others")
    warehouse.sql("GRANT SELECT ON TABLE main.s.v TO others")
    specs(2)
    seen, warehouse.intercept = set(), grants
    api.apply(remote.plan(), api.connect(*remote.opened()[:2], env=remote.env, parallel=1))
    grants()
    assert seen == {(True, True)}


def test_text_stays_text(site):
    text = "'); DROP TABLE x; -- \\' `$" + '{x "\n{y}" ü'
    name = "a`b', (c"
    site.table(
        column(name, "string", comment=text),
        column("s", {"struct": [column(name, "int", comment=text)]}),
        comment=text,
        tags={name: text},
        properties={text: text},
        seed=[{name: text}],
        grants=[{"principal": name, "privileges": ["select"]}],
    )
    site.apply()
    live = site.live()
    assert (live.comment, live.tags, live.columns[0].comment, site.rows()) == (
        text,
        {name: text},
        text,
        [(text, None)],
    )


def test_without_credentials_or_a_warehouse_the_error_says_so(remote):
    project, target, _ = remote.opened()
    with pytest.raises(LelyError, match="neither a warehouse nor a lakehouse"):
        api.connect(project, target, env={})


def test_an_unchanged_schema_of_the_callers_takes_at_most_15_requests(remote, warehouse):
    many(remote, 20)
    remote.write("_schema.yml", {"schema": "main.s", "tags": {"a": "b"}})
    remote.apply()
    warehouse.requests.clear()
    assert remote.plan().empty
    assert len(warehouse.requests) <= 15


def truncate(answer):
    answer["manifest"]["truncated"] = True


def lose_a_row(answer):
    answer["result"]["data_array"].pop()


def expire(answer):
    answer["status"]["state"] = "CLOSED"
    del answer["manifest"], answer["result"]


@pytest.mark.parametrize("damage", [truncate, lose_a_row, expire])
def test_a_part_of_a_result_is_not_taken_for_the_whole(remote, warehouse, damage):
    many(remote, 1)
    remote.apply()
    warehouse.edit_result = damage
    with pytest.raises(BackendError, match="only a part of a result"):
        remote.plan()


@pytest.fixture
def clock(monkeypatch):
    """Waits take no time, and move the time that the warehouse's client sees."""
    clock = SimpleNamespace(now=0.0)

    def sleep(seconds):
        clock.now += seconds

    class Event(threading.Event):
        def wait(self, timeout):
            sleep(timeout)
            return self.is_set()

    fake = SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep)
    monkeypatch.setattr(client, "time", fake)
    monkeypatch.setattr(http, "time", fake)
    monkeypatch.setattr(client, "threading", SimpleNamespace(Event=Event))
    return clock


@pytest.mark.parametrize("fault", [Reply(502, {}), Reply(503, {}), HANG_UP])
@pytest.mark.parametrize("seconds", [300, 5000])
def test_a_statement_outlives_an_outage(remote, warehouse, clock, caplog, fault, seconds):
    warehouse.pending_polls, answer = 1, warehouse.answer
    warehouse.answer = lambda request: (
        fault if request.method == "GET" and clock.now < seconds else answer(request)
    )
    write = partial(remote.backend.warehouse.write, "CREATE SCHEMA main.s")
    if seconds > 600:
        with pytest.raises(BackendError, match="not known whether the statement ran"):
            write()
    else:
        write()
        assert (warehouse.cancelled, len(warehouse.statements)) == ([], 1)
        assert caplog.text.count("The workspace does not answer") == 1


@pytest.mark.parametrize(("state", "least", "most"), [("STOPPED", 0, 60), ("STARTING", 600, 1300)])
def test_only_a_starting_warehouse_is_waited_for(
    remote, warehouse, clock, caplog, state, least, most
):
    refusal = Reply(400, {"message": "The request could not be processed by the warehouse."})
    warehouse.state, warehouse.intercept = state, lambda sql: refusal
    with pytest.raises(BackendError, match=f"takes no statements, and its state is {state}"):
        remote.backend.warehouse.read("SELECT 1")
    assert least < clock.now < most
    assert f"Waiting for the warehouse loopback: its state is {state}" in caplog.text


def test_a_wait_says_why_on_the_terminal(remote, warehouse, project):
    remote.table(ID)
    refusals = [Reply(400, {"message": "It could not be processed by the warehouse."})]
    warehouse.state, warehouse.intercept = "STARTING", lambda sql: refusals and refusals.pop()
    assert "its state is STARTING" in project.run("stevin", "plan").err


def test_an_error_keeps_its_reason_and_no_row(remote, warehouse):
    warehouse.sql_as("platform", "CREATE CATALOG theirs")
    warehouse.demote()
    with pytest.raises(BackendError, match="User does not have permission CREATE SCHEMA"):
        remote.backend.warehouse.write("CREATE SCHEMA theirs.s")

    def violate(sql):
        raise SqlError("\n[DELTA_VIOLATE] CHECK c violated by row with values:\n - iban : NL01")

    warehouse.intercept = violate
    with pytest.raises(BackendError, match=r"violated by row with values:$"):
        remote.backend.warehouse.write("INSERT")


def test_the_readers_in_a_tables_lineage_are_in_the_plan(remote, warehouse):
    remote.table(ID, column("v", "int"))
    remote.apply()
    warehouse.sql("CREATE SCHEMA main.bi")
    warehouse.sql("CREATE VIEW main.bi.report AS SELECT v FROM main.s.t")
    warehouse.lineage["main.s.t"] = [
        {"tableInfo": {"name": "other"}, "jobInfos": [{"job_id": 11}], "queryInfos": None},
        {"pipelineInfos": [{"pipeline_id": "p1"}], "dashboardV3Infos": [{"dashboard_id": "d1"}]},
    ]
    remote.table(ID)
    (diff,) = remote.plan().changed
    readers = {(impact.kind, impact.reader) for impact in diff.impacts}
    assert readers == {
        *[("job", "11"), ("pipeline", "p1"), ("dashboard", "d1")],
        ("view", "main.bi.report"),
    }
    warehouse.lineage = None
    assert "were not checked: its lineage cannot be read" in remote.shown()
