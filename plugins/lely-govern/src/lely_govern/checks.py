"""What is wrong with the files, as only the target or the linked step can show."""

from collections.abc import Iterator, Sequence

from lely.errors import LelyError, UsageError, did_you_mean
from lely_govern.claims import IN_DIRECTORY, PLACES, Claim, chosen
from lely_govern.exposure import relying_on
from lely_govern.live_objects import columns_of
from lely_govern.scim import group_of, member_of
from lely_govern.specs import governs, object_key
from lely_govern.survey import Survey


def missing_identities(survey: Survey, made: Sequence[Claim]) -> Iterator[str]:
    coming = {claim.key for claim in made}
    for claim in made:
        is_unnumbered = claim.kind == "grant" and claim.part.startswith("service_principal:")
        if is_unnumbered and claim.part not in coming:
            yield f"{survey.compiled.nodes[claim.key].place}: the account has no {claim.part}"
        if claim.kind == "group_membership" and survey.directory:
            for identity in (group_of(claim), member_of(claim)):
                if identity.key not in coming and not survey.directory.find(identity):
                    place = survey.compiled.nodes[claim.key].place
                    yield f"{place}: the account has no {identity.key}"


def masks_left_out(survey: Survey, made: Sequence[Claim]) -> Iterator[str]:
    """`select` must not give access to a column before its mask is set."""
    gives_access = any(claim.kind in ("grant", "group_membership") for claim in made)
    if not (survey.context.options.select and gives_access):
        return
    coming = {claim.key for claim in made}
    unset = [
        claim
        for claim in survey.compiled.claims.values()
        if claim.kind == "column_mask" and claim.key not in coming
        if survey.value(claim) != claim.value
    ]
    for _, mask in relying_on(unset, made, survey):
        yield f"{mask.key} must be set before access is given, and `select` leaves it out"
    for gap in survey.compiled.gaps:
        if gap.blocking and gap.sources[0].startswith("taxonomy:"):
            yield str(gap)


def awaits_tables(survey: Survey) -> bool:
    """Whether the linked step has yet to add, rename or drop a column that needs a mask."""
    if survey.live is survey.snapshot or not any(
        marking.rule for marking in survey.declared.markings
    ):
        return False
    if columns_of(survey.live).keys() == columns_of(survey.snapshot).keys():
        return False
    now, later = (
        {key for key, claim in compiled.claims.items() if claim.kind == "column_mask"}
        | {gap.problem for gap in compiled.gaps if gap.table}
        for compiled in (survey.declared.marks(survey.live), survey.declared.marks(survey.snapshot))
    )
    return now != later


def unknown_addresses(survey: Survey, select: Sequence[str]) -> Iterator[LelyError]:
    if not select:
        return
    claims = (*survey.compiled.claims.values(), *survey.owned.values())
    known = {address for claim in claims for address in (claim.key, *claim.sources)}
    known |= {address for gap in survey.compiled.gaps for address in gap.sources}
    for address in select:
        if not chosen(known, [address]):
            hint = did_you_mean(address, sorted(known))
            yield UsageError(f"nothing has the address '{address}'", suggestion=hint)


def conflicts(survey: Survey, wanted: Sequence[Claim]) -> Iterator[LelyError]:
    """What this step and the linked one would each set in their own way."""
    if not (linked := survey.context.options.tables):
        return
    places = {spec.relation.key: spec.place for spec in survey.context.table_specs.loaded}
    for claim in wanted:
        key, node = object_key(claim), survey.compiled.nodes[claim.key]
        if claim.kind in PLACES:
            if claim.value and key not in survey.live and key in survey.snapshot:
                yield node.error(
                    f"the step '{linked.name}' would make {key} first, without this location",
                    f"Above it, add a govern step with `select: [catalog:{key.split('.')[0]}]`.",
                )
        elif claim.kind not in IN_DIRECTORY and governs(survey.specs.get(key), claim):
            yield node.error(
                f"{claim.key} ({'; '.join(claim.why)}) is also governed by the step "
                f"'{linked.name}', in {places[key]().file}",
                "Take it out of one of the two.",
            )
