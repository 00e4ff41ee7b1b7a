"""What the lakehouse reads from other writers' files, and what it leaves for other readers."""

import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from stevin_kit.delta_files import actions, append, commits, field, logged_table, orphans
from stevin_kit.sites import T, column, having, values

from lely.errors import LelyError
from stevin import api
from stevin.backends.lakehouse import rewriting
from stevin.backends.lakehouse.delta import writing
from stevin.errors import Blocked

ID, WIDE_ID = column("id", "int"), column("id", "bigint")
ONE = pa.array([1], pa.int32())


def refusal(site):
    """Of a plan that is blocked, and whose apply changes nothing."""
    plan = site.plan()
    with pytest.raises(Blocked):
        api.apply(plan, site.backend, allow_destructive=True)
    return " ".join(step.refusal for step in plan.steps if step.blocked)


def notes(site):
    return " ".join(step.note or "" for step in site.plan().steps)


@pytest.mark.parametrize("folder", ["city=Zürich", "city=Z%C3%BCrich", "city=Z%25C3%25BCrich"])
def test_a_file_is_removed_under_the_spelling_that_added_it(local, folder):
    file = (f"{folder}/a.parquet", pa.table({"id": ONE}), {"city": "Zürich"})
    fields = [field("id", "integer"), field("city", "string")]
    logged_table(local.folder(), fields, [file], partitions=["city"])
    local.table(WIDE_ID, column("city", "string"))
    local.apply()
    assert [remove["path"] for remove in actions(local.folder(), "remove")] == [file[0]]
    assert local.rows() == [(1, "Zürich")]


def variant_table(site, **parts):
    parts = {"metadata": b"\x01\x00\x00", "value": b"\x0c\x07", **parts}
    rows = pa.table({"id": ONE, "v": [parts]})
    fields = [field("id", "integer"), field("v", "variant")]
    logged_table(site.folder(), fields, [("a.parquet", rows, {})], features=["variantType"])
    site.table(WIDE_ID, column("v", "variant"))


def test_a_variant_stays_a_variant(local):
    variant_table(local)
    local.apply()
    assert '"type":"variant"' in actions(local.folder(), "metaData")[-1]["schemaString"]
    assert values(local) == [{"metadata": b"\x01\x00\x00", "value": b"\x0c\x07"}]


def test_a_shredded_variant_is_not_rewritten(local):
    variant_table(local, typed_value=7)
    assert "a.parquet holds a shredded variant" in refusal(local)


@pytest.mark.parametrize(
    "footer",
    [
        {"org.apache.spark.version": "3.5.0", "org.apache.spark.legacyDateTime": ""},
        {"org.apache.spark.version": "2.4.8"},
    ],
)
@pytest.mark.parametrize("day", [date(1, 1, 3), date(1582, 10, 15)])
def test_early_dates_in_the_legacy_calendar_are_not_rewritten(local, footer, day):
    rows = pa.table({"id": ONE, "v": [[day]]}).replace_schema_metadata(footer)
    dates = {"type": "array", "elementType": "date", "containsNull": True}
    fields = [field("id", "integer"), field("v", dates)]
    logged_table(local.folder(), fields, [("a.parquet", rows, {})])
    local.table(WIDE_ID, column("v", "array<date>"))
    if day.year == 1:
        assert "legacy calendar. Use a `spark` target" in refusal(local)
    else:
        local.apply()
        assert values(local) == [[day]]


def test_a_time_finer_than_delta_holds_is_not_rewritten(local):
    rows = pa.table({"id": ONE, "v": pa.array([1001], pa.timestamp("ns"))})
    fields = [field("id", "integer"), field("v", "timestamp")]
    logged_table(local.folder(), fields, [("a.parquet", rows, {})])
    local.table(WIDE_ID, column("v", "timestamp"))
    assert "would lose data" in refusal(local)


def test_no_statistics_hide_a_nan(local):
    write_deltalake(local.folder(), pa.table({"id": pa.array([1, 2], "int32"), "v": [1, math.nan]}))
    local.table(WIDE_ID, column("v", "double"))
    local.apply()
    add = actions(local.folder(), "add")[-1]
    assert json.loads(add["stats"])["maxValues"] == {"id": 2}
    footer = pq.read_metadata(local.folder() / add["path"])
    assert footer.row_group(0).column(1).statistics is None
    assert pa.table(DeltaTable(local.folder()).scan(predicate="v > 5"))["id"].to_pylist() == [2]


