"""All that the files ask for, checked offline, and compiled once the target has been read."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from lely.errors import LelyError, raise_all
from lely.toolkit.documents import Node
from lely.toolkit.text import some
from lely_govern import classification, live_objects, roles
from lely_govern.claims import IDENTITIES, PLACES, Claim, Compiled, Gap, by_id, lineage
from lely_govern.files import Group, IdentityKind, Platform, ServicePrincipal, User, Workspace
from lely_govern.patterns import Tree
from stevin.model import Snapshot, View
from stevin.model.relations import principal

Placed = tuple[Claim, Node]


@dataclass(frozen=True)
class Declared:
    #: The claims that do not depend on what is there: places, identities and memberships.
    fixed: list[Placed] = field(default_factory=list)
    rights: list[roles.Right] = field(default_factory=list)
    markings: list[classification.Marking] = field(default_factory=list)
    #: Every identity that the workspace file lists, by its key, and whether it is managed.
    identities: Mapping[str, tuple[Claim, bool]] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)

    @classmethod
    def of(cls, platform: Platform) -> "Declared":
        """Raises all that is wrong with the files."""
        workspace = platform.workspace
        places, identities, rights, markings = _together(
            lambda: list(_places(workspace)),
            lambda: list(_identities(workspace)),
            lambda: roles.rights(platform.rbac),
            lambda: classification.markings(platform, roles.catalogs(platform.rbac)),
        )
        fixed = places + [(claim, node) for claim, node, managed in identities if managed]
        listed = {
            claim.key: (claim, managed)
            for claim, _, managed in identities
            if claim.kind in IDENTITIES
        }
        return cls(
            fixed, rights, markings, listed, list(classification.without_effect(platform.taxonomy))
        )

    @property
    def schemas(self) -> set[tuple[str, ...]]:
        """The catalogs, and the globs for the schemas, that have to be read."""
        patterns = [right.pattern for right in self.rights]
        patterns += [marking.pattern for marking in self.markings]
        places = (tuple(claim.name.split(".")) for claim, _ in self.fixed if claim.kind in PLACES)
        functions = (tuple(name.split(".")[:2]) for name in self.foreign_functions)
        return {*places, *functions, *(pattern.parts[:2] for pattern in patterns)}

    @property
    def foreign_functions(self) -> dict[str, classification.Marking]:
        """The functions that masking rules name, each with a marking that uses it."""
        markings = self.markings
        return {
            marking.rule.function: marking
            for marking in markings
            if marking.rule and marking.rule.function
        }

    def compiled(self, snapshot: Snapshot, grantees: Mapping[str, str]) -> Compiled:
        """`grantees` has the application id of each service principal, by its name."""
        result = Compiled(gaps=list(self.gaps))
        for claim, node in self.fixed:
            result.add(claim, node)
        names = [relation.name for relation in live_objects.securables(snapshot)]
        names += [claim.name for claim, _ in self.fixed if claim.kind in PLACES]
        columns = live_objects.columns_of(snapshot) if self.markings else {}
        tree = Tree([*(name.split(".") for name in names), *columns])
        roles.add_grants(result, self.rights, tree, grantees)
        classification.add_marks(
            result, self.markings, tree, {path: column.type for path, column in columns.items()}
        )
        result.gaps += self._out_of_reach(snapshot, tree)
        result.gaps += self._in_unlisted_schemas(snapshot, tree, result)
        for name, marking in self.foreign_functions.items():
            if f"function:{name}" not in snapshot:
                problem = f"there is no function {name}"
                result.gaps.append(Gap(marking.pattern.node, problem, marking.sources))
        result.merge_repeats()
        return result

    def marks(self, snapshot: Snapshot) -> Compiled:
        """Only the tags, masks and mask functions."""
        result, columns = Compiled(), live_objects.columns_of(snapshot)
        types = {path: column.type for path, column in columns.items()}
        classification.add_marks(result, self.markings, Tree.with_parents(columns), types)
        return result

    def _in_unlisted_schemas(self, snapshot: Snapshot, tree: Tree, compiled: Compiled) -> list[Gap]:
        """These stop a plan only where a grant would open columns that may need a mask."""
        unlisted, gaps = live_objects.unlisted_schemas(snapshot), []
        readable = {
            claim.name
            for claim in compiled.claims.values()
            if claim.kind == "grant" and claim.what in ("SELECT", "ALL PRIVILEGES")
        }
        reaching = [(marking.pattern, marking.sources, marking.rule) for marking in self.markings]
        reaching += [(right.pattern, (), None) for right in self.rights if right.pattern.parts[2:]]
        for (parts, node), sources, rule in reaching if unlisted else ():
            for schema in sorted(unlisted & set(map(".".join, tree.matching(parts[:2])))):
                problem = f"the tables of {schema} cannot be listed. That takes USE SCHEMA on it"
                is_opened = bool(rule and readable & set(lineage(schema)))
                gaps.append(Gap(node, problem, sources, blocking=is_opened))
        return gaps

    def _out_of_reach(self, snapshot: Snapshot, tree: Tree) -> Iterator[Gap]:
        """The tables and views that a pattern takes in, and whose columns it cannot match."""
        unread = {key for key, live in snapshot.items() if live_objects.lacks_columns(live)}
        views = {key for key, live in snapshot.items() if isinstance(live.relation, View)}
        for marking in self.markings if unread or views else ():
            parts, node = marking.pattern
            names = set(map(".".join, tree.matching(parts[:3])))
            for name in sorted(names & unread):
                yield Gap(node, f"the columns of {name} cannot be read", marking.sources)
            if marking.rule and (passed := sorted(names & views)):
                views -= names
                problem = f"a view takes no mask, and hides only what its tables do: {some(passed)}"
                yield Gap(node, problem, marking.sources, blocking=False)


def _together(*parts: Callable[[], Any]) -> list[Any]:
    results, problems = [], []
    for part in parts:
        try:
            results.append(part())
        except LelyError as error:
            problems.append(error)
    raise_all(problems)
    return results


def _places(workspace: Workspace) -> Iterator[Placed]:
    sources = (f"workspace:{workspace.name}",)
    catalogs = by_id(((catalog.name, catalog) for catalog in workspace.catalogs), "catalog")
    for written, catalog in catalogs.items():
        own = Claim("catalog", written.lower(), value=catalog.managed_location, sources=sources)
        yield own, catalog.name.node
        schemas = by_id(((schema.name, schema) for schema in catalog.schemas), "schema")
        for name, schema in schemas.items():
            full, location = f"{own.name}.{name.lower()}", schema.managed_location
            yield Claim("schema", full, "", "", location, (*sources, own.key)), schema.name.node


def _identities(workspace: Workspace) -> Iterator[tuple[Claim, Node, bool]]:
    """Each identity and membership, and whether it is managed."""
    principals, sources = workspace.principals, (f"workspace:{workspace.name}",)
    services = by_id(
        ((service.name, service) for service in principals.service_principals), "service principal"
    )
    listed: tuple[Mapping[str, User | Group | ServicePrincipal], ...] = (
        by_id(((user.email, user) for user in principals.users), "user"),
        by_id(((group.name, group) for group in principals.groups), "group"),
        services,
    )
    for kind, entries in zip(IDENTITIES, listed, strict=True):
        for name, entry in entries.items():
            second = getattr(entry, "display_name", "") or getattr(entry, "application_id", "")
            own = Claim(
                kind, principal(name), "", "", second, sources, deletable=entry.allow_delete
            )
            managed = entry.lifecycle == "managed"
            yield own, (entry.email if isinstance(entry, User) else entry.name).node, managed
            for of_kind, member, node in _members(entry) if isinstance(entry, Group) else ():
                service = services.get(member) if of_kind == "service_principal" else None
                number, both = service.application_id if service else "", (*sources, own.key)
                claim = Claim("group_membership", own.name, of_kind, member, number, both)
                yield claim, node, managed


def _members(group: Group) -> Iterator[tuple[IdentityKind, str, Node]]:
    lists = (group.members.users, group.members.groups, group.members.service_principals)
    for kind, members in zip(IDENTITIES, lists, strict=True):
        yield from ((kind, principal(member.value), member.node) for member in members)
