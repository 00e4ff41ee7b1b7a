"""Making a SQL spec say something else. Columns and statements that still hold stay as typed."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from stevin.adoption.sql_writer import amendments
from stevin.adoption.yaml_edits import Respell
from stevin.model import Constraint, Function, Relation, Table, View
from stevin.model.sqltext import Cursor, literal
from stevin.model.types import by_name
from stevin.specs.reading import LoadedSpec, sql_script
from stevin.specs.variables import VARIABLE, expanded
from stevin.specs.yaml_writer import Spelling
from stevin.sql.ddl.amendments import read_amendment
from stevin.sql.ddl.constraints import KEY_STARTS, read_constraint
from stevin.sql.ddl.create import read_create, read_head
from stevin.sql.ddl.names import with_full_names
from stevin.sql.ddl.scripts import Definitions, Source
from stevin.sql.ddl.tables import read_entry
from stevin.sql.dialects.clauses import column_sql, row_filter_sql
from stevin.sql.dialects.databricks import DATABRICKS

_REST_OF_LINE = re.compile(r"(\s*;)?(?:[ \t]*--.*)?")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def edited_sql(
    source: str, spec: LoadedSpec, new: Relation, variables: Mapping[str, str], respell: Respell
) -> str:
    """Places are found in the text with its variables filled in, and edited in the source."""
    create, *later = spec.sources
    if create.script.text != expanded(source, variables, []):
        raise ValueError("its file is a notebook with %sql cells, so edit it by hand")
    spelling, written = Spelling.of(new.name, variables), read_create(create.cursor())
    old = with_full_names(written, create.namespace)
    for field in {"query", "body"}.intersection(old.__struct_fields__):
        old = replace(old, **{field: getattr(spec.relation, field)})  # as completed
    untrue = [statement for statement in later if not _still_holds(statement, new)]
    edits = [*_in_create(create.cursor(), old, new), *map(_without_statement, untrue)]
    source = _with_edits(source, edits, variables, lambda put, was: respell(spelling.sql(put), was))

    definitions = Definitions(create.namespace)
    definitions.read(script := sql_script(source, create.script.file, variables))
    if not (definition := definitions.by_key.get(new.key)):
        raise ValueError("the edited text would not say what is there")
    if not (more := amendments(new, definition.relation)):
        return source
    # They go after the object's last statement, and after any comment on the same line.
    end = definition.sources[-1].statement.tokens[-1].end
    rest = _REST_OF_LINE.match(script.text, end)
    assert rest
    edits = [_Edit(rest.end(), rest.end(), f"\n{more.rstrip()}")]
    if not rest[1]:
        edits = [_Edit(end, rest.end(), f";{rest[0]}{edits[0].text}")]
    return _with_edits(source, edits, variables, lambda put, was: spelling.sql(put))


def _with_edits(
    source: str, edits: list[_Edit], variables: Mapping[str, str], respell: Respell
) -> str:
    growth = [
        (reference.start(), len(expanded(reference[0], variables, [])) - len(reference[0]))
        for reference in VARIABLE.finditer(source)
    ]

    def in_source(offset: int) -> int:
        for start, grown in growth:
            offset -= grown if start < offset else 0
        return offset

    for start, end, put in sorted(edits, reverse=True):
        start, end = in_source(start), in_source(end)
        source = source[:start] + respell(put, source[start:end]) + source[end:]
    return source


def _in_create(cursor: Cursor, old: Relation, new: Relation) -> Iterator[_Edit]:
    read_head(cursor)
    if isinstance(old, Table) and isinstance(new, Table) and new.kind == "table":
        yield from _in_brackets(cursor, new)
        options = DATABRICKS.table_options(replace(new, constraints=()))
        if options != DATABRICKS.table_options(replace(old, constraints=())) or (
            old.row_filter != new.row_filter
        ):
            row_filter = f" WITH {row_filter_sql(new.row_filter)}" if new.row_filter else ""
            yield _rest(cursor, f" {options}{row_filter}")
    elif isinstance(new, Table | View | Function) and DATABRICKS.create(old) != DATABRICKS.create(
        new
    ):
        read_head(fresh := Cursor(DATABRICKS.create(new)))
        yield _rest(cursor, fresh.text[fresh.done_up_to :])
    elif old.comment != new.comment:
        while not (cursor.done or cursor.sees("COMMENT")):
            cursor.take()
        start = cursor.done_up_to
        if cursor.accept("COMMENT"):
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
        column = read_entry(cursor, constraints)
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


def _still_holds(source: Source, new: Relation) -> bool:
    """Whether a statement after the CREATE leaves the object as it is to be."""
    cursor = source.cursor()
    amendment = read_amendment(cursor, source.namespace)
    if any(map(cursor.sees, ("ADD CONSTRAINT", *(f"ADD {start}" for start in KEY_STARTS)))):
        cursor.take()
        added = Table(name=new.name, constraints=(read_constraint(cursor),))
        (constraint,) = with_full_names(added, source.namespace).constraints
        return constraint in getattr(new, "constraints", ())
    # These are the table's history, which a target that lags still needs.
    if any(map(cursor.sees, ("ADD", "RENAME", "AS"))) or (
        cursor.sees("DROP") and amendment.changes_columns
    ):
        raise ValueError(f"the ALTER at {source.place} reshapes it, so edit it by hand")
    try:
        amended = with_full_names(amendment.apply(new), source.namespace)
    except ValueError:  # its column is gone
        return False
    return amended == new


def _without_statement(source: Source) -> _Edit:
    text, end = source.script.text, source.statement.tokens[-1].end
    return _removal(text, source.statement.start, end + text.startswith(";", end))
