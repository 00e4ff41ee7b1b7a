"""Attribute-based policies. SQL says which are in force on a table, and REST what they do."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from lely.toolkit import http
from stevin.backends.databricks.caller import Caller
from stevin.backends.databricks.rest import Info, UnityCatalog
from stevin.backends.sql.engine import Engine
from stevin.model.relations import Relation
from stevin.model.sqltext import full_name, literal, quote
from stevin.model.state import Policy
from stevin.sql.tag_conditions import may_hold


def policies_on(
    table: Relation, engine: Engine, unity: UnityCatalog, caller: Caller
) -> tuple[Policy, ...]:
    rows = engine.read(f"SHOW EFFECTIVE POLICIES ON TABLE {full_name(table.name)}")
    if not rows:
        return ()
    details = {}
    with suppress(http.HttpError):  # a policy of which only the name is known blocks every copy
        listed = unity.policies(table.name)
        details = {(info.get("name"), info.get("on_securable_fullname")): info for info in listed}
    policies = [
        _policy(row, details.get((row["Policy Name"], row.get("on_securable_fullname")), {}))
        for row in rows
    ]
    own = caller.among(name for policy in policies for name in (*policy.to, *policy.excepted))
    has_conditions = any(policy.when for policy in policies)
    tags = _tags_at_each_level(table, engine) if has_conditions else []
    return tuple(
        replace(
            policy,
            spares_caller=bool(own & {*policy.excepted} or (policy.to and not own & {*policy.to})),
            matches_table=not policy.when or may_hold(policy.when, tags),
        )
        for policy in policies
    )


def _tags_at_each_level(table: Relation, engine: Engine) -> list[Mapping[str, str | None]]:
    """A table inherits the tags of its schema and its catalog."""
    catalog, schema, _ = table.name.split(".")
    select = f"SELECT tag_name, tag_value FROM {quote(catalog)}.information_schema"
    above = (
        f"{select}.schema_tags WHERE schema_name = {literal(schema)}",
        f"{select}.catalog_tags",
    )
    inherited = ({r["tag_name"]: r["tag_value"] or "" for r in engine.read(sql)} for sql in above)
    return [table.tags, *inherited]


def _policy(row: dict[str, Any], detail: Info) -> Policy:
    call = detail.get("column_mask") or detail.get("row_filter") or {}
    matches = detail.get("match_columns", ())
    masked = [m for m in matches if "on_column" in call and m.get("alias") == call["on_column"]]
    return Policy(
        name=row["Policy Name"],
        kind=(row.get("Policy Type") or "").lower().removeprefix("policy_type_").replace("_", " "),
        on=row.get("on_securable_fullname") or "",
        level=(row.get("on_securable_type") or "").lower(),
        function=call.get("function_name"),
        to=tuple(detail.get("to_principals", ())),
        excepted=tuple(detail.get("except_principals", ())),
        when=detail.get("when_condition"),
        match_columns=tuple(match.get("condition", "") for match in matches),
        on_column=call.get("on_column"),
        masks_where=masked[0].get("condition") if masked else None,
        comment=row.get("Comment") or None,
    )
