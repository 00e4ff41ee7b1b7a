"""Taking out of a definition what the project leaves to other tools."""

from collections.abc import Collection
from typing import Any, TypeVar

from msgspec.structs import replace

from stevin.model.relations import Relation, Table, View
from stevin.model.types import Column, everywhere
from stevin.specs.yaml_schema import ASPECT_KEYS

R = TypeVar("R", bound=Relation)


def without_aspects(relation: R, not_managed: Collection[str]) -> R:
    def emptied(it: Relation | Column) -> dict[str, Any]:
        names = (ASPECT_KEYS[aspect][0] for aspect in not_managed if aspect in ASPECT_KEYS)
        found = {name: getattr(it, name) for name in names if hasattr(it, name)}
        return {name: {} if isinstance(value, dict) else None for name, value in found.items()}

    values = emptied(relation)
    if isinstance(relation, Table | View) and not_managed:
        values["columns"] = tuple(
            everywhere(column, lambda it: replace(it, **emptied(it))) for column in relation.columns
        )
    return replace(relation, **values)
