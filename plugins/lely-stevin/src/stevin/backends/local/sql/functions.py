"""The functions that give Spark's result here."""

import hashlib
import math
import operator
import re
import uuid
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, NoReturn

from stevin.backends.local.sql import times
from stevin.backends.local.sql.casts import EXACT, cast
from stevin.backends.local.sql.operators import compared, computed, negated, sort_key, truth
from stevin.backends.local.sql.values import (
    BIGINT,
    DATE,
    DOUBLE,
    INT,
    TIMESTAMP,
    BadValue,
    Row,
    Typed,
    Unsupported,
    common_type,
    constant,
    digits,
    strict,
)
from stevin.model.types import (
    BOOLEAN,
    FLOATS,
    INTEGERS,
    NUMBERS,
    STRING,
    TIMES,
    VOID,
    Array,
    Column,
    DataType,
    Map,
    Scalar,
    Struct,
)

Builder = Callable[..., Typed]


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
            raise TypeError
        return strict(result, guarded, *map(_implicitly, arguments, parameters))

    return build


def _implicitly(value: Typed, to: DataType) -> Typed:
    if value.type.name == "binary" or (
        to == INT and value.type.name not in (*INTEGERS, "string", "void")
    ):
        raise Unsupported(f"{value.type!r} where a function takes {to!r}")
    return cast(value, to)


def _literal(value: Typed) -> Any:
    if not value.is_literal or value.of({}) is None:
        raise Unsupported("a pattern, name or scale that is not a literal")
    return value.of({})


def _alike(*values: Typed) -> list[Typed]:
    kind = common_type(value.type for value in values)
    return [cast(value, kind) for value in values]


def case(branches: list[tuple[Typed, Typed]], otherwise: Typed) -> Typed:
    *results, default = _alike(*(result for _, result in branches), otherwise)
    tests = [
        (truth(test).of, result.of) for (test, _), result in zip(branches, results, strict=True)
    ]

    def of(row: Row) -> Any:
        for test, result in tests:
            if test(row):
                return result(row)
        return default.of(row)

    return Typed(default.type, of)


def _coalesce(first: Typed, *rest: Typed) -> Typed:
    values = _alike(first, *rest)
    return Typed(
        values[0].type, lambda row: next((x for v in values if (x := v.of(row)) is not None), None)
    )


def _extreme(pick: Callable[..., Any], first: Typed, *rest: Typed) -> Typed:
    values = _alike(first, *rest)
    key = sort_key(values[0].type)
    return Typed(values[0].type, lambda row: pick(_present(values, row), key=key, default=None))


def _present(values: list[Typed], row: Row) -> list[Any]:
    return [found for value in values if (found := value.of(row)) is not None]


def concat(*values: Typed) -> Typed:
    return strict(STRING, lambda *texts: "".join(texts), *(_implicitly(v, STRING) for v in values))


def _concat_ws(separator: Typed, *values: Typed) -> Typed:
    glue, texts = _implicitly(separator, STRING), [_implicitly(value, STRING) for value in values]
    return Typed(
        STRING, lambda row: None if (g := glue.of(row)) is None else g.join(_present(texts, row))
    )


def _substring(text: str, position: int, length: int = 2**31 - 1) -> str:
    start = position - 1 if position > 0 else len(text) + position if position else 0
    return text[max(start, 0) : max(start + length, 0)]


def _padded(left: bool, text: str, length: int, pad: str = " ") -> str:
    fill = (pad * length)[: max(length - len(text), 0)]
    return (fill + text if left else text + fill)[: max(length, 0)]


def _split_part(text: str, separator: str, index: int) -> str:
    if not index:
        raise ValueError
    parts = text.split(separator) if separator else [text]
    return parts[index - (index > 0)] if abs(index) <= len(parts) else ""


def _regex(pattern: Typed) -> re.Pattern[str]:
    """Only the syntax that means the same to Java and to Python."""
    text = _literal(pattern)
    bare = re.sub(r"\\[^a-zA-Z0-9]|\\[dDsSwWnt]", "_", text)
    try:
        if re.search(r"\\|&&|\(\?[^:=!]|\[[^\]]*\[|\[\^?\]|\{,", bare):
            raise re.error("")
        # Java ends a line at more characters than Python does.
        ends = r"\n\r\x85\u2028\u2029"
        java = {".": f"[^{ends}]", "$": rf"(?=\Z|\r\n\Z|(?<!\r)\n\Z|[{ends[2:]}]\Z)"}
        return re.compile(
            re.sub(r"\\.|\[(?:\\.|[^\]])*\]|[.$]", lambda m: java.get(m[0], m[0]), text), re.ASCII
        )
    except re.error:
        raise Unsupported(f"the regular expression '{text}'") from None


