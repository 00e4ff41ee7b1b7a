"""Holding a table to the definition that the plan expects it to have at some step."""

from collections.abc import Iterator

from lely.toolkit.text import some
from stevin.errors import StalePlan
from stevin.model.relations import Check, Table
from stevin.model.types import folded, stored


def check_as_planned(expected: Table, actual: Table) -> None:
    """Just before a step writes. Of two runs that mean to convert a column, this stops one."""
    if different := list(differences(expected, actual)):
        raise StalePlan(
            f"{expected.name} was changed after it was planned: {some(different)}",
            suggestion="This step was not taken. Plan again, and review what is left.",
        )


def differences(expected: Table, actual: Table) -> Iterator[str]:
    """Those that would make a step convert twice, or a rewrite undo someone's work."""
    planned, found = _types(expected), _types(actual)
    for name in sorted(planned.keys() | found.keys()):
        if name not in found:
            yield f"it has no column {name}"
        elif name not in planned:
            yield f"it has a column {name}"
        elif planned[name] != found[name]:
            yield f"{name} is {found[name]} and not {planned[name]}"
    if folded(expected.partitioned_by or ()) != folded(actual.partitioned_by or ()):
        yield "its partitioning differs"
    for name in sorted(_checks(actual) - _checks(expected)):
        yield f"it has a check {name}"
    for key in sorted(expected.properties.keys() | actual.properties.keys()):
        # The engine sets `delta.` properties of its own as it takes our steps.
        is_ours = not key.startswith("delta.")
        if is_ours and expected.properties.get(key) != actual.properties.get(key):
            yield f"its property {key} differs"


def _types(table: Table) -> dict[str, str]:
    return {column.name.lower(): stored(column.type).sql().lower() for column in table.columns}


def _checks(table: Table) -> set[str]:
    return {c.name.lower() for c in table.constraints if isinstance(c, Check)}
