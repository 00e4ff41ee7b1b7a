"""`using:` runs at most once for a column, only when it should, and loses nothing unasked."""

from decimal import Decimal

import pytest
from stevin_kit.sites import column, having, values

from stevin.errors import BackendError, Blocked, DestructiveRefused, RowsAtRisk
from stevin.model import operations as op

ID = column("id", "int")
#: What 1.0 left on a table after `using: v * 100` had converted a double.
MARK_OF_1_0 = {"deltaplan.using.2f22109d": "730a9a8c"}


def test_a_rename_alone_runs_it_and_the_record_follows_later_renames(site):
    site.table(ID, column("amount", "int"))
    site.apply()
    site.insert("1, 12")
    site.table(ID, column("cents", "int", renamed_from="amount", using="amount * 100"))
    site.apply()
    assert values(site) == [1200]

    site.table(ID, column("cents", "int", using="`cents`*100"))
    assert site.plan().empty
    site.table(ID, column("total", "bigint", renamed_from="cents", using="total * 100"))
    site.apply()
    assert values(site) == [1200]


def test_the_record_follows_a_rename_of_another_column_that_it_reads(site):
    having(site, "int", "2")
    site.table(ID, column("v", "int"), column("n", "int", using="v + 1"))
    site.apply()
    site.table(ID, column("w", "int", renamed_from="v"), column("n", "int"))
    site.apply()
    site.run(op.RunSql(f"UPDATE {site.full('t')} SET n = 7"))
    site.table(ID, column("w", "int"), column("n", "bigint", using="w + 1"))
    site.apply()
    assert site.rows() == [(0, 2, 7)]


def test_it_stays_spent_when_the_column_returns_to_its_first_type(site):
    having(site, "double", "12.5")
    for kind in ("bigint", "double", "decimal(18,2)"):
        site.table(ID, column("v", kind, using="round(v * 100)"))
        site.apply()
    assert values(site) == [Decimal(1250)]


def test_the_same_expression_runs_for_each_column(site):
    site.table(ID, column("v", "int"), column("a", "int", using="v + 1"), column("b", "int"))
    site.apply()
    site.insert("1, 1, 5, 5")
    spent, new = column("a", "bigint", using="v + 1"), column("b", "bigint", using="v + 1")
    site.table(ID, column("v", "int"), spent, new)
    site.apply(allow_destructive=True)
    assert site.rows() == [(1, 1, 5, 2)]


@pytest.mark.parametrize("is_claimed", [False, True])
def test_a_table_that_is_made_or_claimed_as_specified_never_converts(site, is_claimed):
    cents = column("v", "int", using="round(v * 100)")
    if is_claimed:
        having(site, "int", "1250")
        site.run(op.UnsetProperties(("deltaplan.managed", "deltaplan.name")))
    site.table(ID, cents)
    site.apply()
    if not is_claimed:
        site.insert("0, 1250")
    site.table(ID, cents | {"type": "bigint"})
    assert "is spent" in site.shown() or not site.plan().summary.rewrites
    site.apply()
    assert values(site) == [1250]


def test_a_column_that_1_0_converted_is_not_converted_again(site):
    having(site, "bigint", "1250")
    site.run(op.SetProperties(MARK_OF_1_0))
    site.table(ID, column("v", "bigint", using="v * 100"))
    assert site.plan().empty
    for kind in ("double", "decimal(18,2)"):
        site.table(ID, column("w", kind, renamed_from="v", using="w * 100"))
        site.apply()
    assert values(site) == [Decimal(1250)]


def test_a_conversion_that_1_0_may_not_have_finished_is_not_guessed_at(site):
    having(site, "double", "12.5")
    site.run(op.SetProperties(MARK_OF_1_0))
    site.table(ID, column("v", "bigint", using="v * 100"))
    with pytest.raises(Blocked, match="did not record whether it finished"):
        site.apply()
    site.run(op.UnsetProperties(tuple(MARK_OF_1_0)))
    site.apply()
    assert values(site) == [1250]


def test_a_new_using_on_an_unchanged_column_points_to_migrations(site):
    having(site, "int", "12")
    site.table(ID, column("v", "int", using="v * 100", comment="Cents"))
    with pytest.raises(Blocked, match="use `migrations:`"):
        site.apply()


@pytest.mark.parametrize(
    ("old", "value", "new", "using"),
    [
        ("double", "19.99", "bigint", "v * 100"),
        ("string", "' 007'", "int", "trim(v)"),
        ("decimal(20,0)", "9007199254740993", "double", "cast(v as bigint)"),
        ("int", "3", "array<int>", "array(v / 2)"),
        ("int", "3", "struct<a:int>", "named_struct('a', v / 2)"),
    ],
)
@pytest.mark.parametrize("name", ["v", "added"])
def test_the_cast_of_its_result_is_checked(site, old, value, new, using, name):
    having(site, old, value)
    before = site.rows()
    kept = [column("v", old)] if name == "added" else []
    site.table(ID, *kept, column(name, new, using=using))
    with pytest.raises(RowsAtRisk, match=f"1 row would have their new value of {name} changed"):
        site.apply(allow_destructive=True)
    assert site.rows() == before


