"""Which claims to make and which to take back. stevin finds the steps that this takes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from lely.errors import ConfigError, LelyError, did_you_mean, raise_all
from lely_govern import estate
from lely_govern.claims import IDENTITIES, IN_DIRECTORY, ON_COLUMNS, PLACES, Claim, chosen
from lely_govern.directory import group_of, member_of
from lely_govern.specs import by_key, governs, object_key, to_specs
from lely_govern.survey import Survey
from stevin import api
from stevin.model import Step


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


@dataclass
class Proposal:
    survey: Survey
    #: The selected claims of the files.
    wanted: list[Claim]
    work: Work = field(default_factory=Work)
    notes: list[str] = field(default_factory=list)


def propose(found: Survey, *, destroying: bool = False) -> Proposal:
    claims = found.compiled.claims
    proposal = Proposal(found, found.selected(claims.values()))
    retired = [
        claim
        for claim in found.selected(found.owned.values())
        if claim.key not in claims and not (destroying and claim.adopted)
    ]
    if not destroying:
        raise_all([*_unknown_addresses(found), *_conflicts(found, proposal.wanted)])
    work, select = proposal.work, found.site.options.select
    for gap in found.compiled.gaps:
        if chosen(gap.sources, select):
            (work.obstacles if gap.blocking else proposal.notes).append(str(gap))

    removable = [claim for claim in retired if _is_ours_to_remove(claim, found, proposal.notes)]
    removable += _default_schemas(removable, found)
    needed = _functions_in_use(found, proposal.wanted, removable)
    work.remove = [claim for claim in removable if claim.key not in needed]
    work.views = [it.name for it in estate.securables(found.snapshot) if it.kind == "view"]
    steps = by_key(_steps(found, proposal.wanted, work))
    work.make = [claim for claim in proposal.wanted if _differs(claim, found, steps)]
    work.obstacles += _missing_members(found, work.make)

    stored, owned = found.stored or {}, found.owned
    work.forget = [it.key for it in retired if it.key not in needed]
    work.forget += [key for key in stored if key not in owned]
    work.record = [claim for key, claim in owned.items() if key not in stored and key in claims]
    work.record += [
        replace(old, deletable=claim.deletable)
        for claim in proposal.wanted
        if claim.kind in IDENTITIES and (old := owned.get(claim.key))
        if old.deletable != claim.deletable
    ]
    return proposal


def _differs(claim: Claim, found: Survey, steps: Mapping[str, Step]) -> bool:
    return found.value(claim) != claim.value if claim.kind in IN_DIRECTORY else claim.key in steps


def _steps(found: Survey, wanted: Sequence[Claim], work: Work) -> Sequence[Step]:
    """stevin's steps. Those that it refuses, or that no claim asks for, become obstacles."""
    made, removed = ([c for c in it if c.kind not in IN_DIRECTORY] for it in (wanted, work.remove))
    places = {claim.name for claim in made if claim.kind in PLACES}
    parents = {".".join(claim.name.split(".")[:depth]) for claim in made for depth in (1, 2)}
    if missing := sorted(parents - places - found.snapshot.keys()):
        work.obstacles += [f"{it} does not exist, and `select` leaves it out" for it in missing]
        return ()
    as_read = estate.frozen(found.site.backend, found.snapshot)
    plan = api.plan_objects(to_specs(made, removed, work.views), as_read, api.Settings())
    work.obstacles += [f"{step.table}: {step.refusal}" for step in plan.steps if step.refusal]
    return plan.steps


def _is_ours_to_remove(claim: Claim, found: Survey, notes: list[str]) -> bool:
    """What is not is only forgotten."""
    if found.value(claim) is None:
        return False
    if claim.kind in ON_COLUMNS and found.value(claim) != claim.value:
        return False  # someone has put their own in its place
    if claim.kind not in IN_DIRECTORY:
        return not governs(found.specs.get(object_key(claim)), claim)
    identity = claim if claim.kind in IDENTITIES else group_of(claim)
    _, is_managed = found.declared.identities.get(identity.key, (None, True))
    entry = found.directory and found.directory.find(identity)
    recorded = found.owned.get(identity.key, identity).id
    if not (is_managed and entry and recorded in ("", entry.id)):
        return False
    if claim.kind in IDENTITIES and not claim.deletable:
        notes.append(f"{claim.key} stays in the account: it was not marked `allow_delete`")
        return False
    return True


def _default_schemas(removed: Sequence[Claim], found: Survey) -> list[Claim]:
    """Databricks makes one with each catalog, and it would stop that catalog's removal."""
    names = (f"{claim.name}.default" for claim in removed if claim.kind == "catalog")
    return [
        Claim("schema", name)
        for name in names
        if found.site.is_remote and name in found.snapshot and f"schema:{name}" not in found.owned
    ]


def _functions_in_use(found: Survey, wanted: Sequence[Claim], removed: Sequence[Claim]) -> set[str]:
    """A table whose mask has lost its function cannot be read, so these stay for now."""
    if not any(claim.kind == "function" for claim in removed):
        return set()
    changed = {(*c.name.split("."), c.part) for c in (*wanted, *removed) if c.kind == "column_mask"}
    return {
        f"function:{column.mask.function}"
        for path, column in estate.columns_of(found.snapshot).items()
        if column.mask and path not in changed
    }


def _missing_members(found: Survey, made: Sequence[Claim]) -> Iterator[str]:
    coming = {claim.key for claim in made}
    for claim in made:
        if claim.kind == "group_membership" and found.directory:
            for it in (group_of(claim), member_of(claim)):
                if it.key not in coming and not found.directory.find(it):
                    yield f"{found.compiled.nodes[claim.key].place}: the account has no {it.key}"


def _unknown_addresses(found: Survey) -> Iterator[LelyError]:
    if not (select := found.site.options.select):
        return
    claims = (*found.compiled.claims.values(), *found.owned.values())
    known = {address for claim in claims for address in (claim.key, *claim.sources)}
    known |= {address for gap in found.compiled.gaps for address in gap.sources}
    for address in select:
        if not chosen(known, [address]):
            hint = did_you_mean(address, sorted(known))
            yield ConfigError(f"select: nothing has the address '{address}'", suggestion=hint)


def _conflicts(found: Survey, wanted: Sequence[Claim]) -> Iterator[LelyError]:
    """What this step and the linked one would each set in their own way."""
    if not (linked := found.site.options.tables):
        return
    places = {it.relation.key: it.place for it in found.site.table_specs.loaded}
    for claim in wanted:
        key, node = object_key(claim), found.compiled.nodes[claim.key]
        if claim.kind in PLACES:
            if claim.value and key not in found.live and key in found.snapshot:
                yield node.error(
                    f"the step '{linked.name}' would make {key} first, without this location",
                    f"Above it, add a govern step with `select: [catalog:{key.split('.')[0]}]`.",
                )
        elif claim.kind not in IN_DIRECTORY and governs(found.specs.get(key), claim):
            yield node.error(
                f"{claim.key} ({'; '.join(claim.why)}) is also governed by the step "
                f"'{linked.name}', in {places[key]().file}",
                "Take it out of one of the two.",
            )
