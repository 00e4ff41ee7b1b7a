"""Local expressions give Spark's result, or are refused by name."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stevin_kit.drawn import quick
from stevin_kit.expressions import cases, evaluated
from stevin_kit.sites import column

from stevin.backends.lakehouse.evaluator.compiler import Compiler
from stevin.backends.lakehouse.shortcuts import whole_batch
from stevin.errors import Blocked
from stevin.model import Column, parse_type
from stevin.sql.conversions import converted, lost, unless


def test_each_expression_gives_what_spark_gave():
    assert [[text, evaluated(text)] for text, _ in cases()] == cases()


@pytest.mark.parametrize(
    ("using", "named"),
    [
        ("soundex(v)", "the function soundex"),
        ("main.s.f(v)", "main.s.f(v)"),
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


WHOLE = {"tinyint": 7, "smallint": 15, "int": 31, "bigint": 63}
ODD_TEXTS = ("0x1F", "+5", "-0", "007", " 5", "1e3", "", "٣", "1.0")


@quick
@given(st.sampled_from([*WHOLE, "string"]), st.sampled_from([*WHOLE, "string"]), st.data())
def test_a_whole_batch_gives_what_its_rows_do(old, new, data):
    bits = WHOLE.get(old, 64)
    values = st.integers(-100, 100) | st.integers(-(2**bits), 2**bits - 1)
    values = values.map(str) | st.sampled_from(ODD_TEXTS) if old == "string" else values
    cells = data.draw(st.lists(values | st.none(), min_size=1, max_size=3))
    batch = pa.record_batch({"v": pa.array(cells, "string" if bits == 64 else f"int{bits + 1}")})
    before, after = parse_type(old), parse_type(new)
    loss, value = lost("`v`", before, after), converted("`v`", before, after)
    for text in filter(None, (loss, value, unless(loss, value, "lost"), "NOT (`v` IS NULL)")):
        if (found := whole_batch(text, batch)) is not None:
            by_row = Compiler([Column("v", before)]).text(text).of
            assert found.to_pylist() == [by_row({"v": cell}) for cell in cells]


def test_a_conversion_of_plain_numbers_takes_the_whole_batch():
    before, after = parse_type("string"), parse_type("int")
    text = unless(lost("`v`", before, after), converted("`v`", before, after), "lost")
    assert whole_batch(text, pa.record_batch({"v": ["-7", None]})).to_pylist() == [-7, None]
    assert whole_batch(text, pa.record_batch({"v": ["-7", "007"]})) is None
