"""A workspace on loopback: the Statement Execution API, and Unity Catalog's lists.

    with Warehouse(latency=0.2) as warehouse:
        project.env |= warehouse.env
        ...
        len(warehouse.statements), warehouse.writes, warehouse.most_at_once

It has the catalog `main`. `warehouse.sql(...)` runs a statement behind the product's back. The
caller is a metastore admin, until `warehouse.demote()`.
"""

import threading
import time
from itertools import count
from unittest.mock import patch

from lely_kit.loopback import HANG_UP, Reply, route
from lely_kit.workspace import TOKEN, Workspace

from stevin_kit import descriptions, policies
from stevin_kit.securables import key_of
from stevin_kit.sql_reader import SqlError, Unknown
from stevin_kit.unity import ADMINS, Unity

STATEMENTS = "/api/2.0/sql/statements"
UNITY = "/api/2.1/unity-catalog"
READS = ("SELECT", "SHOW", "DESCRIBE")


class Warehouse(Workspace):
    def __init__(self, engine=None, *, latency=0.0, chunk_rows=10_000, page_size=100):
        super().__init__()
        self.engine = engine or Unity()
        self.latency, self.chunk_rows, self.page_size = latency, chunk_rows, page_size
        #: Every statement that was accepted, in order.
        self.statements = []
        self.cancelled = []
        self.most_at_once = 0
        #: Called with each statement's text before it runs. It may raise SqlError, or answer
        #: with a Reply, "stall" (it runs until it is cancelled) or "lose" (it runs, unanswered).
        self.intercept = lambda sql: None
        #: How often a statement is reported as PENDING before its result.
        self.pending_polls = 0
        #: By table: its `downstreams`, as the lineage API gives them. None answers 403.
        self.lineage = {}
        #: The ids of the pipelines that someone wrote, and that no SQL statement made.
        self.declared_pipelines = set()
        self.state = "RUNNING"
        #: Called with each successful answer that has rows. It may change it.
        self.edit_result = lambda answer: None
        self._results, self._ids, self._at_once = {}, count(), 0
        self._lock = threading.RLock()

    @property
    def env(self):
        return super().env | {"DATABRICKS_WAREHOUSE_ID": "loopback"}

    @property
    def writes(self):
        return [sql for sql in self.statements if not sql.lstrip().upper().startswith(READS)]

    def sql(self, text):
        with self._lock:
            return self.engine.execute(text)

    def sql_as(self, user, *statements):
        """As an admin of another name, who then owns what the statements make."""
        engine = self.engine
        with self._lock, patch.multiple(engine, user=user, groups={ADMINS}):
            for text in statements:
                engine.execute(text)

    def demote(self, *groups):
        """From now on the caller has only what is granted to it, or to these groups."""
        self.engine.groups = {"account users", *groups}

    def _run(self, body):
        with self._lock:
            catalog, schema = self.engine.namespace
            self.engine.namespace = body.get("catalog", catalog), body.get("schema", schema)
            try:
                return self.sql(body["statement"]) or []
            finally:
                self.engine.namespace = catalog, schema

    def answer(self, request):
        with self._lock:
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            time.sleep(self.latency)
            if (
                request.path.startswith("/api/")
                and request.headers["Authorization"] != f"Bearer {TOKEN}"
            ):
                return Reply(401, {"message": "invalid access token"})
            return super().answer(request)
        finally:
            with self._lock:
                self._at_once -= 1

    @route("POST", STATEMENTS)
    def submit(self, request):
        sql, own_id, fate = request.body["statement"], f"s{next(self._ids)}", None
        assert request.body["warehouse_id"]
        try:
            if isinstance(fate := self.intercept(sql), Reply):
                return fate
            self.statements.append(sql)
            result = (
                {"state": "RUNNING"}
                if fate == "stall"
                else {"state": "SUCCEEDED", "rows": self._run(request.body)}
            )
        except SqlError as error:
            result = {
                "state": "FAILED",
                "error": {"error_code": "BAD_REQUEST", "message": str(error)},
            }
        except Unknown as error:
            self.unknown.append(f"{error}: {sql}")
            result = {
                "state": "FAILED",
                "error": {"message": f"the stand-in does not know: {error}"},
            }
        self._results[own_id] = result | {"polls": self.pending_polls}
        return HANG_UP if fate == "lose" else self.poll(request, own_id)

    @route("GET", STATEMENTS + r"/(\w+)")
    def poll(self, request, own_id):
        result = self._results[own_id]
        result["polls"] -= 1
        if result["polls"] >= 0:
            return {"statement_id": own_id, "status": {"state": "PENDING"}}
        answer = {
            "statement_id": own_id,
            "status": {k: result[k] for k in ("state", "error") if k in result},
        }
        if rows := result.get("rows"):
            columns = [{"name": name, "position": at} for at, name in enumerate(rows[0])]
            answer["manifest"] = {
                "schema": {"columns": columns},
                "total_row_count": len(rows),
                "truncated": False,
            }
            answer["result"] = self.chunk(request, own_id, "0")
            self.edit_result(answer)
        return answer

    @route("GET", STATEMENTS + r"/(\w+)/result/chunks/(\d+)")
    def chunk(self, request, own_id, index):
        rows, start = self._results[own_id]["rows"], int(index) * self.chunk_rows
        part = rows[start : start + self.chunk_rows]
        more = {"next_chunk_index": int(index) + 1} if start + self.chunk_rows < len(rows) else {}
        return {
            "data_array": [[descriptions.cell(v) for v in row.values()] for row in part],
            **more,
        }

    @route("POST", STATEMENTS + r"/(\w+)/cancel")
    def cancel(self, request, own_id):
        self.cancelled.append(own_id)
        if self._results[own_id]["state"] == "RUNNING":
            self._results[own_id]["state"] = "CANCELED"
        return {}

    @route("GET", "/api/2.0/sql/warehouses")
    def list_warehouses(self, request):
        return {"warehouses": [{"id": "loopback", "name": "Shared"}]}

    @route("GET", UNITY + "/policies/TABLE/([^/]+)")
    def list_policies(self, request, name):
        return {"policies": policies.in_force(self.engine, self.engine.objects[name])}

    @route("GET", UNITY + "/permissions/(catalog|schema|table|function|volume)/([^/]+)")
    def list_grants(self, request, kind, name):
        """Direct grants, in pages. It takes ownership or MANAGE to see those of others."""
        if not (securable := self.engine.objects.get(key_of(kind, name))):
            return Reply(404, {"error_code": "NOT_FOUND", "message": f"{name} does not exist"})
        if not self.engine.may("MANAGE", securable):
            return _denied(f"User does not have MANAGE on {kind.title()} '{name}'.")
        assignments = [
            {"principal": who, "privileges": [privilege.replace(" ", "_") for privilege in held]}
            for who, held in securable.grants.items()
        ]
        return self._page(request, "privilege_assignments", assignments)

    @route("GET", "/api/2.0/sql/warehouses/([^/]+)")
    def get_warehouse(self, request, name):
        return {"id": name, "state": self.state}

    @route("GET", "/api/2.0/pipelines/([^/]+)")
    def get_pipeline(self, request, pipeline):
        libraries = [{"notebook": {"path": "/gold"}}] * (pipeline in self.declared_pipelines)
        return {"pipeline_id": pipeline, "spec": {"libraries": libraries} if libraries else {}}

    @route("GET", "/api/2.1/tag-policies")
    def list_governed_tags(self, request):
        tags = [
            {"tag_key": key, "values": [{"name": value} for value in values]}
            for key, values in self.engine.governed_tags.items()
        ]
        return self._page(request, "tag_policies", tags)

    @route("GET", UNITY + "/tables/([^/]+)")
    def get_table(self, request, name):
        if not (table := self.engine.objects.get(name)):
            return Reply(404, {"error_code": "TABLE_DOES_NOT_EXIST", "message": "no such table"})
        return descriptions.table_info(table)

    @route("GET", UNITY + "/metastore_summary")
    def get_metastore(self, request):
        return {"name": "loopback", "owner": ADMINS}

    @route("GET", "/api/2.0/lineage-tracking/table-lineage")
    def get_lineage(self, request):
        if self.lineage is None:
            return _denied("User does not have BROWSE on the catalog.")
        downstreams = self.lineage.get(request.query["table_name"])
        return {"downstreams": downstreams} if downstreams else {}

    def _page(self, request, key, items, describe=lambda item: item):
        """As Databricks does, it leaves out an empty array."""
        start = int(request.query.get("page_token", 0))
        end = start + self.page_size
        page = {key: list(map(describe, items[start:end]))} if items[start:] else {}
        return page | ({"next_page_token": str(end)} if items[end:] else {})

    @route("GET", UNITY + "/catalogs")
    def list_catalogs(self, request):
        return {"catalogs": [{"name": name} for name in self.engine.objects if "." not in name]}

    @route("GET", UNITY + "/tables")
    def list_tables(self, request):
        schema = f"{request.query['catalog_name']}.{request.query['schema_name']}"
        with self._lock:
            if schema not in self.engine.objects:
                return Reply(
                    404, {"error_code": "SCHEMA_DOES_NOT_EXIST", "message": "no such schema"}
                )
            if not self.engine.may(
                "USE SCHEMA", self.engine.objects[schema]
            ):  # SDK, TablesAPI.list
                return _denied(f"User does not have USE SCHEMA on Schema '{schema}'.")
            tables = [
                t for t in self.engine.objects.values() if t.table_type and t.parent == schema
            ]
        return self._page(request, "tables", tables, descriptions.table_info)

    @route("GET", UNITY + "/(?:catalogs|schemas)/([^/]+)")
    def get_place(self, request, name):
        if not (place := self.engine.objects.get(name)):
            return Reply(404, {"error_code": "NOT_FOUND", "message": f"{name} does not exist"})
        return {
            "full_name": name,
            "comment": place.comment,
            "owner": place.owner,
            "storage_root": place.location,
        }


def _denied(message):
    return Reply(403, {"error_code": "PERMISSION_DENIED", "message": message})
