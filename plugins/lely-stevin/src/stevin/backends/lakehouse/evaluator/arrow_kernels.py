"""Operators and functions on whole Arrow arrays, by `Typed.operator`.

A kernel takes the compiled node, and an array for each operand. It gives NULL for a value that it
is not sure of. It may also raise ArrowInvalid, or return None, to leave every row in doubt.
"""

from collections.abc import Callable
from decimal import Decimal
from functools import partial, reduce
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from stevin.backends.lakehouse.evaluator import arrow_casts
from stevin.backends.lakehouse.evaluator.arrow_casts import arrow_type, only
from stevin.backends.lakehouse.evaluator.numbers import NEGATED_DIGITS
from stevin.backends.lakehouse.evaluator.values import Typed, digits
from stevin.model.types import FLOATS, INTEGERS

_CHECKED = {"+": pc.add_checked, "-": pc.subtract_checked, "*": pc.multiply_checked}
_TESTS = {
    "=": pc.equal,
    "<>": pc.not_equal,
    "<": pc.less,
    "<=": pc.less_equal,
    ">": pc.greater,
    ">=": pc.greater_equal,
}
_MOST_DECIMAL_DIGITS = 75


def _arithmetic(node: Typed, left: Any, right: Any) -> Any:
    sign = node.operator
    if sign in ("/", "%", "div"):
        right = only(right, pc.not_equal(right, pa.scalar(0, right.type)))
    if any(pa.types.is_decimal(side.type) for side in (left, right)):
        return _decimal_arithmetic(node, left, right)
    if sign in _CHECKED:
        return _CHECKED[sign](left, right)
    if sign == "/":
        return pc.divide(left, right)
    if node.type.name not in INTEGERS:
        return None
    quotient = pc.divide_checked(left, right)
    if sign == "div":
        return quotient.cast(pa.int64())
    return pc.subtract(left, pc.multiply(quotient, right))


def _decimal_arithmetic(node: Typed, left: Any, right: Any) -> Any:
    """Exactly, in a type that is wide enough, and then rounded to Spark's type."""
    if node.operator in ("%", "div"):
        return None
    (p1, s1), (p2, s2) = (digits(operand.type) for operand in node.operands)
    if node.operator == "/":
        # Arrow cuts a quotient off at s1 + p2 - s2 + 1 places. Rounding needs one to spare.
        extra = max(0, digits(node.type)[1] - (s1 + p2 - s2))
        p1, s1 = p1 + extra, s1 + extra
    room = p1 + p2 + 5
    if room > _MOST_DECIMAL_DIGITS:
        return None
    wide = pa.decimal128 if room < 38 else pa.decimal256
    compute = _CHECKED.get(node.operator, pc.divide)
    exact = compute(_as_decimal(left, wide(p1, s1)), _as_decimal(right, wide(p2, s2)))
    return arrow_casts.cast_decimals(exact, node.type)


def _as_decimal(values: Any, kind: Any) -> Any:
    is_integer = pa.types.is_integer(values.type)
    return (values.cast(pa.decimal128(19, 0)) if is_integer else values).cast(kind)


def _signed(function: Any, node: Typed, values: Any) -> Any:
    if node.type.name == "decimal" and digits(node.type)[0] > NEGATED_DIGITS:
        limit = pa.scalar(Decimal(f"1e{NEGATED_DIGITS - digits(node.type)[1]}"), values.type)
        values = only(values, pc.less(pc.abs(values), limit))
    return function(values)


def _round(node: Typed, values: Any, *places: Any) -> Any:
    if node.type.name != "double":
        return None
    scale = node.operands[1].of({})
    units = arrow_casts.rounded_units(values, scale)
    return None if units is None else pc.divide(units, 10.0**scale)


def _compared(test: Any, node: Typed, left: Any, right: Any) -> Any:
    kind = node.operands[0].type.name
    if kind in ("void", "variant"):
        return None
    if kind in FLOATS:  # to Spark, NaN equals itself and is larger than all else
        return only(test(left, right), pc.invert(pc.or_(pc.is_nan(left), pc.is_nan(right))))
    return test(left, right)


