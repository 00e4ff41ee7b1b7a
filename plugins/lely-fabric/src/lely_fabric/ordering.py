"""Puts changes in the order that references and names demand. Nothing here does I/O."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from msgspec.structs import replace

from lely_fabric import kinds
from lely_fabric.model import LiveItem, SourceItem, Verdict


def ordered(
    source: Sequence[SourceItem], workspace: Sequence[LiveItem], verdicts: Sequence[Verdict]
) -> list[Verdict]:
    """The source's verdicts, each after those that it needs. One that has no place is blocked."""
    items = {item.key: item for item in source}
    found = {verdict.key: verdict for verdict in verdicts}
    holders = {live.key.casefold(): live for live in workspace}
    by_id = {verdict.id: verdict for verdict in verdicts}
    #: For each change, the changes that it refers to, and the rename that frees its name.
    needs: dict[str, set[str]] = {key: set() for key in found}
    frees: dict[str, set[str]] = {key: set() for key in found}
    changing = {verdict.key for verdict in verdicts if verdict.change}
    for key in changing:
        item, verdict = items[key], found[key]
        needs[key] = {to.key for to in item.references.values()} & changing
        holder = holders.get(key.casefold())
        if holder and holder.id != verdict.id and (not verdict.id or "name" in verdict.aspects):
            if holder.id in by_id and "name" in by_id[holder.id].aspects:
                frees[key] = {by_id[holder.id].key}
            else:
                found[key] = _blocked(verdict, f"{holder.key} in the workspace has that name")
        elif not verdict.id and item.creation_payload and item.parts:  # one call cannot take both
            found[key] = replace(verdict, hollow=True)

    while True:
        try:
            graph = {key: sorted(needs[key] | frees[key]) for key in found}
            order = list(TopologicalSorter(graph).static_order())
            break
        except CycleError as error:
            cycle: list[str] = error.args[1]
        # A reference needs only the ID, which an item has if it exists or is first made empty.
        links = [
            (first, then)
            for first, then in pairwise(cycle)
            if first in needs[then]
            and (found[first].id or not (frees[first] or items[first].type in kinds.NEVER_EMPTY))
        ]
        if links:
            first, then = max(links, key=lambda link: bool(found[link[0]].id))
            needs[then].remove(first)
            found[first] = replace(found[first], hollow=not found[first].id)
            continue
        for key in cycle:
            why = f"each of {', '.join(sorted(set(cycle)))} has to come first; take two applies"
            found[key], needs[key], frees[key] = _blocked(found[key], why), set(), set()

    for key in order:
        verdict = found[key]
        targets = (found[to.key] for to in items[key].references.values())
        pending = [to.key for to in targets if not to.id and to.cause != "missing"]
        if pending and verdict.cause in ("missing", "target", "unknown"):  # restore cannot do it
            summary = f"{verdict.summary}; it needs {pending[0]}, which only `apply` creates"
            verdict = replace(verdict, cause="both", summary=summary)
        found[key] = replace(verdict, after=tuple(graph[key]))
    return [found[key] for key in order]


def _blocked(verdict: Verdict, why: str) -> Verdict:
    return Verdict(verdict.key, "blocked", why, id=verdict.id)
