"""One run's view of the steps: what each has given so far, and the calls into them."""

import os
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar

import msgspec

from lely import process
from lely.context import Context, Purpose
from lely.databricks import Cli, Connection, DatabricksCli, sign_in
from lely.engine import hook_results
from lely.engine.masked import recorded_value
from lely.engine.observer import Observer
from lely.engine.records import Workspace
from lely.engine.selection import with_sources
from lely.errors import LelyError, Problems, Refused, did_you_mean, raise_all
from lely.model import Finding, Linked, Outputs, Secret, StepPlan
from lely.project.extension_guard import AfterApplied
from lely.project.loading import Project, ProjectStep, StepInput
from lely.project.options import OptionReader
from lely.project.references import Reference, answered, fill
from lely.project.targets import TargetSettings
from lely.toolkit import ci, masking, stopping
from lely.toolkit.documents import Node
from lely.toolkit.text import without_colours

T = TypeVar("T")

_CREDENTIAL_VARIABLES = ("DATABRICKS_TOKEN", "DATABRICKS_CLIENT_SECRET", "ARM_CLIENT_SECRET")

#: Stands for an output that no step has given yet.
UNKNOWN: Any = object()


@dataclass
class StepState:
    """A step with its options resolved and, unless it waits for one, its fresh plan."""

    step: ProjectStep
    #: The value of each thing that it takes, or `UNKNOWN`.
    inputs: dict[StepInput, Any]
    ctx: Context[Any] | None = None
    plan: StepPlan = field(default_factory=StepPlan)
    #: What it gives the steps below: its plan's outputs, and then those of its apply.
    outputs: Outputs = field(default_factory=dict)
    later: frozenset[str] = frozenset()
    secrets: Sequence[str] = ()
    findings: tuple[Finding, ...] = ()
    skipped: str | None = None
    #: The keys of the differences that a restore leaves because it skips this step.
    left: tuple[str, ...] = ()

    @property
    def waits_for(self) -> tuple[str, ...]:
        unknown = (
            step_input.source for step_input, value in self.inputs.items() if value is UNKNOWN
        )
        return tuple(dict.fromkeys(unknown))

    @property
    def not_ready(self) -> str | None:
        """Why it has no plan that could be carried out."""
        return f"it waits for {', '.join(self.waits_for)}" if self.waits_for else self.plan.waiting


