"""SQL specs as teams write them: every clause is kept or refused by name."""

import random
import re

import pytest
from stevin_kit.loading import errors, objects, specs_of

from lely.errors import LelyError
from stevin import api
from stevin.model import NO_MASK, Check, ForeignKey, PrimaryKey, UniqueKey
from stevin.specs.loader import parse_specs

BREAK = "\n\n-- COMMAND ----------\n\n"
NOTEBOOK = BREAK.join(
    [
        "-- Databricks notebook source\n-- MAGIC %md\n-- MAGIC # It's ${not_a_variable}",
        "USE CATALOG ${catalog};\nUSE s",
        "-- DBTITLE 1,Orders\nCREATE TABLE t (id INT, note STRING DEFAULT 'a;b') /* /* ; */ */",
        "CREATE VIEW v AS SELECT id FROM t -- all",
        "GRANT SELECT ON VIEW v TO `readers`",
        "-- MAGIC %sql\n-- MAGIC COMMENT ON TABLE t\n-- MAGIC IS 'It''s stock'",
    ]
)
HISTORY = """
CREATE TABLE main.s.parent (id INT, at TIMESTAMP, CONSTRAINT pk PRIMARY KEY (id, at TIMESERIES));
CREATE TABLE main.s.old (
  id INT NULL, q INT DEFAULT 0 NULL, s STRUCT<a: INT>, gone INT, code STRING NOT NULL COLLATE UTF8_LCASE UNIQUE
) PARTITIONED BY (day DATE COMMENT 'Day') OPTIONS ('delta.appendOnly' 'false') TBLPROPERTIES (x = TRUE);
ALTER TABLE main.s.old RENAME TO t;
ALTER TABLE main.s.t RENAME COLUMN q TO qty;
ALTER TABLE main.s.t RENAME COLUMN qty TO quantity;
ALTER TABLE main.s.t ADD COLUMNS (at TIMESTAMP AFTER id, s.b STRING FIRST);
ALTER TABLE main.s.t DROP COLUMN IF EXISTS (gone, never);
ALTER TABLE main.s.t ALTER COLUMN quantity TYPE BIGINT, id SET NOT NULL, code DROP MASK;
ALTER TABLE main.s.t ADD CONSTRAINT fk FOREIGN KEY (id, at) REFERENCES main.s.parent ON DELETE NO ACTION RELY;
ALTER TABLE main.s.t ADD CONSTRAINT a CHECK (id > 0);
ALTER TABLE main.s.t DROP CONSTRAINT a;
ALTER TABLE main.s.t UNSET TBLPROPERTIES IF EXISTS ('y');
SET TAG ON COLUMN main.s.t.code pii = high;
COMMENT ON COLUMN main.s.t.id IS 'Key';
GRANT SELECT, MODIFY ON main.s.t TO a;
REVOKE MODIFY ON TABLE main.s.t FROM a
"""  # noqa: E501


def test_a_notebook_s_cells_are_statements(local):
    local.write("n.sql", NOTEBOOK)
    table, view = objects(local).values()
    assert (table.name, table.comment) == ("main.s.t", "It's stock")
    assert table.columns[1].default == "'a;b'"
    assert (view.query, view.grants) == ("SELECT id FROM main.s.t", {"readers": ("SELECT",)})
    local.apply()


@pytest.mark.parametrize("between", ["\n", "\nGO\n", " "])
def test_a_view_does_not_swallow_the_next_statement(local, between):
    query = "SELECT 1 AS grant, 2 AS a UNION ALL SELECT 3, 4"
    local.write("v.sql", f"CREATE VIEW a.b.v AS {query}{between}GRANT SELECT ON a.b.v TO x")
    (view,) = objects(local).values()
    assert (view.query, view.grants) == (query, {"x": ("SELECT",)})
    local.write("v.sql", f"CREATE VIEW a.b.v AS {query}{between}SELECT * FROM a.b.v")
    assert "SELECT only reads" in errors(local)[0]


