"""Whether a fresh plan is an approved one, or what is left of it.

Ids and values are compared, and never what a reviewer is shown, so the wording can change.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from lely.model import is_covered
from lely.toolkit.text import some
from stevin import __version__
from stevin.errors import StalePlan
from stevin.model.plans import Diff, Plan, Step
from stevin.model.relations import Table, View
from stevin.model.risks import BREAKS_READER
from stevin.model.state import digest, is_bookkeeping_mark


class Approval(NamedTuple):
    """What is approved of one object, as `lely.model.is_covered` takes it."""

    fingerprint: str
    parts: tuple[str, ...]


def approval(diff: Diff, steps: Sequence[Step]) -> Approval:
    parts = tuple(sorted({digest(part) for part in _parts(diff, steps)}))
    return Approval(digest((parts, _starting_point(diff))), parts)


def _parts(diff: Diff, steps: Sequence[Step]) -> Iterator[tuple[str, ...]]:
    """Taking a step removes some of these, and adds none."""
    yield "to", digest(diff.desired), diff.outcome
    yield from (("overwrites", value) for value in diff.overwritten)
    if diff.action == "delete":
        yield "drops", digest(_starting_point(diff))
    for step in steps:
        if not step.bookkeeping:
            yield "step", step.operation_id
        for reason in step.reasons:
            if reason.code == BREAKS_READER:  # after a stop, another step may carry it
                yield "breaks", reason.subject
            elif reason.risk == "destructive":
                yield "loses", step.operation_id, reason.code, reason.subject


def _starting_point(diff: Diff) -> object:
    if diff.action == "delete":  # another step may take its grants, tags and masks off first
        return [(column.name, column.type) for column in getattr(diff.live, "columns", ())]
    if isinstance(live := diff.live, Table | View):
        own = {key: value for key, value in live.properties.items() if not is_bookkeeping_mark(key)}
        return replace(live, properties=own)
    return live


def check_still_holds(approved: Plan, fresh: Plan) -> None:
    then, now = approved.steps_by_key, fresh.steps_by_key
    shown = {diff.key: approval(diff, then[diff.key]) for diff in approved.changed}
    stale = [
        diff.table
        for diff in fresh.changed
        if diff.key not in shown or not is_covered(approval(diff, now[diff.key]), shown[diff.key])
    ]
    if not stale:
        return
    problem = f"{some(stale)} changed since this plan was made"
    if approved.tool_version != __version__:
        problem = (
            f"stevin {approved.tool_version} made this plan, and {__version__} would now take "
            f"other steps for {some(stale)}"
        )
    raise StalePlan(problem, suggestion="Make a new plan, and review that.")
