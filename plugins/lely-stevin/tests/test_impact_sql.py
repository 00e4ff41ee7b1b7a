"""What a change to a table does to a query. Spark's analyser checks each expected answer."""

import pytest
from stevin_kit import tpcds

from stevin.model.readers import Reader
from stevin.planning.impact.analysis import Analysis

ADDRESS = "struct<city:string,zip:string>"
TABLES = {
    "t": {
        **{"id": "int", "amount": "int", "note": "string", "a": ADDRESS},
        **{"items": "array<struct<sku:string,n:int>>", "m": f"map<string,{ADDRESS}>"},
    },
    "u": {"id": "int", "note": "string", "w": "int"},
}
#: Each change: the columns that it sets, where None drops one.
CHANGES = {
    "amount": {"amount": None, "total": "int"},
    "note": {"note": None},
    "retype": {"amount": "bigint"},
    "flatten": {"a": "string"},
    "zip": {"a": "struct<city:string,code:string>"},
    "sku": {"items": "array<struct<code:string,n:int>>"},
    "map zip": {"m": "map<string,struct<city:string>>"},
    "to w": {"amount": None, "w": "int"},
}
BREAKS, OUTPUT, MAYBE = "breaks", "output changes", "may be affected"
CASES = [
    ("amount", "SELECT amount FROM t", BREAKS),
    ("amount", "SELECT `AMOUNT` FROM T", BREAKS),
    ("amount", "SELECT id FROM t", None),
    ("amount", "SELECT 'amount', w AS amount FROM u, t -- amount", None),
    ("amount", "SELECT id FROM t ORDER BY amount", BREAKS),
    ("amount", "SELECT id FROM t GROUP BY id HAVING sum(amount) > 1", BREAKS),
    ("amount", "SELECT rank() OVER w FROM t WINDOW w AS (ORDER BY amount)", BREAKS),
    ("amount", "SELECT sum(amount) AS amount FROM t", BREAKS),
    ("amount", "SELECT amount + 1 AS x, x * 2 AS y FROM t", BREAKS),
    ("amount", "SELECT * FROM t", OUTPUT),
    ("amount", "SELECT * EXCEPT (amount) FROM t", BREAKS),
    ("amount", "SELECT * EXCEPT (note) FROM t", OUTPUT),
    ("amount", "SELECT count(*) FROM t", None),
    ("amount", "WITH c AS (SELECT * FROM t) SELECT id FROM c", None),
    ("amount", "WITH c AS (SELECT * FROM t), d AS (SELECT * FROM c) SELECT amount FROM d", BREAKS),
    ("amount", "WITH t AS (SELECT 1 AS amount) SELECT amount FROM t", None),
    ("amount", "SELECT x.amount FROM (SELECT * FROM t) x", BREAKS),
    ("amount", "SELECT (SELECT max(amount) FROM t) FROM u", BREAKS),
    ("amount", "SELECT w FROM u WHERE EXISTS (SELECT * FROM t WHERE t.id = u.id)", None),
    ("amount", "SELECT id FROM t WHERE EXISTS (SELECT 1 FROM u WHERE w = amount)", BREAKS),
    ("amount", "SELECT w FROM u LEFT SEMI JOIN t ON t.amount = u.w", BREAKS),
    ("amount", "SELECT w FROM u LEFT ANTI JOIN t ON t.id = u.id", None),
    ("amount", "SELECT x FROM t, LATERAL (SELECT amount + 1 AS x)", BREAKS),
    ("amount", "SELECT amount FROM IDENTIFIER('t')", BREAKS),
    ("amount", "SELECT IDENTIFIER('amount') FROM t", BREAKS),
    ("amount", "SELECT id FROM IDENTIFIER('t' || '')", MAYBE),
    ("amount", "SELECT to_json(struct(*)) FROM t", MAYBE),
    ("amount", "SELECT * FROM t PIVOT (sum(amount) FOR note IN ('a'))", BREAKS),
    ("amount", "(SELECT amount FROM t) UNION (SELECT w FROM u) ORDER BY amount", BREAKS),
    ("to w", "SELECT w FROM t JOIN u ON t.id = u.id", BREAKS),
    ("note", "SELECT w FROM t JOIN u USING (note)", BREAKS),
    ("note", "SELECT w FROM t NATURAL JOIN u", MAYBE),
    ("note", "SELECT w FROM u WHERE EXISTS (SELECT 1 FROM t WHERE note = 'x')", MAYBE),
    ("note", "SELECT count(*) FROM (SELECT DISTINCT * FROM (SELECT * EXCEPT (m) FROM t))", MAYBE),
    ("note", "SELECT * FROM t UNION ALL SELECT 1, 2, NULL, NULL, NULL, NULL", BREAKS),
    ("note", "SELECT b FROM t AS x(a, b, c, d, e, f)", BREAKS),
    ("retype", "SELECT amount FROM t", OUTPUT),
    ("retype", "SELECT id FROM t WHERE amount > 0", MAYBE),
    ("retype", "SELECT id FROM (SELECT * FROM t)", None),
    ("flatten", "SELECT a.city FROM t", BREAKS),
    ("zip", "SELECT a.zip FROM t", BREAKS),
    ("zip", "SELECT t.a.zip FROM t", BREAKS),
    ("zip", "SELECT a['zip'] FROM t", BREAKS),
    ("zip", "SELECT a.city FROM t", None),
    ("zip", "SELECT a FROM t", OUTPUT),
    ("zip", "SELECT a.* FROM t", OUTPUT),
    ("zip", "SELECT zip FROM (SELECT t.a.* FROM t)", BREAKS),
    ("zip", "SELECT city FROM (SELECT a.* FROM t)", None),
    ("zip", "SELECT b.zip FROM (SELECT a AS b FROM t)", BREAKS),
    ("zip", "SELECT to_json(a) AS j FROM t", MAYBE),
    ("sku", "SELECT items.sku FROM t", BREAKS),
    ("sku", "SELECT items[0].sku FROM t", BREAKS),
    ("sku", "SELECT items[0].n, items.n[1] FROM t", None),
    ("sku", "SELECT transform(items, x -> x.sku) FROM t", BREAKS),
    ("sku", "SELECT size(filter(items, x -> x.sku = 'a')) FROM t", BREAKS),
    ("sku", "SELECT exists(items, x -> x.sku = 'a') FROM t", BREAKS),
    ("sku", "SELECT i.sku FROM t LATERAL VIEW explode(items) e AS i", BREAKS),
    ("sku", "SELECT i.n FROM t LATERAL VIEW explode(items) e AS i", None),
    ("sku", "SELECT i.sku FROM (SELECT explode(items) AS i FROM t)", BREAKS),
    ("map zip", "SELECT m['k'].zip FROM t", BREAKS),
    ("map zip", "SELECT m.k.zip FROM t", BREAKS),
    ("map zip", "SELECT m['k'].city FROM t", None),
]
#: Spark accepts each of these, so `validate` must too.
VALID = [
    "SELECT current_user, current_date, current_timestamp(), user FROM t",
    "SELECT dateadd(DAY, 1, current_date), timestampdiff(HOUR, now(), now()) FROM t",
    "SELECT id AS k, count(*) AS n FROM t GROUP BY k HAVING n > 1 ORDER BY n, k",
    "SELECT id, max(amount) FROM t GROUP BY ALL ORDER BY ALL",
    "SELECT id, grouping_id() FROM t GROUP BY CUBE (id)",
    "SELECT key, value.city FROM (SELECT explode(m) FROM t)",
    "SELECT sku FROM (SELECT inline(items) FROM t)",
    "SELECT col.sku FROM t LATERAL VIEW explode(items) e",
    "SELECT k, v.zip FROM t LATERAL VIEW OUTER explode(m) e AS k, v",
    "SELECT p, i.sku FROM t LATERAL VIEW posexplode(items) e AS p, i",
    "SELECT sku FROM t LATERAL VIEW inline(items) e",
    "SELECT e.col.sku FROM t, LATERAL explode(items) e",
    "SELECT k FROM (SELECT explode(m) AS (k, v) FROM t)",
    "SELECT aggregate(items, 0, (acc, x) -> acc + x.n), map_filter(m, (k, v) -> v.zip = k) FROM t",
    "SELECT transform(items, (id, i) -> id.n + i) FROM t",
    "SELECT x, col1 FROM (VALUES (1)) v(x), (VALUES (2)), t",
    "SELECT r.id, amount FROM range(3) r, t",
    "SELECT /*+ BROADCAST(u) */ id, note, w FROM t JOIN u USING (id, note)",
    "SELECT id, u.id FROM t FULL JOIN u USING (id)",
    "SELECT id FROM t LEFT SEMI JOIN u ON t.id = u.id WHERE note > ''",
    "SELECT x FROM (SELECT note, amount FROM t) PIVOT (sum(amount) FOR note IN ('a' AS x))",
    "SELECT k, v FROM u UNPIVOT (v FOR k IN (id, w))",
    "WITH RECURSIVE r(n) AS (SELECT id FROM t UNION ALL SELECT n + 1 FROM r WHERE n < 3) FROM r",
    "SELECT id FROM t TABLESAMPLE (10 PERCENT) DISTRIBUTE BY id SORT BY amount",
    "SELECT named_struct('x', id).x, struct(id AS y).y, parse_json(note):k::int FROM t",
    "SELECT CAST(NULL AS struct<q:int>).q, extract(YEAR FROM now()), INTERVAL 1 DAY FROM t",
    "SELECT t.id FROM (t JOIN u ON t.id = u.id)",
    "SELECT mask(note, upperChar => 'x') FROM t",
    "SELECT id AS a FROM t WHERE a.zip = '' ORDER BY a",
    "SELECT t.id FROM t, u ORDER BY id",
    "SELECT count(*) AS n FROM t GROUP BY id WITH ROLLUP HAVING max(amount) > n",
    "FROM t |> WHERE amount > 1 |> SELECT id",
]


