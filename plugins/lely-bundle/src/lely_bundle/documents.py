"""What the Databricks CLI prints, as far as it is used here. Unknown keys are passed over."""

from collections import defaultdict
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


class Identity(Struct):
    name: str
    target: str


class Summary(Struct, dict=True):
    """`bundle summary`: the resolved config, with the ids of what is deployed."""

    bundle: Identity
    workspace: Object = {}
    variables: dict[str, Object] = {}
    artifacts: Object = {}
    experimental: Object = {}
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


#: A resource's entries: its own under "", and the others under "permissions" or "grants".
Parts: TypeAlias = dict[str, Entry]


class Plan(Struct, dict=True):
    """`bundle plan`. That of the terraform engine has no version, and only actions."""

    plan: dict[str, Entry]
    plan_version: int | None = None

    @cached_property
    def by_key(self) -> dict[str, Parts]:
        """The entries with something to do."""
        found: dict[str, Parts] = defaultdict(dict)
        for node, entry in sorted(self.plan.items()):
            if entry.action != "skip":
                key, part = split_node(node)
                found[key][part] = entry
        return dict(found)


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
