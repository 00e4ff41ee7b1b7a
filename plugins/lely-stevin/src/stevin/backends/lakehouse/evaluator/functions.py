"""The functions that give Spark's result here."""

import hashlib
import inspect
import math
import operator
import re
import uuid
from collections.abc import Callable
from datetime import UTC, date, datetime
from functools import partial
from itertools import chain
from typing import Any, NoReturn

from stevin.backends.lakehouse.evaluator import numbers, patterns, times
from stevin.backends.lakehouse.evaluator.casts import cast, has_distinct_keys, implicitly
from stevin.backends.lakehouse.evaluator.operators import alike, compared, sort_key, truth
from stevin.backends.lakehouse.evaluator.values import (
    BIGINT,
    DATE,
    INT,
    TIMESTAMP,
    BadValue,
    Row,
    Typed,
    Unsupported,
    WrongArguments,
    constant,
    literal_of,
    strict,
)
from stevin.model.types import (
    BOOLEAN,
    FLOATS,
    INTEGERS,
    STRING,
    TIMES,
    VOID,
    Array,
    Column,
    DataType,
    Map,
    Scalar,
    Struct,
    folded,
)

Builder = Callable[..., Typed]
#: Letters that gained another case after Unicode 14, which Python 3.11 has.
_NEWLY_CASED = re.compile(
    "[\u019b\u0264\u1c89\u1c8a\ua7cb-\ua7dc\U00010d50-\U00010d85\U00016ea0-\U00016ed3]"
)


def _plain(
    result: DataType, function: Callable[..., Any], *parameters: DataType, optional: int = 0
) -> Builder:
    def guarded(*values: Any) -> Any:
        try:
            return function(*values)
        except (ValueError, OverflowError):
            raise BadValue(f"a function cannot make a {result!r} from one of the values") from None

    def build(*arguments: Typed) -> Typed:
        if not len(parameters) - optional <= len(arguments) <= len(parameters):
            raise WrongArguments
        return strict(result, guarded, *map(implicitly, arguments, parameters))

    return build


def case(branches: list[tuple[Typed, Typed]], otherwise: Typed) -> Typed:
    if any(test.type == VOID for test, _ in branches):
        raise Unsupported("NULL as a condition")
    *results, default = alike(*(result for _, result in branches), otherwise)
    tests = [
        (truth(test).of, result.of) for (test, _), result in zip(branches, results, strict=True)
    ]

    def of(row: Row) -> Any:
        for test, result in tests:
            if test(row):
                return result(row)
        return default.of(row)

    pairs = zip((truth(test) for test, _ in branches), results, strict=True)
    return Typed(default.type, of, "case", (*chain(*pairs), default))


def _coalesce(first: Typed, *rest: Typed) -> Typed:
    values = alike(first, *rest)

    def of(row: Row) -> Any:
        return next((result for value in values if (result := value.of(row)) is not None), None)

    return Typed(values[0].type, of, "coalesce", tuple(values))


def _extreme(pick: Callable[..., Any], first: Typed, second: Typed, *rest: Typed) -> Typed:
    names = {value.type.name for value in (first, second, *rest)} - {"void"}
    if "string" in names and len(names) > 1:
        raise WrongArguments
    values = alike(first, second, *rest)
    key = sort_key(values[0].type)
    return Typed(values[0].type, lambda row: pick(_present(values, row), key=key, default=None))


def _present(values: list[Typed], row: Row) -> list[Any]:
    return [result for value in values if (result := value.of(row)) is not None]


def concat(*values: Typed) -> Typed:
    texts = [implicitly(value, STRING) for value in values]

    def of(row: Row) -> str | None:
        parts = _present(texts, row)  # Spark evaluates them all, also after a NULL
        return "".join(parts) if len(parts) == len(texts) else None

    return Typed(STRING, of, "concat", tuple(texts))


def _concat_ws(separator: Typed, *values: Typed) -> Typed:
    glue, texts = implicitly(separator, STRING), [implicitly(value, STRING) for value in values]

    def of(row: Row) -> str | None:
        between, parts = glue.of(row), _present(texts, row)
        return None if between is None else between.join(parts)

    return Typed(STRING, of)


def _substring(text: str, position: int, length: int = 2**31 - 1) -> str:
    start = position - 1 if position > 0 else len(text) + position if position else 0
    return text[max(start, 0) : max(start + length, 0)]


def _cased(change: Callable[[str], str], text: str) -> str:
    if _NEWLY_CASED.search(text):
        raise Unsupported("the case of a letter that depends on the version of Unicode")
    return change(text)


def _days_later(sign: int, day: Typed, days: Typed) -> Typed:
    if days.type == BIGINT:
        raise WrongArguments
    return _plain(DATE, lambda start, n: times.add_days(start, sign * n), DATE, INT)(day, days)


def _padded(left: bool, text: str, length: int, pad: str = " ") -> str:
    fill = (pad * length)[: max(length - len(text), 0)]
    return (fill + text if left else text + fill)[: max(length, 0)]


