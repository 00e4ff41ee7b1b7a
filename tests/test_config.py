import codecs

import pytest
from lely_kit.projects import configure, files, live

STEP = "steps:\n  - name: a\n    uses: ./steps.py:Files\n"


def errors(project, config, name="lely.yml"):
    configure(project)
    (project.root / "lely.yml").unlink()
    (project.root / name).write_bytes(config if isinstance(config, bytes) else config.encode())
    return project.lely("validate", "-f", "json", code=1).json["errors"]


def where(error):
    return error["place"]["line"], error["place"]["column"]


@pytest.mark.parametrize(
    ("config", "place", "words"),
    [
        (STEP + "    wiht: {}\n", (4, 5), "Did you mean 'with'?"),
        (STEP + "    name: b\n", (4, 5), "already set on line 2"),
        (STEP + "    with: {text: {}}\n", (4, 12), "Did you mean 'texts'?"),
        (STEP + "    with: {broken: 1}\n", (4, 20), "expected boolean"),
        (STEP + "    with: {texts: {a: '${steps.b.v'}}\n", (4, 23), "not closed"),
        (STEP + "    with: {texts: {a: '${HOME}'}}\n", (4, 23), "$${ gives"),
        (STEP + "    with: {texts: {a: '${env.HOME}'}}\n", (4, 23), "is a secret"),
        (STEP + "    with: {texts: {a: '${steps.a.texts}'}}\n", (4, 23), "not above"),
        (STEP + "    with: {broken: 'x${steps.z.v}'}\n", (4, 20), "no step 'z'"),
        (STEP + "    with: {texts: ${steps.a.texts}}\n", (4, 20), "in quotes"),
        (STEP + "    timeout: 0\n", (2, 5), "above 0"),
        (STEP + "\ttargets: x\n", (4, 1), "indented with a tab"),
        (STEP + "    with: !secret x\n", (4, 11), "unknown YAML tag"),
        (STEP + "    targets: prdo\ntargets: {prod: {}}\n", (4, 14), "Did you mean 'prod'?"),
        (STEP + STEP[7:], (4, 11), "already called 'a'"),
        (STEP + "---\n" + STEP, (5, 1), "only one YAML document"),
        (STEP + "targets: {prod: {workspace: true}}\n", (4, 29), "URL, or false"),
        ("steps:\n  - uses: ./steps.py:Files\n", (2, 11), "needs a name"),
        ("steps:\n  - uses: rnu\n", (2, 11), "Did you mean 'run'?"),
        ("steps:\n  - {name: a, uses: ./step.py:Files}\n", (2, 21), "Did you mean 'steps.py'?"),
        ("steps:\n  - {name: a, uses: ./steps.py:File}\n", (2, 21), "Did you mean 'Files'?"),
        ("steps:\n  - uses: run\n", (2, 11), "'command' is required"),
        ("steps: []\n", (1, 1), "is empty"),
        ("steps: &a [*a]\n", (1, 12), "no anchor"),
        ("steps: " + "[" * 500 + "]" * 500, (1, 108), "levels deep"),
    ],
)
def test_a_mistake_is_one_error_at_its_place(project, config, place, words):
    (error,) = errors(project, config)
    assert where(error) == place
    assert words in f"{error['message']} {error['suggestion']}"


def test_mistakes_in_several_steps_are_reported_together(project):
    config = STEP + "    with: {broken: 1}\n  - {name: b, uses: nope}\n  - {name: c, uses: run}\n"
    assert [error["place"]["line"] for error in errors(project, config)] == [4, 5, 6]


def test_a_file_in_another_encoding_names_its_line(project):
    (error,) = errors(project, (STEP + "    with: {texts: {a: café}}\n").encode("cp1252"))
    assert (error["place"]["line"], error["suggestion"]) == (4, "Save the file as UTF-8.")


def test_a_step_may_not_take_from_one_that_skips_some_of_its_targets(project):
    configure(project, files("a", targets=["prod"]), files("b", "${steps.a.texts}"))
    assert "does not run for every target" in project.lely("validate", code=1).err


