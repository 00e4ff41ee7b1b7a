"""stevin's loopback warehouse, with the account's SCIM beside it."""

import json
import re
import uuid
from itertools import count

from lely_kit.loopback import Reply, route
from stevin_kit.warehouse import Warehouse

SCIM = "/api/2.0/account/scim/v2/(Users|Groups|ServicePrincipals)"
NAMES = {"Users": "userName", "Groups": "displayName", "ServicePrincipals": "displayName"}


class Account(Warehouse):
    def __init__(self, **options):
        super().__init__(**options)
        self.identities = {kind: {} for kind in NAMES}
        self._numbers = count(1000)

    def add(self, kind, name, **more):
        it = {"id": str(next(self._numbers)), NAMES[kind]: name, **more}
        if kind == "ServicePrincipals":
            it.setdefault("applicationId", str(uuid.UUID(int=int(it["id"]))))
        self.identities[kind][it["id"]] = it
        return it

    def named(self, kind):
        return {it[NAMES[kind]]: it for it in self.identities[kind].values()}

    def members(self, group):
        ids = {member["value"] for member in self.named("Groups")[group].get("members", ())}
        return {name for kind in NAMES for name, it in self.named(kind).items() if it["id"] in ids}

    @property
    def scim_writes(self):
        return [it for it in self.requests if "/scim/" in it.path and it.method != "GET"]

    @route("GET", SCIM)
    def list_identities(self, request, kind):
        found = list(self.identities[kind].values())
        if only := request.query.get("filter"):
            attribute, value = only.split(" eq ", 1)
            found = [it for it in found if it[attribute].lower() == json.loads(value).lower()]
        page = found[int(request.query["startIndex"]) - 1 :][:7]
        resources = [{k: v for k, v in it.items() if k != "members"} for it in page]
        return {"totalResults": len(found)} | ({"Resources": resources} if page else {})

    @route("GET", SCIM + r"/(\d+)")
    def get_identity(self, request, kind, number):
        parents = [
            {"value": group["id"], "display": group["displayName"]}
            for group in self.identities["Groups"].values()
            if any(member["value"] == number for member in group.get("members", ()))
        ]
        return self.identities[kind][number] | ({"groups": parents} if parents else {})

    @route("POST", SCIM)
    def create_identity(self, request, kind):
        body = request.body
        assert body.pop("schemas") == [f"urn:ietf:params:scim:schemas:core:2.0:{kind[:-1]}"]
        if body[NAMES[kind]] in self.named(kind):
            return Reply(409, {"detail": "it already exists"})
        return Reply(201, self.add(kind, body[NAMES[kind]], **body))

    @route("DELETE", SCIM + r"/(\d+)")
    def delete_identity(self, request, kind, number):
        del self.identities[kind][number]
        return Reply(204)

    @route("PATCH", SCIM + r"/(\d+)")
    def patch_identity(self, request, kind, number):
        it = self.identities[kind][number]
        for operation in request.body["Operations"]:
            match operation:
                case {"op": "add", "value": {"members": members}}:
                    it["members"] = it.get("members", []) + members
                case {"op": "remove", "path": path}:
                    gone = re.fullmatch(r'members\[value eq "(\d+)"\]', path)[1]
                    it["members"] = [m for m in it["members"] if m["value"] != gone]
                case {"op": "replace", "path": "displayName", "value": value}:
                    it["displayName"] = value
                case _:
                    self.unknown.append(operation)
        return Reply(204)
