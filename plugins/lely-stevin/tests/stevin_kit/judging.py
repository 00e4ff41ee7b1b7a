"""Asking Spark for the values of expressions."""

import random

import pyarrow as pa

from stevin.backends.lakehouse.evaluator.batches import as_rows
from stevin.backends.lakehouse.evaluator.compiler import Compiler
from stevin.backends.lakehouse.evaluator.values import Unsupported
from stevin_kit.samples import COLUMNS, outcome


def answers(frame, texts):
    """For each expression its type and values, or None if it fails. Many go in one query."""
    from pyspark.errors import PySparkException

    if len(texts) > 40:
        return answers(frame, texts[:40]) + answers(frame, texts[40:])
    try:
        result = frame.selectExpr(*(f"{text} AS c{at}" for at, text in enumerate(texts)))
        kinds = [field.dataType.simpleString() for field in result.schema]
        rows = as_rows(result.toArrow().combine_chunks().to_batches()[0])
    except PySparkException:
        half = len(texts) // 2
        return answers(frame, texts[:half]) + answers(frame, texts[half:]) if half else [None]
    return [(kind, [row[f"c{at}"] for row in rows]) for at, kind in enumerate(kinds)]


def frame_of(spark, batch, columns):
    table = pa.table(batch).append_column("id", pa.array(range(len(batch)), "int32"))
    schema = ", ".join(f"`{column.name}` {column.type!r}" for column in columns)
    return spark.createDataFrame(table, f"{schema}, id int")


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
    for text, at in random.Random(0).sample(failures, min(len(failures), failures_tried)):
        if answer := answers(frame.offset(at).limit(1), [text])[0]:
            wrong.append((text, {n: v for n, v in rows[at].items() if n in text}, "error", answer))
    return wrong
