"""The check that an object's steps lead all the way to its spec.

Without it, a difference that the planner has no step for would read as "No changes".
"""

from collections.abc import Iterator
from functools import cache

from stevin.model.relations import Relation, Table
from stevin.model.types import Frozen, folded
from stevin.planning import differ
from stevin.planning.definitions import is_redefined

#: The fields that `differ` or a refusal compares, each by its own rule.
_COMPARED = {
    *("name", "comment", "tags", "grants", "owner", "properties", "location"),
    *("query", "column_names", "schema_binding", "default_catalog", "default_schema", "schedule"),
    *("parameters", "returns", "returns_table", "body", "deterministic", "data_access"),
    *("columns", "cluster_by", "cluster_auto", "partitioned_by", "constraints", "row_filter"),
    *("type", "nullable", "mask", "identity", "generated", "default"),
}
#: The fields that say how to get there, and that nothing live has.
_ONLY_IN_SPECS = {
    *("absent", "governed", "grants_complete", "privileges", "dropped_constraints"),
    *("renamed_from", "also_renamed_from", "keeps_extra_columns"),
    *("using", "seed", "hooks", "migrations"),
}


def uncovered(wanted: Relation, reached: Relation) -> Iterator[str]:
    """What still differs after the steps. Any field that is not listed above must be equal."""
    yield from _unequal(wanted, reached)
    if isinstance(wanted, Table) and isinstance(reached, Table):
        for path, new, old in differ.pairs(wanted.columns, reached.columns):
            yield from (f"{name} of {'.'.join(path)}" for name in _unequal(new, old))
        if differ.reshaping(wanted.columns, reached.columns, lambda column: False):
            yield "columns"
        if folded(wanted.partitioned_by or ()) != folded(reached.partitioned_by or ()):
            yield "partitioning"
    if is_redefined(wanted, reached):
        yield "definition"
    for edit in differ.edits(wanted, reached):
        yield from (f"{change.kind} {change.path}".strip() for change in edit.changes)


def _unequal(wanted: Frozen, reached: Frozen) -> Iterator[str]:
    for name in _other_fields(type(wanted)):
        if getattr(wanted, name) != getattr(reached, name):
            yield name


@cache
def _other_fields(struct: type[Frozen]) -> list[str]:
    return sorted({*struct.__struct_fields__} - _COMPARED - _ONLY_IN_SPECS)
