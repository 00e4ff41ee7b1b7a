"""The steps for a view, a metric view or a materialized view."""

from msgspec.structs import replace

from lely.toolkit.text import some
from stevin.model import operations as op
from stevin.model import state
from stevin.model.plans import Change
from stevin.model.properties import is_users
from stevin.model.relations import MaterializedView, View
from stevin.model.sqltext import same_query
from stevin.model.types import VOID, Column, by_name, folded
from stevin.planning.builder import UNLINKING, Steps
from stevin.planning.definitions import is_redefined, outputs_of
from stevin.sql.queries import has_short_names

_DESCRIPTIONS = (op.SetComment, op.SetColumnComments, op.SetTags, op.UnsetTags)
#: What only a new CREATE can change in a materialized view.
_IN_DEFINITION = (
    *(op.SetProperties, op.UnsetProperties, op.ClusterBy),
    *(op.AddConstraint, op.DropConstraint, op.SetNullable),
)


def view_steps(steps: Steps[View]) -> None:
    wanted = steps.wanted
    if not steps.facts.exists:
        # Only a column list has room for comments.
        listed = folded(wanted.column_names or ())
        columns = (
            Column(c.name, VOID, comment=c.comment if c.name.lower() in listed else None)
            for c in wanted.columns
        )
        steps.now = replace(steps.now, columns=tuple(columns))
        steps.do(op.Create(steps.now), Change(f"create_{wanted.kind}"))
    is_stale = _mark_if_stale(steps)
    if steps.now.name != wanted.name:
        steps.do(op.Rename(wanted.name), Change("rename_table", "", steps.now.name, wanted.name))
    steps.claim()
    if is_redefined(wanted, steps.now):
        _redefine(steps, Change(f"replace_{wanted.kind}", "", steps.now.query, wanted.query))
    elif is_stale:
        _redefine(steps, Change("refresh_view"))
    if is_stale:
        steps.support(op.UnsetProperties((state.STALE,))).title = "CLEAR pending work"
    steps.take(*_DESCRIPTIONS, op.SetProperties, op.UnsetProperties)
    steps.give_access()
    steps.hand_over()


def _mark_if_stale(steps: Steps[View]) -> bool:
    """Whether a view must be made anew. It is marked before any table changes, because once the
    table has changed, nothing else would tell a later run that the view is still to do."""
    if steps.wanted.governed:
        return False
    if steps.wanted.key in steps.context.refresh and state.STALE not in steps.now.properties:
        marking = steps.support(op.SetProperties({state.STALE: "true"}))
        marking.title, marking.wave = "NOTE pending work", UNLINKING
    return state.STALE in steps.now.properties


def _redefine(steps: Steps[View], change: Change) -> None:
    """The operation holds the comments and tags of the columns, which it wipes and puts back."""
    wanted, old, spec = steps.wanted, steps.now, steps.context.specs[steps.wanted.key]
    assert isinstance(spec, View)
    outputs = outputs_of(wanted)
    known = folded([*(wanted.column_names or outputs), *(column.name for column in spec.columns)])
    before = by_name(old.columns)
    if wanted.kind == "metric_view":  # the new definition has its own comments
        before = {name: replace(column, comment=None) for name, column in before.items()}
    new = replace(
        old,
        query=wanted.query,
        column_names=wanted.column_names,
        schema_binding=wanted.schema_binding,
        default_catalog=wanted.default_catalog,
        default_schema=wanted.default_schema,
        columns=tuple(
            before.get(name, Column(column.name, VOID))
            for name, column in by_name(wanted.columns).items()
            if name in known
        ),
    )
    steps.wanted = replace(
        wanted, columns=tuple(c for c in wanted.columns if c.name.lower() in known)
    )
    draft = steps.do(op.Redefine(new), change)
    is_carried = spec.column_names is None and not same_query(wanted.query, old.query)
    if is_carried and old.column_names and folded(old.column_names) != outputs:
        draft.refusal = (
            f"it has the column list ({', '.join(old.column_names)}), which may not fit the new "
            "query. Say the names in `column_names`, or `column_names: []` for the query's own."
        )
    unsure = [column for name, column in before.items() if "*" in outputs and name not in known]
    if commented := [column.name for column in unsure if column.comment]:
        draft.warnings = (f"the comments of {some(commented)} will be those of their sources",)
    if tagged := [column.name for column in unsure if column.tags]:
        draft.refusal = draft.refusal or (
            f"this would wipe the tags of {some(tagged)}, and the query does not name its columns. "
            "List under `columns` those that it still has."
        )


