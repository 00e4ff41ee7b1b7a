import json
from pathlib import Path

import pytest
from lely_kit.projects import commit, configure, files, live, module, run

STORED = Path(__file__).parent / "stored"


def plan(project, *flags):
    project.lely("plan", "-t", "dev", "-o", "plan.json", *flags)


def refusal(project, *flags):
    error = project.lely("apply", "plan.json", "--yes", *flags, code=2).err
    assert live(project) == {}
    return error


@pytest.fixture
def planned(project):
    configure(project, files("a", {"f": "x"}))
    plan(project)
    return project


def test_another_config_or_target_is_refused(planned):
    assert "for target 'dev'" in refusal(planned, "-t", "prod")
    configure(planned, files("a", {"f": "y"}))
    assert "config of a has changed" in refusal(planned)
    configure(planned, files("a", {"f": "x"}), files("b"))
    assert "config has a, b" in refusal(planned)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda plan: plan.update(format_version=5), "format_version is 5"),
        (lambda plan: plan.update(extra=1), "unknown key 'extra'"),
        (lambda plan: plan["steps"].append(plan["steps"][0]), "same name"),
        (lambda plan: plan["steps"][0].update(state="waiting"), "is not waiting"),
        (lambda plan: plan["steps"][0].update(state="skipped", skipped="x"), "has changes"),
        (lambda plan: plan["steps"][0]["plan"]["changes"][0].update(action="x"), "action"),
        (lambda plan: plan["steps"][0]["plan"]["changes"][0].update(key=""), "key"),
        (lambda plan: plan["steps"][0]["plan"]["changes"][0].update(more=1), "unknown key"),
    ],
)
def test_a_damaged_file_is_refused(planned, damage, words):
    document = json.loads(planned.read("plan.json"))
    damage(document)
    planned.write("plan.json", json.dumps(document))
    assert words in refusal(planned)
    planned.lely("show", "plan.json", code=1, error="not a plan that lely can read")


@pytest.mark.parametrize("text", ["", "[1]", '{"format_version": 4', "[" * 100_000], ids=len)
def test_what_is_no_plan_is_refused(planned, text):
    planned.write("plan.json", text)
    assert "not a plan that lely can read" in refusal(planned)


