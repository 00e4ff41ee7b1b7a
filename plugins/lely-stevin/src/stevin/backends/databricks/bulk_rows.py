"""The rows and lists of a bulk read, put together into objects."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from stevin.backends.databricks.listed_tables import listed_object
from stevin.backends.databricks.rest import Info
from stevin.backends.sql.engine import Rows
from stevin.model import relations as model
from stevin.model.evolution import in_order
from stevin.model.parsing import parse_type
from stevin.model.relations import Relation
from stevin.model.sqltext import trimmed
from stevin.model.state import Facts, Live
from stevin.model.types import VOID, Column, Mask, Struct

_DATA_ACCESS: Mapping[str, model.DataAccess] = {
    "CONTAINS SQL": "contains_sql",
    "READS SQL DATA": "reads_sql_data",
}


class BulkRows:
    def __init__(self) -> None:
        #: By view, then by the full name of the object or constraint that a row is about.
        self.rows: dict[str, dict[str, Rows]] = defaultdict(dict)
        self.schemata: dict[str, Rows] = {}
        #: By schema. None for one whose tables we may not list.
        self.listed: dict[str, list[Info] | None] = {}
        self.described: dict[str, Info] = {}

    def keys(self) -> dict[str, list[model.Key]]:
        """By table. Keys are named within their schema."""
        uses: dict[str, tuple[str, Rows]] = {}
        for table, rows in self.rows["key_column_usage"].items():
            for row in sorted(rows, key=lambda row: int(row["ordinal_position"])):
                name = f"{table.rpartition('.')[0]}.{row['constraint_name']}".lower()
                uses.setdefault(name, (table, []))[1].append(row)
        keys: dict[str, list[model.Key]] = defaultdict(list)
        for name, (table, rows) in uses.items():
            columns, own = tuple(row["column_name"] for row in rows), rows[0]["constraint_name"]
            if link := self.rows["referential_constraints"].get(name):
                parent, theirs = uses.get(referenced_key(link[0]), ("", []))
                at = {row["ordinal_position"]: row["column_name"] for row in theirs}
                referenced = tuple(
                    at.get(row["position_in_unique_constraint"] or row["ordinal_position"], "")
                    for row in rows
                )
                keys[table].append(model.ForeignKey(columns, parent, referenced, own))
            elif name in self.rows["table_constraints"]:  # only the UNIQUE ones are read
                keys[table].append(model.UniqueKey(columns, own))
            else:
                keys[table].append(model.PrimaryKey(columns, own))
        return keys

    def objects(self) -> Iterator[Live]:
        for catalog, rows in self.schemata.items():
            info = self.described.get(catalog, {})
            common = self._common(catalog, "catalog", info.get("comment"), info.get("owner"))
            yield _live(model.Catalog(location=info.get("storage_root"), **common))
            for row in rows:
                if row["schema_name"] != "information_schema":
                    yield self._schema(f"{catalog}.{row['schema_name']}".lower(), row)
        keys = self.keys()
        for schema, tables in self.listed.items():
            for info in tables or ():
                name = f"{schema}.{info['name']}".lower()
                yield self._table_or_view(listed_object(name, info), keys.get(name, []))
        for name, (row, *_) in self.rows["routines"].items():
            yield self._function(name, row)
        for name, (row, *_) in self.rows["volumes"].items():
            location = row["storage_location"] if row["volume_type"] == "EXTERNAL" else None
            common = self._common(name, "volume", row["comment"], row["volume_owner"])
            yield _live(model.Volume(location=location, **common))

    def _schema(self, name: str, row: Mapping[str, Any]) -> Live:
        common = self._common(name, "schema", row["comment"], row["schema_owner"])
        location = self.described.get(name, {}).get("storage_root")
        is_unlisted = self.listed.get(name, []) is None
        facts = Facts(exists=True, kind="schema", contents_unread=is_unlisted)
        return Live(model.Schema(location=location, **common), facts)

    def _common(
        self, name: str, family: str, comment: str | None, owner: str | None
    ) -> dict[str, Any]:
        return {
            "name": name,
            "comment": comment or None,
            "owner": model.principal(owner) if owner else None,
            **self._tags_and_grants(name, family),
        }

    def _tags_and_grants(self, name: str, family: str) -> dict[str, Any]:
        grants = defaultdict(set)
        for row in self.rows[f"{family}_privileges"].get(name, ()):
            grants[model.principal(row["grantee"])].add(model.privilege(row["privilege_type"]))
        return {
            "tags": _tags(self.rows[f"{family}_tags"].get(name, [])),
            "grants": {who: tuple(sorted(held)) for who, held in sorted(grants.items())},
        }

    def _function(self, name: str, row: Mapping[str, Any]) -> Live:
        common = self._common(name, "routine", row["comment"], row["routine_owner"])
        function = model.Function(returns=VOID, body="", **common)
        if row["routine_type"] not in ("FUNCTION", None):
            return _live(function, f"it is a {row['routine_type'].lower()}")
        if row["routine_body"] != "SQL":
            return _live(function, f"it is a {row['external_language'] or 'non-SQL'} function")
        try:
            parameters = tuple(
                model.Parameter(
                    entry["parameter_name"],
                    parse_type(entry["full_data_type"]),
                    entry["parameter_default"],
                    entry["comment"] or None,
                )
                for entry in _by_position(self.rows["parameters"].get(name, []))
            )
            columns = [
                Column(
                    c["column_name"], parse_type(c["full_data_type"]), True, c["comment"] or None
                )
                for c in _by_position(self.rows["routine_columns"].get(name, []))
            ]
            if returns_table(row) and not columns:
                raise ValueError("the columns that it returns are not listed")
            returns = Struct(columns) if columns else parse_type(row["full_data_type"] or "")
        except ValueError as error:
            return _live(function, f"its signature cannot be read ({error})")
        return _live(
            replace(
                function,
                parameters=parameters,
                returns=returns,
                returns_table=bool(columns),
                body=trimmed(row["routine_definition"] or ""),
                deterministic=(row["is_deterministic"] or "yes").lower() in ("yes", "true"),
                data_access=_DATA_ACCESS.get((row["sql_data_access"] or "").replace("_", " ")),
            )
        )

    def _table_or_view(self, live: Live, keys: Sequence[model.Key]) -> Live:
        relation, name = live.relation, live.relation.name
        assert isinstance(relation, model.Table | model.View)
        values = self._tags_and_grants(name, "table")
        values["columns"] = self.with_tags_and_masks(name, relation.columns)
        if isinstance(relation, model.Table):
            values["constraints"] = in_order((*keys, *relation.constraints))
            for row in self.rows["row_filters"].get(name, ()):
                columns = _names(row["target_columns"])
                values["row_filter"] = model.RowFilter(row["filter_name"].lower(), columns)
        return Live(replace(relation, **values), live.facts)

    def with_tags_and_masks(self, table: str, columns: Sequence[Column]) -> tuple[Column, ...]:
        masks = {
            row["column_name"].lower(): Mask(row["mask_name"].lower(), _names(row["using_columns"]))
            for row in self.rows["column_masks"].get(table, ())
        }
        tags = defaultdict(list)
        for row in self.rows["column_tags"].get(table, ()):
            tags[row["column_name"].lower()].append(row)

        def completed(column: Column) -> Column:
            name = column.name.lower()
            return replace(column, mask=masks.get(name, column.mask), tags=_tags(tags[name]))

        return tuple(map(completed, columns) if masks or tags else columns)


def _live(relation: Relation, unmodelled: str | None = None) -> Live:
    reasons = (unmodelled,) if unmodelled else ()
    return Live(relation, Facts(exists=True, kind=relation.kind, unmodelled=reasons))


def returns_table(routine: Mapping[str, Any]) -> bool:
    return (routine["data_type"] or "").startswith("TABLE")


def referenced_key(link: Mapping[str, Any]) -> str:
    parts = (link[f"unique_constraint_{part}"] for part in ("catalog", "schema", "name"))
    return ".".join(parts).lower()


def _by_position(rows: Rows) -> Rows:
    return sorted(rows, key=lambda row: int(row["ordinal_position"]))


def _tags(rows: Rows) -> dict[str, str]:
    return dict(sorted((row["tag_name"], row["tag_value"] or "") for row in rows))


def _names(text: str | None) -> tuple[str, ...]:
    return tuple(name.strip().strip("`") for name in text.split(",")) if text else ()
