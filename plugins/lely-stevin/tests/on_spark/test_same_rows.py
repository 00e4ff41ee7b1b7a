"""A migration gives the same rows and the same definition on Spark and on the lakehouse."""

import pytest
from stevin_kit.sites import Site, column

from lely.errors import LelyError
from stevin.errors import BackendError
from stevin.model import Check
from stevin.model import operations as op
from stevin.model.sqltext import canonical

ID = column("id", "int")
KEY = column("id", "int", nullable=False)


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
        hooks={"after": "UPDATE main.s.t SET d = d + 1"},
    )
    yield


def migrated(site):
    columns = [KEY, column("country", "string"), column("day", "date"), column("x", "double")]
    site.table(*columns)
    yield
    site.insert(
        "1, NULL, DATE '1500-01-31', CAST('NaN' AS DOUBLE)",
        "2, ' be', NULL, 0.1",
        "-1, 'XX', DATE '2020-01-01', 1.0",
    )
    migrations = [
        {"id": "fill", "set": {"country": "upper(trim(coalesce(country, 'nl')))"}},
        {"id": "no-tests", "delete": True, "where": "id < 0"},
    ]
    site.table(
        *columns[:3], column("x", "string", using="cast(x as string)"), migrations=migrations
    )
    yield


@pytest.mark.parametrize("story", [in_place, rewritten, seeded, migrated])
def test_spark_and_the_lakehouse_end_alike(on_spark, tmp_path, story):
    local = Site(tmp_path / "local")
    for _ in zip(story(on_spark), story(local), strict=True):
        on_spark.apply(allow_destructive=True)
        local.apply(allow_destructive=True)
        assert definition(on_spark) == definition(local)
    assert on_spark.rows() == local.rows()
    assert local.rows()


def test_the_guards_count_on_spark_what_they_count_locally(on_spark):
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
    on_spark.table(ID, *(column(f"c{n}", pair[0]) for n, pair in enumerate(pairs)))
    on_spark.apply()
    on_spark.insert(*(", ".join([str(at), *(pair[at] for pair in pairs)]) for at in (2, 3)))
    on_spark.table(ID, *(column(f"c{n}", pair[1]) for n, pair in enumerate(pairs)))
    with pytest.raises(LelyError, match="would have a value") as raised:
        on_spark.apply(allow_destructive=True)
    assert str(raised.value).count("1 row would have a value") == len(pairs)

    (rewrite,) = (s.operation for s in on_spark.plan().steps if isinstance(s.operation, op.Rewrite))
    with pytest.raises(BackendError, match="would be lost"):
        on_spark.run(rewrite)
    assert len(on_spark.rows()) == 2
