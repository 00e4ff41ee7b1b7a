"""An expression's values for an Arrow batch.

Arrow's kernels compute each value on which they are sure to agree with Spark. The other rows are
doubtful, and go through the row evaluator. So only the row evaluator ever fails, and only for a row
that reaches the failing part: `CASE WHEN n <> 0 THEN 1 / n END` never divides by zero.
"""

from collections.abc import Collection, Hashable, Iterable
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from stevin.backends.lakehouse.evaluator.arrow_casts import arrow_type
from stevin.backends.lakehouse.evaluator.arrow_kernels import KERNELS
from stevin.backends.lakehouse.evaluator.casts import FAR_DATE
from stevin.backends.lakehouse.evaluator.values import Row, Typed, Unsupported
from stevin.errors import BackendError

_OFTEN_REPEATED = (pa.string(), pa.date32(), pa.int32(), pa.int64())


def evaluate(expression: Typed, batch: Any) -> Any:
    """One value for each row of the batch. Timestamps are in UTC, without a zone."""
    whole = _Batch(batch)
    values, doubtful = whole.partial(expression)
    if doubtful is None or not doubtful.true_count:
        return values
    needed = {name: _plain(whole.columns[name]).filter(doubtful) for name in expression.columns()}
    settled = _row_by_row(expression, needed, doubtful.true_count)
    if len(settled) == len(values):
        return settled
    # The doubtful rows sort last, where their values are.
    places = pc.sort_indices(pc.sort_indices(doubtful))
    return pa.concat_arrays([values.filter(pc.invert(doubtful)), settled]).take(places)


def _row_by_row(expression: Typed, columns: dict[str, Any], size: int) -> Any:
    def of(rows: list[Row]) -> Any:
        return pa.array(list(map(expression.of, rows)), arrow_type(expression.type))

    if not columns:
        return pa.repeat(of([{}])[0], size) if expression.is_repeatable() else of([{}] * size)
    (name, array), *others = columns.items()
    if others or array.type not in _OFTEN_REPEATED or not expression.is_repeatable():
        return of(as_rows(pa.record_batch(columns)))
    # A column of dates or codes has few distinct values, and each is evaluated once.
    encoded = array.dictionary_encode(null_encoding="encode")
    return of(as_rows(pa.record_batch({name: encoded.dictionary}))).take(encoded.indices)


def as_rows(batch: Any, names: Collection[str] | None = None) -> list[Row]:
    """The batch as the row evaluator takes it. `names`, in lower case, selects columns."""
    arrays = {
        name.lower(): array
        for name, array in zip(batch.schema.names, batch.columns, strict=True)
        if names is None or name.lower() in names
    }
    try:
        columns = [_plain(array).to_pylist() for array in arrays.values()]
    except OverflowError:
        raise Unsupported(FAR_DATE) from None
    if not columns:
        return [{} for _ in range(batch.num_rows)]
    return [dict(zip(arrays, row, strict=True)) for row in zip(*columns, strict=True)]


def _plain(array: Any) -> Any:
    kind = _plain_type(array.type)
    return array if kind == array.type else array.cast(kind)


def _plain_type(kind: Any) -> Any:
    """Without the time zones and views that a scan gives."""
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _plain_type(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type), _plain_type(kind.item_type))
    if pa.types.is_list(kind):
        return pa.list_(_plain_type(kind.value_type))
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us")
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


class _Partial(NamedTuple):
    #: Meaningless in the doubtful rows.
    values: Any
    #: A mask without NULLs. None if no row is doubtful.
    doubtful: Any = None


