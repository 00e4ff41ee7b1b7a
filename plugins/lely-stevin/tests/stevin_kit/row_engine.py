"""Every expression and query goes to Sail. Rows are kept as Python values between statements.

Sail has no Unity Catalog, so a query is first given what that would add: tables behind their masks
and filters, views, SQL functions and the caller's groups.
"""

import copy
import threading

from stevin_kit import sail
from stevin_kit.securables import Column, Type, walk
from stevin_kit.sql_reader import Reader, SqlError, Unknown, quote, require, substitute

ROW_NUMBER = "_stand_in_row"
_ARROW = {"tinyint": "int8", "smallint": "int16", "int": "int32", "bigint": "int64"}
_ARROW |= {"float": "float", "double": "double", "boolean": "bool", "binary": "binary"}
_ARROW |= {"date": "date32[day]", "timestamp_ntz": "timestamp[us]", "void": "null"}
_ERROR_CLASSES = {"NumberFormatException": "CAST_INVALID_INPUT"}
_ERROR_CLASSES |= {"ParseException": "PARSE_SYNTAX_ERROR"}
#: The session's temporary views are shared by all warehouses of the process.
_lock = threading.RLock()
_registered = {}


def _arrow_type(kind):
    import pyarrow as pa

    inner = [_arrow_type(field.type) for field in kind.fields]
    if kind.name == "struct":
        return pa.struct(zip((field.name for field in kind.fields), inner, strict=True))
    if kind.name in ("array", "map"):
        return (pa.list_ if kind.name == "array" else pa.map_)(*inner)
    if kind.name == "decimal":
        return pa.decimal128(*kind.size)
    if kind.name == "timestamp":
        return pa.timestamp("us", "UTC")
    return pa.type_for_alias(_ARROW.get(kind.name, "string"))


def _own_type(arrow):
    import pyarrow as pa

    if pa.types.is_struct(arrow):
        return Type("struct", fields=[Column(f.name, _own_type(f.type)) for f in arrow])
    if pa.types.is_map(arrow):
        parts = {"key": arrow.key_type, "value": arrow.item_type}
        return Type("map", fields=[Column(name, _own_type(it)) for name, it in parts.items()])
    if pa.types.is_list(arrow):
        return Type("array", fields=[Column("element", _own_type(arrow.value_type))])
    if pa.types.is_decimal(arrow):
        return Type("decimal", (arrow.precision, arrow.scale))
    if pa.types.is_timestamp(arrow) and arrow.tz:
        return Type("timestamp")
    return Type({alias: name for name, alias in _ARROW.items()}.get(str(arrow), "string"))


def sql_type(kind):
    """As a CAST takes it."""
    if kind.name == "struct":
        return f"struct<{','.join(f'{quote(f.name)}:{sql_type(f.type)}' for f in kind.fields)}>"
    if kind.fields:
        return f"{kind.name}<{','.join(sql_type(field.type) for field in kind.fields)}>"
    return "string" if kind.name in ("string", "char", "varchar") else str(kind)


def _with_null_fields(array):
    """Sail reads a field of a NULL struct from the field's own buffer, so that must be NULL too."""
    import pyarrow as pa

    if pa.types.is_struct(array.type):
        fields = [_with_null_fields(field) for field in array.flatten()]
        return pa.StructArray.from_arrays(fields, fields=list(array.type), mask=array.is_null())
    if pa.types.is_list(array.type):
        items = _with_null_fields(array.values)
        return pa.ListArray.from_arrays(array.offsets, items, mask=array.is_null())
    return array


def _register(table, rows):
    """Gives a query for the rows as they are stored, each with its number."""
    import pyarrow as pa

    name = "t" + table.name.encode().hex()
    types = {column.name: _arrow_type(column.type) for column in table.columns}
    known_rows, known_types = _registered.get(name, (None, None))
    if known_rows is not rows or known_types != list(types.items()):
        padded = [*rows, {}]  # pyspark takes no empty Arrow table
        arrays = {
            column: _with_null_fields(pa.array([row.get(column.lower()) for row in padded], kind))
            for column, kind in types.items()
        }
        numbers = pa.array([*range(len(rows)), -1])
        frame = sail.session().createDataFrame(pa.table(arrays | {ROW_NUMBER: numbers}))
        frame.createOrReplaceTempView(name)
        _registered[name] = rows, list(types.items())
    return f"{name} WHERE {ROW_NUMBER} >= 0"


def _bind(expression, values):
    """The expression, with each of the names replaced by SQL."""

    def replacement(path, reader):
        if path[0] in values and not reader.sees("("):
            return ".".join([values[path[0]], *map(quote, path[1:])])
        return None

    return substitute(expression, replacement)


