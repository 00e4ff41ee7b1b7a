"""The commands that a user types, with each of Apache's two clients."""

import os
import re
import signal
import time
from pathlib import Path

import pytest
from stevin_kit.relay import Relay
from stevin_kit.sites import column

from stevin.backends.spark import session
from stevin.errors import BackendError

TUTORIAL = Path(__file__).parents[4] / "docs/tutorials/spark.md"


@pytest.fixture(params=["pyspark-client", "pyspark-client-rust"])
def client(request, project):
    """The two cannot share a folder, so a command gets the second through its path."""
    if request.param.endswith("rust"):
        if not os.environ.get("LELY_TEST_SPARK_CLIENT"):
            pytest.skip("needs the folder of pyspark-client-rust in LELY_TEST_SPARK_CLIENT")
        project.env["PYTHONPATH"] = os.environ["LELY_TEST_SPARK_CLIENT"]


def wait_until(condition, run=None):
    give_up = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < give_up
        assert run is None or run.poll() is None, run.communicate()
        time.sleep(0.1)


def with_hook(site, seconds):
    """A table whose hook takes this long, and the test for whether the hook has begun."""
    hook = (
        f"INSERT INTO main.s.t SELECT 1 FROM range(0, {seconds * 10}, 1, 1) "
        "WHERE reflect('java.lang.Thread', 'sleep', least(id, 1) * 100L) IS NOT NULL"
    )
    folder = site.root / "data"
    site.table(column("id", "int"), location=str(folder), hooks={"after": hook})
    return lambda: any(folder.glob("*.parquet"))


def test_ctrl_c_cancels_the_statement(on_spark, project, client):
    has_begun = with_hook(on_spark, 600)
    with project.start("stevin", "apply", "--yes") as run:
        wait_until(has_begun, run)
        run.send_signal(signal.SIGINT)
        # The command ends this soon only once the server has ended the statement.
        _, errors = run.communicate(timeout=session.ANSWER_SECONDS - 5)
    assert (run.returncode, errors.splitlines()[-1]) == (130, "error: interrupted by SIGINT")
    assert on_spark.rows() == []


def test_a_lost_connection_is_named_and_the_next_apply_goes_on(on_spark, project, client):
    relay = Relay(int(on_spark.address.rpartition(":")[2]))
    on_spark.address = f"sc://127.0.0.1:{relay.port}"
    on_spark.configure()
    has_begun = with_hook(on_spark, 10)
    with project.start("stevin", "apply", "--yes") as run:
        wait_until(has_begun, run)
        relay.cut()
        _, errors = run.communicate(timeout=120)
    assert run.returncode == 1
    assert f"the connection to Spark at {on_spark.address} was lost" in errors
    assert "Traceback" not in errors

    relay.open()
    on_spark.table(column("id", "int"), location=str(on_spark.root / "data"))
    assert "Applied 1 step" in project.run("stevin", "apply", "--yes").out
    relay.cut()


def test_another_client_is_not_trusted_with_a_long_statement(on_spark, monkeypatch):
    monkeypatch.setattr(session, "STREAM_SECONDS", 0)
    assert on_spark.backend.engine.read("SELECT 1 AS n") == [{"n": 1}]
    monkeypatch.setattr(session, "_is_python_client", lambda spark: False)
    with pytest.raises(BackendError, match="stopped waiting for a long statement"):
        on_spark.backend.engine.write("SELECT 1")


def test_the_tutorial_runs(project, spark_address, spark_schema):
    target, edit = re.findall(r"```yaml\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)
    project.lely("init")
    project.write("stevin.yml", target.replace("sc://127.0.0.1:15002", spark_address))
    for path in (project.root / "stevin.yml", *project.root.glob("tables/*.yml")):
        text = path.read_text().replace("}.shop.", f"}}.{spark_schema}.")
        path.write_text(text.replace("}.stevin", f"}}.{spark_schema}"))
    project.lely("apply", "-t", "local", "--yes")
    before = project.run("stevin", "rows", "orders").out

    old = "{name: qty, type: int}"
    project.edit("tables/orders.yml", old, edit.strip().removeprefix("- "))
    assert "REPLACE TABLE" in project.run("stevin", "plan").out
    project.run("stevin", "rehearse")
    project.run("stevin", "apply", "--yes")
    after = project.run("stevin", "rows", "orders").out
    assert sorted(map(str.split, after.splitlines())) == sorted(map(str.split, before.splitlines()))
    assert "succeeded" in project.run("stevin", "doctor").out

    run = project.run("stevin", "history", "--json").json[0]["run_id"]
    project.run("stevin", "rollback", run, "--yes")
    project.run("stevin", "drift", code=2)
    project.run("stevin", "adopt")
    assert old in project.read("tables/orders.yml")
