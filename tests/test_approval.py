"""What is checked before a run's first change, and what consent covers."""

import json
from dataclasses import replace

import msgspec
import pytest
from lely_kit.projects import at_terminal, commit, configure, files, live, module, run
from lely_kit.runs import Recorder, raises

from lely import api
from lely.engine import approval
from lely.engine.records import Input, LastRun, PlannedStep, Source, Workspace
from lely.model import Change, Impact, StepPlan

FIRST = files("first", {"f": "x"})


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    monkeypatch.chdir(project.root)


def test_an_input_of_the_last_step_is_checked_before_the_first_runs(project, monkeypatch):
    build = {"name": "build", "uses": "env", "with": {"names": ["SHA"]}}
    configure(project, build, FIRST, run("smoke", "echo", "${steps.build.SHA}"))
    monkeypatch.setenv("SHA", "old")
    plan, recorder = api.plan("dev"), Recorder()
    monkeypatch.setenv("SHA", "new")
    with raises("stale-plan", 'was "old" in the plan'):
        api.apply(plan, observer=recorder)
    assert (live(project), recorder.result.refused) == ({}, ("smoke",))


def test_a_value_that_is_read_at_apply_may_differ(project, monkeypatch):
    build = {"name": "build", "uses": "env", "with": {"at_apply": ["SHA"]}}
    configure(project, build, files("a", {"f": "${steps.build.SHA}"}))
    monkeypatch.setenv("SHA", "old")
    plan = api.plan("dev")
    monkeypatch.setenv("SHA", "new")
    api.apply(plan, allow_waiting=["a"])
    assert live(project) == {"a/f": "new"}


def test_a_change_in_the_last_step_is_found_before_the_first_runs(project):
    configure(project, FIRST, files("last", {"g": "y"}))
    plan = api.plan("dev")
    project.write("live/last/g", "someone's")
    with raises("stale-plan", "did not show: update g"):
        api.apply(plan)
    assert not project.has("live/first")


def test_a_destroy_is_checked_whole_before_anything_goes(project):
    configure(project, FIRST, files("last", {"g": "y"}))
    api.apply(target="dev")
    plan = api.plan("dev", destroy=True)
    project.write("live/first/new", "someone's")
    with raises("stale-plan", "did not show: delete new"):
        api.destroy(plan, target="dev")
    assert len(live(project)) == 3


def test_a_waiting_step_s_secret_and_program_are_looked_for_first(project):
    late = run("late", "true", "${steps.first.written}", env={"T": "${env.NOT_SET}"})
    configure(project, FIRST, late)
    with raises("config", "NOT_SET is not set"):
        api.apply(target="dev")
    configure(project, FIRST, run("late", "no-such-program"))
    with raises("program", "cannot run 'no-such-program'"):
        api.apply(target="dev")
    assert live(project) == {}
    configure(project, run("maker", "cp", "/bin/true", "made"), run("late", "./made"))
    assert api.apply(target="dev").ran == ("maker", "late")


def test_a_step_that_always_waits_refuses_a_saved_plan_at_once_unless_it_is_allowed(project):
    waiting = files("b", {"g": "${steps.first.written}"})
    configure(project, FIRST, waiting, files("c", {"h": "z"}))
    project.write("live/b/old", "keep")
    api.plan("dev", output="plan.json")
    project.lely("apply", "plan.json", "--yes", code=2, error="--allow-waiting b")
    with raises("waiting", "nobody reviewed it"):
        api.apply("plan.json", allow_waiting=["c"])
    with raises("usage", "--allow-waiting: there is no step 'd'"):
        api.apply("plan.json", allow_waiting=["d"])
    assert live(project) == {"b/old": "keep"}
    with raises("destructive", "need consent: b:old"):
        api.apply("plan.json", allow_waiting=["b"])
    (project.root / "live/first/f").unlink()
    flags = ("--allow-waiting", "b", "--allow", "b:old", "-f", "json")
    result = project.lely("apply", "plan.json", "--yes", *flags).json
    assert result["consent"] == {"destructive": ["b:old"], "waiting": ["b"], "asked": False}
    assert live(project) == {"first/f": "x", "b/g": "1", "c/h": "z"}