def test_later_statements_are_folded_into_their_object(local):
    local.write("t.sql", HISTORY)
    parent, table = objects(local).values()
    assert parent.constraints == (PrimaryKey(("id", "at"), "pk", None, ("at",)),)
    assert not any(column.nullable for column in parent.columns)
    assert (table.name, table.former_names) == ("main.s.t", ("main.s.old",))
    assert [(c.name, c.type.sql(), c.nullable) for c in table.columns] == [
        ("id", "int", False),
        ("at", "timestamp", True),
        ("quantity", "bigint", True),
        ("s", "struct<b:string,a:int>", True),
        ("code", "string collate UTF8_LCASE", False),
        ("day", "date", True),
    ]
    key, _, quantity, _, code, day = table.columns
    assert (quantity.former_names, quantity.default) == (("qty", "q"), "0")
    assert (key.comment, day.comment, code.tags, code.mask) == (
        "Key",
        "Day",
        {"pii": "high"},
        NO_MASK,
    )
    assert table.constraints == (
        UniqueKey(("code",)),
        ForeignKey(("id", "at"), "main.s.parent", ("id", "at"), "fk", True),
    )
    assert (table.dropped_constraints, table.partitioned_by) == (("a",), ("day",))
    assert table.properties == {"delta.appendOnly": "false", "x": "true", "y": None}
    assert table.grants == {"a": ("SELECT",)}


def test_keys_follow_renames_and_drops(local):
    local.write(
        "t.sql",
        """
        USE main.s; CREATE TABLE t (a INT, PRIMARY KEY (a TIMESERIES));
        CREATE TABLE u (x INT PRIMARY KEY REFERENCES t (a));
        ALTER TABLE t RENAME COLUMN a TO id; ALTER TABLE u DROP PRIMARY KEY
        """,
    )
    parent, child = objects(local).values()
    assert (parent.primary_key.timeseries, parent.partitioned_by) == (("id",), None)
    assert child.constraints == (ForeignKey(("x",), "main.s.t", ("id",)),)
    assert child.dropped_constraints == ("u_pk",)


def test_a_rename_in_sql_keeps_the_values(local):
    local.write("t.sql", create := "CREATE TABLE main.s.t (id INT, q INT);")
    local.apply()
    local.insert("1, 7")
    local.write("t.sql", f"{create} ALTER TABLE main.s.t RENAME COLUMN q TO quantity")
    local.apply()
    assert (local.live().columns[1].name, local.rows()) == ("quantity", [(1, 7)])


def test_a_file_may_amend_what_another_defines(local):
    local.write("a.sql", "GRANT SELECT ON main.s.t TO x; GRANT USE SCHEMA ON SCHEMA main.s TO x")
    local.write("t.yml", "{table: main.s.t, columns: [{name: id, type: int}]}")
    grants = {key: relation.grants for key, relation in objects(local).items()}
    assert grants == {"main.s.t": {"x": ("SELECT",)}, "main.s": {"x": ("USE SCHEMA",)}}
    local.remove("t.yml")
    assert errors(local)[0].startswith("a.sql:1:1: no file defines the table main.s.t")


def test_the_output_of_show_create_table(local):
    properties = "'delta.minWriterVersion' = '7', 'delta.constraints.c' = 'id > 0'"
    local.write("t.sql", f"CREATE TABLE main.s.t (id INT) USING delta TBLPROPERTIES ({properties})")
    specs = specs_of(local)
    assert (specs.relations[0].properties, specs.relations[0].constraints) == (
        {},
        (Check("c", "id > 0"),),
    )
    assert "delta.minWriterVersion: not sent" in specs.warnings[0].message


def test_a_query_that_only_lists_columns(local):
    local.write("t.sql", "CREATE TABLE a.b.t AS SELECT CAST(NULL AS integer) AS id WHERE 1 = 0")
    assert [(c.name, c.type.name) for c in objects(local)["a.b.t"].columns] == [("id", "int")]


