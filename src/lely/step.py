"""What a step is given, and two optional base classes."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, Protocol

from lely import process
from lely.context import Context, Log, NullLog, Purpose, declared
from lely.databricks import Cli
from lely.errors import LelyError
from lely.model import Change, Output, Outputs, Secret, StepPlan

__all__ = [
    "Cli",
    "Context",
    "Log",
    "NullLog",
    "Plugin",
    "Program",
    "Purpose",
    "Step",
    "declared",
]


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
        from lely.cli import solo  # only here: a step that lely runs has no need of it

        solo.main(cls, argv)


class Program(Step):
    """A step that runs one program on every apply."""

    #: The arguments, or a method `command(self, ctx)` that returns them.
    command: Any = ()
    #: Added to the environment; also a method `env(self, ctx)`.
    env: Any = MappingProxyType({})
    #: Whether a run needs consent; also a method `destructive(self, ctx)`.
    destructive: Any = False
    #: The folder that it runs in, from the project's; also a method `cwd(self, ctx)`.
    cwd: Any = "."

    nothing_to_list = "a program leaves nothing that lely can list"
    nothing_to_destroy = "a program leaves nothing that lely can remove"

    @classmethod
    def programs(cls, written: Mapping[str, Any]) -> tuple[str, ...]:
        if not (isinstance(cls.command, list | tuple) and cls.command) or callable(cls.cwd):
            return ()
        return (process.program_path(str(cls.command[0]), str(cls.cwd)),)

    def plan(self, ctx: Context[Any]) -> StepPlan:
        summary = self._summary(ctx, _given(self.command, ctx))
        return StepPlan([Change(ctx.name, "run", summary, _given(self.destructive, ctx))])

    def apply(self, ctx: Context[Any], plan: StepPlan) -> Outputs | None:
        stdout = self._run(ctx, _given(self.command, ctx))
        return _printed_outputs(stdout, declared(type(self), _written(ctx.options)))

    def _summary(self, ctx: Context[Any], command: Sequence[object]) -> str:
        folder = Path(_given(self.cwd, ctx))
        where = "" if folder == Path() else f" in {folder}"
        return f"runs {shlex.join(process.arguments(command))}{where}"

    def _run(self, ctx: Context[Any], command: Sequence[object]) -> str:
        env: dict[str, str | Secret] = {**ctx.env, **_given(self.env, ctx)}
        env |= {"LELY_TARGET": ctx.target, "LELY_STEP": ctx.name}
        folder = ctx.root / _given(self.cwd, ctx)
        return process.run(command, folder, env=env, said=ctx.log.info, check=True).stdout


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
