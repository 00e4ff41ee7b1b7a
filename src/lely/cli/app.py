"""The `lely` command."""

import re
from collections.abc import Callable
from pathlib import Path

import typer

from lely import __version__
from lely.cli import project, read_commands, write_commands
from lely.errors import LelyError, UsageError
from lely.project import registry
from lely.toolkit.commands import command
from lely.toolkit.flags import new_app

app = new_app("Plan and apply for data platforms.", f"lely {__version__}")


def _add_plugin_command(name: str) -> None:
    """A stand-in that takes any arguments, and loads the plugin's own app only when called."""

    def call(context: typer.Context) -> None:
        try:
            plugin = registry.load(name, registry.COMMANDS, Path.cwd())
        except LelyError:
            with command():
                raise
        plugin(args=context.args, prog_name=f"lely {name}")

    settings = {
        "allow_extra_args": True,
        "ignore_unknown_options": True,
        "allow_interspersed_args": False,
    }
    app.command(name, help="From a plugin.", context_settings=settings, add_help_option=False)(call)


_COMMANDS: list[Callable[..., None]] = [
    project.init,
    project.validate,
    read_commands.plan,
    write_commands.apply,
    write_commands.destroy,
    read_commands.status,
    read_commands.drift,
    write_commands.restore,
    read_commands.show,
    read_commands.ui,
    project.steps,
    project.schema,
    project.doctor,
]
for _function in _COMMANDS:
    app.command()(_function)
for _name in registry.installed(registry.COMMANDS):
    if _name not in {function.__name__ for function in _COMMANDS}:
        _add_plugin_command(_name)


def run(args: list[str]) -> None:
    if not re.search(r"(^| )(-f ?|--format[ =])json( |$)", " ".join(args)):
        app(args, prog_name="lely")
        return
    try:
        raise SystemExit(app(args, prog_name="lely", standalone_mode=False))
    except typer.TyperException as error:  # a mistake in the flags is JSON too
        with command(json_errors=True):
            raise UsageError(getattr(error, "format_message", error.__str__)()) from None
