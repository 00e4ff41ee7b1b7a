"""What the Databricks CLI prints, as far as it is used here. Unknown keys are passed over."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

Object: TypeAlias = dict[str, Any]

#: What the CLI prints in place of a secret's value.
REDACTED = "[redacted]"
_FROM_THE_STATE = ("id", "url", "modified_status", "etag")


@dataclass(frozen=True)
class Resource:
    #: `<type>.<key>`
    key: str
    fields: Object = field(default_factory=dict)

    @property
    def type(self) -> str:
        return self.key.partition(".")[0]

    @property
    def name(self) -> str:
        given = self.fields.get("name") or self.fields.get("display_name")
        return str(given or self.key.partition(".")[2])

    @property
    def id(self) -> str | None:
        return str(self.fields.get("id") or "") or None

    @property
    def url(self) -> str | None:
        return self.fields.get("url") or None

    @property
    def in_source(self) -> bool:
        return self.fields.get("modified_status") != "deleted"

    @property
    def definition(self) -> Object:
        return {name: value for name, value in self.fields.items() if name not in _FROM_THE_STATE}


class Git(Struct):
    #: The one that the bundle asks for, or else the checkout's.
    branch: str = ""
    actual_branch: str = ""


class Identity(Struct):
    name: str
    target: str
    git: Git = msgspec.field(default_factory=Git)


class Summary(Struct, dict=True):
    """`bundle summary`: the resolved config, with the ids of what is deployed."""

    bundle: Identity
    workspace: Object = {}
    variables: dict[str, Object] = {}
    artifacts: Object = {}
    experimental: Object = {}
    include: list[str] = []
    resources: dict[str, dict[str, Object]] = {}

    @cached_property
    def by_key(self) -> dict[str, Resource]:
        return {
            f"{type_}.{key}": Resource(f"{type_}.{key}", fields)
            for type_, group in sorted(self.resources.items())
            for key, fields in sorted(group.items())
        }

    @property
    def deployed(self) -> list[Resource]:
        return [resource for resource in self.by_key.values() if resource.id]

    @property
    def root_path(self) -> str:
        return str(self.workspace.get("root_path", "the bundle's root path"))

    @property
    def values(self) -> Object:
        """The variables' values."""
        return {name: variable.get("value") for name, variable in self.variables.items()}

    def without(self, keys: Collection[str]) -> "Summary":
        """As it is if these resources are not deployed."""
        resources: dict[str, dict[str, Object]] = defaultdict(dict)
        for key, resource in self.by_key.items():
            if key not in keys or resource.in_source:
                fields = resource.definition if key in keys else resource.fields
                resources[resource.type][key.partition(".")[2]] = fields
        return msgspec.structs.replace(self, resources=dict(resources))

    def resource(self, key: str) -> Resource:
        return self.by_key.get(key) or Resource(key)


class Field(Struct):
    """`old` was last deployed, `new` is in the source, and `remote` in the workspace."""

    action: str = ""
    old: Any = None
    new: Any = None
    remote: Any = None


class NewState(Struct):
    value: Object = {}
    #: References that only the deploy can resolve, by field.
    vars: dict[str, str] = {}


class Dependency(Struct):
    node: str


class Entry(Struct):
    action: str = ""
    changes: dict[str, Field] = {}
    new_state: NewState = msgspec.field(default_factory=NewState)
    remote_state: Object | None = None
    depends_on: list[Dependency] = []
    gone: bool = False
    #: Of a `delete`, in later versions of the CLI: it changes nothing in the workspace.
    state_only: bool = False


#: A resource's entries: its own under "", and the others under "permissions" or "grants".
Parts: TypeAlias = dict[str, Entry]


class Plan(Struct, dict=True):
    """`bundle plan`. That of the terraform engine has no version, and only actions."""

    plan: dict[str, Entry]
    plan_version: int | None = None
    cli_version: str = ""

    @cached_property
    def by_key(self) -> dict[str, Parts]:
        """The entries with something to do."""
        changing: dict[str, Parts] = defaultdict(dict)
        for node, entry in sorted(self.plan.items()):
            if entry.action != "skip":
                key, part = split_node(node)
                changing[key][part] = entry
        return dict(changing)

    @property
    def absent(self) -> set[str]:
        """The keys of the resources that the workspace does not have."""
        own = {key: parts[""] for key, parts in self.by_key.items() if "" in parts}
        return {key for key, entry in own.items() if entry.action == "create" or entry.gone}


def split_node(node: str) -> tuple[str, str]:
    """`resources.jobs.a.permissions` as `jobs.a` and `permissions`."""
    words = node.removeprefix("resources.").split(".")
    return ".".join(words[:2]) or "unnamed", ".".join(words[2:])


class SignIn(Struct):
    """`auth describe`."""

    status: str
    details: Object = {}


class TaskOutput(Struct, rename="pascal"):
    task_key: str
    output: Object | None = None


class JobResult(Struct):
    """`bundle run`, for a job in which every task succeeded."""

    task_outputs: list[TaskOutput]
