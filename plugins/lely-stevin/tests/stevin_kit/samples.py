"""Columns of awkward values, and seeded expressions over them."""

import math
import os
import random
import re
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa

from stevin.backends.lakehouse.evaluator.arrow_casts import arrow_type
from stevin.backends.lakehouse.evaluator.values import BadValue, Unsupported
from stevin.model import Column, parse_type

SEED = int(os.environ.get("LELY_TEST_SEED", 0))


def _decimals(text):
    return [Decimal(number) for number in text.split()]


_FLOATS = [0.0, -0.0, 1.0, 1.5, 2.5, -2.5, 0.1, 19.99, 1.005, 2.675, 0.001, 0.00099, 9999999.0, 1e7]
_FLOATS += [math.nan, math.inf, -math.inf, 2.0**31, -(2.0**63), 2.0**63, 1e23, 1e-30, -0.004, 127.9]
_MOMENTS = [datetime(2020, 2, 29), datetime(2024, 12, 31, 23, 59, 59, 999999), datetime.min]
_MOMENTS += [datetime(1969, 12, 31, 23, 0, 10, 500000), datetime(1582, 10, 10, 12), datetime.max]
_NUMBER_TEXTS = "0|7|-7|007|+5|-0| 5 |5\t|1.0|1.50|1.005|-0.00|.5|5.|1e3|1E-2|0x1F|1,5|--1|-|1d|٣|"
_NUMBER_TEXTS += "|128|2147483648|9223372036854775807|9223372036854775808|16777217|NaN|-inf|true|Y"
_TIME_TEXTS = "2020-02-29|2021-02-29|2020-1-2|2020|2020-01-02 03:04:05|2020-01-02T03:04:05.120|"
_TIME_TEXTS += "2020-01-02 24:00:00|2020-01-02 03:04:05+01:00|2020-01-02 03:04|02/01/2020|epoch|"
_TIME_TEXTS += "2020-01-02 03:04:05.1234567|0001-01-01|2020-01-02 x|20200102|1/2/2020 1:05 PM"

#: Each column's type and values.
VALUES = {
    "tiny": ("tinyint", [0, 1, -1, 7, 127, -128]),
    "small": ("smallint", [0, 2, -3, 128, 32767, -32768]),
    "n": ("int", [0, 1, -1, 3, 12, -7, 100, 16777217, 2**31 - 1, -(2**31)]),
    "big": ("bigint", [0, 1, -1, 5, 2**31, 2**53 + 1, 2**60 + 2**36 + 1, 2**63 - 1, -(2**63)]),
    "price": ("decimal(10,2)", _decimals("0 1 -1 19.99 0.05 -0.05 2.5 -2.5 127.5 99999999.99")),
    "rate": ("decimal(9,8)", _decimals("0 0.00000001 -0.5 0.995 9.99999999 1")),
    "wide": ("decimal(38,18)", _decimals(f"0 1 0.1 -2.5 0.{'9' * 18} {'9' * 20}.{'9' * 18}")),
    "whole": ("decimal(38,0)", _decimals(f"0 3 -10 9007199254740993 {'9' * 38}")),
    "f": ("float", _FLOATS),
    "d": ("double", _FLOATS),
    "ok": ("boolean", [True, False]),
    "s": (
        "string",
        ["", " ", "a", " Ab ", "a,b,,c", "straße", "İΣ", "😀é", "a\n", "a%_\\", "abab"],
    ),
    "digits": ("string", _NUMBER_TEXTS.split("|")),
    "written": ("string", _TIME_TEXTS.split("|")),
    "day": ("date", [date(2020, 2, 29), date(2021, 1, 3), date(1969, 12, 31), date.min, date.max]),
    "moment": ("timestamp", _MOMENTS),
    "wall": ("timestamp_ntz", _MOMENTS),
    "pair": ("struct<a:int,b:string>", [{"a": 1, "b": "2"}, {"a": None, "b": "x"}]),
    "items": ("array<int>", [[], [1, None, 0], [3, 300]]),
    "labels": ("map<string,int>", [[], [("a", 1), ("b", None)], [("1", 2)]]),
}
COLUMNS = [Column(name, parse_type(kind)) for name, (kind, _) in VALUES.items()]
SCALAR_TYPES = [*dict.fromkeys(kind for kind, _ in VALUES.values() if "<" not in kind)]


