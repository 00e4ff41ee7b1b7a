"""What a step hands to lely: plans, changes, outputs, overviews, findings and differences.

A field that is a tuple can be given as any iterable. Its class tells a type checker so with an
`__init__` of its own.
"""

from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from lely.errors import ContractError, LelyError
from lely.toolkit import masking

Action: TypeAlias = Literal["create", "update", "delete", "replace", "run"]
ACTIONS: tuple[Action, ...] = get_args(Action)
DESTRUCTIVE_ACTIONS: frozenset[Action] = frozenset({"delete", "replace"})

#: When an output is known: at plan, once the thing exists, or after every run.
Known: TypeAlias = Literal["plan", "exists", "run"]
KNOWN: tuple[Known, ...] = get_args(Known)

#: Why something differs. `missing` and `target` are drift; `unknown` may be.
Cause: TypeAlias = Literal[
    "missing", "target", "source", "both", "unknown", "blocked", "unmanaged", "unchecked"
]
CAUSES: tuple[Cause, ...] = get_args(Cause)

#: What a change does to a reader, worst first. Nothing is ever reported as safe.
Effect: TypeAlias = Literal["breaks", "output changes", "may be affected"]
EFFECTS: tuple[Effect, ...] = get_args(Effect)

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
            _require(isinstance(text, str), "a Secret holds text")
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


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise ContractError(rule)


def _require_text(owner: object, *names: str) -> None:
    for name in names:
        value = getattr(owner, name)
        if not (isinstance(value, str) and value.strip()):
            raise ContractError(f"{type(owner).__name__}.{name} must be text that is not empty")


def _freeze(owner: object, name: str, kind: type) -> None:
    """Make a field a tuple of `kind`. A lone text or value is one entry."""
    value = getattr(owner, name)
    items = (value,) if isinstance(value, str | kind) else tuple(value)
    if not all(isinstance(item, kind) for item in items):
        raise ContractError(f"{type(owner).__name__}.{name} may hold only {kind.__name__} values")
    object.__setattr__(owner, name, items)


@dataclass(frozen=True, slots=True)
class TextDiff:
    """A text before and after a change, shown as a line diff. A new text has no `before`."""

    label: str
    before: str = ""
    after: str = ""

    def __post_init__(self) -> None:
        _require_text(self, "label")
        _require(isinstance(self.before, str), "TextDiff.before must be text")
        _require(isinstance(self.after, str), "TextDiff.after must be text")


@dataclass(frozen=True, slots=True)
class Cost:
    """How much data a change reads or writes. What is not known stays None."""

    #: What it does with the data, as a verb: `rewrites`, `reads`, `uploads`.
    verb: str
    rows: int | None = None
    bytes: int | None = None
    files: int | None = None
    #: How many partitions it would make.
    partitions: int | None = None

    def __post_init__(self) -> None:
        _require_text(self, "verb")
        amounts = (self.rows, self.bytes, self.files, self.partitions)
        _require(
            all(amount is None or (type(amount) is int and amount >= 0) for amount in amounts),
            "a Cost's amounts must be whole numbers that are not negative, or None",
        )


@dataclass(frozen=True, slots=True)
class Impact:
    """What a change does to something that reads what is changed."""

    #: The reader's name, and what it is: a `view`, a `dbt model`, a `job`.
    reader: str
    kind: str
    effect: Effect
    reason: str = ""
    #: The `reader` of the impact through which the change gets here. Empty for a direct one.
    via: str = ""

    def __post_init__(self) -> None:
        _require_text(self, "reader", "kind")
        _require(self.effect in EFFECTS, f"Impact.effect is one of {', '.join(EFFECTS)}")
        _require(isinstance(self.reason, str), "Impact.reason must be text")
        _require(isinstance(self.via, str), "Impact.via must be text")


_NOTHING = ()
_LISTS_OF_A_CHANGE = (
    *((name, str) for name in ("detail", "warnings", "verbose_detail", "parts")),
    *(("diffs", TextDiff), ("impacts", Impact)),
)