@pytest.mark.parametrize(
    ("query", "completed"),
    [
        ("SELECT * FROM t, o.u JOIN x.y.z", "SELECT * FROM main.s.t, main.o.u JOIN x.y.z"),
        (
            "WITH t AS (SELECT * FROM t), u AS (SELECT * FROM t) FROM u, `w` SELECT 1",
            "WITH t AS (SELECT * FROM main.s.t), u AS (SELECT * FROM t) "
            "FROM u, main.s.`w` SELECT 1",
        ),
        (
            "SELECT hide(upper('FROM t')), o.f(1), extract(day FROM d) FROM range(2)",
            "SELECT main.s.hide(upper('FROM t')), main.o.f(1), extract(day FROM d) FROM range(2)",
        ),
    ],
)
def test_short_names_in_a_query_are_completed(local, query, completed):
    local.configure(default_catalog="${catalog}", default_schema="s")
    local.write("f.sql", "CREATE FUNCTION hide(x STRING) RETURNS STRING RETURN '*'")
    local.write("v.yml", {"view": "v", "query": query})
    local.write("w.sql", f"CREATE VIEW o.view AS {query}")
    loaded = objects(local)
    assert loaded["main.s.v"].query == loaded["main.o.view"].query == completed


T = "CREATE TABLE a.b.t (id INT)"
REFUSALS = {
    "CREATE TABLE t (id INT)": "1:1: the name t does not say which catalog",
    "USE CATALOG @env; CREATE TABLE b.t (id INT)": "1:13: @env is a placeholder",
    "CREATE TABLE a.b.t AS SELECT 1 AS id": "1:20: CREATE TABLE … AS SELECT",
    "CREATE TABLE a.b.t AS SELECT CAST(NULL AS int) AS id": "CREATE TABLE … AS SELECT",
    "CREATE TABLE a.b.t DEEP CLONE a.b.u": "CREATE TABLE … CLONE",
    "CREATE TABLE a.b.t LOCATION '/x'": "lists no columns",
    "CREATE TABLE delta.`/x` (id INT)": "named only by its path",
    "CREATE EXTERNAL TABLE a.b.t (id INT)": "EXTERNAL needs a LOCATION",
    "CREATE TABLE a.b.t (id INT,)": "a comma before ')'",
    "CREATE TABLE a.b.t (id INT NULL NOT NULL)": "an earlier clause says something else",
    "CREATE TABLE a.b.t (id INT CHECK (id > 0))": "a name for each CHECK",
    "CREATE TABLE a.b.t (id INT REFERENCES a.b.u)": "a.b.u has no spec with a primary key",
    "CREATE TABLE a.b.t (id INT REFERENCES a.b.u (id) ON DELETE CASCADE)": "ON DELETE",
    "CREATE TABLE a.b.t (id INT REFERENCES a.b.u (id) MATCH FULL)": "MATCH FULL",
    f"{T} USING PARQUET": "USING PARQUET makes no Delta table",
    f"{T} STORED AS ORC": "STORED AS",
    f"{T} CLUSTERED BY (id) INTO 4 BUCKETS": "no buckets",
    f"{T} PARTITIONED BY (days(id))": "the transform days",
    f"{T} DEFAULT COLLATION UTF8_LCASE": "Write COLLATE UTF8_LCASE on each text column",
    f"{T} OPTIONS (password 'x')": "'password' in OPTIONS",
    f"{T} LOCATION '/x' WITH (CREDENTIAL c)": "CREDENTIAL",
    f"{T} COMMENT 'a' COMMENT 'b'": "an earlier clause",
    f"{T} ENGINE x": "1:29: expected the end of the statement",
    f"{T} COMMENT \u2018a\u2019": "typographic quote",
    f"{T} COMMENT '${{nope}}'": "1:38: the variable 'nope' is not defined",
    f"{T}; /* CREATE TABLE a.b.u (id INT)": "1:30: this comment is never closed",
    f"{T};\n{T}": "2:1: a.b.t already has a spec, at t.sql:1:1",
    f"{T}; INSERT INTO a.b.t VALUES (1)": "INSERT changes rows",
    f"DROP TABLE IF EXISTS a.b.t; {T}": "absent: true",
    f"{T}; ALTER TABLE a.b.t ADD COLUMN ID INT": "already has a column 'ID'",
    f"{T}; ALTER TABLE a.b.t ENABLE PREDICTIVE OPTIMIZATION": "ALTER … ENABLE PREDICTIVE",
    f"{T}{BREAK}-- MAGIC %python\n-- MAGIC x = 1": "5:1: a %python cell is not SQL",
    f"```sql\n{T}\n```": "Markdown code fence",
    f"BEGIN {T}; END": "BEGIN runs a script",
    "CREATE SCHEMA a.b WITH DBPROPERTIES (a = 'b')": "DBPROPERTIES",
    "CREATE CATALOG a USING SHARE p.s": "shared catalog",
    "CREATE WIDGET TEXT a DEFAULT 'b'": "a widget",
    "CREATE TEMP VIEW v AS SELECT 1": "temporary",
    "CREATE OR REFRESH STREAMING TABLE a.b.t": "pipeline",
    "CREATE EXTERNAL LOCATION a URL 'x'": "EXTERNAL LOCATION",
    "CREATE TABLE a.b.t (v ARRAY<INT>); ALTER TABLE a.b.t DROP COLUMN v.element": "and no field",
    "USE a.b; CREATE VIEW v AS SELECT * FROM IDENTIFIER('t')": "inside IDENTIFIER",
    "USE a.b; CREATE VIEW v AS TABLE t": "to complete the name t",
    f"{T} COMMENT 'a": "1:37: this ' is never closed",
    "CREATE TABLE a.b.t (id SERIAL)": "SERIAL is another database's type",
    "CREATE TABLE a.b.t (id INT, {more})": "{more} is a placeholder",
    "-- nothing": "holds no statement",
}


