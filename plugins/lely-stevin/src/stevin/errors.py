"""The failures that a caller may want to tell apart."""

from lely.errors import LelyError, Refused


class StalePlan(Refused):
    """The plan no longer describes what would happen, or its file cannot be read."""

    code = "stale-plan"


class Blocked(Refused):
    """The plan holds a change that cannot be made safely."""

    code = "blocked"


class DestructiveRefused(Refused):
    """Something would be lost, and nobody agreed to that."""

    code = "destructive"


class NotThereYet(LelyError):
    """The specs need something that another tool has yet to make."""

    code = "not-there-yet"


class RowsAtRisk(LelyError):
    """Some rows would not come through a change."""

    code = "rows-at-risk"


class BackendError(LelyError):
    """A read or a write failed in the target."""

    code = "backend"