def changed(change):
    return {name: kind for name, kind in {**TABLES["t"], **CHANGES[change]}.items() if kind}


@pytest.mark.parametrize(("change", "query", "effect"), CASES)
def test_what_a_change_does_to_a_query(change, query, effect):
    assert tpcds.reported(TABLES, "t", changed(change), {"q": query}).get("q") == effect


@pytest.mark.parametrize(
    ("query", "effect"),
    [
        ("SELECT amount FROM t JOIN elsewhere e ON e.k = t.id", BREAKS),
        ("SELECT k FROM t JOIN elsewhere e ON e.k = t.id", None),
        ("SELECT * FROM t JOIN elsewhere e ON e.k = t.id", MAYBE),
        ("SELECT main.tpcds.t.amount FROM main.tpcds.t", BREAKS),
        ("SELECT tpcds.t.a.zip FROM main.tpcds.t", None),
        ("SELECT amount FROM main.bronze.t", None),
        ("SELECT amount FROM table_changes('main.tpcds.t', 1)", MAYBE),
        ("SELECT amount FROM STREAM(main.tpcds.t)", BREAKS),
        ("SELECT id FROM main.tpcds.t WHAT IS THIS", MAYBE),
        ("SELECT id FROM main.tpcds.t WHERE note = 'open", MAYBE),
        (f"SELECT {'(' * 2000}id{')' * 2000} FROM t", MAYBE),
    ],
)
def test_full_names_unknown_tables_and_sql_that_cannot_be_read(query, effect):
    assert tpcds.reported(TABLES, "t", changed("amount"), {"q": query}).get("q") == effect


