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
    order = _Order(source, workspace, verdicts)
    while True:
        graph = {key: sorted(order.refers_to[key] | order.takes_name_of[key]) for key in order.keys}
        try:
            keys = list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            order.break_cycle(error.args[1])
        else:
            return [replace(order.settled(key), after=tuple(graph[key])) for key in keys]


class _Order:
    def __init__(
        self,
        source: Sequence[SourceItem],
        workspace: Sequence[LiveItem],
        verdicts: Sequence[Verdict],
    ) -> None:
        self._items = {item.key: item for item in source}
        self._verdicts = {verdict.key: verdict for verdict in verdicts}
        self.keys = list(self._verdicts)
        #: For each change, the changes that it refers to, and the rename that frees its name.
        self.refers_to: dict[str, set[str]] = {key: set() for key in self.keys}
        self.takes_name_of: dict[str, set[str]] = {key: set() for key in self.keys}
        holders = {live.key.casefold(): live for live in workspace}
        renamed = {verdict.id: verdict.key for verdict in verdicts if "name" in verdict.aspects}
        changing = {verdict.key for verdict in verdicts if verdict.change}
        absent = {verdict.key for verdict in verdicts if verdict.excluded and not verdict.id}
        for key in changing:
            item, verdict = self._items[key], self._verdicts[key]
            referenced = {reference.key for reference in item.references.values()}
            self.refers_to[key] = referenced & changing
            holder = holders.get(key.casefold())
            needs_name = not verdict.id or "name" in verdict.aspects
            if not verdict.id and item.creation_payload and item.parts:  # one call cannot take both
                self._verdicts[key] = replace(verdict, hollow=True)
            if lacking := sorted(referenced & absent):
                self._block(key, f"it refers to {lacking[0]}, which is excluded and not deployed")
            elif holder and holder.id != verdict.id and needs_name:
                if holder.id not in renamed:
                    self._block(key, f"{holder.key} in the workspace has that name")
                elif self._verdicts[key].hollow:  # empty items are made before any rename
                    self._step_aside(renamed[holder.id])
                else:
                    self.takes_name_of[key].add(renamed[holder.id])

    def break_cycle(self, cycle: list[str]) -> None:
        links = list(pairwise(cycle))
        for first, then in links:
            if first in self.takes_name_of[then]:
                self.takes_name_of[then].remove(first)
                self._step_aside(first)
                return
        # A reference needs only the ID, which an item has if it exists or is first made empty.
        existing = [link for link in links if self._verdicts[link[0]].id]
        can_be_empty = [
            link for link in links if self._items[link[0]].type not in kinds.NEVER_EMPTY
        ]
        if not (existing or can_be_empty):
            names = ", ".join(sorted(set(cycle)))
            for key in cycle:
                self._block(key, f"each of {names} has to come first; take two applies")
            return
        first, then = (existing or can_be_empty)[0]
        self.refers_to[then].remove(first)
        if not existing:
            self._verdicts[first] = replace(self._verdicts[first], hollow=True)
            for holder in self.takes_name_of[first]:
                self._step_aside(holder)

    def settled(self, key: str) -> Verdict:
        """Call it in order. A restore cannot deploy what refers to an item that it leaves."""
        verdict = self._verdicts[key]
        references = self._items[key].references.values()
        targets = (self._verdicts[reference.key] for reference in references)
        pending = [target.key for target in targets if not target.id and target.cause != "missing"]
        if pending and verdict.cause in ("missing", "target", "unknown"):
            summary = f"{verdict.summary}; it needs {pending[0]}, which only `apply` creates"
            self._verdicts[key] = replace(verdict, cause="both", summary=summary)
        return self._verdicts[key]

    def _step_aside(self, key: str) -> None:
        self._verdicts[key] = replace(self._verdicts[key], steps_aside=True)

    def _block(self, key: str, reason: str) -> None:
        self._verdicts[key] = Verdict(key, "blocked", reason, id=self._verdicts[key].id)
        self.refers_to[key], self.takes_name_of[key] = set(), set()
