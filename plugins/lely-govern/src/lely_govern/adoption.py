"""An estate that is already there: finding it, describing it in files, and taking it over."""

import glob
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import yaml
from msgspec.structs import replace

from lely.errors import Refused, UsageError, raise_all
from lely_govern import checks, live_objects
from lely_govern.claims import Claim, chosen
from lely_govern.context import GovernContext
from lely_govern.planner import propose
from lely_govern.roles import with_usage
from lely_govern.scim import is_application_id
from lely_govern.survey import take_survey
from stevin.model import PRIVILEGES, Relation

#: What Databricks makes by itself.
_SYSTEM_CATALOGS = ("samples", "system", "workspace", "hive_metastore", "__databricks_internal")
SYSTEM_GROUPS = ("admins", "users", "account users")


def discover(
    context: GovernContext, catalogs: Sequence[str], *, system: bool = False
) -> list[Relation]:
    """The catalogs, schemas, tables and views, parents first."""
    names = [name.lower() for name in catalogs] or [
        name for name in context.backend.catalogs() if system or name not in _SYSTEM_CATALOGS
    ]
    snapshot = live_objects.read(
        context.backend, [(name, "*") for name in names], closely=lambda _: True
    )
    raise_all(UsageError(f"there is no catalog {it}") for it in names if it not in snapshot)
    return list(live_objects.securables(snapshot))


def workspace_document(name: str, found: Sequence[Relation]) -> dict[str, Any]:
    catalogs: dict[str, dict[str, Any]] = {}
    for it in found:
        location = getattr(it, "location", None)
        own = {"name": it.name.rpartition(".")[2]} | (
            {"managed_location": location} if location else {}
        )
        if it.kind == "catalog":
            catalogs[it.name] = own | {"schemas": []}
        elif it.kind == "schema" and (location or own["name"] != "default"):
            catalogs[it.ref.parent]["schemas"].append(own if location else own["name"])
    return {"workspace": {"name": name, "catalogs": list(catalogs.values())}}


def rbac_document(found: Sequence[Relation]) -> dict[str, Any]:
    """One role for each set of grants that some principal holds, so nobody gains or loses any."""
    held: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for it in found:
        for who, privileges in it.grants.items():
            held[who] |= {(it.name, p) for p in privileges if p in PRIVILEGES[it.kind]}
    roles: dict[frozenset[tuple[str, str]], dict[str, Any]] = {}
    assignments = []
    for who, grants in sorted(held.items()):
        new = {"id": f"role_{len(roles) + 1}", "name": f"As held by {who}"}
        role = roles.setdefault(frozenset(grants), new | {"permissions": [*_permissions(grants)]})
        assignments.append({"principal": who, "type": _type_of(who), "roles": [role["id"]]})
    return {"rbac": {"roles": list(roles.values()), "assignments": assignments}}


def yaml_text(document: dict[str, Any]) -> str:
    text = yaml.safe_dump(
        document, sort_keys=False, default_flow_style=None, allow_unicode=True, width=200
    )
    return text.replace("${", "$${")


def _permissions(grants: set[tuple[str, str]]) -> Iterator[dict[str, object]]:
    follow = {it: {*with_usage(it[0].split("."), it[1])} - {it} for it in grants}
    implied = {usage for own in follow.values() if own <= grants for usage in own}
    for name, privilege in sorted(grants - implied):
        yield {
            "resource_type": ("catalog", "schema", "table")[name.count(".")],
            "resource_pattern": glob.escape(name),
            "privilege": privilege,
            **({} if follow[name, privilege] <= grants else {"implies_use": False}),
        }


def _type_of(principal: str) -> str:
    if is_application_id(principal):
        return "service_principal"
    return "user" if "@" in principal else "group"


def adoptable(context: GovernContext, addresses: Sequence[str]) -> list[Claim]:
    """What these addresses declare and we do not own yet. All of it must be as the files say."""
    survey = take_survey(context, context.declared)
    proposal = propose(survey)
    wanted = {it.key: it for it in proposal.wanted if chosen((it.key, *it.sources), addresses)}
    raise_all(checks.unknown_addresses(survey, addresses))
    raise_all(Refused(it, code="blocked") for it in proposal.work.obstacles)
    raise_all(
        Refused(
            f"{it.key} " + ("does not exist" if now is None else f"differs: it is '{now}'"),
            place=survey.compiled.nodes[it.key].place,
            suggestion="Correct the files, or leave it to `lely apply`. Nothing was adopted.",
        )
        for it in proposal.work.make
        if it.key in wanted
        for now in [survey.value(it)]
    )
    return [
        replace(survey.directory.identified(it) if survey.directory else it, adopted=True)
        for key, it in wanted.items()
        if key not in survey.owned
    ]


def adopt(context: GovernContext, claims: Sequence[Claim]) -> None:
    with context.state.locked() as held:
        held.save(context.ledger({it.key: it for it in claims} | context.claims_in(held.value)))
