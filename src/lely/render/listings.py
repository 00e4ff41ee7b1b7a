"""What the commands that list things print."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lely.engine.doctor import Check
from lely.engine.records import ProjectInfo, Result
from lely.model import Output
from lely.project.catalogue import PluginInfo
from lely.project.loading import Project
from lely.render.report import shown_value
from lely.toolkit.terminal import Line, aligned
from lely.toolkit.text import count, some

_WHEN = {"plan": "at plan", "exists": "once it exists", "run": "after every run"}
_VERDICTS = {"ok": ("✓", "green"), "warning": ("⚠", "yellow"), "problem": ("✗", "bold red")}


def wiring(project: Project) -> Iterator[Line]:
    steps = f"{count(len(project.steps), 'step')} in {project.root}"
    yield [("✓ ", "green"), (f"{project.name}: {steps}" if project.name else steps, "")]
    for step in project.steps:
        yield []
        yield [(step.name, "bold"), (f"  {step.uses}", "dim")]
        for take in step.inputs:
            yield [("  takes  ", "dim"), (f"{take.label} ← {take.source}".strip(), "")]
        for known, when in _WHEN.items():
            if names := [output.name for output in step.outputs if output.known == known]:
                yield [("  gives  ", "dim"), (", ".join(names), ""), (f" ({when})", "dim")]
        if step.every_deploy:
            yield [
                ("  ⚠ it waits on every deploy, so a saved plan needs --allow-waiting", "yellow")
            ]


def plugins(found: Sequence[PluginInfo]) -> Iterator[Line]:
    for plugin in found:
        if plugin.error:
            yield [(plugin.uses, "bold"), (f"  {plugin.error}", "red")]
        else:
            yield [(plugin.uses, "bold"), (f"  can {', '.join(['plan', *plugin.can])}", "dim")]
        if plugin.doc:
            yield [(f"  {plugin.doc}", "")]
        for option in plugin.options:
            default = "required" if option.required else f"default {option.default}"
            yield [(f"    {option.name}", "cyan"), (f": {option.type} ({default})", "")]
            if option.help:
                yield [(f"      {option.help}", "dim")]
        yield from map(_output, plugin.outputs)
        yield []


def _output(output: Output) -> Line:
    return [
        (f"    → {output.name}", "green"),
        (f" ({_WHEN[output.known]}) {output.doc}".rstrip(), ""),
    ]


def checks(found: Sequence[Check]) -> Iterator[Line]:
    for check in found:
        yield [_VERDICTS[check.verdict], (f" {check.about}: ", "bold"), (check.found, "")]


def history(target: str, results: Sequence[Result]) -> list[Line]:
    if not results:
        return [[(f"No run is recorded for target '{target}'.", "")]]
    rows = [
        [
            f"{result.started_at:%Y-%m-%d %H:%M:%S}",
            result.kind,
            result.outcome + (f" ({result.errors[0].code})" if result.errors else ""),
            (result.commit or "")[:12] + ("+" if result.dirty else ""),
            (result.plan_digest or "")[:12],
            result.actor or "",
            some(result.consent.destructive, 3),
            result.ci_run or "",
        ]
        for result in results
    ]
    header = ["started (UTC)", "run", "outcome", "commit", "plan", "by", "consent", "CI run"]
    title = " · ".join(filter(None, [results[0].name, f"target {target}"]))
    return [[(title, "bold")], *aligned(rows, header)]


def outputs(target: str, by_step: Mapping[str, Mapping[str, Any]]) -> list[Line]:
    lines: list[Line] = [
        [(f"{step}.{name}", "bold"), (f" = {shown_value(value)}", "")]
        for step, values in by_step.items()
        for name, value in values.items()
    ]
    return lines or [[(f"No output is recorded for target '{target}'.", "")]]


def projects(listed: Sequence[ProjectInfo]) -> list[Line]:
    rows = [[one.name, one.path, one.error or ", ".join(one.targets or ["any"])] for one in listed]
    return aligned(rows, ["project", "folder", "targets"]) if rows else [[("No projects.", "")]]