def _split_part(text: str, separator: str, index: int) -> str:
    if not index:
        raise ValueError
    parts = text.split(separator) if separator else [text]
    return parts[index - (index > 0)] if abs(index) <= len(parts) else ""


def _to_time(kind: DataType, lenient: bool, value: Typed, pattern: Typed | None = None) -> Typed:
    if pattern is None:
        return cast(value, kind, lenient=lenient)
    text = literal_of(pattern)
    if value.type.name in TIMES:
        return cast(value, kind, lenient=lenient)
    if value.type.name not in ("string", "void"):
        raise WrongArguments
    parse = times.parser(text, zoned=kind.name != "timestamp_ntz")

    def read(written: str) -> date | None:
        try:
            return parse(written).date() if kind == DATE else parse(written)
        except ValueError:
            if lenient:
                return None
            raise BadValue(f"a value does not match the pattern '{text}'") from None

    return strict(kind, read, implicitly(value, STRING))


def _named_struct(*pairs: Typed) -> Typed:
    if not pairs or len(pairs) % 2:
        raise WrongArguments
    fields = dict(zip(map(literal_of, pairs[::2]), pairs[1::2], strict=True))
    if 2 * len(set(folded(fields))) < len(pairs):
        raise Unsupported("named_struct with a name twice")
    kind = Struct(Column(name, value.type) for name, value in fields.items())

    def of(row: Row) -> dict[str, Any]:
        return {name: value.of(row) for name, value in fields.items()}

    return Typed(kind, of, operands=tuple(fields.values()))


def _array(*items: Typed) -> Typed:
    values = alike(*items)
    return Typed(Array(values[0].type if values else VOID), lambda row: [v.of(row) for v in values])


