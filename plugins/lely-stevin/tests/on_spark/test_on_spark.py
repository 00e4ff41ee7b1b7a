"""Our SQL on Apache Spark with Delta Lake, compared with the local back end."""

import os
import threading
from pathlib import Path

import pytest
from msgspec.structs import replace
from stevin_kit import expressions
from stevin_kit.sites import Site, column
from stevin_kit.spark import CATALOG, OnSpark, plain, session
from stevin_kit.warehouse import Warehouse

from lely.errors import LelyError
from stevin import api
from stevin.errors import BackendError, DestructiveRefused
from stevin.model import Check
from stevin.model import operations as op
from stevin.model.sqltext import canonical

ID = column("id", "int")
KEY = column("id", "int", nullable=False)


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    running = session(tmp_path_factory.mktemp("spark"), Path(os.environ["DELTA_JARS"]))
    yield running
    running.stop()


@pytest.fixture
def real(spark, tmp_path):
    with Warehouse(OnSpark(spark)) as warehouse:
        yield Site(tmp_path / "spark", warehouse, CATALOG)
    spark.sql("DROP SCHEMA IF EXISTS s CASCADE")


def test_the_table_of_expressions_is_what_spark_gives(spark):
    def on_spark(text):
        try:
            frame = spark.sql(f"SELECT {text} AS v")
            return expressions.described(
                frame.schema[0].dataType.simpleString(), plain(frame.collect()[0][0])
            )
        except Exception:
            return "error"

    found = [[text, on_spark(text)] for text, *_ in expressions.cases()]
    if os.environ.get("RECORD"):
        expressions.TABLE.write_text(
            "".join(" => ".join(case) + "\n" for case in found), encoding="utf-8"
        )
    assert found == expressions.cases()


def definition(site):
    live = site.live()
    checks = {
        c.name: canonical(c.expression) if isinstance(c, Check) else c.columns
        for c in live.constraints
    }
    return (
        live.columns,
        live.comment,
        live.cluster_by,
        live.partitioned_by,
        checks,
        live.properties.get("team"),
    )


def nested(*fields):
    return column("s", {"struct": list(fields)})


def in_place(site):
    rules = [
        {"primary_key": ["id"]},
        {"check": {"name": "small", "expression": "n < 100 AND id <> -1"}},
    ]
    site.table(
        KEY,
        column("n", "int"),
        column("t", "varchar(5)"),
        column("d", "date"),
        nested(column("a", "int"), column("b", "array<struct<x:float,y:int>>")),
        constraints=rules,
        properties={"team": "a"},
    )
    yield
    site.insert(
        "1, 2, 'a', DATE '2020-01-02', "
        "named_struct('a', 1, 'b', array(named_struct('x', 1.5, 'y', 2)))",
        "2, 3, NULL, NULL, NULL",
    )
    inner = {
        "array": {
            "element": {"struct": [column("z", "double", renamed_from="x", comment="It's $" + "{")]}
        }
    }
    site.table(
        KEY,
        column("m", "bigint", renamed_from="n", nullable=False),
        column("t", "varchar(9)", default="'x'"),
        column("d", "timestamp_ntz"),
        nested(column("a", "decimal(12,2)"), column("b", inner), column("c", "string")),
        column("new one", "string", nullable=False, using="concat('#', n / 2)"),
        comment="A \\ 'b'\n",
        cluster_by=["id"],
        properties={"team": None},
    )
    yield


def rewritten(site):
    check = [{"primary_key": ["id"]}, {"check": {"name": "small", "expression": "id < 100"}}]
    same = column("t", "varchar(5)", comment="Stays", default="'x'")
    site.table(
        KEY,
        same,
        column("v", "decimal(10,2)"),
        column("w", "string"),
        nested(column("a", "int"), column("m", "map<string,array<string>>")),
        constraints=check,
        properties={"team": "a"},
        comment="Kept",
    )
    yield
    site.insert(
        "1, 'a', 12.50, '02/01/2020', named_struct('a', 1, 'm', map('7', array('8', NULL)))",
        "2, NULL, NULL, NULL, NULL",
    )
    site.table(
        KEY,
        same,
        column("cents", "bigint", renamed_from="v", using="v * 100", comment="Whole"),
        column("w", "date", using="to_date(w, 'dd/MM/yyyy')"),
        nested(
            column("m", "map<int,array<int>>"),
            column("b", "string", renamed_from="a", comment="Inner"),
        ),
        partitioned_by=["w"],
        comment="Kept",
    )
    yield


