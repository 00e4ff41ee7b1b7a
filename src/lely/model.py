"""What a step hands to lely: plans, changes, outputs, overviews, findings and differences.

A field that is a tuple can be given as any iterable. Its class tells a type checker so with an
`__init__` of its own.
"""

from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from lely.changes import (
    ACTIONS,
    DESTRUCTIVE_ACTIONS,
    EFFECTS,
    Action,
    Change,
    Cost,
    Effect,
    Impact,
    TextDiff,
    is_covered,
)
from lely.errors import LelyError
from lely.field_checks import freeze, require, require_text
from lely.toolkit import masking

__all__ = [
    "ACTIONS",
    "CAUSES",
    "DESTRUCTIVE_ACTIONS",
    "EFFECTS",
    "KNOWN",
    "MAX_DEPTH",
    "MAX_VIEW",
    "Action",
    "Cause",
    "Change",
    "Cost",
    "Difference",
    "Effect",
    "Finding",
    "Impact",
    "Item",
    "Json",
    "Known",
    "Linked",
    "Output",
    "Outputs",
    "Overview",
    "Reconciliation",
    "Secret",
    "Skip",
    "StepPlan",
    "TextDiff",
    "Value",
    "formatted_a_secret",
    "is_covered",
]

#: When an output is known: at plan, once the thing exists, or after every run.
Known: TypeAlias = Literal["plan", "exists", "run"]
KNOWN: tuple[Known, ...] = get_args(Known)

#: Why something differs. `missing` and `target` are drift; `unknown` may be.
Cause: TypeAlias = Literal[
    "missing", "target", "source", "both", "unknown", "blocked", "unmanaged", "unchecked"
]
CAUSES: tuple[Cause, ...] = get_args(Cause)

#: How many characters a plan's `view` may have.
MAX_VIEW = 1_000_000
#: How deep its `payload`, or an output, may be nested.
MAX_DEPTH = 100

#: Whether this call of a step made text of a secret. Then `***` must not pass for it in a command.
formatted_a_secret: ContextVar[bool] = ContextVar("formatted_a_secret", default=False)


class Secret:
    """Text that must not be shown. From the moment one is made, its text is masked everywhere."""

    __slots__ = ("_text",)

    def __init__(self, text: str | None = None, /) -> None:
        if text is not None:
            require(isinstance(text, str), "a Secret holds text")
            masking.register(text)
        self._text = text

    def reveal(self) -> str:
        if self._text is None:
            raise LelyError("this secret was read from a plan file, which does not hold its text")
        return self._text

    def __str__(self) -> str:
        formatted_a_secret.set(True)
        return masking.MASK

    def __repr__(self) -> str:
        return f"Secret({masking.MASK})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret)

    def __hash__(self) -> int:
        return hash(Secret)


Json: TypeAlias = bool | int | float | str | list["Json"] | dict[str, "Json"] | None
Value: TypeAlias = Json | Secret
Outputs: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class StepPlan:
    changes: tuple[Change, ...] = ()
    outputs: Outputs = field(default_factory=dict)
    #: Outputs that exist only after this plan is applied.
    later: tuple[str, ...] = ()
    #: Why the step cannot be planned yet.
    waiting: str | None = None
    notes: tuple[str, ...] = ()
    #: JSON that the step keeps for itself.
    payload: Any = None
    #: HTML for the page.
    view: str | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            changes: Iterable[Change] = (),
            outputs: Outputs = ...,
            later: Iterable[str] = (),
            waiting: str | None = None,
            notes: Iterable[str] = (),
            payload: Any = None,
            view: str | None = None,
        ) -> None: ...

    def __post_init__(self) -> None:
        freeze(self, "changes", Change)
        freeze(self, "later", str)
        freeze(self, "notes", str)
        require(isinstance(self.outputs, Mapping), "StepPlan.outputs must be a mapping")
        require(isinstance(self.view, str | None), "StepPlan.view must be text")
        if self.waiting is not None:
            require_text(self, "waiting")

    @property
    def empty(self) -> bool:
        return not self.changes

    @property
    def destructive(self) -> bool:
        return any(change.destructive for change in self.changes)


