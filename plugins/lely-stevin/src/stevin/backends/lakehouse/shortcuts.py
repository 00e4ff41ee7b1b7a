"""The usual checks and conversions on a whole batch, where Arrow is sure to agree with Spark.

That is tests for NULL, and casts among whole numbers and their text in which every value comes back
as it was. Anything else is left to `sql/`, row by row.
"""

from typing import Any

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]
from sqlglot import exp

from stevin.sql.expressions import parse

_TYPES = {
    "TINYINT": pa.int8(),
    "SMALLINT": pa.int16(),
    "INT": pa.int32(),
    "BIGINT": pa.int64(),
    "STRING": pa.string(),
}


class _Unsure(Exception):
    pass


def whole_batch(expression: str, batch: Any) -> Any:
    """The expression's array, or None."""
    try:
        return _array(parse(expression), batch)
    except (_Unsure, pa.ArrowException):
        return None


def _array(node: Any, batch: Any) -> Any:
    match node:
        case exp.Paren():
            return _array(node.this, batch)
        case exp.Column() if not node.table and node.name in batch.schema.names:
            return batch.column(node.name)
        case exp.Not():
            return pc.invert(_array(node.this, batch))
        case exp.Is(expression=exp.Null()) if not node.args.get("negate"):
            return _array(node.this, batch).is_null()
        case exp.NullSafeEQ():
            left, right = (_plain(_array(side, batch)) for side in (node.left, node.right))
            if left.type == right.type and left.equals(right):
                return pa.repeat(True, len(left))
        case exp.Cast() if (to := _TYPES.get(node.to.sql("databricks"))) is not None:
            old = _plain(_array(node.this, batch))
            if (new := old.cast(to)).cast(old.type).equals(old):
                return new
        case exp.Case(this=None) if node.args.get("default"):
            if not any(_array(branch.this, batch).true_count for branch in node.args["ifs"]):
                return _default(node, batch)
    raise _Unsure


def _default(case: Any, batch: Any) -> Any:
    """Only where no other branch can widen its type."""
    if not all(branch.args["true"].name.lower() == "raise_error" for branch in case.args["ifs"]):
        raise _Unsure
    return _array(case.args["default"], batch)


def _plain(array: Any) -> Any:
    array = array.cast(pa.string()) if pa.types.is_string_view(array.type) else array
    if array.type not in _TYPES.values():
        raise _Unsure
    return array
