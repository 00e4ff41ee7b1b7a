"""What the YAML files may say."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeAlias

from lely.toolkit.documents import Located, Node, Reader, Record, Shape, Text

IdentityKind: TypeAlias = Literal["user", "group", "service_principal"]
Lifecycle: TypeAlias = Literal["existing", "managed", "external"]


class _Name(Text):
    """Text that is not blank. `rule` is a regular expression that all of it must match."""

    def __init__(self, rule: str, explanation: str) -> None:
        self.rule, self.explanation = re.compile(rule), explanation

    def read(self, node: Node, reader: Reader) -> str:
        name: str = super().read(node, reader).strip()
        if not self.rule.fullmatch(name):
            raise node.error(f"'{name[:80]}' is not a valid name", self.explanation)
        return name


class _OrName(Shape):
    """A mapping, for which the value of one key may stand alone."""

    label = "name or mapping"

    def __init__(self, cls: type, key: str = "name") -> None:
        self.record, self.key = Record(cls), key

    def read(self, node: Node, reader: Reader) -> Any:
        whole = node if isinstance(node.value, dict) else node.holding({self.key: node})
        return self.record.read(whole, reader)


Name: TypeAlias = Annotated[str, _Name(r"[^\0-\x1f]{1,255}", "It is 1 to 255 characters.")]
PlaceName: TypeAlias = Annotated[
    str,
    _Name(
        r"[^\0-\x20./\\:*?\[]{1,255}", "It is 1 to 255 characters, with no space or . / \\ : * ? ["
    ),
]


@dataclass(frozen=True)
class Schema:
    name: Located[PlaceName]
    managed_location: str = ""


@dataclass(frozen=True)
class Catalog:
    name: Located[PlaceName]
    managed_location: str = ""
    use_default_storage: bool = False
    schemas: tuple[Annotated[Schema, _OrName(Schema)], ...] = ()

    def __post_init__(self) -> None:
        if self.managed_location and self.use_default_storage:
            raise ValueError("a catalog has `managed_location` or `use_default_storage`, not both")


@dataclass(frozen=True, kw_only=True)
class Identity:
    lifecycle: Lifecycle = "existing"
    allow_delete: bool = False


@dataclass(frozen=True)
class User(Identity):
    email: Located[Name]
    display_name: str = ""


@dataclass(frozen=True)
class Members:
    users: tuple[Located[Name], ...] = ()
    groups: tuple[Located[Name], ...] = ()
    service_principals: tuple[Located[Name], ...] = ()


@dataclass(frozen=True)
class Group(Identity):
    name: Located[Name]
    members: Members = Members()


@dataclass(frozen=True)
class ServicePrincipal(Identity):
    name: Located[Name]
    application_id: str = ""


@dataclass(frozen=True)
class Principals:
    users: tuple[Annotated[User, _OrName(User, "email")], ...] = ()
    groups: tuple[Annotated[Group, _OrName(Group)], ...] = ()
    service_principals: tuple[Annotated[ServicePrincipal, _OrName(ServicePrincipal)], ...] = ()


@dataclass(frozen=True)
class Workspace:
    name: str = ""
    cloud: str = ""
    region: str = ""
    tier: str = ""
    catalogs: tuple[Catalog, ...] = ()
    principals: Principals = Principals()


@dataclass(frozen=True)
class Permission:
    resource_type: Located[str]
    resource_pattern: Located[str]
    privilege: Located[str]
    #: Whether USE CATALOG and USE SCHEMA follow.
    implies_use: bool = True


@dataclass(frozen=True)
class Role:
    id: Located[Name]
    name: str = ""
    description: str = ""
    inherits: tuple[Located[Name], ...] = ()
    permissions: tuple[Permission, ...] = ()


@dataclass(frozen=True)
class Assignment:
    principal: Located[Name]
    roles: tuple[Located[Name], ...]
    type: IdentityKind = "group"
    domains: tuple[Located[PlaceName], ...] = ()


@dataclass(frozen=True)
class Rbac:
    roles: tuple[Role, ...] = ()
    assignments: tuple[Assignment, ...] = ()


@dataclass(frozen=True)
class Handling:
    masking: Located[str | None] = None  # type: ignore[assignment]  # a written null is located
    retention_years: object = None
    encryption: object = None


@dataclass(frozen=True)
class Category:
    id: Located[Name]
    label: str = ""
    description: str = ""
    parent: Located[Name] | None = None
    handling: Handling = Handling()
    columns: tuple[Located[str], ...] = ()
    #: The tag that its columns get, or `none`. By default it is `class_<id>`.
    tag: Name | None = None

    def __post_init__(self) -> None:
        if len(self.label) > 256:
            raise ValueError("a label becomes a tag's value, so it has at most 256 characters")


@dataclass(frozen=True)
class Taxonomy:
    name: str = ""
    version: str = ""
    categories: tuple[Category, ...] = ()


@dataclass(frozen=True)
class MaskingRule:
    id: Located[Name]
    strategy: Located[str | None] = None  # type: ignore[assignment]  # a written null is located
    #: Instead of a strategy: the full name of a function that exists, and is used as it is.
    function: Located[str] | None = None
    description: str = ""
    #: The groups whose members see the real values.
    visible_to: tuple[Name, ...] = ()

    def __post_init__(self) -> None:
        if (self.strategy is None) == (self.function is None):
            raise ValueError("a masking rule has either `strategy` or `function`")
        if self.function and self.visible_to:
            raise ValueError("`visible_to` has no effect on a `function`, which decides by itself")
        if self.function and not re.fullmatch(r"[^.]+\.[^.]+\.[^.]+", self.function.value):
            raise self.function.node.error("write the function as catalog.schema.name")


@dataclass(frozen=True)
class Masking:
    builtins: tuple[MaskingRule, ...] = ()


@dataclass(frozen=True)
class Platform:
    """All the files, for one target."""

    workspace: Workspace = Workspace()
    rbac: Rbac = Rbac()
    taxonomy: Taxonomy = Taxonomy()
    masking: Masking = Masking()
