"""Who can read a table, and through what."""

from typing import Literal

from lely.errors import LelyError, did_you_mean
from stevin.backends.protocol import Backend
from stevin.model import Catalog, RowFilter, Schema, Table, View
from stevin.model.state import Policy
from stevin.model.types import Frozen

_ON_TABLES = {"ALL PRIVILEGES", "SELECT", "MODIFY", "MANAGE", "APPLY TAG"}
_ON_THE_WAY = {"USE CATALOG", "USE SCHEMA", "BROWSE"}
_NOT_LOOKED_AT = (
    "expand groups, so a missing USE privilege may be held through one",
    "show administrators, shares, views over it, or access to its files",
    "show grants that you may not see",
)


class Held(Frozen, frozen=True):
    principal: str
    privilege: str
    level: str
    on: str
    inherited: bool


class Reader(Frozen, frozen=True):
    principal: str
    through: tuple[str, ...]
    #: The USE privileges that reading also takes, and that are not held under this name.
    lacks: tuple[str, ...]


class Masked(Frozen, frozen=True):
    column: str
    function: str
    using_columns: tuple[str, ...]


class Access(Frozen, frozen=True, kw_only=True):
    format_version: Literal[1] = 1
    table: str
    owner: str | None
    readers: tuple[Reader, ...]
    grants: tuple[Held, ...]
    row_filter: RowFilter | None
    masks: tuple[Masked, ...]
    policies: tuple[Policy, ...]
    policies_unread: bool
    #: What this answer leaves out.
    does_not: tuple[str, ...]


def access(backend: Backend, name: str) -> Access:
    if (name := name.lower()).count(".") != 2:
        raise LelyError(f"expected catalog.schema.table, found '{name}'")
    catalog, schema = name.partition(".")[0], name.rpartition(".")[0]
    # A survey reads all of a table's grants only for a spec that speaks of them.
    table = Table(name=name, privileges={backend.user: {}})
    snapshot = backend.survey([Catalog(name=catalog), Schema(name=schema), table])
    if not ((live := snapshot.get(name)) and isinstance(relation := live.relation, Table | View)):
        hint = did_you_mean(name, (key for key in snapshot if key.startswith(f"{schema}.")))
        raise LelyError(f"there is no table {name}, or you may not see it", suggestion=hint)
    enforced = backend.abilities.enforces_policies
    facts = backend.examine(live).facts if enforced and isinstance(relation, Table) else live.facts
    levels = [snapshot[key].relation for key in (name, schema, catalog)]
    grants = tuple(
        Held(who, privilege, level.kind, level.name, level is not relation)
        for level in levels
        for who, held in level.grants.items()
        for privilege in held
        if privilege in _ON_TABLES | _ON_THE_WAY
    )

    def lacks(who: str) -> tuple[str, ...]:
        own = [held for held in grants if held.principal in (who, "account users")]
        return tuple(
            use
            for use, level in (("USE CATALOG", levels[2]), ("USE SCHEMA", levels[1]))
            if level.owner != who
            and not any(
                level.name.startswith(held.on) and held.privilege in (use, "ALL PRIVILEGES")
                for held in own
            )
        )

    unread = [key for key in (name, schema, catalog) if snapshot[key].facts.grants_unread]
    through = {relation.owner: ["ownership"]} if relation.owner else {}
    for held in grants:
        if held.privilege in ("SELECT", "ALL PRIVILEGES"):
            way = f"{held.privilege} on {held.level} {held.on}"
            through.setdefault(held.principal, []).append(way)
    return Access(
        table=name,
        owner=relation.owner,
        readers=tuple(Reader(who, tuple(ways), lacks(who)) for who, ways in through.items()),
        grants=grants,
        row_filter=relation.row_filter if isinstance(relation, Table) else None,
        masks=tuple(
            Masked(column.name, column.mask.function, column.mask.using_columns)
            for column in (relation.columns if isinstance(relation, Table) else ())
            if column.mask
        ),
        policies=facts.policies,
        policies_unread=facts.policies_unread,
        does_not=(*_NOT_LOOKED_AT, *(f"see others' grants on {key}" for key in unread))
        if enforced
        else ("enforce any of it: a lakehouse only records it",),
    )
