"""A project with one target, on either back end, driven through `stevin.api`."""

import textwrap

import pyarrow as pa
import yaml
from deltalake import DeltaTable

from lely.toolkit.terminal import plain
from stevin import api
from stevin.model import Ref, Table
from stevin.model.operations import RunSql
from stevin.render.report import terminal_lines

T = "main.s.t"


def column(name, kind, **more):
    return {"name": name, "type": kind, **more}


class Site:
    """Local without a warehouse. The variable `catalog` is `main` unless said otherwise."""

    def __init__(self, root, warehouse=None, catalog="main", **settings):
        self.root, self.warehouse, self.catalog, self.settings = root, warehouse, catalog, {}
        self.env = warehouse.env if warehouse else {}
        (root / "tables").mkdir(parents=True, exist_ok=True)
        self.configure(**settings)

    def configure(self, mode="additive", **settings):
        self.settings |= settings
        target = {"vars": {"catalog": self.catalog}, "mode": mode}
        target |= {} if self.warehouse else {"lakehouse": "lake"}
        (self.root / "stevin.yml").write_text(
            yaml.safe_dump({"targets": {"dev": target}, **self.settings})
        )

    def write(self, file, spec):
        text = (
            textwrap.dedent(spec)
            if isinstance(spec, str)
            else yaml.safe_dump(spec, sort_keys=False)
        )
        (self.root / "tables" / file).write_text(text, encoding="utf-8")

    def remove(self, file):
        (self.root / "tables" / file).unlink()

    def table(self, *columns, name="t", **more):
        self.write(
            f"{name}.yml", {"table": f"${{catalog}}.s.{name}", "columns": list(columns), **more}
        )

    def opened(self):
        project = api.Project.load(self.root / "stevin.yml")
        target = project.target()
        return project, target, api.connect(project, target, env=self.env)

    @property
    def backend(self):
        return self.opened()[2]

    def plan(self, **options):
        return api.plan(*self.opened(), **options)

    def shown(self, **options):
        return plain(terminal_lines(self.plan(**options)))

    def apply(self, plan=None, *, allow_destructive=False, **options):
        """The plan goes through its file. The next one must be empty, by either way of reading."""
        plan = api.plan_from_json(api.plan_to_json(plan or self.plan(**options)))
        done = api.apply(plan, self.backend, allow_destructive=allow_destructive)
        for deep in {False, bool(self.warehouse)}:
            assert self.plan(deep=deep, **options).empty, self.shown(deep=deep, **options)
        return done

    def full(self, name):
        return f"{self.catalog}.s.{name}"

    def insert(self, *rows, name="t"):
        """As another writer. Each row is SQL, without its brackets."""
        values = ", ".join(f"({row})" for row in rows)
        self.run(RunSql(f"INSERT INTO {self.full(name)} VALUES {values}"), name=name)

    def run(self, operation, name="t"):
        """Change a table behind the project's back."""
        if self.warehouse and isinstance(operation, RunSql):
            self.warehouse.sql(operation.sql)
        else:
            self.backend.run(Ref("table", self.full(name)), operation)

    def folder(self, name="t"):
        return self.root / "lake" / self.catalog / "s" / name

    def rows(self, name="t"):
        """In the order of their first column."""
        if self.warehouse:
            names = [c.name.lower() for c in self.warehouse.engine.objects[self.full(name)].columns]
            found = [
                tuple(row[n] for n in names) for row in self.warehouse.engine.rows(self.full(name))
            ]
        else:
            found = [
                tuple(row.values())
                for row in pa.table(DeltaTable(self.folder(name)).scan()).to_pylist()
            ]
        return sorted(found, key=lambda row: (row[0] is None, row[0]))

    def live(self, name="t"):
        backend, spec = self.backend, Table(name=self.full(name))
        found = backend.survey([spec]).get(spec.key)
        return found and backend.inspect(found).relation


def having(site, kind, *values, **more):
    """A table with an id, and a column `v` that holds these values."""
    site.table(column("id", "int"), column("v", kind), **more)
    site.apply()
    site.insert(*(f"{number}, {value}" for number, value in enumerate(values)))


def values(site):
    return [row[1] for row in site.rows()]
