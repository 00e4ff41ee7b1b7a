"""A run as the user sees it: progress, the plan, the question, and the result."""

import threading
from collections.abc import Sequence

from lely.cli.flags import Look
from lely.cli.printing import print_document
from lely.engine.observer import Observer
from lely.engine.records import Plan, Result, StepResult
from lely.errors import Refused
from lely.model import Outputs
from lely.render.report import outcome_row
from lely.report.terminal import STYLES
from lely.toolkit.terminal import Terminal
from lely.toolkit.text import count


class Progress(Observer):
    """Draws progress in place at a terminal, and as plain lines elsewhere."""

    def __init__(self, terminal: Terminal, *, yes: bool = False, verbose: bool = False) -> None:
        self.terminal, self.yes, self.verbose = terminal, yes, verbose
        self.result: Result | None = None
        #: What the last step gave.
        self.outputs: Outputs = {}
        self._planning: dict[str, None] = {}
        self._lock = threading.Lock()
        self._in_a_run = False

    def planning(self, step: str) -> None:
        if not (self.terminal.live or self._in_a_run):
            self.terminal.say(f"planning {step}")
        with self._lock:
            self._planning[step] = None
            self._draw()

    def planned(self, step: str) -> None:
        with self._lock:
            del self._planning[step]
            self._draw()

    def _draw(self) -> None:
        self.terminal.progress(f"planning {', '.join(self._planning)}" if self._planning else None)

    def gave(self, step: str, outputs: Outputs) -> None:
        self.outputs = outputs

    def log(self, step: str, message: str) -> None:
        prefix = (f"{step} │ ", "dim")
        self.terminal.show([[prefix, (line, "")] for line in message.split("\n")], aside=True)

    def proposed(self, plan: Plan) -> None:
        self._in_a_run = True
        print_document(self.terminal, plan, Look.rich, verbose=self.verbose, aside=True)
        self.terminal.say("")

    def confirm(self, plan: Plan) -> None:
        if self.yes:
            return
        if not self.terminal.interactive:
            message = "there is no terminal to ask for consent"
            raise Refused(message, suggestion="Pass --yes.", code="no-consent")
        if plan.kind == "destroy":
            agreed = self.terminal.ask(f"To destroy this, type '{plan.target}': ") == plan.target
        else:
            agreed = self.terminal.agrees(f"Apply this to '{plan.target}'?")
        if not agreed:
            raise Refused("the plan was declined", code="no-consent")

    def consents(self, plan: Plan, changes: Sequence[str]) -> bool:
        if self.yes or not self.terminal.interactive:
            return False
        self.terminal.say(f"Consent is needed for {count(len(changes), 'destructive change')}:")
        self.terminal.show([[(f"  {change}", "bold red")] for change in changes], aside=True)
        if self.terminal.ask(f"To apply this, type '{plan.target}': ") != plan.target:
            raise Refused("the plan was declined", code="no-consent")
        return True

    @property
    def asks(self) -> bool:
        return not self.yes

    def warn(self, message: str) -> None:
        self.terminal.say(f"warning: {message}", "yellow")

    def running(self, step: str) -> None:
        if not self.terminal.live:
            self.terminal.say(f"running {step}")
        self.terminal.progress(f"running {step}")

    def ran(self, result: StepResult) -> None:
        self.terminal.progress(None)
        if result.changes and not self.terminal.live:
            row = outcome_row(result)
            self.terminal.say(f"{row.sign} {result.name} {row.text}", STYLES[row.tone])

    def ended(self, result: Result) -> None:
        self.terminal.progress(None)
        self.result = result