def batch(seed):
    """Every value of every column, and NULLs, in rows that the seed puts together."""
    draw, size = random.Random(seed), max(len(values) for _, values in VALUES.values()) + 2

    def array(column):
        values = [*VALUES[column.name][1], None]
        values += draw.choices(values, k=size - len(values))
        plain = pa.array(draw.sample(values, size), arrow_type(column.type))
        return plain.cast(pa.timestamp("us", "UTC")) if column.type.name == "timestamp" else plain

    return pa.record_batch({column.name: array(column) for column in COLUMNS})


def outcome(function, *arguments):
    """A value as text, in which NaN equals NaN and -0.0 is not 0.0; or `error`; or `refused`."""
    try:
        return repr(function(*arguments))
    except BadValue:
        return "error"
    except Unsupported:
        return "refused"


#: For each kind of value: its plain forms, and those made from others. A capital word is a kind.
_GRAMMAR = {
    "WHOLE": (
        "tiny; small; n; big; pair.a; 0; 1; 2; -3; 100; 5L; -128Y; 2147483647",
        "WHOLE SIGN WHOLE; NUMBER div NUMBER; length(TEXT); year(DAY); month(DAY); day(DAY); "
        "try_cast(ANY AS INTEGER); cast(NUMBER AS INTEGER); instr(TEXT, TEXT); datediff(DAY, DAY); "
        "hour(MOMENT); weekofyear(DAY); dayofweek(DAY); size(items); items[SHORT]; labels[TEXT]; "
        "round(WHOLE, SHORT); - WHOLE; abs(WHOLE)",
    ),
    "NUMBER": (
        "price; rate; wide; whole; f; d; n; big; 100; 0.5; 1.10; 1e2; 2.5F; 3BD; -0.01",
        "WHOLE; NUMBER SIGN NUMBER; NUMBER SIGN NUMBER; NUMBER / NUMBER; NUMBER SIGN digits; "
        "round(NUMBER, SHORT); round(NUMBER); floor(NUMBER); ceil(NUMBER); abs(NUMBER); - NUMBER; "
        "try_cast(ANY AS FRACTION); cast(NUMBER AS FRACTION); greatest(NUMBER, NUMBER)",
    ),
    "TEXT": (
        "s; s; digits; written; pair.b; ''; 'a'; ','; ' b'; 'it\\'s'",
        "concat(ANY, ANY); TEXT || TEXT; concat_ws(TEXT, TEXT, ANY); cast(ANY AS string); "
        "substring(TEXT, SHORT, SHORT); substring(TEXT, SHORT); substr(TEXT, WHOLE, WHOLE); "
        "trim(TEXT); ltrim(TEXT); rtrim(TEXT); trim(BOTH TEXT FROM TEXT); upper(TEXT); "
        "lower(TEXT); left(TEXT, SHORT); right(TEXT, SHORT); replace(TEXT, TEXT, TEXT); "
        "lpad(TEXT, SHORT, TEXT); rpad(TEXT, SHORT); reverse(TEXT); md5(TEXT); "
        "split_part(TEXT, TEXT, SHORT); split(TEXT, REGEX)[0]; regexp_extract(TEXT, REGEX, 0); "
        "regexp_replace(TEXT, REGEX, '<$0>'); date_format(MOMENT, PATTERN)",
    ),
    "TEST": (
        "ok; ok; true; cast(NULL AS boolean)",
        "NUMBER ORDER NUMBER; TEXT ORDER TEXT; DAY ORDER MOMENT; NUMBER ORDER digits; "
        "DAY ORDER written; TEST AND TEST; TEST OR TEST; NOT TEST; ANY IS NULL; ANY IS NOT NULL; "
        "NUMBER BETWEEN NUMBER AND NUMBER; NUMBER IN (NUMBER, NUMBER); TEXT NOT IN (TEXT, NULL); "
        "TEXT LIKE '_b%'; TEXT RLIKE REGEX; startswith(TEXT, TEXT); endswith(TEXT, TEXT); "
        "contains(TEXT, TEXT); try_cast(ANY AS boolean); TEST IS NOT TRUE; "
        "NUMBER IS DISTINCT FROM NUMBER; exists(LIST, x -> x > WHOLE); "
        "exists(LIST, x -> x <=> 1000)",
    ),
    "NESTED": (
        "items; pair; labels",
        "transform(LIST, x -> x + WHOLE); transform(LIST, x -> named_struct('x', x, 'y', 1 / x)); "
        "transform_values(labels, (k, v) -> concat(k, v)); transform_keys(labels, (k, v) -> v); "
        "CASE WHEN TEST THEN named_struct('a', ANY, 'b', LIST) END; map(TEXT, NUMBER); "
        "zip_with(LIST, LIST, (x, y) -> x > y); if(TEST, labels, NULL); map_keys(labels); "
        "coalesce(labels, map()); coalesce(LIST, array())",
    ),
    "LIST": (
        "items; items; array(1, NULL)",
        "transform(LIST, x -> try_cast(x AS INTEGER)); filter(LIST, x -> x > SHORT); array(WHOLE)",
    ),
    "DAY": (
        "day; day; DATE '2020-01-31'",
        "cast(MOMENT AS date); try_cast(written AS date); to_date(written, PATTERN); "
        "date_add(DAY, SHORT); add_months(DAY, SHORT); last_day(DAY); make_date(n, SHORT, tiny)",
    ),
    "MOMENT": (
        "moment; wall; TIMESTAMP '2020-01-02 03:04:05'",
        "cast(DAY AS timestamp); try_cast(written AS timestamp); cast(MOMENT AS timestamp_ntz); "
        "try_cast(written AS timestamp_ntz); try_to_timestamp(written, PATTERN)",
    ),
}
_SCALAR_KINDS = [kind for kind in _GRAMMAR if kind not in ("NESTED", "LIST")]
_CHOICES = "coalesce(X, X); CASE WHEN TEST THEN X ELSE X END; nullif(X, X); if(TEST, X, NULL)"
_WORDS = {
    "SIGN": "+; -; *; *; %",
    "ORDER": "=; <>; <; <=; >; >=; <=>",
    "SHORT": "0; 1; 2; 3; -1; -2; -9; 9",
    "INTEGER": "tinyint; smallint; int; bigint",
    "FRACTION": "float; double; decimal(10,2); decimal(4,4); decimal(18,0); decimal(38,10)",
    "REGEX": r"','; '[a-b]+'; '\\d{2}'; '\\s'; '^.'; '.$'; '[^\\w]'; 'a|ab'",
    "PATTERN": "'yyyy-MM-dd'; 'dd/MM/yyyy'; 'yyyyMMdd'; 'd/M/yyyy h:mm a'; 'yyyy-MM-dd HH:mm:ss'",
}
_KIND = re.compile(rf"\b({'|'.join([*_GRAMMAR, *_WORDS, 'ANY'])})\b")


def expressions(seed, count):
    draw = random.Random(seed)

    def of(kind, depth):
        if kind in _WORDS:
            return draw.choice(_WORDS[kind].split("; "))
        kind = draw.choice(_SCALAR_KINDS) if kind == "ANY" else kind
        plain, made = _GRAMMAR[kind]
        if not depth:
            return draw.choice(plain.split("; "))
        is_choice = kind != "NESTED" and draw.random() < 0.15
        forms = _CHOICES.replace("X", kind) if is_choice else made
        form = draw.choice(forms.split("; "))
        return f"({_KIND.sub(lambda word: of(word[0], draw.randrange(depth)), form)})"

    kinds = draw.choices([*_GRAMMAR], weights=[3, 6, 4, 4, 2, 1, 1, 1], k=count)
    return [of(kind, draw.randint(1, 3)) for kind in kinds]


def casts():
    """From each scalar column to each scalar type."""
    names = [name for name, (kind, _) in VALUES.items() if kind in SCALAR_TYPES]
    return [f"try_cast({name} AS {kind})" for name in names for kind in SCALAR_TYPES]
