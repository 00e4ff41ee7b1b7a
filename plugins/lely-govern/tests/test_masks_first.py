"""A classified column is never readable without its mask, however a run goes."""

import shutil
from itertools import count

import pytest
from govern_kit.account import Account
from govern_kit.estates import Estate, category, role
from lely_kit.loopback import HANG_UP

from lely import api
from lely.errors import LelyError, Refused
from stevin import api as stevin
from stevin.model import operations as op

PEOPLE, MASK = "main.gold.people", "main.gold.mask_redact"
ID, EMAIL = {"name": "id", "type": "int"}, {"name": "Email", "type": "string"}
ADDRESS = "ann@example.com"


def governed(estate, *columns, **more):
    """A seeded table in a catalog that everyone can already read."""
    if estate.account:
        estate.account.sql("GRANT USE CATALOG, USE SCHEMA, SELECT ON CATALOG main TO `everyone`")
    estate.link()
    estate.schemas("gold", catalog="main")
    estate.rbac(role("reader", "table gold.* SELECT"), domain="main", team="reader")
    estate.taxonomy(category("pii", "redact", "*mail"))
    specify(estate, *columns, **more)
    return estate


def specify(estate, *columns, **more):
    seed = {"seed": "people.csv"} if not columns else {}
    estate.project.write("tables/people.csv", f"id,Email\n1,{ADDRESS}\n")
    columns = list(columns or (ID, EMAIL))
    estate.write("tables/people.yml", {"table": PEOPLE, "columns": columns, **seed, **more})


def readable(account):
    """All that a query of the table gives. Nobody is in a group that sees through the mask."""
    if PEOPLE not in account.engine.objects:
        return ""
    return str(account.sql(f"SELECT * FROM {PEOPLE}"))


def watched(account):
    """A kill leaves the workspace as it is between two statements, so each such moment is read."""
    seen = {}

    def look(sql):
        if len(account.writes) not in seen:
            seen[len(account.writes)] = readable(account)

    account.intercept = look
    return seen


def converged():
    return api.plan("dev").empty


@pytest.mark.parametrize("selection", [{}, {"only": ["tables"]}, {"skip": ["access"]}])
def test_a_first_deploy_never_shows_a_value(remote, here, selection):
    here(governed(remote))
    seen = watched(remote.account)
    api.apply(target="dev", **selection)
    assert "***" in readable(remote.account)
    assert ADDRESS not in "".join(seen.values())
    api.apply(target="dev")
    assert converged()


@pytest.mark.servers
def test_a_kill_at_every_write_of_a_first_deploy_leaves_no_readable_value(project):
    command = ("lely", "apply", "plan.json", "--yes")
    for fatal in count(1):
        shutil.rmtree(project.root / ".lely", ignore_errors=True)
        with Account() as account:
            estate = governed(Estate(project, account))
            estate.lely("plan", "-o", "plan.json")

            def kill(sql, account=account, fatal=fatal):
                if len(account.writes) >= fatal:
                    run.kill()
                    return HANG_UP
                return None

            account.intercept = kill
            with project.start(*command) as run:
                run.communicate()
            account.intercept = lambda sql: None
            assert ADDRESS not in readable(account)
            if run.returncode == 0:
                break
            assert run.returncode == -9
            if account.writes[-1].startswith("INSERT"):
                # Through the mask nobody can tell that these rows are the seed's.
                assert "LOAD SEED" in estate.refused()
                estate.apply("--allow", f"tables:{PEOPLE}")
            else:
                estate.apply("plan.json")
            assert "***" in readable(account) and estate.grants(PEOPLE) == {"team": {"SELECT"}}
    assert fatal > 8


def test_a_new_column_has_its_mask_in_the_statement_that_adds_it(remote, here):
    here(governed(remote, ID))
    api.apply(target="dev")
    specify(remote, ID, EMAIL)
    api.apply(target="dev", only=["tables"])
    (added,) = (sql for sql in remote.account.writes if "ADD COLUMN" in sql)
    assert " MASK " in added


def test_a_column_that_cannot_be_filled_behind_its_mask_blocks_the_plan(remote, here):
    here(governed(remote, ID))
    api.apply(target="dev")
    remote.account.sql(f"INSERT INTO {PEOPLE} VALUES (1)")
    specify(remote, ID, EMAIL | {"using": "concat(id, '@example.com')"})
    with pytest.raises(Refused, match="reads Email through its mask"):
        api.apply(target="dev", only=["tables"])


@pytest.mark.parametrize(
    ("column", "masking", "words"),
    [
        ({"name": "email", "type": "date"}, "hash", "takes only text"),
        ({"name": "contact", "type": "struct<email:string>"}, "redact", "would stay readable"),
        (EMAIL | {"mask": None}, "redact", "its spec says `mask: null`"),
        (EMAIL, "theirs", "there is no function main.gold.nope"),
    ],
)
def test_a_table_whose_mask_cannot_be_set_is_not_made(local, here, column, masking, words):
    here(governed(local, ID, column))
    theirs = {"id": "theirs", "function": "main.gold.nope"}
    local.taxonomy(category("pii", masking, "*mail"), rules=[theirs])
    with pytest.raises(Refused, match=words):
        api.apply(target="dev", only=["tables"])
    assert not local.project.has("lake/main/gold/people")


