"""`stevin import FILE…`: scripts and migrations become specs, offline."""

import pytest
from stevin_kit.loading import objects
from stevin_kit.sites import Site

from lely.errors import LelyError
from stevin import api
from stevin.sql.ddl.names import Namespace


def replayed(project, files, **variables):
    for name, text in files.items():
        project.write(f"sql/{name}", text)
    return api.replay([project.root / "sql"], variables, Namespace("main", "s"))


def columns(result):
    return {key: [c.name for c in table.columns] for key, table in result.objects.items()}


def test_migrations_become_specs_that_an_older_table_follows(project):
    project.write("sql/V1__start.sql", first := "CREATE TABLE shop.t (id INT, q INT);")
    project.write("sql/V2__rename.sql", "ALTER TABLE shop.t RENAME COLUMN q TO qty;")
    project.write("sql/V10__more.sql", "ALTER TABLE shop.t RENAME COLUMN qty TO quantity;")
    project.write("sql/V3__rows.sql", "INSERT INTO shop.t VALUES ('s3cret', 1);")
    project.write("sql/U2__undo.sql", "DROP TABLE shop.t;")
    out = project.run("stevin", "import", "sql", "-t", "laptop").out
    assert "left out: INSERT changes rows" in out
    assert "sql/V3__rows.sql:1:1  INSERT INTO shop.t VALUES (\n" in out
    assert "sql/U2__undo.sql" in out
    written = api.Project.load(project.root / "stevin.yml")
    assert (written.file.name, list(written.targets)) == (project.root.name, ["laptop"])
    spec = (project.root / "tables/shop/t.yml").read_text()
    assert spec.startswith("table: ${catalog}.shop.t\n")

    site = Site(project.root / "lagging")
    site.write("t.sql", first.replace("shop.", "main.s."))
    site.apply()
    site.insert("1, 7")
    site.remove("t.sql")
    site.write("t.yml", spec.replace("shop", "s"))
    site.apply()
    assert (site.live().columns[1].name, site.rows()) == ("quantity", [(1, 7)])


def test_what_is_dropped_or_made_again(project):
    script = """\
        DROP TABLE IF EXISTS a; CREATE TABLE a (x INT); CREATE TABLE IF NOT EXISTS a (y INT);
        CREATE TABLE b (x STRING MASK hide); GRANT SELECT ON b TO me;
        CREATE OR REPLACE TABLE b (x STRING, y INT);
        CREATE TABLE c (x INT); DROP TABLE c;
        CREATE TABLE o.d (x INT); DROP SCHEMA o CASCADE;
        -- +goose Down
        DROP TABLE a;
    """
    result = replayed(project, {"1.sql": script.replace("    ", "")})
    assert columns(result) == {"main.s.a": ["x"], "main.s.b": ["x", "y"]}
    replaced = result.objects["main.s.b"]
    assert (replaced.columns[0].mask.function, replaced.grants) == (
        "main.s.hide",
        {"me": ("SELECT",)},
    )
    assert sorted(left.place.line for left in result.left_out) == [1, 1, 4, 5, 6]


@pytest.mark.parametrize(
    "later",
    [
        "ALTER TABLE t ADD COLUMN y SERIAL",
        "ALTER TABLE t ADD COLUMN y ${kind}",
        "ALTER TABLE t REPLACE COLUMNS (y INT)",
        "CREATE OR REPLACE TABLE t AS SELECT *, 1 AS y FROM t",
    ],
)
def test_a_table_gets_no_spec_that_would_lack_columns(project, later):
    result = replayed(project, {"V1__a.sql": "CREATE TABLE t (x INT)", "V2__b.sql": later})
    assert result.objects == {}
    assert "V2__b.sql:1:1 changes it" in result.unknown["main.s.t"]


def test_baselines_and_versions(project):
    files = {
        "V1__a.sql": "CREATE TABLE t (old INT)",
        "B1_1__base.sql": "CREATE TABLE t (x INT)",
        "V1.2__b.sql": "ALTER TABLE t ADD COLUMN y INT",
        "R__last.sql": "ALTER TABLE t RENAME COLUMN y TO z; ALTER TABLE t ADD COLUMN y INT",
    }
    result = replayed(project, files)
    assert columns(result) == {"main.s.t": ["x", "z", "y"]}
    assert result.objects["main.s.t"].columns[1].former_names == ()
    assert result.left_out[-1].statement == "main.s.t: renamed from y"
    with pytest.raises(LelyError, match="has the same version"):
        replayed(project, {"V1.2.0__c.sql": "SELECT 1"})


def test_other_tools_placeholders_and_keys_in_files_of_their_own(project):
    files = {
        "constraints.sql": "ALTER TABLE @db.b ADD CONSTRAINT fa FOREIGN KEY (x) REFERENCES @db.a;\n"
        "ALTER TABLE @db.a ADD CONSTRAINT fb FOREIGN KEY (x) REFERENCES @db.b (x)",
        "ddl.sql": "CREATE TABLE {{ db }}.a (x INT); CREATE TABLE IDENTIFIER(:db || '.b') (x INT)",
        "keys.sql": "ALTER TABLE {db}.a ADD PRIMARY KEY (x); ALTER TABLE $db.b ADD CONSTRAINT k(x)",
    }
    result = replayed(project, files, db="omop")
    assert [len(table.constraints) for table in result.objects.values()] == [1, 1]
    assert result.objects["main.omop.b"].constraints[0].referenced_columns == ("x",)
    assert [(left.place.file.rpartition("/")[2], left.place.line) for left in result.left_out] == [
        ("keys.sql", 1),
        ("constraints.sql", 2),
    ]


def test_a_python_notebook_s_sql_cells(project):
    cells = [
        "# Databricks notebook source\nx = 1",
        "# MAGIC %sql\n# MAGIC CREATE TABLE a.b.t (x INT)",
    ]
    project.write("n.py", "\n\n# COMMAND ----------\n\n".join(cells))
    result = api.replay([project.root / "n.py"])
    assert columns(result) == {"a.b.t": ["x"]}
    assert [left.why for left in result.left_out] == ["a %python cell is not SQL"]


def test_no_spec_that_others_share_is_replaced(local, project):
    shared = "{table: 'main.s.${x}', for_each: {x: [t]}, columns: [{name: id, type: int}]}"
    local.write("all.yml", shared)
    result = replayed(project, {"a.sql": "CREATE TABLE t (x INT); CREATE TABLE u (x INT)"})
    done = api.import_scripts(*local.opened()[:2], result, force=True)
    assert "others share" in done.skipped["main.s.t"]
    assert (local.root / "tables/all.yml").read_text() == shared
    assert objects(local).keys() == {"main.s.t", "main.s.u"}
