"""A proposal in lely's words: changes, notes and differences."""

from collections.abc import Collection, Iterator

from lely.model import Action, Cause, Change, Difference, Reconciliation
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
    uncovered,
)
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
    return [
        *(_making(claim, proposal.survey) for claim in work.make),
        *map(_removing, work.remove),
        *[BOOKKEEPING] * bool(work.forget or work.record),
    ]


def _making(claim: Claim, survey: Survey) -> Change:
    before, detail = survey.value(claim), claim.why
    if claim.value and claim.kind not in ("column_mask", "group_membership"):
        detail += (claim.value,)
    if before is None or claim.kind == "grant":
        return Change(claim.key, "create", summary(claim), detail=detail)
    # Another mask or function may show what this one hid, and what is not ours is someone's work.
    is_foreign = claim.key not in survey.owned and claim.kind not in IN_DIRECTORY
    destructive = is_foreign or claim.kind in ("column_mask", "function")
    return Change(claim.key, "update", summary(claim), destructive, (*detail, f"was: {before}"))


def _removing(claim: Claim) -> Change:
    is_loss = claim.kind in (*PLACES, *IDENTITIES, "function", "column_mask")
    action: Action = "delete" if is_loss else "update"
    detail = tuple(f"was given by {why}" for why in claim.why)
    return Change(claim.key, action, summary(claim, removed=True), detail=detail)


def notes(proposal: Proposal) -> Iterator[str]:
    survey = proposal.survey
    if survey.stored is None:
        yield (
            "the state is missing, as it is before a first apply, so nothing is revoked or deleted"
        )
    yield from dict.fromkeys(proposal.notes)
    if not survey.directory and any(it.kind in IN_DIRECTORY for it, _ in survey.declared.fixed):
        yield "a lakehouse has no users or groups, so the managed ones are passed over"
    making = {claim.key for claim in proposal.work.make}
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
    if grants := [it.key for it in unmanaged(survey)]:
        yield f"{count(len(grants), 'grant')} that we never made, left in place: {some(grants)}"


def unmanaged(survey: Survey) -> list[Claim]:
    """The grants of others, on the objects that the files name and in the declared schemas."""
    claims, select = survey.compiled.claims, survey.context.options.select
    names = {it.name for it in claims.values() if it.kind in (*PLACES, *ON_COLUMNS, "grant")}
    grants = (
        (it, Claim("grant", it.name, who, privilege))
        for it in live_objects.securables(survey.snapshot)
        if it.name in names or (it.kind != "schema" and f"schema:{it.ref.parent}" in claims)
        for who, held in it.grants.items()
        for privilege in held
    )
    return [
        grant
        for it, grant in grants
        if (key := grant.key) not in claims and key not in survey.owned
        if chosen([key], select) and not governs(survey.specs.get(it.key), grant)
    ]


def reconciliation(proposal: Proposal) -> Reconciliation:
    survey, work = proposal.survey, proposal.work
    used = {name for it in survey.owned.values() for name in lineage(it.name)}
    causes = {claim.key: _cause(claim, survey, used) for claim in work.make}
    # A restore sets no mask that is new in the files, so it leaves the access to it to an apply.
    unset = [claim for claim in work.make if causes[claim.key] in ("source", "both")]
    for grant, _ in uncovered(work.make, unset):
        if causes[grant.key] == "missing":
            causes[grant.key] = "both"
    differences = [
        Difference(change.key, causes.get(change.key, "source"), change.summary, change.detail)
        for change in changes(proposal)
        if change != BOOKKEEPING
    ]
    differences += [
        Difference(it.key, "unmanaged", f"{it.part} has {it.what} on {it.name}")
        for it in unmanaged(survey)
    ]
    differences += [Difference(it, "blocked") for it in dict.fromkeys(work.obstacles)]
    said = [it for it in notes(proposal) if "never made" not in it]
    return Reconciliation(tuple(differences), len(proposal.wanted) - len(work.make), tuple(said))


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
