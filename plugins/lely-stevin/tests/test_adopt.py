"""`adopt`: the spec's text follows the table, and keeps all else."""

import shutil
import tempfile
import textwrap
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from stevin_kit.drawn import TABLES, quick
from stevin_kit.everything import write_everything
from stevin_kit.sites import Site, column

from stevin import api
from stevin.model import Check, Column, Ref, View, parse_type
from stevin.model import operations as op

DRIFT = (
    op.SetProperties({"delta.columnMapping.mode": "name"}),
    op.DropConstraint(Check("small", "id < 99")),
    op.DropColumns((("old",),)),
    op.AddColumns((((), Column("note", parse_type("decimal(9,2)"), comment="a: b")),)),
    op.AddColumns(((("home",), Column("zip", parse_type("int"))),)),
    op.SetComment("All orders in main\nsince ${then}"),
    op.SetColumnComments(((("id",), "The key"),)),
    op.SetNullable(("id",), True),
    op.SetTags(None, {"tier": "silver", "theirs": "x"}),
    op.Grant("analysts", ("MODIFY",)),
)
YAML = """\
    # Orders, by the shop team
    table: ${catalog}.s.t
    comment: Orders in ${catalog}  # shown in the catalog
    columns:
      # the key comes first
      - {name: id, type: long, nullable: false}  # never reused
      - name: old
        type: string

      # where it goes
      - name: home
        type:
          struct:
            - name: city  # in English
              type: string
    constraints:
      - drop: earlier
      - check: {name: small, expression: id < 99}
      - check: {name: positive, expression: ID>0}
    tags: {tier: gold}
    grants:
      - {principal: analysts, privileges: [select]}
    # the end
    """
YAML_AFTER = """\
    # Orders, by the shop team
    table: ${catalog}.s.t
    comment: |-  # shown in the catalog
      All orders in ${catalog}
      since $${then}
    columns:
      # the key comes first
      - {name: id, type: long, comment: The key}  # never reused

      # where it goes
      - name: home
        type:
          struct:
            - name: city  # in English
              type: string
            - name: zip
              type: int
      - {name: note, type: 'decimal(9,2)', comment: 'a: b'}
    constraints:
      - drop: earlier
      - check: {name: positive, expression: ID>0}
    tags: {tier: silver}
    grants:
      - {principal: analysts, privileges: [MODIFY, SELECT]}
    # the end
    """
SQL = """\
    -- Orders
    create table ${catalog}.s.t (
      old string,
      id long not null, -- never reused
      home struct<city: string>,
      kept  INT,  -- as typed
      constraint small check (id < 99)
    ) -- the options
    comment 'Orders';
    alter table ${catalog}.s.t set tags ('tier' = 'gold');
    grant select on table ${catalog}.s.t to analysts -- the end
    """


def drifted(site, file, text):
    site.write(file, text)
    site.apply()
    for operation in DRIFT:
        site.run(operation)
    return site.root / "tables" / file


def adopt(site):
    found = api.adopt(*site.opened())
    found.write()
    return found


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_yaml_keeps_comments_order_variables_and_line_ends(site, mark, newline):
    def saved(text):
        return (mark + textwrap.dedent(text).replace("\n", newline)).encode()

    path = drifted(site, "t.yml", YAML)
    path.write_bytes(saved(YAML))
    assert adopt(site).refused == {}
    assert path.read_bytes().decode() == saved(YAML_AFTER).decode()
    assert site.plan().empty


def test_sql_keeps_what_still_holds_as_typed(site):
    path = drifted(site, "t.sql", SQL)
    assert adopt(site).refused == {}
    assert site.plan().empty
    text = path.read_text()
    for kept in ("-- Orders\n", "-- never reused", "kept  INT", "-- as typed", "-- the options"):
        assert kept in text
    assert "grant select on table ${catalog}.s.t to analysts; -- the end" in text
    assert "`main`" not in text


def test_every_kind_of_object_is_adopted(local):
    write_everything(local)
    local.apply()
    run = local.backend.run
    marks = {"deltaplan.managed": "true"}
    view = View(name="main.s.big", query="SELECT 1\nFROM main.s.orders", properties=marks)
    run(Ref("view", "main.s.big"), op.Redefine(view))
    run(Ref("schema", "main.s"), op.SetComment("Other"))
    run(Ref("function", "main.s.visible"), op.SetComment("New"))
    run(Ref("volume", "main.s.files"), op.Revoke("engineers", ("READ VOLUME",)))
    for operation in (
        op.SetMask("email", None),
        op.SetRowFilter(None),
        op.ClusterBy((), True),
        op.SetOwner("x"),
    ):
        local.run(operation, name="people")
    found = adopt(local)
    assert (len(found.files), found.refused, found.left) == (5, {}, {})
    assert "FROM ${catalog}.s.orders" in (local.root / "tables/big.yml").read_text()
    assert local.plan().empty


