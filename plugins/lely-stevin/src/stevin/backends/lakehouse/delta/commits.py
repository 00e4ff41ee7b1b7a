"""Adding one commit to a table's log."""

import time
import uuid
from collections.abc import Sequence

import msgspec

from lely.errors import LelyError
from lely.toolkit.stores import Folder, Store
from stevin import __version__
from stevin.backends.lakehouse.delta.features import features_of
from stevin.backends.lakehouse.delta.log import LOG, Json, TableVersion, commit_name, read_commits
from stevin.errors import BackendError

IN_COMMIT_TIMESTAMPS = "delta.enableInCommitTimestamps"
_KEPT_IN_REMOVAL = (
    *("path", "partitionValues", "size", "tags", "deletionVector"),
    *("baseRowId", "defaultRowCommitVersion"),
)


class LogCleaned(BackendError):
    """The commit went into a part of the log that readers no longer look at."""


class NotCommitted(BackendError):
    """The disk refused the commit, so it is certain that it was not made."""


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def removal(add: Json) -> Json:
    """The path is spelt as the `add` has it: Spark would take another spelling for another file."""
    return {
        "remove": {key: add[key] for key in _KEPT_IN_REMOVAL if add.get(key) is not None}
        | {"deletionTimestamp": now_ms(), "dataChange": True, "extendedFileMetadata": True}
    }


def commit_first(store: Store, operation: str, actions: Sequence[Json], settings: Json) -> bool:
    """Make the table. False if there is one already."""
    timestamp = now_ms() if is_on(settings, IN_COMMIT_TIMESTAMPS) else None
    return store.create(commit_name(0), _content(_info(operation, timestamp), actions))


def commit_after(base: TableVersion, operation: str, actions: Sequence[Json]) -> bool:
    """Commit the version after `base`. False if another writer has taken that version."""
    store, key = base.store, commit_name(base.version + 1)
    timestamp = None
    if is_on(base.settings, IN_COMMIT_TIMESTAMPS):
        (infos,) = read_commits(store, [base.version], ("commitInfo",))
        timestamp = max([now_ms(), *(info.get("inCommitTimestamp", 0) + 1 for _, info in infos)])
    info = _info(operation, timestamp) | {"readVersion": base.version}
    if "rowTracking" in features_of(base.protocol):  # no commit of ours copies such a table's rows
        info["tags"] = {"delta.rowTracking.preserved": "true"}
    try:
        if not store.create(key, _content(info, actions)):
            return False
    except LelyError as error:
        if isinstance(store, Folder):  # a request to a bucket may still arrive
            raise NotCommitted(error.message, place=error.place) from error
        raise
    # A version is also free once a clean-up has deleted it, and that takes the one before it too.
    before = f"{base.version:020}"
    if not any(entry.name.startswith(before) for entry in store.list(LOG, after=before).files):
        raise LogCleaned(
            f"another writer cleaned up the log while version {base.version + 1} was committed, "
            "so readers may never see that commit",
            suggestion="Plan again to see what is left. A longer delta.logRetentionDuration "
            "prevents this.",
        )
    return True


def is_on(settings: Json, key: str) -> bool:
    return str(settings.get(key)).lower() == "true"


def _info(operation: str, in_commit_timestamp: int | None) -> Json:
    info = {
        "timestamp": now_ms(),
        "operation": operation,
        "operationParameters": {},
        "isolationLevel": "Serializable",
        "isBlindAppend": False,
        "engineInfo": f"stevin/{__version__}",
        # The store knows our commit by this, should the answer to the write be lost.
        "txnId": str(uuid.uuid4()),
    }
    return info | ({"inCommitTimestamp": in_commit_timestamp} if in_commit_timestamp else {})


def _content(info: Json, actions: Sequence[Json]) -> bytes:
    return msgspec.json.Encoder().encode_lines([{"commitInfo": info}, *actions])