AWKWARD = {
    "string": ["a b/c=d%20", "é:#?*", "x" * 300, None],
    "double": [1e300, -0.5, math.inf, None],
    "float": [0.1, 3e38, None],
    "decimal(38,18)": [Decimal("1e-18"), Decimal("99999999999999999999.999999999999999999"), None],
    "date": [date(1, 1, 1), date(9999, 12, 31), None],
    "timestamp": [datetime(2020, 1, 1, 1, 2, 3, 999_999, UTC), datetime(900, 1, 1, tzinfo=UTC)],
    "timestamp_ntz": [datetime(2020, 1, 1, 0, 0, 0, 1), None],
    "boolean": [True, False, None],
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_values_come_through_partitioning_and_back(local, kind):
    local.table(ID, column("v", kind))
    local.apply()
    append(local.folder(), id=list(range(len(AWKWARD[kind]))), v=AWKWARD[kind])
    before = local.rows()
    for partitions in (["v"], []):
        local.table(ID, column("v", kind), partitioned_by=partitions)
        local.apply()
        assert local.rows() == before


def test_times_without_a_zone_keep_their_text_or_are_not_moved(local):
    file = ("a.parquet", pa.table({"id": ONE}), {"at": "2020-01-01 09:00:00"})
    fields = [field("id", "integer"), field("at", "timestamp")]
    logged_table(local.folder(), fields, [file], partitions=["at"])
    local.table(WIDE_ID, column("at", "timestamp"))
    local.apply()
    assert actions(local.folder(), "add")[-1]["partitionValues"] == file[2]
    local.table(WIDE_ID, column("at", "timestamp"), partitioned_by=[])
    assert "have no time zone" in refusal(local)


@pytest.mark.parametrize(
    ("path", "kind", "why"),
    [
        ("a.parquet", "string", "holds int32 where the table has string"),
        ("../a.parquet", "integer", "lies outside the table's folder"),
    ],
)
def test_a_file_that_is_not_proven_blocks_a_rewrite(local, path, kind, why):
    rows = pa.table({"id": ONE, "v": ONE})
    logged_table(local.folder(), [field("id", "integer"), field("v", kind)], [(path, rows, {})])
    local.table(WIDE_ID, column("v", kind))
    assert why in refusal(local)


@pytest.mark.parametrize(
    "feature", ["clustering", "rowTracking", "typeWidening-preview", "allowColumnDefaults"]
)
def test_a_feature_blocks_writes_of_rows_and_no_change_of_definition(local, feature):
    logged_table(local.folder(), [field("id", "integer")], features=[feature, "domainMetadata"])
    local.table(WIDE_ID)
    assert f"({feature}). Take this step with a `spark` target" in refusal(local)
    local.table(column("key", "int", renamed_from="id", nullable=False), column("v", "date"))
    local.apply()
    assert feature in actions(local.folder(), "protocol")[-1]["writerFeatures"]


def test_an_unknown_feature_blocks_every_change(local):
    logged_table(local.folder(), [field("id", "integer")], features=["futureFeature"])
    local.table(ID, comment="New")
    assert "futureFeature" in refusal(local)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"delta.enableRowTracking": "true"}, "cannot change delta.enableRowTracking"),
        ({"delta.columnMapping.mode": "id"}, "cannot change delta.columnMapping.mode"),
        ({"delta.logRetentionDuration": "a month"}, "takes a span"),
    ],
)
def test_a_property_that_would_break_the_table_is_refused(local, change, why):
    fields = [field("id", "integer")]
    logged_table(local.folder(), fields, features=["rowTracking"], enableRowTracking="false")
    local.table(ID, properties=change)
    assert why in refusal(local)


def with_wrong_values(monkeypatch):
    viewed = writing._viewed
    wrong = lambda batch, schema: viewed(batch, schema).take([1, 0])  # noqa: E731
    monkeypatch.setattr(writing, "_viewed", wrong)


def with_a_row_less(monkeypatch):
    read = rewriting.read_file
    monkeypatch.setattr(rewriting, "read_file", lambda *file: (b[1:] for b in read(*file)))


@pytest.mark.parametrize(
    ("sabotage", "error"),
    [(with_wrong_values, "gives other values of id"), (with_a_row_less, "1 rows where 2")],
)
def test_a_wrong_result_is_never_committed(local, monkeypatch, sabotage, error):
    having(local, "int", "7", "8")
    local.table(ID, column("v", "bigint"))
    sabotage(monkeypatch)
    with pytest.raises(LelyError, match=error):
        local.apply()
    assert (local.rows(), orphans(local.folder())) == ([(0, 7), (1, 8)], set())
    assert repr(local.live().columns[1].type) == "int"


def test_a_rule_goes_in_the_log_only_if_deltalake_means_the_same(local):
    checks = {"positive": "id > 0", "code": "v rlike '^a'"}
    local.table(
        ID,
        column("v", "string"),
        column("half", "double", generated="id / 2"),
        constraints=[{"check": {"name": n, "expression": e}} for n, e in checks.items()],
        cluster_by=["id"],
        properties={"delta.enableDeletionVectors": "true"},
    )
    said = notes(local)
    assert "recorded only" in said
    for recorded in ("of half", "check code", "clustering", "delta.enableDeletionVectors"):
        assert recorded in said
    assert "positive" not in said
    local.apply()
    logged = json.dumps(actions(local.folder(), "metaData")[-1])
    assert ("id > 0" in logged, "rlike" in logged, "id / 2" in logged) == (True, False, False)
    local.insert("3, 'a', 1.5")
    with pytest.raises(LelyError, match="would break the check code"):
        local.insert("3, 'b', 1.5")
    append(local.folder(), id=[4], v=["a"])
    assert local.rows() == [(3, "a", 1.5), (4, "a", None)]


