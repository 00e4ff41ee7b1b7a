"""Tables from ODCS data contracts."""

import pytest

from lely.errors import LelyError
from stevin import api
from stevin.model import ForeignKey

CONTRACT = """
apiVersion: v3.1.0
kind: DataContract
roles: [{role: reader, access: read}, {role: loader, access: write}, {role: audit, access: x}]
schema:
  - name: order
    physicalName: t
    description: Orders
    tags: [finance, "tier:gold"]
    properties:
      - {name: line, logicalType: integer, physicalType: int4, primaryKey: true,
         primaryKeyPosition: 2}
      - {name: number, physicalName: id, physicalType: varchar(9), primaryKey: true,
         primaryKeyPosition: 1}
      - {name: state, logicalType: string, enum: [{value: new}, "it's"], classification: public}
      - {name: day, logicalType: date, required: true, partitioned: true, description: Placed}
      - name: buyer
        logicalType: integer
        relationships: [{to: schema/c/properties/k}, {to: "other.yaml#/schema/a/properties/b"}]
      - name: parts
        logicalType: array
        items: {logicalType: object, properties: [{name: sku, logicalType: string, required: true}]}
  - id: c
    name: customers
    properties: [{id: k, name: id, logicalType: integer, primaryKey: true}]
"""
SPEC = "table: ${catalog}.s.t\nfrom_contract: ../orders.odcs.yaml\n"
ROLES = {"reader": "${catalog}_readers", "loader": ["etl", "ops"], "audit": []}


def contracted(site, spec=SPEC, contract=CONTRACT):
    (site.root / "orders.odcs.yaml").write_text(contract)
    site.configure(contract_roles=ROLES)
    site.write("t.yml", spec)
    site.write("c.yml", SPEC.replace("s.t", "s.customers"))


def test_a_contract_gives_the_shape_and_the_spec_adds_to_it(site, project):
    contracted(site, SPEC + "tags: {team: shop}\ncolumns: [{name: STATE, tags: {pii: 'no'}}]")
    project.run("stevin", "apply", "--yes")
    assert site.plan().empty
    live = site.live()
    assert [(c.name, c.type.text, c.nullable) for c in live.columns] == [
        ("line", "bigint", False),
        ("id", "varchar(9)", False),
        ("state", "string", True),
        ("day", "date", False),
        ("buyer", "bigint", True),
        ("parts", "array<struct<sku:string>>", True),
    ]
    assert (live.comment, live.partitioned_by) == ("Orders", ("day",))
    assert live.tags == {"finance": "", "tier": "gold", "team": "shop"}
    assert live.columns[2].tags == {"classification": "public", "pii": "no"}
    assert live.primary_key.columns == ("id", "line")
    assert [c.references for c in live.constraints if isinstance(c, ForeignKey)] == [
        "main.s.customers"
    ]
    assert "state_enum" in [c.name for c in live.constraints]
    assert (live.grants["main_readers"], live.grants["ops"]) == (("SELECT",), ("MODIFY", "SELECT"))


@pytest.mark.parametrize(
    ("more", "old", "new", "problem"),
    [
        ("port: ordr", "", "", r"t.yml:2:16: .* has no object 'ordr'"),
        ("columns: [{name: x, type: int}]", "", "", "'type' cannot be here"),
        ("columns: [{name: stat}]", "", "", "Did you mean 'state'"),
        ("seed: rows.csv", "", "", "'seed' cannot be here"),
        ("", "v3.1.0", "v2.2.2", "from v3.0 to v3.2"),
        ("", "role: audit", "role: new", "who has the role 'new'"),
        (
            "",
            "logicalType: date",
            "logicalType: object",
            r"odcs.yaml:\d+:9: 'object' is not enough",
        ),
        ("", "required: true, p", "required: maybe, p", "expected boolean"),
        ("", "required: true, p", "Required: true, p", "spells this key 'required'"),
        ("", "physicalType: varchar", "physical_type: varchar", "spells this key 'physicalType'"),
        ("", "[finance,", "['tier:silver',", "the tag 'tier' has two values"),
        ("", "properties: [{id: k", "columns: [{id: k", "customers has no properties"),
    ],
)
def test_what_cannot_be_used_is_named(local, more, old, new, problem):
    contracted(local, SPEC + more, CONTRACT.replace(old, new))
    with pytest.raises(LelyError, match=problem):
        local.plan()


def warned(site):
    project, target, _ = site.opened()
    specs = api.validate(project, target)
    return specs.relations[-1], [warning.message for warning in specs.warnings]


def test_validate_says_where_the_table_is_not_what_the_contract_says(local, project):
    contracted(local)
    assert warned(local)[1] == [
        "'int4' is no type of Databricks, so this is a bigint",
        "this relationship gives no foreign key: "
        "'other.yaml#/schema/a/properties/b' is no column in this file",
    ]
    shown = project.run("stevin", "validate")
    assert "orders.odcs.yaml:19:" in shown.out + shown.err


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("logicalType: date,", "logicalType: date, physicalType: datetime,", "so this is a date"),
        ("logicalType: date,", "logicalType: number, physicalType: NUMERIC,", "no fractions"),
        ("name: sku,", "name: sku, classification: secret,", "`classification` is left out"),
        ("integer, primaryKey: true}]", "integer}]", "not the whole primary key of customers"),
        (
            "    description: Orders\n",
            "    relationships: [{from: customers.id, to: [customers.id]}]\n",
            "it does not lead from t to one object",
        ),
    ],
)
def test_what_is_left_out_or_guessed_is_a_warning(local, old, new, warning):
    contracted(local, contract=CONTRACT.replace(old, new))
    table, warnings = warned(local)
    assert sum(warning in it for it in warnings) == 1
    assert {c.columns for c in table.constraints if isinstance(c, ForeignKey)} <= {("buyer",)}


def test_a_relationship_that_is_said_twice_is_one_key(local):
    twice = "    relationships: [{from: order.buyer, to: customers.id}]\n"
    contracted(local, contract=CONTRACT.replace("    description: Orders\n", twice))
    keys = [c for c in warned(local)[0].constraints if isinstance(c, ForeignKey)]
    assert keys == [ForeignKey(("buyer",), "main.s.customers", ("id",))]
