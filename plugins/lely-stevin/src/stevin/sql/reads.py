"""How much of a nested value an expression passes on."""

from stevin.model.types import Path, folded
from stevin.sql.expressions import parse

#: The functions whose result holds every field and item of a nested argument.
_KEEP_EVERYTHING = (
    *("to_json", "to_variant_object", "array_join", "concat_ws"),
    *("array", "struct", "named_struct", "map", "map_entries", "map_from_entries", "flatten"),
)


def values_read(text: str) -> list[tuple[Path, bool]]:
    """Each path whose value is read, and whether all that is inside it is surely passed on.

    A test for NULL reads no value.
    """
    from sqlglot import exp

    reads = []
    for column in parse(text).find_all(exp.Column):
        user = column.parent
        while isinstance(user, exp.Paren):
            user = user.parent
        if not isinstance(user, exp.Is):
            is_kept = isinstance(user, exp.Anonymous) and user.name.lower() in _KEEP_EVERYTHING
            path = folded(part.name for part in column.parts)
            reads.append((path, user is None or isinstance(user, exp.Cast) or is_kept))
    return reads