def test_the_steps_after_an_allowed_one_are_still_held_to_the_review(project):
    waiting = run("b", "sh", "-c", "mkdir live/c; echo ${steps.first.written} > live/c/h")
    configure(project, FIRST, waiting, files("c", {"h": "z"}))
    with raises("stale-plan", "step 'c' would now do what the approved plan did not show"):
        api.apply(api.plan("dev"), allow_waiting=["*"])


@pytest.mark.parametrize(("answer", "code"), [("y\n", 2), ("dev\n", 0)])
def test_at_a_terminal_a_destructive_change_is_asked_about(project, answer, code):
    configure(project, files("a"))
    project.write("live/a/old", "1")
    command = ("lely", "apply", "-t", "dev", "-f", "json")
    at_terminal(project, answer, *command, "--yes", code=2, error="need consent")
    ran = at_terminal(project, answer, *command, code=code, error="  a:old\n")
    assert (bool(live(project)), ran.json["consent"]["asked"]) == (code == 2, code == 0)


def test_a_step_is_planned_again_only_after_a_change_or_a_question(project):
    class Meddler(Recorder):
        def confirm(self, plan):
            project.write("live/b/g", "someone's")

    configure(project, files("a"), files("b", {"g": "y"}), files("c"))
    with raises("stale-plan", "update g"):
        api.apply(target="dev", observer=Meddler())
    for saved in (None, api.plan("dev")):
        project.write("live/b/g", "someone's")
        api.apply(saved, target="dev", observer=(recorder := Recorder()), jobs=1)
        assert recorder.plans == ["a", "b", "c", "c"]


def test_a_plan_is_held_to_its_project_s_name_and_its_extensions(project):
    body = """
    class X:
        @dataclass
        class Options:
            level: int = 0
        def __init__(self, options): ...
        @hookimpl
        def lely_review(self): ...
    """
    module(project, "x.py", body)
    strict = {"uses": "./x.py:X", "with": {"level": 2}}
    configure(project, FIRST, name="a", extensions=[strict])
    plan = api.plan("dev")
    for name in ("b", "_"):
        configure(project, FIRST, name=name, extensions=[strict])
        with raises("wrong-plan", "for the project 'a', not '"):
            api.apply(plan)
    for extensions in ([], ["./x.py:X"], [strict | {"with": {"level": 1}}]):
        configure(project, FIRST, name="a", extensions=extensions)
        with raises("stale-plan", "the extensions have changed"):
            api.apply(plan)


def test_a_plan_of_the_first_release_is_held_to_its_tree(project):
    configure(project, FIRST)
    commit(project)
    document = json.loads(api.render(api.plan("dev"), "json"))
    document["source"] = {key: document["source"][key] for key in ("tree", "dirty", "root")}
    plan = project.write("../plan.json", json.dumps(document))
    assert api.apply(plan).ran == ("first",)
    project.write("notes.md", "")
    commit(project)
    with raises("stale-plan", "content has changed"):
        api.apply(plan)


def plan_with(**fields):
    base = {"kind": "apply", "target": "m", "workspace": None, "source": Source(), "steps": ()}
    return api.Plan(**base | fields)


def step_with(*changes, inputs=()):
    plan = StepPlan(changes)
    return PlannedStep(name="s", uses="u", state="ready", made_from="", plan=plan, inputs=inputs)


@pytest.mark.parametrize("other", ["a", "z"])
def test_any_other_value_is_refused(other):
    with raises("wrong-plan", "for target 'm'"):
        approval.check_purpose(plan_with(), "apply", other)
    with raises("wrong-plan", "is for `lely"):
        kinds = ("apply", "destroy") if other == "a" else ("destroy", "apply")
        approval.check_purpose(plan_with(kind=kinds[0]), kinds[1], None)
    with raises("wrong-host", "this plan is for https://m"):
        workspace = Workspace(f"https://{other}", "") if other == "a" else None
        approval.check_workspace(plan_with(workspace=Workspace("https://m", "")), workspace)
    then = plan_with(source=Source("m", root="m"))
    for now in (Source(other, root="m"), Source("m", root=other), Source()):
        with raises("stale-plan", "this plan"):
            approval.check_source(then, now, [])
    for now in ({"v": other}, {}, {"v": "m", other: "m"}):
        with raises("stale-plan", "the variable"):
            approval.check_variables(plan_with(variables={"v": "m"}), now)
    with raises("stale-plan", "has changed this target"):
        last = LastRun(id=other, source=other, commit=None, steps={}, extensions=(), outputs={})
        approval.check_last_run(plan_with(after_run="m"), last, "m")
    with raises("stale-plan", "takes a.b"):
        then, now = (Input("", "a.b", True, value) for value in ("m", other))
        approval.check_inputs(step_with(inputs=(then,)), [now])


