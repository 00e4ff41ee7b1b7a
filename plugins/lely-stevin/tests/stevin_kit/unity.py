"""Unity Catalog and Delta in memory, as far as the documented behaviour goes.

It reads SQL text, never stevin's operations. It does share stevin's model, its DDL reader and its
expression evaluator; the tests on Spark check those against a real engine.
"""

import re
import sqlite3
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from stevin.backends.lakehouse.evaluator import dml
from stevin.backends.lakehouse.evaluator.casts import cast
from stevin.backends.lakehouse.evaluator.compiler import Compiler
from stevin.model import Catalog, Check, Column, Ref, Table, evolve, relations
from stevin.model import operations as op
from stevin.model.sqltext import Cursor, SqlSyntaxError, dotted, names_in, quote
from stevin.model.types import everywhere, find, walk
from stevin.sql import ddl
from stevin_kit import descriptions
from stevin_kit.alterations import (
    check_alteration,
    check_table,
    children_of,
    read_alteration,
    require,
    reshaped_row,
)

USER = "dev@example.com"
NEW_TABLE = {"delta.enableDeletionVectors": "true", "delta.feature.deletionVectors": "supported"}
ONLY_IN_CATALOG = (
    op.Grant,
    op.Revoke,
    op.SetOwner,
    op.SetTags,
    op.UnsetTags,
    op.SetMask,
    op.SetRowFilter,
    op.Rename,
)


class Unknown(Exception):
    """A statement that the stand-in cannot read."""


class Version(NamedTuple):
    operation: str
    table: Table
    #: Each by column name in lower case.
    rows: list


