"""What is there: read in bulk, and as it will be once the linked `stevin` step has run."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from lely_govern.claims import ON_COLUMNS, PLACES, Claim
from lely_govern.patterns import Tree
from stevin import api
from stevin.model import (
    Catalog,
    Column,
    Facts,
    Function,
    Live,
    Relation,
    Schema,
    Snapshot,
    Table,
)
from stevin.model.types import STRING, by_name, counterpart


def read(
    backend: api.Backend,
    schemas: Collection[tuple[str, ...]],
    *,
    closely: Callable[[str], bool] = lambda schema: False,
    columns: bool = False,
) -> Snapshot:
    """`schemas` are (catalog,) or (catalog, glob). Their objects are read with their grants.

    Of a schema that is read `closely`, the location is too, and all that would stop its removal.
    """
    catalogs = sorted({parts[0] for parts in schemas})
    outline = backend.survey([Catalog(name=name) for name in catalogs])
    tree = Tree(it.name.split(".") for it in securables(outline))
    paths = {path for parts in schemas if parts[1:] for path in tree.matching(parts)}
    probes: list[Relation] = []
    for name in sorted(map(".".join, paths)):
        # A survey reads of a schema what it takes to judge the kinds of spec that it is given.
        probes += [Schema(name=name), Table(name=f"{name}.*", governed=True)]
        probes += [Schema(name=name, location="?", absent=True)] * closely(name)
        probes += [Function(name=f"{name}.*", returns=STRING, body="")] * columns
    found = outline | {k: live for k, live in backend.survey(probes).items() if k not in catalogs}
    unlisted = [live for live in found.values() if columns and lacks_columns(live)]
    return found | {it.relation.key: backend.inspect(it) for it in unlisted if not it.facts.exact}


def lacks_columns(live: Live) -> bool:
    return isinstance(live.relation, Table) and not live.relation.columns


def securables(snapshot: Snapshot) -> Iterator[Relation]:
    """What a role can name."""
    found = (live.relation for _, live in sorted(snapshot.items()))
    return (it for it in found if it.kind in (*PLACES, "table", "view"))


def columns_of(snapshot: Snapshot) -> dict[tuple[str, ...], Column]:
    return {
        (*live.relation.name.split("."), name): column
        for live in snapshot.values()
        if isinstance(live.relation, Table)
        for name, column in by_name(live.relation.columns).items()
    }


def after(specs: Sequence[Relation], snapshot: Snapshot, *, needs_catalogs: bool) -> Snapshot:
    """With the objects and columns that these specs will have made."""
    found = dict(snapshot)
    for spec in specs:
        catalog, *rest = spec.name.split(".")
        parents: list[Relation] = [] if needs_catalogs else [Catalog(name=catalog)]
        parents += [Schema(name=spec.ref.parent)] if len(rest) == 2 else []
        for parent in parents:
            found.setdefault(parent.key, _made(parent))
        if not isinstance(spec, Table):
            found.setdefault(spec.key, _made(spec))
        elif not spec.governed:
            former = next((name for name in spec.former_names if name in found), "")
            old = found.get(spec.key) or found.pop(former, None)
            found[spec.key] = _made(_reshaped(spec, old.relation if old else None))
    return found


def _made(relation: Relation) -> Live:
    return Live(relation, Facts(exists=True, kind=relation.kind))


def _reshaped(spec: Table, old: Relation | None) -> Table:
    old = old if isinstance(old, Table) else Table(name=spec.name)
    there = by_name(old.columns)

    def column(new: Column) -> Column:
        was = counterpart(new, there) or Column(new.name, new.type)
        return Column(new.name, new.type, tags=was.tags, mask=was.mask)

    return Table(name=spec.name, columns=tuple(map(column, spec.columns)), grants=old.grants)


def following_renames(
    claims: Iterable[Claim], specs: Sequence[Relation], snapshot: Snapshot
) -> Iterator[Claim]:
    """The claims under the names that their tables and columns have in this later snapshot."""
    tables = {it.name: it for it in specs if isinstance(it, Table) and not it.governed}
    former = {
        name: it for it in tables.values() for name in it.former_names if name not in snapshot
    }
    for claim in claims:
        spec, part = tables.get(claim.name) or former.get(claim.name), claim.part
        if spec and claim.kind in ON_COLUMNS and part not in by_name(spec.columns):
            new = (c.name.lower() for c in spec.columns if part in map(str.lower, c.former_names))
            part = next(new, part)
        yield replace(claim, name=spec.name, part=part) if spec else claim
