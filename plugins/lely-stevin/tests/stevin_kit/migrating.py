"""Migrating a table that another tool wrote, and asking Spark what became of it."""

import copy
from collections import Counter

import yaml

from lely.errors import LelyError
from stevin import api
from stevin.model.sqltext import quote


class Imported:
    """The table `t` of a site, with the spec that `stevin import` writes for it."""

    def __init__(self, site):
        self.site = site
        done = api.import_schema(*site.opened(), "main.s", folder=site.root / "tables")
        #: Why there is no spec, or why the latest edit was not applied.
        self.refusal = next(iter(done.skipped.values()), None)
        self.file = next((file for file in done.written if file.name == "t.yml"), None)
        self.spec = None if self.refusal else yaml.safe_load(self.file.read_text(encoding="utf-8"))

    def column(self, name):
        return next(column for column in self.spec["columns"] if column["name"] == name)

    def migrate(self, edit):
        """What `edit` returns, or None if the plan refuses it. A clean plan must then succeed."""
        before, files = copy.deepcopy(self.spec), self.files()
        result = edit(self)
        self.file.write_text(yaml.safe_dump(self.spec, sort_keys=False), encoding="utf-8")
        try:
            plan = self.site.plan()
            self.refusal = next((step.refusal for step in plan.steps if step.blocked), None)
        except LelyError as error:
            if error.code != "config":
                raise
            self.refusal = error.message
        if self.refusal:
            assert self.files() == files
            self.spec = before
            return None
        self.site.apply(plan, allow_destructive=True)
        return result

    def files(self):
        return {file for file in self.site.folder().rglob("*") if file.is_file()}


def as_text(name):
    """A column's exact value. JSON tells NULL from 'null', and the cast keeps every digit."""
    name = quote(name)
    return f"concat(to_json(named_struct('v', {name})), ' ', nvl(hex(cast({name} AS string)), ''))"


def contents(frame):
    """A frame's names, types and rows, in a form that compares exactly."""
    rows = frame.selectExpr(*map(as_text, frame.columns)).toArrow()
    values = [column.to_pylist() for column in rows.columns]
    return frame.dtypes, Counter(zip(*values, strict=True))
