"""Doing the work under the state's lock, in an order that never shows more than it should."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from lely.errors import LelyError, Refused, raise_all
from lely.toolkit import stopping
from lely.toolkit.state import Held
from lely_govern.claims import IDENTITIES, IN_DIRECTORY, Claim, Ledger
from lely_govern.context import GovernContext
from lely_govern.planner import Work
from lely_govern.reports import BOOKKEEPING, summary
from lely_govern.scim import Directory
from lely_govern.specs import by_key, to_specs
from stevin import api
from stevin.model import operations as op


def carry_out(work: Work, keys: Collection[str], context: GovernContext) -> None:
    """Do the part of the work that has these keys."""
    raise_all(Refused(it, code="blocked") for it in dict.fromkeys(work.obstacles))
    make, remove = ([it for it in own if it.key in keys] for own in (work.make, work.remove))
    with context.state.locked() as held:
        run = _Run(context, held, work.views, context.directory([*make, *remove]))
        if not run.owned.keys() >= {*work.forget}:
            raise Refused("another run has changed the state", suggestion="Plan again.")
        if BOOKKEEPING.key in keys:
            run.save(work.record)
        make = run.make_identities(make)
        # Access is taken away before any mask is, and given only once every mask is set.
        run.in_directory([], _of(remove, "group_membership"))
        run.in_catalog([], _of(remove, "grant"))
        run.in_catalog(
            [it for it in make if it.kind not in IN_DIRECTORY],
            [it for it in remove if it.kind not in (*IN_DIRECTORY, "grant")],
        )
        run.in_directory(_of(make, "group_membership"), _of(remove, *IDENTITIES))
        if BOOKKEEPING.key in keys:
            run.save(forget=work.forget)


def _of(claims: Sequence[Claim], *kinds: str) -> list[Claim]:
    return [claim for claim in claims if claim.kind in kinds]


class _Run:
    def __init__(
        self,
        context: GovernContext,
        held: Held[Ledger],
        views: Sequence[str],
        directory: Directory | None,
    ) -> None:
        self.context, self.held, self.views, self.directory = context, held, views, directory
        self.owned = context.claims_in(held.value)

    def save(self, add: Sequence[Claim] = (), forget: Collection[str] = ()) -> None:
        for key in forget:
            self.owned.pop(key, None)
        self.owned |= {claim.key: claim for claim in add}
        self.held.save(self.context.ledger(self.owned))

    @contextmanager
    def recording(
        self, make: Sequence[Claim], remove: Sequence[Claim], undone: Callable[[], Collection[str]]
    ) -> Iterator[None]:
        """A claim is saved before it is made, so that a killed run still owns what it made.

        After a failure, `undone` reads which keys are still to do, and those are as they were.
        """
        before = dict(self.owned)
        self.save(make)
        try:
            yield
        except (LelyError, KeyboardInterrupt):
            with suppress(LelyError):  # the first failure is the one to report
                left = undone()
                back = [before[it.key] for it in make if it.key in left and it.key in before]
                gone = [it.key for it in make if it.key in left]
                self.save(back, gone + [it.key for it in remove if it.key not in left])
            raise
        self.save(forget=[claim.key for claim in remove])

    def in_catalog(self, make: Sequence[Claim], remove: Sequence[Claim]) -> None:
        if not (make or remove):
            return
        backend, specs = self.context.backend, to_specs(make, remove, self.views)

        def planned() -> api.Plan:
            plan = api.plan_objects(specs, backend, api.Settings())
            return replace(plan, target=self.context.ctx.target)

        plan = planned()
        steps, keys = by_key(plan.steps), {claim.key for claim in make}
        for key, step in steps.items():
            if isinstance(step.operation, op.Create) and key not in keys:
                raise Refused(f"{step.table} does not exist", suggestion="Apply a new plan.")
        # What someone else has made meanwhile is not ours, and what was adopted stays so.
        ours = [
            replace(it, adopted=self.owned.get(it.key, it).adopted)
            for it in make
            if it.key in steps
        ]
        with self.recording(ours, remove, lambda: by_key(planned().steps)):
            api.apply(
                plan,
                backend,
                allow_destructive=True,  # lely has seen to consent
                observer=lambda step: self.context.ctx.log.info(f"{step.table}: {step.title}"),
            )

    def make_identities(self, make: Sequence[Claim]) -> list[Claim]:
        """Returns the claims, with a new service principal's grants under its application id."""
        identities = _of(make, *IDENTITIES)
        self.in_directory(identities, [])
        numbers = {
            it.key: entry.second
            for it in _of(identities, "service_principal")
            if not it.value and self.directory and (entry := self.directory.find(it))
        }
        return [
            replace(it, part=numbers.get(it.part, it.part)) if it.kind == "grant" else it
            for it in make
        ]

    def in_directory(self, make: Sequence[Claim], remove: Sequence[Claim]) -> None:
        if not ((directory := self.directory) and (make or remove)):
            return
        make = [claim for claim in make if directory.value(claim) != claim.value]
        remove = [claim for claim in remove if directory.value(claim) is not None]
        new = [claim for claim in make if directory.value(claim) is None]
        renamed = [
            replace(old, value=claim.value)
            for claim in make
            if directory.value(claim) is not None and (old := self.owned.get(claim.key))
        ]

        def undone() -> list[str]:
            now = self.context.directory([*make, *remove]) or directory
            left = [it for it in make if now.value(it) != it.value]
            return [it.key for it in (*left, *(it for it in remove if now.value(it) is not None))]

        with self.recording([*new, *renamed], remove, undone):
            for claims, removed in ((make, False), (remove, True)):
                for claim in claims:
                    stopping.check()
                    (directory.remove if removed else directory.make)(claim)
                    self.context.ctx.log.info(summary(claim, removed=removed))
                    if not removed and claim.key in self.owned:
                        self.owned[claim.key] = directory.identified(self.owned[claim.key])
