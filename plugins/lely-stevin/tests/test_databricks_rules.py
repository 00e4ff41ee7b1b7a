"""Where Databricks is stricter than one would think. The stand-in has the sources."""

import pytest
from stevin_kit.sites import column, having
from stevin_kit.sql_reader import SqlError
from stevin_kit.unity import USER

from lely.errors import LelyError
from stevin import api
from stevin.errors import BackendError

ID = column("id", "int")
KEY = column("id", "int", nullable=False)
HIDE = "CREATE FUNCTION main.s.hide(v STRING) RETURNS STRING RETURN '***'"
NOBODY = "CREATE FUNCTION main.s.nobody() RETURNS BOOLEAN RETURN FALSE"


@pytest.fixture
def given(warehouse):
    warehouse.sql("CREATE SCHEMA main.s")
    return lambda *statements: [warehouse.sql(sql) for sql in statements]


def stored(warehouse, name="t"):
    return warehouse.engine.objects[name if ":" in name else f"main.s.{name}"]


def imported(site):
    result = api.import_schema(*site.opened(), "main.s")
    return {path.stem: path.read_text() for path in result.written}, result.skipped


def assert_blocked(site, words, **options):
    site.warehouse.statements.clear()
    assert site.plan(**options).is_blocked
    with pytest.raises(LelyError, match=words):
        site.apply(allow_destructive=True, **options)
    assert site.warehouse.writes == []


def as_manager(warehouse, *statements):
    """A group owns the schema and what the statements make, and the caller has MANAGE."""
    rights = f"GRANT MANAGE, ALL PRIVILEGES ON SCHEMA main.s TO `{USER}`"
    warehouse.sql_as("platform", "CREATE SCHEMA main.s", rights, *statements)
    warehouse.demote("platform members")


def test_a_manager_sees_the_grants_that_information_schema_hides(remote, warehouse):
    as_manager(
        warehouse,
        "CREATE TABLE main.s.t (id INT)",
        "GRANT SELECT, MODIFY ON TABLE main.s.t TO analysts",
        "GRANT SELECT ON TABLE main.s.t TO interns",
    )
    warehouse.page_size = 1
    assert "interns" in [
        reader.principal for reader in api.access(remote.backend, "main.s.t").readers
    ]
    remote.table(
        ID, grants=[{"principal": "analysts", "privileges": ["select"]}], grants_complete=True
    )
    remote.apply()
    assert stored(warehouse).grants == {"analysts": ("SELECT",)}


def test_a_manager_keeps_the_grants_of_a_function_that_it_replaces(remote, warehouse):
    as_manager(warehouse, HIDE, "GRANT EXECUTE ON FUNCTION main.s.hide TO analysts")
    spec = {"function": "main.s.hide", "parameters": [column("v", "string")], "returns": "string"}
    remote.write("f.yml", spec | {"body": "'#'"})
    assert_blocked(remote, "a replace makes you its owner, and only a metastore admin")

    warehouse.demote("platform")
    remote.apply()
    function = stored(warehouse, "function:main.s.hide")
    assert (function.grants, function.owner) == ({"analysts": ("EXECUTE",)}, "platform")


def test_grants_that_cannot_be_read_are_not_taken_for_none(remote, warehouse):
    marked = "TBLPROPERTIES ('deltaplan.managed' = 'true')"
    warehouse.sql_as("platform", "CREATE SCHEMA main.s", f"CREATE TABLE main.s.t (id INT) {marked}")
    warehouse.sql(f"GRANT USE SCHEMA, SELECT ON SCHEMA main.s TO `{USER}`")
    warehouse.demote()
    remote.table(ID, grants=[{"principal": "a", "privileges": ["select"]}])
    assert_blocked(remote, "its grants cannot be read")
    remote.table(ID, grants_complete=True)
    with pytest.raises(BackendError, match="its grants cannot be read"):
        remote.plan()


