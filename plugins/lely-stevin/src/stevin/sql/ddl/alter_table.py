"""The actions of ALTER TABLE that only a table has, folded into its definition."""

from msgspec.structs import replace

from stevin.model import operations as op
from stevin.model.evolution import evolve
from stevin.model.parsing import read_type
from stevin.model.relations import (
    NO_ROW_FILTER,
    Constraint,
    ForeignKey,
    PrimaryKey,
    Table,
    key_name,
)
from stevin.model.sqltext import Cursor, SqlSyntaxError
from stevin.model.types import NO_MASK, Column, Path, altered, find, folded, renaming, within
from stevin.sql.ddl.clauses import read_clustering, read_mask, read_row_filter, read_tag_change
from stevin.sql.ddl.constraints import KEY_STARTS, read_constraint
from stevin.sql.ddl.other_statements import NotADefinition
from stevin.sql.ddl.tables import read_column, with_required_key

_UPKEEP = ("ADD PARTITION", "DROP PARTITION", "RECOVER PARTITIONS", "DROP FEATURE", "PARTITION")


def changes_columns(cursor: Cursor) -> bool:
    """Whether the action that comes next may change a table's columns, or who sees them."""
    others = ("CONSTRAINT", "PRIMARY", "FOREIGN", "UNIQUE", "CHECK", "PARTITION", "FEATURE")
    verbs = ("ADD", "DROP", "RENAME", "ALTER", "CHANGE", "REPLACE", "MODIFY", "SET ROW FILTER")
    return any(map(cursor.sees, verbs)) and cursor.peek(1).text.upper() not in others


def altered_table(table: Table, cursor: Cursor) -> Table:
    if any(map(cursor.sees, _UPKEEP)):
        problem = "this ALTER maintains a table, and is no definition"
        raise NotADefinition(problem, cursor.next.start, "Run it by hand, or in a job.")
    if cursor.sees("ADD") and any(cursor.sees(s, 1) for s in ("CONSTRAINT", *KEY_STARTS)):
        cursor.take()
        return _with_constraints(table, [read_constraint(cursor)], cursor)
    if cursor.accept("ADD"):
        return _add_columns(table, cursor)
    if any(map(cursor.sees, ("DROP CONSTRAINT", "DROP PRIMARY KEY", "DROP FOREIGN KEY"))):
        return _drop_constraint(table, cursor)
    if cursor.accept("DROP ROW FILTER"):
        return replace(table, row_filter=NO_ROW_FILTER)
    if cursor.accept("SET ROW FILTER"):
        return replace(table, row_filter=read_row_filter(cursor))
    if cursor.accept("DROP"):
        return _drop_columns(table, cursor)
    if cursor.accept("RENAME COLUMN"):
        path, column = read_column_path(table, cursor)
        cursor.expect("TO")
        return _renamed(table, path, column, cursor)
    if cursor.accept("ALTER") or cursor.accept("CHANGE"):
        cursor.accept("COLUMN")
        table = _alter_column(table, cursor)
        while cursor.accept(","):
            table = _alter_column(table, cursor)
        return table
    if cursor.accept("CLUSTER BY"):
        columns, auto = read_clustering(cursor)
        return replace(table, cluster_by=columns, cluster_auto=auto)
    if cursor.sees("REPLACE COLUMNS") or cursor.sees("SET LOCATION"):
        problem = f"stevin does not fold {cursor.next.text} {cursor.peek(1).text} into a table"
        raise cursor.refusal(problem, "Say it in the CREATE statement.")
    raise unknown_action(cursor)


def unknown_action(cursor: Cursor) -> SqlSyntaxError:
    words = f"{cursor.next.text} {cursor.peek(1).text}".strip().upper()
    if not words:
        return cursor.error("what to alter")
    way_out = "Take the statement out, and run it by hand."
    return cursor.refusal(f"no spec can say what ALTER … {words[:60]} does", way_out)


def read_column_path(table: Table, cursor: Cursor) -> tuple[Path, Column]:
    start, path = cursor.next.start, cursor.path()
    if not (column := find(table.columns, path)):
        raise SqlSyntaxError(f"{table.name} has no column '{'.'.join(path)}'", start)
    return (*path[:-1], column.name), column


def _check_is_field(table: Table, path: Path, cursor: Cursor) -> None:
    parent = find(table.columns, path[:-1]) if path[1:] else None
    if parent and parent.type.name != "struct":
        raise cursor.refusal(f"{'.'.join(path)} is a part of a {parent.type.name}, and no field")


def _with_constraints(table: Table, added: list[Constraint], cursor: Cursor) -> Table:
    for constraint in added:
        name = constraint.name.lower()
        if name and name in folded(other.name for other in table.constraints):
            raise cursor.refusal(f"{table.name} already has the constraint '{constraint.name}'")
        dropped = tuple(other for other in table.dropped_constraints if other.lower() != name)
        constraints = (*table.constraints, constraint)
        table = replace(table, constraints=constraints, dropped_constraints=dropped)
    return with_required_key(table) if added else table


def _drop_constraint(table: Table, cursor: Cursor) -> Table:
    start = cursor.take().start
    if cursor.accept("CONSTRAINT"):
        cursor.accept("IF EXISTS")
        names = [cursor.name()]
        gone = [
            c
            for c in table.constraints
            if (c.name or key_name(c, table.name)).lower() == names[0].lower()
        ]
    else:
        is_primary = cursor.take().text.upper() == "PRIMARY"
        cursor.expect("KEY")
        may_be_missing = cursor.accept("IF EXISTS")
        columns = () if is_primary else folded(cursor.listed(cursor.name))
        gone = [
            key
            for key in table.constraints
            if (is_primary and isinstance(key, PrimaryKey))
            or (isinstance(key, ForeignKey) and folded(key.columns) == columns)
        ]
        if not (gone or may_be_missing):
            raise SqlSyntaxError(f"{table.name} has no such key", start)
        names = [key.name or key_name(key, table.name) for key in gone]
    cursor.accept("RESTRICT")
    if cursor.sees("CASCADE"):
        raise cursor.refusal("CASCADE changes other tables", "Drop their foreign keys by name.")
    return replace(
        table,
        constraints=tuple(c for c in table.constraints if c not in gone),
        dropped_constraints=tuple(dict.fromkeys((*table.dropped_constraints, *names))),
    )