def test_a_check_of_sparks_goes_back_into_the_log_after_a_rename(local):
    settings = {"constraints.code": "v RLIKE '^a'"}
    logged_table(local.folder(), [field("v", "string")], features=["checkConstraints"], **settings)
    local.table(column("w", "string", renamed_from="v"))
    assert "recorded only" not in notes(local)
    local.apply()
    assert "w" in actions(local.folder(), "metaData")[-1]["configuration"]["delta.constraints.code"]


@pytest.mark.parametrize("rule", ["id > 0", "cast(id AS string) rlike '^1'"])
def test_a_seed_that_breaks_a_check_is_refused_at_plan(local, rule):
    check = {"check": {"name": "c", "expression": rule}}
    local.table(ID, constraints=[check], seed=[{"id": 1}, {"id": -2}])
    assert "would break the check c" in refusal(local)


def test_the_change_feed_gets_only_the_rows_that_change(local):
    feed = {"delta.enableChangeDataFeed": "true"}
    having(local, "int", "7", "NULL", "9", properties=feed)
    version = len(commits(local.folder()))
    migrations = [
        {"id": "fill", "set": {"v": "8"}, "where": "v IS NULL"},
        {"id": "purge", "delete": True, "where": "v = 9"},
    ]
    local.table(ID, column("v", "int"), properties=feed, migrations=migrations)
    local.apply(allow_destructive=True)
    changes = pa.table(DeltaTable(local.folder()).load_cdf(starting_version=version))
    assert sorted((row["_change_type"], row["v"]) for row in changes.to_pylist()) == [
        ("delete", 9),
        ("update_postimage", 8),
        ("update_preimage", None),
    ]


def test_rows_shows_a_date_after_9999(local):
    far = pa.array([3_000_000], "int32").cast("date32")
    rows = pa.table({"v": far, "inner": pa.ListArray.from_arrays([0, 1], far)})
    dates = {"type": "array", "elementType": "date", "containsNull": True}
    fields = [field("v", "date"), field("inner", dates)]
    logged_table(local.folder(), fields, [("a.parquet", rows, {})])
    assert local.backend.rows(T, 5)[1] == [["10183-09-21", ["10183-09-21"]]]


def test_every_column_of_a_wide_table_is_edited_in_one_commit(local):
    local.table(*(column(f"c{n}", "int") for n in range(200)))
    local.apply()
    append(local.folder(), **{f"c{n}": [n] for n in range(200)})
    before = len(commits(local.folder()))
    more = {"nullable": False, "comment": "New", "default": "0", "tags": {"a": "b"}}
    local.table(*(column(f"d{n}", "int", renamed_from=f"c{n}", **more) for n in range(200)))
    local.apply()
    assert (len(commits(local.folder())), local.rows()) == (before + 1, [tuple(range(200))])


def test_a_damaged_log_is_an_error_and_never_an_absent_table(local):
    having(local, "int", "7")
    last = max((local.folder() / "_delta_log").glob("*.json"))
    last.write_bytes(last.read_bytes()[:-20])
    with pytest.raises(LelyError, match="is not JSON"):
        local.plan()
    (local.folder() / "_delta_log" / f"{0:020}.json").unlink()
    with pytest.raises(LelyError, match="a commit is missing"):
        local.plan()


@pytest.mark.parametrize(
    ("old", "new"),
    [("schemaString", "schema"), ("fields", "folds"), ('"minReaderVersion": 1', '"a": 1')],
)
def test_a_table_with_a_malformed_log_stops_only_its_own_spec(local, old, new):
    logged_table(local.folder("theirs"), [field("id", "integer")])
    (log,) = local.folder("theirs").glob("_delta_log/*")
    log.write_text(log.read_text().replace(old, new))
    having(local, "int", "7")
    local.table(ID, name="theirs")
    with pytest.raises(LelyError, match=r"main\.s\.theirs: .* cannot be read"):
        local.plan()


def test_a_restore_refuses_a_version_whose_files_are_vacuumed(local):
    having(local, "int", "7")
    local.table(ID, column("v", "bigint"))
    run = local.apply().run_id
    (local.folder() / actions(local.folder(), "remove")[0]["path"]).unlink()
    with pytest.raises(LelyError, match="has been vacuumed"):
        api.rollback(local.backend, "dev", run)
    assert local.rows() == [(0, 7)]
