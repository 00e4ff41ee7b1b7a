"""What a bundle gives the steps below it."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from lely.model import Output
from lely_bundle.documents import REDACTED, Summary
from lely_bundle.templates import holds_a_secret
from lely_bundle.values import short_credentials

OUTPUTS = (
    Output("target", doc="The bundle's target"),
    Output("name", doc="The bundle's name"),
    Output("workspace.<field>", doc="Such as root_path or file_path"),
    Output("var.<name>", doc="A variable's value"),
    Output("resources.<type>.<key>.<field>", doc="As it is deployed, with any prefix"),
    Output("resources.<type>.<key>.id", "exists", "In Unity Catalog, the full name"),
    Output("resources.<type>.<key>.url", "exists", "Its page in the workspace"),
)

_REFERENCE = re.compile(r"\$\{(resources\.[^}]*)\}")


def outputs(
    summary: Summary,
    variables: Mapping[str, str | None],
    new: Collection[str] = (),
    template: Summary | None = None,
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The known outputs, and the names of the others. `new` resources are about to get an id."""
    values: dict[str, Any] = {"target": summary.bundle.target, "name": summary.bundle.name}
    values |= {f"workspace.{name}": value for name, value in summary.workspace.items()}
    given = summary.values | {name: value or "" for name, value in variables.items()}
    values |= {f"var.{name}": value for name, value in given.items()}
    later = []
    for key, resource in summary.by_key.items():
        if resource.in_source:
            fields = resource.definition
            if resource.id and key not in new:
                fields |= {"id": resource.id} | ({"url": resource.url} if resource.url else {})
            else:
                later += [f"resources.{key}.id", f"resources.{key}.url"]
            values |= {f"resources.{key}.{name}": value for name, value in fields.items()}
    # What another step takes is shown, and these could not be masked there.
    withheld = {f"var.{name}" for name, value in given.items() if short_credentials({name: value})}
    for key, resource in template.by_key.items() if template else ():
        private = (name for name, value in resource.fields.items() if holds_a_secret(value))
        withheld |= {f"resources.{key}.{name}" for name in private}
    values = {
        name: value for name, value in values.items() if value != REDACTED and name not in withheld
    }
    known = _resolved(values)
    return known, (*later, *sorted(values.keys() - known.keys()))


def _resolved(values: dict[str, Any]) -> dict[str, Any]:
    """The summary leaves references between resources in place. No step may get one as a name."""
    waiting = {
        name: set(_REFERENCE.findall(value))
        for name, value in values.items()
        if isinstance(value, str) and _REFERENCE.search(value)
    }
    known = {name: value for name, value in values.items() if name not in waiting}
    while ready := [name for name, needs in waiting.items() if needs <= known.keys()]:
        for name in ready:
            del waiting[name]
            known[name] = _REFERENCE.sub(lambda match: str(known[match[1]]), values[name])
    return known
