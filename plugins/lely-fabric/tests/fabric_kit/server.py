"""Fabric's REST API on loopback. It pages, throttles, answers 202 and rewrites what it stores."""

import json
import re
import threading
import time
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from urllib.parse import quote
from uuid import uuid4

from lely_kit.loopback import Loopback, Reply, route

TOKEN = "dummy-fabric-token"
WORKSPACE = "11111111-2222-4333-8444-555555555555"
OTHER = "99999999-2222-4333-8444-555555555555"
W = f"/v1/workspaces/{WORKSPACE}"
EMPTY = {"Content-Type": "application/octet-stream"}
NO_DEFINITION = ("Warehouse", "SQLEndpoint", "MLExperiment", "Dashboard")
CREATED_AT_ONCE = ("Lakehouse", "DataPipeline", "Dataflow", "KQLQueryset")


def new_id():
    return str(uuid4())


@dataclass
class Stored:
    type: str
    name: str
    parts: dict = field(default_factory=dict)
    folder: str | None = None
    description: str = ""
    properties: dict = field(default_factory=dict)
    id: str = field(default_factory=new_id)
    logical_id: str = field(default_factory=new_id)
    protected: bool = False

    @property
    def entry(self):
        named = {"id": self.id, "type": self.type, "displayName": self.name}
        placed = {"folderId": self.folder} if self.folder else {}
        return named | placed | {"description": self.description, "workspaceId": WORKSPACE}

    def text(self, path="notebook-content.py"):
        return self.parts[path].decode()


class Refusal(Exception):
    def __init__(self, code, status=400, message="See the details."):
        details = [{"errorCode": code, "message": f"<pi>{message}</pi>"}]
        self.status = status
        self.body = {"errorCode": code, "message": "The request failed.", "moreDetails": details}


