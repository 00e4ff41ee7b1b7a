"""Who we are in the workspace, and what follows from that."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from lely.databricks import Connection
from lely.toolkit import http
from stevin.backends.databricks.rest import UnityCatalog
from stevin.backends.sql.engine import Engine
from stevin.model.relations import principal
from stevin.model.sqltext import literal


class Caller:
    def __init__(self, connection: Connection, engine: Engine, unity: UnityCatalog) -> None:
        self._connection, self._engine, self._unity = connection, engine, unity

    @property
    def name(self) -> str:
        return principal(self._connection.identity)

    def among(self, principals: Iterable[str]) -> set[str]:
        """Those that are the caller, or a group that it is in, directly or not."""
        names = set(principals)
        groups = sorted(name for name in names if principal(name) != self.name)
        if not groups:
            return names
        tests = (f"is_account_group_member({literal(g)}) AS g{at}" for at, g in enumerate(groups))
        (row,) = self._engine.read(f"SELECT {', '.join(tests)}")
        answers = zip(groups, row.values(), strict=True)
        return names - {group for group, is_member in answers if is_member != "true"}

    def cannot_give_to(self, owners: Collection[str]) -> set[str]:
        """Only a metastore admin may give a view or a function to just anyone. Others may give it
        to themselves, or to a group that they are in."""
        if set(owners) <= {self.name}:
            return set()
        admins = set()
        with suppress(http.HttpError):  # it then counts as no admin
            admins = {self._unity.get("metastore_summary").get("owner", "")}
        own = self.among({*owners, *admins})
        return set() if admins & own else set(owners) - own
