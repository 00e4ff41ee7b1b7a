"""Each way in which a migration can damage data and still exit 0, on both back ends."""

from datetime import date
from decimal import Decimal

import pytest
from stevin_kit.sites import column, having, values

from lely.errors import LelyError
from stevin import api
from stevin.errors import Blocked, DestructiveRefused, RowsAtRisk, StalePlan
from stevin.model import Check, PrimaryKey
from stevin.model import operations as op

ID = column("id", "int")
KEY = column("id", "int", nullable=False)


CONVERSIONS = [
    # from, to, a value that survives, what it becomes, one that does not
    ("decimal(10,4)", "decimal(10,2)", "1.2300", Decimal("1.23"), "1.2349"),
    ("decimal(10,2)", "int", "9.00", 9, "9.99"),
    ("double", "float", "0.5", 0.5, "0.1"),
    ("bigint", "int", "7", 7, "3000000000"),
    ("bigint", "double", "9007199254740992", 2.0**53, "9007199254740993"),
    ("bigint", "double", "1", 1.0, "9223372036854775807"),
    (
        "timestamp",
        "date",
        "TIMESTAMP '2020-01-02'",
        date(2020, 1, 2),
        "TIMESTAMP '2020-01-02 03:04:05'",
    ),
    pytest.param("string", "int", "'7'", 7, "'007'", marks=pytest.mark.spark),
    ("string", "date", "'2020-01-02'", date(2020, 1, 2), "'2020-01-02 late'"),
    ("int", "boolean", "1", True, "2"),
    (
        "struct<a:string>",
        "struct<a:int>",
        "named_struct('a', '1')",
        {"a": 1},
        "named_struct('a', 'x')",
    ),
    ("array<double>", "array<int>", "array(1.0, NULL)", [1, None], "array(1.0, 1.5)"),
    ("map<string,string>", "map<int,int>", "map('1', '2')", [(1, 2)], "map('01', '2')"),
]


@pytest.mark.parametrize(("old", "new", "good", "converted", "bad"), CONVERSIONS)
def test_a_conversion_runs_only_if_every_value_survives(site, old, new, good, converted, bad):
    having(site, old, good, "NULL", bad, bad)
    before = site.live(), site.rows()
    site.table(ID, column("v", new), column("added", "int"))
    assert "could change values of v" in site.shown()

    with pytest.raises(RowsAtRisk, match="2 rows would have a value of v changed"):
        site.apply(allow_destructive=True)
    assert (site.live(), site.rows()) == before

    site.run(op.RunSql(f"DELETE FROM {site.full('t')} WHERE id > 1"))
    site.apply()
    assert values(site) == [converted, None]


def test_using_says_that_a_change_of_value_is_meant(site):
    having(site, "decimal(10,2)", "12.50", "0.99")
    site.table(ID, column("v", "int", using="round(v)"))
    site.apply()
    assert values(site) == [13, 1]


def test_using_runs_once_and_only_for_its_own_column(site):
    having(site, "decimal(10,2)", "12.50")
    cents = column("v", "int", using="cast(v * 100 as int)")
    site.table(ID, cents)
    site.apply()
    site.table(column("id", "string"), cents)
    site.apply()
    site.table(column("id", "string"), cents | {"type": "bigint"})
    site.apply()
    assert site.rows() == [("0", 1250)]


def test_a_backfill_left_in_the_spec_does_not_overwrite_at_the_next_widening(site):
    having(site, "int", "1")
    site.table(ID, column("v", "int"), column("n", "int", nullable=False, using="0"))
    site.apply()
    site.insert("1, 1, 42")
    site.table(ID, column("v", "int"), column("n", "bigint", nullable=False, using="0"))
    site.apply()
    assert site.rows() == [(0, 1, 0), (1, 1, 42)]


def test_a_using_that_ignores_its_column_needs_consent(site):
    having(site, "int", "1")
    site.table(ID, column("v", "bigint", using="0"))
    with pytest.raises(DestructiveRefused):
        site.apply()


@pytest.mark.parametrize(
    ("old", "new", "using", "bad"),
    [
        ("string", "int", "try_cast(v as int)", "'12 EUR'"),
        (
            "struct<a:string>",
            "struct<a:int>",
            "named_struct('a', try_cast(v.a as int))",
            "named_struct('a', 'x')",
        ),
        ("array<string>", "array<int>", "transform(v, x -> try_cast(x as int))", "array('1', 'x')"),
        (
            "array<struct<a:string>>",
            "array<struct<a:int>>",
            "transform(v, x -> named_struct('a', try_cast(x.a as int)))",
            "array(named_struct('a', 'x'))",
        ),
        (
            "map<string,array<string>>",
            "map<string,array<int>>",
            "transform_values(v, (k, x) -> transform(x, y -> try_cast(coalesce(y, '0') as int)))",
            "map('k', array('x', NULL))",
        ),
        pytest.param(
            "array<string>",
            "array<int>",
            "filter(v, x -> x <> 'x')",
            "array('1', 'x')",
            marks=pytest.mark.spark,
        ),
    ],
)
def test_a_using_that_makes_nulls_needs_consent(site, old, new, using, bad):
    having(site, old, "NULL")
    site.table(ID, column("v", new, using=using))
    harmless = site.plan()
    assert not harmless.is_destructive

    site.insert(f"1, {bad}")
    with pytest.raises(StalePlan):
        site.apply(harmless, allow_destructive=True)
    assert "turns values of v into NULL" in site.shown()
    with pytest.raises(DestructiveRefused):
        site.apply()
    site.apply(allow_destructive=True)


