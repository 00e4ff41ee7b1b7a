"""Attribute-based policies. SQL says which are in force on a table, and REST what they do."""

from contextlib import suppress
from typing import Any
from urllib.parse import quote

from lely.toolkit import http
from stevin.backends.databricks.survey import paged
from stevin.backends.databricks.warehouse import Warehouse
from stevin.model.sqltext import full_name
from stevin.model.state import Policy


def policies_on(table: str, warehouse: Warehouse, client: http.Client) -> tuple[Policy, ...]:
    def page(**query: Any) -> Any:
        path = f"/api/2.1/unity-catalog/policies/TABLE/{quote(table, safe='')}"
        return client.get(path, include_inherited="true", **query)

    rows, details = warehouse.read(f"SHOW EFFECTIVE POLICIES ON TABLE {full_name(table)}"), {}
    with suppress(http.HttpError):  # a name is enough to block a copy
        listed = paged(page, "policies") if rows else ()
        details = {(it.get("name"), it.get("on_securable_fullname")): it for it in listed}
    return tuple(
        _policy(row, details.get((row["Policy Name"], row.get("on_securable_fullname")), {}))
        for row in rows
    )


def _policy(row: dict[str, Any], detail: dict[str, Any]) -> Policy:
    call = detail.get("column_mask") or detail.get("row_filter") or {}
    return Policy(
        name=row["Policy Name"],
        kind=(row.get("Policy Type") or "").lower().removeprefix("policy_type_").replace("_", " "),
        on=row.get("on_securable_fullname") or "",
        level=(row.get("on_securable_type") or "").lower(),
        function=call.get("function_name"),
        to=tuple(detail.get("to_principals") or ()),
        excepted=tuple(detail.get("except_principals") or ()),
        when=detail.get("when_condition"),
        match_columns=tuple(it.get("condition", "") for it in detail.get("match_columns") or ()),
        on_column=call.get("on_column"),
        comment=row.get("Comment") or None,
    )
