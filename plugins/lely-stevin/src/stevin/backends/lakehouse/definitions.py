"""Between a table's definition and the actions of the log that hold it. No I/O."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec.structs import replace

from stevin.backends.lakehouse import properties
from stevin.backends.lakehouse.delta import schema
from stevin.backends.lakehouse.delta.commits import is_on, now_ms
from stevin.backends.lakehouse.delta.features import DEFINITION_FEATURES, features_of, protocol_with
from stevin.backends.lakehouse.delta.log import Json, TableVersion
from stevin.errors import BackendError
from stevin.model import operations as op
from stevin.model import state
from stevin.model.evolution import in_order
from stevin.model.parsing import spark_column
from stevin.model.relations import Check, Table
from stevin.model.types import Column, by_name, walk

LAST_ID = "delta.columnMapping.maxColumnId"
_CLUSTERING = "delta.clustering"


@dataclass(frozen=True)
class Definition:
    """All that the log says of a table, but for its files."""

    metadata: Json
    protocol: Json
    #: The physical paths of the clustering columns. None without that feature.
    clustering: list[list[str]] | None = None

    @classmethod
    def of(cls, version: TableVersion) -> "Definition":
        if "clustering" not in features_of(version.protocol):
            return cls(version.metadata, version.protocol)
        domain = version.domains.get(_CLUSTERING, {"removed": True})
        settings = {} if domain.get("removed") else msgspec.json.decode(domain["configuration"])
        paths = settings.get("clusteringColumns", [])
        paths = [[path] if isinstance(path, str) else path for path in paths]
        return cls(version.metadata, version.protocol, paths)

    @classmethod
    def blank(cls) -> "Definition":
        metadata = {
            "id": str(uuid.uuid4()),
            "format": {"provider": "parquet", "options": {}},
            "schemaString": '{"type":"struct","fields":[]}',
            "createdTime": now_ms(),
        }
        return cls(metadata, {"minReaderVersion": 1, "minWriterVersion": 2})

    @cached_property
    def fields(self) -> list[Json]:
        return list(msgspec.json.decode(self.metadata["schemaString"])["fields"])

    @property
    def settings(self) -> dict[str, str]:
        return self.metadata.get("configuration") or {}

    @cached_property
    def features(self) -> set[str]:
        """Writer version 6 implies identity columns, which count only if the table has one."""
        features = features_of(self.protocol)
        if (
            self.protocol["minWriterVersion"] == 6
            and "delta.identity." not in self.metadata["schemaString"]
        ):
            features.remove("identityColumns")
        return features

    @property
    def is_mapped(self) -> bool:
        return _is_mapped(self.settings)

    def table(self, name: str) -> Table:
        checks = (
            Check(key.removeprefix(state.CHECKS), expression)
            for key, expression in self.settings.items()
            if key.startswith(state.CHECKS)
        )
        return Table(
            name=name,
            columns=tuple(map(spark_column, self.fields)),
            comment=self.metadata.get("description") or None,
            partitioned_by=tuple(self.metadata.get("partitionColumns") or ()),
            cluster_by=tuple(
                ".".join(schema.translated(self.fields, path, to_physical=False))
                for path in self.clustering or ()
            ),
            properties=dict(sorted(state.own_properties(self.settings).items())),
            constraints=in_order(checks),
        )

    def changed_to(self, table: Table, operations: Sequence[op.Operation]) -> "Definition":
        """`table` has only what the log is to hold. The operations say which field became which."""
        settings = self._settings_for(table)
        old, last_id = self.fields, None
        if _is_mapped(settings) and not self.is_mapped:
            old, last_id = schema.with_mapping(old)
        elif self.is_mapped:
            ids = (field["metadata"][schema.FIELD_ID] for field in schema.every_field(old))
            last_id = max(int(settings.get(LAST_ID, 0)), *ids)
        elif any(isinstance(step, op.RenameColumn | op.DropColumns) for step in operations):
            raise BackendError("a column can be renamed or dropped only with column mapping")
        files_stay = not any(isinstance(operation, op.Rewrite) for operation in operations)
        writer = schema.FieldWriter(last_id, files_stay=files_stay)
        fields = writer.fields(table.columns, schema.following(old, operations))
        if last_id is not None:
            settings[LAST_ID] = str(writer.last_id)
        columns = by_name(table.columns)
        metadata = self.metadata | {
            "description": table.comment,
            "schemaString": msgspec.json.encode({"type": "struct", "fields": fields}).decode(),
            "partitionColumns": [columns[name.lower()].name for name in table.partitioned_by or ()],
            "configuration": settings,
        }
        clustering = self.clustering
        if clustering is not None:
            paths = (
                [key] if key.lower() in columns else key.split(".") for key in table.cluster_by
            )
            clustering = [schema.translated(fields, path, to_physical=True) for path in paths]
        protocol = protocol_with(self.protocol, _features_needed(table, settings))
        return Definition(metadata, protocol, clustering)

    def _settings_for(self, table: Table) -> dict[str, str]:
        own = state.own_properties(self.settings)
        settings = {
            key: value
            for key, value in self.settings.items()
            if key not in own and not key.startswith(state.CHECKS)
        }
        settings |= {key: value for key, value in table.properties.items() if value is not None}
        checks = (check for check in table.constraints if isinstance(check, Check))
        return settings | {state.CHECKS + check.name.lower(): check.expression for check in checks}

    def actions_since(self, old: "Definition | None") -> list[Json]:
        actions: list[Json] = []
        if not old or self._compared() != old._compared():
            # Always both, so that a plan finds them without reading the commits before.
            actions += [{"protocol": self.protocol}, {"metaData": self.metadata}]
        if self.clustering is not None and (not old or self.clustering != old.clustering):
            settings = msgspec.json.encode({"clusteringColumns": self.clustering}).decode()
            domain = {"domain": _CLUSTERING, "configuration": settings, "removed": False}
            actions.append({"domainMetadata": domain})
        return actions

    def _compared(self) -> object:
        partitions = self.metadata.get("partitionColumns") or []
        comment = self.metadata.get("description") or None
        return self.protocol, self.fields, self.settings, partitions, comment

    def with_settings(self, settings: dict[str, str]) -> "Definition":
        return Definition(
            self.metadata | {"configuration": settings}, self.protocol, self.clustering
        )


def logged_part(
    table: Table, before: Table, definition: Definition, foreign_checks: Collection[str]
) -> Table:
    """What the log is to hold of `table`. What `before` had only in its record stays there."""
    logged, features = definition.table(table.name), definition.features
    expressions = {column.generated for column in logged.columns}
    is_new = not definition.fields

    def column_part(column: Column) -> Column:
        stays = column.generated and (
            column.generated in expressions or (is_new and is_portable(column, table))
        )
        return replace(
            column,
            generated=column.generated if stays else None,
            default=column.default if "allowColumnDefaults" in features else None,
        )

    in_log = {(check.name.lower(), check.expression) for check in _checks(logged)}
    recorded = set(_checks(before))
    return replace(
        table,
        columns=tuple(map(column_part, table.columns)),
        properties={
            key: value
            for key, value in table.properties.items()
            if properties.goes_in_log(key, logged.properties, features)
        },
        constraints=tuple(
            check
            for check in _checks(table)
            if (check.name.lower(), check.expression) in in_log
            or (check not in recorded and check_goes_in_log(check, table, features, foreign_checks))
        ),
    )


def check_goes_in_log(
    check: Check, table: Table, features: Collection[str], foreign_checks: Collection[str]
) -> bool:
    """`deltalake` must give it Spark's meaning, unless it cannot write to the table anyway."""
    if check.name.lower() in foreign_checks or DEFINITION_FEATURES.keys() & features:
        return True
    return is_portable(check, table)


def is_portable(rule: Check | Column, table: Table) -> bool:
    from stevin.backends.lakehouse.evaluator.portable import same_in_deltalake

    if isinstance(rule, Check):
        return same_in_deltalake(rule.expression, table.columns)
    return same_in_deltalake(rule.generated or "", table.columns, rule.type)


def _checks(table: Table) -> list[Check]:
    return [constraint for constraint in table.constraints if isinstance(constraint, Check)]


def _is_mapped(settings: Json) -> bool:
    return bool(settings.get(state.COLUMN_MAPPING, "none").lower() != "none")


def _features_needed(table: Table, settings: Json) -> set[str]:
    columns = [column for _, column in walk(table.columns)]
    uses = {
        "appendOnly": is_on(settings, properties.APPEND_ONLY),
        "changeDataFeed": is_on(settings, properties.CHANGE_FEED),
        "checkConstraints": bool(table.constraints),
        "columnMapping": _is_mapped(settings),
        "generatedColumns": any(column.generated for column in columns),
        "invariants": not all(column.nullable for column in columns),
        "timestampNtz": any(column.type.name == "timestamp_ntz" for column in columns),
        "variantType": any(column.type.name == "variant" for column in columns),
    }
    return {name for name, is_used in uses.items() if is_used}
