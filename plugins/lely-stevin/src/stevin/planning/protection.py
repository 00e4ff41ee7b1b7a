"""The functions that masks and row filters rest on."""

from collections.abc import Iterable, Iterator

from stevin.model.relations import Function, Relation, Table
from stevin.model.sqltext import names_in


def protecting_functions(objects: Iterable[Relation], known: Iterable[str] = ()) -> set[str]:
    """Those that a mask or a filter of these objects names, and all that they call."""
    objects = list(objects)
    functions = [relation for relation in objects if isinstance(relation, Function)]
    protecting = {*known, *(name for relation in objects for name in _named(relation))}
    while called := _called(functions, protecting) - protecting:
        protecting |= called
    return protecting


def _named(relation: Relation) -> Iterator[str]:
    if isinstance(relation, Table):
        calls = (relation.row_filter, *(column.mask for column in relation.columns))
        yield from (call.function.lower() for call in calls if call and call.function)


def _called(functions: list[Function], callers: set[str]) -> set[str]:
    """A call may leave out the catalog and the schema, so the last part of a name decides."""
    bodies = (function.body for function in functions if function.name in callers)
    names = {parts[-1] for body in bodies for parts in names_in(body)}
    return {function.name for function in functions if function.name.rpartition(".")[2] in names}