def _add_columns(table: Table, cursor: Cursor) -> Table:
    _ = cursor.accept("COLUMNS") or cursor.accept("COLUMN")
    may_exist, has_brackets = cursor.accept("IF NOT EXISTS"), cursor.accept("(")
    while True:
        start, path = cursor.next.start, cursor.path()
        constraints: list[Constraint] = []
        column = read_column(cursor, path[-1], constraints)
        parent = find(table.columns, path[:-1]) if path[1:] else None
        if path[1:] and not (parent and parent.type.name == "struct"):
            raise SqlSyntaxError(f"{table.name} has no struct '{'.'.join(path[:-1])}'", start)
        if parent and column != Column(column.name, column.type, column.nullable, column.comment):
            raise SqlSyntaxError("a struct's field takes only NOT NULL and a COMMENT", start)
        if not find(table.columns, path):
            table = evolve(table, op.AddColumns(((path[:-1], column),)))
            table = _with_constraints(table, constraints, cursor)
        elif not may_exist:
            raise SqlSyntaxError(f"{table.name} already has a column '{'.'.join(path)}'", start)
        table = _positioned(table, path, cursor)
        if not cursor.accept(","):
            break
    if has_brackets:
        cursor.expect(")")
    return table


def _positioned(table: Table, path: Path, cursor: Cursor) -> Table:
    """After FIRST or AFTER, if that comes next."""
    if not (cursor.sees("FIRST") or cursor.sees("AFTER")):
        return table
    _check_is_field(table, path, cursor)
    parent = find(table.columns, path[:-1]) if path[1:] else None
    siblings = list(parent.type.children if parent else table.columns)
    moved = siblings.pop(folded(c.name for c in siblings).index(path[-1].lower()))
    position, names = 0, folded(column.name for column in siblings)
    if cursor.take().text.upper() == "AFTER":
        if cursor.next.value.lower() not in names:
            raise cursor.error("the name of a column beside it")
        position = names.index(cursor.name().lower()) + 1
    siblings.insert(position, moved)
    return replace(table, columns=within(table.columns, path[:-1], lambda _: siblings))


def _drop_columns(table: Table, cursor: Cursor) -> Table:
    _ = cursor.accept("COLUMNS") or cursor.accept("COLUMN")
    may_be_missing, has_brackets = cursor.accept("IF EXISTS"), cursor.accept("(")
    while True:
        path = cursor.path() if may_be_missing else read_column_path(table, cursor)[0]
        _check_is_field(table, path, cursor)
        table = evolve(table, op.DropColumns((path,)))
        if not cursor.accept(","):
            break
    if has_brackets:
        cursor.expect(")")
    return table


def _renamed(table: Table, path: Path, column: Column, cursor: Cursor) -> Table:
    """The column remembers its old name, so that a table that has it keeps its values."""
    _check_is_field(table, path, cursor)
    start, name = cursor.next.start, cursor.name()
    if find(table.columns, (*path[:-1], name)) not in (None, column):
        raise SqlSyntaxError(f"{table.name} already has a column '{name}'", start)
    former = [old for old in (column.name, *column.former_names) if old.lower() != name.lower()]
    table = replace(table, columns=altered(table.columns, path, **renaming(former)))
    renamed = evolve(table, op.RenameColumn(path, name))
    return replace(renamed, partitioned_by=table.partitioned_by and renamed.partitioned_by)


def _alter_column(table: Table, cursor: Cursor) -> Table:
    path, column = read_column_path(table, cursor)
    values: dict[str, object]
    if cursor.sees("FIRST") or cursor.sees("AFTER"):
        return _positioned(table, path, cursor)
    if cursor.accept("COMMENT"):
        values = {"comment": cursor.string() or None}
    elif cursor.accept("SET NOT NULL"):
        values = {"nullable": False}
    elif cursor.accept("DROP NOT NULL"):
        values = {"nullable": True}
    elif cursor.accept("TYPE") or cursor.accept("SET DATA TYPE"):
        values = {"type": read_type(cursor)}
    elif cursor.next.value.lower() == column.name.lower():  # Hive: CHANGE name name type …
        values = _restated(cursor)
        return _positioned(
            replace(table, columns=altered(table.columns, path, **values)), path, cursor
        )
    elif path[1:]:
        raise cursor.error("COMMENT, TYPE, NOT NULL or a position, for a struct's field")
    elif cursor.accept("SET DEFAULT"):
        values = {"default": cursor.until(",")}
    elif cursor.accept("DROP DEFAULT"):
        values = {"default": None}
    elif cursor.accept("SET MASK"):
        values = {"mask": read_mask(cursor)}
    elif cursor.accept("DROP MASK"):
        values = {"mask": NO_MASK}
    elif (tags := read_tag_change(cursor)) is not None:
        values = {"tags": {**column.tags, **tags}}
    else:
        raise unknown_action(cursor)
    return replace(table, columns=altered(table.columns, path, **values))


def _restated(cursor: Cursor) -> dict[str, object]:
    cursor.name()
    values: dict[str, object] = {"type": read_type(cursor)}
    if cursor.accept("COMMENT"):
        values["comment"] = cursor.string() or None
    return values
