"""A SQL file or a Databricks notebook's source, cut into statements."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stevin.model.sqltext import Cursor, SqlSyntaxError, Token, tokens

_CELL_BREAK = re.compile(r"^[ \t]*(?:--|#) ?COMMAND -{5,}[ \t]*$", re.MULTILINE)
#: A notebook's source comments out each cell that is not in the notebook's own language.
_MAGIC_PREFIX = re.compile(r"^(?:--|#) MAGIC(?: +%sql\b)?|^# DBTITLE .*", re.MULTILINE)
_MAGIC = re.compile(r"^(?:--|#) MAGIC[ \t]+(\S+)", re.MULTILINE)
_BARE_SQL_MAGIC = re.compile(r"^%sql$", re.MULTILINE)
_PYTHON_NOTEBOOK = "# Databricks notebook source"
_FENCE = re.compile(r"^[ \t]*```", re.MULTILINE)

_OBJECTS = {"TABLE", "VIEW", "FUNCTION", "SCHEMA", "DATABASE", "CATALOG", "VOLUME", "MATERIALIZED"}
_PRIVILEGES = {"SELECT", "MODIFY", "EXECUTE", "USE", "USAGE", "CREATE", "READ", "WRITE", "ALL"}
_PRIVILEGES |= {"MANAGE", "APPLY", "BROWSE", "REFRESH"}
#: By its first word: the second words with which a statement is unmistakably a new one.
_OPENINGS = {
    "CREATE": {*_OBJECTS, "OR", "EXTERNAL", "TEMP", "TEMPORARY", "WIDGET"},
    "ALTER": _OBJECTS,
    "DROP": _OBJECTS,
    "GRANT": _PRIVILEGES,
    "REVOKE": _PRIVILEGES,
    "USE": {"CATALOG", "SCHEMA", "DATABASE"},
    "INSERT": {"INTO", "OVERWRITE"},
    "MERGE": {"INTO"},
    "TRUNCATE": {"TABLE"},
}
#: Some migration tools end each statement with a line that says GO.
_GO = re.compile(r"^GO[ \t]*$", re.IGNORECASE | re.MULTILINE)
_AFTER_GO = {*_OPENINGS, "COMMENT", "UPDATE", "DELETE", "SET", "OPTIMIZE", "SELECT", "WITH", ""}
_BEFORE_A_SELECT = {"UNION", "EXCEPT", "INTERSECT", "MINUS", "ALL", "DISTINCT", "NAME", ">"}


class Statement(NamedTuple):
    start: int
    tokens: Sequence[Token] = ()
    #: Why it cannot be read at all.
    problem: SqlSyntaxError | None = None

    def cursor(self, text: str) -> Cursor:
        if self.problem:
            raise self.problem
        return Cursor(text, self.tokens)


def split(source: str) -> tuple[str, list[Statement]]:
    """The text with its `%sql` cells uncovered, and its statements. No offset moves."""
    is_python = source.startswith(_PYTHON_NOTEBOOK)
    bounds = [0, *(at for m in _CELL_BREAK.finditer(source) for at in m.span()), len(source)]
    cells: list[tuple[int, int, str]] = []
    pieces = []
    for start, end, following in zip(bounds[::2], bounds[1::2], [*bounds[2::2], None], strict=True):
        cell = source[start:end].replace(_PYTHON_NOTEBOOK, " " * len(_PYTHON_NOTEBOOK), 1)
        cell = _BARE_SQL_MAGIC.sub("    ", cell, count=1)
        magic = _MAGIC.search(cell)  # only a cell's first word can name its language
        magic = magic if magic and magic[1].startswith("%") else None
        language = magic[1] if magic else "%python" if is_python and cell.strip() else "%sql"
        if magic and language == "%sql":
            cell = _MAGIC_PREFIX.sub(lambda prefix: " " * len(prefix[0]), cell)
        elif magic and not is_python and tokens(cell):  # SQL, beside a magic in a comment
            language = "%sql"
        cells.append((start, end, language))
        pieces += [cell, source[end:following]]
    text = "".join(pieces)
    statements: list[Statement] = []
    for start, end, language in cells:
        if language == "%sql":
            statements += _in_cell(text, start, end)
        elif not language.startswith("%md"):
            start = end - len(text[start:end].lstrip())
            way_out = "Take the cell out, or run `stevin import` on this file."
            problem = SqlSyntaxError(f"a {language} cell is not SQL", start, way_out)
            statements.append(Statement(start, problem=problem))
    return text, statements


def _in_cell(text: str, start: int, end: int) -> Iterator[Statement]:
    if fence := _FENCE.match(text, end - len(text[start:end].lstrip())):
        problem = "this is a Markdown code fence, which is no part of SQL"
        way_out = "Take out the lines that start with ```."
        yield Statement(fence.start(), problem=SqlSyntaxError(problem, fence.start(), way_out))
        return
    cell = tokens(text, start, end)
    words = [*(token.text.upper() for token in cell), "", ""]
    for at in (at for at, word in enumerate(words) if word == "GO"):
        if _GO.match(text, cell[at].start) and words[at + 1] in _AFTER_GO:
            words[at] = ";"
    first = 0
    while first < len(cell):
        last = _end_of_statement(words, first, len(cell))
        if part := cell[first:last]:
            yield Statement(part[0].start, part, _malformed(part))
        first = last + (words[last] == ";")


def _end_of_statement(words: list[str], first: int, count: int) -> int:
    """At a semicolon, or where the next statement plainly begins without one."""
    head = words[first : first + 4]
    if ";" not in head and (
        head[0] == "BEGIN" or head[1:3] == [":", "BEGIN"] or "PROCEDURE" in head
    ):
        return _end_of_block(words, first, count)
    # These hold words that would begin a statement anywhere else.
    may_end = head[0] not in ("GRANT", "REVOKE", "DENY", "SHOW", "EXPLAIN", "WITH", "FROM")
    depth, has_select = 0, False
    for at in range(first, count):
        word = words[at]
        if word == ";":
            return at
        depth += (word == "(") - (word == ")")
        if depth or at == first:
            continue
        if may_end and words[at - 1] not in ("AS", ".") and _opens_statement(words, at):
            return at
        if word == "SELECT" and head[0] == "CREATE":
            if has_select and words[at - 1] not in _BEFORE_A_SELECT:
                return at
            has_select = True
        may_end = may_end or (head[0] in ("GRANT", "REVOKE") and word in ("TO", "FROM"))
    return count


def _opens_statement(words: list[str], at: int) -> bool:
    if words[at] == "COMMENT":
        return words[at + 1] == "ON" and words[at + 2] in {*_OBJECTS, "COLUMN"}
    return words[at + 1] in _OPENINGS.get(words[at], ())


def _end_of_block(words: list[str], first: int, count: int) -> int:
    """A procedure or a BEGIN … END script has semicolons inside it."""
    depth = 0
    for at in range(first, count):
        word, following = words[at], words[at + 1]
        if word == ";" and depth <= 0:
            return at
        if word in ("BEGIN", "CASE") and words[at - 1] != "END" and following != "TRANSACTION":
            depth += 1
        elif word == "END" and following not in ("IF", "WHILE", "LOOP", "FOR", "REPEAT"):
            depth -= 1
    return count


def _malformed(part: Sequence[Token]) -> SqlSyntaxError | None:
    opened = []
    for token in part:
        if token.kind == "comment":
            return SqlSyntaxError("this comment is never closed with */", token.start)
        if token.kind == "unclosed":
            problem = f"this {token.text[0]} is never closed, so nothing after it can be read"
            return SqlSyntaxError(problem, token.start)
        if token.kind != "symbol":
            continue
        if token.text in "\u2018\u2019\u201c\u201d":
            problem = f"{token.text} is a typographic quote, which SQL does not know"
            return SqlSyntaxError(problem, token.start, "Write ' in its place.")
        if token.text == "(":
            opened.append(token)
        elif token.text == ")" and not opened:
            return SqlSyntaxError("this ) closes nothing", token.start)
        elif token.text == ")":
            opened.pop()
    return SqlSyntaxError("this ( is never closed", opened[-1].start) if opened else None
