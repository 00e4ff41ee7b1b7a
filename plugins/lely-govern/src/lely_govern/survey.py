"""One reading of the files, the state and the target."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from lely_govern import estate
from lely_govern.claims import IN_DIRECTORY, ON_COLUMNS, Claim, Compiled, chosen
from lely_govern.declared import Declared
from lely_govern.directory import Directory
from lely_govern.site import Site
from lely_govern.specs import object_key, value_in
from stevin.model import Relation, Snapshot, Table


@dataclass(frozen=True)
class Survey:
    site: Site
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
        return {spec.key: spec for spec in self.site.table_specs.relations}

    def selected(self, claims: Iterable[Claim]) -> list[Claim]:
        select = self.site.options.select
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


def survey(
    site: Site, declared: Declared, *, ahead: bool = False, also: tuple[str, ...] = ()
) -> Survey:
    """`ahead` counts the linked step's tables as made. `also` is one more schema to read."""
    ledger = site.state.read()
    stored = site.claims_in(ledger)
    fixed = {claim.key: claim for claim, _ in declared.fixed}
    in_catalog = [claim for claim in stored.values() if claim.kind not in IN_DIRECTORY]
    schemas = declared.schemas | {tuple(claim.name.split(".")[:2]) for claim in in_catalog}
    schemas |= {(it.name, "default") for it in in_catalog if it.kind == "catalog"}
    snapshot = live = estate.read(
        site.backend,
        schemas | {also} if also else schemas,
        closely=lambda name: _needs_close_look(name, fixed, stored),
        columns=bool(declared.markings)
        or any(claim.kind in (*ON_COLUMNS, "function") for claim in in_catalog),
    )
    owned = stored
    if ahead and (specs := site.table_specs.relations):
        snapshot = estate.after(specs, live, needs_catalogs=site.backend.abilities.needs_catalogs)
        tables = {it.name: it for it in specs if isinstance(it, Table) and not it.governed}
        tables |= {
            it.renamed_from: it
            for it in tables.values()
            if it.renamed_from and it.renamed_from not in snapshot
        }
        owned = {
            it.key: it for it in (estate.following_renames(c, tables) for c in stored.values())
        }

    services = _services(declared)
    unnumbered = [claim for claim in services.values() if not claim.value]
    directory = site.directory([*fixed.values(), *stored.values(), *unnumbered])
    grantees = {
        name: claim.value
        or (entry.second if directory and (entry := directory.find(claim)) else name)
        for name, claim in services.items()
    }
    compiled = declared.compiled(snapshot, grantees)
    recorded = stored if ledger else None
    return Survey(site, declared, compiled, recorded, owned, live, snapshot, directory)


def _needs_close_look(schema: str, fixed: Mapping[str, Claim], stored: Mapping[str, Claim]) -> bool:
    """It has a location to compare, or it may be removed."""
    if claim := fixed.get(f"schema:{schema}"):
        return bool(claim.value)
    return f"schema:{schema}" in stored or schema.endswith(".default")


def _services(declared: Declared) -> dict[str, Claim]:
    """The listed service principals that have a role, by name."""
    keys = {
        f"service_principal:{it.assignment.principal.value}"
        for it in declared.rights
        if it.assignment.type == "service_principal"
    }
    return {it.name: it for key, (it, _) in declared.identities.items() if key in keys}
