"""A step's options, and what they lead to: its files, its back end and its state."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lely.errors import LelyError, Place, did_you_mean
from lely.model import Linked
from lely.step import Context
from lely.toolkit.state import State, open_store
from lely.toolkit.stores import is_url
from lely_govern import loader
from lely_govern.claims import IN_DIRECTORY, ON_COLUMNS, PLACES, Claim, Ledger
from lely_govern.declared import Declared
from lely_govern.scim import Directory
from stevin import api
from stevin.model import Relation
from stevin.step import StevinOptions, opened

_ADDRESSES = (
    *(*PLACES, *ON_COLUMNS, *IN_DIRECTORY),
    *("workspace", "taxonomy", "rbac_role", "permission_binding", "grant", "function"),
)


@dataclass(frozen=True)
class GovernOptions:
    #: The folder that holds `workspaces/` and `governance/`.
    path: Path
    #: A `stevin` step above. Its back end is used, and its tables count as if they existed.
    tables: Linked | None = None
    #: Instead of `tables`: a lakehouse, as a folder or a bucket's URL.
    lakehouse: str | None = None
    #: Instead of `tables`: a Spark Connect server, as sc://HOST:PORT.
    spark: str | None = None
    #: Instead of `tables`: a SQL warehouse. By default, DATABRICKS_WAREHOUSE_ID.
    warehouse_id: str | None = None
    #: A folder or an object store's URL. By default, a folder under `.lely/`.
    state: str | None = None
    #: Only these addresses, such as `catalog:sales`. Globs work.
    select: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if sum(map(bool, (self.tables, self.lakehouse, self.spark, self.warehouse_id))) > 1:
            raise ValueError("give only one of `tables`, `lakehouse`, `spark` and `warehouse_id`")
        for address in self.select:
            kind, _, name = address.lower().partition(":")
            if kind not in _ADDRESSES or not name:
                hint = did_you_mean(kind, _ADDRESSES)
                raise LelyError(f"select: '{address}' is not a TYPE:NAME address", suggestion=hint)


class GovernContext:
    def __init__(self, ctx: Context[GovernOptions]) -> None:
        self.ctx, self.options = ctx, ctx.options
        self._tables: tuple[api.Project, api.Target] | None = None
        if linked := self.options.tables:
            if not isinstance(linked.options, StevinOptions):
                raise LelyError(f"`tables` must name a stevin step, and '{linked.name}' is none")
            project, target, self.backend = opened(linked.options, ctx)
            self._tables = project, target
        else:
            self.backend = _backend(ctx)
        #: The target under which stevin locks and records this step's runs.
        self.history_target = self._tables[1].name if self._tables else ctx.target

    @cached_property
    def declared(self) -> Declared:
        return declared_for(self.ctx)

    @cached_property
    def table_specs(self) -> api.Specs:
        return api.load_specs(*self._tables) if self._tables else api.Specs(())

    def coming_tables(self) -> list[Relation]:
        """The specs that the linked step applies."""
        specs = [spec for spec in self.table_specs.relations if not spec.absent]
        linked = self.options.tables
        if not (self._tables and linked and linked.options.select):
            return specs
        chosen = api.list_objects(*self._tables, self.backend, select=linked.options.select)
        return [spec for spec in specs if spec.ref in chosen]

    @cached_property
    def state(self) -> State[Ledger]:
        ctx = self.ctx
        store = open_store(
            self.options.state, ctx.root, ctx.env, remote=not self.backend.abilities.is_local
        )
        return State(store, f"govern/{ctx.name}/{ctx.target}", Ledger, version=1)

    def claims_in(self, ledger: Ledger | None) -> dict[str, Claim]:
        if ledger and ledger.claims and ledger.workspace != self.backend.workspace:
            raise LelyError(
                f"this state is for {ledger.workspace}, not for {self.backend.workspace}",
                place=Place(self.state.location),
                suggestion="Check the profile, or give this workspace a target of its own.",
                code="state",
            )
        return {claim.key: claim for claim in ledger.claims} if ledger else {}

    def ledger(self, claims: Mapping[str, Claim]) -> Ledger:
        return Ledger(self.backend.workspace, tuple(claims[key] for key in sorted(claims)))

    def directory(self, claims: Iterable[Claim] = ()) -> Directory | None:
        """None on a back end that has no users and groups."""
        if not (self.backend.abilities.has_identities and self.ctx.connection):
            return None
        return Directory(
            self.ctx.connection.http, (claim for claim in claims if claim.kind in IN_DIRECTORY)
        )


def declared_for(ctx: Context[GovernOptions]) -> Declared:
    file = loader.workspace_file(ctx.options.path, ctx.target)
    return Declared.of(loader.load(ctx.options.path, file, ctx.env))


def _backend(ctx: Context[GovernOptions]) -> api.Backend:
    if location := ctx.options.lakehouse:
        return api.lakehouse(location if is_url(location) else ctx.root / location, root=ctx.root)
    if ctx.options.spark:
        return api.spark(ctx.options.spark, env=ctx.env)
    if not (warehouse_id := ctx.options.warehouse_id or ctx.env.get("DATABRICKS_WAREHOUSE_ID")):
        raise LelyError(
            "it needs one of the options `tables`, `lakehouse`, `spark` and `warehouse_id`"
        )
    if not ctx.connection:
        raise LelyError(
            "it needs a Databricks workspace, and this run is not signed in",
            suggestion="Name a profile with -p, or give the step a `lakehouse`.",
            code="sign-in",
        )
    return api.warehouse(ctx.connection, warehouse_id)
