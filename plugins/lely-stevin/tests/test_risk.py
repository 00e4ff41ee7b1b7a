"""The planner's cases as data: a live table and a spec give steps, with their risks and SQL."""

from pathlib import Path

import pytest
import yaml
from lely_kit.guides import DOCS
from msgspec.structs import replace
from stevin_kit.sites import column

from stevin import api
from stevin.model import Abilities, Facts, Live, Settings, Table, View
from stevin.model.risks import CODES
from stevin.planning import planner
from stevin.sql.dialects.databricks import DATABRICKS

CASES = yaml.safe_load((Path(__file__).parent / "planner_cases.yml").read_text())


def objects(site, specs):
    for number, spec in enumerate(specs):
        site.write(f"{number}.yml", spec)
    project, target, _ = site.opened()
    return api.load_specs(project, target).relations


def as_live(relation):
    if isinstance(relation, Table | View):
        marks = {"deltaplan.managed": "true", "deltaplan.name": relation.name}
        relation = replace(relation, properties={**relation.properties, **marks})
    return Live(relation, Facts(exists=True, kind=relation.kind, delta_version=1))


def planned(site, live, specs):
    snapshot = {it.key: as_live(it) for it in objects(site, [{"schema": "main.s"}, *live])}
    wanted = objects(site, [{"schema": "main.s"}, *specs])
    abilities = Abilities(needs_catalogs=False, enforces_policies=False)
    return planner.plan(wanted, snapshot, abilities, Settings())


@pytest.mark.parametrize("case", CASES["cases"], ids=lambda case: case["name"])
def test_case(local, case):
    plan = planned(local, case["live"], case["specs"])
    steps = [step for step in plan.steps if not step.bookkeeping]
    assert not plan.is_blocked
    assert [
        [step.operation_id, step.risk, *sorted({reason.code for reason in step.reasons})]
        for step in steps
    ] == case["steps"]
    if "sql" in case:
        assert [DATABRICKS.statement(step.ref, step.operation) for step in steps] == case["sql"]


@pytest.mark.parametrize(
    ("sql", "risk"),
    [
        ("OPTIMIZE main.s.t", "meta"),
        ("REFRESH STREAMING TABLE main.s.other", "meta"),
        ("refresh streaming table main.s.other full", "destructive"),
        ("INSERT INTO main.s.t SELECT replace('a', 'b')", "rewrite"),
        ("INSERT INTO main.s.t REPLACE WHERE id = 1 VALUES (1)", "destructive"),
        ("CALL main.s.anything()", "destructive"),
    ],
)
def test_a_hook_is_destructive_unless_it_is_known_not_to_be(local, sql, risk):
    table = {"table": "main.s.t", "columns": [column("id", "int")]}
    plan = planned(local, [table], [table | {"comment": "New", "hooks": {"before": sql}}])
    assert plan.steps[0].risk == risk


def test_a_difference_without_a_step_blocks_the_plan(local, monkeypatch):
    """As it would if a field were added to the model and forgotten in the planner."""
    monkeypatch.setattr(planner.TableSteps, "_finish", lambda steps: None)
    table = {"table": "main.s.t", "columns": [column("id", "int")]}
    plan = planned(local, [table], [table | {"comment": "New"}])
    assert "no step for: set_table_comment" in plan.steps[-1].refusal


def test_the_docs_list_every_code():
    rows = "".join(f"| `{name}` | {code.risk} | {code.meaning} |\n" for name, code in CODES.items())
    assert rows in (DOCS / "reference/safety.md").read_text(encoding="utf-8"), rows
