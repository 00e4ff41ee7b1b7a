"""The test tables of delta-io/delta and delta-io/delta-rs, through import, add, retype and rename.

Each edit is refused at plan, or ends with the expected rows. deltalake reads every table that it
can. Spark, which takes seconds for each, reads the others and one in eight.
LELY_TEST_SEED picks another eighth, and LELY_TEST_PUBLIC=all takes them all.
"""

import os
import re
import shutil
import tarfile
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder
from deltalake.exceptions import DeltaError
from stevin_kit.migrating import Imported, contents
from stevin_kit.samples import SEED

from stevin.model.sqltext import quote

ARCHIVE = Path(__file__).parents[5] / "shared" / "data" / "delta-tables.tar.xz"
#: The refusals that these tables have earned. Any other would let the test pass by doing nothing.
REASONS = re.compile(
    "uses the Delta feature|does not write the rows of a table with|have no time zone|"
    "generated column c2 reads it|has no column 'c1'|an identity is a bigint"
)
pytestmark = pytest.mark.skipif(not ARCHIVE.is_file(), reason="the public tables are absent")


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("public")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    # Hadoop's checksums, of which some no longer match their files. Spark would refuse those.
    for checksum in folder.rglob(".*.crc"):
        checksum.unlink()
    return sorted(log.parent for log in folder.glob("*/*/_delta_log"))


def migrated(table):
    """Takes the edits that the plan allows. Gives the SQL for each column that they lead to."""
    columns = table.spec["columns"]
    expected = {column["name"]: quote(column["name"]) for column in columns}
    first = columns[0]["name"]
    retyped = next((c["name"] for c in columns if c["type"] in ("int", "bigint")), "added")

    def add(table):
        table.spec["columns"].append({"name": "added", "type": "int", "using": "7"})
        return expected | {"added": "7"}

    def retype(table):
        if retyped not in expected:
            return expected
        table.column(retyped)["type"] = "string"
        return expected | {retyped: f"CAST({expected[retyped]} AS string)"}

    def rename(table):
        table.column(first).update(name="renamed", renamed_from=first)
        for key in table.spec.keys() & {"partitioned_by", "cluster_by"}:
            table.spec[key] = ["renamed" if name == first else name for name in table.spec[key]]
        return {"renamed" if name == first else name: sql for name, sql in expected.items()}

    for edit in (add, retype, rename):
        expected = table.migrate(edit) or expected
        assert table.refusal is None or REASONS.search(table.refusal), table.refusal
    return expected


def read_by_deltalake(folder, columns):
    query = QueryBuilder().register("t", DeltaTable(folder))
    rows = pa.table(query.execute(f"SELECT {', '.join(columns)} FROM t"))
    values = zip(*(column.to_pylist() for column in rows.columns), strict=True)
    return rows.column_names, Counter(map(repr, values))


@pytest.mark.parametrize("number", range(141))
def test_a_public_table_ends_right_or_is_refused_at_plan(spark, local, originals, number):
    original = originals[number]
    shutil.copytree(original, local.folder())
    table = Imported(local)
    if table.refusal:
        assert REASONS.search(table.refusal), table.refusal
        return
    expected = migrated(table)
    columns = [f"{sql} AS {quote(name)}" for name, sql in expected.items()]
    try:
        wanted = read_by_deltalake(original, columns)
    except (DeltaError, pa.ArrowException):
        wanted = None
    else:
        assert read_by_deltalake(local.folder(), ["*"]) == wanted, original.name
    if not wanted or number % 8 == SEED % 8 or os.environ.get("LELY_TEST_PUBLIC") == "all":
        before, after = (
            spark.read.format("delta").load(str(f)) for f in (original, local.folder())
        )
        assert contents(after) == contents(before.selectExpr(*columns)), original.name
