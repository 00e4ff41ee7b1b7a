"""The README's path, through the commands that a user types."""

import sys

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from stevin_kit.sail import sail_reader

ORDERS = ".lakehouse/main/shop/orders"


@pytest.fixture
def demo(project):
    project.lely("init")
    project.lely("apply", "-t", "local", "--yes")
    return project


def by_id(rows):
    return sorted(rows, key=lambda row: row["order_id"])


def orders(project):
    return by_id(pa.table(DeltaTable(project.root / ORDERS).scan()).to_pylist())


def append_order(project, **values):
    table = DeltaTable(project.root / ORDERS)
    rows = pa.Table.from_pylist([values], pa.schema(table.schema().to_arrow()))
    write_deltalake(table, rows, mode="append")


def edit_orders(project):
    spec = "tables/orders.yml"
    project.edit(spec, "{name: qty, type: int}", "{name: quantity, type: int, renamed_from: qty}")
    project.edit(spec, '"decimal(10,2)"', '"decimal(18,2)"')
    city = "        - {name: city, type: string}\n"
    project.edit(spec, city, city + "        - {name: zip, type: string}\n")


def test_an_edited_spec_is_planned_and_applied_and_the_rows_stay(demo):
    assert demo.read("out/tables.txt").split()[1] == "main.shop.orders"
    demo.lely("plan", "-t", "local", "--detailed-exitcode")
    edit_orders(demo)

    demo.lely("plan", "-t", "local", "-o", "plan.json")
    shown = demo.lely("show", "plan.json").out
    assert "table main.shop.orders" in shown
    assert "→ quantity (was qty)" in shown
    assert "~ amount  decimal(10,2) → decimal(18,2)" in shown
    assert "+ address.zip  string" in shown
    assert "1. enable columnMapping" in shown

    append_order(demo, order_id=104, qty=7, address={"street": "Quay 1", "city": "Ghent"})
    expected = orders(demo)
    for row in expected:
        row["quantity"] = row.pop("qty")
        row["address"] = row["address"] and row["address"] | {"zip": None}
    demo.lely("apply", "plan.json", "--yes")

    assert len(expected) == 5
    assert orders(demo) == expected
    with sail_reader() as read:
        assert by_id(read(demo.root / ORDERS)) == expected
    assert "decimal(18,2)" in DeltaTable(demo.root / ORDERS).schema().to_json()
    assert "{street: Quay 1, city: Ghent, zip: NULL}" in demo.run("stevin", "rows", "orders").out
    demo.lely("plan", "-t", "local", "--detailed-exitcode")


def test_a_table_whose_definition_changed_since_the_plan_is_refused(demo):
    edit_orders(demo)
    demo.lely("plan", "-t", "local", "-o", "plan.json")
    DeltaTable(demo.root / ORDERS).alter.set_table_properties({"team": "x"}, False)

    ran = demo.lely("apply", "plan.json", "--yes", code=2)

    assert "main.shop.orders" in ran.out + ran.err
    assert "qty" in orders(demo)[0]


def test_a_drop_needs_consent(demo):
    text = demo.read("tables/orders.yml")
    demo.write(
        "tables/orders.yml",
        text[: text.index("  - name: address")] + text[text.index("constraints:") :],
    )

    demo.lely("apply", "-t", "local", "--yes", code=2, error="need consent")
    assert "address" in orders(demo)[0]
    demo.lely("apply", "-t", "local", "--yes", "--allow", "tables:main.shop.orders")
    assert "address" not in orders(demo)[0]


def test_a_plan_imports_nothing_heavy(demo):
    edit_orders(demo)
    ran = demo.run(sys.executable, "-X", "importtime", "-m", "lely", "plan", "-t", "local")
    imported = {line.rpartition("|")[2].strip() for line in ran.err.splitlines()}
    assert "stevin.backends.lakehouse.backend" in imported
    assert not imported & {"databricks.sdk", "sqlglot", "obstore", "botocore", "pandas"}
