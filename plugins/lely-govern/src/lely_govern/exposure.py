"""Which new access would reach a column whose mask is not set yet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from lely_govern import live_objects
from lely_govern.claims import Claim, lineage
from lely_govern.survey import Survey
from stevin.model.kinds import KINDS


def relying_on(
    unset: Iterable[Claim], claims: Iterable[Claim], survey: Survey
) -> Iterator[tuple[Claim, Claim]]:
    """Each grant or membership among the claims that needs an `unset` mask, with that mask."""
    masks = [claim for claim in unset if claim.kind == "column_mask"]
    if not masks:
        return
    relations = list(live_objects.securables(survey.snapshot))
    # A view may read any table.
    views = (relation.name for relation in relations if KINDS[relation.kind].reads_tables)
    needs = {name: masks[0] for view in views for name in lineage(view)}
    needs |= {name: mask for mask in masks for name in lineage(mask.name)}

    # By principal: a mask that one of its grants needs, whether that is declared or only there.
    held = [(who, relation.name) for relation in relations for who in relation.grants]
    declared = survey.compiled.claims.values()
    held += [(claim.part, claim.name) for claim in declared if claim.kind == "grant"]
    needed_by = {who.lower(): needs[name] for who, name in held if name in needs}
    groups = _Groups(survey)
    for claim in claims:
        if claim.kind == "grant" and claim.name in needs:
            yield claim, needs[claim.name]
        elif claim.kind == "group_membership" and needed_by:
            holders = sorted(groups.with_those_above(claim.name) & needed_by.keys())
            yield from ((claim, needed_by[holder]) for holder in holders)


class _Groups:
    """A group's members also have the grants of each group that it is in."""

    def __init__(self, survey: Survey) -> None:
        self._directory = survey.directory
        self._declared_parents = defaultdict(list)
        for claim, _ in survey.declared.fixed:
            if claim.kind == "group_membership" and claim.part == "group":
                self._declared_parents[claim.what.lower()].append(claim.name)

    def with_those_above(self, group: str) -> set[str]:
        names, waiting = set(), [group]
        while waiting:
            name = waiting.pop()
            if name.lower() not in names:
                names.add(name.lower())
                waiting += self._declared_parents[name.lower()]
                waiting += self._directory.groups_above(name) if self._directory else ()
        return names