class Session:
    def __init__(
        self, project: Project, settings: TargetSettings, profile: str | None, observer: Observer
    ) -> None:
        self.project, self.settings, self.observer = project, settings, observer
        self.target = settings.name
        profile = profile or _own_profile(settings)
        self.env = {**os.environ, **({"DATABRICKS_CONFIG_PROFILE": profile} if profile else {})}
        self.states: dict[str, StepState] = {}
        #: The text of each secret that the config takes from the environment, and its reference.
        self.env_secrets = {
            self.env[name]: f"${{env.{name}}}"
            for step in project.steps
            for name in step.env_names
            if name in self.env
        }
        # Known before any step runs, so that masking does not depend on the order of steps.
        for text in self.env_secrets:
            masking.register(text)
        for name in (*ci.TOKEN_VARIABLES, *_CREDENTIAL_VARIABLES):
            masking.register_credential(self.env.get(name))
        self.connection = connection = _connect(settings, self.env, profile)
        # A service principal's name is its client id, which a config may hand on as a secret.
        self.workspace = (
            Workspace(connection.host, masking.mask(connection.identity)) if connection else None
        )
        self._offline = _Offline(settings)
        self._cli: Cli = self._offline
        if settings.workspace is not False:
            self._cli = DatabricksCli(profile=profile, env=self.env)

    def prepare(self, step: ProjectStep, purpose: Purpose) -> StepState:
        """Resolve a step's options from what the steps above have given, and plan it."""
        with_inputs = self._with_inputs(step)
        state = with_inputs if with_inputs.waits_for else self._planned(with_inputs, purpose)
        self.states[step.name] = state
        return state

    def check_settings(self, steps: Iterable[ProjectStep], *, with_env: bool) -> None:
        """A waiting step reads its options late, so what they lack is looked for beforehand."""
        problems = []
        for reference, node in (setting for step in steps for setting in step.settings):
            try:
                if with_env or reference.kind != "env":
                    self._setting(reference, node)
            except LelyError as problem:
                problems.append(problem)
        raise_all(problems)

    def _setting(self, reference: Reference, node: Node) -> Secret | Node:
        if reference.kind != "env":
            return self.settings.answer(reference, node)
        if reference.name not in self.env:
            raise node.error(f"the environment variable {reference.name} is not set")
        return Secret(self.env[reference.name])

    def call(self, state: StepState, hook: Callable[[Context[Any]], T]) -> T:
        """Call one of a step's hooks within its time limit. An error gets the step's name."""
        step, ctx = state.step, state.ctx
        assert ctx
        try:
            with process.supervised(ctx.log.info):
                return stopping.within(step.timeout, lambda: hook(ctx))
        except stopping.TimedOut as error:
            message = f"step '{step.name}' did not finish within {step.timeout:g} s"
            raise LelyError(message, code="timeout") from error
        except LelyError as error:
            raise _naming(step, error) from error

    def set_outputs(self, state: StepState, outputs: Outputs) -> None:
        state.outputs = outputs
        self.observer.gave(state.step.name, {k: recorded_value(v) for k, v in outputs.items()})

    def context(self, step: ProjectStep) -> Context[Any]:
        """A step's context without its plan. The steps that it takes from must be prepared."""
        state = self._with_inputs(step)
        if state.not_ready:
            raise LelyError(f"step '{step.name}' cannot be used yet: {state.not_ready}")
        return self._context(step, self._options(state)[0], "apply")

    def _with_inputs(self, step: ProjectStep) -> StepState:
        return StepState(step, {step_input: self._value(step_input) for step_input in step.inputs})

    def review(self, state: StepState) -> tuple[Finding, ...]:
        if not state.step.provider.reviewed:
            return ()
        # A copy, so that a reviewer cannot alter what is applied. The rest of a plan is frozen.
        outputs, payload = deepcopy(state.plan.outputs), msgspec.to_builtins(state.plan.payload)
        plan = replace(state.plan, outputs=outputs, payload=payload)

        def findings(ctx: Context[Any]) -> tuple[Finding, ...]:
            answers = state.step.provider.review(ctx, plan)
            return tuple(hook_results.expected(one, Finding, "lely_review") for one in answers)

        return self.call(state, findings)

    def _planned(self, state: StepState, purpose: Purpose) -> StepState:
        step = state.step
        self.observer.planning(step.name)
        try:
            options, state.secrets = self._options(state)
            state.ctx = self._context(step, options, purpose)
            if purpose == "apply":
                state.ctx = replace(state.ctx, contributions=tuple(self._contributions(step)))
            state.plan = self.call(
                state,
                lambda ctx: hook_results.checked_plan(
                    step.provider.plan(ctx), step.outputs, state.secrets
                ),
            )
        finally:
            self.observer.planned(step.name)
        state.later = frozenset(state.plan.later)
        self.set_outputs(state, state.plan.outputs)
        return state

    def _contributions(self, step: ProjectStep) -> Iterator[object]:
        """`--only`, `--skip` and `--from` play no part here, so none of them can drop a demand."""
        for later in self.project.steps:
            links = (given for given in later.inputs if given.output is None)
            if not (later.provider.has("lely_contribute") and later.runs_for(self.target)):
                continue
            if any(link.step == step.name for link in links):
                ctx = self._context(later, self._early_options(later, step), "apply")
                yield self.call(StepState(later, {}, ctx), later.provider.contribute)

    def _early_options(self, later: ProjectStep, step: ProjectStep) -> SimpleNamespace:
        """The later step's options, as far as they are known when `step` is planned."""
        planned = with_sources(step.sources, self.project.steps)
        values = {
            given.source: value
            for given in later.inputs
            if given.step in planned and given.output
            if (value := self._value(given)) is not UNKNOWN
        }

        def link(name: str, node: Node) -> NoReturn:
            raise node.error("a linked step is not planned yet")

        options = {}
        for key, option in later.provider.options.fields.items():
            node, reader = later.written.value.get(key), OptionReader(self.project.root, link)
            try:
                value = option.default
                if node:
                    value = reader.read(option.shape, self._filled(node, values, reader))
            except KeyError:  # it takes from a step that is not planned yet
                value = None
            options[option.name] = None if reader.problems else value
        return SimpleNamespace(**options)

    def _filled(self, written: Node, values: Mapping[str, Any], reader: OptionReader) -> Node:
        """`values` has what the step takes from other steps."""

        def answer(reference: Reference, node: Node) -> Any:
            if reference.kind == "steps":
                return values[reference.text.removeprefix("steps.")]
            return self._setting(reference, node)

        return fill(written, lambda node, _: answered(node, answer), reader.problems)

    def _options(self, state: StepState) -> tuple[Any, list[str]]:
        values = {step_input.source: value for step_input, value in state.inputs.items()}

        def link(name: str, node: Node) -> Linked:
            if name not in values:
                raise node.error("a step's name must be written out, not taken from an output")
            source = self.states[name]
            assert source.ctx
            later = tuple(sorted(source.later - source.outputs.keys()))
            return Linked(name, source.step.uses, source.ctx.options, dict(source.outputs), later)

        reader = OptionReader(self.project.root, link)
        filled = self._filled(state.step.written, values, reader)
        options = reader.read(state.step.provider.options, filled)
        raise_all(reader.problems)
        return options, [secret.reveal() for secret in reader.secrets]

    def _context(self, step: ProjectStep, options: Any, purpose: Purpose) -> Context[Any]:
        connection = self.connection
        return Context(
            target=self.target,
            name=step.name,
            options=options,
            root=self.project.root,
            host=connection.host if connection else "",
            env=dict(self.env),
            databricks=self._cli,
            log=_StepLog(step.name, self.observer),
            connect=connection.client if connection else self._offline.refuse,
            purpose=purpose,
            connection=connection,
            uses=step.uses,
        )

    def _value(self, step_input: StepInput) -> Any:
        source = self.states[step_input.step]
        if step_input.output is None:
            return UNKNOWN if source.not_ready else None
        name = step_input.output_name
        if name in source.outputs:
            return _walk(source.outputs[name], step_input)
        comes_later = (
            step_input.output.known == "run" or not step_input.output.shape or name in source.later
        )
        if comes_later or source.not_ready:
            return UNKNOWN
        raise _bad_reference(
            step_input, f"step '{step_input.step}' has no '{name}'", name, source.outputs
        )


