"""The contract as checks for a step's own tests.

`plugin` is a step's class, or an instance of it. A broken rule raises `AssertionError`.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec

from lely.context import Context, NullLog, Purpose
from lely.databricks import Cli, Connection
from lely.engine import hook_results
from lely.engine.masked import as_approved, recorded_plan
from lely.errors import ContractError
from lely.model import Change, Outputs, Overview, Skip, StepPlan
from lely.project.provider import Provider, StepHook
from lely.toolkit.commands import to_json

T = TypeVar("T")
Reads = Sequence[tuple[str, ...]]
Written = Mapping[str, Any] | None

#: The Databricks CLI's commands that change nothing.
READS: Reads = (
    ("bundle", "plan"),
    ("bundle", "summary"),
    ("workspace", "get-status"),
    ("current-user", "me"),
    ("auth", "describe"),
    ("--version",),
)


class NoDatabricks:
    def run(self, args: Sequence[str], cwd: Path) -> NoReturn:
        raise AssertionError(f"the step ran `databricks {' '.join(args)}`; the test gave it no CLI")


@dataclass(frozen=True)
class ReadOnly:
    inner: Cli
    reads: Reads = READS

    def run(self, args: Sequence[str], cwd: Path) -> subprocess.CompletedProcess[str]:
        reading = any(tuple(args[: len(prefix)]) == tuple(prefix) for prefix in self.reads)
        _require(reading, f"the step may only read here, and ran `databricks {' '.join(args)}`")
        return self.inner.run(args, cwd)


def _no_workspace() -> NoReturn:
    raise AssertionError("the step used ctx.workspace; the test gave it no `connect`")


def context(
    options: T,
    *,
    target: str = "dev",
    name: str = "step",
    root: Path | None = None,
    host: str = "https://dbc-example.cloud.databricks.com",
    env: Mapping[str, str] | None = None,
    databricks: Cli | None = None,
    connect: Callable[[], Any] | None = None,
    purpose: Purpose = "apply",
    approved: StepPlan | None = None,
    connection: Connection | None = None,
    uses: str = "",
) -> Context[T]:
    return Context(
        target=target,
        name=name,
        options=options,
        root=root or Path.cwd(),
        host=host,
        env=dict(os.environ if env is None else env),
        databricks=databricks or NoDatabricks(),
        log=NullLog(),
        connect=connect or _no_workspace,
        purpose=purpose,
        approved=approved,
        connection=connection,
        uses=uses,
    )


def check_plan(
    plugin: Any, ctx: Context[Any], *, written: Written = None, reads: Reads = READS
) -> StepPlan:
    """The plan writes no file, has unique keys and declared outputs, and survives a plan file."""
    return _Tested(plugin, ctx, written, reads).plan()


def check_apply(
    plugin: Any, ctx: Context[Any], *, written: Written = None, reads: Reads = READS
) -> Outputs:
    """After an apply, only `run` changes are left. Returns the outputs that `apply` gave."""
    step = _Tested(plugin, ctx, written, reads)
    return step.apply(step.plan())


def check_destroy(
    plugin: Any, ctx: Context[Any], *, written: Written = None, reads: Reads = READS
) -> StepPlan:
    """After an apply and a destroy, the first plan's changes are back."""
    step = _Tested(plugin, ctx, written, reads)
    first = step.plan()
    step.apply(first)
    removal = step.destroy()
    keys = {change.key for change in step.plan().changes}
    if stayed := [change for change in first.changes if change.key not in keys]:
        raise AssertionError(f"after the destroy, the plan no longer has {_listed(stayed)}")
    return removal


def check_overview(plugin: Any, ctx: Context[Any], *, reads: Reads = READS) -> Overview | Skip:
    """The overview only reads, and its items are complete."""
    return _Tested(plugin, ctx, None, reads).overview()


def check_no_state(
    make: Callable[[], Any], ctx: Context[Any], *, written: Written = None, reads: Reads = READS
) -> Outputs:
    """A new instance can apply a plan that came through a file."""
    plan = _Tested(make(), ctx, written, reads).plan()
    return _Tested(make(), ctx, written, reads).apply(
        replace(_through_a_file(plan), outputs=plan.outputs)
    )


def check_only_its_own(
    plugin: Any,
    ctx: Context[Any],
    other: Context[Any],
    *,
    written: Written = None,
    other_written: Written = None,
    reads: Reads = READS,
    untouched: Callable[[], object] | None = None,
) -> None:
    """Applying and destroying one step leaves another's plan and overview, and `untouched()`."""
    step, neighbour = (
        _Tested(plugin, ctx, written, reads),
        _Tested(plugin, other, other_written, reads),
    )

    def seen() -> tuple[object, ...]:
        lists = neighbour.provider.has("lely_overview")
        return neighbour.plan().changes, lists and neighbour.overview(), untouched and untouched()

    before = seen()
    step.apply(step.plan())
    _require(seen() == before, "the apply changed something that is not the step's own")
    if step.provider.has("lely_destroy"):
        step.destroy()
        _require(seen() == before, "the destroy changed something that is not the step's own")