def test_the_grants_of_others_tables_are_read_in_parallel(remote, warehouse):
    as_manager(warehouse, *(f"CREATE TABLE main.s.t{n} (id INT)" for n in range(12)))
    for n in range(12):
        remote.table(ID, name=f"t{n}", grants_complete=n < 10)
    remote.apply()
    warehouse.requests.clear()
    answer, at_once = warehouse.answer, []

    def slow(request):
        is_grants = "/permissions/" in request.path
        warehouse.latency = 0.05 * is_grants
        at_once.extend([warehouse._at_once] * is_grants)
        return answer(request)

    warehouse.answer = slow
    assert remote.plan().empty
    assert len(at_once) == 10  # two specs say nothing of grants
    assert max(at_once) > 0


def test_inherited_grants_are_not_fetched(remote, warehouse, given):
    given("CREATE TABLE main.s.t (id INT)", "GRANT SELECT ON CATALOG main TO everyone")
    remote.table(ID)
    remote.plan()
    (query,) = [sql for sql in warehouse.statements if "table_privileges" in sql]
    assert warehouse.sql(query) == [] != warehouse.sql(query.partition("WHERE")[0])


def test_the_platforms_properties_are_not_imported_compared_or_restated(remote, warehouse, given):
    statistics = "delta.workloadBasedColumns.optimizerStatistics"
    given(
        f"CREATE TABLE main.s.t (id INT) TBLPROPERTIES ('{statistics}' = '`id`', 'team' = 'a', "
        "'delta.writePartitionColumnsToParquet' = 'true', 'delta.nextYearsStatistics' = '1', "
        "'delta.inCommitTimestampEnablementVersion' = '3', 'delta.appendOnly' = 'false')"
    )
    specs, _ = imported(remote)
    assert "properties: {team: a, delta.appendOnly: 'false'}" in specs["t"]

    remote.remove("s/t.yml")
    remote.table(column("id", "string"), properties={statistics: "pinned by an earlier import"})
    remote.apply()
    assert not any(statistics in sql for sql in warehouse.writes)


def test_a_rewrite_keeps_timeseries_and_unique_keys(remote, warehouse, given):
    given(
        "CREATE TABLE main.s.t (id INT NOT NULL, at DATE NOT NULL, v INT, "
        "CONSTRAINT pk PRIMARY KEY (id, at TIMESERIES), CONSTRAINT uq UNIQUE (v) RELY)"
    )
    before = stored(warehouse).keys
    remote.table(KEY, column("at", "date", nullable=False), column("v", "string"))
    remote.apply()
    assert stored(warehouse).keys == before


def test_a_clause_that_a_rewrite_would_lose_blocks_the_table(remote, given):
    given("CREATE TABLE main.s.t (id INT) DEFAULT COLLATION UTF8_LCASE")
    remote.table(column("id", "string"))
    assert_blocked(remote, "DEFAULT COLLATION UTF8_LCASE")


def test_a_clause_that_is_new_to_us_blocks_the_table(remote, warehouse, given):
    given("CREATE TABLE main.s.t (id INT)")

    def extend(answer):
        row = answer["result"]["data_array"][0]
        row[0] += " EXPIRE AFTER 3 DAYS" * row[0].startswith("CREATE")

    warehouse.edit_result = extend
    remote.table(column("id", "string"))
    assert_blocked(remote, "found 'EXPIRE'")


def test_rare_types_and_collations_are_read(remote, warehouse, given):
    given(
        "CREATE TABLE main.s.t (wait INTERVAL DAY TO SECOND, age INTERVAL YEAR, "
        "shape GEOMETRY(ANY), name STRING COLLATE UTF8_LCASE)"
    )
    specs, _ = imported(remote)
    for text in ("interval day to second", "interval year", "geometry(ANY)", "UTF8_LCASE"):
        assert text in specs["t"]
    remote.apply()
    given("ALTER TABLE main.s.t ALTER COLUMN name TYPE STRING")
    assert not remote.plan().empty


