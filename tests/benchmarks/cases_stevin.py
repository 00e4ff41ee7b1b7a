"""The `stevin` command beside stevin 0.4.0a4 and deltaplan 0.2.0a4, on the loopback warehouse."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial

import pyarrow as pa
from deltalake import DeltaTable
from harness import Command, case, ours, peer
from stevin_kit.unity import Unity
from stevin_kit.warehouse import Warehouse

from stevin import api

TYPES = ("bigint", "string", "decimal(18,2)", "date", "boolean", "timestamp")
PLAN = ("plan", "-f", "json")
ROWS = """
import sys, pyarrow as pa, pyarrow.compute as pc, deltalake
def batches():
    for start in range(0, int(sys.argv[2]), 100_000):
        ids = pa.array(range(start, start + 100_000))
        n = pc.bit_wise_and(pc.multiply(ids, 7919), 2**23 - 1).cast("int32")
        text = {
            "whole": lambda: n,
            "price": lambda: n.cast(pa.decimal128(10, 0)).view(pa.decimal128(10, 2)),
            "day": lambda: pc.bit_wise_and(n, 2**14 - 1).cast("int32").cast("date32"),
        }[sys.argv[3]]().cast("string")
        yield pa.record_batch({"id": ids, "n": n, "text": text})
schema = next(batches()).schema
deltalake.write_deltalake(sys.argv[1], pa.RecordBatchReader.from_batches(schema, batches()))
"""
PLAIN_COPY = """
import sys, deltalake
table = deltalake.DeltaTable(sys.argv[1])
deltalake.write_deltalake(table, table.scan(), mode="overwrite")
"""


def write_specs(folder, tables, columns=30, *, target="{}", history=False):
    (folder / "tables").mkdir(exist_ok=True)
    project = f"targets: {{dev: {target}}}\n" + ("history_schema: main.history\n" * history)
    (folder / "deltaplan.yml").write_text(project)  # the one name that all three tools look for
    for n in range(tables):
        lines = [f"table: main.sales.t{n}", f"comment: Table {n}", "columns:"]
        for c in range(columns):
            kind = TYPES[(n + c) % len(TYPES)]
            lines += [f"  - name: c{c}", f"    type: {kind}", f"    comment: Column {c} of {n}"]
        (folder / "tables" / f"t{n}.yml").write_text("\n".join(lines))


def all_three(folder, *args, **options):
    originals = (peer("stevin==0.4.0a4", "stevin"), peer("deltaplan==0.2.0a4", "deltaplan"))
    return [
        Command([program, *args], folder, **options) for program in (ours("stevin"), *originals)
    ]


def apply_once(folder, env=None):
    Command([ours("stevin"), "apply", "--yes"], folder, env or {}).run()


def changes(stdout):
    tables = json.loads(stdout)["tables"]
    return sorted((t["table"], c["kind"], c["path"]) for t in tables for c in t["changes"])


def validate(folder, tables):
    write_specs(folder, tables)
    commands = all_three(folder, "validate")
    yield commands if tables < 512 else commands[::2]  # 0.4 is the slower one by far there


case("`stevin validate`, 100 specs", goal=2, cpu=True)(partial(validate, tables=100))
case("`stevin validate`, 1,000 specs", goal=4, runs=3, cpu=True)(partial(validate, tables=1000))


def plan(folder, tables, latency, columns=30):
    write_specs(folder, tables)
    with Warehouse() as warehouse:
        apply_once(folder, warehouse.env)
        write_specs(folder, tables, columns)
        warehouse.latency = latency
        yield all_three(folder, *PLAN, env=warehouse.env, work=changes)[::2]  # 0.2 sends fewer


case("`stevin plan`, 100 unchanged tables, 200 ms a request", goal=8, runs=3)(
    partial(plan, tables=100, latency=0.2)
)
case("`stevin plan`, 100 changed tables, 200 ms a request", goal=2, runs=3)(
    partial(plan, tables=100, latency=0.2, columns=31)
)
case("`stevin plan`, 1,000 unchanged tables", goal=25, runs=1, cpu=True)(
    partial(plan, tables=1000, latency=0)
)


@case("`stevin apply`, 100 new tables with history, 200 ms a request", goal=10, runs=1)
def apply(folder):
    write_specs(folder, 100, history=True)
    with Warehouse(latency=0.2) as warehouse:

        def reset():
            warehouse.engine = Unity()

        def made(stdout):
            return sorted(name for name in warehouse.engine.objects if ".sales." in name)

        yield all_three(folder, "apply", "--yes", env=warehouse.env, reset=reset, work=made)[::2]


def import_schema(folder, tables):
    write_specs(folder, tables)
    with Warehouse() as warehouse:
        apply_once(folder, warehouse.env)
        yield all_three(
            folder,
            *("import", "main.sales", "-o", "out"),
            env=warehouse.env,
            reset=partial(shutil.rmtree, folder / "out", ignore_errors=True),
            work=lambda _: sorted(file.name for file in folder.glob("out/t*.yml")),
        )


def adopt(folder, tables):
    write_specs(folder, tables, columns=31)
    with Warehouse() as warehouse:
        apply_once(folder, warehouse.env)
        yield all_three(
            folder,
            "adopt",
            env=warehouse.env,
            reset=partial(write_specs, folder, tables),
            work=lambda _: sum("c30" in file.read_text() for file in folder.glob("tables/*")),
        )[:2]


for tables in (20, 200):
    case(f"`stevin import`, {tables} tables, no wait", runs=1)(
        partial(import_schema, tables=tables)
    )
    case(f"`stevin adopt`, {tables} tables, no wait", runs=1)(partial(adopt, tables=tables))


THROUGH_THE_API = """
from stevin import api
project = api.Project.find()
target = project.target()
assert api.plan(project, target, api.connect(project, target)).empty
"""


def plan_through_the_api(folder, tables):
    write_specs(folder, tables)
    with Warehouse() as warehouse:
        project = api.Project.load(folder / "deltaplan.yml")
        backend = api.connect(project, project.target(), env=warehouse.env)
        for step in api.plan(project, project.target(), backend).steps:
            warehouse.sql(step.sql)
        yield [Command([ours("python"), "-c", THROUGH_THE_API], folder, warehouse.env)]


for tables in (1000, 10_000):
    case(f"`stevin.api`: plan {tables:,} unchanged tables", runs=1, cpu=True)(
        partial(plan_through_the_api, tables=tables)
    )


def local(folder, args, tables, columns=30):
    write_specs(folder, tables, columns, target="{lakehouse: lake}")
    if args[0] == "plan":
        apply_once(folder)
    reset = partial(shutil.rmtree, folder / "lake", ignore_errors=True)
    yield [
        Command([ours("stevin"), *args], folder, **({"reset": reset} if "apply" in args else {}))
    ]


for tables in (1000, 10_000):
    case(f"`stevin validate`, local, {tables:,} specs", runs=1)(
        partial(local, args=["validate"], tables=tables)
    )
for tables, columns in ((100, 30), (1000, 30), (1, 200), (1, 2000)):
    for args in (["apply", "--yes"], ["plan"], ["rehearse"]):
        case(f"`stevin {args[0]}`, local, {tables:,} x {columns:,} columns", runs=1)(
            partial(local, args=args, tables=tables, columns=columns)
        )


def comment(folder, columns):
    write_specs(folder, 1, columns, target="{lakehouse: lake}")
    spec = folder / "tables/t0.yml"
    text = spec.read_text()

    def reset():
        spec.write_text(text)
        apply_once(folder)
        spec.write_text(text.replace("Column", "Field"))

    yield [Command([ours("stevin"), "apply", "--yes"], folder, reset=reset)]


for columns in (200, 2000):
    case(f"`stevin apply`, local, new comments on {columns:,} columns", runs=1)(
        partial(comment, columns=columns)
    )


def rewrite(folder, changed, text="whole", rows=20_000_000):
    """Beside a plain copy of the same rows by deltalake. Each run starts from the same table."""
    write_specs(folder, 0, target="{lakehouse: lake}")
    original, table = folder / "original", folder / "lake/main/s/t"
    subprocess.run([sys.executable, "-c", ROWS, original, str(rows), text], check=True)
    columns = {"id": {"type": "bigint"}, "n": {"type": "int"}, "text": {"type": "string"}} | changed
    spec = {"table": "main.s.t", "columns": [{"name": n, **c} for n, c in columns.items()]}
    (folder / "tables/t.yml").write_text(json.dumps(spec))

    def reset():
        shutil.rmtree(folder / "lake", ignore_errors=True)
        shutil.copytree(original, table, copy_function=os.link)

    def rows_written(stdout):
        files = pa.table(DeltaTable(table).get_add_actions()).to_pylist()
        written = sum(f["num_records"] for f in files if not (original / f["path"]).exists())
        assert written == rows
        return written

    commands = [ours("stevin"), "apply", "--yes"], [sys.executable, "-c", PLAIN_COPY, table]
    yield [Command(args, folder, reset=reset, work=rows_written) for args in commands]


REWRITES = {
    "int widened to bigint": ({"n": {"type": "bigint"}}, "whole"),
    "int to float": ({"n": {"type": "float"}}, "whole"),
    "text to bigint": ({"text": {"type": "bigint"}}, "whole"),
    "text to decimal": ({"text": {"type": "decimal(10,2)"}}, "price"),
    "text to date": ({"text": {"type": "date"}}, "day"),
    "arithmetic in `using:`": (
        {"m": {"type": "bigint", "using": "CASE WHEN n > 9 THEN coalesce(id, 0) * 100 + n END"}},
        "whole",
    ),
    "text functions in `using:`": (
        {"code": {"type": "string", "using": "concat('#', substring(trim(text), 1, 4))"}},
        "whole",
    ),
}
for name, (changed, text) in REWRITES.items():
    case(f"`stevin apply`, local, 20 million rows, {name}", goal=0.25, runs=3)(
        partial(rewrite, changed=changed, text=text)
    )


def as_a_step(folder, args, tables):
    write_specs(folder, tables, target="{lakehouse: lake}")
    (folder / "lely.yml").write_text("steps: [{uses: stevin, with: {config: deltaplan.yml}}]")
    if args[0] != "plan":
        Command([ours("lely"), "plan", "-t", "dev", "-o", "plan.json"], folder).run()
    reset = partial(shutil.rmtree, folder / "lake", ignore_errors=True)
    yield [Command([ours("lely"), *args], folder, reset=reset)]


for tables in (1000, 10_000):
    for args in (["plan", "-t", "dev", "-o", "plan.json"], ["apply", "plan.json", "--yes"]):
        case(f"`lely {args[0]}`, local, {tables:,} new tables, by a plan file", runs=1)(
            partial(as_a_step, args=args, tables=tables)
        )


def import_scripts(folder, tables):
    (folder / "sql").mkdir()
    columns = ", ".join(f"c{c} {TYPES[c % len(TYPES)]} COMMENT 'Column {c}'" for c in range(30))
    for n in range(tables):
        script = f"CREATE TABLE sales.t{n} ({columns}); ALTER TABLE sales.t{n} ADD COLUMN more INT"
        (folder / "sql" / f"V{n + 1}__t{n}.sql").write_text(script)
    reset = partial(shutil.rmtree, folder / "out", ignore_errors=True)
    yield [Command([ours("stevin"), "import", "sql", "-o", "out"], folder, reset=reset)]


def tenants(folder, tables):
    write_specs(folder, tables, target="{lakehouse: lake}")
    for spec in (folder / "tables").iterdir():
        text = spec.read_text().replace(".sales.", ".${tenant}.")
        spec.write_text(f"{text}\n  - include: audit\nfor_each: {{tenant: [a, b, c]}}\n")
    with (folder / "deltaplan.yml").open("a") as project:
        project.write("column_sets: {audit: [{name: loaded_at, type: timestamp}]}\n")
    yield [Command([ours("stevin"), "validate"], folder)]


for tables in (100, 1000):
    case(f"`stevin import`, {tables:,} migrations", runs=1, cpu=True)(
        partial(import_scripts, tables=tables)
    )
    case(f"`stevin validate`, {tables:,} specs for 3 tenants", runs=1, cpu=True)(
        partial(tenants, tables=tables)
    )


def renamed_under_views(folder, views):
    write_specs(folder, 1, target="{lakehouse: lake}")
    for n in range(views):
        query = (
            f"SELECT c0 + {n} AS x FROM main.sales.t0" if n % 2 else "SELECT * FROM main.sales.t0"
        )
        (folder / f"tables/v{n}.sql").write_text(f"CREATE VIEW main.sales.v{n} AS {query}")
    apply_once(folder)
    spec = folder / "tables/t0.yml"
    spec.write_text(spec.read_text().replace("name: c1\n", "name: d1\n    renamed_from: c1\n"))
    yield [Command([ours("stevin"), "plan"], folder)]


for views in (100, 1000):
    case(f"`stevin plan`, local, a rename under {views:,} views", runs=1, cpu=True)(
        partial(renamed_under_views, views=views)
    )