def _walk(value: Any, step_input: StepInput) -> Any:
    for part in step_input.path[step_input.output_name.count(".") + 1 :]:
        if isinstance(value, dict) and part in value:
            value = value[part]
        elif isinstance(value, list) and part.isdecimal() and int(part) < len(value):
            value = value[int(part)]
        else:
            keys = value if isinstance(value, dict) else ()
            raise _bad_reference(step_input, f"there is no '{part}' in it", part, keys)
    return value


def _bad_reference(step_input: StepInput, why: str, name: str, known: Any) -> LelyError:
    return step_input.node.error(
        f"${{steps.{step_input.source}}}: {why}", did_you_mean(name, known)
    )


def _naming(step: ProjectStep, error: LelyError) -> LelyError:
    """The error, masked and with the step's name."""
    if isinstance(error, Problems):
        return Problems(_naming(step, problem) for problem in error.problems)
    kind = next((k for k in (Refused, AfterApplied) if isinstance(error, k)), LelyError)
    named = kind(
        masking.mask(f"step '{step.name}': {error.message}"),
        place=error.place,
        suggestion=error.suggestion and masking.mask(error.suggestion),
        code=error.code,
    )
    named.__cause__ = error
    return named


def _own_profile(settings: TargetSettings) -> str | None:
    """DATABRICKS_HOST beats a profile's host, so only a pinned `workspace` makes the two safe."""
    if not (settings.profile and os.environ.get("DATABRICKS_HOST")):
        return settings.profile
    if settings.workspace is not None:
        return None
    raise Refused(
        f"target '{settings.name}' has the profile '{settings.profile}', "
        "and DATABRICKS_HOST would take its place",
        suggestion="Unset DATABRICKS_HOST, or give the target its `workspace`.",
        code="wrong-host",
    )


def _connect(
    settings: TargetSettings, env: dict[str, str], profile: str | None
) -> Connection | None:
    workspace = settings.workspace
    if workspace is False:
        return None
    connection = sign_in(env, profile, only=workspace)
    if workspace and not connection:
        raise LelyError(
            f"this target belongs to {workspace}, and there are no credentials for it",
            suggestion="Choose a profile with -p, or set DATABRICKS_HOST and its credentials.",
            code="sign-in",
        )
    return connection


@dataclass(frozen=True)
class _Offline:
    """Stands where a workspace would, in a run that has none."""

    settings: TargetSettings

    def run(self, args: Sequence[str], cwd: Path) -> subprocess.CompletedProcess[str]:
        self.refuse()

    def refuse(self) -> NoReturn:
        why = (
            f"target '{self.settings.name}' says `workspace: false`"
            if self.settings.workspace is False
            else "there is no profile (-p) and no DATABRICKS_HOST"
        )
        raise LelyError(f"it needs a Databricks workspace, and {why}", code="sign-in")


@dataclass(frozen=True)
class _StepLog:
    name: str
    observer: Observer

    def info(self, message: str) -> None:
        self.observer.log(self.name, masking.mask(without_colours(str(message))))
