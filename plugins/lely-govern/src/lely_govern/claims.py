"""The files compile to claims: single things that must be so. The state holds ours."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import Literal, NamedTuple, TypeAlias, TypeVar, get_args

import msgspec

from lely.errors import LelyError, raise_all
from lely.toolkit.documents import Located, Node
from lely_govern.files import IdentityKind

T = TypeVar("T")

Kind: TypeAlias = (
    Literal["catalog", "schema", "function", "grant", "classification", "column_mask"]
    | IdentityKind
    | Literal["group_membership"]
)
PLACES = ("catalog", "schema")
ON_COLUMNS = ("classification", "column_mask")
IDENTITIES: tuple[IdentityKind, ...] = get_args(IdentityKind)
IN_DIRECTORY = (*IDENTITIES, "group_membership")


class Claim(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """
    | kind             | name     | part          | what      | value          |
    | catalog, schema  | its own  |               |           | location       |
    | function         | its own  | argument type |           | body           |
    | grant            | object   | principal     | privilege |                |
    | classification   | table    | column        | tag       | tag's value    |
    | column_mask      | table    | column        |           | function       |
    | an identity      | its own  |               |           | a second name  |
    | group_membership | group    | member's kind | member    |                |
    """

    kind: Kind
    name: str
    part: str = ""
    what: str = ""
    value: str = ""
    #: The addresses of what asks for it, such as `permission_binding:analysts:reader`.
    sources: tuple[str, ...] = ()
    #: The same in words, for the plan.
    why: tuple[str, ...] = ()
    #: Of an identity: the directory's id, and its `allow_delete`.
    id: str = ""
    deletable: bool = False
    #: In the state: it was there before us.
    adopted: bool = False

    @property
    def key(self) -> str:
        """Its address."""
        if self.kind == "function" or not self.part:
            return f"{self.kind}:{self.name}"
        return f"{self.kind}:{self.name}:{self.part}{self.what and ':'}{self.what}"


class Ledger(msgspec.Struct, frozen=True):
    """The state."""

    #: Where the claims hold.
    workspace: str
    claims: tuple[Claim, ...]


class Gap(NamedTuple):
    """Something that the files ask for and the target cannot give. Unless `blocking`, a note."""

    node: Node
    problem: str
    sources: tuple[str, ...]
    blocking: bool = True
    #: The table in which it leaves a column without its mask.
    table: str | None = None

    def __str__(self) -> str:
        return f"{self.node.place}: {self.problem}"


@dataclass
class Compiled:
    claims: dict[str, Claim] = field(default_factory=dict)
    #: By a claim's key: where it is first asked for.
    nodes: dict[str, Node] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    _repeats: dict[str, list[Claim]] = field(default_factory=dict)

    def add(self, claim: Claim, node: Node) -> None:
        key = claim.key
        if (first := self.claims.setdefault(key, claim)) is claim:
            self.nodes[key] = node
        elif (first.sources, first.why) != (claim.sources, claim.why):
            self._repeats.setdefault(key, [first]).append(claim)

    def merge_repeats(self) -> None:
        """A claim that is made several times has the sources of all."""
        for key, claims in self._repeats.items():
            self.claims[key] = msgspec.structs.replace(
                claims[0],
                sources=tuple(sorted({source for claim in claims for source in claim.sources})),
                why=tuple(sorted({why for claim in claims for why in claim.why})),
            )


def chosen(addresses: Iterable[str], select: Sequence[str]) -> bool:
    """Whether `select` takes one of these addresses. An empty one takes all."""
    return not select or any(
        fnmatchcase(address.lower(), pattern.lower()) for address in addresses for pattern in select
    )


def lineage(name: str) -> list[str]:
    """The catalog, and so on down to this name."""
    return list(accumulate(name.split("."), "{}.{}".format))


def by_id(
    entries: Iterable[tuple[Located[str], T]], noun: str, fold: Callable[[str], str] = str.lower
) -> dict[str, T]:
    """The entries by their names, of which no two may fold to the same."""
    by_name: dict[str, T] = {}
    first: dict[str, Node] = {}
    problems: list[LelyError] = []
    for name, entry in entries:
        if (other := first.get(fold(name.value))) is not None:
            message = f"the {noun} '{name.value}' is already declared at {other.place}"
            problems.append(name.node.error(message))
        by_name[name.value], first[fold(name.value)] = entry, name.node
    raise_all(problems)
    return by_name