@dataclass(frozen=True, slots=True)
class Output:
    """Something that a step gives. A `<part>` in the name stands for any one part."""

    name: str
    known: Known = "plan"
    doc: str = ""

    def __post_init__(self) -> None:
        require_text(self, "name")
        require(self.known in KNOWN, f"Output.known is one of {', '.join(KNOWN)}")

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(self.name.split("."))

    @property
    def shape(self) -> bool:
        return "<" in self.name

    def covers(self, name: str) -> bool:
        """Whether an output of this name is one that this declares."""
        if not self.shape:
            return name == self.name
        parts = name.split(".")
        return len(parts) == len(self.parts) and all(
            ours == theirs or ours.startswith("<")
            for ours, theirs in zip(self.parts, parts, strict=True)
        )


@dataclass(frozen=True, slots=True)
class Item:
    """One thing that a step manages. Its key is that of the change that makes it."""

    kind: str
    key: str
    name: str
    deployed: bool
    id: str | None = None
    url: str | None = None

    def __post_init__(self) -> None:
        require_text(self, "kind", "key", "name")
        require(isinstance(self.id, str | None), "Item.id must be text or None")
        require(isinstance(self.url, str | None), "Item.url must be text or None")
        object.__setattr__(self, "deployed", bool(self.deployed))


@dataclass(frozen=True, slots=True)
class Overview:
    items: tuple[Item, ...] = ()
    notes: tuple[str, ...] = ()

    if TYPE_CHECKING:

        def __init__(self, items: Iterable[Item] = (), notes: Iterable[str] = ()) -> None: ...

    def __post_init__(self) -> None:
        freeze(self, "items", Item)
        freeze(self, "notes", str)


@dataclass(frozen=True, slots=True)
class Skip:
    """An answer in place of an overview, a destroy plan or a reconciliation."""

    reason: str

    def __post_init__(self) -> None:
        require_text(self, "reason")


@dataclass(frozen=True, slots=True)
class Linked:
    """An earlier step, handed whole to an option of this type."""

    name: str
    uses: str
    options: Any
    outputs: Outputs = field(default_factory=dict)
    later: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Finding:
    """What a review says of a step's plan. A blocking one stops the apply."""

    message: str
    blocking: bool = False
    #: The change that it is about.
    key: str | None = None

    def __post_init__(self) -> None:
        require_text(self, "message")
        require(isinstance(self.key, str | None), "Finding.key must be text or None")
        object.__setattr__(self, "blocking", bool(self.blocking))


@dataclass(frozen=True, slots=True)
class Difference:
    """One way in which the target is not as the source says. Its key is that of the change."""

    key: str
    cause: Cause
    summary: str = ""
    detail: tuple[str, ...] = ()
    _: KW_ONLY
    diffs: tuple[TextDiff, ...] = ()

    if TYPE_CHECKING:

        def __init__(
            self,
            key: str,
            cause: Cause,
            summary: str = "",
            detail: Iterable[str] = (),
            *,
            diffs: Iterable[TextDiff] = (),
        ) -> None: ...

    def __post_init__(self) -> None:
        require_text(self, "key")
        require(self.cause in CAUSES, f"Difference.cause is one of {', '.join(CAUSES)}")
        require(isinstance(self.summary, str), "Difference.summary must be text")
        freeze(self, "detail", str)
        freeze(self, "diffs", TextDiff)


@dataclass(frozen=True, slots=True)
class Reconciliation:
    differences: tuple[Difference, ...] = ()
    #: How many things were compared and found the same.
    in_sync: int = 0
    notes: tuple[str, ...] = ()

    if TYPE_CHECKING:

        def __init__(
            self,
            differences: Iterable[Difference] = (),
            in_sync: int = 0,
            notes: Iterable[str] = (),
        ) -> None: ...

    def __post_init__(self) -> None:
        freeze(self, "differences", Difference)
        freeze(self, "notes", str)
