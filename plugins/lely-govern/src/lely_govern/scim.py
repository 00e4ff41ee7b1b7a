"""The account's users, groups and service principals, through SCIM."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec.structs import replace

from lely.errors import LelyError
from lely.toolkit import http
from lely_govern.claims import Claim

#: The account's own SCIM, on the workspace's host. Unity Catalog knows no workspace-local group.
_SCIM = "/api/2.0/account/scim/v2"
#: More names than this are not asked for one by one: the whole list is read.
_MOST_LOOKUPS = 20
#: The groups that Databricks makes by itself.
SYSTEM_GROUPS = ("admins", "users", "account users")


class _Resource(NamedTuple):
    type: str
    #: The attributes that hold a claim's name and its value.
    name: str
    second: str = ""


_RESOURCES = {
    "user": _Resource("User", "userName", "displayName"),
    "group": _Resource("Group", "displayName"),
    "service_principal": _Resource("ServicePrincipal", "displayName", "applicationId"),
}


class Entry(NamedTuple):
    id: str
    name: str
    #: A user's display name, or a service principal's application id.
    second: str


def is_application_id(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", name.lower()))


def member_of(membership: Claim) -> Claim:
    return Claim(membership.part, membership.what, value=membership.value)  # type: ignore[arg-type]


def group_of(membership: Claim) -> Claim:
    return Claim("group", membership.name)


def _named_by(claim: Claim) -> tuple[Claim, ...]:
    return (claim,) if claim.kind in _RESOURCES else (group_of(claim), member_of(claim))


class Directory:
    """Reads, when it is made, the identities that these claims are about."""

    def __init__(self, client: http.Client, claims: Iterable[Claim] = ()) -> None:
        self._client = client
        self._entries: dict[tuple[str, str], dict[str, Entry]] = {}
        self._groups: dict[str, dict[str, Any]] = {}
        self._members: dict[str, set[str]] = {}
        named = [identity for claim in claims for identity in _named_by(claim)]
        for kind, resource in _RESOURCES.items():
            names = sorted({identity.name for identity in named if identity.kind == kind})
            filters: list[str | None] = [f"{resource.name} eq {json.dumps(name)}" for name in names]
            # A service principal may be known by either of two names.
            if len(names) > _MOST_LOOKUPS or (names and kind == "service_principal"):
                filters = [None]
            for entry in (entry for only in filters for entry in self.listed(kind, only)):
                self._note(kind, entry)

    def listed(self, kind: str, only: str | None = None) -> Iterator[Entry]:
        start = 1
        while True:
            page = self._client.get(_path(kind), filter=only, startIndex=start, count=100)
            resources = page.get("Resources") or ()
            yield from (_entry(kind, resource) for resource in resources)
            start += len(resources)
            if not resources or start > page.get("totalResults", start):
                return

    def _note(self, kind: str, entry: Entry) -> None:
        for name in (entry.name, entry.second) if kind == "service_principal" else (entry.name,):
            self._entries.setdefault((kind, name.lower()), {})[entry.id] = entry

    def find(self, identity: Claim) -> Entry | None:
        name = (identity.kind == "service_principal" and identity.value) or identity.name
        first, *others = self._entries.get((identity.kind, name.lower()), {}).values() or [None]
        if others:
            raise LelyError(
                f"the account has several of {identity.key}",
                suggestion="Give a service principal its `application_id`, or rename the others.",
            )
        return first

    def ids(self, claim: Claim) -> tuple[tuple[str, str], ...]:
        """What a claim is about, however its names are spelled."""
        return tuple((identity.kind, self.identified(identity).id) for identity in _named_by(claim))

    def identified(self, claim: Claim) -> Claim:
        """With its id, by which a later namesake is told from the one that is ours."""
        entry = self.find(claim) if claim.kind in _RESOURCES else None
        return replace(claim, id=entry.id) if entry else claim

    def value(self, claim: Claim) -> str | None:
        """What the account has in the place of a claim's value; None for nothing."""
        if claim.kind != "group_membership":
            entry = self.find(claim)
            return entry and (entry.second if claim.value and claim.kind == "user" else claim.value)
        group, member = self.find(group_of(claim)), self.find(member_of(claim))
        return claim.value if group and member and member.id in self._members_of(group) else None

    def _members_of(self, group: Entry) -> set[str]:
        if group.id not in self._members:
            self._members[group.id] = set(self.member_ids(group))
        return self._members[group.id]

    def member_ids(self, group: Entry) -> list[str]:
        return [member["value"] for member in self._whole(group.id).get("members") or ()]

    def groups_above(self, name: str) -> set[str]:
        """The groups that this one is a member of, however indirectly."""
        entry = self.find(Claim("group", name))
        names: dict[str, str] = {}
        waiting = [entry.id] if entry else []
        while waiting:
            for parent in self._whole(waiting.pop()).get("groups") or ():
                if parent["value"] not in names:
                    names[parent["value"]] = parent.get("display", "")
                    waiting.append(parent["value"])
        return set(names.values())

    def _whole(self, group_id: str) -> dict[str, Any]:
        """A list of groups leaves out their members and their parents."""
        if group_id not in self._groups:
            self._groups[group_id] = self._client.get(_path("group", Entry(group_id, "", "")))
        return self._groups[group_id]

    def make(self, claim: Claim) -> None:
        if claim.kind == "group_membership":
            members = [{"value": self._required(member_of(claim)).id}]
            self._patch(group_of(claim), op="add", value={"members": members})
        elif self.find(claim):
            self._patch(claim, op="replace", path="displayName", value=claim.value)
        else:
            resource = _RESOURCES[claim.kind]
            body = {
                "schemas": [f"urn:ietf:params:scim:schemas:core:2.0:{resource.type}"],
                resource.name: claim.name,
                **({resource.second: claim.value} if claim.value else {}),
            }
            made = self._client.request("POST", _path(claim.kind), body).body
            self._note(claim.kind, _entry(claim.kind, made))

    def remove(self, claim: Claim) -> None:
        if claim.kind == "group_membership":
            member = json.dumps(self._required(member_of(claim)).id)
            self._patch(group_of(claim), op="remove", path=f"members[value eq {member}]")
        else:
            self._client.request("DELETE", _path(claim.kind, self._required(claim)))

    def _required(self, identity: Claim) -> Entry:
        if not (entry := self.find(identity)):
            raise LelyError(f"the account has no {identity.key}")
        return entry

    def _patch(self, identity: Claim, **operation: object) -> None:
        schemas = ["urn:ietf:params:scim:api:messages:2.0:PatchOp"]
        path = _path(identity.kind, self._required(identity))
        self._client.request("PATCH", path, {"schemas": schemas, "Operations": [operation]})


def _path(kind: str, entry: Entry | None = None) -> str:
    return f"{_SCIM}/{_RESOURCES[kind].type}s" + (f"/{quote(entry.id, safe='')}" if entry else "")


def _entry(kind: str, document: Any) -> Entry:
    resource = _RESOURCES[kind]
    return Entry(document["id"], document.get(resource.name, ""), document.get(resource.second, ""))
