"""What a step is given. A step's author imports these names from `lely.step`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeAlias, TypeVar

from lely.databricks import Cli, Connection
from lely.model import Output, StepPlan

if TYPE_CHECKING:
    from databricks.sdk import WorkspaceClient

OptionsT = TypeVar("OptionsT")

#: Why a step is planned. For `destroy` and `status` only its outputs are used.
Purpose: TypeAlias = Literal["apply", "destroy", "status", "restore"]


class Log(Protocol):
    def info(self, message: str) -> None: ...


class NullLog:
    def info(self, message: str) -> None:
        pass


@dataclass(frozen=True)
class Context(Generic[OptionsT]):
    target: str
    name: str
    options: OptionsT
    #: The config's folder.
    root: Path
    #: The workspace's URL; empty when the run is not signed in.
    host: str
    env: Mapping[str, str] = field(repr=False)
    databricks: Cli
    log: Log
    connect: Callable[[], "WorkspaceClient"]
    purpose: Purpose = "apply"
    #: In `apply`: the plan that was reviewed, with secrets masked.
    approved: StepPlan | None = None
    #: The run's sign-in, for REST calls without the SDK; None when there is none.
    connection: Connection | None = None
    #: The step's `uses`, as the config has it.
    uses: str = ""
    #: What the later steps that link to this one answered to `lely_contribute`.
    contributions: tuple[object, ...] = ()

    @property
    def workspace(self) -> "WorkspaceClient":
        return self.connect()


def declared(cls: type, written: Mapping[str, Any]) -> tuple[Output, ...]:
    """The outputs that a plain step class declares for these options."""
    outputs = getattr(cls, "outputs", ())
    return tuple(outputs(written) if callable(outputs) else outputs)
