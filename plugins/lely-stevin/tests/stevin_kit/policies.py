"""Attribute-based policies: L/sql-ref-syntax-ddl-create-policy, and `PolicyInfo` of the SDK."""

from stevin_kit.securables import Call, principal
from stevin_kit.sql_reader import substitute

_TAG_FUNCTIONS = ("has_tag", "has_tag_value", "hastag", "hastagvalue")


def read_policy(unity, reader):
    def principals():
        return reader.separated(lambda: principal(reader.name()))

    def match():
        condition = reader.until("AS", ",", "ON COLUMN", "USING COLUMNS")
        return {"condition": condition, "alias": reader.accept("AS") and reader.name()}

    policy = {"name": reader.name()}
    reader.expect("ON")
    securable = unity.named(reader)
    policy["on_securable_type"] = securable.kind.upper()
    policy["on_securable_fullname"] = securable.name
    kind = (reader.accept("ROW FILTER", "COLUMN MASK") or "GRANT").replace(" ", "_")
    policy["policy_type"], call = f"POLICY_TYPE_{kind}", {}
    if kind != "GRANT":
        call = policy[kind.lower()] = {"function_name": unity.named(reader, "function").name}
    reader.expect("TO")
    policy["to_principals"] = principals()
    if reader.accept("EXCEPT"):
        policy["except_principals"] = principals()
    if reader.accept("GRANT"):
        reader.until("FOR")
    reader.expect("FOR TABLES", "FOR MODELS")
    if reader.accept("WHEN"):
        policy["when_condition"] = reader.until("MATCH COLUMNS")
    if reader.accept("MATCH COLUMNS"):
        policy["match_columns"] = reader.separated(match)
    if reader.accept("ON COLUMN"):
        call["on_column"] = reader.name()
    if reader.accept("USING COLUMNS"):
        call["using"] = [{"alias": alias} for alias in reader.listed(reader.name)]
    return policy


def in_force(unity, securable):
    """All that is inherited, whether or not it matches (L/sql-ref-syntax-aux-show-policies)."""
    names = [holder.name for holder in unity.lineage(securable)]
    return [policy for policy in unity.policies if policy["on_securable_fullname"] in names]


def shown(policy):
    return {
        "Policy Name": policy["name"],
        "Policy Type": policy["policy_type"].removeprefix("POLICY_TYPE_"),
        "on_securable_type": policy["on_securable_type"],
        "on_securable_fullname": policy["on_securable_fullname"],
    }


def _holds(unity, condition, tags):
    from stevin_kit.row_engine import Query

    def answer(path, reader):
        if path[0] not in _TAG_FUNCTIONS:
            return None
        key, *value = reader.listed(reader.string)
        return str(key in tags and value in ([], [tags[key]]))

    return Query(unity).run(f"SELECT {substitute(condition, answer)}")[0][0].as_py()


def protection_of(unity, table):
    """What the caller reads through: a mask by column, and row filters."""
    masks = {column.name: column.mask for column in table.columns if column.mask}
    filters = [table.row_filter] if table.row_filter else []
    # A table inherits the tags of its schema and catalog. A column inherits none.
    tags = {k: v for holder in unity.lineage(table)[::-1] for k, v in holder.tags.items()}
    for policy in in_force(unity, table):
        call = policy.get("column_mask") or policy.get("row_filter")
        included = any(map(unity.acts_as, policy["to_principals"]))
        if not call or not included or any(map(unity.acts_as, policy.get("except_principals", ()))):
            continue
        matched = {
            match["alias"]: [
                c.name for c in table.columns if _holds(unity, match["condition"], c.tags)
            ]
            for match in policy.get("match_columns", ())
        }
        if not all(matched.values()) or not _holds(
            unity, policy.get("when_condition", "TRUE"), tags
        ):
            continue
        applied = Call(
            call["function_name"], [matched[u["alias"]][0] for u in call.get("using", ())]
        )
        if "row_filter" in policy:
            filters.append(applied)
        else:
            masks |= dict.fromkeys(matched[call["on_column"]], applied)
    return masks, filters
