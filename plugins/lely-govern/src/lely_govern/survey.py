"""One reading of the files, the state and the target."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from lely_govern import live_objects
from lely_govern.claims import IN_DIRECTORY, ON_COLUMNS, Claim, Compiled, chosen
from lely_govern.context import GovernContext
from lely_govern.declared import Declared
from lely_govern.scim import Directory, is_application_id
from lely_govern.specs import object_key, value_in
from stevin.model import Relation, Snapshot


@dataclass(frozen=True)
class Survey:
    context: GovernContext
    declared: Declared
    compiled: Compiled
    #: The state's claims as they are stored; None where there is no state.
    stored: Mapping[str, Claim] | None
    #: The same, once the linked step has renamed its tables and columns.
    owned: Mapping[str, Claim]
    #: What is there now, and what is there when this step runs.
    live: Snapshot
    snapshot: Snapshot
    directory: Directory | None

    @cached_property
    def specs(self) -> dict[str, Relation]:
        """The linked step's, by key."""
        return {spec.key: spec for spec in self.context.table_specs.relations}

    @cached_property
    def still_listed(self) -> set[object]:
        """The ids of the identities and memberships in the files, perhaps under new names."""
        listed = [claim for claim, _ in self.declared.identities.values()]
        listed += [claim for claim, _ in self.declared.fixed if claim.kind == "group_membership"]
        return set(map(self.directory.ids, listed)) if self.directory else set()

    def selected(self, claims: Iterable[Claim]) -> list[Claim]:
        select = self.context.options.select
        return [
            claim
            for claim in claims
            if (self.directory or claim.kind not in IN_DIRECTORY)
            and (not select or chosen((claim.key, *claim.sources), select))
        ]

    def value(self, claim: Claim) -> str | None:
        """What the target has in the place of a claim's value; None for nothing."""
        if claim.kind in IN_DIRECTORY:
            return self.directory.value(claim) if self.directory else None
        return value_in(self.relation(object_key(claim)), claim)

    def relation(self, key: str) -> Relation | None:
        return live.relation if (live := self.snapshot.get(key)) else None


def take_survey(
    context: GovernContext,
    declared: Declared,
    *,
    ahead: bool = False,
    also: Iterable[tuple[str, ...]] = (),
) -> Survey:
    """`ahead` counts the linked step's tables as made. `also` are more schemas to read."""
    ledger = context.state.read()
    stored = owned = context.claims_in(ledger)
    fixed = {claim.key: claim for claim, _ in declared.fixed}
    ours = [claim for claim in stored.values() if claim.kind not in IN_DIRECTORY]
    schemas = {*declared.schemas, *also, *(tuple(claim.name.split(".")[:2]) for claim in ours)}
    schemas |= {
        (claim.name, "default")
        for claim in ours
        if claim.kind == "catalog" and claim.key not in fixed
    }
    snapshot = live = live_objects.read(
        context.backend,
        schemas,
        closely=lambda name: _needs_close_look(name, fixed, stored),
        columns=bool(declared.markings)
        or any(claim.kind in (*ON_COLUMNS, "function") for claim in ours),
    )
    if ahead and (specs := context.coming_tables()):
        snapshot = live_objects.after(
            specs, live, needs_catalogs=context.backend.abilities.needs_catalogs
        )
        owned = {
            claim.key: claim
            for claim in live_objects.following_renames(stored.values(), specs, snapshot)
        }

    services = _services(declared)
    unnumbered = [claim for claim in services.values() if not claim.value]
    directory = context.directory([*fixed.values(), *stored.values(), *unnumbered])
    grantees = {name: _grantee(service, directory) for name, service in services.items()}
    compiled = declared.compiled(snapshot, grantees)
    recorded = stored if ledger else None
    return Survey(context, declared, compiled, recorded, owned, live, snapshot, directory)


def _needs_close_look(schema: str, fixed: Mapping[str, Claim], stored: Mapping[str, Claim]) -> bool:
    """It has a location to compare, or it may be removed."""
    if claim := fixed.get(f"schema:{schema}"):
        return bool(claim.value)
    return f"schema:{schema}" in stored or schema.endswith(".default")


def _services(declared: Declared) -> dict[str, Claim]:
    """The service principals that have a role, by the names that their assignments use."""
    listed = {key.lower(): claim for key, (claim, _) in declared.identities.items()}
    assignments = [right.assignment for right in declared.rights]
    names = {given.principal.value for given in assignments if given.type == "service_principal"}
    return {
        name: listed.get(f"service_principal:{name.lower()}")
        or Claim("service_principal", name, value=name.lower() if is_application_id(name) else "")
        for name in names
    }


def _grantee(service: Claim, directory: Directory | None) -> str:
    """Its application id. Until it has one, its key stands in: a group may share its name."""
    if service.value or not directory:
        return service.value or service.name
    entry = directory.find(service)
    return entry.second if entry else service.key
