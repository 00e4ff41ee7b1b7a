"""Which objects change for their readers, and which readers might notice. It parses no SQL."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from stevin.model.readers import Reader
from stevin.model.relations import Function, MaterializedView, Relation, Table, View
from stevin.model.types import VOID
from stevin.planning.impact.values import changed_paths, table_outputs

if TYPE_CHECKING:
    from stevin.planning.impact.analysis import Impacts

_WORD = re.compile(r"\w+")


def changes_for_readers(old: Relation, new: Relation | None) -> bool:
    """Whether it goes, or something in it is renamed, retyped or dropped."""
    if new is None:
        return isinstance(old, Table | View | Function)
    if isinstance(old, Function) and isinstance(new, Function):
        returns_another_type = new.returns not in (old.returns, VOID)
        return returns_another_type or _parameters(old) != _parameters(new)
    if isinstance(old, View) and isinstance(new, View):
        return (old.query, old.column_names or ()) != (new.query, new.column_names or ())
    if isinstance(old, MaterializedView) and isinstance(new, MaterializedView):
        return old.query != new.query or old.columns != new.columns
    if not (isinstance(old, Table) and isinstance(new, Table)) or old.columns == new.columns:
        return False
    before, after = table_outputs(old) or (), table_outputs(new) or ()
    return bool(changed_paths(before, after) & changed_paths(before, ()))


def _parameters(function: Function) -> list[object]:
    return [(one.name.lower(), one.type, bool(one.default)) for one in function.parameters]


def reached(changed: Iterable[str], readers: Sequence[Reader]) -> list[str]:
    """The keys of the readers whose text names a changed object, directly or through others."""
    naming = defaultdict(list)
    for reader in readers:
        for word in {*_WORD.findall((reader.sql or "").lower()), *reader.depends_on, ""}:
            naming[word].append(reader.key)
    keys: dict[str, None] = {}
    waiting = list(changed)
    while waiting:
        key = waiting.pop()
        # A name such as `my-table` is looked up by its first word, and one without any by "".
        word = next(iter(_WORD.findall(key.rpartition(".")[2])), "")
        for reader_key in (*naming.pop(word, ()), *naming.pop(key, ())):
            if reader_key not in keys:
                keys[reader_key] = None
                waiting.append(reader_key)
    return list(keys)


def impacts_of(
    changed: Collection[str],
    before: Mapping[str, Relation],
    after: Mapping[str, Relation],
    readers: Sequence[Reader],
) -> "Impacts | None":
    """None if no reader so much as names a changed object, in which case sqlglot is not loaded."""
    if not (keys := reached(changed, readers)):
        return None
    from stevin.planning.impact.analysis import Analysis

    return Analysis(before, after, readers).run(changed, keys)
