"""`${steps.…}`, `${env.…}`, `${var.…}` and `${target}`: their syntax, and filling them in."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lely.errors import ConfigError, LelyError
from lely.model import Output, Secret
from lely.toolkit.documents import Node, node_of

_OPENING = re.compile(r"\$\$\{|\$\{([^}]*)(\}?)")
_REFERENCE = re.compile(
    r"target|var\.[A-Za-z_][\w-]*|env\.[A-Za-z_]\w*|steps(\.[\w-]+){2,}", re.ASCII
)


@dataclass(frozen=True, slots=True)
class Reference:
    #: What stands between the braces.
    text: str

    @property
    def kind(self) -> str:
        """`steps`, `env`, `var` or `target`."""
        return self.text.partition(".")[0]

    @property
    def name(self) -> str:
        """The variable, or the step."""
        return self.text.split(".")[1]

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(self.text.split(".")[2:])

    def __str__(self) -> str:
        return f"${{{self.text}}}"


@dataclass(frozen=True, slots=True)
class Pending:
    """A text whose references have no answers yet."""

    written: str
    references: tuple[Reference, ...]

    @property
    def is_whole(self) -> bool:
        """One reference and nothing else, so it may turn out to be of any type."""
        return [self.written] == [str(reference) for reference in self.references]

    @property
    def is_secret(self) -> bool:
        return any(reference.kind == "env" for reference in self.references)


def parse(node: Node) -> list[str | Reference]:
    """A text's literal pieces and references, in order."""
    text: str = node.value
    pieces: list[str | Reference] = []
    end = 0
    for opening in _OPENING.finditer(text):
        inside, closed = opening.groups()
        if inside is not None and not (closed and _REFERENCE.fullmatch(inside)):
            raise node.error(
                f"{opening[0][:80]} is not a reference" if closed else "a ${ is not closed",
                "Write ${steps.NAME.OUTPUT}, ${var.NAME}, ${target} or ${env.NAME}; "
                "$${ gives the characters ${.",
            )
        pieces += [text[end : opening.start()], "${" if inside is None else Reference(inside)]
        end = opening.end()
    return [piece for piece in (*pieces, text[end:]) if piece]


def fill(
    node: Node, replace: Callable[[Node, str], Node], problems: list[LelyError], label: str = ""
) -> Node:
    """The tree with each text that holds `${` replaced. `label` is the key right above it."""
    value = node.value
    if isinstance(value, dict):
        return node.holding({k: fill(item, replace, problems, k) for k, item in value.items()})
    if isinstance(value, list):
        return node.holding([fill(item, replace, problems) for item in value])
    if not isinstance(value, str) or "${" not in value:
        return node
    try:
        return replace(node, label)
    except ConfigError as problem:
        problems.append(problem)
        return node.holding(Pending("${}", (Reference(""),)))  # fits anywhere: no second error


def pending(node: Node, label: str, check: Callable[[Reference, Node, str], None]) -> Node:
    """The text as written, after `check` has seen each of its references."""
    references = tuple(piece for piece in parse(node) if isinstance(piece, Reference))
    for reference in references:
        check(reference, node, label)
    return node.holding(Pending(node.value, references))


def answered(node: Node, answer: Callable[[Reference, Node], Any]) -> Node:
    """The text with its references filled in. An answer is never searched for more of them.

    An answer is a plain value, or a node, which keeps the spelling of a number.
    """
    pieces = parse(node)
    values = [piece if isinstance(piece, str) else answer(piece, node) for piece in pieces]
    parts = [value if isinstance(value, Node) else node_of(value, node) for value in values]
    if len(parts) == 1:
        return node.holding(parts[0].value, parts[0].text)
    text = ""
    for piece, part in zip(pieces, parts, strict=True):
        if isinstance(part.value, list | dict):
            raise node.error(f"{piece} is a list or a mapping, so it cannot stand inside text")
        text += part.value.reveal() if isinstance(part.value, Secret) else part.text or ""
    is_secret = any(isinstance(part.value, Secret) for part in parts)
    return node_of(Secret(text) if is_secret else text, node)


class Declarations:
    """A step's outputs, to be found by name however many there are."""

    def __init__(self, outputs: Sequence[Output]) -> None:
        self.names = [output.name for output in outputs]
        self._plain = {output.name: output for output in reversed(outputs) if not output.shape}
        self._shapes = [output for output in outputs if output.shape]

    def of_name(self, name: str) -> Output | None:
        """The most literal one that declares an output of this name."""
        covering = (shape for shape in self._shapes if shape.covers(name))
        return self._plain.get(name) or max(covering, key=_rank, default=None)

    def of_path(self, path: tuple[str, ...]) -> Output | None:
        """The one that a reference names: the most literal that fits, then the longest."""
        fitting = (self.of_name(".".join(path[: end + 1])) for end in range(len(path)))
        return max(filter(None, fitting), key=_rank, default=None)


def _rank(output: Output) -> tuple[int, int]:
    return len(output.parts) - output.name.count("<"), len(output.parts)
