"""Which claims to make and which to take back. stevin finds the steps that this takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from lely.errors import raise_all
from lely_govern import checks, live_objects
from lely_govern.claims import IDENTITIES, IN_DIRECTORY, ON_COLUMNS, PLACES, Claim, chosen, lineage
from lely_govern.scim import group_of
from lely_govern.specs import by_key, governs, object_key, to_specs
from lely_govern.survey import Survey
from stevin import api
from stevin.model import Step, View


class Work(msgspec.Struct):
    """What an apply does. It is the plan's payload."""

    make: list[Claim] = []
    remove: list[Claim] = []
    #: For the state alone: the keys to take out, and then the claims to put in.
    forget: list[str] = []
    record: list[Claim] = []
    #: Which of the objects are views.
    views: list[str] = []
    #: Why it cannot be done.
    obstacles: list[str] = []
    #: The keys among `make` that the linked step sets first. They are then only recorded.
    set_by_tables: list[str] = []
    #: Whether it counts on columns that the linked step has not changed yet.
    awaits_tables: bool = False


@dataclass(frozen=True)
class Proposal:
    survey: Survey
    #: The selected claims of the files.
    wanted: list[Claim]
    work: Work
    notes: list[str]


def propose(survey: Survey, *, destroying: bool = False) -> Proposal:
    claims, select = survey.compiled.claims, survey.context.options.select
    wanted, work, notes = survey.selected(claims.values()), Work(), list[str]()
    if not destroying:
        raise_all([*checks.unknown_addresses(survey, select), *checks.conflicts(survey, wanted)])
    for gap in survey.compiled.gaps:
        if chosen(gap.sources, select):
            (work.obstacles if gap.blocking else notes).append(str(gap))

    retired = [
        claim
        for claim in survey.selected(survey.owned.values())
        if claim.key not in claims and not (destroying and claim.adopted)
    ]
    # What cannot be seen is not gone, so it stays in the state.
    unlisted = live_objects.unlisted_schemas(survey.snapshot)
    retired = [claim for claim in retired if claim.name.rpartition(".")[0] not in unlisted]
    if destroying:
        retired = _without_masks_in_need(retired, survey, notes)
    removable = [claim for claim in retired if _is_ours_to_remove(claim, survey, notes)]
    needed = _functions_in_use(survey, wanted, removable)
    work.remove = [claim for claim in removable if claim.key not in needed]
    work.remove += _default_schemas(removable, survey)
    work.views = [
        relation.name
        for relation in live_objects.securables(survey.snapshot)
        if isinstance(relation, View)
    ]
    steps = by_key(_steps(survey, wanted, work))
    work.make = [claim for claim in wanted if _differs(claim, survey, steps)]
    work.obstacles += checks.missing_identities(survey, work.make)
    work.obstacles += checks.masks_left_out(survey, work.make)
    work.awaits_tables = checks.awaits_tables(survey)
    _keep_books(survey, wanted, {claim.key for claim in retired} - needed, work)
    return Proposal(survey, wanted, work, notes)


def _keep_books(survey: Survey, wanted: Sequence[Claim], dropped: set[str], work: Work) -> None:
    """The state loses what is `dropped`, and follows renames and `allow_delete`."""
    stored = survey.stored or {}
    kept = {key: claim for key, claim in survey.owned.items() if key not in dropped}
    for claim in wanted:
        if claim.kind in IDENTITIES and claim.key in kept:
            kept[claim.key] = replace(kept[claim.key], deletable=claim.deletable)
    making = {claim.key for claim in work.make}
    for claim in _masks_of_linked_tables(survey, wanted):
        if claim.key in making:
            if survey.value(claim) is None:
                work.set_by_tables.append(claim.key)
        elif claim.key not in kept or kept[claim.key].value != claim.value:
            kept[claim.key] = claim
    work.forget = [key for key in stored if key not in kept]
    work.record = [claim for key, claim in kept.items() if stored.get(key) != claim]


def _masks_of_linked_tables(survey: Survey, wanted: Sequence[Claim]) -> list[Claim]:
    """The linked step sets these masks and makes these functions for us, so they are ours."""
    functions = {claim.name: claim for claim in wanted if claim.kind == "function"}
    masks = [
        claim
        for claim in wanted
        if claim.kind == "column_mask" and claim.name in survey.specs and claim.value in functions
    ]
    return [*masks, *(functions[name] for name in sorted({mask.value for mask in masks}))]