class _Tested:
    def __init__(self, plugin: Any, ctx: Context[Any], written: Written, reads: Reads) -> None:
        cls, make = (plugin, plugin) if isinstance(plugin, type) else (type(plugin), lambda: plugin)
        self.provider = _kept(lambda: Provider(cls, make=make))
        self.ctx, self.written = ctx, written or {}
        self.reading = replace(ctx, databricks=ReadOnly(ctx.databricks, reads))

    def call(self, hook: StepHook, ctx: Context[Any], **arguments: Any) -> Any:
        _require(self.provider.has(hook), f"the step has no {hook.removeprefix('lely_')}")
        return self.provider.hook(hook)(ctx=ctx, **arguments)  # its exceptions stay its own

    def plan(self) -> StepPlan:
        with _only_reading("plan"):
            answer = self.call("lely_plan", self.reading)
        return _kept(lambda: hook_results.checked_plan(answer, self.provider.outputs(self.written)))

    def apply(self, plan: StepPlan) -> Outputs:
        approved = self.ctx.approved or _through_a_file(plan)
        given = self.call("lely_apply", replace(self.ctx, approved=approved), plan=plan)
        declared = self.provider.outputs(self.written)
        outputs = _kept(lambda: hook_results.outputs_after_apply(given, plan, declared))
        left = [change for change in self.plan().changes if change.action != "run"]
        _require(not left, f"after the apply, the plan still has {_listed(left)}")
        return {name: outputs[name] for name in given or {}}

    def destroy(self) -> StepPlan:
        with _only_reading("plan_destroy"):
            answer = self.call("lely_plan_destroy", replace(self.reading, purpose="destroy"))
        plan = _kept(lambda: hook_results.checked_destroy_plan(answer))
        if isinstance(plan, Skip):
            raise AssertionError(f"the step skipped its destroy: {plan.reason}")
        self.call("lely_destroy", replace(self.ctx, purpose="destroy", approved=plan), plan=plan)
        return plan

    def overview(self) -> Overview | Skip:
        with _only_reading("overview"):
            answer = _kept(lambda: self.call("lely_overview", self.reading))
        return _kept(lambda: hook_results.expected_or_skip(answer, Overview, "overview"))


#: While a step may only read: each path that it has touched, and whether that existed before.
_touched: ContextVar[dict[Path, bool] | None] = ContextVar("touched", default=None)
#: Python's audit events that change a file, and which of their arguments are paths.
_WRITE_EVENTS = {
    "open": [0],
    "os.mkdir": [0],
    "os.remove": [0],
    "os.rmdir": [0],
    "os.truncate": [0],
    "os.rename": [0, 1],
    "os.link": [1],
    "os.symlink": [1],
}
_CACHE_FOLDERS = {"__pycache__", ".lely", ".databricks", ".cache"}


@contextmanager
def _only_reading(member: str) -> Iterator[None]:
    """Sees what Python writes, not what a program does. A temporary file that is gone is fine."""
    _watch_writes()
    touched: dict[Path, bool] = {}
    outer = _touched.set(touched)
    try:
        yield
    finally:
        _touched.reset(outer)
    changed = [path for path, existed in touched.items() if existed or os.path.lexists(path)]
    _require(not changed, f"{member} may only read, and changed {', '.join(map(str, changed))}")


@cache
def _watch_writes() -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        touched = _touched.get()
        if touched is None or event not in _WRITE_EVENTS:
            return
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
            return
        for name in (arguments[index] for index in _WRITE_EVENTS[event]):
            if isinstance(name, int):
                continue
            path = Path(os.fsdecode(name)).absolute()
            is_idle = event == "os.mkdir" and path.is_dir()
            if not (is_idle or path.is_char_device() or _CACHE_FOLDERS & set(path.parts)):
                touched.setdefault(path, os.path.lexists(path))

    sys.addaudithook(audit)


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)


def _kept(check: Callable[[], T]) -> T:
    try:
        return check()
    except ContractError as error:
        raise AssertionError(str(error)) from error


def _listed(changes: Sequence[Change]) -> str:
    return ", ".join(f"{change.action} {change.key}" for change in changes)


def _through_a_file(plan: StepPlan) -> StepPlan:
    return as_approved(msgspec.json.decode(to_json(recorded_plan(plan)), type=StepPlan))