@pytest.mark.parametrize("text", ["\\d+ in C:\\temp", "ends in \\", "it\\'s", "\\\\"])
def test_a_backslash_in_a_comment_is_read_as_it_is(remote, text):
    nested = {"struct": [column("a", "string", comment=text)]}
    default = column("d", "string", default="'a\\\\b'", comment="Next")
    remote.table(column("s", nested, comment=text), default, comment=text, properties={"p": text})
    remote.apply()
    assert remote.live().columns[0].comment == text


def test_a_doubled_quote_in_a_sql_spec_is_a_quote(remote, warehouse):
    remote.write("t.sql", "CREATE TABLE main.s.t (id INT) COMMENT 'It''s'")
    remote.apply()
    assert stored(warehouse).comment == "It's"


def test_a_redacted_property_of_a_view_is_read_in_full(remote, given):
    given("CREATE VIEW main.s.v TBLPROPERTIES ('docs_url' = 'https://wiki') AS SELECT 1 AS n")
    assert "docs_url: 'https://wiki'" in imported(remote)[0]["v"]
    remote.apply()


@pytest.mark.parametrize("protection", ["mask", "filter"])
@pytest.mark.parametrize("first", ["both", "check", "protection"])
def test_a_check_never_meets_a_mask_or_filter(remote, given, protection, first):
    def spec(has_check, is_protected):
        masked = {"mask": "main.s.hide"} if is_protected and protection == "mask" else {}
        more = {}
        if has_check:
            more["constraints"] = [{"check": {"name": "c", "expression": "id > 0"}}]
        if is_protected and protection == "filter":
            more["row_filter"] = {"function": "main.s.nobody"}
        remote.table(ID, column("v", "string", **masked), **more)

    given(HIDE, NOBODY)
    if first != "both":
        spec(first == "check", first == "protection")
        remote.apply()
    spec(True, True)
    assert_blocked(remote, "no check on a table with a mask or a row filter")


def test_a_rewrite_and_a_new_mask_go_in_one_plan(remote, warehouse, given):
    given(HIDE)
    remote.table(KEY, column("v", "int"))
    remote.apply()
    remote.insert("1, 2")
    remote.table(KEY, column("v", "string", mask="main.s.hide"))
    remote.apply()
    table = stored(warehouse)
    assert (table.columns[0].nullable, table.checks, table.protected) == (False, {}, True)


def test_a_table_that_was_left_with_our_check_gets_its_mask(remote, warehouse, given):
    given(
        HIDE,
        "CREATE TABLE main.s.t (id INT, v STRING)",
        "ALTER TABLE main.s.t ADD CONSTRAINT deltaplan_not_null CHECK (`id` IS NOT NULL)",
    )
    remote.table(KEY, *(column(name, "string", mask="main.s.hide") for name in "vw"))
    remote.apply()
    assert not stored(warehouse).columns[0].nullable


def test_a_mask_on_what_a_generated_column_reads_is_blocked(remote, given):
    given(HIDE)
    remote.table(column("v", "string", mask="main.s.hide"), column("n", "int", generated="len(v)"))
    assert_blocked(remote, "the generated column n reads it")


def test_a_rewrite_under_a_change_feed_and_column_mapping_is_blocked(remote, given):
    feed = {"delta.enableChangeDataFeed": "true"}
    remote.table(ID, column("v", "int"), properties=feed)
    remote.apply()
    remote.table(ID, column("w", "string", renamed_from="v"), properties=feed)
    assert_blocked(remote, "both column mapping and a change data feed")
    remote.table(ID, column("v", "string"), properties=feed)
    remote.apply()


def test_a_field_is_a_clustering_key(remote, warehouse):
    address = column("addr", "struct<city:string,zip:string>")
    for key, id_type in (("city", "int"), ("zip", "int"), ("zip", "string")):
        remote.table(column("id", id_type), address, cluster_by=[f"addr.{key}"])
        remote.apply()
        assert stored(warehouse).cluster_by == [("addr", key)]
    remote.table(column("id", "string"), address, column("a.b", "int"), cluster_by=["a.b"])
    remote.apply()
    assert stored(warehouse).cluster_by == [("a.b",)]