def test_the_command_previews_and_refuses_what_it_cannot_edit(local, project):
    local.table(column("id", "int"), name="u")
    local.write("t.yml", "table: main.s.t\ncolumns: [{name: a, type: &n int}, {name: b, type: *n}]")
    local.apply()
    local.run(op.SetColumnComments(((("id",), "Key"),)), name="u")
    local.run(op.SetType(("a",), parse_type("bigint")))
    local.table(column("id", "int"), name="new")
    before = project.read("tables/u.yml"), project.read("tables/t.yml")
    shown = project.run("stevin", "adopt", "u", "new", "--dry-run", "--diff").out
    assert "+  comment: Key" in shown
    assert "left for apply, main.s.new: CREATE TABLE new" in shown
    assert project.read("tables/u.yml") == before[0]
    assert "main.s.t cannot be adopted" in project.run("stevin", "adopt", code=1).err
    assert project.read("tables/t.yml") == before[1]
    assert local.plan(select=["u"]).empty


@quick
@given(TABLES, TABLES, st.sampled_from(["sql", "as imported", "block", "flow"]))
def test_any_table_can_be_adopted_into_the_spec_of_any_other(first, second, style):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        site.run(op.Create(first))
        form = "sql" if style == "sql" else "yaml"
        path = api.import_schema(*site.opened(), "main.s", format=form).written[1]
        if style in ("block", "flow"):
            data = yaml.safe_load(path.read_text())
            path.write_text(yaml.safe_dump(data, default_flow_style=style == "flow"))
        shutil.rmtree(site.folder())
        site.run(op.Create(second))
        assert adopt(site).refused == {}, path.read_text()
        assert [step.title for step in site.plan().steps] == ["CLAIM ownership"]


@pytest.mark.parametrize(
    "pending",
    [
        [column("w", "bigint", renamed_from="v")],
        [column("v", "string", using="hex(v)")],
        [column("v", "int"), column("w", "int", using="v + 1")],
    ],
)
def test_an_edit_that_plainly_waits_for_apply_is_not_undone(local, pending):
    local.table(column("v", "int"))
    local.apply()
    local.table(*pending)
    found = adopt(local)
    assert found.files == []
    assert "is not applied yet" in found.refused["main.s.t"]


def test_the_text_before_an_adoption_is_kept(local, project):
    local.table(column("id", "int"))
    local.apply()
    local.table(column("id", "int"), column("new", "int"))
    before = project.read("tables/t.yml")
    shown = project.run("stevin", "adopt").out
    (copy,) = (local.root / ".lely/adopted").glob("*/tables/t.yml")
    assert copy.read_text() == before
    assert "~ tables/t.yml, in place of: ADD COLUMN new" in shown
    assert str(copy.parents[1].relative_to(local.root)) in shown


def test_a_value_that_is_a_variable_is_not_fixed_for_every_target(local):
    local.table(column("id", "int"), tags={"stage": "${catalog}"})
    local.apply()
    local.run(op.SetTags(None, {"stage": "test"}))
    found = adopt(local)
    assert found.files == []
    assert found.refused == {"main.s.t": "'test' would replace ${catalog} for every target"}


@pytest.mark.parametrize(
    ("file", "form"),
    [
        ("v.yml", "view: ${catalog}.s.v\nquery: %s\n"),
        ("v.sql", "CREATE VIEW ${catalog}.s.v\nAS\n%s;\n"),
    ],
)
def test_a_variable_stays_where_it_stood_and_spreads_nowhere(local, file, form):
    said = "SELECT main_id, 'main' AS a%s FROM ${catalog}.s.t WHERE b = '${catalog}'"
    local.write(file, form % (said % ""))
    local.apply()
    query = (said % ", is_main").replace("${catalog}", "main")
    view = View(name="main.s.v", query=query, properties={"deltaplan.managed": "true"})
    local.backend.run(view.ref, op.Redefine(view))
    assert adopt(local).refused == {}
    assert said % ", is_main" in (local.root / "tables" / file).read_text()


def test_accents_tabs_and_a_closing_marker_stay_in_place(local):
    text = "# Größe 😀\ntable: main.s.t\ncomment:\tÉté\n"
    text += "columns:\n  - {name: é, type: int}  # ü\n---\n"
    local.write("t.yml", text)
    local.apply()
    local.run(op.SetColumnComments(((("é",), "New"),)))
    api.adopt(*local.opened()).write()
    edited = (local.root / "tables/t.yml").read_text(encoding="utf-8")
    assert edited == text.replace("type: int", "type: int, comment: New")
