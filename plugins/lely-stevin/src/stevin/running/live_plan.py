"""Planning against a back end: read cheaply, then look closer wherever a step depends on it."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from lely.toolkit.threads import each
from stevin.backends.protocol import Backend
from stevin.errors import BackendError
from stevin.model.operations import COPIES, Rename
from stevin.model.plans import Plan, Settings, Step
from stevin.model.relations import Relation, View
from stevin.model.state import Live
from stevin.model.types import DataType
from stevin.planning import planner
from stevin.planning.impact.plans import transition, with_impacts
from stevin.planning.questions import Inquiry, Unanswerable
from stevin.running.live_impact import OutsideReaders, find_reach, objects_in_reach
from stevin.running.undrop import with_undrop_warnings
from stevin.sql.dialects.clauses import counting, finding

#: The largest table whose rows a plan checks. A larger one's are checked before its first step.
MOST_BYTES_CHECKED = 1_000_000_000


def plan_objects(
    specs: Sequence[Relation],
    backend: Backend,
    settings: Settings,
    *,
    deep: bool = False,
    earlier: Plan | None = None,
    outside_readers: OutsideReaders = tuple,
) -> Plan:
    """The counts in an `earlier` plan are taken over for tables that are still at its version.

    With one, nobody reviews the result, so costs and lineage are not read for it.
    """
    reader = _Reader(specs, backend, settings, earlier)
    if deep:
        reader.read_again([spec.key for spec in specs if spec.key in reader.snapshot])

    def settled(refresh: Collection[str] = ()) -> Plan:
        while True:
            for inquiry in reader.inquiries.values():
                inquiry.close()
            plan = planner.plan(
                specs, reader.snapshot, backend.abilities, settings, reader.inquiries, refresh
            )
            if not (reader.read_definitions(plan) or reader.answer_questions(plan)):
                return plan

    plan = settled()
    results, changed = transition(plan)
    if changed:
        unchecked: list[str] = []
        before = objects_in_reach(reader.snapshot, specs, backend, unchecked)
        results |= dict.fromkeys(settings.rebuilt_elsewhere)
        ours = {spec.key for spec in specs if isinstance(spec, View) and not spec.governed}
        reach = find_reach(
            changed, before, results, ours, outside_readers(), None if earlier else backend
        )
        plan = settled(reach.refresh) if reach.refresh else plan
        plan = replace(
            with_impacts(plan, {changed[key]: own for key, own in reach.impacts.items()}),
            settings=replace(plan.settings, rebuilt_elsewhere=tuple(reach.rebuilt_elsewhere)),
            unchecked=(*unchecked, *reach.unchecked),
        )
    if not earlier:
        plan = with_undrop_warnings(_with_costs(plan, backend), backend)
    return for_backend(plan, backend)


def _with_costs(plan: Plan, backend: Backend) -> Plan:
    """Count the rows that a table's log does not give, and the partitions that it would get."""
    diffs = {diff.key: diff for diff in plan.tables}

    @cache
    def rows_in(table: str) -> int:
        return backend.count(table, ["TRUE"])[0]

    def counted(step: Step) -> Step:
        cost, live = step.cost, diffs[step.key].live
        assert cost and live
        with suppress(BackendError):  # the figure stays unknown, which blocks nothing
            if cost.rows is None:
                cost = dataclasses.replace(cost, rows=rows_in(live.name))
            if step.partition_values and not step.blocked:
                partitions = backend.count_distinct(live.name, step.partition_values)
                cost = dataclasses.replace(cost, partitions=partitions)
        return replace(step, cost=cost)

    small = [
        step
        for step in plan.steps
        if step.cost and step.cost.bytes is not None and step.cost.bytes <= MOST_BYTES_CHECKED
    ]
    done = {step.id: step for step in each(counted, small, backend.parallel, backend.cancel)}
    return replace(plan, steps=tuple(done.get(step.id, step) for step in plan.steps))


def for_backend(plan: Plan, backend: Backend) -> Plan:
    """The plan with the back end's name, and its SQL for a reviewer to read."""
    live_names = {diff.key: diff.live.name for diff in plan.tables if diff.live}

    def with_sql(step: Step) -> Step:
        if step.operation and not step.blocked:
            step = replace(step, sql=backend.statement(step.ref, step.operation))
        if not step.guards:
            return step
        table = live_names[step.key]
        guards = (
            replace(g, query=finding(table, g.condition)) if g.rows else g for g in step.guards
        )
        precheck = counting(table, (guard.condition for guard in step.guards))
        return replace(step, guards=tuple(guards), precheck=precheck)

    return replace(plan, workspace=backend.workspace, steps=tuple(map(with_sql, plan.steps)))


