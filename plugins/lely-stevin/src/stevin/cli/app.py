"""The commands, by name."""

from collections.abc import Callable

from lely.toolkit.flags import new_app
from stevin import __version__
from stevin.cli import changing, checking, existing, looking, serving

_VERSION = f"stevin {__version__}"
app = new_app("Plan and apply for Delta tables.", _VERSION)


def version() -> None:
    """Print the version."""
    print(_VERSION)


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
