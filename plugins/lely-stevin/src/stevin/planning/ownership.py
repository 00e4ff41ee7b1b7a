"""What belongs to other tools."""

from collections.abc import Container, Mapping

from stevin.model.relations import Table
from stevin.model.state import MANAGED, Snapshot, properties_of
from stevin.specs.owners import owner_of

_DLT_TABLES = ("_dlt_loads", "_dlt_version")


def owners_in(snapshot: Snapshot, said: Mapping[str, str], ours: Container[str]) -> dict[str, str]:
    """By key. Beside dlt's own tables, one that has no mark and is not among `ours` is dlt's."""
    found = {}
    for key, live in sorted(snapshot.items()):
        it = live.relation
        if owner := owner_of(key, said):
            found[key] = owner
        elif (
            isinstance(it, Table)
            and all(f"{it.ref.parent}.{name}" in snapshot for name in _DLT_TABLES)
            and not (key in ours or MANAGED in properties_of(it))
        ):
            found[key] = "dlt"
    return found