class _Reader:
    """Reads what a plan turned out to depend on. Each method says whether it read anything."""

    def __init__(
        self, specs: Sequence[Relation], backend: Backend, settings: Settings, earlier: Plan | None
    ) -> None:
        self.backend, self.earlier = backend, earlier
        self.snapshot = backend.survey(specs, settings.strict)
        self.inquiries: defaultdict[str, Inquiry] = defaultdict(Inquiry)
        self.examined: set[str] = set()

    def read_again(self, keys: Sequence[str]) -> None:
        def closer(live: Live) -> Live:
            live = live if live.facts.exact else self.backend.inspect(live)
            return self.backend.examine(live) if live.relation.key in self.examined else live

        lives = [self.snapshot[key] for key in keys]
        exact = each(closer, lives, self.backend.parallel, self.backend.cancel)
        self.snapshot |= dict(zip(keys, exact, strict=True))

    def read_definitions(self, plan: Plan) -> bool:
        live_keys = {diff.key: diff.live.key for diff in plan.changed if diff.live}
        # A table that moves is examined too, for the policies that it would leave behind.
        reading_rows = [
            step
            for step in plan.steps
            if step.guards or isinstance(step.operation, COPIES) or _moves(step)
        ]
        unexamined = {live_keys[step.key] for step in reading_rows} - self.examined
        self.examined |= unexamined
        unsure = [
            key
            for key in live_keys.values()
            if key in unexamined or not self.snapshot[key].facts.exact
        ]
        self.read_again(unsure)
        return bool(unsure)

    def answer_questions(self, plan: Plan) -> bool:
        asking = [key for key, inquiry in self.inquiries.items() if inquiry.is_open]
        if not asking:
            return False
        lives = {diff.key: self.snapshot[diff.live.key] for diff in plan.tables if diff.live}
        blocked = {step.key for step in plan.steps if step.blocked}
        counted = _counts_in(self.earlier) if self.earlier else {}

        def answer(key: str) -> bool:
            live, inquiry = lives.get(key) or self.snapshot[key], self.inquiries[key]
            for limit in inquiry.open_samples:
                inquiry.samples[limit] = self.backend.rows(live.relation.name, limit)
                return True
            if inquiry.open_types or inquiry.open_logs:  # the conditions to count rest on these
                self._read_types_and_logs(live.relation.name, inquiry)
                return True
            known = counted.get((key, live.facts.table_id, live.facts.delta_version), {})
            return key not in blocked and self._count(live, inquiry, known)

        return any(each(answer, asking, self.backend.parallel, self.backend.cancel))

    def _read_types_and_logs(self, table: str, inquiry: Inquiry) -> None:
        if expressions := sorted(inquiry.open_types):
            inquiry.types |= zip(expressions, self._types(table, expressions), strict=True)
        for version in inquiry.open_logs:
            inquiry.logs[version] = self.backend.commits(table, version)

    def _types(self, table: str, expressions: list[str]) -> list[DataType | Unanswerable]:
        try:
            return list(self.backend.types_of(table, expressions))
        except BackendError as error:
            if len(expressions) == 1:
                return [Unanswerable(f"{error.message.removeprefix(f'{table}: ')}.")]
        return [self._types(table, [expression])[0] for expression in expressions]

    def _count(self, live: Live, inquiry: Inquiry, known: dict[str, int]) -> bool:
        reused = {c: known[c] for c in inquiry.open_counts if c in known}
        inquiry.counts |= reused
        conditions = [c for c in inquiry.open_counts if c not in reused]
        size = live.facts.size_bytes
        # An apply counts what is left before its first step, so planning again need not.
        is_due = not self.earlier and size is not None and size <= MOST_BYTES_CHECKED
        if not (conditions and (is_due or any(inquiry.open_counts[c] for c in conditions))):
            return bool(reused)
        counts = self.backend.count(live.relation.name, conditions)
        inquiry.counts |= zip(conditions, counts, strict=True)
        return True


def _moves(step: Step) -> bool:
    rename = step.operation
    return isinstance(rename, Rename) and rename.to.rpartition(".")[0] != step.ref.parent


def _counts_in(plan: Plan) -> dict[tuple[str, str | None, int | None], dict[str, int]]:
    """By a table's key, id and version: the number of rows that met each guard's condition."""
    steps = plan.steps_by_key
    return {
        (diff.key, diff.facts.table_id, diff.facts.delta_version): {
            guard.condition: guard.rows
            for step in steps[diff.key]
            for guard in step.guards
            if guard.rows is not None
        }
        for diff in plan.changed
        if diff.facts.table_id and diff.facts.delta_version is not None
    }
