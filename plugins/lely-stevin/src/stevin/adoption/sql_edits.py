"""Making a SQL spec say something else. Columns and statements that still hold stay as typed."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from stevin.adoption.sql_writer import amendments
from stevin.adoption.yaml_edits import Respell
from stevin.model import Constraint, Function, Relation, Table, View
from stevin.model.sqltext import Cursor, literal, tokens
from stevin.model.types import by_name
from stevin.planning import differ
from stevin.specs.project import VARIABLE, expanded
from stevin.specs.yaml_writer import Spelling
from stevin.sql import ddl
from stevin.sql.dialects.clauses import column_sql, row_filter_sql
from stevin.sql.dialects.databricks import DATABRICKS


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def edited_sql(source: str, new: Relation, variables: Mapping[str, str], respell: Respell) -> str:
    """Places are found in the text with its variables filled in, and edited in the source."""
    text, spelling = expanded(source, variables), Spelling.of(new.name, variables)
    cursor = Cursor(text)
    old = ddl.read_create(cursor)
    edits = [*_in_create(Cursor(text), old, new), *_untrue_statements(cursor, new)]
    growth = [(m, len(expanded(m[0], variables)) - len(m[0])) for m in VARIABLE.finditer(source)]

    def in_source(offset: int) -> int:
        for found, grown in growth:
            offset -= grown if found.start() < offset else 0
        return offset

    for start, end, put in sorted(edits, reverse=True):
        start, end = in_source(start), in_source(end)
        source = source[:start] + respell(spelling.sql(put), source[start:end]) + source[end:]
    if not (more := amendments(new, ddl.read_script(expanded(source, variables)))):
        return source
    if (last := tokens(source)[-1]).text != ";":
        source = f"{source[: last.end]};{source[last.end :]}"
    return f"{source.rstrip()}\n{spelling.sql(more)}"


def _in_create(cursor: Cursor, old: Relation, new: Relation) -> Iterator[_Edit]:
    ddl.read_head(cursor)
    if isinstance(old, Table) and isinstance(new, Table):
        yield from _in_brackets(cursor, new)
        options = DATABRICKS.table_options(replace(new, constraints=()))
        if options != DATABRICKS.table_options(replace(old, constraints=())) or (
            old.row_filter != new.row_filter
        ):
            row_filter = f" WITH {row_filter_sql(new.row_filter)}" if new.row_filter else ""
            yield _rest(cursor, f" {options}{row_filter}")
    elif isinstance(new, View | Function) and DATABRICKS.create(old) != DATABRICKS.create(new):
        ddl.read_head(fresh := Cursor(DATABRICKS.create(new)))
        yield _rest(cursor, fresh.text[fresh.done_up_to :])
    elif old.comment != new.comment:
        while not (cursor.done or cursor.sees("COMMENT")):
            cursor.take()
        start = cursor.done_up_to
        cursor.expect("COMMENT")
        cursor.string()
        put = f" COMMENT {literal(new.comment)}" if new.comment else ""
        yield _Edit(start, cursor.done_up_to, put)


def _rest(cursor: Cursor, text: str) -> _Edit:
    """Replaces what is left of the statement. Its comments move to the front."""
    start, comments = cursor.done_up_to, ""
    while not (cursor.done or cursor.sees(";")):
        between = cursor.text[cursor.done_up_to : cursor.next.start]
        comments += between if between.strip() else ""
        cursor.take()
    return _Edit(start, cursor.done_up_to, comments + text.lstrip() if comments else text)


def _in_brackets(cursor: Cursor, new: Table) -> Iterator[_Edit]:
    """A constraint that is taken out here with its column comes back as a statement."""
    missing, text = by_name(new.columns), cursor.text
    cursor.expect("(")
    _, newline, indent = text[cursor.done_up_to : cursor.next.start].rpartition("\n")
    gap = f",\n{indent}" if newline else ", "
    first, edits, last_column, kept_one, comma = cursor.next.start, [], None, False, None
    while comma is None or cursor.accept(","):
        start = cursor.next.start
        constraints: list[Constraint] = []
        column = ddl.read_entry(cursor, constraints)
        end, holds = cursor.done_up_to, all(it in new.constraints for it in constraints)
        wanted = column and missing.pop(column.name.lower(), None)
        stays = bool(wanted) if column else holds
        if wanted and not (holds and replace(wanted, tags={}) == column):
            edits.append(_Edit(start, end, column_sql(wanted)))
        elif not stays:
            edits.append(_removal(text, start, end))
        if comma is not None and not (stays and kept_one):
            edits.append(_Edit(comma, comma + 1, ""))
        last_column = end if wanted else last_column
        kept_one, comma = kept_one or stays, cursor.next.start
    cursor.expect(")")
    added = "".join(gap + column_sql(column) for column in missing.values())
    if last_column is None:
        yield _Edit(first, end, added.removeprefix(gap))
    else:
        yield from (*edits, _Edit(last_column, last_column, added))


def _removal(text: str, start: int, end: int) -> _Edit:
    """With its line, if it has that to itself."""
    before = text[:start].rstrip(" \t")
    ends_line = text.startswith(("\n", ",\n"), end)
    return _Edit(len(before.removesuffix("\n") if ends_line else before), end, "")


def _untrue_statements(cursor: Cursor, new: Relation) -> Iterator[_Edit]:
    """Those after the CREATE that would change the object as it is to be."""
    while cursor.accept(";"):
        if cursor.done or cursor.sees(";"):
            continue
        start, ahead = cursor.next.start, Cursor(cursor.text[cursor.next.start :])
        cursor.until(";")
        try:
            holds = not any(differ.edits(ddl.amended(new, ahead), new))
        except ValueError:  # its column is gone
            holds = False
        if not holds:
            yield _removal(cursor.text, start, cursor.next.end)