class _Batch:
    """Computes each distinct part of an expression once. A checked cast repeats its parts."""

    def __init__(self, batch: Any) -> None:
        self.size = batch.num_rows
        self.columns = dict(zip(map(str.lower, batch.schema.names), batch.columns, strict=True))
        self.known: dict[Hashable, _Partial] = {}

    def partial(self, node: Typed) -> _Partial:
        key = _structure(node)
        if key not in self.known:
            try:
                result = self.computed(node)
            except (pa.ArrowInvalid, BackendError):  # in some row, which may never get this far
                result = None
            self.known[key] = result or _Partial(
                pa.nulls(self.size, arrow_type(node.type)), pa.repeat(True, self.size)
            )
        return self.known[key]

    def computed(self, node: Typed) -> _Partial | None:
        if node.operator == "column":
            (name,) = node.reads
            return _Partial(_plain(self.columns[name]))
        if _is_constant(node):
            return _Partial(pa.repeat(pa.scalar(node.of({}), arrow_type(node.type)), self.size))
        if node.operator in ("case", "coalesce"):
            return self.chosen(node)
        if node.operator in ("transform", "transform_values", "exists"):
            return self.over_items(node)
        if not (kernel := KERNELS.get(node.operator)):
            return None
        operands = [self.partial(operand) for operand in node.operands]
        arrays = [operand.values for operand in operands]
        if (values := kernel(node, *arrays)) is None:
            return None
        masks = [operand.doubtful for operand in operands]
        return _Partial(values, _any([*masks, _left_open(node, values, arrays)]))

    def chosen(self, node: Typed) -> _Partial:
        """CASE and coalesce. A branch makes doubtful only the rows that reach it."""
        *parts, result = (self.partial(operand) for operand in node.operands)
        if node.operator == "case":
            branches = list(zip(parts[::2], parts[1::2], strict=True))
        else:
            branches = [(_Partial(part.values.is_valid(), part.doubtful), part) for part in parts]
        for test, branch in reversed(branches):
            taken = test.values.fill_null(False)
            if taken.true_count:
                doubtful = pc.if_else(taken, _mask(branch.doubtful), _mask(result.doubtful))
                result = _Partial(pc.if_else(taken, branch.values, result.values), doubtful)
            result = _Partial(result.values, _any([test.doubtful, result.doubtful]))
        return result

    def over_items(self, node: Typed) -> _Partial | None:
        """A lambda that reads only its parameters, on the items of all rows at once."""
        source, function = node.operands
        if function.columns():
            return None
        collections, doubtful = self.partial(source)
        is_map = pa.types.is_map(collections.type)
        if is_map:
            collections = collections.view(pa.list_(collections.type.field(0)))
        items, lengths = collections.flatten(), collections.value_lengths().fill_null(0)
        arguments = items.flatten() if is_map else [items]
        (body,) = function.operands
        results = evaluate(body, pa.record_batch(arguments, list(function.parameters)))
        if node.operator == "exists":  # only "none does" is settled here, as in a check for losses
            if results.type != pa.bool_() or results.false_count < len(results):
                return None
            return _Partial(pc.if_else(collections.is_valid(), False, None), doubtful)
        offsets = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(lengths)])
        is_null = collections.is_null()
        if is_map:
            return _Partial(
                pa.MapArray.from_arrays(offsets, arguments[0], results, mask=is_null), doubtful
            )
        return _Partial(pa.ListArray.from_arrays(offsets, results, mask=is_null), doubtful)


def _left_open(node: Typed, values: Any, operands: list[Any]) -> Any:
    """The rows where a kernel gave NULL to say that it is not sure."""
    if not values.null_count or node.operator in ("and", "or", "field"):
        return None
    if node.operator == "<=>":
        return values.is_null()
    if values.null_count == max(operand.null_count for operand in operands):
        return None
    return reduce(pc.and_, (operand.is_valid() for operand in operands), values.is_null())


def _any(masks: Iterable[Any]) -> Any:
    present = [mask for mask in masks if mask is not None and mask.true_count]
    return reduce(pc.or_, present) if present else None


def _mask(doubtful: Any) -> Any:
    return False if doubtful is None else doubtful


def _is_constant(node: Typed) -> bool:
    return node.is_literal or (node.operator == "cast" and _is_constant(node.operands[0]))


@lru_cache(maxsize=4096)
def _structure(node: Typed) -> Hashable:
    """Equal for parts that Arrow computes alike."""
    if _is_constant(node) or node.operator not in (*KERNELS, "column", "case", "coalesce"):
        return (node.type, repr(node.of({}))) if node.is_literal else node
    column = node.reads if node.operator == "column" else None
    return (node.operator, node.type, column, *map(_structure, node.operands))
