"""All that a spec can say, on both back ends. `site.apply` checks that the next plan is empty."""

from datetime import date
from decimal import Decimal

import pytest
from deltalake import DeltaTable
from stevin_kit.everything import edit, write_everything
from stevin_kit.sites import column

from lely.errors import LelyError
from stevin import api
from stevin.errors import Blocked, DestructiveRefused, NotThereYet
from stevin.model import Catalog, Check, Column, Mask, Schema, Table, View, parse_type
from stevin.model import operations as op
from stevin.model.types import walk

ID = column("id", "int")
KEY = column("id", "int", nullable=False)


def titles(plan):
    return [step.title for step in plan.steps]


def test_everything_is_made_in_an_order_that_works(site):
    write_everything(site)
    order = titles(site.plan())
    site.apply()

    assert order.index("CREATE FUNCTION hide") < order.index("CREATE TABLE people")
    assert order.index("CREATE TABLE orders") < order.index("CREATE VIEW big")
    assert order[-1] == "SET OWNER"
    people = site.live("people")
    assert people.columns[1].mask == Mask("main.s.hide")
    assert people.comment == 'It\'s "everyone" \\ at last'
    assert people.grants == {"analysts": ("SELECT",), "engineers": ("MODIFY", "SELECT")}
    assert site.rows("codes") == [("a", True, date(2020, 1, 1)), ("it's", False, None)]


@pytest.mark.parametrize(
    ("file", "old", "new", "steps"),
    [
        ("_schema.yml", "Sales", "Trade", ["COMMENT ON SCHEMA"]),
        ("_schema.yml", "sales}", "null}", ["UNSET TAGS"]),
        (
            "files.yml",
            "read volume",
            "write volume",
            ["REVOKE from engineers", "GRANT to engineers"],
        ),
        ("hide.yml", "'***'", "'#'", ["REPLACE FUNCTION"]),
        ("big.yml", "'a b'", "'a  b'", ["REPLACE VIEW"]),
        ("big.yml", "id, amount", "id,   amount /* wide */", []),
        ("big.yml", "Large", "Big", ["COMMENT ON VIEW"]),
        ("people.yml", "varchar(10)", "varchar(20)", ["ALTER COLUMN TYPE"]),
        ("people.yml", "[region]\nprop", "auto\nprop", ["CLUSTER BY"]),
        ("people.yml", "team: crm", "team: ~", ["UNSET TBLPROPERTIES"]),
        ("people.yml", "{pii: email}", "{pii: ~, a: b}", ["SET COLUMN TAGS", "UNSET COLUMN TAGS"]),
        ("people.yml", "\"'eu'\"", "\"'us'\"", ["SET DEFAULT"]),
        ("people.yml", "With number", "Only", ["COMMENT ON COLUMN"]),
        ("people.yml", "n:int", "n:int,m:int", ["ADD COLUMN home.visits.element.m"]),
        ("people.yml", "name: id,", "name: ID,", []),
        ("orders.sql", "amount > 0", "( AMOUNT>0 )", []),
        (
            "orders.sql",
            "people (id)",
            "people (id) RELY",
            ["DROP CONSTRAINT orders_person_fk", "ADD CONSTRAINT orders_person_fk FOREIGN KEY"],
        ),
    ],
)
def test_one_edit_takes_only_its_own_steps(site, file, old, new, steps):
    write_everything(site)
    site.apply()
    edit(site, file, old, new)
    assert [title for title in titles(site.plan()) if "pending" not in title] == steps
    site.apply(allow_destructive=file == "hide.yml")


@pytest.mark.spark
def test_comments_share_a_statement_but_a_struct_and_its_fields_do_not(site):
    def table(**comment):
        fields = [column(name, "int", **comment) for name in "xy"]
        plain = (column(name, "int", **comment) for name in "abc")
        site.table(*plain, column("s", {"struct": fields}, **comment))

    table()
    site.apply()
    table(comment="It's new")
    assert titles(site.plan()) == ["COMMENT ON COLUMN a and 3 more", "COMMENT ON COLUMN s.x, s.y"]
    assert site.shown().count("It's new") == 6
    site.apply()
    assert {it.comment for _, it in walk(site.live().columns)} == {"It's new"}


