"""The variables in a parameter file's values: `$items`, `$workspace` and `$ENV:`."""

import re
from dataclasses import dataclass

from lely.errors import ConfigError
from lely_fabric import kinds

ENVIRONMENT_VARIABLE = re.compile(r"\$ENV:(\w+)")

_ITEM = re.compile(r"(?:\$workspace\.(.+?)\.)?\$items\.(\w+)\.(.+)\.\$?(\w+)")
_OWN_WORKSPACE = re.compile(r"\$workspace\.(?:\$?(id)|\$(name|name_encoded))")
_OTHER_WORKSPACE = re.compile(r"\$workspace\.(?!\$)((?:(?!\.\$).)+)(?:\.\$id)?")
_LOOKS_LIKE_ONE = re.compile(r"\s*\$[A-Za-z{]")
_INSIDE_TEXT = re.compile(r"(?i)\$(?:items?|workspace)\.|\$env[:.]")
_FORMS = (
    "The variables are $items.TYPE.NAME.$ATTRIBUTE, $workspace.$id, $workspace.$name, "
    "$workspace.$name_encoded, $workspace.NAME.$id, $workspace.NAME.$items.TYPE.NAME.$ATTRIBUTE "
    "and $ENV:NAME."
)


@dataclass(frozen=True)
class ItemVariable:
    #: None for the step's own workspace.
    workspace: str | None
    type: str
    name: str
    attribute: str


@dataclass(frozen=True)
class WorkspaceVariable:
    workspace: str | None
    attribute: str


def parse(value: str) -> ItemVariable | WorkspaceVariable | None:
    """None for plain text. A variable is always the whole value."""
    if match := _ITEM.fullmatch(value):
        workspace, item_type, name, attribute = match.groups()
        attribute = attribute.lower()
        if attribute != "id" and (item_type, attribute) not in kinds.ATTRIBUTES:
            raise ConfigError(f"a {item_type} has no attribute '{attribute}'")
        return ItemVariable(workspace, item_type, name, attribute)
    if match := _OWN_WORKSPACE.fullmatch(value):
        return WorkspaceVariable(None, match[1] or match[2])
    if match := _OTHER_WORKSPACE.fullmatch(value):
        return WorkspaceVariable(match[1], "id")
    return None


def check(written: str) -> None:
    """A mistyped variable would be deployed as text, so it is refused."""
    if ENVIRONMENT_VARIABLE.match(written):
        return
    if parse(written) is None and _LOOKS_LIKE_ONE.match(written):
        raise ConfigError(f"'{written}' is no variable", suggestion=_FORMS)


def stays_text(written: str) -> bool:
    """Whether a variable seems to stand inside a longer text, where it is not filled in."""
    return bool(_INSIDE_TEXT.search(ENVIRONMENT_VARIABLE.sub("x", written))) and not parse(written)
