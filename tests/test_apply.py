import json

import pytest
from lely_kit.projects import at_terminal, configure, files, live, one_step, outcomes, run

APPLY = ("apply", "-t", "dev", "--yes", "-f", "json")


def waiting_project(project):
    configure(project, files("a", {"f": "four"}), files("b", {"g": "${steps.a.files.f.size}"}))


def test_a_plan_changes_nothing_and_after_its_apply_the_next_is_empty(project):
    configure(project, files("a", {"f": "x"}), files("b", {"g": "${steps.a.texts.f}!"}))
    shown = project.lely("plan", "-t", "dev", "-o", "plan.json", "--detailed-exitcode", code=3).out
    assert "+ write g\n    x!" in shown
    assert live(project) == {}
    result = project.lely("apply", "plan.json", "--yes", "-f", "json", "-o", "result.json").json
    assert live(project) == {"a/f": "x", "b/g": "x!"}
    assert result == json.loads(project.read("result.json"))
    assert result["steps"][0]["overview"]["items"][0]["happened"] == "created"
    assert result["seconds"] >= result["steps"][0]["seconds"] >= 0
    assert "Plan: no changes" in project.lely("plan", "-t", "dev", "--detailed-exitcode").out
    again = project.lely("apply", "plan.json", "--yes", "-f", "json").json
    assert outcomes(again) == {"a": "nothing", "b": "nothing"}


def test_with_nothing_to_do_nothing_is_asked(project):
    configure(project, files("a"))
    assert project.lely("apply", "-t", "dev", "-f", "json").json["outcome"] == "done"


def test_without_a_terminal_or_yes_apply_is_refused(project):
    configure(project, files("a", {"f": "x"}))
    result = project.lely("apply", "-t", "dev", "-f", "json", code=2).json
    assert (result["outcome"], result["errors"][0]["code"]) == ("refused", "no-consent")
    assert live(project) == {}


@pytest.mark.parametrize(("answer", "code"), [("y\n", 0), ("YES\n", 0), ("\n", 2), ("no\n", 2)])
def test_a_terminal_is_asked(project, answer, code):
    configure(project, files("a", {"f": "x"}))
    at_terminal(
        project, answer, "lely", "apply", "-t", "dev", code=code, error="declined" if code else None
    )
    assert bool(live(project)) == (code == 0)


@pytest.mark.parametrize(
    ("consent", "code"),
    [
        ([], 2),
        (["--allow", "a"], 2),
        (["--allow", "a", "--allow", "b:old1"], 2),
        (["--allow", "a", "--allow", "b:"], 2),
        (["--allow", "nobody"], 2),
        (["--from", "b", "--allow", "b"], 2),
        (["--allow", "a", "--allow", "b:old*"], 0),
        (["--allow-destructive"], 0),
    ],
)
def test_every_loss_needs_consent_before_anything_runs(project, consent, code):
    configure(project, files("first", {"f": "x"}), files("a"), files("b"))
    old = {"a/old": "1", "b/old1": "2", "b/old2": "3"}
    for name, text in old.items():
        project.write(f"live/{name}", text)
    project.lely(*APPLY, *consent, code=code, error="--allow" if code else None)
    assert live(project) == (old if code else {"first/f": "x"})


def test_a_waiting_step_is_planned_on_arrival(project):
    waiting_project(project)
    step = project.lely("plan", "-t", "dev", "-f", "json").json["steps"][1]
    assert (step["state"], step["waits_for"]) == ("waiting", ["a.files.f.size"])
    project.lely(*APPLY)
    assert live(project) == {"a/f": "four", "b/g": "4"}


def test_a_terminal_is_asked_again_for_a_waiting_step(project):
    waiting_project(project)
    at_terminal(project, "y\nn\n", "lely", "apply", "-t", "dev", code=2, error="declined")
    assert live(project) == {"a/f": "four"}


def test_a_loss_that_shows_on_arrival_needs_consent_too(project):
    waiting_project(project)
    project.write("live/b/old", "keep")
    assert outcomes(project.lely(*APPLY, code=2).json) == {"a": "done", "b": "refused"}
    assert live(project)["b/old"] == "keep"


def test_a_plan_file_stops_before_a_waiting_step(project):
    waiting_project(project)
    project.lely("plan", "-t", "dev", "-o", "plan.json")
    result = project.lely("apply", "plan.json", "--yes", "-f", "json", code=2).json
    assert (result["ran"], result["refused"]) == (["a"], ["b"])


def test_an_output_that_no_run_gave_fails_its_taker(project):
    configure(project, files("a"), files("b", {"g": "${steps.a.written}"}))
    assert outcomes(project.lely(*APPLY, code=1).json) == {"a": "nothing", "b": "failed"}


def test_a_plugin_that_still_waits_on_arrival_is_refused(project):
    body = """
    class S(Step):
        def plan(self, ctx): return StepPlan(waiting="the schema is not there")
        def apply(self, ctx, plan): raise SystemError
    """
    one_step(project, body)
    assert "the schema is not there" in project.lely(*APPLY, code=2).json["message"]


def test_the_first_failure_ends_the_run(project):
    configure(
        project,
        files("a", {"f": "x"}),
        files("b", {"g": "y"}, broken=True),
        run("c", "true"),
        files("d", targets="prod"),
    )
    result = project.lely(*APPLY, code=1).json
    assert (result["ran"], result["failed"], result["not_started"]) == (["a"], ["b"], ["c"])
    assert "the disk is on fire" in result["errors"][0]["message"]


