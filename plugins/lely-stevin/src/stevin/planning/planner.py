"""The plan for many objects: which exist, which are ours, and in what order they change."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace as with_fields
from typing import Any

from msgspec.structs import replace

from lely.toolkit.text import some
from stevin.errors import NotThereYet
from stevin.model import operations as op
from stevin.model import state
from stevin.model.kinds import KINDS, in_words
from stevin.model.order import depths
from stevin.model.plans import Abilities, Change, Diff, Plan, Settings, Step
from stevin.model.relations import (
    ForeignKey,
    MaterializedView,
    PrimaryKey,
    Relation,
    Schema,
    Table,
    View,
)
from stevin.model.state import Facts, Live, Snapshot, digest, is_managed, properties_of
from stevin.model.types import by_name
from stevin.planning import renames
from stevin.planning.builder import DROPPING, PlanContext, Steps, drop_steps, simple_steps
from stevin.planning.coverage import uncovered
from stevin.planning.definitions import as_governed
from stevin.planning.desired_state import (
    left_alone,
    outcome,
    outcome_digest,
    overwritten,
    renamed_names,
)
from stevin.planning.ownership import is_clone, owners_in
from stevin.planning.protection import protecting_functions
from stevin.planning.questions import Inquiry
from stevin.planning.tables import TableSteps
from stevin.planning.views import materialized_view_steps, view_steps


def plan(
    desired: Iterable[Relation],
    snapshot: Snapshot,
    abilities: Abilities,
    settings: Settings,
    inquiries: defaultdict[str, Inquiry] | None = None,
    refresh: Collection[str] = (),
) -> Plan:
    """`inquiries` has what is known of each table's rows, and gets what else there is to ask.

    The views in `refresh` are made anew even if their queries are as specified.
    """
    inquiries = defaultdict(Inquiry) if inquiries is None else inquiries
    specs = {spec.key: spec for spec in desired}
    shaped = {key for key, spec in specs.items() if not getattr(spec, "governed", False)}
    owners = owners_in(snapshot, settings.owners, shaped)
    unmanaged, orphaned = [], []
    for other in _without_spec(specs, snapshot):
        is_strict = other.ref.parent in settings.strict
        if other.key in owners:
            continue
        if not is_managed(other, settings.project) or (
            is_strict and is_clone(other, inquiries[other.key])
        ):
            unmanaged.append(other.name)
        elif is_strict:
            specs[other.key] = absent(other)
        else:
            orphaned.append(other.name)
    specs |= {
        schema.key: schema for schema in _missing_schemas(specs, snapshot, abilities, settings)
    }

    objects = (*specs.values(), *(live.relation for live in snapshot.values()))
    protecting = protecting_functions(objects, settings.protecting)
    context = PlanContext(
        settings, abilities, snapshot, specs, protecting, inquiries, refresh=refresh
    )
    planned = _Planner(context).plan_all()
    diffs, steps = _numbered([(d, s) for d, s in planned if s or d.notes or d.unmanaged])
    return Plan(
        spec_hash=digest([diff.desired for diff, _ in planned if diff.changes]),
        state_fingerprint=digest([diff.live for diff, own in planned if own]),
        settings=replace(settings, owners={}),  # they may be thousands, and decide no step
        owned_tables=tuple(
            (key, owner)
            for key, owner in owners.items()
            if KINDS[snapshot[key].facts.kind].has_rows
        ),
        unmanaged_tables=tuple(unmanaged),
        orphaned_tables=tuple(orphaned),
        unlisted_functions=tuple(
            live.relation.name
            for key, live in sorted(snapshot.items())
            if live.relation.kind == "function" and key not in specs and key not in owners
        ),
        in_sync=sum(not own for _, own in planned),
        tables=diffs,
        steps=steps,
    )


def absent(relation: Relation) -> Relation:
    """The spec that says that this object must go."""
    if isinstance(relation, Table):
        return type(relation)(name=relation.name, absent=True)
    return replace(relation, absent=True)


def _without_spec(specs: Mapping[str, Relation], snapshot: Snapshot) -> list[Relation]:
    renamed = {name for spec in specs.values() for name in renames.former_selves(spec, snapshot)}
    return [
        live.relation
        for key, live in sorted(snapshot.items())
        if isinstance(live.relation, Table | View) and key not in specs and key not in renamed
    ]


def _missing_schemas(
    specs: Mapping[str, Relation], snapshot: Snapshot, abilities: Abilities, settings: Settings
) -> Iterator[Schema]:
    for spec in specs.values():
        if spec.absent:
            continue
        catalog = spec.name.partition(".")[0]
        if isinstance(spec, Table | View) and spec.governed and spec.key not in snapshot:
            raise NotThereYet(f"{spec.name} does not exist yet, and another tool makes it")
        for place in (catalog, spec.ref.parent) if abilities.needs_catalogs else ():
            if place not in snapshot and (owner := settings.owners.get(place)):
                raise NotThereYet(f"{place} does not exist yet, and {owner} makes it")
        if abilities.needs_catalogs and catalog not in snapshot and catalog not in specs:
            raise NotThereYet(
                f"the catalog {catalog} does not exist, or you may not see it",
                suggestion=f"A spec with `catalog: {catalog}` makes it.",
            )
        parent = spec.ref.parent
        if "." in parent and parent not in snapshot and parent not in specs:
            yield Schema(name=parent)


class _Planner:
    def __init__(self, context: PlanContext) -> None:
        self.context = context
        self.specs, self.snapshot = context.specs, context.snapshot
        self.depths = depths(self.specs)
        self.deepest = max(self.depths.values(), default=0)
        self.tables = {key: it for key, it in self.specs.items() if isinstance(it, Table)}
        self.renamed = {
            name: table
            for table in self.tables.values()
            for name in renames.former_selves(table, self.snapshot)
        }

    def plan_all(self) -> list[tuple[Diff, list[Step]]]:
        order = sorted(self.specs, key=lambda key: (self.depths[key], key))
        planned = {key: self.plan_one(self.specs[key]) for key in order}
        unkeyed = {
            diff.live.name
            for diff, steps in planned.values()
            for step in steps
            if diff.live
            and isinstance(step.operation, op.DropConstraint)
            and isinstance(step.operation.constraint, PrimaryKey)
        }
        if unkeyed:  # the foreign keys to those have to make way
            self.context = with_fields(self.context, unkeyed=unkeyed)
            planned |= {key: self.plan_one(table) for key, table in self.tables.items()}
        return list(planned.values())

    def find(self, spec: Relation) -> Live | None:
        return self.snapshot.get(min(renames.former_selves(spec, self.snapshot), default=spec.key))

    def follow(self, key: ForeignKey) -> ForeignKey:
        parent = self.renamed.get(key.references) or self.tables.get(key.references)
        if parent is None:
            return key
        columns = renamed_names(key.referenced_columns, parent.columns)
        return replace(key, references=parent.name, referenced_columns=columns)

    def plan_one(self, spec: Relation) -> tuple[Diff, list[Step]]:
        settings, depth = self.context.settings, self.depths[spec.key]
        if existing := self.find(spec):
            live, facts = existing.relation, existing.facts
        else:
            live = None
            facts = Facts(kind=spec.kind, schema_exists=spec.ref.parent in self.snapshot)
        diff = Diff(table=spec.name, facts=facts, desired=spec, live=live)
        steps: Steps[Any]
        if spec.absent:
            # What reads an object is dropped before it.
            wave = DROPPING + self.deepest - depth + (0 if KINDS[spec.kind].reads_tables else 1)
            steps = Steps(self.context, spec, live or spec, facts, wave)
            if live and not (why := _not_ours_to_drop(spec, live, facts, settings)):
                drop_steps(steps)
            elif live and why and settings.must_drop:
                steps.refuse(why, Change("drop_table"))
        elif live and (why := _not_ours_to_change(spec, live, facts, settings)):
            steps = Steps(self.context, spec, spec, facts, depth)
            steps.refuse(why, Change("claim_table"))
        elif live and (why := renames.refusal(spec, live, facts, self.snapshot)):
            steps = Steps(self.context, spec, spec, facts, depth)
            steps.refuse(why, Change("rename_table", "", live.name, spec.name))
        else:
            whole = outcome(as_governed(spec, live), live, settings, self.follow)
            steps = self.steps_to(whole, live, facts, depth)
            _refuse_what_is_left(steps)
            diff = replace(
                diff,
                unmanaged=left_alone(spec, whole),
                notes=tuple(renames.spent_hints(spec, live)),
                outcome=outcome_digest(whole) if steps.drafts else "",
                overwritten=overwritten((*steps.changes, *steps.restored)),
            )
        return replace(diff, changes=tuple(steps.changes)), steps.judged()

    def steps_to(
        self, whole: Relation, live: Relation | None, facts: Facts, depth: int
    ) -> Steps[Any]:
        if isinstance(whole, Table) and not isinstance(whole, MaterializedView):
            if isinstance(live, Table):
                steps = TableSteps(self.context, whole, live, facts, depth)
                steps.update()
            else:
                steps = TableSteps(self.context, whole, whole, facts, depth)
                steps.create()
            return steps
        now = live or replace(
            whole, tags={}, grants={}, owner=None, privileges={}, grants_complete=False
        )
        simple: Steps[Any] = Steps(self.context, whole, now, facts, depth)
        if isinstance(whole, MaterializedView):
            materialized_view_steps(simple)
        elif isinstance(whole, View):
            view_steps(simple)
        else:
            simple_steps(simple)
        return simple


def _refuse_what_is_left(steps: Steps[Any]) -> None:
    if any(draft.refusal for draft in steps.drafts):
        return
    if left := list(uncovered(steps.wanted, steps.now)):
        why = f"it differs from its spec in a way that stevin has no step for: {some(left)}."
        steps.refuse(f"{why} Make the spec say what is there.", Change("unknown_difference"))


def _kind_problem(spec: Relation, live: Relation) -> str | None:
    """A `table:` without types fits all that has columns, and a `view` of govern's any view."""
    if live.kind == spec.kind:
        return None
    kind = in_words(live.kind)
    if isinstance(spec, Table) and spec.governed and spec.kind == "table":
        if isinstance(live, View) and spec.protected:
            return f"it is a {kind}, which takes no mask or row filter. Protect its tables instead."
        return None
    if isinstance(spec, View) and spec.governed and spec.kind == "view" and isinstance(live, View):
        return None
    return (
        f"it is a {kind}, and the spec says {in_words(spec.kind)}. Drop or rename that one first."
    )


