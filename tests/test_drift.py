from lely_kit.projects import configure, files, live, outcomes, run

APPLY = ("apply", "-t", "dev", "--yes")
RESTORE = ("restore", "-t", "dev", "--yes", "-f", "json")
TEXTS = dict.fromkeys(("same", "gone", "edited", "pending", "clash"), "1")


def causes(project, code=3):
    steps = project.lely("drift", "-t", "dev", "-f", "json", code=code).json["steps"]
    return {one["key"]: one["cause"] for step in steps for one in step["differences"]}


def drifted(project, cls):
    configure(project, files("a", TEXTS, cls))
    project.lely(*APPLY)
    (project.root / "live/a/gone").unlink()
    for name in ("edited", "clash", "stray"):
        project.write(f"live/a/{name}", "theirs")
    configure(project, files("a", TEXTS | {"pending": "2", "clash": "2"}, cls))


def test_runs_and_what_cannot_be_checked_are_no_drift(project):
    job = run("job", "echo", '{"n": 1}', outputs=["n"])
    configure(project, job, files("a", {"f": "${steps.job.n}"}))
    assert causes(project, code=0) == {"a": "unchecked"}


def test_by_default_drift_is_read_from_the_plan_and_restore_skips_the_step(project):
    drifted(project, "Files")
    assert causes(project) == {"gone": "missing"} | dict.fromkeys(
        ("edited", "pending", "clash", "stray"), "unknown"
    )
    before = live(project)
    shown = project.lely(*RESTORE[:-2], code=3).out
    assert "Still different" in shown
    assert "a:gone, a:edited" in shown
    (step,) = project.lely(*RESTORE, code=3).json["steps"]
    assert (step["outcome"], "cannot tell drift" in step["detail"]) == ("skipped", True)
    assert live(project) == before


def test_a_plugin_says_why_and_restore_undoes_drift_only(project):
    drifted(project, "Remembering")
    left = {"pending": "source", "clash": "both", "stray": "unmanaged"}
    assert causes(project) == left | {"gone": "missing", "edited": "target"}
    assert "! changed on both sides: clash" in project.lely("drift", "-t", "dev", code=3).out
    project.lely("restore", "-t", "dev", code=2, error="no terminal")
    project.lely(*RESTORE)
    kept = {"a/clash": "theirs", "a/stray": "theirs"}
    assert live(project) == {f"a/{name}": "1" for name in TEXTS} | kept
    assert causes(project) == left


def test_a_step_that_applies_all_or_nothing_is_restored_only_when_all_is_drift(project):
    drifted(project, "Wholesale")
    result = project.lely(*RESTORE, code=3).json
    assert (outcomes(result), result["left"]) == ({"a": "skipped"}, ["a:gone", "a:edited"])
    project.lely(*APPLY, "--allow-destructive")
    project.write("live/a/edited", "theirs")
    assert outcomes(project.lely(*RESTORE).json) == {"a": "done"}
    assert causes(project, code=0) == {}


def test_to_overwrite_a_difference_of_unknown_cause_needs_consent(project):
    configure(
        project, files("a", {"f": "x"}), files("b", {"g": "${steps.a.texts.f}"}, "Remembering")
    )
    project.write("live/b/g", "theirs")
    project.write("live/b/stray", "theirs")
    project.lely(*RESTORE, code=2, error="consent: b:g")
    project.lely(*RESTORE, "--allow-destructive", code=3)
    assert live(project) == {"b/g": "x", "b/stray": "theirs"}