def rlike(text: Typed, pattern: Typed) -> Typed:
    search = _regex(pattern).search
    return strict(BOOLEAN, lambda value: bool(search(value)), _implicitly(text, STRING))


def like(text: Typed, pattern: Typed) -> Typed:
    pieces = re.findall(r"\\[\\%_]|.", _literal(pattern), re.DOTALL)
    if "\\" in pieces:
        raise Unsupported("this escape in a LIKE pattern")
    source = "".join({"%": ".*", "_": "."}.get(piece) or re.escape(piece[-1]) for piece in pieces)
    matches = re.compile(source, re.DOTALL).fullmatch
    return strict(BOOLEAN, lambda value: bool(matches(value)), _implicitly(text, STRING))


def _regexp_replace(text: Typed, pattern: Typed, replacement: Typed) -> Typed:
    regex, template = _regex(pattern), _literal(replacement)
    groups = re.findall(r"\$(\d*)", template)
    if (
        "\\" in template
        or regex.search("")
        or any(len(g) != 1 or int(g) > regex.groups for g in groups)
    ):
        raise Unsupported(
            "regexp_replace with this replacement, or a pattern that matches empty text"
        )
    return strict(
        STRING,
        partial(regex.sub, re.sub(r"\$(\d)", r"\\g<\1>", template)),
        _implicitly(text, STRING),
    )


def _regexp_extract(text: Typed, pattern: Typed, index: Typed | None = None) -> Typed:
    regex, group = _regex(pattern), _literal(index) if index else 1
    if not 0 <= group <= regex.groups:
        raise TypeError
    return strict(
        STRING,
        lambda v: (found[group] or "") if (found := regex.search(v)) else "",
        _implicitly(text, STRING),
    )


def _split(text: Typed, pattern: Typed) -> Typed:
    regex = _regex(pattern)
    if regex.groups or regex.search(""):
        raise Unsupported("split with groups, or with a pattern that matches empty text")
    return strict(Array(STRING), regex.split, _implicitly(text, STRING))


def _number(value: Typed) -> Typed:
    if value.type.name not in (*NUMBERS, "string", "void"):
        raise Unsupported(f"{value.type!r} as a number")
    return value if value.type.name in NUMBERS else cast(value, DOUBLE)


def _signed(function: Callable[[Any], Any], value: Typed) -> Typed:
    number = _number(value)
    return computed(number.type, function, number)


def _round(value: Typed, places: Typed | None = None) -> Typed:
    number, scale = _number(value), _literal(places) if places else 0
    kind, unit = number.type, Decimal(1).scaleb(-scale)
    if kind.name == "decimal" and scale >= 0:
        precision, old = digits(kind)
        kind = Scalar("decimal", min(precision - old + 1 + min(old, scale), 38), min(old, scale))
        return computed(kind, lambda x: EXACT.quantize(x, unit), number)
    if kind.name in INTEGERS:
        return computed(kind, lambda x: int(EXACT.quantize(Decimal(x), unit)), number)
    if kind.name not in FLOATS:
        raise TypeError
    return computed(
        kind,
        lambda x: float(EXACT.quantize(Decimal(repr(x)), unit)) + 0.0 if math.isfinite(x) else x,
        number,
    )


def _whole(direction: Callable[[Any], int], value: Typed) -> Typed:
    number = _number(value)
    if number.type.name == "decimal":
        precision, scale = digits(number.type)
        kind = Scalar("decimal", min(precision - scale + bool(scale), 38), 0)
        return computed(kind, lambda x: Decimal(direction(x)), number)

    def clamped(x: float) -> int:
        return 0 if math.isnan(x) else direction(max(-(2**63), min(x, 2**63 - 1)))

    return strict(BIGINT, clamped, number)