def test_a_ready_made_history_schema_needs_no_right_to_make_schemas(remote, warehouse):
    warehouse.sql_as("platform", "CREATE CATALOG ops", "CREATE SCHEMA ops.meta")
    warehouse.sql(f"GRANT USE SCHEMA, CREATE TABLE ON SCHEMA ops.meta TO `{USER}`")
    warehouse.demote()
    remote.configure(history_schema="ops.meta")
    remote.table(ID)
    remote.apply()
    assert [run["status"] for run in warehouse.engine.rows("ops.meta.runs")] == ["succeeded"]


MASKING = "COLUMN MASK main.s.hide TO `account users` {} FOR TABLES {} ON COLUMN c"
BY_TAG = "MATCH COLUMNS has_tag_value('pii', 'yes') AS c"
FILTERING = "ROW FILTER main.s.nobody TO `account users` {} FOR TABLES {}"
WORK = {
    "rewrite": [column("id", "string"), column("secret", "string")],
    "backfill": [ID, column("secret", "string"), column("n", "int", using="id + 1")],
    "copy": [ID, column("secret", "string"), column("n", "string", using="secret")],
}


@pytest.mark.parametrize(
    ("protection", "allowed"),
    [
        ("mask", {"backfill"}),
        (MASKING.format("", BY_TAG), {"backfill"}),
        (MASKING.format("EXCEPT deployers", BY_TAG), {"backfill", "rewrite"}),
        (MASKING.format("", "MATCH COLUMNS has_tag('other') AS c"), {*WORK}),
        (MASKING.format("", f"WHEN has_tag('other') {BY_TAG}"), {*WORK}),
        (MASKING.format("", f"WHEN has_tag('inherited') {BY_TAG}"), {"backfill"}),
        (FILTERING.format("", ""), set()),
        (FILTERING.format("", "WHEN 1 < 2"), set()),
        (FILTERING.format("EXCEPT deployers", ""), {*WORK}),
        ("TO `account users` GRANT EXECUTE FOR MODELS", {*WORK}),
    ],
)
def test_protection_blocks_only_the_work_that_it_can_corrupt(
    remote, warehouse, given, protection, allowed
):
    warehouse.engine.groups.add("deployers")
    given(HIDE, NOBODY, "ALTER SCHEMA main.s SET TAGS ('inherited' = '')")
    if protection != "mask":
        given(f"CREATE POLICY p ON CATALOG main {protection}")
    for name, columns in WORK.items():
        mask = " MASK main.s.hide" if protection == "mask" else ""
        given(
            f"CREATE TABLE main.s.{name} (id INT, secret STRING{mask})",
            f"ALTER TABLE main.s.{name} ALTER COLUMN secret SET TAGS ('pii' = 'yes')",
            f"INSERT INTO main.s.{name} VALUES (1, 'real')",
        )
        remote.table(*columns, name=name)
    blocked = {step.table.removeprefix("main.s.") for step in remote.plan().steps if step.blocked}
    assert WORK.keys() - blocked == allowed

    rows = {"rewrite": ("1", "real"), "backfill": (1, "real", 2), "copy": (1, "real", "real")}
    for name in allowed:
        remote.apply(select=[name])
        assert remote.rows(name) == [rows[name]]


def test_a_mask_that_gives_null_does_not_stand_in_the_way_of_not_null(remote, warehouse, given):
    having(remote, "string", "'real'")
    given(HIDE.replace("'***'", "NULL"), "ALTER TABLE main.s.t ALTER COLUMN v SET MASK main.s.hide")
    remote.table(ID, column("v", "string", nullable=False))
    remote.apply()
    assert not stored(warehouse).columns[1].nullable


def test_a_backup_of_a_table_under_a_policy_is_blocked_for_the_exempt_too(remote, given):
    exempting = MASKING.format(f"EXCEPT `{USER}`", "MATCH COLUMNS TRUE AS c")
    given(HIDE, f"CREATE POLICY p ON SCHEMA main.s {exempting}")
    having(remote, "string", "'a'")
    remote.table(ID)
    assert_blocked(remote, "the backup would show", clone=True)


