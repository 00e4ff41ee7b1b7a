"""Column sets, tenants, targets and variables: what many specs share."""

import jsonschema
import pytest
import yaml
from stevin_kit.loading import errors, objects
from stevin_kit.sites import column

from lely.errors import LelyError
from lely.toolkit.documents import parse_yaml
from stevin import api
from stevin.model import operations as op
from stevin.model import parse_type
from stevin.model.types import Column

ID, AUDIT = column("id", "int"), {"include": "audit"}
LOADED_AT = column("loaded_at", "timestamp")
PROJECT = """
x-lake: &lake {lakehouse: "lakes/${target}"}
vars: {catalog: main, tenants: acme, label: "${var.catalog} in ${target}"}
targets:
  dev: {<<: *lake, default: true}
  prod: {<<: *lake, vars: {catalog: prod, tenants: "acme, globex"}}
  pr_*: {<<: *lake, vars: {catalog: "${target}"}}
  pr_1: {<<: *lake, vars: {catalog: first}}
"""
SPECS = """
x-id: &id {name: id, type: int}
table: ${catalog}.${tenant}.t
for_each: {tenant: "${tenants}"}
comment: ${label}
columns: [*id]
---
table: ${catalog}.s.scratch
targets: [pr_*]
columns: [{name: id, type: int}]
"""


@pytest.fixture
def teams(local, project):
    project.write("stevin.yml", PROJECT)
    local.write("all.yml", SPECS)
    return local


def test_an_audit_column_for_every_table_and_tenant_is_one_edit(local):
    local.configure(vars={"tenants": "a, b, c"}, column_sets={"audit": [LOADED_AT]})
    shared = {"for_each": {"tenant": "${tenants}"}, "columns": [ID, AUDIT]}
    specs = [{"table": f"main.${{tenant}}.t{number}", **shared} for number in range(50)]
    local.write("all.yml", "---\n".join(map(yaml.safe_dump, specs)))
    api.apply(local.plan(), local.backend)
    local.configure(column_sets={"audit": [LOADED_AT, column("loaded_by", "string")]})
    assert [step.title for step in local.plan().steps] == ["ADD COLUMN loaded_by"] * 150


def test_values_by_target(teams):
    assert {k: t.comment for k, t in objects(teams).items()} == {"main.acme.t": "main in dev"}
    assert list(objects(teams, "prod")) == ["prod.acme.t", "prod.globex.t"]
    assert list(objects(teams, "pr_12")) == ["pr_12.acme.t", "pr_12.s.scratch"]
    assert list(objects(teams, "pr_1")) == ["first.acme.t", "first.s.scratch"]
    assert objects(teams, "prod", catalog="x")["x.acme.t"].comment == "x in prod"
    assert "has the variable 'catalg'\n  Did you mean 'catalog'?" in errors(teams, catalg="x")[0]
    assert "cannot be a target of the glob" in errors(teams, "pr_../x")[0]
    for spec in yaml.safe_load_all(SPECS):
        jsonschema.validate(spec, api.spec_schema())
    jsonschema.validate(yaml.safe_load(PROJECT), api.project_schema())


def test_a_saved_plan_is_held_to_its_variables(teams, project):
    project.run("stevin", "plan", "-t", "pr_7", "--var", "tenants=z", "-o", "plan.json")
    project.run("stevin", "apply", "plan.json", "--var", "tenants=y", code=3, error="for tenants")
    project.edit("stevin.yml", " in ${target}", "!")
    project.run("stevin", "apply", "plan.json", code=3, error="another value for label")
    project.write("stevin.yml", PROJECT)
    project.run("stevin", "apply", "plan.json")
    assert (project.root / "lakes/pr_7/pr_7/z/t/_delta_log").is_dir()
    project.run("stevin", "plan", "-t", "dev", "-t", "prod", code=2, error="given 2 times")


def test_the_step_takes_variables(teams, project):
    step = "{uses: stevin, with: {target: dev, vars: {catalog: '${var.catalog}'}}}"
    project.write(
        "lely.yml", f"targets: {{pr_*: {{vars: {{catalog: '${{target}}'}}}}}}\nsteps: [{step}]"
    )
    project.run("lely", "validate")
    project.run("lely", "apply", "-t", "pr_3", "--yes")
    assert (project.root / "lakes/dev/pr_3/acme/t/_delta_log").is_dir()