def _to_time(kind: DataType, lenient: bool, value: Typed, pattern: Typed | None = None) -> Typed:
    if pattern is None or value.type.name in TIMES:
        return cast(value, kind, lenient=lenient)
    text = _literal(pattern)
    parse = times.parser(text, zoned=kind.name != "timestamp_ntz")

    def read(found: str) -> date | None:
        try:
            return parse(found).date() if kind == DATE else parse(found)
        except ValueError:
            if lenient:
                return None
            raise BadValue(f"a value does not match the pattern '{text}'") from None

    return strict(kind, read, _implicitly(value, STRING))


def _named_struct(*pairs: Typed) -> Typed:
    if len(pairs) % 2:
        raise TypeError
    fields = dict(zip(map(_literal, pairs[::2]), pairs[1::2], strict=True))
    kind = Struct(Column(name, value.type) for name, value in fields.items())
    return Typed(kind, lambda row: {name: value.of(row) for name, value in fields.items()})


def _array(*items: Typed) -> Typed:
    values = _alike(*items)
    return Typed(Array(values[0].type if values else VOID), lambda row: [v.of(row) for v in values])


def checked_map(pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    keys = {repr(key) for key, _ in pairs if key is not None}
    if len(keys) < len(pairs):
        raise BadValue("a map would have a NULL key, or a key twice")
    return pairs


def _map(*pairs: Typed) -> Typed:
    if len(pairs) % 2:
        raise TypeError
    keys, values = _array(*pairs[::2]), _array(*pairs[1::2])
    kind = Map(keys.type.children[0].type, values.type.children[0].type)
    return strict(kind, lambda k, v: checked_map(list(zip(k, v, strict=True))), keys, values)


def _map_side(at: int, value: Typed) -> Typed:
    if not isinstance(value.type, Map):
        raise TypeError
    return strict(
        Array(value.type.children[at].type), lambda pairs: [pair[at] for pair in pairs], value
    )


def _size(value: Typed) -> Typed:
    if not isinstance(value.type, Array | Map):
        raise TypeError
    return strict(INT, len, value)


def _raise_error(message: Typed) -> Typed:
    def fail(row: Row) -> NoReturn:
        raise BadValue(str(message.of(row)))

    return Typed(VOID, fail)


def _sha2(text: Typed, bits: Typed) -> Typed:
    if _literal(bits) not in (224, 256, 384, 512):
        raise TypeError
    return _digest(f"sha{_literal(bits)}")(text)


def _digest(name: str) -> Builder:
    return _plain(STRING, lambda text: hashlib.new(name, text.encode()).hexdigest(), STRING)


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

#: By each of their names. A builder raises TypeError for arguments that it does not take.
_BUILDERS: dict[str, Builder] = {
    "coalesce nvl ifnull": _coalesce,
    "nullif": lambda a, b: case([(compared(operator.eq, a, b), _NULL)], a),
    "if iff": lambda test, yes, no: case([(test, yes)], no),
    "isnull": lambda value: Typed(BOOLEAN, lambda row: value.of(row) is None),
    "isnotnull": lambda value: Typed(BOOLEAN, lambda row: value.of(row) is not None),
    "greatest": partial(_extreme, max),
    "least": partial(_extreme, min),
    "raise_error": _raise_error,
    # Numbers
    "abs": partial(_signed, lambda x: x.copy_abs() if isinstance(x, Decimal) else abs(x)),
    "negative": partial(_signed, negated),
    "round": _round,
    "floor": partial(_whole, math.floor),
    "ceil ceiling": partial(_whole, math.ceil),
    # Text
    "concat": concat,
    "concat_ws": _concat_ws,
    "upper ucase": _plain(STRING, str.upper, STRING),
    "lower lcase": _plain(STRING, str.lower, STRING),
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
    "split": _split,
    "rlike regexp_like": rlike,
    "regexp_replace": _regexp_replace,
    "regexp_extract": _regexp_extract,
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
    "date_add": _plain(DATE, times.add_days, DATE, INT),
    "date_sub": _plain(DATE, lambda day, days: times.add_days(day, -days), DATE, INT),
    "add_months": _plain(DATE, times.add_months, DATE, INT),
    "datediff": _plain(INT, lambda end, start: (end - start).days, DATE, DATE),
    "last_day": _plain(DATE, times.last_day, DATE),
    "make_date": _plain(DATE, date, INT, INT, INT),
    "date_format": lambda at, pattern: strict(
        STRING, times.formatter(_literal(pattern)), cast(at, TIMESTAMP)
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
FUNCTIONS = {name: builder for names, builder in _BUILDERS.items() for name in names.split()}
