"""A change, and what an approval of it covers. A step imports these names from `lely.model`."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

from lely.errors import ContractError
from lely.field_checks import freeze, require, require_text

Action: TypeAlias = Literal["create", "update", "delete", "replace", "run"]
ACTIONS: tuple[Action, ...] = get_args(Action)
DESTRUCTIVE_ACTIONS: frozenset[Action] = frozenset({"delete", "replace"})

#: What a change does to a reader, worst first. Nothing is ever reported as safe.
Effect: TypeAlias = Literal["breaks", "output changes", "may be affected"]
EFFECTS: tuple[Effect, ...] = get_args(Effect)


@dataclass(frozen=True, slots=True)
class TextDiff:
    """A text before and after a change, shown as a line diff. A new text has no `before`."""

    label: str
    before: str = ""
    after: str = ""

    def __post_init__(self) -> None:
        require_text(self, "label")
        require(isinstance(self.before, str), "TextDiff.before must be text")
        require(isinstance(self.after, str), "TextDiff.after must be text")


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
        require_text(self, "verb")
        amounts = (self.rows, self.bytes, self.files, self.partitions)
        require(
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
        require_text(self, "reader", "kind")
        require(self.effect in EFFECTS, f"Impact.effect is one of {', '.join(EFFECTS)}")
        require(isinstance(self.reason, str), "Impact.reason must be text")
        require(isinstance(self.via, str), "Impact.via must be text")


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
        require_text(self, "key")
        for name in ("summary", "bookkeeping", "fingerprint"):
            if not isinstance(getattr(self, name), str):
                raise ContractError(f"Change.{name} must be text")
        for name, kind in _LISTS_OF_A_CHANGE:
            if getattr(self, name) is not _NOTHING:  # a plan file may have many thousands
                freeze(self, name, kind)
        require(isinstance(self.cost, Cost | None), "Change.cost must be a Cost or None")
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
