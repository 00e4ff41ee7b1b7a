"""Going back to an earlier version of a table, and making a backup of one."""

import uuid
from collections.abc import Iterable
from urllib.parse import quote

from msgspec.structs import replace

from lely.toolkit.stores import Store
from lely.toolkit.threads import each
from stevin.backends.lakehouse import properties, records
from stevin.backends.lakehouse.definitions import LAST_ID, Definition
from stevin.backends.lakehouse.delta.commits import commit_first, is_on, now_ms, removal
from stevin.backends.lakehouse.delta.deletion_vectors import vector_key
from stevin.backends.lakehouse.delta.log import Json, TableVersion
from stevin.backends.lakehouse.delta.reading import data_key, naming_file
from stevin.backends.lakehouse.tables import LakehouseTable
from stevin.errors import BackendError
from stevin.model import state
from stevin.model.types import by_name

_FILES_AT_ONCE = 16


def restore(now: LakehouseTable, number: int) -> list[int]:
    """As in Unity Catalog, tags, masks and the row filter are not part of a version."""
    version = TableVersion.load(now.store, number)
    assert version
    then, columns = LakehouseTable(now.name, version), by_name(now.table.columns)
    table = replace(
        then.table,
        columns=tuple(
            replace(column, tags=current.tags, mask=current.mask)
            if (current := columns.get(column.name.lower()))
            else column
            for column in then.table.columns
        ),
        row_filter=now.table.row_filter,
    )
    definition = _restored(then.definition, now.definition)
    back = [add for key, add in version.files.items() if key not in now.version.files]
    gone = [add for key, add in now.version.files.items() if key not in version.files]
    if gone and is_on(now.definition.settings, properties.APPEND_ONLY):
        raise BackendError("the table is append-only")
    if missing := _missing(now.store, back):
        raise BackendError(f"version {number} needs {missing[0]}, which has been vacuumed")

    def actions(base: TableVersion) -> list[Json]:
        if base.version != now.version.version:
            raise BackendError(f"another writer committed version {base.version} just before it")
        adds = ({"add": add | {"dataChange": True}} for add in back)
        # Even with nothing to undo, the log is to show the restore.
        changes = definition.actions_since(now.definition) or [{"metaData": definition.metadata}]
        return [*changes, *map(removal, gone), *adds]

    with now.recording(table, definition):
        return now.commit("RESTORE", actions)


def _restored(then: Definition, now: Definition) -> Definition:
    """The protocol, its switches and every counter stay, so that nothing is handed out twice."""
    if "identityColumns" in now.features and _identities(then) != _identities(now):
        raise BackendError("its identity column has handed out numbers since")
    settings = {k: v for k, v in then.settings.items() if not properties.is_engine_setting(k)}
    settings |= {k: v for k, v in now.settings.items() if properties.is_engine_setting(k)}
    if then.is_mapped:
        settings[LAST_ID] = now.settings[LAST_ID]
    clustering = None if now.clustering is None else then.clustering or []
    return Definition(then.metadata, now.protocol, clustering).with_settings(settings)


def _identities(definition: Definition) -> list[int]:
    marks = (field["metadata"].get("delta.identity.highWaterMark") for field in definition.fields)
    return sorted(mark for mark in marks if mark is not None)


def file_keys(store: Store, files: Iterable[Json]) -> set[str]:
    """The data files and their deletion vectors."""
    keys = set()
    for add in files:
        with naming_file(add):
            keys.add(data_key(store, add))
            if (vector := add.get("deletionVector")) and (key := vector_key(vector)):
                keys.add(key)
    return keys


def _missing(store: Store, files: list[Json]) -> list[str]:
    keys = file_keys(store, files)
    return sorted(keys - {entry.name for entry in store.walk()}) if keys else []


def clone(source: LakehouseTable, target: Store) -> None:
    """A table of its own with the files of one version, so that no later write can tear it.

    The commit comes last, so a backup is there whole or not at all.
    """
    files = list(source.version.files.values())
    keys = file_keys(source.store, files)
    each(lambda key: target.copy(source.store, key), keys, _FILES_AT_ONCE)
    old = source.definition
    settings = {k: v for k, v in old.settings.items() if not k.startswith("delta.inCommit")}
    metadata = old.metadata | {"id": str(uuid.uuid4()), "createdTime": now_ms()}
    new = Definition(metadata, old.protocol, old.clustering)
    new = new.with_settings(settings | {state.MANAGED: "false"})
    actions = new.actions_since(None)
    actions += (
        {"domainMetadata": domain}
        for name, domain in source.version.domains.items()
        if name != "delta.clustering" and not domain.get("removed")
    )
    for add in files:
        add = add | {"path": quote(data_key(source.store, add), safe="/="), "dataChange": True}
        if "defaultRowCommitVersion" in add:
            add["defaultRowCommitVersion"] = 0
        actions.append({"add": add})
    if source.record.entries:
        records.save(target, records.TABLE_RECORD, source.record)
    commit_first(target, "CLONE", actions, new.settings)
