"""A lock between machines. It ends by itself, so a killed run holds it for a short time only."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol, Self

from lely.errors import LelyError, Refused

#: How long the lease of a killed run lasts. A live run renews it four times in this span.
LEASE_SECONDS = 60.0


@dataclass(frozen=True)
class Claim:
    holder: str
    seconds_left: float


class LeaseRecord(Protocol):
    """Where a lease is kept. Both calls raise `LelyError` if they fail."""

    def read(self) -> Claim | None:
        """The claim that is in force; None if the lease is free or has run out."""

    def swap(self, expected: str | None, holder: str | None, seconds: float) -> bool:
        """Give the lease to `holder` for that long, atomically, if `expected` has it.

        An `expected` of None matches a lease that is free or has run out. A name matches that
        holder, also when its time has run out. A `holder` of None frees the lease.
        """


class Lease:
    """Hold it with `with`, and call `check` before each write that it guards.

    `holder` must be unique to this run. `subject` completes "run X is changing ...".
    `on_renewal` is called from the renewing thread.
    """

    def __init__(
        self,
        record: LeaseRecord,
        holder: str,
        subject: str,
        *,
        seconds: float | None = None,
        suggestion: str = "Wait for it to end.",
        on_renewal: Callable[[], None] = lambda: None,
    ) -> None:
        self._record, self._holder, self._subject = record, holder, subject
        self._seconds = seconds or LEASE_SECONDS
        self._suggestion, self._on_renewal = suggestion, on_renewal
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)
        self._held_until = 0.0

    def __enter__(self) -> Self:
        try:
            acquired = self._extend(None)
            if acquired and time.monotonic() > self._held_until - self._seconds / 2:
                acquired = self._extend(self._holder)  # a slow answer used up much of the time
        except BaseException:
            self._release()  # the write may have gone through
            raise
        if not acquired:
            raise self._refusal()
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._renewer.join()  # a renewal after the release would find the lease lost
        self._release()

    def check(self) -> None:
        """Raise `Refused` if the lease may have passed to another run."""
        if time.monotonic() > self._held_until:
            message = f"this run has lost its lock on {self._subject}, and stops"
            raise Refused(message, suggestion="Apply again.", code="locked")

    def _extend(self, expected: str | None) -> bool:
        # Counted from before the request, so that it never ends later here than in the record.
        asked_at = time.monotonic()
        is_ours = self._record.swap(expected, self._holder, self._seconds)
        self._held_until = asked_at + self._seconds if is_ours else 0.0
        return is_ours

    def _keep_renewing(self) -> None:
        while not self._ended.wait(self._seconds / 4):
            with suppress(LelyError):  # `check` stops the run once the lease has run out
                if not self._extend(self._holder):
                    return
                self._on_renewal()

    def _release(self) -> None:
        self._held_until = 0.0
        with suppress(LelyError):  # then it runs out by itself
            self._record.swap(self._holder, None, 0)

    def _refusal(self) -> Refused:
        message = f"another run is changing {self._subject}"
        if claim := self._record.read():
            message = (
                f"run {claim.holder} is changing {self._subject}; "
                f"unless it is renewed, its lock ends in {claim.seconds_left:.0f} s"
            )
        return Refused(message, suggestion=self._suggestion, code="locked")


def force_release(record: LeaseRecord) -> str | None:
    """Free the lease, and say who had it. That run stops after its next renewal."""
    while claim := record.read():
        if record.swap(claim.holder, None, 0):
            return claim.holder
    return None
