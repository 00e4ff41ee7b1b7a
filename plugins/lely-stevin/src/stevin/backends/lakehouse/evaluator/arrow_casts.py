"""Casts of whole Arrow arrays. Each gives NULL for a value that it is not sure of.

A cast may also raise ArrowInvalid, or return None, to leave the whole array to the row evaluator.
"""

from datetime import date, datetime
from functools import lru_cache
from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from stevin.backends.lakehouse.evaluator.values import Unsupported, digits
from stevin.model.types import FLOATS, INTEGERS, TEXTS, TIMES, Array, DataType, Map, Struct

_SCALARS = {
    **dict(zip(INTEGERS, (pa.int8(), pa.int16(), pa.int32(), pa.int64()), strict=True)),
    **dict.fromkeys(TEXTS, pa.string()),
    "float": pa.float32(),
    "double": pa.float64(),
    "boolean": pa.bool_(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamp_ntz": pa.timestamp("us"),
    "void": pa.null(),
    "variant": pa.struct([("value", pa.binary()), ("metadata", pa.binary())]),
}
_DAY = r"[1-9]\d{3}-\d\d-\d\d"
_HALF_UP = "half_towards_infinity"


@lru_cache(maxsize=1024)
def arrow_type(kind: DataType) -> Any:
    if isinstance(kind, Struct):
        return pa.struct([(field.name, arrow_type(field.type)) for field in kind.fields])
    if isinstance(kind, Array):
        return pa.list_(arrow_type(kind.element))
    if isinstance(kind, Map):
        # The keys of `map()` are void, which Arrow does not allow.
        key = pa.string() if kind.key.name == "void" else arrow_type(kind.key)
        return pa.map_(key, arrow_type(kind.value))
    if kind.name == "decimal":
        return pa.decimal128(*digits(kind))
    if kind.name not in _SCALARS:
        raise Unsupported(f"a value of type {kind!r}")
    return _SCALARS[kind.name]


def only(values: Any, sure: Any) -> Any:
    """The values, with NULL where `sure` is false."""
    return pc.if_else(sure, values, None) if sure.false_count else values


def cast(values: Any, old: DataType, new: DataType) -> Any:
    if old == new:
        return values
    to = arrow_type(new)
    if pa.types.is_nested(to):
        return None
    if old.name == "void":
        return pa.nulls(len(values), to)
    if old.name == "string":
        return _from_text(values, new)
    if new.name == "string":
        return _to_text(values, old)
    if old.name in TIMES:
        return in_python_years(values).cast(to)
    if old.name == "boolean":
        return cast_integers(values.cast(pa.int8()), new)
    if old.name in INTEGERS:
        return cast_integers(values, new)
    return _from_floats(values, new) if old.name in FLOATS else cast_decimals(values, new)


def cast_integers(values: Any, new: DataType) -> Any:
    if new.name == "decimal":
        return values.cast(pa.decimal128(19, 0)).cast(arrow_type(new))
    if new.name in INTEGERS:
        narrowed = values.cast(arrow_type(new), safe=False)
        return only(narrowed, pc.equal(narrowed, values))
    return values.cast(arrow_type(new), safe=False)


def cast_decimals(values: Any, new: DataType) -> Any:
    precision, scale = values.type.precision, values.type.scale
    if new.name == "decimal":
        if scale > digits(new)[1]:
            # Arrow rounds within the type, so 9.99 needs room to become 10.0.
            wider = values.cast(wide_decimal(precision + 1, scale))
            values = pc.round(wider, digits(new)[1], _HALF_UP)
        return values.cast(arrow_type(new))
    if new.name in INTEGERS:
        # Spark goes through a double, which can round a long fraction up to a whole number.
        whole = pc.trunc(values) if precision <= 15 else only(values, _is_whole(values))
        return cast_integers(whole.cast(pa.int64()), new)
    if new.name == "double" and scale <= 22:
        # Both are exact as doubles, so the one rounding is that of the division.
        unscaled = values.view(pa.decimal128(precision, 0)).cast(pa.int64()).cast(pa.float64())
        return pc.divide(unscaled, 10.0**scale)
    return None


def wide_decimal(precision: int, scale: int) -> Any:
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def _is_whole(values: Any) -> Any:
    return pc.equal(pc.trunc(values), values)


def _from_floats(values: Any, new: DataType) -> Any:
    doubles = values.cast(pa.float64())
    if new.name in INTEGERS:
        fitting = only(doubles, pc.less(pc.abs(doubles), 2.0**63))
        return cast_integers(fitting.cast(pa.int64(), safe=False), new)
    if new.name == "decimal":
        if (units := rounded_units(doubles, scale := digits(new)[1])) is None:
            return None
        unscaled = units.cast(pa.int64()).cast(pa.decimal128(38, 0))
        return unscaled.view(pa.decimal128(38, scale)).cast(arrow_type(new))
    return doubles.cast(arrow_type(new), safe=False)


def rounded_units(doubles: Any, scale: int) -> Any:
    """Each double times 10**scale, to the nearest whole number.

    Spark rounds the printed digits. That is the same, except near a tie or beyond 13 digits.
    """
    if not 0 <= scale <= 22:
        return None
    scaled = pc.multiply(doubles, 10.0**scale)
    units = pc.floor(pc.add(scaled, 0.5))
    is_clear = pc.less(pc.abs(pc.subtract(scaled, units)), 0.49)
    return only(units, pc.and_(is_clear, pc.less(pc.abs(units), 1e13)))


def _from_text(texts: Any, new: DataType) -> Any:
    if new.name in INTEGERS:
        # Arrow also reads 0x1F. Telling digits from the rest is much faster than a pattern.
        if pc.ascii_is_decimal(texts).false_count:
            texts = _matching(texts, r"-?\d{1,19}")
        return cast_integers(texts.cast(pa.int64()), new)
    if new.name == "decimal":
        return _text_to_decimal(texts, new)
    patterns = {
        "double": r"-?\d{1,30}(\.\d{1,30})?",
        "boolean": "true|false|1|0",
        "date": _DAY,
        "timestamp": _DAY + r"([ T]\d\d:\d\d:[0-5]\d(\.\d{1,6})?)?",
    }
    pattern = patterns.get(new.name.removesuffix("_ntz"))
    return pattern and _matching(texts, pattern).cast(arrow_type(new))


def _text_to_decimal(texts: Any, new: DataType) -> Any:
    precision, scale = digits(new)
    fraction = rf"(\.\d{{1,{scale}}})?" if scale else ""
    whole = rf"\d{{1,{precision - scale}}}" if precision > scale else "0"
    return _matching(texts, f"-?{whole}{fraction}").cast(arrow_type(new))


def _matching(texts: Any, pattern: str) -> Any:
    return only(texts, pc.match_substring_regex(texts, rf"\A(?:{pattern})\z"))


def _to_text(values: Any, old: DataType) -> Any:
    if old.name in (*INTEGERS, "boolean"):
        return values.cast(pa.string())
    if old.name == "decimal":
        texts = values.cast(pa.string())
        # With more than six places, Arrow writes a small number with an exponent.
        return texts if digits(old)[1] <= 6 else _matching(texts, r"[-\d.]+")
    if old.name == "double":
        size = pc.abs(values)
        is_plain = pc.and_(pc.greater_equal(size, 0.001), pc.less(size, 1e7))
        texts = only(values, pc.or_(is_plain, pc.equal(size, 0))).cast(pa.string())
        return pc.binary_join_element_wise(texts, pc.if_else(_is_whole(values), ".0", ""), "")
    if old.name in TIMES:
        texts = in_python_years(values).cast(pa.string())
        return texts if old.name == "date" else pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    return None


def in_python_years(values: Any) -> Any:
    limits = date if pa.types.is_date(values.type) else datetime
    first, last = (pa.scalar(limit, values.type) for limit in (limits.min, limits.max))
    return only(values, pc.and_(pc.greater_equal(values, first), pc.less_equal(values, last)))
