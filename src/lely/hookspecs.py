"""The whole contract between lely and a step.

A plain class fills each hook with a member of the same name without `lely_`; `Options` fills
`lely_option_schema`. A class may instead mark methods with `lely.hookimpl`. Either may be
`async def`. An extension wraps any of these with `@hookimpl(wrapper=True)`, and may implement
`lely_review` and `lely_finished`.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pluggy

from lely.context import Context
from lely.model import Finding, Output, Outputs, Overview, Reconciliation, Skip, StepPlan

hookspec = pluggy.HookspecMarker("lely")


@dataclass(frozen=True)
class StepFlags:
    """The class attributes that lely reads from a step's class, with their defaults."""

    #: It is planned alone, on the main thread. Needed to change folder or to handle signals.
    serial: bool = False
    #: It has no `apply`, and `lely apply` refuses the project.
    plan_only: bool = False
    #: Its `apply` carries out only `plan.changes`, so it can be restored while others are pending.
    selective: bool = False
    #: The versions of lely that it works with, such as ">=1,<2".
    requires_api: str | None = None
    #: The words to show if it has no `overview`.
    nothing_to_list: str | None = None
    #: The words to show if it has no `destroy`.
    nothing_to_destroy: str | None = None
    #: Why it cannot undo drift, although its `reconcile` can explain it.
    cannot_restore: str | None = None


@hookspec(firstresult=True)
def lely_option_schema() -> type:
    """The dataclass that a step's `with:` fills. Required."""


@hookspec(firstresult=True)
def lely_outputs(written: Mapping[str, Any]) -> Iterable[Output]:
    """What the step gives. `written` is its `with:`, references unresolved."""


@hookspec(firstresult=True)
def lely_programs(written: Mapping[str, Any]) -> Iterable[str]:
    """The programs that the step runs. `doctor` looks for them, and a plan is held to them."""


@hookspec(firstresult=True)
def lely_validate(options: Any, root: Path) -> None:
    """Check the step's own files offline, for `lely validate`. Only a marked method fills this.

    An option that holds a reference, or names a step, is None.
    """


@hookspec(firstresult=True)
def lely_plan(ctx: Context[Any]) -> StepPlan:
    """What `lely_apply` would do now. It changes nothing, and may run on a thread. Required."""


@hookspec(firstresult=True)
def lely_contribute(ctx: Context[Any]) -> object:
    """What this step asks of the earlier step that it links to. Only a marked method fills this.

    The answer is in that step's `ctx.contributions` whenever it is planned for an apply, even if
    this step is left out of the run. An option that is not known by then is None.
    """


@hookspec(firstresult=True)
def lely_preflight(ctx: Context[Any], plan: StepPlan) -> None:
    """Raise if the plan is sound, but cannot be applied here and now. Only a marked method fills
    this. It is called before the run's first change, on the steps that are not waiting.
    """


@hookspec(firstresult=True)
def lely_apply(ctx: Context[Any], plan: StepPlan) -> Outputs | None:
    """Carry out a fresh plan, every change of which has consent. Required."""


@hookspec(firstresult=True)
def lely_plan_destroy(ctx: Context[Any]) -> StepPlan | Skip:
    """What `lely_destroy` would remove now. It changes nothing."""


@hookspec(firstresult=True)
def lely_destroy(ctx: Context[Any], plan: StepPlan) -> None:
    """Carry out a fresh destroy plan."""


@hookspec(firstresult=True)
def lely_overview(ctx: Context[Any]) -> Overview | Skip:
    """What the step manages, for `status` and after an apply. It changes nothing."""


@hookspec(firstresult=True)
def lely_reconcile(ctx: Context[Any], plan: StepPlan) -> Reconciliation | Skip:
    """Why each of the plan's changes is there, and what is unmanaged or unchecked.

    `lely restore` applies a plan that holds drift alone.
    """


@hookspec
def lely_review(ctx: Context[Any], plan: StepPlan) -> Iterable[Finding] | None:
    """Judge a step's plan, when it is made and again just before it is applied."""


@hookspec
def lely_finished(result: Any) -> None:
    """For extensions: an apply, destroy or restore has ended, perhaps as a refusal.

    `result` is a `lely.api.Result`. A failure here is a warning, and does not fail the run.
    """
