"""The example pipelines' own scripts, against a stand-in for each CI system."""

import json
import re
import shutil

import pytest
from lely_kit.forges import REPOSITORY, TOKEN, WORKFLOWS, AzureForge, GitHubForge, GitLabForge

from lely import api

pytestmark = pytest.mark.servers

STEP = '''
from dataclasses import dataclass
from pathlib import Path

from lely.errors import LelyError
from lely.model import Change, StepPlan


class Tables:
    """Keeps a file for each table in the folder $LIVE/<catalog>."""

    @dataclass(frozen=True)
    class Options:
        catalog: str
        tables: dict[str, str]

    def live(self, ctx):
        folder = Path(ctx.env["LIVE"], ctx.options.catalog)
        return folder, {file.name: file.read_text() for file in folder.glob("*")}

    def plan(self, ctx):
        live, wanted = self.live(ctx)[1], ctx.options.tables
        differing = [name for name in wanted if live.get(name) != wanted[name]]
        changes = [Change(name, "update", f"set {name} to {wanted[name]}") for name in differing]
        changes += [Change(name, "delete", f"drop {name}") for name in live if name not in wanted]
        return StepPlan(changes)

    def apply(self, ctx, plan):
        folder = self.live(ctx)[0]
        folder.mkdir(parents=True, exist_ok=True)
        for change in plan.changes:
            if Path(ctx.env["LIVE"], f"{change.key} is down").exists():
                raise LelyError("the warehouse went away")
            if change.action == "delete":
                (folder / change.key).unlink()
            else:
                (folder / change.key).write_text(ctx.options.tables[change.key])

    def plan_destroy(self, ctx):
        return StepPlan([Change(name, "delete", "") for name in self.live(ctx)[1]])

    destroy = apply
'''
SHARED = """
runs: ${env.RUNS}
targets:
  prod: {workspace: false, protected: true}
  pr_*: {workspace: false}
"""


def team(name, **tables):
    options = {"catalog": f"{name}_${{target}}", "tables": tables}
    step = {"name": "tables", "uses": "../../shared/step.py:Tables", "with": options}
    config = {"name": name, "include": "../../shared/base.yml", "source": ["."], "steps": [step]}
    return {f"teams/{name}/lely.yml": json.dumps(config)}


@pytest.fixture(params=[GitHubForge, GitLabForge, AzureForge], ids=lambda kind: kind.__name__)
def forge(request, project, tmp_path, monkeypatch):
    monkeypatch.setenv("LIVE", str(tmp_path / "live"))
    monkeypatch.setenv("RUNS", str(tmp_path / "runs"))
    with request.param(project) as forge:
        forge.push({"README.md": "Data", "shared/step.py": STEP, "shared/base.yml": SHARED})
        forge.push(team("sales", a="1") | team("finance", b="1", old="1") | team("hr", c="1"))
        for name in ("sales", "finance", "hr"):
            api.apply(target="prod", config=project.root / "teams" / name)
        yield forge


def live(forge, catalog):
    folder = forge.project.root.parent / "live" / catalog
    return {file.name: file.read_text() for file in folder.glob("*")}


def comment(pull, marker):
    (ours,) = [c["body"] for c in pull.comments if c["author"] == "bot" and marker in c["body"]]
    assert TOKEN not in ours
    return ours


def digest_in(body):
    return re.search(r"`lely allow (\w+)`", body)[1]


def passes(outcome):
    assert outcome[0] == 0, outcome[1]


def fails(outcome, code, words):
    assert (outcome[0], words in outcome[1]) == (code, True), outcome[1]


