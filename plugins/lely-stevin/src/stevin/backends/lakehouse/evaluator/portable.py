"""The CHECKs and generated columns that mean the same to `deltalake` as to Spark.

`deltalake` evaluates what the Delta log holds with DataFusion. There `1 / 2` is 0, whole numbers
wrap around, names have a case, and "a" is a name. So only the forms below go into the log. The
tests run each of them on both engines.
"""

import re
from collections.abc import Iterable
from typing import Any

from sqlglot import exp

from stevin.backends.lakehouse.evaluator.compiler import Compiler
from stevin.backends.lakehouse.evaluator.values import digits
from stevin.errors import BackendError
from stevin.model.types import FLOATS, INTEGERS, TIMES, Column, DataType, stored
from stevin.sql.conversions import widens
from stevin.sql.expressions import parse

_TOKENS = re.compile(
    r"""(?: \s | '[^'\\]*' | `[^`]+` | [A-Za-z_]\w*+ | \d{1,15}(?:\.\d{1,15})?(?![\w.])
        | <=> | [<>!=]= | <> | \|\| | -(?!-) | [<>=(),.+*%] )*+""",
    re.ASCII | re.VERBOSE,
)
#: DataFusion reads these as syntax, unless they are quoted.
_KEYWORDS = {"all", "any", "exists", "interval", "select", "some", "struct", "trim", "with"}
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul)
_DAY = r"[12]\d{3}-\d\d-\d\d"
_CASTS = {"int", "bigint", "string", "date", "decimal"}


def same_in_deltalake(
    expression: str, columns: Iterable[Column], generated_type: DataType | None = None
) -> bool:
    """Whether a CHECK, or the expression of a generated column of this type, may go in the log."""
    forms = _Forms(tuple(columns))
    try:
        kind = forms.compiler.text(expression).type
    except BackendError:
        return False
    if not _TOKENS.fullmatch(expression):
        return False
    tree = parse(expression).unnest()
    if generated_type is None or kind.name == "boolean":
        is_boolean = generated_type is None or generated_type.name == "boolean"
        return is_boolean and forms.condition(tree, is_required=generated_type is None)
    if kind == stored(generated_type) and forms.is_small_sum(tree):
        return True
    return forms.value(tree) and _holds(stored(generated_type), kind)


def _holds(wide: DataType, narrow: DataType) -> bool:
    if wide.name in INTEGERS and narrow.name in INTEGERS:
        return INTEGERS.index(wide.name) >= INTEGERS.index(narrow.name)
    if wide.name == "decimal" and narrow.name in (*INTEGERS, "decimal"):
        return digits(wide)[1] >= digits(narrow)[1]  # too many whole digits fail on both
    return wide == narrow and not wide.children and wide.name not in FLOATS


