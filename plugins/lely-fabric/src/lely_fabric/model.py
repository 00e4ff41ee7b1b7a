"""An item in the source, in the workspace and in the state, and the verdict on the three."""

import uuid
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from msgspec import Struct

from lely.model import Cause, Change
from lely_fabric.parts import Parts, digest, normal

#: A way in which an item can differ. `setup` is what is done to it after its definition is sent.
Aspect: TypeAlias = Literal["name", "description", "folder", "definition", "setup"]
LABELS: tuple[Aspect, ...] = ("name", "description", "folder")


def token(identity: str, attribute: str) -> str:
    """Stands for an item's attribute in any workspace. A GUID, so that rules for GUIDs match it."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{identity}/{attribute}"))


class Named(Struct, frozen=True):
    type: str
    name: str
    #: Folder names joined by `/`; empty at the root.
    folder: str = ""
    description: str = ""

    @property
    def key(self) -> str:
        return f"{self.name}.{self.type}"


class Setup(Struct, frozen=True, omit_defaults=True):
    """Settings that are no part of a definition."""

    value_set: str | None = None
    connections: tuple[str, ...] = ()


class Reference(Struct, frozen=True):
    """An attribute of a source item, which has a value once that item is deployed."""

    key: str
    attribute: str


class SourceItem(Named, frozen=True):
    parts: Parts = {}
    logical_id: str | None = None
    #: Its directory, from the source's root.
    path: str = ""
    creation_payload: dict[str, Any] | None = None
    #: By the tokens that stand for them in `parts`.
    references: Mapping[str, Reference] = {}
    setup: Setup = Setup()
    #: The parts that hold the value of an environment variable.
    private: frozenset[str] = frozenset()
    #: Why it cannot be deployed.
    problems: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    #: The lines that hold such a value, with the value masked.
    secret_lines: tuple[str, ...] = ()
    #: Whether a rule with an environment variable covers it, even if that rule matches nothing.
    under_secret_rule: bool = False
    #: The name in its files, where the option `names` gives it another.
    source_name: str = ""
    #: Left out by `select` or `exclude`. Other items may still refer to it.
    excluded: bool = False

    @property
    def source_key(self) -> str:
        return f"{self.source_name or self.name}.{self.type}"

    @property
    def identity(self) -> str:
        return f"{self.logical_id}.{self.type}" if self.logical_id else self.source_key

    @property
    def temporary_name(self) -> str:
        """What it is called while names are swapped. A later run finds it by this."""
        return f"lely_{self.token('name').replace('-', '')}"

    @property
    def digest(self) -> str:
        return digest(normal(self.parts))

    def token(self, attribute: str = "id") -> str:
        return token(self.identity, attribute)


class LiveItem(Named, frozen=True):
    id: str = ""
    #: None if the definition was not read, and then `unread` says why.
    parts: Parts | None = None
    unread: str = "only its name, description and folder are deployed and compared"
    #: Those that the source refers to, such as `sqlendpoint`.
    attributes: Mapping[str, str] = {}
    #: The ID of a KQL database's eventhouse, or of a report's semantic model.
    parent: str | None = None


class Record(Named, frozen=True, omit_defaults=True):
    """An item as it was last deployed."""

    #: None while it is being created. Until a first deployment ends, `source` is empty.
    id: str | None = None
    #: The digest of the source's parts, and the fingerprint of what Fabric made of them.
    source: str = ""
    seen: str = ""
    #: What its tokens stood for.
    values: dict[str, str] = {}
    setup: Setup = Setup()
    private: frozenset[str] = frozenset()
    #: Whether lely may delete it. An item that was only found in place is not ours.
    owned: bool = True
    #: Written before a change is sent, and cleared once it is complete.
    begun: "Begun | None" = None
    secret_lines: tuple[str, ...] = ()
    source_name: str = ""
    #: The shortcuts that the source had, as PATH/NAME.
    shortcuts: tuple[str, ...] = ()

    @property
    def source_key(self) -> str:
        return f"{self.source_name or self.name}.{self.type}"

    def same_source(self, other: "Record | None") -> bool:
        fields = ("name", "description", "folder", "source", "setup")
        return all(getattr(self, name) == getattr(other, name, None) for name in fields)


class Begun(Struct, frozen=True):
    change: Change
    goal: Record
    #: Whether the item is first created empty.
    hollow: bool = False


def history(record: Record | None) -> list[Record]:
    """What was deployed, and what an unfinished run may have made of it."""
    if record is None:
        return []
    return [record, record.begun.goal] if record.begun else [record]


class Deployed(Struct):
    """The stored state."""

    #: By the identity of the source item.
    items: dict[str, Record] = {}
    #: The folders that lely made.
    folders: set[str] = set()


class Verdict(Struct, frozen=True, omit_defaults=True):
    key: str
    #: None for an item that is in sync, or excluded.
    cause: Cause | None
    summary: str = ""
    #: What `apply` does about it.
    change: Change | None = None
    aspects: tuple[Aspect, ...] = ()
    #: Why its definition was not compared.
    unchecked: str | None = None
    #: The item in the workspace, and the identity that its record is kept under.
    id: str | None = None
    recorded_as: str | None = None
    #: Its record, once the change is made.
    goal: Record | None = None
    #: The keys of the changes that must come first.
    after: tuple[str, ...] = ()
    #: Whether it is created empty, ahead of the others, and then given its definition.
    hollow: bool = False
    #: Whether an earlier run began the change.
    resumed: bool = False
    #: Whether it first takes its temporary name, so that another item can take its present one.
    steps_aside: bool = False
    #: Whether what is in the workspace is saved before the change.
    needs_copy: bool = False
    excluded: bool = False
