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
    MaterializedView,
    MetricView,
    Relation,
    Schema,
    Snapshot,
    Table,
)
from stevin.model.kinds import KINDS
from stevin.model.sqltext import same_query
from stevin.model.types import STRING, by_name, counterpart
from stevin.sql.queries import output_names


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
    tree = Tree(relation.name.split(".") for relation in securables(outline))
    paths = {path for parts in schemas if parts[1:] for path in tree.matching(parts)}
    probes: list[Relation] = []
    for name in sorted(map(".".join, paths)):
        # A survey reads of a schema what it takes to judge the kinds of spec that it is given.
        probes += [Schema(name=name), Table(name=f"{name}.*", governed=True)]
        if closely(name):
            probes.append(Schema(name=name, location="?", absent=True))
        if columns:
            probes.append(functions_in(name))
    inside = {key: live for key, live in backend.survey(probes).items() if key not in catalogs}
    return with_columns(outline | inside, backend) if columns else outline | inside


def functions_in(schema: str) -> Function:
    """A spec that makes a survey read a schema's functions."""
    return Function(name=f"{schema}.*", returns=STRING, body="")


def with_columns(snapshot: Snapshot, backend: api.Backend) -> Snapshot:
    """A bulk read leaves out the columns of some tables. Those are read one by one."""
    unlisted = [live for live in snapshot.values() if lacks_columns(live) and not live.facts.exact]
    return snapshot | {live.relation.key: backend.inspect(live) for live in unlisted}


def lacks_columns(live: Live) -> bool:
    return isinstance(live.relation, Table) and not live.relation.columns


def securables(snapshot: Snapshot) -> Iterator[Relation]:
    """What a role can name."""
    relations = (live.relation for _, live in sorted(snapshot.items()))
    return (
        relation
        for relation in relations
        if relation.kind in PLACES or KINDS[relation.kind].has_rows
    )


def columns_of(snapshot: Snapshot) -> dict[tuple[str, ...], Column]:
    return {
        (*live.relation.name.split("."), name): column
        for live in snapshot.values()
        if isinstance(live.relation, Table | MetricView)
        for name, column in by_name(live.relation.columns).items()
    }


def after(specs: Sequence[Relation], snapshot: Snapshot, *, needs_catalogs: bool) -> Snapshot:
    """With the objects and columns that these specs will have made."""
    later = dict(snapshot)
    for spec in specs:
        if spec.absent:
            later.pop(spec.key, None)
            continue
        catalog, *rest = spec.name.split(".")
        parents: list[Relation] = [] if needs_catalogs else [Catalog(name=catalog)]
        parents += [Schema(name=spec.ref.parent)] if len(rest) == 2 else []
        for parent in parents:
            later.setdefault(parent.key, _made(parent))
        if not isinstance(spec, Table):
            later.setdefault(spec.key, _made(spec))
        elif not spec.governed:
            former = next((name for name in spec.former_names if name in later), "")
            old = later.get(spec.key) or later.pop(former, None)
            later[spec.key] = _made(_reshaped(spec, old.relation if old else None))
    return later


def _made(relation: Relation) -> Live:
    return Live(relation, Facts(exists=True, kind=relation.kind))


def _reshaped(spec: Table, old: Relation | None) -> Table:
    old = old if isinstance(old, Table) else Table(name=spec.name)
    if isinstance(spec, MaterializedView) and lists_no_types(spec):
        return replace(
            spec, columns=_queried_columns(spec, old), grants=old.grants, row_filter=None
        )
    there = by_name(old.columns)

    def column(new: Column) -> Column:
        was = counterpart(new, there) or Column(new.name, new.type)
        return Column(new.name, new.type, tags=was.tags, mask=was.mask)

    columns = tuple(map(column, spec.columns))
    if spec.keeps_extra_columns:
        listed = [counterpart(new, there) for new in spec.columns]
        columns += tuple(extra for extra in old.columns if extra not in listed)
    return type(spec)(name=spec.name, columns=columns, grants=old.grants)


def lists_no_types(spec: Relation) -> bool:
    """Whether it defines a materialized view, and leaves its columns to the query."""
    return isinstance(spec, MaterializedView) and not (spec.governed or spec.has_column_list)


def keeps_query(spec: Relation, old: Relation | None) -> bool:
    if not (isinstance(spec, MaterializedView) and isinstance(old, MaterializedView)):
        return False
    return same_query(spec.query, old.query)


def _queried_columns(spec: MaterializedView, old: Table) -> tuple[Column, ...]:
    """Of a new query only the names are known, and not even those after a `*`."""
    if keeps_query(spec, old):
        return old.columns
    names = output_names(spec.query)
    return () if {"*", ""} & set(names) else tuple(Column(name, STRING) for name in names)


def unlisted_schemas(snapshot: Snapshot) -> set[str]:
    return {key for key, live in snapshot.items() if live.facts.contents_unread}


def following_renames(
    claims: Iterable[Claim], specs: Sequence[Relation], snapshot: Snapshot
) -> Iterator[Claim]:
    """The claims under the names that their tables and columns have in this later snapshot."""
    tables = {spec.name: spec for spec in specs if isinstance(spec, Table) and not spec.governed}
    former = {
        name: spec for spec in tables.values() for name in spec.former_names if name not in snapshot
    }
    for claim in claims:
        spec, part = tables.get(claim.name) or former.get(claim.name), claim.part
        if spec and claim.kind in ON_COLUMNS and part not in by_name(spec.columns):
            new = (
                column.name.lower()
                for column in spec.columns
                if part in map(str.lower, column.former_names)
            )
            part = next(new, part)
        yield replace(claim, name=spec.name, part=part) if spec else claim
