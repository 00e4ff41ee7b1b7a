"""The `stevin` command on a real Spark Connect server."""

import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from harness import Command, case, ours, peer

ROOT = Path(__file__).parents[2]
HOME = ROOT / ".tox/spark"
TYPES = ("bigint", "string", "decimal(18,2)", "date", "boolean", "timestamp")
SQLMESH_CONFIG = """
gateways:
  spark:
    connection: {{type: spark, config: {{spark.remote: "{address}"}}}}
    state_connection: {{type: duckdb, database: state.db}}
model_defaults: {{dialect: spark, storage_format: delta}}
disable_anonymized_analytics: true
"""


@contextmanager
def server(kind, folder):
    if not (HOME / "jars").exists():
        subprocess.run([ROOT / ".ci/spark", "install"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (folder / "server.log").open("w") as log:
        command = [ROOT / ".ci/spark", kind, str(port)]
        running = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        while not listens(port):
            assert running.poll() is None, (folder / "server.log").read_text()
            time.sleep(1)
        (folder / "tables").mkdir()
        (folder / "stevin.yml").write_text(f"targets: {{dev: {{spark: 'sc://127.0.0.1:{port}'}}}}")
        yield f"sc://127.0.0.1:{port}"
    finally:
        running.terminate()
        running.wait()
        shutil.rmtree(HOME / f"data-{port}", ignore_errors=True)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def stevin(folder, *args, **options):
    return Command([ours("stevin"), *args], folder, **options)


def sqlmesh_plan(folder, address):
    """SQLMesh builds models, so this is a loose baseline. Its ten are applied once."""
    program = peer("sqlmesh==0.236.4", "sqlmesh")
    subprocess.run([program.with_name("pip"), "install", "-q", "pyspark-client==4.2.0"], check=True)
    (folder / "models").mkdir(parents=True)
    (folder / "config.yaml").write_text(SQLMESH_CONFIG.format(address=address))
    for n in range(10):
        (folder / f"models/m{n}.sql").write_text(
            f"MODEL (name mesh.m{n}, kind FULL);\nSELECT {n} AS id"
        )
    env = {"SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true", "SQLMESH_HOME": f"{folder}-home"}
    env["SPARK_CONNECT_MODE_ENABLED"] = "1"
    Command([program, "plan", "--auto-apply", "--no-prompts"], folder, env).run()
    return Command([program, "plan", "--no-prompts"], folder, env, work=says_no_changes)


def says_no_changes(stdout):
    assert "No changes" in stdout


@case("Spark: an empty plan of 100 tables, beside SQLMesh's of 10 models", goal=2)
def empty_plan(folder):
    with server("serve", folder) as address:
        theirs = sqlmesh_plan(folder / "sqlmesh", address)
        for n in range(100):
            columns = (f"{{name: c{c}, type: '{TYPES[(n + c) % len(TYPES)]}'}}" for c in range(30))
            spec = f"table: spark_catalog.sales.t{n}\ncolumns: [{', '.join(columns)}]"
            (folder / f"tables/t{n}.yml").write_text(spec)
        stevin(folder, "apply", "--yes").run()
        yield [stevin(folder, "plan", work=says_no_changes), theirs]


@case("Spark: convert two columns in 20 million rows, on two executors", runs=1)
def rewrite(folder):
    """The figure that matters is the client's peak memory, which is to stay under 300 MiB."""
    table, rows = "spark_catalog.sales.big", 20_000_000

    def write_spec(n, amount, more=""):
        columns = f"[{{name: id, type: bigint, nullable: false}}, {{name: n, type: {n}}}, "
        columns += f"{{name: amount, type: '{amount}'}}]"
        (folder / "tables/big.yml").write_text(f"table: {table}\ncolumns: {columns}\n{more}")

    def was_rewritten(stdout):
        assert "REPLACE TABLE" in stdout

    with server("cluster", folder) as address:
        values = "id, CAST(id AS STRING), CAST(CAST(id / 100 AS DECIMAL(18,2)) AS STRING)"
        fill = f"INSERT INTO {table} SELECT {values} FROM range(0, {rows}, 1, 8)"
        write_spec("string", "string", f"hooks: {{after: '{fill}'}}")
        stevin(folder, "apply", "--yes").run()
        data = HOME / f"data-{address.rpartition(':')[2]}"
        assert len(list(data.glob("spark-home/work/*/*"))) == 2, "one folder for each executor"
        insert = data / f"warehouse/sales.db/big/_delta_log/{1:020}.json"
        assert f'"numOutputRows":"{rows}"' in insert.read_text()
        write_spec("int", "decimal(18,2)")
        yield [stevin(folder, "apply", "--yes", work=was_rewritten)]