def materialized_view_steps(steps: Steps[MaterializedView]) -> None:
    if not steps.facts.exists:
        _define(steps, op.Create, Change("create_materialized_view"))
    elif _needs_new_definition(steps):
        _replace(steps)
    elif missing := by_name(steps.wanted.columns).keys() - by_name(steps.now.columns).keys():
        why = f"it has no column {min(missing)}. Take that out of the spec."
        steps.refuse(why, Change("set_comment", min(missing)))
    steps.take(op.SetMask, op.SetRowFilter)
    steps.take(*_DESCRIPTIONS, op.SetSchedule)
    steps.give_access()
    steps.hand_over()
    for draft in steps.drafts:
        if draft.change is None:
            draft.note = "as before, in case the replace has dropped it"


def _needs_new_definition(steps: Steps[MaterializedView]) -> bool:
    if is_redefined(steps.wanted, steps.now) or _repartitions(steps):
        return True
    return any(isinstance(edit.operation, _IN_DEFINITION) for edit in steps.edits())


def _repartitions(steps: Steps[MaterializedView]) -> bool:
    return folded(steps.wanted.partitioned_by or ()) != folded(steps.now.partitioned_by or ())


def _replace(steps: Steps[MaterializedView]) -> None:
    wanted, old = steps.wanted, steps.now
    replacing = Change("replace_materialized_view", "", old.query, wanted.query)
    if _repartitions(steps):
        why = "Databricks cannot change the partitioning of a materialized view."
        steps.refuse(f"{why} Drop it with `absent: true` in an apply of its own.", replacing)
        return
    if not wanted.has_column_list and (old.constraints or any(c.mask for c in old.columns)):
        why = "it has masks or keys, which a new query keeps only in a full list of columns."
        steps.refuse(f"{why} List every column, with its type.", replacing)
        return
    if has_short_names(wanted.query):
        why = "its query has short names, which a replace might look up in another catalog."
        steps.refuse(f"{why} Write them in full.", replacing)
        return
    # Whether a replace keeps tags and grants is not documented. So those that are to go are taken
    # off first, and the others are given again afterwards.
    steps.take(op.Revoke, op.UnsetTags)
    changes: list[Change] = []
    afterwards = set()
    for edit in steps.edits():
        if isinstance(edit.operation, op.Grant | op.SetTags | op.SetOwner):
            afterwards |= {(change.kind, change.path) for change in edit.changes}
        else:
            changes += edit.changes
    _define(steps, op.Redefine, *changes, replacing)
    still_open = {(change.kind, change.path) for edit in steps.edits() for change in edit.changes}
    steps.restoring |= still_open - afterwards


def _define(
    steps: Steps[MaterializedView], operation: type[op.Create | op.Redefine], *changes: Change
) -> None:
    """Masks and the row filter are in the statement, so it is never there without them."""
    wanted, spec = steps.wanted, steps.context.specs[steps.wanted.key]
    chosen = {*state.properties_of(spec), *filter(is_users, wanted.properties)}
    new = replace(
        wanted,
        columns=tuple(
            replace(column, tags={}, comment=column.comment if wanted.has_column_list else None)
            for column in wanted.columns
        ),
        properties={key: value for key, value in wanted.properties.items() if key in chosen},
        tags={},
        grants={},
        owner=steps.now.owner,
    )
    if operation is op.Create:
        steps.now = new
    steps.do(operation(new), *changes)
    steps.now = replace(steps.now, properties=wanted.properties)
