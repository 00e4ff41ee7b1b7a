"""The files that say what exists, and so plan no change."""

import glob
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import yaml

from lely_govern.claims import IDENTITIES
from lely_govern.classification import STRATEGIES, Rule, mask_function, slug
from lely_govern.roles import with_usage
from lely_govern.scim import SYSTEM_GROUPS, Directory, Entry, is_application_id
from stevin.model import PRIVILEGES, Column, Function, Relation, Table
from stevin.model.sqltext import same_expression, tokens
from stevin.model.types import TEXTS

Document = dict[str, Any]


def workspace_document(name: str, relations: Sequence[Relation], identities: Document) -> Document:
    catalogs: dict[str, Document] = {}
    for relation in relations:
        location = getattr(relation, "location", None)
        own = {"name": relation.name.rpartition(".")[2]} | (
            {"managed_location": location} if location else {}
        )
        if relation.kind == "catalog":
            catalogs[relation.name] = own | {"schemas": []}
        elif relation.kind == "schema" and (location or own["name"] != "default"):
            catalogs[relation.ref.parent]["schemas"].append(own if location else own["name"])
    workspace = {"name": name, "catalogs": list(catalogs.values())}
    return {"workspace": workspace | ({"principals": identities} if identities else {})}


def rbac_document(relations: Sequence[Relation]) -> Document:
    """One role for each set of grants that some principal holds, so nobody gains or loses any."""
    held: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for relation in relations:
        for who, privileges in relation.grants.items():
            held[who] |= {
                (relation.name, privilege)
                for privilege in privileges
                if privilege in PRIVILEGES[relation.kind]
            }
    roles: dict[frozenset[tuple[str, str]], Document] = {}
    assignments = []
    for who, grants in sorted(held.items()):
        new = {"id": f"role_{len(roles) + 1}", "name": f"As held by {who}"}
        role = roles.setdefault(frozenset(grants), new | {"permissions": [*_permissions(grants)]})
        assignments.append({"principal": who, "type": _type_of(who), "roles": [role["id"]]})
    return {"rbac": {"roles": list(roles.values()), "assignments": assignments}}


def yaml_text(document: Document) -> str:
    text = yaml.safe_dump(
        document, sort_keys=False, default_flow_style=None, allow_unicode=True, width=200
    )
    return text.replace("${", "$${")


def _permissions(grants: set[tuple[str, str]]) -> Iterator[dict[str, object]]:
    follow = {grant: {*with_usage(grant[0].split("."), grant[1])} - {grant} for grant in grants}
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


def principals(directory: Directory, relations: Sequence[Relation]) -> Document:
    """Whoever holds a grant, and the members of such groups. None is marked as managed, since
    an identity provider may be what keeps them."""
    holders = {who.lower() for relation in relations for who in relation.grants}
    entries = {entry.id: (kind, entry) for kind in IDENTITIES for entry in directory.listed(kind)}
    waiting = [
        entry.id
        for kind, entry in entries.values()
        if (entry.second if kind == "service_principal" else entry.name).lower() in holders
        if entry.name not in SYSTEM_GROUPS
    ]
    described: dict[str, Document] = {}
    while waiting:
        kind, entry = entries[waiting.pop()]
        if entry.id in described:
            continue
        described[entry.id] = _identity(kind, entry)
        members = directory.member_ids(entry) if kind == "group" else []
        for member_kind, member in (entries[member] for member in members if member in entries):
            listed = described[entry.id].setdefault("members", {})
            listed.setdefault(f"{member_kind}s", []).append(member.name)
            waiting.append(member.id)
    by_kind = defaultdict(list)
    for kind, entry in sorted((entries[key] for key in described), key=lambda pair: pair[1].name):
        by_kind[f"{kind}s"].append(described[entry.id])
    return dict(by_kind)


def _identity(kind: str, entry: Entry) -> Document:
    if kind == "user":
        return {"email": entry.name} | ({"display_name": entry.second} if entry.second else {})
    return {"name": entry.name} | ({"application_id": entry.second} if entry.second else {})


class Classification:
    """One category for each tag with its value, and one for each masking rule."""

    def __init__(self, relations: Iterable[Relation], functions: Mapping[str, Function]) -> None:
        self._functions = functions
        self._rules: dict[str, Rule] = {}
        self._tagged: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._masked: dict[Rule, list[str]] = defaultdict(list)
        #: The masks that the files cannot say, because they read other columns too.
        self.left_out: list[str] = []
        tables = [relation for relation in relations if isinstance(relation, Table)]
        columns = [(table, column) for table in tables for column in table.columns]
        # Texts first: only their functions show a rule's strategy.
        for table, column in sorted(columns, key=lambda pair: pair[1].type.name not in TEXTS):
            pattern = f"{glob.escape(table.name)}.{glob.escape(column.name).replace('.', '?')}"
            for tag, value in column.tags.items():
                self._tagged[tag, value or ""].append(pattern)
            if column.mask and column.mask.using_columns:
                self.left_out.append(f"{table.name}.{column.name}")
            elif column.mask:
                self._masked[self._rule(table, column, column.mask.function)].append(pattern)

    def _rule(self, table: Table, column: Column, function: str) -> Rule:
        """The rule that makes this very function, or else one that only names it."""
        name = function.rpartition(".")[2].removeprefix("mask_").partition("__")[0]
        body = self._functions[function].body if function in self._functions else ""
        texts = [token.value for token in tokens(body) if token.kind == "string"]
        groups = tuple(texts[: body.count("is_account_group_member(")])
        candidates = [Rule(name, strategy, groups) for strategy in STRATEGIES]
        for rule in [self._rules[name]] if name in self._rules else candidates:
            made = mask_function(table.ref.parent, rule, column.type) if rule.strategy else None
            fits_type = column.type.name in TEXTS or rule.strategy in ("redact", "null")
            if made and fits_type and made.name == function and same_expression(made.value, body):
                return self._rules.setdefault(name, rule)
        return self._rules.setdefault(slug(function), Rule(slug(function), function=function))

    def documents(self) -> dict[str, Document]:
        categories: dict[str, Document] = {}
        masked = dict(self._masked)
        for (tag, value), columns in sorted(self._tagged.items()):
            name = _unused(slug(tag).removeprefix("class_") or "tag", categories)
            category: Document = {"id": name, "label": value}
            if tag != f"class_{name}" or not value:
                category["tag"] = tag
            if rule := next((rule for rule, own in masked.items() if own == columns), None):
                category["handling"] = {"masking": rule.id}
                del masked[rule]
            categories[name] = category | {"columns": columns}
        for rule, columns in masked.items():
            name = _unused(f"masked_{rule.id}", categories)
            handling = {"masking": rule.id}
            categories[name] = {"id": name, "tag": "none", "handling": handling, "columns": columns}
        documents = {}
        if categories:
            documents["taxonomy"] = {"taxonomy": {"categories": list(categories.values())}}
        if self._masked:
            documents["masking"] = {"masking": {"builtins": list(map(_written, self._masked))}}
        return documents


def _unused(name: str, taken: Mapping[str, object]) -> str:
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 2))
    return next(candidate for candidate in (name, *numbered) if candidate not in taken)


def _written(rule: Rule) -> Document:
    if rule.function:
        return {"id": rule.id, "function": rule.function}
    return {"id": rule.id, "strategy": rule.strategy, "visible_to": list(rule.visible_to)}
