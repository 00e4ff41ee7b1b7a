"""An estate that is already there: finding it, and taking it over."""

from collections.abc import Sequence

from msgspec.structs import replace

from lely.errors import Refused, UsageError, raise_all
from lely_govern import checks, live_objects
from lely_govern.claims import Claim, chosen
from lely_govern.context import GovernContext
from lely_govern.planner import propose
from lely_govern.survey import Survey, take_survey
from stevin.model import Snapshot

#: What Databricks makes by itself.
_SYSTEM_CATALOGS = ("samples", "system", "workspace", "hive_metastore", "__databricks_internal")


def discover(
    context: GovernContext, catalogs: Sequence[str], *, system: bool = False, columns: bool = False
) -> Snapshot:
    """With `columns`, the tables have theirs, and the functions are read too."""
    names = [name.lower() for name in catalogs] or [
        name for name in context.backend.catalogs() if system or name not in _SYSTEM_CATALOGS
    ]
    schemas = [(name, "*") for name in names]
    snapshot = live_objects.read(context.backend, schemas, closely=lambda _: True, columns=columns)
    raise_all(UsageError(f"there is no catalog {name}") for name in names if name not in snapshot)
    return snapshot


def adoptable(context: GovernContext, addresses: Sequence[str]) -> list[Claim]:
    """What these addresses declare and we do not own yet. All of it must be as the files say."""
    survey = take_survey(context, context.declared)
    proposal = propose(survey)
    wanted = {
        claim.key: claim
        for claim in proposal.wanted
        if chosen((claim.key, *claim.sources), addresses)
    }
    raise_all(checks.unknown_addresses(survey, addresses))
    raise_all(Refused(obstacle, code="blocked") for obstacle in proposal.work.obstacles)
    raise_all(_mismatch(claim, survey) for claim in proposal.work.make if claim.key in wanted)
    return [
        replace(survey.directory.identified(claim) if survey.directory else claim, adopted=True)
        for key, claim in wanted.items()
        if key not in survey.owned
    ]


def _mismatch(claim: Claim, survey: Survey) -> Refused:
    actual = survey.value(claim)
    problem = "does not exist" if actual is None else f"differs: it is '{actual}'"
    return Refused(
        f"{claim.key} {problem}",
        place=survey.compiled.nodes[claim.key].place,
        suggestion="Correct the files, or leave it to `lely apply`. Nothing was adopted.",
    )


def adopt(context: GovernContext, claims: Sequence[Claim]) -> None:
    with context.state.locked() as held:
        held.save(
            context.ledger({claim.key: claim for claim in claims} | context.claims_in(held.value))
        )
