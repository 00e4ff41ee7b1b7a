"""Numbers and types, as they are written."""

import math
import re
from decimal import Decimal
from typing import Any

from sqlglot import exp

from stevin.backends.lakehouse.evaluator.casts import cast, converter
from stevin.backends.lakehouse.evaluator.values import (
    BIGINT,
    DOUBLE,
    INT,
    Typed,
    Unsupported,
    constant,
)
from stevin.model.parsing import parse_type
from stevin.model.types import STRING, Column, DataType, Scalar, walk

_NUMBER = re.compile(r"(-?[\d.]+(?:E[+-]?\d+)?)(Y|S|L|F|D|BD)?")
_SUFFIXES = {"Y": "tinyint", "S": "smallint", "L": "bigint", "F": "float", "D": "double"}


def cast_as(node: Any, value: Typed) -> Typed:
    """The value with this node's cast."""
    to = parse_type(node.to.meta.get("text", ""))
    has_collation = any(getattr(part.type, "collation", None) for _, part in walk([Column("", to)]))
    if has_collation or node.args.get("default") or node.args.get("format"):
        raise Unsupported(node.sql("databricks")[:80])
    return cast(value, to, lenient=isinstance(node, exp.TryCast))


def number(node: Any, sign: str = "") -> Typed | None:
    """None if the node is no number. A minus belongs to it: `-1::string` is the text -1."""
    match node:
        case exp.Neg() if not sign:
            return number(node.this, "-")
        case exp.Literal(is_string=False):
            return _number(sign + node.name)
        case exp.Cast(this=exp.Literal()) if "text" not in node.to.meta:
            return _number(f"{sign}{node.this.name}BD")
        case exp.Cast() if re.match(r"[\d.]", node.to.meta.get("text", "")):
            return _number(sign + node.to.meta["text"])
        case exp.Cast() if sign and node.to.meta.get("follows", "").endswith("::"):
            value = number(node.this, sign)
            return value and cast_as(node, value)
    return None


def _number(text: str) -> Typed:
    try:
        if not (match := _NUMBER.fullmatch(text.upper())):
            raise ValueError
        kind = _type_of(*match.groups())
        value = converter(STRING, kind)(match[1])
        # Spark refuses a literal that is too large or too small for a double.
        if isinstance(value, float) and (math.isinf(value) or (not value and Decimal(match[1]))):
            raise ValueError
    except (ValueError, ArithmeticError):
        raise Unsupported(f"the number {text[:80]}") from None
    return constant(kind, value)


def _type_of(digits: str, suffix: str | None) -> DataType:
    if suffix in _SUFFIXES:
        return Scalar(_SUFFIXES[suffix])
    if "E" in digits and not suffix:
        return DOUBLE
    if "." not in digits and not suffix and -(2**63) <= int(digits) < 2**63:
        return INT if -(2**31) <= int(digits) < 2**31 else BIGINT
    scale = len(digits.partition(".")[2])
    precision = max(len(Decimal(digits).as_tuple().digits), scale)
    if "E" in digits or precision > 38:
        raise ValueError
    return Scalar("decimal", precision, scale)