class _Forms:
    def __init__(self, columns: tuple[Column, ...]) -> None:
        self.columns, self.compiler = columns, Compiler(columns)

    def type(self, node: Any) -> DataType:
        return self.compiler.node(node).type

    def condition(self, node: Any, *, is_required: bool = False) -> bool:
        """`is_required`: a CHECK cannot hold because this part is false."""
        match node := node.unnest():
            case exp.And() | exp.Or():
                return all(self.condition(part, is_required=is_required) for part in node.flatten())
            case exp.Not():
                return self.condition(node.this)
            case exp.Is(expression=exp.Null()):
                return self.value(node.this)
            case exp.Between():
                bounds = [node.args["low"], node.args["high"]]
                return not node.args.get("symmetric") and self.comparable(node.this, bounds)
            case exp.In():
                return self.comparable(node.this, node.expressions)
            case exp.Like(expression=exp.Literal()):
                return self.is_text(node.this)
            case exp.Column():
                return self.value(node) and self.type(node).name == "boolean"
        if not isinstance(node, _COMPARISONS):
            return False
        # DataFusion puts a NaN whose sign bit is set below all numbers, and Spark puts it above.
        # A lower bound is still worth enforcing: it only refuses one more kind of NaN.
        is_lower_bound = is_required and isinstance(node, exp.GT | exp.GTE)
        is_ordered = isinstance(node, exp.LT | exp.LTE | exp.GT | exp.GTE)
        if self.type(node.left).name in FLOATS and is_ordered and not is_lower_bound:
            return False
        return self.comparable(node.left, [node.right])

    def comparable(self, left: Any, others: list[Any]) -> bool:
        if not all(map(self.value, (left, *others))):
            return False
        kind, kinds = self.type(left), [self.type(other) for other in others]
        names = {kind.name, *(other.name for other in kinds)}
        if kind.name in FLOATS:
            allowed = r"-?\d{1,7}" if kind.name == "float" else r"-?[\d.]{1,15}"
            return all(re.fullmatch(allowed, other.sql()) for other in others)
        if kind.name == "date":
            return all(other == kind or _is_day(n) for n, other in zip(others, kinds, strict=True))
        if names <= {*INTEGERS, "decimal"}:
            sizes = [_digits_there(one) for one in (kind, *kinds)]
            return max(p - s for p, s in sizes) + max(s for _, s in sizes) <= 38
        # A timestamp against a literal is left out: DataFusion fails on the year 9999 there.
        return len(names) == 1 and kind.name in ("string", "boolean", *TIMES)

    def value(self, node: Any) -> bool:
        match node := node.unnest():
            case exp.Column():
                return self.is_exact_name(node.parts)
            case exp.Literal() | exp.Boolean() | exp.Neg(this=exp.Literal(is_string=False)):
                return True
            case exp.Cast():
                return type(node) is exp.Cast and self.is_plain_cast(node)
            case exp.DPipe():
                return self.is_text(node.left) and self.is_text(node.right)
            case exp.Trim():
                return not any(map(node.args.get, ("expression", "position"))) and self.is_text(
                    node.this
                )
            case exp.Substring():
                numbers = [
                    node.args[key].sql() for key in ("start", "length") if node.args.get(key)
                ]
                is_from_start = all(re.fullmatch(r"[1-9]\d{0,5}", number) for number in numbers)
                return is_from_start and self.is_text(node.this)
            case exp.Mod():
                is_literal = bool(re.fullmatch(r"[1-9]\d*", node.right.sql()))
                return is_literal and self.value(node.left) and self.type(node).name in INTEGERS
            case exp.Anonymous():
                return self.is_plain_call(node.name.lower(), node.expressions)
        return isinstance(node, _ARITHMETIC) and self.is_exact_arithmetic(node)

    def is_text(self, node: Any) -> bool:
        return self.value(node) and self.type(node).name == "string"

    def is_exact_name(self, parts: list[Any]) -> bool:
        siblings = self.columns
        for part in parts:
            column = next((column for column in siblings if column.name == part.name), None)
            if column is None or (not part.quoted and part.name.lower() in _KEYWORDS):
                return False
            if column.type.name == "char" or getattr(column.type, "collation", None):
                return False  # Spark pads or folds these when it compares
            siblings = column.type.children
        return True

    def is_plain_call(self, name: str, arguments: list[Any]) -> bool:
        if name in ("length", "char_length", "upper", "lower"):
            return self.is_text(arguments[0])
        if name == "coalesce":
            kinds = {self.type(argument).name for argument in arguments}
            is_plain = kinds <= {*INTEGERS} or kinds in ({"string"}, {"date"}, {"boolean"})
            return is_plain and all(map(self.value, arguments))
        return False

    def is_plain_cast(self, node: Any) -> bool:
        old, new = self.type(node.this), self.type(node)
        if node.to.meta.get("text", "").partition("(")[0].strip().lower() not in _CASTS:
            return False
        if not self.value(node.this):
            return False
        if new.name == "date":
            return old.name in TIMES or _is_day(node.this)
        if new.name == "decimal" and node.find_ancestor(exp.Predicate):
            return old == new or widens(old, new)  # DataFusion drops the cast, and its overflow
        return (old.name in INTEGERS and new.name == "string") or _holds(new, old)

    def is_exact_arithmetic(self, node: Any) -> bool:
        """Of decimals, where neither engine runs out of digits."""
        if not (self.value(node.left) and self.value(node.right)):
            return False
        return self.type(node).name == "decimal" and sum(self.size_there(node)) < 38

    def size_there(self, node: Any) -> tuple[int, int]:
        """The digits before and after the point. DataFusion takes a whole literal for a bigint."""
        if not isinstance(node := node.unnest(), _ARITHMETIC):
            precision, scale = _digits_there(self.type(node), is_literal=not node.find(exp.Column))
            return precision - scale, scale
        (whole1, scale1), (whole2, scale2) = map(self.size_there, (node.left, node.right))
        if isinstance(node, exp.Mul):
            return whole1 + whole2 + 1, scale1 + scale2
        return max(whole1, whole2) + 1, max(scale1, scale2)

    def is_small_sum(self, node: Any) -> bool:
        """Such as `id * 2`. DataFusion computes a bigint, and fails if that is no int."""
        return (
            isinstance(node, _ARITHMETIC)
            and isinstance(node.left, exp.Column)
            and isinstance(node.right, exp.Literal)
            and self.value(node.left)
            and self.type(node).name == "int"
        )


def _digits_there(kind: DataType, *, is_literal: bool = True) -> tuple[int, int]:
    return (20, 0) if kind.name in INTEGERS and is_literal else digits(kind)


def _is_day(node: Any) -> bool:
    return bool(node.is_string and re.fullmatch(_DAY, node.name))
