import pytest
from lely_kit.projects import configure, files, live

from lely import api
from lely.errors import LelyError, Refused


def test_every_command_is_a_function(project, monkeypatch):
    monkeypatch.chdir(project.root)
    configure(project, files("a", {"f": "x"}, "Remembering"))
    assert [step.name for step in api.validate().steps] == ["a"]
    assert api.steps()[-1].can == ["apply", "destroy", "status", "restore"]
    assert "steps" in api.schema()["properties"]
    assert api.doctor()[0].verdict == "ok"
    plan = api.plan("dev", output="plan.json")
    assert api.read_plan("plan.json") == plan
    assert "+ write f" in api.show("plan.json")
    assert "write f" in api.ui("plan.json")
    assert api.apply(plan).ran == ("a",)
    assert api.status("dev").steps[0].overview.items[0].deployed
    project.write("live/a/f", "theirs")
    assert api.drift("dev").drifted
    assert api.restore("dev").ran == ("a",)
    assert api.plan("dev").empty
    assert api.destroy(target="dev").ran == ("a",)
    assert live(project) == {}


def test_a_failure_is_raised_and_the_observer_has_the_result(project):
    class Keeping(api.Observer):
        def ended(self, result):
            self.result = result

    observer, config = Keeping(), project.root / "lely.yml"
    configure(project, files("a", {"f": "x"}), files("b", {"g": "y"}, broken=True))
    with pytest.raises(LelyError, match="on fire"):
        api.apply(target="dev", config=config, observer=observer)
    assert (observer.result.ran, observer.result.failed) == (("a",), ("b",))
    configure(project, files("a"))
    with pytest.raises(Refused, match="a:f"):
        api.apply(target="dev", config=config)


def test_each_call_sees_the_step_files_as_they_are(project):
    configure(project, files("a", {"f": "x"}))
    api.plan("dev", config=project.root / "lely.yml")
    project.edit("steps.py", "write {name}", "store {name}")
    assert "store f" in api.render(api.plan("dev", config=project.root / "lely.yml"))


def test_a_plugin_s_command_gets_its_step_s_context(project):
    configure(project, files("a", {"f": "x"}), files("b", {"g": "${steps.a.texts.f}"}))
    config = project.root / "lely.yml"
    assert api.context("dev", "./steps.py:Files", "b", config=config).options.texts == {"g": "x"}
    with pytest.raises(LelyError, match="more than one step"):
        api.context("dev", "./steps.py:Files", config=config)
