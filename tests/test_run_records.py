"""The record of runs, the lock across machines, and the notice at the end of a run."""

import json
import shutil
from pathlib import Path

import pytest
from lely_kit.loopback import Loopback, Reply, route
from lely_kit.projects import commit, configure, files, live, module, run, wait_until
from lely_kit.runs import Recorder, raises
from lely_kit.s3 import minio

from lely import api
from lely.errors import Refused
from lely.toolkit.stores import folder

SHARED = {"name": "sales", "runs": "../runs"}
WEBHOOK = Path(__file__).parent.parent / "docs/examples/webhook/webhook.py"
STORED = Path(__file__).parent / "stored"


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.root)


def test_history_says_who_ran_what_and_output_what_it_gave(project):
    configure(project, files("a", {"f": "four"}), files("b"), name="sales")
    commit(project)
    assert "No run is recorded" in project.lely("history", "-t", "dev").out
    project.write("live/a/old", "1")
    plan = api.plan("dev")
    with raises("destructive", "a:old"):
        api.apply(plan)
    done = api.apply(plan, allow=["a"])
    api.apply(target="dev", only=["b"])
    assert (done.name, done.commit, done.plan_digest) == ("sales", plan.source.commit, plan.digest)
    assert (done.consent.destructive, bool(done.actor)) == (("a:old",), True)
    assert [run.outcome for run in api.history("dev")] == ["done", "done", "refused"]
    assert api.history("dev")[1] == done
    assert len(project.lely("history", "-t", "dev", "-n", "2", "-f", "json").json) == 2
    assert "refused (destructive)" in project.lely("history", "-t", "dev").out
    assert project.lely("output", "-t", "dev", "a.files.f.size").out == "4\n"
    assert project.lely("output", "-t", "dev", "a", "-f", "json").json["written"] == 2
    project.lely("output", "-t", "dev", "a.writen", code=1, error="Did you mean 'a.written'?")
    assert (api.output("other"), project.run("git", "status", "--porcelain").out) == ({}, "")
    api.destroy(target="dev")
    assert api.output("dev") == {}


def test_a_plan_made_before_a_later_apply_of_another_source_is_stale(project):
    configure(project, run("deploy", "cp", "version", "../deployed"), **SHARED)
    project.write("version", "1")
    commit(project)
    first = api.plan("prod")
    api.apply(first)
    api.apply(target="prod")
    api.apply(first)  # the same source
    project.write("version", "2")
    commit(project)
    api.apply(api.plan("prod"))
    project.run("git", "checkout", "-q", "HEAD^")
    with raises("stale-plan", "has changed this target since this plan was made"):
        api.apply(first)
    assert project.read("../deployed") == "2"
    api.apply(api.plan("prod"))  # going back on purpose
    assert project.read("../deployed") == "1"


@pytest.mark.parametrize("later", ["failed apply", "uncommitted apply", "destroy"])
def test_any_later_run_makes_it_stale(project, later):
    configure(
        project, run("deploy", "test", "${var.ok}", destroy=["true"]), vars={"ok": "y"}, **SHARED
    )
    commit(project)
    plan = api.plan("dev")
    if later == "destroy":
        api.destroy(target="dev")
    elif later == "failed apply":
        with raises("program", "exit code 1"):
            api.apply(target="dev", vars={"ok": ""})
    else:
        project.edit("steps.py", "import json", "import  json")
        api.apply(target="dev")
        project.run("git", "checkout", ".")
    with raises("stale-plan", "has changed this target"):
        api.apply(plan)


def test_a_run_that_was_refused_makes_no_plan_stale(project):
    configure(project, files("a", {"f": "${var.name}"}), vars={"name": "f"}, **SHARED)
    commit(project)
    plan = api.plan("dev")
    project.write("live/a/old", "1")
    with raises("destructive", "a:old"):
        api.apply(target="dev", vars={"name": "g"})
    (project.root / "live/a/old").unlink()
    assert api.apply(plan).outcome == "done"


def test_a_record_that_cannot_be_read_is_not_taken_for_absent(project):
    configure(project, files("a"), **SHARED)
    project.write("../runs/sales/dev/last.json", '{"format": 2}')
    with raises("state", "its format is 2"):
        api.plan("dev")


def test_a_stored_record_opens(project):
    configure(project, files("a"), **SHARED)
    project.write("../runs/sales/dev/last.json", (STORED / "last-run-1.json").read_text())
    assert api.output("dev") == {"tables": {"names": ["main.sales.orders"]}}


def test_a_run_stops_between_steps_when_its_lock_is_lost(project, monkeypatch):
    def check(lock):
        if live(project):
            raise Refused("lost", code="locked")

    configure(project, files("a", {"f": "x"}), files("b", {"g": "y"}))
    monkeypatch.setattr(folder._SystemLock, "check", check)
    with raises("locked", "lost"):
        api.apply(target="dev")
    assert live(project) == {"a/f": "x"}


def test_the_plan_says_what_has_gone_since_the_last_run(project):
    module(project, "x.py", "class X:\n    @hookimpl\n    def lely_review(self): ...")
    configure(project, files("a"), run("b", "true"), extensions=["./x.py:X"])
    api.apply(target="dev")
    assert api.plan("dev", only=["a"]).warnings == ()
    configure(project, files("a"))
    shown = api.render(api.plan("dev"), "md")
    assert "step 'b' (run) has gone" in shown
    assert "extension './x.py:X' has gone" in shown


