"""Expressions with what Spark makes of them. The tests on Spark hold this table to Spark itself."""

from pathlib import Path

from stevin.backends.lakehouse.evaluator.compiler import Compiler
from stevin.backends.lakehouse.evaluator.values import BadValue, Unsupported

#: Each line: an expression, then ` => ` and its type and value as `described` gives them.
TABLE = Path(__file__).with_name("expressions.txt")


def cases():
    return [line.split(" => ") for line in TABLE.read_text(encoding="utf-8").splitlines()]


def described(kind, value):
    return f"{kind} {value!r}"


def evaluated(expression):
    try:
        typed = Compiler(()).text(expression)
        return described(repr(typed.type), typed.of({}))
    except BadValue:
        return "error"
    except Unsupported:
        return "refused"
