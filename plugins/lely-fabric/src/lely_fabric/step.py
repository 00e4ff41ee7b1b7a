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
from lely.model import Change, Difference, Output, Overview, Reconciliation, StepPlan
from lely.step import Context
from lely.toolkit.text import count, some
from lely_fabric.comparison import companions, compare
from lely_fabric.deployment import Deployment
from lely_fabric.model import Deployed, Verdict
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
        if options.path:  # None if it holds a reference
            parameter_files(options)
            items = read_source(options.path)
            _refuse(options.path, {item.key: "; ".join(item.problems) for item in items})

    def plan(self, ctx: Ctx) -> StepPlan:
        target = Target(ctx)
        if ctx.purpose in ("status", "destroy"):
            return _plan(target, {item.key: item.id for item in target.listed()})
        source, deployed = target.source, target.deployed
        records = deployed.items if deployed else {}
        live = surveyed(target.workspace, source, records)
        verdicts = compare(source, live, records if deployed else None)
        changes = [verdict.change for verdict in verdicts if verdict.change]
        if ctx.purpose == "apply" and any(_unrecorded(v, deployed) for v in verdicts):
            changes.append(_RECORD)
        keys = {item.key for item in source}
        ids = {verdict.key: verdict.id for verdict in verdicts if verdict.key in keys}
        return _plan(target, ids, changes, verdicts)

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
        ids = {v.key: v.id for v in payload.verdicts if v.id and v.key in source}
        with target.locked(payload.state) as held:
            store = None if restoring else held.save
            state = held.value or Deployed()
            run = Deployment(target.workspace, source, ids, state, store, ctx.log.info)
            for verdict in payload.verdicts:
                if verdict.goal and not (verdict.cause or verdict.aspects):
                    run.record(verdict, verdict.goal)
            run.forget_the_rest(payload.verdicts)
            run.deploy([verdict for verdict in chosen if verdict.goal])
            run.delete([verdict for verdict in chosen if not verdict.goal])
        return {name: ids[key] for key, name in _output_names(source).items() if key in ids}

    def reconcile(self, ctx: Ctx, plan: StepPlan) -> Reconciliation:
        details = {change.key: change.detail for change in plan.changes}
        differences, in_sync = [], 0
        for verdict in _payload(plan).verdicts:
            if verdict.unchecked and (ctx.purpose == "restore" or not verdict.cause):
                differences.append(Difference(verdict.key, "unchecked", verdict.unchecked))
            elif verdict.cause:
                detail = details.get(verdict.key, ())
                differences.append(Difference(verdict.key, verdict.cause, verdict.summary, detail))
            else:
                in_sync += 1
        return Reconciliation(tuple(differences), in_sync)

    def overview(self, ctx: Ctx) -> Overview:
        return Overview(tuple(Target(ctx).listed()))

    def plan_destroy(self, ctx: Ctx) -> StepPlan:
        target = Target(ctx)
        deployed = target.deployed or Deployed()
        live = surveyed(target.workspace, [], deployed.items)
        verdicts = compare([], live, deployed.items)
        going = {verdict.id for verdict in verdicts if verdict.change}
        going |= companions([item for item in live if item.id in going], live)
        staying = {item.folder for item in live if item.id not in going}
        staying |= target.workspace.folders.keys() - deployed.folders
        folders = [
            Change(f"{path}/", "delete", f"delete the folder {path}, which is then empty")
            for path in sorted(deployed.folders & target.workspace.folders.keys(), reverse=True)
            if not any(f"{other}/".startswith(f"{path}/") for other in staying)
        ]
        return _plan(target, {}, [*(v.change for v in verdicts if v.change), *folders], verdicts)

    def destroy(self, ctx: Ctx, plan: StepPlan) -> None:
        payload = _payload(plan)
        target = Target(ctx, payload.workspace_id)
        with target.locked(payload.state) as held:
            state = held.value or Deployed()
            run = Deployment(target.workspace, {}, {}, state, held.save, ctx.log.info)
            run.forget_the_rest(payload.verdicts)
            run.delete(_chosen(plan, payload))
            run.delete_folders([c.key[:-1] for c in plan.changes if c.key.endswith("/")])


def _plan(
    target: Target,
    ids: Mapping[str, str | None],
    changes: Sequence[Change] = (),
    verdicts: Sequence[Verdict] = (),
) -> StepPlan:
    names = _output_names(ids)
    outputs = {name: ids[key] for key, name in names.items() if ids[key]}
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
    return [replace(v, change=changes[v.key]) for v in payload.verdicts if v.key in changes]


def _unrecorded(verdict: Verdict, state: Deployed | None) -> bool:
    """Whether an item is in sync, and a later change to it would be blamed on the wrong side."""
    if verdict.cause or verdict.change or not verdict.goal:
        return False
    record = state and state.items.get(verdict.recorded_as or "")
    return not record or not record.same_source(verdict.goal)


def _refuse_blocked(ctx: Ctx, verdicts: Sequence[Verdict]) -> None:
    _refuse(ctx.options.path, {v.key: v.summary for v in verdicts if v.cause == "blocked"})


def _refuse(path: Path, problems: Mapping[str, str]) -> None:
    raise_all(
        ConfigError(f"{key}: {problem}", place=Place(str(path)), code="blocked")
        for key, problem in problems.items()
        if problem
    )


def _notes(verdicts: Sequence[Verdict]) -> Iterator[str]:
    for verdict in verdicts:
        if verdict.cause == "blocked":
            yield f"{verdict.key} is blocked: {verdict.summary}"
        elif verdict.unchecked:
            yield f"{verdict.key} is unchecked: {verdict.unchecked}"
    if unmanaged := [verdict.key for verdict in verdicts if verdict.cause == "unmanaged"]:
        yield f"leaves {count(len(unmanaged), 'unmanaged item')} alone: {some(unmanaged)}"


def _output_names(keys: Iterable[str]) -> dict[str, str]:
    """By key. A reference can spell only some characters; names that then clash get no output."""
    names = {}
    for key in keys:
        name, _, kind = key.rpartition(".")
        names[key] = f"items.{kind}.{re.sub('[^A-Za-z0-9_-]', '_', name)}.id"
    uses = Counter(names.values())
    return {key: name for key, name in names.items() if uses[name] == 1}
