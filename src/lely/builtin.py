"""The two steps that come with the core."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lely.errors import LelyError
from lely.model import Output, Secret, StepPlan
from lely.step import Context, Program, Step
from lely.toolkit.masking import mask


def _listed(written: Mapping[str, Any], option: str) -> list[str]:
    value = written.get(option, ())
    if isinstance(value, str):
        raise LelyError(f"'{option}' must be a list that is written out")
    return [str(item) for item in value] if isinstance(value, list | tuple | dict) else []


class Run(Program):
    """Runs a command on every apply, without a shell."""

    @dataclass(frozen=True)
    class Options:
        #: The program and its arguments. It runs in the project's folder.
        command: tuple[str, ...]
        #: Added to its environment. This is where secrets go.
        env: Mapping[str, str | Secret] = field(default_factory=dict)
        #: Whether a run needs consent to destructive changes.
        destructive: bool = False
        #: Keys of the JSON object that the command prints as its last line.
        outputs: tuple[str, ...] = ()

        def __post_init__(self) -> None:
            if not self.command:
                raise ValueError("'command' is empty")

    @staticmethod
    def outputs(written: Mapping[str, Any]) -> list[Output]:
        return [Output(name, "run") for name in _listed(written, "outputs")]

    @classmethod
    def programs(cls, written: Mapping[str, Any]) -> tuple[str, ...]:
        command = written.get("command")
        first = command[:1] if isinstance(command, list) else []
        return tuple(str(name) for name in first if "${" not in str(name))

    def command(self, ctx: Context[Options]) -> tuple[str, ...]:
        return ctx.options.command

    def env(self, ctx: Context[Options]) -> Mapping[str, str | Secret]:
        return ctx.options.env

    def destructive(self, ctx: Context[Options]) -> bool:
        return ctx.options.destructive


class Env(Step):
    """Gives environment variables as plain values, which show in the plan."""

    nothing_to_list = nothing_to_destroy = "it only reads the environment"

    @dataclass(frozen=True)
    class Options:
        #: Variables that must be set. Each becomes an output of the same name.
        names: tuple[str, ...] = ()
        #: Variables that may be unset, with the value to give then.
        defaults: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def outputs(written: Mapping[str, Any]) -> list[Output]:
        names = dict.fromkeys(_listed(written, "names") + _listed(written, "defaults"))
        return [Output(name, doc=f"${name}") for name in names]

    def plan(self, ctx: Context[Options]) -> StepPlan:
        known = {**ctx.options.defaults, **ctx.env}
        names = [*ctx.options.names, *ctx.options.defaults]
        if unset := [name for name in names if name not in known]:
            raise LelyError(f"not set in the environment: {', '.join(unset)}")
        if secret := [name for name in names if known[name] and mask(known[name]) == "***"]:
            raise LelyError(
                f"{secret[0]} holds a secret, so it cannot be a plain value",
                suggestion=f"Use ${{env.{secret[0]}}} in an option that takes a secret.",
            )
        return StepPlan(outputs={name: known[name] for name in names})

    def apply(self, ctx: Context[Options], plan: StepPlan) -> None:
        """There is never a change to apply."""
