"""Asking Spark for the values of expressions."""

import pyarrow as pa

from stevin.backends.lakehouse.evaluator.batches import as_rows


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
