"""Changes of type as SQL: the new value, and the condition under which the old one is lost."""

from collections.abc import Iterable

from stevin.model.sqltext import literal, quote
from stevin.model.types import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    TEXTS,
    TIMES,
    Array,
    DataType,
    Map,
    Scalar,
    Struct,
    by_name,
    counterpart,
    stored,
)

_LARGEST_BIGINT = 2**63 - 1


def relaxes_text(before: DataType, after: DataType) -> bool:
    """A longer limit, none, or another collation: the files stay as they are."""
    if not (isinstance(before, Scalar) and isinstance(after, Scalar) and before.name in TEXTS):
        return False
    same = (before.name, before.size) == (after.name, after.size)
    longer = after.name == "varchar" and bool(before.size) and after.size >= before.size
    return same or longer or after.name == "string"


def widens(before: DataType, after: DataType) -> bool:
    """Whether Delta's type widening covers the change."""
    if not (isinstance(before, Scalar) and isinstance(after, Scalar)):
        return False
    old, new = before.name, after.name
    if new == "decimal" and old in (*INTEGERS, "decimal"):
        precision, scale = before.size or (20 if old == "bigint" else 10, 0)
        return after.size[1] >= scale and after.size[0] - after.size[1] >= precision - scale
    if old in INTEGERS and new in INTEGERS:
        return INTEGERS.index(new) > INTEGERS.index(old)
    if new == "double":
        return old in ("tinyint", "smallint", "int", "float")
    return (old, new) == ("date", "timestamp_ntz")


def has_plain_cast(before: DataType, after: DataType) -> bool:
    """Whether there is one obvious way to convert. Otherwise the spec must say how."""
    names = {before.name, after.name}
    if before.children or after.children or names & {"variant", "geography", "geometry"}:
        return False
    families = ((*NUMBERS, "boolean"), TIMES)
    return (
        before.name == "void" or bool(names & set(TEXTS)) or any(names <= set(f) for f in families)
    )


def cast(value: str, to: DataType, function: str = "CAST") -> str:
    return f"{function}({value} AS {stored(to).sql()})"


def converted(value: str, before: DataType | None, after: DataType, depth: int = 0) -> str:
    """The value as the new type. Fields go by name, and a NULL struct stays NULL.

    A value of a known type becomes NULL where it does not fit, so pair this with `lost`.
    """
    if before and stored(before) == stored(after):
        return value
    item, key = f"_item{depth}", f"_key{depth}"

    def inner(value: str, old: DataType | None, new: DataType) -> str:
        return converted(value, old, new, depth + 1)

    if isinstance(after, Struct):
        there = by_name(before.children if before else after.fields)
        fields = (
            f"{literal(f.name)}, "
            + (
                inner(f"{value}.{quote(old.name)}", before and old.type, f.type)
                if (old := counterpart(f, there))
                else cast("NULL", f.type)
            )
            for f in after.fields
        )
        return f"CASE WHEN {value} IS NOT NULL THEN named_struct({', '.join(fields)}) END"
    if isinstance(after, Array):
        element = before and before.children[0].type
        return f"transform({value}, {item} -> {inner(item, element, after.element)})"
    if isinstance(after, Map):
        for at, (function, name) in enumerate(
            (("transform_keys", key), ("transform_values", item))
        ):
            new = inner(name, before and before.children[at].type, after.children[at].type)
            value = value if new == name else f"{function}({value}, ({key}, {item}) -> {new})"
        return value
    return cast(value, after, "TRY_CAST" if before else "CAST")


def lost(value: str, before: DataType, after: DataType, depth: int = 0) -> str | None:
    """True where the value would not come back as it was. None if every value would."""
    if (
        before == after
        or before.name == "void"
        or widens(before, after)
        or relaxes_text(before, after)
    ):
        return None
    if isinstance(after, Scalar):
        return _scalar_lost(value, before, after)
    item, conditions = f"_item{depth}", []
    for old, new in zip(before.children, after.children, strict=True):
        if isinstance(after, Struct):
            conditions.append(lost(f"{value}.{quote(old.name)}", old.type, new.type, depth))
        elif condition := lost(item, old.type, new.type, depth + 1):
            conditions.append(f"exists({_items(value, old.name)}, {item} -> {condition})")
    return any_of(conditions)


def _scalar_lost(value: str, before: DataType, after: Scalar) -> str | None:
    new = cast(value, after, "TRY_CAST")
    conditions = []
    if stored(before) != stored(after):
        conditions.append(f"NOT ({cast(new, before, 'TRY_CAST')} <=> {value})")
    # The largest bigint rounds up to 2**63 as a float, and Spark casts that back to the largest.
    if before.name == "bigint" and after.name in FLOATS:
        conditions.append(f"{value} = {_LARGEST_BIGINT}")
    if before.name in FLOATS and after.name == "bigint":
        conditions.append(f"{new} <=> {_LARGEST_BIGINT}")
    if after.name in ("varchar", "char"):
        conditions.append(
            f"length({new}) {'>' if after.name == 'varchar' else '<>'} {after.size[0]}"
        )
    return any_of(conditions)


def nulled(old: str, before: DataType, new: str, after: DataType, depth: int = 0) -> str:
    """True where a value, or one inside it, becomes NULL. An item that goes counts too."""
    conditions = [f"({old} IS NOT NULL AND {new} IS NULL)"]
    there = by_name(before.children) if before.name == after.name else {}
    for field in after.children:
        if not (was := counterpart(field, there)):
            continue
        if isinstance(after, Struct):
            then, now = f"{old}.{quote(was.name)}", f"{new}.{quote(field.name)}"
            conditions.append(nulled(then, was.type, now, field.type, depth))
        else:
            then, now = f"_old{depth}", f"_new{depth}"
            inside = nulled(then, was.type, now, field.type, depth + 1)
            both = f"{_items(old, field.name)}, {_items(new, field.name)}"
            conditions.append(f"exists(zip_with({both}, ({then}, {now}) -> {inside}), _x -> _x)")
    return " OR ".join(conditions)


def _items(value: str, child: str) -> str:
    return value if child == "element" else f"map_{child}s({value})"


def any_of(conditions: Iterable[str | None]) -> str | None:
    return " OR ".join(filter(None, conditions)) or None


def unless(condition: str | None, value: str, message: str) -> str:
    """The value, or a failure of the whole statement."""
    if condition is None:
        return value
    return f"CASE WHEN {condition} THEN raise_error({literal(message)}) ELSE {value} END"
