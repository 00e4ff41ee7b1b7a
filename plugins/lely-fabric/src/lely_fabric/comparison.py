"""The source, the workspace and the last deployment, compared. Nothing here does I/O."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from lely.model import Cause, Change
from lely.toolkit.text import some
from lely_fabric import descriptions, kinds, parts
from lely_fabric.leftovers import leftovers
from lely_fabric.model import LABELS, Aspect, LiveItem, Record, Setup, SourceItem, Verdict, history
from lely_fabric.ordering import ordered
from lely_fabric.pairing import Pair, Records, is_ours, paired
from lely_fabric.selection import EVERYTHING, Selection

_WHY: dict[Cause, str] = {
    "source": "changed in the source",
    "target": "changed in the workspace",
    "both": "changed on both sides",
    "unknown": "differs, with no record of why",
    "unchecked": "cannot be read, and is not recorded as deployed",
}
_VERBS: dict[tuple[Aspect, ...], str] = {("name",): "rename", ("folder",): "move"}


class _Difference(NamedTuple):
    aspect: Aspect
    cause: Cause
    #: Whether the workspace holds something there that lely did not deploy.
    edited: bool = False


def compare(
    source: Sequence[SourceItem],
    workspace: Sequence[LiveItem],
    records: Records | None = None,
    selection: Selection = EVERYTHING,
    *,
    restoring: bool = False,
) -> list[Verdict]:
    """A verdict on every item, in the order of deployment. `records` is None without a state.

    A restore is asked to undo edits in the workspace, so there they need no further consent.
    """
    pairs = paired(source, workspace, records or {})
    verdicts = [_verdict(pair, records is not None, restoring) for pair in pairs]
    rest = leftovers(pairs, workspace, records or {}, selection)
    return ordered(source, workspace, verdicts) + rest


def _verdict(pair: Pair, has_state: bool, restoring: bool) -> Verdict:
    item, live = pair.item, pair.live
    live_id = live.id if live else None
    if item.excluded:
        return Verdict(item.key, None, id=live_id, recorded_as=pair.recorded_as, excluded=True)
    if item.problems:
        return Verdict(item.key, "blocked", "; ".join(item.problems), id=live_id)
    goal = Record(
        item.type,
        item.name,
        item.folder,
        item.description,
        source=pair.digest,
        setup=item.setup,
        private=item.private,
        secret_lines=item.secret_lines,
        source_name=item.source_name,
        shortcuts=tuple(sorted(parts.shortcuts(item.parts))),
    )
    verdict = _existing(pair, live, goal, restoring) if live else _absent(pair, goal, has_state)
    begun = pair.record.begun if pair.record else None
    verdict = replace(verdict, recorded_as=pair.recorded_as, resumed=begun is not None)
    if live and begun and verdict.cause in (None, "source") and begun.goal.same_source(goal):
        summary = "a run that was deploying it did not finish"
        goal = replace(verdict.goal or goal, owned=begun.goal.owned)
        # The very change that was approved, so that its plan file can be applied again.
        is_new_loss = verdict.change and verdict.change.destructive and not begun.change.destructive
        change = verdict.change if is_new_loss and verdict.needs_copy else begun.change
        return replace(verdict, cause="source", summary=summary, change=change, goal=goal)
    return verdict


def _absent(pair: Pair, goal: Record, has_state: bool) -> Verdict:
    record = pair.record
    cause: Cause
    if record is None or record.id is None:
        cause, summary = ("source" if has_state else "missing"), "not in the workspace"
    elif record.same_source(goal):
        cause, summary = "missing", "deleted from the workspace"
    else:
        cause, summary = "both", "deleted from the workspace, and changed in the source"
    return Verdict(pair.item.key, cause, summary, descriptions.creation(pair), goal=goal)


def _existing(pair: Pair, live: LiveItem, goal: Record, restoring: bool) -> Verdict:
    item, record = pair.item, pair.record
    differences = list(_differences(pair, live))
    differing = tuple(difference.aspect for difference in differences)
    redefines = "definition" in differing
    goal = _goal_for(pair, live, goal, redefines)
    unchecked = live.unread if pair.deployed is None else None
    # Settings cannot be read back, so an item that was found in place gets them once.
    needs_setup = record is None and item.setup != Setup()
    aspects: tuple[Aspect, ...] = (*differing, "setup") if needs_setup else differing
    if not differences:
        steps = tuple(descriptions.setup_steps(item))
        run = Change(item.key, "run", f"record {item.key}", detail=steps) if needs_setup else None
        return Verdict(item.key, None, "", run, aspects, unchecked, live.id, goal=goal)

    cause, *other_causes = {difference.cause for difference in differences}
    if other_causes:
        cause = "both" if record and record.source else "unknown"
    losses = list(_losses(pair, differences))
    may_lose_data = redefines and (pair.deployed is None or item.type in kinds.DEFINE_DATA)
    is_asked_for = restoring and cause == "target"
    change = descriptions.update(
        pair,
        live,
        aspects,
        f"{_VERBS.get(differing, 'update')} {item.key}: {_WHY[cause]}",
        destructive=may_lose_data or (bool(losses) and not is_asked_for),
        losses=losses,
    )
    summary = f"differs in its {' and '.join(differing)}"
    verdict = Verdict(item.key, cause, summary, change, aspects, unchecked, live.id, goal=goal)
    return replace(verdict, needs_copy=bool(losses))


def _goal_for(pair: Pair, live: LiveItem, goal: Record, redefines: bool) -> Record:
    record = pair.record
    taken_over = redefines and live.type not in kinds.HOLD_DATA
    owned = taken_over or (record is not None and is_ours(record, live, pair.known))
    seen = "" if pair.deployed is None else parts.fingerprint(pair.deployed, pair.values)
    if record and record.source == pair.digest:
        seen = record.seen or seen
    return replace(goal, id=live.id, owned=owned, seen=seen, values=pair.values)


def _differences(pair: Pair, live: LiveItem) -> Iterator[_Difference]:
    item, record = pair.item, pair.record

    def difference(aspect: Aspect, in_source: bool, edited: bool) -> _Difference:
        if not edited:
            return _Difference(aspect, "source" if in_source else "target")
        if not (record and record.source) or (aspect == "definition" and pair.is_namesake):
            return _Difference(aspect, "unknown", edited)
        return _Difference(aspect, "both" if in_source else "target", edited)

    for label in LABELS:
        wanted, actual = getattr(item, label), getattr(live, label)
        follows_its_eventhouse = (item.type, label) == ("KQLDatabase", "folder")
        if wanted != actual and not follows_its_eventhouse:
            ours = [getattr(past, label) for past in history(record)]
            edited = actual not in (*ours, item.temporary_name)
            yield difference(label, wanted not in ours[:1], edited)
    in_source = record is None or record.source != pair.digest
    if pair.deployed is not None:
        if not pair.same_definition:
            yield difference("definition", in_source, not pair.is_as_deployed)
    elif item.parts and (in_source or (record and record.values != pair.values)):
        yield _Difference("definition", "source" if record else "unchecked")
    if record and record.setup != item.setup:
        yield _Difference("setup", "source")


def _losses(pair: Pair, differences: Sequence[_Difference]) -> Iterator[str]:
    """The work of others that the change would overwrite."""
    if edited := [difference.aspect for difference in differences if difference.edited]:
        yield f"overwrites the {' and '.join(edited)} in the workspace, after saving a copy"
    if any(difference.aspect == "definition" for difference in differences):
        # What was read back after a deployment may hold others' shortcuts, so these go by name.
        ours = {name for past in history(pair.record) for name in past.shortcuts}
        wanted = parts.shortcuts(pair.wanted)
        theirs = [
            name
            for name, shortcut in parts.shortcuts(pair.deployed or {}).items()
            if name not in ours and wanted.get(name) != shortcut
        ]
        if theirs:
            yield f"removes or replaces shortcuts that lely did not make: {some(theirs)}"
