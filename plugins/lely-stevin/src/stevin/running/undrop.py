"""Bringing back a dropped table, and saying in a plan where one could be."""

from msgspec.structs import replace

from lely.errors import LelyError, Refused, did_you_mean
from lely.toolkit.threads import each
from stevin.backends.protocol import Backend
from stevin.errors import BackendError
from stevin.model.operations import Create
from stevin.model.plans import Plan, Step
from stevin.model.relations import Table
from stevin.running.records import locked


def undrop(backend: Backend, target: str, name: str) -> None:
    """Of several dropped tables of this name, the last one comes back."""
    with locked(backend, target):
        if name in backend.survey([Table(name=name)]):
            raise Refused(
                f"this target has a table {name} already",
                suggestion="Rename or drop that one first.",
            )
        dropped = backend.dropped_tables(name.rpartition(".")[0])
        if name not in dropped:
            raise LelyError(
                f"this target has no dropped table {name} that it can bring back",
                suggestion=did_you_mean(name, dropped),
            )
        backend.undrop(name)


def with_undrop_warnings(plan: Plan, backend: Backend) -> Plan:
    """Warn of each new table that would take the place of one that can be brought back."""
    creates = [step for step in plan.steps if _creates_table(step)]
    in_old_schema = {diff.key for diff in plan.tables if diff.facts.schema_exists}
    schemas = sorted({step.ref.parent for step in creates if step.key in in_old_schema})
    unchecked: list[str] = []

    def dropped_in(schema: str) -> set[str]:
        try:
            return set(backend.dropped_tables(schema))
        except BackendError as error:
            unchecked.append(f"the dropped tables of {schema} could not be listed: {error.message}")
            return set()

    dropped = set[str]().union(*each(dropped_in, schemas, backend.parallel, backend.cancel))

    def warned(step: Step) -> Step:
        if not (step.table in dropped and _creates_table(step)):
            return step
        warning = (
            "this makes an empty table, and a dropped one has its name. "
            f"`stevin undrop {step.table}` brings that back with its rows"
        )
        return replace(step, warnings=(*step.warnings, warning))

    steps = tuple(map(warned, plan.steps))
    return replace(plan, steps=steps, unchecked=(*plan.unchecked, *sorted(unchecked)))


def _creates_table(step: Step) -> bool:
    return step.kind == "table" and isinstance(step.operation, Create)