def test_taking_a_mask_or_a_filter_away_needs_consent(site):
    write_everything(site)
    site.apply()
    edit(site, "people.yml", ', mask: "${catalog}.s.hide"', "")
    assert site.plan().empty
    assert "mask on email" in site.shown()

    edit(site, "people.yml", "tags: {pii", "mask: null, tags: {pii")
    edit(site, "people.yml", '{function: "${catalog}.s.visible", columns: [region]}', "null")
    with pytest.raises(DestructiveRefused, match=r"DROP MASK.*DROP ROW FILTER"):
        site.apply()
    site.apply(allow_destructive=True)
    assert not site.live("people").protected


def test_what_a_spec_does_not_name_stays_unless_it_says_so(site):
    site.table(ID)
    site.apply()
    site.run(op.Grant("others", ("SELECT",)))
    site.run(op.AddConstraint(Check("theirs", "id > 0")))
    assert "left untouched: grants to others, constraint theirs" in site.shown()

    site.table(ID, grants_complete=True, constraints=[{"drop": "theirs"}])
    site.apply()
    assert (site.live().grants, site.live().constraints) == ({}, ())


@pytest.mark.spark
def test_columns_change_at_any_depth_and_keep_their_values(site):
    site.table(
        ID, column("a", "array<struct<x:int,y:string>>"), column("m", "map<int,struct<v:float>>")
    )
    site.apply()
    site.insert(
        "1, array(named_struct('x', 1, 'y', 'k'), NULL), map(1, named_struct('v', 1.5))",
        "2, NULL, NULL",
    )
    element = {"struct": [column("z", "bigint", renamed_from="x"), column("w", "date")]}
    site.table(
        column("id", "bigint"),
        column("b", {"array": {"element": element}}, renamed_from="a"),
        column("m", "map<bigint,struct<v:double>>"),
    )
    site.apply(allow_destructive=True)
    assert site.rows() == [(1, [{"z": 1, "w": None}, None], [(1, {"v": 1.5})]), (2, None, None)]


def test_a_dropped_column_does_not_come_back_under_its_name(site):
    site.table(ID, column("v", "string"))
    site.apply()
    site.insert("1, 'old'")
    site.table(ID)
    site.apply(allow_destructive=True)
    site.table(ID, column("v", "string"))
    site.apply()
    assert site.rows() == [(1, None)]


def test_partitioning_and_clustering_turn_into_each_other(site):
    site.table(ID, column("p", "string"), cluster_by=["p"])
    site.apply()
    site.insert("1, 'a'", "2, NULL")
    site.table(ID, column("p", "string"), partitioned_by=["p"])
    site.apply()
    site.table(ID, column("q", "string", renamed_from="p"))
    site.apply()
    assert site.live().partitioned_by == ("q",)
    site.table(ID, column("q", "string"), cluster_by=["id"])
    site.apply()
    assert (site.live().partitioned_by, site.rows()) == ((), [(1, "a"), (2, None)])


@pytest.mark.spark
def test_a_renamed_table_keeps_its_rows_and_the_keys_to_it(site):
    def child(parent, key):
        link = {"columns": ["id"], "references": f"main.s.{parent}", "referenced_columns": [key]}
        site.table(ID, name="child", constraints=[{"foreign_key": link}])

    site.table(KEY, constraints=[{"primary_key": ["id"]}])
    child("t", "id")
    site.apply()
    site.insert("1")
    site.remove("t.yml")
    site.table(ID, name="child")
    site.table(
        KEY | {"name": "no", "renamed_from": "id"},
        name="u",
        renamed_from="t",
        constraints=[{"primary_key": ["no"]}],
    )
    site.apply()

    (link,) = site.live("child").constraints
    assert (link.references, link.referenced_columns) == (site.full("u"), ("no",))
    assert (site.live("t"), site.rows("u")) == (None, [(1,)])


