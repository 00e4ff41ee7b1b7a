"""A whole Arrow batch gives what its rows give, one by one."""

from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import pytest
from stevin_kit import samples
from stevin_kit.samples import COLUMNS, SEED, outcome

from stevin.backends.lakehouse.evaluator.arrow_casts import arrow_type
from stevin.backends.lakehouse.evaluator.batches import as_rows, evaluate
from stevin.backends.lakehouse.evaluator.compiler import Compiler
from stevin.backends.lakehouse.evaluator.values import BadValue, Unsupported
from stevin.model import Column, parse_type
from stevin.sql.conversions import converted, lost, unless


def differences(text, batch):
    try:
        expression = Compiler(COLUMNS).text(text)
    except Unsupported:
        return []

    def stored(row):
        return pa.array([expression.of(row)], arrow_type(expression.type)).to_pylist()[0]

    def whole(rows):
        return evaluate(expression, rows).to_pylist()

    expected = [outcome(stored, row) for row in as_rows(batch)]
    has_value = [result not in ("error", "refused") for result in expected]
    # One value that overflows sends its whole batch to the row evaluator, so try rows alone too.
    alone = [outcome(lambda at=at: whole(batch.slice(at, 1))[0]) for at in range(len(batch))]
    together = iter(map(repr, whole(batch.filter(pa.array(has_value)))))
    together = [next(together) if has else one for has, one in zip(has_value, alone, strict=True)]
    return [
        (text, row, results)
        for row, *results in zip(
            as_rows(batch, expression.columns()), expected, alone, together, strict=True
        )
        if len(set(results)) > 1
    ][:1]


def test_every_cast():
    batch = samples.batch(SEED)
    assert [case for text in samples.casts() for case in differences(text, batch)] == []


def test_drawn_expressions():
    batch, texts = samples.batch(SEED), samples.expressions(SEED, 300)
    assert [case for text in texts for case in differences(text, batch)] == []


def rows_in_python(text, kind, cells):
    """How many rows the row evaluator is asked for."""
    column, asked = Column("v", parse_type(kind)), []
    expression = Compiler([column]).text(text)
    counted = replace(expression, of=lambda row: asked.append(row) or expression.of(row))
    evaluate(counted, pa.record_batch({"v": pa.array([*cells, None], arrow_type(column.type))}))
    return len(asked)


@pytest.mark.parametrize(
    ("old", "new", "cells"),
    [
        ("string", "int", ["7", "-7"]),
        ("string", "decimal(10,2)", ["19.99", "-0.05"]),
        ("string", "double", ["1.5", "100.0"]),
        ("string", "date", ["2020-02-29"]),
        ("string", "timestamp", ["2020-02-29 01:02:03", "2020-02-29 01:02:10.5"]),
        ("string", "varchar(3)", ["abc"]),
        ("bigint", "int", [7]),
        ("array<struct<a:int>>", "array<struct<a:bigint>>", [[{"a": 1}, None], []]),
        ("array<string>", "array<int>", [["1", None]]),
        ("map<string,int>", "map<string,bigint>", [[("a", 1)], []]),
        ("bigint", "string", [2**63 - 1]),
        ("double", "bigint", [7.0]),
        ("double", "decimal(12,2)", [19.99]),
        ("decimal(10,2)", "double", [Decimal("19.99")]),
        ("decimal(10,2)", "decimal(10,4)", [Decimal("19.99")]),
    ],
)
def test_a_checked_conversion_of_plain_values_stays_in_arrow(old, new, cells):
    before, after = parse_type(old), parse_type(new)
    text = unless(lost("v", before, after), converted("v", before, after), "lost")
    assert rows_in_python(text, old, cells) == 0


@pytest.mark.parametrize(
    ("text", "kind", "cells", "doubtful"),
    [
        ("cast(v * 100 AS bigint)", "decimal(10,2)", [Decimal("19.99")], 0),
        ("round(v * 100)", "double", [19.99, 0.125], 1),
        ("CASE WHEN v <> 0 THEN 10 / v ELSE -1 END", "int", [0, 4], 0),
        ("concat(upper(substring(trim(v), 1, 2)), '-')", "string", [" abc", "ßa"], 1),
        ("coalesce(try_cast(v AS int), 0)", "string", ["1", " 2", "x", "4"], 2),
        ("CASE WHEN v = 'a' THEN md5(v) ELSE v END", "string", ["a", "b", "c"], 1),
        ("to_date(v, 'd/M/yyyy')", "string", ["1/2/2020"] * 9, 2),  # and the NULL
        ("concat(v, uuid())", "string", ["a"] * 9, 10),
    ],
)
def test_only_doubtful_rows_go_through_python(text, kind, cells, doubtful):
    assert rows_in_python(text, kind, cells) == doubtful


def test_a_row_that_fails_fails_its_batch():
    expression = Compiler([Column("v", parse_type("int"))]).text("v + 1")
    with pytest.raises(BadValue, match="does not fit int"):
        evaluate(expression, pa.record_batch({"v": pa.array([1, 2**31 - 1], "int32")}))


def test_a_date_that_python_cannot_hold_is_refused_by_name():
    expression = Compiler([Column("v", parse_type("date"))]).text("cast(v AS string)")
    with pytest.raises(Unsupported, match="outside the years 1 to 9999"):
        evaluate(expression, pa.record_batch({"v": pa.array([3_000_000], "date32")}))


@pytest.mark.parametrize("text", ["uuid()", "transform(array(1), x -> uuid())[0]"])
def test_each_row_gets_a_uuid_of_its_own(text):
    values = evaluate(Compiler(COLUMNS).text(text), samples.batch(0))
    assert len(values.unique()) == len(values)


def test_an_expression_within_the_limit_of_depth_runs_and_a_deeper_one_is_refused():
    batch = pa.record_batch({"n": pa.array([1], "int32")})
    compiled = Compiler(COLUMNS).text
    assert evaluate(compiled(" + ".join(["n"] * 100)), batch).to_pylist() == [100]
    assert evaluate(compiled(" || ".join(["n"] * 2000)), batch).to_pylist() == ["1" * 2000]
    with pytest.raises(Unsupported, match="over 100 levels deep"):
        compiled(" + ".join(["n"] * 400))
