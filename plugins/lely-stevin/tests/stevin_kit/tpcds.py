"""Changes to the TPC-DS tables, with Spark's analyser as the judge of what they break.

The queries are those that pysail ships. The tables are worked out from them: a column's prefix
gives its table, and its name gives its type.

`python -m stevin_kit.tpcds 500` measures that many changes against LELY_TEST_SPARK.
"""

import logging
import os
import random
import re
import sys
from collections import Counter, defaultdict
from importlib.metadata import distribution

from stevin.model.parsing import parse_type
from stevin.model.readers import Reader
from stevin.model.relations import Table
from stevin.model.types import Column
from stevin.planning.impact.reach import impacts_of

SCHEMA = "main.tpcds"
TABLES = {
    **{"ss": "store_sales", "sr": "store_returns", "cs": "catalog_sales", "cr": "catalog_returns"},
    **{"ws": "web_sales", "wr": "web_returns", "inv": "inventory", "s": "store", "i": "item"},
    **{"cc": "call_center", "cp": "catalog_page", "web": "web_site", "wp": "web_page"},
    **{"w": "warehouse", "c": "customer", "ca": "customer_address", "d": "date_dim"},
    **{"cd": "customer_demographics", "hd": "household_demographics", "ib": "income_band"},
    **{"p": "promotion", "r": "reason", "sm": "ship_mode", "t": "time_dim"},
}
TYPES = {
    "int": r"_sk$|quantity|_number$|_count$|year$|_seq$|_.oy$|_do[mw]$|^t_|bound$|_day$|_month$"
    r"|(brand|class|category|manufact|manager|market|company)_id$|_ft$|employees|estimate",
    "decimal(7,2)": r"price|cost|amt|amount|profit|paid|loss|tax|fee|cash|charge|credit$|offset",
    "date": r"_date$",
    "string": "",
}
OTHER_TYPES = ("bigint", "string", "date", "double", "boolean")


def read_queries():
    folder = distribution("pysail").locate_file("pysail/data/tpcds/queries")
    return {
        f"{file.stem}_{number}": text
        for file in sorted(folder.glob("*.sql"))
        for number, text in enumerate(re.sub("--.*", "", file.read_text()).split(";"))
        if text.strip()
    }


def tables_of(queries):
    """Each table's columns and their types. A name that a query makes up is no column."""
    tables = defaultdict(dict)
    for text in map(str.lower, queries.values()):
        words = Counter(re.findall(r"\b[a-z]+_\w+", text))
        made_up = set(re.findall(r"(?:\bas|\)|\b[a-z]+_\w+)\s+([a-z]+_\w+)", text))
        for word in sorted(words.keys() - made_up - set(TABLES.values())):
            if table := TABLES.get(word.partition("_")[0]):
                tables[table][word] = next(t for t, rule in TYPES.items() if re.search(rule, word))
    return tables


def draw_change(draw, tables):
    """The kind of change, its table, the word that it is about, and the table's new columns."""
    table, column = draw.choice([(table, column) for table in tables for column in tables[table]])
    kind = draw.choices(["rename", "drop", "retype", "drop table"], [39, 30, 30, 1])[0]
    columns = tables[table]
    if kind == "drop table":
        return kind, table, table, None
    if kind == "rename":
        columns = {f"{name}_2" if name == column else name: t for name, t in columns.items()}
    elif kind == "drop":
        columns = {name: type_ for name, type_ in columns.items() if name != column}
    else:
        columns = {**columns, column: draw.choice([t for t in OTHER_TYPES if t != columns[column]])}
    return kind, table, column, columns


def define(spark, table, columns):
    if columns is None:
        spark.catalog.dropTempView(table)
    else:
        nulls = ", ".join(f"CAST(NULL AS {type_}) AS {name}" for name, type_ in columns.items())
        spark.sql(f"CREATE OR REPLACE TEMPORARY VIEW {table} AS SELECT {nulls}")


def analysed(spark, query):
    """The query's columns, or None if Spark refuses it."""
    from pyspark.errors import AnalysisException

    try:
        return spark.sql(query).schema.simpleString()
    except AnalysisException:
        return None


def model(name, columns):
    return Table(
        name=f"{SCHEMA}.{name}", columns=tuple(Column(c, parse_type(t)) for c, t in columns.items())
    )


def reported(tables, table, columns, queries):
    """What stevin says of each query."""
    before = {f"{SCHEMA}.{name}": model(name, old) for name, old in tables.items()}
    key = f"{SCHEMA}.{table}"
    after = {**before, key: model(table, columns or {})}
    if columns is None:
        del after[key]
    readers = [
        Reader(key=name, name=name, kind="query", schema=SCHEMA, old_sql=text, sql=text)
        for name, text in queries.items()
    ]
    impacts = impacts_of([key], before, after, readers)
    return {impact.reader: impact.effect for impact in impacts.by_cause[key]} if impacts else {}


def naming(word, queries):
    return [name for name, text in queries.items() if re.search(rf"\b{word}\b", text, re.I)]


def judged(spark, changes, seed, most_queries=None):
    """For each change and query: the kind of change, what Spark finds, what stevin says, where.

    A change is tried on the queries that name its column, and on two more that read its table.
    """
    draw, queries = random.Random(seed), read_queries()
    tables, originals = tables_of(queries), {}
    for table, columns in tables.items():
        define(spark, table, columns)
    for _ in range(changes):
        kind, table, word, columns = draw_change(draw, tables)
        names = naming(word, queries)[:most_queries]
        others = sorted(set(naming(table, queries)) - set(names))
        names += draw.sample(others, min(2, len(others)))
        originals |= {n: analysed(spark, queries[n]) for n in names if n not in originals}
        tried = {name: queries[name] for name in names if originals[name]}
        effects = reported(tables, table, columns, tried)
        define(spark, table, columns)
        for name, text in tried.items():
            now = analysed(spark, text)
            truth = "breaks" if now is None else "same" if now == originals[name] else "differs"
            yield kind, truth, effects.get(name, "nothing"), f"{table}.{word} in {name}"
        define(spark, table, tables[table])


def is_missed(kind, truth, effect):
    """A new type is not checked against its operators, so any report of that break counts."""
    if truth == "breaks" and kind != "retype":
        return effect != "breaks"
    return truth != "same" and effect == "nothing"


def is_false_alarm(kind, truth, effect):
    """That a query uses a column of another type is true, even if Spark still accepts it."""
    if effect == "breaks":
        return truth != "breaks"
    return (
        truth == "same" and effect != "nothing" and (kind, effect) != ("retype", "may be affected")
    )


if __name__ == "__main__":
    from pyspark.sql.connect.session import SparkSession

    session = SparkSession.builder.remote(os.environ["LELY_TEST_SPARK"]).create()
    logging.disable(logging.ERROR)  # pyspark logs each refused query with its JVM stack
    tally = Counter()
    for *outcome, where in judged(session, int(sys.argv[1]), seed=500):
        tally[tuple(outcome)] += 1
        if is_missed(*outcome) or is_false_alarm(*outcome):
            print("missed" if is_missed(*outcome) else "false alarm", *outcome, where, flush=True)
    print("| Change | Spark | stevin | Queries |\n|---|---|---|--:|")
    for outcome, number in sorted(tally.items()):
        print(f"| {' | '.join(outcome)} | {number:,} |", flush=True)
    session.stop()
