"""SQL in, rows out."""

from typing import Any, Protocol, TypeAlias

from stevin.errors import BackendError

#: By column name. A warehouse gives every value as text, and Spark gives Python's own types.
Rows: TypeAlias = list[dict[str, Any]]


class StatementFailed(BackendError):
    """The engine ran the statement, and it failed."""

    def means(self, *error_classes: str) -> bool:
        return any(name in self.message for name in error_classes)

    @property
    def is_absence(self) -> bool:
        return self.means(
            "TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND", "CATALOG_NOT_FOUND", "NO_SUCH_CATALOG"
        )


class Engine(Protocol):
    """Safe to call from several threads."""

    def read(self, sql: str) -> Rows:
        """All the rows of a statement that changes nothing, and so may be sent again."""

    def write(self, sql: str) -> None:
        """Never sends the statement twice. Only `StatementFailed` means that it changed nothing."""

    def cancel(self) -> None:
        """Ask the statements under way to stop. Later ones run as usual."""