def test_equal_values_that_came_through_a_file_are_accepted():
    def read(value):
        return json.loads(json.dumps(value))

    approval.check_purpose(plan_with(target="dev"), read("apply"), read("dev"))
    taken = Input("", "a.b", True, "text")
    approval.check_inputs(step_with(inputs=(taken,)), [taken])
    approval.check_last_run(plan_with(), None, "source")
    last = LastRun(id="run", source="source", commit=None, steps={}, extensions=(), outputs={})
    approval.check_last_run(plan_with(after_run=read("run")), last, "another source")
    approval.check_last_run(plan_with(after_run="earlier"), last, read("source"))
    approval.check_branch("main", [])
    with raises("superseded", "a later commit on 'main' has changed lely.yml"):
        approval.check_branch("main", ["lely.yml"])


@pytest.mark.parametrize("other", ["a", "z"])
def test_a_plan_is_held_to_its_steps_and_to_code_that_appears(project, other):
    configure(project, run("m", "true"))
    plan, loaded = api.plan("dev"), api.validate()
    for fields in ({"name": other}, {"uses": other}, {"made_from": other.replace("a", "0")}):
        step = msgspec.structs.replace(plan.steps[0], **fields)
        with raises("stale-plan", "the plan has the steps" if "name" in fields else "config of m"):
            approval.check_project(msgspec.structs.replace(plan, steps=(step,)), loaded)
    with raises("stale-plan", "new.sh"):
        approval.check_new_code(plan, {"new.sh": "digest"})
    approval.check_new_code(plan_with(code=None), {"new.sh": "digest"})


def test_consent_for_a_step_that_is_not_there_is_a_usage_error():
    approval.Consent(patterns=["s:key"]).check_names(["s"])
    with raises("usage", "--allow: there is no step 't'"):
        approval.Consent(patterns=["t:s"]).check_names(["s"])


def test_an_input_must_still_be_known_and_of_its_type():
    known = Input("", "a.b", True, 1)
    for now in ([], [Input("", "a.b", False, None)]):
        with raises("stale-plan", "no longer there"):
            approval.check_inputs(step_with(inputs=(known,)), now)
    with raises("stale-plan", "was 1 in the plan and is true now"):
        approval.check_inputs(
            step_with(inputs=(known,)), [msgspec.structs.replace(known, value=True)]
        )


def test_a_masked_variable_may_have_another_text_and_must_still_be_given():
    plan = plan_with(variables={"v": "***"})
    approval.check_variables(plan, {"v": "another"})
    with raises("stale-plan", "is null now"):
        approval.check_variables(plan, {})


def test_the_rest_of_a_change_that_stopped_halfway_is_covered():
    shown = Change("t", "create", "", fingerprint="whole", parts=["1", "2"])
    rest = Change("t", "update", "", fingerprint="rest", parts=["2"])
    approval.check_changes(step_with(shown), step_with(rest))
    for other in (
        replace(rest, parts=()),
        replace(rest, parts=("1", "2")),
        replace(rest, parts=("3",)),
        replace(rest, key="u"),
        replace(rest, destructive=True),
    ):
        with raises("stale-plan", "(lely 0.9 made the plan, and this is lely"):
            approval.check_changes(step_with(shown), step_with(other), "0.9")
    breaking = replace(rest, impacts=(Impact("v", "view", "breaks"),))
    with raises("stale-plan", "did not show"):
        approval.check_changes(step_with(replace(shown, destructive=True)), step_with(breaking))


@pytest.mark.parametrize(
    ("pattern", "lacking"),
    [("s", []), ("s:m[1]", []), ("s:m*", []), ("t", ["s:m[1]"]), ("t:m[1]", ["s:m[1]"])]
    + [(f"s:{key}", ["s:m[1]"]) for key in ("", "a", "z")],
)
def test_consent_covers_what_it_names(pattern, lacking):
    step = step_with(Change("m[1]", "delete", ""), Change("new", "create", ""))
    assert approval.Consent(patterns=[pattern]).lacking([step]) == lacking
