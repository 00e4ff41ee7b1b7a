"""A project whose target is a real Spark Connect server."""

import re

import yaml

from stevin import api
from stevin.model.operations import RunSql
from stevin.model.sqltext import full_name
from stevin_kit.sites import Site

_SCHEMA = re.compile(r"(?:\bmain|\$\{catalog\})\.(?:s|meta)\b")


class SparkSite(Site):
    """Tests share a server, so `main.s` and `main.meta` stand for a schema of this test's own."""

    def __init__(self, root, address, spark, schema):
        self.address, self.spark, self.schema = address, spark, f"spark_catalog.{schema}"
        self._backends = {}
        super().__init__(root, catalog="spark_catalog")

    def own(self, text):
        return _SCHEMA.sub(self.schema, text)

    def configure(self, mode="additive", **settings):
        self.settings |= settings
        target = {"spark": self.address, "vars": {"catalog": self.catalog}, "mode": mode}
        text = yaml.safe_dump({"targets": {"dev": target}, **self.settings})
        (self.root / "stevin.yml").write_text(self.own(text))

    def write(self, file, spec):
        super().write(file, spec)
        path = self.root / "tables" / file
        path.write_text(self.own(path.read_text(encoding="utf-8")), encoding="utf-8")

    def opened(self):
        """A new session takes the server longer than most of these statements do."""
        project = api.Project.load(self.root / "stevin.yml")
        target = project.target()
        key = target.spark, target.history_schema
        if key not in self._backends:
            self._backends[key] = api.connect(project, target)
        return project, target, self._backends[key]

    def full(self, name):
        return f"{self.schema}.{name}"

    def sql(self, text):
        """As another user of the server."""
        return self.spark.sql(self.own(text)).collect()

    def run(self, operation, name="t"):
        if isinstance(operation, RunSql):
            self.sql(operation.sql)
        else:
            super().run(operation, name)

    def rows(self, name="t"):
        arrow = self.spark.table(full_name(self.full(name))).toArrow()
        rows = [tuple(row.values()) for row in arrow.to_pylist()]
        return sorted(rows, key=lambda row: (row[0] is None, row[0]))
