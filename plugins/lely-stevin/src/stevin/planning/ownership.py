"""What belongs to other tools."""

from collections.abc import Container, Mapping

from stevin.model.relations import Relation, Table
from stevin.model.state import MANAGED, NAME, Snapshot, properties_of
from stevin.planning.questions import Inquiry
from stevin.specs.owners import owner_of

_DLT_TABLES = ("_dlt_loads", "_dlt_version")


def is_clone(relation: Relation, inquiry: Inquiry) -> bool:
    """A clone has its source's marks. A table from 1.0 has none for its name, so its log tells."""
    if not isinstance(relation, Table) or NAME in relation.properties:
        return False
    return any(commit.operation == "CLONE" for commit in inquiry.commits_after(-1))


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
