"""The REST readers against the open-source Unity Catalog server. It has no SQL warehouse."""

import json
import os
import secrets

import pytest

from lely.toolkit import http
from stevin.backends.databricks.bulk_read import BulkRead
from stevin.backends.databricks.rest import UnityCatalog
from stevin.model import Check, Ref, Table

pytestmark = pytest.mark.servers
ROOT = "/api/2.1/unity-catalog"


@pytest.fixture
def client():
    if not (url := os.environ.get("LELY_TEST_UNITY")):
        pytest.skip("LELY_TEST_UNITY is not set; `.ci/unity serve PORT` starts a server")
    return http.Client(url)


@pytest.fixture
def catalog(client):
    name = f"c{secrets.token_hex(4)}"
    client.request("POST", f"{ROOT}/catalogs", {"name": name})
    client.request("POST", f"{ROOT}/schemas", {"name": "s", "catalog_name": name})
    return name


def column(position, name, type_name, spark_type, metadata=None, **more):
    nullable = more.get("nullable", True)
    field = {"name": name, "type": spark_type, "nullable": nullable, "metadata": metadata or {}}
    return {
        "name": name,
        "position": position,
        "type_name": type_name,
        "type_text": type_name.lower(),
        "type_json": json.dumps(field),
        **more,
    }


def create(client, catalog, folder, name, columns, **more):
    table = {"name": name, "catalog_name": catalog, "schema_name": "s", "columns": columns}
    stored = {"table_type": "EXTERNAL", "data_source_format": "DELTA"}
    location = {"storage_location": (folder / name).as_uri()}
    client.request("POST", f"{ROOT}/tables", table | stored | location | more)


class NoInformationSchema:
    """Answers that the schema is there, and has no tags, grants, keys or masks."""

    def read(self, sql):
        return [{"schema_name": "s", "schema_owner": None, "comment": None}] * ("schemata" in sql)


def survey(client, *names):
    bulk = BulkRead(NoInformationSchema(), UnityCatalog(client), lambda tasks: [t() for t in tasks])
    return bulk.read([Table(name=name) for name in names], ())


def test_a_table_is_read_with_the_nulls_that_the_server_sends(client, catalog, tmp_path):
    inner = {"name": "zip", "type": "string", "nullable": False, "metadata": {"comment": "Code"}}
    columns = [
        column(0, "id", "LONG", "long", nullable=False, comment="The key"),
        column(1, "twice", "LONG", "long", {"delta.generationExpression": "id * 2"}),
        column(2, "home", "STRUCT", {"type": "struct", "fields": [inner]}),
        column(3, "day", "DATE", "date", partition_index=0),
    ]
    properties = {
        "team": "a",
        "delta.constraints.positive": "id > 0",
        "delta.lastUpdateVersion": "3",
    }
    create(client, catalog, tmp_path, "t", columns, properties=properties)
    assert client.get(f"{ROOT}/tables/{catalog}.s.t")["columns"][0]["partition_index"] is None

    live = survey(client, f"{catalog}.s.t")[f"{catalog}.s.t"]
    table = live.relation
    assert [(c.name, c.type.text, c.nullable, c.comment, c.generated) for c in table.columns] == [
        ("id", "bigint", False, "The key", None),
        ("twice", "bigint", True, None, "id * 2"),
        ("home", "struct<zip:string not null comment 'Code'>", True, None, None),
        ("day", "date", True, None, None),
    ]
    assert (table.partitioned_by, table.properties) == (("day",), {"team": "a"})
    assert table.constraints == (Check("positive", "id > 0"),)
    assert (table.comment, table.location, live.facts.unmodelled) == (
        None,
        (tmp_path / "t").as_uri(),
        (),
    )
    assert UnityCatalog(client).grants(Ref("table", table.name)) == {}


def test_every_page_is_read_and_other_kinds_are_named(client, catalog, tmp_path):
    columns = [column(0, "id", "INT", "integer")]
    for number in range(103):
        create(client, catalog, tmp_path, f"t{number}", columns)
    create(client, catalog, tmp_path, "text", columns, data_source_format="CSV")
    create(client, catalog, tmp_path, "bare", [])

    snapshot = survey(client, f"{catalog}.s.t0")
    assert sum(live.relation.kind == "table" for live in snapshot.values()) == 105
    assert snapshot[f"{catalog}.s.text"].facts.unmodelled == ("it is a table in the format CSV",)
    assert snapshot[f"{catalog}.s.bare"].relation.columns == ()
    assert catalog in UnityCatalog(client).catalogs()


def test_a_view_is_read(client, catalog):
    view = {"name": "v", "catalog_name": catalog, "schema_name": "s", "table_type": "VIEW"}
    view |= {"view_definition": "SELECT 1 AS n", "view_dependencies": {"dependencies": []}}
    columns = [column(0, "n", "INT", "integer", comment="One")]
    client.request("POST", f"{ROOT}/tables", view | {"columns": columns})
    read = survey(client, f"{catalog}.s.v")[f"{catalog}.s.v"].relation
    assert (read.kind, read.query, read.columns[0].comment) == ("view", "SELECT 1 AS n", "One")


def test_a_schema_that_is_not_there_has_no_tables(client, catalog):
    assert f"{catalog}.gone" not in survey(client, f"{catalog}.gone.t")
