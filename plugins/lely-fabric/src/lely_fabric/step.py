"""The `fabric` step."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from lely import hookimpl
from lely.errors import ConfigError, Place, Refused, raise_all
from lely.model import Change, Difference, Item, Output, Overview, Reconciliation, StepPlan
from lely.step import Context
from lely.toolkit.text import count, some
from lely_fabric.backup import save_copies
from lely_fabric.comparison import compare
from lely_fabric.deployment import Deployment
from lely_fabric.leftovers import companions
from lely_fabric.model import Deployed, SourceItem, Verdict
from lely_fabric.selection import Selection
from lely_fabric.source import read_source
from lely_fabric.survey import surveyed
from lely_fabric.target import FabricOptions, Target, parameter_files

_RECORD = Change("state", "run", "record the items that already match the source")

Ctx: TypeAlias = Context[FabricOptions]


class Payload(msgspec.Struct):
    """What a plan hands to `apply`, `destroy` and `reconcile`."""

    workspace_id: str
    #: The digest of the state that the plan was made from.
    state: str
    #: Without their changes, which the plan holds.
    verdicts: list[Verdict]
    version: int = 1


class Fabric:
    """Deploys a folder of Git-format items to a Microsoft Fabric workspace."""

    Options = FabricOptions
    selective = True
    outputs = (
        Output("workspace_id", "plan", "the workspace's ID"),
        Output("items.<type>.<name>.id", "exists", "an item's ID"),
    )

    @hookimpl
    def lely_validate(self, options: FabricOptions) -> None:
        """What can be told without a workspace."""
        # An option that holds a reference is None.
        if not options.path:
            return
        parameter_files(options)
        source = read_source(options.path, options.names)
        if options.select is not None and options.exclude is not None:
            selection = Selection(options.select, options.exclude)
            items = [item for item in source.items if selection.includes(item.key, item.source_key)]
            _refuse(options.path, {item.key: "; ".join(item.problems) for item in items})

    def plan(self, ctx: Ctx) -> StepPlan:
        target = Target(ctx)
        if ctx.purpose in ("status", "destroy"):
            pairs = target.pairs()
            ids = {pair.item.key: pair.live.id for pair in pairs if pair.live}
            return _plan(target, [pair.item for pair in pairs], ids)
        source, deployed = target.source, target.deployed
        records = deployed.items if deployed else None
        live = surveyed(target.workspace, source, records or {})
        restoring = ctx.purpose == "restore"
        verdicts = compare(source, live, records, target.selection, restoring=restoring)
        changes = [verdict.change for verdict in verdicts if verdict.change]
        if ctx.purpose == "apply" and any(_unrecorded(verdict, deployed) for verdict in verdicts):
            changes.append(_RECORD)
        keys = [item.key for item in live]
        keys += [key for item in source for key in (item.key, item.source_key)]
        target.notes += target.selection.unmatched(keys)
        target.notes += _warnings_without_a_change(source, changes)
        ids = {verdict.key: verdict.id for verdict in verdicts if verdict.id}
        return _plan(target, source, ids, changes, verdicts)

    @hookimpl
    def lely_review(self, ctx: Ctx, plan: StepPlan) -> None:
        """A blocked item fails the plan from here, since `drift` has to report it and go on."""
        if ctx.purpose == "apply" and plan.payload:
            _refuse_blocked(ctx, _payload(plan).verdicts)

    def apply(self, ctx: Ctx, plan: StepPlan) -> dict[str, str]:
        payload = _payload(plan)
        restoring = ctx.purpose == "restore"
        if not restoring:
            _refuse_blocked(ctx, payload.verdicts)
        target = Target(ctx, payload.workspace_id)
        source = {item.key: item for item in target.source}
        chosen = _chosen(plan, payload)
        for verdict in payload.verdicts:
            item = source.get(verdict.key)
            if verdict.goal and not (item and item.digest == verdict.goal.source):
                raise Refused(f"{verdict.key} has changed since it was planned", code="stale-plan")
        ids = {
            verdict.key: verdict.id
            for verdict in payload.verdicts
            if verdict.id and verdict.key in source
        }
        with target.locked(payload.state) as held:
            store = None if restoring else held.save
            state = held.value or Deployed()
            # Before the first write, so that a failure to save leaves everything as it is.
            if losing := [verdict for verdict in chosen if verdict.needs_copy]:
                location = save_copies(losing, source, state.items, target.workspace, target.store)
                keys = some(verdict.key for verdict in losing)
                ctx.log.info(f"saved what the workspace had of {keys} in {location}")
            run = Deployment(target.workspace, source, ids, state, store, ctx.log.info)
            for verdict in payload.verdicts:
                if verdict.goal and not (verdict.cause or verdict.aspects):
                    run.record(verdict, verdict.goal)
            run.forget_the_rest(payload.verdicts)
            run.deploy([verdict for verdict in chosen if verdict.goal])
            run.delete([verdict for verdict in chosen if not verdict.goal])
        return {name: ids[key] for key, name in _output_names(target.source).items() if key in ids}

    def reconcile(self, ctx: Ctx, plan: StepPlan) -> Reconciliation:
        changes = {change.key: change for change in plan.changes}
        differences, in_sync = [], 0
        for verdict in _payload(plan).verdicts:
            if verdict.excluded:
                continue
            if verdict.unchecked and (ctx.purpose == "restore" or not verdict.cause):
                differences.append(Difference(verdict.key, "unchecked", verdict.unchecked))
            elif verdict.cause:
                change = changes.get(verdict.key)
                detail, diffs = (change.detail, change.diffs) if change else ((), ())
                differences.append(
                    Difference(verdict.key, verdict.cause, verdict.summary, detail, diffs=diffs)
                )
            else:
                in_sync += 1
        return Reconciliation(tuple(differences), in_sync)

    def overview(self, ctx: Ctx) -> Overview:
        items = []
        for pair in Target(ctx).pairs():
            item, item_id = pair.item, pair.live.id if pair.live else None
            if not item.excluded:
                items.append(Item(item.type or "item", item.key, item.name, bool(item_id), item_id))
        return Overview(tuple(items))

    def plan_destroy(self, ctx: Ctx) -> StepPlan:
        target = Target(ctx)
        deployed = target.deployed or Deployed()
        live = surveyed(target.workspace, [], deployed.items)
        verdicts = compare([], live, deployed.items, target.selection)
        going = {verdict.id for verdict in verdicts if verdict.change}
        going |= companions([item for item in live if item.id in going], live)
        staying = {item.folder for item in live if item.id not in going}
        staying |= target.workspace.folders.keys() - deployed.folders
        folders = [
            Change(f"{path}/", "delete", f"delete the folder {path}, which is then empty")
            for path in sorted(deployed.folders & target.workspace.folders.keys(), reverse=True)
            if not any(f"{other}/".startswith(f"{path}/") for other in staying)
        ]
        deletions = [verdict.change for verdict in verdicts if verdict.change]
        return _plan(target, [], {}, [*deletions, *folders], verdicts)

    def destroy(self, ctx: Ctx, plan: StepPlan) -> None:
        payload = _payload(plan)
        target = Target(ctx, payload.workspace_id)
        with target.locked(payload.state) as held:
            state = held.value or Deployed()
            run = Deployment(target.workspace, {}, {}, state, held.save, ctx.log.info)
            run.forget_the_rest(payload.verdicts)
            run.delete(_chosen(plan, payload))
            run.delete_folders(
                [change.key[:-1] for change in plan.changes if change.key.endswith("/")]
            )


def _plan(
    target: Target,
    source: Sequence[SourceItem],
    ids: Mapping[str, str],
    changes: Sequence[Change] = (),
    verdicts: Sequence[Verdict] = (),
) -> StepPlan:
    names = _output_names([item for item in source if item.key in ids or not item.excluded])
    outputs = {name: ids[key] for key, name in names.items() if key in ids}
    bare = [replace(verdict, change=None) for verdict in verdicts]
    payload = Payload(target.workspace.id, target.state_digest, bare)
    return StepPlan(
        tuple(changes),
        {"workspace_id": target.workspace.id, **outputs},
        later=tuple(name for name in names.values() if name not in outputs),
        notes=(*target.notes, *_notes(verdicts)),
        payload=msgspec.to_builtins(payload),
    )


def _payload(plan: StepPlan) -> Payload:
    return msgspec.convert(plan.payload, Payload)


def _chosen(plan: StepPlan, payload: Payload) -> list[Verdict]:
    changes = {change.key: change for change in plan.changes}
    return [
        replace(verdict, change=changes[verdict.key])
        for verdict in payload.verdicts
        if verdict.key in changes
    ]


def _unrecorded(verdict: Verdict, state: Deployed | None) -> bool:
    """Whether an item is in sync, and a later change to it would be blamed on the wrong side."""
    if verdict.cause or verdict.change or not verdict.goal:
        return False
    record = state and state.items.get(verdict.recorded_as or "")
    return not record or not record.same_source(verdict.goal)


def _refuse_blocked(ctx: Ctx, verdicts: Sequence[Verdict]) -> None:
    _refuse(
        ctx.options.path,
        {verdict.key: verdict.summary for verdict in verdicts if verdict.cause == "blocked"},
    )


def _refuse(path: Path, problems: Mapping[str, str]) -> None:
    raise_all(
        ConfigError(f"{key}: {problem}", place=Place(str(path)), code="blocked")
        for key, problem in problems.items()
        if problem
    )


def _warnings_without_a_change(
    source: Sequence[SourceItem], changes: Sequence[Change]
) -> Iterator[str]:
    """A change carries its item's warnings. An item that is in sync still points elsewhere."""
    shown = {change.key for change in changes if change.warnings}
    for item in source:
        if not item.excluded and item.key not in shown:
            yield from (f"{item.key}: {warning}" for warning in item.warnings)


def _notes(verdicts: Sequence[Verdict]) -> Iterator[str]:
    for verdict in verdicts:
        if verdict.cause == "blocked":
            yield f"{verdict.key} is blocked: {verdict.summary}"
        elif verdict.unchecked:
            yield f"{verdict.key} is unchecked: {verdict.unchecked}"
    if unmanaged := [verdict.key for verdict in verdicts if verdict.cause == "unmanaged"]:
        yield f"leaves {count(len(unmanaged), 'unmanaged item')} alone: {some(unmanaged)}"


def _output_names(source: Iterable[SourceItem]) -> dict[str, str]:
    """By key. A reference can spell only some characters; names that then clash get no output."""
    names = {}
    for item in source:
        name = re.sub("[^A-Za-z0-9_-]", "_", item.source_name or item.name)
        names[item.key] = f"items.{item.type}.{name}.id"
    uses = Counter(names.values())
    return {key: name for key, name in names.items() if uses[name] == 1}