def seeded(site):
    columns = [
        KEY,
        column("ok", "boolean"),
        column("at", "timestamp_ntz"),
        column("text", "string"),
        column("d", "int", default="7"),
        column("g", "int", generated="id * 2"),
    ]
    site.table(
        *columns,
        seed=[
            {"id": 1, "ok": "yes", "at": "2020-01-02T03:04:05", "text": "it's \\ $" + "{x} ü\n"},
            {"id": 2},
        ],
    )
    yield
    site.table(
        *columns,
        seed=[{"id": 3, "text": ""}],
        hooks={"after": f"UPDATE {CATALOG}.s.t SET d = d + 1"},
    )
    yield


def commented(site):
    def table(comment):
        inner = column("b", {"array": {"element": {"struct": [column("x", "int", **comment)]}}})
        fields = [column("a", "int", **comment), inner | comment]
        site.table(KEY | comment, nested(*fields) | comment, column("t", "string", comment="Stays"))

    table({})
    yield
    site.insert("1, named_struct('a', 1, 'b', array(named_struct('x', 2))), 'a'")
    table({"comment": "It's new"})
    yield
    table({"comment": "Newer"})
    yield


@pytest.mark.parametrize("story", [in_place, rewritten, seeded, commented])
def test_spark_and_the_local_back_end_end_alike(real, spark, tmp_path, story):
    local = Site(tmp_path / "local", catalog=CATALOG)
    for _ in zip(story(real), story(local), strict=True):
        real.apply(allow_destructive=True)
        local.apply(allow_destructive=True)
        assert real.rows() == local.rows()
        assert definition(real) == definition(local)
    read_by_spark = spark.read.format("delta").load(str(local.folder())).collect()
    assert sorted(tuple(plain(row).values()) for row in read_by_spark) == local.rows()
    assert local.rows()


def test_the_guards_count_on_spark_what_they_count_locally(real):
    pairs = [
        ("decimal(10,4)", "decimal(10,2)", "1.23", "1.2349"),
        ("bigint", "double", "1", "9007199254740993"),
        ("bigint", "float", "1", "9223372036854775807"),
        ("string", "int", "'7'", "'007'"),
        ("timestamp", "date", "TIMESTAMP '2020-01-02'", "TIMESTAMP '2020-01-02 03:04:05'"),
        (
            "array<struct<a:double>>",
            "array<struct<a:int>>",
            "array(named_struct('a', 1.0))",
            "array(named_struct('a', 1.5))",
        ),
    ]
    real.table(ID, *(column(f"c{n}", pair[0]) for n, pair in enumerate(pairs)))
    real.apply()
    real.insert(*(", ".join([str(at), *(pair[at] for pair in pairs)]) for at in (2, 3)))
    real.table(ID, *(column(f"c{n}", pair[1]) for n, pair in enumerate(pairs)))
    with pytest.raises(LelyError) as raised:
        real.apply(allow_destructive=True)
    assert str(raised.value).count("1 row would have a value") == len(pairs)

    (rewrite,) = real.plan().steps
    with pytest.raises(BackendError, match="would be lost"):
        real.run(rewrite.operation)
    assert len(real.rows()) == 2


def test_history_lock_clone_and_rollback_run_on_delta(real):
    real.configure(history_schema="${catalog}.s")
    real.table(KEY, column("v", "string"))
    real.apply()
    real.insert("1, '12 EUR'")
    real.table(KEY, column("v", "int", using="try_cast(v as int)"))
    with pytest.raises(DestructiveRefused):
        real.apply()
    run = real.apply(allow_destructive=True, clone=True).run_id
    assert real.rows() == [(1, None)]
    assert [record.status for record in api.history(*real.opened()[1:])] == ["succeeded"] * 2
    api.rollback(real.backend, "dev", run)
    assert real.rows() == [(1, "12 EUR")]


def test_the_stand_in_for_not_null_holds_from_the_rewrites_own_commit(real):
    real.table(KEY, column("v", "int"))
    real.apply()
    real.table(KEY, column("v", "string"))
    real.run(real.plan().steps[0].operation)
    with pytest.raises(Exception, match="deltaplan_not_null"):
        real.insert("NULL, 'x'")
    real.apply()


def test_delta_fails_a_rewrite_that_another_commit_overtakes(real, spark, tmp_path):
    real.table(ID, column("v", "int"))
    real.apply()
    real.insert("1, 1")
    begun, written = tmp_path / "begun", tmp_path / "written"

    def wait(value):
        import time

        begun.touch()
        while not written.exists():
            time.sleep(0.05)
        return str(value)

    def other_writer():
        while not begun.exists():
            threading.Event().wait(0.05)
        spark.sql("INSERT INTO s.t VALUES (2, 2)")
        written.touch()

    real.table(ID, column("v", "string"))
    rewrite = real.plan().steps[0].operation
    spark.udf.register("wait", wait)
    threading.Thread(target=other_writer, daemon=True).start()
    with pytest.raises(BackendError, match="CONCURRENT"):
        real.run(replace(rewrite, conversions=(op.Conversion("v", "wait(v)"),)))
    assert real.rows() == [(1, 1), (2, 2)]
