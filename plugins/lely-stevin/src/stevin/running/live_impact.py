"""Finding what reads a plan's objects: in the target, in dbt's manifest and in the lineage."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from lely.model import Impact
from lely.toolkit.text import some
from lely.toolkit.threads import each
from stevin.backends.protocol import Backend, HasLineage
from stevin.errors import BackendError
from stevin.model.readers import Reader
from stevin.model.relations import Relation, Table, View
from stevin.model.state import Snapshot
from stevin.planning.impact.reach import impacts_of
from stevin.planning.impact.readers import readers_among

#: Gives the readers that the target does not hold. It is called only if something changes.
OutsideReaders = Callable[[], Sequence[Reader]]


@dataclass
class Reach:
    #: By the key of the changed object.
    impacts: dict[str, list[Impact]] = field(default_factory=dict)
    #: Our views that must be made anew.
    refresh: Collection[str] = ()
    #: The views in the target that were judged by another tool's definition of them.
    rebuilt_elsewhere: Collection[str] = ()
    #: Where readers could not be looked for, and why.
    unchecked: list[str] = field(default_factory=list)


def objects_in_reach(
    snapshot: Snapshot, specs: Sequence[Relation], backend: Backend, unchecked: list[str]
) -> dict[str, Relation]:
    """What was surveyed, and the views of the other schemas in the same catalogs."""
    objects = {key: live.relation for key, live in snapshot.items()}
    surveyed = {spec.ref.parent for spec in specs if spec.kind not in ("catalog", "schema")}
    for catalog in sorted({schema.partition(".")[0] for schema in surveyed} & objects.keys()):
        try:
            objects |= {view.key: view for view in backend.views(catalog, surveyed)}
        except BackendError as error:
            unchecked.append(f"the other views in {catalog} were not checked: {error.message}")
    if hidden := [
        key for key, view in objects.items() if isinstance(view, View) and not view.query
    ]:
        unchecked.append(f"these views were not checked, as their SQL is hidden: {some(hidden, 3)}")
    return objects


def find_reach(
    changed: Collection[str],
    before: Mapping[str, Relation],
    results: Mapping[str, Relation | None],
    ours: Collection[str],
    outside: Sequence[Reader],
    backend: Backend | None,
) -> Reach:
    """`results` has what becomes of each object that differs. `backend` is asked for lineage."""
    after = {key: relation for key, relation in {**before, **results}.items() if relation}
    readers = {reader.key: reader for reader in (*readers_among(before, after, ours), *outside)}
    reach = Reach()
    if analysed := impacts_of(changed, before, after, list(readers.values())):
        reach.impacts, reach.refresh = dict(analysed.by_cause), analysed.refresh
        reach.rebuilt_elsewhere = [r.key for r in outside if isinstance(before.get(r.key), View)]
    if backend:
        _add_lineage(reach, [before[key] for key in changed], backend)
    return reach


def _add_lineage(reach: Reach, changed: Iterable[Relation], backend: Backend) -> None:
    """Lineage says that something has read a table, and not how, so nothing is sure to break."""
    if not isinstance(backend, HasLineage):
        return
    names = [old.name for old in changed if isinstance(old, Table | View)]
    try:
        readers = each(backend.lineage, names, backend.parallel, backend.cancel)
    except BackendError as error:
        reach.unchecked.append(f"jobs, pipelines and dashboards were not checked: {error.message}")
        return
    for name, own in zip(names, readers, strict=True):
        reach.impacts.setdefault(name, []).extend(
            Impact(reader.name, reader.kind, "may be affected", f"it has read {name}")
            for reader in own
        )
