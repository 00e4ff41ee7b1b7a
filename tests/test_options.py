import jsonschema
import pytest
import yaml
from lely_kit.projects import configure, files, live, module, one_step, run

TYPED = """
from __future__ import annotations
import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from lely.model import Linked, Secret, StepPlan

class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"

class S:
    "Shows its options."

    @dataclass
    class Retry:
        times: int
        then: S.Retry | None = None

    @dataclass
    class Options:
        #: Where the
        #: data is.
        path: Path = Path("data")
        size: Size = Size.SMALL
        retry: Retry | None = None
        either: str | int = ""
        ratio: float = 0.5
        mode: Literal["on", "off", 3] = "on"
        names: list[str] = ()
        counts: dict[str, int] = field(default_factory=dict)
        free: object = None
        token: Secret | None = None
        other: Linked | None = None

        def __post_init__(self):
            if self.ratio > 10:
                raise ValueError("the ratio is too high")

    def plan(self, ctx):
        return StepPlan(payload={name: repr(value) for name, value in vars(ctx.options).items()})

    def apply(self, ctx, plan): ...
"""


def typed(project, options, *above):
    project.write("s.py", TYPED)
    configure(project, *above, {"name": "s", "uses": "./s.py:S", "with": yaml.safe_load(options)})


def received(project):
    return project.lely("plan", "-t", "dev", "-f", "json").json["steps"][-1]["plan"]["payload"]


def test_each_type_arrives_as_itself(project):
    typed(
        project,
        "{path: a/b, size: large, retry: {times: 2, then: {times: 1}}, either: 5, ratio: 2, "
        "mode: 3, names: [a, 1], counts: {z: 1, a: 2}, free: [{a: null}], token: sesame}",
    )
    assert received(project) == {
        "path": repr(project.root / "a/b"),
        "size": "<Size.LARGE: 'large'>",
        "retry": "S.Retry(times=2, then=S.Retry(times=1, then=None))",
        "either": "5",
        "ratio": "2.0",
        "mode": "3",
        "names": "('a', '1')",
        "counts": "{'z': 1, 'a': 2}",
        "free": "[{'a': None}]",
        "token": "Secret(***)",
        "other": "None",
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("{size: lrage}", "Did you mean 'large'?"),
        ("{retry: {times: x}}", "expected integer, found the text 'x'"),
        ("{either: [1]}", "expected text or integer, found a list"),
        ("{ratio: .nan}", "expected number"),
        ("{ratio: 11}", "the ratio is too high"),
        ("{free: {a: '${env.HOME}'}}", "is a secret"),
        ("{other: nobody}", "no step 'nobody'"),
    ],
)
def test_a_wrong_value_is_named(project, options, words):
    typed(project, options)
    assert words in project.lely("validate", code=1).err


def test_references_keep_their_type_walk_into_values_and_link_steps(project):
    typed(
        project,
        "{free: '${steps.a.texts}', either: 'is ${steps.a.texts.f}', other: a}",
        files("a", {"f": "$${env.HOME}"}),
    )
    options = received(project)
    assert options["free"] == "{'f': '${env.HOME}'}"
    assert options["either"] == "'is ${env.HOME}'"
    assert "name='a'" in options["other"]
    assert "later=('files.f.size',)" in options["other"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("{either: 'x ${steps.a.texts}'}", "cannot stand inside text"),
        ("{either: '${steps.a.texts.nope}'}", "there is no 'nope' in it"),
        ("{either: '${steps.a.files.nope.size}'}", "has no 'files.nope.size'"),
        ("{counts: '${steps.a.texts}'}", "expected integer"),
        ("{token: '${env.NOT_SET_ANYWHERE}'}", "NOT_SET_ANYWHERE is not set"),
    ],
)
def test_what_only_a_plan_can_find_is_located_too(project, options, words):
    typed(project, options, files("a", {"f": "x"}))
    project.lely("validate")
    error = project.lely("plan", "-t", "dev", code=1).err
    assert words in error
    assert "lely.yml:" in error


def test_a_type_that_cannot_be_read_is_the_class_s_fault(project):
    body = """
    class S(Program):
        @dataclass
        class Options:
            ids: set[int] = frozenset()
    """
    one_step(project, body)
    assert "S.Options.ids: the type set is not supported" in project.lely("validate", code=1).err


def test_steps_lists_types_defaults_help_and_outputs(project):
    typed(project, "{}", files("a"))
    listing = project.lely("steps").out
    for words in (
        "Shows its options.",
        'path: path (default "data")\n      Where the data is.',
        "size: 'small' | 'large' (default \"small\")",
        "command: list of text (required)",
        "→ texts (at plan) The texts as given.",
        "→ files.<name>.size (once it exists)",
    ):
        assert words in listing


def test_steps_works_without_a_project(project):
    assert {"run", "env"} <= {plugin["uses"] for plugin in project.lely("steps", "-f", "json").json}


def test_the_schema_agrees_with_validate(project):
    typed(project, "{retry: {times: 1, then: {times: 2}}, counts: '${steps.a.texts}'}", files("a"))
    schema = project.lely("schema").json
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    config = yaml.safe_load(project.read("lely.yml"))
    assert validator.is_valid(config | {"x-anchors": 1})
    for wrong in ({"retry": {"times": 1, "then": {"times": "x"}}}, {"size": "huge"}, {"nope": 1}):
        config["steps"][1]["with"] = wrong
        assert not validator.is_valid(config)
    assert not validator.is_valid({"steps": [{"uses": "run"}]})


def test_env_gives_plain_values_and_run_gives_what_it_prints(project):
    build = {"name": "build", "uses": "env", "with": {"names": ["SHA"], "defaults": {"TAG": "dev"}}}
    script = 'echo noise; echo "{\\"id\\": \\"$1-$LELY_STEP-$LELY_TARGET\\", \\"other\\": 1}"'
    job = run("job", "sh", "-c", script, "-", "${steps.build.SHA}", outputs=["id"])
    configure(project, build, job, files("a", {"f": "${steps.job.id} ${steps.build.TAG}"}))
    assert "not set in the environment: SHA" in project.lely("plan", "-t", "qa", code=1).err
    assert "job │ noise" in project.lely("apply", "-t", "qa", "--yes", env={"SHA": "abc"}).err
    assert live(project) == {"a/f": "abc-job-qa dev"}


def test_made_from_is_the_documented_hash(project):
    module(project, "ops/s.py", "class P(Program):\n    command = ['true']\n")
    configure(project, {"name": "p", "uses": "./ops/s.py:P"})
    plan = project.lely("plan", "-t", "dev", "-f", "json").json
    assert plan["steps"][0]["made_from"] == "b26a77f65987078f"
