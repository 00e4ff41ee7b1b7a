"""Finding what reads a plan's objects: in the target, in dbt's manifest and in the lineage."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from lely.model import Impact
from lely.toolkit.threads import each
from stevin.backends.protocol import Backend
from stevin.errors import BackendError
from stevin.model.relations import Relation, Table, View
from stevin.model.state import Snapshot
from stevin.planning.impact.reach import impacts_of
from stevin.planning.impact.readers import Reader, readers_among
from stevin.planning.impact.values import changed_paths, table_outputs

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
            objects |= {
                view.key: view
                for view in getattr(backend, "views", lambda *_: ())(catalog, surveyed)
            }
        except BackendError as error:
            unchecked.append(f"the other views in {catalog} were not checked: {error.message}")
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
        _add_lineage(reach, [before[key] for key in changed], after, backend)
    return reach


def _add_lineage(
    reach: Reach, changed: Iterable[Relation], after: Mapping[str, Relation], backend: Backend
) -> None:
    """Lineage says that something has read a table, and not how, so nothing is sure to break."""
    if not (lineage := getattr(backend, "lineage", None)):
        return

    def readers(old: Relation) -> Iterator[Impact]:
        columns = _changed_columns(old, after.get(old.key))
        for reader in lineage(old.name):
            read = {column.lower() for column in reader.columns}
            if not (read and columns) or read & columns:
                what = ", ".join(sorted(read & columns)) or old.name
                yield Impact(reader.name, reader.kind, "may be affected", f"it has read {what}")

    with_rows = [old for old in changed if isinstance(old, Table | View)]
    try:
        impacts = each(lambda old: list(readers(old)), with_rows, backend.parallel, backend.cancel)
    except BackendError as error:
        reach.unchecked.append(f"jobs, pipelines and dashboards were not checked: {error.message}")
        return
    for old, own in zip(with_rows, impacts, strict=True):
        reach.impacts[old.key] = [*reach.impacts.get(old.key, ()), *own]


def _changed_columns(old: Relation, new: Relation | None) -> set[str]:
    """Empty where any of them may change."""
    if not (isinstance(old, Table) and isinstance(new, Table)):
        return set()
    return {path[0] for path in changed_paths(table_outputs(old) or (), table_outputs(new) or ())}