class FabricServer(Loopback):
    def __init__(self, page=4, latency=0, operation_seconds=0, slow_reads=True, bulk=True):
        super().__init__()
        self.page, self.latency, self.operation_seconds = page, latency, operation_seconds
        self.slow_reads, self.bulk = slow_reads, bulk
        self.items, self.folders, self.operations, self.connections = {}, {}, {}, {}
        self.pools = []
        #: How many more times a deleted name is refused.
        self.reserved = {}
        #: The host that `Location` and `continuationUri` name, if it is not this one.
        self.elsewhere = None
        #: Each gets a request before, or after, it is handled. A reply takes the real one's place.
        self.before = self.after = lambda request: None
        #: A rewrite on read-back that nobody has documented.
        self.quirk = lambda path, content: content
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.RLock()

    def answer(self, request):
        with self.lock:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        time.sleep(self.latency)
        with self.lock:
            self.in_flight -= 1
            try:
                signed_in = request.headers["Authorization"] == f"Bearer {TOKEN}"
                if request.path.startswith("/v1/") and not signed_in:
                    raise Refusal("Unauthorized", 401)
                reply = self.before(request) or super().answer(request)
            except Refusal as refusal:
                code = {"x-ms-public-api-error-code": refusal.body["errorCode"]}
                return Reply(refusal.status, refusal.body, code)
            return self.after(request) or reply or Reply(200, None, EMPTY)

    # What a test, or a person in the portal, does.

    def __getitem__(self, key):
        return {f"{item.name}.{item.type}": item for item in self.items.values()}[key]

    @property
    def names(self):
        return {f"{item.name}.{item.type}" for item in self.items.values()}

    @property
    def writes(self):
        reads = ("getDefinition", "bulkExportDefinitions")
        return [r for r in self.requests if r.method != "GET" and not r.path.endswith(reads)]

    def add(self, kind, name, **fields):
        item = Stored(kind, name, **fields)
        self.items[item.id] = item
        return item

    def add_folder(self, name, parent=None):
        folder = {"id": new_id(), "displayName": name, "parentFolderId": parent}
        self.folders[folder["id"]] = folder
        return folder["id"]

    def path_of(self, folder_id):
        if not folder_id:
            return ""
        folder = self.folders[folder_id]
        return f"{self.path_of(folder['parentFolderId'])}/{folder['displayName']}"

    # The API's habits.

    def paged(self, request, entries):
        start = int(request.query.get("continuationToken", "at+0=").strip("at+="))
        body = {"value": entries[start : start + self.page]}
        if entries[start + self.page :]:
            token = f"at+{start + self.page}="
            link = f"{self.elsewhere or self.url}{request.path}?continuationToken={quote(token)}"
            body |= {"continuationToken": token, "continuationUri": link}
        return body

    def accepted(self, work, seconds=None):
        """A refusal becomes a failed operation, which is HTTP 200."""
        name, result, error = new_id(), None, None
        try:
            result = work()
        except Refusal as refusal:
            error = refusal.body
        ends = time.monotonic() + (self.operation_seconds if seconds is None else seconds)
        self.operations[name] = ends, result, error
        return Reply(202, None, self.pointing_to(name) | {"Retry-After": 20} | EMPTY)

    def pointing_to(self, name, tail=""):
        link = f"{self.elsewhere or self.url}/v1/operations/{name}{tail}"
        return {"Location": link, "x-ms-operation-id": name}

    def item(self, item_id):
        if item_id not in self.items:
            raise Refusal("ItemNotFound", 404)
        return self.items[item_id]

    def claim(self, kind, name):
        if any((item.type, item.name) == (kind, name) for item in self.items.values()):
            raise Refusal("ItemDisplayNameAlreadyInUse")
        if self.reserved.get((kind, name)):
            self.reserved[kind, name] -= 1
            raise Refusal("ItemDisplayNameNotAvailableYet")

    def checked(self, kind, definition):
        parts = {part["path"]: b64decode(part["payload"]) for part in definition["parts"]}
        parts.pop(".platform", None)
        if kind in NO_DEFINITION:
            raise Refusal("OperationNotSupportedForItem")
        if kind == "Notebook":
            path, content = next(iter(parts.items()))
            as_git = path.startswith("notebook-content.") and b"notebook source" in content[:30]
            if not (path.endswith(".ipynb") if definition.get("format") == "ipynb" else as_git):
                raise Refusal("PyToIPynbFailure")
        if b"byPath" in parts.get("definition.pbir", b""):
            raise Refusal("CorruptedPayload", message="byPath is not supported")
        for content in parts.values():
            if OTHER.encode() in content:  # a pipeline may run another workspace's notebook
                continue
            for target in re.findall(
                rb'"(?:notebookId|parentEventhouseItemId)": *"(.*?)"', content
            ):
                self.item(target.decode())
        return parts

    def read_back(self, item):
        metadata = {"type": item.type, "displayName": item.name}
        if item.description:
            metadata["description"] = item.description
        platform = {
            "metadata": metadata,
            "config": {"version": "2.0", "logicalId": item.logical_id},
        }
        parts = {path: self.quirk(path, rewritten(path, old)) for path, old in item.parts.items()}
        if item.type == "Lakehouse":
            parts.setdefault("shortcuts.metadata.json", b"[]")
        return parts | {".platform": json.dumps(platform).encode()}

    # The routes.

    @route("POST", "/[^/]+/oauth2/v2.0/token")
    def sign_in(self, request):
        return {"access_token": TOKEN, "expires_in": 3600}

    @route("GET", "/v1/workspaces")
    def workspaces(self, request):
        names = {OTHER: "Shared Data", WORKSPACE: "Sales"}
        return self.paged(request, [{"id": at, "displayName": name} for at, name in names.items()])

    @route("GET", W)
    def workspace(self, request):
        return {"id": WORKSPACE, "displayName": "Sales", "capacityId": OTHER}

    @route("GET", f"/v1/workspaces/{OTHER}/(items|folders)")
    def other_workspace(self, request, what):
        lakehouse = Stored("Lakehouse", "Gold", id=OTHER.replace("9", "7"))
        return {"value": [lakehouse.entry] if what == "items" else []}

    @route("GET", f"{W}/items")
    def list_items(self, request):
        return self.paged(request, [item.entry for item in self.items.values()])

    @route("GET", f"{W}/folders")
    def list_folders(self, request):
        return self.paged(request, list(self.folders.values()))

    @route("POST", f"{W}/folders")
    def create_folder(self, request):
        name, parent = request.body["displayName"], request.body.get("parentFolderId")
        if f"{self.path_of(parent)}/{name}" in map(self.path_of, self.folders):
            raise Refusal("FolderDisplayNameAlreadyInUse", 409)
        return Reply(201, self.folders[self.add_folder(name, parent)])

    @route("DELETE", f"{W}/folders/([^/]+)")
    def delete_folder(self, request, folder_id):
        parents = [folder["parentFolderId"] for folder in self.folders.values()]
        if folder_id in (*parents, *(item.folder for item in self.items.values())):
            raise Refusal("FolderNotEmpty")
        del self.folders[folder_id]

    @route("POST", f"{W}/items")
    def create(self, request):
        body = request.body
        kind, name, folder = body["type"], body["displayName"], body.get("folderId") or None
        if "definition" in body and "creationPayload" in body:
            raise Refusal("InvalidRequest")
        self.claim(kind, name)

        def work():
            parts = self.checked(kind, body["definition"]) if "definition" in body else {}
            item = self.add(kind, name, parts=parts, folder=folder)
            item.description = body.get("description") or ""
            item.properties = dict(body.get("creationPayload") or {})
            if kind == "Lakehouse":
                self.add("SQLEndpoint", name, folder=folder)
            if kind == "Eventhouse":
                parent = {"parentEventhouseItemId": item.id}
                self.add("KQLDatabase", name, folder=folder, properties=parent)
            if kind == "KQLDatabase":
                item.properties = json.loads(parts["DatabaseProperties.json"])
            return item.entry

        return Reply(201, work()) if kind in CREATED_AT_ONCE else self.accepted(work)

    @route("PATCH", f"{W}/items/([^/]+)")
    def relabel(self, request, item_id):
        item = self.item(item_id)
        if (name := request.body.get("displayName", item.name)) != item.name:
            self.claim(item.type, name)
        item.name, item.description = name, request.body.get("description", item.description)
        return item.entry

    def with_children(self, item):
        return [
            other
            for other in self.items.values()
            if other is item
            or other.properties.get("parentEventhouseItemId") == item.id
            or (item.type, other.type, other.name) == ("Lakehouse", "SQLEndpoint", item.name)
        ]

    @route("POST", f"{W}/items/([^/]+)/move")
    def move(self, request, item_id):
        if self.item(item_id).type == "KQLDatabase":
            raise Refusal("CannotMoveChildOnly")
        moved = self.with_children(self.item(item_id))
        for item in moved:
            item.folder = request.body.get("targetFolderId")
        return {"value": [item.entry for item in moved]}

    @route("DELETE", f"{W}/items/([^/]+)")
    def delete(self, request, item_id):
        for item in self.with_children(self.item(item_id)):
            del self.items[item.id]
            self.reserved[item.type, item.name] = 1

    @route("POST", f"{W}/items/([^/]+)/updateDefinition")
    def update(self, request, item_id):
        item, definition = self.item(item_id), request.body["definition"]
        return self.accepted(lambda: setattr(item, "parts", self.checked(item.type, definition)))

    @route("POST", f"{W}/items/([^/]+)/getDefinition")
    def definition(self, request, item_id):
        item = self.item(item_id)
        if item.type in NO_DEFINITION:
            raise Refusal("OperationNotSupportedForItem")
        if item.protected:
            raise Refusal("ItemHasProtectedLabel", 403)
        body = {"definition": {"parts": encoded(self.in_format(item, request.query.get("format")))}}
        return self.accepted(lambda: body, 0) if self.slow_reads else body

    def in_format(self, item, wanted):
        parts = self.read_back(item)
        if "notebook-content.ipynb" in parts and wanted != "ipynb":
            parts["notebook-content.py"] = b"# converted\n" + parts.pop("notebook-content.ipynb")
        return parts

    @route("POST", f"{W}/items/bulkExportDefinitions")
    def export(self, request):
        if not self.bulk:
            raise Refusal("FeatureNotAvailable", 404)
        items = [self.item(entry["id"]) for entry in request.body["items"]]
        if any(item.protected for item in items):
            raise Refusal("ItemsHaveProtectedLabels")
        logical = {item.id.encode(): item.logical_id.encode() for item in self.items.values()}
        index, parts = [], {}
        for item in items:
            root = f"{self.path_of(item.folder)}/{item.name}.{item.type}"
            index.append({"id": item.id, "rootPath": root})
            for path, content in self.in_format(item, None).items():
                as_git = re.sub(rb"[0-9a-f-]{36}", lambda at: logical.get(at[0], at[0]), content)
                parts[f"{root}/{path}"] = as_git
        body = {"itemDefinitionsIndex": index, "definitionParts": encoded(parts)}
        return self.accepted(lambda: body)

    @route("GET", "/v1/operations/([^/]+)")
    def operation(self, request, name):
        ends, result, error = self.operations[name]
        if time.monotonic() < ends:
            running = {"status": "Running", "error": None}
            return Reply(200, running, self.pointing_to(name) | {"Retry-After": 20})
        state = {"status": "Failed" if error else "Succeeded", "error": error}
        return Reply(200, state, self.pointing_to(name, "/result") if result else {})

    @route("GET", "/v1/operations/([^/]+)/result")
    def result(self, request, name):
        return self.operations[name][1] or Reply(400, {"errorCode": "OperationHasNoResult"})

    @route("GET", f"{W}/(?i:lakehouses|warehouses|eventhouses|kqlDatabases)/([^/]+)")
    def properties(self, request, item_id):
        item = self.item(item_id)
        host = f"{item.properties.get('parentEventhouseItemId', item.id)[:8]}.example.test"
        ready = {"connectionString": host, "id": item.logical_id, "provisioningStatus": "Success"}
        endpoint = ready if item.properties.get("asked") else {"provisioningStatus": "InProgress"}
        item.properties["asked"] = True
        given = {"sqlEndpointProperties": endpoint, "queryServiceUri": f"https://{host}"}
        return item.entry | {"properties": item.properties | given | {"connectionString": host}}

    @route("POST", f"{W}/environments/([^/]+)/staging/publish")
    def publish(self, request, item_id):
        item = self.item(item_id)
        if item.properties.get("publishing"):
            raise Refusal("PublishInProgress")
        return self.accepted(lambda: item.properties.update(published=dict(item.parts)))

    @route("GET", f"{W}/environments/([^/]+)")
    def environment(self, request, item_id):
        """`publishing` is the number of looks that a publish still takes."""
        item = self.item(item_id)
        looks = item.properties.get("publishing", 0)
        item.properties["publishing"] = max(looks - 1, 0)
        details = {
            "publishDetails": {
                "state": "Running" if looks else item.properties.get("ends", "Success")
            }
        }
        return item.entry | {"properties": details}

    @route("GET", f"{W}/environments/?")
    def environments(self, request):
        found = [item for item in self.items.values() if item.type == "Environment"]
        return {"value": [self.environment(request, item.id) for item in found]}

    @route("PATCH", f"{W}/(?i:VariableLibraries)/([^/]+)")
    def activate(self, request, item_id):
        name = request.body["properties"]["activeValueSetName"]
        if name != "Default value set" and f"valueSets/{name}.json" not in self.item(item_id).parts:
            raise Refusal("InvalidRequest", message=f"There is no value set {name}.")
        self.item(item_id).properties |= request.body["properties"]
        return self.item(item_id).entry

    @route("GET", f"{W}/spark/pools")
    def spark_pools(self, request):
        return self.paged(request, self.pools)

    @route("GET", f"{W}/items/([^/]+)/connections")
    def data_sources(self, request, item_id):
        uses_sql = any(b"Sql.Database" in part for part in self.item(item_id).parts.values())
        return {"value": [{"connectivityType": "Automatic"}] if uses_sql else []}

    @route("GET", "/v1/connections")
    def list_connections(self, request):
        return self.paged(request, list(self.connections.values()))

    @route("GET", "/v1/connections/([^/]+)")
    def connection(self, request, connection_id):
        if connection_id not in self.connections:
            raise Refusal("EntityNotFound", 404)
        return self.connections[connection_id]

    @route("POST", f"{W}/semanticModels/([^/]+)/bindConnection")
    def bind(self, request, item_id):
        self.item(item_id).properties["bound"] = request.body["connectionBinding"]["id"]


def encoded(parts):
    return [
        {"path": path, "payload": b64encode(content).decode(), "payloadType": "InlineBase64"}
        for path, content in parts.items()
    ]


def rewritten(path, content):
    """What Fabric is known to change in a part."""
    if path == "definition.pbir":
        model = re.search(rb'(?:semanticmodelid=|DatabaseName": ")([\w-]{36})', content)[1].decode()
        string = f"Data Source=powerbi://example.test;initial catalog=M;semanticmodelid={model}"
        link = {"datasetReference": {"byConnection": {"connectionString": string}}}
        content = json.dumps(json.loads(content) | link | {"$schema": "2.0.0"}).encode()
    if path.endswith((".json", ".pbir", ".pbism")):
        return json.dumps(json.loads(content.decode()), indent=3, sort_keys=True).encode()
    if path == "definition/model.tmdl":
        content += b"\nref table Added\n"
    if path.endswith((".py", ".tmdl")):
        return content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n").rstrip() + b"\r\n"
    return content
