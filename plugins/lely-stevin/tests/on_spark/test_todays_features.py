"""Spark makes a table with a feature, the lakehouse changes it, and Spark reads and writes it."""

import pytest
import yaml

from stevin import api

pytestmark = pytest.mark.servers


def properties(**values):
    return "TBLPROPERTIES (" + ", ".join(f"'delta.{k}' = '{v}'" for k, v in values.items()) + ")"


class SparkTable:
    """`id int, v string` and perhaps more, with two rows, imported into the site."""

    def __init__(self, spark, site, clause="", more=""):
        self.spark, self.site, self.name = spark, site, f"delta.`{site.folder()}`"
        self.sql(f"CREATE TABLE {{}} (id int, v string{more}) USING delta {clause}")
        self.sql("INSERT INTO {} (id, v) VALUES (1, 'a'), (2, 'b')")

    def sql(self, text):
        return [tuple(row) for row in self.spark.sql(text.replace("{}", self.name)).collect()]

    def imported(self):
        assert api.import_schema(*self.site.opened(), "main.s").skipped == {}
        file = self.site.root / "tables/s/t.yml"
        self.spec = yaml.safe_load(file.read_text(encoding="utf-8"))
        file.unlink()
        self.columns = {column["name"]: column for column in self.spec["columns"]}
        return self

    def plan(self):
        self.site.write("t.yml", self.spec)
        return self.site.plan()

    def apply(self):
        return self.site.apply(self.plan(), allow_destructive=True)

    def detail(self):
        return self.spark.sql(f"DESCRIBE DETAIL {self.name}").collect()[0]


#: The clause, more columns, and the name under which a rewrite is refused.
FEATURES = {
    "clustering": ("CLUSTER BY (v)", "", "liquid clustering"),
    "row tracking": (properties(enableRowTracking="true"), "", "row tracking"),
    "timestamps": (properties(enableInCommitTimestamps="true"), "", "in-commit timestamps"),
    "widening": (properties(enableTypeWidening="true"), "", "type widening"),
    "defaults": (
        "TBLPROPERTIES ('delta.feature.allowColumnDefaults' = 'supported')",
        ", d int DEFAULT 5",
        "column defaults",
    ),
    "identity": ("", ", n bigint GENERATED ALWAYS AS IDENTITY", "identity columns"),
    "v2 checkpoints": (properties(checkpointPolicy="v2", checkpointInterval=1), "", None),
    "variant": ("", ", j variant, c varchar(3)", None),
    "deletion vectors": (properties(enableDeletionVectors="true"), "", None),
}


@pytest.mark.parametrize("feature", FEATURES)
def test_spark_goes_on_after_a_change_of_definition(spark, local, feature):
    clause, more, refused = FEATURES[feature]
    table = SparkTable(spark, local, clause, more)
    if feature == "variant":
        table.sql("UPDATE {} SET j = parse_json('[1, {\"k\": 2.5}]') WHERE id = 1")
    if feature == "deletion vectors":
        table.sql("INSERT INTO {} SELECT /*+ COALESCE(1) */ * FROM VALUES (2, 'b'), (9, 'x')")
        table.sql("DELETE FROM {} WHERE id = 9")
    table.imported()
    table.columns["v"].update(name="w", renamed_from="v", nullable=False, comment="New")
    table.spec["columns"].append({"name": "note", "type": "timestamp_ntz"})
    table.spec["constraints"] = [{"check": {"name": "positive", "expression": "id > 0"}}]
    if feature == "clustering":
        table.spec["cluster_by"] = ["w", "id"]
    if feature == "defaults":
        table.columns["d"]["default"] = "6"
    if feature == "widening":
        table.columns["id"]["type"] = "bigint"
    table.apply()

    table.sql("INSERT INTO {} (id, w) VALUES (3, 'c')")
    with pytest.raises(Exception, match="DELTA_VIOLATE_CONSTRAINT"):
        table.sql("INSERT INTO {} (id, w) VALUES (-1, 'c')")
    table.columns["id"]["type"] = "string"
    table.spec["constraints"] = [{"check": {"name": "positive", "expression": "id <> '0'"}}]
    if refused:
        assert refused in " ".join(step.refusal or "" for step in table.plan().steps)
    else:
        table.apply()
    rows = table.sql("SELECT DISTINCT int(id), w, note FROM {} ORDER BY 1")
    assert rows == [(1, "a", None), (2, "b", None), (3, "c", None)]

    match feature:
        case "clustering":
            table.sql("OPTIMIZE {}")
            assert table.detail().clusteringColumns == ["w", "id"]
        case "row tracking":
            assert table.sql("SELECT count(DISTINCT _metadata.row_id) FROM {}") == [(3,)]
        case "defaults":
            assert table.sql("SELECT d FROM {} ORDER BY id") == [(5,), (5,), (6,)]
        case "identity":
            assert table.sql("SELECT count(DISTINCT n) FROM {}") == [(3,)]
        case "widening":
            assert table.sql("SELECT typeof(id) FROM {} WHERE id = 1") == [("bigint",)]
        case "timestamps":
            times = [row[1] for row in table.sql("DESCRIBE HISTORY {}")]
            assert times == sorted(set(times), reverse=True)
        case "variant":
            assert table.sql("SELECT to_json(j) FROM {} WHERE id = '1'") == [('[1,{"k":2.5}]',)]
            with pytest.raises(Exception, match="DELTA_EXCEED_CHAR_VARCHAR_LIMIT"):
                table.sql("INSERT INTO {} (id, w, c) VALUES ('4', 'd', 'long')")


def test_spark_reads_a_backup_and_a_restore_of_a_table_with_many_features(spark, local):
    switches = {"enableRowTracking": "true", "enableInCommitTimestamps": "true"}
    table = SparkTable(spark, local, f"CLUSTER BY (id) {properties(**switches)}").imported()
    del table.spec["columns"][1]
    local.write("t.yml", table.spec)
    run = local.apply(clone=True, allow_destructive=True).run_id
    (backup,) = local.folder().parent.glob("t__deltaplan_backup_*")
    api.rollback(local.backend, "dev", run)
    for folder in (local.folder(), backup):
        table.name = f"delta.`{folder}`"
        table.sql("INSERT INTO {} VALUES (3, 'c')")
        assert table.sql("SELECT * FROM {} ORDER BY id") == [(1, "a"), (2, "b"), (3, "c")]
        assert table.sql("SELECT count(DISTINCT _metadata.row_id) FROM {}") == [(3,)]


def test_spark_reads_the_change_feed_of_a_migration(spark, local):
    clause = f"PARTITIONED BY (v) {properties(enableChangeDataFeed='true')}"
    table = SparkTable(spark, local, clause).imported()
    table.spec["migrations"] = [{"id": "move", "set": {"v": "'Zürich'"}, "where": "id = 1"}]
    table.apply()
    feed = f"table_changes('{table.name}', 2)"
    changes = table.sql(f"SELECT _change_type, id, v FROM {feed} ORDER BY 1")
    assert changes == [("update_postimage", 1, "Zürich"), ("update_preimage", 1, "a")]
    assert table.sql("SELECT id FROM {} WHERE v = 'Zürich'") == [(1,)]