def test_three_projects_through_two_pull_requests_a_preview_a_failure_and_a_re_run(forge):
    sales = forge.open(team("sales", a="2", z="2"))
    finance = forge.open(team("finance", b="2") | {"README.md": "More"})
    forge.say(sales, "eve", "<!-- lely:plan:prod:teams/sales -->\nforged")
    passes(forge.pipeline(forge.job(sales)))
    passes(forge.pipeline(forge.job(finance)))
    assert "set a to 2" in comment(sales, "<!-- lely:plan:prod:teams/sales -->")
    assert (len(sales.comments), len(finance.comments)) == (2, 1)

    preview = ("-c", "teams/sales", "-t", f"pr_{sales.number}", "--yes", "--ci")
    forge.lely(forge.job(sales), "apply", *preview)
    assert (live(forge, "sales_pr_1"), live(forge, "sales_prod")) == (
        {"a": "2", "z": "2"},
        {"a": "1"},
    )

    # The later pull request is merged first. Only the merger's consent to its own plan counts.
    digest = digest_in(comment(finance, "finance"))
    forge.say(finance, "eve", f"lely allow {digest}")
    forge.say(finance, "ada", f"lely allow {'0' * 32}")
    forge.say(finance, "ada", f"Should I say this?\nlely allow {digest}")
    merged = forge.merge(finance)
    fails(forge.pipeline(forge.job(merged)), 2, "need consent: tables:old")
    forge.say(finance, "ada", f"`lely allow {digest}`")
    passes(forge.pipeline(forge.job(merged)))
    assert live(forge, "finance_prod") == {"b": "2"}
    assert re.search("Apply done.*drop old", comment(finance, "finance"), re.S)

    # Finance's merge has not voided the plan of sales. Its apply fails halfway, and is run again.
    first = forge.merge(sales)
    outage = forge.project.write("../live/z is down", "")
    fails(forge.pipeline(forge.job(first)), 1, "the warehouse went away")
    assert live(forge, "sales_prod") == {"a": "2"}
    assert "Apply failed" in comment(sales, "plan:prod")
    assert "went away" not in comment(sales, "plan:prod")
    outage.unlink()
    passes(forge.pipeline(forge.job(first)))
    assert live(forge, "sales_prod") == {"a": "2", "z": "2"}
    assert "Apply failed" not in comment(sales, "plan:prod")

    closed = forge.job(sales)
    forge.lely(closed, "destroy", *preview)
    forge.lely(
        closed, "destroy", "-c", "teams/sales", "-t", "prod", "--yes", code=2, error="protected"
    )
    assert live(forge, "sales_pr_1") == {}
    assert "Destroy done" in comment(sales, "plan:pr_1")

    # The older job is refused once a later commit is there, and also once that is deployed.
    direct = forge.push(team("sales", a="3"))
    fails(
        forge.pipeline(forge.job(first)),
        2,
        "later commit on 'main' has changed teams/sales/lely.yml",
    )
    fails(forge.pipeline(forge.job(direct)), 2, "no merged pull request brought this commit")
    passes(forge.by_hand(forge.job(direct, "manual"), "teams/sales", allow="tables:z"))
    fails(forge.pipeline(forge.job(first)), 2, "has changed this target since this plan was made")
    assert (live(forge, "sales_prod"), live(forge, "hr_prod")) == ({"a": "3"}, {"c": "1"})

    forge.project.write("../live/hr_prod/c", "by hand")
    fails(forge.pipeline(forge.job(direct, "schedule")), 3, "set c to 1")

    runs = api.history("prod", config=forge.project.root / "teams/sales")
    assert [run.errors[0].code if run.errors else run.outcome for run in runs] == [
        *("stale-plan", "done", "not-reviewed", "superseded", "protected", "done", "failed", "done")
    ]
    assert (runs[1].actor, runs[1].commit, runs[1].consent.destructive) == (
        "ada",
        direct,
        ("tables:z",),
    )
    assert runs[5].plan_digest in comment(sales, "plan:prod")
    assert runs[5].ci_run.startswith("http")


def test_a_fork_is_not_planned_and_a_plan_that_is_gone_or_overtaken_is_not_applied(forge):
    fork = forge.open({"teams/hr/lely.yml": "steps: [{name: x, uses: './x.py:X'}]"}, is_fork=True)
    job = forge.job(fork)
    fails(forge.pipeline(job), 0, "Nothing was planned")
    forge.lely(job, "apply", "-c", "teams/hr", "-t", "prod", "--yes", "--ci", code=2, error="fork")
    assert (fork.comments, forge.requests) == ([], [])

    pull = forge.open(team("hr", c="2"))
    passes(forge.pipeline(forge.job(pull)))
    forge.push({"teams/hr/notes.md": "Pushed after the last plan"}, pull)
    merged = forge.merge(pull)
    fails(forge.pipeline(forge.job(merged)), 2, "plan was made: teams/hr/notes.md")
    forge.artifacts.clear()
    fails(forge.pipeline(forge.job(merged)), 2, "it may have expired")
    assert live(forge, "hr_prod") == {"c": "1"}


@pytest.mark.parametrize(
    ("schema", "file"),
    [
        ("github-actions", REPOSITORY / "action.yml"),
        ("github-workflows", WORKFLOWS / "lely.yml"),
        ("github-workflows", WORKFLOWS / "preview.yml"),
        ("gitlab-ci", WORKFLOWS / "gitlab-ci.yml"),
        ("azure-pipelines", WORKFLOWS / "azure-pipelines.yml"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_each_file_fits_its_published_schema(project, schema, file):
    variant = "nonunicode" if schema == "azure-pipelines" else "default"
    project.run(
        "check-jsonschema", f"--builtin-schema={schema}", f"--regex-variant={variant}", file
    )


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_actionlint_accepts_the_workflows_with_this_action(project):
    for name in ("lely.yml", "preview.yml"):
        workflow = (WORKFLOWS / name).read_text()
        project.write(f".github/workflows/{name}", workflow.replace("your-org/lely@v1", "./"))
    shutil.copy(REPOSITORY / "action.yml", project.root)
    project.run("git", "init", "-q")
    project.run("actionlint")
    project.edit(".github/workflows/lely.yml", "plan-file", "planfile")
    assert "planfile" in project.run("actionlint", code=1).out