@dataclass(frozen=True, slots=True)
class Change:
    """One thing that a step will do. `identity` is the part that an approval covers."""

    key: str
    action: Action
    summary: str
    destructive: bool = False
    detail: tuple[str, ...] = ()
    _: KW_ONLY
    diffs: tuple[TextDiff, ...] = ()
    warnings: tuple[str, ...] = ()
    #: A change that breaks a reader is destructive, so it needs consent.
    impacts: tuple[Impact, ...] = ()
    cost: Cost | None = None
    #: More detail, shown only with `--verbose`.
    verbose_detail: tuple[str, ...] = ()
    #: A noun, such as `claim`, if this only updates the step's own records. A step's changes
    #: with the same noun are shown as one line.
    bookkeeping: str = ""
    #: A digest of all that the change does. With one, approval does not compare the wording.
    fingerprint: str = ""
    #: If it can stop halfway: a digest of each thing that it does. An approval covers the rest.
    parts: tuple[str, ...] = ()

    if TYPE_CHECKING:

        def __init__(
            self,
            key: str,
            action: Action,
            summary: str,
            destructive: bool = False,
            detail: Iterable[str] = (),
            *,
            diffs: Iterable[TextDiff] = (),
            warnings: Iterable[str] = (),
            impacts: Iterable[Impact] = (),
            cost: Cost | None = None,
            verbose_detail: Iterable[str] = (),
            bookkeeping: str = "",
            fingerprint: str = "",
            parts: Iterable[str] = (),
        ) -> None: ...

    def __post_init__(self) -> None:
        if self.action not in ACTIONS:
            raise ContractError(
                f"a change's action is one of {', '.join(ACTIONS)}: {self.action!r}"
            )
        object.__setattr__(self, "summary", self.summary or self.key)
        _require_text(self, "key")
        for name in ("summary", "bookkeeping", "fingerprint"):
            if not isinstance(getattr(self, name), str):
                raise ContractError(f"Change.{name} must be text")
        for name, kind in _LISTS_OF_A_CHANGE:
            if getattr(self, name) is not _NOTHING:  # a plan file may have many thousands
                _freeze(self, name, kind)
        _require(isinstance(self.cost, Cost | None), "Change.cost must be a Cost or None")
        breaks = bool(self.impacts and self._broken_readers)
        loses = bool(self.destructive) or self.action in DESTRUCTIVE_ACTIONS
        object.__setattr__(self, "destructive", loses or breaks)

    @property
    def identity(self) -> tuple[object, ...]:
        """What approval compares. Warnings and costs move with the data, so they are left out.

        A reader that breaks is in it: consent to break one view is no consent to break another.
        """
        content = self.fingerprint or (self.summary, self.detail, self.diffs)
        return (self.key, self.action, self.destructive, content, self._broken_readers)

    def covers(self, fresh: "Change") -> bool:
        """Whether approving this approves that: the same change, or what is left of it."""
        return fresh.identity == self.identity or (
            fresh.key == self.key
            and _is_rest_of(fresh.parts, self.parts)
            and (self.destructive or not fresh.destructive)
            and fresh._broken_readers <= self._broken_readers
        )

    @property
    def _broken_readers(self) -> frozenset[str]:
        return frozenset(impact.reader for impact in self.impacts if impact.effect == "breaks")


def is_covered(fresh: tuple[str, Iterable[str]], shown: tuple[str, Iterable[str]]) -> bool:
    """For two `(fingerprint, parts)`: whether the fresh work is what was shown, or its rest."""
    return fresh[0] == shown[0] or _is_rest_of(fresh[1], shown[1])


def _is_rest_of(fresh: Iterable[str], shown: Iterable[str]) -> bool:
    return set() < set(fresh) < set(shown)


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
        _freeze(self, "changes", Change)
        _freeze(self, "later", str)
        _freeze(self, "notes", str)
        _require(isinstance(self.outputs, Mapping), "StepPlan.outputs must be a mapping")
        _require(isinstance(self.view, str | None), "StepPlan.view must be text")
        if self.waiting is not None:
            _require_text(self, "waiting")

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
        _require_text(self, "name")
        _require(self.known in KNOWN, f"Output.known is one of {', '.join(KNOWN)}")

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
        _require_text(self, "kind", "key", "name")
        _require(isinstance(self.id, str | None), "Item.id must be text or None")
        _require(isinstance(self.url, str | None), "Item.url must be text or None")
        object.__setattr__(self, "deployed", bool(self.deployed))


@dataclass(frozen=True, slots=True)
class Overview:
    items: tuple[Item, ...] = ()
    notes: tuple[str, ...] = ()

    if TYPE_CHECKING:

        def __init__(self, items: Iterable[Item] = (), notes: Iterable[str] = ()) -> None: ...

    def __post_init__(self) -> None:
        _freeze(self, "items", Item)
        _freeze(self, "notes", str)


@dataclass(frozen=True, slots=True)
class Skip:
    """An answer in place of an overview, a destroy plan or a reconciliation."""

    reason: str

    def __post_init__(self) -> None:
        _require_text(self, "reason")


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
        _require_text(self, "message")
        _require(isinstance(self.key, str | None), "Finding.key must be text or None")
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
        _require_text(self, "key")
        _require(self.cause in CAUSES, f"Difference.cause is one of {', '.join(CAUSES)}")
        _require(isinstance(self.summary, str), "Difference.summary must be text")
        _freeze(self, "detail", str)
        _freeze(self, "diffs", TextDiff)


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
        _freeze(self, "differences", Difference)
        _freeze(self, "notes", str)
