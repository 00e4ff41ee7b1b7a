"""What a step is given, and two optional base classes."""

import json
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeAlias, TypeVar

from lely import process
from lely.databricks import Cli, Connection
from lely.errors import LelyError
from lely.model import Change, Output, Outputs, Secret, StepPlan

if TYPE_CHECKING:
    from databricks.sdk import WorkspaceClient

__all__ = [
    "Cli",
    "Context",
    "Log",
    "NullLog",
    "Plugin",
    "Program",
    "Purpose",
    "Step",
    "applies",
    "declared",
    "destroys",
    "lists",
    "quietly",
]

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

    @property
    def workspace(self) -> "WorkspaceClient":
        return self.connect()


class Plugin(Protocol):
    """The least that a step class has."""

    Options: Any

    def plan(self, ctx: Context[Any]) -> StepPlan: ...

    def apply(self, ctx: Context[Any], plan: StepPlan) -> Outputs | None: ...


@dataclass(frozen=True)
class NoOptions:
    pass


class Step:
    """An optional base: no options, no outputs, and a command line of its own."""

    Options: Any = NoOptions
    outputs: Any = ()

    @classmethod
    def main(cls, argv: Sequence[str] | None = None) -> None:
        from lely.cli import solo

        solo.main(cls, argv)


class Program(Step):
    """A step that runs one program on every apply."""

    #: The arguments, or a method `command(self, ctx)` that returns them.
    command: Any = ()
    #: Added to the environment; also a method `env(self, ctx)`.
    env: Any = MappingProxyType({})
    #: Whether a run needs consent; also a method `destructive(self, ctx)`.
    destructive: Any = False

    nothing_to_list = "a program leaves nothing that lely can list"
    nothing_to_destroy = "a program leaves nothing that lely can remove"

    @classmethod
    def programs(cls, written: Mapping[str, Any]) -> tuple[str, ...]:
        return tuple(map(str, cls.command[:1])) if isinstance(cls.command, list | tuple) else ()

    def plan(self, ctx: Context[Any]) -> StepPlan:
        command = shlex.join(process.arguments(_given(self.command, ctx)))
        return StepPlan(
            (Change(ctx.name, "run", f"runs {command}", _given(self.destructive, ctx)),)
        )

    def apply(self, ctx: Context[Any], plan: StepPlan) -> Outputs | None:
        env: dict[str, str | Secret] = {**ctx.env, **_given(self.env, ctx)}
        env |= {"LELY_TARGET": ctx.target, "LELY_STEP": ctx.name}
        command = process.arguments(_given(self.command, ctx))
        result = process.run(command, ctx.root, env=env, said=ctx.log.info)
        if result.returncode:
            raise process.failure(command[0], result)
        return _printed_outputs(result.stdout, declared(type(self), _written(ctx.options)))


def _given(member: Any, ctx: Context[Any]) -> Any:
    return member(ctx) if callable(member) else member


def _written(options: Any) -> dict[str, Any]:
    return {name: getattr(options, name) for name in getattr(options, "__dataclass_fields__", ())}


def _printed_outputs(stdout: str, outputs: Sequence[Output]) -> dict[str, Any]:
    if not outputs:
        return {}
    names = [output.name for output in outputs if not output.shape]
    try:
        printed = json.loads(stdout.strip().rpartition("\n")[2])
    except ValueError:
        printed = None
    if not isinstance(printed, dict) or not printed.keys() >= set(names):
        raise LelyError(
            f"the program's last line on stdout must be a JSON object with {', '.join(names)}"
        )
    return {key: value for key, value in printed.items() if any(o.covers(key) for o in outputs)}


def declared(cls: type, written: Mapping[str, Any]) -> tuple[Output, ...]:
    """The outputs that a plain step class declares for these options."""
    outputs = getattr(cls, "outputs", ())
    return tuple(outputs(written) if callable(outputs) else outputs)


def lists(cls: type) -> bool:
    return hasattr(cls, "overview") or hasattr(cls, "lely_overview")


def destroys(cls: type) -> bool:
    return hasattr(cls, "destroy") or hasattr(cls, "lely_destroy")


def applies(cls: type) -> bool:
    return not getattr(cls, "plan_only", False)


def quietly(whose: str) -> AbstractContextManager[Any]:
    """Send prints to stderr. A command does this for the whole run already."""
    return redirect_stdout(sys.stderr)
