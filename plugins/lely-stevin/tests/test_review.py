"""What a reviewer sees of a table's change, from stevin and from lely, in each view."""

import re

import pytest
from stevin_kit.review import HIDE, ID, assert_shown
from stevin_kit.sites import column, having

from lely.toolkit import masking
from stevin.model.operations import UnsetProperties
from stevin.render import report


def test_a_new_table_is_shown_whole(local, tmp_path):
    local.write("hide.yml", HIDE)
    local.write(
        "only.yml", {**HIDE, "function": "main.s.only", "returns": "boolean", "body": "1=1"}
    )
    local.table(
        column("id", "int", nullable=False, comment="The key"),
        column("email", "string", mask="main.s.hide", tags={"pii": "email"}),
        column("region", "string"),
        constraints=[{"primary_key": ["id"]}, {"check": {"name": "c", "expression": "id > 0"}}],
        row_filter={"function": "main.s.only", "columns": ["region"]},
        partitioned_by=["region"],
        location=str(tmp_path / "outside"),
        properties={"delta.appendOnly": "true"},
        grants=[{"principal": "analysts", "privileges": ["SELECT"]}],
    )
    assert_shown(
        local,
        "id  int not null  comment 'The key'",
        "email  string  mask main.s.hide",
        "email  none → pii=email",
        r"primary key \(id\)",
        r"check \(id > 0\)",
        r"row filter main.s.only\(region\)",
        "partitioned by region",
        "location .*outside",
        "property delta.appendOnly  true",
        "grant analysts  SELECT",
        "parameters x string",
        r"\+ +'\*\*\*'",
    )


def test_a_new_column_is_shown_whole(local):
    local.write("hide.yml", HIDE)
    having(local, "int", "1")
    local.table(ID, column("v", "int"), column("email", "string", mask="main.s.hide", comment="E"))
    assert_shown(local, r"\+ email  string  comment 'E'  mask main.s.hide")


def test_a_view_a_function_and_a_long_comment_get_a_line_diff(local):
    query = "SELECT\n" + "".join(f"  {n} AS column_{n},\n" for n in range(60))
    local.write("v.yml", {"view": "main.s.v", "query": query + "  'old' AS last"})
    local.write("hide.yml", HIDE)
    local.table(ID, comment="First line\nSecond line")
    assert_shown(local, r"\+ +59 AS column_59")
    local.apply()
    local.write("v.yml", {"view": "main.s.v", "query": query + "  'new' AS last"})
    local.write("hide.yml", {**HIDE, "returns": "int", "body": "7"})
    local.table(ID, comment="First line\nAnother line")
    assert_shown(
        local,
        r"- +'old' AS last\n.*\+ +'new' AS last",
        "58 unchanged lines",
        r"- returns string\n.*\+ returns int",
        r"- +Second line\n.*\+ +Another line",
    )


def test_a_rewrite_shows_its_size_and_what_it_does_to_streams_and_the_change_feed(local):
    feed = {"delta.enableChangeDataFeed": "true"}
    having(local, "string", "'1'", "'2'", "'2'", properties=feed)
    local.insert("3, '3'")
    local.table(ID, column("v", "int"), properties=feed, partitioned_by=["v"])
    assert_shown(
        local,
        r"rewrites 4 rows, [\d.]+ k?B in 2 files, into 3 partitions",
        "a stream that reads this table stops",
        "the change feed gets every row as deleted and inserted again",
        never=["row id"],
    )


def test_a_rewrite_warns_of_new_row_ids(remote):
    tracked = {"delta.enableRowTracking": "true"}
    having(remote, "string", "'1'", properties=tracked)
    remote.table(ID, column("v", "int"), properties=tracked)
    assert "every row gets a new row id" in remote.shown()
    assert re.search(r"rewrites 1 row, [\d.]+ k?B in \d+ file", remote.shown())


@pytest.mark.parametrize(
    ("columns", "more", "readers"),
    [
        ([column("w", "int", renamed_from="v")], {}, "column mapping: Delta Lake before 1.2"),
        ([column("v", "int"), column("at", "timestamp_ntz")], {}, "Delta Lake before 2.4"),
        ([column("v", "int")], {"properties": {"delta.checkpointPolicy": "v2"}}, "3.0"),
    ],
)
def test_a_new_feature_names_the_readers_that_it_shuts_out(site, columns, more, readers):
    having(site, "int", "1")
    site.table(ID, *columns, **more)
    assert len(re.findall(f"shuts out readers .*{readers}", site.shown())) == 1


def test_bad_rows_are_counted_with_a_query_that_finds_them_and_without_their_values(local):
    having(local, "string", "NULL", "NULL", "NULL", "'a private value'")
    local.table(ID, column("v", "string", nullable=False))
    assert_shown(
        local,
        r"Plan: .*blocked",
        "3 rows ",
        "To find them: SELECT . FROM `main`.`s`.`t` WHERE .*`v` IS NULL",
        "reads 4 rows",
        never=["private"],
    )


def test_claims_take_one_line_and_bookkeeping_needs_verbose(local):
    names = [f"t{n}" for n in range(5)]
    for name in names:
        local.table(ID, name=name)
    local.apply()
    for name in names:
        local.run(UnsetProperties(("deltaplan.managed",)), name=name)
    local.table(ID, name="seeded", seed=[{"id": 1}])
    hidden = ["RECORD SEED", "pending work", "fingerprint"]
    assert_shown(local, "5 claims: main.s.t0, main.s.t1, main.s.t2 and 2 more", never=hidden)
    assert_shown(local, "main.s.t4", *hidden, verbose=True)


def test_a_spec_s_text_stays_text(local):
    markup = "```\n</pre></details><img src=x onerror=alert(1)>\n# title"
    local.table(column("id", "int", comment=markup), comment=markup, tags={"<img>": markup})
    local.write("v.yml", {"view": "main.s.v", "query": f"SELECT '{markup}' AS x"})
    assert_shown(local, "<img src=x onerror=alert")
    assert "<img" not in report.page(local.plan())


def test_a_secret_is_masked_before_a_long_line_is_cut(local, monkeypatch):
    monkeypatch.setattr(masking, "_spellings", [])
    monkeypatch.setattr(masking, "_secrets", set())
    secret = "hunter2-" + "0123456789" * 4
    query = f"SELECT '{'x' * 100}{secret}' AS a"
    local.write("v.yml", {"view": "main.s.v", "query": query})
    local.apply()
    local.write("v.yml", {"view": "main.s.v", "query": f"{query}b"})
    masking.register(secret)
    for text in (report.comment(local.plan()), report.page(local.plan())):
        assert "at character" in text
        assert "0123456789" not in text