@pytest.mark.spark
def test_the_order_of_columns_counts_only_when_asked(site):
    site.table(ID, column("a", "string"), column("b", "string"))
    site.apply()
    site.insert("1, 'a', 'b'")
    site.table(column("b", "string"), ID, column("a", "string"))
    assert site.plan().empty
    site.apply(check_order=True)
    assert site.rows() == [("b", 1, "a")]


@pytest.mark.spark
def test_hooks_run_around_a_change_and_only_then(site):
    site.table(ID, column("v", "string"))
    site.apply()
    site.insert("1, NULL", "2, 'x'")
    hooks = {
        "before": "UPDATE main.s.t SET v = 'none' WHERE v IS NULL",
        "after": "DELETE FROM main.s.t WHERE id = 2;",
    }
    site.table(ID, column("v", "string"), hooks=hooks)
    assert site.plan().empty
    site.table(ID, column("v", "string", nullable=False), hooks=hooks)
    with pytest.raises(DestructiveRefused, match=r"BEFORE hook.*AFTER hook"):
        site.apply()
    site.apply(allow_destructive=True)
    assert site.rows() == [(1, "none")]


@pytest.mark.parametrize(
    ("sql", "risk"),
    [
        ("optimize main.s.t", "meta"),
        ("INSERT INTO main.s.log SELECT replace('a', 'b')", "rewrite"),
        ("INSERT OVERWRITE main.s.t VALUES (1)", "destructive"),
        ("INSERT INTO main.s.t REPLACE WHERE id = 1 VALUES (1)", "destructive"),
        ("/* SELECT */ TRUNCATE TABLE main.s.other", "destructive"),
        ("WITH old AS (SELECT 1) DELETE FROM main.s.t", "destructive"),
        ("BEGIN DROP TABLE main.s.other; END", "destructive"),
    ],
)
def test_a_hook_that_could_lose_rows_is_destructive(remote, sql, risk):
    remote.table(ID, hooks={"after": sql})
    assert [step.risk for step in remote.plan().steps if step.title == "AFTER hook"] == [risk]


@pytest.mark.spark
def test_a_seed_gets_defaults_identities_and_generated_values(site):
    columns = [
        column("id", "bigint", identity={"start": 10, "increment": 5}),
        column("n", "decimal(4,1)"),
        column("twice", "decimal(6,1)", generated="n * 2"),
        column("label", "string", default="'none'"),
    ]
    site.table(*columns, seed=[{"n": "1.5"}, {"n": 2}])
    site.apply()
    assert site.rows() == [(10, Decimal("1.5"), 3, "none"), (15, 2, 4, "none")]

    site.table(*columns, seed=[{"n": 3}])
    with pytest.raises(DestructiveRefused, match="LOAD SEED"):
        site.apply()
    site.apply(allow_destructive=True)
    assert [row[1:] for row in site.rows()] == [(3, 6, "none")]


@pytest.mark.spark
def test_a_clone_keeps_the_table_as_it_was(site):
    site.table(ID, column("v", "string"))
    site.apply()
    site.insert("1, 'kept'")
    site.configure(mode="strict")
    site.table(ID)
    site.apply(clone=True, allow_destructive=True)
    (backup,) = site.plan().unmanaged_tables
    assert site.rows(backup.rpartition(".")[2]) == [(1, "kept")]


def test_a_table_that_was_there_is_claimed_first(site):
    site.table(ID, name="other")
    site.apply()
    site.run(op.Create(Table(name="main.s.t", columns=(Column("id", parse_type("int")),))))
    assert site.plan().unmanaged_tables == ("main.s.t",)
    site.table(ID, comment="Ours")
    assert titles(site.plan()) == ["CLAIM ownership", "COMMENT ON TABLE"]
    site.apply()