def race(project, runs):
    """Two clones start at once. The one that gets the lock holds it until the other has ended."""
    script = "echo $$ >> ../started; while [ ! -e ../go ]; do sleep 0.1; done"
    configure(project, run("job", "sh", "-c", script), name="sales", runs=runs)
    clones = [project.root, shutil.copytree(project.root, project.root.parent / "clone")]
    runners = [project.start("lely", "apply", "-t", "prod", "--yes", cwd=one) for one in clones]
    try:
        wait_until(lambda: any(runner.poll() is not None for runner in runners), 120)
    finally:
        project.write("../go", "")
        errors = [runner.communicate()[1] for runner in runners]
    assert sorted(runner.returncode for runner in runners) == [0, 2], errors
    assert "is changing target 'prod' of sales" in "".join(errors)
    assert len(project.read("../started").split()) == 1
    results = project.lely("history", "-t", "prod", "-f", "json").json
    assert sorted(result["outcome"] for result in results) == ["done", "refused"]
    project.lely("apply", "-t", "prod", "--yes")


def test_two_clones_that_share_a_folder_exclude_each_other(project):
    race(project, "../runs")


@pytest.mark.servers
def test_two_runners_that_share_a_bucket_exclude_each_other(project, tmp_path):
    with minio(tmp_path / "minio") as project.env:
        race(project, "s3://lely/runs")


class Chat(Loopback):
    @route("POST", "/hooks/s3cret-path")
    def post(self, request):
        return {}

    @property
    def texts(self):
        return [request.body["text"].partition(" · ")[0] for request in self.requests]


@pytest.fixture
def chat(project, monkeypatch):
    shutil.copy(WEBHOOK, project.root)
    notifier = {"uses": "./webhook.py:Webhook", "with": {"url": "${env.HOOK}"}}
    configure(project, files("a", {"f": "x"}), name="sales", extensions=[notifier])
    with Chat() as server:
        monkeypatch.setenv("HOOK", f"{server.url}/hooks/s3cret-path")
        yield server


def test_every_run_is_told_of_also_one_refused_before_the_project_is_loaded(project, chat):
    commit(project)
    plan = api.plan("dev")
    api.apply(plan)
    project.write("README.md", "")
    commit(project)
    with raises("stale-plan", "README.md"):
        api.apply(plan)
    assert chat.texts == ["sales: apply of dev done", "sales: apply of dev refused"]


@pytest.mark.parametrize("changed", ["webhook.py", "lely.yml"])
def test_a_notifier_that_was_not_reviewed_is_not_run(project, chat, changed):
    commit(project)
    plan = api.plan("dev")
    project.write(changed, project.read(changed) + "# changed\n")
    commit(project)
    with raises("stale-plan", changed):
        api.apply(plan)
    assert chat.texts == []


def test_a_notifier_s_failure_does_not_fail_the_deploy(project, chat, monkeypatch):
    chat.faults = [Reply(500)]
    ran = project.lely("apply", "-t", "dev", "--yes", error="answered with HTTP 500")
    assert "s3cret" not in ran.err
    monkeypatch.delenv("HOOK")
    assert api.apply(api.plan("dev"), observer=(recorder := Recorder())).outcome == "done"
    assert "HOOK is not set" in recorder.lines[0]


POLICY = """
class Policy:
    @dataclass
    class Options:
        banned: str = "run"

    def __init__(self, options):
        self.banned = options.banned

    @hookimpl
    async def lely_review(self, ctx):
        if ctx.uses == self.banned:
            yield Finding(f"no {ctx.uses} steps", blocking=True)
"""


def test_a_config_cannot_remove_or_weaken_an_enforced_extension(project, monkeypatch):
    module(project, "../policy.py", POLICY)
    uses = f"{project.root.parent}/policy.py:Policy"
    configure(project, run("job", "touch", "ran"))
    plan = api.plan("dev")
    monkeypatch.setenv("LELY_EXTENSIONS", f" {uses},")
    with raises("blocked", "no run steps"):
        api.apply(plan)
    configure(project, run("job", "true"), extensions=[{"uses": uses, "with": {"banned": "x"}}])
    assert api.plan("dev").blocked
    monkeypatch.setenv("LELY_EXTENSIONS", json.dumps([{"uses": uses, "with": {"banned": "env"}}]))
    assert not api.plan("dev").blocked
    monkeypatch.setenv("LELY_EXTENSIONS", "nowhere")
    with raises("plugin", "LELY_EXTENSIONS: no installed plugin is called 'nowhere'"):
        api.plan("dev")
    assert not project.has("ran")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"baned": "x"}, "Did you mean 'banned'?"),
        ({"banned": "${target}"}, "cannot hold ${target}"),
    ],
)
def test_an_extension_s_options_are_checked(project, options, words):
    module(project, "policy.py", POLICY)
    configure(project, files("a"), extensions=[{"uses": "./policy.py:Policy", "with": options}])
    with raises("config", words):
        api.validate()
