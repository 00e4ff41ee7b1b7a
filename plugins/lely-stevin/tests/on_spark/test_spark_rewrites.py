"""What a rewrite keeps on Spark, and what it does about other writers."""

import threading
import time

import pytest
from msgspec.structs import replace
from stevin_kit.sites import column, having

from stevin.backends.spark.session import Session
from stevin.errors import BackendError
from stevin.model import operations as op

ID = column("id", "int")


def rewrite_in(plan):
    (rewrite,) = (step.operation for step in plan.steps if isinstance(step.operation, op.Rewrite))
    return rewrite


def test_a_rewrite_keeps_all_that_delta_enforces_and_fills_in(on_spark):
    def table(v, inner):
        fields = [
            column("a", inner, nullable=False, comment="Inner"),
            column("b", "varchar(2)", comment="Short"),
        ]
        on_spark.table(
            column("id", "bigint", nullable=False, identity="by_default"),
            column("v", v, nullable=False, comment="It's ${catalog}", tags={"pii": "secret"}),
            column("n", "int"),
            column("twice", "int", generated="n * 2"),
            column("label", "varchar(4)", default="'none'"),
            column("s", {"struct": fields}, comment="Outer"),
            column("m", "map<int,int>", comment="By number"),
            constraints=[{"primary_key": ["id"]}, {"check": {"name": "c", "expression": "n > 0"}}],
            cluster_by=["n"],
            tags={"tier": "gold"},
        )

    def insert(values):
        on_spark.sql(f"INSERT INTO main.s.t (v, n, s) VALUES ({values})")

    table("string", "string")
    on_spark.apply()
    insert("'7', 1, struct('8', 'x')")
    insert("'9', 2, struct('9', 'y')")
    on_spark.sql("DELETE FROM main.s.t WHERE id = 2")
    table("int", "int")
    assert [step.title for step in on_spark.plan().steps] == ["REPLACE TABLE"]
    on_spark.apply()

    insert("5, 3, struct(6, 'z')")
    assert on_spark.rows() == [
        (1, 7, 1, 2, "none", {"a": 8, "b": "x"}, None),
        (3, 5, 3, 6, "none", {"a": 6, "b": "z"}, None),  # 2 is never given out again
    ]
    for values, broken in (
        ("NULL, 1, struct(1, 'x')", r"v IS NOT NULL"),
        ("1, 1, struct(NULL, 'x')", r"s\.a IS NOT NULL"),
        ("1, 1, struct(1, 'long')", "EXCEED"),
    ):
        with pytest.raises(Exception, match=broken):
            insert(values)


def test_not_null_that_was_set_later_follows_its_column(on_spark):
    having(on_spark, "int", "1")
    on_spark.table(ID | {"nullable": False}, column("v", "int", nullable=False))
    on_spark.apply()
    on_spark.run(op.SetTags("v", {"unlisted": "yes"}))
    on_spark.table(ID, column("w", "bigint", nullable=False, renamed_from="v"))
    on_spark.apply()

    assert on_spark.live().columns[1].tags == {"unlisted": "yes"}
    with pytest.raises(BackendError, match=r"already exists|ALREADY_EXISTS"):
        on_spark.run(op.RenameColumn(("w",), "id"))
    with pytest.raises(Exception, match="w IS NOT NULL"):
        on_spark.insert("1, NULL")
    on_spark.insert("NULL, 2")
    on_spark.table(ID)
    on_spark.apply(allow_destructive=True)
    assert on_spark.rows() == [(0,), (None,)]


def test_a_rewrite_that_another_commit_overtakes_changes_nothing(on_spark, tmp_path):
    having(on_spark, "int", "1")
    begun, written = tmp_path / "begun", tmp_path / "written"

    def wait(value):
        begun.touch()
        give_up = time.monotonic() + 300
        while not written.exists() and time.monotonic() < give_up:
            time.sleep(0.05)
        return str(value)

    def other_writer():
        while not begun.exists():
            time.sleep(0.05)
        try:
            on_spark.insert("1, 2")
        finally:
            written.touch()

    on_spark.table(ID, column("v", "string"))
    slow = replace(rewrite_in(on_spark.plan()), conversions=(op.Conversion("v", "wait(v)"),))
    on_spark.backend.engine.call(lambda spark: spark.udf.register("wait", wait))
    threading.Thread(target=other_writer, daemon=True).start()
    with pytest.raises(BackendError, match="DELTA_CONCURRENT_APPEND"):
        on_spark.run(slow)
    assert on_spark.rows() == [(0, 1), (1, 2)]


def test_a_row_that_arrives_just_before_a_rewrite_keeps_its_number_to_itself(on_spark, monkeypatch):
    numbered = column("id", "bigint", identity="by_default")
    on_spark.table(numbered, column("v", "int"))
    on_spark.apply()
    on_spark.table(numbered, column("v", "string"))
    rewrite, write = rewrite_in(on_spark.plan()), Session.write

    def overtaken(session, sql):
        on_spark.sql("INSERT INTO main.s.t (v) VALUES (7)")
        write(session, sql)

    monkeypatch.setattr(Session, "write", overtaken)
    with pytest.raises(BackendError, match="another writer added rows"):
        on_spark.run(rewrite)
    assert on_spark.rows() == [(1, 7)]
