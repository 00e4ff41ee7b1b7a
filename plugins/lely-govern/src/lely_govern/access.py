"""Who gets what on an object, and through which role."""

import msgspec

from lely.errors import UsageError
from lely_govern.claims import Claim, lineage
from lely_govern.context import GovernContext
from lely_govern.patterns import Tree
from lely_govern.survey import take_survey
from stevin.model import PRIVILEGES


class Access(msgspec.Struct, frozen=True, order=True):
    principal: str
    privilege: str
    #: The object itself, or the schema or catalog that passes the privilege down.
    on: str
    #: The roles. None gives a grant that the files do not ask for.
    through: tuple[str, ...]
    #: Whether the target has it now.
    granted: bool


def who(context: GovernContext, written: str) -> list[Access]:
    name = written.lower().replace("`", "")
    name = name.partition(":")[2] if name.startswith(("catalog:", "schema:", "table:")) else name
    parts = tuple(name.split("."))
    if len(parts) > 3 or not all(parts):
        raise UsageError(f"'{written}' is not a catalog, catalog.schema or catalog.schema.table")
    survey = take_survey(context, context.declared, ahead=True, also=[parts[:2]])
    claims = survey.compiled.claims
    if not (name in survey.snapshot or {f"catalog:{name}", f"schema:{name}"} & claims.keys()):
        raise UsageError(Tree(key.split(".") for key in survey.snapshot).absence(parts))
    names = lineage(name)
    held = {
        grant.key: grant
        for above in names
        if (live := survey.live.get(above))
        for principal, privileges in live.relation.grants.items()
        for grant in (Claim("grant", above, principal, privilege) for privilege in privileges)
    }
    declared = {
        key: claim for key, claim in claims.items() if claim.kind == "grant" and claim.name in names
    }
    reaching = (*PRIVILEGES["table" if parts[2:] else "schema"], "USE CATALOG", "USE SCHEMA")
    return sorted(
        Access(claim.part, claim.what, claim.name, claim.why, key in held)
        for key, claim in (held | declared).items()
        if claim.name == name or claim.what in reaching
    )