def test_null_structs_stay_null_and_fields_go_by_name(site):
    having(site, "struct<a:int,b:int>", "named_struct('a', 1, 'b', 2)", "NULL")
    site.table(ID, column("v", "struct<b:string,a:string>"))
    site.apply()
    assert values(site) == [{"a": "1", "b": "2"}, None]
    site.table(
        ID,
        column(
            "v",
            "struct<a:int,b:int>",
            using="CASE WHEN v IS NOT NULL THEN named_struct('b', v.b, 'a', v.a) END",
        ),
    )
    site.apply()
    assert values(site) == [{"a": 1, "b": 2}, None]


@pytest.mark.spark
def test_using_may_read_renamed_and_dropped_columns(site):
    site.table(ID, column("first", "string"), column("last", "string"))
    site.apply()
    site.insert("1, 'a', 'b'")
    whole = column("whole", "string", nullable=False, using="concat(first, ' ', last)")
    site.table(ID, column("given", "string", renamed_from="first"), whole)
    site.apply(allow_destructive=True)
    assert site.rows() == [(1, "a", "a b")]


@pytest.mark.parametrize("new", ["bigint", "string"])
def test_unlisted_constraints_grants_and_tags_outlive_a_change_of_type(site, new):
    site.table(KEY, column("v", "int", comment="Kept", default="1"))
    site.apply()
    site.insert("1, 5")
    for theirs in (
        op.AddConstraint(Check("positive", "v > 0")),
        op.AddConstraint(Check("small", "id < 9")),
        op.AddConstraint(PrimaryKey(("id",), "theirs")),
        op.Grant("others", ("SELECT",)),
        op.SetTags(None, {"a": "b"}),
        op.SetTags("v", {"c": "d"}),
        op.SetProperties({"team": "x"}),
    ):
        site.run(theirs)
    site.table(KEY, column("w", new, comment="Kept", default="1", renamed_from="v"))
    site.apply()

    live = site.live()
    assert [c.name for c in live.constraints] == ["positive", "small", "theirs"]
    assert live.constraints[0].expression.replace("`", "") == "w > 0"
    assert (live.grants, live.tags, live.columns[1].tags) == (
        {"others": ("SELECT",)},
        {"a": "b"},
        {"c": "d"},
    )
    assert live.properties["team"] == "x"


@pytest.mark.spark
def test_a_renamed_primary_key_is_there_afterwards_with_the_keys_to_it(site):
    link = {"columns": ["id"], "references": site.full("t"), "referenced_columns": ["id"]}
    site.table(KEY, constraints=[{"primary_key": {"columns": ["id"], "name": "old"}}])
    site.table(ID, name="child", constraints=[{"foreign_key": link}])
    site.apply()
    site.table(KEY, constraints=[{"primary_key": {"columns": ["id"], "name": "new"}}])
    with pytest.raises(Blocked, match="child refers to this key"):
        site.apply(select=["t"])
    site.apply()
    assert (site.live().primary_key.name, len(site.live("child").constraints)) == ("new", 1)


@pytest.mark.parametrize(
    ("columns", "more", "problem"),
    [
        ([column("v", "string", nullable=False)], {}, "1 row would have NULL in v"),
        (
            [column("w", "string", nullable=False, renamed_from="v")],
            {},
            "1 row would have NULL in w",
        ),
        (
            [column("v", "string"), column("n", "int", nullable=False)],
            {},
            "3 rows would have NULL in n",
        ),
        (
            [column("v", "string")],
            {"constraints": [{"check": {"name": "c", "expression": "id > 1"}}]},
            "2 rows would break the check c",
        ),
        ([column("v", "string")], {"partitioned_by": ["v"]}, "1 row would have empty text in v"),
    ],
)
def test_rows_are_checked_before_the_first_step(site, columns, more, problem):
    having(site, "string", "'a'", "NULL", "''")
    before = site.live()
    site.table(ID, *columns, comment="New", **more)
    site.table(ID, name="another")
    with pytest.raises(RowsAtRisk, match=problem):
        site.apply()
    assert (site.live(), site.live("another")) == (before, None)


