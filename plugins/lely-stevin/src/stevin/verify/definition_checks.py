"""How each assumption about views and functions is tried. probes.py says what is assumed."""

from msgspec.structs import replace

from stevin.model import MaterializedView, MetricView, View
from stevin.model import operations as op
from stevin.model.sqltext import full_name
from stevin.model.types import Mask
from stevin.planning.definitions import is_redefined
from stevin.verify.runner import Scratch, expect

_GRANT = "GRANT SELECT ON TABLE {t} TO {who}"


def listed_view(scratch: Scratch) -> None:
    query = f"SELECT '{'long  text ' * 2000}' AS a"
    scratch.given("CREATE VIEW {t} (b COMMENT 'Renamed') WITH SCHEMA BINDING AS " + query)
    listed, view = scratch.listed().relation, scratch.exact()
    expect("the query is whole", isinstance(listed, View) and listed.query == query, True)
    expect("the column list", (view.column_names, view.columns[0].comment), (("b",), "Renamed"))
    expect("the binding", view.schema_binding, "binding")
    expect("it has a catalog", bool(view.default_catalog), True)


def alter_view(scratch: Scratch) -> None:
    scratch.given(
        "CREATE TABLE {u} (n INT)",
        "CREATE VIEW {t} (n COMMENT 'Kept') WITH SCHEMA BINDING TBLPROPERTIES ('url' = 'b') "
        "AS SELECT 1 AS n",
        "ALTER VIEW {t} SET TAGS ('probe' = 'view')",
        "ALTER TABLE {t} ALTER COLUMN n SET TAGS ('probe' = 'column')",
        _GRANT,
    )
    catalog, schema, table = scratch.name("u").split(".")
    view = replace(
        scratch.exact(),
        query=f"SELECT n FROM {table}",
        default_catalog=catalog,
        default_schema=schema,
    )
    scratch.takes(view, op.Redefine(view))
    scratch.takes(view, op.SetComment("New"))
    after = scratch.exact()
    for name in ("grants", "tags", "columns", "schema_binding", "default_catalog"):
        expect(f"its {name}", getattr(after, name), getattr(view, name))
    expect("its property and comment", (after.properties.get("url"), after.comment), ("b", "New"))


def scripts(scratch: Scratch) -> None:
    scratch.works(
        "BEGIN\n  CREATE FUNCTION {f}() RETURNS INT RETURN 1;\n"
        "  GRANT EXECUTE ON FUNCTION {f} TO {who};\nEND"
    )
    expect("the grant is made", bool(scratch.function().grants), True)


def function_traits(scratch: Scratch) -> None:
    scratch.given(
        "CREATE FUNCTION {f}(n INT DEFAULT 7 COMMENT 'In') RETURNS TABLE (m INT COMMENT 'Out') "
        "NOT DETERMINISTIC READS SQL DATA RETURN SELECT n AS m"
    )
    function = scratch.function()
    expect("the parameter", [(p.default, p.comment) for p in function.parameters], [("7", "In")])
    expect("the result", function.returns.text, "struct<m:int comment 'Out'>")
    expect("the traits", (function.deterministic, function.data_access), (False, "reads_sql_data"))


def metric_view(scratch: Scratch) -> None:
    scratch.given("CREATE TABLE {u} (k STRING, n INT)")
    definition = (
        f"version: 1.1\nsource: {scratch.name('u')}\n"
        "dimensions:\n  - name: k\n    expr: k\nmeasures:\n  - name: total\n    expr: SUM(n)"
    )
    view = MetricView(name=scratch.name(), query=definition, properties={"a": "b"})
    scratch.takes(view, op.Create(view))
    view = replace(view, query=definition.replace("SUM", "MAX"))
    for operation in (op.Redefine(view), op.SetComment("New"), op.SetTags("k", {"probe": "k"})):
        scratch.takes(view, operation)
    live = scratch.exact()
    expect("it reads back as another definition", is_redefined(view, live), False)
    expect("its property and comment", (live.properties.get("a"), live.comment), ("b", "New"))
    expect("its column's tags", live.columns[0].tags, {"probe": "k"})


def materialized_view(scratch: Scratch) -> None:
    scratch.given(
        "CREATE TABLE {u} (v STRING)", "CREATE FUNCTION {f}(v STRING) RETURNS STRING RETURN v"
    )
    query = f"SELECT v FROM {full_name(scratch.name('u'))}"
    view = MaterializedView(name=scratch.name(), query=query, schedule="EVERY 8 WEEKS")
    operations: list[op.Operation] = [
        op.Create(view),
        op.SetComment("New"),
        op.SetColumnComments(((("v",), "Value"),)),
        op.SetMask("v", Mask(scratch.name("f"))),
        op.Grant(scratch.principal, ("SELECT",)),
    ]
    for operation in operations:
        scratch.takes(view, operation)
    before = scratch.exact()
    expect("its query and schedule", (before.query, before.schedule), (query, view.schedule))
    replacement = replace(before, query=f"{query} WHERE v <> ''", properties={"a": "b"})
    scratch.takes(view, op.Redefine(replacement))
    after = scratch.exact()
    for name in ("query", "schedule", "comment", "columns", "grants"):
        expect(f"its {name} after a replace", getattr(after, name), getattr(replacement, name))