def _lambda_function(name, arguments, number):
    """The higher-order functions that Sail 0.7 lacks, in terms of those that it has."""
    reader, item = Reader(arguments[-1]), f"_entry{number}"
    first, second = (parameter.lower() for parameter in reader.listed(reader.name))
    reader.expect("->")
    if name == "zip_with":
        body = _bind(reader.until(), {first: f"{item}.`0`", second: f"{item}.`1`"})
        left, right = (f"transform({argument}, _same -> _same)" for argument in arguments[:2])
        return f"transform(arrays_zip({left}, {right}), {item} -> {body})"
    body = _bind(reader.until(), {first: f"{item}.key", second: f"{item}.value"})
    parts = {"keys": f"map_keys({arguments[0]})", "values": f"map_values({arguments[0]})"}
    parts[name.removeprefix("transform_")] = (
        f"transform(map_entries({arguments[0]}), {item} -> {body})"
    )
    return f"map_from_arrays({parts['keys']}, {parts['values']})"


class Query:
    """Resolves names as the caller sees them, and runs the result."""

    def __init__(self, unity, namespace=None, numbered=None):
        self.unity, self.namespace = unity, namespace or unity.namespace
        #: The table whose rows keep their numbers, for a statement that changes them.
        self.numbered = numbered
        self.tables = []

    def run(self, sql, stored=None):
        """`stored` is a table and rows, which `FROM _stored` reads with no mask or filter."""
        from pyspark.errors import PySparkException

        with _lock:
            sql = self.resolve(sql)
            if stored:
                sql = sql.replace("FROM _stored", f"FROM (SELECT * FROM {_register(*stored)})")
            try:
                return sail.session().sql(sql).toArrow()
            except PySparkException as error:
                kind = type(error).__name__
                if kind == "UnsupportedOperationException":
                    raise Unknown(f"Sail lacks {error}") from error
                raise SqlError(f"[{_ERROR_CLASSES.get(kind, kind)}] {error}") from error

    def resolve(self, sql):
        return substitute(sql, lambda path, reader: self._replacement(path, reader, sql))

    def _replacement(self, path, reader, sql):
        name = ".".join((*self.namespace[: max(0, 3 - len(path))], *path))
        before = reader.tokens[reader.at - 2 * len(path)].text.upper()
        if reader.sees("("):
            return self._call(path, name, reader, is_source=before in ("FROM", "JOIN"))
        if before not in ("FROM", "JOIN") and not (len(path) == 3 and name in self.unity.objects):
            return None
        if len(path) == 1 and name not in self.unity.objects:  # a CTE, or EXTRACT(x FROM column)
            return None
        table = self.unity.get("table", name)
        self.tables.append(table)
        if reader.accept("VERSION AS OF"):
            require(not table.protected, "COLUMN_MASKS_FEATURE_NOT_SUPPORTED.TIME_TRAVEL")
            version = self.unity.logs[name][reader.integer()]
            source = self._rows(version.table, version.rows)
        elif table.kind == "view":
            parts = [table.properties[f"view.catalogAndNamespace.part.{n}"] for n in (0, 1)]
            names = ", ".join(quote(column.name) for column in table.columns)
            source = f"SELECT * FROM ({Query(self.unity, parts).resolve(table.query)}) _v({names})"
        else:
            source = self._rows(table, self.unity.rows(name))
        clauses = "WHERE ORDER GROUP LIMIT JOIN LEFT RIGHT FULL INNER CROSS ON USING UNION LATERAL"
        has_alias = reader.next.is_name and not reader.sees(*clauses.split())
        return f"({source})" if has_alias else f"({source}) AS {quote(path[-1])}"

    def _call(self, path, name, reader, is_source):
        def arguments():
            return [self.resolve(text) for text in reader.listed(lambda: reader.until(","))]

        if path[0] in ("is_account_group_member", "is_member"):
            return str(reader.listed(reader.string)[0] in self.unity.groups).upper()
        if path[0] in ("current_user", "session_user"):
            arguments()
            return f"'{self.unity.user}'"
        if path[0] in ("transform_keys", "transform_values", "zip_with"):
            return _lambda_function(path[0], given := arguments(), len(given[-1]))
        if f"function:{name}" in self.unity.objects and len(path) > 1:
            return self._inline(name, arguments())
        require(len(path) < 3 or is_source, "UNRESOLVED_ROUTINE", name)
        return None

    def _inline(self, name, arguments):
        function = self.unity.get("function", name)
        given = [*arguments, *(p.default for p in function.columns[len(arguments) :])]
        values = {
            parameter.name.lower(): f"CAST({text} AS {sql_type(parameter.type)})"
            for parameter, text in zip(function.columns, given, strict=False)
        }
        return f"({self.resolve(_bind(function.body, values))})"

    def _rows(self, table, rows):
        masks, filters = self.unity.protection_of(table)
        items = [ROW_NUMBER] if table is self.numbered else []
        for column in table.columns:
            value = quote(column.name)
            if mask := masks.get(column.name):
                masked = self._inline(mask.function, [value, *map(quote, mask.columns)])
                value = f"CAST({masked} AS {sql_type(column.type)})"
            items.append(f"{value} AS {quote(column.name)}")
        tests = (self._inline(call.function, [*map(quote, call.columns)]) for call in filters)
        return " AND ".join([f"SELECT {', '.join(items)} FROM {_register(table, rows)}", *tests])


