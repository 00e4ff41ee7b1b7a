"""Making a SQL spec say something else. Columns and statements that still hold stay as typed."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from stevin.existing.sql_specs import amendments
from stevin.model import Constraint, Function, Relation, Table, View
from stevin.model.sqltext import Cursor, literal, tokens
from stevin.model.types import by_name
from stevin.planning import differ, statements
from stevin.specs import ddl
from stevin.specs.project import VARIABLE, expanded
from stevin.specs.writing import Spelling


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def edited_sql(source: str, new: Relation, variables: Mapping[str, str]) -> str:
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
        source = source[: in_source(start)] + spelling.sql(put) + source[in_source(end) :]
    if not (more := amendments(new, ddl.read_script(expanded(source, variables)))):
        return source
    if (last := tokens(source)[-1]).text != ";":
        source = f"{source[: last.end]};{source[last.end :]}"
    return f"{source.rstrip()}\n{spelling.sql(more)}"


def _in_create(cursor: Cursor, old: Relation, new: Relation) -> Iterator[_Edit]:
    ddl.read_head(cursor)
    if isinstance(old, Table) and isinstance(new, Table):
        yield from _in_brackets(cursor, new)
        options = statements.table_options(replace(new, constraints=()))
        if options != statements.table_options(replace(old, constraints=())) or (
            old.row_filter != new.row_filter
        ):
            row_filter = (
                f" WITH {statements.row_filter_sql(new.row_filter)}" if new.row_filter else ""
            )
            yield _rest(cursor, f" {options}{row_filter}")
    elif isinstance(new, View | Function) and statements.create(old) != statements.create(new):
        ddl.read_head(fresh := Cursor(statements.create(new)))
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
    missing, gone = by_name(new.columns), []
    cursor.expect("(")
    indent = cursor.text[cursor.done_up_to : cursor.next.start].rpartition("\n")
    gap = f",{indent[1]}{indent[2]}" if indent[1] else ", "
    after_columns, kept_one, comma = cursor.next.start, False, None
    while True:
        start = cursor.next.start
        constraints: list[Constraint] = []
        column = ddl.read_entry(cursor, constraints)
        holds = all(constraint in new.constraints for constraint in constraints)
        wanted = column and missing.pop(column.name.lower(), None)
        if wanted and not (holds and replace(wanted, tags={}) == column):
            yield _Edit(start, cursor.done_up_to, statements.column_sql(wanted))
        stays = bool(wanted) if column else holds
        if not stays:
            gone.append(_Edit(len(cursor.text[:start].rstrip(" ")), cursor.done_up_to, ""))
        if comma is not None and not (stays and kept_one):
            gone.append(_Edit(comma, comma + 1, ""))
        after_columns = cursor.done_up_to if wanted else after_columns
        kept_one, comma = kept_one or stays, cursor.next.start
        if not cursor.accept(","):
            break
    cursor.expect(")")
    yield from gone
    added = "".join(gap + statements.column_sql(column) for column in missing.values())
    yield _Edit(after_columns, after_columns, added)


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
            yield _Edit(start, cursor.next.end, "")
