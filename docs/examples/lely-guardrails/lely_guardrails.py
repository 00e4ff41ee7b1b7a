from collections.abc import Generator, Iterator
from typing import Any

from lely import hookimpl
from lely.model import Finding, StepPlan
from lely.step import Context


class Guardrails:
    """A loss in production needs a ticket, and each apply is logged with it."""

    @hookimpl
    def lely_review(self, ctx: Context[Any], plan: StepPlan) -> Iterator[Finding]:
        for change in plan.changes:
            if change.destructive and "TICKET" not in ctx.env:
                message = "a destructive change needs a ticket in $TICKET"
                yield Finding(message, blocking=ctx.target == "prod", key=change.key)

    @hookimpl(wrapper=True)
    def lely_apply(self, ctx: Context[Any], plan: StepPlan) -> Generator[None, Any, Any]:
        outputs = yield
        ctx.log.info(f"applied under ticket {ctx.env.get('TICKET', 'none')}")
        return outputs
