"""How a run tells its caller what is going on, and asks for consent."""

from collections.abc import Sequence

from lely.engine.records import Plan, Result, StepResult
from lely.model import Outputs


class Observer:
    """Override what you need. The first four may be called on any thread."""

    def planning(self, step: str) -> None:
        """A step is being planned."""

    def planned(self, step: str) -> None:
        """Planning a step has ended, well or not."""

    def gave(self, step: str, outputs: Outputs) -> None:
        """All of a step's outputs, masked: after its plan, and again after its apply."""

    def log(self, step: str, message: str) -> None:
        """A step, or a program that it runs, said something."""

    def proposed(self, plan: Plan) -> None:
        """This plan is about to be checked and run. One that was waiting comes again, alone."""

    def confirm(self, plan: Plan) -> None:
        """The plan has changes and passed its checks. Raise `Refused` to stop."""

    def consents(self, plan: Plan, changes: Sequence[str]) -> bool:
        """In place of `confirm`, if these destructive changes (`STEP:KEY`) lack consent."""
        return False

    @property
    def asks(self) -> bool:
        """Whether `confirm` may wait for someone. If so, every step is planned again after it."""
        return type(self).confirm is not Observer.confirm

    def warn(self, message: str) -> None:
        """Something failed that does not change how the run ends."""
        self.log("lely", message)

    def running(self, step: str) -> None:
        """A step is being applied or destroyed."""

    def ran(self, result: StepResult) -> None:
        """A step has its outcome."""

    def ended(self, result: Result) -> None:
        """The run is over. This is also called before an error or an interrupt is raised."""
