"""Roles and assignments, to grants."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from lely.errors import ConfigError, LelyError, did_you_mean, raise_all
from lely.toolkit.documents import Located
from lely_govern.claims import Claim, Compiled, Gap, by_id
from lely_govern.files import Assignment, Permission, Rbac, Role
from lely_govern.patterns import Pattern, Tree, is_glob
from stevin.model import PRIVILEGES, relations

_KINDS: tuple[relations.Kind, ...] = ("catalog", "schema", "table")


class Right(NamedTuple):
    """What one permission gives to one principal, in one catalog."""

    assignment: Assignment
    #: The assigned role, and the one in its ancestry that has the permission.
    role: str
    origin: str
    pattern: Pattern
    privilege: str
    permission: Permission


def rights(rbac: Rbac) -> list[Right]:
    """Raises all that is wrong with the roles."""
    roles = by_id(((role.id, role) for role in rbac.roles), "role")
    named = [name for role in rbac.roles for name in role.inherits]
    named += [name for assignment in rbac.assignments for name in assignment.roles]
    problems: list[LelyError] = [
        name.node.error(f"there is no role '{name.value}'", did_you_mean(name.value, roles))
        for name in named
        if name.value not in roles
    ]
    ancestries = _ancestries(roles, problems)
    own = {name: list(_permissions(role, problems)) for name, role in roles.items()}
    raise_all(problems)
    result = []
    for assignment in rbac.assignments:
        domains = [domain.value.lower() for domain in assignment.domains]
        for role in assignment.roles:
            given = [(origin, *entry) for origin in ancestries[role.value] for entry in own[origin]]
            if not domains and any(is_glob(pattern.parts[0]) for _, pattern, *_ in given):
                problems.append(_needs_domains(role))
            result += [
                Right(assignment, role.value, origin, narrowed, privilege, permission)
                for origin, pattern, privilege, permission in given
                for narrowed in pattern.within(domains)
            ]
    raise_all(problems)
    return result


def catalogs(rbac: Rbac) -> set[str]:
    """Those that the roles can give access to."""
    named = {pattern.parts[0] for role in rbac.roles for pattern, *_ in _permissions(role, [])}
    domains = {
        domain.value.lower() for assignment in rbac.assignments for domain in assignment.domains
    }
    return domains | {name for name in named if not is_glob(name)}


def _needs_domains(role: Located[str]) -> ConfigError:
    return role.node.error(
        f"the role '{role.value}' has a pattern that names no catalog",
        "List the catalogs in this assignment's `domains`.",
    )


def _ancestries(roles: Mapping[str, Role], problems: list[LelyError]) -> dict[str, list[str]]:
    """Each role with all that it inherits from."""
    parents = {name: [parent.value for parent in role.inherits] for name, role in roles.items()}
    ancestries: dict[str, list[str]] = {}
    try:
        for name in TopologicalSorter(parents).static_order():
            ancestries[name] = sorted(
                {name}.union(*(ancestries[parent] for parent in parents.get(name, ())))
            )
    except CycleError as error:
        circle = error.args[1][::-1]
        link = next(parent for parent in roles[circle[0]].inherits if parent.value == circle[1])
        problems.append(link.node.error(f"roles inherit in a circle: {' → '.join(circle)}"))
    return ancestries


def _permissions(
    role: Role, problems: list[LelyError]
) -> Iterator[tuple[Pattern, str, Permission]]:
    for permission in role.permissions:
        try:
            yield *_checked(permission), permission
        except ConfigError as problem:
            problems.append(problem)


def _checked(permission: Permission) -> tuple[Pattern, str]:
    written = permission.resource_type
    if not (kind := next((known for known in _KINDS if known == written.value.lower()), None)):
        hint = did_you_mean(written.value, _KINDS)
        raise written.node.error(f"there is no resource type '{written.value}'", hint)
    privilege = relations.privilege(permission.privilege.value)
    if relations.privilege_problem(privilege, kind):
        raise permission.privilege.node.error(
            f"a {kind} has no privilege '{privilege}'", did_you_mean(privilege, PRIVILEGES[kind])
        )
    return Pattern.of(permission.resource_pattern, kind), privilege


def add_grants(into: Compiled, given: list[Right], tree: Tree, grantees: Mapping[str, str]) -> None:
    """`grantees` has the application id of each service principal, by its name."""
    for right in given:
        written = right.assignment.principal.value
        is_service = right.assignment.type == "service_principal"
        who = relations.principal(grantees[written] if is_service else written)
        roles = dict.fromkeys((right.role, right.origin))
        sources = (
            f"permission_binding:{written}:{right.role}",
            *(f"rbac_role:{role_id}" for role_id in roles),
        )
        why = ("role " + ", which inherits ".join(roles),)
        parts, node = right.pattern.parts, right.pattern.node
        if not (paths := tree.matching(parts)):
            is_exact = not is_glob(right.permission.resource_pattern.value + "".join(parts))
            blocking = is_exact or not tree.matching(parts[:1])
            into.gaps.append(Gap(node, tree.absence(parts), sources, blocking))
        for path in paths:
            grants = list(with_usage(path, right.privilege))
            for name, privilege in grants if right.permission.implies_use else grants[:1]:
                into.add(Claim("grant", name, who, privilege, sources=sources, why=why), node)


def with_usage(path: Sequence[str], privilege: str) -> Iterator[tuple[str, str]]:
    """The grant, and those without which it would be of no use."""
    yield ".".join(path), privilege
    is_all = privilege == "ALL PRIVILEGES"
    if len(path) > 1 or not (is_all or privilege == "BROWSE"):
        yield path[0], "USE CATALOG"
    if len(path) > 2 or (privilege in PRIVILEGES["schema"] and not is_all):
        yield ".".join(path[:2]), "USE SCHEMA"