def test_an_aspect_that_is_left_to_another_tool_is_not_touched(site):
    site.table(column("id", "string", comment="Theirs"), comment="Theirs too")
    site.apply()
    site.configure(manage={"comments": False})
    with pytest.raises(LelyError, match="leaves comments to another tool"):
        site.plan()
    site.table(column("id", "int"))
    site.apply()
    assert (site.live().comment, site.live().columns[0].comment) == ("Theirs too", "Theirs")


def test_catalogs_locations_and_collations(site):
    site.write(
        "c.yml",
        "catalog: extra\ncomment: More\nlocation: s3://b/c\n"
        "grants: [{principal: all, privileges: [use catalog]}]",
    )
    site.write("s.yml", "schema: extra.s\nlocation: s3://b/s")
    site.write("v.yml", "volume: extra.s.t\nlocation: s3://b/v")
    site.write(
        "t.yml",
        {
            "table": "extra.s.t",
            "location": "s3://b/t",
            "columns": [column("v", "string collate utf8_lcase")],
        },
    )
    site.apply()
    edit(site, "t.yml", "utf8_lcase", "unicode_ci")
    assert titles(site.plan())[-1] == "ALTER COLUMN TYPE"
    site.apply()
    edit(site, "t.yml", "s3://b/t", "s3://b/elsewhere")
    with pytest.raises(Blocked, match="cannot move"):
        site.apply()


def test_a_missing_catalog_is_waited_for(remote):
    remote.write("t.yml", {"table": "nowhere.s.t", "columns": [ID]})
    with pytest.raises(NotThereYet, match="catalog nowhere"):
        remote.plan()


def test_a_library_can_govern_single_privileges_and_drop_what_is_empty(site):
    def converge(*objects):
        backend = site.backend
        api.apply(
            api.plan_objects(objects, backend, api.Settings()), backend, allow_destructive=True
        )
        assert api.plan_objects(objects, backend, api.Settings()).empty

    site.table(
        ID, comment="Stays", grants=[{"principal": "a", "privileges": ["select", "apply tag"]}]
    )
    site.apply()
    tagged = Column("id", parse_type("void"), tags={"pii": "no"})
    converge(
        Table(
            name="main.s.t",
            governed=True,
            columns=(tagged,),
            privileges={"a": {"SELECT": False, "MODIFY": True}},
        )
    )
    live = site.live()
    assert (live.grants, live.comment, live.columns[0].tags) == (
        {"a": ("APPLY TAG", "MODIFY")},
        "Stays",
        {"pii": "no"},
    )

    with pytest.raises(Blocked, match=r"still holds main\.s\.t"):
        converge(Schema(name="main.s", absent=True))
    converge(Catalog(name="c"), Schema(name="c.s"))
    converge(Catalog(name="c", absent=True), Schema(name="c.s", absent=True))


def test_a_local_table_lists_every_delta_feature_that_it_uses(local):
    """Spark refuses a table that has NOT NULL, a list of features, and no `invariants` in it."""
    at = column("at", "timestamp_ntz")
    local.table(KEY, at, name="made")
    local.table(KEY, column("at", "date"), name="widened")
    local.apply()
    local.table(KEY, at, name="widened")
    local.apply()
    for name in ("made", "widened"):
        features = DeltaTable(local.folder(name)).protocol().writer_features
        assert {"invariants", "timestampNtz"} <= set(features)


def test_a_governed_view_gets_only_its_access(site):
    site.configure(name="theirs")
    site.write("v.yml", "view: main.s.v\nquery: SELECT 1\ncomment: Stays")
    site.apply()
    backend = site.backend
    view = View(name="main.s.v", query="", governed=True, privileges={"a": {"SELECT": True}})
    plan = api.plan_against([view], backend.survey([view]), backend)
    assert titles(plan) == ["GRANT to a"]
    site.apply(api.plan_objects([view], backend, api.Settings()))
    assert backend.catalogs() == ["main"]