def test_a_change_that_was_not_shown_is_refused_and_fewer_are_fine(project):
    configure(project, files("a", {"f": "x", "g": "y"}))
    project.lely("plan", "-t", "dev", "-o", "plan.json")
    project.write("live/a/f", "someone's")
    assert "update f" in project.lely("apply", "plan.json", "--yes", code=2).err
    project.write("live/a/f", "x")
    project.lely("apply", "plan.json", "--yes")
    assert live(project) == {"a/f": "x", "a/g": "y"}


def test_an_input_that_moved_is_refused(project):
    build = {"name": "build", "uses": "env", "with": {"names": ["SHA"]}}
    configure(project, build, run("b", "true", env={"V": "${steps.build.SHA}"}))
    project.lely("plan", "-t", "dev", "-o", "plan.json", env={"SHA": "old"})
    refusal = project.lely("apply", "plan.json", "--yes", env={"SHA": "new"}, code=2).err
    assert 'was "old" in the plan and is "new" now' in refusal


def test_from_plans_earlier_steps_for_their_outputs_and_does_not_run_them(project):
    configure(project, files("a", {"f": "x"}), files("b", {"g": "${steps.a.texts.f}"}))
    assert outcomes(project.lely(*APPLY, "--from", "b").json) == {"a": "passed", "b": "done"}
    assert live(project) == {"b/g": "x"}


@pytest.mark.parametrize(
    ("flags", "made"),
    [(["--only", "b"], {"a/f", "b/g"}), (["--only", "c"], {"c/h"}), (["--skip", "a"], {"c/h"})],
)
@pytest.mark.parametrize("chosen_at", ["plan", "apply"])
def test_selection_respects_what_steps_take(project, flags, made, chosen_at):
    taker = files("b", {"g": "${steps.a.texts.f}"})
    configure(project, files("a", {"f": "x"}), taker, files("c", {"h": "z"}))
    project.lely("plan", "-t", "dev", "-o", "plan.json", *(flags if chosen_at == "plan" else []))
    project.lely("apply", "plan.json", "--yes", *(flags if chosen_at == "apply" else []))
    assert live(project).keys() == made


@pytest.mark.parametrize(
    "args",
    [
        ["apply", "--yes"],
        ["plan", "-t", " "],
        ["plan"],
        ["plan", "-t", "dev", "-o", "lely.yml"],
        ["plan", "-t", "dev", "--only", "nobody"],
        ["plan", "-t", "dev", "--only", "b", "--skip", "a"],
        ["plan", "-t", "dev", "--only", "b", "--destroy"],
        ["apply", "-t", "dev", "--yes", "--from", "nobody"],
        ["apply", "plan.json", "-o", "plan.json"],
    ],
)
def test_usage_errors_exit_with_2(project, args):
    waiting_project(project)
    project.lely(*args, code=2)
    assert project.lely(*args, "-f", "json", code=2).json["errors"][0]["code"] == "usage"
    assert live(project) == {}


def test_no_step_for_the_target_and_a_plan_only_step_are_refused(project):
    configure(project, files("a", {"f": "x"}, targets=["prod"]))
    assert "no step runs" in project.lely(*APPLY, code=2).err
    one_step(project, "class S(Step):\n    plan_only = True\n    plan = lambda s, c: StepPlan()\n")
    project.lely("plan", "-t", "dev")
    assert "can only be planned" in project.lely(*APPLY, code=2).err


def test_a_result_that_cannot_be_saved_does_not_alter_the_exit_code(project):
    configure(project, files("a", {"f": "x"}))
    assert "cannot write" in project.lely(*APPLY, "-o", "lely.yml/result.json").err


def test_status_then_destroy_from_the_bottom_up(project):
    waiting_project(project)
    before = project.lely("status", "-t", "dev", "-f", "json").json["steps"]
    assert before[0]["overview"]["items"][0]["deployed"] is False
    assert "cannot be listed" in before[1]["note"]
    project.lely(*APPLY)
    assert "2 of 2 deployed" in project.lely("status", "-t", "dev").out
    project.lely("plan", "-t", "dev", "--destroy", "-o", "down.json")
    project.lely("apply", "down.json", "--yes", code=2, error="is for `lely destroy`")
    result = project.lely("destroy", "down.json", "-t", "dev", "--yes", "-f", "json").json
    assert result["ran"] == ["b", "a"]
    assert live(project) == {}
    again = project.lely("destroy", "down.json", "-t", "dev", "--yes", "-f", "json").json
    assert outcomes(again) == {"b": "skipped", "a": "nothing"}


def test_destroy_wants_the_target_typed_and_from_keeps_later_steps(project):
    configure(project, files("a", {"f": "x"}), files("b", {"g": "y"}), run("c", "true"))
    project.lely(*APPLY)
    at_terminal(project, "y\n", "lely", "destroy", "-t", "dev", code=2, error="declined")
    at_terminal(project, "dev\n", "lely", "destroy", "-t", "dev", "--from", "a")
    assert live(project) == {"b/g": "y"}


def test_a_destroy_plan_is_held_to_what_it_showed(project):
    configure(project, files("a", {"f": "x"}))
    project.lely(*APPLY)
    project.lely("plan", "-t", "dev", "--destroy", "-o", "down.json")
    project.write("live/a/new", "someone's")
    project.lely("destroy", "down.json", "-t", "dev", "--yes", code=2, error="delete new")
    assert len(live(project)) == 2
