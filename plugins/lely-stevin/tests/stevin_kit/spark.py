"""Apache Spark with Delta Lake behind the loopback warehouse.

Spark runs whatever Delta has: tables, rows, ALTERs, checks, history, the lock. What only Unity
Catalog has (keys, tags, grants, masks, information_schema) stays with the stand-in. So does
SET NOT NULL, which Databricks has and Apache Spark refuses.
"""

import json
import re

from msgspec.structs import replace

from stevin.model import Check
from stevin.model import operations as op
from stevin.model.evolution import evolve
from stevin.model.parsing import spark_column
from stevin.model.sqltext import Cursor, dotted, full_name
from stevin.model.types import by_name
from stevin.sql import ddl
from stevin_kit.alterations import SqlError, read_alteration
from stevin_kit.unity import ONLY_IN_CATALOG, USER, Unity

CATALOG = "spark_catalog"
_TO_THE_STAND_IN = re.compile(r"information_schema|^(SHOW|GRANT|REVOKE) ")
_INLINE_KEY = re.compile(r",\n  CONSTRAINT .* PRIMARY KEY .*")


def session(folder, jars):
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.extraClassPath": ":".join(
            map(str, sorted(jars.glob("delta-*.jar")) + sorted(jars.glob("unitycatalog-*.jar")))
        ),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": str(folder),
        "spark.sql.session.timeZone": "UTC",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    return SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()


def plain(value):
    """A Spark value as the local back end would hold it."""
    if hasattr(value, "asDict"):
        return {name: plain(item) for name, item in value.asDict().items()}
    if isinstance(value, dict):
        return [(plain(key), plain(item)) for key, item in value.items()]
    if isinstance(value, list):
        return list(map(plain, value))
    return bytes(value) if isinstance(value, bytearray) else value


class OnSpark(Unity):
    def __init__(self, spark):
        super().__init__(CATALOG)
        self.spark = spark

    def query(self, sql):
        try:
            return self.spark.sql(sql).collect()
        except Exception as error:
            lines = str(error).splitlines()[::-1]  # the last cause says the most
            raise SqlError(
                next((line for line in lines if re.search(r"\[[A-Z_.]{9,}\]", line)), lines[-1])
            ) from error

    def rows(self, name):
        found = self.query(f"SELECT * FROM {full_name(name)}")
        return [{key.lower(): value for key, value in plain(row).items()} for row in found]

    def execute(self, sql):
        cursor = Cursor(sql)
        if _TO_THE_STAND_IN.search(sql):
            return super().execute(sql)
        if cursor.sees("CREATE SCHEMA"):
            self.query(sql)
            return super().execute(sql)
        if cursor.sees("CREATE"):
            made = ddl.read_create(cursor)
            self.query(_INLINE_KEY.sub("", sql))
            old = self.objects.get(made.name, replace(made, owner=USER))
            columns = tuple(replace(column, nullable=True) for column in old.columns)
            return self.sync(replace(old, columns=columns, constraints=made.constraints))
        if cursor.accept("ALTER"):
            table = self.named(cursor)
            operation = read_alteration(cursor, table)
            is_key = isinstance(operation, op.AddConstraint | op.DropConstraint) and not isinstance(
                operation.constraint, Check
            )
            if isinstance(operation, op.SetNullable) and not operation.nullable:
                assert not self.query(
                    f"SELECT * FROM {full_name(table.name)} WHERE {dotted(operation.path)} IS NULL"
                )
            elif not (is_key or isinstance(operation, ONLY_IN_CATALOG)):
                self.query(sql)
                return self.sync(evolve(table, operation))
            return self.put(evolve(table, operation))
        found = [row.asDict(True) for row in self.query(sql)]
        if cursor.accept("COMMENT ON") or cursor.accept("RESTORE"):
            self.sync(self.named(cursor))
        return found

    def sync(self, table):
        """Take from Delta all that it holds of the table, and keep the rest."""
        name = full_name(table.name)
        (detail,), known = self.query(f"DESCRIBE DETAIL {name}"), by_name(table.columns)
        log = self.spark._jvm.org.apache.spark.sql.delta.DeltaLog.forTable(
            self.spark._jsparkSession, detail.location
        )
        fields = json.loads(log.unsafeVolatileSnapshot().metadata().schemaString())["fields"]
        columns = [spark_column(field) for field in fields]
        prefix = "delta.constraints."
        checks = [
            Check(k.removeprefix(prefix), v)
            for k, v in detail.properties.items()
            if k.startswith(prefix)
        ]
        self.put(
            replace(
                table,
                columns=tuple(
                    replace(c, tags=was.tags, nullable=c.nullable and was.nullable)
                    for c in columns
                    for was in [known.get(c.name.lower(), c)]
                ),
                comment=detail.description or None,
                cluster_by=tuple(detail.clusteringColumns),
                partitioned_by=tuple(detail.partitionColumns),
                properties={k: v for k, v in detail.properties.items() if not k.startswith(prefix)},
                constraints=(*(c for c in table.constraints if not isinstance(c, Check)), *checks),
            )
        )
