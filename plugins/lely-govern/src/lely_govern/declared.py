"""All that the files ask for, checked offline, and compiled once the target has been read."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from lely.errors import LelyError, raise_all
from lely.toolkit.documents import Node
from lely.toolkit.text import some
from lely_govern import classification, live_objects, roles
from lely_govern.claims import IDENTITIES, PLACES, Claim, Compiled, Gap, by_id
from lely_govern.files import Group, IdentityKind, Platform, ServicePrincipal, User, Workspace
from lely_govern.patterns import Tree
from stevin.model import Snapshot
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
        listed = {it.key: (it, managed) for it, _, managed in identities if it.kind in IDENTITIES}
        return cls(fixed, rights, markings, listed, list(classification.idle(platform.taxonomy)))

    @property
    def schemas(self) -> set[tuple[str, ...]]:
        """The catalogs, and the globs for the schemas, that have to be read."""
        patterns = [it.pattern for it in self.rights] + [it.pattern for it in self.markings]
        places = (tuple(it.name.split(".")) for it, _ in self.fixed if it.kind in PLACES)
        return {*places, *(pattern.parts[:2] for pattern in patterns)}

    def compiled(self, snapshot: Snapshot, grantees: Mapping[str, str]) -> Compiled:
        """`grantees` has the application id of each service principal, by its name."""
        result = Compiled(gaps=list(self.gaps))
        for claim, node in self.fixed:
            result.add(claim, node)
        names = [it.name for it in live_objects.securables(snapshot)]
        names += [claim.name for claim, _ in self.fixed if claim.kind in PLACES]
        columns = live_objects.columns_of(snapshot) if self.markings else {}
        tree = Tree([*(name.split(".") for name in names), *columns])
        roles.add_grants(result, self.rights, tree, grantees)
        classification.add_marks(
            result, self.markings, tree, {at: c.type for at, c in columns.items()}
        )
        result.gaps += self._out_of_reach(snapshot, tree)
        result.merge_repeats()
        return result

    def _out_of_reach(self, snapshot: Snapshot, tree: Tree) -> Iterator[Gap]:
        """The tables and views that a pattern takes in, and whose columns it cannot match."""
        unread = {key for key, live in snapshot.items() if live_objects.lacks_columns(live)}
        views = {key for key, live in snapshot.items() if live.relation.kind == "view"}
        for it in self.markings if unread or views else ():
            parts, node = it.pattern
            names = set(map(".".join, tree.matching(parts[:3])))
            for name in sorted(names & unread):
                yield Gap(node, f"the columns of {name} cannot be read", it.sources)
            if it.rule and (passed := sorted(names & views)):
                views -= names
                problem = f"a view takes no mask, and hides only what its tables do: {some(passed)}"
                yield Gap(node, problem, it.sources, blocking=False)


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
    for written, catalog in by_id(((it.name, it) for it in workspace.catalogs), "catalog").items():
        own = Claim("catalog", written.lower(), value=catalog.managed_location, sources=sources)
        yield own, catalog.name.node
        for name, schema in by_id(((it.name, it) for it in catalog.schemas), "schema").items():
            full, location = f"{own.name}.{name.lower()}", schema.managed_location
            yield Claim("schema", full, "", "", location, (*sources, own.key)), schema.name.node


def _identities(workspace: Workspace) -> Iterator[tuple[Claim, Node, bool]]:
    """Each identity and membership, and whether it is managed."""
    said, sources = workspace.principals, (f"workspace:{workspace.name}",)
    services = by_id(((it.name, it) for it in said.service_principals), "service principal")
    listed: tuple[Mapping[str, User | Group | ServicePrincipal], ...] = (
        by_id(((it.email, it) for it in said.users), "user"),
        by_id(((it.name, it) for it in said.groups), "group"),
        services,
    )
    for kind, entries in zip(IDENTITIES, listed, strict=True):
        for name, it in entries.items():
            second = getattr(it, "display_name", "") or getattr(it, "application_id", "")
            own = Claim(kind, principal(name), "", "", second, sources, deletable=it.allow_delete)
            managed = it.lifecycle == "managed"
            yield own, (it.email if isinstance(it, User) else it.name).node, managed
            for of_kind, member, node in _members(it) if isinstance(it, Group) else ():
                service = services.get(member) if of_kind == "service_principal" else None
                number, both = service.application_id if service else "", (*sources, own.key)
                claim = Claim("group_membership", own.name, of_kind, member, number, both)
                yield claim, node, managed


def _members(group: Group) -> Iterator[tuple[IdentityKind, str, Node]]:
    lists = (group.members.users, group.members.groups, group.members.service_principals)
    for kind, members in zip(IDENTITIES, lists, strict=True):
        yield from ((kind, principal(member.value), member.node) for member in members)
