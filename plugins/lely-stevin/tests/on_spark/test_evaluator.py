"""Spark judges the row evaluator."""

import pytest
from stevin_kit import expressions, samples
from stevin_kit.judging import answers, differences
from stevin_kit.samples import SEED


def test_every_cast(spark):
    assert differences(spark, samples.casts(), samples.batch(SEED)) == []


def test_drawn_expressions(spark):
    assert differences(spark, samples.expressions(SEED, 600), samples.batch(SEED)) == []


@pytest.mark.parametrize("fails", [False, True])
def test_the_table_of_expressions_is_what_spark_gives(spark, fails):
    cases = [case for case in expressions.cases() if (case[1] == "error") == fails]
    texts, frame = [text for text, _ in cases], spark.sql("SELECT 1")
    results = [answers(frame, [text])[0] for text in texts] if fails else answers(frame, texts)
    assert [
        [text, expressions.described(result[0], result[1][0]) if result else "error"]
        for text, result in zip(texts, results, strict=True)
    ] == cases