def test_a_rounded_result_passes_its_cast(site):
    having(site, "double", "19.99", "0.29", "1.15")
    site.table(ID, column("v", "bigint", using="round(v * 100)"))
    site.apply()
    assert values(site) == [1999, 29, 115]


@pytest.mark.parametrize(
    ("new", "using", "why"),
    [
        ("struct<a:int>", "named_struct('a', v, 'b', v)", "no one way to store all of that"),
        ("string", "array(v)", "no one way to store all of that"),
        ("string", "nothing || v", "the value of v is not valid"),
    ],
)
def test_a_result_that_does_not_fit_blocks_the_plan(site, new, using, why):
    having(site, "int", "1")
    site.table(ID, column("v", new, using=using))
    with pytest.raises(Blocked, match=why):
        site.apply(allow_destructive=True)


ADDRESS = "struct<city:string,zip:string>"


@pytest.mark.parametrize(
    ("old", "new", "using", "lost"),
    [
        (ADDRESS, "string", "v.city", "v.zip is gone"),
        (ADDRESS, "string", "CASE WHEN v.zip IS NOT NULL THEN v.city END", "v.zip is gone"),
        (ADDRESS, "struct<city:string,zip:int>", "named_struct('city', v.city, 'zip', 0)", "v.zip"),
        ("array<int>", "int", "v[0]", "only part of v"),
        ("map<string,int>", "int", "v['k']", "only part of v"),
        ("struct<a:array<int>>", "struct<a:int>", "named_struct('a', v.a[0])", "only part of v.a"),
        (
            "array<struct<a:int,b:int>>",
            "array<struct<a:int>>",
            "transform(v, x -> named_struct('a', x.a))",
            "v.element.b is gone",
        ),
        (ADDRESS, "string", "concat(v.city, ' ', v.zip)", None),
        ("array<string>", "string", "concat_ws(',', v)", None),
    ],
)
def test_keeping_part_of_a_nested_value_needs_consent(local, old, new, using, lost):
    having(local, old, "NULL")
    local.table(ID, column("v", new, using=using))
    assert local.plan().is_destructive == bool(lost)
    assert not lost or lost in local.shown()


def test_a_field_of_its_result_may_have_any_name(site):
    having(site, "int", "1")
    site.table(ID, column("v", "struct<`a b`:bigint>", using="named_struct('a b', v)"))
    site.apply()
    assert values(site) == [{"a b": 1}]


def test_every_column_of_a_rewrite_is_judged(local):
    local.table(ID, column("a", "int"), column("v", "array<int>"))
    local.apply()
    local.table(
        column("id", "string"), column("a", "bigint", using="0"), column("v", "int", using="v[0]")
    )
    (step,) = [step for step in local.plan().steps if step.risk == "destructive"]
    assert [reason.subject for reason in step.reasons if reason.subject] == ["a", "v"]


def test_a_comment_on_a_field_is_no_change_of_type(local):
    having(local, "struct<a:int comment 'Old'>", "named_struct('a', 1)")
    local.table(ID, column("v", "struct<a:int comment 'Old'>", using="named_struct('a', v.a + 1)"))
    with pytest.raises(Blocked, match="use `migrations:`"):
        local.apply()


@pytest.mark.parametrize("record", ['{"version": 2, "columns": {}}', "not JSON"])
def test_a_record_that_cannot_be_read_is_not_taken_for_an_empty_one(local, record):
    having(local, "int", "1")
    local.run(op.SetProperties({"deltaplan.using": record}))
    local.table(ID, column("v", "bigint", using="v * 100"))
    with pytest.raises(BackendError, match="cannot read the property deltaplan"):
        local.plan()


def test_a_backfill_that_fails_on_a_row_fails_the_plan(site):
    having(site, "string", "'1'", "'x'")
    site.table(ID, column("v", "string"), column("n", "int", using="cast(v as int)"))
    with pytest.raises(BackendError, match=r"(?i)cast|valid"):
        site.plan()


def test_a_new_using_makes_a_varchar(local):
    having(local, "string", "'abcdefgh'")
    local.table(ID, column("v", "varchar(3)", using="left(v, 3)"))
    local.apply()
    assert values(local) == ["abc"]


def test_fills_conversions_and_drops_make_one_pass(site):
    site.table(ID, column("name", "string"), column("v", "int"), column("junk", "int"))
    site.apply()
    site.insert("1, 'ada', 2, 3")
    given = column("given", "string", using="upper(name)")
    site.table(ID, column("v", "string"), given, column("both", "string", using="given || v"))
    plan = site.plan()
    assert [type(s.operation) for s in plan.steps if s.risk != "meta"] == [op.Rewrite]
    with pytest.raises(DestructiveRefused):
        site.apply(plan)
    site.apply(plan, allow_destructive=True)
    assert site.rows() == [(1, "2", "ADA", "ADA2")]


def test_several_backfills_make_one_pass(site):
    having(site, "int", "1")
    added = (column("a", "int", using="v + 1"), column("b", "int", using="a + 1"))
    site.table(ID, column("v", "int"), *added)
    assert site.plan().summary.rewrites == 1
    site.apply()
    assert site.rows() == [(0, 1, 2, 3)]
