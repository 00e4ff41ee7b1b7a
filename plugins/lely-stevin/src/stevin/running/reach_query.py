"""`stevin impact`: what reads an object or a column, found by planning to take it away."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from lely.errors import LelyError, did_you_mean
from lely.model import Impact
from lely.toolkit.text import some
from stevin.backends.protocol import Backend
from stevin.model.plans import Settings
from stevin.model.readers import Reader
from stevin.model.relations import Function, Relation, Table, View
from stevin.model.sqltext import quote
from stevin.model.types import Path, find, walk, within
from stevin.planning.desired_state import outcome
from stevin.running.live_impact import find_reach, objects_in_reach


class Readers(NamedTuple):
    #: The full name of the object, column or field.
    name: str
    #: What would happen to each reader if it were dropped.
    impacts: list[Impact]
    #: Where readers could not be looked for, and why.
    unchecked: list[str]


def readers_of(
    name: str, specs: Sequence[Relation], outside: Sequence[Reader], backend: Backend
) -> Readers:
    """The specs count as applied, so a view that is yet to be made is a reader too."""
    parts = name.lower().replace("`", "").split(".")
    specs = [spec for spec in specs if not spec.absent]
    asked = list(specs)
    if len(parts) >= 3 and not _matches(parts, {spec.key: spec for spec in specs}):
        asked.append(Table(name=".".join(parts[:3])))  # it may be in a schema without specs
    unchecked: list[str] = []
    objects = objects_in_reach(backend.survey(asked), asked, backend, unchecked)
    for spec in specs:
        live = objects.get(spec.key)
        if live or not getattr(spec, "governed", False):
            objects[spec.key] = outcome(spec, live, Settings())
    relation, path = _resolve(name, parts, objects)
    result = _without(relation, path, objects) if path else None
    ours = {spec.key for spec in specs if not getattr(spec, "governed", False)}
    reach = find_reach([relation.key], objects, {relation.key: result}, ours, outside, backend)
    full = ".".join((relation.name, *path))
    return Readers(full, reach.impacts.get(relation.key, []), unchecked + reach.unchecked)


def _matches(parts: list[str], objects: Mapping[str, Relation]) -> list[tuple[Relation, Path]]:
    """The objects whose names end in the longest possible start of `parts`, each with the rest."""
    readable = [one for one in objects.values() if isinstance(one, Table | View | Function)]
    for length in range(min(len(parts), 3), 0, -1):
        named = [one for one in readable if one.name.split(".")[-length:] == parts[:length]]
        if named:
            return [(one, tuple(parts[length:])) for one in named]
    return []


def _resolve(name: str, parts: list[str], objects: Mapping[str, Relation]) -> tuple[Relation, Path]:
    matches = _matches(parts, objects)
    if not matches:
        hint = did_you_mean(parts[0], (key.rpartition(".")[2] for key in objects))
        raise LelyError(f"'{name}' names no table, view or function", suggestion=hint)
    if len({one.name for one, _ in matches}) > 1:
        names = some(sorted(one.name for one, _ in matches))
        raise LelyError(f"'{name}' could be in any of {names}", suggestion="Give the full name.")
    return min(matches, key=lambda match: isinstance(match[0], Function))


def _without(relation: Relation, path: Path, objects: Mapping[str, Relation]) -> Relation:
    if isinstance(relation, Table):
        if not find(relation.columns, path):
            _refuse(relation, path, [".".join(known) for known, _ in walk(relation.columns)])
        columns = within(
            relation.columns, path[:-1], lambda all: (c for c in all if c.name.lower() != path[-1])
        )
        return replace(relation, columns=columns)
    if not isinstance(relation, View) or path[1:]:
        raise LelyError(f"a {relation.kind} has no {'.'.join(path)} that can be asked about")
    from stevin.planning.impact.analysis import output_names

    names = output_names(relation.key, objects)
    if names and path[0] not in names:
        _refuse(relation, path, names)
    return replace(relation, query=f"SELECT * EXCEPT ({quote(path[0])}) FROM ({relation.query}\n)")


def _refuse(relation: Relation, path: Path, known: list[str]) -> None:
    column = ".".join(path)
    problem = f"{relation.name} has no column {column}"
    raise LelyError(problem, suggestion=did_you_mean(column, known))