@pytest.mark.parametrize("id_type", ["int", "string"])
def test_a_column_with_a_governed_tag_is_dropped(remote, warehouse, given, id_type):
    given("CREATE GOVERNED TAG pii")
    remote.table(ID, column("v", "string", tags={"pii": "yes"}))
    remote.apply()
    remote.table(column("id", id_type))
    remote.apply(allow_destructive=True)
    assert [c.name for c in stored(warehouse).columns] == ["id"]


def test_a_drop_that_fails_leaves_the_columns_tags(remote, warehouse):
    remote.table(ID, column("v", "int", tags={"pii": "yes"}))
    remote.apply()
    remote.table(ID)
    check = "ALTER TABLE main.s.t ADD CONSTRAINT c CHECK (v > 0)"
    warehouse.intercept = lambda sql: warehouse.sql(check) if "DROP COLUMNS" in sql else None
    with pytest.raises(BackendError, match="DEPENDENT_COLUMN_CHANGE"):
        remote.apply(allow_destructive=True)
    assert stored(warehouse).columns[1].tags == {"pii": "yes"}


def test_an_external_table_gets_a_deep_backup(remote, warehouse):
    remote.table(ID, column("v", "int"), location="s3://bucket/t")
    remote.apply()
    remote.insert("1, 2")
    remote.table(ID, location="s3://bucket/t")
    remote.apply(clone=True, allow_destructive=True)
    (backup,) = [name for name in warehouse.engine.objects if "backup" in name]
    assert warehouse.engine.rows(backup) == [{"id": 1, "v": 2}]


@pytest.mark.parametrize(("kind", "value", "rewrites"), [("int", "1", 0), ("timestamp", "NULL", 1)])
def test_partitions_become_clustering_in_place(remote, warehouse, kind, value, rewrites):
    having(remote, kind, value, partitioned_by=["v"])
    before = remote.rows()
    remote.table(ID, column("v", kind), cluster_by=["id"])
    remote.apply()
    assert sum("OR REPLACE" in sql for sql in warehouse.writes) == rewrites
    assert (stored(warehouse).partitioned_by, remote.rows()) == ([], before)


def test_a_view_goes_only_to_a_group_of_the_callers(remote, warehouse):
    remote.write("v.yml", {"view": "main.s.v", "query": "SELECT 1 AS n", "owner": "finance"})
    warehouse.demote()
    assert_blocked(remote, "only a metastore admin, or a member of finance")
    warehouse.demote("finance")
    remote.apply()
    assert stored(warehouse, "v").owner == "finance"


def test_a_replace_keeps_defaults_and_cannot_change_the_signature(remote, warehouse, given):
    given("CREATE FUNCTION main.s.f(n INT DEFAULT 7 COMMENT 'Days') RETURNS INT RETURN n")
    spec = {"function": "main.s.f", "returns": "int", "body": "n + 1"}
    remote.write("f.yml", spec | {"parameters": [column("n", "int")]})
    remote.apply()
    (parameter,) = stored(warehouse, "function:main.s.f").columns
    assert (parameter.default, parameter.comment) == ("7", "Days")

    remote.write("f.yml", spec | {"parameters": [column("n", "int", default=None)]})
    remote.apply()
    assert stored(warehouse, "function:main.s.f").columns[0].default is None
    remote.write("f.yml", spec | {"parameters": [column("n", "bigint")]})
    assert_blocked(remote, "one of other parameter types")


def test_a_key_names_its_columns_in_their_own_case(remote, warehouse, given):
    given("CREATE TABLE main.s.t (OrderId INT NOT NULL)")
    remote.table(
        column("orderid", "int", nullable=False), constraints=[{"primary_key": ["ORDERID"]}]
    )
    link = {"columns": ["ID"], "references": "main.s.t", "referenced_columns": ["orderid"]}
    remote.table(ID, name="u", constraints=[{"foreign_key": link}])
    remote.apply()
    assert stored(warehouse).keys[0].columns == ["OrderId"]
    assert stored(warehouse, "u").keys[0].referenced_columns == ["OrderId"]


