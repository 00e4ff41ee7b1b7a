"""Storing the result of a spec's expression in a column, without losing any of it on the way."""

from typing import NamedTuple

from stevin.model.plans import Guard
from stevin.model.types import VOID, Column, DataType, Struct, by_name, counterpart
from stevin.planning.questions import Inquiry, Unanswerable
from stevin.planning.row_image import RowImage
from stevin.sql import conversions


class Result(NamedTuple):
    #: The expression's result as the column's type.
    value: str
    #: True where that cast changes the result. None if it never does.
    cast_loss: str | None = None
    #: Why it cannot be stored at all.
    refusal: str | None = None


def stored_result(expression: str, column: Column, row: RowImage, inquiry: Inquiry) -> Result:
    text, result = f"({expression})", inquiry.type_of(row.value(expression))
    unchecked = conversions.converted(text, None, column.type)
    if result is None:
        return Result(unchecked)
    if isinstance(result, Unanswerable):
        return Result(unchecked, refusal=f"the value of {column.name} is not valid: {result.why}")
    if result == VOID:
        return Result(conversions.cast(text, column.type))
    if not (aligned := _aligned(result, column.type)):
        refusal = (
            f"{expression} is of type {result!r}, and there is no one way to store all of that "
            f"as {column.type!r}. Make the expression give that type."
        )
        return Result(unchecked, refusal=refusal)
    value = conversions.converted(text, result, column.type)
    return Result(value, conversions.lost(text, aligned, column.type))


def _aligned(result: DataType, target: DataType) -> DataType | None:
    """The result's type with its fields in the target's order. None if it does not fit."""
    if result in (VOID, target):
        return result
    if not (result.children and result.name == target.name):
        fits = result.name == target.name or conversions.has_plain_cast(result, target)
        return result if fits else None
    left, children = by_name(result.children), []
    for wanted in target.children:
        given = counterpart(wanted, left)
        if given is None:
            children.append(Column(wanted.name, VOID))
        elif inner := _aligned(left.pop(given.name.lower()).type, wanted.type):
            children.append(Column(given.name, inner))
        else:
            return None
    return None if isinstance(result, Struct) and left else result.holding(children)


def cast_guard(condition: str, column: Column) -> Guard:
    return Guard(
        condition,
        f"would have their new value of {column.name} changed by its cast to {column.type!r}",
        "Say in the expression what is meant, such as with round() or a cast.",
    )
