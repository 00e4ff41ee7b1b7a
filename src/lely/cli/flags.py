"""The flags of the `lely` command, each once."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from lely.errors import LelyError
from lely.toolkit.flags import output_option


class Look(StrEnum):
    rich = "rich"
    json = "json"
    md = "md"


def _names(of_steps: bool) -> list[str]:
    """For shell completion, which reads the config and imports none of its classes."""
    from lely.project.config import config_path, read_config

    try:
        config = read_config(config_path(None))
    except LelyError:
        return []
    return [step.step_name for step in config.steps] if of_steps else list(config.targets or ())


_TARGET = Option("--target", "-t", help="The target.", autocompletion=lambda: _names(False))


def _step(flag: str, help: str, metavar: str = "STEP") -> object:
    return Option(flag, help=help, metavar=metavar, autocompletion=lambda: _names(True))


Target = Annotated[str, _TARGET]
MaybeTarget = Annotated[str | None, _TARGET]
Config = Annotated[
    Path | None,
    Option("--config", "-c", help="The config file, or its folder. By default, the nearest one."),
]
Format = Annotated[Look, Option("--format", "-f", help="What to print on stdout.")]
PlanOutput = Annotated[Path | None, output_option("Save the plan in this file.")]
ResultOutput = Annotated[Path | None, output_option("Save the result in this file.")]
Destroy = Annotated[bool, Option("--destroy", help="Plan a destroy.")]
Yes = Annotated[bool, Option("--yes", help="Ask nothing.")]
AllowDestructive = Annotated[
    bool, Option("--allow-destructive", help="Consent to every destructive change.")
]
Allow = Annotated[
    list[str] | None,
    _step("--allow", "Consent to the destructive changes that this glob names.", "STEP[:KEY]"),
]
AllowWaiting = Annotated[
    list[str] | None,
    _step("--allow-waiting", "Let a saved plan go on through this step, which nobody reviewed."),
]
Reviewed = Annotated[
    bool,
    Option("--reviewed", help="In CI after a merge: run the plan that the pull request showed."),
]
From = Annotated[str | None, _step("--from", "Start at this step.")]
Only = Annotated[list[str] | None, _step("--only", "Only this step, and those that it takes from.")]
Skip = Annotated[list[str] | None, _step("--skip", "Not this step, nor those that take from it.")]
Jobs = Annotated[int, Option("--jobs", min=1, help="How many steps are planned at once.")]
Ci = Annotated[
    bool,
    Option(
        "--ci",
        "--github",
        help="In GitHub Actions, GitLab or Azure Pipelines: report to the pull request, "
        "and refuse a fork's code and a superseded commit.",
    ),
]
