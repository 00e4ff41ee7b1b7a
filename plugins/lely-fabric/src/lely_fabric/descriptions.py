"""What a plan shows of an item's change. Nothing here does I/O."""

from collections.abc import Collection, Iterator, Sequence

from lely.model import Change, Cost, TextDiff
from lely_fabric import kinds, parts
from lely_fabric.model import LABELS, Aspect, LiveItem, SourceItem, history
from lely_fabric.pairing import Pair
from lely_fabric.secrets import only_known_lines

#: A plan holds both sides of a diff, so a larger part is only named.
MAX_DIFF_BYTES = 256 << 10


def creation(pair: Pair) -> Change:
    item = pair.item
    detail = [f"folder: {item.folder}"] if item.folder else []
    return Change(
        item.key,
        "create",
        f"create {item.key}",
        detail=(*detail, *setup_steps(item)),
        warnings=item.warnings,
        cost=_upload(item),
        fingerprint=_fingerprint(item.folder, item.description, pair.digest, item.setup),
    )


def update(
    pair: Pair,
    live: LiveItem,
    aspects: Collection[Aspect],
    summary: str,
    *,
    destructive: bool,
    losses: Sequence[str],
) -> Change:
    """`losses` say whose work the change overwrites."""
    item = pair.item
    labels = [
        f"{label}: '{getattr(live, label)}' becomes '{getattr(item, label)}'"
        for label in LABELS
        if label in aspects
    ]
    detail, warnings = list(labels), [*losses, *item.warnings]
    diffs: list[TextDiff] = []
    deployed: parts.Parts = {}
    if "definition" in aspects:
        if item.type in kinds.DEFINE_DATA:
            warnings.append("a new definition can drop tables, or shorten how long rows are kept")
        if pair.deployed is None:
            warnings.append(f"overwrites it unseen, and cannot save a copy: {live.unread}")
        else:
            deployed = _with_names(pair, pair.deployed)
            for line, diff in _part_changes(pair, deployed, _with_names(pair, pair.wanted)):
                detail.append(line)
                diffs += [diff] if diff else []
    if "definition" in aspects or "setup" in aspects:
        detail += setup_steps(item)
    return Change(
        item.key,
        "update",
        summary,
        destructive,
        tuple(detail),
        diffs=tuple(diffs),
        warnings=tuple(warnings),
        cost=_upload(item) if "definition" in aspects else None,
        fingerprint=_fingerprint(
            sorted(aspects), labels, parts.digest(deployed), pair.digest, item.setup
        ),
    )


def setup_steps(item: SourceItem) -> Iterator[str]:
    if item.type == "Environment" and item.parts:
        yield "then publishes it"
    if item.setup.value_set:
        yield f"then activates the value set {item.setup.value_set}"
    for connection in item.setup.connections:
        yield f"then binds it to the connection {connection}"


def _upload(item: SourceItem) -> Cost | None:
    if not item.parts:
        return None
    size = None if item.private else sum(map(len, item.parts.values()))  # it would tell a length
    return Cost("uploads", bytes=size, files=len(item.parts))


def _fingerprint(*values: object) -> str:
    return parts.digest({"": repr(values).encode()})


def _with_names(pair: Pair, definition: parts.Parts) -> parts.Parts:
    """Names in place of IDs, so that a change is the same before and after those items exist."""
    names = {
        token: f"<{reference.attribute} of {reference.key}>"
        for token, reference in pair.item.references.items()
    }
    return parts.filled(parts.tokenised(definition, pair.values), names)


def _part_changes(
    pair: Pair, deployed: parts.Parts, wanted: parts.Parts
) -> Iterator[tuple[str, TextDiff | None]]:
    for path in sorted(deployed.keys() | wanted.keys()):
        old, new = deployed.get(path), wanted.get(path)
        if old == new:
            continue
        line = f"{path}: {'added' if old is None else 'removed' if new is None else 'changed'}"
        before, after = parts.text_of(old or b""), parts.text_of(new or b"")
        if path in pair.item.private:
            yield f"{line}; not shown, since it holds a secret", None
        elif before is None or after is None:
            yield line, None
        elif max(len(before), len(after)) > MAX_DIFF_BYTES:
            yield f"{line}; too large to show", None
        elif _may_hold_a_secret(pair, path):
            yield line, TextDiff(path, only_known_lines(before, after), after)
        else:
            yield line, TextDiff(path, before, after)


def _may_hold_a_secret(pair: Pair, path: str) -> bool:
    """Whether the deployed part may. Only the record of its deployment can say that it does not."""
    if any(path in past.private for past in history(pair.record)):
        return True
    if pair.is_as_deployed:
        return False
    has_record = pair.record is not None and bool(pair.record.source) and not pair.is_namesake
    # Another tool, or a run with another state, may have filled in a rule's secret since.
    return not has_record or pair.item.under_secret_rule
