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
    raise_all(Refused(obstacle, code="blocked") for obstacle in dict.fromkeys(work.obstacles))
    # With `--from`, the tables may not be as this plan takes them to be, and then it would give
    # access to columns whose masks it never saw.
    if work.awaits_tables:
        assert context.options.tables
        raise Refused(
            f"the step '{context.options.tables.name}' has yet to change columns that need masks",
            suggestion="Apply without --from, so that it runs first.",
            code="blocked",
        )
    make, remove = (
        [claim for claim in own if claim.key in keys] for own in (work.make, work.remove)
    )
    with context.state.locked() as held:
        run = _Run(context, held, work.views, context.directory([*make, *remove]))
        if not run.owned.keys() >= {*work.forget}:
            raise Refused("another run has changed the state", suggestion="Plan again.")
        if BOOKKEEPING.key in keys:
            run.save(work.record)
        make = run.make_identities(make)
        # Access is taken away before any mask is, and given only once every mask is set: stevin
        # makes a plan's grants after its masks, and members are added after both.
        run.in_directory([], _of(remove, "group_membership"))
        run.in_catalog([], _of(remove, "grant"))
        run.in_catalog(
            [claim for claim in make if claim.kind not in IN_DIRECTORY],
            [claim for claim in remove if claim.kind not in (*IN_DIRECTORY, "grant")],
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
                back = [
                    before[claim.key] for claim in make if claim.key in left and claim.key in before
                ]
                gone = [claim.key for claim in make if claim.key in left]
                self.save(back, gone + [claim.key for claim in remove if claim.key not in left])
            raise
        self.save(forget=[claim.key for claim in remove])

    def in_catalog(self, make: Sequence[Claim], remove: Sequence[Claim]) -> None:
        if not (make or remove):
            return
        backend, specs = self.context.backend, to_specs(make, remove, self.views)

        def planned() -> api.Plan:
            plan = api.plan_objects(specs, backend, api.Settings())
            return replace(plan, target=self.context.history_target)

        plan = planned()
        steps, keys = by_key(plan.steps), {claim.key for claim in make}
        for key, step in steps.items():
            if isinstance(step.operation, op.Create) and key not in keys:
                raise Refused(f"{step.table} does not exist", suggestion="Apply a new plan.")
        # What someone else has made meanwhile is not ours, and what was adopted stays so.
        ours = [
            replace(claim, adopted=self.owned.get(claim.key, claim).adopted)
            for claim in make
            if claim.key in steps
        ]
        with self.recording(ours, remove, lambda: by_key(planned().steps)):
            api.apply(
                plan,
                backend,
                label=f"govern {self.context.ctx.name}",
                allow_destructive=True,  # lely has seen to consent
                observer=lambda step: self.context.ctx.log.info(f"{step.table}: {step.title}"),
            )

    def make_identities(self, make: Sequence[Claim]) -> list[Claim]:
        """Returns the claims, with a new service principal's grants under its application id."""
        identities = _of(make, *IDENTITIES)
        self.in_directory(identities, [])
        numbers = {
            claim.key: entry.second
            for claim in _of(identities, "service_principal")
            if not claim.value and self.directory and (entry := self.directory.find(claim))
        }
        return [
            replace(claim, part=numbers.get(claim.part, claim.part))
            if claim.kind == "grant"
            else claim
            for claim in make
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
            left = [claim for claim in make if now.value(claim) != claim.value]
            left += [claim for claim in remove if now.value(claim) is not None]
            return [claim.key for claim in left]

        with self.recording([*new, *renamed], remove, undone):
            for claims, removed in ((make, False), (remove, True)):
                for claim in claims:
                    stopping.check()
                    (directory.remove if removed else directory.make)(claim)
                    self.context.ctx.log.info(summary(claim, removed=removed))
                    if not removed and claim.key in self.owned:
                        self.owned[claim.key] = directory.identified(self.owned[claim.key])
