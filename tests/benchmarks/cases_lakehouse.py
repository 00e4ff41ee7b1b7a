"""The lakehouse at scale: many tables in a bucket, many partitions, and many columns."""

import json
import shutil
import subprocess
import sys
from functools import partial

from harness import Command, case, ours
from lely_kit.proxy import Proxy
from lely_kit.s3 import minio

OPEN_EACH = """
import sys, deltalake
for number in range(int(sys.argv[1])):
    deltalake.DeltaTable(f"s3://lely/lake/main/s/t{number}").schema()
"""
DAYS = """
import sys, pyarrow as pa, pyarrow.compute as pc, deltalake
def drawn(below):
    return pc.floor(pc.multiply(pc.random(2_000_000), below)).cast("int32")
rows = {"id": pa.array(range(2_000_000)), "day": drawn(2500).cast("date32"), "n": drawn(10**9)}
deltalake.write_deltalake(sys.argv[1], pa.table(rows))
"""
ONE_ROW = """
import sys, pyarrow as pa, deltalake
deltalake.write_deltalake(sys.argv[1], pa.table({f"c{n}": [n] for n in range(int(sys.argv[2]))}))
"""


def write_project(folder, lakehouse, specs):
    (folder / "stevin.yml").write_text(json.dumps({"targets": {"dev": {"lakehouse": lakehouse}}}))
    (folder / "tables").mkdir()
    for name, spec in specs.items():
        (folder / f"tables/{name}.yml").write_text(json.dumps({"table": f"main.s.{name}", **spec}))


@case("`stevin plan`, 1,000 tables in a bucket, 20 ms for each request", goal=10, runs=1)
def bucket_plan(folder, tables=1000):
    """Beside deltalake opening them one after another."""
    columns = [{"name": f"c{number}", "type": "bigint"} for number in range(30)]
    specs = {f"t{number}": {"columns": columns} for number in range(tables)}
    write_project(folder, "s3://lely/lake", specs)
    with minio(folder) as env, Proxy(env["AWS_ENDPOINT"]) as proxy:
        Command([ours("stevin"), "apply", "--yes"], folder, env).run()
        proxy.delay = 0.02
        env = env | {"AWS_ENDPOINT": proxy.url}
        commands = [ours("stevin"), "drift"], [sys.executable, "-c", OPEN_EACH, str(tables)]
        yield [Command(args, folder, env) for args in commands]


def apply_to_copy(folder, spec, *make_table):
    write_project(folder, "lake", {"t": spec})
    subprocess.run([sys.executable, "-c", make_table[0], folder / "t", *make_table[1:]], check=True)

    def reset():
        shutil.rmtree(folder / "lake", ignore_errors=True)
        shutil.copytree(folder / "t", folder / "lake/main/s/t")

    yield [Command([ours("stevin"), "apply", "--yes"], folder, reset=reset)]


@case("`stevin apply`, local, 2 million rows into 2,500 partitions", runs=3)
def repartition(folder):
    types = {"id": "bigint", "day": "date", "n": "int"}
    columns = [{"name": name, "type": kind} for name, kind in types.items()]
    yield from apply_to_copy(folder, {"columns": columns, "partitioned_by": ["day"]}, DAYS)


def edit_every_column(folder, width):
    edits = {"type": "bigint", "nullable": False, "comment": "New", "tags": {"a": "b"}}
    columns = [{"name": f"d{n}", "renamed_from": f"c{n}", **edits} for n in range(width)]
    yield from apply_to_copy(folder, {"columns": columns}, ONE_ROW, str(width))


for width in (400, 2000):
    case(
        f"`stevin apply`, local, a rename, NOT NULL, comment and tag on {width:,} columns", runs=3
    )(partial(edit_every_column, width=width))