def test_toml_mistakes_are_located_too(project):
    config = '[[tool.lely.steps]]\nuses = "run"\nwith = { command = ["a = b"] }\n\n'
    config += '[[tool.lely.steps]]\nname = "b"\nuses = "run"\nwith = { command = 3, evn = {} }\n'
    assert [where(error) for error in errors(project, config, "pyproject.toml")] == [
        (8, 20),
        (8, 23),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}\n\n---\n".encode(),
    ],
)
def test_yaml_as_editors_save_it(project, saved):
    configure(project)
    text = STEP + "    with: {texts: {v: 1.10, y: yes, d: 2027-01-02, e: é, s: '$${HOME}'}}\n"
    (project.root / "lely.yml").write_bytes(saved(text))
    project.lely("apply", "-t", "dev", "--yes")
    texts = {"a/v": "1.10", "a/y": "yes", "a/d": "2027-01-02", "a/e": "é", "a/s": "${HOME}"}
    assert live(project) == texts


def test_merge_keys_anchors_an_empty_with_and_a_lone_target(project):
    configure(project)
    project.write(
        "lely.yml",
        """
        x-shared: &shared {one: "1", two: "2"}
        steps:
          - {name: a, uses: ./steps.py:Files, with: {texts: {<<: *shared, two: mine}}}
          - name: b
            uses: ./steps.py:Files
            with:
            targets: prod
        """,
    )
    assert project.lely("apply", "-t", "dev", "--yes", "-f", "json").json["ran"] == ["a"]
    assert live(project) == {"a/one": "1", "a/two": "mine"}


def test_a_plan_from_yaml_applies_with_the_same_project_in_toml(project):
    configure(project, files("a", {"f": "x"}))
    project.lely("plan", "-t", "dev", "-o", "plan.json")
    toml = '[[tool.lely.steps]]\nname = "a"\nuses = "./steps.py:Files"\n'
    toml += 'with = { broken = false, texts = { f = "x" } }\n'
    (project.root / "pyproject.toml").write_bytes(codecs.BOM_UTF8 + toml.encode())
    assert "Keep one" in project.lely("validate", code=1).err
    (project.root / "lely.yml").unlink()
    project.lely("apply", "plan.json", "--yes")
    assert live(project) == {"a/f": "x"}


def test_the_config_is_found_from_a_folder_below_it(project):
    configure(project, files("a", {"f": "x"}))
    below = project.write("sub/pyproject.toml", "not [ours").parent
    project.lely("apply", "-t", "dev", "--yes", cwd=below)
    assert live(project) == {"a/f": "x"}


def test_no_config_and_a_misnamed_one(project):
    assert "lely init" in project.lely("plan", "-t", "dev", code=1).err
    project.write("lely.yaml", STEP)
    assert "must be called lely.yml" in project.lely("plan", "-t", "dev", code=1).err


def test_targets_may_be_a_list_of_names(project):
    project.write("lely.yml", "targets: [dev, prod]\nsteps: [{uses: env, targets: prod}]")
    assert project.lely("plan", "-t", "prod", "-f", "json").json["steps"][0]["state"] == "ready"
    assert "Did you mean 'prod'?" in project.lely("plan", "-t", "prdo", code=2).err


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('uses="env"\ntimeout=1' + "0" * 400, "expected number"),
        ('uses="./a\\u0000/b.py:A"', "there is no ./a"),
        (f'uses="./{"x" * 300}.py:A"', "there is no ./xxx"),
        ('uses="env"\nwith={names=[""]}', "must be text that is not empty"),
    ],
)
def test_an_extreme_value_is_an_error_in_the_config(project, keys, words):
    project.write("pyproject.toml", f'[[tool.lely.steps]]\nname="s"\n{keys}\n')
    (error,) = project.lely("validate", "-f", "json", code=1).json["errors"]
    assert error["place"]["file"] == "pyproject.toml"
    assert words in error["message"]


def test_a_pyproject_in_utf_16_is_not_passed_over(project):
    (project.root / "pyproject.toml").write_text("[tool.lely]\nsteps = []", encoding="utf-16")
    assert "pyproject.toml: this is not UTF-8" in project.lely("validate", code=1).err