def _not_ours_to_change(
    spec: Relation, live: Relation, facts: Facts, settings: Settings
) -> str | None:
    if problem := _kind_problem(spec, live):
        return problem
    if isinstance(spec, Table) and isinstance(live, Table) and spec.governed:
        missing = [c.name for c in spec.columns if c.name.lower() not in by_name(live.columns)]
        return f"it has no column {missing[0]}. Take that out of the spec." if missing else None
    if isinstance(spec, Table | View) and spec.governed:
        return None
    if facts.made_by_pipeline:
        return "a pipeline defines it. Without `query`, its spec can still govern it."
    if facts.unmodelled:
        return f"{facts.unmodelled[0]}, which no spec can describe. Take its spec away."
    owner = properties_of(live).get(state.PROJECT)
    if owner and owner != settings.project:
        return f"it belongs to the project '{owner}'. To take it over, unset its {state.PROJECT}."
    said, found = (getattr(it, "location", None) for it in (spec, live))
    if said and said.rstrip("/") != (found or "").rstrip("/"):
        return (
            f"its location is {found or 'a managed one'}, and cannot move. Make a new {spec.kind}."
        )
    return None


def _not_ours_to_drop(
    spec: Relation, live: Relation, facts: Facts, settings: Settings
) -> str | None:
    if live.kind != spec.kind:
        return f"it is a {live.kind}, and the spec says {spec.kind}. Name its kind rightly."
    if live.kind == "streaming_table" or facts.made_by_pipeline:
        return "it belongs to its pipeline. Take it out of that."
    # A mark would cost a materialized view a full refresh, so an imported one has none.
    is_unmarked = live.kind == "materialized_view" and state.MANAGED not in properties_of(live)
    if is_unmarked and settings.must_drop:
        return None
    if KINDS[live.kind].has_rows and not is_managed(live, settings.project):
        return (
            "this project did not make or claim it, so it is not dropped. Drop it by hand, or "
            "claim it first: `stevin import` writes its spec, and an apply marks it."
        )
    return None


def _numbered(planned: list[tuple[Diff, list[Step]]]) -> tuple[tuple[Diff, ...], tuple[Step, ...]]:
    steps, offset = [], 0
    for diff, own in planned:
        steps += [s if s.change is None else replace(s, change=s.change + offset) for s in own]
        offset += len(diff.changes)
    steps.sort(key=lambda step: step.wave)
    numbered = tuple(replace(step, id=number) for number, step in enumerate(steps, 1))
    return tuple(diff for diff, _ in planned), numbered
