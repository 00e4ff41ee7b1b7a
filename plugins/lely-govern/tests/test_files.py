"""Finding the files, and what is wrong with them."""

import pytest
from govern_kit.estates import category, role


def test_the_workspace_file_is_chosen_by_the_target(local):
    local.write("platform/workspaces/prod.yaml", {"workspace": {"catalogs": [{"name": "live"}]}})
    assert "exactly one file must be called dev.yml" in local.lely("plan", code=1).err
    plan = local.project.lely("plan", "-t", "prod", "-f", "json").json["steps"][0]["plan"]
    assert [change["key"] for change in plan["changes"]] == ["catalog:live"]
    local.workspace(name="dev", catalogs=[{"name": "trial"}])
    assert list(local.changes()) == ["catalog:trial"]


def test_a_file_as_people_save_it(local):
    text = (
        "workspace:\r\n  principals:\r\n  catalogs:\r\n  - {name: Sales, schemas: [GOLD, 2024]}\r\n"
    )
    (local.project.root / "platform/workspaces/all.yml").write_text(text, encoding="utf-8-sig")
    assert list(local.changes()) == ["catalog:sales", "schema:sales.gold", "schema:sales.2024"]


def test_mistakes_are_located_and_come_together(local):
    local.project.write(
        "platform/governance/rbac.yml",
        """
        rbac:
          roles:
            - {id: a, inherits: [b]}
            - {id: b, inherits: [c]}
            - id: c
              inherits: [a]
              permissions:
                - {resource_type: schema, resource_pattern: gold, privilege: SELCT}
                - {resource_type: catalog, resource_pattern: a.b, privilege: SELECT}
                - {resource_type: shema, resource_pattern: gold, privilege: SELECT}
          assignments:
            - {principal: team, roles: [d]}
        """,
    )
    local.taxonomy(category("pii", "hsah", "email"))
    error = local.project.lely("validate", code=1).err
    for said in (
        "rbac.yml:3:26: roles inherit in a circle: a → b → c → a",
        "rbac.yml:8:70: a schema has no privilege 'SELCT'",
        "rbac.yml:9:54: 'a.b' cannot name a catalog",
        "rbac.yml:10:27: there is no resource type 'shema'",
        "rbac.yml:12:33: there is no role 'd'",
        "taxonomy.yml:5:16: there is no masking rule 'hsah'",
    ):
        assert said in error.replace("step 'access': ", "")


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (lambda it: it.schemas("${env:NOT_SET}"), "variable NOT_SET is not set"),
        (lambda it: it.schemas("${NAME}"), "a variable is written ${env:NAME}"),
        (lambda it: it.schemas("../out"), "'../out' is not a valid name"),
        (lambda it: it.schemas("gold", "Gold"), "the schema 'Gold' is already declared"),
        (lambda it: it.workspace(catalog=[]), "Did you mean 'catalogs'?"),
        (lambda it: it.project.write("platform/workspaces/all.yml", ""), "one top-level key"),
        (lambda it: it.project.write("platform/governance/masks.yml", ""), "would not be read"),
        (lambda it: it.taxonomy(category("a", None, "email")), "this can mean two things"),
        (lambda it: it.taxonomy(category("a", "hash", parent="a")), "a → a"),
        (lambda it: it.rbac(role("a"), role("a")), "the role 'a' is already declared"),
        (lambda it: it.rbac(role("a", "view gold.* SELECT")), "no resource type 'view'"),
        (lambda it: it.configure(path="elsewhere"), "there is no workspace file here"),
        (lambda it: it.configure(warehouse_id="w"), "give only one of"),
        (lambda it: it.configure(select=["sales"]), "not a TYPE:NAME address"),
    ],
)
def test_bad_input(local, write, said):
    write(local)
    assert said in local.lely("plan", code=1).err


def test_no_governance_file_is_passed_over(local, project):
    local.taxonomy()
    folder = project.root / "platform/governance"
    (folder / "masking.yml.bak").touch()
    project.lely("validate")
    (folder / "taxonomy.yml").rename(folder / "taxonomy.yml.txt")
    assert "taxonomy.yml.txt: this file would not" in project.lely("validate", code=1).err
    folder.chmod(0)
    assert "Permission denied" in project.run_unprivileged("lely", "validate", code=1).err
