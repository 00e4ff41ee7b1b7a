"""The guide's path, on tables that plain `deltalake` made: import, claim, drift, adopt."""

from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random

import pyarrow as pa
from deltalake import DeltaTable, Field, write_deltalake

POINT = pa.struct(
    [pa.field("x", pa.float64(), metadata={"comment": "East: in m"}), ("y", pa.int8())]
)
KINDS = [
    (pa.int16(), 1),
    (pa.string(), "é"),
    (pa.bool_(), True),
    (pa.float32(), 0.5),
    (pa.binary(), b"\0"),
    (pa.decimal128(12, 3), Decimal("1.250")),
    (pa.date32(), date(2020, 2, 29)),
    (pa.timestamp("us"), datetime(2020, 1, 1)),
    (pa.timestamp("us", "UTC"), datetime(2020, 1, 1, tzinfo=UTC)),
    (pa.list_(pa.string()), ["a"]),
    (POINT, {"x": 1.0, "y": 2}),
    (pa.map_(pa.string(), POINT), [("k", {"x": 1.0, "y": 2})]),
    (pa.list_(pa.struct([pa.field("n", pa.int32(), nullable=False)])), [{"n": 1}]),
]
NAMES = ["a", "Total", "order", "no", "2nd", "größe", "a-b", "_x"]
COMMENTS = ["It's #1: yes", "${not.a.variable}", "two\nlines", "null"]


def make(folder, random):
    fields, row = (
        [pa.field("id", pa.int64(), nullable=False), pa.field("region", pa.string())],
        [1, "eu"],
    )
    for name in random.sample(NAMES, random.randint(1, 8)):
        kind, value = random.choice(KINDS)
        notes = {"comment": random.choice(COMMENTS)} if random.random() < 0.3 else None
        fields.append(pa.field(name, kind, metadata=notes))
        row.append(value)
    write_deltalake(
        folder,
        pa.table([[value] for value in row], pa.schema(fields)),
        partition_by=random.choice([None, ["region"], ["region", "id"]]),
        description=random.choice([None, *COMMENTS]),
        configuration=random.choice([None, {"delta.logRetentionDuration": "interval 9 days"}]),
    )
    if random.random() < 0.2:
        DeltaTable(folder).alter.add_constraint({"positive": "id > 0"})


OUTSIDE_CHANGES = [
    lambda table: table.alter.add_columns([Field("added", "decimal(5,1)")]),
    lambda table: table.alter.set_table_description("Changed: by hand"),
    lambda table: table.alter.set_column_metadata("id", {"comment": "The key"}),
    lambda table: write_deltalake(
        table,
        pa.table({"id": ["x"], "region": ["us"], "n": [1]}),
        mode="overwrite",
        schema_mode="overwrite",
    ),
]


def test_from_import_to_an_empty_plan(project):
    def stevin(*arguments, **options):
        return project.run("stevin", *arguments, **options)

    def rows():
        return [pa.table(DeltaTable(folder).scan()).to_pylist() for folder in folders]

    random, folders = Random(1), [project.root / f"lake/main/sales/t{n:03}" for n in range(200)]
    for folder in folders:
        make(folder, random)
    before = rows()
    assert "Wrote 201 specs" in stevin("import", "main.sales", "--lakehouse", "lake").out
    steps = stevin("plan", "-f", "json").json["steps"]
    assert [step["title"] for step in steps] == ["CLAIM ownership"] * 200
    stevin("apply", "--yes")
    assert rows() == before

    specs = sorted((project.root / "tables").glob("t*.yml"))
    for spec in specs:
        spec.write_text(f"# Ask the sales team\n{spec.read_text()}")
    changed = random.sample(
        [
            f
            for f in folders
            if "positive" not in project.read(f"tables/{f.parent.name}/{f.name}.yml")
        ],
        40,
    )
    for number, folder in enumerate(changed):
        OUTSIDE_CHANGES[number % 4](DeltaTable(folder))
    assert stevin("drift", "-f", "json", code=2).json["summary"]["change"] == 40
    assert "Edited 40 specs" in stevin("adopt").out
    assert stevin("plan").out.endswith("\nNo changes. 201 objects as specified.\n")
    assert all(
        spec.read_text().startswith("# Ask the sales team\ntable: ${catalog}.") for spec in specs
    )
