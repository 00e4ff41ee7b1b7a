"""Spark judges which changes of type are widenings, and which values a conversion loses."""

import math
from datetime import date, datetime
from decimal import Decimal
from itertools import permutations

import pytest
from stevin_kit import samples
from stevin_kit.judging import answers, differences, frame_of
from stevin_kit.samples import COLUMNS

from stevin.backends.lakehouse.evaluator.batches import as_rows
from stevin.model import parse_type
from stevin.sql.conversions import converted, has_plain_cast, lost, widens

TYPES = [*map(parse_type, [*samples.SCALAR_TYPES, "decimal(10,4)", "decimal(12,4)"])]
TYPES += map(parse_type, ["decimal(9,0)", "decimal(10,0)", "decimal(19,0)", "decimal(20,0)"])
CHANGES = [
    (column, after)
    for column in COLUMNS
    for after in [*TYPES, parse_type("varchar(2)")]
    if column.type != after and has_plain_cast(column.type, after)
]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("decimal(10,2)", "decimal(10,4)", False),  # two digits fewer before the point
        ("decimal(10,2)", "decimal(11,4)", False),
        ("decimal(10,2)", "decimal(12,4)", True),
        ("decimal(10,2)", "decimal(12,1)", False),
        ("bigint", "double", False),
        ("int", "float", False),
    ],
)
def test_a_widening_has_room_for_every_value(before, after, expected):
    before, after = parse_type(before), parse_type(after)
    assert widens(before, after) == expected
    assert (lost("v", before, after) is None) == expected


def test_the_widenings_are_those_that_delta_allows(spark, tmp_path):
    pairs = {f"c{number}": pair for number, pair in enumerate(permutations(TYPES, 2))}
    sources = ["tinyint", "int", "bigint", "float", "decimal(10,2)", "date", "timestamp_ntz"]
    refused = {f"r{number}": parse_type(kind) for number, kind in enumerate(sources)}
    allowed = {name: pair for name, pair in pairs.items() if widens(*pair)}

    def table(name, columns):
        listed = ", ".join(f"{column} {kind!r}" for column, kind in columns.items())
        spark.sql(
            f"CREATE TABLE delta.`{tmp_path / name}` ({listed}) USING delta "
            "TBLPROPERTIES (delta.enableTypeWidening = true, "
            "delta.feature.timestampNtz = 'supported')"
        )
        return f"delta.`{tmp_path / name}`"

    widened = table("allowed", {name: before for name, (before, _) in allowed.items()})
    changes = ", ".join(f"{name} TYPE {after!r}" for name, (_, after) in allowed.items())
    spark.sql(f"ALTER TABLE {widened} ALTER COLUMN {changes}")
    assert [kind for _, kind in spark.table(widened).dtypes] == [
        repr(after) for _, after in allowed.values()
    ]

    kept = table("refused", refused)
    for name, before in refused.items():
        for after in TYPES:
            if before != after and has_plain_cast(before, after) and not widens(before, after):
                with pytest.raises(Exception, match=r"NOT_SUPPORTED_CHANGE|UNSUPPORTED_ALTER"):
                    spark.sql(f"ALTER TABLE {kept} ALTER COLUMN {name} TYPE {after!r}")


def is_same(old, new, precision):
    """Whether a reader would call them one value. Floats are as exact as their type."""
    if old is None or new is None:
        return old is new
    if isinstance(old, str) != isinstance(new, str):
        text, value = (old, new) if isinstance(old, str) else (new, old)
        if isinstance(value, bool):
            return text == str(value).lower()
        read = datetime.fromisoformat if isinstance(value, date) else Decimal
        return is_same(read(text), value, precision)
    if isinstance(old, date):
        return datetime.fromisoformat(old.isoformat()) == datetime.fromisoformat(new.isoformat())
    if float not in (type(old), type(new)):
        return old == new
    if isinstance(old, int) or isinstance(new, int):
        return old == new
    return math.isclose(old, new, rel_tol=precision) or (math.isnan(old) and math.isnan(new))


def test_a_value_that_is_not_counted_as_lost_arrives_whole(spark):
    batch = samples.batch(0)
    frame, rows = frame_of(spark, batch, COLUMNS), as_rows(batch)
    losses = answers(frame, [lost(c.name, c.type, after) or "false" for c, after in CHANGES])
    values = answers(frame, [converted(c.name, c.type, after) for c, after in CHANGES])
    changed = []
    for (column, after), (_, is_lost), (_, new) in zip(CHANGES, losses, values, strict=True):
        precision = 1e-7 if "float" in (column.type.name, after.name) else 1e-15
        changed += [
            (column.type, after, row[column.name], value)
            for row, is_counted, value in zip(rows, is_lost, new, strict=True)
            if not is_counted and not is_same(row[column.name], value, precision)
        ]
        assert not any(
            gone and row[column.name] is None for row, gone in zip(rows, is_lost, strict=True)
        )
    assert changed == []


def test_the_lakehouse_counts_the_losses_that_spark_counts(spark):
    conditions = [lost(column.name, column.type, after) for column, after in CHANGES]
    nested = {
        "pair": "struct<a:tinyint,b:int>",
        "items": "array<tinyint>",
        "labels": "map<int,int>",
    }
    for column in (column for column in COLUMNS if column.name in nested):
        change = column.name, column.type, parse_type(nested[column.name])
        conditions += [lost(*change), converted(*change)]
    assert differences(spark, [*filter(None, conditions)], samples.batch(0)) == []