def test_a_drop_and_an_add_of_one_type_suggest_a_rename(site):
    having(site, "string", "'a'")
    site.table(ID, column("w", "string"))
    assert "renamed_from: v" in site.shown()


@pytest.mark.spark
def test_a_new_column_comes_before_what_needs_it(site):
    having(site, "int", "1")
    site.table(ID, column("k", "int", nullable=False), cluster_by=["k"], seed=[{"id": 1, "k": 2}])
    site.apply(allow_destructive=True)
    assert site.rows() == [(1, 2)]


def test_a_rename_warns_of_the_view_that_reads_the_column(site):
    site.write("view.yml", "view: main.s.shown\nquery: SELECT v FROM main.s.t")
    having(site, "int", "1")
    site.table(ID, column("w", "int", renamed_from="v"))
    assert "view main.s.shown [breaks]: there is no column v" in site.shown()


@pytest.mark.parametrize(
    ("maker", "dropper", "drops"),
    [
        pytest.param("a", "a", True, marks=pytest.mark.spark),
        (None, None, True),
        ("a", "b", False),
        ("a", None, False),
        (None, "b", False),
    ],
)
def test_strict_mode_drops_only_this_projects_tables(site, maker, dropper, drops):
    site.configure(name=maker)
    having(site, "int", "1")
    site.remove("t.yml")
    site.table(ID, name="other")
    site.configure(name=dropper, mode="strict")
    assert not site.plan(select=["other"]).is_destructive
    assert site.plan().is_destructive == drops
    site.apply(allow_destructive=True)
    assert (site.live() is None) == drops


@pytest.mark.spark
def test_another_projects_table_is_not_taken_over(site):
    site.configure(name="a")
    having(site, "int", "1")
    site.configure(name="b")
    with pytest.raises(Blocked, match="belongs to the project 'a'"):
        site.apply()


@pytest.mark.parametrize(
    "meddling",
    [
        op.SetComment("Theirs"),
        pytest.param(op.SetTags(None, {"a": "b"}), marks=pytest.mark.spark),
        op.SetProperties({"delta.appendOnly": "false"}),
        op.SetNullable(("id",), False),
    ],
)
def test_a_plan_is_stale_once_the_definition_changes_and_not_when_rows_arrive(site, meddling):
    having(site, "int", "1")
    site.table(ID, column("v", "bigint"), comment="Ours")
    plan = site.plan()
    site.insert("1, 2")
    assert not api.is_stale(plan, site.backend)
    site.run(meddling)
    with pytest.raises(StalePlan, match="changed since"):
        site.apply(plan)


def test_text_that_a_partition_stores_as_null_is_never_written(local):
    having(local, "string", "'__HIVE_DEFAULT_PARTITION__'")
    local.table(ID, column("v", "string"), partitioned_by=["v"])
    with pytest.raises(RowsAtRisk, match="stores as NULL"):
        local.apply()
    local.table(ID, column("v", "string"))
    local.table(
        ID, column("v", "string"), name="u", partitioned_by=["v"], seed=[{"id": 1, "v": ""}]
    )
    with pytest.raises(LelyError, match="as NULL"):
        local.apply()
    assert (values(local), local.rows("u")) == (["__HIVE_DEFAULT_PARTITION__"], [])


@pytest.mark.parametrize(
    ("more", "why"),
    [
        ({"partitioned_by": ["v"]}, "binary partition"),
        ({"partitioned_by": ["id"], "properties": {"delta.appendOnly": "true"}}, "append-only"),
    ],
)
def test_a_local_rewrite_that_cannot_go_well_is_blocked_in_the_plan(local, more, why):
    having(local, "binary", "CAST('ab' AS BINARY)")
    local.table(ID, column("v", "binary"), properties=more.get("properties", {}))
    local.apply()
    local.table(ID, column("v", "binary"), **more)
    assert why in local.shown()
    with pytest.raises(LelyError, match=why):
        local.apply()
    assert values(local) == [b"ab"]


@pytest.mark.parametrize("steps", [["struct<b:int>"], ["struct<a:int,b:int>", "struct<b:int>"]])
def test_a_table_stays_readable_when_a_struct_loses_all_of_its_old_fields(site, steps):
    having(site, "struct<a:int>", "named_struct('a', 1)", "NULL")
    for kind in steps:
        site.table(ID, column("v", kind))
        site.apply(allow_destructive=True)
    assert values(site) == [{"b": None}, None]


def test_a_using_that_leaves_out_a_field_needs_consent(site):
    having(site, "struct<a:int,b:int>", "named_struct('a', 1, 'b', 2)")
    site.table(ID, column("v", "struct<a:string>", using="named_struct('a', cast(v.a as string))"))
    assert "v.b is gone afterwards" in site.shown()
    with pytest.raises(DestructiveRefused):
        site.apply()
    site.apply(allow_destructive=True)
    assert values(site) == [{"a": "1"}]
