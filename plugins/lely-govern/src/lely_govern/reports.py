"""A proposal in lely's words: changes, notes and differences."""

import re
from collections.abc import Collection, Iterator

from lely.model import Action, Cause, Change, Difference, Reconciliation, TextDiff
from lely.toolkit.text import count, some
from lely_govern import live_objects
from lely_govern.claims import (
    IDENTITIES,
    IN_DIRECTORY,
    ON_COLUMNS,
    PLACES,
    Claim,
    chosen,
    lineage,
)
from lely_govern.exposure import relying_on
from lely_govern.planner import Proposal
from lely_govern.specs import governs
from lely_govern.survey import Survey

#: It stands for all that is only forgotten or recorded, so that it is the same in every plan of
#: one piece of work, however much of that is done.
BOOKKEEPING = Change("state", "run", "bring the state up to date with the files")

#: For each kind: making a claim, and taking it back.
_WORDS = {
    "grant": ("grant {what} on {name} to {part}", "revoke {what} on {name} from {part}"),
    "classification": ("tag {name}.{part} with {what}", "take the tag {what} off {name}.{part}"),
    "column_mask": ("mask {name}.{part} with {value}", "take the mask off {name}.{part}"),
    "group_membership": ("add {what} to the group {name}", "take {what} out of the group {name}"),
}


def summary(claim: Claim, *, removed: bool = False) -> str:
    words = _WORDS.get(claim.kind, ("{kind} {name}",) * 2)[removed]
    kind = claim.kind.replace("_", " ")
    return words.format(
        kind=kind, name=claim.name, part=claim.part, what=claim.what, value=claim.value
    )


def changes(proposal: Proposal) -> list[Change]:
    work = proposal.work
    result = [_making(claim, proposal.survey) for claim in work.make]
    result += map(_removing, work.remove)
    if work.forget or work.record or work.set_by_tables:
        result.append(BOOKKEEPING)
    return result


def _making(claim: Claim, survey: Survey) -> Change:
    before, detail = survey.value(claim), claim.why
    if before is None or claim.kind == "grant":
        if claim.value and claim.kind not in ("column_mask", "group_membership"):
            detail += (claim.value,)
        return Change(claim.key, "create", summary(claim), detail=detail)
    diffs, warnings = [], []
    if claim.kind == "function":
        diffs.append(TextDiff("body", _in_lines(before), _in_lines(claim.value)))
    else:
        detail += () if claim.kind == "column_mask" else (claim.value,)
        detail += (f"was: {before}",)
    if claim.kind in ("column_mask", "function"):
        warnings.append("this may show values that are hidden now")
    if claim.key not in survey.owned and claim.kind not in IN_DIRECTORY:
        warnings.append("it overwrites what someone else has set")
    destructive = bool(warnings)
    return Change(
        claim.key, "update", summary(claim), destructive, detail, diffs=diffs, warnings=warnings
    )


def _in_lines(body: str) -> str:
    """One group on a line, so that a diff shows who gains or loses the real values."""
    return re.sub(r" (OR|THEN|ELSE) ", r"\n\1 ", body)


def _removing(claim: Claim) -> Change:
    is_loss = claim.kind in (*PLACES, *IDENTITIES, "function", "column_mask")
    action: Action = "delete" if is_loss else "update"
    detail = tuple(f"was given by {why}" for why in claim.why)
    warnings = (
        ["whoever can read the table then sees the real values"]
        if claim.kind == "column_mask"
        else []
    )
    return Change(claim.key, action, summary(claim, removed=True), detail=detail, warnings=warnings)


def notes(proposal: Proposal) -> Iterator[str]:
    survey = proposal.survey
    if survey.stored is None:
        yield (
            "the state is missing, as it is before a first apply, so nothing is revoked or deleted"
        )
    yield from dict.fromkeys(proposal.notes)
    if not survey.directory and any(
        claim.kind in IN_DIRECTORY for claim, _ in survey.declared.fixed
    ):
        yield "this back end has no users or groups, so the managed ones are passed over"
    if linked := survey.context.options.tables:
        masks = [key for key in proposal.work.set_by_tables if key.startswith("column_mask:")]
        if masks:
            yield f"the step '{linked.name}' already sets {count(len(masks), 'mask')} for this one"
    making = {claim.key for claim in (*proposal.work.make, *proposal.work.record)}
    theirs = [
        claim.key
        for claim in proposal.wanted
        if claim.key not in making and claim.key not in survey.owned
        if claim.kind not in PLACES or claim.name in survey.live
    ]
    if theirs:
        yield (
            "declared and already there, but never removed until `lely govern adopt` takes them: "
            + some(theirs)
        )
    if grants := [claim.key for claim in unmanaged(survey)]:
        yield f"{count(len(grants), 'grant')} that we never made, left in place: {some(grants)}"


def unmanaged(survey: Survey) -> list[Claim]:
    """The grants of others, on the objects that the files name and in the declared schemas."""
    claims, select = survey.compiled.claims, survey.context.options.select
    names = {
        claim.name for claim in claims.values() if claim.kind in (*PLACES, *ON_COLUMNS, "grant")
    }
    grants = (
        (relation, Claim("grant", relation.name, who, privilege))
        for relation in live_objects.securables(survey.snapshot)
        if relation.name in names
        or (relation.kind != "schema" and f"schema:{relation.ref.parent}" in claims)
        for who, held in relation.grants.items()
        for privilege in held
    )
    return [
        grant
        for relation, grant in grants
        if (key := grant.key) not in claims and key not in survey.owned
        if chosen([key], select) and not governs(survey.specs.get(relation.key), grant)
    ]


def reconciliation(proposal: Proposal) -> Reconciliation:
    survey, work = proposal.survey, proposal.work
    used = {name for claim in survey.owned.values() for name in lineage(claim.name)}
    causes = {claim.key: _cause(claim, survey, used) for claim in work.make}
    # A restore sets no mask that is new in the files, so it leaves the access to it to an apply.
    unset = [claim for claim in work.make if causes[claim.key] in ("source", "both")]
    for access, _ in relying_on(unset, work.make, survey):
        if causes[access.key] == "missing":
            causes[access.key] = "both"
    differences = [
        Difference(
            change.key,
            causes.get(change.key, "source"),
            change.summary,
            change.detail,
            diffs=change.diffs,
        )
        for change in changes(proposal)
        if change != BOOKKEEPING
    ]
    differences += [
        Difference(claim.key, "unmanaged", f"{claim.part} has {claim.what} on {claim.name}")
        for claim in unmanaged(survey)
    ]
    differences += [Difference(obstacle, "blocked") for obstacle in dict.fromkeys(work.obstacles)]
    remarks = [note for note in notes(proposal) if "never made" not in note]
    return Reconciliation(tuple(differences), len(proposal.wanted) - len(work.make), tuple(remarks))


def _cause(claim: Claim, survey: Survey, used: Collection[str]) -> Cause:
    """`used` are the objects in which we have set something."""
    now, then = survey.value(claim), survey.owned.get(claim.key)
    if then is None:
        # A schema that someone else made was there too, if we have set something in it.
        is_gone = claim.kind in PLACES and now is None and claim.name in used
        return "missing" if is_gone else "source"
    if then.value == claim.value:
        return "missing" if now is None else "target"
    return "source" if now == then.value else "both"
