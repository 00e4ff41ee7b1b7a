"""What a copy of a table must not do: unmask, leave a gap, or lose another's write."""

import pytest
from stevin_kit.alterations import SqlError
from stevin_kit.everything import SPECS
from stevin_kit.sites import column, having, values

from stevin.errors import BackendError, Blocked
from stevin.model import Mask

ID = column("id", "int")
KEY = column("id", "int", nullable=False)


def test_a_new_masked_column_is_never_there_without_its_mask(site):
    site.write("hide.yml", SPECS["hide.yml"])
    having(site, "int", "1")
    site.table(ID, column("v", "int"), column("secret", "string", mask="main.s.hide"))
    plan = site.plan()
    assert [step.title for step in plan.steps] == ["ADD COLUMN secret"]
    site.apply(plan)
    assert site.live().columns[2].mask == Mask("main.s.hide")


def test_a_masked_column_keeps_its_mask_through_a_local_rename_and_rewrite(local):
    local.table(ID, column("v", "int", mask="main.s.hide"))
    local.apply()
    local.table(ID, column("w", "string", renamed_from="v"))
    local.apply()
    assert local.live().columns[1].mask == Mask("main.s.hide")


def refusing(start):
    def intercept(sql):
        if sql.startswith(start):
            raise SqlError("[PERMISSION_DENIED]")

    return intercept


@pytest.mark.parametrize(
    "protection", ["mask", "filter", "policy", "unread policies", "unread version"]
)
@pytest.mark.parametrize("copy", ["rewrite", "backfill", "clone"])
def test_databricks_never_copies_through_a_mask_filter_or_policy(
    remote, warehouse, protection, copy
):
    having(remote, "int", "1")
    warehouse.sql("CREATE FUNCTION main.s.zero(v INT) RETURNS INT RETURN 0")
    warehouse.sql("CREATE FUNCTION main.s.nobody() RETURNS BOOLEAN RETURN FALSE")
    if protection == "mask":
        warehouse.sql("ALTER TABLE main.s.t ALTER COLUMN v SET MASK main.s.zero")
    elif protection == "filter":
        warehouse.sql("ALTER TABLE main.s.t SET ROW FILTER main.s.nobody ON ()")
    elif protection == "policy":
        warehouse.sql(
            "CREATE POLICY eu_only ON TABLE main.s.t ROW FILTER main.s.nobody "
            "TO `account users` FOR TABLES"
        )
    else:
        warehouse.intercept = refusing(
            "SHOW EFFECTIVE" if "policies" in protection else "DESCRIBE HISTORY"
        )
    columns = {
        "rewrite": [column("v", "string")],
        "backfill": [column("v", "int"), column("n", "int", using="v")],
        "clone": [],
    }
    remote.table(ID, *columns[copy])
    warehouse.statements.clear()
    with pytest.raises(Blocked, match=r"(Have|Plan as) someone who"):
        remote.apply(clone=copy == "clone", allow_destructive=True)
    assert warehouse.writes == []


def test_on_databricks_not_null_and_checks_hold_at_every_version_of_a_rewrite(remote, warehouse):
    rule = [{"check": {"name": "small", "expression": "id < 9"}}]
    remote.table(KEY, column("v", "int"), constraints=rule)
    remote.apply()

    def others_try(sql):
        for row in ("NULL, 1", "9, 1"):
            with pytest.raises(SqlError, match="VIOLATE"):
                remote.insert(row)

    warehouse.intercept = others_try
    remote.table(KEY, column("v", "string"), constraints=rule)
    remote.apply()
    assert [c.name for c in remote.live().constraints] == ["small"]


@pytest.mark.parametrize("late", ["'8'", "'008'"])
def test_on_databricks_a_write_just_before_the_rewrite_is_kept_and_reported(
    remote, warehouse, late
):
    having(remote, "string", "'7'")
    remote.table(ID, column("v", "int"))
    warehouse.intercept = lambda sql: remote.insert(f"1, {late}") if "OR REPLACE" in sql else None
    with pytest.raises(BackendError, match="another writer" if late == "'8'" else "would be lost"):
        remote.apply()
    assert values(remote) == ([7, 8] if late == "'8'" else ["7", "008"])


def test_a_failed_rewrite_leaves_no_copy_for_the_next_run_to_use(remote, warehouse):
    having(remote, "string", "'7'")
    remote.table(ID, column("v", "int"))
    plan = remote.plan()
    warehouse.intercept = refusing("CREATE OR REPLACE")
    with pytest.raises(BackendError, match="PERMISSION_DENIED"):
        remote.apply(plan)
    warehouse.intercept = lambda sql: None
    remote.insert("1, '8'")
    remote.apply(plan)
    assert (values(remote), remote.plan().unmanaged_tables) == ([7, 8], ())
