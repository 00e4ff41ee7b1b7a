"""Unity Catalog in memory: its objects, who may do what, and the statements that reach them.

The stand-in imports nothing from stevin, so that it can disagree with it. rules.py says how sources
are cited.
"""

import re
from datetime import UTC, datetime
from typing import NamedTuple

from stevin_kit import (
    creations,
    descriptions,
    information_schema,
    policies,
    row_engine,
    rules,
    writes,
)
from stevin_kit.alterations import Alteration
from stevin_kit.securables import Securable, key_of, principal, read_name
from stevin_kit.sql_reader import Reader, SqlError, Unknown, require

USER = "dev@example.com"
#: The group that owns the metastore.
ADMINS = "metastore admins"
#: By the words that name it in a statement: its kind, and what reads its CREATE.
_KINDS = {
    "MATERIALIZED VIEW": ("table", creations.pipeline_table),
    "STREAMING TABLE": ("table", creations.pipeline_table),
    "TABLE": ("table", creations.table),
    "VIEW": ("view", creations.view),
    "FUNCTION": ("function", creations.function),
    "VOLUME": ("volume", creations.place),
    "SCHEMA": ("schema", creations.place),
    "CATALOG": ("catalog", creations.place),
}


class Version(NamedTuple):
    operation: str
    table: Securable
    #: Each by column name in lower case.
    rows: list
    time: datetime