class Unity:
    def __init__(self, catalog="main"):
        self.objects = {catalog: Catalog(name=catalog, owner=USER)}
        self.logs = {}
        #: By table: the names of its attribute-based policies.
        self.policies = {}
        #: By name: each policy as REST describes it.
        self.policy_details = {}
        self.dropped = {}
        self._databases = {}

    def rows(self, name):
        return self.logs[name][-1].rows

    def execute(self, sql):
        if found := re.search(r"`?(\w+)`?\.`?information_schema", sql):
            return self._information(found[1], sql)
        cursor = Cursor(sql)
        try:
            verb = getattr(self, f"do_{cursor.name().lower()}", None)
            if verb is None:
                raise Unknown("this verb")
            result = verb(cursor)
            cursor.end()
        except SqlSyntaxError as error:
            raise Unknown(str(error)) from error
        return result

    def _information(self, catalog, sql):
        require(catalog in self.objects, "TABLE_OR_VIEW_NOT_FOUND")
        if catalog not in self._databases:
            database = self._databases[catalog] = sqlite3.connect(
                ":memory:", check_same_thread=False
            )
            database.row_factory, rows = (
                sqlite3.Row,
                descriptions.information_schema(self.objects, catalog),
            )
            for view, columns in descriptions.VIEWS.items():
                database.execute(f"CREATE TABLE {view} ({columns.replace(' ', ', ')})")
                database.executemany(
                    f"INSERT INTO {view} VALUES ({', '.join('?' for _ in columns.split())})",
                    rows[view],
                )
        try:
            plain = re.sub(r"`?\w+`?\.`?information_schema`?\.", "", sql)
            return [dict(row) for row in self._databases[catalog].execute(plain)]
        except sqlite3.Error as error:
            raise Unknown(str(error)) from error

    def get(self, kind, name):
        found = self.objects.get(Ref(kind, name).key)
        require(
            found,
            "TABLE_OR_VIEW_NOT_FOUND" if kind in ("table", "view") else f"{kind.upper()}_NOT_FOUND",
        )
        return found

    def named(self, cursor, kind=None):
        return self.get(kind or ddl.read_kind(cursor), cursor.object_name())

    def put(self, it):
        self.objects[it.key] = it
        self._databases.clear()

    def commit(self, operation, table, rows):
        check_table(table, self.objects)
        rules = [c.expression for c in table.constraints if isinstance(c, Check)]
        rules += [
            f"{dotted(path)} IS NOT NULL" for path, c in walk(table.columns) if not c.nullable
        ]
        for rule in rules if rows else ():
            require(
                all(map(Compiler(table.columns).text(rule).of, rows)), "DELTA_VIOLATE_CONSTRAINT"
            )
        self.logs.setdefault(table.name, []).append(Version(operation, table, rows))
        self.put(table)

    def do_begin(self, cursor):
        while not cursor.accept("END"):
            self.execute(cursor.until(";"))
            cursor.expect(";")

    def _create_policy(self, cursor):
        name = cursor.name()
        cursor.expect("ON")
        on = self.named(cursor)
        kind = f"{cursor.name()}_{cursor.name()}"
        function = self.named(cursor, "function").name
        cursor.expect("TO")
        self.policy_details[name] = {
            "name": name,
            "policy_type": f"POLICY_TYPE_{kind}",
            "on_securable_type": on.kind.upper(),
            "on_securable_fullname": on.name,
            kind.lower(): {"function_name": function},
            "to_principals": [cursor.name()],
            "except_principals": [cursor.name()] if cursor.accept("EXCEPT") else [],
        }
        cursor.expect("FOR TABLES")
        if cursor.accept("MATCH COLUMNS"):
            cursor.until()
        self.policies.setdefault(on.name, []).append(name)

    def policies_on(self, name):
        names = (*self.policies.get(name, ()), *self.policies.get(name.rpartition(".")[0], ()))
        return [self.policy_details.get(it, {"name": it}) for it in names]

    def do_create(self, cursor):
        if cursor.accept("POLICY"):
            self._create_policy(cursor)
            return
        again = Cursor(cursor.text)
        replaces, if_new = again.sees("OR REPLACE", 1), again.sees("IF NOT EXISTS", 2)
        it = replace(ddl.read_create(again), owner=USER)
        rest, old = again.text[again.next.start :], self.objects.get(it.key)
        cursor.until()
        if it.ref.parent:
            self.get("schema" if "." in it.ref.parent else "catalog", it.ref.parent)
        if old and if_new:
            return
        require(replaces or not old, "TABLE_OR_VIEW_ALREADY_EXISTS")
        for name in names_in(getattr(it, "query", None) or getattr(it, "body", "")):
            known = {".".join(name), f"function:{'.'.join(name)}"} & self.objects.keys()
            require(len(name) != 3 or known, "TABLE_OR_VIEW_NOT_FOUND")
        if it.kind != "table":
            self.put(it)
        elif again.accept("SHALLOW CLONE"):
            source = self.named(again, "table")
            again.expect("TBLPROPERTIES")
            properties = {**source.properties, **ddl.read_pairs(again)}
            self.commit(
                "CLONE",
                replace(it, columns=source.columns, properties=properties),
                self.rows(source.name),
            )
        elif again.accept("AS SELECT"):
            self._replace(it, old, again)
        elif rest:
            raise Unknown(rest)
        else:
            require(
                not any(isinstance(c, Check) for c in it.constraints), "ONLY_KEYS_IN_CREATE_TABLE"
            )
            self.commit("CREATE TABLE", _as_created(it), [])

    def _replace(self, new, old, cursor):
        """It keeps grants, owner and tags, and the comments of columns copied as they are."""
        require(
            not (old.cluster_by and new.partitioned_by), "DELTA_CLUSTERING_TO_PARTITIONED_TABLE"
        )
        columns, values = [], {}
        while not cursor.accept("FROM"):
            cursor.accept(",")
            text = cursor.until(",", "AS", "FROM")
            value, is_computed = Compiler(old.columns).text(text), cursor.accept("AS")
            was = find(old.columns, (cursor.name() if is_computed else Cursor(text).name(),))
            column = Column(was.name, value.type, tags=was.tags) if is_computed else was
            columns.append(
                everywhere(replace(column, default=None), lambda c: replace(c, nullable=True))
            )
            values[was.name.lower()] = value.of
        rows = [
            {name: of(row) for name, of in values.items()}
            for row in self.rows(cursor.object_name())
        ]
        features = {k: v for k, v in old.properties.items() if k.startswith("delta.feature.")}
        new = replace(
            new,
            columns=tuple(columns),
            properties=features | dict(new.properties),
            tags=old.tags,
            grants=old.grants,
            owner=old.owner,
        )
        self.commit("CREATE OR REPLACE TABLE AS SELECT", _as_created(new), rows)
        self._unlink(new.name)

    def _unlink(self, name):
        for child, key in children_of(name, self.objects):
            self.put(evolve(self.objects[child.key], op.DropConstraint(key)))

    def do_drop(self, cursor):
        it = self.named(cursor)
        for other in [*self.objects.values()] if cursor.accept("CASCADE") else ():
            if other.ref.parent == it.name:
                del self.objects[other.key]
                self.logs.pop(other.key, None)
        require(
            all(other.ref.parent != it.name for other in self.objects.values()), "SCHEMA_NOT_EMPTY"
        )
        self._unlink(it.name)
        del self.objects[it.key]
        self.dropped[it.key] = it, self.logs.pop(it.key, None)
        self._databases.clear()

    def do_undrop(self, cursor):
        cursor.expect("TABLE")
        table, log = self.dropped.pop(cursor.object_name())
        self.logs[table.name] = log
        self.put(table)

    def do_alter(self, cursor):
        it = self.named(cursor)
        if it.kind == "view" and cursor.accept("AS"):
            self.put(replace(it, query=cursor.until()))
        else:
            self.change(it, read_alteration(cursor, it))

    def do_comment(self, cursor):
        cursor.expect("ON")
        it = self.named(cursor)
        cursor.expect("IS")
        self.change(it, op.SetComment(None if cursor.accept("NULL") else cursor.string()))

    def do_grant(self, cursor, kind=op.Grant, word="TO"):
        privileges = ddl.read_privileges(cursor)
        cursor.expect("ON")
        it = self.named(cursor)
        cursor.expect(word)
        require(set(privileges) <= set(relations.PRIVILEGES[it.kind]), "INVALID_PRIVILEGE")
        self.change(it, kind(relations.principal(cursor.name()), privileges))

    def do_revoke(self, cursor):
        self.do_grant(cursor, op.Revoke, "FROM")

    def change(self, it, operation):
        new = evolve(it, operation)
        if it.kind == "table":
            check_alteration(it, operation, self.objects)
            check_table(new, self.objects)
        if isinstance(operation, op.Rename):
            require(new.name not in self.objects, "TABLE_OR_VIEW_ALREADY_EXISTS")
            require(not children_of(it.name, self.objects), "TABLE_HAS_CHILDREN")
            self.logs[new.name] = self.logs.pop(self.objects.pop(it.name).name)
        if it.kind != "table" or isinstance(operation, ONLY_IN_CATALOG):
            self.put(new)
            return
        renames = (
            {operation.to: operation.path[-1]} if isinstance(operation, op.RenameColumn) else {}
        )
        rows = [reshaped_row(row, it.columns, new.columns, renames) for row in self.rows(it.name)]
        self.commit("CHANGE COLUMN", new, rows)

    def do_select(self, cursor):
        items = []
        while not cursor.accept("FROM"):
            cursor.accept(",")
            text = cursor.until(",", "AS", "FROM")
            items.append((text, cursor.name() if cursor.accept("AS") else text.strip("`")))
        table = self.named(cursor, "table")
        compile_, rows = Compiler(table.columns).text, self.rows(table.name)
        if cursor.accept("WHERE"):
            rows = list(filter(compile_(cursor.until("ORDER", "LIMIT")).of, rows))
        if cursor.accept("ORDER BY"):
            rows = sorted(
                rows, key=compile_(quote(cursor.name())).of, reverse=cursor.accept("DESC")
            )
        rows = rows[: cursor.integer()] if cursor.accept("LIMIT") else rows
        if items[0][0].startswith("count_if"):
            return [{name: len(list(filter(compile_(text[8:]).of, rows))) for text, name in items}]
        items = [(quote(c.name), c.name) for c in table.columns] if items[0][0] == "*" else items
        return [{name: compile_(text).of(row) for text, name in items} for row in rows]

    def do_update(self, cursor):
        cursor.accept("FROM")
        self._write(self.named(cursor, "table"), _with_intervals(cursor.text))
        while not cursor.done:
            cursor.take()

    do_delete = do_update

    def do_insert(self, cursor):
        overwrites = cursor.name().upper() == "OVERWRITE"
        sql = cursor.text.replace("OVERWRITE", "INTO", overwrites)
        if found := re.fullmatch(r"(INSERT INTO \S+) SELECT (.*)", sql, re.S):  # the original's way
            sql = f"{found[1]} VALUES ({found[2]})".replace("current_user()", "'dev@example.com'")
        self._write(self.named(cursor, "table"), sql, overwrites)
        cursor.until()

    def _write(self, table, sql, overwrites=False):
        writing, compile_ = dml.writing(sql, table), Compiler(table.columns).text
        values = {name: compile_(text).of for name, text in writing.values.items()}
        old = filter(compile_(writing.keep).of, [] if overwrites else self.rows(table.name))
        rows = [row | {name: of(row) for name, of in values.items()} for row in old]
        for given in writing.inserts:
            row = {}
            for c in sorted(table.columns, key=lambda c: bool(c.generated)):
                number = c.identity and str(c.identity.start + len(rows) * c.identity.increment)
                text = given.get(c.name.lower()) or number or c.generated or c.default or "NULL"
                row[c.name.lower()] = cast(compile_(text), c.type).of(row)
            rows.append(row)
        self.commit("WRITE", table, rows)

    def do_merge(self, cursor):
        """Only those that take a lock: ours, and the original's, which just makes the row."""
        cursor.expect("INTO")
        name = self.named(cursor, "table").name
        found = re.search(
            r"SELECT (\S+) AS id.*?(?:WHEN MATCHED AND (.*) THEN UPDATE (.*) )?"
            r"WHEN NOT MATCHED THEN INSERT (.*)",
            cursor.until(),
        )
        target, free, update, insert = found.groups()
        if not self.execute(f"SELECT id FROM {name} WHERE id = {target}"):
            values = re.sub(r"\w+\.id\b", lambda _: target, insert)
            self.execute(_with_intervals(f"INSERT INTO {name} {values}"))
        elif update:
            self.execute(
                f"UPDATE {name} {update} WHERE id = {target} AND {free.replace('held.', '')}"
            )

    def do_restore(self, cursor):
        table = self.named(cursor)
        cursor.expect("TO VERSION AS OF")
        _, then, rows = self.logs[table.name][cursor.integer()]
        self.commit(
            "RESTORE", replace(then, name=table.name, tags=table.tags, grants=table.grants), rows
        )

    def do_describe(self, cursor):
        what, table = cursor.name().upper(), self.named(cursor, "table")
        if what == "DETAIL":
            return [descriptions.detail(table, self.rows(table.name))]
        require(
            not table.protected,
            "ROW_LEVEL_SECURITY_COLUMN_MASK_FEATURE_NOT_SUPPORTED.DESCRIBE_HISTORY",
        )
        cursor.expect("LIMIT")
        log = [
            {"version": n, "operation": v.operation} for n, v in enumerate(self.logs[table.name])
        ]
        return log[::-1][: cursor.integer()]

    def do_show(self, cursor):
        if cursor.accept("CREATE"):
            return [{"createtab_stmt": descriptions.show_create(self.named(cursor))}]
        if cursor.accept("TBLPROPERTIES"):
            return [
                {"key": k, "value": v} for k, v in self.named(cursor, "table").properties.items()
            ]
        cursor.expect("EFFECTIVE POLICIES ON")
        return [
            {
                "Policy Name": it["name"],
                "Policy Type": it.get("policy_type", "").removeprefix("POLICY_TYPE_"),
                **{key: it.get(key) for key in ("on_securable_type", "on_securable_fullname")},
            }
            for it in self.policies_on(self.named(cursor).name)
        ]


def _with_intervals(sql):
    def moment(found):
        return f"TIMESTAMP '{datetime.now(UTC) + timedelta(**{found[2].lower(): float(found[1])})}'"

    return re.sub(r"current_timestamp\(\) \+ INTERVAL (\S+) (SECONDS|MINUTES)", moment, sql)


def _as_created(table):
    prefix, properties = "delta.constraints.", NEW_TABLE | dict(table.properties)
    checks = [
        Check(k.removeprefix(prefix), properties.pop(k))
        for k in [*properties]
        if k.startswith(prefix)
    ]
    if any(column.type.name == "timestamp_ntz" for _, column in walk(table.columns)):
        properties["delta.feature.timestampNtz"] = "supported"
    return replace(table, properties=properties, constraints=(*table.constraints, *checks))
