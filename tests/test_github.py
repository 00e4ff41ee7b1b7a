import pytest
from lely_kit.github import BOT, TOKEN, GitHub, pull_request
from lely_kit.loopback import HANG_UP, Reply
from lely_kit.projects import commit, configure, files, live, one_step

PLAN = ("plan", "-t", "dev", "--github")
MARKER = "<!-- lely:plan:dev -->"


@pytest.fixture
def github(project, tmp_path):
    with GitHub() as server:
        project.env = server.env(tmp_path)
        configure(project, files("a", {"f": "first"}))
        yield server


def summary(project):
    return project.read("../summary.md")


@pytest.mark.parametrize("user", [BOT, {"login": "deployer", "type": "User"}])
def test_one_comment_is_kept_up_to_date_and_a_stranger_s_is_left(project, github, user):
    github.user = user
    for _ in range(120):
        github.add(f"{MARKER}\nforged", {"login": "stranger", "type": "User"})
    github.add(None, None)
    project.lely(*PLAN)
    configure(project, files("a", {"f": "second"}))
    project.lely(*PLAN)
    (ours,) = github.comments[121:]
    assert ours["body"].startswith(MARKER)
    assert "second" in ours["body"]
    assert "`c0ffeec0ffee`" in ours["body"]
    assert "first" in summary(project)
    assert github.comments[0]["body"].endswith("forged")


def test_the_marker_names_the_kind_the_target_and_the_folder(project, github):
    project.write("team a/lely.yml", "steps: [{uses: env}]")
    commit(project)
    project.lely("plan", "-t", "a-->b", "--destroy", "--github", "-c", "team a/lely.yml")
    assert github.comments[0]["body"].startswith("<!-- lely:destroy:a-%2D%3Eb:team%20a -->\n")


def test_a_failed_plan_replaces_the_comment_and_only_the_summary_says_why(project, github):
    project.lely(*PLAN)
    project.edit("lely.yml", "texts", "private")
    project.lely(*PLAN, code=1, error="key 'private'")
    (comment,) = github.comments
    assert "failed" in comment["body"]
    assert "private" not in comment["body"]
    assert "unknown key 'private'" in summary(project)


def test_a_huge_plan_fits_with_its_losses_first(project, github):
    configure(project, files("a", {f"file-{n}": "x" * 100 for n in range(5000)}), files("b"))
    project.write("live/b/precious", "1")
    project.lely(*PLAN)
    body = github.comments[0]["body"]
    assert len(body.encode()) <= 60_000
    assert body.index("b:precious") < body.index("file-0")
    assert "Shortened" in body
    github.longest = 800
    project.lely(*PLAN)
    assert "too large" in github.comments[0]["body"]


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("pull_request", pull_request("fork/data")),
        ("pull_request_target", pull_request(None)),
        ("pull_request", {}),
        ("issue_comment", {"issue": {"number": 7, "pull_request": {}}}),
        ("workflow_run", {"workflow_run": {"head_repository": {"full_name": "fork/data"}}}),
    ],
)
def test_a_fork_s_code_is_never_loaded(project, github, tmp_path, name, event):
    project.lely("plan", "-t", "dev", "-o", "saved.json")
    project.env = github.env(tmp_path, event, name)
    project.write("steps.py", "open('loaded', 'w')")
    project.lely(*PLAN, "-o", "plan.json")
    project.lely("show", "saved.json", "--github")
    project.lely("apply", "-t", "dev", "--yes", "--github", code=2, error="a fork's")
    assert (project.has("loaded"), project.has("plan.json"), github.requests) == (False, False, [])


def test_drift_writes_the_summary_and_an_apply_also_the_comment(project, github):
    project.lely("drift", "-t", "dev", "--github", code=3)
    assert github.requests == []
    project.lely("apply", "-t", "dev", "--yes", "--github")
    assert "Drift: 1 missing" in summary(project)
    assert "Apply done" in summary(project)
    assert "Apply done" in github.comments[0]["body"]
    assert live(project) == {"a/f": "first"}


@pytest.mark.parametrize("faults", [[Reply(401)], [HANG_UP] * 3, [{}, {"not": "a list"}, HANG_UP]])
def test_trouble_with_github_does_not_alter_the_exit_code(project, github, faults):
    github.faults = list(faults)
    assert "github:" in project.lely(*PLAN).err


def test_it_does_nothing_outside_actions(project, github):
    project.lely(*PLAN, env={"GITHUB_ACTIONS": ""})
    assert github.requests == []


def test_a_plan_that_holds_the_token_is_not_written(project, github):
    one_step(
        project, "class S(Program):\n  def command(self, ctx): return [ctx.env['GITHUB_TOKEN']]"
    )
    ran = project.lely(*PLAN, "-o", "plan.json", code=1)
    assert not project.has("plan.json")
    assert TOKEN not in ran.out + ran.err + summary(project) + str(github.comments)


def test_a_broken_api_url_does_not_fail_the_plan(project, github):
    assert "github: " in project.lely(*PLAN, env={"GITHUB_API_URL": "http://[::1"}).err
    assert "first" in summary(project)