class Unity:
    def __init__(self, catalog="main"):
        self.objects = {catalog: Securable("catalog", catalog, USER)}
        self.logs = {}
        #: The caller. Take ADMINS out of its groups, and privileges count.
        self.user, self.groups = USER, {"account users", ADMINS}
        #: Where short names are looked up, unless a request says otherwise.
        self.namespace = ("workspace", "default")
        self.runtime = (18, 2)
        #: Each attribute-based policy, as REST describes it.
        self.policies = []
        #: By key: the values that it may have, if it has a list.
        self.governed_tags = {"class.name": []}
        #: Each is a table, its log, and when it was dropped.
        self.dropped = []
        self._databases = {}

    def rows(self, name):
        return self.logs[name][-1].rows

    def get(self, kind, name):
        securable = self.objects.get(key_of(kind, name))
        missing = "TABLE_OR_VIEW" if kind in ("table", "view") else kind.upper()
        require(securable, f"{missing}_NOT_FOUND", name)
        return securable

    def put(self, securable):
        self.objects[securable.key] = securable
        self._databases.clear()

    def commit(self, operation, table, rows):
        rules.check_table(table, self.objects)
        row_engine.check_rows(self, table, rows) if rows else None
        version = Version(operation, table, rows, datetime.now(UTC))
        self.logs.setdefault(table.name, []).append(version)
        self.put(table)

    def drop_keys_to(self, name):
        for child, key in rules.children_of(name, self.objects):
            child = self.objects[child.key].copy()
            child.keys.remove(key)
            self.put(child)

    def protection_of(self, table):
        return policies.protection_of(self, table)

    @property
    def is_admin(self):
        return ADMINS in self.groups

    def acts_as(self, name):
        return name == self.user or name in self.groups

    def lineage(self, securable):
        """The object, its schema and its catalog."""
        above = self.objects.get(securable.parent)
        return [securable, *(self.lineage(above) if above else ())]

    def may(self, privilege, securable):
        """Privileges are inherited. ALL PRIVILEGES leaves out MANAGE (L/sql-ref-privileges)."""
        enough = {privilege} | (set() if privilege == "MANAGE" else {"ALL PRIVILEGES"})
        granted = (
            self.acts_as(who) and enough & set(held)
            for holder in self.lineage(securable)
            for who, held in holder.grants.items()
        )
        return self.is_admin or self.acts_as(securable.owner) or any(granted)

    def need(self, privilege, securable):
        require(  # github.com/dbt-labs/dbt-fusion/issues/500 has the two lines
            self.may(privilege, securable),
            "INSUFFICIENT_PERMISSIONS",
            f"Insufficient privileges:\nUser does not have permission {privilege} on "
            f"{securable.kind.title()} '{securable.name}'. SQLSTATE: 42501",
        )

    def execute(self, sql):
        if match := re.search(r"`?(\w+)`?\.`?information_schema", sql):
            require(match[1] in self.objects, "TABLE_OR_VIEW_NOT_FOUND", match[1])
            key = (match[1], self.user, *sorted(self.groups))
            if key not in self._databases:
                self._databases[key] = information_schema.database(self, match[1])
            return information_schema.query(self._databases[key], sql)
        reader = Reader(sql)
        result = self._statement(reader)
        reader.accept(";")
        if not reader.done:
            reader.fail("the end")
        return result

    def _statement(self, reader):
        if reader.sees("SELECT", "WITH"):
            return row_engine.select(self, reader.until())
        verb = getattr(self, f"do_{reader.name().lower()}", None)
        if verb is None:
            raise Unknown("this verb")
        return verb(reader)

    def named(self, reader, kind=None):
        return self.get(kind or _KINDS[reader.expect(*_KINDS)][0], read_name(reader))

    def do_begin(self, reader):
        """Not atomic: what ran before a failure stays (L/control-flow/compound-stmt)."""
        handler = []
        if reader.accept("DECLARE EXIT HANDLER FOR SQLEXCEPTION BEGIN"):
            while not reader.accept("RESIGNAL ; END ;"):
                handler.append(reader.until())
                reader.expect(";")
        try:
            while not reader.accept("END"):
                self._statement(reader)
                reader.expect(";")
        except SqlError:
            for statement in handler:
                self.execute(statement)
            raise

    def do_create(self, reader):
        replaces = reader.accept("OR REPLACE", "OR REFRESH")
        if reader.accept("POLICY"):
            self.policies.append(policies.read_policy(self, reader))
            return
        if reader.accept("GOVERNED TAG"):
            key = reader.name()
            self.governed_tags[key] = (
                reader.listed(reader.string) if reader.accept("VALUES") else []
            )
            return
        reader.accept("EXTERNAL")
        words, if_new = reader.expect(*_KINDS), reader.accept("IF NOT EXISTS")
        kind, create = _KINDS[words]
        new = Securable(kind, read_name(reader), self.user)
        new.table_type = words.replace(" ", "_") if " " in words else None
        if new.parent:  # before IF NOT EXISTS: github.com/databricks/dbt-databricks/issues/464
            parent = self.get("schema" if "." in new.parent else "catalog", new.parent)
            self.need(
                f"CREATE {'TABLE' if words in ('VIEW', 'STREAMING TABLE') else words}", parent
            )
        if old := self.objects.get(new.key):
            if if_new:
                reader.until()
                return
            exists = "TABLE_OR_VIEW" if kind in ("table", "view") else kind.upper()
            require(replaces, f"{exists}_ALREADY_EXISTS", new.name)
            same = old.kind == kind and bool(old.pipeline_id) == bool(new.table_type)
            require(same, "WRONG_COMMAND_FOR_OBJECT_TYPE", f"it is a {old.table_type}")
            self.need("MANAGE", old)
        create(self, reader, new, old)

    def do_drop(self, reader):
        words, if_exists = reader.expect(*_KINDS), reader.accept("IF EXISTS")
        kind, name = _KINDS[words][0], read_name(reader)
        cascades = reader.accept("CASCADE")
        if if_exists and key_of(kind, name) not in self.objects:
            return
        target = self.get(kind, name)
        is_materialized = target.table_type == "MATERIALIZED_VIEW"
        right = target.kind == kind and is_materialized == (words == "MATERIALIZED VIEW")
        require(right, "WRONG_COMMAND_FOR_OBJECT_TYPE", f"it is a {target.table_type}")
        self.need("MANAGE", target)
        inside = [other for other in self.objects.values() if other.parent == name]
        require(cascades or not inside, "SCHEMA_NOT_EMPTY")
        if target.pipeline_id:
            pipeline = target.pipeline_id.replace("-", "_")
            inside = [other for other in self.objects.values() if pipeline in other.name]
        self.drop_keys_to(name)
        if target.is_plain_table:
            self.dropped.append((target, self.logs[name], datetime.now(UTC)))
        for gone in (*inside, target):
            del self.objects[gone.key]
            self.logs.pop(gone.key, None)
        self._databases.clear()

    def do_undrop(self, reader):
        """L/sql-ref-syntax-ddl-undrop-table: by name it is the latest, and keys do not return."""
        reader.expect("TABLE")
        wanted = reader.string() if reader.accept("WITH ID") else read_name(reader)
        matches = [entry for entry in self.dropped if wanted in (entry[0].id, entry[0].name)]
        require(matches, "TABLE_OR_VIEW_NOT_FOUND", wanted)
        table, log = matches[-1][0].copy(), matches[-1][1]
        require(table.name not in self.objects, "TABLE_OR_VIEW_ALREADY_EXISTS", table.name)
        self.dropped.remove(matches[-1])
        table.keys, self.logs[table.name] = [], log
        self.put(table)

    def do_alter(self, reader):
        words = reader.expect(*_KINDS)
        old = self.named(reader, _KINDS[words][0])
        self.need("MANAGE", old)
        new = old.copy()
        if words == "VIEW" and old.kind == "view" and reader.accept("AS"):
            # Whether the binding stays is not known, so the stand-in takes the worse case.
            new.columns, _ = [], new.properties.pop("view.schemaMode", None)
            creations.define_view(self, reader, new)
            return
        rows = self.rows(old.name) if old.kind == "table" else []
        alteration = Alteration(self, words, new, rows, reader)
        if new.name != old.name:
            require(new.name not in self.objects, "TABLE_OR_VIEW_ALREADY_EXISTS", new.name)
            require(not rules.children_of(old.name, self.objects), "TABLE_HAS_CHILDREN")
            self.logs[new.name] = self.logs.pop(self.objects.pop(old.name).name, [])
        if alteration.operation:
            self.commit(alteration.operation, new, alteration.rows)
            return
        if new.kind == "table":
            rules.check_table(new, self.objects)
        self.put(new)

    def do_comment(self, reader):
        reader.expect("ON")
        words = reader.expect("COLUMN", "TABLE", "VIEW", "VOLUME", "SCHEMA", "CATALOG")
        path = reader.path()
        name = ".".join(path[:3]).lower()
        target = self.get("table" if words == "COLUMN" else _KINDS[words][0], name).copy()
        self.need("MANAGE", target)
        # github.com/dbeaver/dbeaver/issues/19540
        require(words == "COLUMN" or target.kind == words.lower(), "EXPECT_TABLE_NOT_VIEW")
        reader.expect("IS")
        comment = None if reader.accept("NULL") else reader.string() or None
        (target.column(path[3:]) if words == "COLUMN" else target).comment = comment
        if target.is_plain_table:
            self.commit("SET TBLPROPERTIES", target, self.rows(name))
        else:
            self.put(target)

    def do_grant(self, reader, word="TO"):
        listed = reader.until("ON").upper().replace("_", " ").split(",")
        privileges = {" ".join(privilege.split()) for privilege in listed}
        reader.expect("ON")
        target = self.named(reader).copy()
        self.need("MANAGE", target)
        rules.check_privileges(target, privileges)
        reader.expect(word)
        who = principal(reader.name())
        held = set(target.grants.pop(who, ()))
        if held := held | privileges if word == "TO" else held - privileges:
            target.grants[who] = tuple(sorted(held))
        self.put(target)

    def do_revoke(self, reader):
        self.do_grant(reader, "FROM")

    def _written(self, reader):
        table = self.named(reader, "table")
        require(table.is_plain_table, "UNSUPPORTED_OPERATION", f"it is a {table.table_type}")
        self.need("MODIFY", table)
        return table

    def do_insert(self, reader):
        overwrites = reader.expect("INTO", "OVERWRITE") == "OVERWRITE"
        reader.accept("TABLE")
        table = self._written(reader)
        self.commit("WRITE", table, writes.insert(self, reader, table, overwrites))

    def do_update(self, reader):
        table = self._written(reader)
        self.commit("UPDATE", table, writes.update(self, reader, table))

    def do_delete(self, reader):
        reader.expect("FROM")
        table = self._written(reader)
        self.commit("DELETE", table, writes.delete(self, reader, table))

    def do_merge(self, reader):
        reader.expect("INTO")
        table = self._written(reader)
        self.commit("MERGE", table, writes.merge(self, reader, table))

    def do_optimize(self, reader):
        """It commits only if it finds files to compact, and there are no files here."""
        self.named(reader, "table")

    def do_refresh(self, reader):
        require(self.named(reader).pipeline_id, "WRONG_COMMAND_FOR_OBJECT_TYPE")
        reader.accept("FULL", "ASYNC", "SYNC")

    def do_restore(self, reader):
        """Seen: columns, types and rows come back. Tags and grants are not in the log."""
        table = self.named(reader)
        reader.expect("TO VERSION AS OF")
        version = self.logs[table.name][reader.integer()]
        then = version.table.copy()
        then.name, then.tags, then.grants = table.name, table.tags, table.grants
        self.commit("RESTORE", then, version.rows)

    def do_describe(self, reader):
        what = reader.expect("DETAIL", "HISTORY", "TABLE EXTENDED", "EXTENDED")
        table = self.named(reader, "table")
        if "EXTENDED" in what:
            return descriptions.extended(table)
        is_delta = table.is_plain_table or table.table_type == "STREAMING_TABLE"
        require(is_delta, "EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE")  # seen
        if what == "DETAIL":
            return [descriptions.detail(table, self.rows(table.name))]
        # Documented as refused for a masked table, and seen to work.
        log = descriptions.history(self.logs[table.name])
        return log[: reader.integer()] if reader.accept("LIMIT") else log

    def do_show(self, reader):
        if reader.accept("CREATE TABLE"):
            return [{"createtab_stmt": descriptions.show_create(self.named(reader, "table"))}]
        if reader.accept("TBLPROPERTIES"):
            properties = descriptions.redacted(self.named(reader, "table").properties)
            return [{"key": key, "value": value} for key, value in properties.items()]
        if reader.accept("GRANTS ON"):
            return descriptions.show_grants(self.named(reader))
        if reader.accept("TABLES DROPPED IN"):
            schema = self.named(reader, "schema").name
            entries = (entry for entry in self.dropped if entry[0].parent == schema)
            return [descriptions.dropped(table, time) for table, _, time in entries]
        reader.expect("EFFECTIVE POLICIES ON")
        self.need("MANAGE", target := self.named(reader))
        return [policies.shown(policy) for policy in policies.in_force(self, target)]
