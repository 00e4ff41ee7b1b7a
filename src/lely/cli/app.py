"""The `lely` command."""

import os
import re
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path

import typer

from lely import __version__
from lely.errors import LelyError, UsageError
from lely.toolkit.commands import command
from lely.toolkit.flags import new_app

#: Each command and its module. Only the one that is called is imported and built.
_COMMANDS = {
    "init": "project",
    "validate": "project",
    "plan": "read_commands",
    "apply": "write_commands",
    "destroy": "write_commands",
    "status": "read_commands",
    "drift": "read_commands",
    "restore": "write_commands",
    "history": "record_commands",
    "output": "record_commands",
    "projects": "record_commands",
    "show": "saved_commands",
    "ui": "saved_commands",
    "steps": "project",
    "schema": "project",
    "doctor": "project",
}


def run(args: list[str]) -> None:
    as_json = bool(re.search(r"(^| )(-f ?|--format[ =])json( |$)", " ".join(args)))
    app = _app(args[0] if args else None)
    try:
        raise SystemExit(app(args, prog_name="lely", standalone_mode=not as_json))
    except typer.TyperException as error:  # a mistake in the flags is JSON too
        with command(json_errors=True):
            raise UsageError(getattr(error, "format_message", error.__str__)()) from None
    except OSError as error:  # typer itself prints the help
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or each flush would fail on the same text
        with command():
            raise LelyError(f"cannot write to stdout: {error.strerror}", code="file") from None


def _app(called: str | None) -> typer.Typer:
    app = new_app("Plan and apply for data platforms.", f"lely {__version__}")
    if called in _COMMANDS:
        _add_commands(app, [called])
        return app
    from lely.project import registry

    plugins = [name for name in registry.installed(registry.COMMANDS) if name not in _COMMANDS]
    if called not in plugins:
        _add_commands(app, _COMMANDS)
    for name in plugins:
        _add_plugin_command(app, name)
    return app


def _add_commands(app: typer.Typer, names: Iterable[str]) -> None:
    for name in names:
        app.command()(getattr(import_module(f"lely.cli.{_COMMANDS[name]}"), name))


def _add_plugin_command(app: typer.Typer, name: str) -> None:
    """A stand-in that takes any arguments, and loads the plugin's own app only when called."""

    def call(context: typer.Context) -> None:
        from lely.project import registry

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
