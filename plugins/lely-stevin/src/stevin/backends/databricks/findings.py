"""The rows and lists of a bulk read, put together into objects."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from stevin.backends.sql.engine import Rows
from stevin.model import relations as model
from stevin.model.evolution import in_order
from stevin.model.parsing import parse_type, spark_column
from stevin.model.relations import Relation
from stevin.model.sqltext import trimmed
from stevin.model.state import CHECKS, Facts, Live, own_properties
from stevin.model.types import Column, Mask


class Findings:
    def __init__(self) -> None:
        #: By view, then by the full name of the object or constraint that a row is about.
        self.rows: dict[str, dict[str, Rows]] = defaultdict(dict)
        self.schemata: dict[str, Rows] = {}
        self.listed: dict[str, list[Any]] = {}
        self.described: dict[str, Any] = {}

    def keys(self) -> dict[str, list[model.PrimaryKey | model.ForeignKey]]:
        """By table. Keys are named within their schema."""
        uses: dict[str, tuple[str, Rows]] = {}
        for table, rows in self.rows["key_column_usage"].items():
            for row in sorted(rows, key=lambda row: int(row["ordinal_position"])):
                name = f"{table.rpartition('.')[0]}.{row['constraint_name']}".lower()
                uses.setdefault(name, (table, []))[1].append(row)
        found: dict[str, list[model.PrimaryKey | model.ForeignKey]] = defaultdict(list)
        for name, (table, rows) in uses.items():
            columns, own = tuple(row["column_name"] for row in rows), rows[0]["constraint_name"]
            if link := self.rows["referential_constraints"].get(name):
                parent, theirs = uses.get(referenced_key(link[0]), ("", []))
                at = {row["ordinal_position"]: row["column_name"] for row in theirs}
                referenced = tuple(
                    at.get(row["position_in_unique_constraint"] or row["ordinal_position"], "")
                    for row in rows
                )
                found[table].append(model.ForeignKey(columns, parent, referenced, own))
            else:
                found[table].append(model.PrimaryKey(columns, own))
        return found

    def objects(self) -> Iterator[Live]:
        for catalog, rows in self.schemata.items():
            info = self.described.get(catalog, {})
            common = self._common(catalog, "catalog", info.get("comment"), info.get("owner"))
            yield _live(model.Catalog(location=info.get("storage_root"), **common))
            for row in rows:
                if row["schema_name"] != "information_schema":
                    name = f"{catalog}.{row['schema_name']}".lower()
                    location = self.described.get(name, {}).get("storage_root")
                    yield _live(
                        model.Schema(
                            location=location,
                            **self._common(name, "schema", row["comment"], row["schema_owner"]),
                        )
                    )
        keys = self.keys()
        for schema, tables in self.listed.items():
            for info in tables:
                name = f"{schema}.{info['name']}".lower()
                yield self._table_or_view(name, info, keys.get(name, []))
        for name, (row, *_) in self.rows["routines"].items():
            yield self._function(name, row)
        for name, (row, *_) in self.rows["volumes"].items():
            location = row["storage_location"] if row["volume_type"] == "EXTERNAL" else None
            yield _live(
                model.Volume(
                    location=location,
                    **self._common(name, "volume", row["comment"], row["volume_owner"]),
                )
            )

    def _common(
        self, name: str, family: str, comment: str | None, owner: str | None
    ) -> dict[str, Any]:
        grants = defaultdict(set)
        for row in self.rows[f"{family}_privileges"].get(name, ()):
            if row["inherited_from"] in ("NONE", None):
                grants[model.principal(row["grantee"])].add(model.privilege(row["privilege_type"]))
        return {
            "name": name,
            "comment": comment or None,
            "owner": model.principal(owner) if owner else None,
            "tags": _tags(self.rows[f"{family}_tags"].get(name, [])),
            "grants": {who: tuple(sorted(held)) for who, held in sorted(grants.items())},
        }

    def _function(self, name: str, row: Mapping[str, Any]) -> Live:
        common = self._common(name, "routine", row["comment"], row["routine_owner"])
        given = sorted(
            self.rows["parameters"].get(name, ()), key=lambda p: int(p["ordinal_position"])
        )
        try:
            parameters = tuple(
                model.Parameter(p["parameter_name"], parse_type(p["full_data_type"])) for p in given
            )
            returns = parse_type(row["full_data_type"] or "")
        except ValueError:
            return _live(
                model.Function(returns=parse_type("void"), body="", **common),
                "it is not a scalar function",
            )
        function = model.Function(
            parameters=parameters,
            returns=returns,
            body=trimmed(row["routine_definition"] or ""),
            **common,
        )
        return _live(function, None if row["routine_body"] == "SQL" else "it is not written in SQL")

    def _table_or_view(self, name: str, info: Any, keys: Sequence[model.Constraint]) -> Live:
        common = self._common(name, "table", info.get("comment"), info.get("owner"))
        kind, properties = info.get("table_type", "?"), info.get("properties") or {}
        if kind == "VIEW":
            query = trimmed(info.get("view_definition") or "")
            return _live(
                model.View(query=query, properties=own_properties(properties), **common),
                exact=False,
            )
        filters = self.rows["row_filters"].get(name)
        table = model.Table(
            columns=self.governed(name, _listed_columns(info)),
            cluster_by=tuple(
                ".".join(path) for path in json.loads(properties.get("clusteringColumns", "[]"))
            ),
            cluster_auto=properties.get("clusterByAuto") == "true",
            partitioned_by=tuple(
                c["name"]
                for c in sorted(
                    (c for c in info.get("columns", ()) if "partition_index" in c),
                    key=lambda c: c["partition_index"],
                )
            ),
            properties=own_properties(properties),
            constraints=in_order((*keys, *checks_in(properties))),
            row_filter=model.RowFilter(
                filters[0]["filter_name"].lower(), _names(filters[0]["target_columns"])
            )
            if filters
            else None,
            location=info.get("storage_location") if kind.startswith("EXTERNAL") else None,
            **common,
        )
        if not kind.startswith(("MANAGED", "EXTERNAL")):
            return _live(table, f"it is a {kind.lower().replace('_', ' ')}")
        if info.get("data_source_format") != "DELTA":
            return _live(table, "it is not a Delta table")
        return _live(table, exact=False)

    def governed(self, table: str, columns: Sequence[Column]) -> tuple[Column, ...]:
        """The columns with their tags and masks."""
        masks = {
            row["column_name"].lower(): row for row in self.rows["column_masks"].get(table, ())
        }
        tags = defaultdict(list)
        for row in self.rows["column_tags"].get(table, ()):
            tags[row["column_name"].lower()].append(row)

        def column(it: Column) -> Column:
            row = masks.get(it.name.lower())
            mask = Mask(row["mask_name"].lower(), _names(row["using_columns"])) if row else it.mask
            return replace(it, mask=mask, tags=_tags(tags[it.name.lower()]))

        return tuple(map(column, columns) if masks or tags else columns)


def _listed_columns(info: Any) -> list[Column]:
    """None at all, if the list does not give every one in full. The table is then read by SQL."""
    try:
        return [
            replace(
                spark_column(json.loads(c["type_json"])),
                name=c["name"],
                nullable=c["nullable"],
                comment=c.get("comment") or None,
            )
            for c in sorted(info["columns"], key=lambda c: c["position"])
        ]
    except (KeyError, TypeError, ValueError):
        return []


def checks_in(properties: Mapping[str, str]) -> list[model.Check]:
    return [
        model.Check(k.removeprefix(CHECKS), v)
        for k, v in properties.items()
        if k.startswith(CHECKS)
    ]


def _live(relation: Relation, unmodelled: str | None = None, *, exact: bool = True) -> Live:
    reasons = (unmodelled,) if unmodelled else ()
    return Live(relation, Facts(exists=True, kind=relation.kind, exact=exact, unmodelled=reasons))


def referenced_key(link: Mapping[str, Any]) -> str:
    return ".".join(
        link[f"unique_constraint_{part}"] for part in ("catalog", "schema", "name")
    ).lower()


def _tags(rows: Rows) -> dict[str, str]:
    return dict(sorted((row["tag_name"], row["tag_value"] or "") for row in rows))


def _names(text: str | None) -> tuple[str, ...]:
    return tuple(name.strip().strip("`") for name in text.split(",")) if text else ()
