"""Local expressions give Spark's result, or are refused by name."""

import pytest
from stevin_kit.expressions import cases, evaluated
from stevin_kit.sites import column

from stevin.errors import Blocked


def test_each_expression_gives_what_spark_gave():
    assert [[text, evaluated(text)] for text, _ in cases()] == cases()


@pytest.mark.parametrize(
    ("using", "named"),
    [
        ("soundex(v)", "the function soundex"),
        ("main.s.f(v)", "main.s.f("),
        ("to_date(v, 'EEE yyyy')", "'EEE' in a date pattern"),
        ("regexp_replace(v, '\\\\p{L}', '')", "the regular expression"),
        ("cast(array(v) as string)", "a cast from array<string> to string"),
        ("(SELECT max(v) FROM other)", "SELECT"),
        ("v || 1 + 2", "without brackets"),
        ("missing", "'missing', which is no column"),
    ],
)
def test_what_is_not_known_to_match_is_refused_in_the_plan(local, using, named):
    local.table(column("v", "string"))
    local.apply()
    local.table(column("v", "string"), column("w", "string", using=using))
    with pytest.raises(Blocked) as raised:
        local.apply()
    assert named in str(raised.value)
    assert len(local.live().columns) == 1


@pytest.mark.parametrize(
    "hook", ["UPDATE main.s.t SET v = 1", "DELETE FROM main.s.other", "VACUUM"]
)
def test_a_hook_that_would_not_do_here_what_it_does_on_spark_is_refused(local, hook):
    local.table(column("v", "int"), column("g", "int", generated="v * 2"), hooks={"after": hook})
    with pytest.raises(Blocked, match="the local back end cannot evaluate"):
        local.apply()


@pytest.mark.parametrize(
    "text",
    [
        "'it''s'",
        "cast(map('7', 1, '07', 2) AS map<int,int>)",
        "split('OneTwo', '(?=[A-Z])')",
        "regexp_replace('x{y', 'x{y', '')",
        "cast('today' AS date)",
        "cast(4e23 AS string)",
        "cast(3.9e13F AS string)",
        "cast(double('NaN') AS decimal(4,2))",
        "to_date('2023121', 'yyyyMd')",
        "try_to_date('+12023-01-01', 'yyyy-MM-dd')",
        "to_date(20230102, 'yyyyMMdd')",
        "date_add(DATE '9999-12-31', 1)",
        "round(2.5, 0.0)",
        f"{'7' * 30} div 3",
        f"-(0.{'1' * 36})",
        "named_struct('x', 1, 'X', 2)",
        "cast(1 AS int4)",
        "cast('a' AS string collate utf8_lcase)",
        "filter(array(1), x -> x)",
        "least(1, '2')",
        "sha1(7)",
        "upper('\u0264')",
        "CASE WHEN NULL THEN 1 END",
        "1 BETWEEN SYMMETRIC 2 AND 0",
    ],
)
def test_what_spark_rejects_or_may_read_otherwise_is_refused(text):
    assert evaluated(text) == "refused"