def test_two_keys_of_one_name_in_a_schema_are_blocked(remote):
    for name in "tu":
        remote.table(
            KEY, name=name, constraints=[{"primary_key": {"columns": ["id"], "name": "pk"}}]
        )
    assert_blocked(remote, "has a key named pk too")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"tags": {"a.b": "c"}}, r"no '\.' in the key"),
        ({"tags": {"a=b": "c"}}, "no '=' in the key"),
        ({"tags": {"a": "x" * 257}}, "at most 256 characters"),
        ({"tags": {"class.tier": "tin"}}, "allows only gold"),
        ({"properties": {"owner": "me"}}, "reserves the property owner"),
        ({"properties": {"delta.dataSkippingStatsColumns": "gone"}}, "names gone"),
    ],
)
def test_tags_and_properties_that_databricks_refuses_are_blocked(remote, given, keys, words):
    given("CREATE GOVERNED TAG `class.tier` VALUES ('gold')")
    remote.table(ID, **keys)
    assert_blocked(remote, words)
    remote.table(ID, tags={"class.tier": "gold", "a": "x" * 256})
    remote.apply()


def test_properties_that_delta_respells_settle(remote, warehouse):
    properties = {"delta.enablechangedatafeed": "true", "delta.dataSkippingStatsColumns": "id,v"}
    remote.table(ID, column("v", "int"), properties=properties)
    remote.apply()
    remote.table(ID, column("w", "int", renamed_from="v"), properties=properties)
    remote.apply()
    assert stored(warehouse).properties["delta.dataSkippingStatsColumns"] == "id,w"


def test_a_privilege_that_is_new_to_us_is_imported(remote, warehouse, given):
    given("CREATE TABLE main.s.t (id INT)", "GRANT READ FEATURE ON SCHEMA main.s TO a")
    table = stored(warehouse).copy()
    table.grants = {"a": ("READ METADATA", "TRAIN AGENT")}
    warehouse.engine.put(table)
    specs, skipped = imported(remote)
    assert ("TRAIN AGENT" in specs["t"], "READ FEATURE" in specs["_schema"]) == (True, True)
    assert not skipped


@pytest.mark.parametrize("name", ["selct", "read volume", "select on table x to y", "a;b"])
def test_a_misspelt_or_misplaced_privilege_is_an_error(remote, name):
    remote.table(ID, grants=[{"principal": "a", "privileges": [name]}])
    with pytest.raises(LelyError, match="is no privilege on a table"):
        remote.plan()


def test_a_view_is_commented_as_a_view(remote, warehouse, given):
    given("CREATE VIEW main.s.v AS SELECT 1 AS n")
    with pytest.raises(SqlError, match="EXPECT_TABLE_NOT_VIEW"):
        given("COMMENT ON TABLE main.s.v IS 'x'")
    remote.write("v.yml", {"view": "main.s.v", "query": "SELECT 1 AS n", "comment": "One"})
    remote.apply()
    assert stored(warehouse, "v").comment == "One"


def test_a_schema_that_may_not_be_listed_stops_only_what_is_in_it(remote, warehouse):
    warehouse.sql_as("platform", "CREATE SCHEMA main.s", "CREATE TABLE main.s.t (id INT)")
    warehouse.demote()
    remote.write("s.yml", {"schema": "main.s"})
    assert remote.plan().empty
    remote.write("s.yml", {"schema": "main.s", "absent": True})
    assert_blocked(remote, "its tables cannot be listed")
    remote.remove("s.yml")
    remote.table(ID)
    with pytest.raises(BackendError, match=r"the tables of main\.s cannot be listed"):
        remote.plan()


def test_the_legacy_metastore_is_named(remote):
    remote.write("t.yml", {"table": "hive_metastore.s.t", "columns": [ID]})
    with pytest.raises(BackendError, match="Unity Catalog only"):
        remote.plan()