def test_an_error_points_at_the_line_that_was_written(local, project):
    sets = "column_sets:\n  audit:\n    - {name: at, type: tmestamp}\n  loop: [{include: loop}]\n"
    project.write("stevin.yml", f"{sets}targets: {{dev: {{lakehouse: lake}}}}")
    for name in "abc":
        local.write(f"{name}.yml", {"table": f"main.s.{name}", "columns": [ID, AUDIT]})
    assert errors(local) == ["stevin.yml:3:24: unknown type 'tmestamp'. Did you mean 'timestamp'?"]
    for more, words in {
        "columns: [{include: audt}]": "a.yml:2:21: there is no column set 'audt'",
        "columns: [{include: loop}]": "include each other: loop → loop",
        "for_each: {x: [a, b]}": "Put each variable of `for_each` in the object's name",
        "for_each: {x: []}": "one or more values",
        "for_each: {target: [a]}": "is a variable already",
        "targets: [dve]": "no target 'dve'",
        f"for_each: {dict.fromkeys('abcdefghi', 'a,b,c,d,e,f')}": "at most 10,000 objects",
    }.items():
        local.write("a.yml", f"table: main.s.a\n{more}")
        assert words in errors(local)[0]


def test_an_expansion_is_limited(local):
    doubling = {f"s{n}": [{"include": f"s{n + 1}"}] * 4 for n in range(15)}
    local.configure(column_sets={**doubling, "s15": [ID]})
    local.table({"include": "s0"})
    assert "more than 10,000 columns" in errors(local)[0]
    local.table({"include": "s10"}, for_each={"a": list(range(99)), "b": list(range(99))})
    assert "more than 5,000,000 values" in errors(local)[0]
    local.configure(vars={"v0": "x", **{f"v{n + 1}": f"${{v{n}}}" * 9 for n in range(30)}})
    assert "at most 65,536 characters" in errors(local)[0]
    local.configure(vars={"a": "${b}", "b": "${a}"})
    assert "in a circle" in errors(local)[0]


def test_adopt_leaves_shared_definitions_alone(local):
    local.configure(column_sets={"audit": [LOADED_AT]})
    anchored = "x-c: &c {name: id, type: int}\ntable: main.s.anchored\ncolumns: [*c]\n"
    specs = [
        "table: main.s.own\ncolumns:\n  - {name: id, type: int}\n  - include: audit\n",
        "table: main.s.set\ncolumns: [{include: audit}]\n",
        "table: main.s.${x}\nfor_each: {x: [a, b]}\ncolumns: [{name: id, type: int}]\n",
        anchored,
        "table: main.s.last\ncolumns: [{name: id, type: int}]\n",
    ]
    local.write("all.yml", "---\n".join(specs))
    local.apply()
    for name in ("own", "a", "last"):
        local.run(op.AddColumns((((), Column("n", parse_type("int"))),)), name=name)
    local.run(op.SetColumnComments(((("loaded_at",), "x"),)), name="set")
    local.run(op.SetColumnComments(((("id",), "x"),)), name="anchored")
    settings = (local.root / "stevin.yml").read_text()
    adoption = api.adopt(*local.opened())
    adoption.write()
    assert "column set 'audit'" in adoption.refused["main.s.set"]
    assert "for_each" in adoption.refused["main.s.a"]
    assert "anchor" in adoption.refused["main.s.anchored"]
    specs[0] += "  - {name: n, type: int}\n"
    specs[4] = specs[4].replace("int}]", "int}, {name: n, type: int}]")
    assert (local.root / "tables/all.yml").read_text() == "---\n".join(specs)
    assert (local.root / "stevin.yml").read_text() == settings


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("a:\n\t- b\n", "2:1: this line is indented with a tab"),
        ("a:\n  b: 1\n \tc: 2\n", "3:2: this line is indented with a tab"),
        ("a: 1\nb:\u00a0x\nc: 2\n", "2:3: this is a no-break space"),
        ("a:\n\u00a0\u00a0b: 1\n", "2:1: this is a no-break space"),
        ("a:\n  -\u00a0b\n", "2:3: this is a no-break space"),
        ("a: {b:\u00a0c}\n", "1:5: this is a no-break space"),
        ("```yaml\na: 1\n```\n", "1:1: this is a Markdown code fence"),
        ("a: 1\n```\n", "2:1: this is a Markdown code fence"),
    ],
)
def test_a_stray_character_is_named(text, error):
    with pytest.raises(LelyError, match=f"f:{error}"):
        parse_yaml(text, "f")


def test_a_no_break_space_in_prose_is_kept():
    text = "a: Note:\u00a0x\nb: '\u00a0'\nc: |\n  \u00a0x\n"
    assert parse_yaml(text, "f").plain == {
        "a": "Note:\u00a0x",
        "b": "\u00a0",
        "c": "\u00a0x\n",
    }