def test_a_new_column_does_not_get_a_function_that_is_still_to_be_tightened(local, here):
    def rule(*groups):
        rules = [{"id": "secret", "strategy": "redact", "visible_to": list(groups)}]
        local.taxonomy(category("pii", "secret", "*mail"), rules=rules)

    here(governed(local, ID, EMAIL))
    rule("everyone")
    api.apply(target="dev")
    rule("hr")
    specify(local, ID, EMAIL, {"name": "work_mail", "type": "string"})
    with pytest.raises(Refused, match="Apply the change to the rule first"):
        api.apply(target="dev", allow_destructive=True)
    specify(local, ID, EMAIL)
    (change,) = api.plan("dev").steps[1].plan.changes
    assert "'hr'" in change.diffs[0].after and change.destructive
    api.apply(target="dev", allow_destructive=True)


def test_masks_that_the_tables_step_set_are_ours(local, here):
    here(governed(local))
    api.apply(api.plan("dev"))
    assert local.masks(PEOPLE) == {"Email": MASK} and converged()
    local.by_hand("table", PEOPLE, op.SetMask("Email", None))
    api.restore("dev", only=["access"])
    assert local.masks(PEOPLE) == {"Email": MASK}
    local.taxonomy()
    api.apply(target="dev", allow=["access"])
    assert (local.masks(PEOPLE), local.live(f"function:{MASK}")) == ({}, None)


def test_from_gives_no_access_to_a_column_that_the_tables_step_would_have_dropped(local, here):
    here(governed(local, ID, EMAIL))
    local.rbac()
    local.taxonomy()
    api.apply(target="dev")
    governed(local, ID)
    with pytest.raises(Refused, match="has yet to change columns that need masks"):
        api.apply(target="dev", start="access", allow_destructive=True)
    assert local.grants(PEOPLE) == {}


def test_a_column_that_a_loader_added_is_masked_before_the_spec_gives_access(remote, here):
    here(governed(remote, ID, extra_columns="keep"))
    api.apply(target="dev")
    remote.account.sql(f"ALTER TABLE {PEOPLE} ADD COLUMNS (email STRING)")
    grants = [{"principal": "interns", "privileges": ["SELECT"]}]
    specify(remote, ID, extra_columns="keep", grants=grants)
    api.apply(target="dev", only=["tables"])
    order = [sql for sql in remote.account.writes if "interns" in sql or "SET MASK" in sql]
    assert "SET MASK" in order[0]
    api.apply(target="dev")
    assert converged() and remote.masks(PEOPLE) == {"email": MASK}


def test_the_files_must_be_known_before_the_tables_are_planned(local, here):
    here(governed(local))
    tables = {"name": "tables", "uses": "stevin"}
    where = {"name": "where", "uses": "env", "with": {"defaults": {"FOLDER": "platform"}}}
    local.configure(tables, where, tables="tables", path="${steps.where.FOLDER}")
    with pytest.raises(LelyError, match="`path` must be known before the linked step runs"):
        api.plan("dev", only=["tables"])


def test_a_backup_has_the_masks_of_its_table(local, here):
    def backup(column_type):
        specify(local, {"name": "id", "type": column_type}, EMAIL)
        project = stevin.Project.find()
        target = project.target("dev")
        backend = stevin.connect(project, target)
        plan = stevin.plan(project, target, backend, clone=True)
        stevin.apply(plan, backend, allow_destructive=True)
        return next(
            step.operation.to for step in plan.steps if isinstance(step.operation, op.Clone)
        )

    here(governed(local))
    local.taxonomy()
    api.apply(target="dev")
    before_it_was_classified = backup("bigint")
    local.taxonomy(category("pii", "redact", "people.email"))
    api.apply(target="dev")
    assert local.masks(before_it_was_classified) == {"Email": MASK}
    assert local.masks(backup("string")) == {"Email": MASK}


@pytest.mark.parametrize("through", ["team", "declared", "live"])
def test_no_member_is_added_while_a_mask_that_the_group_needs_is_unset(remote, here, through):
    def groups(*members):
        team = {"name": "team", "lifecycle": "managed", "members": {"users": list(members)}}
        above = {"name": "declared", "lifecycle": "managed", "members": {"groups": ["team"]}}
        remote.schemas("gold", principals={"groups": [team, above]})

    account = here(remote).account
    account.add("Users", ADDRESS)
    groups(ADDRESS)
    api.apply(target="dev")
    remote.table("sales.gold.people", email="string")
    account.add("Groups", "live", members=[{"value": account.named("Groups")["team"]["id"]}])
    account.sql(f"GRANT SELECT ON SCHEMA sales.gold TO `{through}`")
    account.named("Groups")["team"]["members"] = []
    remote.taxonomy(category("pii", "redact", "email"))

    api.restore("dev")
    remote.configure(select=["group:team"])
    with pytest.raises(Refused, match="must be set before access is given"):
        api.apply(target="dev")
    assert account.members("team") == set()
    remote.configure()
    api.apply(target="dev")
    assert account.members("team") == {ADDRESS}
