"""INSERT, UPDATE, DELETE and MERGE. Sail says which rows change, and to what."""

from stevin_kit.row_engine import ROW_NUMBER, Query, sql_type, values_of
from stevin_kit.sql_reader import quote, quote_path, require


def _cast(text, column):
    return f"CAST({text} AS {sql_type(column.type)})"


def _read_columns(reader, table):
    if not reader.sees("(") or reader.sees("( SELECT"):
        return table.columns
    return [table.column([name]) for name in reader.listed(reader.name)]


def _read_values(reader, columns):
    cells = reader.listed(lambda: reader.until(","))
    require(len(cells) == len(columns), "INSERT_COLUMN_ARITY_MISMATCH")
    return ", ".join(map(_cast, cells, columns))


def _new_rows(unity, table, columns, sql, count):
    """The rows that the query gives, with a value in the columns that it leaves out."""
    names = [column.name.lower() for column in columns]
    rows = [dict(zip(names, row, strict=True)) for row in values_of(Query(unity).run(sql))]
    missing = [column for column in table.columns if column.name.lower() not in names]
    for column in missing:
        _, start, step = column.identity or (None, None, None)
        for number, row in enumerate(rows, count):
            row[column.name.lower()] = column.identity and start + number * step
    for column in sorted(missing, key=lambda column: bool(column.generated)):
        if text := column.generated or column.default:
            query = f"SELECT {_cast(text, column)} FROM _stored ORDER BY {ROW_NUMBER}"
            computed = values_of(Query(unity).run(query, (table, list(rows))))
            for row, (value,) in zip(rows, computed, strict=True):
                row[column.name.lower()] = value
    return rows


def insert(unity, reader, table, overwrites):
    columns = _read_columns(reader, table)
    if reader.accept("VALUES"):
        rows = reader.separated(lambda: f"({_read_values(reader, columns)})")
        sql = f"SELECT * FROM VALUES {', '.join(rows)}"
    else:
        names = [f"c{number}" for number in range(len(columns))]
        casts = ", ".join(f"{_cast(n, c)} AS {n}" for n, c in zip(names, columns, strict=True))
        sql = f"SELECT {casts} FROM ({reader.until()}\n) _given({', '.join(names)})"
    kept = [] if overwrites else unity.rows(table.name)
    return [*kept, *_new_rows(unity, table, columns, sql, len(kept))]


def _read_assignments(reader, table):
    def assignment():
        column = table.column(reader.path()[-1:])
        reader.expect("=")
        return column, reader.until(",", "WHERE", "WHEN")

    reader.expect("SET")
    return reader.separated(assignment)


def _updated(unity, table, assignments, source):
    casts = [f"{_cast(text, column)} AS c{n}" for n, (column, text) in enumerate(assignments)]
    sql = f"SELECT {', '.join([ROW_NUMBER, *casts])} FROM {source}"
    names, rows = [column.name.lower() for column, _ in assignments], list(unity.rows(table.name))
    for number, *values in values_of(Query(unity, numbered=table).run(sql)):
        rows[number] = rows[number] | dict(zip(names, values, strict=True))
    return rows


def update(unity, reader, table):
    assignments = _read_assignments(reader, table)
    return _updated(unity, table, assignments, f"{quote_path(table.name)} {reader.until()}")


def delete(unity, reader, table):
    sql = f"SELECT {ROW_NUMBER} FROM {quote_path(table.name)} {reader.until()}"
    gone = {number for (number,) in values_of(Query(unity, numbered=table).run(sql))}
    return [row for number, row in enumerate(unity.rows(table.name)) if number not in gone]


def merge(unity, reader, table):
    alias = reader.until("USING") or quote(table.name.rpartition(".")[2])
    target = f"{quote_path(table.name)} {alias}"
    reader.expect("USING")
    source, condition = reader.until("ON"), reader.until("WHEN")
    rows, added = unity.rows(table.name), []
    if reader.accept("WHEN MATCHED"):
        only = reader.until("THEN") if reader.accept("AND") else "TRUE"
        reader.expect("THEN UPDATE")
        matched = f"{target} JOIN {source} {condition} WHERE {only}"
        rows = _updated(unity, table, _read_assignments(reader, table), matched)
    if reader.accept("WHEN NOT MATCHED THEN INSERT"):
        columns = _read_columns(reader, table)
        reader.expect("VALUES")
        cells = reader.listed(lambda: reader.until(","))
        pairs = enumerate(zip(cells, columns, strict=True))
        casts = ", ".join(f"{_cast(*pair)} AS c{n}" for n, pair in pairs)
        sql = f"SELECT {casts} FROM {source} LEFT ANTI JOIN {target} {condition}"
        added = _new_rows(unity, table, columns, sql, len(rows))
    return [*rows, *added]
