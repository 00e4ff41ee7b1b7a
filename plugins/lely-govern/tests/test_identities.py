"""Users, groups, service principals and memberships."""

from govern_kit.estates import role

MANAGED = {"lifecycle": "managed"}
ANN = {"email": "Ann@example.com", "display_name": "Ann", **MANAGED}


def team(**members):
    return {"name": "team", "members": members, **MANAGED}


def test_only_what_is_managed_is_made(remote):
    account = remote.account
    for n in range(30):
        account.add("Users", f"u{n}@example.com")
    users = [f"u{n}@example.com" for n in range(25)]
    principals = {
        "users": [ANN, "nobody@example.com"],
        "groups": [
            team(users=[ANN["email"], *users], service_principals=["loader"]),
            {"name": "theirs", "lifecycle": "external", "members": {"users": users}},
        ],
        "service_principals": [{"name": "loader", **MANAGED}],
    }
    remote.schemas("gold", principals=principals)
    remote.project.write(
        "platform/governance/rbac.yml",
        """
        rbac:
          roles:
            - id: writer
              permissions: [{resource_type: schema, resource_pattern: sales.*, privilege: MODIFY}]
          assignments: [{principal: loader, type: service_principal, roles: [writer]}]
        """,
    )
    remote.apply()
    assert list(account.named("Groups")) == ["team"]
    assert account.members("team") == {"ann@example.com", "loader", *users}
    number = account.named("ServicePrincipals")["loader"]["applicationId"]
    assert list(remote.grants("sales.gold")) == [number]
    remote.lely("destroy", "--yes")
    assert account.members("team") == set()


def test_changes_to_members_and_names(remote):
    account = remote.account
    bob = account.add("Users", "bob@example.com")
    remote.workspace(principals={"users": [ANN], "groups": [team(users=[ANN["email"]])]})
    remote.apply()
    account.named("Groups")["team"]["members"].append({"value": bob["id"]})
    remote.workspace(principals={"users": [ANN | {"display_name": "Anna"}], "groups": [team()]})
    remote.apply()
    assert account.members("team") == {"bob@example.com"}
    assert account.named("Users")["ann@example.com"]["displayName"] == "Anna"
    remote.workspace(principals={"users": [ANN], "groups": [team(users=["eve@example.com"])]})
    assert "the account has no user:eve@example.com" in remote.refused()


def test_deleting_needs_allow_delete_and_consent(remote):
    bob = {"email": "bob@example.com", **MANAGED}
    remote.workspace(principals={"users": [ANN, bob]})
    remote.apply()
    remote.workspace(principals={"users": [ANN, bob | {"allow_delete": True}]})
    remote.apply()
    remote.workspace()
    assert "not marked `allow_delete`" in " ".join(remote.plan()["notes"])
    assert "access:user:bob@example.com" in remote.refused()
    remote.apply("--allow-destructive")
    assert list(remote.account.named("Users")) == ["ann@example.com"]


def test_an_identity_that_is_not_ours_is_never_deleted(remote):
    account = remote.account
    account.add("Groups", "older")
    groups = [{"name": it, "allow_delete": True, **MANAGED} for it in ("older", "remade", "given")]
    remote.workspace(principals={"groups": groups})
    remote.apply()
    del account.identities["Groups"][account.named("Groups")["remade"]["id"]]
    account.add("Groups", "remade")
    remote.workspace(principals={"groups": [{"name": "given", "lifecycle": "external"}]})
    remote.apply("--allow-destructive")
    assert set(account.named("Groups")) == {"older", "remade", "given"}


def test_a_lost_membership_is_restored(remote):
    remote.workspace(principals={"users": [ANN], "groups": [team(users=[ANN["email"]])]})
    remote.apply()
    remote.account.named("Groups")["team"]["members"].clear()
    assert remote.drift() == {"group_membership:team:user:ann@example.com": "missing"}
    remote.lely("restore", "--yes")
    assert remote.account.members("team") == {"ann@example.com"}


def test_a_lakehouse_says_that_it_has_no_identities(local):
    local.schemas("gold", principals={"users": [ANN]})
    local.apply()
    assert "this back end has no users or groups" in " ".join(local.plan()["notes"])


def test_a_new_spelling_deletes_nothing(remote):
    for name in ("Team", "team"):
        group = team(users=[ANN["email"]]) | {"name": name, "allow_delete": True}
        remote.workspace(principals={"users": [ANN], "groups": [group]})
        remote.apply("--allow-destructive")
    assert remote.account.members("Team") == {"ann@example.com"}


def assign(estate, *assignments):
    """Each is a principal, its type, and the schema that it may read."""
    roles = [role(it, f"schema sales.{it} SELECT") for it in ("gold", "raw")]
    listed = [{"principal": who, "type": kind, "roles": [it]} for who, kind, it in assignments]
    estate.write("platform/governance/rbac.yml", {"rbac": {"roles": roles, "assignments": listed}})


def test_a_new_service_principal_gets_nothing_of_a_group_with_its_name(remote):
    remote.schemas("gold", "raw", principals={"service_principals": [{"name": "etl", **MANAGED}]})
    assign(remote, ("etl", "group", "gold"), ("ETL", "service_principal", "raw"))
    remote.apply()
    number = remote.account.named("ServicePrincipals")["etl"]["applicationId"]
    assert list(remote.grants("sales.gold")) == ["etl"]
    assert list(remote.grants("sales.raw")) == [number]


def test_a_service_principal_that_is_not_listed_is_looked_up(remote):
    known = "0a1b2c3d-0000-4000-8000-00000000000f"
    assign(remote, ("etl", "service_principal", "raw"), (known, "service_principal", "gold"))
    assert "the account has no service_principal:etl" in remote.refused()
    number = remote.account.add("ServicePrincipals", "etl")["applicationId"]
    remote.apply()
    assert list(remote.grants("sales.raw")) == [number]
    assert list(remote.grants("sales.gold")) == [known]