def errors_in(query, tables):
    relations = {table.key: table for table in map(tpcds.model, tables, tables.values())}
    reader = Reader(key="q", name="q", kind="view", schema=tpcds.SCHEMA, sql=query)
    analysis = Analysis(relations, relations, [reader])
    for key in analysis.in_order(["q"]):
        analysis.load(key)
    assert analysis.query(reader, query)
    return analysis.bind(reader, query, analysis.new_columns).errors


@pytest.mark.parametrize("query", [*VALID, *dict.fromkeys(query for _, query, _ in CASES)])
def test_a_valid_query_has_no_error(query):
    assert errors_in(query, TABLES) == set()


def test_spark_agrees_with_each_case(spark):
    for table, columns in TABLES.items():
        tpcds.define(spark, table, columns)
    queries = [*VALID, *(query for _, query, _ in CASES)]
    originals = {query: tpcds.analysed(spark, query) for query in queries}
    assert [query for query in queries if not originals[query]] == []
    for change in CHANGES:
        tpcds.define(spark, "t", changed(change))
        for _, query, effect in (case for case in CASES if case[0] == change):
            now = tpcds.analysed(spark, query)
            assert (now is None) == (effect == BREAKS), query
            assert effect in (BREAKS, MAYBE) or (now != originals[query]) == (effect == OUTPUT), (
                query
            )


def test_a_sample_of_changes_to_tpc_ds(spark):
    outcomes = list(tpcds.judged(spark, changes=20, seed=1, most_queries=3))
    assert sum(truth == "breaks" for _, truth, _, _ in outcomes) > 10
    assert [one for one in outcomes if tpcds.is_missed(*one[:3])] == []
    assert [one for one in outcomes if tpcds.is_false_alarm(*one[:3])] == []