def _differs(claim: Claim, survey: Survey, steps: Mapping[str, Step]) -> bool:
    return survey.value(claim) != claim.value if claim.kind in IN_DIRECTORY else claim.key in steps


def _steps(survey: Survey, wanted: Sequence[Claim], work: Work) -> Sequence[Step]:
    """stevin's steps. Those that it refuses, or that no claim asks for, become obstacles."""
    made, removed = (
        [claim for claim in claims if claim.kind not in IN_DIRECTORY]
        for claims in (wanted, work.remove)
    )
    places = {claim.name for claim in made if claim.kind in PLACES}
    parents = {name for claim in made for name in lineage(claim.name)[:2]}
    if missing := sorted(parents - places - survey.snapshot.keys()):
        work.obstacles += [f"{name} does not exist, and `select` leaves it out" for name in missing]
        return ()
    plan = api.plan_against(
        to_specs(made, removed, work.views), survey.snapshot, survey.context.backend
    )
    work.obstacles += [f"{step.table}: {step.refusal}" for step in plan.steps if step.refusal]
    return plan.steps


def _is_ours_to_remove(claim: Claim, survey: Survey, notes: list[str]) -> bool:
    """What is not is only forgotten."""
    if survey.value(claim) is None:
        return False
    if claim.kind in ON_COLUMNS and survey.value(claim) != claim.value:
        return False  # someone has put their own in its place
    if claim.kind not in IN_DIRECTORY:
        return not governs(survey.specs.get(object_key(claim)), claim)
    assert survey.directory
    identity = claim if claim.kind in IDENTITIES else group_of(claim)
    _, is_managed = survey.declared.identities.get(identity.key, (None, True))
    recorded = survey.owned.get(identity.key, identity).id
    is_namesake = recorded not in ("", survey.directory.identified(identity).id)
    if is_namesake or not is_managed or survey.directory.ids(claim) in survey.still_listed:
        return False
    if claim.kind in IDENTITIES and not claim.deletable:
        notes.append(f"{claim.key} stays in the account: it was not marked `allow_delete`")
        return False
    return True


def _without_masks_in_need(retired: list[Claim], survey: Survey, notes: list[str]) -> list[Claim]:
    """A destroy leaves the rows, so it leaves a mask that someone would still read through."""
    revoked = {claim.key for claim in retired}
    readers = {}
    for relation in live_objects.securables(survey.snapshot):
        reach = "" if isinstance(relation, View) else relation.name  # a view may read any table
        for who, held in relation.grants.items():
            for privilege in {"SELECT", "ALL PRIVILEGES"}.intersection(held):
                if Claim("grant", relation.name, who, privilege).key not in revoked:
                    readers[reach] = f"{who} keeps {privilege} on {relation.name}"
    needed = {
        claim.key: readers[name]
        for claim in retired
        if claim.kind == "column_mask" and survey.value(claim) == claim.value
        for name in ("", *lineage(claim.name))
        if name in readers
    }
    notes += (f"{key} stays, since {why}" for key, why in needed.items())
    return [claim for claim in retired if claim.key not in needed]


def _default_schemas(removed: Sequence[Claim], survey: Survey) -> list[Claim]:
    """Databricks makes one with each catalog, and it would stop that catalog's removal."""
    if not survey.context.backend.abilities.makes_default_schema:
        return []
    names = (f"{claim.name}.default" for claim in removed if claim.kind == "catalog")
    return [
        Claim("schema", name)
        for name in names
        if name in survey.snapshot and f"schema:{name}" not in survey.owned
    ]


def _functions_in_use(
    survey: Survey, wanted: Sequence[Claim], removed: Sequence[Claim]
) -> set[str]:
    """A table whose mask has lost its function cannot be read, so these stay for now."""
    if not any(claim.kind == "function" for claim in removed):
        return set()
    changed = {
        (*claim.name.split("."), claim.part)
        for claim in (*wanted, *removed)
        if claim.kind == "column_mask"
    }
    return {
        f"function:{column.mask.function}"
        for path, column in live_objects.columns_of(survey.snapshot).items()
        if column.mask and path not in changed
    }
