"""The `bundle.run` step."""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec

from lely import process
from lely.errors import ConfigError, LelyError, did_you_mean
from lely.model import Change, Linked, StepPlan
from lely.step import Context, Log, Step
from lely_bundle.cli import JSON
from lely_bundle.documents import JobResult, split_node
from lely_bundle.step import Bundle, BundleOptions

_RUNNABLE = ("resources.jobs.", "resources.pipelines.", "resources.apps.")
_RESETTING = {"--full-refresh", "--full-refresh-all"}
_TAKE_TABLES = {"--refresh", "--full-refresh"}
_FLAGS = {
    "pipelines": {"--refresh-all", "--validate-only", "--restart", *_RESETTING, *_TAKE_TABLES},
    "apps": {"--restart"},
}
_RESET_WARNING = (
    "a full refresh empties its tables, and loses rows that their sources no longer have"
)


class BundleRun(Step):
    """Runs a bundle's job, pipeline or app on every apply, and waits for it."""

    @dataclass(frozen=True)
    class Options:
        #: The `bundle` step that deploys it.
        bundle: Linked
        #: What to run, such as `jobs.backfill`.
        resource: str
        #: Passed to the run, such as a job's `--since=2024-01-01` or a pipeline's `--refresh-all`.
        args: tuple[str, ...] = ()

    programs = staticmethod(Bundle.programs)
    nothing_to_list = nothing_to_destroy = "a run leaves nothing of its own"

    def plan(self, ctx: Context[Options]) -> StepPlan:
        if ctx.purpose in ("status", "destroy"):
            return StepPlan()
        bundle, resource, args = ctx.options.bundle, ctx.options.resource, ctx.options.args
        if not isinstance(bundle.options, BundleOptions):
            raise ConfigError(f"'{bundle.name}' is a `{bundle.uses}` step, not a `bundle` step")
        names = (*bundle.outputs, *bundle.later)
        runnable = {split_node(name)[0] for name in names if name.startswith(_RUNNABLE)}
        if resource not in runnable:
            raise ConfigError(
                f"step '{bundle.name}' has no job, pipeline or app '{resource}'",
                suggestion=did_you_mean(resource, sorted(runnable)),
            )
        is_job = resource.startswith("jobs.")
        resets = not is_job and bool(_RESETTING & set(_flags(resource, args)))
        change = Change(
            resource,
            "run",
            f"runs {resource}",
            destructive=resets,
            detail=(f"with {shlex.join(args)}",) if args else (),
            warnings=(_RESET_WARNING,) if resets else (),
        )
        return StepPlan((change,))

    def apply(self, ctx: Context[Options], plan: StepPlan) -> None:
        resource, cli = ctx.options.resource, ctx.options.bundle.options.cli(ctx)
        is_job = resource.startswith("jobs.")
        # After `--` the CLI takes a job's parameters, and nothing for a pipeline or an app.
        flags, passed = (JSON, ctx.options.args) if is_job else (ctx.options.args, ())
        try:
            result = cli.bundle("run", resource, *flags, passed=passed, said=_progress(ctx.log))
        except KeyboardInterrupt:
            ctx.log.info(f"a run of {resource} that has started goes on in the workspace")
            raise
        if result.returncode:
            raise process.failure(f"databricks bundle run {resource}", result)
        if is_job:
            _report(resource, result.stdout, ctx.log)


def _flags(resource: str, args: Sequence[str]) -> Iterator[str]:
    """The names of a pipeline's or an app's flags. Any other would fail after the deploy."""
    known, rest = sorted(_FLAGS[resource.partition(".")[0]]), iter(args)
    for arg in rest:
        name, equals, _ = arg.partition("=")
        if name not in known:
            suggestion = did_you_mean(name, known) or f"It takes {', '.join(known)}."
            raise ConfigError(f"args: {resource} takes no '{name}'", suggestion=suggestion)
        if name in _TAKE_TABLES and not equals and next(rest, None) is None:
            raise ConfigError(f"args: {name} needs the names of tables")
        yield name


def _progress(log: Log) -> process.Said:
    """Relays all but the JSON that comes last, whose escapes could hide a secret from the mask."""
    in_result = False

    def said(line: str) -> None:
        nonlocal in_result
        in_result = in_result or line.lstrip("{ ").startswith('"task_outputs"')
        if line != "{" and not (in_result and line.startswith((" ", "{", "}"))):
            log.info(line)

    return said


def _report(job: str, printed: str, log: Log) -> None:
    try:
        result = msgspec.json.decode(printed, type=JobResult)
    except msgspec.DecodeError:  # the CLI exits 0 then, but has no result
        raise LelyError(
            f"{job} ended, but not all of its tasks succeeded",
            suggestion="The run's page, linked above, shows which failed.",
        ) from None
    for task in result.task_outputs:
        for value in filter(None, (task.output or {}).values()):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            log.info(f"{task.task_key}: {text.rstrip()}")
