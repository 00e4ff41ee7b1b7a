"""The commands, by name."""

from collections.abc import Callable
from typing import Annotated

import typer

from stevin import __version__
from stevin.cli import changing, checking, existing, looking, serving

app = typer.Typer(
    help="Plan and apply for Delta tables.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def version() -> None:
    """Print the version."""
    print(f"stevin {__version__}")


def _print_version(asked: bool) -> None:
    if asked:
        version()
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


_COMMANDS: dict[str, Callable[..., None]] = {
    "validate": looking.validate,
    "plan": looking.plan,
    "rehearse": existing.rehearse,
    "show": looking.show,
    "ui": serving.ui,
    "apply": changing.apply,
    "drift": looking.drift,
    "import": existing.import_schema,
    "adopt": existing.adopt,
    "list": looking.list_objects,
    "rows": looking.rows,
    "access": checking.access,
    "history": looking.history,
    "rollback": changing.rollback,
    "force-unlock": changing.force_unlock,
    "doctor": checking.doctor,
    "verify": checking.verify,
    "schema": looking.schema,
    "version": version,
}
for _name, _function in _COMMANDS.items():
    app.command(_name)(_function)