def values_of(result):
    return list(zip(*(column.to_pylist() for column in result.columns), strict=True))


def select(unity, sql):
    if not sql.startswith("SELECT typeof(first("):
        return Query(unity).run(sql).to_pylist()
    # Sail folds typeof away with the aggregate inside it, and then gives no row.
    reader = Reader(sql)
    reader.expect("SELECT")

    def item():
        reader.expect("TYPEOF ( FIRST")
        expression = reader.bracketed()
        reader.expect(")")
        return f"{expression} {reader.until(',', 'FROM')}"

    columns = columns_of(unity, f"SELECT {', '.join(reader.separated(item))} {reader.until()}")
    return [{column.name: str(column.type) for column in columns}]


def select_into(unity, sql):
    """The columns and rows of CREATE TABLE AS SELECT.

    Seen: a column that is copied as it is keeps its comment, and NOT NULL is lost.
    """
    query = Query(unity)
    result = query.run(sql)
    reader, copied = Reader(sql), set()
    if reader.accept("SELECT") and query.tables:
        for item in reader.separated(lambda: Reader(reader.until(",", "FROM"))):
            if item.sees("*"):
                copied |= {column.name.lower() for column in query.tables[0].columns}
            elif item.next.is_name and len(item.tokens) == 2:
                copied.add(item.name().lower())
    columns = []
    for field in result.schema:
        source = field.name.lower() in copied and query.tables[0].find([field.name])
        if source:
            columns.append(Column(field.name, copy.deepcopy(source.type), comment=source.comment))
        else:
            columns.append(Column(field.name, _own_type(field.type)))
    for _, column in walk(columns):
        column.nullable = True
    names = [column.name.lower() for column in columns]
    return columns, [dict(zip(names, row, strict=True)) for row in values_of(result)]


def columns_of(unity, sql):
    result = Query(unity).run(f"SELECT * FROM ({sql}\n) LIMIT 0")
    return [Column(field.name, _own_type(field.type)) for field in result.schema]


def check_rows(unity, table, rows):
    """Seen: a NULL struct counts as a NULL field. Delta takes a CHECK that is NULL as broken."""
    for path, column in walk(table.columns):
        if not column.nullable or column.type.name in ("char", "varchar"):

            def check(values, key, column=column):
                value = values[key]
                require(column.nullable or value is not None, "DELTA_VIOLATE_CONSTRAINT", "NULL")
                fits = column.type.name not in ("char", "varchar") or value is None
                require(
                    fits or len(value) <= column.type.size[0], "DELTA_EXCEED_CHAR_VARCHAR_LIMIT"
                )

            edit_rows(rows, table, path, check, on_null=lambda c=column: check({0: None}, 0, c))
    if rows and table.checks:
        broken = " OR ".join(f"NOT coalesce(({text}), FALSE)" for text in table.checks.values())
        result = Query(unity).run(f"SELECT 1 FROM _stored WHERE {broken}", (table, rows))
        require(not result.num_rows, "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES")


def edit_rows(rows, table, path, edit, on_null=lambda: None):
    """New rows, in which `edit(values, key)` has changed what holds the last part of the path."""

    def edit_holder(values, columns, path, is_row=False):
        column = next(column for column in columns if column.name.lower() == path[0].lower())
        values, key = dict(values), column.name.lower() if is_row else column.name
        if not path[1:]:
            edit(values, key)
            return values
        value, fields = values[key], column.type.fields
        if value is None:
            on_null()
        elif column.type.name == "struct":
            values[key] = edit_holder(value, fields, path[1:])
        elif column.type.name == "array":
            values[key] = [edit_holder({"element": v}, fields, path[1:])["element"] for v in value]
        else:
            entries = ({"key": k, "value": v} for k, v in value)
            values[key] = [tuple(edit_holder(e, fields, path[1:]).values()) for e in entries]
        return values

    return [edit_holder(row, table.columns, path, is_row=True) for row in rows]


def widen(value, old, new):
    import pyarrow as pa

    return pa.scalar(value, _arrow_type(old)).cast(_arrow_type(new)).as_py()