def checked_map(pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    if any(key is None for key, _ in pairs) or not has_distinct_keys(pairs):
        raise BadValue("a map would have a NULL key, or a key twice")
    return pairs


def _map(*pairs: Typed) -> Typed:
    if len(pairs) % 2:
        raise WrongArguments
    keys, values = _array(*pairs[::2]), _array(*pairs[1::2])
    kind = Map(keys.type.children[0].type, values.type.children[0].type)
    return strict(kind, lambda k, v: checked_map(list(zip(k, v, strict=True))), keys, values)


def _map_side(at: int, value: Typed) -> Typed:
    if not isinstance(value.type, Map):
        raise WrongArguments
    return strict(
        Array(value.type.children[at].type), lambda pairs: [pair[at] for pair in pairs], value
    )


def _size(value: Typed) -> Typed:
    if not isinstance(value.type, Array | Map):
        raise WrongArguments
    return strict(INT, len, value)


def _raise_error(message: Typed) -> Typed:
    def fail(row: Row) -> NoReturn:
        raise BadValue(str(message.of(row)))

    return Typed(VOID, fail)


def _sha2(text: Typed, bits: Typed) -> Typed:
    if literal_of(bits, INT) not in (224, 256, 384, 512):
        raise WrongArguments
    return _digest(f"sha{literal_of(bits, INT)}")(text)


def _digest(name: str) -> Builder:
    def build(text: Typed) -> Typed:
        if text.type.name not in ("string", "void"):
            raise WrongArguments
        return strict(STRING, lambda value: hashlib.new(name, value.encode()).hexdigest(), text)

    return build


def _now(kind: DataType) -> Typed:
    return cast(constant(TIMESTAMP, datetime.now(UTC).replace(tzinfo=None)), kind)


def _trimming(strip: Callable[[str, str], str]) -> Builder:
    return _plain(
        STRING,
        lambda *texts: strip(texts[-1], texts[0] if texts[1:] else " "),
        STRING,
        STRING,
        optional=1,
    )


_NULL = constant(VOID, None)
_TIME_TYPES = {"date": DATE, "timestamp": TIMESTAMP, "timestamp_ntz": Scalar("timestamp_ntz")}

#: By each of their names. A builder raises WrongArguments for arguments that it does not take.
_BUILDERS: dict[str, Builder] = {
    "coalesce": _coalesce,
    "nvl ifnull": lambda value, otherwise: _coalesce(value, otherwise),
    "nullif": lambda a, b: case([(compared("=", a, b), _NULL)], a),
    "if iff": lambda test, yes, no: case([(truth(test), yes)], no),
    "isnull": lambda value: Typed(BOOLEAN, lambda row: value.of(row) is None, "isnull", (value,)),
    "isnotnull": lambda value: Typed(
        BOOLEAN, lambda row: value.of(row) is not None, "isnotnull", (value,)
    ),
    "greatest": partial(_extreme, max),
    "least": partial(_extreme, min),
    "raise_error": _raise_error,
    # Numbers
    "abs": partial(numbers.signed, numbers.absolute),
    "negative": partial(numbers.signed, numbers.negated),
    "round": numbers.rounded,
    "floor": partial(numbers.whole, math.floor),
    "ceil ceiling": partial(numbers.whole, math.ceil),
    # Text
    "concat": concat,
    "concat_ws": _concat_ws,
    "upper ucase": _plain(STRING, partial(_cased, str.upper), STRING),
    "lower lcase": _plain(STRING, partial(_cased, str.lower), STRING),
    "length len char_length character_length": _plain(INT, len, STRING),
    "trim": _trimming(str.strip),
    "ltrim": _trimming(str.lstrip),
    "rtrim": _trimming(str.rstrip),
    "substring substr": _plain(STRING, _substring, STRING, INT, INT, optional=1),
    "left": _plain(STRING, lambda text, n: text[: max(n, 0)], STRING, INT),
    "right": _plain(STRING, lambda text, n: text[-n:] if n > 0 else "", STRING, INT),
    "lpad": _plain(STRING, partial(_padded, True), STRING, INT, STRING, optional=1),
    "rpad": _plain(STRING, partial(_padded, False), STRING, INT, STRING, optional=1),
    "replace": _plain(
        STRING,
        lambda t, old, new="": t.replace(old, new) if old else t,
        STRING,
        STRING,
        STRING,
        optional=1,
    ),
    "repeat": _plain(STRING, operator.mul, STRING, INT),
    "reverse": _plain(STRING, lambda text: text[::-1], STRING),
    "instr": _plain(INT, lambda text, part: text.find(part) + 1, STRING, STRING),
    "contains": _plain(BOOLEAN, operator.contains, STRING, STRING),
    "startswith": _plain(BOOLEAN, str.startswith, STRING, STRING),
    "endswith": _plain(BOOLEAN, str.endswith, STRING, STRING),
    "split_part": _plain(STRING, _split_part, STRING, STRING, INT),
    "split": patterns.split,
    "rlike regexp_like": patterns.rlike,
    "regexp_replace": patterns.regexp_replace,
    "regexp_extract": patterns.regexp_extract,
    "md5": _digest("md5"),
    "sha sha1": _digest("sha1"),
    "sha2": _sha2,
    "uuid": lambda: Typed(STRING, lambda row: str(uuid.uuid4())),
    # Dates and times
    "year": _plain(INT, lambda day: day.year, DATE),
    "quarter": _plain(INT, lambda day: (day.month + 2) // 3, DATE),
    "month": _plain(INT, lambda day: day.month, DATE),
    "day dayofmonth": _plain(INT, lambda day: day.day, DATE),
    "dayofweek": _plain(INT, lambda day: day.isoweekday() % 7 + 1, DATE),
    "weekday": _plain(INT, date.weekday, DATE),
    "dayofyear": _plain(INT, lambda day: day.timetuple().tm_yday, DATE),
    "weekofyear": _plain(INT, lambda day: day.isocalendar().week, DATE),
    **{
        part: _plain(INT, operator.attrgetter(part), TIMESTAMP)
        for part in ("hour", "minute", "second")
    },
    "date_add": partial(_days_later, 1),
    "date_sub": partial(_days_later, -1),
    "add_months": _plain(DATE, times.add_months, DATE, INT),
    "datediff": _plain(INT, lambda end, start: (end - start).days, DATE, DATE),
    "last_day": _plain(DATE, times.last_day, DATE),
    "make_date": _plain(DATE, times.make_date, INT, INT, INT),
    "date_format": lambda at, pattern: strict(
        STRING, times.formatter(literal_of(pattern)), cast(at, TIMESTAMP)
    ),
    **{f"to_{name}": partial(_to_time, kind, False) for name, kind in _TIME_TYPES.items()},
    "try_to_date": partial(_to_time, DATE, True),
    "try_to_timestamp": partial(_to_time, TIMESTAMP, True),
    "current_date": partial(_now, DATE),
    "current_timestamp now": partial(_now, TIMESTAMP),
    # Structs, arrays and maps
    "named_struct": _named_struct,
    "array": _array,
    "map": _map,
    "map_keys": partial(_map_side, 0),
    "map_values": partial(_map_side, 1),
    "size cardinality": _size,
    **{
        name: partial(cast, to=Scalar(name))
        for name in (*INTEGERS, *FLOATS, "string", "boolean", "date", "timestamp")
    },
}
#: Each function's builder and first name, by all of its names.
_FUNCTIONS = {
    name: (builder, names.split()[0])
    for names, builder in _BUILDERS.items()
    for name in names.split()
}


def call(name: str, *arguments: Typed) -> Typed:
    if name not in _FUNCTIONS:
        raise Unsupported(f"the function {name}")
    builder, first_name = _FUNCTIONS[name]
    refusal = Unsupported(f"{name}({', '.join(repr(value.type) for value in arguments)})")
    try:
        inspect.signature(builder).bind(*arguments)
    except TypeError:
        raise refusal from None
    try:
        result = builder(*arguments)
    except WrongArguments:
        raise refusal from None
    return result if result.operator else result.computing(first_name)
