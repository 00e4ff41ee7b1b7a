"""A CHECK or a generated column goes into the log only if deltalake gives it Spark's meaning."""

import json
import re

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError
from stevin_kit import samples
from stevin_kit.judging import answers, frame_of
from stevin_kit.samples import COLUMNS, SEED

from stevin.backends.lakehouse.evaluator.batches import as_rows
from stevin.backends.lakehouse.evaluator.portable import same_in_deltalake
from stevin.model import parse_type

BATCH = samples.batch(SEED)

CHECKS = """
CAST(price AS decimal(12,4)) > 1; n IS DISTINCT FROM 1 AND ok
n > 0; `n` <> -1; n != tiny; n == 1; big <= 2147483648; n <=> small; n IS DISTINCT FROM 1; n > 0.5
price >= 0; price < 19.99; rate = 0.995; wide > 0.1; whole > big; price <= rate; price * n > 1.5
price + rate - 1 < 2; n % 2 = -1; big % 10 = 7; d >= 0; d > 0.1 OR d IS NULL; f > 1; d = 19.99
d <> 0; d BETWEEN 0 AND 2.5; d NOT BETWEEN -1 AND 1; f IN (0, 1); d IN (0, 0.1); n BETWEEN 1 AND 12
n IN (1, 3, 12, 100, -7); price NOT IN (1, 19.99); s IN ('a', ''); s < 'straße'; s <> ''; s > digits
s LIKE 'a%'; s NOT LIKE '_'; s LIKE '__'; s LIKE 'a_'; trim(s) <> ''; length(s) < 3; upper(s) = s
lower(s) = s; char_length(s || digits) = 3; substring(s, 2, 1) = 'é'; coalesce(n, tiny, 0) >= 1; ok
NOT ok; ok = true; ok AND n > 0 OR NOT (s = 'a'); NOT n > 0; pair.a > 0; pair . b IS NOT NULL
pair IS NOT NULL; items IS NULL; labels IS NOT NULL; day > '2020-02-29'; day <= DATE '2021-01-03'
CAST(moment AS DATE) = day; CAST(n AS STRING) = digits; CAST(n AS BIGINT) < big
day BETWEEN '1969-12-31' AND '2020-02-29'; moment = moment
"""
GENERATED = """
n * 2: int; small + 1: int; n - 100: int; n % 10: int; n: bigint; price * n: decimal(21,2)
price * 2: decimal(12,2); price - rate: decimal(17,8)
CAST(price * tiny AS decimal(10,2)): decimal(10,2); CAST(moment AS DATE): date
CAST(wall AS DATE): date; CAST(big AS STRING): string; upper(s): string; lower(s): string
trim(s): string; s || '-' || digits: string; substring(s, 1, 2): string; substring(s FROM 3): string
length(s): int; coalesce(s, 'none'): string; n > 0: boolean; pair.a: int
"""
OTHER_MEANING = """
CAST(price AS decimal(4,2)) > 1
n / 2 > 1; n + n > 0; big * 2 > 0; N > 0; s = "a"; s = 'a\\\\b'; s RLIKE 'a'; n > 1L; n > '1'; d < 1
NOT d > 0; f > 0.1; d > f; concat(s, s) = ''; year(day) > 1; size(items) > 0; moment > day
n::string = s; whole > 0.1; wide * wide > 0; CAST(price AS int) = 2; CAST(d AS string) = s
n > 0 -- why; n > 1e0; !ok; day > 'today'; s LIKE digits; substring(s, -1) = 'a'
substring(s, 0, 2) = 'a'; n IN (1, NULL); nope > 0; moment >= '2020-02-29'
wall < TIMESTAMP '2020-02-29 00:00:00'
"""


def listed(text):
    return re.split(r"; |\n", text.strip())


def table_with(folder, check=None, generated=None):
    """An empty table whose log holds the text as it is. `add_constraint` would restate it."""
    DeltaTable.create(folder, BATCH.schema)
    log = folder / "_delta_log" / f"{0:020}.json"
    actions = {key: value for line in log.open() for key, value in json.loads(line).items()}
    actions["protocol"]["writerFeatures"] += ["checkConstraints", "generatedColumns"]
    schema = json.loads(actions["metaData"]["schemaString"])
    if check:
        actions["metaData"]["configuration"] = {"delta.constraints.c": check}
    else:
        text, kind = generated
        name = {"int": "integer", "bigint": "long"}.get(kind, kind)
        notes = {"delta.generationExpression": text}
        schema["fields"].append({"name": "g", "type": name, "nullable": True, "metadata": notes})
    actions["metaData"]["schemaString"] = json.dumps(schema)
    log.write_text("\n".join(json.dumps({key: value}) for key, value in actions.items()))
    return DeltaTable(folder)


def on_spark(spark, text):
    """Its value in each row, or `error`."""
    frame = frame_of(spark, BATCH, COLUMNS)
    if answer := answers(frame, [text])[0]:
        return answer[1]
    alone = answers(frame, [f"CASE WHEN id = {at} THEN {text} END" for at in range(len(BATCH))])
    return [answer[1][at] if answer else "error" for at, answer in enumerate(alone)]


def test_each_check_that_goes_into_the_log_takes_the_rows_that_spark_takes(spark, tmp_path):
    checks = listed(CHECKS)
    assert [check for check in checks if not same_in_deltalake(check, COLUMNS)] == []
    results = answers(frame_of(spark, BATCH, COLUMNS), checks)
    for number, (check, (_, holds)) in enumerate(zip(checks, results, strict=True)):
        table = table_with(tmp_path / str(number), check)
        kept = BATCH.filter(pa.array(holds, pa.bool_()))
        write_deltalake(table, kept, mode="append")
        if broken := len(BATCH) - len(kept):
            with pytest.raises(DeltaError, match=f"Invalid data found: {broken} rows? failed"):
                write_deltalake(table, BATCH, mode="append")


@pytest.mark.parametrize("case", listed(GENERATED))
def test_a_generated_column_that_goes_into_the_log_gets_sparks_values(spark, tmp_path, case):
    text, kind = case.split(": ")
    assert same_in_deltalake(text, COLUMNS, parse_type(kind))
    expected, table = on_spark(spark, text), table_with(tmp_path, generated=(text, kind))
    write_deltalake(table, BATCH.filter([value != "error" for value in expected]), mode="append")
    written = [row["g"] for row in as_rows(pa.table(table.scan(["g"])))]
    assert written == [value for value in expected if value != "error"]
    for at in (at for at, value in enumerate(expected) if value == "error"):
        with pytest.raises(DeltaError, match=r"Failed to cast|too large"):
            write_deltalake(table, BATCH.slice(at, 1), mode="append")


def test_other_expressions_stay_out_of_the_log():
    assert [text for text in listed(OTHER_MEANING) if same_in_deltalake(text, COLUMNS)] == []
    for text, kind in [
        ("n / 2", "double"),
        ("big * 2", "bigint"),
        ("n + 1", "bigint"),
        ("rate", "decimal(3,2)"),
    ]:
        assert not same_in_deltalake(text, COLUMNS, parse_type(kind))
