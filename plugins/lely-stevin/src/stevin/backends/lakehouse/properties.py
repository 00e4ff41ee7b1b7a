"""The `delta.` properties: which go into the log, and which changes of them are safe."""

import re
from collections.abc import Collection, Mapping

from stevin.model.state import COLUMN_MAPPING

APPEND_ONLY = "delta.appendOnly"
CHANGE_FEED = "delta.enableChangeDataFeed"
TYPE_WIDENING = "delta.enableTypeWidening"
STATS_COLUMNS = "delta.dataSkippingStatsColumns"

_SWITCH = ("true|false", "true or false")
_UNITS = "week|day|hour|minute|second|millisecond|microsecond"
_SPAN = (rf"(interval)?( *\d+ +({_UNITS})s?)+", "a span such as 'interval 7 days'")
#: Those that every writer of a lakehouse honours, each with the form of its values.
_HONOURED = {
    COLUMN_MAPPING: ("none|name|id", "none, name or id"),
    APPEND_ONLY: _SWITCH,
    CHANGE_FEED: _SWITCH,
    "delta.enableExpiredLogCleanup": _SWITCH,
    "delta.checkpointInterval": (r"[1-9]\d{0,8}", "a number from 1"),
    "delta.dataSkippingNumIndexedCols": (r"-1|\d{1,9}", "a number from -1"),
    "delta.targetFileSize": (r"\d+([kmgt]b?)?", "a size in bytes"),
    "delta.logRetentionDuration": _SPAN,
    "delta.deletedFileRetentionDuration": _SPAN,
}
#: Where the table has the feature already, these only say whether later writes use it.
_FEATURE_SWITCHES = {
    "delta.enableDeletionVectors": "deletionVectors",
    TYPE_WIDENING: "typeWidening",
}
#: Changing one of these takes more than a change of the definition.
_ENGINE_WORK = ("delta.enable", "delta.checkpointPolicy", "delta.universalFormat", "delta.feature.")


def is_honoured(key: str) -> bool:
    return not key.startswith("delta.") or key in _HONOURED


def goes_in_log(key: str, logged: Collection[str], features: Collection[str]) -> bool:
    return is_honoured(key) or key in logged or _FEATURE_SWITCHES.get(key) in features


def is_engine_setting(key: str) -> bool:
    """Whether a restore must leave it as it is now."""
    return not is_honoured(key) and key.startswith(
        (*_ENGINE_WORK, "delta.rowTracking", "delta.inCommit")
    )


def bad_value(values: Mapping[str, str | None]) -> str | None:
    for key, value in values.items():
        pattern, form = _SWITCH if key in _FEATURE_SWITCHES else _HONOURED.get(key, ("", ""))
        if pattern and value is not None and not re.fullmatch(pattern, value, re.IGNORECASE):
            return f"{key} takes {form}, not '{value}'."
    return None


def unsafe_change(key: str, value: str | None, logged: Mapping[str, str]) -> str | None:
    """For a table that exists. A value of None removes the property."""
    if key == COLUMN_MAPPING:
        old, new = logged.get(key, "none").lower(), (value or "none").lower()
        is_safe = old == new or (old, new) == ("none", "name")
    elif is_honoured(key) or key not in logged or key in _FEATURE_SWITCHES:
        is_safe = True
    else:
        is_safe = value is None and not key.startswith(_ENGINE_WORK)
    return None if is_safe else f"a lakehouse cannot change {key} on this table."
