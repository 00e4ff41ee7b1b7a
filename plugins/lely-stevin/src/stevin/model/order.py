"""One order over all objects: each comes after those that it names."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from lely.errors import ConfigError
from stevin.model.relations import (
    Function,
    MaterializedView,
    MetricView,
    Ref,
    Relation,
    Table,
    View,
)
from stevin.model.sqltext import names_in


class Cycle(ConfigError):
    def __init__(self, keys: list[str]) -> None:
        super().__init__(f"these depend on each other in a circle: {' → '.join(keys)}")
        self.keys = keys


def depths(objects: Mapping[str, Relation]) -> dict[str, int]:
    """By key: 1 for an object that needs none of the others, 2 for one that needs only those…"""
    needs = {
        key: {n for n in named_by(it) if n in objects and n != key} for key, it in objects.items()
    }
    found: dict[str, int] = {}
    try:
        for key in TopologicalSorter(needs).static_order():
            found[key] = 1 + max((found[other] for other in needs[key]), default=0)
    except CycleError as error:
        raise Cycle(error.args[1][::-1]) from None
    return found


def named_by(relation: Relation) -> Iterator[str]:
    """The keys of what it may need. Foreign keys are added after all else, and need no order."""
    yield relation.ref.parent
    yield relation.name.partition(".")[0]
    texts: list[str | None] = []
    if isinstance(relation, Table):
        for call in (relation.row_filter, *(column.mask for column in relation.columns)):
            if call:
                yield Ref("function", call.function).key
        texts = [relation.hooks.before, *(column.using for column in relation.columns)]
        texts += [relation.query] if isinstance(relation, MaterializedView) else []
    elif isinstance(relation, MetricView):  # by line, since a quote in YAML need not be closed
        texts = [*relation.query.splitlines()]
    elif isinstance(relation, View | Function):
        texts = [relation.query if isinstance(relation, View) else relation.body]
    for text in filter(None, texts):
        for parts in names_in(text):
            if len(parts) == 2 and isinstance(relation, View):  # a table in its own catalog
                yield ".".join((relation.name.partition(".")[0], *parts))
            elif len(parts) >= 3:
                name = ".".join(parts[:3])
                yield from (name, Ref("function", name).key)