def test_a_missing_file_is_a_failure_with_a_result(project):
    result = project.lely("apply", "nowhere.json", "-f", "json", code=1).json
    assert (result["outcome"], result["target"], result["steps"]) == ("failed", None, [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_that_a_windows_shell_redirected_applies(planned, encoding):
    text = planned.lely("plan", "-t", "dev", "-f", "json").out.replace("\n", "\r\n")
    (planned.root / "plan.json").write_bytes(text.encode(encoding))
    planned.lely("apply", "plan.json", "--yes")
    assert live(planned) == {"a/f": "x"}


def test_show_gives_the_age_and_loads_no_code(planned):
    document = json.loads(planned.read("plan.json")) | {"created_at": "2020-01-01T00:00:00Z"}
    planned.write("plan.json", json.dumps(document))
    planned.write("steps.py", "raise SystemError")
    assert "days ago" in planned.lely("show", "plan.json").out
    assert planned.lely("show", "plan.json", "-f", "json").json == document


def test_json_to_a_file_leaves_stdout_empty_and_a_link_is_replaced(planned):
    planned.write("theirs", "keep")
    (planned.root / "link.json").symlink_to("theirs")
    assert planned.lely("plan", "-t", "dev", "-f", "json", "-o", "link.json").out == ""
    assert planned.read("theirs") == "keep"
    assert planned.lely("plan", "-t", "dev", "-o", "/dev/stdout").json["target"] == "dev"


@pytest.mark.parametrize("name", ["plan-4.json", "result-1.json"])
def test_stored_files_open_whole(project, name):
    stored = json.loads((STORED / name).read_text())
    assert fields_of(stored, project.lely("show", STORED / name, "-f", "json").json) == stored


def fields_of(stored, shown):
    """What was shown, without the fields that later releases added."""
    if isinstance(stored, dict):
        return {key: fields_of(value, shown[key]) for key, value in stored.items()}
    if isinstance(stored, list):
        return [fields_of(*pair) for pair in zip(stored, shown, strict=True)]
    return shown


def test_a_plan_is_held_to_the_git_tree(project):
    configure(project, files("a", {"f": "x"}))
    commit(project)
    plan(project)
    project.write("notes.md", "untracked files do not count")
    project.edit("lely.yml", "steps:", "# a comment\nsteps:")
    assert "uncommitted changes" in refusal(project)
    commit(project)
    assert "content has changed" in refusal(project)


def test_a_plan_from_a_dirty_checkout_is_refused(project):
    configure(project, files("a", {"f": "old"}))
    commit(project)
    configure(project, files("a", {"f": "x"}))
    plan(project)
    assert "made from uncommitted changes" in refusal(project)


def test_the_plan_file_itself_may_be_committed(project):
    configure(project, files("a", {"f": "x"}))
    project.write("plan.json", "an older plan")
    commit(project)
    plan(project)
    commit(project)
    project.lely("apply", "plan.json", "--yes")
    assert live(project) == {"a/f": "x"}


@pytest.fixture
def scripted(project):
    body = """
    from helper import WORD
    class S(Program):
        def command(self, ctx):
            from lib.deep import LATE
            return ["sh", "ops/job.sh", WORD, LATE, "data.csv"]
    """
    module(project, "ops/s.py", body)
    project.write("ops/helper.py", "WORD = 'a'")
    project.write("ops/lib/deep.py", "LATE = 'b'")
    project.write("ops/job.sh", '. "$(dirname "$0")/shared.sh"')
    project.write("ops/shared.sh", "touch ran")
    project.write("tool", "#!/bin/sh\n")
    project.write("inner script.py", "pass")
    project.write("data.csv", "1")
    scripts = [run("t", "sh", "-c", "./tool --flag"), run("u", "python", "inner script.py")]
    configure(project, {"name": "s", "uses": "./ops/s.py:S"}, *scripts)
    plan(project)
    return project


@pytest.mark.parametrize(
    "file",
    [
        "ops/s.py",
        "ops/helper.py",
        "ops/lib/deep.py",
        "ops/job.sh",
        "ops/shared.sh",
        "tool",
        "inner script.py",
    ],
)
def test_changed_code_is_refused_before_it_is_even_imported(scripted, file):
    scripted.write(file, scripted.read(file) + "\nopen('ran', 'w')\n")
    assert f"code has changed since this plan was made: {file}" in refusal(scripted)
    assert not scripted.has("ran")


def test_data_that_a_program_reads_is_not_code(scripted):
    scripted.write("data.csv", "2")
    scripted.lely("apply", "plan.json", "--yes")
    assert scripted.has("ran")


def test_a_script_that_appears_after_the_plan_is_refused(project):
    configure(project, run("t", "./later.sh"))
    plan(project)
    project.write("later.sh", "#!/bin/sh\n")
    assert "later.sh" in refusal(project)


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("python -m tool", "tool.py"),
        ("python -m tool", "tool/__main__.py"),
        ("python -m tool.job", "tool/__init__.py"),
        ("make deploy", "Makefile"),
        ("sh deploy", "deploy"),
        ("psql -f grants.sql", "grants.sql"),
        ("sh ../shared/job.sh", "../shared/job.sh"),
        ("../shared/job.bin", "../shared/job.bin"),
    ],
)
def test_a_plan_is_held_to_a_script_however_it_is_named(project, command, file):
    project.write("tool/job.py", "")
    project.write(file, "#!/bin/sh\n").chmod(0o644)
    configure(project, run("t", *command.split()))
    plan(project)
    project.write(file, "#!/bin/sh\n# changed\n")
    assert f"code has changed since this plan was made: {file}" in refusal(project)
