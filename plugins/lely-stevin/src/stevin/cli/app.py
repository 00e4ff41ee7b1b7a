"""The commands, by name."""

from collections.abc import Callable

from lely.toolkit.flags import new_app
from stevin import __version__
from stevin.cli import (
    adoption_commands,
    check_commands,
    impact_command,
    import_command,
    read_commands,
    ui_command,
    write_commands,
)

_VERSION = f"stevin {__version__}"
app = new_app("Plan and apply for Delta tables.", _VERSION)


def version() -> None:
    """Print the version."""
    print(_VERSION)


_COMMANDS: dict[str, Callable[..., None]] = {
    "validate": read_commands.validate,
    "plan": read_commands.plan,
    "rehearse": adoption_commands.rehearse,
    "show": read_commands.show,
    "ui": ui_command.ui,
    "apply": write_commands.apply,
    "drift": read_commands.drift,
    "import": import_command.import_specs,
    "adopt": adoption_commands.adopt,
    "list": read_commands.list_objects,
    "rows": read_commands.rows,
    "impact": impact_command.impact,
    "access": check_commands.access,
    "history": read_commands.history,
    "rollback": write_commands.rollback,
    "undrop": write_commands.undrop,
    "force-unlock": write_commands.force_unlock,
    "doctor": check_commands.doctor,
    "verify": check_commands.verify,
    "schema": read_commands.schema,
    "version": version,
}
for _name, _function in _COMMANDS.items():
    app.command(_name)(_function)
