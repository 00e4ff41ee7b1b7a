"""What a saved plan is held to, and which projects a change touches."""

import pytest
from lely_kit.projects import commit, configure, files, run
from lely_kit.runs import raises

from lely import api
from lely.engine import git

SALES = """
name: sales
include: ../../shared/base.yml
source: [., ../../lib]
vars: {seed: ../../seeds/sales.csv}
steps:
  - name: job
    uses: run
    with: {command: [sh, ../../ops/job.sh, "--seed=${var.seed}", "../../sql/*.txt"]}
"""
HELD = [
    "teams/sales/notes.md",
    "teams/sales/new.md",
    "lib/code.txt",
    "shared/base.yml",
    "seeds/sales.csv",
    "ops/job.sh",
    "ops/beside.txt",
    "sql/one.txt",
    "linked/file.txt",
]
NOT_HELD = ["README.md", "teams/hr/lely.yml", "teams/sales-eu/x", "seeds/hr.csv", "shared/more.yml"]


@pytest.fixture
def repository(project, monkeypatch):
    monkeypatch.chdir(project.root)
    for name in {*HELD, *NOT_HELD} - {"teams/sales/new.md"}:
        project.write(name, "# 1\n")
    (project.root / "lib/link").symlink_to("../linked")
    project.write("shared/base.yml", "targets: [prod, pr_*]\n")
    project.write("teams/sales/lely.yml", SALES)
    project.write("teams/hr/lely.yml", "source: [.]\nsteps: [{uses: env}]\n")
    commit(project)
    return project


def change(project, name):
    project.write(name, (project.read(name) if project.has(name) else "") + "# 2\n")


def changed(**options):
    return [one.name for one in api.projects(changed_since="HEAD^", **options)]


def test_another_team_s_merge_does_not_void_a_plan(repository):
    plan = api.plan("prod", config="teams/sales")
    for name in NOT_HELD:
        change(repository, name)
    commit(repository)
    change(repository, "README.md")
    assert changed() == ["teams/hr"]
    assert api.plan("prod", config="teams/sales").digest == plan.digest
    assert api.apply(plan, config="teams/sales").ran == ("job",)


@pytest.mark.parametrize("name", HELD)
def test_the_source_and_all_that_the_config_names_count(repository, name):
    plan = api.plan("prod", config="teams/sales")
    change(repository, name)
    if name != "teams/sales/new.md":
        with raises("stale-plan", f"which the plan was made without: {name}"):
            api.apply(plan, config="teams/sales")
    commit(repository)
    with raises("stale-plan", f"changed since this plan was made: {name}"):
        api.apply(plan, config="teams/sales")
    assert changed() == ["sales"]


def test_without_source_every_file_counts_and_many_are_named_by_folder(repository, monkeypatch):
    repository.edit("teams/hr/lely.yml", "source: [.]", "")
    commit(repository)
    monkeypatch.setattr(git, "_MOST_LISTED", 10)
    plan = api.plan("prod", config="teams/hr")
    change(repository, "seeds/sales.csv")
    commit(repository)
    with raises("stale-plan", "changed since this plan was made: seeds/"):
        api.apply(plan, config="teams/hr")
    assert changed() == ["teams/hr", "sales"]


def test_a_plan_is_for_its_own_project(repository):
    plan = api.plan("prod", config="teams/sales")
    with raises("stale-plan", "for the project in 'teams/sales', not 'teams/hr'"):
        api.apply(plan, config="teams/hr")


def test_projects_as_a_matrix(repository):
    repository.write("broken/lely.yml", "steps: [")
    repository.write("tool/pyproject.toml", "[tool.other]")
    listed = repository.lely("projects", "-f", "json").json
    assert [(one["path"], bool(one["error"])) for one in listed] == [
        ("broken", True),
        ("teams/hr", False),
        ("teams/sales", False),
    ]
    assert listed[2]["targets"] == ["prod", "pr_*"]
    assert [one.path for one in api.projects("teams", target="dev")] == ["teams/hr"]
    assert len(api.projects("teams", changed_since="0" * 40, target="pr_1")) == 2
    with raises("git", "fetch the whole history"):
        api.projects(changed_since="--output=x")
    with raises("config", "no lely.yml"):
        api.validate("teams")


def test_the_name_is_in_every_view(repository):
    settings = {"config": "teams/sales"}
    documents = [call("prod", **settings) for call in (api.plan, api.status, api.drift)]
    for document in [*documents, api.apply(target="prod", **settings)]:
        assert all("sales" in api.render(document, look) for look in ("text", "md", "html"))


@pytest.mark.parametrize("name", ["ops/a.sh", "ops/new.sh", "ignored/deep/b.py", ".ci/run"])
def test_untracked_code_counts_however_it_is_reached(project, name):
    configure(project, run("job", "sh", "-c", "for f in ops/*.sh; do sh $f; done"))
    project.write(".gitignore", "ignored/\n")
    commit(project)
    for file in ("ops/a.sh", "ignored/deep/b.py", ".ci/run"):
        project.write(file, "#!/bin/sh\n")
    plan = api.plan("dev", config=project.root)
    change(project, name)
    (project.root / name).chmod(0o755)
    with raises("stale-plan", f"code has changed since this plan was made: {name}"):
        api.apply(plan, config=project.root)


def test_environments_data_and_generated_code_do_not_count(project):
    configure(project, run("job", "true"), files("a"), generated=["target"])
    plan = api.plan("dev", config=project.root)
    for name in ("env/pyvenv.cfg", "env/x.py", "node_modules/x.js", "target/x.sql", "data.csv"):
        project.write(name, "")
    assert api.apply(plan, config=project.root).outcome == "done"
