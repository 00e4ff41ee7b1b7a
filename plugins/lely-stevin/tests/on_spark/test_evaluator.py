"""Spark judges the row evaluator. `SEED=N` draws other expressions and rows."""

import os
import random

import pytest
from stevin_kit import expressions, samples
from stevin_kit.judging import answers, frame_of
from stevin_kit.samples import COLUMNS, outcome

from stevin.backends.lakehouse.evaluator.batches import as_rows
from stevin.backends.lakehouse.evaluator.compiler import Compiler
from stevin.backends.lakehouse.evaluator.values import Unsupported

SEED = int(os.environ.get("SEED", 0))


def differences(spark, texts, batch, columns=COLUMNS, failures_tried=30):
    """Where we give a value, Spark must give the same. Where we fail, it must fail."""
    frame, rows, ours = frame_of(spark, batch, columns), as_rows(batch), {}
    for text in texts:
        try:
            expression = Compiler(columns).text(text)
        except Unsupported:
            continue
        ours[text] = repr(expression.type), [outcome(expression.of, row) for row in rows]
    assert len(ours) > len(texts) / 2

    def guarded(text):
        left_out = [at for at, result in enumerate(ours[text][1]) if result in ("error", "refused")]
        return f"CASE WHEN id NOT IN ({str(left_out)[1:-1]}) THEN {text} END" if left_out else text

    wrong = []
    for text, answer in zip(ours, answers(frame, [*map(guarded, ours)]), strict=True):
        kind, results = ours[text]
        if answer is None or answer[0] != kind:
            wrong.append((text, kind, answer and answer[0]))
            continue
        wrong += [
            (text, {name: row[name] for name in row if name in text}, result, theirs)
            for row, result, theirs in zip(rows, results, answer[1], strict=True)
            if result not in ("error", "refused", repr(theirs))
        ][:3]
    # Each failure takes a query of its own.
    failures = [
        (text, results.index("error")) for text, (_, results) in ours.items() if "error" in results
    ]
    for text, at in random.Random(SEED).sample(failures, min(len(failures), failures_tried)):
        if answer := answers(frame.offset(at).limit(1), [text])[0]:
            wrong.append((text, {n: v for n, v in rows[at].items() if n in text}, "error", answer))
    return wrong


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