def test_what_cannot_be_kept_is_named(local):
    for sql, words in REFUSALS.items():
        local.write("t.sql", sql)
        assert words in errors(local)[0], sql


def test_keys_with_timeseries_and_unique_are_applied(site):
    key = "CONSTRAINT pk PRIMARY KEY (id, at TIMESERIES), CONSTRAINT uq UNIQUE (code)"
    site.write("t.sql", f"CREATE TABLE main.s.t (id INT, at TIMESTAMP, code STRING, {key})")
    site.apply()
    primary, unique = site.live().constraints
    assert (primary.timeseries, type(unique), unique.columns) == (("at",), UniqueKey, ("code",))


def test_damaged_scripts_give_errors_with_a_place(local):
    project, target, _ = local.opened()
    draw = random.Random(1)
    scripts = [re.findall(r"\w+|\s+|.", text) for text in (NOTEBOOK, HISTORY, *REFUSALS)]
    pieces = [piece for script in scripts for piece in script]
    for _ in range(600):
        script = list(draw.choice(scripts[: draw.choice((2, 99))]))
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(script))
            script[at : at + draw.randint(0, 3)] = draw.choices(pieces, k=draw.randint(1, 2))
        try:
            parse_specs("".join(script).encode(), local.root / "t.sql", project, target)
        except LelyError as error:
            assert all(problem.place for problem in error.problems), "".join(script)


def test_adopt_edits_one_object_among_several(local):
    text = (
        "USE main.s;\nCREATE TABLE t (id INT); -- first\n"
        "CREATE TABLE u (id INT);\nCOMMENT ON TABLE u IS 'Old';\n"
        "CREATE VIEW v AS SELECT id FROM t;\nALTER VIEW v SET TAGS ('a' = 'b')\n"
    )
    local.write("all.sql", text)
    local.apply()
    local.write(
        "all.sql",
        text.replace("Old", "New").replace("'b'", "'c'").replace("t (id INT", "t (id INT, n INT"),
    )
    local.apply()
    local.write("all.sql", text)
    adoption = api.adopt(*local.opened())
    adoption.write()
    assert (adoption.refused, local.plan().empty) == ({}, True)
    edited = (local.root / "tables/all.sql").read_text()
    assert "CREATE TABLE t (id INT, `n` int); -- first" in edited
    assert "CREATE VIEW v AS SELECT id FROM t;" in edited
