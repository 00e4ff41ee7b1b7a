"""The two steps that come with the core."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lely import process
from lely.errors import LelyError
from lely.model import Change, Known, Output, Outputs, Secret, Skip, StepPlan
from lely.step import Context, Program, Step
from lely.toolkit.masking import MASK, mask


def _listed(written: Mapping[str, Any], option: str) -> list[str]:
    value = written.get(option, ())
    if isinstance(value, str):
        raise LelyError(f"'{option}' must be a list that is written out")
    return [str(item) for item in value] if isinstance(value, list | tuple | dict) else []


class Run(Program):
    """Runs a command on every apply, without a shell."""

    @dataclass(frozen=True)
    class Options:
        #: The program and its arguments.
        command: tuple[str, ...]
        #: Added to its environment. This is where secrets go.
        env: Mapping[str, str | Secret] = field(default_factory=dict)
        #: Whether a run needs consent to destructive changes.
        destructive: bool = False
        #: Keys of the JSON object that the command prints as its last line.
        outputs: tuple[str, ...] = ()
        #: The folder that it runs in, from the project's.
        cwd: str | None = None
        #: The command that `lely destroy` runs.
        destroy: tuple[str, ...] = ()

        def __post_init__(self) -> None:
            if not self.command:
                raise ValueError("'command' is empty")

    @staticmethod
    def outputs(written: Mapping[str, Any]) -> list[Output]:
        return [Output(name, "run") for name in _listed(written, "outputs")]

    @classmethod
    def programs(cls, written: Mapping[str, Any]) -> tuple[str, ...]:
        commands = (written.get("command"), written.get("destroy"))
        names = [str(command[0]) for command in commands if isinstance(command, list) and command]
        paths = [process.program_path(name, str(written.get("cwd") or ".")) for name in names]
        return tuple(path for path in dict.fromkeys(paths) if "${" not in path)

    def command(self, ctx: Context[Options]) -> tuple[str, ...]:
        return ctx.options.command

    def env(self, ctx: Context[Options]) -> Mapping[str, str | Secret]:
        return ctx.options.env

    def destructive(self, ctx: Context[Options]) -> bool:
        return ctx.options.destructive

    def cwd(self, ctx: Context[Options]) -> str:
        return ctx.options.cwd or "."

    def plan_destroy(self, ctx: Context[Options]) -> StepPlan | Skip:
        if not ctx.options.destroy:
            return Skip("it has no `destroy` command")
        return StepPlan([Change(ctx.name, "run", self._summary(ctx, ctx.options.destroy))])

    def destroy(self, ctx: Context[Options], plan: StepPlan) -> None:
        self._run(ctx, ctx.options.destroy)


class Env(Step):
    """Gives environment variables as plain values, which show in the plan."""

    nothing_to_list = nothing_to_destroy = "it only reads the environment"

    @dataclass(frozen=True)
    class Options:
        #: Variables that must be set. Each becomes an output of the same name.
        names: tuple[str, ...] = ()
        #: Variables that may be unset, with the value to give then.
        defaults: Mapping[str, str] = field(default_factory=dict)
        #: Variables that differ between a plan and its apply, such as the commit. They are read
        #: by the apply, so a step that takes one is waiting.
        at_apply: tuple[str, ...] = ()

    @staticmethod
    def outputs(written: Mapping[str, Any]) -> list[Output]:
        known: dict[str, Known] = {}
        known |= dict.fromkeys(_listed(written, "names") + _listed(written, "defaults"), "plan")
        known |= dict.fromkeys(_listed(written, "at_apply"), "run")
        return [Output(name, when, f"${name}") for name, when in known.items()]

    def plan(self, ctx: Context[Options]) -> StepPlan:
        late = ctx.options.at_apply
        values = _plain_values(ctx)
        changes = [Change(ctx.name, "run", f"reads {', '.join(late)}")] if late else []
        return StepPlan(changes, {name: values[name] for name in values if name not in late})

    def apply(self, ctx: Context[Options], plan: StepPlan) -> Outputs:
        return _plain_values(ctx)


def _plain_values(ctx: Context[Env.Options]) -> dict[str, str]:
    known = {**ctx.options.defaults, **ctx.env}
    names = [*ctx.options.names, *ctx.options.defaults, *ctx.options.at_apply]
    if unset := [name for name in names if name not in known]:
        raise LelyError(f"not set in the environment: {', '.join(unset)}")
    if secret := [name for name in names if known[name] and mask(known[name]) == MASK]:
        raise LelyError(
            f"{secret[0]} holds a secret, so it cannot be a plain value",
            suggestion=f"Use ${{env.{secret[0]}}} in an option that takes a secret.",
        )
    return {name: known[name] for name in names}