def _null_safe_equal(node: Typed, left: Any, right: Any) -> Any:
    equal = _compared(pc.equal, node, left, right)
    if equal is None or not (left.null_count or right.null_count):
        return equal
    both_present = pc.and_(left.is_valid(), right.is_valid())
    return pc.if_else(both_present, equal, pc.and_(left.is_null(), right.is_null()))


def _with_literals(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel of one array, and of other arguments that must be literals."""

    def kernel(node: Typed, values: Any, *others: Any) -> Any:
        if not all(operand.is_literal for operand in node.operands[1:]):
            return None
        arguments = [operand.of({}) for operand in node.operands[1:]]
        return function(values, *arguments)

    return kernel


def _substring(texts: Any, position: int, length: int = 2**31 - 1) -> Any:
    length = max(length, 0)
    if position >= 0:
        start = max(position - 1, 0)
        return pc.utf8_slice_codeunits(texts, start, start + length)
    # Spark counts the length from before the start of a text that is too short.
    long_enough = only(texts, pc.greater_equal(pc.utf8_length(texts), -position))
    return pc.utf8_slice_codeunits(pc.utf8_slice_codeunits(long_enough, position), 0, length)


def _right(texts: Any, length: int) -> Any:
    return pc.utf8_slice_codeunits(texts, -length) if length > 0 else None


def _replace(texts: Any, old: str, new: str = "") -> Any:
    return pc.replace_substring(texts, old, new) if old else texts


def _trim(trim: Any, node: Typed, *texts: Any) -> Any:
    return trim(texts[0], " ") if len(texts) == 1 else None


def _ascii_only(function: Any, node: Typed, texts: Any) -> Any:
    return function(only(texts, pc.string_is_ascii(texts)))


def _date_part(part: Any, node: Typed, days: Any) -> Any:
    return part(arrow_casts.in_python_years(days)).cast(pa.int32())


KERNELS: dict[str, Callable[..., Any]] = {
    "cast": lambda node, values: arrow_casts.cast(values, node.operands[0].type, node.type),
    "field": _with_literals(lambda structs, name: pc.struct_field(structs, [name])),
    "named_struct": lambda node, *fields: pa.StructArray.from_arrays(
        fields, fields=list(arrow_type(node.type))
    ),
    # Conditions
    **{sign: partial(_compared, test) for sign, test in _TESTS.items()},
    "<=>": _null_safe_equal,
    "and": lambda node, *tests: reduce(pc.and_kleene, tests),
    "or": lambda node, *tests: reduce(pc.or_kleene, tests),
    "not": lambda node, test: pc.invert(test),
    "isnull": lambda node, values: values.is_null(),
    "isnotnull": lambda node, values: values.is_valid(),
    # Numbers
    **dict.fromkeys(("+", "-", "*", "/", "%", "div"), _arithmetic),
    "abs": partial(_signed, pc.abs_checked),
    "negative": partial(_signed, pc.negate_checked),
    "round": _round,
    # Text
    "concat": lambda node, *texts: pc.binary_join_element_wise(*texts, "") if texts else None,
    "substring": _with_literals(_substring),
    "left": _with_literals(lambda texts, length: _substring(texts, 1, length)),
    "right": _with_literals(_right),
    "replace": _with_literals(_replace),
    "contains": _with_literals(pc.match_substring),
    "startswith": _with_literals(pc.starts_with),
    "endswith": _with_literals(pc.ends_with),
    "length": lambda node, texts: pc.utf8_length(texts),
    "trim": partial(_trim, pc.ascii_trim),
    "ltrim": partial(_trim, pc.ascii_ltrim),
    "rtrim": partial(_trim, pc.ascii_rtrim),
    "upper": partial(_ascii_only, pc.ascii_upper),
    "lower": partial(_ascii_only, pc.ascii_lower),
    # Dates
    "year": partial(_date_part, pc.year),
    "month": partial(_date_part, pc.month),
    "day": partial(_date_part, pc.day),
}
