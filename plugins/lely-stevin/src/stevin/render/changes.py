"""A plan in lely's terms: one change for each object."""

from collections.abc import Iterable, Iterator, Sequence

from lely.model import MAX_VIEW, Change, Cost, Finding
from lely.toolkit import page
from lely.toolkit.text import count, one_line, some
from stevin.model.kinds import in_words
from stevin.model.operations import Drop, DropColumns
from stevin.model.plans import Diff, Plan, Step
from stevin.model.risks import BREAKS_READER
from stevin.planning.staleness import approval
from stevin.render.tree import Tree

_MOST_REMARKS = 20
#: From the least work to the most.
_VERBS = ("reads", "loads", "rewrites up to", "rewrites")


def changes_of(plan: Plan, *, own_numbers: bool = True, verbose: bool = False) -> Iterator[Change]:
    """With `verbose`, bookkeeping steps stand in their places, and not in `verbose_detail`."""
    steps_by_key, first_change = plan.steps_by_key, 0
    for diff in plan.tables:
        if steps := steps_by_key.get(diff.key):
            tree = Tree(diff, steps).grow(first_change, own_numbers=own_numbers, verbose=verbose)
            hidden = () if verbose else (step.title for step in steps if step.bookkeeping)
            approved = approval(diff, steps)
            yield Change(
                diff.key,
                diff.action,
                _summary(diff, steps),
                destructive=any(step.risk == "destructive" for step in steps),
                detail=tuple(tree.lines),
                diffs=tuple(tree.texts),
                warnings=tuple(dict.fromkeys(text for step in steps for text in step.warnings)),
                impacts=diff.impacts,
                cost=_greatest_cost(steps),
                verbose_detail=tuple(f"  · {title}" for title in hidden),
                bookkeeping=_bookkeeping(diff, steps),
                fingerprint=approved.fingerprint,
                parts=approved.parts,
            )
        first_change += len(diff.changes)


def _summary(diff: Diff, steps: Sequence[Step]) -> str:
    losses = [loss for step in steps if (loss := _loss(step))]
    if broken := [impact.reader for impact in diff.impacts if impact.effect == "breaks"]:
        losses.append(f"breaks {some(broken, 3)}")
    name = f"{in_words(diff.desired.kind)} {diff.table}"
    return f"{name}: {'; '.join(losses)}" if losses else name


def _loss(step: Step) -> str:
    """What a destructive step does, in a few words."""
    match step.operation:
        case Drop():
            return "drops it"
        case DropColumns(paths):
            return f"drops {some(map('.'.join, paths))}"
    lost = [
        reason.warning or f"drops {reason.subject}"
        for reason in step.reasons
        if reason.risk == "destructive" and reason.code != BREAKS_READER
    ]
    title = f"{step.title} {step.path}".rstrip()
    if lost:
        return f"{title} ({some(lost, 3)})"
    return title if step.risk == "destructive" and not step.reasons else ""  # a plan of version 1


def _greatest_cost(steps: Sequence[Step]) -> Cost | None:
    costs = [step.cost for step in steps if step.cost]
    return max(costs, key=lambda cost: _VERBS.index(cost.verb), default=None)


def _bookkeeping(diff: Diff, steps: Sequence[Step]) -> str:
    real = [step for step in steps if not step.bookkeeping]
    if not real:
        return "bookkeeping update"
    is_claim = len(real) == 1 and [change.kind for change in diff.changes] == ["claim_table"]
    return "claim" if is_claim else ""


def refusal(key: str, why: str, queries: Iterable[str | None]) -> Finding:
    """A blocked step, with the queries that find the rows that are in its way."""
    lines = [why, *(f"To find them: {query}" for query in queries if query)]
    return Finding("\n".join(lines), blocking=True, key=key)


def remarks(plan: Plan) -> list[str]:
    """What the plan leaves alone, and what it could not check."""
    texts = [f"{diff.table}: {note}" for diff in plan.tables for note in diff.notes]
    texts += [
        f"{diff.table}: not in the spec, left untouched: {some(diff.unmanaged)}"
        for diff in plan.tables
        if diff.unmanaged
    ]
    if more := len(texts[_MOST_REMARKS:]):
        texts[_MOST_REMARKS:] = [f"and {count(more, 'more remark')}, in the JSON"]
    if plan.orphaned_tables:
        texts.append(f"no spec any more, and kept: {some(plan.orphaned_tables)}")
    if plan.unlisted_functions:
        texts.append(f"functions without a spec, and kept: {some(plan.unlisted_functions)}")
    for owner in sorted({owner for _, owner in plan.owned_tables}):
        names = [name for name, its_owner in plan.owned_tables if its_owner == owner]
        texts.append(f"made by {owner}: {some(names)}")
    if plan.unmanaged_tables:
        texts.append(f"not managed by this project: {some(plan.unmanaged_tables)}")
    return [one_line(text) for text in (*plan.unchecked, *texts)]


def sql_view(plan: Plan) -> str:
    """The statements, for the page. Those of the objects with a loss come first."""
    by_object = sorted(
        plan.steps_by_key.values(), key=lambda steps: all(s.risk != "destructive" for s in steps)
    )
    room, parts, left_out = MAX_VIEW - 1000, [], 0
    for steps in by_object:
        sql = ";\n\n".join(step.sql for step in steps if step.sql and not step.bookkeeping)
        if not sql:
            continue
        if len(sql) < room and len(part := _folded(steps[-1].table, sql)) < room:
            parts.append(part)
            room -= len(part)
        else:
            left_out += 1
    if left_out:
        parts.append(f"<p>{count(left_out, 'more object')} did not fit. See the plan file.</p>")
    return f"<details><summary>SQL</summary>{''.join(parts)}</details>" if parts else ""


def _folded(name: str, sql: str) -> str:
    return f"<details><summary>{page.escape(name)}</summary><pre>{page.escape(sql)}</pre></details>"
