"""What a bundle gives the steps below it."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from lely.model import Output
from lely_bundle.documents import REDACTED, Summary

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
    summary: Summary, variables: Mapping[str, str | None], new: Collection[str] = ()
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The known outputs, and the names of the others. `new` resources are about to get an id."""
    found: dict[str, Any] = {"target": summary.bundle.target, "name": summary.bundle.name}
    found |= {f"workspace.{name}": value for name, value in summary.workspace.items()}
    found |= {f"var.{name}": one.get("value") for name, one in summary.variables.items()}
    found |= {f"var.{name}": value or "" for name, value in variables.items()}
    later = []
    for key, resource in summary.by_key.items():
        if resource.in_source:
            fields = resource.definition
            if resource.id and key not in new:
                fields |= {"id": resource.id} | ({"url": resource.url} if resource.url else {})
            else:
                later += [f"resources.{key}.id", f"resources.{key}.url"]
            found |= {f"resources.{key}.{name}": value for name, value in fields.items()}
    found = {name: value for name, value in found.items() if value != REDACTED}
    known = _resolved(found)
    return known, (*later, *sorted(found.keys() - known.keys()))


def _resolved(found: dict[str, Any]) -> dict[str, Any]:
    """The summary leaves references between resources in place. No step may get one as a name."""
    waiting = {k: v for k, v in found.items() if isinstance(v, str) and _REFERENCE.search(v)}
    known = {name: value for name, value in found.items() if name not in waiting}
    while ready := [k for k, v in waiting.items() if known.keys() >= set(_REFERENCE.findall(v))]:
        for name in ready:
            known[name] = _REFERENCE.sub(lambda ref: str(known[ref[1]]), waiting.pop(name))
    return known
