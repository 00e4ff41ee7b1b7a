"""What `validate`, `steps` and `doctor` print."""

from collections.abc import Iterator, Sequence

from lely.engine.doctor import Check
from lely.model import Output
from lely.project.catalogue import PluginInfo
from lely.project.loading import Project
from lely.toolkit.terminal import Line
from lely.toolkit.text import count

_WHEN = {"plan": "at plan", "exists": "once it exists", "run": "after every run"}
_VERDICTS = {"ok": ("✓", "green"), "warning": ("⚠", "yellow"), "problem": ("✗", "bold red")}


def wiring(project: Project) -> Iterator[Line]:
    yield [("✓ ", "green"), (f"{count(len(project.steps), 'step')} in {project.root}", "")]
    for step in project.steps:
        yield []
        yield [(step.name, "bold"), (f"  {step.uses}", "dim")]
        for take in step.inputs:
            yield [("  takes  ", "dim"), (f"{take.label} ← {take.source}".strip(), "")]
        for known, when in _WHEN.items():
            if names := [output.name for output in step.outputs if output.known == known]:
                yield [("  gives  ", "dim"), (", ".join(names), ""), (f" ({when})", "dim")]
        if step.every_deploy:
            yield [("  ⚠ it waits on every deploy, so a plan file stops before it", "yellow")]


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
